//! Exchanges and splits among correlated inputs: their invariance, each part of their ratios, and the mass matrix that
//! follows them.

use std::sync::Arc;

use rand::RngExt;

use super::invariance::{DRIFT, drift, drift_under};
use super::{Elsewhere, Fault, REASSIGNMENTS, World};
use crate::compute::Routed;
use crate::data::{Points, Rows};
use crate::density::{Scheme, Target};
use crate::model::State;
use crate::options::Tuning;
use crate::sampler::chain::{Chain, accept_or_reject};
use crate::sampler::moves::exchange;
use crate::sampler::pairs::Pairs;
use crate::sampler::partners::Partners;
use crate::sampler::reassign::{Reassignment, propose, reassign};
use crate::sampler::roles::{Pair, hands_over, masses_follow};
use crate::sampler::sweep::{SCHEMES, SweepOptions, TunedChain, sweep};
use crate::testing::{problem, rng, shape};

/// A shallow world with an unknown σ, and a deep one whose moves are non-centred.
fn worlds() -> [World; 2] {
    [World::new(3, &[], [0, 4], None), World::new(3, &[2], [3, 4], Some(0.3)).resizable()].map(World::correlated)
}

#[test]
fn exchanges_and_splits_are_invariant() {
    for (world, step) in worlds().iter().flat_map(|world| REASSIGNMENTS.map(|step| (world, step))) {
        let (drift, accepted) = drift_under(&[step], world, None);
        assert!(drift < DRIFT && accepted > 0.05, "{step:?} in {world:?} drifts by {drift}, and accepts {accepted}");
    }
}

/// The drift under splits whose log ratio lacks the `part` that goes with a pair and the states before and after.
fn drift_without(world: &World, part: fn(Target, &Partners, Pair, [&State; 2]) -> f64) -> f64 {
    let run = |target: Target, data: &Rows, chain: &mut Chain, _: &Elsewhere| {
        let partners = Partners::new(&data.x);
        for _ in 0..150 {
            if let Some((mut proposal, pair)) = propose(target, &partners, Reassignment::Split, &[], chain) {
                proposal.log_ratio -= part(target, &partners, pair, [&chain.state, &proposal.state]);
                accept_or_reject(target, Scheme::Collapsed, &mut [chain], vec![Some(proposal)]).unwrap();
            }
        }
        0.0
    };
    drift(world, None, run).0
}

#[test]
fn they_would_not_be_without_the_odds_of_the_pair_or_the_jacobian_of_a_split() {
    // The odds count where roles come and go, and the Jacobian where the parts are nearly even.
    let even = World::new(3, &[], [0, 4], Some(0.2)).correlated();
    let sparse = World { tau: 0.3, noise: Some(0.03), ..even.clone() };
    let without_odds = drift_without(&sparse, |target, partners, pair, states| {
        let [there, back] = states.map(|state| Pairs::at(target, partners, state).probability(pair));
        if back > 0.0 { (back / there).ln() } else { 0.0 }
    });
    let without_jacobian = drift_without(&even, |_, partners, pair, states| {
        let part = |state: &State, k: usize| state.values[pair.places(state)[k]] + partners.sd(pair.inputs[k]).ln();
        let [old, new] = states.map(|state| part(state, 0).max(part(state, 1)));
        2.0 * (old - new)
    });
    let whole = drift_without(&sparse, |_, _, _, _| 0.0).max(drift_without(&even, |_, _, _, _| 0.0));
    assert!(whole < DRIFT && without_odds.min(without_jacobian) > DRIFT, "{whole}, {without_odds}, {without_jacobian}");
}

#[test]
fn a_wrong_posterior_shows_in_an_exchange() {
    for fault in [Fault::WrongAlpha, Fault::IgnoredClip] {
        let drift = drift_under(&REASSIGNMENTS[..1], &worlds()[1], Some(fault)).0;
        assert!(drift > DRIFT, "{fault:?} drifts by only {drift}");
    }
}

