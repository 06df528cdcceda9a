//! Counts of mean μ = e^η and variance μ + μ²/k. The parameter is log c, for the dispersion c, and 1/k = c² + 1e-6.

use statrs::function::beta::checked_beta_reg;
use statrs::function::gamma::{checked_gamma_lr, digamma, ln_gamma};

use super::bernoulli::logistic;
use super::family::{Constants, Facts, Support, Terms};
use super::poisson::{LARGE, rounded_gaussian_cdf};

pub const FACTS: Facts =
    Facts { support: Support::Counts, description: "negative binomial counts", constants: Some(constants) };

/// With a larger k, rounding would swamp the difference of the log gamma functions.
const MAX_SIZE: f64 = 1e6;

/// k, log k, and the derivative of that in the parameter.
fn constants(parameter: f64) -> Constants {
    let square = (2.0 * parameter).exp();
    let size = 1.0 / (square + 1.0 / MAX_SIZE);
    [size, size.ln(), -2.0 * square * size]
}

/// w (yx − (y + k) log(1 + eˣ)), with x = log(μ/k).
#[inline]
pub fn terms(y: f64, predictor: f64, weight: f64, [size, log_size, change]: Constants) -> Terms {
    let x = predictor - log_size;
    let [softplus, event, none] = logistic(x);
    let slope = y * none - size * event;
    let parameter = -change * (slope + size * softplus);
    Terms { value: y * x - (y + size) * softplus, slope, curvature: (y + size) * event * none, parameter }.times(weight)
}

pub fn normaliser(y: f64, [size, _, change]: Constants) -> [f64; 2] {
    [ln_gamma(y + size) - ln_gamma(size) - ln_gamma(y + 1.0), change * size * (digamma(y + size) - digamma(size))]
}

pub fn moments(predictor: f64, [size, ..]: Constants) -> [f64; 2] {
    let mean = predictor.exp();
    [mean, mean + mean * mean / size]
}

pub fn cdf(y: f64, predictor: f64, constants @ [size, log_size, _]: Constants) -> f64 {
    if size.min(y) > LARGE {
        return rounded_gaussian_cdf(y, moments(predictor, constants));
    }
    if y > LARGE * size.max(1.0) {
        // The count is then its Gamma-distributed rate, nearly.
        return checked_gamma_lr(size, (y + 0.5) * (log_size - predictor).exp()).unwrap_or(1.0);
    }
    checked_beta_reg(size, y + 1.0, logistic(predictor - log_size)[2]).unwrap_or(f64::NAN)
}
