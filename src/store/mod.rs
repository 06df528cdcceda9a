//! A finished fit, and the folder that holds it. docs/run-folder.md gives the format.

mod folder;
pub mod integrity;
mod joint;
mod merge;
mod read;
mod results;
pub mod schema;
mod stack;
pub mod stored;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use half::f16;

pub use folder::Folder;
pub use joint::{Classes, Hurdle, Joint};
pub use results::{
    DrawStats, Effects, Excerpt, Interaction, LeftOut, LiveNode, LooCheck, Outlier, Outliers, Pattern, PatternKind,
    Stop, Structure, Validation,
};

pub use stack::{Entry, Figures, Forecast, HeldOut, LineScore, Round, Stack};

use crate::data::{Auxiliary, Column, Format, Points, RowReader, Rows, Scaling, Selection, Source, Table, Variable};
use crate::error::{Result, refuse};
use crate::linear::LinearPart;
use crate::local::Component;
use crate::model::{Model, State};
use crate::options::{Effort, Recipe};
use crate::sampler::evidence::DepthProbability;
use crate::sampler::sweep::MoveCounts;

const MANIFEST: &str = "run.json";
const STATES: &str = "states.f64";
const SHAPES: &str = "shapes.u32";
const PROBES: &str = "probes.f64";
const IMPORTANCE: &str = "importance.f16";
const STATS: &str = "stats.f64";
const ROWS: &str = "rows.f64";
const CHECKS: &str = "checks.f64";
const LEFT_OUT: &str = "left_out.f64";
const TRAINING: &str = "training.f64";
const STACK: &str = "stack.bin";
const OUTPUTS: &str = "outputs.bin";
const CHAINS: &str = "chains.bin";
const CHECKPOINT: &str = "checkpoint.bin";
const LOCK: &str = ".lock";
const FILES: [&str; 14] = [
    MANIFEST, STATES, SHAPES, PROBES, IMPORTANCE, STATS, ROWS, CHECKS, LEFT_OUT, TRAINING, STACK, OUTPUTS, CHAINS,
    CHECKPOINT,
];

/// The kept draws of a fit, with all that is needed to predict from them.
#[derive(Clone, Debug)]
pub struct Run {
    /// Each with its weight, in falling order. The first is the leading member. One of weight 0 is there for later or far rows.
    pub(crate) members: Vec<(f64, Arc<Member>)>,
    /// How its recipes predicted held-out rows, if the fit had folds.
    pub(crate) stack: Option<Stack>,
    /// Its outputs, if it has several responses or three or more classes.
    pub(crate) joint: Option<Arc<Joint>>,
    /// The fit's last checkpoint, less its draws.
    pub(crate) last_checkpoint: Option<Vec<u8>>,
    /// Whether its folder also held an unfinished fit.
    pub(crate) outdated: bool,
    pub(crate) unsaved: Unsaved,
}

/// One model with its chains' draws, and perhaps a local component.
#[derive(Clone, Debug)]
pub struct Member {
    pub(crate) record: Record,
    /// The draws: iteration after iteration, with the chains innermost.
    pub(crate) states: Vec<State>,
    /// f at the probe rows, for each state.
    pub(crate) probes: Vec<Vec<f64>>,
    /// Each input's Sobol index, for the states that `record.importance_draws` names. The indices are Monte Carlo
    /// estimates, far noisier than float16.
    pub(crate) importance: Vec<Vec<f16>>,
    /// The sampler's statistics of each state. Some runs have none.
    pub(crate) stats: Vec<DrawStats>,
    pub(crate) excerpt: Excerpt,
    /// All the training rows, shuffled, if it has the local component.
    pub(crate) training: Option<Arc<Rows>>,
}

/// What a run in memory knows of its table, and must not store.
#[derive(Clone, Debug, Default)]
pub struct Unsaved {
    /// The folder that its table's stored path starts from.
    pub folder: Option<PathBuf>,
    /// A small table with the columns that the model does not have, for an update.
    pub table: Option<Arc<Table>>,
}

