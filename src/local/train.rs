//! Learns the local component's parameters on left-out rows, with Adam on minibatches.
//!
//! The loss is minus their mean log density, plus a multiple of the logarithm of their root mean square error. Student-t
//! errors alone would give up on the rows that are hard to predict.

use std::ops::Range;

use rand::seq::IndexedRandom;
use rayon::prelude::*;

use super::holdout::{Holdout, Neighbourhood};
use super::kriging::{Covariance, Kriging};
use super::neighbours::Coordinates;
use super::noise::{MIN_FREEDOM, Spread};
use super::residuals::Residuals;
use crate::compute::cpu::Distances;
use crate::linalg::{add_scaled, dot};
use crate::options::tuning::LocalOptions;
use crate::random::Stream;

/// Where the parameters' logarithms lie: the odds of f's shrinkage, the spread's three, the kernels' variances, the
/// nugget, and the scales.
const SPREAD: usize = 1;
const VARIANCES: usize = 4;
const NUGGET: usize = 7;
/// At the start: the spread's parameters, and the shares of the mean square error that the shrinkage, the kernels and the
/// nugget have.
const FIRST_SPREAD: [f64; 3] = [0.5, 0.5, 4.0];
const FIRST_SHARES: [f64; 5] = [0.01, 0.05, 0.15, 0.15, 0.3];
/// The least nugget, and the least constant of the local scale. Where the response has no noise, both would go to 0.
const MIN_VARIANCE: f64 = 1e-14;
const MIN_CONSTANT: f64 = 1e-3;
/// Adam's decay rates, for the gradient and for its square.
const DECAYS: [f64; 2] = [0.9, 0.99];

#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    /// ρ, which multiplies f's distance from the response's mean. r takes over the rest.
    pub deep_weight: f64,
    pub covariance: Covariance,
    pub spread: Spread,
}

/// A left-out row's prediction.
pub struct Forecast {
    /// The response less its predicted mean.
    pub error: f64,
    /// The variance of a new observation.
    pub variance: f64,
    /// The part of that which is noise.
    pub noise: f64,
    pub spread: Spread,
    /// How each draw's error differs from their mean, over the root of their number.
    pub deviations: Vec<f64>,
}

#[derive(Clone)]
pub struct Training<'a> {
    pub coordinates: &'a Coordinates,
    pub holdout: &'a Holdout,
    /// What each row's nugget is divided by, if not by 1.
    pub weights: Option<&'a [f64]>,
    pub options: &'a LocalOptions,
    /// The first guess at the metric.
    pub scales: Vec<f64>,
    /// The variance of the noise, if the user gave it. The errors are then Gaussian, of one size.
    pub known_noise: Option<f64>,
    /// Whether r is 0 and ρ is 1, which leaves the noise with its local scale and its tails. The metric then stays as it is.
    pub noise_only: bool,
}

/// A left-out row and its neighbours, under some parameters.
struct Case<'a> {
    parameters: &'a Parameters,
    distances: Option<Distances>,
    kriging: Kriging<'a>,
    residuals: Residuals,
}

