//! Fits a smooth function to the size of the left-out rows' errors.
//!
//! A pilot on their logarithms finds the inputs and the bandwidths. Fisher scoring then fits the logarithm of the variance
//! as a Gaussian process, and Laplace's approximation to the evidence picks its amplitude and a common factor of the bandwidths.
//!
//! The variance keeps to the range that it has on those rows, and that range is bounded. Rows without any noise, as at
//! a floor of 0, would otherwise pin f so tightly that no chain could move.

use std::sync::Arc;

use faer::Mat;

use crate::data::{Points, Rows, VaryingNoise};
use crate::error::Result;
use crate::knots::farthest_points;
use crate::linalg::{Cholesky, add_scaled, dot, product, times};
use crate::model::{ACTIVE_BANDWIDTH, Likelihood, Model, Prior};
use crate::search::Context;
use crate::search::pilot::Pilot;
use crate::stats::{mean, quantile, variance};

const KNOTS: usize = 32;
const MAX_INPUTS: usize = 8;
/// The prior standard deviations of the log variance that are tried, and the factors of the pilot's bandwidths.
const AMPLITUDES: [f64; 4] = [0.5, 1.0, 2.0, 4.0];
const FACTORS: [f64; 3] = [0.5, 1.0, 2.0];
/// The pilot sees log(error² + this share of their median), over `PILOT_UNIT`.
const FLOOR_SHARE: f64 = 0.05;
const PILOT_UNIT: f64 = 8.0;
/// The errors count as Student-t with these degrees of freedom, so that no single one raises the variance around it.
const FREEDOM: f64 = 10.0;
/// The largest ratio between two rows' variances. Where the response has no noise in some part, as at a floor of 0, the variance
/// would fall without end. Those rows would then pin f so tightly that no chain could move.
const MAX_RATIO: f64 = 1e4;
const STEPS: usize = 20;
const JITTER: f64 = 1e-6;
/// The prior variance of the constant, beside the rest's.
const LEVEL_VARIANCE: f64 = 100.0;

pub fn varying_noise(context: Context, x: &Points, errors: &[f64]) -> Result<VaryingNoise> {
    let mut squares: Vec<f64> = errors.iter().map(|error| error * error).collect();
    let median = quantile(&mut squares.clone(), 0.5).max(1e-6 * mean(&squares)).max(f64::MIN_POSITIVE);
    squares.iter_mut().for_each(|square| *square /= median);
    let logs: Vec<f64> = squares.iter().map(|square| (square + FLOOR_SHARE).ln() / PILOT_UNIT).collect();
    let model = Model {
        likelihood: Likelihood::Gaussian { known_sd: None },
        prior: Prior::Horseshoe,
        oracle: Vec::new(),
        ..context.space.model.clone()
    };
    let in_time = || !context.clock.stopped();
    let pilot = Pilot::fit(&model, &Arc::new(Rows::new(x.clone(), logs)), context, in_time)?;
    let mut inputs: Vec<(usize, f64)> = pilot.bandwidths.iter().copied().enumerate().collect();
    // A constant input's bandwidth is a draw from its prior.
    inputs.iter_mut().filter(|input| variance(&x.column(input.0)) == 0.0).for_each(|input| input.1 = 0.0);
    inputs.sort_by(|a, b| b.1.total_cmp(&a.1));
    inputs.truncate(inputs.partition_point(|input| input.1 > ACTIVE_BANDWIDTH).clamp(1, MAX_INPUTS));
    let own = Points::from_fn(x.count(), inputs.len(), |i, j| x.at(i, inputs[j].0));
    let knots = farthest_points(&own, &inputs.iter().map(|input| input.1).collect::<Vec<_>>(), KNOTS);
    let flat = VaryingNoise { inputs, knots, weights: Vec::new(), level: 0.0, bounds: [0.0; 2], mean: 1.0 };
    let fits = FACTORS.into_iter().flat_map(|factor| {
        let inputs = flat.inputs.iter().map(|&(j, bandwidth)| (j, factor * bandwidth)).collect();
        let noise = VaryingNoise { inputs, ..flat.clone() };
        AMPLITUDES.map(|amplitude| fit(noise.clone(), x, &squares, amplitude))
    });
    let best = fits.flatten().max_by(|a, b| a.1.total_cmp(&b.1));
    Ok(best.map_or(flat, |(noise, _)| noise))
}

/// The weights for given inputs and knots, and the log evidence. The rows' mean precision is then 1.
fn fit(noise: VaryingNoise, x: &Points, squares: &[f64], amplitude: f64) -> Option<(VaryingNoise, f64)> {
    let n = squares.len();
    let d = noise.inputs.len();
    let m = noise.knots.len() / d;
    let gram = |points: &Points| {
        let rows: Vec<Vec<f64>> = (0..points.count()).map(|i| noise.kernels(points, i).collect()).collect();
        Mat::from_fn(m, rows.len(), |k, i| rows[i][k])
    };
    let at_knots =
        |k: usize, j: usize| noise.inputs.iter().position(|input| input.0 == j).map_or(0.0, |j| noise.knots[k * d + j]);
    let factor = Cholesky::new(gram(&Points::from_fn(m, x.dim(), at_knots)), JITTER)?;
    let mut whitened = gram(x);
    factor.solve_lower_in_place(whitened.as_mut());
    let features =
        Mat::from_fn(n, m + 1, |i, k| if k < m { amplitude * whitened[(k, i)] } else { LEVEL_VARIANCE.sqrt() });
    let information = 0.5 * FREEDOM / (FREEDOM + 3.0);
    let precision = Cholesky::new(product(features.transpose(), features.as_ref()) * faer::Scale(information), 1.0)?;
    let mut v = vec![0.0; m + 1];
    let mut logs = vec![0.0f64; n];
    for _ in 0..STEPS {
        let slope =
            |(square, log): (&f64, &f64)| 0.5 * ((FREEDOM + 1.0) * square / (FREEDOM * log.exp() + square) - 1.0);
        let mut gradient = times(features.transpose(), &squares.iter().zip(&logs).map(slope).collect::<Vec<_>>());
        add_scaled(&mut gradient, -1.0, &v);
        add_scaled(&mut v, 1.0, &precision.solve_upper(&precision.solve_lower(&gradient)));
        logs = times(features.as_ref(), &v);
    }
    let density =
        |(square, log): (&f64, &f64)| -0.5 * (log + (FREEDOM + 1.0) * (square / (FREEDOM * log.exp())).ln_1p());
    let evidence =
        squares.iter().zip(&logs).map(density).sum::<f64>() - 0.5 * dot(&v, &v) - precision.half_log_determinant();
    let [_, largest] = super::range_of(logs.iter().copied());
    logs.iter_mut().for_each(|log| *log = log.max(largest - MAX_RATIO.ln()));
    let average = |sign: f64| mean(&logs.iter().map(|log| (sign * log).exp()).collect::<Vec<_>>());
    let shift = average(-1.0).ln();
    let fitted = VaryingNoise {
        weights: factor.solve_upper(&v[..m]).into_iter().map(|weight| amplitude * weight).collect(),
        level: LEVEL_VARIANCE.sqrt() * v[m] + shift,
        bounds: super::range_of(logs.iter().map(|log| log + shift)),
        mean: average(1.0) * average(-1.0),
        ..noise
    };
    (evidence.is_finite() && fitted.mean.is_finite()).then_some((fitted, evidence))
}
