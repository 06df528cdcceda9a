//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser};
use dhgp::{Device, Knots, Noise, Options, Prior, Scale, Size, Summary, Tau};

/// Bayesian regression with the Deep Horseshoe Gaussian Process: predictions with intervals, and the inputs that matter.
#[derive(Parser)]
#[command(name = "dhgp", version)]
pub enum Command {
    /// Sample the posterior for a CSV file, save the run and print its summary
    Fit(Box<Fit>),
    /// Predict the rows of a CSV file from a saved run
    Predict(Predict),
    /// Print what a saved run found, and whether it converged
    Summary(Summarise),
    /// List the CPU and the graphics adapters
    Devices,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Fit {
    /// CSV file with a header and numeric columns
    pub train: PathBuf,
    /// The response's column [default: the last]
    #[arg(long, value_name = "COLUMN")]
    pub target: Option<String>,
    /// Folder to save the run in
    #[arg(long, value_name = "RUN", default_value = "run")]
    pub out: PathBuf,
    /// Replace a run that is already there
    #[arg(long)]
    pub overwrite: bool,

    /// Hidden layers
    #[arg(long, value_name = "auto|Q", default_value = "auto", help_heading = "Model")]
    depth: Size,
    /// Nodes in each hidden layer; unused at depth 0
    #[arg(long, value_name = "auto|W", default_value = "auto", help_heading = "Model")]
    width: Size,
    /// Training rows that carry each node; `all` is the exact model, for small tables
    #[arg(long, value_name = "auto|all|M|HIDDEN,LAST", default_value = "auto", help_heading = "Model")]
    knots: Knots,
    /// Prior of the bandwidths
    #[arg(long, value_name = "horseshoe|exponential", default_value_t, help_heading = "Model")]
    prior: Prior,
    /// Scale of that prior: in every layer, or in the first and in the later ones
    #[arg(long, value_name = "auto|vanishing|T|T0,T", default_value = "auto", help_heading = "Model")]
    tau: Tau,
    /// Power of the likelihood, above 0 and at most 1
    #[arg(long, value_name = "A", default_value_t = Options::default().alpha, help_heading = "Model")]
    alpha: f64,
    /// Standard deviation of the noise, in the response's units
    #[arg(long, value_name = "auto|SD", default_value = "auto", help_heading = "Model")]
    noise: Noise,
    /// Map the columns into [-1, 1], or take them as they are
    #[arg(long, value_name = "auto|none", default_value_t, help_heading = "Model")]
    scale: Scale,

    /// Independent chains [default: 4]
    #[arg(long, value_name = "C", help_heading = "Sampling")]
    chains: Option<usize>,
    /// Warm-up iterations of each chain [default: 400]
    #[arg(long, value_name = "N", help_heading = "Sampling")]
    warmup: Option<usize>,
    /// Kept draws of each chain [default: until converged, at most 2000]
    #[arg(long, value_name = "N", help_heading = "Sampling")]
    pub draws: Option<usize>,
    /// Seed of every random stream
    #[arg(long, value_name = "S", default_value_t = Options::default().seed, help_heading = "Sampling")]
    seed: u64,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T", help_heading = "Sampling")]
    threads: Option<usize>,
    /// `auto` never picks a software adapter; `gpu` accepts one
    #[arg(long, value_name = "auto|cpu|gpu", default_value_t, help_heading = "Sampling")]
    device: Device,
}

impl Fit {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        (options.depth, options.width, options.knots) = (self.depth, self.width, self.knots);
        (options.prior, options.tau, options.alpha) = (self.prior, self.tau, self.alpha);
        (options.noise, options.scale) = (self.noise, self.scale);
        (options.chains, options.warmup, options.draws) = (self.chains, self.warmup, self.draws);
        (options.seed, options.threads, options.device) = (self.seed, self.threads, self.device);
        options
    }
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Predict {
    /// A folder that `dhgp fit` wrote
    pub run: PathBuf,
    /// CSV file with the run's input columns, in any order; other columns are ignored
    pub new: PathBuf,
    /// File to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Probability that the intervals hold
    #[arg(long, default_value_t = 0.95)]
    pub level: f64,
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
