//! Where a group of chains lies in the buffers, and how many rows a slab can then hold. Sizes count vectors.

use super::shaders::{CHUNK_QUADS, PULL_QUADS, Plan, Tiles};
use crate::compute::operations::{Pass, operations};
use crate::compute::{Network, Precision};

/// The bytes of one vector.
pub const VECTOR: usize = 16;
/// The vectors that `misfit` writes, in front of the moments.
pub const SQUARES: usize = 2;
/// In float32 operations, about what one on pairs costs, or one in float64 on a desktop GPU.
pub const WIDE_COST: usize = 32;

/// What a device and its driver can bear.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub binding_bytes: usize,
    /// Operations in the least piece of work, one chunk of rows for a group of chains. Submissions are sized by their
    /// measured time, but cannot be smaller than that.
    pub chunk_work: u64,
    /// Loop iterations of one invocation, over all its loops. llvmpipe silently stops at 65,535.
    pub iterations: usize,
}

impl Default for Budget {
    fn default() -> Self {
        let binding_bytes = wgpu::Limits::default().max_storage_buffer_binding_size as usize;
        Self { binding_bytes, chunk_work: 10_000_000_000, iterations: 30_000 }
    }
}

pub struct Layout {
    /// Slots of each chain: as many as the deepest has layers.
    pub slots: usize,
    /// Quads of rows in a full slab.
    pub capacity: usize,
    /// By chain and slot. `plans` fills in what depends on the phase.
    plans: Vec<Plan>,
    /// Each chain's partial sums in the forward phase, and in the backward one.
    lengths: Vec<[usize; 2]>,
    /// The parameters' high halves.
    pub parameters: usize,
    /// And those of the scratch space.
    pub scratch: usize,
    /// Whether numbers have low halves too.
    pub wide: bool,
}

/// Hands out consecutive ranges.
#[derive(Default)]
struct Cursor(usize);

impl Cursor {
    /// Offsets past 2³² wrap, but only in a layout that `fits` refuses.
    fn take(&mut self, length: usize) -> u32 {
        self.0 += length;
        (self.0 - length) as u32
    }
}

/// The planes of [knot quad] in one node's moments.
pub fn moment_planes(plan: &Plan) -> usize {
    (2 + plan.inputs.div_ceil(4) * if plan.reads_rows == 1 { 1 } else { 5 }) as usize
}

impl Layout {
    /// The layout for as many of the first networks as fit together, and with the largest slab that they allow.
    /// `None` if not even one fits.
    pub fn fitted(
        pass: Pass,
        wide: bool,
        networks: &[&Network],
        rows: usize,
        budget: Budget,
        tiles: Tiles,
    ) -> Option<Self> {
        let quads = rows.div_ceil(4);
        let with = |chains: usize, chunks: usize| {
            Some(Self::new(pass, wide, &networks[..chains], quads.min(chunks * CHUNK_QUADS)))
                .filter(|layout| layout.fits(budget))
        };
        let brief = |&chains: &usize| {
            let work: u64 = networks[..chains].iter().map(|network| operations(pass, network)).sum();
            chains == 1
                || work * (rows.min(4 * CHUNK_QUADS) * if wide { WIDE_COST } else { 1 }) as u64 <= budget.chunk_work
        };
        let halving =
            |start: usize| std::iter::successors(Some(start), |&count| (count > 1).then(|| count.div_ceil(2)));
        let chains = halving(networks.len()).filter(brief).find(|&chains| with(chains, 1).is_some())?;
        let small =
            |layout: &Self| layout.capacity <= CHUNK_QUADS || layout.scratch_vectors() * VECTOR <= tiles.slab_bytes;
        // `reduce` loops over a slab's chunks.
        halving(quads.div_ceil(CHUNK_QUADS).min(budget.iterations))
            .find_map(|chunks| with(chains, chunks).filter(small))
    }

    fn fits(&self, budget: Budget) -> bool {
        // No dispatch has more invocations along x than there are partial sums, or blocks in a binding. The passes
        // that share memory have a workgroup for every few quads.
        let partials = self.capacity.div_ceil(CHUNK_QUADS) * self.lengths.iter().flatten().max().unwrap_or(&0);
        let workgroups = wgpu::Limits::default().max_compute_workgroups_per_dimension as usize;
        let vectors = (self.halves() * self.parameters).max(self.scratch_vectors()).max(2 * self.most_totals());
        vectors * VECTOR <= budget.binding_bytes
            && partials <= Tiles::USUAL.workgroup * workgroups
            && self.capacity <= Tiles::USUAL.tile.min(PULL_QUADS) * workgroups
    }

