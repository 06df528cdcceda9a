//! Times whole fits of a made-up table, stage by stage.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use rand::RngExt;
use serde::Serialize;

use super::Bench;
use super::problem::{NOISY, QUIET};
use crate::compute::gpu::Adapter;
use crate::data::{Format, Selection, Table};
use crate::error::{Error, Result, refuse};
use crate::fit::fit;
use crate::memory;
use crate::model::normal;
use crate::options::{Device, Options, Size};
use crate::output::{Cleanup, uninterrupted};
use crate::posterior::{Predictor, Summary};
use crate::progress::{Event, Stage};
use crate::random::{Purpose, stream};
use crate::threads::with_threads;

/// The inputs that the response depends on, and the usual number of all.
const ACTIVE_INPUTS: usize = 6;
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
    /// Opening the device, and the search for the model.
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

/// One whole fit on one device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FitTiming {
    /// `quiet` or `noisy`.
    pub table: String,
    /// The table's noise, beside a signal whose sd is about 0.4.
    pub noise_sd: f64,
    /// `cpu` or `gpu`.
    pub device: String,
    /// As in [`Summary::device`].
    pub name: String,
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
    /// The share of the trajectories that were accepted.
    pub acceptance: f64,
    /// The root mean square distance of the predicted means from the true function.
    pub rmse: f64,
}

/// A function of two functions of three inputs each.
fn function(x: &[f64]) -> f64 {
    let u = (2.0 * x[0]).sin() * x[1] + 0.5 * x[2];
    let v = x[3] * x[3] - x[4] * x[5];
    0.6 * (4.0 * u).sin() * (-v * v).exp() + 0.3 * (4.0 * (v - 0.3)).tanh()
}

fn write_table(path: &Path, rows: usize, inputs: usize, noise_sd: f64) -> std::io::Result<()> {
    let mut out = BufWriter::new(std::fs::File::create(path)?);
    let rng = &mut stream(0, Purpose::Bench, 0);
    (1..=inputs).try_for_each(|input| write!(out, "x{input},"))?;
    writeln!(out, "y")?;
    for _ in 0..rows {
        let x: Vec<f64> = (0..inputs).map(|_| rng.random_range(-1.0..1.0)).collect();
        x.iter().try_for_each(|value| write!(out, "{value:.6},"))?;
        writeln!(out, "{:.6}", function(&x) + noise_sd * normal(rng))?;
    }
    out.flush()
}

/// Adds the time since the last lap to a stage.
struct Stopwatch(Instant);

impl Stopwatch {
    fn lap(&mut self, seconds: &mut f64) {
        *seconds += std::mem::replace(&mut self.0, Instant::now()).elapsed().as_secs_f64();
    }
}

impl StageSeconds {
    fn of(&mut self, stage: Stage) -> &mut f64 {
        match stage {
            Stage::Start | Stage::Members => &mut self.search,
            Stage::Warmup | Stage::Depth => &mut self.warmup,
            Stage::Sampling => &mut self.draws,
            Stage::Importance => &mut self.post_processing,
        }
    }

    /// The stages' seconds, in the order in which they run.
    pub fn in_order(&self) -> [f64; 6] {
        [self.reading, self.search, self.warmup, self.draws, self.post_processing, self.prediction]
    }
}

