//! One draw of f at new rows, with its Nyström variance.
//!
//! A node is its knots' mean plus a residual of covariance k − Q, where Q(x, x′) = k(x, Z) K⁻¹ k(Z, x′). The residual's
//! randomness is seeded by the draw and the node, never by the row, so rows can be streamed.

use faer::Mat;

use super::draw::PreparedDraw;
use crate::compute::cpu::Gram;
use crate::compute::{Discount, Layer};
use crate::data::Points;
use crate::linalg::{product, times};
use crate::model::normal;
use crate::random::Stream;

/// Random frequencies of a joint residual.
const WAVES: usize = 64;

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
    let d = layer.inputs();
    let n = points.count();
    let frequencies = Mat::from_fn(d, WAVES, |j, _| std::f64::consts::SQRT_2 * bandwidths[j] * normal(rng));
    let phases = |points: Mat<f64>| product(points.as_ref(), frequencies.as_ref());
    let at_knots = phases(Points::from_rows(&layer.centres, d).matrix(layer.knots()));
    let at_points = phases(points.matrix(n));
    let mut sums = vec![0.0; n];
    let mut squares = vec![0.0; n];
    for (wave, feature) in (0..WAVES).flat_map(|wave| [f64::cos, f64::sin].map(|feature| (wave, feature))) {
        let known: Vec<f64> = at_knots.col_as_slice(wave).iter().copied().map(feature).collect();
        let explained = gram.times(&times(inverse.transpose(), &times(inverse.as_ref(), &known)));
        let amplitude = normal(rng);
        for i in 0..n {
            let unexplained = feature(at_points[(i, wave)]) - explained[i];
            (sums[i], squares[i]) = (sums[i] + amplitude * unexplained, squares[i] + unexplained * unexplained);
        }
    }
    sums.iter().zip(squares).map(|(sum, square)| if square > 0.0 { sum / square.sqrt() } else { 0.0 }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::density::Factored;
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
