//! Poisson counts, of mean e^η.

use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::gamma::{checked_gamma_ur, ln_gamma};

use super::family::{Constants, Facts, Support, Terms};

pub const FACTS: Facts = Facts { support: Support::Counts, description: "Poisson counts", constants: None };

/// Past this, the series for the incomplete gamma and beta functions are slow, and counts are nearly Gaussian.
pub const LARGE: f64 = 1e4;

/// w (yη − e^η)
#[inline]
pub fn terms(y: f64, predictor: f64, weight: f64, _: Constants) -> Terms {
    let mean = predictor.exp();
    Terms { value: y * predictor - mean, slope: y - mean, curvature: mean, parameter: 0.0 }.times(weight)
}

pub fn normaliser(y: f64, _: Constants) -> [f64; 2] {
    [-ln_gamma(y + 1.0), 0.0]
}

pub fn moments(predictor: f64, _: Constants) -> [f64; 2] {
    [predictor.exp(); 2]
}

pub fn cdf(y: f64, predictor: f64, constants: Constants) -> f64 {
    match predictor.exp() {
        LARGE.. => rounded_gaussian_cdf(y, moments(predictor, constants)),
        mean => checked_gamma_ur(y + 1.0, mean).unwrap_or(1.0),
    }
}

pub fn rounded_gaussian_cdf(y: f64, [mean, variance]: [f64; 2]) -> f64 {
    Normal::standard().cdf((y + 0.5 - mean) / variance.sqrt())
}
