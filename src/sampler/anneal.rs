//! Annealed importance sampling (Neal, 2001): walkers that pass through a ladder of powers α, and gather weight.
//!
//! Let Z(α) be the prior's mean of the likelihood to the power α. A walker that starts as a draw at the first rung
//! ends with a weight whose mean is Z(last)/Z(first), whichever way the ladder runs.

use rayon::prelude::*;

use super::chain::Chain;
use super::ensemble::{Member, Pace, iterate};
use crate::data::Points;
use crate::error::Result;
use crate::model::{Model, State};
use crate::random::Stream;
use crate::target::{Evaluated, Mode, Target};

/// Rungs between two evaluations of a self-tuned walker's curvature, and the weight that earlier ones then keep.
const REFRESH: usize = 12;
const FADE: f64 = 0.6;
const GAIN: f64 = 0.5;

/// How walkers move on each rung.
#[derive(Clone, Copy)]
pub struct Gait<'a> {
    pub pace: Pace<'a>,
    /// The target's rows, if each walker is to keep tuning itself as in warm-up. The moves are then only nearly
    /// invariant, but a fixed metric cannot follow a walker through the modes of an informative posterior.
    pub self_tuning: Option<&'a Points>,
}

/// `rungs` + 1 powers from 0 to the model's α. They rise as a fourth power, but evenly while the likelihood is too weak
/// to matter.
pub fn powers(target: Target, rungs: usize) -> Vec<f64> {
    let Model { alpha, noise, .. } = target.model;
    let weak = (noise.unwrap_or(1.0).powi(2) / (alpha * target.rows as f64)).min(0.5).powf(0.25);
    let curve = |rung: usize| (weak + (1.0 - weak) * rung as f64 / rungs as f64).powi(4);
    (0..=rungs).map(|rung| alpha * ((curve(rung) - curve(0)) / (curve(rungs) - curve(0)))).collect()
}

/// Walks through `powers`, from the first, and returns each walker's log weight. `report` hears of each rung.
pub fn walk(
    target: Target,
    walkers: &mut [Member],
    powers: &[f64],
    gait: Gait,
    lengths: &mut Stream,
    report: &mut dyn FnMut(),
) -> Result<Vec<f64>> {
    let mut walkers: Vec<&mut Member> = walkers.iter_mut().collect();
    let mut log_weights = vec![0.0; walkers.len()];
    let mut before = Model { alpha: powers[0], ..target.model.clone() };
    for (rung, &alpha) in powers.iter().enumerate().skip(1) {
        let model = Model { alpha, ..target.model.clone() };
        let here = Target { model: &model, ..target };
        let mut chains: Vec<_> = walkers.iter_mut().map(|walker| &mut walker.chain).collect();
        let gains = climb(Target { model: &before, ..target }, here, &mut chains)?;
        log_weights.iter_mut().zip(gains).for_each(|(total, gain)| *total += gain);
        if rung + 1 < powers.len() {
            walkers.par_iter_mut().for_each(|Member { chain, dynamics, .. }| {
                dynamics.iter_mut().for_each(|dynamics| match gait.self_tuning {
                    Some(x) if rung % REFRESH == 1 => dynamics.refresh(here, x, chain, FADE),
                    _ => dynamics.refit(here, chain),
                });
            });
            let outcomes = iterate(here, &mut walkers, gait.pace, lengths)?;
            for (walker, outcomes) in walkers.iter_mut().zip(outcomes).filter(|_| gait.self_tuning.is_some()) {
                walker.dynamics.iter_mut().zip(&outcomes).for_each(|(dynamics, outcome)| dynamics.steer(outcome, GAIN));
            }
        }
        before = model;
        report();
    }
    Ok(log_weights)
}

/// Takes chains from one α to another, and returns the log weights that they gain.
///
/// The last v keeps its scores under its conditional q, which moves with α. The Jacobian of that map is the ratio of
/// the two q, so the gain is the ratio of p/q. Without a clip it does not depend on v at all.
fn climb(from: Target, to: Target, chains: &mut [&mut Chain]) -> Result<Vec<f64>> {
    let jobs: Vec<_> = chains.iter().map(|chain| chain.job()).collect();
    let (old, new) = (from.evaluate(Mode::Collapsed, &jobs)?, to.evaluate(Mode::Collapsed, &jobs)?);
    let carry = |(chain, old, new): (&&mut Chain, Option<Evaluated>, Option<Evaluated>)| {
        let (old, Evaluated { mut factored, conditional }) = (old?.conditional?, new?);
        let (new, last, mut state) = (conditional?, chain.state.shape.last(), State::clone(&chain.state));
        let whitened = new.at_scores(&old.scores(state.whitened(&last)));
        factored.set_last(&whitened);
        state.values[last.whitened].copy_from_slice(&whitened);
        let log_jacobian = old.precision.log_determinant() - new.precision.log_determinant();
        Some((state, factored, log_jacobian, new.log_density(&whitened)))
    };
    let carried: Vec<_> = (&*chains, old, new).into_par_iter().map(carry).collect();
    let points: Vec<_> = carried
        .iter()
        .map(|carried| carried.as_ref().map(|(state, factored, ..)| (state, &factored.network)))
        .collect();
    let densities = to.densities(&points)?;
    let gains = chains.iter_mut().zip(carried).zip(densities).map(|((chain, carried), density)| {
        // A state that cannot be evaluated has no probability, here as in every move.
        let Some(((state, factored, log_jacobian, log_conditional), density)) = carried.zip(density) else {
            return f64::NEG_INFINITY;
        };
        let gain = density.total() - chain.density.total() + log_jacobian;
        chain.move_to(state, factored, density, Some(log_conditional));
        gain
    });
    Ok(gains.collect())
}
