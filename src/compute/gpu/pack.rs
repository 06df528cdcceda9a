//! Packs networks into the parameters' buffer. For split floats it also picks the grids: see shaders/real/split.wgsl.

use std::f64::consts::LN_2;
use std::sync::LazyLock;

use faer::Mat;
use rayon::prelude::*;

use super::layout::BufferLayout;
use super::shaders::{FEATURE_GRID, LayerConfig, POWERS, RealKind, high, low};
use crate::compute::operations::Pass;
use crate::compute::{Cotangent, Discount, Layer, Network, Node, Nystrom, kernel_scale};
use crate::linalg::dot;
use crate::tasks::per_task;

/// A sum of multiples of a grid is exact in float32 up to this many times the grid.
const EXACT: f64 = (1 << 24) as f64;
/// Adding so many steps of a grid rounds a float64 to that grid.
const ROUNDING_STEPS: f64 = (3u64 << 51) as f64;
/// The steps of its grid that the largest deficit has. The whitener gets the other bits.
const DEFICIT_STEPS: f64 = 2048.0;
/// The steps of its grid that the largest squared difference along an input has.
const SQUARE_STEPS: f64 = 2048.0;
/// The least scaled distance that a node's grids provide for. It keeps them clear of underflow.
const MIN_DISTANCE: f64 = 1e-7;
/// The largest scaled distance that the grids provide for. Beyond it the kernel is so small that float32 will do.
const MAX_DISTANCE: f64 = 4.0;
/// So many knots stretch about as far as the rows do. With fewer, the rows may be anywhere from -1 to 1.
const SPANNING_KNOTS: usize = 16;

/// What a phase needs besides the networks. A list has an entry for each of the batch's chains.
#[derive(Clone, Copy)]
pub enum Extra<'a> {
    Nothing,
    Cotangents(&'a [Option<Cotangent>]),
    Nystrom(&'a [Nystrom]),
    /// The unit of the observed responses' link, which all chains share.
    Observed(f64),
}

/// The inputs that a node of this layer looks at, and their scales. Past layer 0, `backward` needs them all.
pub fn listed(layer: usize, node: &Node) -> impl Iterator<Item = (usize, f64)> {
    let inputs = node.bandwidths.iter().enumerate().filter(move |(_, bandwidth)| layer > 0 || **bandwidth != 0.0);
    inputs.map(|(j, &bandwidth)| (j, kernel_scale(bandwidth)))
}

/// A part of the parameters' buffer, from the vector `start` on. Not every arithmetic has low halves.
struct Buffer<'a> {
    real: RealKind,
    start: usize,
    highs: &'a mut [f32],
    lows: &'a mut [f32],
}

