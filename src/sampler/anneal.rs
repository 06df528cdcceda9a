//! Annealed importance sampling (Neal, 2001): walkers that pass through a ladder of powers α, and gather weight.
//!
//! Let Z(α) be the prior's mean of the likelihood to the power α. A walker that starts as a draw at the first rung
//! ends with a weight whose mean is Z(last)/Z(first), whichever way the ladder runs.

use std::sync::Arc;

use rand::SeedableRng;
use rayon::prelude::*;

use super::anchor::Anchor;
use super::chain::Chain;
use super::ensemble::{Member, Pace, iterate};
use crate::error::Result;
use crate::model::{Model, State};
use crate::random::Stream;
use crate::target::{Evaluated, Mode, Target};

/// `rungs` + 1 powers from 0 to the model's α. They rise as a fourth power, but evenly while the likelihood is too weak
/// to matter.
pub fn powers(target: Target, rungs: usize) -> Vec<f64> {
    let Model { alpha, noise, .. } = target.model;
    let weak = (noise.unwrap_or(1.0).powi(2) / (alpha * target.rows as f64)).min(0.5).powf(0.25);
    let curve = |rung: usize| (weak + (1.0 - weak) * rung as f64 / rungs as f64).powi(4);
    (0..=rungs).map(|rung| alpha * ((curve(rung) - curve(0)) / (curve(rungs) - curve(0)))).collect()
}

/// The same for anchored walks, which need short steps at both ends.
pub fn anchored_powers(target: Target, rungs: usize) -> Vec<f64> {
    let share = |rung: usize| 0.5 - 0.5 * (std::f64::consts::PI * rung as f64 / rungs as f64).cos();
    (0..=rungs).map(|rung| target.model.alpha * share(rung)).collect()
}

/// Walkers at α = 0, each with its parent's depth and tuning. They are draws from the prior, or from an anchor at the
/// parent's state.
pub fn risers(target: Target, parents: Vec<Member>, anchored: bool, rng: &mut Stream) -> Result<Vec<Member>> {
    let model = Model { alpha: 0.0, ..target.model.clone() };
    let start = |Member { chain, dynamics, .. }: &Member| {
        let mut rng = Stream::from_rng(rng);
        let anchor = anchored.then(|| Arc::new(Anchor::new(target.model, &chain.state, &dynamics[0].metric)));
        let state = match &anchor {
            Some(anchor) => anchor.draw(&model, &mut rng),
            None => model.draw(&model.draw_widths(&chain.state.shape, &mut rng), &mut rng),
        };
        ((state, rng), anchor)
    };
    let (starts, anchors): (Vec<_>, Vec<_>) = parents.iter().map(start).unzip();
    let chains = Chain::start(Target { model: &model, ..target }, starts)?;
    let riser = |((mut chain, anchor), parent): ((Chain, _), Member)| {
        chain.anchor = anchor;
        chain.density = chain.tilted(&model, &chain.state, chain.density);
        match anchored {
            true => chain.seating = parent.chain.seating.clone(),
            false => chain.seating.shuffle(&mut chain.rng),
        }
        Member { chain, ..parent }
    };
    Ok(chains.into_iter().zip(anchors).zip(parents).map(riser).collect())
}

/// Walks through `powers`, from the first, and returns each walker's log weight. `report` hears of each rung, and may end the walk.
///
/// Nothing adapts on the way. A walk down makes the moves in reverse order, as Bennett's estimate requires.
pub fn walk(
    target: Target,
    walkers: &mut [Member],
    powers: &[f64],
    pace: Pace,
    lengths: &mut Stream,
    report: &mut dyn FnMut() -> Result<()>,
) -> Result<Vec<f64>> {
    let mut walkers: Vec<&mut Member> = walkers.iter_mut().collect();
    let anchored = walkers.iter().any(|walker| walker.chain.anchor.is_some());
    let pace = Pace { resizing: !anchored, reversed: powers[0] > 0.0, ..pace };
    // An anchored walker keeps its widths, so it sees only their share of the evidence.
    let first =
        |walker: &&mut Member| if anchored { target.model.log_width_prior(&walker.chain.state.shape) } else { 0.0 };
    let mut log_weights: Vec<f64> = walkers.iter().map(first).collect();
    let mut before = Model { alpha: powers[0], ..target.model.clone() };
    for (rung, &alpha) in powers.iter().enumerate().skip(1) {
        let model = Model { alpha, ..target.model.clone() };
        let here = Target { model: &model, ..target };
        let mut chains: Vec<_> = walkers.iter_mut().map(|walker| &mut walker.chain).collect();
        let gains = climb(Target { model: &before, ..target }, here, &mut chains)?;
        log_weights.iter_mut().zip(gains).for_each(|(total, gain)| *total += gain);
        if rung + 1 < powers.len() {
            // An anchor makes up the curvature that the likelihood lacks, so the metric stays.
            walkers.par_iter_mut().filter(|_| !anchored).for_each(|Member { chain, dynamics, .. }| {
                dynamics.iter_mut().for_each(|dynamics| dynamics.refit(here, chain));
            });
            iterate(here, &mut walkers, pace, lengths)?;
        }
        before = model;
        report()?;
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
        let density = chain.tilted(to.model, &state, density);
        let gain = density.total() - chain.density.total() + log_jacobian;
        chain.move_to(state, factored, density, Some(log_conditional));
        gain
    });
    Ok(gains.collect())
}
