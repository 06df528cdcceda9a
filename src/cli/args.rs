//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser};
use dhgp::{Device, Knots, Noise, Options, Prior, Scale, Size, Summary, Tau};

use super::table_args::{Columns, File};

/// Bayesian regression with the Deep Horseshoe Gaussian Process: predictions with intervals, and the inputs that matter.
#[derive(Parser)]
#[command(name = "dhgp", version)]
pub enum Command {
    /// Sample the posterior for a table, save the run and print its summary
    Fit(Box<Fit>),
    /// Predict the rows of a table from a saved run
    Predict(Predict),
    /// Print what a saved run found, and whether it converged
    Summary(Summarise),
    /// Finish a stopped fit, or extend a finished one
    Resume(Resume),
    /// Pool the chains of runs that differ only in --seed
    Merge(Merge),
    /// Draw a noisy data set, or paths, from the prior
    Simulate(Box<Simulate>),
    /// List the CPU and the graphics adapters
    Devices,
    /// Time the CPU beside the GPU. With no size given, sweep rows, inputs and chains
    Bench(Bench),
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Fit {
    /// The table: CSV or other delimited text, gzipped or not, or Parquet; - for standard input
    pub train: PathBuf,
    /// Folder to save the run in
    #[arg(long, value_name = "RUN", default_value = "run")]
    pub out: PathBuf,
    /// Replace a run that is already there
    #[arg(long)]
    pub overwrite: bool,

    #[command(flatten)]
    pub columns: Columns,
    #[command(flatten)]
    pub file: File,
    #[command(flatten)]
    model: Model,
    /// Power of the likelihood, above 0 and at most 1
    #[arg(long, value_name = "A", default_value_t = Options::default().alpha, help_heading = "Model")]
    alpha: f64,
    /// Map the columns into [-1, 1], or take them as they are
    #[arg(long, value_name = "auto|none", default_value_t, help_heading = "Model")]
    scale: Scale,
    /// Map the response's range onto ±R; a smaller R suits a smoother response [default: from 0.1 to 0.8, by the data]
    #[arg(long, value_name = "R", help_heading = "Model")]
    reach: Option<f64>,
    /// Seed of the search for the model and the knots
    #[arg(long, value_name = "S", default_value_t = Options::default().model_seed, help_heading = "Model")]
    model_seed: u64,
    /// Take the model from a run of the same table, and skip the search
    #[arg(long, value_name = "RUN", conflicts_with_all = MODEL_FLAGS, help_heading = "Model")]
    like: Option<PathBuf>,

    /// Independent chains [default: 4, or 2 where they are very dear]
    #[arg(long, value_name = "C", help_heading = "Sampling")]
    chains: Option<usize>,
    /// Warm-up iterations of each chain [default: 250, or fewer where they are dear]
    #[arg(long, value_name = "N", help_heading = "Sampling")]
    warmup: Option<usize>,
    /// Kept draws of each chain [default: until converged, or to a cap on the work]
    #[arg(long, value_name = "N", help_heading = "Sampling")]
    pub draws: Option<usize>,
    /// Shorten the fit to end in about this time, such as 90s, 10m or 2h
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = "Sampling")]
    max_time: Option<Duration>,
    /// Seed of the chains
    #[arg(long, value_name = "S", default_value_t = Options::default().seed, help_heading = "Sampling")]
    seed: u64,
    /// Time between two checkpoints [default: 15s, or more where they are slow]
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = "Sampling")]
    checkpoint_every: Option<Duration>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T", help_heading = "Sampling")]
    threads: Option<usize>,
    /// `auto` picks the faster, but never a software adapter; `gpu` accepts one
    #[arg(long, value_name = "auto|cpu|gpu", default_value_t, help_heading = "Sampling")]
    device: Device,
    /// Which GPU: its number in `dhgp devices`, or a part of its name [default: the first]
    #[arg(long, value_name = "NUMBER|NAME", help_heading = "Sampling")]
    adapter: Option<String>,
}

