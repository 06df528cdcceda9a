//! A state's knots pushed through the layers, with each node's Cholesky factor. All in float64.

use faer::Mat;

use crate::compute::cpu::{Gram, Kernel};
use crate::compute::{Layer, Network, Node};
use crate::data::Points;
use crate::linalg::Cholesky;
use crate::model::{Jitter, Model, Slot, State, clip};

/// float32 blurs f by up to about 1e-3, which a σ below this no longer hides. The rule looks at the state alone, so
/// the force is still a function of the position.
const FAINT_NOISE: f64 = 0.01;

/// One node at a set of points, of which the first are its knots.
pub struct FactoredNode {
    pub kernel: Kernel<f64>,
    /// k_A(points, Z)
    pub gram: Gram,
    /// L Lᵀ = k_A(Z, Z) + jitter · I
    pub factor: Cholesky,
}

impl FactoredNode {
    /// `None` where the bandwidths or the points are not numbers, or the factorisation fails.
    pub fn new(points: &Points, centres: &[f64], bandwidths: &[f64], jitter: Jitter) -> Option<Self> {
        if bandwidths.iter().chain(centres).any(|value| value.is_nan()) {
            return None;
        }
        let kernel = Kernel::new(centres, bandwidths);
        let gram = kernel.gram(points);
        let factor = Cholesky::new(gram.square(), jitter.at(bandwidths))?;
        Some(Self { kernel, gram, factor })
    }

    /// Φ = k_A(points, Z) L⁻ᵀ
    pub fn features(&self) -> Points {
        self.gram.whitened(self.factor.inverse().as_ref())
    }

    /// W = k_A(points, Z) L⁻ᵀ v, before the clip.
    pub fn values(&self, whitened: &[f64]) -> Vec<f64> {
        self.gram.times(&self.factor.solve_transposed(whitened))
    }
}

pub struct Factored {
    pub network: Network,
    pub nodes: Vec<Vec<FactoredNode>>,
    /// Each layer's inputs at the points, and then f there.
    pub flow: Vec<Points>,
}

impl Factored {
    /// Pushes `points`, which start with the knots, through the layers.
    pub fn new(model: &Model, state: &State, points: Points) -> Option<Self> {
        Self::from_layer(model, state, 0, points, state.shape.depth() + 1)
    }

    /// At the knots alone.
    pub fn at_knots(model: &Model, state: &State) -> Option<Self> {
        Self::new(model, state, model.knot_points(&state.shape))
    }

    /// Only the layers from `first` up to `end`, with `points` as the inputs of the first.
    pub fn from_layer(model: &Model, state: &State, first: usize, points: Points, end: usize) -> Option<Self> {
        if !state.values.iter().all(|value| value.is_finite()) {
            return None;
        }
        let needs_float64 = state.noise_sd() < FAINT_NOISE;
        let network = Network { layers: Vec::new(), whitener: Mat::new(), needs_float64 };
        let mut factored = Self { network, nodes: Vec::new(), flow: vec![points] };
        for layer in first..end {
            let inputs = &factored.flow[layer - first];
            let centres = inputs.rows(state.shape.knots(layer));
            let mut outputs = Points::zeros(inputs.count(), state.shape.nodes(layer));
            let (mut nodes, mut factors) = (Vec::new(), Vec::new());
            for slot in state.shape.layer_slots(layer) {
                let bandwidths = state.bandwidths(&slot);
                let node = FactoredNode::new(inputs, &centres, &bandwidths, model.jitter)?;
                let weights = node.factor.solve_transposed(state.whitened(&slot));
                outputs.set_column(slot.node, node.gram.times(&weights).into_iter().map(clip));
                nodes.push(Node { bandwidths, weights });
                factors.push(node);
            }
            factored.network.layers.push(Layer { centres, nodes });
            factored.nodes.push(factors);
            factored.flow.push(outputs);
        }
        Some(factored)
    }

    pub fn node(&self, slot: &Slot) -> &FactoredNode {
        &self.nodes[slot.layer][slot.node]
    }

    pub fn last(&self) -> &FactoredNode {
        &self.nodes[self.nodes.len() - 1][0]
    }

    /// The clipped outputs of the last layer that was evaluated.
    pub fn outputs(&self) -> &Points {
        &self.flow[self.flow.len() - 1]
    }

    /// Readies the network for the collapsed passes.
    pub fn with_whitener(mut self) -> Self {
        self.network.whitener = self.last().factor.inverse();
        self
    }

    /// Gives the network's last node new whitened values. `outputs` does not follow.
    pub fn set_last(&mut self, whitened: &[f64]) {
        let depth = self.nodes.len() - 1;
        self.network.layers[depth].nodes[0].weights = self.last().factor.solve_transposed(whitened);
    }
}