/// A chain with HMC parameters from `elsewhere`, and with its inputs in uniformly random positions of the mass matrix.
fn tuned(target: Target, x: &Points, chain: &Chain, elsewhere: &Elsewhere) -> TunedChain {
    let hmc = SCHEMES.map(|scheme| elsewhere.tuned(target, x, scheme, chain));
    let mut tuned = TunedChain::new(chain.clone(), hmc.into());
    for node in 0..elsewhere.chain.state.shape.nodes(0) {
        for (input, scheme) in (1..x.dim()).flat_map(|input| [(input, 0), (input, 1)]) {
            let pair = Pair { node, inputs: [input, tuned.chain.rng.random_range(0..=input)] };
            tuned.hmc[scheme].exchange(&elsewhere.chain, pair);
        }
    }
    tuned.refit(target);
    tuned
}

#[test]
fn whole_iterations_are_invariant_with_the_veto_and_a_mass_matrix_that_follows() {
    // Any difference in mass is enough for a veto here, so that there are many.
    let mut tuning = Tuning::DEFAULT;
    tuning.exchange.mass_ratio = 1.0;
    for world in worlds() {
        let (drift, exchanges) = drift(&world, None, |target, data, chain, elsewhere| {
            let (target, partners) = (Target { tuning: &tuning, ..target }, &Partners::new(&data.x));
            let options = SweepOptions { integration_time: 1.2, partners: Some(partners), ..SweepOptions::new(target) };
            let (mut tuned, mut lengths) = (tuned(target, &data.x, chain, elsewhere), elsewhere.chain.rng.clone());
            lengths.jump();
            for _ in 0..3 {
                sweep(target, &mut [&mut tuned], options, &mut lengths).unwrap();
                reassign(target, partners, &mut [&mut tuned], 1).unwrap();
            }
            *chain = tuned.chain;
            tuned.counts.accepted_exchanges as f64
        });
        assert!(drift < DRIFT && exchanges > 1.0, "{world:?} drifts by {drift}, with {exchanges} exchanges");
    }
}

#[test]
fn the_rules_of_the_mass_matrix_hold_in_both_directions_and_an_exchange_takes_the_masses_along() {
    let (world, rng) = (&worlds()[1], &mut rng(0));
    let mut vetoes = 0;
    for _ in 0..300 {
        let (x, model) = world.design(rng);
        let data = Arc::new(Rows::new(x.clone(), x.column(0)));
        let (device, partners) = (Routed::cpu(&data), Partners::new(&x));
        let target = Target::new(&model, &device, x.count());
        let [from, to] = [(); 2].map(|()| model.draw(&world.shape, rng));
        let chain = Chain::start(target, vec![(from.clone(), rng.clone())]).unwrap().remove(0);
        let mut hmc = Elsewhere::new(chain.clone()).tuned(target, &x, Scheme::Joint, &chain);
        let [there, back] =
            [[&from, &to], [&to, &from]].map(|states| hands_over(target, &partners, &hmc.mass_matrix, states));
        assert_eq!(there, back);
        vetoes += usize::from(there);

        let pair = Pair { node: 1, inputs: [0, 2] };
        let [first, second] = pair.places(&from).map(|place| hmc.mass_matrix.mass(place));
        let follows = masses_follow(target, &partners, &hmc.mass_matrix, &from, pair);
        hmc.exchange(&chain, pair);
        let exchanged = exchange::propose(&partners, pair, &[], &chain).state;
        assert_eq!(masses_follow(target, &partners, &hmc.mass_matrix, &exchanged, pair), follows);
        assert_eq!(pair.places(&from).map(|place| hmc.mass_matrix.mass(place)), [second, first]);
        hmc.refit(target, &chain);
        assert_eq!(pair.places(&from).map(|place| hmc.mass_matrix.mass(place)), [second, first]);
    }
    assert!((10..290).contains(&vetoes), "{vetoes} vetoes");
}

#[test]
fn a_chain_without_correlated_inputs_is_left_as_it_is_with_its_random_stream() {
    let (data, model, state) = problem(100, &shape(5, &[2], 6, 8), 0);
    let device = Routed::cpu(&data);
    let target = Target::new(&model, &device, 100);
    let chain = Chain::start(target, vec![(state, rng(0))]).unwrap().remove(0);
    let mut moved = tuned(target, &data.x, &chain, &Elsewhere::new(chain.clone()));
    let before = moved.chain.clone();
    reassign(target, &Partners::new(&data.x), &mut [&mut moved], 4).unwrap();
    assert!(moved.chain.state == before.state && moved.chain.rng == before.rng);
}
