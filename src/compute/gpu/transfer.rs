//! Packs networks into the parameters' buffer, and unpacks the totals that come back.

use faer::{Mat, MatRef};

use super::layout::{Layout, moment_planes};
use super::shaders::{high, low};
use crate::compute::operations::Pass;
use crate::compute::{Adjoint, KERNEL_SLOPE, Misfit, Network, Node, Seed, Sums, kernel_scale};
use crate::linalg::{add_scaled, row_sums};

type Vector = [f64; 4];

/// The inputs that a node of this layer looks at. `pull` needs all of them past the first layer.
fn listed(layer: usize, node: &Node) -> impl Iterator<Item = (usize, f64)> {
    let inputs = node.bandwidths.iter().enumerate().filter(move |(_, bandwidth)| layer > 0 || **bandwidth != 0.0);
    inputs.map(|(j, &bandwidth)| (j, kernel_scale(bandwidth)))
}

/// The parameters' buffer. `seeds` is empty except in the collapsed backward phase.
pub fn pack(layout: &Layout, phase: Pass, networks: &[&Network], seeds: &[Option<Seed>]) -> Vec<f32> {
    let mut numbers = vec![0.0; 4 * layout.parameters];
    for (chain, network) in networks.iter().enumerate() {
        for (index, (layer, plan)) in network.layers.iter().zip(layout.layers(chain)).enumerate() {
            let (d, padded) = (layer.inputs(), 4 * plan.knot_quads as usize);
            let at = |vector: u32| 4 * vector as usize;
            for (place, node) in layer.nodes.iter().enumerate() {
                for (entry, (j, scale)) in (place * d..).zip(listed(index, node)) {
                    numbers[at(plan.scales) + 4 * entry..][..2].copy_from_slice(&[scale, j as f64]);
                    let centres = numbers[at(plan.centres) + entry * padded..].iter_mut();
                    for (number, &z) in centres.zip(layer.centres[j..].iter().step_by(d)) {
                        *number = if layout.wide { z } else { f64::from(high(z) * high(scale)) };
                    }
                }
                numbers[at(plan.weights) + place * padded..][..layer.knots()].copy_from_slice(&node.weights);
                let header = [node.weights.iter().sum(), listed(index, node).count() as f64];
                numbers[at(plan.offsets) + 4 * place..][..2].copy_from_slice(&header);
            }
            if phase.collapsed() && index + 1 == network.layers.len() {
                // `spread` leaves the adjoint whole, so the passes after it must not weigh it again.
                numbers[at(plan.weights)..][..layer.knots()].fill(1.0);
                transposed(network.whitener.as_ref(), &mut numbers[at(plan.whitener)..]);
                numbers[at(plan.feature_offsets)..][..layer.knots()]
                    .copy_from_slice(&row_sums(network.whitener.as_ref()));
                if let Some(Some(seed)) = seeds.get(chain) {
                    transposed(seed.spread.as_ref(), &mut numbers[at(plan.spread)..]);
                    numbers[at(plan.mean)..][..layer.knots()].copy_from_slice(&seed.mean);
                    numbers[at(plan.seed_weights)..][..layer.knots()].copy_from_slice(&seed.weights);
                }
            }
        }
    }
    let lows = numbers.iter().filter(|_| layout.wide).copied().map(low);
    numbers.iter().copied().map(high).chain(lows).collect()
}

/// Writes a square matrix column after column, each padded to whole quads.
fn transposed(matrix: MatRef<f64>, out: &mut [f64]) {
    for (column, out) in matrix.col_iter().zip(out.chunks_mut(matrix.nrows().next_multiple_of(4))) {
        out.iter_mut().zip(column.iter()).for_each(|(out, entry)| *out = *entry);
    }
}

pub fn sums(network: &Network, totals: &[Vector]) -> Sums {
    let m = network.last().knots();
    let (response, blocks) = totals.split_at(m.div_ceil(4));
    let entry =
        |k: usize, l: usize| if l <= k { blocks[4 * (k / 4 * (k / 4 + 1) / 2 + l / 4) + l % 4][k % 4] } else { 0.0 };
    Sums { cross: Mat::from_fn(m, m, entry), response: response.as_flattened()[..m].to_vec() }
}

pub fn misfit(totals: &[Vector]) -> Misfit {
    Misfit { clipped: totals[0].iter().sum(), unclipped: totals[1].iter().sum() }
}

/// See shaders/moments.wgsl for what the totals hold.
pub fn adjoint(layout: &Layout, chain: usize, phase: Pass, network: &Network, totals: &[Vector]) -> Adjoint {
    let mut layers = network.zero_adjoint();
    for (index, ((into, layer), plan)) in layers.iter_mut().zip(&network.layers).zip(layout.layers(chain)).enumerate() {
        let (d, quads) = (layer.inputs(), plan.knot_quads as usize);
        let collapsed = phase.collapsed() && index + 1 == network.layers.len();
        let moments = totals[plan.moments as usize..].chunks(moment_planes(plan) * quads);
        for ((adjoint, node), moments) in into.nodes.iter_mut().zip(&layer.nodes).zip(moments) {
            let plane = |plane: usize| &moments[plane * quads..][..quads];
            if !collapsed {
                adjoint.weights.copy_from_slice(&plane(0).as_flattened()[..layer.knots()]);
                add_scaled(&mut adjoint.weights, 1.0, plane(1).as_flattened());
            }
            for (entry, (j, _)) in listed(index, node).enumerate() {
                adjoint.bandwidths[j] =
                    KERNEL_SLOPE * plane(2 + entry / 4).iter().map(|inputs| inputs[entry % 4]).sum::<f64>();
            }
            for (place, centre) in into.centres.iter_mut().enumerate() {
                let (k, j) = (place / d, place % d);
                let (weight, first) = (if collapsed { 1.0 } else { node.weights[k] }, plane(2 + d.div_ceil(4) + j));
                *centre += KERNEL_SLOPE * kernel_scale(node.bandwidths[j]) * weight * first.as_flattened()[k];
            }
        }
    }
    let Misfit { clipped, unclipped } = misfit(totals);
    Adjoint { layers, squares: if phase.collapsed() { unclipped } else { clipped } }
}
