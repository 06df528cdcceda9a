//! One draw of f at new rows, with its Nyström variance.
//!
//! A node is its knots' mean plus a residual of covariance k − Q, where Q(x, x′) = k(x, Z) K⁻¹ k(Z, x′). The residual's
//! randomness is seeded by the draw and the node, never by the row, so rows can be streamed.

use std::f64::consts::{SQRT_2, TAU};

use faer::Mat;
use rand::SeedableRng;

use super::draw::PreparedDraw;
use crate::compute::cpu::{Gram, mapped, waves};
use crate::compute::{Discount, Layer};
use crate::data::{Points, TILE};
use crate::density::{Factored, FactoredNode};
use crate::linalg::product;
use crate::model::normal;
use crate::random::Stream;

/// Random frequencies of a joint residual.
const WAVES: usize = 32;

/// How the residuals of different rows go together. Each row's own distribution is the same under all.
#[derive(Clone, Copy)]
pub enum Residual {
    /// All rows share one score.
    Shared,
    /// All rows share one score, and then come again with its negative.
    Antithetic,
    /// Scores are correlated as k − Q is.
    Joint,
}

/// A draw's f at the points.
pub fn path(
    draw: &PreparedDraw,
    points: &Points,
    discount: Discount,
    residual: Residual,
    rng: &mut Stream,
) -> Vec<f64> {
    let mut outputs = None;
    for (nodes, layer) in draw.nodes.iter().zip(&draw.network.layers) {
        let inputs = outputs.as_ref().unwrap_or(points);
        let count = points.count() * if matches!(residual, Residual::Antithetic) { 2 } else { 1 };
        let mut next = Points::zeros(count, nodes.len());
        for (index, ((kernel, inverse), parameters)) in nodes.iter().zip(&layer.nodes).enumerate() {
            let gram = kernel.gram(inputs);
            let scores = match residual {
                Residual::Shared => vec![normal(rng); inputs.count()],
                Residual::Antithetic => {
                    let score = normal(rng);
                    [score, -score].map(|score| vec![score; points.count()]).concat()
                }
                Residual::Joint => joint_scores(layer, index, inverse, &gram, inputs, rng),
            };
            let jitter = discount.jitter.at(&parameters.bandwidths);
            let nystrom = |known: f64| discount.counted((1.0 - known).max(0.0), jitter);
            let explained = gram.whitened(inverse.as_ref()).squared_lengths();
            let values = gram.times(&parameters.weights).into_iter().zip(explained).cycle().zip(scores);
            next.set_column(
                index,
                values.map(|((mean, known), score)| layer.clip(mean + score * nystrom(known).sqrt())),
            );
        }
        outputs = Some(next);
    }
    outputs.as_ref().unwrap_or(points).column(0)
}

/// One draw of f, as a function of points, with joint residuals in its first layer alone. Those are 0 at the knots, where only the
/// jitter is left.
pub fn with_first_residuals<'a>(factored: &'a Factored, rng: &mut Stream) -> impl Fn(&Points) -> Vec<f64> + use<'a> {
    let (layer, nodes, rng) = (&factored.network.layers[0], &factored.nodes[0], Stream::from_rng(rng));
    let knots = Points::from_rows(&layer.centres, layer.inputs());
    let open = |gram: &Gram, inverse: &Mat<f64>| {
        gram.whitened(inverse.as_ref()).squared_lengths().into_iter().map(|known| 1.0 - known).collect::<Vec<_>>()
    };
    let prepared = |node: &FactoredNode| {
        let inverse = node.factor.inverse_lower();
        (open(&node.kernel.gram(&knots), &inverse).into_iter().fold(0.0, f64::max), inverse)
    };
    let prepared: Vec<_> = nodes.iter().map(|node| prepared(node)).collect();
    move |points| {
        let (mut outputs, mut rng) = (Points::zeros(points.count(), nodes.len()), rng.clone());
        for (index, (node, (jitter, inverse))) in nodes.iter().zip(&prepared).enumerate() {
            let gram = node.kernel.gram(points);
            let scores = joint_scores(layer, index, inverse, &gram, points, &mut rng);
            let sds = open(&gram, inverse).into_iter().map(|variance| (variance - jitter).max(0.0).sqrt());
            let values = gram.times(&layer.nodes[index].weights).into_iter().zip(sds).zip(scores);
            outputs.set_column(index, values.map(|((mean, sd), score)| layer.clip(mean + score * sd)));
        }
        factored.compose(1, &outputs)
    }
}

