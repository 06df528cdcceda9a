//! The derivatives of a node's W = Σₖ uₖ k(x, zₖ) at some points, with u held; and those of f in each layer's inputs.

use faer::Mat;

use crate::compute::cpu::{Gram, Kernel};
use crate::compute::{Layer, Network};
use crate::data::{Line, Points};

/// Far from the knots the kernel is 0 and the sums hold only rounding, which a larger distance would magnify.
const FARTHEST: f64 = 1e6;

/// One node of a layer, at some points.
#[derive(Clone, Copy)]
pub struct NodeAt<'a> {
    pub layer: &'a Layer,
    pub node: usize,
    pub points: &'a Points,
    pub gram: &'a Gram,
}

impl NodeAt<'_> {
    /// For each of the `inputs`, a `sum` over the knots in terms of x and of Σₖ uₖ kₖ zₖᵖ for p from 0 to `POWERS`, times 2A².
    /// Both x and z count from the first knot.
    fn by_moments<const POWERS: usize>(self, inputs: &[usize], sum: impl Fn(f64, f64, [f64; POWERS]) -> f64) -> Points {
        let Self { layer, points, gram, .. } = self;
        let (node, centres) = (&layer.nodes[self.node], &layer.centres);
        let factor = |row: usize, k: usize| match row.checked_sub(1).map(|row| (inputs[row / POWERS], row % POWERS)) {
            Some((j, power)) => (centres[k * layer.inputs() + j] - centres[j]).powi(power as i32 + 1),
            None => 1.0,
        };
        let moments = gram.mapped(
            Mat::from_fn(1 + POWERS * inputs.len(), layer.knots(), |row, k| node.weights[k] * factor(row, k)).as_ref(),
        );
        let mut sums = Points::zeros(points.count(), inputs.len());
        for tile in 0..points.tiles() {
            let (values, moments) = moments.tile(tile).split_at(1);
            for ((line, &j), moments) in sums.tile_mut(tile).iter_mut().zip(inputs).zip(moments.as_chunks::<POWERS>().0)
            {
                let (x, steepness) = (&points.tile(tile)[j].0, 2.0 * node.bandwidths[j].powi(2));
                *line = Line(std::array::from_fn(|i| {
                    let x = (x[i] - centres[j]).clamp(-FARTHEST, FARTHEST);
                    steepness * sum(x, values[0].0[i], moments.each_ref().map(|moment| moment.0[i]))
                }));
            }
        }
        sums
    }

    /// ∂W/∂xⱼ = 2Aⱼ² Σₖ uₖ kₖ (zₖⱼ − xⱼ)
    pub fn input_slopes(self) -> Points {
        self.by_moments(&Vec::from_iter(0..self.layer.inputs()), |x, value, [first]| first - x * value)
    }

    /// ∂W/∂log Aⱼ = −2Aⱼ² Σₖ uₖ kₖ (xⱼ − zₖⱼ)², for some `inputs`.
    pub fn bandwidth_slopes(self, inputs: &[usize]) -> Points {
        self.by_moments(inputs, |x, value, [first, second]| x * (2.0 * first - x * value) - second)
    }

    /// ∂k(x, zₖ)/∂zₖⱼ, by point and knot.
    pub fn knot_slopes(self, input: usize) -> Mat<f64> {
        let steepness = 2.0 * self.layer.nodes[self.node].bandwidths[input].powi(2);
        let (mut slopes, x) = (self.gram.deficits.matrix(self.points.count()), self.points.column(input));
        for (k, centre) in self.layer.centres[input..].iter().step_by(self.layer.inputs()).enumerate() {
            let entries = slopes.col_as_slice_mut(k).iter_mut().zip(&x);
            entries.for_each(|(entry, x)| *entry = steepness * (x - centre) * (*entry + 1.0));
        }
        slopes
    }
}

/// A network at some points, with what its derivatives need.
pub struct Forward {
    /// Each layer's inputs, and then f.
    pub activations: Vec<Points>,
    /// By layer and node.
    pub grams: Vec<Vec<Gram>>,
}

impl Forward {
    /// It takes each layer's and node's `kernel`.
    pub fn new<'k>(network: &Network, kernel: impl Fn(usize, usize) -> &'k Kernel<f64>, points: &Points) -> Self {
        let mut pass = Self { activations: vec![points.clone()], grams: Vec::new() };
        for (index, layer) in network.layers.iter().enumerate() {
            let grams: Vec<Gram> =
                (0..layer.nodes.len()).map(|node| kernel(index, node).gram(&pass.activations[index])).collect();
            let mut outputs = Points::zeros(points.count(), grams.len());
            for (column, (gram, node)) in grams.iter().zip(&layer.nodes).enumerate() {
                outputs.set_column(column, gram.times(&node.weights).into_iter().map(|value| layer.clip(value)));
            }
            pass.activations.push(outputs);
            pass.grams.push(grams);
        }
        pass
    }

    pub fn node<'a>(&'a self, network: &'a Network, layer: usize, node: usize) -> NodeAt<'a> {
        NodeAt { layer: &network.layers[layer], node, points: &self.activations[layer], gram: &self.grams[layer][node] }
    }

    /// f's slopes in each of the activations from that of index `first` on. A node passes none back where its clip holds it.
    pub fn slopes(&self, network: &Network, first: usize) -> Vec<Points> {
        let count = self.activations[0].count();
        let mut all = vec![Points::from_fn(count, 1, |_, _| 1.0)];
        for (index, layer) in network.layers.iter().enumerate().skip(first).rev() {
            let mut below = Points::zeros(count, layer.inputs());
            for node in 0..layer.nodes.len() {
                let slopes = self.node(network, index, node).input_slopes();
                for tile in 0..below.tiles() {
                    let [above, value] = [&all[0], &self.activations[index + 1]].map(|own| &own.tile(tile)[node].0);
                    for (sums, own) in below.tile_mut(tile).iter_mut().zip(slopes.tile(tile)) {
                        let terms = own.0.iter().zip(above).zip(value);
                        for (sum, ((own, above), value)) in sums.0.iter_mut().zip(terms) {
                            *sum += if value.abs() < layer.bound { above * own } else { 0.0 };
                        }
                    }
                }
            }
            all.insert(0, below);
        }
        all
    }
}
