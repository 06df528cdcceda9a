//! The directions in which f can move from one state.
//!
//! Most are its derivatives in every node's v. Where the knots are too few, the bandwidths and the last node's knots also
//! move it in ways that no v can. Those are taken with the node's values at its knots held still.

use faer::{Mat, MatRef};

use crate::compute::Adjoint;
use crate::compute::cpu::{Gram, KernelAdjoint, KernelScratch};
use crate::data::{Line, Points, TILE};
use crate::density::Factored;
use crate::error::Result;
use crate::linalg::{Cholesky, add_scaled, product, times};
use crate::model::clip;
use crate::sampler::adapt::curvature::DENSE_BANDWIDTHS;
use crate::sampler::chain::no_start;

/// The share of a precision matrix's trace that keeps its Cholesky factorisation clear of rounding.
const ROUNDING: f64 = 1e-13;

/// A parameter of a node's kernel.
#[derive(Clone, Copy)]
enum Parameter {
    LogBandwidth { input: usize },
    Position { knot: usize, input: usize },
}

struct NodeTangent {
    layer: usize,
    index: usize,
    /// L⁻¹
    whitener: Mat<f64>,
    /// Each with about the sd that it has where the data leave it free.
    parameters: Vec<(Parameter, f64)>,
    /// For each of those, the change in v that would move the values at the knots as it does.
    equivalents: Mat<f64>,
}

pub struct Tangent<'a> {
    factored: &'a Factored,
    /// The last layer's node comes first.
    nodes: Vec<NodeTangent>,
}

impl<'a> Tangent<'a> {
    /// The directions of v alone.
    pub fn new(factored: &'a Factored) -> Self {
        let slots = factored.nodes.iter().enumerate().rev().flat_map(|(layer, nodes)| {
            nodes.iter().enumerate().map(move |(index, node)| {
                let whitener = node.factor.inverse_lower();
                let equivalents = Mat::zeros(whitener.nrows(), 0);
                NodeTangent { layer, index, whitener, parameters: Vec::new(), equivalents }
            })
        });
        Self { factored, nodes: slots.collect() }
    }

    /// With the kernels' parameters too. `sds` has that of a log bandwidth, and that of a knot in lengthscales.
    pub fn with_kernels(factored: &'a Factored, sds: [f64; 2]) -> Self {
        let mut tangent = Self::new(factored);
        for node in &mut tangent.nodes {
            let layer = &factored.network.layers[node.layer];
            let bandwidths = &layer.nodes[node.index].bandwidths;
            let mut inputs: Vec<usize> = (0..layer.inputs()).collect();
            inputs.sort_by(|&a, &b| bandwidths[b].total_cmp(&bandwidths[a]));
            inputs.truncate(DENSE_BANDWIDTHS);
            node.parameters = inputs.iter().map(|&input| (Parameter::LogBandwidth { input }, sds[0])).collect();
            if node.layer > 0 && node.layer + 1 == factored.nodes.len() && sds[1] > 0.0 {
                let position =
                    |knot, input: usize| (Parameter::Position { knot, input }, sds[1] / bandwidths[input].max(1.0));
                node.parameters
                    .extend((0..layer.knots()).flat_map(|knot| inputs.iter().map(move |&input| position(knot, input))));
            }
            let gram = &factored.nodes[node.layer][node.index].gram;
            let at_knots = node.derivatives(factored, &factored.activations[node.layer], gram);
            node.equivalents = product(node.whitener.as_ref(), at_knots.subrows(0, layer.knots()));
        }
        tangent
    }

    /// The number of directions.
    pub fn size(&self) -> usize {
        self.nodes.iter().map(|node| node.whitener.nrows() + node.parameters.len()).sum()
    }

    /// The Jacobian of f, with a row for each point, times that point's `scale`.
    pub fn jacobian(&self, points: &Points, scale: impl Fn(usize) -> f64) -> Mat<f64> {
        let count = points.count();
        let mut activations = vec![points.clone()];
        let mut grams: Vec<Vec<Gram>> = Vec::new();
        for (nodes, layer) in self.factored.nodes.iter().zip(&self.factored.network.layers) {
            let own: Vec<Gram> = nodes.iter().map(|node| node.kernel.gram(&activations[grams.len()])).collect();
            let mut outputs = Points::zeros(count, nodes.len());
            for (index, (gram, node)) in own.iter().zip(&layer.nodes).enumerate() {
                outputs.set_column(index, gram.times(&node.weights).into_iter().map(clip));
            }
            activations.push(outputs);
            grams.push(own);
        }
        let mut jacobian = Mat::zeros(count, self.size());
        let mut columns = 0..;
        let mut slopes = Points::from_fn(count, 1, |i, _| scale(i));
        for (layer, grams) in grams.iter().enumerate().rev() {
            let outputs = &activations[layer + 1];
            let passed = |i, node| if outputs.at(i, node).abs() < 1.0 { slopes.at(i, node) } else { 0.0 };
            let passed = Points::from_fn(count, grams.len(), passed);
            for node in self.nodes.iter().filter(|node| node.layer == layer) {
                let gram = &grams[node.index];
                let features = gram.whitened(node.whitener.as_ref()).matrix(count);
                let others = node.derivatives(self.factored, &activations[layer], gram)
                    - product(features.as_ref(), node.equivalents.as_ref());
                let own =
                    [&features, &others].into_iter().flat_map(|part| (0..part.ncols()).map(|k| part.col_as_slice(k)));
                let slopes = passed.column(node.index);
                for (own, column) in own.zip(&mut columns) {
                    let entries = jacobian.col_as_slice_mut(column).iter_mut();
                    entries.zip(own.iter().zip(&slopes)).for_each(|(entry, (own, slope))| *entry = own * slope);
                }
            }
            if layer > 0 {
                slopes = self.input_slopes(layer, &activations[layer], grams, &passed);
            }
        }
        jacobian
    }

