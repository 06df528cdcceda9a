//! The log density against a plain implementation, and the gradients against its finite differences.

use std::sync::{Arc, Mutex};

use faer::Mat;

use super::{Density, Expansion, Factored, GaussianSite, Job, Pooled, Scheme, Target};
use crate::compute::cpu::Cpu;
use crate::compute::gpu::testing::{self as gpu, Variant};
use crate::compute::{Device, Precision, synthetic};
use crate::data::{Points, Rows};
use crate::model::{Family, Model, NOISE, Prior, Shape, Slot, State, normal};
use crate::testing::{Watched, assert_close, fitted, plain, problem, rng, shape};

fn shapes() -> [Shape; 5] {
    [
        shape(3, &[], 0, 11),
        shape(5, &[3], 7, 13),
        shape(2, &[2, 3], 9, 5),
        shape(1, &[1, 2, 1], 3, 4),
        shape(4, &[2], 70, 67),
    ]
}

fn gradient(target: Target, scheme: Scheme, state: &State) -> Vec<f64> {
    target.gradients(scheme, &[Job::new(state, None)]).unwrap().remove(0).unwrap().values
}

fn density(target: Target, state: &State) -> Density {
    let evaluated = target.evaluate(Scheme::Joint, &[Job::new(state, None)]).unwrap().remove(0).unwrap();
    target.densities(&[Some((state, &evaluated.factored.network))]).unwrap()[0].unwrap()
}

/// Central differences of the scheme's log density. Values that the scheme does not move get zero.
fn finite_differences(model: &Model, scheme: Scheme, state: &State, likelihood: impl Fn(&State) -> f64) -> Vec<f64> {
    let at = |index: usize, step: f64| {
        let mut moved = state.clone();
        moved.values[index] += step;
        model.log_prior(&moved).0 + likelihood(&moved)
    };
    let fixed = |index: usize| {
        (index == NOISE && model.likelihood.known_sd().is_some())
            || (scheme == Scheme::Collapsed && state.shape.last().whitened.contains(&index))
    };
    (0..state.values.len())
        .map(|index| if fixed(index) { 0.0 } else { (at(index, STEP) - at(index, -STEP)) / (2.0 * STEP) })
        .collect()
}

const STEP: f64 = 1e-5;
/// Differences of a density good to 1e-9, over `STEP`.
const DIFFERENCES: f64 = 1e-4;
/// float32's epsilon, times weights of up to 1/√jitter, times a hundred for the layers and the sums.
const SINGLE_GRADIENTS: f64 = 1e-2;

fn check_forces(data: &Arc<Rows>, model: &Model, state: &State, scheme: Scheme, expected: &[f64]) {
    let devices: [(&str, &dyn Device, f64); 3] = [
        ("CPU in float64", &Cpu::<f64>::new(data.clone()), DIFFERENCES),
        ("CPU", &Cpu::<f32>::new(data.clone()), SINGLE_GRADIENTS),
        ("GPU", &gpu::open(data, Variant::NoFeatures), SINGLE_GRADIENTS),
    ];
    for (name, device, tolerance) in devices {
        let got = gradient(Target::new(model, device, data.y.len()), scheme, state);
        assert_close(&format!("{name}, {scheme:?}, {:?}", state.shape), &got, expected, tolerance, 1.0);
    }
}

fn check_plainly(data: &Arc<Rows>, model: &Model, state: &State) {
    let joint = finite_differences(model, Scheme::Joint, state, |state| plain::log_likelihood(model, state, data));
    check_forces(data, model, state, Scheme::Joint, &joint);
    let collapsed = |state: &State| plain::collapsed_log_likelihood(model, state, data);
    check_forces(
        data,
        model,
        state,
        Scheme::Collapsed,
        &finite_differences(model, Scheme::Collapsed, state, collapsed),
    );
}

#[test]
fn gradients_match_finite_differences() {
    for (index, shape) in shapes().iter().enumerate() {
        let (data, mut model, state) = problem(83, shape, index as u64);
        if index % 2 == 1 {
            model.likelihood = crate::model::Likelihood::Gaussian { known_sd: Some(model.noise_sd(&state)) };
            model.prior = Prior::Exponential;
        }
        check_plainly(&data, &model, &state);
    }
}

