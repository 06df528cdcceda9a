use faer::Mat;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::dense::Dense;
use super::terms::Design;
use super::*;
use crate::data::Table;
use crate::linalg::{Cholesky, dot};
use crate::model::Family;
use crate::testing::rng;

/// A design of slopes and a constant at these points.
fn design(x: &Points) -> Design {
    let table = Table::new(&Vec::from_iter((0..x.dim()).map(|j| j.to_string())), &x.rows(x.count()), "y", &x.column(0))
        .unwrap();
    let scaling = Scaling::identity(&table, table.variables.clone());
    Terms::new(&scaling, x, false).design(&scaling.inputs, x)
}

/// The reference is the Gaussian process of the same prior, which needs no care for wide designs.
#[test]
fn the_posterior_is_that_of_the_gaussian_process_on_long_and_wide_designs() {
    for (rows, inputs, tolerance) in [(40, 5, 1e-6), (30, 200, 0.15)] {
        let rng = &mut rng(0);
        let all = design(&Points::from_fn(rows + 100, inputs, |_, _| normal(rng)));
        let mut seen = Design::new(rows);
        all.columns
            .iter()
            .enumerate()
            .for_each(|(k, own)| seen.push(own.0, own.1, all.column(k)[..rows].iter().copied()));
        let (y, weights): (Vec<f64>, Vec<f64>) = (0..rows).map(|_| (normal(rng), rng.random_range(0.5..2.0))).unzip();
        let (mut dense, mut noise) = (Dense::new(&seen, 1.0).unwrap(), Noise::new(1.0, false));
        dense.weigh(&weights, None);
        let mut whitened = y.clone();
        dense::whiten(&mut whitened, &weights, None);
        dense.fit(&whitened, &mut noise, 0.0, 0).unwrap();

        let prior = |k: usize| dense.variances[&all.columns[k].0];
        let kernel =
            |i: usize, j: usize| (0..=inputs).map(|k| prior(k) * all.column(k)[i] * all.column(k)[j]).sum::<f64>();
        let noisy = Mat::from_fn(rows, rows, |i, j| kernel(i, j) + f64::from(i == j) * noise.variance / weights[i]);
        let factor = Cholesky::new(noisy, 0.0).unwrap();
        let part = LinearPart { coefficients: dense.coefficients(), root: dense.root(rng), ..LinearPart::default() };
        let (means, spreads) = (times(all.matrix(), &part.coefficients), part.spreads(all.matrix()));
        let mut ratios = Vec::new();
        for row in 0..rows + 100 {
            let cross: Vec<f64> = (0..rows).map(|j| kernel(row, j)).collect();
            let solved = factor.solve_lower(&cross);
            assert!((means[row] - dot(&solved, &factor.solve_lower(&y))).abs() < 1e-5, "row {row} of {inputs} inputs");
            let exact = kernel(row, row) - dot(&solved, &solved);
            assert!(row >= rows || (dense.row_variances()[row] / exact - 1.0).abs() < 1e-4);
            ratios.push(spreads[row] / exact);
        }
        for own in [&ratios[..rows], &ratios[rows..]] {
            assert!((mean(own) - 1.0).abs() < tolerance, "{} with {inputs} inputs", mean(own));
        }
    }
}

/// 300 levels of eight rows with an sd of 0.5, and a slope of 0.7 on the first of three inputs. The third is constant within a level.
#[test]
fn slopes_and_the_spread_between_levels_are_found_under_every_likelihood() {
    const LEVELS: usize = 300;
    for family in [None, Some(Family::Student), Some(Family::Bernoulli), Some(Family::NegativeBinomial)] {
        let (rng, n) = (&mut rng(1), 8 * LEVELS);
        let effects: Vec<f64> = (0..LEVELS).map(|_| 0.5 * normal(rng)).collect();
        let x = Points::from_fn(n, 4, |row, j| {
            [rng.random_range(-1.0..1.0), ((row % LEVELS) as f64).sin(), 0.0][j.saturating_sub(1)]
        });
        let response = |row: usize| {
            let f = 0.3 + 0.7 * (x.at(row, 0) + x.at(row, 2)) + effects[row % LEVELS];
            match family {
                None => f + 0.2 * normal(rng),
                Some(Family::Student) => f + if row.is_multiple_of(49) { 300.0 } else { 0.2 * normal(rng) },
                Some(Family::Bernoulli) => f64::from(rng.random_bool(1.0 / (1.0 + (-f).exp()))),
                Some(_) => rng.sample(rand_distr::Poisson::new(5.0 * f.exp()).unwrap()),
            }
        };
        let y: Vec<f64> = (0..n).map(response).collect();
        let table = Table::new(&["a", "b", "c", "site"], &x.rows(n), "y", &y).unwrap();
        let scaling = &Scaling::identity(&table, table.variables.clone());
        let mut order: Vec<usize> = (0..n).collect();
        order.shuffle(rng);
        let of_rows = order.iter().map(|&row| (row % LEVELS) as u32).collect();
        let categories = &[Category { variable: 3, input: 3, levels: LEVELS, new_level: None, of_rows }];
        let (x, y) = (&x.select(&order), order.iter().map(|&row| y[row]).collect());
        let [exposures, deep, weights] = [0.0, 0.0, 1.0].map(|value| vec![value; n]);
        let problem = Problem {
            x,
            scaling,
            categories,
            family,
            y,
            weights,
            exposures,
            deep,
            is_added: true,
            is_in_sample: false,
        };
        let part = LinearPart { unit: 1.0, ..problem.fit(0).unwrap().part };
        let ([slope, sd], [other, _]) = (part.slope(0).unwrap(), part.slope(1).unwrap());
        assert!((slope - 0.7).abs() < 3.5 * sd && sd < 0.1 && other.abs() < sd, "{family:?}: {slope} ± {sd}, {other}");
        // 300 levels give that slope to 0.5 / √150, however many rows they have.
        let [slope, sd] = part.slope(2).unwrap();
        assert!((slope - 0.7).abs() < 3.5 * sd && sd > 0.033, "{family:?}: {slope} ± {sd}");
        let spread = part.level_sd(3).unwrap();
        let tolerance = if family == Some(Family::Bernoulli) { 0.2 } else { 0.07 };
        assert!((spread - 0.5).abs() < tolerance, "{family:?}: {spread}");
    }
}

#[test]
fn a_training_rows_intercept_does_not_rest_on_its_own_response() {
    let category =
        &Category { variable: 0, input: 0, levels: 7, new_level: None, of_rows: (0..70).map(|row| row % 7).collect() };
    let rng = &mut rng(2);
    let y: Vec<f64> = (0..70).map(|row| f64::from(row % 7) + normal(rng)).collect();
    let (mut posterior, mut residuals, weights) = (intercepts::Posterior::new(category, 1.0), y.clone(), vec![1.0; 70]);
    let noise = &mut Noise::new(1.0, false);
    posterior.fit(&mut residuals, &weights, noise, 0.0);
    for (row, [intercept, _]) in posterior.cross_fitted(&residuals, &weights).into_iter().enumerate() {
        let others: f64 = (row % 7..70).step_by(7).filter(|&other| other != row).map(|other| y[other]).sum();
        assert!((intercept - others / (9.0 + noise.variance / posterior.variance)).abs() < 1e-12);
    }
}
