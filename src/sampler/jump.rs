//! The bandwidth jump: one bandwidth is drawn anew, so that a frozen input can wake and a live one can freeze.

use std::ops::Range;

use rand::RngExt;

use super::chain::{Chain, Outcome, Proposal, settle};
use crate::error::Result;
use crate::model::Scaled;
use crate::random::Stream;
use crate::target::{Mode, Target};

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

/// Proposes a new value for one bandwidth of each chain: of a uniform layer, a uniform node and a uniform input.
pub fn transition(target: Target, mode: Mode, chains: &mut [Chain]) -> Result<Vec<Outcome>> {
    let propose = |Chain { state, rng, .. }: &mut Chain| {
        let layer = rng.random_range(0..=state.shape.depth());
        let slot = state.shape.slot(layer, rng.random_range(0..state.shape.nodes(layer)));
        let index = rng.random_range(slot.bandwidths);
        let mixture = Mixture(target.model.bandwidth_prior(layer));
        let mut proposed = state.clone();
        proposed.values[index] = mixture.draw(rng);
        let log_ratio = mixture.log_density(state.values[index]) - mixture.log_density(proposed.values[index]);
        (proposed, log_ratio)
    };
    let candidates: Vec<_> = chains.iter_mut().map(propose).collect();
    let evaluated = target.evaluate(mode, &candidates.iter().map(|(state, _)| state).collect::<Vec<_>>())?;
    let proposals = (candidates.into_iter().zip(evaluated))
        .map(|((state, log_ratio), evaluated)| Some(Proposal { state, evaluated: evaluated?, log_ratio }));
    settle(target, mode, chains, proposals.collect())
}
