//! The Hamiltonian move.
//!
//! Leapfrog is reversible and preserves volume under any force that depends on the position alone, so the forces may
//! be as rough as float32 makes them. Only the density that ends the trajectory is precise.

use rand::RngExt;
use rayon::prelude::*;

use super::chain::{Chain, Outcome, Proposal, settle, states};
use super::metric::Metric;
use crate::error::Result;
use crate::linalg::dot;
use crate::model::{State, normal};
use crate::random::Stream;
use crate::target::{Evaluated, Mode, Target};

/// A factor on the tuned step, drawn for each trajectory. Now and then it is small, which gets a chain out of a place
/// that is stiffer than any that warm-up saw.
fn step_factor(rng: &mut Stream) -> f64 {
    if rng.random_bool(0.1) { rng.random_range(0.1..0.5) } else { rng.random_range(0.5..1.3) }
}

/// One chain's metric and step size.
#[derive(Clone, Debug)]
pub struct Dynamics {
    pub metric: Metric,
    pub step: f64,
}

struct Trajectory<'a> {
    metric: &'a Metric,
    step: f64,
    state: State,
    evaluated: Evaluated,
    momentum: Vec<f64>,
    initial_kinetic: f64,
}

/// Moves every chain along a trajectory of `steps` leapfrog steps, in step with the others.
pub fn transition(
    target: Target,
    mode: Mode,
    chains: &mut [Chain],
    dynamics: &[Dynamics],
    steps: usize,
) -> Result<Vec<Outcome>> {
    let starts = target.forces(mode, &states(chains))?;
    let launch = |((chain, evaluated), dynamics): ((&mut Chain, Option<Evaluated>), _)| {
        let &Dynamics { ref metric, step } = dynamics;
        if mode == Mode::Collapsed {
            chain.remember(evaluated.as_ref());
        }
        let momentum: Vec<f64> = (0..metric.size()).map(|_| normal(&mut chain.rng)).collect();
        let (step, initial_kinetic) = (step * step_factor(&mut chain.rng), 0.5 * dot(&momentum, &momentum));
        Some(Trajectory { metric, step, state: chain.state.clone(), evaluated: evaluated?, momentum, initial_kinetic })
    };
    let mut paths: Vec<Option<Trajectory>> = chains.iter_mut().zip(starts).zip(dynamics).map(launch).collect();
    for index in 0..steps {
        paths.par_iter_mut().flatten().for_each(|path| {
            let kick = if index == 0 { 0.5 * path.step } else { path.step };
            path.metric.kick(&mut path.momentum, kick, &path.evaluated.force);
            path.metric.drift(&mut path.state.values, path.step, &path.momentum);
        });
        let moving: Vec<&State> = paths.iter().flatten().map(|path| &path.state).collect();
        let mut forces = target.forces(mode, &moving)?.into_iter();
        for path in &mut paths {
            *path = path.take().and_then(|path| Some(Trajectory { evaluated: forces.next()??, ..path }));
        }
    }
    let land = |mut path: Trajectory| {
        path.metric.kick(&mut path.momentum, 0.5 * path.step, &path.evaluated.force);
        let log_ratio = path.initial_kinetic - 0.5 * dot(&path.momentum, &path.momentum);
        Proposal { state: path.state, evaluated: path.evaluated, log_ratio }
    };
    settle(target, mode, chains, paths.into_iter().map(|path| path.map(land)).collect())
}
