//! Times the passes, the gradient and whole iterations on each device.

mod fits;
mod fixture;
mod machine;
mod measure;
mod problem;
mod rig;
mod table;

use std::path::PathBuf;

use serde::Serialize;

use crate::compute::gpu::{Adapter, Card};
use crate::error::{Result, refuse};
use crate::memory;
use crate::options::{Arithmetic, Device, Knots, Options, Size};
use crate::sampler::adapt::curvature::DENSE_BANDWIDTHS;
use crate::threads::with_threads;
pub use fits::{FitTiming, StageSeconds, StageShares, bench_fits};
use problem::{Case, NOISY, Problem, QUIET};
use rig::Rig;

const ROWS: [usize; 4] = [1000, 10_000, 100_000, 1_000_000];
const USUAL: Case = Case { rows: 10_000, inputs: 20, width: 4, hidden_knots: 48, last_knots: 64, chains: 4 };
/// The seconds that one measurement may be expected to take in a scan over the sizes.
const SCAN_TIME_LIMIT: f64 = 4.0;
/// The seconds that one measurement may be expected to take where the rows are given.
const TIME_LIMIT: f64 = 150.0;

/// What [`bench()`] times. With no size given it scans the rows, the inputs and the chains; with any but `rows`,
/// only the rows. The model has one hidden layer.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Bench {
    /// Training rows.
    pub rows: Option<usize>,
    /// Further numbers of rows, which are timed after `rows`.
    pub more_rows: Vec<usize>,
    /// Inputs; 20 if `None`.
    pub inputs: Option<usize>,
    /// Hidden nodes; 4 if `None`.
    pub width: Option<usize>,
    /// Knots; `Auto` is 48 for each hidden node and 64 for the last.
    pub knots: Knots,
    /// Chains; 4 if `None`.
    pub chains: Option<usize>,
    /// `Auto` times the CPU and also a GPU, if there is one.
    pub device: Device,
    /// As in [`Options`].
    pub adapter: Option<String>,
    /// As in [`Options`].
    pub threads: Option<usize>,
    /// As in [`Options`].
    pub arithmetic: Arithmetic,
    /// For [`bench_fits`]: the warm-up iterations of each chain; 100 if `None`.
    pub warmup: Option<usize>,
    /// For [`bench_fits`]: the draws of each chain; 50 if `None`.
    pub draws: Option<usize>,
    /// For [`bench_fits`], as in [`Options`].
    pub gpu_search: bool,
    /// For [`bench_fits`]: a file to fit in place of the made-up tables. Its fit is the default ensemble, unless `plain`,
    /// `chains`, `warmup` or `draws` is set.
    pub table: Option<PathBuf>,
    /// That file's response; its last column if `None`.
    pub target: Option<String>,
    /// Whether that file gets one posterior of the paper's model, as the made-up tables always do.
    pub plain: bool,
}

/// One kind of work, for all the chains.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Speed {
    /// The median time.
    pub seconds: f64,
    /// Billions of counted operations a second.
    pub gflops: f64,
    /// `gflops` over the device's ceiling.
    pub share: f64,
    /// The times that `seconds` is the median of.
    pub repeats: usize,
    /// Their interquartile range over their median, if there are several.
    pub spread: Option<f64>,
    /// On a GPU: how many times as fast it is as the CPU, if that did the same work.
    pub speedup: Option<f64>,
}

