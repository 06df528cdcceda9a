//! Reversible jump: the birth and the death of a hidden node.
//!
//! A newborn node is a draw from its prior. Its outgoing bandwidths, those that the next layer's nodes have on it, come
//! from their prior shrunk by a random factor, so that it often changes f very little. Death is the reverse.

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::model::{BandwidthPrior, Model, Span, State};
use crate::sampler::chain::{Chain, Proposal};
use crate::stats::log_mean_exp;

/// The logarithms of the factors, one of which all outgoing bandwidths of a birth share.
const SHRINKAGE: [f64; 3] = [0.0, -2.3, -4.6];

/// Proposes a birth or a death, with equal odds, in a uniform layer and at a uniform position of the mask. A move that
/// would leave the range of widths is no proposal at all.
///
/// The odds of picking the position, one way and back, cancel the change in the number of masks.
pub fn propose(model: &Model, Chain { state, mask, rng, .. }: &mut Chain) -> Option<Proposal<'static>> {
    let (span, prior) = model.width.zip(model.bandwidth_prior(1)).filter(|_| state.shape.depth() > 0)?;
    let layer = rng.random_range(0..state.shape.depth());
    let birth: bool = rng.random();
    if state.shape.widths[layer] == if birth { span.high } else { span.low } {
        return None;
    }
    let position = *mask.positions(layer, !birth).choose(rng)?;
    let node = mask.positions(layer, true).partition_point(|&other| other < position);
    let flipped = mask.flipped(layer, position);
    let mut proposed = flipped.select(&mask.saturate(state));
    let log_ratio = if birth {
        let slot = proposed.shape.slot(layer, node);
        model.draw_node(&mut proposed, &slot, rng);
        let shrinkage = SHRINKAGE.choose(rng)?;
        for index in outgoing(&proposed, layer, node) {
            proposed.values[index] = prior.draw(rng) + shrinkage;
        }
        log_birth_ratio(model, prior, state, &proposed, &outgoing(&proposed, layer, node))
    } else {
        -log_birth_ratio(model, prior, &proposed, state, &outgoing(state, layer, node))
    };
    Some(Proposal { mask: Some(flipped), ..Proposal::new(proposed, log_ratio) })
}

/// Where a node's outgoing bandwidths lie in a state.
fn outgoing(state: &State, layer: usize, node: usize) -> Vec<usize> {
    state.shape.layer_slots(layer + 1).map(|slot| slot.bandwidths.start + node).collect()
}

/// The width's prior, and π/q of the outgoing bandwidths. The accept step multiplies by the prior density of everything
/// that was added, so that is divided out here: the node's own cancels against its proposal.
fn log_birth_ratio(model: &Model, prior: BandwidthPrior, smaller: &State, larger: &State, outgoing: &[usize]) -> f64 {
    let density = |shrinkage: f64| outgoing.iter().map(|&at| prior.log_density(larger.values[at] - shrinkage).0).sum();
    let added = model.log_prior(larger).0 - model.log_prior(smaller).0;
    Span::LOG_ODDS + density(0.0) - log_mean_exp(&SHRINKAGE.map(density)) - added
}
