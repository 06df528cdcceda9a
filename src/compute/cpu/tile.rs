//! One tile of rows through one chain's network, forward and backward. Nothing here allocates once warm.

use super::kernel::{Kernel, Pulled, narrowed, room};
use super::real::Real;
use super::simd::{self, Affine};
use crate::compute::{Adjoint, Misfit, Network, Seed};
use crate::data::{Line, Rows, TILE};
use crate::model::clip;

struct Node<T> {
    kernel: Kernel<T>,
    weights: Vec<T>,
    /// Σ u, which the deficits leave out.
    offset: T,
}

/// A network in the precision of the pass.
pub struct Prepared<T> {
    layers: Vec<Vec<Node<T>>>,
    /// In the collapsed passes.
    whitener: Option<Affine<T>>,
}

/// A seed in the precision of the pass.
pub struct PreparedSeed<T> {
    mean: Vec<T>,
    weights: Vec<T>,
    spread: Affine<T>,
}

impl<T: Real> PreparedSeed<T> {
    pub fn new(seed: &Seed) -> Self {
        Self {
            mean: narrowed(&seed.mean),
            weights: narrowed(&seed.weights),
            spread: Affine::linear(seed.spread.as_ref()),
        }
    }
}

/// What the forward pass leaves of one tile for the backward pass.
#[derive(Default)]
pub struct Trace<T> {
    /// How many of the tile's rows are real.
    rows: usize,
    /// Each layer's inputs.
    inputs: Vec<Vec<Line<T>>>,
    /// Each layer's Gram matrices, node after node.
    grams: Vec<Vec<Line<T>>>,
    /// Φ when collapsed, else the last node's value before its clip; then y.
    last: Vec<Line<T>>,
}

impl<T: Real> Trace<T> {
    /// Φ, then y.
    pub fn features(&self) -> &[Line<T>] {
        &self.last
    }

    pub fn add_misfit(&self, misfit: &mut Misfit) {
        let (mut clipped, mut unclipped) = (0.0, 0.0);
        for (value, y) in self.last[0].0.iter().zip(&self.last[1].0).take(self.rows) {
            clipped += (y.wide() - clip(value.wide())).powi(2);
            unclipped += (y.wide() - value.wide()).powi(2);
        }
        misfit.clipped += clipped;
        misfit.unclipped += unclipped;
    }
}

#[derive(Default)]
pub struct Scratch<T> {
    scaled: Vec<Line<T>>,
    weighted: Vec<Line<T>>,
    /// The adjoints of the current layer's outputs, and of its inputs.
    outputs: Vec<Line<T>>,
    inputs: Vec<Line<T>>,
}

impl<T: Real> Prepared<T> {
    pub fn new(network: &Network, collapsed: bool) -> Self {
        let layers = network.layers.iter().map(|layer| {
            let nodes = layer.nodes.iter().map(|node| Node {
                kernel: Kernel::without_frozen(&layer.centres, &node.bandwidths, T::ROUNDING),
                weights: narrowed(&node.weights),
                offset: T::of(node.weights.iter().sum()),
            });
            nodes.collect()
        });
        Self { layers: layers.collect(), whitener: collapsed.then(|| Affine::whitening(network.whitener.as_ref())) }
    }

    /// About the size of one tile's trace.
    pub fn trace_bytes(&self, inputs: usize) -> usize {
        let lines: usize = self.layers.iter().flatten().map(|node| node.weights.len() + 1).sum();
        (inputs + lines + self.layers[self.layers.len() - 1][0].weights.len()) * size_of::<Line<T>>()
    }

