//! Where a group of chains lies in the buffers, and how many rows a slab and a band can then hold. Sizes count vectors.

use super::shaders::{CHUNK_QUADS, LayerConfig, MOMENT_SPANS, POWERS, RealKind, SQUARE_BINS, SQUARES, Tiles};
use crate::compute::Network;
use crate::compute::operations::Pass;

/// The bytes of one vector.
pub const VECTOR: usize = 16;
/// The cap on an adapter's binding size, in bytes. Each group of chains in flight may take this much twice.
pub const MAX_BINDING_BYTES: usize = 512 << 20;
/// The most bins of a chain's partial sums, and so the most chunks in a slab. Times the most nodes in a layer, it is
/// within what a dispatch allows along y.
const MAX_BINS: usize = 240;
/// A chain has fewer bins where they would take more bytes than this.
const PARTIAL_BYTES: usize = 40 << 20;
/// A band has at least this many slabs, since its passes have few invocations for each row.
const BAND_SLABS: usize = 4;

/// In float32 operations, about what one in an arithmetic costs on a card for games.
pub fn cost(real: RealKind) -> u64 {
    match real {
        RealKind::Single => 1,
        RealKind::Split => 4,
        RealKind::Paired | RealKind::Double => 32,
    }
}

/// The limits of a device and its driver.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub binding_bytes: usize,
    /// The most operations in one chunk of rows for a group of chains. Submissions are sized by their
    /// measured time, but cannot be smaller than that.
    pub chunk_work: u64,
    /// The most loop iterations of one invocation, over all its loops. llvmpipe silently stops at 65,535.
    pub iterations: usize,
    /// A pass over so many rows or fewer takes `compose_few`.
    pub few_rows: usize,
}

impl Budget {
    pub fn new(binding_bytes: usize) -> Self {
        Self { binding_bytes, chunk_work: 10_000_000_000, iterations: 30_000, few_rows: 8192 }
    }
}

/// A pass over the first `rows` rows.
#[derive(Clone, Copy)]
pub struct Task {
    pub pass: Pass,
    pub real: RealKind,
    pub rows: usize,
}

impl Task {
    pub fn chunks(self) -> usize {
        self.rows.div_ceil(4 * CHUNK_QUADS)
    }

    fn quads_in(self, chunks: usize) -> usize {
        self.rows.div_ceil(4).min(chunks * CHUNK_QUADS)
    }

    pub fn halves(self) -> usize {
        1 + usize::from(self.real.exceeds_f32())
    }
}

pub struct BufferLayout {
    pub task: Task,
    /// Slots of each chain: as many as the deepest has layers.
    pub slots: usize,
    /// The quads of rows that a matrix has room for, and a plane.
    pub matrix_quads: usize,
    pub plane_quads: usize,
    /// The layers' configurations, by chain and slot. [`Self::configs`] fills in what depends on the phase.
    configs: Vec<LayerConfig>,
    /// Each chain's results besides its misfit, in the forward phase and in the backward one.
    lengths: Vec<[usize; 2]>,
    /// The vectors of the parameters' high halves.
    pub parameters: usize,
    /// Where each chain's end among them.
    pub parameter_ends: Vec<usize>,
    /// The vectors of the scratch space's high halves.
    pub scratch: usize,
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

/// The spans of a layer's knots in shaders/moments.wgsl.
pub fn moment_spans(config: &LayerConfig) -> usize {
    (config.knot_quads as usize).div_ceil(MOMENT_SPANS[1 - config.reads_rows as usize])
}

/// The workgroups of `moments` for one chunk of one node.
pub fn moment_workgroups(config: &LayerConfig) -> usize {
    moment_spans(config) * (1 + config.inputs.div_ceil(4) as usize)
}

/// The lengths of the four parts of one node's moments.
pub fn moment_parts(config: &LayerConfig) -> [usize; 4] {
    let [knot_quads, inputs] = [config.knot_quads, config.inputs.next_multiple_of(4)].map(|count| count as usize);
    [4, knot_quads, inputs * moment_spans(config), if config.reads_rows == 1 { 0 } else { inputs * knot_quads }]
}

/// The bins for sums of this length. They set the order of a sum, so they depend on nothing else.
fn bins(length: usize) -> usize {
    (PARTIAL_BYTES / (2 * VECTOR * length.max(1))).clamp(1, MAX_BINS)
}

pub fn halving(start: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(start), |&count| (count > 1).then(|| count.div_ceil(2)))
}

