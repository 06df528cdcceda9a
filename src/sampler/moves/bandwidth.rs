//! An independence proposal for one bandwidth, so that an input can become active or inactive in one step.

use std::ops::Range;

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::density::GaussianSite;
use crate::model::{BandwidthPrior, Model};
use crate::random::Stream;
use crate::sampler::chain::{Chain, Proposal};

/// log A from nearly inactive to rough, for inputs within [-1, 1].
const PLAUSIBLE: Range<f64> = -5.0..1.5;

/// An even mixture of the prior and a uniform log A on `PLAUSIBLE`. Under a tiny τ the prior alone never activates an input.
pub struct ProposalDistribution(pub BandwidthPrior);

impl ProposalDistribution {
    pub fn draw(&self, rng: &mut Stream) -> f64 {
        if rng.random() { self.0.draw(rng) } else { rng.random_range(PLAUSIBLE) }
    }

    /// The log density of t = log A, up to a constant.
    pub fn log_density(&self, t: f64) -> f64 {
        let prior = self.0.log_density(t).0;
        if PLAUSIBLE.contains(&t) { (prior.exp() + 1.0 / (PLAUSIBLE.end - PLAUSIBLE.start)).ln() } else { prior }
    }
}

/// A new value for one bandwidth: of a uniform layer, a uniform node and a uniform input. In the first layer, half of
/// the picks go to the `favoured` inputs, if there are any. There is no proposal where the bandwidths are fixed.
///
/// Non-centred nodes keep their z, so their functions change as little as the data ask.
pub fn propose<'a>(
    model: &Model,
    favoured: &[usize],
    sites: &'a [GaussianSite],
    chain: &mut Chain,
) -> Option<Proposal<'a>> {
    let Chain { state, rng, factored, .. } = chain;
    model.bandwidth_prior(0)?;
    let layer = rng.random_range(0..=state.shape.depth());
    let slot = state.shape.slot(layer, rng.random_range(0..state.shape.nodes(layer)));
    let index = if layer == 0 && !favoured.is_empty() && rng.random() {
        slot.bandwidths.start + favoured.choose(rng)?
    } else {
        rng.random_range(slot.bandwidths)
    };
    let distribution = ProposalDistribution(model.bandwidth_prior(layer)?);
    let (mut proposed, log_jacobian) = factored.to_non_centred(state, sites);
    proposed.values[index] = distribution.draw(rng);
    let log_ratio = distribution.log_density(state.values[index]) - distribution.log_density(proposed.values[index]);
    Some(Proposal { sites, ..Proposal::new(proposed, log_ratio - log_jacobian) })
}
