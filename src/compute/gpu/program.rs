//! The shader calls of a phase, and their dispatches over the rows.

use super::layout::{Budget, BufferLayout, moment_workgroups};
use super::shaders::{BACKWARD_QUADS, CHUNK_QUADS, FEW_SIDE, LayerConfig, Shader, Slab, Tiles, WORKGROUP};
use super::workspace::Dispatch;
use crate::compute::operations::Pass;

/// One use of a shader in a phase. It takes a dispatch for each band or slab.
#[derive(Clone, Copy)]
pub struct ShaderCall {
    pub shader: Shader,
    pub slot: usize,
    pub node: usize,
    /// The knot quads that `compose` covers.
    pub span: [u32; 2],
}

/// What the scratch space still holds of a pass's forward phase.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    Nothing,
    HiddenValues,
    Everything,
}

/// Some rows of one page, whole and in slabs.
pub struct Band {
    pub page: usize,
    pub rows: Slab,
    pub slabs: Vec<Slab>,
}

/// Cuts the rows of pages with so many quads into bands of at most `max_chunks`, and those into slabs.
pub fn bands(layout: &BufferLayout, page_quads: impl Iterator<Item = usize>, max_chunks: usize) -> Vec<Band> {
    let [band_chunks, slab_chunks] =
        [layout.plane_quads, layout.matrix_quads].map(|quads| quads.div_ceil(CHUNK_QUADS).min(max_chunks));
    let mut bands = Vec::new();
    let mut done = 0;
    for (page, quads) in page_quads.enumerate() {
        let table_quad = (done / 4) as u32;
        let rows = (layout.task.rows - done).min(4 * quads);
        let whole =
            Slab { rows: rows as u32, table_quad, page_quad: 0, plane_quad: table_quad, page_quads: quads as u32 };
        for mut rows in pieces(whole, band_chunks) {
            if !layout.keeps_planes() {
                rows.plane_quad = 0;
            }
            bands.push(Band { page, rows, slabs: pieces(rows, slab_chunks).collect() });
        }
        done += rows;
    }
    bands
}

/// Cuts rows into as few pieces as can be, of about the same size.
fn pieces(whole: Slab, max_chunks: usize) -> impl Iterator<Item = Slab> {
    let chunks = (whole.rows as usize).div_ceil(4 * CHUNK_QUADS);
    let count = chunks.div_ceil(max_chunks);
    (0..count).map(move |piece| {
        let [first, end] = [piece, piece + 1].map(|piece| (piece * chunks / count * CHUNK_QUADS) as u32);
        Slab {
            rows: whole.rows.min(4 * end) - 4 * first,
            table_quad: whole.table_quad + first,
            page_quad: whole.page_quad + first,
            plane_quad: whole.plane_quad + first,
            page_quads: whole.page_quads,
        }
    })
}

/// Loop iterations of `compose` for each knot quad, besides those over the inputs.
const OTHER_ITERATIONS: usize = 8;
/// The most knot quads that it takes at once.
const MAX_COLUMNS: usize = 4;

/// With `observed` the pass takes the deviance of the observed responses.
pub fn program(layout: &BufferLayout, phase: Pass, kept: Kept, observed: bool, budget: Budget) -> Vec<ShaderCall> {
    let last = layout.slots - 1;
    let on = |shader: Shader, slot: usize| ShaderCall { shader, slot, node: 0, span: [0, 0] };
    // The two round differently, and a row's value must not depend on how many rows come with it.
    let is_few = layout.task.rows <= budget.few_rows && !matches!(phase, Pass::Values | Pass::Paths);
    let composer = if is_few { Shader::ComposeFew } else { Shader::Compose };
    let compose = |slot: usize| {
        let span = (budget.iterations / (max_in_slot(layout, slot, |config| config.inputs) + OTHER_ITERATIONS)).max(1);
        let span = span.next_multiple_of(MAX_COLUMNS);
        let starts = (0..max_in_slot(layout, slot, |config| config.knot_quads)).step_by(span);
        starts.map(move |start| ShaderCall { span: [start as u32, (start + span) as u32], ..on(composer, slot) })
    };
    let moments = |slot: usize| {
        let shaders = [(Shader::FirstLayerMoments, 1), (Shader::LaterMoments, 0)].into_iter();
        let needed =
            shaders.filter(move |&(_, reads_rows)| layout.slot(slot).any(|config| config.reads_rows == reads_rows));
        needed.map(move |(shader, _)| on(shader, slot))
    };
    let mut calls = Vec::new();
    let composed = if kept == Kept::Nothing { layout.slots - usize::from(phase.collapsed()) } else { 0 };
    for slot in 0..composed {
        calls.extend(compose(slot));
        if phase == Pass::Paths {
            calls.push(on(Shader::Gram, slot));
            for node in 0..max_in_slot(layout, slot, |config| config.nodes) {
                calls.extend([Shader::Whiten, Shader::Nystrom].map(|shader| ShaderCall { node, ..on(shader, slot) }));
            }
        }
    }
    let features: &[Shader] =
        if phase.collapsed() && kept != Kept::Everything { &[Shader::Gram, Shader::Whiten] } else { &[] };
    let (at_last, at_end): (&[Shader], &[Shader]) = match phase {
        Pass::Sums => (&[Shader::Cross], &[Shader::Reduce]),
        Pass::CollapsedBackward => (&[Shader::GramAdjoint], &[Shader::Reduce]),
        Pass::JointBackward if observed => (&[Shader::Deviance, Shader::Gram], &[Shader::Reduce]),
        Pass::Misfit if observed => (&[Shader::Deviance], &[Shader::Reduce]),
        Pass::JointBackward => (&[Shader::Misfit, Shader::Gram], &[Shader::Reduce]),
        Pass::Misfit => (&[Shader::Misfit], &[Shader::Reduce]),
        Pass::Values | Pass::Paths => (&[Shader::Values], &[]),
    };
    calls.extend(features.iter().chain(at_last).map(|&shader| on(shader, last)));
    if phase.backward() {
        calls.extend(moments(last));
        for slot in (0..last).rev() {
            calls.extend([on(Shader::Backward, slot + 1), on(Shader::Gram, slot)].into_iter().chain(moments(slot)));
        }
    }
    calls.extend(at_end.iter().map(|&shader| on(shader, last)));
    calls
}

