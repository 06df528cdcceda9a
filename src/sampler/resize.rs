//! The birth and the death of a hidden node.
//!
//! A newborn node is a draw from its prior. Its links, the bandwidths that the next layer's nodes have on it, come from
//! their prior shrunk by a random factor, so that it often changes f very little. Death is the reverse.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::chain::{Chain, Proposal};
use crate::linalg::log_mean_exp;
use crate::model::{Model, Scaled, Span, State};

/// The logarithms of the factors, one of which all links of a birth share.
const SHRINKAGE: [f64; 3] = [0.0, -2.3, -4.6];

/// Proposes a birth or a death, with equal odds, in a uniform layer and at a uniform seat. A move that would leave the
/// range of widths is no proposal at all.
///
/// The odds of picking the seat, one way and back, cancel the change in the number of seatings.
pub fn propose(model: &Model, Chain { state, seating, rng, .. }: &mut Chain) -> Option<Proposal<'static>> {
    let (span, prior) = model.width.zip(model.bandwidth_prior(1)).filter(|_| state.shape.depth() > 0)?;
    let (layer, birth) = (rng.random_range(0..state.shape.depth()), rng.random::<bool>());
    if state.shape.widths[layer] == if birth { span.high } else { span.low } {
        return None;
    }
    let seat = *seating.seats(layer, !birth).choose(rng)?;
    let node = seating.seats(layer, true).partition_point(|&other| other < seat);
    let reseated = seating.flipped(layer, seat);
    let mut proposed = reseated.seated(&seating.framed(state));
    let log_ratio = if birth {
        let slot = proposed.shape.slot(layer, node);
        model.draw_node(&mut proposed, &slot, rng);
        let shrinkage = SHRINKAGE.choose(rng)?;
        for link in links(&proposed, layer, node) {
            proposed.values[link] = prior.draw(rng) + shrinkage;
        }
        log_birth_ratio(model, prior, state, &proposed, links(&proposed, layer, node))
    } else {
        -log_birth_ratio(model, prior, &proposed, state, links(state, layer, node))
    };
    Some(Proposal { seating: Some(reseated), ..Proposal::new(proposed, log_ratio) })
}

/// Where a node's links lie in a state.
fn links(state: &State, layer: usize, node: usize) -> Vec<usize> {
    state.shape.layer_slots(layer + 1).map(|slot| slot.bandwidths.start + node).collect()
}

/// The width's prior, and π/q of the links. The accept step multiplies by the prior density of everything that was
/// added, so that is divided out here: the node's own cancels against its proposal.
fn log_birth_ratio(model: &Model, prior: Scaled, smaller: &State, larger: &State, links: Vec<usize>) -> f64 {
    let density = |shrinkage: f64| links.iter().map(|&link| prior.log_density(larger.values[link] - shrinkage).0).sum();
    let added = model.log_prior(larger).0 - model.log_prior(smaller).0;
    Span::LOG_ODDS + density(0.0) - log_mean_exp(&SHRINKAGE.map(density)) - added
}
