//! Each transition leaves the posterior invariant, and moves (Geweke, 2004).
//!
//! A state from the prior is a draw from the posterior of data simulated from it. After any number of valid moves it
//! still is one, so no statistic of the state and the data may drift.

use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use super::{EVERY_FAULT, EVERY_MOVE, Elsewhere, Fault, Move, ROWS, World, apply, spoilt};
use crate::compute::{Network, Routed};
use crate::data::Rows;
use crate::density::{Job, Pooled, Scheme, Target};
use crate::model::{Jitter, Model, NOISE, Prior, State, normal};
use crate::sampler::chain::Chain;
use crate::sampler::sweep::{MoveCounts, SweepOptions, TunedChain, sweep};
use crate::stats::{mean, variance};
use crate::testing::{Watched, plain, rng};

const REPLICATES: u64 = 3000;
const MOVES: usize = 6;
/// In standard errors. The suite makes about six hundred comparisons, so a valid sampler fails four seeds in a thousand.
pub const DRIFT: f64 = 4.5;

/// Bounded, because the priors have heavy tails.
fn statistics(model: &Model, state: &State, data: &Rows) -> Vec<f64> {
    let f = plain::function(model, state, &data.x.rows(ROWS));
    let over_rows = |term: &dyn Fn(f64, f64) -> f64| f.iter().zip(&data.y).map(|(&f, &y)| term(f, y)).sum::<f64>();
    let mut statistics = vec![
        over_rows(&|f, y| ((y - f) / model.noise_sd(state)).powi(2).min(25.0)),
        over_rows(&|f, y| f * y.tanh()),
        over_rows(&|f, _| f64::from(u8::from(f.abs() == 1.0))),
        state.values[NOISE].atan(),
    ];
    statistics.extend(state.shape.widths.iter().map(|&width| width as f64));
    for slot in [state.shape.slot(0, 0), state.shape.last()] {
        let bandwidths = &state.values[slot.bandwidths.clone()];
        statistics.push(bandwidths.iter().map(|t| t.atan()).sum());
        statistics.push(bandwidths.iter().map(|t| (t + 1.0).abs().min(5.0)).sum());
        statistics.push(state.whitened(&slot).iter().map(|v| v * v).sum());
    }
    if let [first, .., last] = state.values[state.shape.slot(0, 0).bandwidths] {
        // Which input leads the first node, and by how much.
        let part = |(input, a): (usize, f64)| a * a * variance(&data.x.column(input));
        let parts: Vec<f64> = state.bandwidths(&state.shape.slot(0, 0)).into_iter().enumerate().map(part).collect();
        statistics
            .extend([(first - last).atan(), parts.iter().copied().fold(0.0, f64::max) / parts.iter().sum::<f64>()]);
    }
    statistics
}

/// The largest drift of a statistic in standard errors, and the share of moves accepted. `run` gets the target, the
/// data, the chain and one that stands elsewhere.
pub fn drift(
    world: &World,
    fault: Option<Fault>,
    run: impl Fn(Target, &Rows, &mut Chain, &Elsewhere) -> f64 + Sync,
) -> (f64, f64) {
    let replicate = |seed: u64| {
        let mut rng = rng(seed);
        let (x, truth) = world.design(&mut rng);
        let (state, elsewhere) = (world.draw(&truth, &mut rng), truth.draw(&world.shape, &mut rng));
        let (sd, f) = (truth.tempered_variance(&state).sqrt(), plain::function(&truth, &state, &x.rows(ROWS)));
        let data = Arc::new(Rows::new(x, f.iter().map(|f| f + sd * normal(&mut rng)).collect()));
        let ((model, device), pooled) = (spoilt(fault, &truth, &data), Pooled::new(&truth.knots, &data));
        let target = Target { exact: pooled.as_ref(), ..Target::new(&model, &*device, ROWS) };
        let before = statistics(&model, &state, &data);
        let [elsewhere, mut chain] =
            [elsewhere, state].map(|state| Chain::start(target, vec![(state, rng.clone())]).unwrap().remove(0));
        chain.mask.shuffle(&mut chain.rng);
        let accepted = run(target, &data, &mut chain, &Elsewhere::new(elsewhere));
        let after = statistics(&model, &chain.state, &data);
        (after.iter().zip(before).map(|(after, before)| after - before).collect(), accepted)
    };
    largest_drift((0..REPLICATES).into_par_iter().map(replicate).collect())
}

