//! What the draws say: predictions, importance and convergence.

mod architecture;
mod diagnostics;
mod doubts;
mod effects;
mod held_out;
mod importance;
mod on_card;
mod path;
mod predict;
mod probes;
mod psis;
mod slopes;
mod structure;
mod summary;
mod validation;

pub use architecture::DepthEvidence;
pub use diagnostics::{Mixing, diagnose, series};
pub use effects::{Grid, effects};
pub use held_out::{HeldOut, hold_out};
pub use importance::Importance;
pub use predict::{Prediction, Predictor};
pub use probes::Probes;
pub use slopes::Slope;
pub use structure::{Wiring, structures};
pub use summary::{InputSummary, Summary};

use crate::error::{Error, Result};
use crate::model::{Model, State};
use crate::store::Run;
use crate::target::Factored;

/// The indices of about `count` of a run's `total` draws: those of every chain at evenly spaced iterations.
pub fn thinned(total: usize, chains: usize, count: usize) -> Vec<usize> {
    let (iterations, kept) = (total / chains, count.min(total).div_ceil(chains));
    let starts = (0..kept).map(|index| (2 * index + 1) * iterations / (2 * kept) * chains);
    starts.flat_map(|start| start..start + chains).collect()
}

/// One of a run's draws, as a function.
pub fn factored(run: &Run, draw: usize) -> Result<Factored> {
    at_knots(&run.record.model, &run.states[draw])
}

/// The same for a draw that is not yet in a run.
pub fn at_knots(model: &Model, state: &State) -> Result<Factored> {
    Factored::at_knots(model, state).ok_or_else(unusable_draw)
}

fn unusable_draw() -> Error {
    Error::Numerical("a draw's Gram matrix cannot be factored, so the draw is damaged".into())
}