impl Buffer<'_> {
    /// Takes the vectors before `end` off its front.
    fn split_off(&mut self, end: usize) -> Self {
        let length = 4 * (end - self.start);
        let [highs, lows] =
            [&mut self.highs, &mut self.lows].map(|own| own.split_off_mut(..length).unwrap_or_default());
        Self { real: self.real, start: std::mem::replace(&mut self.start, end), highs, lows }
    }

    /// Writes numbers from the start of a vector on.
    fn put(&mut self, vector: usize, values: impl IntoIterator<Item = f64>) {
        self.put_on_grids(vector, values.into_iter().map(|value| (value, 0.0)));
    }

    /// The same for numbers that each come with a grid, or with 0 for none. Only split floats heed it.
    fn put_on_grids(&mut self, vector: usize, values: impl Iterator<Item = (f64, f64)>) {
        let at = 4 * (vector - self.start);
        let highs = self.highs[at..].iter_mut();
        if !self.real.exceeds_f32() {
            return highs.zip(values).for_each(|(upper, (value, _))| *upper = high(value));
        }
        let steps = if self.real == RealKind::Split { ROUNDING_STEPS } else { 0.0 };
        for ((upper, lower), (value, grid)) in highs.zip(&mut self.lows[at..]).zip(values) {
            *upper = high(value + steps * grid - steps * grid);
            *lower = high(value - f64::from(*upper));
        }
    }

    /// Writes the node at `place` in layer `index`.
    fn put_node(&mut self, config: &LayerConfig, index: usize, layer: &Layer, place: usize, extents: &[f64]) {
        let node = &layer.nodes[place];
        let d = layer.inputs();
        let knot_quads = config.knot_quads as usize;
        let square: f64 = listed(index, node).map(|(j, scale)| (scale * extents[j]).powi(2)).sum();
        let distance = square.sqrt().clamp(MIN_DISTANCE, MAX_DISTANCE);
        let grid = power_of_two(distance) / EXACT.sqrt();
        let deficit_grid = power_of_two((LN_2 * distance * distance).min(1.0)) / DEFICIT_STEPS;
        let extended = self.real.exceeds_f32();
        for (entry, (j, scale)) in (place * d..).zip(listed(index, node)) {
            let gap = (scale * extents[j]).clamp(MIN_DISTANCE, MAX_DISTANCE);
            self.put(config.scales as usize + entry, [scale, j as f64, power_of_two(gap * gap) / SQUARE_STEPS]);
            let scaled = |&z: &f64| if extended { z * scale } else { f64::from(high(z) * high(scale)) };
            let centres = layer.centres[j..].iter().step_by(d).map(scaled);
            self.put_on_grids(config.centres as usize + entry * knot_quads, centres.map(|z| (z, grid)));
        }
        self.put(config.weights as usize + place * knot_quads, node.weights.iter().copied());
        let header = [node.weights.iter().sum(), listed(index, node).count() as f64, grid, deficit_grid];
        self.put(config.headers as usize + place, header);
    }

    fn put_whitener(&mut self, config: &LayerConfig, place: usize, whitener: &Mat<f64>) {
        let knot_quads = config.knot_quads as usize;
        let sums = sums_along_rows(whitener, |entry| entry);
        // Deficits have one sign, so no partial sum exceeds the positive terms' or the negative ones'.
        let grid = |(size, sum): (f64, &f64)| power_of_two((size + sum.abs()) / 2.0) * DEFICIT_STEPS / EXACT;
        let grids: Vec<f64> = self.sums_for_grids(whitener, f64::abs).into_iter().zip(&sums).map(grid).collect();
        self.put_matrix(config.whitener as usize + 4 * place * knot_quads * knot_quads, whitener, &grids);
        self.put(config.feature_offsets as usize + place * knot_quads, sums);
    }

    fn sums_for_grids(&self, matrix: &Mat<f64>, term: impl Fn(f64) -> f64) -> Vec<f64> {
        if self.real == RealKind::Split { sums_along_rows(matrix, term) } else { vec![0.0; matrix.nrows()] }
    }

    /// Writes a square matrix column after column, each padded to whole quads. Each row has a grid of its own.
    fn put_matrix(&mut self, vector: usize, matrix: &Mat<f64>, grids: &[f64]) {
        for index in 0..matrix.ncols() {
            let column = matrix.col_as_slice(index).iter().copied();
            self.put_on_grids(vector + index * grids.len().div_ceil(4), column.zip(grids.iter().copied()));
        }
    }

    fn put_cotangent(&mut self, config: &LayerConfig, Cotangent { mean, weights, spread }: &Cotangent) {
        // A row's features have a length of at most 1, so a vector's length bounds its product with them.
        let grid = |square: f64| power_of_two(square.sqrt()) / EXACT / FEATURE_GRID;
        let of_mean = grid(dot(mean, mean));
        self.put_on_grids(config.mean as usize, mean.iter().map(|&entry| (entry, of_mean)));
        self.put(config.cotangent_weights as usize, weights.iter().copied());
        let grids: Vec<f64> = self.sums_for_grids(spread, |entry| entry * entry).into_iter().map(grid).collect();
        self.put_matrix(config.spread as usize, spread, &grids);
    }
}

