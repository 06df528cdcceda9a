//! Which inputs feed which live node.
//!
//! An edge is live if f changes by more than the threshold of importance when that one node takes that input from another
//! row. A node is live if it has a live edge to a live node.

use std::collections::BTreeMap;
use std::ops::Range;

use rand::RngExt;

use super::Summary;
use super::importance::MOST_MEASURED;
use crate::data::{Points, TILE};
use crate::density::Factored;
use crate::random::Stream;
use crate::stats::{mean, variance};
use crate::store::{LiveNode, Structure};

const ROWS: usize = 256;

/// One draw's live nodes, in an order that does not depend on their labels.
pub struct DrawStructure {
    /// By layer and live node: the columns, or the places of the live nodes in the layer before, that feed it.
    edges: Vec<Vec<Vec<usize>>>,
    /// Node after node.
    importance: Vec<f64>,
    /// Likewise, the index of each in its layer of the draw.
    pub labels: Vec<usize>,
}

impl DrawStructure {
    /// `indices` are the variables' own Sobol indices in this draw, and `spans` their inputs.
    pub fn of(
        factored: &Factored,
        noise_sd: f64,
        x: &Points,
        spans: &[Range<usize>],
        indices: &[f64],
        rng: &mut Stream,
    ) -> Self {
        let depth = factored.nodes.len() - 1;
        let rows = if x.dim() > MOST_MEASURED { TILE } else { ROWS };
        let picks: Vec<usize> = (0..rows).map(|_| rng.random_range(0..x.count())).collect();
        let mut flow = vec![Points::from_fn(rows, x.dim(), |i, j| x.at(picks[i], j))];
        (0..=depth).for_each(|layer| flow.push(factored.apply(layer, &flow[layer])));
        let f = flow[depth + 1].column(0);
        let total = variance(&f) + noise_sd.powi(2);
        let others = |points: &Points, j: usize| (1..=rows).map(|i| points.at(i % rows, j)).collect::<Vec<_>>();
        let index = |layer: usize, node: usize, values: Vec<f64>| {
            let mut outputs = flow[layer + 1].clone();
            outputs.set_column(node, values.into_iter().map(|value| factored.network.layers[layer].clip(value)));
            let changed = factored.compose(layer + 1, &outputs);
            mean(&changed.iter().zip(&f).map(|(changed, f)| 0.5 * (changed - f).powi(2)).collect::<Vec<_>>()) / total
        };
        let live = |layer: usize, node: usize, j: usize| {
            // Nodes can cancel each other's use of an input, which then feeds nothing.
            let active = layer > 0 || indices[j] > Summary::ACTIVE_THRESHOLD;
            if !active || depth == 0 {
                return active;
            }
            let mut inputs = flow[layer].clone();
            let weights = &factored.network.layers[layer].nodes[node].weights;
            for j in if layer == 0 { spans[j].clone() } else { j..j + 1 } {
                inputs.set_column(j, others(&flow[layer], j));
            }
            index(layer, node, factored.nodes[layer][node].kernel.apply(&inputs, weights)) > Summary::ACTIVE_THRESHOLD
        };
        // From f down: each live node with its feeds.
        let mut layers = Vec::new();
        let mut wanted = vec![0];
        for layer in (0..=depth).rev() {
            let feeders = if layer == 0 { spans.len() } else { flow[layer].dim() };
            let feeds = |node: usize| (0..feeders).filter(|&j| live(layer, node, j)).collect::<Vec<_>>();
            let nodes: Vec<_> = wanted.iter().map(|&node| (feeds(node), node)).collect();
            wanted = (0..flow[layer].dim()).filter(|j| nodes.iter().any(|(feeds, _)| feeds.contains(j))).collect();
            layers.insert(0, nodes);
        }
        let mut structure = Self { edges: Vec::new(), importance: Vec::new(), labels: Vec::new() };
        let mut before = Vec::new();
        for (layer, mut nodes) in layers.into_iter().enumerate() {
            for (feeds, _) in nodes.iter_mut().filter(|_| layer > 0) {
                *feeds = (0..before.len()).filter(|&place| feeds.contains(&before[place])).collect();
            }
            let weighed = |(feeds, node)| (feeds, index(layer, node, others(&flow[layer + 1], node)), node);
            let mut nodes: Vec<(Vec<usize>, f64, usize)> = nodes.into_iter().map(weighed).collect();
            nodes.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
            before = nodes.iter().map(|&(.., node)| node).collect();
            structure.labels.extend(&before);
            structure.importance.extend(nodes.iter().map(|&(_, importance, _)| importance));
            structure.edges.push(nodes.into_iter().map(|(feeds, ..)| feeds).collect());
        }
        structure
    }
}

