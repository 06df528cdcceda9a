//! One node's kernel k_A(·, Z), ready for the vector loops.

use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::real::Real;
use super::simd::{self, Affine, Centres, Input};
use crate::compute::{KERNEL_SLOPE, kernel_scale};
use crate::data::{Line, Points, TILE};
use crate::linalg::row_sums;

/// A Gram matrix with more entries is worth several threads.
const SHARED_ENTRIES: usize = 1 << 19;

/// The expanded square cancels under large bandwidths. It serves for the inputs along which the knots' largest scaled
/// squares add up to no more than this, where it loses about a bit; and only for so many that it saves time.
const EXPANDED_SQUARES: f64 = 4.0;
const MIN_EXPANDED: usize = 5;

#[derive(Clone, Debug)]
pub struct Kernel<T> {
    /// The inputs whose bandwidth is not zero, by rising scaled extent.
    pub(super) inputs: Vec<Input<T>>,
    /// The knots, rounded as the rows are, so that a row which is a knot lies at distance zero under any bandwidth.
    pub(super) centres: Centres<T>,
    /// The map to the sums that `expanded_moments` starts from.
    expansion: Affine<T>,
}

/// Buffers that a kernel's loops reuse.
#[derive(Default)]
pub struct KernelScratch<T> {
    scaled: Vec<Line<T>>,
    sums: Vec<Line<T>>,
    moments: Vec<T>,
}

/// Where the derivatives of a Gram matrix are added.
pub struct KernelAdjoint<'a, T> {
    pub log_bandwidths: &'a mut [f64],
    /// The derivatives in the rows' coordinates and in the centres; `None` in the first layer, where both are data.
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

    /// Takes a row of deficits to M k.
    fn of_deficits(matrix: MatRef<f64>) -> Self {
        Self { offsets: narrowed(&row_sums(matrix)), ..Self::linear(matrix) }
    }

    /// The same for L⁻¹.
    pub fn whitening(whitener: MatRef<f64>) -> Self {
        Self { lower: true, ..Self::of_deficits(whitener) }
    }
}

impl Affine<f64> {
    fn at(&self, points: &Points) -> Points {
        let mut result = Points::zeros(points.count(), self.offsets.len());
        (0..result.tiles()).for_each(|tile| simd::transform(self, points.tile(tile), result.tile_mut(tile)));
        result
    }
}

/// The matrix times each point.
pub fn mapped(points: &Points, matrix: MatRef<f64>) -> Points {
    Affine::linear(matrix).at(points)
}

impl<T: Real> Kernel<T> {
    pub fn new(centres: &[f64], bandwidths: &[f64]) -> Self {
        let d = bandwidths.len();
        let m = centres.len() / bandwidths.len();
        let mut lows = centres[..d].to_vec();
        let mut highs = centres[..d].to_vec();
        for centre in centres.chunks_exact(d) {
            for ((low, high), &z) in lows.iter_mut().zip(&mut highs).zip(centre) {
                *low = if z < *low { z } else { *low };
                *high = if z > *high { z } else { *high };
            }
        }
        let input = |index: usize| {
            let low = lows[index];
            let high = highs[index];
            let scale = kernel_scale(bandwidths[index]);
            let input = Input { index, middle: T::of((low + high) / 2.0), scale: T::of(scale) };
            ((scale * (high - low) / 2.0).powi(2), input)
        };
        let mut inputs: Vec<_> = (0..d).filter(|&j| bandwidths[j] != 0.0).map(input).collect();
        inputs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let totals = inputs.iter().scan(0.0, |total, (square, _)| Some(*total + square).inspect(|sum| *total = *sum));
        let gentle = totals.take_while(|&total| total <= EXPANDED_SQUARES).count();
        let expanded = if gentle < MIN_EXPANDED { 0 } else { gentle };
        let inputs: Vec<_> = inputs.into_iter().map(|(_, input)| input).collect();

        let mut values = vec![T::default(); m * inputs.len()];
        let mut norms = vec![0.0; m];
        let mut matrix = vec![T::of(1.0); (expanded + 1) * m];
        let mut along = vec![T::default(); m];
        for (j, input) in inputs.iter().enumerate() {
            for k in 0..m {
                along[k] = (T::of(centres[k * d + input.index]) - input.middle) * input.scale;
                values[k * inputs.len() + j] = along[k];
            }
            for ((entry, norm), &z) in matrix[..expanded * m].iter_mut().skip(j * m).zip(&mut norms).zip(&along) {
                *entry = T::of(-2.0) * z;
                *norm -= 0.5 * z.to_f64() * z.to_f64();
            }
        }
        let norms = narrowed(&norms);
        let expansion = Affine { matrix, offsets: vec![T::default(); expanded + 1], lower: false };
        Self { inputs, centres: Centres { values, expanded, norms }, expansion }
    }

    pub fn knots(&self) -> usize {
        self.centres.norms.len()
    }

