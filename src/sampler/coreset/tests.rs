//! A coreset against the rows that it stands for.

use std::sync::Arc;

use rand::RngExt;

use super::Coreset;
use super::tangent::Tangent;
use crate::compute::{Device, Routed};
use crate::data::Rows;
use crate::density::{Job, Scheme, Target};
use crate::linalg::times;
use crate::model::{Model, NOISE, State, normal};
use crate::sampler::warmup::Warmup;
use crate::sampler::warmup::schedule::schedule;
use crate::stats::variance;
use crate::testing::{assert_close, plain, problem, rng, shape};

fn with_weights(data: &Rows) -> Rows {
    let rng = &mut rng(7);
    let weights = data.y.iter().map(|_| rng.random_range(-1.5..1.5f64).exp()).collect();
    Rows { weights: Some(weights), ..data.prefix(data.y.len(), 1.0) }
}

#[test]
fn the_jacobian_and_the_backward_pass_give_the_same_gradient() {
    for widths in [&[][..], &[3], &[2, 3]] {
        let (data, model, state) = problem(301, &shape(3, widths, 7, 9), 3);
        let data = Arc::new(with_weights(&data));
        let device = Routed::cpu(&data);
        let target = Target { precise: true, ..Target::new(&model, &device, 301) };
        let factored = target.evaluate(Scheme::Joint, &[Job::new(&state, None)]).unwrap().remove(0).unwrap().factored;
        let f = factored.compose(0, &data.x);
        let tangent = Tangent::with_kernels(&factored, [0.7, 0.3]);
        let residuals: Vec<f64> = data.y.iter().zip(f).map(|(y, f)| y - f).collect();
        let got = times(tangent.jacobian(&data.x, |row| data.weight(row)).transpose(), &residuals);
        let expected = tangent.gradient(&device.joint_backward(301, &[&factored.network]).unwrap()[0]);
        assert!(expected.iter().filter(|slope| slope.abs() > 1e-3).count() > expected.len() / 2, "{widths:?}");
        assert_close(&format!("{widths:?}"), &got, &expected, 1e-9, 1.0);
    }
}

const ROWS: usize = 6000;

/// Rows from a function of the model, with noise that suits their weights; and states of a chain on them.
fn posterior(weighted: bool) -> (Arc<Rows>, Model, Vec<State>) {
    let (data, model, mut state) = problem(ROWS, &shape(2, &[2], 8, 12), 5);
    state.values[NOISE] = 0.1f64.ln();
    state.values[state.shape.last().whitened].iter_mut().for_each(|value| *value *= 0.4);
    let mut data = if weighted { with_weights(&data) } else { data.prefix(ROWS, 1.0) };
    let noise = &mut rng(6);
    let f = plain::long_function(&model, &state, &data.x);
    data.y = (0..ROWS).map(|row| f[row] + 0.1 * normal(noise) / data.weight(row).sqrt()).collect();
    let data = Arc::new(data);
    let device = Routed::cpu(&data);
    let target = Target::new(&model, &device, ROWS);
    let phases = schedule(&target.tuning.schedule, ROWS, ROWS, 12, None, 160);
    let mut warmup = Warmup::new(target, &data, vec![(state, rng(8))], &phases, None).unwrap();
    let lengths = &mut rng(9);
    let step = |phase| warmup.step(target, phase, None, lengths).map(|_| warmup.states().remove(0)).unwrap();
    let states = phases.into_iter().map(step).skip(40).collect();
    (data, model, states)
}

/// The sd of the coreset's log likelihood less that of all the rows.
fn error(coreset: &Coreset, whole: Target, states: &[&State]) -> f64 {
    let jobs: Vec<_> = states.iter().map(|state| Job::new(state, None)).collect();
    let evaluated = whole.evaluate(Scheme::Joint, &jobs).unwrap();
    let points: Vec<_> =
        states.iter().zip(&evaluated).map(|(&state, at)| Some((state, &at.as_ref()?.factored.network))).collect();
    let loaded = coreset.load(None);
    let [all, few] = [whole, loaded.target(whole)].map(|target| target.densities(&points).unwrap());
    let gaps = all.iter().zip(few).map(|(all, few)| all.unwrap().likelihood - few.unwrap().likelihood);
    variance(&gaps.collect::<Vec<_>>()).sqrt()
}

/// At one nat, about half of the iterations are accepted.
#[test]
fn a_twentieth_of_the_rows_is_within_a_nat_but_only_with_its_own_responses() {
    for weighted in [false, true] {
        let (data, model, states) = posterior(weighted);
        let device = Routed::cpu(&data);
        let whole = Target::new(&model, &device, ROWS);
        let [anchors, others] = [0, 2].map(|first| states[first..].iter().step_by(4).collect::<Vec<_>>());
        let coreset = Coreset::new(whole, &data, &anchors, ROWS / 20, &mut || Ok(())).unwrap();
        assert!(coreset.rows.y.len().abs_diff(ROWS / 20) < ROWS / 200, "{}", coreset.rows.y.len());
        let fitted = error(&coreset, whole, &others);
        let rows =
            Arc::new(super::herding::select(whole, &data, ROWS, &anchors[..1], ROWS / 20, &mut || Ok(())).unwrap());
        let observed = error(&Coreset { rows, ..coreset }, whole, &others);
        assert!(fitted < 1.0 && observed > 5.0, "weights {weighted}: {fitted} and {observed} nats");
    }
}

/// Independent picks would leave the curvature a squared error of p²/size, in units of the posterior's sds.
#[test]
fn herding_leaves_a_small_part_of_the_error_of_independent_picks_even_among_half_the_rows() {
    let (data, model, state) = problem(ROWS, &shape(2, &[], 0, 12), 5);
    let device = Routed::cpu(&data);
    let target = Target::new(&model, &device, ROWS);
    let factored = crate::density::Factored::at_knots(&model, &state).unwrap();
    let curvature = |rows: &Rows| {
        let scale = |row: usize| (rows.weight(row) / model.tempered_variance(&state)).sqrt();
        let jacobian = Tangent::new(&factored).jacobian(&rows.x, scale);
        jacobian.transpose() * &jacobian
    };
    let all = curvature(&data);
    let root = super::tangent::precision(all.as_ref()).unwrap().inverse_lower();
    let parameters = (&root * &all * root.transpose()).diagonal().column_vector().sum();
    for pool in [ROWS, ROWS / 2] {
        let few = curvature(&super::herding::select(target, &data, pool, &[&state], 200, &mut || Ok(())).unwrap());
        let error = (&root * (few - &all) * root.transpose()).squared_norm_l2();
        // The pool is itself an independent sample.
        let allowed = parameters.powi(2) * (0.1 / 200.0 + 2.0 * (1.0 / pool as f64 - 1.0 / ROWS as f64));
        assert!(parameters > 5.0 && error < allowed, "{error} with {parameters} parameters, among {pool} rows");
    }
}
