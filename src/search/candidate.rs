//! A candidate model: a few chains of one depth on the first rows, whose model is revised between adaptation windows.
//!
//! They run on the CPU unless they are given a GPU, so that a seed gives the same model whatever samples it.

use std::sync::Arc;

use rand::SeedableRng;

use super::desaturate::desaturated;
use super::init::deepened;
use super::prune::pruned;
use crate::compute::gpu::Card;
use crate::compute::{Device, load};
use crate::data::Rows;
use crate::density::{Conditional, Expansion, Job, Pooled, Scheme, Target};
use crate::error::Result;
use crate::knots::project;
use crate::linalg::dot;
use crate::model::{Family, Likelihood, Model, NOISE, Shape, State};
use crate::options::Tuning;
use crate::posterior::{LooPrediction, leave_one_out, log_evidence};
use crate::random::Stream;
use crate::sampler::chain::no_start;
use crate::sampler::warmup::Warmup;
use crate::sampler::warmup::schedule::Window;
use crate::stats::{mean, quantile};

/// The most that one update changes the logarithm of the reach.
const MAX_REACH_STEP: f64 = 0.7;
/// A window's last states, over which the pseudo-observations are revised.
const EXPANDED: usize = 12;

pub struct Candidate {
    pub model: Model,
    /// How far the response's range reaches on the model's scale.
    pub reach: f64,
    /// Each chain's latest state.
    pub states: Vec<State>,
    data: Arc<Rows>,
    /// The responses by knot, if the model interpolates them.
    pooled: Option<Pooled>,
    card: Option<Card>,
    device: Box<dyn Device>,
    tuning: Tuning,
    /// The chains with their adaptation. A revision that changes what the states' values mean drops it.
    warmup: Option<Warmup>,
    /// The last window's log step size, which outlasts such a revision.
    log_step: Option<f64>,
    /// Whether its chains are rivals on trial. They then stay apart, and get as little work as those of a wide layer.
    pub is_rough: bool,
    pub rng: Stream,
}

fn pooled(model: &Model, data: &Rows) -> Option<Pooled> {
    model.interpolates().then(|| Pooled::new(&model.knots, data))?
}

impl Candidate {
    pub fn new(
        model: Model,
        reach: f64,
        data: Rows,
        states: Vec<State>,
        card: Option<Card>,
        tuning: Tuning,
        rng: Stream,
    ) -> Self {
        let data = Arc::new(data);
        let device = load(card.as_ref(), &data);
        Self {
            pooled: pooled(&model, &data),
            model,
            reach,
            states,
            card,
            device,
            data,
            tuning,
            warmup: None,
            log_step: None,
            is_rough: false,
            rng,
        }
    }

    pub fn rows(&self) -> usize {
        self.data.y.len()
    }

    pub fn shape(&self) -> &Shape {
        &self.states[0].shape
    }

    pub fn is_wide(&self) -> bool {
        self.shape().depth() > 0 && (self.is_rough || !self.tuning.search.is_narrow(self.shape()))
    }

    pub fn data(&self) -> &Rows {
        &self.data
    }

    /// Goes on with Gaussian noise of this σ, which `is_known` or else is sampled. The states may be changed until the next window.
    pub fn set_noise(&mut self, sd: f64, is_known: bool) {
        self.model.likelihood = Likelihood::Gaussian { known_sd: is_known.then_some(sd) };
        self.states.iter_mut().for_each(|state| state.values[NOISE] = sd.ln());
        self.warmup = None;
    }

