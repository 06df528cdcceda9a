//! The inputs that have a role in a node of the first layer, and how much doubt the rows leave about who holds it.

use super::adapt::curvature::DENSE_BANDWIDTHS;
use super::mass_matrix::MassMatrix;
use super::partners::{Partner, Partners};
use crate::density::{Target, node_slopes};
use crate::model::State;

/// An input that is active in a node, and has partners.
pub struct Role {
    pub node: usize,
    pub input: usize,
    /// About what the likelihood would lose if a partner that explains nothing took the role, over `doubtful_nats`.
    stake: f64,
}

impl Role {
    /// A state's roles, by node and input. Only a node's largest bandwidths count, which bounds the search for partners.
    pub fn all(target: Target, partners: &Partners, state: &State) -> Vec<Self> {
        let options = &target.tuning.exchange;
        let precision = target.n() / target.model.tempered_variance(state);
        let mut roles = Vec::new();
        for (slot, slope) in state.shape.layer_slots(0).zip(node_slopes(state, 0)) {
            let effect = |(input, t): (usize, &f64)| (input, slope * t.exp() * partners.sd(input));
            let effects = state.values[slot.bandwidths].iter().enumerate().map(effect);
            let mut active: Vec<_> = effects.filter(|&(_, effect)| effect > options.min_effect).collect();
            active.sort_by(|a, b| b.1.total_cmp(&a.1));
            active.truncate(DENSE_BANDWIDTHS);
            active.retain(|&(input, _)| !partners.of(input).is_empty());
            active.sort_by_key(|&(input, _)| input);
            roles.extend(active.into_iter().map(|(input, effect)| Self {
                node: slot.node,
                input,
                stake: precision * effect * effect / options.doubtful_nats,
            }));
        }
        roles
    }

    /// 1 for an exact copy, and near 0 for a partner that the rows would rule out.
    pub fn doubt(&self, partner: &Partner) -> f64 {
        1.0 / (1.0 + self.stake * partner.unexplained)
    }

    /// Whether its input has the larger part in the node than another that could take its place.
    fn leads(&self, target: Target, partners: &Partners, state: &State, other: usize) -> bool {
        let bandwidths = &state.values[state.shape.slot(0, self.node).bandwidths];
        let part = |input: usize| bandwidths[input].exp() * partners.sd(input);
        let is_close = |list: &[Partner]| {
            let found = list.binary_search_by_key(&other, |partner| partner.input);
            found.is_ok_and(|place| self.doubt(&list[place]) > target.tuning.exchange.close_doubt)
        };
        part(self.input) > part(other) && is_close(&partners.of(self.input))
    }
}

/// Whether going from one state to the other hands the lead in a role to a near copy of a very different mass. The mass
/// matrix would not follow, and would no longer fit, so such a proposal is vetoed and the handover left to an exchange.
/// The answer is the same in both directions, which keeps a move reversible.
pub fn hands_over(target: Target, partners: &Partners, mass_matrix: &MassMatrix, [from, to]: [&State; 2]) -> bool {
    let before = Role::all(target, partners, from);
    if before.is_empty() {
        return false;
    }
    let after = Role::all(target, partners, to);
    let masses_differ = |old: &Role, new: &Role| {
        let first = from.shape.slot(0, old.node).bandwidths.start;
        let masses = [old, new].map(|role| mass_matrix.mass(first + role.input));
        masses[0].max(masses[1]) > target.tuning.exchange.mass_ratio * masses[0].min(masses[1])
    };
    before.iter().any(|old| {
        after.iter().filter(|new| new.node == old.node).any(|new| {
            old.leads(target, partners, from, new.input)
                && new.leads(target, partners, to, old.input)
                && masses_differ(old, new)
        })
    })
}
