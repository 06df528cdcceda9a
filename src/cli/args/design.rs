//! The flags of the commands that go round a simulator.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use dhgp::{Device, Effort, Goal, Options, Request};

use super::runs::duration;
use super::table::{File, Names, names};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Suggest {
    /// A folder that `dhgp fit` or `dhgp update` wrote
    pub run: PathBuf,
    /// What the rows are for: an optimum, the whole function, or where it has a level
    #[arg(long, value_name = "min|max|learn|contour=LEVEL")]
    goal: Goal,
    /// Which of several responses, or which class's probability
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// How many rows
    #[arg(long, value_name = "K", default_value_t = 1)]
    pub count: usize,
    /// Where to search, as in x=-1..2.5,n=1..8,kind=a|b,dose=1|2|5,t=20 [default: the training ranges and levels]
    #[arg(long, value_name = "NAME=LO..HI,…", value_parser = names)]
    bounds: Vec<Names>,
    /// Linear constraints on the inputs, as in `a+2*b<=10` or `a+b=1`, and bounds on other responses, as in `cost<=5`
    #[arg(long, value_name = "CONSTRAINT", num_args = 1..)]
    subject_to: Vec<String>,
    /// A table of the only rows that may be suggested
    #[arg(long, value_name = "FILE", conflicts_with = "bounds")]
    pub candidates: Option<PathBuf>,
    /// Columns of the candidates to copy before the results, such as an identifier
    #[arg(long, value_name = "COLUMNS", value_parser = names, requires = "candidates")]
    pub keep: Vec<Names>,
    /// A table of rows that are being run already
    #[arg(long, value_name = "FILE")]
    pub pending: Option<PathBuf>,
    /// Seed of the search
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// File to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T")]
    pub threads: Option<usize>,
    #[command(flatten)]
    pub file: File,
}

impl Suggest {
    /// All but the rows.
    pub fn request(&self) -> dhgp::Result<Request> {
        let bound = |text: &String| match text.rsplit_once('=') {
            Some((name, values)) => Ok((name.trim().to_owned(), values.to_owned())),
            None => Err(dhgp::Error::Input(format!("--bounds takes NAME=LO..HI, with a decimal point, not {text:?}"))),
        };
        let mut request = Request::default();
        request.goal = self.goal;
        request.seed = self.seed;
        request.target = self.target.clone();
        request.subject_to = self.subject_to.clone();
        request.bounds = self.bounds.iter().flat_map(|list| &list.0).map(bound).collect::<dhgp::Result<_>>()?;
        Ok(request)
    }
}

#[derive(Args)]
pub struct Update {
    /// A folder that `dhgp fit` or `dhgp update` wrote; it is left as it is
    pub run: PathBuf,
    /// A table of more rows, with the run's inputs and its response; - for standard input
    pub more: PathBuf,
    /// Folder to save the new run in
    #[arg(long, value_name = "RUN2")]
    pub out: PathBuf,
    /// Replace a run that is already there
    #[arg(long)]
    pub overwrite: bool,
    /// The run's own table, if that is large and has moved
    #[arg(long, value_name = "FILE")]
    pub train: Option<PathBuf>,
    /// Another effort [default: the run's]
    #[arg(long, value_name = "quick|normal|thorough")]
    effort: Option<Effort>,
    /// End in about this time [default: the run's limit]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_time: Option<Duration>,
    /// Seed of the chains [default: the run's]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Another device [default: the run's]
    #[arg(long, value_name = "auto|cpu|gpu")]
    device: Option<Device>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T")]
    pub threads: Option<usize>,
    /// Log the progress every 30 seconds, where standard error is not a terminal
    #[arg(long)]
    pub progress: bool,
    #[command(flatten)]
    pub file: File,
}

impl Update {
    pub fn apply(&self, options: &mut Options) {
        options.effort = self.effort.unwrap_or(options.effort);
        options.max_time = self.max_time.or(options.max_time);
        options.seed = self.seed.unwrap_or(options.seed);
        options.threads = self.threads;
        if let Some(device) = self.device {
            (options.device, options.adapter, options.gpu_search) = (device, None, false);
        }
    }
}
