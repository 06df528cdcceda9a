//! Precise Gram matrices at the knots. Small ones share a round trip, and a large one is cut into strips of points.

use std::ops::Range;

use super::Gpu;
use super::layout::{Budget, VECTOR, cost, halving};
use super::pack::powers;
use super::shaders::{CallConfig, LayerConfig, POWERS, RealKind, Shader, Slab, WORKGROUP, high, low};
use super::workspace::{Dispatch, Reserved, RoundTrip};
use crate::compute::cpu::Gram;
use crate::compute::operations::EXPONENTIAL;
use crate::compute::{GramRequest, kernel_scale};
use crate::data::{Points, TILE};
use crate::error::{Error, Result};

/// Some quads of the points of one Gram matrix.
struct GramStrip {
    order: usize,
    quads: Range<usize>,
}

/// What strips take of a round trip: vectors of parameters, vectors of results, and multiplications.
type Load = [u64; 3];

/// The multiplications for one entry of a Gram matrix: two for each input, and the exponential's.
fn entry_work(inputs: usize) -> usize {
    2 * inputs + EXPONENTIAL as usize
}

fn load(order: &GramRequest, quads: usize) -> Load {
    let d = order.points.dim();
    let knot_quads = order.knots.div_ceil(4);
    let blocks = quads * knot_quads;
    [2 * d * (quads + knot_quads + 1), 8 * blocks, 16 * blocks * entry_work(d) * cost(RealKind::Paired) as usize]
        .map(|count| count as u64)
}

fn fits([parameters, results, work]: Load, budget: Budget) -> bool {
    (parameters + 2 * POWERS as u64).max(results + 2) <= (budget.binding_bytes / VECTOR) as u64
        && work <= budget.chunk_work
}

/// The strips of each round trip.
fn round_trips(orders: &[GramRequest], budget: Budget) -> Result<Vec<Vec<GramStrip>>> {
    let max_strips = wgpu::Limits::default().max_compute_workgroups_per_dimension as usize;
    let mut round_trips = Vec::<Vec<GramStrip>>::new();
    let mut taken = Load::default();
    for (index, order) in orders.iter().enumerate() {
        let quads = order.points.count().div_ceil(4);
        let size = halving(quads).find(|&size| fits(load(order, size), budget)).ok_or_else(|| {
            Error::Device("a node's knots do not fit the GPU's buffers; lower --knots, or use --device cpu".into())
        })?;
        for first in (0..quads).step_by(size) {
            let strip = GramStrip { order: index, quads: first..quads.min(first + size) };
            let own = load(order, strip.quads.len());
            taken = std::array::from_fn(|part| taken[part] + own[part]);
            match round_trips.last_mut() {
                Some(round_trip) if round_trip.len() < max_strips && fits(taken, budget) => round_trip.push(strip),
                _ => {
                    round_trips.push(vec![strip]);
                    taken = own;
                }
            }
        }
    }
    Ok(round_trips)
}

/// The strips' configurations, and their parameters. See shaders/knot_gram.wgsl.
fn pack(orders: &[GramRequest], strips: &[GramStrip]) -> (Vec<LayerConfig>, Vec<f64>) {
    let mut configs = Vec::new();
    let mut numbers = Vec::from_iter(powers());
    let mut results = 0;
    for GramStrip { order, quads } in strips {
        let GramRequest { points, knots, bandwidths } = orders[*order];
        let knot_quads = knots.div_ceil(4);
        let [source, centres] = [quads.clone(), 0..knot_quads].map(|quads| {
            let start = numbers.len() / 4;
            for j in 0..points.dim() {
                numbers.extend((4 * quads.start..4 * quads.end).map(|i| points.at(i, j)));
            }
            start as u32
        });
        let scales = (numbers.len() / 4) as u32;
        numbers.extend(bandwidths.iter().flat_map(|&bandwidth| [kernel_scale(bandwidth); 4]));
        let [inputs, knot_quads, length] = [points.dim(), knot_quads, quads.len()].map(|count| count as u32);
        configs.push(LayerConfig {
            inputs,
            knot_quads,
            length,
            source,
            centres,
            scales,
            results,
            ..LayerConfig::default()
        });
        results += 4 * length * knot_quads;
    }
    (configs, numbers)
}

impl Gpu {
    pub(super) fn precise_grams(&self, orders: &[GramRequest]) -> Result<Vec<Gram>> {
        let mut grams: Vec<_> =
            orders.iter().map(|order| Gram { deficits: Points::zeros(order.points.count(), order.knots) }).collect();
        for strips in round_trips(orders, self.budget)? {
            let (configs, numbers) = pack(orders, &strips);
            let results = self.gram_round_trip(&configs, &numbers)?;
            for (strip, config) in strips.into_iter().zip(configs) {
                let deficits = &mut grams[strip.order].deficits;
                for (quad, row) in
                    strip.quads.zip(results[config.results as usize..].chunks(4 * config.knot_quads as usize))
                {
                    for (line, lanes) in deficits.tile_mut(4 * quad / TILE).iter_mut().zip(row) {
                        line.0[4 * quad % TILE..][..4].copy_from_slice(lanes);
                    }
                }
            }
        }
        Ok(grams)
    }

    fn gram_round_trip(&self, configs: &[LayerConfig], numbers: &[f64]) -> Result<Vec<[f64; 4]>> {
        let blocks = configs.iter().map(|config| (config.length * config.knot_quads) as usize);
        let results = 4 * blocks.clone().sum::<usize>();
        let max_blocks = blocks.max().unwrap_or(0);
        let work = configs.iter().map(|config| {
            16 * u64::from(config.length * config.knot_quads) * entry_work(config.inputs as usize) as u64
        });
        let workgroups = [max_blocks.div_ceil(WORKGROUP), 1, configs.len()].map(|count| count as u32);
        let round_trip = RoundTrip {
            real: self.precise,
            configs: configs.to_vec(),
            parameters: Some(numbers.iter().copied().map(high).chain(numbers.iter().copied().map(low)).collect()),
            calls: vec![CallConfig { low_parameters: (numbers.len() / 4) as u32, ..CallConfig::default() }],
            dispatches: vec![Dispatch {
                shader: Shader::KnotGram,
                call: 0,
                page: 0,
                slab: Slab::default(),
                workgroups,
                work: work.sum(),
            }],
            results,
            reserved: Reserved::default(),
        };
        self.run_alone(round_trip)
    }
}
