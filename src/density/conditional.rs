//! The last node's v given everything else, were there no clip on it: N(μ, P⁻¹).

use faer::{Mat, MatRef};
use rand::Rng;

use crate::compute::{Cotangent, Sums};
use crate::linalg::{Cholesky, add_scaled, by_columns, dot, product, times};
use crate::model::normal;

/// P = I + ΦᵀΦ/s² and μ = P⁻¹Φᵀy/s².
///
/// In a move the sums come from float32, so this is only nearly the conditional. It then serves as a proposal whose
/// density enters the accept step, which makes its rounding harmless.
pub struct Conditional {
    pub precision: Cholesky,
    pub mean: Vec<f64>,
}

/// The collapsed likelihood's derivatives that need no pass over the rows.
pub struct Direct {
    /// The derivative in k(Z, Z).
    pub gram: Mat<f64>,
    /// m − tr P⁻¹, the number of the last node's parameters that the data determine.
    pub effective_parameters: f64,
}

impl Conditional {
    /// `variance` is s². `None` if rounding has left P indefinite, as it can with very little noise.
    pub fn new(sums: &Sums, variance: f64) -> Option<Self> {
        Self::with_diagonal(sums, variance, 1.0)
    }

    /// As `new`, with a larger diagonal if P needs that. It still gives a valid proposal.
    pub fn for_proposal(sums: &Sums, variance: f64) -> Option<Self> {
        [1.0, 1.0 + 1e-6, 1.0 + 1e-4].into_iter().find_map(|diagonal| Self::with_diagonal(sums, variance, diagonal))
    }

    fn with_diagonal(sums: &Sums, variance: f64, diagonal: f64) -> Option<Self> {
        let fill = |l: usize, column: &mut [f64]| {
            add_scaled(column, 1.0 / variance, sums.cross.col_as_slice(l));
            column[l] *= diagonal;
        };
        let precision = Cholesky::new(by_columns(sums.response.len(), fill), 1.0)?;
        let response: Vec<f64> = sums.response.iter().map(|value| value / variance).collect();
        let mean = precision.solve_upper(&precision.solve_lower(&response));
        mean.iter().all(|value| value.is_finite()).then_some(Self { precision, mean })
    }

    pub fn draw(&self, rng: &mut impl Rng) -> Vec<f64> {
        let noise: Vec<f64> = self.mean.iter().map(|_| normal(rng)).collect();
        self.at_scores(&noise)
    }

    /// v from its standard normal scores.
    pub fn at_scores(&self, scores: &[f64]) -> Vec<f64> {
        let mut whitened = self.precision.solve_upper(scores);
        add_scaled(&mut whitened, 1.0, &self.mean);
        whitened
    }

    /// The inverse of `at_scores`.
    pub fn scores(&self, whitened: &[f64]) -> Vec<f64> {
        let mut gap = whitened.to_vec();
        add_scaled(&mut gap, -1.0, &self.mean);
        times(self.precision.lower().transpose(), &gap)
    }

    /// The log density of v, up to a constant.
    pub fn log_density(&self, whitened: &[f64]) -> f64 {
        let scores = self.scores(whitened);
        self.precision.half_log_determinant() - 0.5 * dot(&scores, &scores)
    }

    /// The collapsed log likelihood, less that of f = 0.
    pub fn log_evidence(&self) -> f64 {
        -self.log_density(&vec![0.0; self.mean.len()])
    }

    /// m − tr P⁻¹, the number of the last node's parameters that the data determine.
    pub fn effective_parameters(&self) -> f64 {
        self.mean.len() as f64 - self.precision.inverse_lower().squared_norm_l2()
    }

    /// With w = L⁻ᵀμ, the collapsed likelihood has the derivative ((y − Φμ) wᵀ − Φ P⁻¹L⁻¹)/s² in k(H, Z),
    /// and −½ (w wᵀ + L⁻ᵀ(P⁻¹ − I)L⁻¹) in k(Z, Z).
    pub fn derivatives(&self, whitener: MatRef<f64>) -> (Cotangent, Direct) {
        let m = self.mean.len();
        let root = self.precision.inverse_lower();
        let covariance = product(root.transpose(), root.as_ref());
        let spread = product(whitener.transpose(), covariance.as_ref());
        let weights = times(whitener.transpose(), &self.mean);
        let mut gram = product((&spread - whitener.transpose()).as_ref(), whitener);
        for l in 0..m {
            for (entry, weight) in gram.col_as_slice_mut(l).iter_mut().zip(&weights) {
                *entry = -0.5 * (*entry + weight * weights[l]);
            }
        }
        let effective_parameters = (0..m).map(|k| 1.0 - covariance[(k, k)]).sum();
        (Cotangent { mean: self.mean.clone(), weights, spread }, Direct { gram, effective_parameters })
    }
}
