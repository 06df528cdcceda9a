//! The size and the tails of the errors around a kriging prediction.

use std::f64::consts::PI;

use rand_distr::{ChiSquared, Distribution};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::function::gamma::{digamma, ln_gamma};

use crate::random::Stream;

/// The least degrees of freedom. Nearer to 2, the standard deviation would say little about a typical error.
pub const MIN_FREEDOM: f64 = 2.5;

/// The local scale and Student-t errors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// The variances of r and of the noise are multiplied by `constant` + `local` · the mean square of the neighbours'
    /// whitened residuals.
    pub constant: f64,
    pub local: f64,
    /// The errors' degrees of freedom. They are Gaussian if `None`.
    pub freedom: Option<f64>,
}

/// Minus a log density, and its derivatives.
pub struct Loss {
    pub value: f64,
    pub of_error: f64,
    pub of_variance: f64,
    pub of_freedom: f64,
}

impl Spread {
    pub const GAUSSIAN: Self = Self { constant: 1.0, local: 0.0, freedom: None };

    pub fn factor(self, mean_square: f64) -> f64 {
        self.constant + self.local * mean_square
    }

    /// The errors' law at a variance of 1, unless that is Gaussian.
    fn student(self) -> Option<StudentsT> {
        self.freedom.and_then(|freedom| StudentsT::new(0.0, (1.0 - 2.0 / freedom).sqrt(), freedom).ok())
    }

    /// The probability of an error below so many standard deviations.
    pub fn cdf(self, score: f64) -> f64 {
        self.student().map_or_else(|| Normal::standard().cdf(score), |law| law.cdf(score))
    }

    /// The reverse of [`Self::cdf`].
    pub fn quantile(self, probability: f64) -> f64 {
        self.student().map_or_else(|| Normal::standard().inverse_cdf(probability), |law| law.inverse_cdf(probability))
    }

    /// A random factor that turns Gaussian errors into these.
    pub fn draw_scale(self, rng: &mut Stream) -> f64 {
        let scale = |freedom: f64| Some(((freedom - 2.0) / ChiSquared::new(freedom).ok()?.sample(rng)).sqrt());
        self.freedom.and_then(scale).unwrap_or(1.0)
    }

    /// The loss of an error that should have this variance.
    pub fn loss(self, error: f64, variance: f64) -> Loss {
        let square = error * error / variance;
        let Some(freedom) = self.freedom else {
            return Loss {
                value: 0.5 * (square + (2.0 * PI * variance).ln()),
                of_error: error / variance,
                of_variance: 0.5 * (1.0 - square) / variance,
                of_freedom: 0.0,
            };
        };
        let half = (freedom + 1.0) / 2.0;
        let log = (square / (freedom - 2.0)).ln_1p();
        let weight = (freedom + 1.0) / (freedom - 2.0 + square);
        Loss {
            value: half * log + 0.5 * (PI * (freedom - 2.0) * variance).ln() + ln_gamma(half - 0.5) - ln_gamma(half),
            of_error: weight * error / variance,
            of_variance: 0.5 * (1.0 - weight * square) / variance,
            of_freedom: 0.5 * (log + (1.0 - weight * square) / (freedom - 2.0) + digamma(half - 0.5) - digamma(half)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::normal;
    use crate::stats::{mean, variance};
    use crate::testing::rng;

    #[test]
    fn the_closed_forms_match_draws() {
        for freedom in [None, Some(3.0), Some(9.0)] {
            let spread = Spread { freedom, ..Spread::GAUSSIAN };
            let rng = &mut rng(0);
            let draws: Vec<f64> = (0..100_000).map(|_| spread.draw_scale(rng) * normal(rng)).collect();
            let check = |value: &dyn Fn(&[f64]) -> f64, expected: f64| {
                let values: Vec<f64> = draws.chunks(2).map(value).collect();
                let error = (variance(&values) / values.len() as f64).sqrt();
                assert!(
                    (mean(&values) - expected).abs() < 4.0 * error,
                    "{freedom:?}: {} for {expected}",
                    mean(&values)
                );
            };
            check(&|pair| f64::from(u8::from(pair[0] < -1.5)), spread.cdf(-1.5));
            assert!((spread.quantile(spread.cdf(-1.5)) + 1.5).abs() < 1e-8);
            let density = (spread.cdf(0.701) - spread.cdf(0.699)) / 0.002 / 3.0;
            assert!((spread.loss(2.1, 9.0).value + density.ln()).abs() < 1e-5);
        }
    }
}
