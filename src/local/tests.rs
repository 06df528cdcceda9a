//! Holds the local component against a dense Gaussian process, and its derivatives against differences.

use faer::Mat;

use super::*;
use crate::data::{Points, Rows};
use crate::density::Factored;
use crate::linalg::{Cholesky, dot};
use crate::options::tuning::LocalOptions;
use crate::stats::mean;
use crate::testing::{assert_close, problem, rng, rows, shape};

const ROWS: usize = 20;

/// A process over both inputs and two hidden nodes, with all the rows as neighbours; those rows; and a draw of f.
fn process(variances: [f64; 3]) -> (Process, std::sync::Arc<Rows>, Factored) {
    let (data, model, state) = problem(ROWS, &shape(2, &[2], 6, 6), 0);
    let covariance = Covariance { scales: vec![2.0, 0.7, 1.5, 0.4], variances, nugget: 0.05 };
    let component = Component {
        subset: None,
        parameters: Parameters { deep_weight: 0.8, covariance, spread: Spread::GAUSSIAN },
        centre: 0.5,
        inputs: vec![1, 0],
        hidden: true,
        neighbours: ROWS,
        max_nystrom: 0.0,
        noise_share: 1.0,
        share: 0.0,
        error_share: None,
        importance: Vec::new(),
    };
    let draw = || Factored::at_knots(&model, &state).unwrap();
    (Process::new(component, data.clone(), draw()), data, draw())
}

/// The dense posterior of r at the points, given the residuals of `draw`: its means and its covariance matrix.
fn dense(variances: [f64; 3], data: &Rows, draw: &Factored, points: &Points) -> (Vec<f64>, Mat<f64>) {
    let all = data.x.followed_by(points, points.count());
    let hidden = draw.apply(0, &all);
    let place = |i: usize| [2.0 * all.at(i, 1), 0.7 * all.at(i, 0), 1.5 * hidden.at(i, 0), 0.4 * hidden.at(i, 1)];
    let kernel = |i: usize, j: usize| {
        let r = place(i).iter().zip(place(j)).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
        (variances[0] + variances[1] * (1.0 + r) + variances[2] * (1.0 + r + r * r / 3.0)) * (-r).exp()
    };
    let factor = Cholesky::new(Mat::from_fn(ROWS, ROWS, kernel), 0.05).unwrap();
    let residuals: Vec<f64> = data.y.iter().zip(draw.compose(0, &data.x)).map(|(y, f)| y - 0.1 - 0.8 * f).collect();
    let cross = |point: usize| factor.solve_lower(&(0..ROWS).map(|row| kernel(ROWS + point, row)).collect::<Vec<_>>());
    let count = points.count();
    let means = (0..count).map(|point| dot(&cross(point), &factor.solve_lower(&residuals))).collect();
    (means, Mat::from_fn(count, count, |a, b| kernel(ROWS + a, ROWS + b) - dot(&cross(a), &cross(b))))
}

#[test]
fn an_effect_and_a_sum_at_one_point_have_the_dense_process_variance_there() {
    let variances = [0.1, 0.3, 0.2];
    let (process, data, draw) = process(variances);
    let point = Points::from_rows(&[0.2, -0.4], 2);
    let expected = dense(variances, &data, &draw, &point).1[(0, 0)];
    assert!((process.block(&point).unwrap().variance_of_sum(&[3.0], &[2.0]) / (18.0 * expected) - 1.0).abs() < 1e-8);
    // Both inputs are set, so all the rows are that point. Four standard errors of the sd of 32 draws.
    let grid = crate::posterior::Grid { inputs: vec![0, 1], settings: vec![vec![0.2, -0.4]] };
    let sd = crate::posterior::local_effect_sds(&process, &[draw], &data.x, &grid).unwrap()[0];
    assert!((sd / expected.sqrt() - 1.0).abs() < 0.5, "{sd} against {}", expected.sqrt());
}

#[test]
fn with_all_rows_as_neighbours_it_predicts_as_a_dense_process_does() {
    let variances = [0.1, 0.3, 0.2];
    let (process, data, draw) = process(variances);
    let points = rows(30, 2, &mut rng(1)).x.followed_by(&data.x, 2);
    let (means, covariance) = dense(variances, &data, &draw, &points);
    let block = process.block(&points).unwrap();
    assert_close(
        "means",
        &process.means(&points, |block| block.mean_residuals(std::slice::from_ref(&draw))).unwrap(),
        &means,
        1e-7,
        0.0,
    );
    let [got, expected]: [Vec<f64>; 2] =
        (0..32).map(|i| (block.variance(i), covariance[(i, i)])).unzip::<_, _, Vec<_>, Vec<_>>().into();
    assert_close("variances", &got, &expected, 1e-7, 0.0);
}

