//! Leave-one-out and the evidence of a model that interpolates, by linearising f in its hidden layers.
//!
//! Without noise, a hidden layer learns each row so well that no importance weights can leave it out. To first order in its
//! values θ, y + Jθ̂ is Gaussian with the covariance C = K + JJᵀ + s²I, which has both in closed form. A hidden v has its own
//! prior in that, and a log bandwidth one of unit variance around its value in the draw. The last node's bandwidths stay as
//! they are, since their slopes hold the responses themselves.

use std::f64::consts::TAU;

use faer::Mat;
use rayon::prelude::*;
use statrs::distribution::{Binomial, Continuous, ContinuousCDF, DiscreteCDF, Normal};

use super::{CENTRAL, LooPrediction, Term, pool};
use crate::compute::cpu::Kernel;
use crate::data::Rows;
use crate::density::{Scheme, Target};
use crate::error::Result;
use crate::linalg::{Cholesky, add_scaled, dot, product, times};
use crate::model::State;
use crate::posterior::unusable_draw;
use crate::sampler::adapt::curvature::DENSE_BANDWIDTHS;
use crate::sampler::adapt::gauss_newton::jacobian;
use crate::stats::mean;

/// The most draws that are linearised.
const DRAWS: usize = 32;
/// How sure the calibrated intervals are to hold their share of rows like the left-out ones.
const CONFIDENCE: f64 = 0.98;
/// The least factor on the variance where there is a hidden layer. Its draws spread less than its linearised posterior does.
const DEEP_INFLATION: f64 = 2.0;

/// One draw, with each row in units of its s.
struct Linearised {
    /// Of C.
    factor: Cholesky,
    /// y + Jθ̂
    responses: Vec<f64>,
    /// Each row's s.
    units: Vec<f64>,
    /// What the bandwidths add to the log evidence.
    log_prior: f64,
}

fn linearised(target: Target, data: &Rows, state: &State) -> Option<Linearised> {
    let model = target.model;
    let priors = model.log_priors(state);
    let (mut bandwidths, mut hidden, mut last) = (Vec::new(), Vec::new(), 0);
    for slot in state.shape.slots() {
        let mut own: Vec<usize> = slot.bandwidths.filter(|_| model.bandwidth_prior(slot.layer).is_some()).collect();
        own.sort_by(|&a, &b| state.values[b].total_cmp(&state.values[a]));
        own.truncate(DENSE_BANDWIDTHS);
        last = own.len();
        bandwidths.extend(own);
        hidden.extend(slot.whitened.filter(|_| slot.layer < state.shape.depth()));
    }
    let (mut all, factored) =
        jacobian(target, Scheme::Collapsed, &data.x, state, &[&hidden[..], &bandwidths].concat())?;
    let (slopes, mut of_last) = all.as_mut().split_at_col_mut(hidden.len() + bandwidths.len() - last);
    let slopes = slopes.as_ref();
    let n = slopes.nrows();
    let inputs = &factored.activations[state.shape.depth()];
    let inputs = inputs.select(&Vec::from_iter(inputs.count() - n..inputs.count()));
    let gram = Kernel::<f64>::new(&inputs.rows(n), &state.bandwidths(&state.shape.last())).gram(&inputs).square();
    let units: Vec<f64> = (0..n).map(|row| (model.tempered_variance(state) / data.weight(row)).sqrt()).collect();
    let covariance =
        product(slopes, slopes.transpose()) + Mat::from_fn(n, n, |i, j| gram[(i, j)] / (units[i] * units[j]));
    let mut responses: Vec<f64> = data.y.iter().zip(&units).map(|(y, unit)| y / unit).collect();
    let values: Vec<f64> = hidden.iter().map(|&index| state.values[index]).collect();
    add_scaled(&mut responses, 1.0, &times(slopes.subcols(0, hidden.len()), &values));
    let factor = Cholesky::new(covariance, 1.0)?;
    factor.solve_lower_in_place(of_last.as_mut());
    let curvature = Cholesky::new(product(of_last.as_ref().transpose(), of_last.as_ref()), 1.0)?;
    // A draw lies half a nat below the mode in each coordinate.
    let log_prior: f64 = bandwidths.iter().map(|&index| priors[index].0 + 0.5 * (TAU.ln() + 1.0)).sum();
    Some(Linearised { factor, responses, units, log_prior: log_prior - curvature.half_log_determinant() })
}

