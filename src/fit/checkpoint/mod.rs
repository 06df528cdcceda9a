//! All that a fit needs to go on exactly as it would have.

mod check;
mod schema;
mod writer;

use std::path::Path;
use std::sync::Arc;

use serde_bytes::ByteBuf;

pub use writer::Checkpointer;

use super::compression::Compression;
use super::fitted::{CHECKED_ROWS, KEPT_VALUES};
use super::plan::Length;
use crate::data::{Origin, Scaling, Table};
use crate::error::{Error, OpenError, Result, refuse};
use crate::fit::hurdle;
use crate::model::{Prior, State};
use crate::options::{Changes, Effort, Options, Spec};
use crate::random::Stream;
use crate::sampler::coreset::Coreset;
use crate::sampler::depth_mixture::DepthMixture;
use crate::sampler::evidence::DepthProbability;
use crate::sampler::snapshot::ChainSnapshot;
use crate::sampler::sweep::TunedChain;
use crate::sampler::warmup::{Warmup, WarmupSnapshot};
use crate::search::Choice;
use crate::store::integrity::{seal, unseal};
use crate::store::stored::Stored;
use crate::store::{DrawStats, Folder, Run, Stack, Unsaved};

#[derive(Default)]
pub struct Checkpoint {
    /// What is settled so far, such as the device that `auto` chose.
    pub spec: Spec,
    /// The options as they were given, with any recipe of `--like`, for a fit that starts again. Format 1 does not say.
    pub asked: Option<Spec>,
    /// Whether the time limit gave the fit a quick one's model.
    pub simplified: bool,
    pub origin: Option<Origin>,
    /// The training table, if it is small or an update's.
    pub table: Option<Arc<Table>>,
    /// The training table's fingerprint.
    pub fingerprint: u32,
    /// The fingerprint of the run that was in the folder, which the fit may replace. Format 1 does not say.
    pub replaces: Option<u32>,
    /// The seconds that the fit has taken.
    pub seconds: f64,
    /// The seconds that the fit had taken when its time limit was set.
    pub limit_from: f64,
    /// The devices that have run the passes so far.
    pub devices: Vec<String>,
    /// The run that the rounds have made so far, as bytes.
    pub rounds: Option<ByteBuf>,
    /// For one posterior, the held-out rows' record of its recipe.
    pub stack: Option<Stack>,
    /// The maps that were chosen for the inputs. A plain fit has none.
    pub scaling: Option<Scaling>,
    pub choice: Option<Choice>,
    pub length: Option<Length>,
    pub reached: Reached,
    /// If the table has several outputs, how far their fit has come. The fields about a model or its chains are then one output's.
    pub whole: Option<Whole>,
}

/// A fit of several outputs.
#[derive(Clone)]
pub struct Whole {
    /// The options as they were given.
    pub asked: Spec,
    /// The runs of the outputs that are finished, as bytes that are empty if it failed, and the index of the one that is under way.
    pub finished: Vec<ByteBuf>,
    pub current: Option<usize>,
    /// The run whose outputs are to get more draws.
    pub extended: Option<ByteBuf>,
    /// Whether the output that is under way predicts the whole response, as the first of a hurdle does.
    pub stands_alone: bool,
}

impl Whole {
    pub fn new(asked: Spec) -> Self {
        Self { asked, finished: Vec::new(), current: None, extended: None, stands_alone: false }
    }
}

/// The stage that a fit has reached, with its chains.
#[derive(Default)]
pub enum Reached {
    #[default]
    Start,
    Warmup(Warming<WarmupSnapshot>),
    Sampling(Tuned<ChainSnapshot>, Draws),
}

/// The warm-up of all the depths, on its way. `W` is one depth's, or its snapshot.
pub struct Warming<W = Warmup> {
    pub warmups: Vec<W>,
    /// Draws the trajectories' lengths.
    pub lengths: Stream,
    pub compression: Compression,
    /// The phases that are over. Under another version's schedule the rest differ, and are as valid.
    pub passed: usize,
    /// Those of them that were not left out for lack of time.
    pub iterations: usize,
}

/// The chains after warm-up. `C` is a tuned chain, or its snapshot.
pub struct Tuned<C = TunedChain> {
    pub mixture: DepthMixture<C>,
    /// The compressed likelihood that the moves follow, if they do, and an iteration's sweeps under it.
    pub compressed: Option<(Coreset, usize)>,
    /// Empty if there is only one depth.
    pub depths: Vec<DepthProbability>,
    /// The iterations of warm-up: fewer than planned if time was short.
    pub iterations: usize,
    /// How often warm-up restarted a stuck chain.
    pub restarts: usize,
}

