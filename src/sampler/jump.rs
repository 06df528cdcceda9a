//! The bandwidth jump: one bandwidth is drawn anew, so that a frozen input can wake and a live one can freeze.

use std::ops::Range;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::chain::{Chain, Proposal};
use crate::model::{Model, Scaled};
use crate::random::Stream;
use crate::target::Guide;

/// log A from nearly frozen to rough, for inputs within [-1, 1].
const TELLING: Range<f64> = -5.0..1.5;

/// An even mixture of the prior and a uniform log A on `TELLING`. Under a tiny τ the prior alone never wakes an input.
struct Mixture(Scaled);

impl Mixture {
    fn draw(&self, rng: &mut Stream) -> f64 {
        if rng.random() { self.0.draw(rng) } else { rng.random_range(TELLING) }
    }

    /// Up to a constant.
    fn log_density(&self, t: f64) -> f64 {
        let prior = self.0.log_density(t).0;
        if TELLING.contains(&t) { (prior.exp() + 1.0 / (TELLING.end - TELLING.start)).ln() } else { prior }
    }
}

/// A new value for one bandwidth: of a uniform layer, a uniform node and a uniform input. In the first layer, half of
/// the picks go to the `favoured` inputs, if there are any. There is no proposal where the bandwidths are fixed.
///
/// Guided nodes keep their scores, so their functions change as little as the data ask.
pub fn propose<'a>(model: &Model, favoured: &[usize], guides: &'a [Guide], chain: &mut Chain) -> Option<Proposal<'a>> {
    let Chain { state, rng, factored, .. } = chain;
    model.bandwidth_prior(0)?;
    let layer = rng.random_range(0..=state.shape.depth());
    let slot = state.shape.slot(layer, rng.random_range(0..state.shape.nodes(layer)));
    let index = if layer == 0 && !favoured.is_empty() && rng.random() {
        slot.bandwidths.start + favoured.choose(rng)?
    } else {
        rng.random_range(slot.bandwidths)
    };
    let mixture = Mixture(model.bandwidth_prior(layer)?);
    let (mut proposed, log_jacobian) = factored.scored(state, guides);
    proposed.values[index] = mixture.draw(rng);
    let log_ratio = mixture.log_density(state.values[index]) - mixture.log_density(proposed.values[index]);
    Some(Proposal { guides, ..Proposal::new(proposed, log_ratio - log_jacobian) })
}