    /// Runs tile `tile` of the first `rows` rows through the layers.
    pub fn forward(&self, data: &Rows, rows: usize, tile: usize, trace: &mut Trace<T>, scratch: &mut Scratch<T>) {
        let depth = self.layers.len() - 1;
        trace.rows = TILE.min(rows - tile * TILE);
        trace.inputs.resize_with(trace.inputs.len().max(depth + 1), Vec::new);
        trace.grams.resize_with(trace.grams.len().max(depth + 1), Vec::new);
        trace.inputs[0].resize(data.x.dim(), Line::zero());
        for (line, source) in trace.inputs[0].iter_mut().zip(data.x.tile(tile)) {
            line.0.iter_mut().zip(&source.0).for_each(|(x, &source)| *x = T::of(source));
        }
        for (layer, nodes) in self.layers.iter().enumerate() {
            let m = nodes[0].weights.len();
            let grams = room(&mut trace.grams[layer], nodes.len() * m);
            for (node, gram) in nodes.iter().zip(grams.chunks_mut(m)) {
                node.kernel.gram_tile(&trace.inputs[layer], &mut scratch.scaled, gram);
            }
            if layer < depth {
                let outputs = &mut trace.inputs[layer + 1];
                outputs.resize(nodes.len(), Line::zero());
                for ((node, gram), output) in nodes.iter().zip(grams.chunks(m)).zip(outputs) {
                    simd::combine(gram, &node.weights, node.offset, output);
                    output.0.iter_mut().for_each(|value| *value = clipped(*value));
                }
            }
        }
        let last = &self.layers[depth][0];
        let gram = &trace.grams[depth][..last.weights.len()];
        let lines = if self.whitener.is_some() { gram.len() } else { 1 };
        trace.last.resize(lines + 1, Line::zero());
        match &self.whitener {
            Some(whitener) => simd::transform(whitener, gram, &mut trace.last[..lines]),
            None => simd::combine(gram, &last.weights, last.offset, &mut trace.last[0]),
        }
        // Rows past the end get no features and no response, so they drop out of every sum.
        if trace.rows < TILE {
            trace.last.iter_mut().for_each(|line| line.0[trace.rows..].fill(T::default()));
        }
        for (y, &source) in trace.last[lines].0.iter_mut().zip(&data.y[tile * TILE..rows]) {
            *y = T::of(source);
        }
    }

    /// Adds one tile's share of the adjoint. There is a seed exactly when the forward pass was collapsed.
    pub fn backward(
        &self,
        seed: Option<&PreparedSeed<T>>,
        trace: &Trace<T>,
        scratch: &mut Scratch<T>,
        adjoint: &mut Adjoint,
    ) {
        let depth = self.layers.len() - 1;
        let (features, y) = trace.last.split_at(trace.last.len() - 1);
        let mut fit = features[0];
        match seed {
            Some(seed) => simd::combine(features, &seed.mean, T::default(), &mut fit),
            None => fit.0.iter_mut().for_each(|value| *value = clipped(*value)),
        }
        let residual = &mut room(&mut scratch.outputs, 1)[0];
        *residual = Line(std::array::from_fn(|i| y[0].0[i] - fit.0[i]));
        adjoint.squares += residual.0.iter().map(|r| r.wide().powi(2)).sum::<f64>();
        if seed.is_none() {
            stop_at_clip(residual, &fit);
        }
        for (layer, nodes) in self.layers.iter().enumerate().rev() {
            let (x, m) = (&trace.inputs[layer], nodes[0].weights.len());
            let into = &mut adjoint.layers[layer];
            let inputs = room(&mut scratch.inputs, if layer > 0 { x.len() } else { 0 });
            inputs.fill(Line::zero());
            for (index, node) in nodes.iter().enumerate() {
                let (gram, output) = (&trace.grams[layer][index * m..][..m], &scratch.outputs[index]);
                let weighted = room(&mut scratch.weighted, m);
                match seed.filter(|_| layer == depth) {
                    Some(seed) => {
                        simd::transform(&seed.spread, features, weighted);
                        simd::spread(gram, &seed.weights, output, weighted);
                    }
                    None => simd::weigh(gram, &node.weights, output, weighted, &mut into.nodes[index].weights),
                }
                let pulled = Pulled {
                    log_bandwidths: &mut into.nodes[index].bandwidths,
                    positions: (layer > 0).then_some((&mut *inputs, &mut into.centres)),
                };
                node.kernel.pull_tile(x, weighted, &mut scratch.scaled, pulled);
            }
            inputs.iter_mut().zip(x).for_each(|(adjoint, value)| stop_at_clip(adjoint, value));
            std::mem::swap(&mut scratch.inputs, &mut scratch.outputs);
        }
    }
}

fn clipped<T: Real>(value: T) -> T {
    let (low, high) = (T::of(-1.0), T::of(1.0));
    let value = if value < low { low } else { value };
    if value > high { high } else { value }
}

/// Ψ passes no derivative where it binds.
fn stop_at_clip<T: Real>(adjoint: &mut Line<T>, clipped: &Line<T>) {
    for (adjoint, &value) in adjoint.0.iter_mut().zip(&clipped.0) {
        *adjoint = if value * value < T::of(1.0) { *adjoint } else { T::default() };
    }
}
