//! What is added to the diagonal of a knots × knots Gram matrix. It is part of the model, the same on every device.

use serde::{Deserialize, Serialize};

use crate::linalg::dot;

/// floor + full · s/(1 + s), with s = Σ Aⱼ².
///
/// A smooth node varies by only about √s, and the next layer may magnify that at will. A fixed jitter would blur such
/// a node; this one stays the same small share of its variance.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Jitter {
    pub full: f64,
    /// Keeps the Cholesky factorisation clear of float64's rounding.
    pub floor: f64,
}

impl Jitter {
    pub const USUAL: Self = Self { full: 1e-6, floor: 1e-10 };

    pub fn at(self, bandwidths: &[f64]) -> f64 {
        self.floor + self.full / (1.0 + 1.0 / dot(bandwidths, bandwidths))
    }

    /// The derivatives in the log bandwidths.
    pub fn slopes(self, bandwidths: &[f64]) -> Vec<f64> {
        let spread = 1.0 + dot(bandwidths, bandwidths);
        bandwidths.iter().map(|bandwidth| 2.0 * self.full * (bandwidth / spread).powi(2)).collect()
    }
}
