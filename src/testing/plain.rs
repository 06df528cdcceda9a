//! The model's formulas as plain loops in float64. They share no code with the passes.

use faer::Mat;
use nalgebra::{DMatrix, DVector};

use crate::compute::{Adjoint, Cotangent, Layer, Misfit, Network, Sums};
use crate::data::{Points, Rows};
use crate::model::{Model, State};

pub fn kernel(s: &[f64], t: &[f64], bandwidths: &[f64]) -> f64 {
    (-(0..s.len()).map(|j| (bandwidths[j] * (s[j] - t[j])).powi(2)).sum::<f64>()).exp()
}

fn gram_row(layer: &Layer, node: usize, x: &[f64]) -> Vec<f64> {
    layer.centres.chunks(x.len()).map(|z| kernel(x, z, &layer.nodes[node].bandwidths)).collect()
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    (0..a.len()).map(|k| a[k] * b[k]).sum()
}

/// Each layer's inputs at a row, and the last node's value before its clip.
fn forward(network: &Network, data: &Rows, row: usize) -> (Vec<Vec<f64>>, f64) {
    let (mut inputs, mut last) = (vec![(0..data.x.dim()).map(|j| data.x.at(row, j)).collect::<Vec<_>>()], 0.0);
    for (index, layer) in network.layers.iter().enumerate() {
        let value = |node: usize| inner(&gram_row(layer, node, &inputs[index]), &layer.nodes[node].weights);
        let values: Vec<f64> = (0..layer.nodes.len()).map(value).collect();
        last = values[0];
        inputs.push(values.iter().map(|value| value.clamp(-1.0, 1.0)).collect());
    }
    (inputs, last)
}

fn features(network: &Network, inputs: &[Vec<f64>]) -> Vec<f64> {
    let gram = gram_row(network.last(), 0, &inputs[network.layers.len() - 1]);
    (0..gram.len()).map(|k| (0..=k).map(|l| network.whitener[(k, l)] * gram[l]).sum()).collect()
}

pub fn misfit(network: &Network, data: &Rows, rows: usize) -> Misfit {
    let mut misfit = Misfit::default();
    for row in 0..rows {
        let value = forward(network, data, row).1;
        misfit.clipped += (data.y[row] - value.clamp(-1.0, 1.0)).powi(2);
        misfit.unclipped += (data.y[row] - value).powi(2);
    }
    misfit
}

pub fn values(network: &Network, data: &Rows, rows: usize) -> Vec<f64> {
    (0..rows).map(|row| forward(network, data, row).1).collect()
}

pub fn sums(network: &Network, data: &Rows, rows: usize) -> Sums {
    let m = network.last().knots();
    let mut sums = Sums { cross: Mat::zeros(m, m), response: vec![0.0; m] };
    for row in 0..rows {
        let features = features(network, &forward(network, data, row).0);
        for k in 0..m {
            sums.response[k] += features[k] * data.y[row];
            (0..=k).for_each(|l| sums.cross[(k, l)] += features[k] * features[l]);
        }
    }
    sums
}

pub fn backward(network: &Network, data: &Rows, rows: usize, seed: Option<&Cotangent>) -> Adjoint {
    let (mut adjoint, depth) = (network.zero_adjoint(), network.layers.len() - 1);
    for row in 0..rows {
        let inputs = forward(network, data, row).0;
        let features = if seed.is_some() { features(network, &inputs) } else { Vec::new() };
        let residual = data.y[row] - seed.map_or(inputs[depth + 1][0], |seed| inner(&features, &seed.mean));
        adjoint.squares += residual * residual;
        let mut pulls = vec![residual];
        for (index, layer) in network.layers.iter().enumerate().rev() {
            let (x, into) = (&inputs[index], &mut adjoint.layers[index]);
            let mut below = vec![0.0; x.len()];
            for (place, node) in layer.nodes.iter().enumerate() {
                let pull = if inputs[index + 1][place].abs() < 1.0 { pulls[place] } else { 0.0 };
                for (k, entry) in gram_row(layer, place, x).into_iter().enumerate() {
                    let of_entry = match seed.filter(|_| index == depth) {
                        Some(seed) => {
                            let spread = features.iter().enumerate().map(|(l, feature)| seed.spread[(k, l)] * feature);
                            residual * seed.weights[k] - spread.sum::<f64>()
                        }
                        None => {
                            into.nodes[place].weights[k] += pull * entry;
                            pull * node.weights[k]
                        }
                    };
                    for j in 0..x.len() {
                        let gap = x[j] - layer.centres[k * x.len() + j];
                        let along = -2.0 * node.bandwidths[j].powi(2) * gap * entry * of_entry;
                        into.nodes[place].bandwidths[j] += along * gap;
                        below[j] += along;
                        if index > 0 {
                            into.centres[k * x.len() + j] -= along;
                        }
                    }
                }
            }
            pulls = below;
        }
    }
    adjoint
}

