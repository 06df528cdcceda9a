//! The shift of a hidden node's level.
//!
//! The next layer sees only differences of a node's values, so adding a constant to them leaves f as it is until the
//! node meets its clip. That is a wall, which trajectories approach slowly and stick to.

use std::ops::Range;

use rand::RngExt;

use super::chain::{Chain, Proposal};
use crate::linalg::{add_scaled, dot};
use crate::model::normal;

/// The logarithms of the steps, as shares of a fresh draw. Long ones roam, and short ones find and leave the wall.
const STEPS: Range<f64> = -3.0..1.0;

/// An autoregressive step in the level of a uniform node of a uniform hidden layer. It is reversible under the prior.
pub fn propose(Chain { state, factored, rng, .. }: &mut Chain) -> Option<Proposal<'static>> {
    let layer = rng.random_range(0..Some(state.shape.depth()).filter(|&depth| depth > 0)?);
    let slot = state.shape.slot(layer, rng.random_range(0..state.shape.nodes(layer)));
    let constant = factored.node(&slot).constant();
    let length = dot(&constant, &constant).sqrt();
    let (level, step) = (dot(state.whitened(&slot), &constant) / length, rng.random_range(STEPS).exp().min(1.0));
    let (shifted, mut proposed) = ((1.0 - step * step).sqrt() * level + step * normal(rng), state.clone());
    add_scaled(&mut proposed.values[slot.whitened], (shifted - level) / length, &constant);
    Some(Proposal::new(proposed, 0.5 * (shifted * shifted - level * level)))
}