impl BufferLayout {
    /// The layout for as many of the first networks as fit together with a full slab. Only a chain that is too large
    /// by itself gets a smaller slab. `None` if not even that fits.
    pub fn fitted(task: Task, networks: &[&Network], budget: Budget, tiles: Tiles) -> Option<Self> {
        let with = |chains: usize, slab: usize, band: usize| {
            Some(Self::new(task, &networks[..chains], slab, band)).filter(|layout| layout.fits(budget))
        };
        let brief = |&chains: &usize| {
            let work: u64 = networks[..chains].iter().map(|network| network.operations(task.pass)).sum();
            chains == 1 || work * task.rows.min(4 * CHUNK_QUADS) as u64 * cost(task.real) <= budget.chunk_work
        };
        let full = networks.iter().map(|network| full_slab(task, network, tiles)).min()?;
        let together = halving(networks.len()).filter(brief).map(|chains| (chains, full, BAND_SLABS * full));
        let alone = halving(full).map(|slab| (1, slab, slab));
        let (chains, slab, min_band) =
            together.chain(alone).find(|&(chains, slab, band)| with(chains, slab, band).is_some())?;
        let bands = halving(task.chunks().min(SQUARE_BINS)).take_while(|&band| band > min_band).chain([min_band]);
        bands.into_iter().find_map(|band| with(chains, slab, band))
    }

    fn fits(&self, budget: Budget) -> bool {
        let workgroups = wgpu::Limits::default().max_compute_workgroups_per_dimension as usize;
        // Along x, `reduce` has a workgroup for 16 results, and `gram` for 64 blocks or more.
        let workgroups_along_x = |config: &LayerConfig| {
            moment_workgroups(config).max(config.knot_quads as usize * self.matrix_quads.div_ceil(64))
        };
        let results = self.lengths.iter().flatten().map(|length| length.div_ceil(16));
        let vectors = (self.task.halves() * self.parameters).max(self.scratch_vectors()).max(2 * self.max_totals() + 2);
        vectors * VECTOR <= budget.binding_bytes
            && self.configs.iter().map(workgroups_along_x).chain(results).all(|x| x <= workgroups)
    }

    fn new(task: Task, networks: &[&Network], slab_chunks: usize, band_chunks: usize) -> Self {
        let slots = networks.iter().map(|network| network.layers.len()).max().unwrap_or(1);
        let mut layout = Self {
            task,
            slots,
            matrix_quads: task.quads_in(slab_chunks),
            plane_quads: task.quads_in(band_chunks),
            configs: Vec::new(),
            lengths: Vec::new(),
            parameters: if task.real.exceeds_f32() { POWERS } else { 0 },
            parameter_ends: Vec::new(),
            scratch: 0,
        };
        networks.iter().for_each(|network| layout.place(network));
        layout
    }

    fn place(&mut self, network: &Network) {
        let pass = self.task.pass;
        let depth = network.layers.len() - 1;
        let mut parameters = Cursor(self.parameters);
        let mut scratch = Cursor(self.scratch);
        let last_quads = network.last().knots().div_ceil(4);
        let cotangent_quads = if pass == Pass::CollapsedBackward { last_quads } else { 0 };
        let (features, matrices) = matrix_knot_quads(pass, network);
        let gram = scratch.take(4 * self.matrix_quads * matrices);
        let mut config = LayerConfig {
            gram,
            features: gram.wrapping_add((4 * self.matrix_quads * features) as u32),
            spread: parameters.take(4 * cotangent_quads * cotangent_quads),
            mean: parameters.take(cotangent_quads),
            cotangent_weights: parameters.take(cotangent_quads),
            likelihood: parameters.take(1),
            ..LayerConfig::default()
        };
        let mut configs = vec![LayerConfig::default(); self.slots];
        let mut moments = Cursor::default();
        for (index, layer) in network.layers.iter().enumerate() {
            let nodes = layer.nodes.len();
            let inputs = layer.inputs();
            let knot_quads = layer.knots().div_ceil(4);
            let whitened = if pass == Pass::Paths || (pass.collapsed() && index == depth) { nodes } else { 0 };
            let backward_nodes = if pass.backward() { nodes } else { 0 };
            config = LayerConfig {
                nodes: nodes as u32,
                inputs: inputs as u32,
                knot_quads: knot_quads as u32,
                reads_rows: u32::from(index == 0),
                centres: parameters.take(nodes * inputs * knot_quads),
                scales: parameters.take(nodes * inputs),
                weights: parameters.take(nodes * knot_quads),
                headers: parameters.take(nodes),
                whitener: parameters.take(whitened * 4 * knot_quads * knot_quads),
                feature_offsets: parameters.take(whitened * knot_quads),
                scores: parameters.take(whitened),
                values: scratch.take(nodes * self.plane_quads),
                adjoints: scratch.take(backward_nodes * self.plane_quads),
                source: config.values,
                source_adjoints: config.adjoints,
                ..config
            };
            config.moments = moments.take(backward_nodes * moment_parts(&config).iter().sum::<usize>());
            configs[if index == depth { self.slots - 1 } else { index }] = config;
        }
        self.lengths.push(match pass {
            Pass::Sums | Pass::CollapsedBackward => [last_quads + 2 * last_quads * (last_quads + 1), moments.0],
            Pass::JointBackward | Pass::Misfit => [0, moments.0],
            Pass::Values | Pass::Paths => [0, self.task.rows.div_ceil(4)],
        });
        self.configs.extend(configs);
        self.parameters = parameters.0;
        self.parameter_ends.push(parameters.0);
        self.scratch = scratch.0;
    }

