//! Gives a hidden node one name, sign, level and scale in all of a member's draws, none of which the posterior identifies.
//!
//! One draw that is wired like the most frequent structure is the reference. The nodes of any other draw take the names of
//! those that they are most correlated with over some training rows, and are standardised there.

use rayon::prelude::*;

use super::{DrawStructure, factored, structures, thinned};
use crate::data::{Points, spans};
use crate::density::Factored;
use crate::error::Result;
use crate::random::{Purpose, stream};
use crate::stats::{correlation, mean, sd};
use crate::store::{LiveNode, Member};

/// The rows over which nodes are compared and standardised.
const ROWS: usize = 256;
/// The draws among which the reference is sought.
const CANDIDATES: usize = 16;

pub struct Alignment {
    /// The live hidden nodes, layer after layer. Empty if there are none.
    pub nodes: Vec<LiveNode>,
    /// What feeds f, if those do.
    pub feeds: Vec<String>,
    rows: Points,
    /// The reference's values of each node at those.
    reference: Vec<Vec<f64>>,
}

/// Where a named node is in one draw.
#[derive(Clone, Copy)]
pub struct Aligned {
    /// Its index in its layer.
    pub node: usize,
    /// Its value is the centre plus the unit times its standard score. The unit may be negative.
    pub centre: f64,
    pub unit: f64,
}

pub struct AlignedDraw {
    pub index: usize,
    pub factored: Factored,
    /// One for each of the alignment's nodes.
    pub nodes: Vec<Aligned>,
}

/// The hidden layers' outputs at some `rows`.
fn hidden_outputs(draw: &Factored, rows: &Points) -> Vec<Points> {
    let mut outputs: Vec<Points> = Vec::new();
    for layer in 0..draw.nodes.len() - 1 {
        outputs.push(draw.apply(layer, outputs.last().unwrap_or(rows)));
    }
    outputs
}

/// A correlation, which with a constant is 0.
fn likeness(a: &[f64], b: &[f64]) -> f64 {
    Some(correlation(a, b)).filter(|correlation| correlation.is_finite()).unwrap_or(0.0)
}

/// The draw's index of each of the `wanted` nodes, and about the number of edges in which they differ from its `own` live ones.
/// Those have the `labels`. `None` if the draw has too few nodes.
fn matched(wanted: &[LiveNode], own: &[LiveNode], labels: &[usize], widths: &[usize]) -> Option<(Vec<usize>, f64)> {
    let (mut taken, mut total) = (Vec::new(), 0.0);
    for node in wanted {
        let distance = |label: usize| {
            let twin = own.iter().zip(labels).find(|&(own, &at)| (own.layer, at) == (node.layer, label));
            let (feeds, importance) = twin.map_or((&[][..], 0.0), |(own, _)| (&own.inputs, own.importance));
            let shared = feeds.iter().filter(|feed| node.inputs.contains(feed)).count();
            (feeds.len() + node.inputs.len() - 2 * shared) as f64 + (importance - node.importance).abs()
        };
        let free = (0..*widths.get(node.layer)?).filter(|&label| !taken.contains(&(node.layer, label)));
        let best = free.min_by(|&a, &b| distance(a).total_cmp(&distance(b)))?;
        taken.push((node.layer, best));
        total += distance(best);
    }
    Some((taken.into_iter().map(|(_, label)| label).collect(), total))
}

