//! Fixed problems for trying a device out. Their numbers are of a realistic size and mean nothing.

use faer::Mat;

use super::{Layer, Network, Node, Seed, Shortcuts, Sums};
use crate::data::{Points, Rows};
use crate::model::Shape;

/// Spread over [-1, 1] with no pattern that matters here.
pub fn wave(index: usize) -> f64 {
    (index as f64 * 2.399_963).sin()
}

pub fn rows(count: usize, inputs: usize) -> Rows {
    Rows {
        x: Points::from_fn(count, inputs, |i, j| wave(i * (j + 1) + j)),
        y: (0..count).map(|i| 0.5 * wave(3 * i)).collect(),
    }
}

pub fn network(shape: &Shape) -> Network {
    let layer = |layer: usize| {
        let (nodes, inputs, knots) = (shape.nodes(layer), shape.fan_in(layer), shape.knots(layer));
        let node = |node: usize| Node {
            bandwidths: (0..inputs).map(|j| (1.2 + 0.5 * wave(node + j)) / (inputs as f64).sqrt()).collect(),
            weights: (0..knots).map(|k| wave(node + k * k) / (knots as f64).sqrt()).collect(),
        };
        Layer { centres: (0..knots * inputs).map(|at| wave(at * at)).collect(), nodes: (0..nodes).map(node).collect() }
    };
    Network {
        layers: (0..=shape.depth()).map(layer).collect(),
        whitener: Mat::from_fn(
            shape.last_knots,
            shape.last_knots,
            |k, l| if l <= k { 0.1 * wave(k * l + 1) } else { 0.0 },
        ),
        shortcuts: Shortcuts::default(),
    }
}

/// A seed that every one of the sums goes into.
pub fn seed(sums: &Sums, rows: usize) -> Seed {
    let (m, mean): (_, Vec<f64>) = (sums.response.len(), sums.response.iter().map(|sum| sum / rows as f64).collect());
    Seed {
        weights: mean.clone(),
        mean,
        spread: Mat::from_fn(m, m, |k, l| sums.cross[(k.max(l), k.min(l))] / rows as f64),
    }
}