const MODEL_FLAGS: [&str; 13] = [
    "depth",
    "width",
    "knots",
    "prior",
    "tau",
    "active",
    "smoothness",
    "noise",
    "jitter",
    "alpha",
    "scale",
    "reach",
    "model_seed",
];

/// A bare number counts seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or("expected a time such as 90s, 10m or 1h30m")
}

// The flags that say what the prior is. A doc comment here would replace the commands' own help.
#[derive(Args)]
struct Model {
    /// Hidden layers; a range is sampled
    #[arg(long, value_name = "auto|Q|LO..HI", default_value = "auto", help_heading = "Model")]
    depth: Size,
    /// Nodes in each hidden layer; a range is sampled. Unused at depth 0
    #[arg(long, value_name = "auto|W|LO..HI", default_value = "auto", help_heading = "Model")]
    width: Size,
    /// Rows that carry each node; `all` is the exact model, for small tables
    #[arg(long, value_name = "auto|all|M|HIDDEN,LAST", default_value = "auto", help_heading = "Model")]
    knots: Knots,
    /// Prior of the bandwidths
    #[arg(long, value_name = "horseshoe|exponential|oracle", default_value_t, help_heading = "Model")]
    prior: Prior,
    /// Scale of that prior: in every layer, or in the first and in the later ones
    #[arg(long, value_name = "auto|vanishing|T|T0,T", default_value = "auto", help_heading = "Model")]
    tau: Tau,
    /// For the oracle prior: the inputs that f depends on, separated by commas
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Model")]
    active: Vec<String>,
    /// For the oracle prior: the smoothness of f
    #[arg(long, value_name = "BETA", help_heading = "Model")]
    smoothness: Option<f64>,
    /// Standard deviation of the noise, in the response's units
    #[arg(long, value_name = "auto|SD", default_value = "auto", help_heading = "Model")]
    noise: Noise,
    /// Added to the diagonal of the knots' Gram matrices [default: from 1e-8 to 2e-5, by the rows and the noise]
    #[arg(long, value_name = "J", help_heading = "Model")]
    jitter: Option<f64>,
}

impl Model {
    fn options(&self) -> Options {
        let mut options = Options::default();
        (options.depth, options.width, options.knots) = (self.depth, self.width, self.knots);
        (options.prior, options.tau, options.noise) = (self.prior, self.tau, self.noise);
        (options.active, options.smoothness, options.jitter) = (self.active.clone(), self.smoothness, self.jitter);
        options
    }
}

impl Fit {
    pub fn options(&self) -> Options {
        let mut options = self.model.options();
        (options.alpha, options.scale, options.reach) = (self.alpha, self.scale, self.reach);
        (options.chains, options.warmup, options.draws) = (self.chains, self.warmup, self.draws);
        (options.seed, options.threads, options.device) = (self.seed, self.threads, self.device);
        (options.adapter, options.max_time) = (self.adapter.clone(), self.max_time);
        (options.model_seed, options.like, options.checkpoint_every) =
            (self.model_seed, self.like.clone(), self.checkpoint_every);
        options
    }
}

#[derive(Args)]
pub struct Resume {
    /// A folder that `dhgp fit` wrote to
    pub run: PathBuf,
    /// Kept draws of each chain in the end, those so far included [default: as the fit was asked for]
    #[arg(long, value_name = "N")]
    draws: Option<usize>,
    /// End in about this time from now
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_time: Option<Duration>,
    /// The training table, if it has moved or came from standard input
    #[arg(long, value_name = "FILE")]
    train: Option<PathBuf>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T")]
    threads: Option<usize>,
    /// Go on on another device [default: the fit's]
    #[arg(long, value_name = "auto|cpu|gpu")]
    device: Option<Device>,
}

impl Resume {
    pub fn settings(&self) -> dhgp::Resume {
        let mut resume = dhgp::Resume::default();
        (resume.draws, resume.max_time, resume.train) = (self.draws, self.max_time, self.train.clone());
        (resume.threads, resume.device) = (self.threads, self.device);
        resume
    }
}

