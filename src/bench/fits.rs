//! Times whole fits, stage by stage.

use std::path::Path;
use std::time::Instant;

use serde::Serialize;

use super::Bench;
use super::machine::{is_busy, processor};
use super::problem::{NOISY, QUIET};
use super::table::{ACTIVE_INPUTS, function, made_up, new_rows};
use crate::compute::gpu::Adapter;
use crate::compute::meter::{Meter, Reading};
use crate::data::{Format, Selection, Table};
use crate::error::{Error, Result, refuse};
use crate::fit::fit;
use crate::memory;
use crate::options::{Device, Options, Size};
use crate::posterior::{Predictor, Summary};
use crate::progress::{Event, Stage};
use crate::threads::with_threads;

const INPUTS: usize = 20;
const MAX_PREDICTED: usize = 4096;

#[derive(Clone, Copy)]
struct FitSize {
    rows: usize,
    warmup: usize,
    draws: usize,
}

/// Both devices do the same work, so the length is fixed. A software adapter only shows that the stages run.
const USUAL: FitSize = FitSize { rows: 20_000, warmup: 100, draws: 50 };
const ON_SOFTWARE: FitSize = FitSize { rows: 200, warmup: 4, draws: 4 };
const MIN_ROWS: usize = 20;
const CHAINS: usize = 4;

/// The seconds that each stage of a fit took.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StageSeconds {
    /// Reading the table from a CSV file.
    pub reading: f64,
    /// Opening the device, and the search for the model. All of an ensemble's members count here.
    pub search: f64,
    /// Warm-up.
    pub warmup: f64,
    /// The kept draws.
    pub draws: f64,
    /// Importance, structure, cross-validation and the summary.
    pub post_processing: f64,
    /// Predicting as many new rows as the table has, up to 4,096.
    pub prediction: f64,
}

/// The share of a fit's processor time on the CPU that goes into work which a GPU would take. It bounds what any card can gain.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct StageShares {
    /// In each stage.
    #[serde(flatten)]
    pub stages: StageSeconds,
    /// In all of them.
    pub total: f64,
}

/// One whole fit on one device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FitTiming {
    /// `quiet` or `noisy`, or the name of the user's file.
    pub table: String,
    /// A made-up table's noise, beside a signal whose sd is about 0.4; or the fit's estimate of a file's.
    pub noise_sd: f64,
    /// `cpu` or `gpu`.
    pub device: String,
    /// As in [`Summary::device`].
    pub name: String,
    /// The processor's name.
    pub processor: String,
    /// Whether the machine was too busy for the times to be trusted.
    pub busy: bool,
    /// A software adapter's times say nothing about a GPU's.
    pub software: bool,
    /// As in [`Summary::arithmetic`].
    pub arithmetic: Option<String>,
    /// Rows.
    pub n: usize,
    /// Inputs.
    pub d: usize,
    /// Chains.
    pub chains: usize,
    /// Warm-up iterations of each chain.
    pub warmup: usize,
    /// Kept draws of each chain.
    pub draws: usize,
    /// The model that the search chose.
    pub flags: String,
    /// The seconds of each stage.
    pub seconds: StageSeconds,
    /// The sum of the stages' seconds.
    pub total_seconds: f64,
    /// From the fit on the CPU, if there is one.
    pub device_share: Option<StageShares>,
    /// On a GPU: the times that the fit has waited for it.
    pub round_trips: Option<u64>,
    /// On a GPU: the dispatches of shaders.
    pub dispatches: Option<u64>,
    /// On a GPU: how many times as fast it is as the CPU, if that did the same work.
    pub speedup: Option<f64>,
    /// The share of the trajectories that were accepted.
    pub acceptance: f64,
    /// The root mean square distance of the predicted means from the true function. For a file, the fit's own estimate of
    /// its error on new rows.
    pub rmse: f64,
}

/// The stages, in the order of [`StageSeconds::in_order`].
#[derive(Clone, Copy)]
enum Part {
    Reading,
    Search,
    Warmup,
    Draws,
    PostProcessing,
    Prediction,
}

/// Adds what has been spent since the last lap to a stage.
struct Stopwatch {
    meter: Meter,
    first: Reading,
    last: (Instant, Reading),
    /// By stage: the seconds, the processor's, and those of the passes on the CPU.
    spent: [[f64; 3]; 6],
}

impl Stopwatch {
    fn start() -> Self {
        let meter = Meter::start();
        Self { first: meter.read(), last: (Instant::now(), meter.read()), meter, spent: Default::default() }
    }