/// The moves' density is that of the state which the scores stand for, times the Jacobian.
#[test]
fn non_centred_gradients_match_finite_differences() {
    for (index, shape) in shapes()[1..4].iter().enumerate() {
        let ((data, model, state), source) = (problem(83, shape, 50 + index as u64), &mut rng(index as u64));
        let m = shape.hidden_knots;
        let mut site = |slot: Slot| {
            let root = Mat::from_fn(m, m - 1, |_, _| 3.0 * normal(source));
            let pull = (0..m).map(|_| 3.0 * normal(source)).collect();
            GaussianSite {
                precision: &root * root.transpose(),
                precision_mean: pull,
                bandwidth_bounds: if slot.node == 1 { (1.0, 1.0) } else { (0.0, 10.0) },
            }
        };
        let sites: Vec<GaussianSite> = shape.last_hidden_slots().map(&mut site).collect();
        let to_whitened = |scored: &State| {
            Factored::hidden(&model, Job::new(scored, None).non_centred(&sites)).unwrap().to_whitened(scored)
        };
        let (scored, log_jacobian) = Factored::at_knots(&model, &state).unwrap().to_non_centred(&state, &sites);
        let (back, back_jacobian) = to_whitened(&scored);
        assert_close("the way back", &back.values, &state.values, 1e-10, 1.0);
        assert!(back_jacobian == log_jacobian && log_jacobian < -1.0);

        let device = Cpu::<f64>::new(data.clone());
        for (scheme, likelihood) in [
            (Scheme::Joint, plain::log_likelihood as fn(_, &_, _) -> _),
            (Scheme::Collapsed, plain::collapsed_log_likelihood),
        ] {
            let expected = finite_differences(&model, scheme, &scored, |scored| {
                let (plain, log_jacobian) = to_whitened(scored);
                likelihood(&model, &plain, &data) + log_jacobian + model.log_prior(&plain).0 - model.log_prior(scored).0
            });
            let gradients =
                Target::new(&model, &device, 83).gradients(scheme, &[Job::new(&scored, None).non_centred(&sites)]);
            assert_close(
                &format!("{scheme:?}, {shape:?}"),
                &gradients.unwrap().remove(0).unwrap().values,
                &expected,
                DIFFERENCES,
                1.0,
            );
        }
    }
}

#[test]
fn gradients_match_finite_differences_for_bandwidths_from_1e_minus_12_to_1e6() {
    for (index, bandwidth) in [1e-12, 1e-6, 1e-2, 30.0, 1e6f64].into_iter().enumerate() {
        let (data, model, mut state) = problem(67, &shape(3, &[2], 9, 7), 10 + index as u64);
        state.values[state.shape.slot(0, 0).bandwidths.start] = bandwidth.ln();
        state.values[state.shape.slot(0, 1).bandwidths.start + 1] = bandwidth.min(1.0).ln();
        check_plainly(&data, &model, &state);
    }
}

#[test]
fn gradients_match_finite_differences_past_65535_rows() {
    let (data, model, state) = problem(66_003, &shape(2, &[2], 4, 5), 20);
    let joint = finite_differences(&model, Scheme::Joint, &state, |state| plain::log_likelihood(&model, state, &data));
    check_forces(&data, &model, &state, Scheme::Joint, &joint);
    // Rows × rows is too large here. The collapsed likelihood is also the unclipped one times p(v)/q(v), at any v.
    let device = Cpu::<f64>::new(data.clone());
    let target = Target::new(&model, &device, data.y.len());
    let collapsed = |state: &State| {
        let conditional = target
            .evaluate(Scheme::Collapsed, &[Job::new(state, None)])
            .unwrap()
            .remove(0)
            .unwrap()
            .conditional
            .unwrap();
        let (mut at_mean, mean) = (state.clone(), &conditional.mean);
        at_mean.values[state.shape.last().whitened].copy_from_slice(mean);
        let density = density(target, &at_mean);
        density.likelihood - density.clip - 0.5 * crate::linalg::dot(mean, mean) - conditional.log_density(mean)
    };
    check_forces(
        &data,
        &model,
        &state,
        Scheme::Collapsed,
        &finite_differences(&model, Scheme::Collapsed, &state, collapsed),
    );
}

/// Its formulas are off by the jitter over s², about 1e-5 here, which is within the tolerance of the differences.
#[test]
fn the_exact_models_gradients_match_finite_differences_also_with_repeated_rows() {
    for (index, (widths, distinct)) in [(&[][..], 70), (&[], 41), (&[2], 23), (&[2, 1], 70)].into_iter().enumerate() {
        let (data, model, state) = problem(70, &shape(3, widths, distinct, distinct), 30 + index as u64);
        let data = Arc::new(Rows::new(Points::from_fn(70, 3, |i, j| data.x.at(i % distinct, j)), data.y.clone()));
        let collapsed = |state: &State| plain::collapsed_log_likelihood(&model, state, &data);
        let expected = finite_differences(&model, Scheme::Collapsed, &state, collapsed);
        let pooled = Pooled::new(&model.knots, &data).unwrap();
        let devices: [&dyn Device; 2] = [&Cpu::<f32>::new(data.clone()), &gpu::open(&data, Variant::NoFeatures)];
        for device in devices {
            let target = Target { exact: Some(&pooled), ..Target::new(&model, device, 70) };
            assert_close(
                &format!("{widths:?}"),
                &gradient(target, Scheme::Collapsed, &state),
                &expected,
                DIFFERENCES,
                1.0,
            );
        }
    }
}