/// What a member holds besides its draws.
#[derive(Clone, Debug)]
pub struct Record {
    /// The version of dhgp that made the run.
    pub version: String,
    pub seed: u64,
    /// The seeds of the runs that a merged run came from.
    pub merged_seeds: Vec<u64>,
    /// The training table's fingerprint.
    pub fingerprint: Option<u32>,
    pub device: String,
    /// The GPU's arithmetic, if there was one.
    pub arithmetic: Option<String>,
    /// The budget, if it was given or earned.
    pub budget: Option<usize>,
    pub flags: String,
    pub effort: Option<Effort>,
    pub rows: usize,
    /// The rows that the deep fit saw, if those were not all.
    pub subset: Option<usize>,
    /// The rows of the compressed likelihood, if the draws took one.
    pub coreset: Option<usize>,
    pub chains: usize,
    /// Each chain's superchain, if the run has any.
    pub superchains: Option<Vec<usize>>,
    pub warmup: usize,
    pub seconds: f64,
    pub sampling_seconds: f64,
    /// Each chain's counts after warm-up.
    pub counts: Vec<MoveCounts>,
    pub scaling: Scaling,
    pub model: Model,
    /// The probe rows on the model's scale, row after row.
    pub probe_rows: Vec<f64>,
    /// The indices of the draws whose importance was measured.
    pub importance_draws: Vec<usize>,
    /// The probability of each depth; empty if the depth was fixed.
    pub depths: Vec<DepthProbability>,
    pub stopped: Option<Stop>,
    pub warmup_cut: bool,
    pub restarts: usize,
    pub structures: Vec<Structure>,
    pub validation: Option<Validation>,
    /// The column whose values were left out whole in that, if single rows were not.
    pub validated_by: Option<String>,
    pub patterns: Vec<Pattern>,
    pub outliers: Vec<Outliers>,
    /// Under Student-t noise: how many responses are far from the fit, and the farthest of them.
    pub outlying_responses: (usize, Vec<Outlier>),
    pub local: Option<Component>,
    pub linear: Option<LinearPart>,
    /// The name of the training file, without its folder.
    pub table: Option<String>,
    pub effects: Effects,
    /// What it was fitted by, if the fit had folds.
    pub recipe: Option<Recipe>,
    /// The reach of the response. Formats 1 and 2 have it in their checkpoint alone.
    pub reach: Option<f64>,
}

impl Member {
    pub(crate) fn inputs(&self) -> Vec<String> {
        self.record.scaling.variables.iter().map(|variable| variable.name.clone()).collect()
    }

    /// The kept draws of each chain.
    pub(crate) fn draws(&self) -> usize {
        self.states.len() / self.record.chains
    }

    /// Some training rows, on the model's scale.
    pub(crate) fn some_rows(&self) -> Points {
        let rows = if self.excerpt.rows.is_empty() { &self.record.probe_rows } else { &self.excerpt.rows };
        Points::from_rows(rows, self.record.scaling.inputs.len())
    }

    /// Takes the leading member's `rows`, in the user's units, for its own.
    pub(crate) fn adopt_excerpt(&mut self, rows: &[f64]) {
        let points = self.record.scaling.points(rows);
        self.excerpt = Excerpt { rows: points.rows(points.count()), ..Excerpt::default() };
    }

    /// The same rows in the user's units.
    pub(crate) fn user_rows(&self) -> Vec<Vec<f64>> {
        self.record.scaling.user_rows(&self.some_rows())
    }
}

impl Run {
    /// A run of these members that holds nothing else.
    pub(crate) fn of(members: Vec<(f64, Arc<Member>)>, stack: Option<Stack>) -> Self {
        Self { members, stack, joint: None, last_checkpoint: None, outdated: false, unsaved: Unsaved::default() }
    }

    pub(crate) fn leader(&self) -> &Member {
        &self.members[0].1
    }

    pub(crate) fn leader_mut(&mut self) -> &mut Member {
        Arc::make_mut(&mut self.members[0].1)
    }

    /// The leading member's. The columns, and how they were read, are the same in all.
    pub(crate) fn scaling(&self) -> &Scaling {
        &self.leader().record.scaling
    }

    pub(crate) fn weights(&self) -> Vec<f64> {
        self.members.iter().map(|(weight, _)| *weight).collect()
    }

    /// The members that have some weight between the training rows.
    pub(crate) fn weighted(&self) -> &[(f64, Arc<Member>)] {
        &self.members[..self.members.partition_point(|(weight, _)| *weight > 0.0)]
    }

    /// Its stack, if it is an ensemble and not one posterior.
    pub(crate) fn ensemble(&self) -> Option<&Stack> {
        self.stack.as_ref().filter(|stack| stack.is_ensemble)
    }

