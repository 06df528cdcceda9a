//! What the draws say: predictions, importance and convergence.

mod architecture;
mod diagnostics;
mod doubts;
mod held_out;
mod importance;
mod predict;
mod probes;
mod psis;
mod structure;
mod summary;
mod validation;

pub use architecture::DepthEvidence;
pub use diagnostics::Mixing;
pub use held_out::hold_out;
pub use importance::Importance;
pub use predict::{Prediction, Predictor};
pub use probes::Probes;
pub use structure::{Wiring, structures};
pub use summary::{InputSummary, Summary};

use crate::error::Error;

/// The indices of about `count` of a run's `total` draws: those of every chain at evenly spaced iterations.
pub fn thinned(total: usize, chains: usize, count: usize) -> Vec<usize> {
    let (iterations, kept) = (total / chains, count.min(total).div_ceil(chains));
    let starts = (0..kept).map(|index| (2 * index + 1) * iterations / (2 * kept) * chains);
    starts.flat_map(|start| start..start + chains).collect()
}

fn unusable_draw() -> Error {
    Error::Numerical("a draw's Gram matrix cannot be factored, so the draw is damaged".into())
}