/// From each replicate's changes in the statistics, and its share of accepted moves.
pub fn largest_drift(replicates: Vec<(Vec<f64>, f64)>) -> (f64, f64) {
    let (changes, accepted): (Vec<Vec<f64>>, Vec<f64>) = replicates.into_iter().unzip();
    let score = |statistic: usize| {
        let changes: Vec<f64> = changes.iter().map(|changes| changes[statistic]).collect();
        mean(&changes).abs() / (variance(&changes) / changes.len() as f64).sqrt().max(1e-12)
    };
    ((0..changes[0].len()).map(score).fold(0.0, f64::max), mean(&accepted))
}

pub fn drift_under(moves: &[Move], world: &World, fault: Option<Fault>) -> (f64, f64) {
    // At an end of the range half of the births and deaths are void, and most exchanges and splits are.
    let count = if matches!(moves, [Move::BirthDeath(_) | Move::Reassign(..)]) { 3 * MOVES } else { MOVES };
    drift(world, fault, |target, data, chain, elsewhere| {
        let (chains, drop_jacobian) = (std::slice::from_mut(chain), fault == Some(Fault::DroppedJacobian));
        let elsewhere = std::slice::from_ref(elsewhere);
        let steps = moves.iter().cycle().take(count);
        let accepted =
            steps.filter(|&&step| apply(step, target, &data.x, chains, elsewhere, drop_jacobian)[0].accepted);
        accepted.count() as f64 / count as f64
    })
}

/// Fewer knots than rows.
fn knotted() -> World {
    World::new(2, &[3], [3, 4], Some(0.3)).resizable()
}

/// Every row a knot, then fewer knots than rows.
pub fn deep_worlds() -> Vec<World> {
    vec![
        World::new(1, &[2], [ROWS; 2], Some(0.3)).resizable(),
        knotted(),
        World::new(1, &[2, 2], [4, 3], None).resizable(),
    ]
}

fn worlds() -> Vec<World> {
    [deep_worlds(), vec![World::new(2, &[], [0, ROWS], None)]].concat()
}

fn assert_invariant(moves: &[Move], worlds: &[World]) {
    for world in worlds {
        let (drift, accepted) = drift_under(moves, world, None);
        assert!(drift < DRIFT, "{moves:?} in {world:?} drifts by {drift} standard errors");
        assert!(accepted > 0.2, "{moves:?} in {world:?} accepts only {accepted}");
    }
}

#[test]
fn collapsed_hamiltonian_moves_are_invariant() {
    assert_invariant(&[Move::Hmc(Scheme::Collapsed)], &worlds());
}

#[test]
fn joint_hamiltonian_moves_are_invariant() {
    assert_invariant(&[Move::Hmc(Scheme::Joint)], &worlds());
}

#[test]
fn collapsed_bandwidth_proposals_are_invariant() {
    assert_invariant(&[Move::Bandwidth(Scheme::Collapsed)], &worlds());
}

#[test]
fn joint_bandwidth_proposals_are_invariant() {
    assert_invariant(&[Move::Bandwidth(Scheme::Joint)], &worlds());
}

#[test]
fn shifts_are_invariant_and_would_not_be_without_their_ratio() {
    let moves = [Scheme::Collapsed, Scheme::Joint].map(Move::LevelShift);
    assert_invariant(&moves, &deep_worlds());
    let drift = drift_under(&moves, &knotted(), Some(Fault::DroppedJacobian)).0;
    assert!(drift > DRIFT, "it drifts by only {drift}");
}

#[test]
fn collapsed_births_and_deaths_are_invariant() {
    assert_invariant(&[Move::BirthDeath(Scheme::Collapsed)], &deep_worlds());
}