/// Under so short a range, r takes the noise of each training row and says nothing about any other point.
#[test]
fn a_rows_own_noise_gives_no_input_any_importance() {
    let added = |for_use: fn(Process) -> Process| {
        let (Process { mut component, .. }, data, draw) = process([1.0, 0.0, 0.0]);
        component.parameters.covariance.scales.fill(1e4);
        (component.parameters.deep_weight, component.hidden) = (0.0, false);
        component.parameters.covariance.scales.truncate(2);
        let own = for_use(Process::new(component, data.clone(), process([0.0; 3]).2));
        let draws = &[draw];
        let r = |points: &Points| own.means(points, |block| block.mean_residuals(draws));
        crate::posterior::local_importance(&own.component, r, draws, &data.x, &[0..1, 1..2], 400, &mut rng(0)).unwrap()
    };
    let [with, without] = [added(|process| process), added(Process::for_exchanges)];
    assert!(
        with.iter().zip(&without).all(|(with, without)| *with > 1e-3 && without.abs() < 1e-9),
        "{with:?}, {without:?}"
    );
}

#[test]
fn joint_draws_have_the_dense_covariance() {
    const DRAWS: usize = 3000;
    let variances = [0.02, 0.3, 0.2];
    let (process, data, draw) = process(variances);
    let points = Points::from_rows(&[0.1, 0.2, 0.15, 0.3, -0.8, 0.9, 1.5, 1.5, 1.7, 1.6], 2);
    let (_, covariance) = dense(variances, &data, &draw, &points);
    let block = process.block(&points).unwrap();
    let rng = &mut rng(2);
    let draws: Vec<_> = (0..DRAWS).map(|_| block.deviations(rng)).collect();
    for (a, b) in (0..5).flat_map(|a| (0..=a).map(move |b| (a, b))) {
        let got = mean(&draws.iter().map(|draw| draw[a] * draw[b]).collect::<Vec<_>>());
        let error = ((covariance[(a, a)] * covariance[(b, b)] + covariance[(a, b)].powi(2)) / DRAWS as f64).sqrt();
        assert!((got - covariance[(a, b)]).abs() < 4.0 * error, "{a}, {b}: {got} against {}", covariance[(a, b)]);
    }
}

#[test]
fn a_slope_has_the_mean_and_the_variance_of_a_dense_difference() {
    const STEP: f64 = 1e-3;
    let points = Points::from_rows(&[0.1, 0.2], 2);
    let ends = Points::from_rows(&[0.1 + 0.6 * STEP, 0.2 + 0.8 * STEP, 0.1 - 0.6 * STEP, 0.2 - 0.8 * STEP], 2);
    for variances in [[0.0, 0.3, 0.2], [0.1, 0.3, 0.2]] {
        let (process, data, draw) = process(variances);
        let (means, covariance) = dense(variances, &data, &draw, &ends);
        let block = process.block(&points).unwrap();
        let (weights, variance) = block.derivatives(&points, &Points::from_rows(&[0.6, 0.8], 2)).swap_remove(0);
        let slope = block.weighted(0, &weights, &block.residuals(|x| draw.compose(0, x)));
        assert_close("slope", &[slope], &[(means[0] - means[1]) / (2.0 * STEP)], STEP, 0.0);
        // The roughest kernel's differences have no limit.
        if variances[0] == 0.0 {
            let expected = (covariance[(0, 0)] + covariance[(1, 1)] - 2.0 * covariance[(0, 1)]) / (2.0 * STEP).powi(2);
            assert_close("variance", &[variance], &[expected], 20.0 * STEP, 0.0);
        }
    }
}

#[test]
fn learning_finds_the_input_that_matters_and_the_noise() {
    let rng = &mut rng(3);
    let data = rows(600, 3, rng);
    let y: Vec<f64> = data.x.column(1).iter().map(|x| (12.0 * x).sin() + 0.1 * crate::model::normal(rng)).collect();
    let residuals = Residuals::new(&y, &[vec![0.0; 600]]);
    let training = Training {
        weights: None,
        coordinates: &Embedding { inputs: vec![0, 1, 2], draw: None }.coordinates(&data.x),
        holdout: &Holdout { residuals, left_out: y.iter().map(|&y| (y, 0.0)).collect() },
        options: &LocalOptions::DEFAULT,
        scales: vec![3.0; 3],
        known_noise: None,
        noise_only: false,
    };
    let parameters = training.fit(0..300, rng, &|| true);
    let scales = &parameters.covariance.scales;
    assert!(scales[1] > 10.0 * scales[0].max(scales[2]), "{parameters:?}");
    let forecasts = training.forecasts(&parameters, 300..600).unwrap();
    let [error, variance] = [|row: &Forecast| row.error.powi(2), |row: &Forecast| row.variance]
        .map(|of| mean(&forecasts.iter().map(of).collect::<Vec<_>>()));
    // A mean square of 300 rows has a standard error of 8%, and kriging from 32 rows adds about a tenth to the noise.
    assert!(error < 0.015 && (variance / error - 1.0).abs() < 0.4, "{error}, {variance}");
}