fn sums_along_rows(matrix: &Mat<f64>, term: impl Fn(f64) -> f64) -> Vec<f64> {
    let mut sums = vec![0.0; matrix.nrows()];
    for column in 0..matrix.ncols() {
        sums.iter_mut().zip(matrix.col_as_slice(column)).for_each(|(sum, &entry)| *sum += term(entry));
    }
    sums
}

/// The least power of two that is no smaller than `value`.
fn power_of_two(value: f64) -> f64 {
    const FRACTION: u64 = (1 << 52) - 1;
    f64::from_bits((value.max(f64::from(f32::MIN_POSITIVE)).to_bits() + FRACTION) & !FRACTION)
}

/// About how far a row can be from a knot along each input.
fn extents(layer: &Layer) -> Vec<f64> {
    if layer.knots() < SPANNING_KNOTS {
        return vec![2.0; layer.inputs()];
    }
    let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; layer.inputs()];
    for centre in layer.centres.chunks_exact(layer.inputs()) {
        ranges.iter_mut().zip(centre).for_each(|(range, &z)| *range = [range[0].min(z), range[1].max(z)]);
    }
    ranges.into_iter().map(|[low, high]| high - low).collect()
}

/// The table of shaders/real/extended.wgsl, with each entry's halves side by side in a vector.
pub fn powers() -> impl Iterator<Item = f64> {
    static DEFICITS: LazyLock<[f64; POWERS]> =
        LazyLock::new(|| std::array::from_fn(|step| (-LN_2 * step as f64 / POWERS as f64).exp_m1()));
    DEFICITS.iter().flat_map(|&deficit| [high(deficit), low(deficit), 0.0, 0.0].map(f64::from))
}

/// Each of the `chains` is a network with its place in the batch.
pub fn pack(layout: &BufferLayout, phase: Pass, chains: &[(usize, &Network)], extra: Extra) -> Vec<f32> {
    let real = layout.task.real;
    let mut halves = vec![0.0; 4 * layout.parameters * layout.task.halves()];
    let (highs, lows) = halves.split_at_mut(4 * layout.parameters);
    let mut buffer = Buffer { real, start: 0, highs, lows };
    if real.exceeds_f32() {
        buffer.put(0, powers());
    }
    let parts: Vec<Buffer> = layout.parameter_ends.iter().map(|&end| buffer.split_off(end)).collect();
    let tasks =
        parts.into_par_iter().zip(chains).enumerate().with_min_len(per_task(2 * layout.parameters / chains.len()));
    tasks.for_each(|(in_layout, (mut buffer, &(chain, network)))| {
        for (index, (layer, config)) in network.layers.iter().zip(layout.layers(in_layout)).enumerate() {
            let extents = extents(layer);
            if let (Extra::Observed(unit), Some(likelihood)) = (extra, network.likelihood) {
                buffer.put(config.likelihood as usize, likelihood.constants.into_iter().chain([unit]));
            }
            for place in 0..layer.nodes.len() {
                buffer.put_node(config, index, layer, place, &extents);
                if let Extra::Nystrom(nystrom) = extra {
                    let (whitener, score) = &nystrom[chain].nodes[index][place];
                    buffer.put_whitener(config, place, whitener);
                    let Discount { jitter, of_jitter, share } = nystrom[chain].discount;
                    let jitter = jitter.at(&layer.nodes[place].bandwidths);
                    buffer.put(config.scores as usize + place, [*score, share, jitter, of_jitter]);
                } else if phase.collapsed() && index + 1 == network.layers.len() {
                    // `gram_adjoint` leaves the adjoint whole, so the passes after it must not weigh it again.
                    buffer.put(config.weights as usize, std::iter::repeat_n(1.0, layer.knots()));
                    buffer.put_whitener(config, place, &network.whitener);
                    if let Extra::Cotangents(cotangents) = extra {
                        cotangents[chain].iter().for_each(|cotangent| buffer.put_cotangent(config, cotangent));
                    }
                }
            }
        }
    });
    halves
}
