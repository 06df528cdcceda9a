//! Priors of the bandwidths and of the noise, on the log scale that the sampler moves in.

use rand::Rng;
use rand_distr::{Distribution, Exp1, StandardNormal};
use serde::{Deserialize, Serialize};

use super::horseshoe;

/// The prior of every bandwidth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Prior {
    /// τ · |Cauchy| · |Normal|: a pole at zero freezes inputs, and a heavy tail adapts to roughness.
    #[default]
    Horseshoe,
    /// Exponential with mean τ.
    Exponential,
}

/// A bandwidth prior with its scale.
#[derive(Clone, Copy, Debug)]
pub struct Scaled {
    pub prior: Prior,
    pub tau: f64,
}

impl Scaled {
    /// The log density of t = log A, and its derivative in t.
    pub fn log_density(self, t: f64) -> (f64, f64) {
        let t = t - self.tau.ln();
        match self.prior {
            Prior::Horseshoe => horseshoe::log_density(t),
            Prior::Exponential => (t - t.exp(), 1.0 - t.exp()),
        }
    }

    /// A draw of log A.
    pub fn draw(self, rng: &mut impl Rng) -> f64 {
        let unit: f64 = match self.prior {
            Prior::Horseshoe => half_cauchy(rng) * normal(rng).abs(),
            Prior::Exponential => Exp1.sample(rng),
        };
        self.tau.ln() + unit.ln()
    }
}

/// The log density of t = log σ for a half-Cauchy(0, 1) σ, up to a constant, and its derivative in t.
pub fn noise_log_density(t: f64) -> (f64, f64) {
    (-t.abs() - (-2.0 * t.abs()).exp().ln_1p(), -t.tanh())
}

pub fn normal(rng: &mut impl Rng) -> f64 {
    StandardNormal.sample(rng)
}

pub fn half_cauchy(rng: &mut impl Rng) -> f64 {
    (normal(rng) / normal(rng)).abs()
}