/// The figures of one device at one size.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// `cpu` or `gpu`.
    pub device: String,
    /// The CPU's threads, or the adapter's kind and name.
    pub name: String,
    /// The processor's name.
    pub processor: String,
    /// Whether the machine was too busy for the times to be trusted.
    pub busy: bool,
    /// A software adapter's times say nothing about a GPU's.
    pub software: bool,
    /// A GPU's arithmetic: `f64` or `f32`.
    pub arithmetic: Option<String>,
    /// Rows.
    pub n: usize,
    /// Inputs.
    pub d: usize,
    /// Hidden nodes.
    pub width: usize,
    /// The knots of each hidden node, and of the last.
    pub knots: [usize; 2],
    /// Chains.
    pub chains: usize,
    /// Gradients of the log density on a noisy table, summed over the chains. Every input is active.
    pub gradients_per_second: f64,
    /// The peak float32 rate: of a large matrix product on the CPU, of multiply-adds on registers on a GPU.
    pub ceiling_gflops: f64,
    /// One node's Gram matrix between the rows and the last node's number of knots, whitened and squared.
    pub gram: Speed,
    /// All the layers, in the accept step's precision.
    pub composition: Speed,
    /// A gradient with its Cholesky work, on a noisy table, where the gradients are in float32.
    pub gradient: Speed,
    /// A gradient on a quiet table, which needs extended precision as most large ones do; `None` if too slow.
    pub wide_gradient: Option<Speed>,
    /// A whole iteration on the noisy table, unless that would take too long.
    pub iteration: Option<Speed>,
    /// A whole iteration on the quiet table, unless that would take too long.
    pub wide_iteration: Option<Speed>,
    /// The gradients that each chain takes in an iteration.
    pub iteration_gradients: Option<usize>,
    /// The gradient's relative distance from the CPU's in float64.
    pub gradient_error: f64,
    /// The gradient's relative distance from the CPU's in float64, on the quiet table.
    pub wide_gradient_error: Option<f64>,
    /// The log density's distance from the CPU's, in nats.
    pub energy_error: f64,
}

impl Timing {
    /// Each kind of work that was timed, with the name of its field.
    pub fn speeds(&self) -> impl Iterator<Item = (&'static str, Speed)> + use<> {
        let mut copy = self.clone();
        copy.speeds_mut().map(|(name, speed)| Some((name, *speed?))).into_iter().flatten()
    }

    fn speeds_mut(&mut self) -> [(&'static str, Option<&mut Speed>); 6] {
        [
            ("wide_iteration", self.wide_iteration.as_mut()),
            ("wide_gradient", self.wide_gradient.as_mut()),
            ("iteration", self.iteration.as_mut()),
            ("gradient", Some(&mut self.gradient)),
            ("composition", Some(&mut self.composition)),
            ("gram", Some(&mut self.gram)),
        ]
    }

    fn compare_with(&mut self, cpu: &Self) {
        for (name, speed) in self.speeds_mut() {
            let on_cpu = cpu.speeds().find(|(other, _)| *other == name);
            speed.into_iter().for_each(|own| own.speedup = on_cpu.map(|(_, cpu)| cpu.seconds / own.seconds));
        }
    }
}

impl Bench {
    /// The numbers of rows that are given.
    fn sizes(&self) -> Vec<usize> {
        self.rows.iter().chain(&self.more_rows).copied().collect()
    }

    fn check(&self) -> Result<()> {
        let Self { knots, chains, threads, device, warmup, draws, .. } = *self;
        let width = self.width.map_or(Size::Auto, Size::Fixed);
        let adapter = self.adapter.clone();
        Ok(Options { width, knots, chains, warmup, draws, threads, device, adapter, ..Options::default() }
            .validate()?)
    }

    /// Unlike a fit, `auto` takes a software adapter too.
    fn adapters(&self) -> Result<Vec<Adapter>> {
        let offered = self.device == Device::Auto && !crate::adapters().is_empty();
        Adapter::candidates(if offered { Device::Gpu } else { self.device }, self.adapter.as_deref())
    }

