//! The log density against a plain implementation, and the forces against its finite differences.

use std::sync::Arc;

use rand::RngExt;

use super::{Density, Job, Mode, Pooled, Target};
use crate::compute::Device;
use crate::compute::cpu::Cpu;
use crate::compute::gpu::testing::{self as gpu, Variant};
use crate::data::{Points, Rows};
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
    target.forces(mode, &[Job::new(state, None)]).unwrap().remove(0).unwrap().gradient
}

fn density(target: Target, state: &State) -> Density {
    let evaluated = target.evaluate(Mode::Joint, &[Job::new(state, None)]).unwrap().remove(0).unwrap();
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
        let got = force(Target::new(model, device, data.y.len()), mode, state);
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
    let device = Cpu::<f64>::new(data.clone());
    let target = Target::new(&model, &device, data.y.len());
    let collapsed = |state: &State| {
        let conditional =
            target.evaluate(Mode::Collapsed, &[Job::new(state, None)]).unwrap().remove(0).unwrap().conditional.unwrap();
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

/// Its formulas are off by the jitter over s², about 1e-5 here, which is within the tolerance of the differences.
#[test]
fn the_exact_models_forces_match_finite_differences_also_with_repeated_rows() {
    for (index, (widths, distinct)) in [(&[][..], 70), (&[], 41), (&[2], 23), (&[2, 1], 70)].into_iter().enumerate() {
        let (data, model, state) = problem(70, &shape(3, widths, distinct, distinct), 30 + index as u64);
        let data = Arc::new(Rows { x: Points::from_fn(70, 3, |i, j| data.x.at(i % distinct, j)), y: data.y.clone() });
        let collapsed = |state: &State| plain::collapsed_log_likelihood(&model, state, &data);
        let expected = finite_differences(&model, Mode::Collapsed, &state, collapsed);
        let pooled = Pooled::new(&model.knots, &data).unwrap();
        let devices: [&dyn Device; 2] = [&Cpu::<f32>::new(data.clone()), &gpu::open(&data, Variant::NoFeatures)];
        for device in devices {
            let target = Target { exact: Some(&pooled), ..Target::new(&model, device, 70) };
            assert_close(&format!("{widths:?}"), &force(target, Mode::Collapsed, &state), &expected, DIFFERENCES, 1.0);
        }
    }
}

#[test]
fn the_exact_models_float32_forces_are_those_of_the_passes() {
    let (data, model, state) = problem(600, &shape(3, &[], 0, 600), 39);
    let (device, pooled) = (Cpu::<f64>::new(data.clone()), Pooled::new(&model.knots, &data));
    let [exact, passes] = [pooled.as_ref(), None]
        .map(|exact| force(Target { exact, ..Target::new(&model, &device, 600) }, Mode::Collapsed, &state));
    assert_close("forces", &exact, &passes, SINGLE_FORCES, 1.0);
}

#[test]
fn the_exact_models_conditional_is_that_of_the_sums_over_rows() {
    let (data, model, state) = problem(500, &shape(2, &[], 0, 500), 40);
    let (device, pooled) = (Cpu::<f64>::new(data.clone()), Pooled::new(&model.knots, &data));
    let [exact, summed] = [pooled.as_ref(), None].map(|exact| {
        let target = Target { exact, ..Target::new(&model, &device, 500) };
        target.evaluate(Mode::Collapsed, &[Job::new(&state, None)]).unwrap().remove(0).unwrap().conditional.unwrap()
    });
    let draw = summed.draw(&mut rng(0));
    let gap = (exact.log_density(&draw) - summed.log_density(&draw)).abs();
    assert!(gap > 0.0 && gap < 1e-3, "{gap}");
    assert!(Pooled::new(&model.knots[..2 * 499], &data).is_none());
}

#[test]
fn a_move_reuses_the_factors_that_it_leaves_alone() {
    let (data, model, state) = problem(30, &shape(2, &[3, 2], 30, 30), 41);
    let (device, pooled) = (gpu::open(&data, Variant::Best), Pooled::new(&model.knots, &data));
    for exact in [None, pooled.as_ref()] {
        let target = Target { exact, ..Target::new(&model, &device, 30) };
        let factor = |job: Job| target.evaluate(Mode::Joint, &[job]).unwrap().remove(0).unwrap().factored;
        let (before, mut moved) = (factor(Job::new(&state, None)), state.clone());
        moved.values[state.shape.slot(1, 0).bandwidths.start] += 0.3;
        let (after, afresh) = (factor(Job::new(&moved, Some(&before))), factor(Job::new(&moved, None)));
        let nodes = before.nodes.iter().flatten().zip(after.nodes.iter().flatten());
        let shared: Vec<bool> = nodes.map(|(old, new)| Arc::ptr_eq(old, new)).collect();
        assert_eq!(shared, [true, true, true, false, true, false]);
        assert!(after.flow == afresh.flow && after.flow != before.flow);
    }
}

/// float32 would be off by tenths of a nat here.
#[test]
fn the_accept_step_is_precise_on_every_device() {
    let (data, model, state) = problem(100_000, &shape(3, &[2], 24, 32), 21);
    let expected = plain::log_likelihood(&model, &state, &data);
    let devices: [&dyn Device; 3] =
        [&Cpu::<f32>::new(data.clone()), &gpu::open(&data, Variant::Best), &gpu::open(&data, Variant::NoFeatures)];
    for (index, device) in devices.into_iter().enumerate() {
        let got = density(Target::new(&model, device, data.y.len()), &state).likelihood;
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
        let target = Target::new(&model, device, 40);
        let results =
            target.forces(mode, &[&bad[0], &bad[1], &good, &bad[2]].map(|state| Job::new(state, None))).unwrap();
        let forces: Vec<_> = results.into_iter().map(|result| Some(result?.gradient)).collect();
        assert_eq!(forces, [None, None, Some(force(target, mode, &good)), None]);
    }
}
