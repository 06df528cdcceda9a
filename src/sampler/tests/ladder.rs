//! The walks' weights have the evidence as their mean, up the ladder and down.
//!
//! The reference is a plain mean of the tempered likelihood over draws from the prior. The same draws, resampled, are
//! the posterior that the walks down start from.

use std::sync::Arc;

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rayon::prelude::*;

use super::{EVERY_FAULT, Fault, ROWS, World, spoilt, tuned};
use crate::data::Rows;
use crate::linalg::{mean, variance};
use crate::model::{Model, State};
use crate::sampler::anneal::{anchored_powers, powers, risers, walk};
use crate::sampler::chain::Chain;
use crate::sampler::ensemble::{Member, Pace, Tally};
use crate::sampler::evidence::Walks;
use crate::target::{Mode, Pooled, Target};
use crate::testing::{plain, rng};

const PRIOR_DRAWS: u64 = 100_000;
const WALKERS: usize = 1500;
const RUNGS: usize = 8;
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
    /// A response that reaches the clip. It is scattered, or an unknown σ would be too small for the reference to find.
    fn new(world: World) -> Self {
        let (x, model) = world.design(&mut rng(0));
        // At α = 1 too few of the prior's draws would count.
        let model = Model { alpha: 0.5, ..model };
        let data = Arc::new(Rows {
            y: (0..ROWS).map(|i| (0.7 + 0.6 * x.at(i, 0)).min(1.0) + [0.2, -0.2][i % 2]).collect(),
            x,
        });
        let draws: Vec<State> = (1..=PRIOR_DRAWS).map(|seed| world.draw(&model, &mut rng(seed))).collect();
        let likelihoods: Vec<f64> =
            draws.par_iter().map(|state| plain::log_likelihood(&model, state, &data).exp()).collect();
        assert!(log_mean(&likelihoods).1.sqrt() < 0.05, "the reference is too rough for {world:?}");
        Self { world, model, data, draws, likelihoods }
    }

    fn with_target<T>(&self, fault: Option<Fault>, run: impl FnOnce(Target) -> T) -> T {
        let (model, device) = spoilt(fault, &self.model, &self.data);
        let pooled = Pooled::new(&model.knots, &self.data);
        run(Target { exact: pooled.as_ref(), ..Target::new(&model, &*device, ROWS) })
    }

    /// Walkers at draws from the posterior, tuned elsewhere.
    fn fallers(&self, target: Target) -> Vec<Member> {
        let (source, posterior) = (&mut rng(u64::MAX), WeightedIndex::new(&self.likelihoods).unwrap());
        let elsewhere =
            Chain::start(target, vec![(self.model.draw(&self.world.shape, source), rng(0))]).unwrap().remove(0);
        let starts =
            (1..=WALKERS as u64).map(|index| (self.draws[posterior.sample(source)].clone(), rng(PRIOR_DRAWS + index)));
        let walker = |mut chain: Chain| {
            chain.seating.shuffle(&mut chain.rng);
            let dynamics =
                [Mode::Collapsed, Mode::Joint].map(|mode| tuned(target, &self.data.x, mode, &elsewhere, &chain));
            Member { chain, dynamics: dynamics.into(), tally: Tally::default() }
        };
        Chain::start(target, starts.collect()).unwrap().into_par_iter().map(walker).collect()
    }

    /// How far an estimate of the log evidence with this variance is off, in standard errors.
    fn miss(&self, (estimate, variance): (f64, f64)) -> f64 {
        let (expected, own) = log_mean(&self.likelihoods);
        (estimate - expected).abs() / (variance + own).sqrt()
    }
}

fn walked(target: Target, walkers: &mut [Member], powers: &[f64]) -> Vec<f64> {
    walk(target, walkers, powers, Pace { trajectory: 1.0, ..Pace::USUAL }, &mut rng(1), &mut || Ok(())).unwrap()
}

fn estimate(log_weights: &[f64]) -> (f64, f64) {
    log_mean(&log_weights.iter().map(|weight| weight.exp()).collect::<Vec<_>>())
}

fn knotted() -> World {
    World::new(2, &[3], [3, 4], Some(0.4)).resizable()
}

#[test]
fn walks_up_and_down_give_the_evidence_alone_and_together() {
    let worlds =
        [World::new(1, &[], [0, ROWS], Some(0.4)), knotted(), World::new(1, &[2, 2], [4, 3], Some(0.4)).resizable()];
    for problem in worlds.map(Problem::new) {
        let (up, down) = problem.with_target(None, |target| {
            let (mut falling, mut powers) = (problem.fallers(target), powers(target, RUNGS));
            let up = walked(target, &mut risers(target, falling.clone(), false, &mut rng(2)).unwrap(), &powers);
            powers.reverse();
            (up, walked(target, &mut falling, &powers))
        });
        let (from_above, variance) = estimate(&down);
        let walks = Walks { up, down: down.iter().map(|weight| -weight).collect(), chains: 1, ..Walks::default() };
        let both = walks.evidence().unwrap();
        let misses = [estimate(&walks.up), (-from_above, variance), (both.estimate, both.error.powi(2))]
            .map(|found| problem.miss(found));
        assert!(both.overlap && misses.iter().all(|&miss| miss < LIMIT), "{:?} misses by {misses:?}", problem.world);
    }
}

/// Anchors at each choice of widths: together their walks cover the whole posterior. The unknown σ comes with few
/// knots, since a node that could interpolate the rows gives the reference too heavy a tail.
#[test]
fn anchored_walks_give_the_evidence() {
    for problem in
        [World::new(1, &[], [0, 2], None), World::new(1, &[2], [2, 4], Some(0.4)).resizable()].map(Problem::new)
    {
        let (mut total, mut variance) = (0.0, 0.0);
        problem.with_target(None, |target| {
            let mut parents = problem.fallers(target);
            // An anchor is narrower than this posterior, so a short ladder would give weights with a heavy tail.
            parents.truncate(WALKERS / 3);
            parents.sort_by_key(|parent| parent.chain.state.values.len());
            for group in parents.chunk_by(|a, b| a.chain.state.shape == b.chain.state.shape) {
                let mut walkers = risers(target, group.to_vec(), true, &mut rng(2)).unwrap();
                let (log_share, error) = estimate(&walked(target, &mut walkers, &anchored_powers(target, 20 * RUNGS)));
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
            let mut walkers = risers(target, problem.fallers(target), false, &mut rng(2)).unwrap();
            let mut weights = walked(target, &mut walkers, &powers(target, 1));
            if fault == Some(Fault::DroppedJacobian) {
                let jobs: Vec<_> = walkers.iter().map(|walker| walker.chain.job()).collect();
                for (weight, at) in weights.iter_mut().zip(target.evaluate(Mode::Collapsed, &jobs).unwrap()) {
                    *weight += at.unwrap().conditional.unwrap().precision.log_determinant();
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
