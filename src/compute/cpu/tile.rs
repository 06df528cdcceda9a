//! One tile of rows through one chain's network, forward and backward. Nothing here allocates once warm.

use super::kernel::{Kernel, KernelAdjoint, KernelScratch, lines, narrowed};
use super::real::Real;
use super::simd::{self, Affine};
use crate::compute::{Adjoint, Cotangent, Misfit, Network};
use crate::data::{Line, Observed, Rows, TILE};
use crate::model::{Conditioned, clip};

struct PreparedNode<T> {
    kernel: Kernel<T>,
    weights: Vec<T>,
    /// Σ u, which the deficits leave out.
    offset: T,
}

/// What a pass makes of the last node's Gram matrix.
enum Last<T> {
    Value,
    Whitened(Affine<T>),
    /// The features are k itself. L⁻¹ is applied to their sums, and folded into the cotangent.
    Unwhitened,
}

/// A network in the precision of the pass.
pub struct PreparedNetwork<T> {
    layers: Vec<Vec<PreparedNode<T>>>,
    last: Last<T>,
    likelihood: Option<Conditioned>,
}

/// What the observed responses of one tile make of f.
struct Deviance<T> {
    sum: f64,
    /// The log likelihood's derivatives: in its parameter, and in each row's f.
    parameter: f64,
    slopes: Line<T>,
}

impl<T: Real> Deviance<T> {
    /// From the last node's `values` at the rows from `first` on.
    fn new(likelihood: Conditioned, observed: &Observed, first: usize, values: &[T]) -> Self {
        let mut deviance = Self { sum: 0.0, parameter: 0.0, slopes: Line::zero() };
        for ((row, value), slope) in (first..).zip(values).zip(&mut deviance.slopes.0) {
            let terms = likelihood.at(observed, row, clip(value.to_f64()));
            deviance.sum -= 2.0 * terms.value;
            deviance.parameter += terms.parameter;
            *slope = T::of(terms.slope);
        }
        deviance
    }
}

/// A cotangent in the precision of the pass.
pub struct PreparedCotangent<T> {
    mean: Vec<T>,
    weights: Vec<T>,
    spread: Affine<T>,
}

