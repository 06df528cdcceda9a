//! The inputs that have a role in a node of the first layer, and how much doubt the rows leave about who holds it.

use super::adapt::curvature::DENSE_BANDWIDTHS;
use super::mass_matrix::MassMatrix;
use super::partners::{Partner, Partners};
use crate::density::{Target, node_slopes};
use crate::model::{Slot, State};

/// About the variance of f at the full reach. A rough input's squared slope is far larger than the variance that it makes.
const USUAL_VARIANCE: f64 = 0.1;

/// Two inputs of one node of the first layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    pub node: usize,
    pub inputs: [usize; 2],
}

impl Pair {
    /// Where its two log bandwidths lie in a state.
    pub fn places(self, state: &State) -> [usize; 2] {
        let first = state.shape.slot(0, self.node).bandwidths.start;
        self.inputs.map(|input| first + input)
    }
}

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
        let noise = target.model.tempered_variance(state);
        // For each node, the mean square change in f that each input makes, by the prior's slopes.
        let squares = |(slot, slope): (Slot, f64)| {
            let square = |(input, t): (usize, &f64)| (slope * t.exp() * partners.sd(input)).powi(2);
            state.values[slot.bandwidths].iter().enumerate().map(square).collect()
        };
        let squares: Vec<Vec<f64>> = state.shape.layer_slots(0).zip(node_slopes(state, 0)).map(squares).collect();
        let signal = squares.iter().flatten().copied().fold(0.0, f64::max).min(USUAL_VARIANCE);
        let least = (options.role_share * (signal + noise)).max(options.role_nats * noise / target.n());
        let mut roles = Vec::new();
        for (node, squares) in squares.into_iter().enumerate() {
            let mut active: Vec<_> = squares.into_iter().enumerate().filter(|&(_, square)| square > least).collect();
            active.sort_by(|a, b| b.1.total_cmp(&a.1));
            active.truncate(DENSE_BANDWIDTHS);
            active.retain(|&(input, _)| !partners.of(input).is_empty());
            active.sort_by_key(|&(input, _)| input);
            let stake = |square: f64| target.n() * square / noise / options.doubtful_nats;
            roles.extend(active.into_iter().map(|(input, square)| Self { node, input, stake: stake(square) }));
        }
        roles
    }

    /// 1 for an exact copy, and near 0 for a partner that the rows would rule out.
    pub fn doubt(&self, partner: &Partner) -> f64 {
        1.0 / (1.0 + self.stake * partner.unexplained)
    }

    /// Whether its input has the larger part in the node than another that could take its place.
    fn leads(&self, target: Target, partners: &Partners, state: &State, other: usize) -> bool {
        let part = |input: usize| part(partners, state, self.node, input);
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
    before.iter().any(|old| {
        after.iter().filter(|new| new.node == old.node).any(|new| {
            old.leads(target, partners, from, new.input)
                && new.leads(target, partners, to, old.input)
                && masses_differ(target, mass_matrix, from, Pair { node: old.node, inputs: [old.input, new.input] })
        })
    })
}

/// Whether the mass matrix follows an exchange: if one input has the role all but alone, or if the other moves may not hand
/// it over. Two inputs with a role each keep their own masses. The answer is the same before and after the exchange.
pub fn masses_follow(target: Target, partners: &Partners, mass_matrix: &MassMatrix, state: &State, pair: Pair) -> bool {
    let [first, second] = pair.inputs;
    let ratio = part(partners, state, pair.node, first) / part(partners, state, pair.node, second);
    let [leader, other] = if ratio > 1.0 { [first, second] } else { [second, first] };
    let leads =
        |role: &Role| (role.node, role.input) == (pair.node, leader) && role.leads(target, partners, state, other);
    ratio.max(1.0 / ratio) > target.tuning.exchange.sole_ratio
        || (masses_differ(target, mass_matrix, state, pair) && Role::all(target, partners, state).iter().any(leads))
}

/// An input's part in a node: its bandwidth times its sd.
fn part(partners: &Partners, state: &State, node: usize, input: usize) -> f64 {
    state.values[state.shape.slot(0, node).bandwidths.start + input].exp() * partners.sd(input)
}

fn masses_differ(target: Target, mass_matrix: &MassMatrix, state: &State, pair: Pair) -> bool {
    let [first, second] = pair.places(state).map(|place| mass_matrix.mass(place));
    first.max(second) > target.tuning.exchange.mass_ratio * first.min(second)
}