    fn cases(&self) -> Result<Vec<Case>> {
        let (hidden_knots, last_knots) = match self.knots {
            Knots::Auto => (USUAL.hidden_knots, USUAL.last_knots),
            Knots::Fixed(hidden, last) => (hidden, last),
            Knots::All => refuse!("bench needs --knots as numbers, as in 48,64"),
        };
        let inputs = self.inputs.unwrap_or(USUAL.inputs);
        let width = self.width.unwrap_or(USUAL.width);
        let given =
            Case { inputs, width, hidden_knots, last_knots, chains: self.chains.unwrap_or(USUAL.chains), ..USUAL };
        self.check()?;
        let max_knots = hidden_knots.max(last_knots);
        let sizes = self.sizes();
        let rows = sizes.iter().copied().max().unwrap_or(ROWS[ROWS.len() - 1]);
        if inputs == 0 {
            refuse!("--d must be at least 1");
        }
        if let Some(rows) = sizes.iter().chain([&rows]).find(|&&rows| rows < max_knots) {
            refuse!("--n must be at least the number of knots, {max_knots}, not {rows}");
        }
        // The rows, twice; then each chain's mass matrix and Gram matrices, and the copies that an iteration starts from.
        let dense = (given.width * (hidden_knots + inputs.min(DENSE_BANDWIDTHS))) as f64;
        let chain = 10.0 * dense * dense + 6.0 * (given.width + 1) as f64 * (max_knots as f64).powi(2);
        let numbers = 2.5 * rows as f64 * (inputs as f64 + 1.0) + given.chains as f64 * chain;
        memory::check("this benchmark", numbers, "lower --n, --d, --width, --knots or --chains")?;
        if !sizes.is_empty() {
            return Ok(sizes.into_iter().map(|rows| Case { rows, ..given }).collect());
        }
        let mut cases: Vec<Case> =
            ROWS.iter().filter(|&&rows| rows >= max_knots).map(|&rows| Case { rows, ..given }).collect();
        if [self.inputs, self.width, self.chains] == [None; 3] && self.knots == Knots::Auto {
            cases.extend([2, 200].map(|inputs| Case { inputs, ..USUAL }));
            cases.extend([1, 16].map(|chains| Case { chains, ..USUAL }));
            cases.push(Case { rows, chains: 16, ..USUAL });
        }
        Ok(cases)
    }

    fn rigs(&self) -> Result<Vec<Rig>> {
        let adapters = self.adapters()?;
        let cpu = (self.device != Device::Gpu).then(|| Ok(Rig::cpu()));
        let gpu =
            (!adapters.is_empty()).then(|| Rig::gpu(Card::first(&adapters, self.arithmetic, &|| false, &mut drop)?));
        cpu.into_iter().chain(gpu).collect()
    }

    /// The first case as JSON, for another program to work the same gradient out: the rows, the model, one state,
    /// and the gradient there in float64. `benches/jax_density.py` reads it.
    #[doc(hidden)]
    pub fn problem_json(&self) -> Result<String> {
        let cases = self.cases()?;
        with_threads(self.threads, || Problem::new(cases[0], NOISY)?.json())
    }
}

/// Runs the benchmark. `observer` sees each result as it comes. A scan leaves out the sizes that every device is too
/// slow for, and a software adapter those that it is.
pub fn bench(settings: &Bench, mut observer: impl FnMut(&Timing) + Send) -> Result<Vec<Timing>> {
    let cases = settings.cases()?;
    with_threads(settings.threads, || {
        let mut rigs = settings.rigs()?;
        let mut timings = Vec::new();
        for case in cases {
            let is_given = !settings.sizes().is_empty();
            let time_limit = |rig: &Rig| if is_given && !rig.software { TIME_LIMIT } else { SCAN_TIME_LIMIT };
            let is_able = |rig: &Rig| rig.expected(case) < time_limit(rig) / 2.0;
            let is_due = rigs.iter().any(|rig| !rig.software && (is_given || is_able(rig)));
            let mut able: Vec<_> =
                rigs.iter_mut().filter(|rig| if rig.software { is_able(rig) } else { is_due }).collect();
            if able.is_empty() {
                continue;
            }
            let quiet = Problem::new(case, QUIET)?;
            let noisy = Problem::new(case, NOISY)?;
            let first = timings.len();
            for rig in &mut able {
                let mut timing = measure::all(rig, &quiet, &noisy, time_limit(rig))?;
                timings[first..].iter().for_each(|cpu| timing.compare_with(cpu));
                rig.note(case, timing.gradient.seconds);
                observer(&timing);
                timings.push(timing);
            }
        }
        Ok(timings)
    })
}
