//! Where a group of chains lies in the buffers, and how many rows a slab can then hold. Sizes count vectors.

use super::shaders::{CHUNK_QUADS, Plan, WORKGROUP};
use crate::compute::Network;

/// The bytes of one vector.
pub const VECTOR: usize = 16;
/// The vectors that `misfit` writes, in front of the moments.
pub const SQUARES: usize = 4;
/// In float32 operations, about what one on pairs costs, or one in float64 on a desktop GPU.
pub const WIDE_COST: usize = 32;

/// What a device and its driver can bear.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub binding_bytes: usize,
    /// Multiplications in one submission. Desktop drivers reset a GPU whose submission takes about two seconds,
    /// and the default leaves a margin of six on one that does only 10¹¹ a second.
    pub submission_work: u64,
    /// Loop iterations of one invocation, over all its loops. llvmpipe silently stops at 65,535.
    pub iterations: usize,
}

impl Default for Budget {
    fn default() -> Self {
        let binding_bytes = wgpu::Limits::default().max_storage_buffer_binding_size as usize;
        Self { binding_bytes, submission_work: 30_000_000_000, iterations: 30_000 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Sums,
    CollapsedBackward,
    JointBackward,
    Misfit,
}

impl Pass {
    pub fn collapsed(self) -> bool {
        matches!(self, Self::Sums | Self::CollapsedBackward)
    }
}

/// The lengths of the working buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    pub steps: usize,
    pub plans: usize,
    pub parameters: usize,
    pub scratch: usize,
    pub totals: usize,
}

impl Sizes {
    pub fn max(self, other: Self) -> Self {
        Self {
            steps: self.steps.max(other.steps),
            plans: self.plans.max(other.plans),
            parameters: self.parameters.max(other.parameters),
            scratch: self.scratch.max(other.scratch),
            totals: self.totals.max(other.totals),
        }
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
    pub sizes: Sizes,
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
    (2 + plan.inputs.div_ceil(4) + if plan.reads_rows == 1 { 0 } else { plan.inputs }) as usize
}

impl Layout {
    /// The layout for as many of the first networks as fit together, and with the largest slab that they allow.
    /// `None` if not even one fits.
    pub fn fitted(pass: Pass, networks: &[&Network], rows: usize, budget: Budget) -> Option<Self> {
        let quads = rows.div_ceil(4);
        let with = |chains: usize, chunks: usize| {
            let (networks, capacity) = (&networks[..chains], quads.min(chunks * CHUNK_QUADS));
            let least = chains == 1 && chunks == 1;
            let brief = least || 4 * capacity as u64 * row_work(pass, networks) as u64 <= budget.submission_work;
            Some(Self::new(pass, networks, capacity)).filter(|layout| brief && layout.fits(budget))
        };
        let halving =
            |start: usize| std::iter::successors(Some(start), |&count| (count > 1).then(|| count.div_ceil(2)));
        let chains = halving(networks.len()).find(|&chains| with(chains, 1).is_some())?;
        // `reduce` loops over a slab's chunks.
        halving(quads.div_ceil(CHUNK_QUADS).min(budget.iterations)).find_map(|chunks| with(chains, chunks))
    }

    fn fits(&self, budget: Budget) -> bool {
        // No dispatch has more invocations along x than there are partial sums, or blocks in a binding.
        let partials = self.capacity.div_ceil(CHUNK_QUADS) * self.lengths.iter().flatten().max().unwrap_or(&0);
        let invocations = WORKGROUP * wgpu::Limits::default().max_compute_workgroups_per_dimension as usize;
        let Sizes { parameters, scratch, totals, .. } = self.sizes;
        parameters.max(scratch).max(totals) * VECTOR <= budget.binding_bytes && partials <= invocations
    }

    fn new(pass: Pass, networks: &[&Network], capacity: usize) -> Self {
        let slots = networks.iter().map(|network| network.layers.len()).max().unwrap_or(1);
        let (mut parameters, mut scratch) = (Cursor::default(), Cursor::default());
        let (mut plans, mut lengths) = (vec![Plan::default(); slots * networks.len()], Vec::new());
        for (network, plans) in networks.iter().zip(plans.chunks_mut(slots)) {
            lengths.push(place(pass, network, capacity, plans, &mut parameters, &mut scratch));
        }
        let sizes = Sizes {
            steps: 0,
            plans: plans.len(),
            parameters: parameters.0 * if pass == Pass::Misfit { 2 } else { 1 },
            scratch: scratch.0,
            totals: 2 * lengths.iter().map(|[forward, backward]| forward.max(backward)).sum::<usize>(),
        };
        Self { slots, capacity, plans, lengths, parameters: parameters.0, sizes }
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
            centres: parameters.take(inputs * knot_quads),
            scales: parameters.take(nodes * inputs),
            weights: parameters.take(nodes * knot_quads),
            offsets: parameters.take(nodes),
            values: scratch.take(nodes * capacity),
            low_values: scratch.take(nodes * capacity * usize::from(pass == Pass::Misfit)),
            pulls: scratch.take(nodes * capacity * usize::from(backward)),
            source: plan.values,
            low_source: plan.low_values,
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

/// About the float32 multiplications that one row costs.
fn row_work(pass: Pass, networks: &[&Network]) -> usize {
    let chain = |network: &&Network| {
        let entries = network.layers.iter().map(|layer| layer.nodes.len() * layer.knots() * (2 * layer.inputs() + 12));
        let (forward, squared) = (entries.sum::<usize>(), network.last().knots().pow(2));
        match pass {
            Pass::Sums => forward + squared,
            Pass::CollapsedBackward => 4 * forward + 2 * squared,
            Pass::JointBackward => 4 * forward,
            Pass::Misfit => WIDE_COST * forward,
        }
    };
    networks.iter().map(chain).sum()
}
