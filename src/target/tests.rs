//! The log density against a plain implementation, and the forces against its finite differences.

use std::sync::Arc;

use rand::RngExt;

use super::{Density, Mode, Target};
use crate::compute::Device;
use crate::compute::cpu::Cpu;
use crate::compute::gpu::testing::{self as gpu, Variant};
use crate::data::Rows;
use crate::model::{Model, NOISE, Prior, Shape, State};
use crate::testing::{assert_close, model, moderate, plain, rng, rows, shape};

fn problem(n: usize, shape: &Shape, seed: u64) -> (Arc<Rows>, Model, State) {
    let rng = &mut rng(seed);
    let data = rows(n, shape.inputs, rng);
    let model = model(&data, shape);
    let mut state = model.draw(shape, rng);
    state.values[NOISE] = rng.random_range(0.2..0.4f64).ln();
    for slot in shape.slots() {
        state.values[slot.bandwidths].fill_with(|| moderate(rng, shape.fan_in(slot.layer)).ln());
    }
    (data, model, state)
}

fn shapes() -> [Shape; 5] {
    [
        shape(3, &[], 0, 11),
        shape(5, &[3], 7, 13),
        shape(2, &[2, 3], 9, 5),
        shape(1, &[1, 2, 1], 3, 4),
        shape(4, &[2], 70, 67),
    ]
}

fn force(target: Target, mode: Mode, state: &State) -> Vec<f64> {
    target.forces(mode, &[state]).unwrap().remove(0).unwrap().force
}

fn density(target: Target, state: &State) -> Density {
    let evaluated = target.evaluate(Mode::Joint, &[state]).unwrap().remove(0).unwrap();
    target.densities(&[Some((state, &evaluated.factored.network))]).unwrap()[0].unwrap()
}

/// Central differences of the mode's log density. Values that the mode does not move get zero.
fn finite_differences(model: &Model, mode: Mode, state: &State, likelihood: impl Fn(&State) -> f64) -> Vec<f64> {
    let at = |index: usize, step: f64| {
        let mut moved = state.clone();
        moved.values[index] += step;
        model.log_prior(&moved).0 + likelihood(&moved)
    };
    let fixed = |index: usize| {
        (index == NOISE && model.noise.is_some())
            || (mode == Mode::Collapsed && state.shape.last().whitened.contains(&index))
    };
    (0..state.values.len())
        .map(|index| if fixed(index) { 0.0 } else { (at(index, STEP) - at(index, -STEP)) / (2.0 * STEP) })
        .collect()
}

const STEP: f64 = 1e-5;
/// Differences of a density good to 1e-9, over `STEP`.
const DIFFERENCES: f64 = 1e-4;
/// float32's epsilon, times weights of up to 1/√jitter, times a hundred for the layers and the sums.
const SINGLE_FORCES: f64 = 1e-2;

fn check_forces(data: &Arc<Rows>, model: &Model, state: &State, mode: Mode, expected: &[f64]) {
    let devices: [(&str, &dyn Device, f64); 3] = [
        ("CPU in float64", &Cpu::<f64>::new(data.clone()), DIFFERENCES),
        ("CPU", &Cpu::<f32>::new(data.clone()), SINGLE_FORCES),
        ("GPU", &gpu::open(data, Variant::NoFeatures), SINGLE_FORCES),
    ];
    for (name, device, tolerance) in devices {
        let got = force(Target { model, device, rows: data.y.len() }, mode, state);
        assert_close(&format!("{name}, {mode:?}, {:?}", state.shape), &got, expected, tolerance, 1.0);
    }
}

fn check_plainly(data: &Arc<Rows>, model: &Model, state: &State) {
    let joint = finite_differences(model, Mode::Joint, state, |state| plain::log_likelihood(model, state, data));
    check_forces(data, model, state, Mode::Joint, &joint);
    let collapsed = |state: &State| plain::collapsed_log_likelihood(model, state, data);
    check_forces(data, model, state, Mode::Collapsed, &finite_differences(model, Mode::Collapsed, state, collapsed));
}