/// The kept draws: iteration after iteration, with the chains innermost.
#[derive(Clone, Default)]
pub struct Draws {
    pub states: Vec<State>,
    /// f at the probes, for each state.
    pub at_probes: Vec<Vec<f64>>,
    pub stats: Vec<DrawStats>,
    /// The seconds that they have taken.
    pub seconds: f64,
}

impl Checkpoint {
    /// The checkpoint of a fit that has not begun.
    pub fn new(table: &Table, options: &Options) -> Result<Self> {
        let is_small = table.rows() <= CHECKED_ROWS && table.rows() * table.variables.len() <= KEPT_VALUES;
        let spec = Spec::new(options.clone(), None);
        let fresh = Self {
            asked: Some(spec.clone()),
            whole: (table.has_outputs() || !hurdle::ends(table, &spec).is_empty()).then(|| Whole::new(spec.clone())),
            spec,
            origin: table.origin.clone(),
            table: (is_small || options.previous.is_some()).then(|| held(table, options)),
            fingerprint: table.fingerprint(),
            ..Self::default()
        };
        let Some(path) = &options.like else { return Ok(fresh) };
        let run = Run::open(path)?;
        if table.has_outputs() || run.several().is_some() {
            refuse!("--like takes the model of one response, and not those of several or of three or more classes");
        }
        let mut like = Self::of(&run, &format!("--like {}", path.display()))?;
        if like.choice.is_none() {
            refuse!("--like {} has not finished; go on with `dhgp resume` first", path.display());
        }

        like.choice.iter_mut().for_each(|choice| (choice.provisional, choice.searched_rows) = (false, None));
        if like.fingerprint != fresh.fingerprint {
            refuse!("--like {} was fitted to another table, or to other columns of it", path.display());
        }
        let spec = like.spec.with_local(run.leader().record.local.is_some()).sampled_as(options);
        let Changes { alpha, tau, prior } = options.changes;
        if prior.is_some_and(|new| new != spec.prior && [new, spec.prior].contains(&Prior::Oracle)) {
            refuse!("--like cannot go over to the oracle prior or from it, since that fixes the bandwidths; fit anew");
        }
        let spec = spec.with(|own| {
            (own.alpha, own.tau, own.prior) =
                (alpha.unwrap_or(own.alpha), tau.unwrap_or(own.tau), prior.unwrap_or(own.prior));
        });
        spec.validate()?;
        let record = &run.leader().record;
        if let Some(Choice { model, .. }) = &mut like.choice {
            model.tau = tau.map_or(model.tau, |tau| tau.values(record.scaling.inputs.len(), record.rows));
            (model.alpha, model.prior) = (spec.alpha, spec.prior);
        }
        let table = fresh.table.as_ref().map(|_| held(table, &spec));
        // The held-out rows say nothing of another prior.
        let stack = run.stack.as_ref().filter(|_| options.changes == Changes::default());
        let stack = stack.map(|stack| stack.only(record.recipe));
        let Self { scaling, choice, .. } = like;
        Ok(Self { asked: Some(spec.clone()), spec, table, scaling, choice, stack, ..fresh })
    }

    /// The last checkpoint of a finished run, with its draws.
    pub fn of(run: &Run, name: &str) -> Result<Self> {
        let Some(bytes) = &run.last_checkpoint else {
            refuse!("{name} does not hold its chains' tuning. If it is a merged run, use the runs that it came from")
        };
        let mut checkpoint = Self::decode(bytes, name, run.unsaved.folder.as_deref())?;
        checkpoint.table = run.unsaved.table.clone().or(checkpoint.table);
        checkpoint.stack = run.stack.clone().filter(|stack| !stack.is_ensemble);
        if let Reached::Sampling(_, draws) = &mut checkpoint.reached {
            draws.states = run.leader().states.clone();
            draws.at_probes = run.leader().probes.clone();
            draws.stats = run.leader().stats.clone();
        }
        Ok(checkpoint)
    }

    /// The options as they were given, as far as it knows those.
    pub fn request(&self) -> Spec {
        self.asked.as_ref().unwrap_or(&self.spec).clone()
    }

