//! The passes on the CPU: chains and segments of rows in parallel, each segment a tile at a time.

mod functions;
mod kernel;
mod real;
mod simd;
#[cfg(test)]
mod tests;
mod tile;
mod workspace;

use std::ops::Range;
use std::sync::Arc;

use faer::{Mat, MatRef};
use rayon::prelude::*;

pub use functions::{Distances, waves};
pub use kernel::{Gram, Kernel, KernelAdjoint, KernelScratch, mapped};
use real::Real;
use tile::{PreparedCotangent, PreparedNetwork};
use workspace::{Lease, Pool, Workspace};

use super::meter::InPass;
use super::{Adjoint, Cotangent, CotangentFn, Device, GramRequest, Misfit, Network, Sums};
use crate::data::{Line, Rows, TILE};
use crate::error::Result;
use crate::linalg::{add_scaled, by_columns, product, times};

/// Tiles whose products are summed in the pass's precision before they are added in float64.
const TILES_PER_SUM: usize = 4;
/// A chain whose traces fit in this many bytes keeps them for the backward pass; a larger one computes them again.
const KEPT_TRACE_BYTES: usize = 32 << 20;

/// The CPU, with gradients in precision `T`.
pub struct Cpu<T = f32> {
    data: Arc<Rows>,
    gradients: Pool<T>,
    precise: Pool<f64>,
}

/// Splits the tiles into tasks. The split ignores the number of threads, so sums always have the same order.
fn segments(rows: usize, network: &Network) -> Vec<Range<usize>> {
    const MAX_SEGMENTS: usize = 64;
    const MIN_ROWS: usize = 512;
    // Each segment has its own knots × knots sum, which must be small beside its work.
    const MIN_ROWS_PER_KNOT: usize = 8;
    let tiles = rows.div_ceil(TILE);
    let min_tiles = (MIN_ROWS_PER_KNOT * network.last().knots()).max(MIN_ROWS) / TILE;
    let size = tiles.div_ceil(MAX_SEGMENTS).max(min_tiles).next_multiple_of(TILES_PER_SUM);
    (0..tiles).step_by(size).map(|start| start..tiles.min(start + size)).collect()
}

/// The sums of Φ = k L⁻ᵀ from those of k.
fn whitened(Sums { cross, response }: Sums, whitener: MatRef<f64>) -> Sums {
    let cross = Mat::from_fn(response.len(), response.len(), |k, l| cross[(k.max(l), k.min(l))]);
    let cross = product(product(whitener, cross.as_ref()).as_ref(), whitener.transpose());
    Sums { cross, response: times(whitener, &response) }
}

/// The cotangent for k in place of Φ.
fn folded(Cotangent { mean, weights, spread }: Cotangent, whitener: MatRef<f64>) -> Cotangent {
    Cotangent { mean: times(whitener.transpose(), &mean), weights, spread: product(spread.as_ref(), whitener) }
}

impl<T: Real> Cpu<T> {
    pub fn new(data: Arc<Rows>) -> Self {
        Self { data, gradients: Pool::new(), precise: Pool::new() }
    }

    /// One chain's sums. With `keep`, also each segment's traces.
    fn chain_sums(
        &self,
        rows: usize,
        network: &Network,
        prepared: &PreparedNetwork<T>,
        keep: bool,
    ) -> (Sums, Vec<Option<Lease<'_, T>>>) {
        let m = network.last().knots();
        let segment = |tiles: Range<usize>| {
            let _timed = InPass::begin();
            let mut lease = self.gradients.lease(if keep { tiles.len() } else { TILES_PER_SUM });
            let Workspace { traces, scratch } = &mut lease.workspace;
            let mut sums = vec![0.0; (m + 1) * (m + 1)];
            for first in tiles.clone().step_by(TILES_PER_SUM) {
                let count = TILES_PER_SUM.min(tiles.end - first);
                let traces = &mut traces[if keep { first - tiles.start } else { 0 }..][..count];
                let mut features: [&[Line<T>]; TILES_PER_SUM] = Default::default();
                for (offset, trace) in traces.iter_mut().enumerate() {
                    prepared.forward(&self.data, rows, first + offset, trace, scratch);
                    features[offset] = trace.features();
                }
                simd::cross(&features[..count], &mut sums);
            }
            (sums, keep.then_some(lease))
        };
        let (mut parts, kept): (Vec<_>, Vec<_>) = segments(rows, network).into_par_iter().map(segment).unzip();
        let mut total = parts.remove(0);
        parts.iter().for_each(|part| add_scaled(&mut total, 1.0, part));
        // y is the line after Φ's, so the last row holds Φᵀy.
        let cross = by_columns(m, |l, column| {
            column.iter_mut().zip(total[l..].iter().step_by(m + 1)).for_each(|(entry, sum)| *entry = *sum);
        });
        let sums = Sums { cross, response: total[m * (m + 1)..][..m].to_vec() };
        (if prepared.is_unwhitened() { whitened(sums, network.whitener.as_ref()) } else { sums }, kept)
    }