    /// f's slopes in a layer's `inputs`, from those in its nodes' values.
    fn input_slopes(&self, layer: usize, inputs: &Points, grams: &[Gram], slopes: &Points) -> Points {
        let parameters = &self.factored.network.layers[layer];
        let mut result = Points::zeros(inputs.count(), inputs.dim());
        let mut scratch = KernelScratch::default();
        let mut log_bandwidths = vec![0.0; inputs.dim()];
        let mut centres = vec![0.0; parameters.centres.len()];
        for (index, (node, gram)) in self.factored.nodes[layer].iter().zip(grams).enumerate() {
            for tile in 0..inputs.tiles() {
                let slopes = &slopes.tile(tile)[index].0;
                let terms = gram.deficits.tile(tile).iter().zip(&parameters.nodes[index].weights);
                let weighted: Vec<_> = terms
                    .map(|(deficits, u)| Line(std::array::from_fn(|i| slopes[i] * u * (deficits.0[i] + 1.0))))
                    .collect();
                let positions = Some((result.tile_mut(tile), &mut centres[..]));
                let into = KernelAdjoint { log_bandwidths: &mut log_bandwidths, positions };
                node.kernel.backward_tile(inputs.tile(tile), &weighted, &mut scratch, into);
            }
        }
        result
    }

    /// The derivatives of −½ Σ w (y − f)² along these directions, from a joint backward pass.
    pub fn gradient(&self, adjoint: &Adjoint) -> Vec<f64> {
        let of_node = |node: &NodeTangent| {
            let layer = &adjoint.layers[node.layer];
            let own = &layer.nodes[node.index];
            let whitened = times(node.whitener.as_ref(), &own.weights);
            let derivative = |&(parameter, sd): &(Parameter, f64)| match parameter {
                Parameter::LogBandwidth { input } => sd * own.bandwidths[input],
                Parameter::Position { knot, input } => sd * layer.centres[knot * layer.inputs() + input],
            };
            let mut others: Vec<f64> = node.parameters.iter().map(derivative).collect();
            add_scaled(&mut others, -1.0, &times(node.equivalents.transpose(), &whitened));
            [whitened, others].concat()
        };
        self.nodes.iter().flat_map(of_node).collect()
    }
}

impl NodeTangent {
    /// The derivatives of k(points, Z) u in the parameters, each times its sd.
    fn derivatives(&self, factored: &Factored, points: &Points, gram: &Gram) -> Mat<f64> {
        let layer = &factored.network.layers[self.layer];
        let node = &layer.nodes[self.index];
        let mut all = Mat::zeros(points.count(), self.parameters.len());
        for (column, &(parameter, sd)) in self.parameters.iter().enumerate() {
            let (input, knots) = match parameter {
                Parameter::LogBandwidth { input } => (input, 0..layer.knots()),
                Parameter::Position { knot, input } => (input, knot..knot + 1),
            };
            let moves_knot = matches!(parameter, Parameter::Position { .. });
            for (tile, sums) in all.col_as_slice_mut(column).chunks_mut(TILE).enumerate() {
                for knot in knots.clone() {
                    let factor = 2.0 * sd * node.bandwidths[input].powi(2) * node.weights[knot];
                    let centre = layer.centres[knot * layer.inputs() + input];
                    let terms = points.tile(tile)[input].0.iter().zip(&gram.deficits.tile(tile)[knot].0);
                    for (sum, (x, deficit)) in sums.iter_mut().zip(terms) {
                        *sum += factor * (deficit + 1.0) * (x - centre) * if moves_knot { 1.0 } else { centre - x };
                    }
                }
            }
        }
        all
    }
}

/// The factor of the posterior precision along the directions, from the likelihood's `curvature` JᵀJ.
pub fn precision(curvature: MatRef<f64>) -> Result<Cholesky> {
    let ridge = 1.0 + ROUNDING * curvature.diagonal().column_vector().sum();
    Cholesky::new(curvature.to_owned(), ridge).ok_or_else(no_start)
}
