//! Fixed problems for trying a device out. Their numbers are of a realistic size and mean nothing.

use faer::Mat;

use super::cpu::Kernel;
use super::{Cotangent, Layer, Network, Node, Sums};
use crate::data::{Link, Observed, Points, Rows};
use crate::linalg::Cholesky;
use crate::model::{Family, Shape, Support};

/// A sequence that fills [-1, 1] with no pattern that matters here.
fn wave(index: usize) -> f64 {
    const GOLDEN_ANGLE: f64 = 2.399_963;
    (index as f64 * GOLDEN_ANGLE).sin()
}

pub fn rows(count: usize, inputs: usize) -> Rows {
    Rows::new(
        Points::from_fn(count, inputs, |i, j| wave(i * (j + 1) + j)),
        (0..count).map(|i| 0.5 * wave(3 * i)).collect(),
    )
}

/// Weighted responses of a family, of which every eleventh is far out.
pub fn observed(count: usize, family: Family) -> Observed {
    let column = |value: &dyn Fn(usize) -> f64| (0..count).map(value).collect::<Vec<f64>>();
    let response = |i: usize| match (family.support(), if i % 11 == 10 { 40.0 } else { 1.0 }) {
        (Support::Real, size) => size * wave(3 * i),
        (Support::Binary, _) => wave(3 * i).ceil().abs(),
        (_, size) => (4.0 * size * wave(3 * i).abs()).floor(),
    };
    let link = family.has_link().then(|| Link { unit: 3.7, offsets: column(&|i| wave(5 * i)) });
    Observed::new(column(&response), Some(column(&|i| 1.0 + 0.6 * wave(7 * i))), link)
}

pub fn network(shape: &Shape) -> Network {
    let layer = |layer: usize| {
        let nodes = shape.nodes(layer);
        let inputs = shape.fan_in(layer);
        let knots = shape.knots(layer);
        let node = |node: usize| Node {
            bandwidths: (0..inputs).map(|j| (1.2 + 0.5 * wave(node + j)) / (inputs as f64).sqrt()).collect(),
            weights: (0..knots).map(|k| wave(node + k * k) / (knots as f64).sqrt()).collect(),
        };
        Layer {
            bound: 1.0,
            centres: (0..knots * inputs).map(|at| wave(at * at)).collect(),
            nodes: (0..nodes).map(node).collect(),
        }
    };
    let layers: Vec<Layer> = (0..=shape.depth()).map(layer).collect();
    Network { whitener: whitener(&layers[shape.depth()]), ..Network::new(layers) }
}

/// A true L⁻¹, since split floats rely on features no longer than 1. So large a jitter keeps its entries near 1.
pub fn whitener(last: &Layer) -> Mat<f64> {
    const JITTER: f64 = 0.1;
    let kernel = Kernel::<f64>::new(&last.centres, &last.nodes[0].bandwidths);
    let square = kernel.gram(&Points::from_rows(&last.centres, last.inputs())).square();
    Cholesky::new(square, JITTER).expect("a Gram matrix with such a jitter is positive definite").inverse_lower()
}

/// For sums over so many rows: cotangents that every one of the sums goes into.
pub fn cotangents(rows: usize) -> impl Fn(&[usize], &[Sums]) -> Vec<Option<Cotangent>> + Sync {
    move |_, sums| sums.iter().map(|sums| Some(cotangent(sums, rows))).collect()
}

fn cotangent(sums: &Sums, rows: usize) -> Cotangent {
    let m = sums.response.len();
    let mean: Vec<f64> = sums.response.iter().map(|sum| sum / rows as f64).collect();
    Cotangent {
        weights: mean.clone(),
        mean,
        spread: Mat::from_fn(m, m, |k, l| sums.cross[(k.max(l), k.min(l))] / rows as f64),
    }
}