impl Alignment {
    pub fn new(member: &Member) -> Result<Self> {
        let record = &member.record;
        let rows = member.some_rows();
        let rows = rows.prefix(rows.count().min(ROWS));
        let stored = record.structures.iter().find(|structure| structure.nodes.len() > 1);
        let suits = |&(&draw, _): &(&usize, _)| {
            let depth = member.states.get(draw).map_or(0, |state| state.shape.depth());
            depth > 0 && stored.is_none_or(|stored| stored.nodes.last().is_some_and(|f| f.layer == depth))
        };
        let measured: Vec<_> = record.importance_draws.iter().zip(&member.importance).filter(suits).collect();
        let (spans, columns) = (spans(&record.scaling.variables), member.inputs());
        let candidate = |&(&draw, indices): &(&usize, &Vec<half::f16>)| {
            let (state, function) = (&member.states[draw], factored(member, draw)?);
            let indices: Vec<f64> = indices.iter().map(|index| index.to_f64()).collect();
            let rng = &mut stream(record.seed, Purpose::Importance, draw);
            let found = DrawStructure::of(&function, record.model.noise_sd(state), &rows, &spans, &indices, rng);
            let own = structures(std::slice::from_ref(&found), &columns).swap_remove(0);
            // Some runs of format 1 hold no structure.
            let mut nodes = stored.unwrap_or(&own).nodes.clone();
            let feeds = nodes.pop().map(|f| f.inputs).unwrap_or_default();
            let best = matched(&nodes, &own.nodes, &found.labels, &state.shape.widths);
            Ok(best.map(|(labels, distance)| (distance, draw, labels, nodes, feeds)))
        };
        let step = measured.len().div_ceil(CANDIDATES).max(1);
        let candidates: Vec<_> = measured.par_iter().step_by(step).map(candidate).collect::<Result<_>>()?;
        let Some((_, draw, labels, nodes, feeds)) = candidates.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0))
        else {
            return Ok(Self { nodes: Vec::new(), feeds: Vec::new(), rows, reference: Vec::new() });
        };
        let outputs = hidden_outputs(&factored(member, draw)?, &rows);
        // A node rises with the input that it follows most closely.
        let rising = |(node, label): (&LiveNode, usize)| {
            let values = outputs[node.layer].column(label);
            let all = (0..rows.dim()).map(|j| likeness(&rows.column(j), &values));
            let sign = all.max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(1.0).signum();
            values.into_iter().map(|value| sign * value).collect()
        };
        Ok(Self { reference: nodes.iter().zip(labels).map(rising).collect(), nodes, feeds, rows })
    }

    /// Where each named node is in a draw, unless that has too few. The closest pairs are matched first.
    pub fn of(&self, draw: &Factored) -> Vec<Option<Aligned>> {
        let outputs = hidden_outputs(draw, &self.rows);
        let mut pairs = Vec::new();
        for (place, (node, reference)) in self.nodes.iter().zip(&self.reference).enumerate() {
            for label in 0..outputs.get(node.layer).map_or(0, Points::dim) {
                pairs.push((likeness(&outputs[node.layer].column(label), reference), place, (node.layer, label)));
            }
        }
        pairs.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        let (mut all, mut taken) = (vec![None; self.nodes.len()], Vec::new());
        for (likeness, place, own @ (layer, node)) in pairs {
            if all[place].is_none() && !taken.contains(&own) {
                let values = outputs[layer].column(node);
                let unit = sd(&values).max(f64::EPSILON).copysign(likeness);
                all[place] = Some(Aligned { node, centre: mean(&values), unit });
                taken.push(own);
            }
        }
        all
    }

    /// By hidden layer and node of a draw, the place that its name has. Those without a name come after the live ones.
    pub fn places(&self, draw: &Factored) -> Vec<Vec<usize>> {
        let aligned = self.of(draw);
        let of_layer = |layer: usize| {
            let own = self.nodes.iter().zip(&aligned).filter(|(node, _)| node.layer == layer);
            let named: Vec<Option<usize>> = own.map(|(_, aligned)| Some(aligned.as_ref()?.node)).collect();
            let mut further = named.len()..;
            let place = |node: usize| named.iter().position(|&own| own == Some(node)).or_else(|| further.next());
            (0..draw.nodes[layer].len()).filter_map(place).collect()
        };
        (0..draw.nodes.len() - 1).map(of_layer).collect()
    }

    /// About `count` evenly spaced draws of the `member`, among those of the reference's depth that have all its nodes.
    pub fn draws(&self, member: &Member, count: usize) -> Result<Vec<AlignedDraw>> {
        let suits = |&index: &usize| {
            let widths = &member.states[index].shape.widths;
            let live = |layer: usize| self.nodes.iter().filter(|node| node.layer == layer).count();
            self.nodes.last().is_some_and(|last| last.layer + 1 == widths.len())
                && widths.iter().enumerate().all(|(layer, &width)| width >= live(layer))
        };
        let all: Vec<usize> = (0..member.states.len()).filter(suits).collect();
        let chains = if all.len() == member.states.len() { member.record.chains } else { 1 };
        let draw = |place: usize| {
            let factored = factored(member, all[place])?;
            Ok(AlignedDraw { index: all[place], nodes: self.of(&factored).into_iter().flatten().collect(), factored })
        };
        thinned(all.len(), chains, member.record.model.batch(count).max(2)).into_par_iter().map(draw).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, problem, shape};

    #[test]
    fn a_draw_with_its_nodes_exchanged_and_one_negated_gets_the_same_scores() {
        let (data, model, state) = problem(200, &shape(3, &[2], 12, 12), 0);
        let [first, second] = [0, 1].map(|node| state.shape.slot(0, node));
        let mut other = state.clone();
        for (from, to) in [(&first, &second), (&second, &first)] {
            other.values[to.bandwidths.start..to.whitened.end]
                .copy_from_slice(&state.values[from.bandwidths.start..from.whitened.end]);
        }
        other.values[first.whitened].iter_mut().for_each(|value| *value = -*value);
        let [draw, other] = [state, other].map(|state| Factored::at_knots(&model, &state).unwrap());
        let node = LiveNode { name: String::new(), layer: 0, inputs: Vec::new(), importance: 1.0 };
        let reference = (0..2).map(|node| draw.apply(0, &data.x).column(node)).collect();
        let alignment = Alignment { nodes: vec![node; 2], feeds: Vec::new(), rows: data.x.clone(), reference };
        let scores = |draw: &Factored| -> Vec<f64> {
            let outputs = draw.apply(0, &data.x);
            let of_node = |Aligned { node, centre, unit }| {
                outputs.column(node).into_iter().map(move |value| (value - centre) / unit)
            };
            alignment.of(draw).into_iter().flatten().flat_map(of_node).collect()
        };
        assert_close("the scores", &scores(&other), &scores(&draw), 1e-9, 1.0);
        assert_eq!([alignment.places(&draw), alignment.places(&other)], [[[0, 1]], [[1, 0]]]);
    }
}