impl<T: Real> PreparedCotangent<T> {
    pub fn new(cotangent: &Cotangent) -> Self {
        Self {
            mean: narrowed(&cotangent.mean),
            weights: narrowed(&cotangent.weights),
            spread: Affine::linear(cotangent.spread.as_ref()),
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
    /// The roots of the rows' weights, if they have any. Φ and y have been multiplied by them, but not a value.
    roots: Option<Line<T>>,
    /// It takes the place of the residuals, if the rows have observed responses and the pass is not collapsed.
    deviance: Option<Deviance<T>>,
}

impl<T: Real> Trace<T> {
    /// Φ, then y.
    pub fn features(&self) -> &[Line<T>] {
        &self.last
    }

    /// The last node's values before its clip, where it is not collapsed.
    pub fn values(&self) -> &[T] {
        &self.last[0].0[..self.rows]
    }

    pub fn add_misfit(&self, misfit: &mut Misfit) {
        if let Some(deviance) = &self.deviance {
            misfit.clipped += deviance.sum;
            misfit.unclipped += deviance.sum;
            return;
        }
        let mut clipped = 0.0;
        let mut unclipped = 0.0;
        for (i, (value, y)) in self.last[0].0.iter().zip(&self.last[1].0).take(self.rows).enumerate() {
            let root = self.roots.as_ref().map_or(1.0, |roots| roots.0[i].to_f64());
            clipped += (y.to_f64() - root * clip(value.to_f64())).powi(2);
            unclipped += (y.to_f64() - root * value.to_f64()).powi(2);
        }
        misfit.clipped += clipped;
        misfit.unclipped += unclipped;
    }
}

#[derive(Default)]
pub struct Scratch<T> {
    room: KernelScratch<T>,
    weighted: Vec<Line<T>>,
    /// The adjoints of the current layer's outputs, and of its inputs.
    outputs: Vec<Line<T>>,
    inputs: Vec<Line<T>>,
}

impl<T: Real> PreparedNetwork<T> {
    /// The network with its shortcuts.
    pub fn rough(network: &Network, collapsed: bool) -> Self {
        let single = size_of::<T>() == size_of::<f32>();
        let last = match collapsed {
            false => Last::Value,
            true if !single && network.shortcuts.unwhitened => Last::Unwhitened,
            true => Last::Whitened(Affine::whitening(network.whitener.as_ref())),
        };
        Self { last, ..Self::exact(network) }
    }

    pub fn exact(network: &Network) -> Self {
        let layers = network.layers.iter().map(|layer| {
            let nodes = layer.nodes.iter().map(|node| PreparedNode {
                kernel: Kernel::new(&layer.centres, &node.bandwidths),
                weights: narrowed(&node.weights),
                offset: T::of(node.weights.iter().sum()),
            });
            nodes.collect()
        });
        Self { layers: layers.collect(), last: Last::Value, likelihood: network.likelihood }
    }

    pub fn is_unwhitened(&self) -> bool {
        matches!(self.last, Last::Unwhitened)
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
            let grams = lines(&mut trace.grams[layer], nodes.len() * m);
            for (node, gram) in nodes.iter().zip(grams.chunks_mut(m)) {
                node.kernel.gram_tile(&trace.inputs[layer], TILE, &mut scratch.room, gram);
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
        let features = if matches!(self.last, Last::Value) { 1 } else { gram.len() };
        trace.last.resize(features + 1, Line::zero());
        match &self.last {
            Last::Unwhitened => simd::plus_one(gram, &mut trace.last),
            Last::Whitened(whitener) => simd::transform(whitener, gram, &mut trace.last[..features]),
            Last::Value => simd::combine(gram, &last.weights, last.offset, &mut trace.last[0]),
        }
        // Rows past the end get no features and no response, so they drop out of every sum.
        if trace.rows < TILE {
            trace.last.iter_mut().for_each(|line| line.0[trace.rows..].fill(T::default()));
        }
        for (y, &source) in trace.last[features].0.iter_mut().zip(&data.y[tile * TILE..rows]) {
            *y = T::of(source);
        }
        trace.roots = data.weights.as_ref().map(|weights| {
            Line(std::array::from_fn(|i| T::of(weights.get(tile * TILE + i).map_or(0.0, |weight| weight.sqrt()))))
        });
        let first = usize::from(matches!(self.last, Last::Value));
        scale(&mut trace.last[first..], trace.roots.as_ref());
        let both = self.likelihood.zip(data.observed.as_ref()).filter(|_| matches!(self.last, Last::Value));
        trace.deviance =
            both.map(|(likelihood, observed)| Deviance::new(likelihood, observed, tile * TILE, trace.values()));
    }

    /// Adds one tile's share of the adjoint. There is a cotangent exactly when the forward pass was collapsed.
    pub fn backward(
        &self,
        cotangent: Option<&PreparedCotangent<T>>,
        trace: &Trace<T>,
        scratch: &mut Scratch<T>,
        adjoint: &mut Adjoint,
    ) {
        let depth = self.layers.len() - 1;
        let (features, y) = trace.last.split_at(trace.last.len() - 1);
        let mut fit = features[0];
        match cotangent {
            Some(cotangent) => simd::combine(features, &cotangent.mean, T::default(), &mut fit),
            None => fit.0.iter_mut().for_each(|value| *value = clipped(*value)),
        }
        let roots = trace.roots.as_ref();
        let residual = lines(&mut scratch.outputs, 1);
        if let Some(deviance) = &trace.deviance {
            residual[0] = deviance.slopes;
            adjoint.squares += deviance.sum;
            adjoint.parameter += deviance.parameter;
        } else {
            let joint_roots = roots.filter(|_| cotangent.is_none());
            let mut scaled_fit = [fit];
            scale(&mut scaled_fit, joint_roots);
            residual[0] = Line(std::array::from_fn(|i| y[0].0[i] - scaled_fit[0].0[i]));
            adjoint.squares += residual[0].0.iter().map(|r| r.to_f64().powi(2)).sum::<f64>();
            scale(residual, joint_roots);
        }
        if cotangent.is_none() {
            stop_at_clip(&mut residual[0], &fit);
        }
        for (layer, nodes) in self.layers.iter().enumerate().rev() {
            let x = &trace.inputs[layer];
            let m = nodes[0].weights.len();
            let into = &mut adjoint.layers[layer];
            let inputs = lines(&mut scratch.inputs, if layer > 0 { x.len() } else { 0 });
            inputs.fill(Line::zero());
            for (index, node) in nodes.iter().enumerate() {
                let gram = &trace.grams[layer][index * m..][..m];
                let output = &scratch.outputs[index];
                let weighted = lines(&mut scratch.weighted, m);
                match cotangent.filter(|_| layer == depth) {
                    Some(cotangent) => {
                        simd::transform(&cotangent.spread, features, weighted);
                        simd::gram_adjoint(gram, &cotangent.weights, output, weighted);
                        scale(weighted, roots);
                    }
                    None => simd::weigh(gram, &node.weights, output, weighted, &mut into.nodes[index].weights),
                }
                let derivatives = KernelAdjoint {
                    log_bandwidths: &mut into.nodes[index].bandwidths,
                    positions: (layer > 0).then_some((&mut *inputs, &mut into.centres)),
                };
                node.kernel.backward_tile(x, weighted, &mut scratch.room, derivatives);
            }
            inputs.iter_mut().zip(x).for_each(|(adjoint, value)| stop_at_clip(adjoint, value));
            std::mem::swap(&mut scratch.inputs, &mut scratch.outputs);
        }
    }
}

/// Multiplies each line by the roots of the rows' weights, if they have any.
fn scale<T: Real>(lines: &mut [Line<T>], roots: Option<&Line<T>>) {
    if let Some(roots) = roots {
        simd::scale(roots, lines);
    }
}

fn clipped<T: Real>(value: T) -> T {
    let low = T::of(-1.0);
    let high = T::of(1.0);
    let value = if value < low { low } else { value };
    if value > high { high } else { value }
}

/// Ψ passes no derivative where it binds.
fn stop_at_clip<T: Real>(adjoint: &mut Line<T>, clipped: &Line<T>) {
    for (adjoint, &value) in adjoint.0.iter_mut().zip(&clipped.0) {
        *adjoint = if value * value < T::of(1.0) { *adjoint } else { T::default() };
    }
}
