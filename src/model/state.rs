//! An architecture, and the parameters of one chain laid out for it.

use std::ops::Range;

use super::Likelihood;

/// The sizes of a composition. Each state carries its own, so chains and draws may differ in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub inputs: usize,
    /// Nodes in each hidden layer. Its length is the depth.
    pub widths: Vec<usize>,
    pub hidden_knots: usize,
    pub last_knots: usize,
}

/// Where one node's parameters lie in a state.
#[derive(Clone, Debug)]
pub struct Slot {
    pub layer: usize,
    pub node: usize,
    /// log A, one for each input of the layer.
    pub bandwidths: Range<usize>,
    /// v, one for each knot.
    pub whitened: Range<usize>,
}

impl Shape {
    /// The number of hidden layers, which is also the index of the last layer.
    pub fn depth(&self) -> usize {
        self.widths.len()
    }

    /// Whether it could be that of a model of so many `inputs`, whose knots hold so many `numbers`. That of a damaged run may not.
    pub fn fits(&self, inputs: usize, numbers: usize) -> bool {
        self.inputs == inputs
            && inputs > 0
            && numbers.is_multiple_of(inputs)
            && self.widths.iter().all(|width| (1..=usize::from(u16::MAX)).contains(width))
            && (0..=self.depth()).all(|layer| (1..=numbers / inputs).contains(&self.knots(layer)))
    }

    pub fn nodes(&self, layer: usize) -> usize {
        self.widths.get(layer).copied().unwrap_or(1)
    }

    pub fn fan_in(&self, layer: usize) -> usize {
        if layer == 0 { self.inputs } else { self.widths[layer - 1] }
    }

    pub fn knots(&self, layer: usize) -> usize {
        if layer < self.depth() { self.hidden_knots } else { self.last_knots }
    }

    fn node_len(&self, layer: usize) -> usize {
        self.fan_in(layer) + self.knots(layer)
    }

    fn layer_start(&self, layer: usize) -> usize {
        Likelihood::PARAMETERS.end + (0..layer).map(|layer| self.nodes(layer) * self.node_len(layer)).sum::<usize>()
    }

    /// The number of values in a state.
    pub fn parameters(&self) -> usize {
        self.layer_start(self.depth() + 1)
    }

    pub fn slot(&self, layer: usize, node: usize) -> Slot {
        let start = self.layer_start(layer) + node * self.node_len(layer);
        let middle = start + self.fan_in(layer);
        Slot { layer, node, bandwidths: start..middle, whitened: middle..middle + self.knots(layer) }
    }

    pub fn last(&self) -> Slot {
        self.slot(self.depth(), 0)
    }

    pub fn layer_slots(&self, layer: usize) -> impl Iterator<Item = Slot> {
        (0..self.nodes(layer)).map(move |node| self.slot(layer, node))
    }

    /// The nodes that feed the last one; none at depth 0.
    pub fn last_hidden_slots(&self) -> impl Iterator<Item = Slot> {
        self.depth().checked_sub(1).into_iter().flat_map(|layer| self.layer_slots(layer))
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        (0..=self.depth()).flat_map(|layer| self.layer_slots(layer))
    }
}

/// One point of the posterior: the likelihood's parameters, then each node's log A and v, layer after layer.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub shape: Shape,
    pub values: Vec<f64>,
}

impl State {
    pub fn zeros(shape: Shape) -> Self {
        Self { values: vec![0.0; shape.parameters()], shape }
    }

    pub fn bandwidths(&self, slot: &Slot) -> Vec<f64> {
        self.values[slot.bandwidths.clone()].iter().map(|t| t.exp()).collect()
    }

    /// B, the last node's bandwidth on one of its inputs.
    pub fn last_bandwidth(&self, input: usize) -> f64 {
        self.values[self.shape.last().bandwidths.start + input].exp()
    }

    pub fn whitened(&self, slot: &Slot) -> &[f64] {
        &self.values[slot.whitened.clone()]
    }
}
