//! The end of an iteration: exchanges and splits, which hand an input's role in a node to its partners.
//!
//! They are no part of a sweep. A coreset cannot tell near copies apart as all the rows do, so under compression they
//! follow the correction. And the search and annealing go without them.
//!
//! An input that only several others together can replace has no move of its own, and nor have the cycles of two copies
//! that differ in phase. Where the fit averages now two noisy copies and now three, no one mass matrix suits all those
//! states, and trajectories diverge more often.

use rayon::prelude::*;

use super::chain::{Chain, Proposal, accept_or_reject};
use super::moves::{exchange, split};
use super::pairs::Pairs;
use super::partners::Partners;
use super::roles::{Pair, Role, masses_follow};
use super::sweep::{SCHEMES, TunedChain};
use crate::density::{GaussianSite, Target};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reassignment {
    Exchange,
    Split,
}

/// The moves of one round, in each scheme that a chain has.
const ROUND: [Reassignment; 3] = [Reassignment::Exchange, Reassignment::Split, Reassignment::Exchange];

/// Makes so many `rounds` of moves. A chain in which no active input has a partner is left as it is, with its random stream.
pub fn reassign(target: Target, partners: &Partners, chains: &mut [&mut TunedChain], rounds: usize) -> Result<()> {
    if target.model.bandwidth_prior(0).is_none() {
        return Ok(());
    }
    // No move leads from a state with roles to one without, since it would have no reverse.
    let has_roles = |tuned: &&mut TunedChain| !Role::all(target, partners, &tuned.chain.state).is_empty();
    let mut chains: Vec<_> = chains.par_iter_mut().map(|tuned| &mut **tuned).filter(has_roles).collect();
    for scheme_index in 0..SCHEMES.len() {
        chains.retain(|tuned| scheme_index < tuned.hmc.len());
        for kind in (0..rounds).flat_map(|_| ROUND) {
            attempt(target, partners, scheme_index, kind, &mut chains)?;
        }
    }
    Ok(())
}

/// One chain's proposal, with the odds of picking its pair there and back; and that pair.
pub(super) fn propose<'a>(
    target: Target,
    partners: &Partners,
    kind: Reassignment,
    sites: &'a [GaussianSite],
    chain: &mut Chain,
) -> Option<(Proposal<'a>, Pair)> {
    let pairs = Pairs::at(target, partners, &chain.state);
    let pair = pairs.draw(&mut chain.rng)?;
    let mut proposal = match kind {
        Reassignment::Exchange => exchange::propose(partners, pair, sites, chain),
        Reassignment::Split => split::propose(target.model, partners, pair, sites, chain)?,
    };
    proposal.log_ratio +=
        (Pairs::at(target, partners, &proposal.state).probability(pair) / pairs.probability(pair)).ln();
    Some((proposal, pair))
}

/// One move of each chain that proposes one, in the scheme of this index.
fn attempt(
    target: Target,
    partners: &Partners,
    scheme_index: usize,
    kind: Reassignment,
    tuned: &mut [&mut TunedChain],
) -> Result<()> {
    let offers = tuned.par_iter_mut().enumerate().filter_map(|(place, tuned)| {
        let TunedChain { chain, hmc, .. } = &mut **tuned;
        chain.follow_device(target.device);
        let (proposal, pair) = propose(target, partners, kind, &hmc[scheme_index].sites, chain)?;
        Some(((Some(proposal), (place, pair, chain.clone())), chain))
    });
    let ((proposals, offered), mut chains): ((Vec<_>, Vec<_>), Vec<_>) = offers.unzip();
    if proposals.is_empty() {
        return Ok(());
    }
    let was_sound = target.device.failure().is_none();
    let outcomes = accept_or_reject(target, SCHEMES[scheme_index], &mut chains, proposals)?;
    for ((place, pair, before), outcome) in offered.into_iter().zip(outcomes) {
        let TunedChain { chain, hmc, counts } = &mut *tuned[place];
        if was_sound && target.device.failure().is_some() {
            // A move that began on one device and ended on another is not reversible.
            *chain = before;
            continue;
        }
        counts.reassignments += 1;
        counts.failed += usize::from(outcome.failed);
        if outcome.accepted && kind == Reassignment::Exchange {
            counts.accepted_exchanges += 1;
            for hmc in hmc {
                if masses_follow(target, partners, &hmc.mass_matrix, &chain.state, pair) {
                    hmc.exchange(chain, pair);
                }
            }
        }
    }
    Ok(())
}
