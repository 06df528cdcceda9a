//! Annealing's weights have the evidence as their mean, forward and in reverse.
//!
//! The expected value is a plain mean of the tempered likelihood over draws from the prior. The same draws, resampled, are
//! the posterior that the reverse runs start from.

use std::sync::Arc;

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rayon::prelude::*;

use super::{EVERY_FAULT, Elsewhere, Fault, ROWS, World, spoilt};
use crate::data::Rows;
use crate::density::{Pooled, Scheme, Target};
use crate::model::{Model, State};
use crate::sampler::chain::Chain;
use crate::sampler::evidence::ais::{anneal, forward_particles, powers, reference_powers};
use crate::sampler::evidence::bennett::LogWeights;
use crate::sampler::sweep::{SweepOptions, TunedChain};
use crate::stats::{mean, variance};
use crate::testing::{plain, rng};

const PRIOR_DRAWS: u64 = 100_000;
const PARTICLES: usize = 1500;
const TEMPERATURES: usize = 8;
/// In standard errors.
const LIMIT: f64 = 4.0;

/// The logarithm of a mean, and its squared standard error.
fn log_mean(values: &[f64]) -> (f64, f64) {
    (mean(values).ln(), variance(values) / (values.len() as f64 * mean(values).powi(2)))
}

struct Problem {
    world: World,
    model: Model,
    data: Arc<Rows>,
    draws: Vec<State>,
    likelihoods: Vec<f64>,
}

impl Problem {
    /// A response that reaches the clip. It is scattered, or an unknown σ would be too small for the plain mean to find.
    fn new(world: World) -> Self {
        let (x, model) = world.design(&mut rng(0));
        // At α = 1 too few of the prior's draws would count.
        let model = Model { alpha: 0.5, ..model };
        let y = (0..ROWS).map(|i| (0.7 + 0.6 * x.at(i, 0)).min(1.0) + [0.2, -0.2][i % 2]).collect();
        let data = Arc::new(Rows::new(x, y));
        let draws: Vec<State> = (1..=PRIOR_DRAWS).map(|seed| world.draw(&model, &mut rng(seed))).collect();
        let likelihoods: Vec<f64> =
            draws.par_iter().map(|state| plain::log_likelihood(&model, state, &data).exp()).collect();
        assert!(log_mean(&likelihoods).1.sqrt() < 0.05, "the plain mean is too rough for {world:?}");
        Self { world, model, data, draws, likelihoods }
    }

    fn with_target<T>(&self, fault: Option<Fault>, run: impl FnOnce(Target) -> T) -> T {
        let (model, device) = spoilt(fault, &self.model, &self.data);
        let pooled = Pooled::new(&model.knots, &self.data);
        run(Target { exact: pooled.as_ref(), ..Target::new(&model, &*device, ROWS) })
    }

    /// Particles at draws from the posterior, tuned elsewhere.
    fn reverse_particles(&self, target: Target) -> Vec<TunedChain> {
        let (source, posterior) = (&mut rng(u64::MAX), WeightedIndex::new(&self.likelihoods).unwrap());
        let elsewhere =
            Chain::start(target, vec![(self.model.draw(&self.world.shape, source), rng(0))]).unwrap().remove(0);
        let elsewhere = Elsewhere::new(elsewhere);
        let starts = (1..=PARTICLES as u64)
            .map(|index| (self.draws[posterior.sample(source)].clone(), rng(PRIOR_DRAWS + index)));
        let particle = |mut chain: Chain| {
            chain.mask.shuffle(&mut chain.rng);
            let hmc =
                [Scheme::Collapsed, Scheme::Joint].map(|scheme| elsewhere.tuned(target, &self.data.x, scheme, &chain));
            TunedChain::new(chain, hmc.into())
        };
        Chain::start(target, starts.collect()).unwrap().into_iter().map(particle).collect()
    }

    /// How far an estimate of the log evidence with this variance is off, in standard errors.
    fn miss(&self, (estimate, variance): (f64, f64)) -> f64 {
        let (expected, own) = log_mean(&self.likelihoods);
        (estimate - expected).abs() / (variance + own).sqrt()
    }
}

