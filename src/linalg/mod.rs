//! Dense float64 algebra whose results never depend on the thread count.

pub mod blocked;

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatMut, MatRef, Par};

/// A tall matrix of so many columns is shared out among threads, in strips of at least so many rows.
const MANY_COLUMNS: usize = 96;
const STRIP: usize = 512;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// a += factor · b
#[inline(always)]
pub fn add_scaled(a: &mut [f64], factor: f64, b: &[f64]) {
    a.iter_mut().zip(b).for_each(|(a, b)| *a += factor * b);
}

pub fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut result = Mat::zeros(a.nrows(), b.ncols());
    faer::linalg::matmul::matmul(&mut result, Accum::Replace, a, b, 1.0, Par::Seq);
    result
}

/// AᵀA, for half the work of that product.
pub fn cross_product(a: MatRef<f64>) -> Mat<f64> {
    if a.nrows() >= 2 * STRIP.max(a.ncols()) && a.ncols() >= MANY_COLUMNS {
        let (top, bottom) = a.split_at_row(a.nrows() / 2);
        let (mut sum, other) = rayon::join(|| cross_product(top), || cross_product(bottom));
        sum += other;
        return sum;
    }
    let mut result = Mat::zeros(a.ncols(), a.ncols());
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(&mut result, lower, Accum::Replace, a.transpose(), full, a, full, 1.0, Par::Seq);
    (0..a.ncols()).for_each(|j| (0..j).for_each(|i| result[(i, j)] = result[(j, i)]));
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

/// The lower-triangular L with L Lᵀ = A.
#[derive(Clone, Debug)]
pub struct Cholesky(Mat<f64>);

impl Cholesky {
    /// Factors the lower triangle of `matrix` plus `ridge` · I. `None` unless that is positive definite.
    pub fn new(mut matrix: Mat<f64>, ridge: f64) -> Option<Self> {
        let size = matrix.nrows();
        (0..size).for_each(|i| matrix[(i, i)] += ridge);
        blocked::factor(matrix.as_mut())?;
        (0..size).for_each(|j| matrix.col_as_slice_mut(j)[..j].fill(0.0));
        (0..size).all(|i| matrix[(i, i)].is_finite()).then_some(Self(matrix))
    }

    /// Takes a factor that is known already.
    pub fn from_lower(lower: Mat<f64>) -> Self {
        Self(lower)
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

    /// ½ log |A|, which is Σ log Lᵢᵢ.
    pub fn half_log_determinant(&self) -> f64 {
        (0..self.0.nrows()).map(|i| self.0[(i, i)].ln()).sum()
    }

    /// L⁻¹
    pub fn inverse_lower(&self) -> Mat<f64> {
        let mut inverse = Mat::zeros(self.0.nrows(), self.0.nrows());
        invert_lower_triangular(inverse.as_mut(), self.lower(), Par::Seq);
        inverse
    }

    /// B ← L⁻¹ B
    pub fn solve_lower_in_place(&self, b: MatMut<f64>) {
        solve_lower_triangular_in_place(self.lower(), b, Par::Seq);
    }

    /// L⁻¹ b
    pub fn solve_lower(&self, b: &[f64]) -> Vec<f64> {
        let mut x = b.to_vec();
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || {
                for j in 0..x.len() {
                    let column = self.0.col_as_slice(j);
                    let pivot = x[j] / column[j];
                    x[j] = pivot;
                    add_scaled(&mut x[j + 1..], -pivot, &column[j + 1..]);
                }
            },
        );
        x
    }

    /// L⁻ᵀ b
    pub fn solve_upper(&self, b: &[f64]) -> Vec<f64> {
        let mut x = b.to_vec();
        for j in (0..x.len()).rev() {
            let below = self.0.col(j).subrows(j + 1, x.len() - j - 1);
            x[j] = (x[j] - below.transpose() * faer::ColRef::from_slice(&x[j + 1..])) / self.0[(j, j)];
        }
        x
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_that_are_shared_out_equal_the_whole_ones() {
        let a = Mat::from_fn(4 * STRIP + 3, 203, |i, j| ((i * (j + 3)) % 17) as f64 - 8.0);
        let whole = product(a.transpose(), a.as_ref());
        assert!(cross_product(a.as_ref()) == whole && blocked::product(a.transpose(), a.as_ref()) == whole);
    }
}
