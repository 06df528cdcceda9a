//! The log density and its gradient for a batch of chains: the device's passes, joined by Cholesky work.

mod backward;
mod conditional;
mod exact;
mod factored;
mod guide;
mod leftover;
mod shortcuts;
#[cfg(test)]
mod tests;

use std::sync::Mutex;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use conditional::Conditional;
pub use exact::Pooled;
pub use factored::{Factored, FactoredNode, Job};
pub use guide::Guide;
pub use leftover::Exposure;
pub use shortcuts::likely_precision;

use crate::compute::{Adjoint, Device, Network};
use crate::error::Result;
use crate::model::{Model, NOISE, State};

/// From this many knots on, a Gram matrix is worth a trip to the device.
const MANY_KNOTS: usize = 512;

/// How a move treats the last node's v.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Integrated out as if that node had no clip, and drawn afresh with every proposal.
    Collapsed,
    /// A parameter like the others. Slower to mix, unless the clip binds.
    Joint,
}

/// The posterior given the first `rows` rows on a device.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub model: &'a Model,
    pub device: &'a dyn Device,
    pub rows: usize,
    /// Where the knots are those rows, up to repeats.
    pub exact: Option<&'a Pooled>,
}

/// What is known of a state before its precise density.
pub struct Evaluated {
    pub factored: Factored,
    /// In collapsed mode.
    pub conditional: Option<Conditional>,
}

/// The gradient of a mode's log density.
pub struct Force {
    pub gradient: Vec<f64>,
    /// Where it came as a by-product.
    pub evaluated: Option<Evaluated>,
}

/// The precise log density of a state, up to a constant.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Density {
    pub prior: f64,
    pub likelihood: f64,
    /// How much of the log likelihood is owed to the last clip.
    pub clip: f64,
}

impl Density {
    pub fn total(self) -> f64 {
        self.prior + self.likelihood
    }
}

/// In every batch, `None` stands for a state that could not be evaluated.
pub type Batch<T> = Vec<Option<T>>;

/// Runs a pass on the networks that exist, and puts its results in their places.
fn on_present<T>(
    networks: Vec<Option<&Network>>,
    pass: impl FnOnce(&[&Network], &[usize]) -> Result<Vec<T>>,
) -> Result<Batch<T>> {
    let places: Vec<usize> = (0..networks.len()).filter(|&chain| networks[chain].is_some()).collect();
    let present: Vec<&Network> = networks.iter().flatten().copied().collect();
    let mut results = if present.is_empty() { Vec::new() } else { pass(&present, &places)? }.into_iter();
    Ok(networks.iter().map(|network| network.and_then(|_| results.next())).collect())
}

/// The networks that a pass over the rows is `needed` for. In collapsed mode they get their whiteners.
fn for_pass(
    mode: Mode,
    factored: &mut Batch<Factored>,
    needed: impl Fn(usize) -> bool + Sync,
) -> Vec<Option<&Network>> {
    let ready = |(index, factored): (usize, &mut Option<Factored>)| {
        if let Some(factored) = factored.as_mut().filter(|_| mode == Mode::Collapsed && needed(index)) {
            factored.add_whitener();
        }
    };
    factored.par_iter_mut().enumerate().for_each(ready);
    let factored = factored.iter().enumerate();
    factored.map(|(index, factored)| Some(&factored.as_ref().filter(|_| needed(index))?.network)).collect()
}

impl<'a> Target<'a> {
    pub fn new(model: &'a Model, device: &'a dyn Device, rows: usize) -> Self {
        Self { model, device, rows, exact: None }
    }

    /// The pooled responses, if the formulas of the exact model can stand in for the collapsed passes at this state.
    fn pooled(&self, state: &State) -> Option<&Pooled> {
        let (variance, jitter) = (self.model.tempered_variance(state), self.model.jitter.full);
        self.exact.filter(|pooled| pooled.knots() == state.shape.last_knots && pooled.suits(variance, jitter))
    }

    fn factor(&self, jobs: &[Job]) -> Result<Batch<Factored>> {
        let many = |job: &Job| self.model.knots.len() >= MANY_KNOTS * job.state.shape.inputs;
        let on_device = self.exact.is_some() || jobs.first().is_some_and(many);
        let mut batch = Factored::batch(self.model, jobs, on_device.then_some(self.device))?;
        for (factored, job) in batch.iter_mut().zip(jobs) {
            if let Some(Factored { network, .. }) = factored {
                network.shortcuts = shortcuts::allowed(*self, job.state, network);
            }
        }
        Ok(batch)
    }

