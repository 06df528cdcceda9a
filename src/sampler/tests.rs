//! Each transition leaves the posterior invariant, and moves.
//!
//! A state from the prior is a draw from the posterior of data simulated from it. After any number of valid moves it
//! still is one, so no statistic of the state and the data may drift.

use std::sync::Arc;

use rayon::prelude::*;

use super::chain::{Chain, Outcome};
use super::curvature::Curvature;
use super::hamiltonian::{self, Dynamics};
use super::jump;
use crate::compute::Device;
use crate::compute::cpu::Cpu;
use crate::compute::gpu::testing::{self as gpu, Variant};
use crate::data::Rows;
use crate::linalg::{mean, variance};
use crate::model::{Model, NOISE, Shape, State, normal};
use crate::target::{Mode, Target};
use crate::testing::{model, plain, rng, rows, shape};

const REPLICATES: u64 = 3000;
const MOVES: usize = 6;
const ROWS: usize = 7;
/// In standard errors. The suite makes about two hundred comparisons, so a valid sampler fails one seed in a thousand.
const DRIFT: f64 = 4.5;

#[derive(Clone, Copy, Debug)]
enum Move {
    Hamiltonian(Mode),
    Jump(Mode),
}

const EVERY_MOVE: [Move; 4] = [
    Move::Hamiltonian(Mode::Collapsed),
    Move::Jump(Mode::Joint),
    Move::Jump(Mode::Collapsed),
    Move::Hamiltonian(Mode::Joint),
];

/// How the data are made, which a right sampler's model agrees with.
#[derive(Clone, Copy)]
struct World {
    noise: Option<f64>,
    alpha: f64,
    tau: [f64; 2],
    /// What the response's mean is multiplied by.
    gain: f64,
}

/// With a known σ, tempering is the same as more noise.
const KNOWN_NOISE: World = World { noise: Some(0.3), alpha: 0.6, tau: [0.5, 1.0], gain: 1.0 };
const UNKNOWN_NOISE: World = World { noise: None, alpha: 1.0, ..KNOWN_NOISE };

/// Tuned at a state of its own, since a metric taken where the chain stands would not be valid.
fn dynamics(target: Target, data: &Rows, mode: Mode, elsewhere: &State) -> Dynamics {
    let mut curvature = Curvature::new(elsewhere, mode);
    curvature.add(target, &data.x, elsewhere);
    Dynamics { metric: curvature.metric(target, elsewhere), step: 0.4 }
}

fn apply(step: Move, target: Target, data: &Rows, chains: &mut [Chain], elsewhere: &State) -> Vec<Outcome> {
    match step {
        Move::Jump(mode) => jump::transition(target, mode, chains),
        Move::Hamiltonian(mode) => {
            let dynamics = vec![dynamics(target, data, mode, elsewhere); chains.len()];
            hamiltonian::transition(target, mode, chains, &dynamics, 4)
        }
    }
    .unwrap()
}

/// Bounded, because the priors have heavy tails.
fn statistics(model: &Model, state: &State, data: &Rows) -> Vec<f64> {
    let f = plain::function(model, state, &data.x.rows(ROWS));
    let over_rows = |term: &dyn Fn(f64, f64) -> f64| f.iter().zip(&data.y).map(|(&f, &y)| term(f, y)).sum::<f64>();
    let mut statistics = vec![
        over_rows(&|f, y| ((y - f) / state.noise_sd()).powi(2).min(25.0)),
        over_rows(&|f, y| f * y.tanh()),
        over_rows(&|f, _| f64::from(u8::from(f.abs() == 1.0))),
        state.values[NOISE].atan(),
    ];
    for slot in [state.shape.slot(0, 0), state.shape.last()] {
        let bandwidths = &state.values[slot.bandwidths.clone()];
        statistics.push(bandwidths.iter().map(|t| t.atan()).sum());
        statistics.push(bandwidths.iter().map(|t| (t + 1.0).abs().min(5.0)).sum());
        statistics.push(state.whitened(&slot).iter().map(|v| v * v).sum());
    }
    statistics
}

/// The largest drift of a statistic, in standard errors, and the share of moves accepted.
fn drift(shape: &Shape, truth: World, assumed: World, moves: &[Move]) -> (f64, f64) {
    let replicate = |seed: u64| {
        let mut rng = rng(seed);
        let design = rows(ROWS, shape.inputs, &mut rng);
        let [truth_model, model] = [truth, assumed].map(|World { noise, alpha, tau, .. }| Model {
            noise,
            alpha,
            tau,
            ..model(&design, shape)
        });
        let (state, elsewhere) = (truth_model.draw(shape, &mut rng), model.draw(shape, &mut rng));
        let sd = truth_model.tempered_variance(&state).sqrt();
        let f = plain::function(&truth_model, &state, &design.x.rows(ROWS));
        let data = Arc::new(Rows {
            x: design.x.clone(),
            y: f.iter().map(|f| truth.gain * f + sd * normal(&mut rng)).collect(),
        });
        let target = Target { model: &model, device: &Cpu::<f32>::new(data.clone()), rows: ROWS };
        let before = statistics(&model, &state, &data);
        let mut chains = Chain::start(target, vec![(state, rng)]).unwrap();
        let steps = moves.iter().cycle().take(MOVES);
        let accepted = steps.filter(|&&step| apply(step, target, &data, &mut chains, &elsewhere)[0].accepted).count();
        let after = statistics(&model, &chains[0].state, &data);
        (after.iter().zip(before).map(|(after, before)| after - before).collect(), accepted as f64 / MOVES as f64)
    };
    let (changes, accepted): (Vec<Vec<f64>>, Vec<f64>) = (0..REPLICATES).into_par_iter().map(replicate).unzip();
    let score = |statistic: usize| {
        let changes: Vec<f64> = changes.iter().map(|changes| changes[statistic]).collect();
        mean(&changes).abs() / (variance(&changes) / REPLICATES as f64).sqrt().max(1e-12)
    };
    ((0..changes[0].len()).map(score).fold(0.0, f64::max), mean(&accepted))
}

