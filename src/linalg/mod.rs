//! Dense float64 algebra whose results never depend on the thread count.

pub mod blocked;
pub mod stored;

use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use serde::{Deserialize, Serialize};

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The sample variance, with n − 1 in the denominator.
pub fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64
}

/// log of the mean of eˣ.
pub fn log_mean_exp(values: &[f64]) -> f64 {
    let top = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if top.is_infinite() {
        return top;
    }
    top + (values.iter().map(|value| (value - top).exp()).sum::<f64>() / values.len() as f64).ln()
}

/// Ranks from 1; equal values share their mean rank.
pub fn ranks(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let (mut ranks, mut below) = (vec![0.0; values.len()], 0);
    for ties in order.chunk_by(|&a, &b| values[a] == values[b]) {
        ties.iter().for_each(|&index| ranks[index] = below as f64 + (ties.len() + 1) as f64 / 2.0);
        below += ties.len();
    }
    ranks
}

/// The quantile of at least one value, interpolated between neighbours. Reorders them.
pub fn quantile(values: &mut [f64], probability: f64) -> f64 {
    let place = probability * (values.len() - 1) as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    low + place.fract() * (above.iter().copied().reduce(f64::min).unwrap_or(low) - low)
}

/// a += factor · b
pub fn add_scaled(a: &mut [f64], factor: f64, b: &[f64]) {
    a.iter_mut().zip(b).for_each(|(a, b)| *a += factor * b);
}

pub fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut result = Mat::zeros(a.nrows(), b.ncols());
    faer::linalg::matmul::matmul(&mut result, Accum::Replace, a, b, 1.0, Par::Seq);
    result
}

/// A square matrix, made a column at a time. `Mat::from_fn` does not vectorise.
pub fn by_columns(size: usize, mut fill: impl FnMut(usize, &mut [f64])) -> Mat<f64> {
    let mut matrix = Mat::zeros(size, size);
    (0..size).for_each(|l| fill(l, matrix.col_as_slice_mut(l)));
    matrix
}

pub fn times(matrix: MatRef<f64>, vector: &[f64]) -> Vec<f64> {
    product(matrix, MatRef::from_column_major_slice(vector, vector.len(), 1)).col_as_slice(0).to_vec()
}

pub fn row_sums(matrix: MatRef<f64>) -> Vec<f64> {
    times(matrix, &vec![1.0; matrix.ncols()])
}

/// L with L Lᵀ = A.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cholesky(#[serde(with = "stored")] Mat<f64>);

impl Cholesky {
    /// Factors the lower triangle of `matrix` plus `ridge` · I. `None` unless that is positive definite.
    pub fn new(mut matrix: Mat<f64>, ridge: f64) -> Option<Self> {
        let size = matrix.nrows();
        (0..size).for_each(|i| matrix[(i, i)] += ridge);
        blocked::factor(matrix.as_mut())?;
        (0..size).for_each(|j| matrix.col_as_slice_mut(j)[..j].fill(0.0));
        (0..size).all(|i| matrix[(i, i)].is_finite()).then_some(Self(matrix))
    }

    /// The factor of a matrix with no rows.
    pub fn empty() -> Self {
        Self(Mat::new())
    }

    pub fn identity(size: usize) -> Self {
        Self(Mat::identity(size, size))
    }

    pub fn lower(&self) -> MatRef<'_, f64> {
        self.0.as_ref()
    }

    pub fn column(&self, index: usize) -> &[f64] {
        self.0.col_as_slice(index)
    }

    /// Σ log Lᵢᵢ
    pub fn log_determinant(&self) -> f64 {
        (0..self.0.nrows()).map(|i| self.0[(i, i)].ln()).sum()
    }

    /// L⁻¹
    pub fn inverse(&self) -> Mat<f64> {
        let mut inverse = Mat::zeros(self.0.nrows(), self.0.nrows());
        invert_lower_triangular(inverse.as_mut(), self.lower(), Par::Seq);
        inverse
    }

    /// B ← L⁻¹ B
    pub fn solve_in_place(&self, b: MatMut<f64>) {
        solve_lower_triangular_in_place(self.lower(), b, Par::Seq);
    }

    /// L⁻¹ b
    pub fn solve(&self, b: &[f64]) -> Vec<f64> {
        let mut x = b.to_vec();
        for j in 0..x.len() {
            let column = self.0.col_as_slice(j);
            let pivot = x[j] / column[j];
            x[j] = pivot;
            add_scaled(&mut x[j + 1..], -pivot, &column[j + 1..]);
        }
        x
    }

    /// L⁻ᵀ b
    pub fn solve_transposed(&self, b: &[f64]) -> Vec<f64> {
        let mut x = b.to_vec();
        for j in (0..x.len()).rev() {
            let below = self.0.col(j).subrows(j + 1, x.len() - j - 1);
            x[j] = (x[j] - below.transpose() * faer::ColRef::from_slice(&x[j + 1..])) / self.0[(j, j)];
        }
        x
    }
}
