//! Priors of the bandwidths, on the log scale that the sampler moves in.

use rand::Rng;
use rand_distr::{Distribution, Exp1, StandardNormal};
use serde::{Deserialize, Serialize};

use super::horseshoe;

/// The prior of every bandwidth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Prior {
    /// τ · |Cauchy| · |Normal|: a pole at zero switches inputs off, and a heavy tail adapts to roughness.
    #[default]
    Horseshoe,
    /// Exponential with mean τ.
    Exponential,
    /// No prior, for the shallow model: n^(1/(2β + d*)) on the d* inputs known to be active, and 1/√n on the others.
    Oracle,
}

/// The oracle's bandwidths for a function of smoothness β in the inputs marked `active`.
pub fn oracle_bandwidths(rows: usize, active: &[bool], smoothness: f64) -> Vec<f64> {
    let count = active.iter().filter(|&&active| active).count() as f64;
    let power = |&active: &bool| if active { 1.0 / (2.0 * smoothness + count) } else { -0.5 };
    active.iter().map(|active| (rows as f64).powf(power(active))).collect()
}

/// A bandwidth prior with its scale τ.
#[derive(Clone, Copy, Debug)]
pub enum BandwidthPrior {
    Horseshoe(f64),
    Exponential(f64),
}

impl BandwidthPrior {
    /// The log density of t = log A, and its derivative in t.
    pub fn log_density(self, t: f64) -> (f64, f64) {
        match self {
            Self::Horseshoe(tau) => horseshoe::log_density(t - tau.ln()),
            Self::Exponential(tau) => {
                let t = t - tau.ln();
                (t - t.exp(), 1.0 - t.exp())
            }
        }
    }

    /// A draw of log A.
    pub fn draw(self, rng: &mut impl Rng) -> f64 {
        let (tau, unit): (f64, f64) = match self {
            Self::Horseshoe(tau) => (tau, half_cauchy(rng) * normal(rng).abs()),
            Self::Exponential(tau) => (tau, Exp1.sample(rng)),
        };
        tau.ln() + unit.ln()
    }
}

pub fn normal(rng: &mut impl Rng) -> f64 {
    StandardNormal.sample(rng)
}

pub fn half_cauchy(rng: &mut impl Rng) -> f64 {
    (normal(rng) / normal(rng)).abs()
}
