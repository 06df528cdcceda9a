//! The command line.

mod design;
mod examples;
mod prior;
mod results;
mod runs;
mod table;
mod tools;

use clap::Parser;

pub use design::{Suggest, Update};
pub use results::{Compare, Export, Predict, Report, Score, Summarise};
pub use runs::{Fit, Merge, Resume};
pub use tools::{Bench, SelfTest, Simulate};

/// Bayesian regression with the Deep Horseshoe Gaussian Process: predictions with intervals, and the inputs that matter.
#[derive(Parser)]
#[command(name = "dhgp", version, after_help = examples::PROGRAM)]
pub enum Command {
    /// Fit a table, save the run and print its summary
    #[command(after_help = examples::FIT, mut_args = runs::hide_rare)]
    Fit(Box<Fit>),
    /// Predict the rows of a table from a saved run
    #[command(after_help = examples::PREDICT)]
    Predict(Predict),
    /// Print a run's error, log density, CRPS and coverage on a table with known responses
    #[command(after_help = examples::SCORE)]
    Score(Score),
    /// Print how well a run predicts, what matters in it, and what to doubt
    #[command(after_help = examples::SUMMARY)]
    Summary(Summarise),
    /// Compare runs by the log density of rows that they have not seen, with standard errors
    #[command(after_help = examples::COMPARE)]
    Compare(Compare),
    /// Show a run as one HTML page: its errors, each input's effect, and checks
    #[command(after_help = examples::REPORT)]
    Report(Report),
    /// Write a run's draws for ArviZ, or for R's posterior package
    #[command(after_help = examples::EXPORT)]
    Export(Export),
    /// Say which rows to run next, for an optimum, a contour or the whole function
    #[command(after_help = examples::SUGGEST)]
    Suggest(Suggest),
    /// Add rows to a run, starting from its chains
    #[command(after_help = examples::UPDATE)]
    Update(Update),
    /// Finish a stopped fit, or extend a finished one
    #[command(after_help = examples::RESUME)]
    Resume(Resume),
    /// Pool the chains of runs that differ only in --seed
    #[command(after_help = examples::MERGE)]
    Merge(Merge),
    /// Draw a noisy data set, or paths, from the prior
    #[command(after_help = examples::SIMULATE)]
    Simulate(Box<Simulate>),
    /// List the CPU and the graphics adapters
    Devices,
    /// Hold a GPU against the CPU: every pass in every arithmetic, and a tiny fit
    #[command(after_help = examples::SELFTEST)]
    Selftest(SelfTest),
    /// Time the CPU beside the GPU. With no size given, sweep rows, inputs and chains
    #[command(after_help = examples::BENCH)]
    Bench(Bench),
    /// Print a script that completes dhgp's commands and flags in a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}