fn annealed(target: Target, particles: &mut [TunedChain], powers: &[f64]) -> Vec<f64> {
    anneal(
        target,
        particles,
        powers,
        SweepOptions { integration_time: 1.0, ..SweepOptions::new(target) },
        &mut rng(1),
        &mut || Ok(()),
    )
    .unwrap()
}

fn estimate(log_weights: &[f64]) -> (f64, f64) {
    log_mean(&log_weights.iter().map(|weight| weight.exp()).collect::<Vec<_>>())
}

fn knotted() -> World {
    World::new(2, &[3], [3, 4], Some(0.4)).resizable()
}

#[test]
fn forward_and_reverse_runs_give_the_evidence_alone_and_together() {
    let worlds =
        [World::new(1, &[], [0, ROWS], Some(0.4)), knotted(), World::new(1, &[2, 2], [4, 3], Some(0.4)).resizable()];
    for problem in worlds.map(Problem::new) {
        let (forward, reverse) = problem.with_target(None, |target| {
            let (mut reversed, mut powers) = (problem.reverse_particles(target), powers(target, TEMPERATURES));
            let forward = annealed(
                target,
                &mut forward_particles(target, reversed.clone(), false, &mut rng(2)).unwrap(),
                &powers,
            );
            powers.reverse();
            (forward, annealed(target, &mut reversed, &powers))
        });
        let (from_above, variance) = estimate(&reverse);
        let walks = LogWeights {
            forward,
            reverse: reverse.iter().map(|weight| -weight).collect(),
            chains: 1,
            ..LogWeights::default()
        };
        let both = walks.evidence().unwrap();
        let misses = [estimate(&walks.forward), (-from_above, variance), (both.estimate, both.error.powi(2))]
            .map(|found| problem.miss(found));
        assert!(both.overlap && misses.iter().all(|&miss| miss < LIMIT), "{:?} misses by {misses:?}", problem.world);
    }
}

/// References at each choice of widths: together their runs cover the whole posterior. The unknown σ comes with few
/// knots, since a node that could interpolate the rows gives the plain mean too heavy a tail.
#[test]
fn runs_from_references_give_the_evidence() {
    for problem in
        [World::new(1, &[], [0, 2], None), World::new(1, &[2], [2, 4], Some(0.4)).resizable()].map(Problem::new)
    {
        let (mut total, mut variance) = (0.0, 0.0);
        problem.with_target(None, |target| {
            let mut parents = problem.reverse_particles(target);
            // A reference is narrower than this posterior, so a short run would give weights with a heavy tail.
            parents.truncate(PARTICLES / 6);
            parents.sort_by_key(|parent| parent.chain.state.values.len());
            for group in parents.chunk_by(|a, b| a.chain.state.shape == b.chain.state.shape) {
                let mut particles = forward_particles(target, group.to_vec(), true, &mut rng(2)).unwrap();
                let (log_share, error) =
                    estimate(&annealed(target, &mut particles, &reference_powers(target, 20 * TEMPERATURES)));
                total += log_share.exp();
                variance += error * (2.0 * log_share).exp();
            }
        });
        let (error, miss) = (variance.sqrt() / total, problem.miss((total.ln(), variance / (total * total))));
        assert!(miss < LIMIT && error < 0.1, "{:?} misses by {miss} errors of {error}", problem.world);
    }
}

#[test]
fn every_fault_shows_in_the_evidence() {
    let problem = Problem::new(knotted());
    // A single step, so that its Jacobian can be taken out afterwards.
    let miss = |fault: Option<Fault>| {
        problem.with_target(fault, |target| {
            let mut particles =
                forward_particles(target, problem.reverse_particles(target), false, &mut rng(2)).unwrap();
            let mut weights = annealed(target, &mut particles, &powers(target, 1));
            if fault == Some(Fault::DroppedJacobian) {
                let jobs: Vec<_> = particles.iter().map(|particle| particle.chain.job()).collect();
                for (weight, at) in weights.iter_mut().zip(target.evaluate(Scheme::Collapsed, &jobs).unwrap()) {
                    *weight += at.unwrap().conditional.unwrap().precision.half_log_determinant();
                }
            }
            problem.miss(estimate(&weights))
        })
    };
    assert!(miss(None) < LIMIT);
    for fault in EVERY_FAULT {
        assert!(miss(Some(fault)) > LIMIT, "{fault:?} misses by only {}", miss(Some(fault)));
    }
}
