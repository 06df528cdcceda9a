//! The Hamiltonian move.
//!
//! Leapfrog is reversible and preserves volume under any force that depends on the position alone, so the forces may
//! be as rough as float32 makes them. Only the density that ends the trajectory is precise.

use std::sync::Arc;

use rand::RngExt;
use rayon::prelude::*;

use super::anchor::Anchor;
use super::chain::{Chain, Proposal};
use super::dynamics::Dynamics;
use super::metric::Metric;
use crate::error::Result;
use crate::linalg::dot;
use crate::model::{Model, State, normal};
use crate::random::Stream;
use crate::target::{Batch, Force, Guide, Job, Mode, Target};

/// A factor on the tuned step, drawn for each trajectory. Now and then it is small, which gets a chain out of a place
/// that is stiffer than any that warm-up saw.
fn step_factor(rng: &mut Stream) -> f64 {
    if rng.random_bool(0.1) { rng.random_range(0.1..0.5) } else { rng.random_range(0.5..1.3) }
}

struct Trajectory<'a> {
    metric: &'a Metric,
    guides: &'a [Guide],
    anchor: Option<Arc<Anchor>>,
    step: f64,
    steps: usize,
    state: State,
    force: Force,
    momentum: Vec<f64>,
    /// The kinetic energy at the start, less the guides' log Jacobian there.
    initial: f64,
}

impl Trajectory<'_> {
    /// Changes the momentum by `share` of a step's worth of force.
    fn kick(&mut self, model: &Model, share: f64) {
        self.metric.kick(&mut self.momentum, share * self.step, &self.force.gradient);
        if let Some(anchor) = &self.anchor {
            self.metric.kick(&mut self.momentum, share * self.step, &anchor.tilt(model, &self.state).1);
        }
    }
}

/// The end of each chain's trajectory, after its number of leapfrog `steps`. The chains share each batch of forces.
/// `observer` sees each new force, with its chain's place.
pub fn propose<'a>(
    target: Target,
    mode: Mode,
    chains: &mut [&mut Chain],
    dynamics: &[&'a Dynamics],
    steps: &[usize],
    observer: &mut dyn FnMut(usize, &[f64]),
) -> Result<Batch<Proposal<'a>>> {
    let score = |(chain, own): (&&mut Chain, &&Dynamics)| chain.factored.scored(&chain.state, &own.guides);
    let scored: Vec<(State, f64)> = (&*chains, dynamics).into_par_iter().map(score).collect();
    let jobs: Vec<_> = (scored.iter().zip(&*chains).zip(dynamics))
        .map(|((scored, chain), own)| Job::new(&scored.0, Some(&chain.factored)).guided(&own.guides))
        .collect();
    let mut starts = target.forces(mode, &jobs)?.into_iter();
    let launch = |(index, (chain, (state, log_jacobian))): (usize, (&mut &mut Chain, (State, f64)))| {
        let (Dynamics { metric, guides, log_step, .. }, steps) = (dynamics[index], steps[index]);
        let force = starts.next()??;
        // The way through the scores rounds v, and float32 can make a different q of that.
        chain.remember(force.evaluated.as_ref().filter(|_| guides.is_empty()));
        let momentum: Vec<f64> = (0..metric.size()).map(|_| normal(&mut chain.rng)).collect();
        let (step, initial) =
            (log_step.exp() * step_factor(&mut chain.rng), 0.5 * dot(&momentum, &momentum) - log_jacobian);
        Some(Trajectory { metric, guides, anchor: chain.anchor.clone(), step, steps, state, force, momentum, initial })
    };
    let mut paths: Batch<Trajectory> = chains.iter_mut().zip(scored).enumerate().map(launch).collect();
    for index in 0..steps.iter().copied().max().unwrap_or(0) {
        // With known noise the oracle leaves nothing to move, and the accept step just draws the last v.
        let going = |path: &Trajectory| index < path.steps && path.metric.size() > 0;
        paths.par_iter_mut().flatten().filter(|path| going(path)).for_each(|path| {
            path.kick(target.model, if index == 0 { 0.5 } else { 1.0 });
            path.metric.drift(&mut path.state.values, path.step, &path.momentum);
        });
        let jobs: Vec<_> = paths
            .iter()
            .flatten()
            .filter(|path| going(path))
            .map(|path| Job::new(&path.state, None).guided(path.guides))
            .collect();
        let mut forces = target.forces(mode, &jobs)?.into_iter();
        for (place, path) in paths.iter_mut().enumerate().filter(|(_, path)| path.as_ref().is_some_and(going)) {
            *path = path.take().and_then(|path| Some(Trajectory { force: forces.next()??, ..path }));
            path.iter().for_each(|path| observer(place, &path.force.gradient));
        }
    }
    let land = |mut path: Trajectory<'a>| {
        path.kick(target.model, 0.5);
        let log_ratio = path.initial - 0.5 * dot(&path.momentum, &path.momentum);
        Proposal { evaluated: path.force.evaluated, guides: path.guides, ..Proposal::new(path.state, log_ratio) }
    };
    Ok(paths.into_iter().map(|path| path.map(land)).collect())
}
