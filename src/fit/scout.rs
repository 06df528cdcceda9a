//! A few chains of one depth on the first rows, whose model is revised between short rounds of warm-up.
//!
//! They run on the CPU unless they are given a card, so that a seed gives the same model whatever samples it.

use std::sync::Arc;

use crate::compute::Routed;
use crate::compute::gpu::Card;
use crate::data::Rows;
use crate::error::Result;
use crate::linalg::{dot, mean, quantile};
use crate::model::{Model, NOISE, State};
use crate::posterior::hold_out;
use crate::random::Stream;
use crate::sampler::{Round, Warmup, no_start, pruned, released, transplant};
use crate::target::{Job, Mode, Target};

/// In nats. A node whose loss costs the fit less than this is spare.
const SPARE: f64 = 15.0;
/// The amplitude and the bandwidths follow each other slowly, so its update is taken this many times over.
const HASTE: f64 = 1.5;

pub struct Scout {
    pub model: Model,
    /// How far the response's range reaches on the model's scale.
    pub reach: f64,
    pub states: Vec<State>,
    data: Arc<Rows>,
    card: Option<Card>,
    device: Routed,
    /// Until a revision changes what the states' values mean.
    warmup: Option<Warmup>,
    log_step: Option<f64>,
    pub rng: Stream,
}

fn load(card: Option<&Card>, data: &Arc<Rows>) -> Result<Routed> {
    card.map_or_else(|| Ok(Routed::cpu(data)), |card| card.load(data))
}

impl Scout {
    pub fn new(
        model: Model,
        reach: f64,
        data: Rows,
        states: Vec<State>,
        card: Option<Card>,
        rng: Stream,
    ) -> Result<Self> {
        let data = Arc::new(data);
        let device = load(card.as_ref(), &data)?;
        Ok(Self { model, reach, states, card, device, data, warmup: None, log_step: None, rng })
    }

    pub fn rows(&self) -> usize {
        self.data.y.len()
    }

    fn target(&self) -> Target<'_> {
        Target::new(&self.model, &self.device, self.rows())
    }

    /// The least of the chains'; the others' includes more misfit.
    pub fn noise_sd(&self) -> f64 {
        self.states.iter().map(State::noise_sd).fold(f64::INFINITY, f64::min)
    }

    /// Returns the states after each iteration. `report` hears of each, and ends the round by returning false.
    pub fn run(&mut self, round: Round, report: &mut dyn FnMut() -> bool) -> Result<Vec<State>> {
        let (phases, rng) = (round.phases(self.rows()), &mut self.rng);
        let target = Target::new(&self.model, &self.device, self.data.y.len());
        let mut warmup = match self.warmup.take() {
            Some(warmup) => warmup,
            None => {
                let starts = self.states.iter().map(|state| (state.clone(), rand::SeedableRng::from_rng(rng)));
                Warmup::new(target, &self.data, starts.collect(), &phases, self.log_step)?
            }
        };
        let mut visited = Vec::new();
        for phase in phases {
            warmup.step(target, phase, rng)?;
            visited.extend(warmup.states());
            if !report() {
                break;
            }
        }
        (self.states, self.log_step) = (warmup.states(), Some(warmup.log_step()));
        self.warmup = Some(warmup);
        Ok(visited)
    }

    /// Each row's log predictive density when it is left out, on a scale that does not depend on the reach.
    pub fn scores(&self, states: &[State]) -> Result<Vec<f64>> {
        let rows = hold_out(self.target(), &self.data, 0..self.rows(), &states.iter().collect::<Vec<_>>(), false)?;
        Ok(rows.iter().map(|row| row.log_density + self.reach.ln()).collect())
    }

    /// The reach under which the last node's unit variance would suit the response, by MacKay's update: its squared
    /// amplitude should be |μ|² over the number of parameters that the data determine.
    pub fn suited_reach(&self) -> Result<f64> {
        let jobs: Vec<_> = self.states.iter().map(|state| Job::new(state, None)).collect();
        let evaluated = self.target().evaluate(Mode::Collapsed, &jobs)?.into_iter();
        let ratio = |at: crate::target::Conditional| dot(&at.mean, &at.mean) / at.determined();
        let logs: Vec<f64> = evaluated.filter_map(|at| Some(ratio(at?.conditional?).ln())).collect();
        let change = (-0.5 * HASTE * mean(&logs)).clamp(-0.7, 0.7);
        Ok(self.reach * if change.is_finite() { change.exp() } else { 1.0 })
    }

    /// Changes the response's scale. The tuning stays: the collapsed posterior hardly changes its shape.
    pub fn rescale(&mut self, reach: f64) -> Result<()> {
        let factor = reach / std::mem::replace(&mut self.reach, reach);
        if factor == 1.0 {
            return Ok(());
        }
        self.data = Arc::new(self.data.prefix(self.rows(), factor));
        self.device = load(self.card.as_ref(), &self.data)?;
        self.model.noise = self.model.noise.map(|sd| sd * factor);
        for state in &mut self.states {
            state.values[NOISE] = self.model.noise.map_or(state.values[NOISE] + factor.ln(), f64::ln);
            state.values[state.shape.last().whitened].iter_mut().for_each(|value| *value *= factor);
        }
        let target = Target::new(&self.model, &self.device, self.data.y.len());
        self.warmup.as_mut().map_or(Ok(()), |warmup| warmup.restate(target, &self.data, &self.states))
    }

    /// Goes on with more rows, on the same scale.
    pub fn widen(&mut self, data: Rows) -> Result<()> {
        self.data = Arc::new(data);
        (self.device, self.warmup) = (load(self.card.as_ref(), &self.data)?, None);
        Ok(())
    }

    /// Goes on under other knots or another jitter.
    pub fn adopt(&mut self, model: Model, counts: [usize; 2]) -> Result<()> {
        let moved = self.states.iter().map(|state| transplant(&self.model, state, &model, counts));
        self.states = moved.collect::<Option<_>>().ok_or_else(no_start)?;
        (self.model, self.warmup) = (model, None);
        Ok(())
    }

    /// Frees the hidden nodes from clips that they do not need.
    pub fn release(&mut self) -> Result<()> {
        self.states = self.states.iter().map(|state| released(self.target(), state)).collect::<Result<_>>()?;
        self.warmup = None;
        Ok(())
    }

    fn prunings(&self) -> Result<Vec<Vec<(State, f64)>>> {
        self.states.iter().map(|state| pruned(self.target(), state)).collect()
    }

    /// At depth 1, keeps as many nodes as the median chain needs, and `extra` more. A chain that needs more than that
    /// starts again from another.
    pub fn prune(&mut self, extra: usize) -> Result<()> {
        let steps = self.prunings()?;
        let spare =
            |steps: &Vec<(State, f64)>| steps.iter().skip(1).take_while(|(_, fit)| steps[0].1 - fit < SPARE).count();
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
        let (data, rng) = (self.data.prefix(self.rows(), 1.0), rand::SeedableRng::from_rng(&mut self.rng));
        (!states.is_empty())
            .then(|| Self::new(self.model.clone(), self.reach, data, states, self.card.clone(), rng))
            .transpose()
    }
}