impl Training<'_> {
    /// The parameters that predict the `rows` best, or the best so far once `go_on` says no.
    pub fn fit(&self, rows: Range<usize>, rng: &mut Stream, go_on: &dyn Fn() -> bool) -> Parameters {
        let LocalOptions { round_rows, steps, training_neighbours: neighbours, .. } = *self.options;
        let rounds = if self.noise_only { self.options.noise_rounds } else { self.options.rounds };
        let rows: Vec<usize> = rows.collect();
        let batch = self.options.batch.min(rows.len().div_ceil(self.options.min_batches));
        let mut logs = self.start(&rows);
        for round in (0..rounds).take_while(|_| go_on()) {
            let picked: Vec<usize> = rows.sample(rng, round_rows).copied().collect();
            let scales = self.parameters(&logs).covariance.scales;
            let all = self.holdout.neighbourhoods(self.coordinates, &scales, &picked, neighbours);
            let mut moments = vec![[0.0; 2]; logs.len()];
            for step in 1..=steps {
                let gradient = self.gradient(&logs, &all.sample(rng, batch).collect::<Vec<_>>());
                let progress = (round * steps + step) as f64 / (rounds * steps) as f64;
                let rate = self.options.rate * (self.options.decay * (1.0 - progress)).min(1.0);
                for ((log, slope), moments) in logs.iter_mut().zip(gradient).zip(&mut moments) {
                    let [first, second] = [0, 1].map(|order| {
                        moments[order] += (1.0 - DECAYS[order]) * (slope.powi(order as i32 + 1) - moments[order]);
                        moments[order] / (1.0 - DECAYS[order].powi(step as i32))
                    });
                    *log -= rate * first / (second.sqrt() + 1e-8);
                }
                logs[NUGGET] = logs[NUGGET].max(MIN_VARIANCE.ln());
                logs[SPREAD] = logs[SPREAD].max(MIN_CONSTANT.ln());
            }
        }
        self.parameters(&logs)
    }

    fn start(&self, rows: &[usize]) -> Vec<f64> {
        let mean_square = |of: &dyn Fn(usize) -> f64| {
            (rows.iter().map(|&row| of(row).powi(2)).sum::<f64>() / rows.len() as f64).max(MIN_VARIANCE)
        };
        let square = mean_square(&|row| self.holdout.without(row).0);
        let shares = if self.noise_only { [0.0, 0.0, 0.0, 0.0, 1.0] } else { FIRST_SHARES };
        let [shrinkage, variances @ ..] = shares.map(|share| share * square);
        let odds = (shrinkage / mean_square(&|row| self.holdout.residuals.centred[row])).sqrt().min(1.0);
        [&[odds][..], &FIRST_SPREAD, &variances, &self.scales].concat().into_iter().map(f64::ln).collect()
    }

    fn parameters(&self, logs: &[f64]) -> Parameters {
        let at = |index: usize| logs[index].exp();
        let spread =
            Spread { constant: at(SPREAD), local: at(SPREAD + 1), freedom: Some(MIN_FREEDOM + at(SPREAD + 2)) };
        Parameters {
            deep_weight: 1.0 / (1.0 + at(0)),
            spread: if self.known_noise.is_none() { spread } else { Spread::GAUSSIAN },
            covariance: Covariance {
                variances: [0, 1, 2].map(|kernel| at(VARIANCES + kernel)),
                nugget: self.known_noise.unwrap_or(at(NUGGET)),
                scales: (NUGGET + 1..logs.len()).map(at).collect(),
            },
        }
    }

    fn case<'p>(&self, parameters: &'p Parameters, neighbourhood: &[usize]) -> Option<Case<'p>> {
        let others = neighbourhood[1..].iter().map(|&row| self.coordinates.row(row));
        let weights = neighbourhood.iter().map(|&row| self.weights.map_or(1.0, |weights| weights[row]));
        let distances = parameters.covariance.distances(self.coordinates.row(neighbourhood[0]), others);
        let kriging = Kriging::new(&parameters.covariance, distances.as_ref(), weights)?;
        Some(Case {
            parameters,
            distances,
            kriging,
            residuals: self.holdout.residuals(neighbourhood).shrunk(parameters.deep_weight),
        })
    }

    /// The predictions of some rows, each left out.
    pub fn forecasts(&self, parameters: &Parameters, rows: Range<usize>) -> Option<Vec<Forecast>> {
        let rows: Vec<usize> = rows.collect();
        let scales = &parameters.covariance.scales;
        let all = self.holdout.neighbourhoods(self.coordinates, scales, &rows, self.options.neighbours);
        all.par_iter().map(|neighbourhood| Some(self.case(parameters, neighbourhood)?.forecast())).collect()
    }

    /// The gradient of a batch's loss in the parameters' logarithms. A row whose part is not finite has none.
    fn gradient(&self, logs: &[f64], batch: &[&Neighbourhood]) -> Vec<f64> {
        let parameters = self.parameters(logs);
        let cases: Vec<Case> = batch.par_iter().filter_map(|each| self.case(&parameters, each)).collect();
        let square = cases.iter().map(|case| case.error().powi(2)).sum::<f64>() / cases.len() as f64;
        let of_square = self.options.error_weight / square.max(MIN_VARIANCE);
        let parts: Vec<Vec<f64>> = cases.par_iter().map(|case| case.gradient(of_square)).collect();
        let mut gradient = vec![0.0; logs.len()];
        for part in parts.iter().filter(|part| part.iter().all(|slope| slope.is_finite())) {
            add_scaled(&mut gradient, 1.0 / batch.len() as f64, part);
        }
        gradient
    }
}