/// A standard normal score for each point. With random Fourier features φ of the kernel, the residual of the prior draw
/// φᵀξ is uᵀξ, where u(x) = φ(x) − φ(Z)ᵀ K⁻¹ k(Z, x). The score is uᵀξ / ‖u‖.
fn joint_scores(
    layer: &Layer,
    node: usize,
    inverse: &Mat<f64>,
    gram: &Gram,
    points: &Points,
    rng: &mut Stream,
) -> Vec<f64> {
    let bandwidths = &layer.nodes[node].bandwidths;
    let frequencies = Mat::from_fn(WAVES, layer.inputs(), |_, j| SQRT_2 / TAU * bandwidths[j] * normal(rng));
    let features = |points: &Points| {
        let turns = mapped(points, frequencies.as_ref());
        let mut features = Points::zeros(points.count(), 2 * WAVES);
        for tile in 0..turns.tiles() {
            for (turns, [cosines, sines]) in turns.tile(tile).iter().zip(features.tile_mut(tile).as_chunks_mut().0) {
                waves(&turns.0, &mut cosines.0, &mut sines.0);
            }
        }
        features
    };
    let known = features(&Points::from_rows(&layer.centres, layer.inputs())).matrix(layer.knots());
    let weights = product(inverse.transpose(), product(inverse.as_ref(), known.as_ref()).as_ref());
    let (own, explained) = (features(points), gram.mapped(weights.transpose()));
    let amplitudes: Vec<f64> = (0..2 * WAVES).map(|_| normal(rng)).collect();
    let of_tile = |tile: usize| {
        let mut sums = [[0.0; TILE]; 2];
        for ((own, explained), amplitude) in own.tile(tile).iter().zip(explained.tile(tile)).zip(&amplitudes) {
            let [sums, squares] = &mut sums;
            for ((sum, square), (own, explained)) in sums.iter_mut().zip(squares).zip(own.0.iter().zip(&explained.0)) {
                (*sum, *square) =
                    (*sum + amplitude * (own - explained), *square + (own - explained) * (own - explained));
            }
        }
        sums[0].into_iter().zip(sums[1]).map(|(sum, square)| if square > 0.0 { sum / square.sqrt() } else { 0.0 })
    };
    (0..points.tiles()).flat_map(of_tile).take(points.count()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::dot;
    use crate::stats::mean;
    use crate::testing::{plain, problem, rng, shape};

    #[test]
    fn joint_scores_are_standard_and_correlated_as_the_residual_is() {
        const DRAWS: usize = 2000;
        let (_, model, mut state) = problem(50, &shape(1, &[], 0, 3), 0);
        state.values[state.shape.last().bandwidths].fill(3f64.ln());
        let (factored, x) = (Factored::at_knots(&model, &state).unwrap(), [-0.9, -0.7, 0.2, 1.4, 1.6, 9.0]);
        let (node, points, rng) = (factored.last(), Points::from_rows(&x, 1), &mut rng(0));
        let gram = node.kernel.gram(&points);
        let features = gram.whitened(node.factor.inverse_lower().as_ref()).rows(x.len());
        let covariance = |a: usize, b: usize| {
            plain::kernel(&[x[a]], &[x[b]], &[3.0]) - dot(&features[3 * a..][..3], &features[3 * b..][..3])
        };
        let draws: Vec<_> = (0..DRAWS)
            .map(|_| joint_scores(&factored.network.layers[0], 0, &node.factor.inverse_lower(), &gram, &points, rng))
            .collect();
        for (a, b) in (0..x.len()).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let expected = covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt();
            let got = mean(&draws.iter().map(|draw| draw[a] * draw[b]).collect::<Vec<_>>());
            assert!(
                (got - expected).abs() < 4.0 * ((1.0 + expected * expected) / DRAWS as f64).sqrt(),
                "{a}, {b}: {got} against {expected}"
            );
        }
    }
}