/// The last node's features k(H, Z) L⁻ᵀ at the rows, straight from a state.
fn last_features(model: &Model, state: &State, x: &[f64]) -> DMatrix<f64> {
    let shape = &state.shape;
    let mut points: Vec<Vec<f64>> =
        model.knots.chunks(shape.inputs).chain(x.chunks(shape.inputs)).map(Vec::from).collect();
    let mut features = DMatrix::zeros(0, 0);
    for layer in 0..=shape.depth() {
        let (m, mut outputs) = (shape.knots(layer), vec![Vec::new(); points.len()]);
        for slot in shape.layer_slots(layer) {
            let bandwidths = state.bandwidths(&slot);
            let gram = DMatrix::from_fn(m, points.len(), |k, i| kernel(&points[k], &points[i], &bandwidths));
            let factor =
                (gram.columns(0, m) + DMatrix::identity(m, m) * model.jitter.at(&bandwidths)).cholesky().unwrap();
            features = factor.l().solve_lower_triangular(&gram).unwrap().transpose();
            let values = &features * DVector::from_column_slice(state.whitened(&slot));
            outputs.iter_mut().zip(&values).for_each(|(output, value)| output.push(value.clamp(-1.0, 1.0)));
        }
        points = outputs;
    }
    features.rows(model.knots.len() / shape.inputs, x.len() / shape.inputs).into()
}

/// f at the rows listed in `x`.
pub fn function(model: &Model, state: &State, x: &[f64]) -> Vec<f64> {
    let values = last_features(model, state, x) * DVector::from_column_slice(state.whitened(&state.shape.last()));
    values.iter().map(|value| value.clamp(-1.0, 1.0)).collect()
}

/// The same for more rows than their features have room for.
pub fn long_function(model: &Model, state: &State, x: &Points) -> Vec<f64> {
    x.rows(x.count()).chunks(10_000 * x.dim()).flat_map(|x| function(model, state, x)).collect()
}

/// α Σ log N(yᵢ; f(xᵢ), σ²), without the constant.
pub fn log_likelihood(model: &Model, state: &State, data: &Rows) -> f64 {
    let (sd, f) = (model.noise_sd(state), function(model, state, &data.x.rows(data.y.len())));
    model.alpha * f.iter().zip(&data.y).map(|(f, y)| -sd.ln() - 0.5 * ((y - f) / sd).powi(2)).sum::<f64>()
}

/// The same with an unclipped last node integrated out, from the rows × rows covariance of y.
pub fn collapsed_log_likelihood(model: &Model, state: &State, data: &Rows) -> f64 {
    let (n, variance) = (data.y.len(), model.noise_sd(state).powi(2) / model.alpha);
    let features = last_features(model, state, &data.x.rows(n));
    let factor = (&features * features.transpose() / variance + DMatrix::identity(n, n)).cholesky().unwrap();
    let y = DVector::from_column_slice(&data.y);
    -model.alpha * n as f64 * model.noise_sd(state).ln()
        - 0.5 * y.dot(&factor.solve(&y)) / variance
        - 0.5 * factor.ln_determinant()
}
