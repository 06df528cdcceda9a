//! Packs networks into the parameters' buffer, and unpacks the totals that come back.

use faer::{Mat, MatRef};

use super::layout::{Layout, Pass, SQUARES, moment_planes};
use super::shaders::{high, low};
use crate::compute::{Adjoint, KERNEL_SLOPE, Misfit, Network, Seed, Sums, kernel_scale};
use crate::linalg::{add_scaled, row_sums};

type Vector = [f64; 4];

/// The parameters' buffer. `seeds` is empty except in the collapsed backward phase.
pub fn pack(layout: &Layout, phase: Pass, networks: &[&Network], seeds: &[Option<Seed>]) -> Vec<f32> {
    let mut numbers = vec![0.0; 4 * layout.parameters];
    for (chain, network) in networks.iter().enumerate() {
        for (index, (layer, plan)) in network.layers.iter().zip(layout.layers(chain)).enumerate() {
            let (d, padded) = (layer.inputs(), 4 * plan.knot_quads as usize);
            let at = |vector: u32| 4 * vector as usize;
            for (place, &centre) in layer.centres.iter().enumerate() {
                numbers[at(plan.centres) + place % d * padded + place / d] = centre;
            }
            for (place, node) in layer.nodes.iter().enumerate() {
                let scales = numbers[at(plan.scales) + 4 * place * d..].chunks_mut(4);
                scales.zip(&node.bandwidths).for_each(|(scale, &bandwidth)| scale.fill(kernel_scale(bandwidth)));
                numbers[at(plan.weights) + place * padded..][..layer.knots()].copy_from_slice(&node.weights);
                numbers[at(plan.offsets) + 4 * place..][..4].fill(node.weights.iter().sum());
            }
            if phase.collapsed() && index + 1 == network.layers.len() {
                // `spread` leaves the adjoint whole, so the passes after it must not weigh it again.
                numbers[at(plan.weights)..][..layer.knots()].fill(1.0);
                transposed_blocks(network.whitener.as_ref(), &mut numbers[at(plan.whitener)..]);
                numbers[at(plan.feature_offsets)..][..layer.knots()]
                    .copy_from_slice(&row_sums(network.whitener.as_ref()));
                if let Some(Some(seed)) = seeds.get(chain) {
                    transposed_blocks(seed.spread.as_ref(), &mut numbers[at(plan.spread)..]);
                    numbers[at(plan.mean)..][..layer.knots()].copy_from_slice(&seed.mean);
                    numbers[at(plan.seed_weights)..][..layer.knots()].copy_from_slice(&seed.weights);
                }
            }
        }
    }
    let lows = numbers.iter().filter(|_| phase == Pass::Misfit).copied().map(low);
    numbers.iter().copied().map(high).chain(lows).collect()
}

/// Writes a square matrix's transpose as 4 × 4 blocks, a row of blocks after another, each block by columns.
fn transposed_blocks(matrix: MatRef<f64>, out: &mut [f64]) {
    let quads = matrix.nrows().div_ceil(4);
    for l in 0..matrix.ncols() {
        for (k, &entry) in matrix.col(l).iter().enumerate() {
            out[16 * (l / 4 * quads + k / 4) + 4 * (k % 4) + l % 4] = entry;
        }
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
    let sum = |halves: &[Vector]| halves.as_flattened().iter().sum();
    Misfit { clipped: sum(&totals[..SQUARES / 2]), unclipped: sum(&totals[SQUARES / 2..SQUARES]) }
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
            for (j, bandwidth) in adjoint.bandwidths.iter_mut().enumerate() {
                *bandwidth = KERNEL_SLOPE * plane(2 + j / 4).iter().map(|inputs| inputs[j % 4]).sum::<f64>();
            }
            for (place, centre) in into.centres.iter_mut().enumerate() {
                let (k, j) = (place / d, place % d);
                let (weight, first) = (if collapsed { 1.0 } else { node.weights[k] }, plane(2 + d.div_ceil(4) + j));
                *centre -= KERNEL_SLOPE * kernel_scale(node.bandwidths[j]) * weight * first.as_flattened()[k];
            }
        }
    }
    let Misfit { clipped, unclipped } = misfit(totals);
    Adjoint { layers, squares: if phase.collapsed() { unclipped } else { clipped } }
}