    /// Makes the fit go on with this effort, which is no less than its own. A quick fit that gets more starts again, as it
    /// was asked for but without a time limit, and so does one whose search or rows that limit cut.
    pub fn raise_effort(&mut self, effort: Effort) {
        if let Some(whole) = &mut self.whole {
            if effort > whole.asked.effort {
                *whole = Whole::new(whole.asked.with(|own| (own.effort, own.max_time) = (effort, None)));
            }
            return;
        }
        let before = self.spec.effort;
        let provisional = self.choice.as_ref().is_some_and(|choice| choice.provisional);
        let cut = provisional || self.length.is_some_and(|length| length.subset.is_some());
        let is_ensemble = self.rounds.is_some();
        let starts_again = if before == Effort::Quick || is_ensemble { effort > before } else { cut };
        if starts_again {
            if provisional || self.choice.is_none() {
                (self.choice, self.scaling, self.stack, self.rounds) = (None, None, None, None);
            }
            let asked = self.request().with(|own| own.max_time = None);
            let recipe = self.spec.recipe.filter(|_| self.choice.is_some());
            self.spec = recipe.map_or(asked.clone(), |recipe| asked.of_recipe(recipe));
            self.simplified = false;
            self.length = None;
            self.reached = Reached::Start;
        } else if effort > before {
            self.spec = self.spec.with(|own| own.draws = None);
            let factor = effort.tuning().length.work / before.tuning().length.work;
            self.length.iter_mut().for_each(|length| length.sampling_work = factor * length.sampling_work.max(0.0));
        }
        self.spec = self.spec.with(|own| own.effort = effort);
        self.asked = self.asked.as_ref().map(|asked| asked.with(|own| own.effort = effort));
    }

    /// What a finished run in `folder` knows of its table besides.
    pub fn unsaved(&self, folder: Option<&Folder>) -> Unsaved {
        let own = || Some(self.origin.as_ref()?.path.as_ref()?.parent()?.to_owned());
        let table = self.table.clone().filter(|table| table.key.is_some() || !table.left_out.is_empty());
        Unsaved { folder: folder.map_or_else(own, |folder| folder.path.canonicalize().ok()), table }
    }

    /// The checkpoint from which a `run`'s ensemble goes on: with its next round, or else with further draws of each member.
    pub fn of_ensemble(run: &Run, name: &str) -> Result<Self> {
        let own = Self::of(run, name)?;
        let spec = if own.choice.is_some() { own.request() } else { own.spec.clone() };
        Ok(Self { spec, scaling: None, choice: None, rounds: Some(run.to_bytes()?.into()), ..own })
    }

    /// For a run in `folder`. One that is finished `may_be_shared`.
    pub fn encode(&mut self, folder: Option<&Path>, may_be_shared: bool) -> Result<Vec<u8>> {
        let stored = self.origin.as_ref().map(|origin| origin.seen_from(folder, may_be_shared));
        let origin = std::mem::replace(&mut self.origin, stored);
        let bytes = seal(&schema::Checkpoint::store(self)).map_err(Error::Output);
        self.origin = origin;
        bytes
    }

    /// `name` is the run's, for an error.
    pub fn decode(bytes: &[u8], name: &str, folder: Option<&Path>) -> Result<Self> {
        let what = format!("the checkpoint of {name}");
        let mut checkpoint = unseal::<schema::Checkpoint>(bytes, &what)?.restore();
        if let Some(part) = checkpoint.misfit() {
            return Err(OpenError::Damaged { what, cause: format!("the field {part:?} does not fit the rest") }.into());
        }
        checkpoint.origin = checkpoint.origin.map(|origin| origin.found_from(folder));
        // Earlier versions found out whether `--offset` named logarithms, and stored that only with the model.
        let chosen = checkpoint.choice.as_ref().and_then(|choice| Some(&choice.response.as_ref()?.model));
        let model = chosen.or(checkpoint.scaling.as_ref().map(|scaling| &scaling.response_model));
        let is_logarithmic = model.is_some_and(|model| model.logarithmic_offset);
        if let Some(Origin { selection, .. }) = checkpoint.origin.as_mut().filter(|_| is_logarithmic) {
            selection.log_offset = selection.log_offset.take().or(selection.offset.take());
        }
        if let Some(table) = checkpoint.table.as_mut().map(Arc::make_mut) {
            table.origin = checkpoint.origin.clone();
            table.logarithmic_offset |= is_logarithmic;
            table.count_identifiers(checkpoint.spec.is_plain());
        }
        Ok(checkpoint)
    }
}

/// The table as a fit with these options has it.
fn held(table: &Table, options: &Options) -> Arc<Table> {
    let mut table = table.clone();
    table.count_identifiers(options.is_plain());
    Arc::new(table)
}
