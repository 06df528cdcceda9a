//! The Nyström variance k − Q, which the knots do not explain, and how much of it reaches f.
//!
//! At a point x a node has the Nyström variance 1 − ‖L⁻¹k(Z, x)‖². To first order it adds that much times the squared
//! slope of f in the node's value to the variance of f. So a node that f does not depend on counts for nothing.
//!
//! What the knots really miss is part of the left-out rows' errors. So where the Nyström variance of f is k > 1 times
//! their mean square, predictions take a node's variance r as r/k + (1 − 1/k) r², which lowers it near the data only.
//! On a large table most of r can be the jitter's, magnified by a steep later layer. The rows pin down what the jitter
//! blurs, so that part is first scaled down, until it adds no more than f's own posterior variance.

use super::{DIFFERENCE_STEP, Factored, FactoredNode, Forward};
use crate::compute::cpu::Gram;
use crate::data::Points;

/// How much f depends on each node, at some points.
pub struct Sensitivity {
    /// Each layer's inputs.
    pub inputs: Vec<Points>,
    /// By layer, node and point: the squared slope of f in the node's output. The last node's is 1. A clipped value counts
    /// like any other, since much Nyström variance would take it off the clip.
    pub weights: Vec<Vec<Vec<f64>>>,
    grams: Vec<Vec<Gram>>,
}

impl Sensitivity {
    pub fn new(factored: &Factored, points: &Points) -> Self {
        let forward = factored.forward(points);
        let squares = |slopes: Points| {
            let squares = slopes.map(|_, slope| slope * slope);
            (0..squares.dim()).map(|node| squares.column(node)).collect()
        };
        let weights = forward.slopes(&factored.network, 1).into_iter().map(squares).collect();
        let Forward { activations: mut inputs, grams } = forward;
        inputs.pop();
        Self { inputs, weights, grams }
    }

    #[cfg(test)]
    pub fn nystrom_variance(&self, factored: &Factored) -> Vec<f64> {
        self.nystrom_parts(factored, |_| 0.0).into_iter().map(|[all, _]| all).collect()
    }

    /// At each point, the Nyström variance of f from all the nodes, and the part of it that is below the nodes' `floor`, which is given their bandwidths.
    pub fn nystrom_parts(&self, factored: &Factored, floor: impl Fn(&[f64]) -> f64) -> Vec<[f64; 2]> {
        let mut total = vec![[0.0; 2]; self.inputs[0].count()];
        for (layer, (weights, grams)) in self.weights.iter().zip(&self.grams).enumerate() {
            for (index, (node, weights)) in factored.nodes[layer].iter().zip(weights).enumerate() {
                let floor = floor(&factored.network.layers[layer].nodes[index].bandwidths);
                let explained = grams[index].whitened(node.whitener()).squared_lengths();
                for (([all, below], weight), explained) in total.iter_mut().zip(weights).zip(explained) {
                    *all += weight * (1.0 - explained).max(0.0);
                    *below += weight * (1.0 - explained).clamp(0.0, floor);
                }
            }
        }
        total
    }

    /// At each point, the Nyström variance of f's slope as the point moves at its velocity. It is that of the nodes'
    /// residuals over a small step.
    pub fn slope_variance(&self, factored: &Factored, velocities: &Points) -> Vec<f64> {
        let points = &self.inputs[0];
        let step = |i: usize, j: usize| points.at(i, j) + DIFFERENCE_STEP * velocities.at(i, j);
        let mut moved = Points::from_fn(points.count(), points.dim(), step);
        let mut total = vec![0.0; points.count()];
        for (layer, inputs) in self.inputs.iter().enumerate() {
            let nodes = factored.nodes[layer].iter().zip(&factored.network.layers[layer].nodes);
            for ((node, parameters), weights) in nodes.zip(&self.weights[layer]) {
                let [before, after] = [inputs, &moved].map(|points| features(node, points));
                for (i, total) in total.iter_mut().enumerate() {
                    let gap = |(j, a): (usize, &f64)| (a * (moved.at(i, j) - inputs.at(i, j))).powi(2);
                    let prior = -2.0 * (-parameters.bandwidths.iter().enumerate().map(gap).sum::<f64>()).exp_m1();
                    let explained: f64 = (0..before.dim()).map(|k| (after.at(i, k) - before.at(i, k)).powi(2)).sum();
                    *total += weights[i] * (prior - explained).max(0.0) / (DIFFERENCE_STEP * DIFFERENCE_STEP);
                }
            }
            moved = factored.apply(layer, &moved);
        }
        total
    }

    /// Φ of the last node.
    pub fn last_features(&self, factored: &Factored) -> Points {
        self.grams[self.grams.len() - 1][0].whitened(factored.last().whitener())
    }
}

fn features(node: &FactoredNode, points: &Points) -> Points {
    node.kernel.gram(points).whitened(node.whitener())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::State;
    use crate::stats::mean;
    use crate::testing::{problem, shape};

    /// With one knot at 0, a node's residual has the slope variance 2A² − (2A²x e^(−A²x²))².
    #[test]
    fn the_slopes_variance_is_what_the_knots_leave_of_the_priors() {
        let (_, mut model, mut state) = problem(10, &shape(1, &[], 0, 1), 0);
        model.knots = vec![0.0];
        state.values[state.shape.last().bandwidths].fill(2f64.ln());
        let factored = Factored::at_knots(&model, &state).unwrap();
        let x = [0.0, 0.3, 5.0];
        let sensitivity = Sensitivity::new(&factored, &Points::from_rows(&x, 1));
        let got = sensitivity.slope_variance(&factored, &Points::from_rows(&[1.0; 3], 1));
        let expected = x.map(|x: f64| 8.0 - (8.0 * x * (-4.0 * x * x).exp()).powi(2));
        crate::testing::assert_close("variances", &got, &expected, 1e-4, 0.0);
    }

    #[test]
    fn it_vanishes_at_the_knots_and_ignores_a_node_that_f_does_not_depend_on() {
        let (data, model, state) = problem(200, &shape(2, &[2], 12, 12), 0);
        let nystrom = |state: &State| {
            let factored = Factored::at_knots(&model, state).unwrap();
            Sensitivity::new(&factored, &data.x).nystrom_variance(&factored)
        };
        let with = |outgoing: f64, bandwidth: f64| {
            let mut state = state.clone();
            state.values[state.shape.last().bandwidths.start] = outgoing.ln();
            state.values[state.shape.slot(0, 0).bandwidths].fill(bandwidth.ln());
            state.values[state.shape.slot(0, 0).whitened].iter_mut().for_each(|value| *value *= 0.3);
            nystrom(&state)
        };
        let rough = with(1.0, 30.0);
        assert!(rough[..12].iter().all(|&variance| variance < 1e-4) && mean(&rough[12..]) > 0.01);
        assert!((mean(&with(1e-9, 30.0)) - mean(&with(1e-9, 0.1))).abs() < 1e-9);
    }
}
