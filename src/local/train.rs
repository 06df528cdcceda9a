//! Learns the local component's parameters by the density of left-out rows, with Adam on minibatches.

use rand::seq::IndexedRandom;
use rayon::prelude::*;

use super::holdout::{Holdout, Neighbourhood};
use super::kriging::{Covariance, Kriging};
use super::neighbours::Coordinates;
use super::noise::{MIN_FREEDOM, Spread};
use crate::linalg::{add_scaled, dot};
use crate::options::tuning::LocalOptions;
use crate::random::Stream;

/// Where the parameters' logarithms lie: the spread's three, the kernels' variances, the nugget, and the scales.
const SPREAD: usize = 3;
const NUGGET: usize = 6;
/// Adam's decay rates, for the gradient and for its square.
const DECAYS: [f64; 2] = [0.9, 0.99];

#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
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
}

pub struct Training<'a> {
    pub coordinates: &'a Coordinates,
    pub holdout: &'a Holdout,
    pub options: &'a LocalOptions,
    /// The first guess at the metric.
    pub scales: Vec<f64>,
    /// The variance of the noise, if the user gave it. The errors are then Gaussian, of one size.
    pub known_noise: Option<f64>,
}

impl Training<'_> {
    /// The parameters that predict these rows best, or the best so far once `go_on` says no.
    pub fn fit(&self, rows: &[usize], rng: &mut Stream, go_on: &dyn Fn() -> bool) -> Parameters {
        let LocalOptions { rounds, round_rows, steps, neighbours, .. } = *self.options;
        let batch = self.options.batch.min(rows.len().div_ceil(self.options.min_batches));
        let square = rows.iter().map(|&row| self.holdout.error(row).powi(2)).sum::<f64>() / rows.len() as f64;
        let square = square.max(1e-24);
        let start = [0.5, 0.5, 4.0, 0.05 * square, 0.15 * square, 0.15 * square, 0.3 * square];
        let mut logs: Vec<f64> = start.iter().chain(&self.scales).map(|value| value.ln()).collect();
        for round in (0..rounds).take_while(|_| go_on()) {
            let heavy = round >= self.options.gaussian_rounds;
            let picked: Vec<usize> = rows.sample(rng, round_rows).copied().collect();
            let scales = self.parameters(&logs, heavy).covariance.scales;
            let all = self.holdout.neighbourhoods(self.coordinates, &scales, &picked, neighbours);
            let mut moments = vec![[0.0; 2]; logs.len()];
            for step in 1..=steps {
                let parameters = self.parameters(&logs, heavy);
                let batch: Vec<&Neighbourhood> = all.sample(rng, batch).collect();
                let gradients: Vec<_> = batch.par_iter().filter_map(|each| self.gradient(&parameters, each)).collect();
                let mut gradient = vec![0.0; logs.len()];
                gradients.iter().for_each(|each| add_scaled(&mut gradient, 1.0 / batch.len() as f64, each));
                let progress = (round * steps + step) as f64 / (rounds * steps) as f64;
                let rate = self.options.rate * (self.options.decay * (1.0 - progress)).min(1.0);
                if heavy && self.options.freeze > 0 {
                    gradient[NUGGET + 1..].fill(0.0);
                }
                if heavy && self.options.freeze > 1 {
                    gradient[SPREAD..].fill(0.0);
                }
                for ((log, slope), moments) in logs.iter_mut().zip(gradient).zip(&mut moments) {
                    let [first, second] = [0, 1].map(|order| {
                        moments[order] += (1.0 - DECAYS[order]) * (slope.powi(order as i32 + 1) - moments[order]);
                        moments[order] / (1.0 - DECAYS[order].powi(step as i32))
                    });
                    *log -= rate * first / (second.sqrt() + 1e-8);
                }
            }
        }
        self.parameters(&logs, true)
    }

    fn parameters(&self, logs: &[f64], heavy: bool) -> Parameters {
        let at = |index: usize| logs[index].exp();
        let spread = Spread { constant: at(0), local: at(1), freedom: Some(MIN_FREEDOM + at(2)) };
        Parameters {
            spread: if heavy && self.known_noise.is_none() { spread } else { Spread::GAUSSIAN },
            covariance: Covariance {
                variances: [0, 1, 2].map(|kernel| at(SPREAD + kernel)),
                nugget: self.known_noise.unwrap_or(at(NUGGET)),
                scales: (NUGGET + 1..logs.len()).map(at).collect(),
            },
        }
    }

    fn kriging<'p>(&self, parameters: &'p Parameters, neighbourhood: &[usize]) -> Option<Kriging<'p>> {
        let others = neighbourhood[1..].iter().map(|&row| self.coordinates.row(row));
        Kriging::new(&parameters.covariance, self.coordinates.row(neighbourhood[0]), others)
    }

    /// The predictions of some rows, each left out.
    pub fn forecasts(&self, parameters: &Parameters, rows: &[usize]) -> Option<Vec<Forecast>> {
        let Parameters { covariance, spread } = parameters;
        let forecast = |neighbourhood: &Neighbourhood| {
            let kriging = self.kriging(parameters, neighbourhood)?;
            let residuals = self.holdout.residuals(neighbourhood);
            let deep = residuals.combined(&kriging.contrast);
            let factor = spread.factor(kriging.mean_square(&residuals.means[1..]));
            Some(Forecast {
                error: dot(&kriging.contrast, &residuals.means),
                variance: dot(&deep, &deep) + factor * (kriging.variance + covariance.nugget),
                noise: factor * covariance.nugget,
                spread: *spread,
            })
        };
        let all = self.holdout.neighbourhoods(self.coordinates, &covariance.scales, rows, self.options.neighbours);
        all.par_iter().map(forecast).collect()
    }

    /// The gradient of minus a row's log density in the parameters' logarithms. `None` unless it is finite.
    ///
    /// With K the covariance matrix, u the contrast and a = (0, C⁻¹e) for the neighbours' residuals e, the kriging
    /// variance moves by uᵀ dK u, the mean by aᵀ dK u, and eᵀC⁻¹e by −aᵀ dK a.
    fn gradient(&self, parameters: &Parameters, neighbourhood: &[usize]) -> Option<Vec<f64>> {
        let Parameters { covariance, spread } = parameters;
        let kriging = self.kriging(parameters, neighbourhood)?;
        let residuals = self.holdout.residuals(neighbourhood);
        let u = &kriging.contrast;
        let count = (u.len() - 1) as f64;
        let padded = |values: &[f64]| [&[0.0], &kriging.solve(values)[..]].concat();
        let a = padded(&residuals.means[1..]);
        let mean_square = dot(&a, &residuals.means) / count;
        let factor = spread.factor(mean_square);
        let own = kriging.variance + covariance.nugget;
        let deep = residuals.combined(u);
        let loss = spread.loss(dot(u, &residuals.means), dot(&deep, &deep) + factor * own);

        let of_weight = |row: usize| {
            -loss.of_error * residuals.means[row] - 2.0 * loss.of_variance * dot(residuals.deviations(row), &deep)
        };
        let mut left = padded(&(1..u.len()).map(of_weight).collect::<Vec<_>>());
        add_scaled(&mut left, loss.of_variance * factor, u);
        let of_factor = loss.of_variance * own;
        let of_squares = of_factor * spread.local / count;
        let mut gradient = vec![0.0; SPREAD];
        if let Some(freedom) = spread.freedom {
            gradient = vec![
                of_factor * spread.constant,
                of_factor * spread.local * mean_square,
                loss.of_freedom * (freedom - MIN_FREEDOM),
            ];
        }
        gradient.extend(kriging.gradient(|i, j| left[i] * u[j] - of_squares * a[i] * a[j]));
        gradient.iter().all(|slope| slope.is_finite()).then_some(gradient)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::local::Residuals;
    use crate::testing::{assert_close, rng, rows};

    #[test]
    fn the_gradient_is_that_of_the_left_out_density() {
        let rng = &mut rng(0);
        let data = rows(12, 2, rng);
        let f: Vec<Vec<f64>> = (0..5).map(|_| rows(12, 1, rng).y).collect();
        let training = Training {
            coordinates: &Coordinates { dim: 2, values: data.x.rows(12) },
            holdout: &Holdout::Rows { residuals: Residuals::new(&data.y, &f), left_out: vec![(0.7, 0.9); 12] },
            options: &LocalOptions::DEFAULT,
            scales: Vec::new(),
            known_noise: None,
        };
        let logs = [-0.5, -1.0, 1.0, -2.0, -1.5, -1.0, -2.5, 0.8, 0.2];
        for heavy in [false, true] {
            let loss = |index: usize, step: f64| {
                let mut logs = logs;
                logs[index] += step;
                let row = training.forecasts(&training.parameters(&logs, heavy), &[0]).unwrap().remove(0);
                row.spread.loss(row.error, row.variance).value
            };
            let expected: Vec<f64> =
                (0..logs.len()).map(|index| (loss(index, 1e-5) - loss(index, -1e-5)) / 2e-5).collect();
            let got = training.gradient(&training.parameters(&logs, heavy), &(0..12).collect::<Vec<_>>()).unwrap();
            assert_close("gradient", &got, &expected, 1e-6, 0.0);
        }
    }
}