    fn chain_backward(
        &self,
        rows: usize,
        network: &Network,
        prepared: &PreparedNetwork<T>,
        cotangent: Option<&PreparedCotangent<T>>,
        mut kept: Vec<Option<Lease<'_, T>>>,
    ) -> Adjoint {
        let segment = |(tiles, kept): (Range<usize>, Option<Lease<T>>)| {
            let _timed = InPass::begin();
            let mut adjoint = network.zero_adjoint();
            let traced = kept.is_some();
            let mut lease = kept.unwrap_or_else(|| self.gradients.lease(1));
            let Workspace { traces, scratch } = &mut lease.workspace;
            for (offset, tile) in tiles.enumerate() {
                if !traced {
                    prepared.forward(&self.data, rows, tile, &mut traces[0], scratch);
                }
                prepared.backward(cotangent, &traces[if traced { offset } else { 0 }], scratch, &mut adjoint);
            }
            adjoint
        };
        let segments = segments(rows, network);
        kept.resize_with(segments.len(), || None);
        let mut parts: Vec<Adjoint> = segments.into_par_iter().zip(kept).map(segment).collect();
        let mut total = parts.remove(0);
        parts.iter().for_each(|part| total.add_scaled(1.0, part));
        total
    }

    fn chain_misfit(&self, rows: usize, network: &Network) -> Misfit {
        let prepared = PreparedNetwork::<f64>::exact(network);
        let segment = |tiles: Range<usize>| {
            let _timed = InPass::begin();
            let mut lease = self.precise.lease(1);
            let Workspace { traces, scratch } = &mut lease.workspace;
            let mut misfit = Misfit::default();
            for tile in tiles {
                prepared.forward(&self.data, rows, tile, &mut traces[0], scratch);
                traces[0].add_misfit(&mut misfit);
            }
            misfit
        };
        let parts: Vec<Misfit> = segments(rows, network).into_par_iter().map(segment).collect();
        Misfit {
            clipped: parts.iter().map(|part| part.clipped).sum(),
            unclipped: parts.iter().map(|part| part.unclipped).sum(),
        }
    }

    fn chain_values(&self, rows: usize, network: &Network) -> Vec<f64> {
        let _timed = InPass::begin();
        let prepared = PreparedNetwork::<f64>::exact(network);
        let mut lease = self.precise.lease(1);
        let Workspace { traces, scratch } = &mut lease.workspace;
        let mut values = Vec::with_capacity(rows);
        for tile in 0..rows.div_ceil(TILE) {
            prepared.forward(&self.data, rows, tile, &mut traces[0], scratch);
            values.extend(traces[0].values());
        }
        values
    }
}

impl<T: Real> Device for Cpu<T> {
    /// A group for each thread, which then seldom waits for another.
    fn group_size(&self, chains: usize) -> usize {
        chains.div_ceil(rayon::current_num_threads())
    }

    fn grams(&self, orders: &[GramRequest]) -> Result<Vec<Gram>> {
        let gram = |order: &GramRequest| {
            Kernel::<f64>::new(&order.points.rows(order.knots), order.bandwidths).gram(order.points)
        };
        Ok(orders.par_iter().map(gram).collect())
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        let chain =
            |network: &&Network| self.chain_sums(rows, network, &PreparedNetwork::rough(network, true), false).0;
        Ok(networks.par_iter().map(chain).collect())
    }

    fn collapsed_backward(
        &self,
        rows: usize,
        networks: &[&Network],
        cotangents_of: &CotangentFn,
    ) -> Result<Vec<Option<Adjoint>>> {
        let chain = |(index, network): (usize, &&Network)| {
            let prepared = PreparedNetwork::rough(network, true);
            let keep = prepared.trace_bytes(self.data.x.dim()) * rows.div_ceil(TILE) <= KEPT_TRACE_BYTES;
            let (sums, kept) = self.chain_sums(rows, network, &prepared, keep);
            let cotangent = cotangents_of(&[index], &[sums]).pop()??;
            let cotangent = PreparedCotangent::new(&if prepared.is_unwhitened() {
                folded(cotangent, network.whitener.as_ref())
            } else {
                cotangent
            });
            Some(self.chain_backward(rows, network, &prepared, Some(&cotangent), kept))
        };
        Ok(networks.par_iter().enumerate().map(chain).collect())
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        let chain = |network: &&Network| {
            self.chain_backward(rows, network, &PreparedNetwork::rough(network, false), None, Vec::new())
        };
        Ok(networks.par_iter().map(chain).collect())
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        Ok(networks.par_iter().map(|network| self.chain_misfit(rows, network)).collect())
    }

    fn values(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Vec<f64>>> {
        Ok(networks.par_iter().map(|network| self.chain_values(rows, network)).collect())
    }
}
