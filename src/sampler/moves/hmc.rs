//! Hamiltonian Monte Carlo.
//!
//! Leapfrog is reversible and preserves volume under any gradient that depends on the position alone, so the gradients
//! may be as rough as float32 makes them. Only the density that ends the trajectory is precise.
//!
//! Each trajectory's step is the tuned one times a random factor, which is now and then small. That frees a chain from
//! a place that is stiffer than any that warm-up saw.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;
use rayon::prelude::*;

use crate::density::{Batch, Gradient, Job, Scheme, Target};
use crate::error::Result;
use crate::linalg::dot;
use crate::model::{Model, State, normal};
use crate::sampler::adapt::HmcParameters;
use crate::sampler::chain::{Chain, Proposal};
use crate::sampler::reference::Reference;

/// Each trajectory's step is the tuned one times a factor from this range.
const STEP_FACTORS: Range<f64> = 0.5..1.3;
/// Now and then the factor is smaller, which gets a chain out of a place that is stiffer than any that warm-up saw.
const SMALL_STEP_FACTORS: Range<f64> = 0.1..0.5;
const SMALL_STEP_PROBABILITY: f64 = 0.1;

/// One trajectory of each chain.
pub struct Trajectories<'a> {
    pub ends: Batch<Proposal<'a>>,
    /// What the Hamiltonian at the start holds besides the potential: the kinetic energy, less the log Jacobian of
    /// the non-centring, and half the square of any scores that move.
    pub initial_kinetic: Vec<f64>,
    /// The gradients along each, if they were asked for.
    pub gradients: Vec<Vec<Vec<f64>>>,
}

/// A point in phase space, with all that its leapfrog steps need.
struct Leapfrog<'a> {
    hmc: &'a HmcParameters,
    reference: Option<Arc<Reference>>,
    step: f64,
    steps: usize,
    state: State,
    gradient: Gradient,
    momentum: Vec<f64>,
    initial_kinetic: f64,
    /// Whether the state holds the last node's standard scores.
    scored: bool,
}

impl<'a> Leapfrog<'a> {
    fn kinetic(momentum: &[f64]) -> f64 {
        0.5 * dot(momentum, momentum)
    }

    /// Whether it makes the step of this index. With known noise the oracle leaves nothing to move.
    fn makes(&self, index: usize) -> bool {
        index < self.steps && self.hmc.mass_matrix.size() > 0
    }

    /// Updates the momentum by `share` of a step.
    fn kick(&mut self, model: &Model, share: f64) {
        self.hmc.mass_matrix.kick(&mut self.momentum, share * self.step, &self.gradient.values);
        if let Some(reference) = &self.reference {
            self.hmc.mass_matrix.kick(
                &mut self.momentum,
                share * self.step,
                &reference.log_factor(model, &self.state).1,
            );
        }
    }

    fn finish(mut self, model: &Model) -> Proposal<'a> {
        self.kick(model, 0.5);
        let scores = self.scored.then(|| self.state.whitened(&self.state.shape.last()).to_vec());
        let log_ratio =
            self.initial_kinetic - Self::kinetic(&self.momentum) - scores.as_deref().map_or(0.0, Self::kinetic);
        Proposal {
            evaluated: self.gradient.evaluated,
            sites: &self.hmc.sites,
            scores,
            ..Proposal::new(self.state, log_ratio)
        }
    }
}

