//! The transitions, the warm-up that starts and tunes them, and the ladder that weighs depths.
//! docs/model.md says why each move is valid.

mod anchor;
mod anneal;
mod chain;
mod curvature;
mod dynamics;
mod ensemble;
mod evidence;
mod gauss_newton;
mod guides;
mod hamiltonian;
mod jump;
pub mod knots;
mod ladder;
mod laggards;
mod metric;
mod mixture;
mod parked;
mod pilot;
mod pivot;
mod prune;
mod rehearsal;
mod release;
mod resize;
mod schedule;
mod screen;
mod seating;
mod shift;
mod start;
#[cfg(test)]
mod tests;
mod transplant;
mod warmup;

pub use chain::no_start;
pub use curvature::DENSE_BANDWIDTHS;
pub use ensemble::Tally;
pub use evidence::Weight;
pub use gauss_newton::JACOBIAN_ROWS;
pub use ladder::{Effort, fewest_walkers, weigh_depths};
pub use mixture::{Mixture, ParkedMixture};
pub use pilot::Pilot;
pub use pivot::{Bounds, Goal, Picked, pivot};
pub use prune::pruned;
pub use rehearsal::Rehearsal;
pub use release::released;
pub use schedule::{Phase, Round, schedule};
pub use start::start;
pub use transplant::transplant;
pub use warmup::{ParkedWarmup, Warmup};
