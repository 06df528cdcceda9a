//! Chooses the training rows that serve as knots, the inducing points; and moves a state from one set to another.

mod farthest;
mod pivoted;
mod project;

pub use farthest::{distinct, farthest_points};
pub use pivoted::{Bounds, Goal, Picked, pivoted};
pub use project::project;