    /// Evaluates states without their forces.
    pub fn evaluate(&self, mode: Mode, jobs: &[Job]) -> Result<Batch<Evaluated>> {
        let mut factored = self.factor(jobs)?;
        if mode == Mode::Joint {
            return Ok(factored
                .into_iter()
                .map(|factored| Some(Evaluated { factored: factored?, conditional: None }))
                .collect());
        }
        let distinct = |job: &Job| self.pooled(job.state).filter(|pooled| pooled.knots() == self.rows);
        let networks = for_pass(mode, &mut factored, |index| distinct(&jobs[index]).is_none());
        let sums = on_present(networks, |networks, _| self.device.sums(self.rows, networks))?;
        let results = (factored, sums, jobs).into_par_iter().map(|(factored, sums, job)| {
            let factored = factored?;
            let jitter = self.model.jitter.at(&factored.network.last().nodes[0].bandwidths);
            let sums = sums.or_else(|| Some(distinct(job)?.sums(factored.last(), jitter)))?;
            let conditional = Conditional::new(&sums, self.model.tempered_variance(job.state))?;
            Some(Evaluated { factored, conditional: Some(conditional) })
        });
        Ok(results.collect())
    }

    pub fn forces(&self, mode: Mode, jobs: &[Job]) -> Result<Batch<Force>> {
        let pooled = |job: &Job| self.pooled(job.state).filter(|_| mode == Mode::Collapsed);
        let jobs: Vec<Job> = jobs.iter().map(|job| Job { bare: pooled(job).is_some(), ..*job }).collect();
        let thinned: Vec<_> = jobs.iter().map(|job| shortcuts::thinned(*self, job.state)).collect();
        let rough = jobs
            .iter()
            .zip(&thinned)
            .map(|(job, thinned)| Job { state: thinned.as_ref().unwrap_or(job.state), ..*job });
        let mut factored = self.factor(&rough.collect::<Vec<_>>())?;
        let collapsed: Vec<_> = jobs.iter().map(|_| Mutex::new(None)).collect();
        let networks = for_pass(mode, &mut factored, |index| !jobs[index].bare);
        let adjoints = on_present(networks, |networks, places| match mode {
            Mode::Joint => Ok(self.device.joint_backward(self.rows, networks)?.into_iter().map(Some).collect()),
            Mode::Collapsed => self.device.collapsed_backward(self.rows, networks, &|index, sums| {
                let conditional = Conditional::new(sums, self.model.tempered_variance(jobs[places[index]].state))?;
                let (seed, direct) = conditional.derivatives(networks[index].whitener.as_ref());
                *collapsed[places[index]].lock().ok()? = Some((conditional, direct));
                Some(seed)
            }),
        })?;
        let results = (factored, adjoints, collapsed, &jobs, &thinned).into_par_iter().map(
            |(factored, adjoint, last, job, thinned)| {
                let factored = factored?;
                let force = if let Some(pooled) = pooled(job) {
                    let (adjoint, direct) = pooled.derivatives(&factored, self.model.tempered_variance(job.state))?;
                    Force { gradient: self.gradient(job.state, &factored, &adjoint, Some(direct)), evaluated: None }
                } else {
                    let (conditional, direct) = last.into_inner().ok()?.unzip();
                    let gradient = self.gradient(job.state, &factored, &adjoint??, direct);
                    Force { gradient, evaluated: thinned.is_none().then_some(Evaluated { factored, conditional }) }
                };
                force.gradient.iter().all(|value| value.is_finite()).then_some(force)
            },
        );
        Ok(results.collect())
    }

    fn gradient(
        &self,
        state: &State,
        factored: &Factored,
        adjoint: &Adjoint,
        direct: Option<conditional::Direct>,
    ) -> Vec<f64> {
        let precision = 1.0 / self.model.tempered_variance(state);
        let mut gradient = self.model.log_prior(&factored.unguided(state).0).1;
        if self.model.noise.is_none() {
            let determined = direct.as_ref().map_or(0.0, |direct| direct.determined);
            gradient[NOISE] += adjoint.squares * precision + determined - self.model.alpha * self.rows as f64;
        }
        if direct.is_some() {
            gradient[state.shape.last().whitened].fill(0.0);
        }
        backward::add_gradient(
            self.model.jitter,
            state,
            factored,
            adjoint,
            precision,
            direct.map(|direct| direct.gram),
            &mut gradient,
        );
        gradient
    }

    /// The precise densities of states, each given with its network.
    pub fn densities(&self, points: &[Option<(&State, &Network)>]) -> Result<Batch<Density>> {
        let networks = points.iter().map(|point| point.map(|(_, network)| network)).collect();
        let misfits = on_present(networks, |networks, _| self.device.misfit(self.rows, networks))?;
        let densities = points.iter().zip(misfits).map(|(point, misfit)| {
            let (state, misfit) = ((*point)?.0, misfit?);
            let likelihood = self.model.log_likelihood(state, self.rows, misfit.clipped);
            let clip = likelihood - self.model.log_likelihood(state, self.rows, misfit.unclipped);
            let density = Density { prior: self.model.log_prior(state).0, likelihood, clip };
            (density.total().is_finite() && clip.is_finite()).then_some(density)
        });
        Ok(densities.collect())
    }
}
