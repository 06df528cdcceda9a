//! The flags of the commands that need no run.

use std::path::PathBuf;

use clap::Args;
use dhgp::{Arithmetic, Device, Knots, Options};

use super::prior::Model;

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
    /// Draw from this run's prior, in its table's units: at the training rows that it keeps, or at those of --at
    #[arg(long, value_name = "RUN", conflicts_with_all = OWN_FLAGS)]
    pub like: Option<PathBuf>,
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

/// What the run of `--like` settles.
const OWN_FLAGS: [&str; 8] = ["rows", "inputs", "depth", "width", "active", "smoothness", "noise", "jitter"];

impl Simulate {
    pub fn options(&self) -> Options {
        let mut options = self.model.options();
        options.seed = self.seed;
        options
    }
}

#[derive(Args)]
pub struct SelfTest {
    /// Which GPU: its number in `dhgp devices`, or a part of its name [default: the first]
    #[arg(long, value_name = "NUMBER|NAME")]
    pub adapter: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Bench {
    /// Time whole fits of a quiet and a noisy table, stage by stage. The search picks the width and knots unless given
    #[arg(long, conflicts_with = "write_problem")]
    pub fit: bool,
    /// Time the default fit of this file in place of those tables
    #[arg(long, value_name = "FILE", requires = "fit")]
    pub table: Option<PathBuf>,
    /// That file's response [default: its last column]
    #[arg(long, value_name = "COLUMN", requires = "table")]
    target: Option<String>,
    /// Fit the paper's model to that file, as to the made-up tables; --chains, --warmup and --draws do so too
    #[arg(long, requires = "fit")]
    plain: bool,
    /// Rows, or a list of them [default: from 1,000 to 1,000,000; with --fit, 20,000]
    #[arg(long, value_name = "N,…", value_delimiter = ',')]
    n: Vec<usize>,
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
    /// Warm-up iterations of each chain of a fit [default: 100]
    #[arg(long, value_name = "N", requires = "fit")]
    warmup: Option<usize>,
    /// Kept draws of each chain of a fit [default: 50]
    #[arg(long, value_name = "N", requires = "fit")]
    draws: Option<usize>,
    /// Run the search of the GPU's fits there too
    #[arg(long, requires = "fit")]
    gpu_search: bool,
    /// Time this device alone [default: both]
    #[arg(long, value_name = "cpu|gpu")]
    device: Option<Device>,
    /// Which GPU: its number in `dhgp devices`, or a part of its name [default: the first]
    #[arg(long, value_name = "NUMBER|NAME")]
    adapter: Option<String>,
    /// With f32 no shader uses float64; `auto` takes the faster on this GPU
    #[arg(long, value_name = "auto|f64|f32", default_value_t)]
    arithmetic: Arithmetic,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T")]
    threads: Option<usize>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print CSV, with a line for each time
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Also draw the times against the rows, in this SVG file
    #[arg(long, value_name = "FILE", conflicts_with = "write_problem")]
    pub plot: Option<PathBuf>,
    /// Time nothing, but write the rows, the state and its gradient to this JSON file, for another program to match
    #[arg(long, value_name = "FILE", requires = "n")]
    pub write_problem: Option<PathBuf>,
}

impl Bench {
    pub fn settings(&self) -> dhgp::Bench {
        let mut settings = dhgp::Bench::default();
        settings.rows = self.n.first().copied();
        settings.more_rows = self.n.iter().skip(1).copied().collect();
        settings.table = self.table.clone();
        settings.target = self.target.clone();
        settings.plain = self.plain;
        settings.inputs = self.d;
        settings.width = self.width;
        settings.chains = self.chains;
        settings.knots = self.knots.unwrap_or_default();
        settings.device = self.device.unwrap_or_default();
        settings.adapter = self.adapter.clone();
        settings.threads = self.threads;
        settings.warmup = self.warmup;
        settings.draws = self.draws;
        settings.arithmetic = self.arithmetic;
        settings.gpu_search = self.gpu_search;
        settings
    }
}
