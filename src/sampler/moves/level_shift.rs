//! The shift of a hidden node's level, the constant part of its values.
//!
//! The next layer sees only differences of a node's values, so adding a constant to them leaves f as it is until the
//! node meets its clip. That is a wall, which trajectories approach slowly and stick to.

use std::ops::Range;

use rand::RngExt;

use crate::linalg::{add_scaled, dot};
use crate::model::normal;
use crate::sampler::chain::{Chain, Proposal};

/// The logarithms of the steps, as shares of a fresh draw. Long ones roam, and short ones find and leave the wall.
const LOG_STEPS: Range<f64> = -3.0..1.0;

/// A preconditioned Crank–Nicolson step in the level of a uniform node of a uniform hidden layer.
pub fn propose(Chain { state, factored, rng, .. }: &mut Chain) -> Option<Proposal<'static>> {
    let layer = rng.random_range(0..Some(state.shape.depth()).filter(|&depth| depth > 0)?);
    let slot = state.shape.slot(layer, rng.random_range(0..state.shape.nodes(layer)));
    let constant = factored.node(&slot).constant();
    let length = dot(&constant, &constant).sqrt();
    let level = dot(state.whitened(&slot), &constant) / length;
    let step = rng.random_range(LOG_STEPS).exp().min(1.0);
    let shifted = (1.0 - step * step).sqrt() * level + step * normal(rng);
    let mut proposed = state.clone();
    add_scaled(&mut proposed.values[slot.whitened], (shifted - level) / length, &constant);
    Some(Proposal::new(proposed, 0.5 * (shifted * shifted - level * level)))
}