fn time(settings: &Bench, adapter: Option<&Adapter>, (name, noise_sd): (&str, f64)) -> Result<FitTiming> {
    let software = adapter.is_some_and(|adapter| adapter.software);
    let usual = if software { ON_SOFTWARE } else { USUAL };
    let rows = settings.rows.filter(|_| !software || settings.device == Device::Gpu);
    let rows = rows.unwrap_or(usual.rows.min(settings.rows.unwrap_or(usize::MAX)));
    let inputs = settings.inputs.unwrap_or(INPUTS);
    let device = if adapter.is_some() { Device::Gpu } else { Device::Cpu };
    let options = Options {
        depth: settings.width.map_or(Size::Auto, |_| Size::Fixed(1)),
        width: settings.width.map_or(Size::Auto, Size::Fixed),
        knots: settings.knots,
        plain: true,
        chains: settings.chains.or(Some(CHAINS)),
        warmup: settings.warmup.or(Some(usual.warmup)),
        draws: settings.draws.or(Some(usual.draws)),
        threads: settings.threads,
        device,
        adapter: adapter.and(settings.adapter.clone()),
        arithmetic: settings.arithmetic,
        gpu_search: settings.gpu_search && adapter.is_some(),
        ..Options::default()
    };
    options.validate()?;
    let (path, _removal) = uninterrupted(|| {
        let file = tempfile::Builder::new().suffix(".csv").tempfile().map_err(Error::writing(&std::env::temp_dir()))?;
        write_table(file.path(), rows, inputs, noise_sd).map_err(Error::writing(file.path()))?;
        Result::Ok((file.path().to_owned(), Cleanup::new(move || drop(file))))
    })?;
    let rng = &mut stream(0, Purpose::Bench, 1);
    let new: Vec<f64> = (0..rows.min(MAX_PREDICTED) * inputs).map(|_| rng.random_range(-1.0..1.0)).collect();

    let mut seconds = StageSeconds::default();
    let mut stopwatch = Stopwatch(Instant::now());
    let table = Table::read(&path, &Format::default(), &Selection::default())?;
    stopwatch.lap(&mut seconds.reading);
    let mut stage = Stage::Start;
    let run = fit(&table, &options, |event| {
        if let Event::Progress(progress) = event {
            stopwatch.lap(seconds.of(std::mem::replace(&mut stage, progress.stage)));
        }
    })?;
    let summary = Summary::new(&run, Summary::ACTIVE_THRESHOLD)?;
    stopwatch.lap(&mut seconds.post_processing);
    let predictions = with_threads(settings.threads, || {
        let mut predictor = Predictor::new(&run, 0.95)?;
        predictor.choose_device(device, options.adapter.as_deref(), options.arithmetic, &new, drop)?;
        predictor.predict(&new)
    })?;
    stopwatch.lap(&mut seconds.prediction);

    let squares: f64 =
        predictions.iter().zip(new.chunks(inputs)).map(|(row, x)| (row.mean - function(x)).powi(2)).sum();
    Ok(FitTiming {
        table: name.to_owned(),
        noise_sd,
        device: device.to_string(),
        name: summary.device,
        software,
        arithmetic: summary.arithmetic,
        n: rows,
        d: inputs,
        chains: summary.chains,
        warmup: summary.warmup,
        draws: summary.draws,
        flags: summary.flags,
        total_seconds: seconds.in_order().iter().sum(),
        seconds,
        acceptance: summary.acceptance,
        rmse: (squares / predictions.len() as f64).sqrt(),
    })
}

/// Times whole fits on each device: of a quiet table, and then of a noisy one. `observer` sees each result as it comes.
/// The search chooses the sizes of the model that `settings` leaves open.
pub fn bench_fits(settings: &Bench, mut observer: impl FnMut(&FitTiming)) -> Result<Vec<FitTiming>> {
    let rows = settings.rows.unwrap_or(USUAL.rows);
    let inputs = settings.inputs.unwrap_or(INPUTS);
    if inputs < ACTIVE_INPUTS {
        refuse!("--d must be at least {ACTIVE_INPUTS} with --fit, not {inputs}");
    }
    if rows < MIN_ROWS {
        refuse!("--n must be at least {MIN_ROWS} with --fit, not {rows}");
    }
    settings.check()?;
    memory::check("this benchmark", 3.0 * rows as f64 * (inputs as f64 + 1.0), "lower --n or --d")?;
    let adapters = settings.adapters()?;
    let cpu = (settings.device != Device::Gpu).then_some(None);
    let mut timings = Vec::new();
    for table in [("quiet", QUIET), ("noisy", NOISY)] {
        for adapter in cpu.into_iter().chain(adapters.first().map(Some)) {
            timings.push(time(settings, adapter, table).inspect(&mut observer)?);
        }
    }
    Ok(timings)
}
