//! The directions in which f can move from one state.
//!
//! Most are its derivatives in every node's v. Where the knots are too few, the bandwidths and the last node's knots also
//! move it in ways that no v can. Those are taken with the node's values at its knots held still.

use faer::{Mat, MatRef};

use crate::compute::Adjoint;
use crate::data::Points;
use crate::density::{Factored, NodeAt};
use crate::error::Result;
use crate::linalg::{Cholesky, add_scaled, product, times};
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
    /// Each with about the sd that it has where the data leave it free. The bandwidths come first.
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
            let at_knots = node.derivatives(factored.node_at(node.layer, node.index));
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
        let forward = self.factored.forward(points);
        let slopes = forward.slopes(&self.factored.network, 1);
        let mut jacobian = Mat::zeros(count, self.size());
        let mut columns = 0..;
        for node in &self.nodes {
            let at = forward.node(&self.factored.network, node.layer, node.index);
            let features = at.gram.whitened(node.whitener.as_ref()).matrix(count);
            let others = node.derivatives(at) - product(features.as_ref(), node.equivalents.as_ref());
            let is_free = |i: usize| forward.activations[node.layer + 1].at(i, node.index).abs() < 1.0;
            let passed = |i: usize| if is_free(i) { scale(i) * slopes[node.layer].at(i, node.index) } else { 0.0 };
            let passed: Vec<f64> = (0..count).map(passed).collect();
            let own = [&features, &others].into_iter().flat_map(|part| (0..part.ncols()).map(|k| part.col_as_slice(k)));
            for (own, column) in own.zip(&mut columns) {
                let entries = jacobian.col_as_slice_mut(column).iter_mut();
                entries.zip(own.iter().zip(&passed)).for_each(|(entry, (own, slope))| *entry = own * slope);
            }
        }
        jacobian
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
    fn derivatives(&self, at: NodeAt) -> Mat<f64> {
        let count = at.points.count();
        let bandwidth = |&(parameter, _): &(Parameter, f64)| match parameter {
            Parameter::LogBandwidth { input } => Some(input),
            Parameter::Position { .. } => None,
        };
        let inputs: Vec<usize> = self.parameters.iter().map_while(bandwidth).collect();
        let of_bandwidths = at.bandwidth_slopes(&inputs).matrix(count);
        let mut of_knots = vec![None; at.layer.inputs()];
        let mut all = Mat::zeros(count, self.parameters.len());
        for (column, &(parameter, sd)) in self.parameters.iter().enumerate() {
            let (factor, slopes) = match parameter {
                Parameter::LogBandwidth { .. } => (sd, of_bandwidths.col_as_slice(column)),
                Parameter::Position { knot, input } => (
                    sd * at.layer.nodes[at.node].weights[knot],
                    of_knots[input].get_or_insert_with(|| at.knot_slopes(input)).col_as_slice(knot),
                ),
            };
            add_scaled(all.col_as_slice_mut(column), factor, slopes);
        }
        all
    }
}

/// The factor of the posterior precision along the directions, from the likelihood's `curvature` JᵀJ.
pub fn precision(curvature: MatRef<f64>) -> Result<Cholesky> {
    let ridge = 1.0 + ROUNDING * curvature.diagonal().column_vector().sum();
    Cholesky::new(curvature.to_owned(), ridge).ok_or_else(no_start)
}