/// Evenly spaced ones of the `states`.
fn some(target: Target, data: &Rows, states: &[&State]) -> Result<Vec<Linearised>> {
    let count = states.len().min(DRAWS);
    let draw = |index: usize| linearised(target, data, states[index * states.len() / count]);
    Some((0..count).into_par_iter().filter_map(draw).collect::<Vec<_>>())
        .filter(|all| !all.is_empty())
        .ok_or_else(unusable_draw)
}

/// Laplace's approximation to the log evidence, up to a constant of the table, as a mean over the `states`.
pub fn log_evidence(target: Target, data: &Rows, states: &[&State]) -> Result<f64> {
    let of_draw = |Linearised { factor, responses, units, log_prior }: &Linearised| {
        let whitened = factor.solve_lower(responses);
        log_prior
            - 0.5 * dot(&whitened, &whitened)
            - factor.half_log_determinant()
            - units.iter().map(|unit| unit.ln()).sum::<f64>()
    };
    Ok(mean(&some(target, data, states)?.iter().map(of_draw).collect::<Vec<_>>()))
}

pub fn leave_one_out(target: Target, data: &Rows, states: &[&State]) -> Result<Vec<LooPrediction>> {
    let of_draw = |Linearised { factor, responses, units, .. }: &Linearised| -> Vec<Term> {
        let weights = factor.solve_upper(&factor.solve_lower(responses));
        let inverse = factor.inverse_lower();
        let term = |row: usize| {
            let precision = inverse.col(row).squared_norm_l2();
            let variance = units[row].powi(2) / precision;
            let error = units[row] * weights[row] / precision;
            Term {
                log_weight: 0.5 * (variance.ln() + error * error / variance),
                error,
                variance,
                f_variance: variance,
                nystrom: 0.0,
                jitter: 0.0,
            }
        };
        (0..units.len()).map(term).collect()
    };
    let draws: Vec<Vec<Term>> = some(target, data, states)?.par_iter().map(of_draw).collect();
    let row = |row: usize| LooPrediction {
        reliable: true,
        ..pool(data.y[row], &draws.iter().map(|draw| &draw[row]).collect::<Vec<_>>())
    };
    Ok((0..draws[0].len()).map(row).collect())
}

/// Widens the left-out `rows`' laws, and returns the factor on their variances. It is the least under which their scores have a
/// mean square of at most 1 (Bachoc, 2013), and their 95% intervals are tolerance intervals (Wilks, 1941). The scores are first
/// raised for the `fitted` values that have seen every row, as in generalised cross-validation.
pub fn calibrate(rows: &mut [LooPrediction], fitted: usize, is_deep: bool) -> f64 {
    let normal = Normal::standard();
    let n = rows.len();
    let kept = 1.0 - fitted.min(n / 2) as f64 / n as f64;
    let mut squares: Vec<f64> = rows.iter().map(|row| (row.score / kept).powi(2)).collect();
    squares.sort_by(f64::total_cmp);
    let within = Binomial::new(CENTRAL.end() - CENTRAL.start(), n as u64);
    let rank =
        (0..n).find(|&rank| within.as_ref().is_ok_and(|law| law.cdf(rank as u64) >= CONFIDENCE)).unwrap_or(n - 1);
    let least = if is_deep { DEEP_INFLATION } else { 1.0 };
    let factor = (squares[rank] / normal.inverse_cdf(*CENTRAL.end()).powi(2)).max(mean(&squares)).max(least);
    for row in rows {
        row.sd *= factor.sqrt();
        row.score = row.error / row.sd;
        row.pit = normal.cdf(row.score);
        row.covered = CENTRAL.contains(&row.pit);
        row.log_density = normal.ln_pdf(row.score) - row.sd.ln();
    }
    factor
}