/// Takes every band through the calls. One that needs a matrix is dispatched for each slab, and `reduce` only once.
/// `row_work` is the operations of all of them for one row.
pub fn dispatches(
    layout: &BufferLayout,
    phase: Pass,
    calls: &[ShaderCall],
    bands: &[Band],
    tiles: Tiles,
    row_work: u64,
) -> Vec<Dispatch> {
    let dispatch = |(index, call): (usize, &ShaderCall), page: usize, slab: Slab| Dispatch {
        shader: call.shader,
        call: index,
        page,
        slab,
        workgroups: call.workgroups(layout, phase, slab.rows as usize, tiles),
        work: if call.shader == Shader::Reduce { 0 } else { row_work * u64::from(slab.rows) / calls.len() as u64 },
    };
    let (ends, over_rows): (Vec<_>, Vec<_>) =
        calls.iter().copied().enumerate().partition(|(_, call)| call.shader == Shader::Reduce);
    let mut dispatches = Vec::new();
    for band in bands {
        for run in over_rows.chunk_by(|(_, one), (_, next)| one.needs_matrix() == next.needs_matrix()) {
            let (_, first) = run[0];
            let slabs = if first.needs_matrix() { &band.slabs[..] } else { std::slice::from_ref(&band.rows) };
            for &slab in slabs {
                dispatches.extend(run.iter().map(|(index, call)| dispatch((*index, call), band.page, slab)));
            }
        }
    }
    let all = Slab { rows: layout.task.rows as u32, ..Slab::default() };
    dispatches.extend(ends.iter().map(|(index, call)| dispatch((*index, call), 0, all)));
    dispatches
}

fn max_in_slot(layout: &BufferLayout, slot: usize, count: impl Fn(&LayerConfig) -> u32) -> usize {
    layout.slot(slot).map(count).max().unwrap_or(0) as usize
}

impl ShaderCall {
    fn needs_matrix(&self) -> bool {
        !matches!(
            self.shader,
            Shader::Compose | Shader::ComposeFew | Shader::Misfit | Shader::Deviance | Shader::Values
        )
    }

    /// Enough workgroups for the largest chain, on so many rows.
    fn workgroups(&self, layout: &BufferLayout, phase: Pass, rows: usize, tiles: Tiles) -> [u32; 3] {
        let quads = rows.div_ceil(4);
        let chunks = quads.div_ceil(CHUNK_QUADS);
        let max = |count: fn(&LayerConfig) -> u32| max_in_slot(layout, self.slot, count);
        let nodes = max(|config| config.nodes);
        let groups = |count: usize| count.div_ceil(tiles.workgroup);
        let knot_quads = max(|config| config.knot_quads);
        let ([row_quads, columns], tile) = (tiles.kernel, tiles.product.tile);
        let knot_tiles = knot_quads.div_ceil(tile);
        let (x, y) = match self.shader {
            Shader::Compose => (groups(quads.div_ceil(row_quads)), nodes),
            Shader::ComposeFew => (quads.div_ceil(FEW_SIDE), nodes),
            Shader::Gram => (groups(quads.div_ceil(row_quads) * knot_quads.div_ceil(columns)), nodes),
            Shader::Nystrom | Shader::Values => (quads.div_ceil(WORKGROUP), 1),
            Shader::KnotGram | Shader::Tick | Shader::Peak => unreachable!("no pass over the rows calls it"),
            Shader::Misfit | Shader::Deviance => (chunks, 1),
            Shader::Whiten | Shader::GramAdjoint => (quads.div_ceil(tiles.product.row_tile()), knot_tiles),
            Shader::Cross => (chunks, knot_tiles * (knot_tiles + 1) / 2 + knot_quads.div_ceil(tile * tile)),
            Shader::FirstLayerMoments | Shader::LaterMoments => {
                (max(|config| moment_workgroups(config) as u32), chunks * nodes)
            }
            Shader::Backward => {
                (quads.div_ceil(BACKWARD_QUADS), max(|config| config.inputs * (1 - config.reads_rows)).div_ceil(4))
            }
            Shader::Reduce => {
                (layout.lengths(phase).max().unwrap_or(0).div_ceil(16).max(1), 1 + usize::from(phase != Pass::Sums))
            }
        };
        [x, y, layout.chains()].map(|count| count as u32)
    }
}
