//! Student-t noise around f, of scale σ/√w. The parameter is log σ.

use super::family::{Constants, Facts, Support, Terms};

pub const FACTS: Facts = Facts { support: Support::Real, description: "Student-t noise", constants: Some(constants) };

/// ν, as Lange, Little and Taylor (1989) suggest. `normaliser` and `cdf` are the closed forms for it.
const FREEDOM: f64 = 4.0;
/// In the tails the curvature is negative. This takes its place, in units of w/σ².
const MIN_CURVATURE: f64 = 0.02;

/// 1/σ², log σ and ν.
fn constants(parameter: f64) -> Constants {
    [(-2.0 * parameter).exp(), parameter, FREEDOM]
}

/// −(ν + 1)/2 · log(1 + w r²/νσ²), for the residual r.
#[inline]
pub fn terms(y: f64, f: f64, weight: f64, [precision, ..]: Constants) -> Terms {
    let residual = y - f;
    let precision = weight * precision;
    let square = precision * residual * residual;
    let share = (FREEDOM + 1.0) / (FREEDOM + square);
    Terms {
        value: -0.5 * (FREEDOM + 1.0) * (square / FREEDOM).ln_1p(),
        slope: share * precision * residual,
        curvature: precision * (share * (FREEDOM - square) / (FREEDOM + square)).max(MIN_CURVATURE),
        parameter: share * square,
    }
}

pub fn normaliser(_: f64, [_, log_scale, _]: Constants) -> [f64; 2] {
    [0.375f64.ln() - log_scale, -1.0]
}

pub fn moments(f: f64, [precision, ..]: Constants) -> [f64; 2] {
    [f, FREEDOM / (FREEDOM - 2.0) / precision]
}

pub fn cdf(y: f64, f: f64, [precision, ..]: Constants) -> f64 {
    let sine = (y - f) / (y - f).hypot((FREEDOM / precision).sqrt());
    0.5 + 0.25 * sine * (3.0 - sine * sine)
}
