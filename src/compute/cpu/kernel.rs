//! One node's kernel k_A(·, Z), ready for the vector loops.

use faer::MatRef;

use super::real::Real;
use super::simd;
use crate::compute::{KERNEL_SLOPE, kernel_scale};
use crate::data::{Line, Points};

#[derive(Clone, Debug)]
pub struct Kernel<T> {
    scale: Vec<T>,
    /// The derivative of the kernel's exponent in an input, over the scaled difference.
    slopes: Vec<T>,
    /// Rounded as the rows are, so that a row which is a knot lies at distance zero under any bandwidth.
    scaled_centres: Vec<T>,
}

/// Where the derivatives of a Gram matrix are added.
pub struct Pulled<'a, T> {
    pub log_bandwidths: &'a mut [f64],
    /// In the rows' coordinates and in the centres; `None` in the first layer, where both are data.
    pub positions: Option<(&'a mut [Line<T>], &'a mut [f64])>,
}

pub fn narrowed<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::of(value)).collect()
}

pub fn by_rows<T: Real>(matrix: MatRef<f64>) -> Vec<T> {
    let mut values = Vec::with_capacity(matrix.nrows() * matrix.ncols());
    for row in matrix.row_iter() {
        values.extend(row.iter().map(|&value| T::of(value)));
    }
    values
}

impl<T: Real> Kernel<T> {
    pub fn new(centres: &[f64], bandwidths: &[f64]) -> Self {
        let scale: Vec<T> = bandwidths.iter().map(|&bandwidth| T::of(kernel_scale(bandwidth))).collect();
        let mut scaled_centres = Vec::with_capacity(centres.len());
        for centre in centres.chunks_exact(scale.len()) {
            scaled_centres.extend(centre.iter().zip(&scale).map(|(&z, &scale)| T::of(z) * scale));
        }
        Self { slopes: scale.iter().map(|&scale| scale * T::of(KERNEL_SLOPE)).collect(), scale, scaled_centres }
    }

    pub fn knots(&self) -> usize {
        self.scaled_centres.len() / self.scale.len()
    }

    fn rescale<'a>(&self, x: &[Line<T>], scratch: &'a mut Vec<Line<T>>) -> &'a [Line<T>] {
        let scaled = room(scratch, x.len());
        simd::rescale(x, &self.scale, scaled);
        scaled
    }

    /// The kernel between a tile of rows and each knot.
    pub fn gram_tile(&self, x: &[Line<T>], scratch: &mut Vec<Line<T>>, out: &mut [Line<T>]) {
        simd::gram(self.rescale(x, scratch), &self.scaled_centres, out);
    }

    /// Pulls an adjoint back through `gram_tile`. `weighted` is that adjoint times the Gram matrix, entry by entry.
    pub fn pull_tile(&self, x: &[Line<T>], weighted: &[Line<T>], scratch: &mut Vec<Line<T>>, into: Pulled<T>) {
        let x = self.rescale(x, scratch);
        simd::second_moments(x, &self.scaled_centres, weighted, KERNEL_SLOPE, into.log_bandwidths);
        if let Some((rows, centres)) = into.positions {
            simd::first_moments(x, &self.scaled_centres, weighted, &self.slopes, rows, centres);
        }
    }
}

impl Kernel<f64> {
    /// The kernel between each point and each knot.
    pub fn gram(&self, points: &Points) -> Points {
        let mut gram = Points::zeros(points.count(), self.knots());
        let mut scratch = Vec::new();
        for tile in 0..points.tiles() {
            self.gram_tile(points.tile(tile), &mut scratch, gram.tile_mut(tile));
        }
        gram
    }

    /// Line j of the result is Σₖ uₖ k(x′, zₖ), where x′ is `x` with input j taken from `other`.
    pub fn swapped_tile(&self, x: &[Line<f64>], other: &[Line<f64>], weights: &[f64]) -> Vec<Line<f64>> {
        let (mut first, mut second, mut out) = (Vec::new(), Vec::new(), vec![Line::zero(); x.len()]);
        let (x, other) = (self.rescale(x, &mut first), self.rescale(other, &mut second));
        simd::swapped(x, other, &self.scaled_centres, weights, &mut out);
        out
    }
}

/// The weighted sum of each point's coordinates.
pub fn combine(points: &Points, weights: &[f64]) -> Vec<f64> {
    let mut values = Vec::with_capacity(points.count());
    let mut line = Line::zero();
    for tile in 0..points.tiles() {
        simd::combine(points.tile(tile), weights, &mut line);
        values.extend(line.0.iter().take(points.count() - values.len()));
    }
    values
}

/// Each point times a lower triangular matrix.
pub fn whiten(points: &Points, lower: MatRef<f64>) -> Points {
    let matrix = by_rows(lower);
    let mut result = Points::zeros(points.count(), points.dim());
    for tile in 0..points.tiles() {
        simd::transform(&matrix, true, points.tile(tile), result.tile_mut(tile));
    }
    result
}

/// The first `count` lines of a buffer that only ever grows.
pub fn room<T: Real>(buffer: &mut Vec<Line<T>>, count: usize) -> &mut [Line<T>] {
    if buffer.len() < count {
        buffer.resize(count, Line::zero());
    }
    &mut buffer[..count]
}
