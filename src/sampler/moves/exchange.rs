//! An exchange of two inputs' bandwidths in one node, so that an input can take over the role of one that it nearly repeats.
//!
//! The other moves would have to pass through states with both inputs active, which the prior all but rules out, or with
//! neither, which the likelihood does.

use crate::density::GaussianSite;
use crate::sampler::chain::{Chain, Proposal};
use crate::sampler::partners::Partners;
use crate::sampler::roles::Pair;

/// Each input gets the other's bandwidth times the ratio of their sds. That is its own reverse, and its Jacobian is 1.
/// The ratio leaves out the odds of picking the pair.
///
/// Non-centred nodes keep their z, so their values at the knots change as little as the data ask.
pub fn propose<'a>(partners: &Partners, pair: Pair, sites: &'a [GaussianSite], chain: &Chain) -> Proposal<'a> {
    let (mut proposed, log_jacobian) = chain.factored.to_non_centred(&chain.state, sites);
    let [first, second] = pair.places(&proposed);
    let shift = (partners.sd(pair.inputs[1]) / partners.sd(pair.inputs[0])).ln();
    proposed.values[first] = chain.state.values[second] + shift;
    proposed.values[second] = chain.state.values[first] - shift;
    Proposal { sites, ..Proposal::new(proposed, -log_jacobian) }
}
