//! The log density and its gradient for a batch of chains: the device's passes, joined by Cholesky work.

mod backward;
mod conditional;
mod factored;
#[cfg(test)]
mod tests;

use std::sync::Mutex;

use rayon::prelude::*;

pub use conditional::Conditional;
pub use factored::{Factored, FactoredNode};

use crate::compute::{Adjoint, Device, Network};
use crate::error::Result;
use crate::model::{Model, NOISE, State};

/// How a move treats the last node's v.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}

/// What is known of a state before its precise density.
pub struct Evaluated {
    pub factored: Factored,
    /// In collapsed mode.
    pub conditional: Option<Conditional>,
    /// The gradient of the mode's log density; empty unless it was asked for.
    pub force: Vec<f64>,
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

fn networks(factored: &[Option<Factored>]) -> Vec<Option<&Network>> {
    factored.iter().map(|factored| Some(&factored.as_ref()?.network)).collect()
}

impl Target<'_> {
    fn factor(&self, mode: Mode, states: &[&State]) -> Batch<Factored> {
        let factor = |state: &&State| {
            let factored = Factored::at_knots(self.model, state)?;
            Some(if mode == Mode::Collapsed { factored.with_whitener() } else { factored })
        };
        states.par_iter().map(factor).collect()
    }

    /// Evaluates states without their forces.
    pub fn evaluate(&self, mode: Mode, states: &[&State]) -> Result<Batch<Evaluated>> {
        let factored = self.factor(mode, states);
        let bare = |factored, conditional| Evaluated { factored, conditional, force: Vec::new() };
        if mode == Mode::Joint {
            return Ok(factored.into_iter().map(|factored| Some(bare(factored?, None))).collect());
        }
        let sums = on_present(networks(&factored), |networks, _| self.device.sums(self.rows, networks))?;
        let results = (factored, sums, states).into_par_iter().map(|(factored, sums, state)| {
            Some(bare(factored?, Some(Conditional::new(&sums?, self.model.tempered_variance(state))?)))
        });
        Ok(results.collect())
    }

    /// Evaluates states with their forces.
    pub fn forces(&self, mode: Mode, states: &[&State]) -> Result<Batch<Evaluated>> {
        let factored = self.factor(mode, states);
        let collapsed: Vec<_> = states.iter().map(|_| Mutex::new(None)).collect();
        let adjoints = on_present(networks(&factored), |networks, places| match mode {
            Mode::Joint => Ok(self.device.joint_backward(self.rows, networks)?.into_iter().map(Some).collect()),
            Mode::Collapsed => self.device.collapsed_backward(self.rows, networks, &|index, sums| {
                let conditional = Conditional::new(sums, self.model.tempered_variance(states[places[index]]))?;
                let (seed, direct) = conditional.derivatives(networks[index].whitener.as_ref());
                *collapsed[places[index]].lock().ok()? = Some((conditional, direct));
                Some(seed)
            }),
        })?;
        let results =
            (factored, adjoints, collapsed, states).into_par_iter().map(|(factored, adjoint, last, state)| {
                let (factored, (conditional, direct)) = (factored?, last.into_inner().ok()?.unzip());
                let force = self.gradient(state, &factored, &adjoint??, direct);
                force.iter().all(|value| value.is_finite()).then_some(Evaluated { factored, conditional, force })
            });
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
        let mut gradient = self.model.log_prior(state).1;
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
