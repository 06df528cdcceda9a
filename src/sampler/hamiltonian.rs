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
use crate::target::{Batch, Force, Job, Mode, Target};

/// A factor on the tuned step, drawn for each trajectory. Now and then it is small, which gets a chain out of a place
/// that is stiffer than any that warm-up saw.
fn step_factor(rng: &mut Stream) -> f64 {
    if rng.random_bool(0.1) { rng.random_range(0.1..0.5) } else { rng.random_range(0.5..1.3) }
}

struct Trajectory<'a> {
    metric: &'a Metric,
    anchor: Option<Arc<Anchor>>,
    step: f64,
    steps: usize,
    state: State,
    force: Force,
    momentum: Vec<f64>,
    initial_kinetic: f64,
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
pub fn propose(
    target: Target,
    mode: Mode,
    chains: &mut [&mut Chain],
    dynamics: &[&Dynamics],
    steps: &[usize],
) -> Result<Batch<Proposal>> {
    let starts = target.forces(mode, &chains.iter().map(|chain| chain.job()).collect::<Vec<_>>())?;
    let launch = |(index, (chain, force)): (usize, (&mut &mut Chain, Option<Force>))| {
        let (&Dynamics { ref metric, log_step, .. }, steps) = (dynamics[index], steps[index]);
        chain.remember(force.as_ref().and_then(|force| force.evaluated.as_ref()));
        let momentum: Vec<f64> = (0..metric.size()).map(|_| normal(&mut chain.rng)).collect();
        let (step, initial_kinetic) = (log_step.exp() * step_factor(&mut chain.rng), 0.5 * dot(&momentum, &momentum));
        let (state, anchor) = (chain.state.clone(), chain.anchor.clone());
        Some(Trajectory { metric, anchor, step, steps, state, force: force?, momentum, initial_kinetic })
    };
    let mut paths: Batch<Trajectory> = chains.iter_mut().zip(starts).enumerate().map(launch).collect();
    for index in 0..steps.iter().copied().max().unwrap_or(0) {
        // With known noise the oracle leaves nothing to move, and the accept step just draws the last v.
        let going = |path: &Trajectory| index < path.steps && path.metric.size() > 0;
        paths.par_iter_mut().flatten().filter(|path| going(path)).for_each(|path| {
            path.kick(target.model, if index == 0 { 0.5 } else { 1.0 });
            path.metric.drift(&mut path.state.values, path.step, &path.momentum);
        });
        let jobs: Vec<_> =
            paths.iter().flatten().filter(|path| going(path)).map(|path| Job::new(&path.state, None)).collect();
        let mut forces = target.forces(mode, &jobs)?.into_iter();
        for path in paths.iter_mut().filter(|path| path.as_ref().is_some_and(going)) {
            *path = path.take().and_then(|path| Some(Trajectory { force: forces.next()??, ..path }));
        }
    }
    let land = |mut path: Trajectory| {
        path.kick(target.model, 0.5);
        let log_ratio = path.initial_kinetic - 0.5 * dot(&path.momentum, &path.momentum);
        Proposal { evaluated: path.force.evaluated, ..Proposal::new(path.state, log_ratio) }
    };
    Ok(paths.into_iter().map(|path| path.map(land)).collect())
}
