//! Packs networks into the parameters' buffer. For split floats it also picks the grids: see shaders/real/split.wgsl.

use std::f64::consts::LN_2;

use faer::{MatRef, RowRef};

use super::layout::Layout;
use super::shaders::{FEATURE_GRID, POWERS, Plan, Real, high, low};
use crate::compute::operations::Pass;
use crate::compute::{Cotangent, Layer, Network, Node, Nystrom, kernel_scale};
use crate::linalg::{dot, row_sums};

/// A sum of multiples of a grid is exact in float32 up to this many times the grid.
const EXACT: f64 = (1 << 24) as f64;
/// The steps of its grid that the largest deficit has. The whitener gets the other bits.
const DEFICIT_STEPS: f64 = 2048.0;
/// The scaled distances that a node's grids provide for: the least keeps them clear of underflow, and beyond the most
/// the kernel is so small that float32 will do.
const MIN_REACH: f64 = 1e-7;
const MAX_REACH: f64 = 4.0;
/// So many knots stretch about as far as the rows do. With fewer, the rows may be anywhere from -1 to 1.
const SPANNING_KNOTS: usize = 16;

/// What a phase needs besides the networks, by chain.
#[derive(Clone, Copy)]
pub enum Extra<'a> {
    Nothing,
    Seeds(&'a [Option<Cotangent>]),
    Nystrom(&'a [Nystrom]),
}

/// The inputs that a node of this layer looks at, and their scales. `pull` needs all of them past the first layer.
pub fn listed(layer: usize, node: &Node) -> impl Iterator<Item = (usize, f64)> {
    let inputs = node.bandwidths.iter().enumerate().filter(move |(_, bandwidth)| layer > 0 || **bandwidth != 0.0);
    inputs.map(|(j, &bandwidth)| (j, kernel_scale(bandwidth)))
}

/// The high halves, and then the low ones if the arithmetic has any.
struct Buffer {
    real: Real,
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

    /// Only split floats heed the grid.
    fn put_number(&mut self, at: usize, grid: Option<f64>, value: f64) {
        let grid = grid.filter(|_| self.real == Real::Split);
        self.halves[at] = high(grid.map_or(value, |grid| (value / grid).round_ties_even() * grid));
        if self.real.exceeds_f32() {
            self.halves[self.lows + at] = high(value - f64::from(self.halves[at]));
        }
    }

    /// Writes the node at `place` in layer `index`.
    fn put_node(&mut self, plan: &Plan, index: usize, layer: &Layer, place: usize, extents: &[f64]) {
        let node = &layer.nodes[place];
        let d = layer.inputs();
        let knot_quads = plan.knot_quads as usize;
        let square: f64 = listed(index, node).map(|(j, scale)| (scale * extents[j]).powi(2)).sum();
        let reach = square.sqrt().clamp(MIN_REACH, MAX_REACH);
        let grid = power_of_two(reach) / EXACT.sqrt();
        let deficit_grid = power_of_two((LN_2 * reach * reach).min(1.0)) / DEFICIT_STEPS;
        let wide = self.real.exceeds_f32();
        for (entry, (j, scale)) in (place * d..).zip(listed(index, node)) {
            self.put(plan.scales as usize + entry, [scale, j as f64]);
            let scaled = |&z: &f64| if wide { z * scale } else { f64::from(high(z) * high(scale)) };
            let centres = layer.centres[j..].iter().step_by(d).map(scaled);
            self.put_on_grid(plan.centres as usize + entry * knot_quads, Some(grid), centres);
        }
        self.put(plan.weights as usize + place * knot_quads, node.weights.iter().copied());
        let header = [node.weights.iter().sum(), listed(index, node).count() as f64, grid, deficit_grid];
        self.put(plan.offsets as usize + place, header);
    }

    fn put_whitener(&mut self, plan: &Plan, place: usize, whitener: MatRef<f64>) {
        let knot_quads = plan.knot_quads as usize;
        let start = plan.whitener as usize + 4 * place * knot_quads * knot_quads;
        self.put(plan.feature_offsets as usize + place * knot_quads, row_sums(whitener));
        self.put_matrix(start, whitener, |row| {
            // Deficits have one sign, so no partial sum exceeds the positive terms' or the negative ones'.
            let side = |sign: f64| row.iter().map(|entry| (sign * entry).max(0.0)).sum::<f64>();
            power_of_two(side(1.0).max(side(-1.0))) * DEFICIT_STEPS / EXACT
        });
    }

    /// Writes a square matrix column after column, each padded to whole quads. Each row has a grid of its own.
    fn put_matrix(&mut self, vector: usize, matrix: MatRef<f64>, grid: impl Fn(RowRef<f64>) -> f64) {
        let grids: Vec<_> = matrix.row_iter().map(|row| (self.real == Real::Split).then(|| grid(row))).collect();
        for (index, column) in matrix.col_iter().enumerate() {
            let start = 4 * (vector + index * matrix.nrows().div_ceil(4));
            (start..).zip(&grids).zip(column.iter()).for_each(|((at, &grid), &entry)| self.put_number(at, grid, entry));
        }
    }

    fn put_seed(&mut self, plan: &Plan, Cotangent { mean, weights, spread }: &Cotangent) {
        // A row's features have a length of at most 1, so a vector's length bounds its product with them.
        let grid = |length: f64| power_of_two(length) / EXACT / FEATURE_GRID;
        self.put_on_grid(plan.mean as usize, Some(grid(dot(mean, mean).sqrt())), mean.iter().copied());
        self.put(plan.seed_weights as usize, weights.iter().copied());
        self.put_matrix(plan.spread as usize, spread.as_ref(), |row| grid(row.norm_l2()));
    }
}

/// The least one that is no smaller.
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

/// The table of shaders/real/wide.wgsl, with each entry's halves side by side in a vector.
pub fn powers() -> impl Iterator<Item = f64> {
    let deficit = |step: usize| (-LN_2 * step as f64 / POWERS as f64).exp_m1();
    (0..POWERS).map(deficit).flat_map(|deficit| [high(deficit), low(deficit), 0.0, 0.0].map(f64::from))
}

pub fn pack(layout: &Layout, phase: Pass, networks: &[&Network], extra: Extra) -> Vec<f32> {
    let real = layout.task.real;
    let lows = 4 * layout.parameters;
    let mut buffer = Buffer { real, halves: vec![0.0; if real.exceeds_f32() { 2 * lows } else { lows }], lows };
    if real.exceeds_f32() {
        buffer.put(0, powers());
    }
    for (chain, network) in networks.iter().enumerate() {
        for (index, (layer, plan)) in network.layers.iter().zip(layout.layers(chain)).enumerate() {
            let extents = extents(layer);
            for place in 0..layer.nodes.len() {
                buffer.put_node(plan, index, layer, place, &extents);
                if let Extra::Nystrom(nystrom) = extra {
                    let (whitener, score) = &nystrom[chain].nodes[index][place];
                    buffer.put_whitener(plan, place, whitener.as_ref());
                    buffer.put(plan.scores as usize + place, [*score, nystrom[chain].share]);
                } else if phase.collapsed() && index + 1 == network.layers.len() {
                    // `spread` leaves the adjoint whole, so the passes after it must not weigh it again.
                    buffer.put(plan.weights as usize, std::iter::repeat_n(1.0, layer.knots()));
                    buffer.put_whitener(plan, place, network.whitener.as_ref());
                    if let Extra::Seeds(seeds) = extra {
                        seeds[chain].iter().for_each(|seed| buffer.put_seed(plan, seed));
                    }
                }
            }
        }
    }
    buffer.halves
}
