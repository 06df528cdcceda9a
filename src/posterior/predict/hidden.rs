//! The hidden nodes at new rows.

use rayon::prelude::*;

use super::Predictor;
use crate::compute::Discount;
use crate::data::Points;
use crate::error::{Result, refuse};
use crate::posterior::{AlignedDraw, Alignment};
use crate::stats::mixture_moments;
use crate::store::Run;

/// They give a node's sd to about 10%.
const DRAWS: usize = 48;

/// The posterior of a hidden node at one row. In every draw the node has a mean of 0 and an sd of 1 over the training rows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct NodeValue {
    /// Its mean.
    pub mean: f64,
    /// Its standard deviation.
    pub sd: f64,
}

/// The live hidden nodes of a run.
pub struct Hidden {
    /// The place of their member, which is the one of most weight that has any.
    pub member: usize,
    pub alignment: Alignment,
    pub draws: Vec<AlignedDraw>,
}

impl Hidden {
    pub fn of(run: &Run) -> Result<Option<Self>> {
        for (place, (_, member)) in run.members.iter().enumerate() {
            let alignment = Alignment::new(member)?;
            if !alignment.nodes.is_empty() {
                return Ok(Some(Self { member: place, draws: alignment.draws(member, DRAWS)?, alignment }));
            }
        }
        Ok(None)
    }

    /// By node and point, the standard score under a draw, with the sd that the node's own knots leave it.
    fn scores(&self, draw: &AlignedDraw, points: &Points, discount: Discount) -> Vec<Vec<[f64; 2]>> {
        let AlignedDraw { factored, nodes, .. } = draw;
        let mut flow = vec![points.clone()];
        (0..factored.nodes.len() - 2).for_each(|layer| flow.push(factored.apply(layer, &flow[layer])));
        let of_node = |place: usize| {
            let (layer, own) = (self.alignment.nodes[place].layer, nodes[place]);
            let (parameters, factors) = (&factored.network.layers[layer], &factored.nodes[layer][own.node]);
            let gram = factors.kernel.gram(&flow[layer]);
            let jitter = discount.jitter.at(&parameters.nodes[own.node].bandwidths);
            let score = |(value, known): (f64, f64)| {
                let sd = discount.counted((1.0 - known).max(0.0), jitter).sqrt();
                [(parameters.clip(value) - own.centre) / own.unit, sd / own.unit.abs()]
            };
            let explained = gram.whitened(factors.whitener()).squared_lengths();
            gram.times(&parameters.nodes[own.node].weights).into_iter().zip(explained).map(score).collect()
        };
        (0..nodes.len()).map(of_node).collect()
    }
}

impl Predictor<'_> {
    fn hidden_nodes(&self) -> Result<&Hidden> {
        if let Some(known) = self.hidden.get() {
            return Ok(known);
        }
        let Some(hidden) = Hidden::of(self.run())? else {
            refuse!("the run has no hidden node that f depends on; --depth 1 asks for a hidden layer")
        };
        Ok(self.hidden.get_or_init(|| hidden))
    }

    /// The names of the live hidden nodes, as the most frequent [structure](crate::Structure) has them. In an ensemble they
    /// are those of the member of most weight that has any.
    pub fn nodes(&self) -> Result<Vec<String>> {
        self.run().check_one_output()?;
        Ok(self.hidden_nodes()?.alignment.nodes.iter().map(|node| node.name.clone()).collect())
    }

    /// Those nodes at `x`, by row and node. A value that is not known counts as a typical one.
    pub fn hidden(&self, x: &[f64]) -> Result<Vec<Vec<NodeValue>>> {
        let hidden = self.hidden_nodes()?;
        let own = &self.members[hidden.member].1;
        let mut rows = Vec::new();
        for block in self.blocks(x)? {
            let points = own.member.record.scaling.points(&self.typical(block));
            let draws: Vec<_> =
                hidden.draws.par_iter().map(|draw| hidden.scores(draw, &points, own.discount)).collect();
            let share = 1.0 / draws.len() as f64;
            let value = |row: usize, node: usize| {
                let [mean, sd] =
                    mixture_moments(draws.iter().map(|draw| (share, draw[node][row][0], draw[node][row][1])));
                NodeValue { mean, sd }
            };
            let row = |row: usize| (0..hidden.alignment.nodes.len()).map(|node| value(row, node)).collect();
            rows.par_extend((0..points.count()).into_par_iter().map(row));
        }
        Ok(rows)
    }
}
