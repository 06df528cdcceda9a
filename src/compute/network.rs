//! A chain's function in the form that the passes evaluate: W(x) = Σₖ uₖ k_A(x, zₖ) at every node.

use faer::Mat;

use super::Adjoint;
use super::cpu::Kernel;
use super::operations::{Pass, of_nodes};
use crate::data::Points;
use crate::linalg::add_scaled;
use crate::model::{Conditioned, Jitter};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// A. The passes skip an input of the first layer whose bandwidth is zero.
    pub bandwidths: Vec<f64>,
    /// u = L⁻ᵀ v
    pub weights: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    /// Z, the layer's inputs at its knots, knot after knot.
    pub centres: Vec<f64>,
    pub nodes: Vec<Node>,
    /// Where its nodes are clipped: at ±1, which is all that the devices know, or nowhere if it is the last of a model that interpolates.
    pub bound: f64,
}

impl Layer {
    pub fn clip(&self, value: f64) -> f64 {
        value.clamp(-self.bound, self.bound)
    }

    pub fn inputs(&self) -> usize {
        self.nodes[0].bandwidths.len()
    }

    pub fn knots(&self) -> usize {
        self.nodes[0].weights.len()
    }

    /// Adds a multiple of another layer's numbers, as for an adjoint.
    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        add_scaled(&mut self.centres, factor, &other.centres);
        for (node, other) in self.nodes.iter_mut().zip(&other.nodes) {
            add_scaled(&mut node.bandwidths, factor, &other.bandwidths);
            add_scaled(&mut node.weights, factor, &other.weights);
        }
    }

    /// The clipped outputs as the knots give them, from each node's kernel.
    pub fn apply<'a>(&self, kernels: impl Iterator<Item = &'a Kernel<f64>>, inputs: &Points) -> Points {
        let mut outputs = Points::zeros(inputs.count(), self.nodes.len());
        for (index, (kernel, node)) in kernels.zip(&self.nodes).enumerate() {
            outputs.set_column(index, kernel.apply(inputs, &node.weights).into_iter().map(|value| self.clip(value)));
        }
        outputs
    }
}

#[derive(Clone, Debug)]
pub struct Network {
    /// The hidden layers, then the last one with its single node.
    pub layers: Vec<Layer>,
    /// L⁻¹ of the last node. Only the collapsed passes read it; it may be empty for the others.
    pub whitener: Mat<f64>,
    pub shortcuts: Shortcuts,
    /// The likelihood of the rows' observed responses, if they have any. The collapsed passes ignore it.
    pub likelihood: Option<Conditioned>,
}

/// The arithmetic of the passes that only shape proposals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    #[default]
    Single,
    /// Ten more bits, where float32 gradients would get no proposal accepted. A device may give more.
    Split,
    /// The accept step's precision, where ten more bits are not enough either.
    Extended,
}

impl Precision {
    pub fn exceeds_f32(self) -> bool {
        matches!(self, Self::Split | Self::Extended)
    }
}

/// What the passes that shape proposals may do to save time. The precise passes ignore it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shortcuts {
    pub precision: Precision,
    /// float64 has digits to spare, so the sums may come before the whitening, which saves two products.
    pub unwhitened: bool,
}

/// How much of a node's Nyström variance counts. Far from the knots the data put no limit on it, and all of it does.
#[derive(Clone, Copy)]
pub struct Discount {
    pub jitter: Jitter,
    /// The share of the jitter's part that is left out.
    pub of_jitter: f64,
    /// The share of the rest that counts near the data. Only a model that interpolates has more than 1.
    pub share: f64,
}

impl Discount {
    /// What an `open` variance is multiplied by: `share` near the data, and 1 far from them.
    pub fn factor(self, open: f64) -> f64 {
        if self.share > 1.0 {
            self.share / (1.0 + (self.share - 1.0) * open)
        } else {
            self.share + (1.0 - self.share) * open
        }
    }

    /// What counts of a `variance` with this `jitter`.
    pub fn counted(self, variance: f64, jitter: f64) -> f64 {
        let open = variance - self.of_jitter * variance.min(jitter);
        open * self.factor(open)
    }
}

/// What a prediction adds to a network's nodes for their Nyström variance.
pub struct Nystrom {
    pub discount: Discount,
    /// By layer and node: L⁻¹, and the standard normal score that all rows share.
    pub nodes: Vec<Vec<(Mat<f64>, f64)>>,
}

impl Network {
    pub fn new(layers: Vec<Layer>) -> Self {
        Self { layers, whitener: Mat::new(), shortcuts: Shortcuts::default(), likelihood: None }
    }

    pub fn last(&self) -> &Layer {
        &self.layers[self.layers.len() - 1]
    }

    /// The operations of a pass for one row. An input whose bandwidth is zero counts for nothing.
    pub fn operations(&self, pass: Pass) -> u64 {
        let nodes = self.layers.iter().enumerate().flat_map(|(index, layer)| {
            let inputs = |node: &Node| node.bandwidths.iter().filter(|&&a| a != 0.0).count() as u64;
            layer.nodes.iter().map(move |node| (index, inputs(node), layer.knots() as u64))
        });
        of_nodes(pass, nodes)
    }

    /// Zeros to sum this network's adjoint in. The first layer's centres are data, so it has none.
    pub fn zero_adjoint(&self) -> Adjoint {
        let zeros = |(index, layer): (usize, &Layer)| Layer {
            centres: vec![0.0; if index == 0 { 0 } else { layer.centres.len() }],
            nodes: vec![
                Node { bandwidths: vec![0.0; layer.inputs()], weights: vec![0.0; layer.knots()] };
                layer.nodes.len()
            ],
            bound: layer.bound,
        };
        Adjoint { layers: self.layers.iter().enumerate().map(zeros).collect(), squares: 0.0, parameter: 0.0 }
    }
}
