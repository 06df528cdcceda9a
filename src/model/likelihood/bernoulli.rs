//! Yes or no, with the log odds η.

use super::family::{Constants, Facts, Support, Terms};

pub const FACTS: Facts = Facts { support: Support::Binary, description: "Bernoulli", constants: None };

/// log(1 + eˣ), and the probabilities of an event and of none at the log odds x.
#[inline]
pub fn logistic(x: f64) -> [f64; 3] {
    let small = (-x.abs()).exp();
    let [likelier, other] = [1.0, small].map(|odds| odds / (1.0 + small));
    if x > 0.0 { [x + small.ln_1p(), likelier, other] } else { [small.ln_1p(), other, likelier] }
}

/// w (yη − log(1 + e^η))
#[inline]
pub fn terms(y: f64, predictor: f64, weight: f64, _: Constants) -> Terms {
    let [softplus, event, none] = logistic(predictor);
    Terms { value: y * predictor - softplus, slope: y - event, curvature: event * none, parameter: 0.0 }.times(weight)
}

pub fn normaliser(_: f64, _: Constants) -> [f64; 2] {
    [0.0; 2]
}

pub fn moments(predictor: f64, _: Constants) -> [f64; 2] {
    let [_, event, none] = logistic(predictor);
    [event, event * none]
}

pub fn cdf(y: f64, predictor: f64, _: Constants) -> f64 {
    if y < 1.0 { logistic(predictor)[2] } else { 1.0 }
}
