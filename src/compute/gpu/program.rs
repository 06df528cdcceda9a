//! The dispatches of a phase, and the rows that each of them covers.

use super::lane::Launch;
use super::layout::{Budget, Layout};
use super::shaders::{CHUNK_QUADS, PULL_QUADS, Plan, Shader, Slab, Tiles};
use crate::compute::operations::Pass;

#[derive(Clone, Copy)]
pub struct Dispatch {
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

/// Cuts the rows of pages with so many quads into bands of at most `most_chunks`, and those into slabs.
pub fn bands(layout: &Layout, page_quads: impl Iterator<Item = usize>, most_chunks: usize) -> Vec<Band> {
    let [band_chunks, slab_chunks] =
        [layout.plane_quads, layout.matrix_quads].map(|quads| quads.div_ceil(CHUNK_QUADS).min(most_chunks));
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

/// As few pieces as can be, of about the same size.
fn pieces(whole: Slab, most_chunks: usize) -> impl Iterator<Item = Slab> {
    let chunks = (whole.rows as usize).div_ceil(4 * CHUNK_QUADS);
    let count = chunks.div_ceil(most_chunks);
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

pub fn program(layout: &Layout, phase: Pass, kept: Kept, budget: Budget) -> Vec<Dispatch> {
    let last = layout.slots - 1;
    let on = |shader: Shader, slot: usize| Dispatch { shader, slot, node: 0, span: [0, 0] };
    let compose = |slot: usize| {
        let span = (budget.iterations / (most(layout, slot, |plan| plan.inputs) + OTHER_ITERATIONS)).max(1);
        // It takes knot quads in pairs.
        let span = span.next_multiple_of(2);
        let starts = (0..most(layout, slot, |plan| plan.knot_quads)).step_by(span);
        starts.map(move |start| Dispatch { span: [start as u32, (start + span) as u32], ..on(Shader::Compose, slot) })
    };
    let moments = |slot: usize| {
        let shaders = [(Shader::FirstMoments, 1), (Shader::LaterMoments, 0)].into_iter();
        let needed =
            shaders.filter(move |&(_, reads_rows)| layout.slot(slot).any(|plan| plan.reads_rows == reads_rows));
        needed.map(move |(shader, _)| on(shader, slot))
    };
    let mut dispatches = Vec::new();
    let composed = if kept == Kept::Nothing { layout.slots - usize::from(phase.collapsed()) } else { 0 };
    for slot in 0..composed {
        dispatches.extend(compose(slot));
        if phase == Pass::Paths {
            dispatches.push(on(Shader::Gram, slot));
            for node in 0..most(layout, slot, |plan| plan.nodes) {
                dispatches
                    .extend([Shader::Whiten, Shader::Nystrom].map(|shader| Dispatch { node, ..on(shader, slot) }));
            }
        }
    }
    let features: &[Shader] =
        if phase.collapsed() && kept != Kept::Everything { &[Shader::Gram, Shader::Whiten] } else { &[] };
    let (at_last, at_end): (&[Shader], &[Shader]) = match phase {
        Pass::Sums => (&[Shader::Cross], &[Shader::Reduce]),
        Pass::CollapsedBackward => (&[Shader::Spread], &[Shader::Misfit, Shader::Reduce]),
        Pass::JointBackward => (&[Shader::Misfit, Shader::Gram], &[Shader::Reduce]),
        Pass::Misfit => (&[Shader::Misfit], &[Shader::Reduce]),
        Pass::Values | Pass::Paths => (&[Shader::Values], &[]),
    };
    dispatches.extend(features.iter().chain(at_last).map(|&shader| on(shader, last)));
    if phase.backward() {
        dispatches.extend(moments(last));
        for slot in (0..last).rev() {
            dispatches.extend([on(Shader::Pull, slot + 1), on(Shader::Gram, slot)].into_iter().chain(moments(slot)));
        }
    }
    dispatches.extend(at_end.iter().map(|&shader| on(shader, last)));
    dispatches
}

/// Takes every band through the dispatches. One that needs a matrix is made for each slab, and `reduce` only once.
/// `row_work` is the operations of all of them for one row.
pub fn launches(
    layout: &Layout,
    phase: Pass,
    dispatches: &[Dispatch],
    bands: &[Band],
    tiles: Tiles,
    row_work: u64,
) -> Vec<Launch> {
    let launch = |(step, dispatch): (usize, &Dispatch), page: usize, slab: Slab| Launch {
        shader: dispatch.shader,
        step,
        page,
        slab,
        workgroups: dispatch.workgroups(layout, phase, slab.rows as usize, tiles),
        work: if dispatch.shader == Shader::Reduce {
            0
        } else {
            row_work * u64::from(slab.rows) / dispatches.len() as u64
        },
    };
    let (ends, steps): (Vec<_>, Vec<_>) =
        dispatches.iter().copied().enumerate().partition(|(_, dispatch)| dispatch.shader == Shader::Reduce);
    let mut launches = Vec::new();
    for band in bands {
        for steps in steps.chunk_by(|(_, one), (_, next)| one.needs_matrix() == next.needs_matrix()) {
            let slabs = if steps[0].1.needs_matrix() { &band.slabs[..] } else { std::slice::from_ref(&band.rows) };
            for &slab in slabs {
                launches.extend(steps.iter().map(|(step, dispatch)| launch((*step, dispatch), band.page, slab)));
            }
        }
    }
    let all = Slab { rows: layout.task.rows as u32, ..Slab::default() };
    launches.extend(ends.iter().map(|(step, dispatch)| launch((*step, dispatch), 0, all)));
    launches
}

fn most(layout: &Layout, slot: usize, count: impl Fn(&Plan) -> u32) -> usize {
    layout.slot(slot).map(count).max().unwrap_or(0) as usize
}

impl Dispatch {
    fn needs_matrix(&self) -> bool {
        !matches!(self.shader, Shader::Compose | Shader::Misfit | Shader::Values)
    }

    /// Enough workgroups for the largest chain, on so many rows.
    fn workgroups(&self, layout: &Layout, phase: Pass, rows: usize, tiles: Tiles) -> [u32; 3] {
        let quads = rows.div_ceil(4);
        let chunks = quads.div_ceil(CHUNK_QUADS);
        let most = |count: fn(&Plan) -> u32| most(layout, self.slot, count);
        let nodes = most(|plan| plan.nodes);
        let flat = |count: usize| count.div_ceil(tiles.workgroup);
        let knot_tiles = most(|plan| plan.knot_quads).div_ceil(tiles.tile);
        let (x, y) = match self.shader {
            Shader::Compose => (flat(quads), nodes),
            Shader::Nystrom | Shader::Values => (flat(quads), 1),
            Shader::Tick | Shader::Peak => (1, 1),
            Shader::Misfit => (chunks, 1),
            Shader::Gram | Shader::KnotGram => (flat(quads * most(|plan| plan.knot_quads)), nodes),
            Shader::Whiten | Shader::Spread => (quads.div_ceil(tiles.tile), knot_tiles),
            Shader::Cross => (chunks, knot_tiles * (knot_tiles + 1) / 2),
            Shader::FirstMoments | Shader::LaterMoments => {
                (most(|plan| plan.inputs.div_ceil(4) * plan.knot_quads).div_ceil(4), chunks * nodes)
            }
            Shader::Pull => (quads.div_ceil(PULL_QUADS), most(|plan| plan.inputs * (1 - plan.reads_rows)).div_ceil(4)),
            Shader::Reduce => {
                (layout.lengths(phase).max().unwrap_or(0).div_ceil(16).max(1), 1 + usize::from(phase != Pass::Sums))
            }
        };
        [x, y, layout.chains()].map(|count| count as u32)
    }
}