    fn target(&self) -> Target<'_> {
        Target {
            tuning: &self.tuning,
            exact: self.pooled.as_ref(),
            ..Target::of(&self.model, &*self.device, &self.data)
        }
    }

    /// The least of the chains' σ. The others' includes more misfit.
    pub fn noise_sd(&self) -> f64 {
        self.states.iter().map(|state| self.model.noise_sd(state)).fold(f64::INFINITY, f64::min)
    }

    /// Returns the states after each iteration. `report` hears of each, and ends the window by returning false.
    pub fn run(&mut self, window: Window, report: &mut dyn FnMut() -> bool) -> Result<Vec<State>> {
        let phases =
            Window { restart: window.restart && !self.is_rough, ..window }.phases(&self.tuning.schedule, self.rows());
        let mut rng = self.rng.clone();
        let mut warmup = match self.warmup.take() {
            Some(warmup) => warmup,
            None => {
                let starts = self.states.iter().map(|state| (state.clone(), Stream::from_rng(&mut rng)));
                Warmup::new(self.target(), &self.data, starts.collect(), &phases, self.log_step)?
            }
        };
        let mut tuning = self.tuning;
        if self.is_wide() {
            tuning.moves.max_steps =
                if self.is_rough { tuning.compose.max_steps } else { tuning.search.wide_max_steps };
        }
        let mut visited = Vec::new();
        for phase in phases {
            warmup.step(Target { tuning: &tuning, ..self.target() }, phase, None, &mut rng)?;
            visited.extend(warmup.states());
            if !report() {
                break;
            }
        }
        self.rng = rng;
        self.states = warmup.states();
        self.log_step = Some(warmup.log_step());
        self.warmup = Some(warmup);
        if let Some(data) =
            Expansion::revised(&mut self.model, &visited.iter().rev().take(EXPANDED).collect::<Vec<_>>(), &self.data)
        {
            self.change_responses(data)?;
        }
        Ok(visited)
    }

    /// Goes on with other responses in the same rows. The adaptation stays.
    fn change_responses(&mut self, data: Rows) -> Result<()> {
        self.data = Arc::new(data);
        self.pooled = pooled(&self.model, &self.data);
        self.device = load(self.card.as_ref(), &self.data);
        if let Some(mut warmup) = self.warmup.take() {
            warmup.replace_data(self.target(), &self.data, &self.states)?;
            self.warmup = Some(warmup);
        }
        Ok(())
    }

    /// Goes on under a family that has the same link.
    pub fn change_family(&mut self, new: Family) {
        if let Likelihood::NonGaussian { family, .. } = &mut self.model.likelihood {
            *family = new;
        }
        self.warmup = None;
    }

    /// Each row's prediction when it is left out.
    pub fn leave_one_out(&self, states: &[State]) -> Result<Vec<LooPrediction>> {
        leave_one_out(self.target(), &self.data, 0..self.rows(), &states.iter().collect::<Vec<_>>(), false)
    }

    /// That of a model that interpolates, on a scale that does not depend on the reach.
    pub fn log_evidence(&self, states: &[State]) -> Result<f64> {
        Ok(log_evidence(self.target(), &self.data, &states.iter().collect::<Vec<_>>())?
            + self.rows() as f64 * self.reach.ln())
    }

    /// The log densities of left-out `rows`, on a scale that does not depend on the reach.
    pub fn densities(&self, rows: &[LooPrediction]) -> Vec<f64> {
        let jacobian = if self.model.likelihood.has_link() { 0.0 } else { self.reach.ln() };
        rows.iter().map(|row| row.log_density + jacobian).collect()
    }

    /// The reach under which the last node's unit variance would suit the response, by MacKay's update: its squared
    /// amplitude should be |μ|² over the effective number of parameters.
    pub fn updated_reach(&self) -> Result<f64> {
        let jobs: Vec<_> = self.states.iter().map(|state| Job::new(state, None)).collect();
        let evaluated = self.target().evaluate(Scheme::Collapsed, &jobs)?.into_iter();
        let ratio = |at: Conditional| dot(&at.mean, &at.mean) / at.effective_parameters();
        let logs: Vec<f64> = evaluated.filter_map(|at| Some(ratio(at?.conditional?).ln())).collect();
        let change = (-0.5 * self.tuning.search.reach_relaxation * mean(&logs)).clamp(-MAX_REACH_STEP, MAX_REACH_STEP);
        Ok(self.reach * if change.is_finite() { change.exp() } else { 1.0 })
    }

    /// Changes the response's scale. The adaptation stays: the collapsed posterior hardly changes its shape.
    pub fn rescale(&mut self, reach: f64) -> Result<()> {
        let factor = reach / std::mem::replace(&mut self.reach, reach);
        if factor == 1.0 {
            return Ok(());
        }
        self.model.likelihood.rescale(&mut self.states, factor);
        for state in &mut self.states {
            state.values[state.shape.last().whitened].iter_mut().for_each(|value| *value *= factor);
        }
        self.change_responses(self.data.prefix(self.rows(), factor))
    }

    /// Goes on with other rows, on the same scale.
    pub fn replace_rows(&mut self, data: Rows) -> Result<()> {
        self.warmup = None;
        let revised = Expansion::revised(&mut self.model, &self.states.iter().collect::<Vec<_>>(), &data);
        self.change_responses(revised.unwrap_or(data))
    }

    /// Goes on under a model with other knots or another jitter. The hidden nodes and the last use `counts` of the knots.
    pub fn replace_knots(&mut self, model: Model, counts: [usize; 2]) -> Result<()> {
        let moved = self.states.iter().map(|state| project(&self.model, state, &model, counts));
        self.states = moved.collect::<Option<_>>().ok_or_else(no_start)?;
        self.pooled = pooled(&model, &self.data);
        self.model = model;
        self.warmup = None;
        Ok(())
    }

    /// Takes the hidden nodes out of clips that they do not need.
    pub fn desaturate(&mut self) -> Result<()> {
        self.states = self.states.iter().map(|state| desaturated(self.target(), state)).collect::<Result<_>>()?;
        self.warmup = None;
        Ok(())
    }

    /// Each chain's state with ever fewer nodes.
    fn prunings(&self) -> Result<Vec<Vec<(State, f64)>>> {
        self.states.iter().map(|state| pruned(self.target(), state)).collect()
    }

    /// At depth 1, keeps as many nodes as the median chain needs, and `extra` more. A chain that needs more than that
    /// starts again from another.
    pub fn prune(&mut self, extra: usize) -> Result<()> {
        let steps = self.prunings()?;
        let nats = self.tuning.search.prune_nats;
        let spare =
            |steps: &Vec<(State, f64)>| steps.iter().skip(1).take_while(|(_, fit)| steps[0].1 - fit < nats).count();
        let median = quantile(&mut steps.iter().map(|steps| spare(steps) as f64).collect::<Vec<_>>(), 0.5).ceil();
        if let Some(dropped @ 1..) = (median as usize).checked_sub(extra) {
            let able = steps.iter().filter(|steps| spare(steps) >= dropped).cycle();
            self.states = able.take(steps.len()).map(|steps| steps[dropped].0.clone()).collect();
            self.warmup = None;
        }
        Ok(())
    }

    /// At depth 1, a copy in which each chain has lost the node that it misses least.
    pub fn narrower(&mut self) -> Result<Option<Self>> {
        let fewer: Vec<State> =
            self.prunings()?.into_iter().filter_map(|steps| Some(steps.get(1)?.0.clone())).collect();
        let states: Vec<State> = fewer.into_iter().cycle().take(self.states.len()).collect();
        Ok((!states.is_empty()).then(|| self.with_states(states)))
    }

    /// Another of the same model and rows, whose chains start from these `states`.
    pub fn with_states(&mut self, states: Vec<State>) -> Self {
        let (data, rng) = (self.data.prefix(self.rows(), 1.0), Stream::from_rng(&mut self.rng));
        let new = Self::new(self.model.clone(), self.reach, data, states, self.card.clone(), self.tuning, rng);
        Self { is_rough: self.is_rough, ..new }
    }

    /// Goes on with so many `chains`, from the states of the `best` few: those of the least σ.
    pub fn select(&mut self, best: usize, chains: usize) {
        self.states.sort_by(|a, b| a.values[NOISE].total_cmp(&b.values[NOISE]));
        self.states = self.states.iter().take(best).cycle().take(chains).cloned().collect();
        self.warmup = None;
    }

    /// Puts a hidden layer before the last node, which passes the one before it on.
    pub fn deepen(&mut self) -> Result<()> {
        self.desaturate()?;
        let states = self.states.iter().map(|state| deepened(&self.model, state));
        self.states = states.collect::<Option<_>>().ok_or_else(no_start)?;
        Ok(())
    }
}
