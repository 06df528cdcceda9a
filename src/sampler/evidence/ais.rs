//! Annealed importance sampling (Neal, 2001): particles that pass through a sequence of powers α, and gather weight.
//!
//! Let Z(α) be the prior's mean of the likelihood to the power α. A particle that starts as a draw at the first power
//! ends with a weight whose mean is Z(last)/Z(first), whichever way the powers run.

use std::sync::Arc;

use rand::SeedableRng;
use rayon::prelude::*;

use crate::density::{Evaluated, Scheme, Target};
use crate::error::Result;
use crate::model::{Likelihood, Model, State};
use crate::random::Stream;
use crate::sampler::chain::Chain;
use crate::sampler::reference::Reference;
use crate::sampler::sweep::{SweepOptions, TunedChain, sweep};

/// `steps` + 1 powers from 0 to the model's α. They rise as a fourth power, but evenly while the likelihood is too weak
/// to matter.
pub fn powers(target: Target, steps: usize) -> Vec<f64> {
    let Model { alpha, likelihood, .. } = target.model;
    let noise_sd = match *likelihood {
        Likelihood::NonGaussian { working_sd, .. } if likelihood.has_link() => working_sd,
        _ => likelihood.known_sd().unwrap_or(1.0),
    };
    let weak = (noise_sd.powi(2) / (alpha * target.n())).min(0.5).powf(0.25);
    let curve = |step: usize| (weak + (1.0 - weak) * step as f64 / steps as f64).powi(4);
    (0..=steps).map(|step| alpha * ((curve(step) - curve(0)) / (curve(steps) - curve(0)))).collect()
}

/// The powers for runs from a reference, which need short steps at both ends.
pub fn reference_powers(target: Target, steps: usize) -> Vec<f64> {
    let share = |step: usize| 0.5 - 0.5 * (std::f64::consts::PI * step as f64 / steps as f64).cos();
    (0..=steps).map(|step| target.model.alpha * share(step)).collect()
}

/// Particles at α = 0, each with its parent's depth and HMC parameters. They are draws from the prior, or from a
/// reference at the parent's state.
pub fn forward_particles(
    target: Target,
    parents: Vec<TunedChain>,
    from_reference: bool,
    rng: &mut Stream,
) -> Result<Vec<TunedChain>> {
    let model = Model { alpha: 0.0, ..target.model.clone() };
    let start = |TunedChain { chain, hmc, .. }: &TunedChain| {
        let mut rng = Stream::from_rng(rng);
        let reference =
            from_reference.then(|| Arc::new(Reference::new(target.model, &chain.state, &hmc[0].mass_matrix)));
        let state = match &reference {
            Some(reference) => reference.draw(&model, &mut rng),
            None => model.draw(&model.draw_widths(&chain.state.shape, &mut rng), &mut rng),
        };
        ((state, rng), reference)
    };
    let (starts, references): (Vec<_>, Vec<_>) = parents.iter().map(start).unzip();
    let chains = Chain::start(Target { model: &model, ..target }, starts)?;
    let particles = chains.into_iter().zip(references).zip(parents).map(|((mut chain, reference), parent)| {
        chain.reference = reference;
        chain.density = chain.with_reference(&model, &chain.state, chain.density);
        match from_reference {
            true => chain.mask = parent.chain.mask.clone(),
            false => chain.mask.shuffle(&mut chain.rng),
        }
        TunedChain { chain, ..parent }
    });
    Ok(particles.collect())
}

/// Runs through `powers`, from the first, and returns each particle's log weight. `report` hears of each power, and may
/// end the run.
///
/// Nothing adapts on the way. A reverse run makes the moves in reverse order, as Bennett's estimate requires.
pub fn anneal(
    target: Target,
    particles: &mut [TunedChain],
    powers: &[f64],
    options: SweepOptions,
    lengths: &mut Stream,
    report: &mut dyn FnMut() -> Result<()>,
) -> Result<Vec<f64>> {
    let mut particles: Vec<&mut TunedChain> = particles.iter_mut().collect();
    let from_reference = particles.iter().any(|particle| particle.chain.reference.is_some());
    let options = SweepOptions { birth_death: !from_reference, reversed: powers[0] > 0.0, ..options };
    // A particle from a reference keeps its widths, so it sees only their share of the evidence.
    let first = |particle: &&mut TunedChain| {
        if from_reference { target.model.log_width_prior(&particle.chain.state.shape) } else { 0.0 }
    };
    let mut log_weights: Vec<f64> = particles.iter().map(first).collect();
    let mut before = Model { alpha: powers[0], ..target.model.clone() };
    for (step, &alpha) in powers.iter().enumerate().skip(1) {
        let model = Model { alpha, ..target.model.clone() };
        let here = Target { model: &model, ..target };
        let mut chains: Vec<_> = particles.iter_mut().map(|particle| &mut particle.chain).collect();
        let gains = reweight(Target { model: &before, ..target }, here, &mut chains)?;
        log_weights.iter_mut().zip(gains).for_each(|(total, gain)| *total += gain);
        if step + 1 < powers.len() {
            // A reference makes up the curvature that the likelihood lacks, so the mass matrix stays.
            particles.par_iter_mut().filter(|_| !from_reference).for_each(|particle| particle.refit(here));
            sweep(here, &mut particles, options, lengths)?;
        }
        before = model;
        report()?;
    }
    Ok(log_weights)
}

/// Takes chains from one α to another, and returns the log weights that they gain.
///
/// The last v keeps its standard scores under its conditional q, which moves with α. The Jacobian of that map is the
/// ratio of the two q, so the gain is the ratio of p/q. Without a clip it does not depend on v at all.
fn reweight(from: Target, to: Target, chains: &mut [&mut Chain]) -> Result<Vec<f64>> {
    let jobs: Vec<_> = chains.iter().map(|chain| chain.job()).collect();
    let old = from.evaluate(Scheme::Collapsed, &jobs)?;
    let new = to.evaluate(Scheme::Collapsed, &jobs)?;
    let transport = |(chain, old, new): (&&mut Chain, Option<Evaluated>, Option<Evaluated>)| {
        let Evaluated { mut factored, conditional } = new?;
        let (old, new) = old?.conditional.zip(conditional)?;
        let last = chain.state.shape.last();
        let mut state = State::clone(&chain.state);
        let whitened = new.at_scores(&old.scores(state.whitened(&last)));
        factored.set_last(&whitened);
        state.values[last.whitened].copy_from_slice(&whitened);
        let log_jacobian = old.precision.half_log_determinant() - new.precision.half_log_determinant();
        Some((state, factored, log_jacobian, new.log_density(&whitened)))
    };
    let moved: Vec<_> = (&*chains, old, new).into_par_iter().map(transport).collect();
    let points: Vec<_> =
        moved.iter().map(|moved| moved.as_ref().map(|(state, factored, ..)| (state, &factored.network))).collect();
    let densities = to.densities(&points)?;
    let gains = chains.iter_mut().zip(moved).zip(densities).map(|((chain, moved), density)| {
        // A state that cannot be evaluated has no probability, here as in every move.
        let Some(((state, factored, log_jacobian, log_conditional), density)) = moved.zip(density) else {
            return f64::NEG_INFINITY;
        };
        let density = chain.with_reference(to.model, &state, density);
        let gain = density.total() - chain.density.total() + log_jacobian;
        chain.move_to(state, factored, density, Some(log_conditional));
        gain
    });
    Ok(gains.collect())
}