/// Takes each chain's number of leapfrog `steps`. The chains share each batch of gradients.
pub fn propose<'a>(
    target: Target,
    scheme: Scheme,
    chains: &mut [&mut Chain],
    hmc: &[&'a HmcParameters],
    steps: &[usize],
    keep_gradients: bool,
) -> Result<Trajectories<'a>> {
    let mut points = start(target, scheme, chains, hmc, steps)?;
    let initial_kinetic = points.iter().map(|point| point.as_ref().map_or(f64::NAN, |at| at.initial_kinetic)).collect();
    let mut kept = vec![Vec::new(); chains.len()];
    for index in 0..steps.iter().copied().max().unwrap_or(0) {
        points.par_iter_mut().flatten().filter(|point| point.makes(index)).for_each(|point| {
            point.kick(target.model, if index == 0 { 0.5 } else { 1.0 });
            point.hmc.mass_matrix.drift(&mut point.state.values, point.step, &point.momentum);
        });
        let moving = points.iter().flatten().filter(|point| point.makes(index));
        let jobs: Vec<_> = moving
            .map(|point| Job { scored: point.scored, ..Job::new(&point.state, None).non_centred(&point.hmc.sites) })
            .collect();
        let mut gradients = target.gradients(scheme, &jobs)?.into_iter();
        for (point, kept) in points.iter_mut().zip(&mut kept) {
            if let Some(moved) = point.take_if(|point| point.makes(index)) {
                *point = gradients.next().flatten().map(|gradient| Leapfrog { gradient, ..moved });
                kept.extend(point.iter().filter(|_| keep_gradients).map(|point| point.gradient.values.clone()));
            }
        }
    }
    let ends = points.into_iter().map(|point| Some(point?.finish(target.model))).collect();
    Ok(Trajectories { ends, initial_kinetic, gradients: kept })
}

/// Each chain's state in its non-centred coordinates, with a fresh momentum and step.
fn start<'a>(
    target: Target,
    scheme: Scheme,
    chains: &mut [&mut Chain],
    hmc: &[&'a HmcParameters],
    steps: &[usize],
) -> Result<Batch<Leapfrog<'a>>> {
    let scored = target.keeps_scores(scheme);
    if scored {
        // Scores that an earlier move left differ by their rounding from those of a resumed chain.
        chains.iter_mut().for_each(|chain| chain.scores.clear());
        Chain::note_conditionals(target, chains)?;
    }
    let position = |(chain, hmc): (&&mut Chain, &&HmcParameters)| {
        let (mut state, log_jacobian) = chain.factored.to_non_centred(&chain.state, &hmc.sites);
        if !scored {
            return (state, log_jacobian);
        }
        let last = state.shape.last().whitened;
        // Without a conditional the state is no number, and the move fails.
        last.enumerate().for_each(|(k, index)| state.values[index] = chain.scores.get(k).copied().unwrap_or(f64::NAN));
        (state, log_jacobian - Leapfrog::kinetic(&chain.scores))
    };
    let states: Vec<_> = (&*chains, hmc).into_par_iter().map(position).collect();
    let jobs: Vec<_> = (states.iter().zip(&*chains).zip(hmc))
        .map(|(((state, _), chain), hmc)| Job {
            scored,
            ..Job::new(state, Some(&chain.factored)).non_centred(&hmc.sites)
        })
        .collect();
    let gradients = target.gradients(scheme, &jobs)?;
    let points = states.into_iter().zip(gradients).enumerate().map(|(index, ((state, log_jacobian), gradient))| {
        let chain = &mut *chains[index];
        let hmc = hmc[index];
        let gradient = gradient?;
        // The change of variables rounds v, and float32 can make a different q of that.
        chain.note_conditional(gradient.evaluated.as_ref().filter(|_| hmc.sites.is_empty()));
        let momentum: Vec<f64> = (0..hmc.mass_matrix.size()).map(|_| normal(&mut chain.rng)).collect();
        let factors = if chain.rng.random_bool(SMALL_STEP_PROBABILITY) { SMALL_STEP_FACTORS } else { STEP_FACTORS };
        Some(Leapfrog {
            hmc,
            reference: chain.reference.clone(),
            step: hmc.log_step.exp() * chain.rng.random_range(factors),
            steps: steps[index],
            state,
            gradient,
            initial_kinetic: Leapfrog::kinetic(&momentum) - log_jacobian,
            momentum,
            scored,
        })
    });
    Ok(points.collect())
}