/// That of a hidden node, from its layer and its place there, which both count from 0.
pub fn node_name(layer: usize, place: usize) -> String {
    format!("h{}.{}", layer + 1, place + 1)
}

/// The most frequent structures, in falling order. `columns` are the inputs' names.
pub fn structures(draws: &[DrawStructure], columns: &[String]) -> Vec<Structure> {
    let mut groups = BTreeMap::<_, Vec<&DrawStructure>>::new();
    draws.iter().for_each(|structure| groups.entry(&structure.edges).or_default().push(structure));
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, alike)| std::cmp::Reverse(alike.len()));
    let structure = |(edges, alike): (&Vec<Vec<Vec<usize>>>, Vec<&DrawStructure>)| {
        // Tier 0 holds the columns, and tier k + 1 the nodes of layer k.
        let name = |tier: usize, place: usize| match tier {
            0 => columns[place].clone(),
            _ if tier == edges.len() => "f".to_owned(),
            _ => node_name(tier - 1, place),
        };
        let mut nodes = Vec::new();
        for (layer, live) in edges.iter().enumerate() {
            for (place, feeds) in live.iter().enumerate() {
                let importance =
                    mean(&alike.iter().map(|structure| structure.importance[nodes.len()]).collect::<Vec<_>>());
                let inputs = feeds.iter().map(|&feed| name(layer, feed)).collect();
                nodes.push(LiveNode { name: name(layer + 1, place), layer, inputs, importance });
            }
        }
        Structure { probability: alike.len() as f64 / draws.len() as f64, nodes }
    };
    groups.into_iter().take(Structure::MAX_KEPT).map(structure).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{problem, rng, shape};

    #[test]
    fn a_structure_ignores_the_order_of_the_nodes_and_those_that_are_dead() {
        let (data, model, base) = problem(300, &shape(3, &[3], 30, 30), 0);
        // Nodes that are linear in one input each, or in the third without an edge to f; and an f that is their sum.
        let structure = |inputs: [usize; 3]| {
            let mut state = base.clone();
            state.values[crate::model::NOISE] = -4.0;
            for (slot, input) in base.shape.slots().zip(inputs.into_iter().map(Some).chain([None])) {
                let active = |j: usize| input.map_or(inputs[j] < 2, |input| input == j);
                (0..3).for_each(|j| state.values[slot.bandwidths.start + j] = if active(j) { -1.0 } else { -30.0 });
                state.values[slot.whitened.clone()].fill(0.0);
                let factored = Factored::at_knots(&model, &state).unwrap();
                let goal = |k: usize| {
                    (0..3).filter(|&j| active(j)).map(|j| 0.5 * factored.activations[slot.layer].at(k, j)).sum()
                };
                let whitened = factored.node(&slot).factor.solve_lower(&(0..30).map(goal).collect::<Vec<f64>>());
                state.values[slot.whitened].copy_from_slice(&whitened);
            }
            let factored = Factored::at_knots(&model, &state).unwrap();
            DrawStructure::of(&factored, model.noise_sd(&state), &data.x, &[0..1, 1..2, 2..3], &[1.0; 3], &mut rng(0))
        };
        let draws = [[0, 1, 2], [2, 1, 0], [1, 2, 0], [2, 2, 1]].map(structure);
        let found = structures(&draws, &["a", "b", "c"].map(String::from));
        let text = |structure: &Structure| {
            structure.nodes.iter().map(|node| format!("{}({})", node.name, node.inputs.join(" "))).collect::<String>()
        };
        let found: Vec<_> = found.iter().map(|structure| (structure.probability, text(structure))).collect();
        assert_eq!(found, [(0.75, "h1.1(a)h1.2(b)f(h1.1 h1.2)".into()), (0.25, "h1.1(b)f(h1.1)".into())]);
    }
}