    fn lap(&mut self, part: Part) {
        let (began, before) = std::mem::replace(&mut self.last, (Instant::now(), self.meter.read()));
        let Reading { seconds, pass_seconds, .. } = self.last.1 - before;
        let lap = [(self.last.0 - began).as_secs_f64(), seconds, pass_seconds];
        self.spent[part as usize].iter_mut().zip(lap).for_each(|(sum, more)| *sum += more);
    }

    /// Unless the search `is_on_card` too, its passes do not count.
    fn shares(&self, is_on_card: bool) -> StageShares {
        let mut spent = self.spent;
        spent[Part::Search as usize][2] *= f64::from(is_on_card);
        let share = |stages: &[[f64; 3]]| {
            let [all, passes] = [1, 2].map(|kind| stages.iter().map(|stage| stage[kind]).sum::<f64>());
            if all > 0.0 { (passes / all).min(1.0) } else { 0.0 }
        };
        StageShares { stages: StageSeconds::of(spent.map(|stage| share(&[stage]))), total: share(&spent) }
    }
}

impl StageSeconds {
    fn of([reading, search, warmup, draws, post_processing, prediction]: [f64; 6]) -> Self {
        Self { reading, search, warmup, draws, post_processing, prediction }
    }

    /// The stages' seconds, in the order in which they run.
    pub fn in_order(&self) -> [f64; 6] {
        [self.reading, self.search, self.warmup, self.draws, self.post_processing, self.prediction]
    }
}