impl Case<'_> {
    fn error(&self) -> f64 {
        dot(&self.kriging.contrast, &self.residuals.means)
    }

    fn forecast(&self) -> Forecast {
        let Self { parameters: Parameters { spread, .. }, kriging, residuals, .. } = self;
        let deep = residuals.combined(&kriging.contrast);
        let factor = spread.factor(kriging.mean_square(&residuals.means[1..]));
        Forecast {
            error: self.error(),
            variance: dot(&deep, &deep) + factor * (kriging.variance + kriging.noise()),
            noise: factor * kriging.noise(),
            spread: *spread,
            deviations: deep,
        }
    }

    /// The gradient of minus its log density, plus `of_square` times half its squared error.
    ///
    /// With K the covariance matrix, u the contrast and a = (0, C⁻¹e) for the neighbours' residuals e, the kriging
    /// variance moves by uᵀ dK u, the mean by aᵀ dK u, and eᵀC⁻¹e by −aᵀ dK a.
    fn gradient(&self, of_square: f64) -> Vec<f64> {
        let Self { parameters: Parameters { deep_weight, spread, .. }, distances, kriging, residuals } = self;
        let u = &kriging.contrast;
        let count = (u.len() - 1) as f64;
        let padded = |values: &[f64]| [&[0.0], &kriging.solve(values)[..]].concat();
        let a = padded(&residuals.means[1..]);
        let mean_square = dot(&a, &residuals.means) / count;
        let factor = spread.factor(mean_square);
        let own = kriging.variance + kriging.noise();
        let deep = residuals.combined(u);
        let loss = spread.loss(self.error(), dot(&deep, &deep) + factor * own);
        let of_error = loss.of_error + of_square * self.error();

        let of_weight = |row: usize| {
            -of_error * residuals.means[row] - 2.0 * loss.of_variance * dot(residuals.deviations(row), &deep)
        };
        let mut left = padded(&(1..u.len()).map(of_weight).collect::<Vec<_>>());
        add_scaled(&mut left, loss.of_variance * factor, u);
        let of_factor = loss.of_variance * own;
        let of_squares = of_factor * spread.local / count;
        // The residuals' derivatives in log ρ are their differences from the centred responses.
        let along = |weights: &[f64]| dot(weights, &residuals.means) - dot(weights, &residuals.centred);
        let of_log_weight = of_error * along(u) + 2.0 * (loss.of_variance * dot(&deep, &deep) + of_squares * along(&a));
        let of_spread = spread.freedom.map_or([0.0; 3], |freedom| {
            [
                of_factor * spread.constant,
                of_factor * spread.local * mean_square,
                loss.of_freedom * (freedom - MIN_FREEDOM),
            ]
        });
        let of_covariance = kriging.gradient(distances.as_ref(), |i, j| left[i] * u[j] - of_squares * a[i] * a[j]);
        [&[(deep_weight - 1.0) * of_log_weight][..], &of_spread, &of_covariance].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, rng, rows};

    #[test]
    fn the_gradient_is_that_of_the_loss() {
        let rng = &mut rng(0);
        let data = rows(12, 2, rng);
        let f: Vec<Vec<f64>> = (0..5).map(|_| rows(12, 1, rng).y.clone()).collect();
        let logs = [-0.7, -0.5, -1.0, 1.0, -2.0, -1.5, -1.0, -2.5, 0.8, 0.2];
        for known_noise in [None, Some(0.1)] {
            let weights: Vec<f64> = (0..12).map(|row| 0.5 + f64::from(row % 3)).collect();
            let training = Training {
                weights: Some(&weights),
                coordinates: &Coordinates { dim: 2, values: data.x.rows(12) },
                holdout: &Holdout { residuals: Residuals::new(&data.y, &f), left_out: vec![(0.7, 0.9); 12] },
                options: &LocalOptions::DEFAULT,
                scales: Vec::new(),
                known_noise,
                noise_only: false,
            };
            let loss = |index: usize, step: f64| {
                let mut logs = logs;
                logs[index] += step;
                let row = training.forecasts(&training.parameters(&logs), 0..1).unwrap().remove(0);
                row.spread.loss(row.error, row.variance).value + training.options.error_weight * row.error.abs().ln()
            };
            let mut expected: Vec<f64> =
                (0..logs.len()).map(|index| (loss(index, 1e-5) - loss(index, -1e-5)) / 2e-5).collect();
            let got = training.gradient(&logs, &[&(0..12).collect()]);
            if known_noise.is_some() {
                // Nothing reads that parameter then.
                expected[NUGGET] = got[NUGGET];
            }
            assert_close("gradient", &got, &expected, 1e-6, 0.0);
        }
    }
}
