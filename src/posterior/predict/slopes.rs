//! The gradient of f in its inputs, for the function that the knots carry.
//!
//! A node has ∂W/∂xⱼ = 2Aⱼ² Σₖ uₖ (zₖⱼ − xⱼ) k(x, zₖ), and 0 where its clip holds it.

use super::draw::PreparedDraw;
use crate::data::Points;
use crate::model::clip;

/// The posterior of one partial derivative of f at one row, in the response's units per unit of the input.
///
/// It is that of the function that the knots carry. Far from the data that is flat, and `sd` is then too small.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Slope {
    /// Its mean.
    pub mean: f64,
    /// Its standard deviation.
    pub sd: f64,
}

/// One draw's gradient, by input and point.
pub fn gradient(draw: &PreparedDraw, points: &Points) -> Vec<Vec<f64>> {
    let mut hidden: Vec<Points> = Vec::new();
    for (nodes, layer) in draw.nodes.iter().zip(&draw.network.layers).take(draw.nodes.len() - 1) {
        let inputs = hidden.last().unwrap_or(points);
        let mut outputs = Points::zeros(inputs.count(), nodes.len());
        for (index, ((kernel, _), node)) in nodes.iter().zip(&layer.nodes).enumerate() {
            outputs.set_column(index, kernel.apply(inputs, &node.weights).into_iter().map(clip));
        }
        hidden.push(outputs);
    }
    let mut adjoints = vec![vec![1.0; points.count()]];
    for (index, layer) in draw.network.layers.iter().enumerate().rev() {
        let inputs = index.checked_sub(1).map_or(points, |before| &hidden[before]);
        let d = layer.inputs();
        let mut below = vec![vec![0.0; points.count()]; d];
        for (((kernel, _), parameters), adjoint) in draw.nodes[index].iter().zip(&layer.nodes).zip(&adjoints) {
            let gram = kernel.gram(inputs);
            let values = gram.times(&parameters.weights);
            for (j, below) in below.iter_mut().enumerate() {
                let centred: Vec<f64> =
                    parameters.weights.iter().zip(layer.centres[j..].iter().step_by(d)).map(|(u, z)| u * z).collect();
                let moments = gram.times(&centred);
                let steepness = 2.0 * parameters.bandwidths[j].powi(2);
                for i in (0..values.len()).filter(|&i| values[i].abs() < 1.0) {
                    // Far from the knots the kernel is 0, and the sums hold only rounding.
                    below[i] += adjoint[i] * steepness * (moments[i] - inputs.at(i, j).clamp(-1e6, 1e6) * values[i]);
                }
            }
        }
        adjoints = below;
    }
    adjoints
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, plain, problem, shape};

    #[test]
    fn it_matches_finite_differences_at_every_depth() {
        for widths in [&[][..], &[2], &[3, 2]] {
            let (data, model, mut state) = problem(70, &shape(3, widths, 8, 9), 1);
            state.values[state.shape.last().whitened].iter_mut().for_each(|value| *value *= 0.3);
            for (j, got) in
                gradient(&PreparedDraw::new(crate::density::Factored::at_knots(&model, &state).unwrap()), &data.x)
                    .iter()
                    .enumerate()
            {
                let [up, down] = [1e-6, -1e-6].map(|step| {
                    let moved = Points::from_fn(70, 3, |i, k| data.x.at(i, k) + if k == j { step } else { 0.0 });
                    plain::function(&model, &state, &moved.rows(70))
                });
                let expected: Vec<f64> = up.iter().zip(down).map(|(up, down)| (up - down) / 2e-6).collect();
                assert!(expected.iter().any(|slope| slope.abs() > 1e-4), "{widths:?}");
                assert_close("slopes", got, &expected, 1e-5, 1e-2);
            }
        }
    }
}
