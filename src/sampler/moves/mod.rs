//! The proposals, one to a file. Each gives a [`Proposal`](super::chain::Proposal) to the common accept step.

pub mod bandwidth;
pub mod birth_death;
pub mod exchange;
pub mod hmc;
pub mod level_shift;
pub mod split;