    /// A tile of rows along the scaled inputs.
    fn rescale<'a>(&self, x: &[Line<T>], room: &'a mut KernelScratch<T>) -> &'a [Line<T>] {
        let scaled = lines(&mut room.scaled, self.inputs.len());
        simd::rescale(x, &self.inputs, scaled);
        scaled
    }

    /// The deficits k − 1 between a tile's first `rows` and each knot. Those of its other rows may stay as they were.
    pub fn gram_tile(&self, x: &[Line<T>], rows: usize, room: &mut KernelScratch<T>, out: &mut [Line<T>]) {
        simd::gram(self.rescale(x, room), rows, &self.centres, out);
    }

    /// The vector–Jacobian product of `gram_tile`. `weighted` is the Gram matrix times its adjoint, entry by entry.
    pub fn backward_tile(
        &self,
        x: &[Line<T>],
        weighted: &[Line<T>],
        room: &mut KernelScratch<T>,
        into: KernelAdjoint<T>,
    ) {
        self.rescale(x, room);
        let x = &room.scaled[..self.inputs.len()];
        let expanded = self.centres.expanded;
        simd::second_moments(x, &self.centres, weighted, &self.inputs, into.log_bandwidths);
        if expanded > 0 {
            let sums = lines(&mut room.sums, expanded + 1);
            simd::transform(&self.expansion, weighted, sums);
            room.moments.resize(expanded, T::default());
            simd::expanded_moments(x, &self.centres, weighted, sums, &mut room.moments);
            for (input, moment) in self.inputs.iter().zip(&room.moments) {
                into.log_bandwidths[input.index] += KERNEL_SLOPE * moment.to_f64();
            }
        }
        if let Some((rows, centres)) = into.positions {
            simd::first_moments(x, &self.centres.values, weighted, &self.inputs, rows, centres);
        }
    }
}

impl Kernel<f64> {
    /// The kernel between each point and each knot.
    pub fn gram(&self, points: &Points) -> Gram {
        let mut gram = Points::zeros(points.count(), self.knots());
        let fill = |scratch: &mut KernelScratch<_>, (tile, out)| {
            self.gram_tile(points.tile(tile), points.count() - tile * TILE, scratch, out)
        };
        if points.count() * self.knots() > SHARED_ENTRIES {
            gram.lines_mut().par_chunks_mut(self.knots()).enumerate().for_each_init(KernelScratch::default, fill);
        } else {
            let mut scratch = KernelScratch::default();
            gram.lines_mut().chunks_mut(self.knots()).enumerate().for_each(|tile| fill(&mut scratch, tile));
        }
        Gram { deficits: gram }
    }

    /// k(points, Z) u, with no more than a tile of the Gram matrix held.
    pub fn apply(&self, points: &Points, weights: &[f64]) -> Vec<f64> {
        let mut scratch = KernelScratch::default();
        let mut gram = vec![Line::zero(); self.knots()];
        let mut line = Line::zero();
        let mut values = Vec::with_capacity(points.count());
        let offset = weights.iter().sum();
        for tile in 0..points.tiles() {
            self.gram_tile(points.tile(tile), points.count() - tile * TILE, &mut scratch, &mut gram);
            simd::combine(&gram, weights, offset, &mut line);
            values.extend(line.0.iter().take(points.count() - values.len()));
        }
        values
    }

    /// Line j of the result is Σₖ uₖ k(x′, zₖ), where x′ is `x` with input j taken from `other`.
    pub fn swapped_tile(&self, x: &[Line<f64>], other: &[Line<f64>], weights: &[f64]) -> Vec<Line<f64>> {
        let mut first = KernelScratch::default();
        let mut second = KernelScratch::default();
        let mut gram = vec![Line::zero(); self.knots()];
        // Swapping an input that the kernel does not look at changes nothing.
        let mut unchanged = Line::zero();
        self.gram_tile(x, TILE, &mut first, &mut gram);
        simd::combine(&gram, weights, weights.iter().sum(), &mut unchanged);
        let mut out = vec![unchanged; x.len()];
        let mut swapped = vec![Line::zero(); self.inputs.len()];
        if !swapped.is_empty() {
            let x = self.rescale(x, &mut first);
            let other = self.rescale(other, &mut second);
            simd::swapped(x, other, &self.centres.values, weights, &mut swapped);
        }
        self.inputs.iter().zip(swapped).for_each(|(input, line)| out[input.index] = line);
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
        let count = self.deficits.count();
        let mut line = Line::zero();
        let mut values = Vec::with_capacity(count);
        for tile in 0..self.deficits.tiles() {
            simd::combine(self.deficits.tile(tile), weights, weights.iter().sum(), &mut line);
            values.extend(line.0.iter().take(count - values.len()));
        }
        values
    }

    /// k(points, Z) L⁻ᵀ, given L⁻¹.
    pub fn whitened(&self, whitener: MatRef<f64>) -> Points {
        Affine::whitening(whitener).at(&self.deficits)
    }

    /// k(points, Z) Mᵀ
    pub fn mapped(&self, matrix: MatRef<f64>) -> Points {
        Affine::of_deficits(matrix).at(&self.deficits)
    }
}

/// The first `count` lines of a buffer that only ever grows.
pub fn lines<T: Real>(buffer: &mut Vec<Line<T>>, count: usize) -> &mut [Line<T>] {
    if buffer.len() < count {
        buffer.resize(count, Line::zero());
    }
    &mut buffer[..count]
}
