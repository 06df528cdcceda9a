//! A partially non-centred parameterisation, in which a hidden node's function stays put while its bandwidths move.
//!
//! The data pin down g = B·W, a node of the last hidden layer times the last node's bandwidth on it. At the knots
//! g = C v with C = B·L, so at a fixed v every change in a bandwidth moves g, and the posterior is a thin curved ridge.
//! A site, as in expectation propagation, is a Gaussian approximation to the likelihood of g. Under it and the prior, v
//! is N(μ, S⁻¹) with S = I + CᵀΛC and μ = S⁻¹Cᵀh, and the moves work on v's standard scores z in place of v. Any site
//! gives a valid change of variables; a good one makes z nearly independent of the bandwidths.

use faer::Mat;

use crate::linalg::{Cholesky, add_scaled, by_columns, product, times};

/// The approximate log likelihood hᵀg − ½ gᵀΛg.
#[derive(Clone, Debug)]
pub struct GaussianSite {
    /// Λ
    pub precision: Mat<f64>,
    /// h
    pub precision_mean: Vec<f64>,
    /// B is held within these. With both at 1, g is W itself, which suits a node whose scale is set by its clip.
    pub bandwidth_bounds: (f64, f64),
}

/// The change of variables at given bandwidths: v = R⁻ᵀ(c + z), with R Rᵀ = S and c = R⁻¹Cᵀh.
///
/// Inside, the knots run backward. That makes C R⁻ᵀ the Cholesky factor of g's covariance, so where the data outweigh
/// the prior a given z means the same g at all bandwidths. In the usual order it would rotate.
pub struct NonCentred {
    /// R
    root: Cholesky,
    /// c
    centre: Vec<f64>,
    /// Whether C follows B here.
    follows_bandwidth: bool,
}

/// The derivatives of a log density in what a `NonCentred` depends on.
pub struct NonCentredAdjoint {
    /// The adjoint of z.
    pub scores: Vec<f64>,
    /// Lᵀ times the adjoint of L.
    pub factor: Mat<f64>,
    /// The adjoint of log B.
    pub log_bandwidth: f64,
}

fn reversed(values: &[f64]) -> Vec<f64> {
    values.iter().rev().copied().collect()
}

impl GaussianSite {
    /// A site under which z is v.
    pub fn flat(knots: usize) -> Self {
        Self { precision: Mat::zeros(knots, knots), precision_mean: vec![0.0; knots], bandwidth_bounds: (1.0, 1.0) }
    }

    /// `factor` is the node's L, and `bandwidth` is B.
    pub fn at(&self, factor: &Cholesky, bandwidth: f64) -> NonCentred {
        let m = self.precision_mean.len();
        let held = bandwidth.clamp(self.bandwidth_bounds.0, self.bandwidth_bounds.1);
        let map = by_columns(m, |l, column| add_scaled(column, held, factor.column(m - 1 - l)));
        match Cholesky::new(product(map.transpose(), product(self.precision.as_ref(), map.as_ref()).as_ref()), 1.0) {
            Some(root) => NonCentred {
                centre: root.solve_lower(&times(map.transpose(), &self.precision_mean)),
                root,
                follows_bandwidth: held == bandwidth,
            },
            // Rounding can spoil S at bandwidths far from the site's own. No move could reach those without a z.
            None => NonCentred { root: Cholesky::identity(m), centre: vec![0.0; m], follows_bandwidth: false },
        }
    }
}

impl NonCentred {
    /// v from z.
    pub fn whitened(&self, scores: &[f64]) -> Vec<f64> {
        let mut shifted = reversed(scores);
        add_scaled(&mut shifted, 1.0, &self.centre);
        reversed(&self.root.solve_upper(&shifted))
    }

    /// z from v.
    pub fn scores(&self, whitened: &[f64]) -> Vec<f64> {
        let mut scores = times(self.root.lower().transpose(), &reversed(whitened));
        add_scaled(&mut scores, -1.0, &self.centre);
        reversed(&scores)
    }

    /// ∂v/∂z
    pub fn jacobian(&self) -> Mat<f64> {
        self.root.inverse_lower().transpose().reverse_rows_and_cols().to_owned()
    }

    /// log |∂v/∂z|
    pub fn log_jacobian(&self) -> f64 {
        -self.root.half_log_determinant()
    }

    /// Carries the derivative `slope` of a log density in v back to z and to C, and adds that of `log_jacobian`.
    ///
    /// With z̄ = R⁻¹v̄, the adjoint of S is −½ R⁻ᵀN R⁻¹ for the symmetric N below. CᵀΛC is S − I, so Cᵀ times the adjoint
    /// of C is (R⁻ᵀ − R) N R⁻¹ + R c z̄ᵀR⁻¹, and Λ is not needed again.
    pub fn backward(&self, scores: &[f64], slope: &[f64]) -> NonCentredAdjoint {
        let z = reversed(scores);
        let c = &self.centre;
        let bar = self.root.solve_lower(&reversed(slope));
        let m = z.len();
        let lower = self.root.lower();
        let inverse = self.root.inverse_lower();
        let symmetric = by_columns(m, |l, column| {
            add_scaled(column, c[l], &bar);
            add_scaled(column, bar[l], c);
            add_scaled(&mut column[..l], z[l], &bar);
            add_scaled(&mut column[l..], bar[l], &z[l..]);
            column[l] += 1.0;
        });
        let mut left = product((inverse.transpose() - lower).as_ref(), symmetric.as_ref());
        let shift = times(lower, c);
        (0..m).for_each(|l| add_scaled(left.col_as_slice_mut(l), bar[l], &shift));
        let backward = product(left.as_ref(), inverse.as_ref());
        let factor = by_columns(m, |l, column| {
            column.copy_from_slice(backward.col_as_slice(m - 1 - l));
            column.reverse();
        });
        let log_bandwidth = if self.follows_bandwidth { factor.diagonal().column_vector().sum() } else { 0.0 };
        NonCentredAdjoint { scores: reversed(&bar), factor, log_bandwidth }
    }
}
