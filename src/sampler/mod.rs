//! The transitions, and the warm-up that starts and tunes them. docs/sampler.md says why each is valid.

mod chain;
mod curvature;
mod ensemble;
mod hamiltonian;
mod jump;
pub mod knots;
mod metric;
mod pilot;
mod screen;
mod start;
#[cfg(test)]
mod tests;
mod warmup;

pub use curvature::{DENSE_BANDWIDTHS, JACOBIAN_ROWS};
pub use ensemble::{Ensemble, Tally};
pub use pilot::Pilot;
pub use start::start;
pub use warmup::{schedule, warm_up};
