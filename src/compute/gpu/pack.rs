//! Packs networks into the parameters' buffer. For split floats it also picks the grids: see shaders/real/split.wgsl.

use std::f64::consts::LN_2;

use faer::{MatRef, RowRef};

use super::layout::BufferLayout;
use super::shaders::{FEATURE_GRID, LayerConfig, POWERS, RealKind, high, low};
use crate::compute::operations::Pass;
use crate::compute::{Cotangent, Discount, Layer, Network, Node, Nystrom, kernel_scale};
use crate::linalg::{dot, row_sums};

/// A sum of multiples of a grid is exact in float32 up to this many times the grid.
const EXACT: f64 = (1 << 24) as f64;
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

/// The high halves, and then the low ones if the arithmetic has any.
struct Buffer {
    real: RealKind,
    halves: Vec<f32>,
    /// How far a low half lies behind its high one.
    lows: usize,
}

impl Buffer {
    /// Writes numbers from the start of a vector on.
    fn put(&mut self, vector: usize, values: impl IntoIterator<Item = f64>) {
        self.put_on_grid(vector, None, values);
    }

    fn put_on_grid(&mut self, vector: usize, grid: Option<f64>, values: impl IntoIterator<Item = f64>) {
        (4 * vector..).zip(values).for_each(|(at, value)| self.put_number(at, grid, value));
    }

    /// Writes one number. Only split floats heed the grid.
    fn put_number(&mut self, at: usize, grid: Option<f64>, value: f64) {
        let grid = grid.filter(|_| self.real == RealKind::Split);
        self.halves[at] = high(grid.map_or(value, |grid| (value / grid).round_ties_even() * grid));
        if self.real.exceeds_f32() {
            self.halves[self.lows + at] = high(value - f64::from(self.halves[at]));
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
            self.put_on_grid(config.centres as usize + entry * knot_quads, Some(grid), centres);
        }
        self.put(config.weights as usize + place * knot_quads, node.weights.iter().copied());
        let header = [node.weights.iter().sum(), listed(index, node).count() as f64, grid, deficit_grid];
        self.put(config.headers as usize + place, header);
    }

    fn put_whitener(&mut self, config: &LayerConfig, place: usize, whitener: MatRef<f64>) {
        let knot_quads = config.knot_quads as usize;
        let start = config.whitener as usize + 4 * place * knot_quads * knot_quads;
        self.put(config.feature_offsets as usize + place * knot_quads, row_sums(whitener));
        self.put_matrix(start, whitener, |row| {
            // Deficits have one sign, so no partial sum exceeds the positive terms' or the negative ones'.
            let side = |sign: f64| row.iter().map(|entry| (sign * entry).max(0.0)).sum::<f64>();
            power_of_two(side(1.0).max(side(-1.0))) * DEFICIT_STEPS / EXACT
        });
    }

    /// Writes a square matrix column after column, each padded to whole quads. Each row has a grid of its own.
    fn put_matrix(&mut self, vector: usize, matrix: MatRef<f64>, grid: impl Fn(RowRef<f64>) -> f64) {
        let grids: Vec<_> = matrix.row_iter().map(|row| (self.real == RealKind::Split).then(|| grid(row))).collect();
        for (index, column) in matrix.col_iter().enumerate() {
            let start = 4 * (vector + index * matrix.nrows().div_ceil(4));
            (start..).zip(&grids).zip(column.iter()).for_each(|((at, &grid), &entry)| self.put_number(at, grid, entry));
        }
    }

    fn put_cotangent(&mut self, config: &LayerConfig, Cotangent { mean, weights, spread }: &Cotangent) {
        // A row's features have a length of at most 1, so a vector's length bounds its product with them.
        let grid = |length: f64| power_of_two(length) / EXACT / FEATURE_GRID;
        self.put_on_grid(config.mean as usize, Some(grid(dot(mean, mean).sqrt())), mean.iter().copied());
        self.put(config.cotangent_weights as usize, weights.iter().copied());
        self.put_matrix(config.spread as usize, spread.as_ref(), |row| grid(row.norm_l2()));
    }
}

/// The least power of two that is no smaller than `value`.
fn power_of_two(value: f64) -> f64 {
    value.max(f64::from(f32::MIN_POSITIVE)).log2().ceil().exp2()
}

/// About how far a row can be from a knot along each input.
fn extents(layer: &Layer) -> Vec<f64> {
    if layer.knots() < SPANNING_KNOTS {
        return vec![2.0; layer.inputs()];
    }
    let extent = |j: usize| {
        let along = || layer.centres[j..].iter().step_by(layer.inputs()).copied();
        along().fold(f64::NEG_INFINITY, f64::max) - along().fold(f64::INFINITY, f64::min)
    };
    (0..layer.inputs()).map(extent).collect()
}

/// The table of shaders/real/extended.wgsl, with each entry's halves side by side in a vector.
pub fn powers() -> impl Iterator<Item = f64> {
    let deficit = |step: usize| (-LN_2 * step as f64 / POWERS as f64).exp_m1();
    (0..POWERS).map(deficit).flat_map(|deficit| [high(deficit), low(deficit), 0.0, 0.0].map(f64::from))
}

/// Each of the `chains` is a network with its place in the batch.
pub fn pack(layout: &BufferLayout, phase: Pass, chains: &[(usize, &Network)], extra: Extra) -> Vec<f32> {
    let real = layout.task.real;
    let lows = 4 * layout.parameters;
    let mut buffer = Buffer { real, halves: vec![0.0; if real.exceeds_f32() { 2 * lows } else { lows }], lows };
    if real.exceeds_f32() {
        buffer.put(0, powers());
    }
    for (in_layout, &(chain, network)) in chains.iter().enumerate() {
        for (index, (layer, config)) in network.layers.iter().zip(layout.layers(in_layout)).enumerate() {
            let extents = extents(layer);
            if let (Extra::Observed(unit), Some(likelihood)) = (extra, network.likelihood) {
                buffer.put(config.likelihood as usize, likelihood.constants.into_iter().chain([unit]));
            }
            for place in 0..layer.nodes.len() {
                buffer.put_node(config, index, layer, place, &extents);
                if let Extra::Nystrom(nystrom) = extra {
                    let (whitener, score) = &nystrom[chain].nodes[index][place];
                    buffer.put_whitener(config, place, whitener.as_ref());
                    let Discount { jitter, of_jitter, share } = nystrom[chain].discount;
                    let jitter = jitter.at(&layer.nodes[place].bandwidths);
                    buffer.put(config.scores as usize + place, [*score, share, jitter, of_jitter]);
                } else if phase.collapsed() && index + 1 == network.layers.len() {
                    // `gram_adjoint` leaves the adjoint whole, so the passes after it must not weigh it again.
                    buffer.put(config.weights as usize, std::iter::repeat_n(1.0, layer.knots()));
                    buffer.put_whitener(config, place, network.whitener.as_ref());
                    if let Extra::Cotangents(cotangents) = extra {
                        cotangents[chain].iter().for_each(|cotangent| buffer.put_cotangent(config, cotangent));
                    }
                }
            }
        }
    }
    buffer.halves
}
