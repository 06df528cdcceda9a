//! Expected improvement, in logarithms (Ament and others, 2023), averaged over the draws.
//!
//! Each draw improves on its own best f at the training rows, which allows for noise (Letham and others, 2019). It also draws its
//! own f at the rows that will be run, and is conditioned on that.

use std::f64::consts::{SQRT_2, TAU};

use rayon::prelude::*;
use statrs::function::erf::erfc;

use super::variance::factor;
use crate::error::Result;
use crate::linalg::{Cholesky, dot, times};
use crate::model::normal;
use crate::posterior::Gaussian;
use crate::random::{Purpose, stream};
use crate::stats::{log_mean_exp, mean, variance};

/// The share of the variance between the draws that is moved within each, as in a kernel density estimate (Liu and West, 2001).
/// With noise, draws alone would put no improvement at all beyond the best of them. Near a row that will be run, only the variance of
/// the difference from that row counts, or a batch would take the same row again and again.
const SMOOTHING: f64 = 0.1;

pub struct Improvement {
    /// 1 for a maximum, and −1 for a minimum.
    sign: f64,
    draws: Vec<Fantasy>,
}

/// One draw at the rows that will be run.
struct Fantasy {
    taken: Gaussian,
    factor: Cholesky,
    /// The standard scores of its f there.
    scores: Vec<f64>,
    /// The most that the sign times f is, there and at the training rows.
    best: f64,
    /// The sign times f at each of those rows, less that.
    gains: Vec<f64>,
}

/// log E max(0, z + ε) for a standard normal ε.
fn log_improvement(z: f64) -> f64 {
    const ASYMPTOTIC: f64 = -20.0;
    let log_density = -0.5 * (z * z + TAU.ln());
    if z > ASYMPTOTIC {
        (log_density.exp() + z * erfc(-z / SQRT_2) / 2.0).ln()
    } else {
        log_density - 2.0 * (-z).ln() + (-3.0 / (z * z)).ln_1p()
    }
}

impl Improvement {
    /// Of the `taken` rows and then the `trained` ones, only the `eligible` are to be improved on. Without any, the worst of all is.
    pub fn new(sign: f64, trained: &[Gaussian], taken: Vec<Gaussian>, eligible: &[bool], seed: u64) -> Result<Self> {
        let fantasy = |(draw, (trained, taken)): (usize, (&Gaussian, Gaussian))| {
            let factor = factor(taken.covariance(&taken), 0.0)?;
            // Draws come in antithetic pairs.
            let rng = &mut stream(seed, Purpose::Fantasies, draw / 2);
            let scores: Vec<f64> =
                taken.means.iter().map(|_| if draw % 2 == 0 { normal(rng) } else { -normal(rng) }).collect();
            let f =
                times(factor.lower(), &scores).into_iter().zip(&taken.means).map(|(residual, mean)| mean + residual);
            let gains = f.chain(trained.means.iter().copied()).map(|f| sign * f);
            let worst = gains.clone().fold(f64::INFINITY, f64::min);
            let best = gains.clone().zip(eligible).filter(|own| *own.1).fold(worst, |best, (gain, _)| best.max(gain));
            let gains = gains.take(scores.len()).map(|gain| gain - best).collect();
            Ok(Fantasy { taken, factor, scores, best, gains })
        };
        Ok(Self { sign, draws: trained.iter().zip(taken).enumerate().map(fantasy).collect::<Result<_>>()? })
    }

    pub fn logs(&self, at: &[Gaussian]) -> Vec<f64> {
        let of_draw = |(fantasy, at): (&Fantasy, &Gaussian)| -> Vec<[f64; 2]> {
            let mut loadings = fantasy.taken.covariance(at);
            fantasy.factor.solve_lower_in_place(loadings.as_mut());
            let point = |i: usize| {
                let own = loadings.col_as_slice(i);
                [
                    self.sign * (at.means[i] + dot(own, &fantasy.scores)) - fantasy.best,
                    (at.variances[i] - dot(own, own)).max(0.0),
                ]
            };
            (0..at.means.len()).map(point).collect()
        };
        let draws: Vec<_> = self.draws.par_iter().zip(at).map(of_draw).collect();
        let point = |i: usize| {
            let gains: Vec<f64> = draws.iter().map(|draw| draw[i][0]).collect();
            let (centre, spread) = (mean(&gains), variance(&gains));
            let apart = |row: usize| {
                variance(&Vec::from_iter(gains.iter().zip(&self.draws).map(|(own, draw)| own - draw.gains[row])))
            };
            let moved = SMOOTHING * (0..self.draws[0].gains.len()).map(apart).fold(spread, f64::min);
            let kept = (1.0 - moved / spread.max(f64::MIN_POSITIVE)).sqrt();
            let log = |draw: &Vec<[f64; 2]>| {
                let sd = (draw[i][1] + moved).sqrt().max(f64::EPSILON);
                sd.ln() + log_improvement((centre + kept * (draw[i][0] - centre)) / sd)
            };
            log_mean_exp(&draws.iter().map(log).collect::<Vec<_>>())
        };
        (0..at[0].means.len()).into_par_iter().map(point).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logarithm_is_that_of_the_integral_also_far_in_the_tail() {
        for z in [3.0, 0.0, -2.0, -10.0, -19.9, -20.1, -60.0f64] {
            // ∫ u φ(u − z) du over u > 0, with φ(z) taken out.
            let integral: f64 = (0..200_000)
                .map(|step| (f64::from(step) + 0.5) * 5e-5)
                .map(|u| 5e-5 * u * (u * z - 0.5 * u * u).exp())
                .sum();
            let expected = integral.ln() - 0.5 * (z * z + TAU.ln());
            assert!((log_improvement(z) - expected).abs() < 1e-3, "{z}");
        }
    }
}
