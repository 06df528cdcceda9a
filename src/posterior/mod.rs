//! What the draws say: predictions, importance and convergence.

mod diagnostics;
mod importance;
mod predict;
mod probes;
mod summary;

pub use diagnostics::Mixing;
pub use importance::Importance;
pub use predict::{Prediction, Predictor};
pub use probes::Probes;
pub use summary::{InputSummary, Summary};

use crate::data::Points;
use crate::error::Error;
use crate::model::clip;
use crate::target::Factored;

/// f as the knots give it, with no left-over variance. `points` are the inputs of layer `first`.
fn compose(factored: &Factored, first: usize, points: &Points) -> Vec<f64> {
    let mut outputs = None;
    for (nodes, layer) in factored.nodes.iter().zip(&factored.network.layers).skip(first) {
        let inputs = outputs.as_ref().unwrap_or(points);
        let mut next = Points::zeros(inputs.count(), nodes.len());
        for (index, (node, parameters)) in nodes.iter().zip(&layer.nodes).enumerate() {
            next.set_column(index, node.kernel.gram(inputs).times(&parameters.weights).into_iter().map(clip));
        }
        outputs = Some(next);
    }
    outputs.as_ref().unwrap_or(points).column(0)
}

/// The indices of about `count` of a run's `total` draws: those of every chain at evenly spaced iterations.
pub fn thinned(total: usize, chains: usize, count: usize) -> Vec<usize> {
    let (iterations, kept) = (total / chains, count.min(total).div_ceil(chains));
    let starts = (0..kept).map(|index| (2 * index + 1) * iterations / (2 * kept) * chains);
    starts.flat_map(|start| start..start + chains).collect()
}

fn unusable_draw() -> Error {
    Error::Numerical("a draw's Gram matrix cannot be factored, so the draw is damaged".into())
}