/// A table to time.
#[derive(Clone, Copy)]
enum Source<'a> {
    /// Its name, its noise, and its rows if they are given.
    MadeUp(&'static str, f64, Option<usize>),
    File(&'a Path),
}

impl Bench {
    fn is_ensemble(&self) -> bool {
        self.table.is_some() && !self.plain && [self.chains, self.warmup, self.draws] == [None; 3]
    }

    fn options(&self, adapter: Option<&Adapter>, usual: FitSize) -> Options {
        let both = Options {
            depth: self.width.map_or(Size::Auto, |_| Size::Fixed(1)),
            width: self.width.map_or(Size::Auto, Size::Fixed),
            knots: self.knots,
            threads: self.threads,
            device: if adapter.is_some() { Device::Gpu } else { Device::Cpu },
            adapter: adapter.and(self.adapter.clone()),
            arithmetic: self.arithmetic,
            ..Options::default()
        };
        if self.is_ensemble() {
            return Options { budget: Some(1), ..both };
        }
        Options {
            plain: true,
            chains: self.chains.or(Some(CHAINS)),
            warmup: self.warmup.or(Some(usual.warmup)),
            draws: self.draws.or(Some(usual.draws)),
            gpu_search: self.gpu_search && adapter.is_some(),
            ..both
        }
    }
}

fn time(settings: &Bench, adapter: Option<&Adapter>, source: Source) -> Result<FitTiming> {
    let software = adapter.is_some_and(|adapter| adapter.software);
    let usual = if software { ON_SOFTWARE } else { USUAL };
    let options = settings.options(adapter, usual);
    options.validate()?;
    let inputs = settings.inputs.unwrap_or(INPUTS);
    let (path, _removal) = match source {
        Source::File(path) => (path.to_owned(), None),
        Source::MadeUp(_, noise_sd, given) => {
            let rows = given.filter(|_| !software || settings.device == Device::Gpu);
            let (path, removal) =
                made_up(rows.unwrap_or(usual.rows.min(given.unwrap_or(usize::MAX))), inputs, noise_sd)?;
            (path, Some(removal))
        }
    };
    let is_busy = || with_threads(settings.threads, || Ok::<_, Error>(is_busy()));
    let was_busy = is_busy()?;

    let mut stopwatch = Stopwatch::start();
    let selection = Selection { target: settings.target.clone(), ..Selection::default() };
    let table = Table::read(&path, &Format::default(), &selection)?;
    stopwatch.lap(Part::Reading);
    let mut part = Part::Search;
    let run = fit(&table, &options, |event| {
        if let Event::Progress(progress) = event {
            let next = match progress.stage {
                Stage::Start | Stage::Members => Part::Search,
                Stage::Warmup | Stage::Depth => Part::Warmup,
                Stage::Sampling => Part::Draws,
                Stage::Importance => Part::PostProcessing,
            };
            stopwatch.lap(std::mem::replace(&mut part, next));
        }
    })?;
    let summary = Summary::new(&run, Summary::ACTIVE_THRESHOLD)?;
    stopwatch.lap(Part::PostProcessing);
    let new = match source {
        Source::MadeUp(..) => new_rows(table.rows().min(MAX_PREDICTED), inputs),
        Source::File(_) => run.reader(&path, &Format::default())?.read(MAX_PREDICTED)?,
    };
    let predictions = with_threads(settings.threads, || {
        let mut predictor = Predictor::new(&run, 0.95)?;
        predictor.choose_device(options.device, options.adapter.as_deref(), options.arithmetic, &new, drop)?;
        predictor.predict(&new)
    })?;
    stopwatch.lap(Part::Prediction);

    let (name, noise_sd, rmse) = match source {
        Source::MadeUp(name, noise_sd, _) => {
            let squares = predictions.iter().zip(new.chunks(inputs)).map(|(row, x)| (row.mean - function(x)).powi(2));
            (name.to_owned(), noise_sd, (squares.sum::<f64>() / predictions.len() as f64).sqrt())
        }
        Source::File(path) => (
            path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            summary.noise_sd,
            summary.validation.as_ref().map_or(f64::NAN, |seen| seen.rmse),
        ),
    };
    let seconds = StageSeconds::of(stopwatch.spent.map(|[seconds, ..]| seconds));
    let counts = adapter.map(|_| stopwatch.last.1 - stopwatch.first);
    Ok(FitTiming {
        table: name,
        noise_sd,
        device: options.device.to_string(),
        name: summary.device,
        processor: processor(),
        busy: was_busy || is_busy()?,
        software,
        arithmetic: summary.arithmetic,
        n: table.rows(),
        d: run.inputs().len(),
        chains: summary.chains,
        warmup: summary.warmup,
        draws: summary.draws,
        flags: summary.flags,
        total_seconds: seconds.in_order().iter().sum(),
        seconds,
        device_share: adapter.is_none().then(|| stopwatch.shares(settings.gpu_search || settings.is_ensemble())),
        round_trips: counts.map(|counts| counts.round_trips),
        dispatches: counts.map(|counts| counts.dispatches),
        speedup: None,
        acceptance: summary.acceptance,
        rmse,
    })
}

/// Times whole fits on each device: of a quiet table and then of a noisy one at each size, or of the file that `settings`
/// names. `observer` sees each result as it comes. The search chooses the sizes of the model that `settings` leaves open.
pub fn bench_fits(settings: &Bench, mut observer: impl FnMut(&FitTiming)) -> Result<Vec<FitTiming>> {
    let sizes = settings.sizes();
    let inputs = settings.inputs.unwrap_or(INPUTS);
    if settings.table.is_some() && (settings.inputs.is_some() || !sizes.is_empty()) {
        refuse!("--table has its own rows and inputs, so it does not go with --n or --d");
    }
    if inputs < ACTIVE_INPUTS {
        refuse!("--d must be at least {ACTIVE_INPUTS} with --fit, not {inputs}");
    }
    if let Some(rows) = sizes.iter().find(|&&rows| rows < MIN_ROWS) {
        refuse!("--n must be at least {MIN_ROWS} with --fit, not {rows}");
    }
    settings.check()?;
    let most = sizes.iter().copied().max().unwrap_or(USUAL.rows);
    memory::check("this benchmark", 3.0 * most as f64 * (inputs as f64 + 1.0), "lower --n or --d")?;
    let sizes = if sizes.is_empty() { vec![None] } else { sizes.into_iter().map(Some).collect() };
    let made_up = |rows| [Source::MadeUp("quiet", QUIET, rows), Source::MadeUp("noisy", NOISY, rows)];
    let sources = match &settings.table {
        Some(path) => vec![Source::File(path)],
        None => sizes.into_iter().flat_map(made_up).collect(),
    };
    let adapters = settings.adapters()?;
    let is_wanted =
        |adapter: &&Adapter| !adapter.software || settings.table.is_none() || settings.device == Device::Gpu;
    let mut timings = Vec::new();
    for source in sources {
        let on_cpu = (settings.device != Device::Gpu).then(|| time(settings, None, source).inspect(&mut observer));
        let on_cpu = on_cpu.transpose()?;
        let on_gpu =
            adapters.first().filter(is_wanted).map(|adapter| time(settings, Some(adapter), source)).transpose()?;
        let compared = |own: FitTiming| FitTiming {
            device_share: on_cpu.as_ref().and_then(|cpu| cpu.device_share),
            speedup: on_cpu.as_ref().filter(|_| !own.software).map(|cpu| cpu.total_seconds / own.total_seconds),
            ..own
        };
        let on_gpu = on_gpu.map(compared).inspect(&mut observer);
        timings.extend(on_cpu.into_iter().chain(on_gpu));
    }
    Ok(timings)
}
