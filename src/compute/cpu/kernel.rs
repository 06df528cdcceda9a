//! One node's kernel k_A(·, Z), ready for the vector loops.

use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::real::Real;
use super::simd::{self, Affine, Input};
use crate::compute::kernel_scale;
use crate::data::{Line, Points};
use crate::linalg::{dot, row_sums};

/// A Gram matrix with more entries is worth several threads.
const SHARED_ENTRIES: usize = 1 << 19;

#[derive(Clone, Debug)]
pub struct Kernel<T> {
    knots: usize,
    inputs: Vec<Input<T>>,
    /// Over `inputs`, knot after knot. Rounded as the rows are, so that a row which is a knot lies at distance zero
    /// under any bandwidth.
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

impl<T: Real> Affine<T> {
    pub fn linear(matrix: MatRef<f64>) -> Self {
        let mut values = Vec::with_capacity(matrix.nrows() * matrix.ncols());
        for row in matrix.row_iter() {
            values.extend(row.iter().map(|&value| T::of(value)));
        }
        Self { matrix: values, offsets: vec![T::default(); matrix.nrows()], lower: false }
    }

    /// Takes a row of deficits to L⁻¹ k.
    pub fn whitening(whitener: MatRef<f64>) -> Self {
        Self { offsets: narrowed(&row_sums(whitener)), lower: true, ..Self::linear(whitener) }
    }
}

impl<T: Real> Kernel<T> {
    /// Leaves out the inputs whose squared bandwidths are so small that together they change the deficit
    /// by less than `rounding` of itself.
    pub fn without_frozen(centres: &[f64], bandwidths: &[f64], rounding: f64) -> Self {
        let (d, negligible) = (bandwidths.len(), rounding * dot(bandwidths, bandwidths).min(1.0));
        let input = |index: usize| Input { index, scale: T::of(kernel_scale(bandwidths[index])) };
        let inputs: Vec<_> = (0..d).filter(|&j| bandwidths[j].powi(2) * d as f64 >= negligible).map(input).collect();
        let mut scaled_centres = Vec::with_capacity(centres.len() / d * inputs.len());
        for centre in centres.chunks_exact(d) {
            scaled_centres.extend(inputs.iter().map(|input| T::of(centre[input.index]) * input.scale));
        }
        Self { knots: centres.len() / d, inputs, scaled_centres }
    }

    pub fn knots(&self) -> usize {
        self.knots
    }

    fn rescale<'a>(&self, x: &[Line<T>], scratch: &'a mut Vec<Line<T>>) -> &'a [Line<T>] {
        let scaled = room(scratch, self.inputs.len());
        simd::rescale(x, &self.inputs, scaled);
        scaled
    }

    /// The deficits k − 1 between a tile of rows and each knot.
    pub fn gram_tile(&self, x: &[Line<T>], scratch: &mut Vec<Line<T>>, out: &mut [Line<T>]) {
        simd::gram(self.rescale(x, scratch), &self.scaled_centres, out);
    }

    /// Pulls an adjoint back through `gram_tile`. `weighted` is that adjoint times the Gram matrix, entry by entry.
    pub fn pull_tile(&self, x: &[Line<T>], weighted: &[Line<T>], scratch: &mut Vec<Line<T>>, into: Pulled<T>) {
        let x = self.rescale(x, scratch);
        simd::second_moments(x, &self.scaled_centres, weighted, &self.inputs, into.log_bandwidths);
        if let Some((rows, centres)) = into.positions {
            simd::first_moments(x, &self.scaled_centres, weighted, &self.inputs, rows, centres);
        }
    }
}

impl Kernel<f64> {
    /// With every input.
    pub fn new(centres: &[f64], bandwidths: &[f64]) -> Self {
        Self::without_frozen(centres, bandwidths, 0.0)
    }

    /// The kernel between each point and each knot.
    pub fn gram(&self, points: &Points) -> Gram {
        let mut gram = Points::zeros(points.count(), self.knots());
        let fill = |scratch: &mut Vec<_>, (tile, out)| self.gram_tile(points.tile(tile), scratch, out);
        if points.count() * self.knots > SHARED_ENTRIES {
            gram.lines_mut().par_chunks_mut(self.knots).enumerate().for_each_init(Vec::new, fill);
        } else {
            let mut scratch = Vec::new();
            gram.lines_mut().chunks_mut(self.knots).enumerate().for_each(|tile| fill(&mut scratch, tile));
        }
        Gram { deficits: gram }
    }

    /// k(points, Z) u, with no more than a tile of the Gram matrix held.
    pub fn apply(&self, points: &Points, weights: &[f64]) -> Vec<f64> {
        let (mut scratch, mut gram, mut line) = (Vec::new(), vec![Line::zero(); self.knots], Line::zero());
        let (mut values, offset) = (Vec::with_capacity(points.count()), weights.iter().sum());
        for tile in 0..points.tiles() {
            self.gram_tile(points.tile(tile), &mut scratch, &mut gram);
            simd::combine(&gram, weights, offset, &mut line);
            values.extend(line.0.iter().take(points.count() - values.len()));
        }
        values
    }

    /// Line j of the result is Σₖ uₖ k(x′, zₖ), where x′ is `x` with input j taken from `other`.
    pub fn swapped_tile(&self, x: &[Line<f64>], other: &[Line<f64>], weights: &[f64]) -> Vec<Line<f64>> {
        let (mut first, mut second, mut out) = (Vec::new(), Vec::new(), vec![Line::zero(); x.len()]);
        let (x, other) = (self.rescale(x, &mut first), self.rescale(other, &mut second));
        simd::swapped(x, other, &self.scaled_centres, weights, &mut out);
        out
    }
}

/// A Gram matrix k(points, Z) in float64.
pub struct Gram {
    /// k − 1, with one coordinate for each knot.
    pub deficits: Points,
}

impl Gram {
    /// k(Z, Z), where the points start with the knots.
    pub fn square(&self) -> Mat<f64> {
        let mut square = self.deficits.matrix(self.deficits.dim());
        (0..square.ncols()).for_each(|k| square.col_as_slice_mut(k).iter_mut().for_each(|entry| *entry += 1.0));
        square
    }

    /// k(points, Z) u
    pub fn times(&self, weights: &[f64]) -> Vec<f64> {
        let (count, mut line) = (self.deficits.count(), Line::zero());
        let mut values = Vec::with_capacity(count);
        for tile in 0..self.deficits.tiles() {
            simd::combine(self.deficits.tile(tile), weights, weights.iter().sum(), &mut line);
            values.extend(line.0.iter().take(count - values.len()));
        }
        values
    }

    /// k(points, Z) L⁻ᵀ, given L⁻¹.
    pub fn whitened(&self, whitener: MatRef<f64>) -> Points {
        let (map, mut result) =
            (Affine::whitening(whitener), Points::zeros(self.deficits.count(), self.deficits.dim()));
        for tile in 0..result.tiles() {
            simd::transform(&map, self.deficits.tile(tile), result.tile_mut(tile));
        }
        result
    }
}

/// The first `count` lines of a buffer that only ever grows.
pub fn room<T: Real>(buffer: &mut Vec<Line<T>>, count: usize) -> &mut [Line<T>] {
    if buffer.len() < count {
        buffer.resize(count, Line::zero());
    }
    &mut buffer[..count]
}
