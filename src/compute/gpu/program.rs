//! The dispatches that one slab of rows goes through, in each phase.

use super::layout::{Budget, Layout};
use super::shaders::{CHUNK_QUADS, PULL_QUADS, Plan, Shader, Tiles};
use crate::compute::operations::Pass;

pub struct Dispatch {
    pub shader: Shader,
    pub slot: usize,
    /// The knot quads that `compose` covers.
    pub span: [u32; 2],
}

/// Loop iterations of `compose` for each knot quad, besides those over the inputs: four exponentials.
const EXPONENTIAL_ITERATIONS: usize = 64;

/// `resumed` says that the scratch space still holds this slab's forward phase.
pub fn program(layout: &Layout, phase: Pass, resumed: bool, budget: Budget) -> Vec<Dispatch> {
    let last = layout.slots - 1;
    let on = |shader: Shader, slot: usize| Dispatch { shader, slot, span: [0, 0] };
    let mut dispatches = Vec::new();
    if !resumed {
        for slot in 0..if phase.collapsed() { last } else { layout.slots } {
            let span = (budget.iterations / (most(layout, slot, |plan| plan.inputs) + EXPONENTIAL_ITERATIONS)).max(1);
            let starts = (0..most(layout, slot, |plan| plan.knot_quads)).step_by(span);
            dispatches.extend(starts.map(|start| Dispatch {
                shader: Shader::Compose,
                slot,
                span: [start as u32, (start + span) as u32],
            }));
        }
    }
    let features: &[Shader] = if phase.collapsed() && !resumed { &[Shader::Gram, Shader::Whiten] } else { &[] };
    let at_last: &[Shader] = match phase {
        Pass::Sums => &[Shader::Cross],
        Pass::CollapsedBackward => &[Shader::Spread, Shader::Misfit],
        Pass::JointBackward => &[Shader::Fitted, Shader::Misfit, Shader::Gram],
        Pass::Misfit => &[Shader::Misfit],
    };
    dispatches.extend(features.iter().chain(at_last).map(|&shader| on(shader, last)));
    if matches!(phase, Pass::CollapsedBackward | Pass::JointBackward) {
        dispatches.push(on(Shader::Moments, last));
        for slot in (0..last).rev() {
            dispatches.extend([on(Shader::Pull, slot + 1), on(Shader::Gram, slot), on(Shader::Moments, slot)]);
        }
    }
    dispatches.push(on(Shader::Reduce, last));
    dispatches
}

fn most(layout: &Layout, slot: usize, count: impl Fn(&Plan) -> u32) -> usize {
    layout.slot(slot).map(count).max().unwrap_or(0) as usize
}

impl Dispatch {
    /// Enough workgroups for the largest chain, on a slab of `rows` rows.
    pub fn workgroups(&self, layout: &Layout, phase: Pass, rows: usize, tiles: Tiles) -> [u32; 3] {
        let quads = rows.div_ceil(4);
        let chunks = quads.div_ceil(CHUNK_QUADS);
        let most = |count: fn(&Plan) -> u32| most(layout, self.slot, count);
        let nodes = most(|plan| plan.nodes);
        let (flat, knot_tiles) =
            (|count: usize| count.div_ceil(tiles.workgroup), most(|plan| plan.knot_quads).div_ceil(tiles.tile));
        let (x, y) = match self.shader {
            Shader::Compose | Shader::Fitted => (flat(quads), nodes),
            Shader::Tick | Shader::Peak => (1, 1),
            Shader::Misfit => (flat(chunks), 1),
            Shader::Gram | Shader::KnotGram => (flat(quads * most(|plan| plan.knot_quads)), nodes),
            Shader::Whiten | Shader::Spread => (quads.div_ceil(tiles.tile), knot_tiles),
            Shader::Cross => (chunks, knot_tiles * (knot_tiles + 1) / 2),
            Shader::Moments => (flat(chunks * most(|plan| plan.inputs.div_ceil(4) * plan.knot_quads)), nodes),
            Shader::Pull => (quads.div_ceil(PULL_QUADS), most(|plan| plan.inputs * (1 - plan.reads_rows)).div_ceil(4)),
            Shader::Reduce => (flat(layout.lengths(phase).max().unwrap_or(0)), 1),
        };
        [x, y, layout.chains()].map(|count| count as u32)
    }
}