    fn new(pass: Pass, wide: bool, networks: &[&Network], capacity: usize) -> Self {
        let slots = networks.iter().map(|network| network.layers.len()).max().unwrap_or(1);
        let (mut parameters, mut scratch) = (Cursor::default(), Cursor::default());
        let (mut plans, mut lengths) = (vec![Plan::default(); slots * networks.len()], Vec::new());
        for (network, plans) in networks.iter().zip(plans.chunks_mut(slots)) {
            lengths.push(place(pass, network, capacity, plans, &mut parameters, &mut scratch));
        }
        Self { slots, capacity, plans, lengths, parameters: parameters.0, scratch: scratch.0, wide }
    }

    fn halves(&self) -> usize {
        1 + usize::from(self.wide)
    }

    pub fn scratch_vectors(&self) -> usize {
        self.halves() * self.scratch
    }

    /// The pairs that the longer phase reads back.
    pub fn most_totals(&self) -> usize {
        self.lengths.iter().map(|[forward, backward]| forward.max(backward)).sum()
    }

    pub fn chains(&self) -> usize {
        self.lengths.len()
    }

    /// The plans of the layers that a chain has.
    pub fn layers(&self, chain: usize) -> impl Iterator<Item = &Plan> {
        self.plans[chain * self.slots..][..self.slots].iter().filter(|plan| plan.nodes > 0)
    }

    /// Every chain's plan for one slot.
    pub fn slot(&self, slot: usize) -> impl Iterator<Item = &Plan> {
        self.plans.iter().skip(slot).step_by(self.slots)
    }

    /// The length of each chain's totals.
    pub fn lengths(&self, phase: Pass) -> impl Iterator<Item = usize> {
        self.lengths.iter().map(move |lengths| lengths[usize::from(phase != Pass::Sums)])
    }

    pub fn plans(&self, phase: Pass) -> Vec<Plan> {
        let (mut plans, mut totals) = (self.plans.clone(), Cursor::default());
        for (plans, length) in plans.chunks_mut(self.slots).zip(self.lengths(phase)) {
            let start = totals.take(length);
            plans.iter_mut().for_each(|plan| (plan.totals, plan.length) = (start, length as u32));
        }
        plans
    }
}

/// Places one chain, and returns the lengths of its forward and backward partial sums.
fn place(
    pass: Pass,
    network: &Network,
    capacity: usize,
    plans: &mut [Plan],
    parameters: &mut Cursor,
    scratch: &mut Cursor,
) -> [usize; 2] {
    let (depth, backward) = (network.layers.len() - 1, matches!(pass, Pass::CollapsedBackward | Pass::JointBackward));
    let last_quads = network.last().knots().div_ceil(4);
    let (collapsed_quads, seed_quads) = match pass {
        Pass::Sums => (last_quads, 0),
        Pass::CollapsedBackward => (last_quads, last_quads),
        Pass::JointBackward | Pass::Misfit => (0, 0),
    };
    // The layers take turns in one Gram matrix's space.
    let widest = network.layers.iter().map(|layer| layer.nodes.len() * layer.knots().div_ceil(4)).max().unwrap_or(0);
    let mut plan = Plan {
        gram: scratch.take(4 * capacity * if backward { widest } else { collapsed_quads }),
        features: scratch.take(4 * capacity * collapsed_quads),
        whitener: parameters.take(4 * collapsed_quads * collapsed_quads),
        feature_offsets: parameters.take(collapsed_quads),
        spread: parameters.take(4 * seed_quads * seed_quads),
        mean: parameters.take(seed_quads),
        seed_weights: parameters.take(seed_quads),
        ..Plan::default()
    };
    let mut moments = Cursor(SQUARES);
    for (index, layer) in network.layers.iter().enumerate() {
        let (nodes, inputs, knot_quads) = (layer.nodes.len(), layer.inputs(), layer.knots().div_ceil(4));
        plan = Plan {
            nodes: nodes as u32,
            inputs: inputs as u32,
            knot_quads: knot_quads as u32,
            reads_rows: u32::from(index == 0),
            half_rows: u32::from(network.shortcuts.precision == Precision::HalfRows),
            centres: parameters.take(nodes * inputs * knot_quads),
            scales: parameters.take(nodes * inputs),
            weights: parameters.take(nodes * knot_quads),
            offsets: parameters.take(nodes),
            values: scratch.take(nodes * capacity),
            pulls: scratch.take(nodes * capacity * usize::from(backward)),
            source: plan.values,
            source_pulls: plan.pulls,
            ..plan
        };
        plan.moments = moments.take(nodes * moment_planes(&plan) * knot_quads * usize::from(backward));
        plans[if index == depth { plans.len() - 1 } else { index }] = plan;
    }
    let lengths = [collapsed_quads + 2 * collapsed_quads * (collapsed_quads + 1), moments.0];
    let partials = scratch.take(capacity.div_ceil(CHUNK_QUADS) * lengths[0].max(lengths[1]));
    plans.iter_mut().for_each(|plan| plan.partials = partials);
    lengths
}
