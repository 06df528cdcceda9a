//! The Markov chain: its moves, the warm-up that tunes them, and the annealing that weighs depths.
//! docs/sampler.md says why each move is valid.

pub mod adapt;
pub mod chain;
pub mod coreset;
pub mod depth_mixture;
pub mod evidence;
pub mod groups;
pub mod mask;
pub mod mass_matrix;
mod moves;
mod pairs;
pub mod partners;
mod reassign;
mod reference;
mod roles;
pub mod snapshot;
pub mod surrogate;
pub mod sweep;
#[cfg(test)]
mod tests;
pub mod warmup;
