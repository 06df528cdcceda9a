//! Lasting names for nodes that come and go.
//!
//! A hidden layer has a seat for each node that it could have, and its nodes sit in a uniformly random subset of them,
//! in order. The seats mean nothing to the model. They let one tuned metric serve every width: it covers the frame,
//! which is the shape with all seats taken, and a state uses the part for its own seats.

use rand::Rng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::model::{Model, NOISE, Shape, State};

/// What the frame holds in place of absent values. As a log bandwidth it is frozen.
const VACANT: f64 = -40.0;

/// For each hidden layer, which seats are taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seating(Vec<Vec<bool>>);

impl Seating {
    /// The nodes take the first seats.
    pub fn first(model: &Model, shape: &Shape) -> Self {
        let seats =
            |&width: &usize| (0..model.width.map_or(width, |span| span.high)).map(|seat| seat < width).collect();
        Self(shape.widths.iter().map(seats).collect())
    }

    pub fn shuffle(&mut self, rng: &mut impl Rng) {
        self.0.iter_mut().for_each(|seats| seats.shuffle(rng));
    }

    /// A layer's seats that are taken, or those that are not.
    pub fn seats(&self, layer: usize, taken: bool) -> Vec<usize> {
        (0..self.0[layer].len()).filter(|&seat| self.0[layer][seat] == taken).collect()
    }

    /// With one seat newly taken or left.
    pub fn flipped(&self, layer: usize, seat: usize) -> Self {
        let mut flipped = self.clone();
        flipped.0[layer][seat] ^= true;
        flipped
    }

    fn frame(&self, shape: &Shape) -> Shape {
        Shape { widths: self.0.iter().map(Vec::len).collect(), ..shape.clone() }
    }

    /// Where each value of a state lies in the frame. The places increase.
    pub fn places(&self, shape: &Shape) -> Vec<usize> {
        let (frame, mut places) = (self.frame(shape), vec![NOISE]);
        let mut inputs: Vec<usize> = (0..shape.inputs).collect();
        for layer in 0..=shape.depth() {
            let seats = if layer < shape.depth() { self.seats(layer, true) } else { vec![0] };
            for slot in seats.iter().map(|&seat| frame.slot(layer, seat)) {
                places.extend(inputs.iter().map(|input| slot.bandwidths.start + input));
                places.extend(slot.whitened);
            }
            inputs = seats;
        }
        places
    }

    /// A state spread out over the frame.
    pub fn framed(&self, state: &State) -> State {
        let shape = self.frame(&state.shape);
        let mut values = vec![VACANT; shape.parameters()];
        self.places(&state.shape).into_iter().zip(&state.values).for_each(|(place, &value)| values[place] = value);
        State { shape, values }
    }

    /// The part of a frame that these seats cover.
    pub fn seated(&self, framed: &State) -> State {
        let widths = (0..self.0.len()).map(|layer| self.seats(layer, true).len()).collect();
        let shape = Shape { widths, ..framed.shape.clone() };
        State { values: self.places(&shape).into_iter().map(|place| framed.values[place]).collect(), shape }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::shape;

    #[test]
    fn a_vacated_seat_takes_its_node_and_the_links_to_it() {
        let full = Seating(vec![vec![true; 3]]);
        let shape = shape(1, &[3], 2, 2);
        let state = State { values: (0..shape.parameters()).map(|index| index as f64).collect(), shape };
        let fewer = full.flipped(0, 1);
        let smaller = fewer.seated(&full.framed(&state));
        assert_eq!(smaller.shape.widths, [2]);
        assert_eq!(smaller.values, [0.0, 1.0, 2.0, 3.0, 7.0, 8.0, 9.0, 10.0, 12.0, 13.0, 14.0]);
        assert_eq!(fewer.seated(&fewer.framed(&smaller)), smaller);
    }
}
