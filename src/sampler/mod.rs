//! The transitions, the warm-up that starts and tunes them, and the ladder that weighs depths.
//! docs/model.md says why each move is valid.

mod anchor;
mod anneal;
mod chain;
mod curvature;
mod dynamics;
mod ensemble;
mod evidence;
mod hamiltonian;
mod jump;
pub mod knots;
mod ladder;
mod metric;
mod mixture;
mod pilot;
mod resize;
mod screen;
mod seating;
mod start;
#[cfg(test)]
mod tests;
mod warmup;

pub use curvature::{DENSE_BANDWIDTHS, JACOBIAN_ROWS};
pub use ensemble::Tally;
pub use evidence::Weight;
pub use ladder::{Effort, fewest_walkers, weigh_depths};
pub use mixture::Mixture;
pub use pilot::Pilot;
pub use start::start;
pub use warmup::{schedule, warm_up};
