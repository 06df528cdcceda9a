//! Precise Gram matrices at the knots. Small ones share a round trip, and a large one is cut into strips of points.

use std::ops::Range;

use super::Gpu;
use super::lane::{Launch, Reserved, Trip};
use super::layout::{Budget, VECTOR, cost};
use super::pack::powers;
use super::shaders::{POWERS, Plan, Real, Shader, Slab, Step, Tiles, high, low};
use crate::compute::cpu::Gram;
use crate::compute::{GramOrder, kernel_scale};
use crate::data::Points;
use crate::error::{Error, Result};

/// Some quads of one order's points.
struct Strip {
    order: usize,
    quads: Range<usize>,
}

/// What strips take of a round trip: vectors of parameters, vectors of results, and multiplications.
type Load = [u64; 3];

fn load(order: &GramOrder, quads: usize) -> Load {
    let d = order.points.dim();
    let knot_quads = order.knots.div_ceil(4);
    let blocks = quads * knot_quads;
    [2 * d * (quads + knot_quads + 1), 8 * blocks, 16 * blocks * (2 * d + 12) * cost(Real::Paired) as usize]
        .map(|count| count as u64)
}

fn bearable([parameters, results, work]: Load, budget: Budget) -> bool {
    (parameters + 2 * POWERS as u64).max(results + 2) <= (budget.binding_bytes / VECTOR) as u64
        && work <= budget.chunk_work
}

/// The strips of each round trip.
fn trips(orders: &[GramOrder], budget: Budget) -> Result<Vec<Vec<Strip>>> {
    let most_strips = wgpu::Limits::default().max_compute_workgroups_per_dimension as usize;
    let mut trips = Vec::<Vec<Strip>>::new();
    let mut taken = Load::default();
    for (index, order) in orders.iter().enumerate() {
        let quads = order.points.count().div_ceil(4);
        let mut sizes = std::iter::successors(Some(quads), |&size| (size > 1).then(|| size.div_ceil(2)));
        let size = sizes.find(|&size| bearable(load(order, size), budget)).ok_or_else(|| {
            Error::Device("a node's knots do not fit the GPU's buffers; lower --knots, or use --device cpu".into())
        })?;
        for first in (0..quads).step_by(size) {
            let strip = Strip { order: index, quads: first..quads.min(first + size) };
            let own = load(order, strip.quads.len());
            taken = std::array::from_fn(|part| taken[part] + own[part]);
            match trips.last_mut() {
                Some(trip) if trip.len() < most_strips && bearable(taken, budget) => trip.push(strip),
                _ => {
                    trips.push(vec![strip]);
                    taken = own;
                }
            }
        }
    }
    Ok(trips)
}

/// The strips' plans, and their parameters. See shaders/knot_gram.wgsl.
fn pack(orders: &[GramOrder], strips: &[Strip]) -> (Vec<Plan>, Vec<f64>) {
    let mut plans = Vec::new();
    let mut numbers = Vec::from_iter(powers());
    let mut results = 0;
    for Strip { order, quads } in strips {
        let GramOrder { points, knots, bandwidths } = orders[*order];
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
        plans.push(Plan { inputs, knot_quads, length, source, centres, scales, results, ..Plan::default() });
        results += 4 * length * knot_quads;
    }
    (plans, numbers)
}

impl Gpu {
    pub(super) fn precise_grams(&self, orders: &[GramOrder]) -> Result<Vec<Gram>> {
        let mut grams: Vec<_> =
            orders.iter().map(|order| Gram { deficits: Points::zeros(order.points.count(), order.knots) }).collect();
        for strips in trips(orders, self.budget)? {
            let (plans, numbers) = pack(orders, &strips);
            let results = self.gram_trip(&plans, &numbers)?;
            for (strip, plan) in strips.into_iter().zip(plans) {
                let deficits = &mut grams[strip.order].deficits;
                for (quad, row) in
                    strip.quads.zip(results[plan.results as usize..].chunks(4 * plan.knot_quads as usize))
                {
                    for (knot, lanes) in row.iter().enumerate().take(deficits.dim()) {
                        (0..4).for_each(|lane| *deficits.at_mut(4 * quad + lane, knot) = lanes[lane]);
                    }
                }
            }
        }
        Ok(grams)
    }

    fn gram_trip(&self, plans: &[Plan], numbers: &[f64]) -> Result<Vec<[f64; 4]>> {
        let blocks = plans.iter().map(|plan| (plan.length * plan.knot_quads) as usize);
        let results = 4 * blocks.clone().sum::<usize>();
        let widest = blocks.max().unwrap_or(0);
        let work =
            plans.iter().map(|plan| 16 * u64::from(plan.length * plan.knot_quads) * u64::from(2 * plan.inputs + 12));
        let workgroups = [widest.div_ceil(Tiles::USUAL.workgroup), 1, plans.len()].map(|count| count as u32);
        let trip = Trip {
            real: self.precise,
            plans: plans.to_vec(),
            parameters: numbers.iter().copied().map(high).chain(numbers.iter().copied().map(low)).collect(),
            steps: vec![Step { low_parameters: (numbers.len() / 4) as u32, ..Step::default() }],
            launches: vec![Launch {
                shader: Shader::KnotGram,
                step: 0,
                page: 0,
                slab: Slab::default(),
                workgroups,
                work: work.sum(),
            }],
            results,
            reserved: Reserved::default(),
        };
        self.on_lane(|lane| lane.run(self, &trip))
    }
}
