//! Iterations under a compressed likelihood that is poor on purpose, and the two things that make them valid.

use std::sync::Arc;

use rand::RngExt;

use super::invariance::{self, DRIFT, deep_worlds};
use super::{Elsewhere, ROWS, World};
use crate::compute::Routed;
use crate::data::Rows;
use crate::density::{Scheme, Target};
use crate::model::{Observations, normal};
use crate::random::Stream;
use crate::sampler::chain::{Chain, Proposal, accept_or_reject};
use crate::sampler::coreset::Coreset;
use crate::sampler::surrogate::{Surrogate, correct, enter, equilibrium_acceptance, surrogate_transition};
use crate::sampler::sweep::{SCHEMES, SweepOptions, TunedChain, sweep};
use crate::testing::{problem, rng, shape};

/// Four of the rows, with the wrong weights and the wrong responses.
fn poor(data: &Rows) -> Coreset {
    let mut rows = Rows { weights: Some(vec![2.5, 0.5, 1.0, 1.5]), ..data.prefix(4, 0.7) };
    rows.y[0] += 0.2;
    Coreset { rows: Arc::new(rows), observations: Observations { omitted_squares: 0.3, ..Observations::all(ROWS) } }
}

fn tuned(target: Target, data: &Rows, chain: &Chain, elsewhere: &Elsewhere) -> TunedChain {
    TunedChain::new(chain.clone(), SCHEMES.map(|scheme| elsewhere.tuned(target, &data.x, scheme, chain)).into())
}

/// The drift under three steps on the poor coreset, and the share of them that were accepted. A `step` gets the whole
/// target and the compressed one.
fn drift(world: &World, step: impl Fn(Target, Target, &mut [&mut TunedChain], &mut Stream) + Sync) -> (f64, f64) {
    invariance::drift(world, None, |whole, data, chain, elsewhere| {
        let loaded = poor(data).load(None);
        let mut tuned = tuned(loaded.target(whole), data, chain, elsewhere);
        let lengths = &mut elsewhere.chain.rng.clone();
        lengths.jump();
        (0..3).for_each(|_| step(whole, loaded.target(whole), &mut [&mut tuned], lengths));
        *chain = tuned.chain;
        tuned.counts.accepted_corrections as f64 / 3.0
    })
}

fn options(target: Target) -> SweepOptions<'static> {
    SweepOptions { integration_time: 1.2, ..SweepOptions::new(target) }
}

#[test]
fn iterations_under_a_poor_coreset_are_invariant() {
    for (world, sweeps) in deep_worlds().iter().zip([1, 2, 1]) {
        let (drift, accepted) = drift(world, |whole, target, chains, lengths| {
            surrogate_transition(whole, Surrogate { target, sweeps }, chains, options(target), lengths).unwrap();
        });
        assert!(drift < DRIFT && (0.2..0.8).contains(&accepted), "{world:?} drifts by {drift}, and accepts {accepted}");
    }
}

#[test]
fn they_would_not_be_without_the_correction() {
    let (drift, _) = drift(&deep_worlds()[1], |_, compressed, chains, lengths| {
        enter(compressed, chains).unwrap();
        sweep(compressed, chains, options(compressed), lengths).unwrap();
    });
    assert!(drift > DRIFT, "it drifts by only {drift}");
}

/// Mirrors two of the last v's scores under its conditional: it swaps them, or it negates the first.
fn reflect(target: Target, chain: &mut Chain, swaps: bool) {
    let evaluated = Target { precise: true, ..target }.evaluate(Scheme::Collapsed, &[chain.job()]).unwrap().remove(0);
    let conditional = evaluated.unwrap().conditional.unwrap();
    let mut state = chain.state.clone();
    let last = state.shape.last();
    let mut scores = conditional.scores(state.whitened(&last));
    if swaps {
        scores.swap(0, 1);
    } else {
        scores[0] = -scores[0];
    }
    state.values[last.whitened].copy_from_slice(&conditional.at_scores(&scores));
    accept_or_reject(target, Scheme::Joint, &mut [chain], vec![Some(Proposal::new(state, 0.0))]).unwrap();
}

/// A fixed order of the usual moves is too nearly reversible for these replicates to tell. Two reflections in a fixed
/// order are a quarter turn, which is as far from reversible as can be.
#[test]
fn nor_if_the_moves_always_came_in_one_order() {
    let [fixed, tossed] = [false, true].map(|tosses| {
        drift(&World::new(1, &[], [0, 2], Some(0.3)), |whole, compressed, chains, coins| {
            let starts = enter(compressed, chains).unwrap();
            let reversed = tosses && coins.random();
            [reversed, !reversed].into_iter().for_each(|swaps| reflect(compressed, &mut chains[0].chain, swaps));
            correct(whole, chains, starts).unwrap();
        })
    });
    assert!(fixed.0 > DRIFT && tossed.0 < DRIFT, "{fixed:?} in a fixed order, and {tossed:?} on a coin's toss");
}

#[test]
fn half_of_the_sweeps_run_backward() {
    let (data, model, state) = problem(20, &shape(2, &[2], 3, 4), 0);
    let device = Routed::cpu(&data);
    let target = Target::new(&model, &device, 20);
    // Every trajectory has one step, so the stream of lengths decides nothing but the order.
    let options = SweepOptions { integration_time: 1e-3, ..SweepOptions::new(target) };
    let ran_backward = |seed: u64| {
        let chain = Chain::start(target, vec![(state.clone(), rng(seed))]).unwrap().remove(0);
        let mut moved = tuned(target, &data, &chain, &Elsewhere::new(chain.clone()));
        let ends = [false, true].map(|reversed| {
            let mut moved = moved.clone();
            sweep(target, &mut [&mut moved], SweepOptions { reversed, ..options }, &mut rng(0)).unwrap();
            moved.chain.state
        });
        let surrogate = Surrogate { target, sweeps: 1 };
        surrogate_transition(target, surrogate, &mut [&mut moved], options, &mut rng(1000 + seed)).unwrap();
        assert!(ends.contains(&moved.chain.state));
        moved.chain.state != ends[0]
    };
    // Four standard errors.
    let backward = (0..400).filter(|&seed| ran_backward(seed)).count();
    assert!(backward.abs_diff(200) <= 40, "{backward} of 400");
}

/// In equilibrium a Gaussian log ratio of variance s² has the mean −s²/2, and is accepted with the probability 2Φ(−s/2).
#[test]
fn chains_that_still_climb_do_not_flatter_the_acceptance() {
    let rng = &mut rng(0);
    let mut log_ratios = |mean: f64, sd: f64| (0..20_000).map(|_| mean + sd * normal(rng)).collect::<Vec<_>>();
    assert!((equilibrium_acceptance(&log_ratios(-2.0, 2.0)) - 0.3173).abs() < 0.01);
    // More than half of these would be accepted.
    assert!(equilibrium_acceptance(&log_ratios(5.0, 20.0)) < 0.1);
}
