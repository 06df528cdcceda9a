//! One draw in the form that predictions need: each node's kernel, weights and L⁻¹.

use faer::Mat;

use crate::compute::Network;
use crate::compute::cpu::Kernel;
use crate::data::Points;
use crate::density::Factored;
use crate::model::Shape;

pub struct PreparedDraw {
    pub network: Network,
    /// Each node's kernel and the inverse of its Cholesky factor, by layer and node.
    pub nodes: Vec<Vec<(Kernel<f64>, Mat<f64>)>>,
}

impl PreparedDraw {
    pub fn new(factored: Factored) -> Self {
        let layers = factored.network.layers.iter().zip(&factored.nodes);
        let nodes = layers.map(|(layer, factors)| {
            let nodes = layer.nodes.iter().zip(factors);
            nodes
                .map(|(node, own)| (Kernel::new(&layer.centres, &node.bandwidths), own.factor.inverse_lower()))
                .collect()
        });
        Self { nodes: nodes.collect(), network: factored.network }
    }

    /// f as the knots carry it.
    pub fn compose(&self, points: &Points) -> Vec<f64> {
        let next = |outputs: Option<Points>, layer| Some(self.apply(layer, outputs.as_ref().unwrap_or(points)));
        (0..self.nodes.len()).fold(None, next).as_ref().unwrap_or(points).column(0)
    }

    pub fn apply(&self, layer: usize, inputs: &Points) -> Points {
        self.network.layers[layer].apply(self.nodes[layer].iter().map(|(kernel, _)| kernel), inputs)
    }

    /// About the numbers that a draw of this shape holds, which are also its multiplications at one row.
    pub fn size(shape: &Shape) -> usize {
        shape.slots().map(|slot| slot.whitened.len() * (slot.whitened.len() + slot.bandwidths.len())).sum()
    }
}