#[derive(Args)]
pub struct Merge {
    /// Runs of one model on one table, each with its own --seed
    #[arg(value_name = "RUN", required = true)]
    pub runs: Vec<PathBuf>,
    /// Folder to save the pooled run in
    #[arg(long, value_name = "RUN")]
    pub out: PathBuf,
    /// Replace a run that is already there
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Predict {
    /// A folder that `dhgp fit` wrote
    pub run: PathBuf,
    /// A table with the run's input columns, in any order; other columns are ignored
    pub new: PathBuf,
    /// File to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Probability that the intervals hold
    #[arg(long, default_value_t = 0.95)]
    pub level: f64,
    /// Leave a row's results empty if it has a level that no training row had, instead of stopping
    #[arg(long)]
    pub allow_unseen: bool,
    #[command(flatten)]
    pub file: File,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Summarise {
    /// A folder that `dhgp fit` wrote
    pub run: PathBuf,
    /// Print JSON, with every input
    #[arg(long)]
    pub json: bool,
    /// Sobol index above which an input counts as active
    #[arg(long, value_name = "INDEX", default_value_t = Summary::ACTIVE_THRESHOLD)]
    pub active_threshold: f64,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Simulate {
    /// Rows to draw, uniform on [-1, 1] in each input
    #[arg(long, value_name = "N", default_value_t = 200)]
    pub rows: usize,
    /// Inputs to draw
    #[arg(long, value_name = "D", default_value_t = 1)]
    pub inputs: usize,
    /// Take the rows from this CSV file instead; every column is an input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["rows", "inputs"])]
    pub at: Option<PathBuf>,
    /// Write this many functions without noise, f1, f2, …, in place of one noisy response y
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub paths: Option<u32>,
    /// File to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Also write each draw's widths, noise, bandwidths and f to this JSON file
    #[arg(long, value_name = "FILE")]
    pub truth: Option<PathBuf>,
    /// Seed of the rows and the draws
    #[arg(long, value_name = "S", default_value_t = Options::default().seed)]
    seed: u64,
    #[command(flatten)]
    model: Model,
}

impl Simulate {
    pub fn options(&self) -> Options {
        let mut options = self.model.options();
        options.seed = self.seed;
        options
    }
}

#[derive(Args)]
pub struct Bench {
    /// Rows [default: from 1,000 to 1,000,000]
    #[arg(long, value_name = "N")]
    n: Option<usize>,
    /// Inputs [default: 20]
    #[arg(long, value_name = "D")]
    d: Option<usize>,
    /// Hidden nodes [default: 4]
    #[arg(long, value_name = "W")]
    width: Option<usize>,
    /// Knots of each hidden node, and of the last [default: 48,64]
    #[arg(long, value_name = "HIDDEN,LAST")]
    knots: Option<Knots>,
    /// Chains [default: 4]
    #[arg(long, value_name = "C")]
    chains: Option<usize>,
    /// Time this device alone [default: both]
    #[arg(long, value_name = "cpu|gpu")]
    device: Option<Device>,
    /// Which GPU: its number in `dhgp devices`, or a part of its name [default: the first]
    #[arg(long, value_name = "NUMBER|NAME")]
    adapter: Option<String>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T")]
    threads: Option<usize>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Time nothing, but write the rows, the state and its gradient to this JSON file, for another program to match
    #[arg(long, value_name = "FILE", requires = "n")]
    pub write_problem: Option<PathBuf>,
}

impl Bench {
    pub fn settings(&self) -> dhgp::Bench {
        let mut settings = dhgp::Bench::default();
        (settings.rows, settings.inputs, settings.width, settings.chains) = (self.n, self.d, self.width, self.chains);
        (settings.knots, settings.device) = (self.knots.unwrap_or_default(), self.device.unwrap_or_default());
        (settings.adapter, settings.threads) = (self.adapter.clone(), self.threads);
        settings
    }
}