    /// Some figure of each member's draws, each about as often as its member's weight asks for.
    pub(crate) fn pooled<'a, T: Clone>(&'a self, of: impl Fn(&'a Member) -> Vec<T>) -> Vec<T> {
        const POOLED: f64 = 400.0;
        let spaced = |(weight, member): &'a (f64, Arc<Member>)| {
            let own = of(member);
            let count = if self.members.len() == 1 { own.len() } else { (weight * POOLED).ceil() as usize };
            (0..count).map(move |index| own[index * own.len() / count].clone())
        };
        self.members.iter().flat_map(spaced).collect()
    }

    /// One of its members as a run of its own. They count from 1, in falling order of weight.
    pub fn member(&self, number: usize) -> Result<Self> {
        self.check_one_output()?;
        match self.members.get(number.wrapping_sub(1)) {
            Some((_, member)) => Ok(Self::of(vec![(1.0, member.clone())], None)),
            None => refuse!("--member must be from 1 to {}, not {number}", self.members.len()),
        }
    }

    /// Whether it stacks independent members, and is not one posterior.
    pub fn is_ensemble(&self) -> bool {
        self.ensemble().is_some()
    }

    /// The kept draws of all the chains of all the members.
    pub fn all_draws(&self) -> usize {
        self.members.iter().map(|(_, member)| member.states.len()).sum()
    }

    /// Whether it is an ensemble, and not one posterior.
    pub fn is_stacked(&self) -> bool {
        self.ensemble().is_some()
    }

    /// The names of the inputs, in the order that [`Predictor::predict`](crate::Predictor::predict) takes them.
    pub fn inputs(&self) -> Vec<String> {
        self.leader().inputs()
    }

    /// The name of the response, or of the first of several.
    pub fn target(&self) -> &str {
        match self.joint.as_deref() {
            Some(Joint { classes: Some(classes), .. }) => &classes.name,
            Some(joint) => joint.outputs[0].target(),
            None => &self.scaling().response.name,
        }
    }

    /// The number of chains of the leading member, the one of most weight.
    pub fn chains(&self) -> usize {
        self.leader().record.chains
    }

    /// The kept draws of each of those.
    pub fn draws(&self) -> usize {
        self.leader().draws()
    }

    /// Whether its predictions depend on each row's weight, known noise or exposure.
    pub fn takes_given(&self) -> bool {
        self.scalings().iter().any(|own| own.response_model.given().is_some())
    }

    /// Whether its folder also held an unfinished fit, which is to replace or to extend it.
    pub fn is_outdated(&self) -> bool {
        self.outdated
    }

    /// Whether there is an input with this index that is neither a category nor a boolean.
    pub fn is_numeric(&self, input: usize) -> bool {
        self.scaling().variables.get(input).is_some_and(Variable::is_numeric)
    }

    /// Whether there is an input with this index that holds dates or times. Its value in a row is in days since the start of
    /// 1970, in UTC.
    pub fn is_date(&self, input: usize) -> bool {
        self.scaling().variables.get(input).is_some_and(|variable| variable.date)
    }

    /// The levels of the input with this index, if it is a category. Its value in a row is an index into them.
    pub fn levels(&self, input: usize) -> Option<&[String]> {
        Some(&self.scaling().variables.get(input)?.levels[..]).filter(|levels| !levels.is_empty())
    }

    /// A value of the input with this index, as a table would hold it. Empty for NaN.
    pub fn text(&self, input: usize, value: f64) -> String {
        match self.scaling().variables.get(input).filter(|variable| variable.admits(value) && !value.is_nan()) {
            None => String::new(),
            Some(Variable { boolean: true, .. }) => (value == 1.0).to_string(),
            Some(Variable { levels, name, .. }) => {
                levels.get(value as usize).cloned().unwrap_or_else(|| self.scaling().shown(name, value))
            }
        }
    }

    /// Opens a file of rows to predict, or standard input if `path` is `-`. Columns that are no inputs may hold anything.
    pub fn reader(&self, path: impl AsRef<Path>, format: &Format) -> Result<RowReader> {
        self.reader_keeping(path, format, &[])
    }

    /// The same, for a reader that also gives the [texts](RowReader::kept) of some `columns`, such as identifiers.
    pub fn reader_keeping(&self, path: impl AsRef<Path>, format: &Format, columns: &[String]) -> Result<RowReader> {
        RowReader::open(Source::File(path.as_ref()), format, &self.scalings(), Vec::new(), columns)
    }

    /// As [`reader`](Self::reader), for named columns in memory.
    pub fn column_reader(&self, columns: Vec<(String, Column)>, format: &Format) -> Result<RowReader> {
        RowReader::open(Source::Columns(columns), format, &self.scalings(), Vec::new(), &[])
    }

    /// As [`reader`](Self::reader), for a file that also has the responses. Those follow each row's inputs;
    /// a text is its index among the response's sorted ones.
    pub fn test_reader(&self, path: impl AsRef<Path>, format: &Format) -> Result<RowReader> {
        RowReader::open(Source::File(path.as_ref()), format, &self.scalings(), self.response_columns(), &[])
    }

    /// Gives a `selection` the run's time and its columns of weights, known noise and exposures, where it names none of its own.
    pub fn complete(&self, selection: &mut Selection) {
        let model = &self.scaling().response_model;
        let Auxiliary { weights, noise, offset } = model.columns.clone();
        let time = self.scaling().variables.iter().find(|own| own.time).map(|own| own.name.clone());
        selection.time = selection.time.take().or(time);
        selection.weights = selection.weights.take().or(weights);
        selection.noise_column = selection.noise_column.take().or(noise);
        if selection.offset.is_none() && selection.log_offset.is_none() {
            *(if model.logarithmic_offset { &mut selection.log_offset } else { &mut selection.offset }) = offset;
        }
    }
}
