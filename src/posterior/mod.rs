//! What the draws say: predictions, importance and convergence.

mod activity;
mod advice;
mod alignment;
mod architecture;
mod beyond;
mod caveats;
mod chain_warnings;
mod comparison;
mod convergence;
mod correlations;
mod direction;
mod held_out;
mod importance;
mod interactions;
mod linear;
mod local_doubt;
mod loo;
mod outputs;
mod overview;
mod patterns;
mod predict;
mod response;
mod stability;
pub mod stacking;
mod structure;
mod summary;
mod warnings;

pub use alignment::{AlignedDraw, Alignment};
pub use architecture::DepthEvidence;
pub use beyond::best_line;
pub use comparison::{Compared, Comparison};
pub use convergence::{Mixing, NoiseMixing, PROBES, choose_probes};
pub use convergence::{diagnose, series};
pub use correlations::StandIn;
pub use held_out::{Checks, MemberSummary, figures};
pub use importance::{Importance, local_importance};
pub use interactions::{check_groups, measure_effects};
pub use linear::LinearEffect;
pub use local_doubt::{LocalDoubt, spread_all};
pub use loo::{CheckedRow, LooPrediction, calibrate, held_out, leave_one_out, log_evidence};
pub use outputs::ClassSummary;
pub use overview::{Overview, Part};
pub use patterns::{patterns, size_varies, structure_left};
pub use predict::effects::{Grid, effects, linear_effects, local_effect_sds, local_effects};
pub use predict::{
    ClassScore, Explanation, Gates, Gaussian, Hidden, NodeValue, Prediction, Predictor, RowLaws, Score, Slope,
};
pub use stability::{ACTIVE_ERROR, chains_move, importance_is_steady, median};
pub use structure::{DrawStructure, node_name, structures};
pub use summary::{Compression, GroupSummary, InputSummary, Summary};

use crate::density::Factored;
use crate::error::{Error, Result};
use crate::local::Process;
use crate::model::{Model, State};
use crate::store::Member;

/// The draws whose mean stands for the posterior mean of f in a correction.
pub const FEW_DRAWS: usize = 8;

/// The indices of about `count` of a run's `total` draws: those of every chain at evenly spaced iterations.
pub fn thinned(total: usize, chains: usize, count: usize) -> Vec<usize> {
    let iterations = total / chains;
    let kept = count.min(total).div_ceil(chains);
    let starts = (0..kept).map(|index| (2 * index + 1) * iterations / (2 * kept) * chains);
    starts.flat_map(|start| start..start + chains).collect()
}

/// One of a run's draws, as a function.
pub fn factored(member: &Member, draw: usize) -> Result<Factored> {
    at_knots(&member.record.model, &member.states[draw])
}

/// So many of a run's draws, as functions.
pub fn few_draws(member: &Member, count: usize) -> Result<Vec<Factored>> {
    thinned(member.states.len(), member.record.chains, count)
        .into_iter()
        .take(count)
        .map(|draw| factored(member, draw))
        .collect()
}

/// A run's local component, ready to predict.
pub fn local_process(member: &Member) -> Result<Option<Process>> {
    let both = member.record.local.clone().zip(member.training.clone());
    both.map(|(component, rows)| Ok(Process::new(component, rows, factored(member, 0)?))).transpose()
}

/// A draw that need not be in a run, as a function.
pub fn at_knots(model: &Model, state: &State) -> Result<Factored> {
    Factored::at_knots(model, state).ok_or_else(unusable_draw)
}

fn unusable_draw() -> Error {
    Error::Numerical("a draw's Gram matrix cannot be factored, so the draw is damaged".into())
}