#[test]
fn joint_births_and_deaths_are_invariant() {
    assert_invariant(&[Move::BirthDeath(Scheme::Joint)], &deep_worlds());
}

#[test]
fn the_moves_are_invariant_under_every_prior_and_with_repeated_rows() {
    let shallow = World::new(2, &[], [0, 4], None);
    let worlds = [World { prior: Prior::Exponential, ..knotted() }, World { distinct: 4, ..shallow.clone() }];
    assert_invariant(&EVERY_MOVE, &worlds);
    let oracle = World { prior: Prior::Oracle, ..shallow };
    assert_invariant(&[Scheme::Collapsed, Scheme::Joint].map(Move::Hmc), &[oracle]);
}

/// The gradients take each shortcut at some states of its world and not at others, so trajectories cross between them.
#[test]
fn trajectories_are_invariant_where_inputs_are_skipped_and_where_the_precision_changes() {
    let many_inputs = World { tau: 0.01, ..World::new(32, &[], [0, 4], None) };
    let small_jitter = World { jitter: Jitter { full: 1e-11, ..Jitter::USUAL }, ..World::new(2, &[], [0, 3], None) };
    let skips: fn(&Network) -> bool = |network| network.layers[0].nodes[0].bandwidths.contains(&0.0);
    let extends: fn(&Network) -> bool = |network| network.shortcuts.precision.exceeds_f32();
    for (world, takes) in [(many_inputs, skips), (small_jitter, extends)] {
        let (x, model) = world.design(&mut rng(0));
        let taken = Mutex::new(Vec::new());
        let cpu = Routed::cpu(&Arc::new(Rows::new(x, vec![0.0; ROWS])));
        let device = Watched::new(cpu, |network| taken.lock().unwrap().push(takes(network)));
        for state in (0..100).map(|seed| world.draw(&model, &mut rng(seed))) {
            Target::new(&model, &device, ROWS).gradients(Scheme::Joint, &[Job::new(&state, None)]).unwrap();
        }
        let taken = taken.lock().unwrap().iter().filter(|&&taken| taken).count();
        assert!((10..=90).contains(&taken), "{taken} of 100 in {world:?}");
        assert_invariant(&[Scheme::Collapsed, Scheme::Joint].map(Move::Hmc), &[world]);
    }
}

#[test]
fn whole_iterations_are_invariant() {
    for world in deep_worlds() {
        let (drift, resized) = drift(&world, None, |target, data, chain, elsewhere| {
            let hmc = [Scheme::Collapsed, Scheme::Joint].map(|scheme| elsewhere.tuned(target, &data.x, scheme, chain));
            let mut tuned_chain = TunedChain { chain: chain.clone(), hmc: hmc.into(), counts: MoveCounts::default() };
            let (options, mut lengths) =
                (SweepOptions { integration_time: 1.2, ..SweepOptions::new(target) }, elsewhere.chain.rng.clone());
            lengths.jump();
            (0..3).for_each(|_| drop(sweep(target, &mut [&mut tuned_chain], options, &mut lengths).unwrap()));
            *chain = tuned_chain.chain;
            tuned_chain.counts.accepted_births_and_deaths as f64
        });
        assert!(drift < DRIFT && resized > 1.0, "{world:?} drifts by {drift}, with {resized} births and deaths");
    }
}

#[test]
fn every_fault_shows_in_every_kind_of_move() {
    for step in [Move::Hmc, Move::Bandwidth, Move::BirthDeath].map(|kind| kind(Scheme::Collapsed)) {
        for fault in EVERY_FAULT {
            let drift = drift_under(&[step], &knotted(), Some(fault)).0;
            assert!(drift > DRIFT, "{fault:?} in {step:?} drifts by only {drift}");
        }
    }
}

#[test]
fn every_fault_shows_in_the_joint_moves() {
    let moves = [Move::Hmc, Move::Bandwidth, Move::BirthDeath].map(|kind| kind(Scheme::Joint));
    for fault in EVERY_FAULT {
        let drift = drift_under(&moves, &knotted(), Some(fault)).0;
        assert!(drift > DRIFT, "{fault:?} drifts by only {drift}");
    }
}
