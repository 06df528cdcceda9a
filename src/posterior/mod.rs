//! What the draws say: predictions, importance and convergence.

mod architecture;
mod convergence;
mod importance;
mod loo;
mod predict;
mod structure;
mod summary;
mod warnings;

pub use architecture::DepthEvidence;
pub use convergence::{Mixing, NoiseMixing, choose_probes};
pub use convergence::{diagnose, series};
pub use importance::Importance;
pub use loo::leave_one_out;
pub use predict::effects::{Grid, effects};
pub use predict::{Prediction, Predictor, Slope};
pub use structure::{DrawStructure, structures};
pub use summary::{InputSummary, Summary};

use crate::density::Factored;
use crate::error::{Error, Result};
use crate::model::{Model, State};
use crate::store::Run;

/// The indices of about `count` of a run's `total` draws: those of every chain at evenly spaced iterations.
pub fn thinned(total: usize, chains: usize, count: usize) -> Vec<usize> {
    let iterations = total / chains;
    let kept = count.min(total).div_ceil(chains);
    let starts = (0..kept).map(|index| (2 * index + 1) * iterations / (2 * kept) * chains);
    starts.flat_map(|start| start..start + chains).collect()
}

/// One of a run's draws, as a function.
pub fn factored(run: &Run, draw: usize) -> Result<Factored> {
    at_knots(&run.record.model, &run.states[draw])
}

/// A draw that need not be in a run, as a function.
pub fn at_knots(model: &Model, state: &State) -> Result<Factored> {
    Factored::at_knots(model, state).ok_or_else(unusable_draw)
}

fn unusable_draw() -> Error {
    Error::Numerical("a draw's Gram matrix cannot be factored, so the draw is damaged".into())
}