#[test]
fn the_exact_models_float32_gradients_are_those_of_the_passes() {
    let (data, model, state) = problem(600, &shape(3, &[], 0, 600), 39);
    let (device, pooled) = (Cpu::<f64>::new(data.clone()), Pooled::new(&model.knots, &data));
    let [exact, passes] = [pooled.as_ref(), None]
        .map(|exact| gradient(Target { exact, ..Target::new(&model, &device, 600) }, Scheme::Collapsed, &state));
    assert_close("gradients", &exact, &passes, SINGLE_GRADIENTS, 1.0);
}

#[test]
fn the_exact_models_conditional_is_that_of_the_sums_over_rows() {
    let (data, model, state) = problem(500, &shape(2, &[], 0, 500), 40);
    let (device, pooled) = (Cpu::<f64>::new(data.clone()), Pooled::new(&model.knots, &data));
    let [exact, summed] = [pooled.as_ref(), None].map(|exact| {
        let target = Target { exact, ..Target::new(&model, &device, 500) };
        target.evaluate(Scheme::Collapsed, &[Job::new(&state, None)]).unwrap().remove(0).unwrap().conditional.unwrap()
    });
    let draw = summed.draw(&mut rng(0));
    let gap = (exact.log_density(&draw) - summed.log_density(&draw)).abs();
    assert!(gap > 0.0 && gap < 1e-3, "{gap}");
    assert!(Pooled::new(&model.knots[..2 * 499], &data).is_none());
}

#[test]
fn the_likelihood_can_have_rows_that_the_passes_leave_out() {
    let (data, model, state) = problem(40, &shape(2, &[2], 5, 6), 42);
    let device = Cpu::<f64>::new(data.clone());
    let observations = crate::model::Observations { count: 1000, omitted_squares: 70.0, parameter: [0.0; 2] };
    let target = Target { observations, ..Target::new(&model, &device, 40) };
    let omitted =
        |state: &State| -model.alpha * (960.0 * model.noise_sd(state).ln() + 35.0 / model.noise_sd(state).powi(2));
    let expected = plain::log_likelihood(&model, &state, &data) + omitted(&state);
    assert!((density(target, &state).likelihood - expected).abs() < 1e-8);
    let collapsed = |state: &State| plain::collapsed_log_likelihood(&model, state, &data) + omitted(state);
    let expected = finite_differences(&model, Scheme::Collapsed, &state, collapsed);
    assert_close("gradient", &gradient(target, Scheme::Collapsed, &state), &expected, DIFFERENCES, 1.0);
}

