//! Picks the two inputs of an exchange or a split: one that has a role in a node of the first layer, and a partner of it.
//!
//! The picks go where the rows leave doubt. So they depend on the state, and their probabilities enter the acceptance ratio.

use rand::RngExt;

use super::partners::Partners;
use super::roles::{Pair, Role};
use crate::density::Target;
use crate::model::State;
use crate::random::Stream;

/// A distribution over pairs at one state: each role, with each partner and the probability of picking the two. The
/// probabilities may add up to less than one, and the rest is no move.
pub struct Pairs(Vec<(Role, Vec<(usize, f64)>)>);

impl Pairs {
    pub fn at(target: Target, partners: &Partners, state: &State) -> Self {
        let roles = Role::all(target, partners, state);
        let picks = |role: &Role| {
            let mut picks: Vec<(usize, f64)> =
                partners.of(role.input).iter().map(|partner| (partner.input, role.doubt(partner))).collect();
            let doubt = sum(&picks);
            // However many partners there are, one with a role of its own is found, so that the two can merge.
            let has_role =
                |input: usize| roles.binary_search_by_key(&(role.node, input), |r| (r.node, r.input)).is_ok();
            picks.iter_mut().filter(|pick| has_role(pick.0)).for_each(|pick| pick.1 *= doubt.max(1.0));
            // The root still tries an unlikely partner now and then, in case the search took the wrong one.
            let scale = doubt.sqrt().min(1.0) / sum(&picks).max(f64::MIN_POSITIVE);
            picks.iter_mut().for_each(|pick| pick.1 *= scale);
            picks
        };
        let mut picks: Vec<_> = roles.iter().map(picks).collect();
        let total = target.tuning.exchange.roles.max(picks.iter().map(|picks| sum(picks)).sum());
        picks.iter_mut().flatten().for_each(|pick| pick.1 /= total);
        Self(roles.into_iter().zip(picks).collect())
    }

    pub fn draw(&self, rng: &mut Stream) -> Option<Pair> {
        let mut left: f64 = rng.random();
        let mut picks = self.0.iter().flat_map(|(role, picks)| picks.iter().map(move |pick| (role, pick)));
        picks.find_map(|(role, &(partner, probability))| {
            left -= probability;
            (left < 0.0).then_some(Pair { node: role.node, inputs: [role.input, partner] })
        })
    }

    /// The probability of drawing a pair, with its inputs in either order.
    pub fn probability(&self, Pair { node, inputs: [first, second] }: Pair) -> f64 {
        let ordered = |input: usize, partner: usize| {
            let (_, picks) = self.0.iter().find(|(role, _)| (role.node, role.input) == (node, input))?;
            Some(picks[picks.binary_search_by_key(&partner, |pick| pick.0).ok()?].1)
        };
        ordered(first, second).unwrap_or(0.0) + ordered(second, first).unwrap_or(0.0)
    }
}

fn sum(picks: &[(usize, f64)]) -> f64 {
    picks.iter().map(|pick| pick.1).sum()
}
