//! A finished fit, and the folder that holds it. docs/run-folder.md gives the format.

mod findings;
mod read;
mod write;

use half::f16;
use serde::{Deserialize, Serialize};

pub use findings::{LiveNode, Stop, Structure, Validation};

use crate::data::Scaling;
use crate::model::{Model, Shape, State};
use crate::sampler::{Tally, Weight};

/// The format that this version writes.
const FORMAT: u32 = 1;

/// The fewest draws of a chain: R-hat needs two in each half.
pub const FEWEST_DRAWS: usize = 4;

const MANIFEST: &str = "run.json";
const STATES: &str = "states.f64";
const SHAPES: &str = "shapes.u32";
const PROBES: &str = "probes.f64";
const IMPORTANCE: &str = "importance.f16";
const FILES: [&str; 5] = [MANIFEST, STATES, SHAPES, PROBES, IMPORTANCE];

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
}

/// What a run holds besides its draws.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The version of dhgp that made the run.
    pub version: String,
    pub seed: u64,
    pub device: String,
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
    /// The CRC-32 of each binary file.
    checksums: std::collections::BTreeMap<String, u32>,
    #[serde(flatten)]
    record: Record,
}

impl Run {
    /// The names of the inputs, in the order that [`Predictor::predict`](crate::Predictor::predict) takes them.
    pub fn inputs(&self) -> Vec<String> {
        self.record.scaling.inputs.iter().map(|column| column.name.clone()).collect()
    }
}