#[test]
fn a_move_reuses_the_factors_that_it_leaves_alone() {
    let (data, model, state) = problem(30, &shape(2, &[3, 2], 30, 30), 41);
    let (device, pooled) = (gpu::open(&data, Variant::Best), Pooled::new(&model.knots, &data));
    for exact in [None, pooled.as_ref()] {
        let target = Target { exact, ..Target::new(&model, &device, 30) };
        let factor = |job: Job| target.evaluate(Scheme::Joint, &[job]).unwrap().remove(0).unwrap().factored;
        let (before, mut moved) = (factor(Job::new(&state, None)), state.clone());
        moved.values[state.shape.slot(1, 0).bandwidths.start] += 0.3;
        let (after, afresh) = (factor(Job::new(&moved, Some(&before))), factor(Job::new(&moved, None)));
        let nodes = before.nodes.iter().flatten().zip(after.nodes.iter().flatten());
        let shared: Vec<bool> = nodes.map(|(old, new)| Arc::ptr_eq(old, new)).collect();
        assert_eq!(shared, [true, true, true, false, true, false]);
        assert!(after.activations == afresh.activations && after.activations != before.activations);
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
#[ignore = "takes minutes on a software adapter; CONTRIBUTING.md has the command"]
fn the_accept_step_is_precise_at_a_million_rows() {
    let (data, model, state) = fitted(1_000_000, 20, 5e-5);
    let squares = plain::long_function(&model, &state, &data.x).iter().zip(&data.y).map(|(f, y)| (y - f).powi(2)).sum();
    let expected = Target::new(&model, &Cpu::<f32>::new(data.clone()), data.y.len()).log_likelihood(&state, squares);
    let gap =
        |device: &dyn Device| (density(Target::new(&model, device, data.y.len()), &state).likelihood - expected).abs();
    let gaps = [
        gap(&Cpu::<f32>::new(data.clone())),
        gap(&gpu::open(&data, Variant::Best)),
        gap(&gpu::open(&data, Variant::NoFeatures)),
    ];
    println!("nats from plain float64 on the CPU, in the shaders, and in the shaders without float64: {gaps:?}");
    assert!(gaps.iter().all(|&gap| gap < 0.01));
}

#[test]
fn shortcuts_are_taken_where_they_change_the_likelihood_by_little() {
    let (data, model, state) = fitted(1000, 100, 3e-5);
    let (seen, cpu) = (Mutex::new(Vec::new()), Cpu::<f32>::new(data.clone()));
    let device = Watched::new(cpu, |network| seen.lock().unwrap().push(network.clone()));
    let target = Target::new(&model, &device, 1000);
    let gradient = target.gradients(Scheme::Collapsed, &[Job::new(&state, None)]).unwrap().remove(0).unwrap();
    let network = seen.lock().unwrap().remove(0);
    let active = network.layers[0].nodes.iter().flat_map(|node| &node.bandwidths).filter(|&&a| a > 0.0).count();
    assert!((6..100).contains(&active) && gradient.evaluated.is_none(), "{active} of 400");
    assert_eq!(network.shortcuts.precision, Precision::Single);
    // The rule aims at 0.03 nats on average, which is a standard deviation of 0.17.
    let thinned = super::shortcuts::without_inactive(target, &state).unwrap();
    let [exact, rough] = [&state, &thinned].map(|state| plain::collapsed_log_likelihood(&model, state, &data));
    assert!((exact - rough).abs() < 0.7, "{exact} against {rough}");

    let mut faint = state.clone();
    faint.values[NOISE] = 1e-5f64.ln();
    drop(target.gradients(Scheme::Collapsed, &[Job::new(&faint, None)]));
    let network = seen.lock().unwrap().remove(0);
    assert!(
        network.shortcuts.precision == Precision::Extended
            && super::shortcuts::without_inactive(target, &faint).is_none()
    );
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
    for (device, scheme) in
        devices.into_iter().flat_map(|device| [(device, Scheme::Collapsed), (device, Scheme::Joint)])
    {
        let target = Target::new(&model, device, 40);
        let results =
            target.gradients(scheme, &[&bad[0], &bad[1], &good, &bad[2]].map(|state| Job::new(state, None))).unwrap();
        let gradients: Vec<_> = results.into_iter().map(|result| Some(result?.values)).collect();
        assert_eq!(gradients, [None, None, Some(gradient(target, scheme, &good)), None]);
    }
}

/// Against differences of the density that the accept step takes, which in the collapsed scheme is that of the last node's scores.
#[test]
fn gradients_under_every_likelihood_match_finite_differences() {
    const STEP: f64 = 1e-5;
    for (family, widths) in Family::ALL.into_iter().zip([&[2][..], &[2, 2], &[], &[3]]) {
        let (data, gaussian, mut state) = problem(83, &shape(3, widths, 6, 9), 5);
        let observed = synthetic::observed(83, family);
        let expansion = Expansion::around(&[0.1; 83], family, -0.5, &observed);
        let model = Model { likelihood: expansion.likelihood(family), ..gaussian };
        let mut data = Rows { observed: Some(observed), ..data.prefix(83, 1.0) };
        expansion.apply(model.likelihood, &mut data);
        let data = Arc::new(data);
        let device = Cpu::<f64>::new(data.clone());
        let target = Target { precise: true, ..Target::of(&model, &device, &data) };
        let last = state.shape.last().whitened;
        state.values[last.clone()].iter_mut().for_each(|value| *value *= 0.5);
        for scheme in [Scheme::Collapsed, Scheme::Joint] {
            let moved = |index: usize, step: f64| {
                let mut state = state.clone();
                state.values[index] += step;
                let conditional =
                    target.evaluate(scheme, &[Job::new(&state, None)]).unwrap().remove(0).unwrap().conditional;
                let mut log_jacobian = 0.0;
                if let Some(conditional) = conditional {
                    let whitened = conditional.at_scores(&state.values[last.clone()]);
                    state.values[last.clone()].copy_from_slice(&whitened);
                    log_jacobian = -conditional.precision.half_log_determinant();
                }
                density(target, &state).total() + log_jacobian
            };
            let expected: Vec<f64> = (0..state.values.len())
                .map(|index| (moved(index, STEP) - moved(index, -STEP)) / (2.0 * STEP))
                .collect();
            let got =
                target.gradients(scheme, &[Job { scored: true, ..Job::new(&state, None) }]).unwrap().remove(0).unwrap();
            assert_close(&format!("{family:?}, {scheme:?}"), &got.values, &expected, 1e-5, 1.0);
        }
    }
}
