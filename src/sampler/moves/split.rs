//! A new split of one role between two inputs of a node, so that a near copy can join an input or leave it.
//!
//! With u = A · sd for each input, the kernel of two copies depends on u₁² + u₂² alone. The move keeps that sum.

use super::bandwidth::ProposalDistribution;
use crate::density::GaussianSite;
use crate::model::Model;
use crate::sampler::chain::{Chain, Proposal};
use crate::sampler::partners::Partners;
use crate::sampler::roles::Pair;

/// A smaller part of the sum than this changes next to nothing, and a move between two such parts is not worth its pass.
const NEGLIGIBLE_PART: f64 = 1e-3;

/// Draws the bandwidth of the input with the smaller u anew, and the other makes up for that. There is no proposal if
/// they would change places: that is for an exchange, which the mass matrix follows. The ratio leaves out the odds of
/// picking the pair.
pub fn propose<'a>(
    model: &Model,
    partners: &Partners,
    pair: Pair,
    sites: &'a [GaussianSite],
    chain: &mut Chain,
) -> Option<Proposal<'a>> {
    let Chain { state, rng, factored, .. } = chain;
    let square = |t: f64, sd: f64| (t.exp() * sd).powi(2);
    let places = pair.places(state);
    let mut both = [0, 1].map(|k| (places[k], partners.sd(pair.inputs[k])));
    both.sort_by(|a, b| square(state.values[a.0], a.1).total_cmp(&square(state.values[b.0], b.1)));
    let [(minor, minor_sd), (major, _)] = both;
    let [old_minor, old_major] = both.map(|(place, sd)| square(state.values[place], sd));

    let distribution = ProposalDistribution(model.bandwidth_prior(0)?);
    let drawn = distribution.draw(rng);
    let sum = old_minor + old_major;
    let new_minor = square(drawn, minor_sd);
    if 2.0 * new_minor >= sum || new_minor.max(old_minor) < NEGLIGIBLE_PART * sum {
        return None;
    }
    let growth = ((sum - new_minor) / old_major).ln();
    let (mut proposed, log_jacobian) = factored.to_non_centred(state, sites);
    proposed.values[minor] = drawn;
    proposed.values[major] += 0.5 * growth;
    // The major's new log bandwidth has the derivative u²/u′² in its old one.
    let log_ratio = distribution.log_density(state.values[minor]) - distribution.log_density(drawn) - growth;
    Some(Proposal { sites, ..Proposal::new(proposed, log_ratio - log_jacobian) })
}
