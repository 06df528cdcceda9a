//! Carries a backward pass's sums through the Cholesky factors and the knots' positions to the parameters.

use std::borrow::Cow;

use faer::Mat;
use rayon::prelude::*;

use super::factored::{Factored, FactoredNode};
use crate::compute::cpu::{KernelAdjoint, KernelScratch};
use crate::compute::{Adjoint, Layer, Node};
use crate::data::{Line, Points, TILE};
use crate::linalg::{add_scaled, dot, product};
use crate::model::{Model, Slot, State};
use crate::tasks::per_task;

/// Adds the log likelihood's gradient in every log A and v to that of the prior. For a non-centred node the sum of the
/// two is then carried on to its z.
///
/// `adjoint` holds the rows' share, times s². `collapsed` is the derivative in the last node's k(Z, Z), where that node
/// is integrated out.
pub fn add_gradient(
    model: &Model,
    state: &State,
    factored: &Factored,
    adjoint: &Adjoint,
    collapsed: Option<Mat<f64>>,
    gradient: &mut [f64],
) {
    let shape = &state.shape;
    let scale = 1.0 / model.tempered_variance(state);
    let points = factored.activations[0].count();
    // The last layer's outputs feed nothing.
    let mut outputs = Points::zeros(points, 1);
    for layer in (0..=shape.depth()).rev() {
        let x = &factored.activations[layer];
        let rows = &adjoint.layers[layer];
        let collapsed = collapsed.as_ref().filter(|_| layer == shape.depth());
        let given = Given { model, state, factored, rows, scale, outputs: &outputs, collapsed, gradient };
        let slots: Vec<Slot> = shape.layer_slots(layer).collect();
        let tasks = slots.par_iter().with_min_len(per_task(points * shape.knots(layer)));
        let parts: Vec<NodeAdjoint> = tasks.map(|slot| given.of_node(slot)).collect();
        for (slot, part) in slots.into_iter().zip(&parts) {
            add_scaled(&mut gradient[slot.bandwidths], 1.0, &part.bandwidths);
            gradient[slot.whitened].copy_from_slice(&part.whitened);
            if let Some(outgoing) = part.outgoing {
                gradient[shape.last().bandwidths.start + slot.node] += outgoing;
            }
        }
        outputs = Points::from_fn(points, parts[0].inputs.dim(), |point, j| {
            let knot = |centres: &[f64]| centres.get(point * x.dim() + j).copied().unwrap_or(0.0);
            let of_nodes: f64 = parts.iter().map(|part| part.inputs.at(point, j) + knot(&part.centres)).sum();
            if x.at(point, j).abs() < 1.0 { scale * knot(&rows.centres) + of_nodes } else { 0.0 }
        });
    }
}

/// What the nodes of a layer start from.
struct Given<'a> {
    model: &'a Model,
    state: &'a State,
    factored: &'a Factored,
    /// The rows' share, and what it is to be multiplied by.
    rows: &'a Layer,
    scale: f64,
    /// The adjoint of the layer's outputs at the knots.
    outputs: &'a Points,
    collapsed: Option<&'a Mat<f64>>,
    /// The gradient so far.
    gradient: &'a [f64],
}

struct NodeAdjoint {
    /// What the gradient gains in the node's log A, and what it becomes in its v or z.
    bandwidths: Vec<f64>,
    whitened: Vec<f64>,
    /// What it gains in the last node's log bandwidth on a non-centred node.
    outgoing: Option<f64>,
    /// Past the first layer: the adjoints of its inputs at the knots, and of its centres.
    inputs: Points,
    centres: Vec<f64>,
}