#[test]
fn forces_match_finite_differences() {
    for (index, shape) in shapes().iter().enumerate() {
        let (data, mut model, state) = problem(83, shape, index as u64);
        if index % 2 == 1 {
            (model.noise, model.prior) = (Some(state.noise_sd()), Prior::Exponential);
        }
        check_plainly(&data, &model, &state);
    }
}

#[test]
fn forces_match_finite_differences_for_bandwidths_from_1e_minus_12_to_1e6() {
    for (index, bandwidth) in [1e-12, 1e-6, 1e-2, 30.0, 1e6f64].into_iter().enumerate() {
        let (data, model, mut state) = problem(67, &shape(3, &[2], 9, 7), 10 + index as u64);
        state.values[state.shape.slot(0, 0).bandwidths.start] = bandwidth.ln();
        state.values[state.shape.slot(0, 1).bandwidths.start + 1] = bandwidth.min(1.0).ln();
        check_plainly(&data, &model, &state);
    }
}

#[test]
fn forces_match_finite_differences_past_65535_rows() {
    let (data, model, state) = problem(66_003, &shape(2, &[2], 4, 5), 20);
    let joint = finite_differences(&model, Mode::Joint, &state, |state| plain::log_likelihood(&model, state, &data));
    check_forces(&data, &model, &state, Mode::Joint, &joint);
    // Rows × rows is too large here. The collapsed likelihood is also the unclipped one times p(v)/q(v), at any v.
    let target = Target { model: &model, device: &Cpu::<f64>::new(data.clone()), rows: data.y.len() };
    let collapsed = |state: &State| {
        let conditional = target.evaluate(Mode::Collapsed, &[state]).unwrap().remove(0).unwrap().conditional.unwrap();
        let (mut at_mean, mean) = (state.clone(), &conditional.mean);
        at_mean.values[state.shape.last().whitened].copy_from_slice(mean);
        let density = density(target, &at_mean);
        density.likelihood - density.clip - 0.5 * crate::linalg::dot(mean, mean) - conditional.log_density(mean)
    };
    check_forces(
        &data,
        &model,
        &state,
        Mode::Collapsed,
        &finite_differences(&model, Mode::Collapsed, &state, collapsed),
    );
}

/// float32 would be off by tenths of a nat here.
#[test]
fn the_accept_step_is_precise_on_every_device() {
    let (data, model, state) = problem(100_000, &shape(3, &[2], 24, 32), 21);
    let expected = plain::log_likelihood(&model, &state, &data);
    let devices: [&dyn Device; 3] =
        [&Cpu::<f32>::new(data.clone()), &gpu::open(&data, Variant::Best), &gpu::open(&data, Variant::NoFeatures)];
    for (index, device) in devices.into_iter().enumerate() {
        let got = density(Target { model: &model, device, rows: data.y.len() }, &state).likelihood;
        assert!((got - expected).abs() < 1e-3, "device {index}: {got} against {expected}");
    }
}

#[test]
fn a_state_that_is_not_a_number_fails_alone() {
    let (data, model, good) = problem(40, &shape(2, &[2], 5, 6), 22);
    let spoil = |index: usize, value: f64| {
        let mut state = good.clone();
        state.values[index] = value;
        state
    };
    let bad = [spoil(1, f64::NAN), spoil(4, f64::INFINITY), spoil(NOISE, -800.0)];
    let devices: [&dyn Device; 2] = [&Cpu::<f32>::new(data.clone()), &gpu::open(&data, Variant::Best)];
    for (device, mode) in devices.into_iter().flat_map(|device| [(device, Mode::Collapsed), (device, Mode::Joint)]) {
        let target = Target { model: &model, device, rows: 40 };
        let results = target.forces(mode, &[&bad[0], &bad[1], &good, &bad[2]]).unwrap();
        let forces: Vec<_> = results.into_iter().map(|result| Some(result?.force)).collect();
        assert_eq!(forces, [None, None, Some(force(target, mode, &good)), None]);
    }
}
