//! A finished fit, and the folder that holds it. docs/run-folder.md gives the format.

mod findings;
mod folder;
mod merge;
mod read;
mod write;

use std::path::Path;

use half::f16;
use serde::{Deserialize, Serialize};

pub use findings::{Check, Excerpt, LiveNode, Stop, Structure, Validation};
pub use folder::Folder;

use crate::data::{Format, Points, RowReader, Scaling, Variable};
use crate::error::Result;
use crate::model::{Model, Shape, State};
use crate::sampler::{Tally, Weight};

/// The format that this version writes.
pub const FORMAT: u32 = 1;

const MANIFEST: &str = "run.json";
const STATES: &str = "states.f64";
const SHAPES: &str = "shapes.u32";
const PROBES: &str = "probes.f64";
const IMPORTANCE: &str = "importance.f16";
const STATS: &str = "stats.f64";
const ROWS: &str = "rows.f64";
const CHECKS: &str = "checks.f64";
const CHAINS: &str = "chains.bin";
const CHECKPOINT: &str = "checkpoint.bin";
const LOCK: &str = ".lock";
const FILES: [&str; 10] = [MANIFEST, STATES, SHAPES, PROBES, IMPORTANCE, STATS, ROWS, CHECKS, CHAINS, CHECKPOINT];

/// The log density of a draw; and of its iteration the gradients, the share of the trajectories that were accepted, and
/// the proposals that were not numbers.
pub type Stats = [f64; 4];

/// The kept draws of a fit, with all that is needed to predict from them.
#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) record: Record,
    /// Iteration after iteration, with the chains innermost.
    pub(crate) states: Vec<State>,
    /// f at the probe rows, for each state.
    pub(crate) probes: Vec<Vec<f64>>,
    /// Each input's Sobol index, for the states that `record.importance_draws` names. The indices are Monte Carlo
    /// estimates, far noisier than float16.
    pub(crate) importance: Vec<Vec<f16>>,
    /// For each state, or empty.
    pub(crate) stats: Vec<Stats>,
    pub(crate) excerpt: Excerpt,
    /// The fit's last checkpoint, less its draws.
    pub(crate) chains: Option<Vec<u8>>,
    pub(crate) outdated: bool,
}

/// What a run holds besides its draws.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The version of dhgp that made the run.
    pub version: String,
    pub seed: u64,
    /// Those of the runs that a merged run came from.
    #[serde(default)]
    pub merged_seeds: Vec<u64>,
    /// Of the training table.
    #[serde(default)]
    pub fingerprint: Option<u32>,
    pub device: String,
    /// That of the GPU, if there was one.
    #[serde(default)]
    pub arithmetic: Option<String>,
    /// If it was given or earned.
    #[serde(default)]
    pub budget: Option<usize>,
    pub flags: String,
    pub rows: usize,
    pub chains: usize,
    pub warmup: usize,
    pub seconds: f64,
    pub sampling_seconds: f64,
    pub tallies: Vec<Tally>,
    pub scaling: Scaling,
    pub model: Model,
    /// The probe rows on the model's scale, row after row.
    pub probe_rows: Vec<f64>,
    pub importance_draws: Vec<usize>,
    /// Empty where the depth is fixed.
    #[serde(default)]
    pub depths: Vec<Weight>,
    #[serde(default)]
    pub stopped: Option<Stop>,
    #[serde(default)]
    pub warmup_cut: bool,
    #[serde(default)]
    pub restarts: usize,
    #[serde(default)]
    pub structures: Vec<Structure>,
    #[serde(default)]
    pub validation: Option<Validation>,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// Kept draws of each chain.
    draws: usize,
    /// The architectures that occur among the draws.
    shapes: Vec<Shape>,
    /// The rows of the excerpt: those with inputs, and those with checks.
    #[serde(default)]
    excerpt: [usize; 2],
    /// The CRC-32 of each binary file.
    checksums: std::collections::BTreeMap<String, u32>,
    #[serde(flatten)]
    record: Record,
}

impl Run {
    /// The names of the inputs, in the order that [`Predictor::predict`](crate::Predictor::predict) takes them.
    pub fn inputs(&self) -> Vec<String> {
        self.record.scaling.variables.iter().map(|variable| variable.name.clone()).collect()
    }

    /// The number of chains.
    pub fn chains(&self) -> usize {
        self.record.chains
    }

    /// The kept draws of each chain.
    pub fn draws(&self) -> usize {
        self.states.len() / self.record.chains
    }

    /// Some training rows, on the model's scale.
    pub(crate) fn some_rows(&self) -> Points {
        let rows = if self.excerpt.rows.is_empty() { &self.record.probe_rows } else { &self.excerpt.rows };
        Points::from_rows(rows, self.record.scaling.inputs.len())
    }

    /// Whether its folder also held an unfinished fit, which is to replace or to extend it.
    pub fn is_outdated(&self) -> bool {
        self.outdated
    }

    /// Whether there is an input with this index that is neither a category nor a boolean.
    pub fn is_numeric(&self, input: usize) -> bool {
        self.record.scaling.variables.get(input).is_some_and(Variable::is_numeric)
    }

    /// The levels of the input with this index, if it is a category. Its value in a row is an index into them.
    pub fn levels(&self, input: usize) -> Option<&[String]> {
        Some(&self.record.scaling.variables.get(input)?.levels[..]).filter(|levels| !levels.is_empty())
    }

    /// Opens a file of rows to predict, or standard input if `path` is `-`. Columns that are no inputs may hold anything.
    pub fn reader(&self, path: impl AsRef<Path>, format: &Format) -> Result<RowReader> {
        RowReader::open(path.as_ref(), format, &self.record.scaling.variables, &self.record.scaling.header)
    }
}