fn assert_invariant(moves: &[Move]) {
    // Every row a knot, then fewer knots than rows.
    for (shape, world) in [
        (shape(2, &[], 0, ROWS), UNKNOWN_NOISE),
        (shape(2, &[2], 3, 4), KNOWN_NOISE),
        (shape(1, &[2, 1], 4, 3), UNKNOWN_NOISE),
    ] {
        let (drift, accepted) = drift(&shape, world, world, moves);
        assert!(drift < DRIFT, "{moves:?} on {shape:?} drifts by {drift} standard errors");
        assert!(accepted > 0.2, "{moves:?} on {shape:?} accepts only {accepted}");
    }
}

#[test]
fn collapsed_hamiltonian_moves_are_invariant() {
    assert_invariant(&[Move::Hamiltonian(Mode::Collapsed)]);
}

#[test]
fn joint_hamiltonian_moves_are_invariant() {
    assert_invariant(&[Move::Hamiltonian(Mode::Joint)]);
}

#[test]
fn collapsed_jumps_are_invariant() {
    assert_invariant(&[Move::Jump(Mode::Collapsed)]);
}

#[test]
fn joint_jumps_are_invariant() {
    assert_invariant(&[Move::Jump(Mode::Joint)]);
}

#[test]
fn the_moves_are_invariant_in_turn() {
    assert_invariant(&EVERY_MOVE);
}

#[test]
fn the_invariance_test_catches_a_wrong_posterior() {
    let shape = shape(2, &[2], 3, 4);
    for (fault, truth, assumed) in [
        ("α", KNOWN_NOISE, World { alpha: 1.0, ..KNOWN_NOISE }),
        ("τ", KNOWN_NOISE, World { tau: [1.0, 1.0], ..KNOWN_NOISE }),
        ("level of the clip", World { gain: 0.8, ..KNOWN_NOISE }, KNOWN_NOISE),
    ] {
        let drift = drift(&shape, truth, assumed, &EVERY_MOVE).0;
        assert!(drift > DRIFT, "a wrong {fault} drifts by only {drift}");
    }
}

#[test]
fn chains_move_in_batches_of_64_and_257_as_they_do_alone() {
    let (shape, mut source) = (shape(2, &[2], 3, 4), rng(1));
    let data = rows(20, 2, &mut source);
    let model = model(&data, &shape);
    let starts: Vec<_> = (0..257).map(|chain| (model.draw(&shape, &mut source), rng(100 + chain))).collect();
    let devices: [&dyn Device; 2] = [&Cpu::<f32>::new(data.clone()), &gpu::open(&data, Variant::Best)];
    for device in devices {
        let target = Target { model: &model, device, rows: 20 };
        let moved = |batch: &[_]| {
            let mut chains = Chain::start(target, batch.to_vec()).unwrap();
            EVERY_MOVE.into_iter().for_each(|step| drop(apply(step, target, &data, &mut chains, &starts[0].0)));
            chains.into_iter().map(|chain| chain.state).collect::<Vec<_>>()
        };
        let alone: Vec<State> = starts.chunks(1).flat_map(moved).collect();
        assert!(alone.iter().zip(&starts).filter(|(state, start)| **state != start.0).count() > 128);
        assert!(moved(&starts) == alone && moved(&starts[..64]) == alone[..64]);
    }
}

#[test]
fn a_trajectory_that_is_not_a_number_is_rejected_and_counted() {
    let (shape, mut rng) = (shape(2, &[2], 3, 4), rng(2));
    let data = rows(20, 2, &mut rng);
    let model = model(&data, &shape);
    let target = Target { model: &model, device: &Cpu::<f32>::new(data.clone()), rows: 20 };
    let state = model.draw(&shape, &mut rng);
    let moves = [Mode::Collapsed, Mode::Joint].map(|mode| super::ensemble::Moves {
        mode,
        dynamics: vec![Dynamics { step: 1e300, ..dynamics(target, &data, mode, &state) }],
    });
    let chains = Chain::start(target, vec![(state, rng.clone())]).unwrap();
    let mut ensemble = super::Ensemble { chains, moves: moves.into(), tallies: vec![Default::default()], lengths: rng };
    ensemble.iterate(target).unwrap();
    assert_eq!((ensemble.tallies[0].failed, ensemble.tallies[0].accepted_trajectories), (2, 0));
    assert!(ensemble.chains[0].state.values.iter().all(|value| value.is_finite()));
}
