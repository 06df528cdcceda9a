//! Cholesky work on large matrices, a panel of columns to a task. The panels are the same for any number of threads,
//! and so is every bit of the result.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

/// float32 or float64.
pub trait Float: faer::traits::RealField + Copy + Into<f64> {
    fn rounded(value: f64) -> Self;
}

impl Float for f32 {
    fn rounded(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    fn rounded(value: f64) -> Self {
        value
    }
}

const PANEL: usize = 192;
/// A matrix up to this size is factored in one piece.
const WHOLE: usize = 2 * PANEL;

/// Each panel from its diagonal block down, with the index of its first column.
fn panels<T>(mut matrix: MatMut<T>) -> Vec<(usize, MatMut<T>)> {
    let mut panels = Vec::new();
    for first in (0..matrix.ncols()).step_by(PANEL) {
        let width = PANEL.min(matrix.ncols());
        let (panel, rest) = matrix.split_at_col_mut(width);
        panels.push((first, panel));
        matrix = rest.split_at_row_mut(width).1;
    }
    panels
}

/// Replaces the lower triangle by its Cholesky factor, and leaves rubbish above it.
/// `None` unless the matrix is positive definite.
pub fn factor<T: Float>(mut matrix: MatMut<T>) -> Option<()> {
    while matrix.ncols() > WHOLE {
        let (mut corner, _, mut below, mut rest) = matrix.split_at_mut(PANEL, PANEL);
        factor_whole(corner.rb_mut())?;
        let strips: Vec<_> = strips(below.rb_mut());
        strips
            .into_par_iter()
            .for_each(|strip| solve_lower_triangular_in_place(corner.rb(), strip.transpose_mut(), Par::Seq));
        panels(rest.rb_mut()).into_par_iter().with_max_len(1).for_each(|(first, panel)| {
            let left = below.rb().subrows(first, panel.nrows());
            let right = below.rb().subrows(first, panel.ncols());
            matmul(panel, Accum::Add, left, right.transpose(), T::rounded(-1.0), Par::Seq);
        });
        matrix = rest;
    }
    factor_whole(matrix)
}

/// The matrix cut into strips of rows.
fn strips<T>(mut matrix: MatMut<T>) -> Vec<MatMut<T>> {
    let mut strips = Vec::new();
    while matrix.nrows() > 0 {
        let height = PANEL.min(matrix.nrows());
        let (strip, rest) = matrix.split_at_row_mut(height);
        strips.push(strip);
        matrix = rest;
    }
    strips
}

fn factor_whole<T: Float>(matrix: MatMut<T>) -> Option<()> {
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<T>(matrix.nrows(), Par::Seq, Default::default()));
    cholesky_in_place(matrix, Default::default(), Par::Seq, MemStack::new(&mut scratch), Default::default()).ok()?;
    Some(())
}

/// A symmetric matrix's lower triangle. `fill` gets the part of `lower` from a panel's diagonal on, and the panel.
fn by_panels<T: Float>(lower: MatRef<T>, fill: impl Fn(MatRef<T>, MatMut<T>) + Sync) -> Mat<T> {
    let mut result = Mat::zeros(lower.nrows(), lower.nrows());
    let tasks = panels(result.as_mut()).into_par_iter().with_max_len(1);
    tasks.for_each(|(first, panel)| fill(lower.get(first.., first..), panel));
    result
}

/// Adds F Fᵀ to a lower triangle, and rubbish above it.
pub fn add_product<T: Float>(lower: MatMut<T>, factor: MatRef<T>) {
    panels(lower).into_par_iter().with_max_len(1).for_each(|(first, panel)| {
        let [left, right] = [panel.nrows(), panel.ncols()].map(|count| factor.subrows(first, count));
        matmul(panel, Accum::Add, left, right.transpose(), T::rounded(1.0), Par::Seq);
    });
}

/// A B
pub fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut result = Mat::zeros(a.nrows(), b.ncols());
    strips(result.as_mut().transpose_mut()).into_par_iter().enumerate().for_each(|(index, strip)| {
        let columns = b.subcols(index * PANEL, strip.nrows());
        matmul(strip.transpose_mut(), Accum::Replace, a, columns, 1.0, Par::Seq);
    });
    result
}

/// b ← (L Lᵀ)⁻¹ b
pub fn solve_with_product<T: Float>(lower: MatRef<T>, mut b: MatMut<T>) {
    solve_lower_triangular_in_place(lower, b.rb_mut(), Par::Seq);
    solve_upper_triangular_in_place(lower.transpose(), b, Par::Seq);
}

/// The lower triangle of (L Lᵀ)⁻¹.
pub fn inverse_of_product<T: Float>(lower: MatRef<T>) -> Mat<T> {
    by_panels(lower, |lower, mut panel| {
        (0..panel.ncols()).for_each(|i| panel[(i, i)] = T::rounded(1.0));
        solve_with_product(lower, panel);
    })
}

/// The lower triangle of Lᵀ L.
pub fn reversed_product(lower: MatRef<f64>) -> Mat<f64> {
    by_panels(lower, |lower, panel| {
        let full = BlockStructure::Rectangular;
        let upper = BlockStructure::TriangularUpper;
        let columns = lower.subcols(0, panel.ncols());
        triangular::matmul(panel, full, Accum::Replace, lower.transpose(), upper, columns, full, 1.0, Par::Seq);
    })
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::*;
    use crate::linalg::Cholesky;
    use crate::testing::assert_close;

    /// Its eigenvalues lie between 0.5 and 12.
    fn entry(i: usize, j: usize) -> f64 {
        (-0.2 * i.abs_diff(j) as f64).exp() + if i == j { 0.5 + (i % 7) as f64 / 7.0 } else { 0.0 }
    }

    fn lower_triangle(size: usize, at: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        (0..size).flat_map(|i| (0..=i).map(move |j| (i, j))).map(|(i, j)| at(i, j)).collect()
    }

    fn results(size: usize) -> [Vec<f64>; 3] {
        let factor = Cholesky::new(Mat::from_fn(size, size, entry), 0.0).unwrap();
        let lower = factor.lower();
        [lower.to_owned(), inverse_of_product(lower), reversed_product(lower)]
            .map(|matrix| lower_triangle(size, |i, j| matrix[(i, j)]))
    }

    #[test]
    fn matches_an_unblocked_library_at_awkward_sizes() {
        for size in [1, 2, 5, PANEL, PANEL + 1, WHOLE + 1, 3 * PANEL + 7] {
            let factor = DMatrix::from_fn(size, size, entry).cholesky().unwrap();
            for (got, expected) in
                results(size).iter().zip([factor.l(), factor.inverse(), factor.l().tr_mul(&factor.l())])
            {
                assert_close(&format!("size {size}"), got, &lower_triangle(size, |i, j| expected[(i, j)]), 1e-12, 1.0);
            }
        }
    }

    #[test]
    fn the_number_of_threads_changes_no_bit() {
        let with = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert!(with(1).install(|| results(800)) == with(5).install(|| results(800)));
    }

    #[test]
    fn a_negative_pivot_is_found_in_any_panel() {
        for pivot in [0, PANEL + 3, 599] {
            let spoilt = |i, j| if (i, j) == (pivot, pivot) { -1.0 } else { entry(i, j) };
            assert!(Cholesky::new(Mat::from_fn(600, 600, spoilt), 0.0).is_none());
        }
    }
}
