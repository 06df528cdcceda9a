//! Reads a chain's results: its misfit's vectors, and then the others.

use super::layout::{BufferLayout, moment_parts, moment_spans};
use super::pack::{Extra, listed};
use super::shaders::SQUARES;
use crate::compute::{Adjoint, KERNEL_SLOPE, Misfit, Network, Sums, kernel_scale};
use crate::linalg::by_columns;

type Quad = [f64; 4];

pub fn values(results: &[Quad], rows: usize) -> Vec<f64> {
    results[SQUARES..].as_flattened()[..rows].to_vec()
}

pub fn sums(network: &Network, results: &[Quad]) -> Sums {
    let m = network.last().knots();
    let (response, blocks) = results[SQUARES..].split_at(m.div_ceil(4));
    let fill = |l: usize, column: &mut [f64]| {
        for (quad, part) in column.chunks_mut(4).enumerate().skip(l / 4) {
            part.copy_from_slice(&blocks[4 * (quad * (quad + 1) / 2 + l / 4) + l % 4][..part.len()]);
        }
        column[..l].fill(0.0);
    };
    Sums { cross: by_columns(m, fill), response: response.as_flattened()[..m].to_vec() }
}

/// The sums of the two halves of the misfit's vectors.
fn halves(results: &[Quad]) -> [f64; 2] {
    let (first, second) = results[..SQUARES].split_at(SQUARES / 2);
    [first, second].map(|half| half.as_flattened().iter().sum())
}

pub fn misfit(results: &[Quad], extra: Extra) -> Misfit {
    let [clipped, second] = halves(results);
    Misfit { clipped, unclipped: if matches!(extra, Extra::Observed(_)) { clipped } else { second } }
}

pub fn parameter(results: &[Quad], extra: Extra) -> f64 {
    if matches!(extra, Extra::Observed(_)) { halves(results)[1] } else { 0.0 }
}

/// See shaders/moments.wgsl for what the results hold.
pub fn adjoint(layout: &BufferLayout, chain: usize, network: &Network, results: &[Quad]) -> Adjoint {
    let mut layers = network.zero_adjoint().layers;
    for (index, ((into, layer), config)) in layers.iter_mut().zip(&network.layers).zip(layout.layers(chain)).enumerate()
    {
        let d = layer.inputs();
        let (quads, spans) = (config.knot_quads as usize, moment_spans(config));
        let collapsed = layout.task.pass.collapsed() && index + 1 == network.layers.len();
        let parts = moment_parts(config);
        let moments = results[SQUARES + config.moments as usize..].chunks(parts.iter().sum());
        for ((adjoint, node), mut moments) in into.nodes.iter_mut().zip(&layer.nodes).zip(moments) {
            let [of_adjoints, zeroth, second, first] =
                parts.map(|length| moments.split_off(..length).unwrap_or_default());
            if !collapsed {
                let sum: f64 = of_adjoints.as_flattened().iter().sum();
                adjoint.weights.iter_mut().zip(zeroth.as_flattened()).for_each(|(weight, own)| *weight = own + sum);
            }
            for (entry, (j, _)) in listed(index, node).enumerate() {
                let shares = &second[entry / 4 * 4 * spans..][..4 * spans];
                adjoint.bandwidths[j] = KERNEL_SLOPE * shares.iter().map(|inputs| inputs[entry % 4]).sum::<f64>();
            }
            for (j, first) in first.chunks(quads).take(d).enumerate() {
                let scale = KERNEL_SLOPE * kernel_scale(node.bandwidths[j]);
                let centres = into.centres.iter_mut().skip(j).step_by(d);
                for ((centre, own), &weight) in centres.zip(first.as_flattened()).zip(&node.weights) {
                    *centre += scale * if collapsed { 1.0 } else { weight } * own;
                }
            }
        }
    }
    let [clipped, unclipped] = halves(results);
    Adjoint { layers, squares: if layout.task.pass.collapsed() { unclipped } else { clipped }, parameter: 0.0 }
}
