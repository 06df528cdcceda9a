//! The flags of the commands that read a run.

use std::path::PathBuf;

use clap::Args;
use dhgp::{Arithmetic, Device, Summary};

use super::table::{File, Names, names};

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
    /// Add these quantiles of a new observation, as in 0.1,0.9
    #[arg(long, value_name = "P,…", value_delimiter = ',')]
    pub quantiles: Vec<f64>,
    /// Add the probability that a new observation is above this value
    #[arg(long, value_name = "T")]
    pub above: Option<f64>,
    /// Write the column `mean` alone, which is quicker
    #[arg(long, conflicts_with_all = ["quantiles", "above"])]
    pub mean_only: bool,
    /// Predict only this one of several responses, or this class against the rest
    #[arg(long, value_name = "NAME")]
    pub target: Option<String>,
    /// Also write joint posterior draws of f to this file, one column each
    #[arg(long, value_name = "FILE")]
    pub draws_out: Option<PathBuf>,
    /// How many of those; past the run's own draws, some are used again [default: 200, or all that the run has]
    #[arg(long, value_name = "N", requires = "draws_out")]
    pub draws: Option<usize>,
    /// What those are draws of: the expected response, or new observations
    #[arg(long, value_name = "f|y", default_value = "f", value_parser = ["f", "y"], hide_possible_values = true)]
    pub draws_of: String,
    /// Also write the mean and sd of f's slope in each numeric input to this file
    #[arg(long, value_name = "FILE")]
    pub gradients_out: Option<PathBuf>,
    /// Also write each input's share of each prediction to this file; with `base` a row adds up to its mean
    #[arg(long, value_name = "FILE")]
    pub explain_out: Option<PathBuf>,
    /// Also write the mean and sd of each live hidden node to this file
    #[arg(long, value_name = "FILE")]
    pub nodes_out: Option<PathBuf>,
    /// Use all the run's draws, each with what its knots leave open; many times slower
    #[arg(long)]
    pub all_draws: bool,
    /// Columns to copy before the results, such as an identifier
    #[arg(long, value_name = "COLUMNS", value_parser = names)]
    pub keep: Vec<Names>,
    /// `auto` takes a GPU for many rows if it is faster, but never a software adapter; `gpu` accepts one
    #[arg(long, value_name = "auto|cpu|gpu", default_value_t)]
    pub device: Device,
    /// Which GPU: its number in `dhgp devices`, or a part of its name [default: the first]
    #[arg(long, value_name = "NUMBER|NAME")]
    pub adapter: Option<String>,
    /// With f32 no shader uses float64; `auto` takes the faster on this GPU
    #[arg(long, value_name = "auto|f64|f32", default_value_t)]
    pub arithmetic: Arithmetic,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T")]
    pub threads: Option<usize>,
    #[command(flatten)]
    pub file: File,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Score {
    /// A folder that `dhgp fit` wrote
    pub run: PathBuf,
    /// A table with the run's input columns and its response
    pub test: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Probability that the intervals hold
    #[arg(long, default_value_t = 0.95)]
    pub level: f64,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T")]
    pub threads: Option<usize>,
    #[command(flatten)]
    pub file: File,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Summarise {
    /// A folder that `dhgp fit` wrote
    pub run: PathBuf,
    /// Add every input's figures, the members and the sampler's diagnostics
    #[arg(long, conflicts_with = "json")]
    pub details: bool,
    /// Print JSON, with every input
    #[arg(long)]
    pub json: bool,
    /// Sobol index above which an input counts as active
    #[arg(long, value_name = "INDEX", default_value_t = Summary::ACTIVE_THRESHOLD)]
    pub active_threshold: f64,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Report {
    /// A folder that `dhgp fit` wrote
    pub run: PathBuf,
    /// File to write [default: standard output, or RUN.html if that is a terminal]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Sobol index above which an input counts as active
    #[arg(long, value_name = "INDEX", default_value_t = Summary::ACTIVE_THRESHOLD)]
    pub active_threshold: f64,
    /// Show only this one of several responses
    #[arg(long, value_name = "NAME")]
    pub target: Option<String>,
    /// Also show the scores on this table, which has the run's input columns and its response
    #[arg(long, value_name = "FILE")]
    pub test: Option<PathBuf>,
    #[command(flatten)]
    pub file: File,
}

#[derive(Args)]
pub struct Compare {
    /// Runs of the same responses
    #[arg(value_name = "RUN", required = true)]
    pub runs: Vec<PathBuf>,
    /// Which of several responses
    #[arg(long, value_name = "NAME")]
    pub target: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Export {
    /// A folder that `dhgp fit` wrote
    pub run: PathBuf,
    /// A Zarr store for ArviZ, or a CSV file for R
    #[arg(long, value_name = "X.zarr|X.csv")]
    pub out: PathBuf,
    /// Which of several responses, or which class [default: the first]
    #[arg(long, value_name = "NAME")]
    pub target: Option<String>,
    /// Which of an ensemble's members, in falling order of weight
    #[arg(long, value_name = "K", default_value_t = 1)]
    pub member: usize,
    /// Add the responses, and under every draw their log likelihoods and new responses
    #[arg(long)]
    pub with_rows: bool,
    /// The training table, if the run does not hold it and it has moved
    #[arg(long, value_name = "FILE", requires = "with_rows")]
    pub train: Option<PathBuf>,
    /// Replace an earlier export, unless it has been edited
    #[arg(long)]
    pub overwrite: bool,
}
