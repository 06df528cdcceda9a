//! The collapsed last node when every distinct row is one of its knots.
//!
//! The sums over the rows are then functions of K = k(Z, Z) alone, so no pass is needed, and a gradient costs n³
//! operations in place of about ten times that. Both formulas here are off by the jitter, against a noise variance that
//! is at least a hundred times larger. They only shape proposals.
//!
//! Repeated rows still need a pass for the accept step, and so do the gradients where σ²/α is tiny beside the repeats.

use std::collections::HashMap;

use faer::Mat;

use super::conditional::Direct;
use super::factored::{Factored, FactoredNode};
use crate::compute::cpu::Gram;
use crate::compute::{Adjoint, Sums};
use crate::data::{Rows, TILE, row_key};
use crate::linalg::blocked::{self, Float};
use crate::linalg::{add_scaled, times};

/// From this many knots on a gradient is mostly Cholesky work, which float32 halves.
const FLOAT32_KNOTS: usize = 300;

/// The responses, pooled by knot.
pub struct Pooled {
    means: Vec<f64>,
    counts: Vec<f64>,
    /// The sum of squares around the means.
    within: f64,
}

impl Pooled {
    /// `None` unless the knots are the distinct rows, and those have no weights.
    pub fn new(knots: &[f64], data: &Rows) -> Option<Self> {
        if data.weights.is_some() {
            return None;
        }
        let d = data.x.dim();
        let places: HashMap<_, _> = knots.chunks(d).map(|knot| row_key(knot.iter().copied())).zip(0..).collect();
        let mut pooled = Self { means: vec![0.0; knots.len() / d], counts: vec![0.0; knots.len() / d], within: 0.0 };
        for (row, y) in data.y.iter().enumerate() {
            let knot: usize = *places.get(&row_key((0..d).map(|j| data.x.at(row, j))))?;
            let gap = y - pooled.means[knot];
            pooled.counts[knot] += 1.0;
            pooled.means[knot] += gap / pooled.counts[knot];
            pooled.within += gap * (y - pooled.means[knot]);
        }
        pooled.counts.iter().all(|&count| count > 0.0).then_some(pooled)
    }

    /// Whether this noise variance hides a perturbation of K, even in the mean of the most repeated row.
    pub fn suits(&self, variance: f64, perturbation: f64) -> bool {
        self.counts.iter().all(|count| variance / count >= 100.0 * perturbation)
    }

    pub fn knots(&self) -> usize {
        self.means.len()
    }

    /// With N the counts, the means are N(0, C) for C = K + s²N⁻¹. With a = C⁻¹ȳ, their log density has the derivative
    /// ½ (a aᵀ − C⁻¹) in K. It is folded into the strict lower triangle, as K is symmetric and its diagonal constant.
    pub fn derivatives(&self, factored: &Factored, variance: f64) -> Option<(Adjoint, Direct)> {
        let n = self.knots();
        let gram = &factored.last().gram;
        // About the norm of float32's rounding errors in C.
        let rounding = 2.0 * f64::from(f32::EPSILON) * (n as f64).sqrt();
        let (weights, mut gram) = match n >= FLOAT32_KNOTS && self.suits(variance, rounding) {
            true => self.solved::<f32>(gram, variance),
            false => self.solved::<f64>(gram, variance),
        }?;
        let mut squares = self.within;
        let mut effective_parameters = 0.0;
        for (l, (&weight, count)) in weights.iter().zip(&self.counts).enumerate() {
            squares += (variance * weight).powi(2) / count;
            effective_parameters += 1.0 - variance * gram[(l, l)] / count;
            let (above, below) = gram.col_as_slice_mut(l).split_at_mut(l + 1);
            above.fill(0.0);
            below.iter_mut().zip(&weights[l + 1..]).for_each(|(entry, other)| *entry = other * weight - *entry);
        }
        Some((Adjoint { squares, ..factored.network.zero_adjoint() }, Direct { gram, effective_parameters }))
    }

    /// C⁻¹ȳ and the lower triangle of C⁻¹, worked out in precision `T`.
    fn solved<T: Float>(&self, gram: &Gram, variance: f64) -> Option<(Vec<f64>, Mat<f64>)> {
        let n = self.knots();
        let mut lower = Mat::<T>::zeros(n, n);
        for (l, count) in self.counts.iter().enumerate() {
            let column = lower.col_as_slice_mut(l);
            for (tile, part) in column.chunks_mut(TILE).enumerate().skip(l / TILE) {
                let deficits = &gram.deficits.tile(tile)[l].0;
                part.iter_mut().zip(deficits).for_each(|(entry, deficit)| *entry = T::rounded(1.0 + deficit));
            }
            column[l] = T::rounded(1.0 + variance / count);
        }
        blocked::factor(lower.as_mut())?;
        let mut weights = Mat::from_fn(n, 1, |k, _| T::rounded(self.means[k]));
        blocked::solve_with_product(lower.as_ref(), weights.as_mut());
        let weights = weights.col_as_slice(0).iter().map(|&weight| weight.into()).collect();
        let inverse = blocked::inverse_of_product(lower.as_ref());
        let mut wide = Mat::zeros(n, n);
        for l in 0..n {
            let pairs = wide.col_as_slice_mut(l).iter_mut().zip(inverse.col_as_slice(l)).skip(l);
            pairs.for_each(|(wide, &entry)| *wide = entry.into());
        }
        Some((weights, wide))
    }

    /// For rows that are all distinct. Φ = K L⁻ᵀ = L − jitter · L⁻ᵀ, so ΦᵀΦ is nearly LᵀL − jitter · I.
    pub fn sums(&self, last: &FactoredNode, jitter: f64) -> Sums {
        let mut cross = blocked::reversed_product(last.factor.lower());
        (0..self.knots()).for_each(|k| cross[(k, k)] -= jitter);
        let mut response = times(last.factor.lower().transpose(), &self.means);
        add_scaled(&mut response, -jitter, &last.factor.solve_lower(&self.means));
        Sums { cross, response }
    }
}