impl Given<'_> {
    fn of_node(&self, slot: &Slot) -> NodeAdjoint {
        let &Self { model, factored, rows, scale, outputs, .. } = self;
        let (node, x) = (factored.node(slot), &factored.activations[slot.layer]);
        let Node { bandwidths, weights } = &factored.network.layers[slot.layer].nodes[slot.node];
        let mut own = NodeAdjoint {
            bandwidths: rows.nodes[slot.node].bandwidths.iter().map(|value| value * scale).collect(),
            whitened: self.gradient[slot.whitened.clone()].to_vec(),
            outgoing: None,
            inputs: Points::zeros(x.count(), if slot.layer > 0 { x.dim() } else { 0 }),
            centres: vec![0.0; rows.centres.len()],
        };
        let square = self.collapsed.map_or_else(|| Cow::Owned(self.of_square(slot, &mut own)), Cow::Borrowed);
        let trace = (0..square.nrows()).map(|k| square[(k, k)]).sum();
        add_scaled(&mut own.bandwidths, trace, &model.jitter.slopes(bandwidths));
        let (mut weighted, mut scratch) = (vec![Line::zero(); weights.len()], KernelScratch::default());
        for tile in 0..x.tiles() {
            let output = &outputs.tile(tile)[slot.node].0;
            for (k, (line, deficits)) in weighted.iter_mut().zip(node.gram.deficits.tile(tile)).enumerate() {
                line.0 = output.map(|output| output * weights[k]);
                add_scaled(&mut line.0, 1.0, square.col_as_slice(k).get(tile * TILE..).unwrap_or_default());
                line.0.iter_mut().zip(&deficits.0).for_each(|(line, deficit)| *line *= deficit + 1.0);
            }
            let adjoints = KernelAdjoint {
                log_bandwidths: &mut own.bandwidths,
                positions: (slot.layer > 0).then_some((own.inputs.tile_mut(tile), &mut own.centres)),
            };
            node.kernel.backward_tile(x.tile(tile), &weighted, &mut scratch, adjoints);
        }
        own
    }

    /// Carries the adjoint of a node's u on to its v or z. Returns that of its k(Z, Z).
    fn of_square(&self, slot: &Slot, own: &mut NodeAdjoint) -> Mat<f64> {
        let &Self { state, factored, rows, scale, outputs, .. } = self;
        let node = factored.node(slot);
        let mut cotangent: Vec<f64> = rows.nodes[slot.node].weights.iter().map(|value| value * scale).collect();
        for tile in 0..outputs.tiles() {
            let output = &outputs.tile(tile)[slot.node].0;
            let common = output.iter().sum::<f64>();
            let deficits = node.gram.deficits.tile(tile);
            cotangent
                .iter_mut()
                .zip(deficits)
                .for_each(|(cotangent, line)| *cotangent += common + dot(&line.0, output));
        }
        let cotangent = node.factor.solve_lower(&cotangent);
        add_scaled(&mut own.whitened, 1.0, &cotangent);
        let Some(map) = factored.non_centred.get(slot.node).filter(|_| slot.layer + 1 == state.shape.depth()) else {
            return through_factor(node, state.whitened(slot), &cotangent);
        };
        let scores = state.whitened(slot);
        let adjoints = map.backward(scores, &own.whitened);
        (own.whitened, own.outgoing) = (adjoints.scores, Some(adjoints.log_bandwidth));
        through_non_centred_factor(node, &map.whitened(scores), &cotangent, adjoints.factor)
    }
}

/// The adjoint of K through u = L⁻ᵀv, given that of v: −L⁻ᵀ T L⁻¹, where T is the lower triangle of v v̄ᵀ with its
/// diagonal halved. It is returned transposed, which is as good because K is symmetric.
fn through_factor(node: &FactoredNode, whitened: &[f64], cotangent: &[f64]) -> Mat<f64> {
    let m = whitened.len();
    let inverse = node.factor.inverse_lower();
    // Row i of T L⁻¹ is vᵢ times a running sum of the rows of L⁻¹.
    let mut partial = Mat::zeros(m, m);
    for j in 0..m {
        let column = inverse.col_as_slice(j);
        let out = partial.col_as_slice_mut(j);
        let mut running = 0.0;
        for i in j..m {
            let term = cotangent[i] * column[i];
            out[i] = -whitened[i] * (running + 0.5 * term);
            running += term;
        }
    }
    product(partial.transpose(), inverse.as_ref())
}

/// As `through_factor`, where the non-centring adds `direct` to Lᵀ times the adjoint of L, which is −v v̄ᵀ otherwise.
pub fn through_non_centred_factor(
    node: &FactoredNode,
    whitened: &[f64],
    cotangent: &[f64],
    mut direct: Mat<f64>,
) -> Mat<f64> {
    for (l, cotangent) in cotangent.iter().enumerate() {
        let column = direct.col_as_slice_mut(l);
        add_scaled(column, -cotangent, whitened);
        column[..l].fill(0.0);
        column[l] /= 2.0;
    }
    let inverse = node.factor.inverse_lower();
    product(inverse.transpose(), product(direct.as_ref(), inverse.as_ref()).as_ref())
}