    pub fn scratch_vectors(&self) -> usize {
        self.task.halves() * self.scratch
    }

    pub fn chains(&self) -> usize {
        self.lengths.len()
    }

    /// Whether a plane holds all the rows, and so outlasts a phase.
    pub fn keeps_planes(&self) -> bool {
        4 * self.plane_quads >= self.task.rows
    }

    /// The configurations of the layers that a chain has.
    pub fn layers(&self, chain: usize) -> impl Iterator<Item = &LayerConfig> {
        self.configs[chain * self.slots..][..self.slots].iter().filter(|config| config.nodes > 0)
    }

    /// The configurations in one slot, of the chains that have a layer there.
    pub fn slot(&self, slot: usize) -> impl Iterator<Item = &LayerConfig> {
        self.configs.iter().skip(slot).step_by(self.slots).filter(|config| config.nodes > 0)
    }

    /// The number of each chain's results besides its misfit.
    pub fn lengths(&self, phase: Pass) -> impl Iterator<Item = usize> {
        self.lengths.iter().map(move |lengths| lengths[usize::from(phase != Pass::Sums)])
    }

    /// The pairs that a phase reads back.
    pub fn results(&self, phase: Pass) -> usize {
        self.lengths(phase).map(|length| SQUARES + length).sum()
    }

    /// The pairs that the pass's longer phase reads back.
    pub fn max_results(&self) -> usize {
        self.results(Pass::Sums).max(self.results(self.task.pass))
    }

    /// The most pairs that a phase takes in the totals' buffer: its results, and the partial sums behind them.
    pub fn max_totals(&self) -> usize {
        self.configs(Pass::Sums).1.max(self.configs(self.task.pass).1)
    }

    /// The layers' configurations in a phase, and the pairs that it takes in the totals' buffer.
    pub fn configs(&self, phase: Pass) -> (Vec<LayerConfig>, usize) {
        let mut configs = self.configs.clone();
        let mut results = Cursor::default();
        let mut partials = Cursor(self.results(phase));
        let chunks = if matches!(phase, Pass::Values | Pass::Paths) { 0 } else { self.task.chunks() };
        for (configs, length) in configs.chunks_mut(self.slots).zip(self.lengths(phase)) {
            let results = results.take(SQUARES + length);
            let square_partials = partials.take(chunks.min(SQUARE_BINS) * SQUARES);
            let partials = partials.take(chunks.min(bins(length)) * length);
            let [bins, length] = [bins(length), length].map(|count| count as u32);
            configs.iter_mut().for_each(|config| {
                *config = LayerConfig { results, length, square_partials, partials, bins, ..*config }
            });
        }
        (configs, partials.0)
    }
}

/// In knot quads of a chain's space for matrices: where the features start, and its size. The layers' Gram matrices take
/// turns in it. On the way back they overwrite the features, which are spent by then.
fn matrix_knot_quads(pass: Pass, network: &Network) -> (usize, usize) {
    let layers = || network.layers.iter().map(|layer| (layer.nodes.len(), layer.knots().div_ceil(4)));
    let largest = layers().map(|(nodes, knot_quads)| nodes * knot_quads).max().unwrap_or(0);
    let last = network.last().knots().div_ceil(4);
    match pass {
        Pass::Sums => (last, 2 * last),
        Pass::CollapsedBackward => (last, largest.max(2 * last)),
        Pass::JointBackward => (0, largest),
        Pass::Misfit | Pass::Values => (0, 0),
        Pass::Paths => (largest, largest + layers().map(|(_, knot_quads)| knot_quads).max().unwrap_or(0)),
    }
}

/// The chunks in a full slab of this chain.
fn full_slab(task: Task, network: &Network, tiles: Tiles) -> usize {
    let chunk_bytes = 4 * CHUNK_QUADS * matrix_knot_quads(task.pass, network).1 * task.halves() * VECTOR;
    let longest = BufferLayout::new(task, &[network], 1, 1).lengths[0].into_iter().max().unwrap_or(0);
    (tiles.slab_bytes / chunk_bytes.max(1)).clamp(1, bins(longest))
}
