//! The saturated space of reversible jump: lasting names for nodes that come and go.
//!
//! A hidden layer has a position for each node that it could have, and its nodes take a uniformly random subset of them,
//! in order. The positions mean nothing to the model. They let one tuned mass matrix serve every width: it covers the
//! saturated shape, in which all are taken, and a state uses the part for its own.

use rand::Rng;
use rand::seq::SliceRandom;

use crate::model::{Likelihood, Model, Shape, State};

/// What the saturated state holds in place of absent values. As a log bandwidth it is inactive.
const ABSENT: f64 = -40.0;

/// For each hidden layer, which positions hold a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InclusionMask(pub Vec<Vec<bool>>);

impl InclusionMask {
    /// The mask in which the nodes take the first positions.
    pub fn first(model: &Model, shape: &Shape) -> Self {
        let layer = |&width: &usize| (0..model.width.map_or(width, |span| span.high)).map(|at| at < width).collect();
        Self(shape.widths.iter().map(layer).collect())
    }

    pub fn shuffle(&mut self, rng: &mut impl Rng) {
        self.0.iter_mut().for_each(|layer| layer.shuffle(rng));
    }

    /// A layer's positions that are `included`, or those that are not.
    pub fn positions(&self, layer: usize, included: bool) -> Vec<usize> {
        (0..self.0[layer].len()).filter(|&position| self.0[layer][position] == included).collect()
    }

    /// The mask with one position newly included or excluded.
    pub fn flipped(&self, layer: usize, position: usize) -> Self {
        let mut flipped = self.clone();
        flipped.0[layer][position] ^= true;
        flipped
    }

    fn saturated_shape(&self, shape: &Shape) -> Shape {
        Shape { widths: self.0.iter().map(Vec::len).collect(), ..shape.clone() }
    }

    /// Where each value of a state lies in the saturated one. The places increase.
    pub fn places(&self, shape: &Shape) -> Vec<usize> {
        let saturated = self.saturated_shape(shape);
        let mut places: Vec<usize> = Likelihood::PARAMETERS.collect();
        let mut inputs: Vec<usize> = (0..shape.inputs).collect();
        for layer in 0..=shape.depth() {
            let positions = if layer < shape.depth() { self.positions(layer, true) } else { vec![0] };
            for slot in positions.iter().map(|&position| saturated.slot(layer, position)) {
                places.extend(inputs.iter().map(|input| slot.bandwidths.start + input));
                places.extend(slot.whitened);
            }
            inputs = positions;
        }
        places
    }

    /// A state spread out over the saturated space.
    pub fn saturate(&self, state: &State) -> State {
        let shape = self.saturated_shape(&state.shape);
        let mut values = vec![ABSENT; shape.parameters()];
        self.places(&state.shape).into_iter().zip(&state.values).for_each(|(place, &value)| values[place] = value);
        State { shape, values }
    }

    /// The part of a saturated state that this mask includes.
    pub fn select(&self, saturated: &State) -> State {
        let widths = (0..self.0.len()).map(|layer| self.positions(layer, true).len()).collect();
        let shape = Shape { widths, ..saturated.shape.clone() };
        State { values: self.places(&shape).into_iter().map(|place| saturated.values[place]).collect(), shape }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::shape;

    #[test]
    fn an_excluded_node_takes_its_outgoing_bandwidths_with_it() {
        let full = InclusionMask(vec![vec![true; 3]]);
        let shape = shape(1, &[3], 2, 2);
        let state = State { values: (0..shape.parameters()).map(|index| index as f64).collect(), shape };
        let fewer = full.flipped(0, 1);
        let smaller = fewer.select(&full.saturate(&state));
        assert_eq!(smaller.shape.widths, [2]);
        assert_eq!(smaller.values, [0.0, 1.0, 2.0, 3.0, 7.0, 8.0, 9.0, 10.0, 12.0, 13.0, 14.0]);
        assert_eq!(fewer.select(&fewer.saturate(&smaller)), smaller);
    }
}
