//! Carries a backward pass's sums through the Cholesky factors and the knots' positions to the parameters.

use faer::Mat;

use super::factored::{Factored, FactoredNode};
use crate::compute::cpu::{KernelAdjoint, KernelScratch};
use crate::compute::{Adjoint, Node};
use crate::data::{Line, Points, TILE};
use crate::linalg::{add_scaled, dot, product};
use crate::model::{Model, State};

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
    mut collapsed: Option<Mat<f64>>,
    gradient: &mut [f64],
) {
    let shape = &state.shape;
    let scale = 1.0 / model.tempered_variance(state);
    let points = factored.activations[0].count();
    let mut scratch = KernelScratch::default();
    // The adjoint of the current layer's outputs at the knots. The last layer's outputs feed nothing.
    let mut outputs = Points::zeros(points, 1);
    for layer in (0..=shape.depth()).rev() {
        let x = &factored.activations[layer];
        let rows = &adjoint.layers[layer];
        let mut inputs = Points::zeros(points, if layer > 0 { x.dim() } else { 0 });
        let mut centres: Vec<f64> = rows.centres.iter().map(|value| value * scale).collect();
        let mut weighted = vec![Line::zero(); shape.knots(layer)];
        for slot in shape.layer_slots(layer) {
            let node = factored.node(&slot);
            let rows = &rows.nodes[slot.node];
            let Node { bandwidths, weights } = &factored.network.layers[layer].nodes[slot.node];
            add_scaled(&mut gradient[slot.bandwidths.clone()], scale, &rows.bandwidths);
            let square = collapsed.take().unwrap_or_else(|| {
                let mut cotangent: Vec<f64> = rows.weights.iter().map(|value| value * scale).collect();
                for tile in 0..x.tiles() {
                    let output = &outputs.tile(tile)[slot.node].0;
                    let deficits = node.gram.deficits.tile(tile);
                    let common = output.iter().sum::<f64>();
                    cotangent
                        .iter_mut()
                        .zip(deficits)
                        .for_each(|(cotangent, line)| *cotangent += common + dot(&line.0, output));
                }
                let cotangent = node.factor.solve_lower(&cotangent);
                add_scaled(&mut gradient[slot.whitened.clone()], 1.0, &cotangent);
                let Some(map) = factored.non_centred.get(slot.node).filter(|_| layer + 1 == shape.depth()) else {
                    return through_factor(node, state.whitened(&slot), &cotangent);
                };
                let scores = state.whitened(&slot);
                let adjoints = map.backward(scores, &gradient[slot.whitened.clone()]);
                gradient[slot.whitened.clone()].copy_from_slice(&adjoints.scores);
                gradient[shape.last().bandwidths.start + slot.node] += adjoints.log_bandwidth;
                through_non_centred_factor(node, &map.whitened(scores), &cotangent, adjoints.factor)
            });
            let trace = (0..square.nrows()).map(|k| square[(k, k)]).sum();
            add_scaled(&mut gradient[slot.bandwidths.clone()], trace, &model.jitter.slopes(bandwidths));
            for tile in 0..x.tiles() {
                let output = &outputs.tile(tile)[slot.node].0;
                for (k, (line, deficits)) in weighted.iter_mut().zip(node.gram.deficits.tile(tile)).enumerate() {
                    line.0 = output.map(|output| output * weights[k]);
                    add_scaled(&mut line.0, 1.0, square.col_as_slice(k).get(tile * TILE..).unwrap_or_default());
                    line.0.iter_mut().zip(&deficits.0).for_each(|(line, deficit)| *line *= deficit + 1.0);
                }
                let adjoints = KernelAdjoint {
                    log_bandwidths: &mut gradient[slot.bandwidths.clone()],
                    positions: (layer > 0).then_some((inputs.tile_mut(tile), &mut centres)),
                };
                node.kernel.backward_tile(x.tile(tile), &weighted, &mut scratch, adjoints);
            }
        }
        outputs = Points::from_fn(points, inputs.dim(), |point, j| {
            let total = inputs.at(point, j) + centres.get(point * x.dim() + j).unwrap_or(&0.0);
            if x.at(point, j).abs() < 1.0 { total } else { 0.0 }
        });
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
