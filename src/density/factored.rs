//! A state's knots pushed through the layers, with each node's Cholesky factor. All in float64.

use std::sync::{Arc, OnceLock};

use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::non_centred::{GaussianSite, NonCentred};
use super::{Batch, Forward, NodeAt};
use crate::compute::cpu::{Gram, Kernel};
use crate::compute::{Device, GramRequest, Layer, Network, Node};
use crate::data::Points;
use crate::error::Result;
use crate::linalg::Cholesky;
use crate::model::{Jitter, Model, Slot, State};
use crate::tasks::per_task;

/// One node at a set of points, of which the first are its knots.
pub struct FactoredNode {
    pub kernel: Kernel<f64>,
    /// k_A(points, Z)
    pub gram: Gram,
    /// L Lᵀ = k_A(Z, Z) + jitter · I
    pub factor: Cholesky,
    whitener: OnceLock<Mat<f64>>,
}

impl FactoredNode {
    /// `None` where the bandwidths or the points are not numbers, or the factorisation fails.
    pub fn new(points: &Points, centres: &[f64], bandwidths: &[f64], jitter: Jitter) -> Option<Self> {
        Self::unfactored(points, centres, bandwidths, None)?.factored(jitter.at(bandwidths))
    }

    /// Computes the Gram matrix unless it is given.
    fn unfactored(points: &Points, centres: &[f64], bandwidths: &[f64], gram: Option<Gram>) -> Option<Self> {
        if bandwidths.iter().chain(centres).any(|value| value.is_nan()) {
            return None;
        }
        let kernel = Kernel::new(centres, bandwidths);
        Some(Self {
            gram: gram.unwrap_or_else(|| kernel.gram(points)),
            kernel,
            factor: Cholesky::empty(),
            whitener: OnceLock::new(),
        })
    }

    fn factored(self, jitter: f64) -> Option<Self> {
        Some(Self { factor: Cholesky::new(self.gram.square(), jitter)?, ..self })
    }

    /// L⁻¹, which is kept.
    pub fn whitener(&self) -> MatRef<'_, f64> {
        self.whitener.get_or_init(|| self.factor.inverse_lower()).as_ref()
    }

    /// Φ = k_A(points, Z) L⁻ᵀ
    pub fn features(&self) -> Points {
        self.gram.whitened(self.whitener())
    }

    /// The v under which W is 1 at every knot.
    pub fn constant(&self) -> Vec<f64> {
        self.factor.solve_lower(&vec![1.0; self.factor.lower().nrows()])
    }

    /// W = k_A(points, Z) L⁻ᵀ v, before the clip.
    pub fn values(&self, whitened: &[f64]) -> Vec<f64> {
        self.gram.times(&self.factor.solve_upper(whitened))
    }
}

/// A request to evaluate one state.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub state: &'a State,
    /// A state that may have nodes in common with it. Their Gram matrices and factors are reused.
    pub near: Option<&'a Factored>,
    /// The last node needs only its Gram matrix. It gets no factor, and weights of zero.
    pub gram_only: bool,
    /// None, or one for each node of the last hidden layer. The state then holds those nodes' z in place of their v.
    pub sites: &'a [GaussianSite],
    /// Whether the state holds the last node's standard scores in place of its v. See `last_node`.
    pub scored: bool,
}

impl<'a> Job<'a> {
    pub fn new(state: &'a State, near: Option<&'a Factored>) -> Self {
        Self { state, near, gram_only: false, sites: &[], scored: false }
    }

    pub fn non_centred(self, sites: &'a [GaussianSite]) -> Self {
        Self { sites, ..self }
    }

    /// Each node's bandwidths in a layer, and the node itself if `near` has one with the same bandwidths and inputs.
    fn nodes(&self, layer: usize, inputs: &Points) -> Vec<(Vec<f64>, Option<Arc<FactoredNode>>)> {
        let near = self.near.filter(|near| {
            near.network.layers.get(layer).is_some_and(|known| known.knots() == self.state.shape.knots(layer))
                && near.activations[layer] == *inputs
        });
        let node = |slot: Slot| {
            let bandwidths = self.state.bandwidths(&slot);
            let known = near.and_then(|near| {
                let index = near.network.layers[layer].nodes.iter().position(|node| node.bandwidths == bandwidths)?;
                Some(near.nodes[layer][index].clone())
            });
            (bandwidths, known)
        };
        self.state.shape.layer_slots(layer).map(node).collect()
    }
}

/// A state at a set of points: what the passes need of it, and what the backward pass and later moves reuse.
pub struct Factored {
    pub network: Network,
    /// By layer and node.
    pub nodes: Vec<Vec<Arc<FactoredNode>>>,
    /// Each layer's inputs at the points, and then f there.
    pub activations: Vec<Points>,
    /// The change of variables under each of the job's sites.
    pub non_centred: Vec<NonCentred>,
}

impl Factored {
    /// Evaluates a state at `points`, which start with the knots.
    pub fn new(model: &Model, state: &State, points: Points) -> Option<Self> {
        Self::from_layer(model, state, 0, points, state.shape.depth() + 1)
    }

    /// Evaluates a state at the knots alone.
    pub fn at_knots(model: &Model, state: &State) -> Option<Self> {
        Self::new(model, state, model.knot_points(&state.shape))
    }

    /// Evaluates only the layers from `first` up to `end`, with `points` as the inputs of the first.
    pub fn from_layer(model: &Model, state: &State, first: usize, points: Points, end: usize) -> Option<Self> {
        let job = Job::new(state, None);
        (first..end)
            .try_fold(Self::begin(model, state, points)?, |done, layer| done.with_layer(model, job, layer, Vec::new()))
    }

    /// Evaluates the hidden layers alone, at the knots.
    pub fn hidden(model: &Model, job: Job) -> Option<Self> {
        let begun = Self::begin(model, job.state, model.knot_points(&job.state.shape))?;
        (0..job.state.shape.depth()).try_fold(begun, |done, layer| done.with_layer(model, job, layer, Vec::new()))
    }

    /// Evaluates several states at the knots. A device, if there is one, makes the Gram matrices: one batch for each layer.
    pub fn batch(model: &Model, jobs: &[Job], device: Option<&dyn Device>) -> Result<Batch<Self>> {
        // The states share one copy of the knots, with each other and with the states that they are near.
        let count = |job: &Job| job.state.shape.knots(0).max(job.state.shape.last_knots);
        let shared = jobs.first().map(|job| {
            let knots = model.knot_points(&job.state.shape);
            let mut known = jobs.iter().filter_map(|job| Some(&job.near?.activations[0]));
            known.next().filter(|known| **known == knots).cloned().unwrap_or(knots)
        });
        let begin = |job: &Job| {
            let knots = shared.clone().filter(|knots| knots.count() == count(job));
            Self::begin(model, job.state, knots.unwrap_or_else(|| model.knot_points(&job.state.shape)))
        };
        let Some(device) = device else {
            let whole = |&job: &Job| {
                let mut layers = 0..=job.state.shape.depth();
                layers.try_fold(begin(&job)?, |done, layer| done.with_layer(model, job, layer, Vec::new()))
            };
            return Ok(jobs.par_iter().map(whole).collect());
        };
        let mut batch: Batch<Self> = jobs.iter().map(begin).collect();
        for layer in 0..=jobs.iter().map(|job| job.state.shape.depth()).max().unwrap_or(0) {
            let has_layer = |job: &Job| layer <= job.state.shape.depth();
            let mut wanted = Vec::new();
            for (place, (job, done)) in jobs.iter().zip(&batch).enumerate().filter(|(_, (job, _))| has_layer(job)) {
                let Some(done) = done else { continue };
                let new = job.nodes(layer, done.outputs()).into_iter().filter(|(_, known)| known.is_none());
                wanted.extend(new.map(|(bandwidths, _)| (place, done.outputs(), bandwidths)));
            }
            let requests: Vec<_> = (wanted.iter())
                .map(|(place, points, bandwidths)| GramRequest {
                    points,
                    knots: jobs[*place].state.shape.knots(layer),
                    bandwidths,
                })
                .collect();
            let mut grams: Vec<Vec<Gram>> = jobs.iter().map(|_| Vec::new()).collect();
            wanted.iter().zip(device.grams(&requests)?).for_each(|((place, ..), gram)| grams[*place].push(gram));
            let grow = |(done, &job, grams): (Option<Self>, &Job, _)| {
                if has_layer(&job) { done?.with_layer(model, job, layer, grams) } else { done }
            };
            batch = (batch, jobs, grams).into_par_iter().map(grow).collect();
        }
        Ok(batch)
    }

    fn begin(model: &Model, state: &State, points: Points) -> Option<Self> {
        let network = Network { likelihood: model.likelihood.conditioned(state), ..Network::new(Vec::new()) };
        let finite = state.values.iter().all(|value| value.is_finite());
        finite.then(|| Self { network, nodes: Vec::new(), activations: vec![points], non_centred: Vec::new() })
    }

    /// Adds a layer. `grams` holds the Gram matrices of the nodes that cannot be reused, or nothing.
    fn with_layer(mut self, model: &Model, job: Job, layer: usize, grams: Vec<Gram>) -> Option<Self> {
        let shape = &job.state.shape;
        let inputs = &self.activations[self.activations.len() - 1];
        let mut grams = grams.into_iter();
        let centres = inputs.rows(shape.knots(layer));
        let bound = if layer == shape.depth() { model.last_bound() } else { 1.0 };
        let gram_only = job.gram_only && layer == shape.depth();
        let mut outputs = Points::zeros(inputs.count(), shape.nodes(layer));
        let one = |(slot, bandwidths, known, gram): (Slot, Vec<f64>, Option<Arc<FactoredNode>>, _)| {
            let node = known.or_else(|| {
                let node = FactoredNode::unfactored(inputs, &centres, &bandwidths, gram)?;
                Some(Arc::new(if gram_only { node } else { node.factored(model.jitter.at(&bandwidths))? }))
            })?;
            if gram_only {
                return Some((Node { bandwidths, weights: vec![0.0; slot.whitened.len()] }, node, None, Vec::new()));
            }
            let site = job.sites.get(slot.node).filter(|_| layer + 1 == shape.depth());
            let map = site.map(|site| site.at(&node.factor, job.state.last_bandwidth(slot.node)));
            let own = job.state.whitened(&slot);
            let weights = node.factor.solve_upper(&map.as_ref().map_or(own.to_vec(), |map| map.whitened(own)));
            let values = node.gram.times(&weights);
            Some((Node { bandwidths, weights }, node, map, values))
        };
        let with_gram = |(slot, (bandwidths, known)): (Slot, (_, Option<_>))| {
            let gram = known.is_none().then(|| grams.next()).flatten();
            (slot, bandwidths, known, gram)
        };
        let tasks: Vec<_> = shape.layer_slots(layer).zip(job.nodes(layer, inputs)).map(with_gram).collect();
        let done: Vec<_> =
            tasks.into_par_iter().with_min_len(per_task(inputs.count() * shape.knots(layer))).map(one).collect();
        let (mut nodes, mut factors) = (Vec::new(), Vec::new());
        for (index, own) in done.into_iter().enumerate() {
            let (node, factor, map, values) = own?;
            outputs.set_column(index, values.into_iter().map(|value| value.clamp(-bound, bound)));
            self.non_centred.extend(map);
            nodes.push(node);
            factors.push(factor);
        }
        self.network.layers.push(Layer { centres, nodes, bound });
        self.nodes.push(factors);
        self.activations.push(outputs);
        Some(self)
    }

    /// The job's state with v in place of every z, and the log Jacobian of that change.
    pub fn to_whitened(&self, state: &State) -> (State, f64) {
        let mut plain = state.clone();
        for (slot, map) in state.shape.last_hidden_slots().zip(&self.non_centred) {
            plain.values[slot.whitened.clone()].copy_from_slice(&map.whitened(state.whitened(&slot)));
        }
        (plain, self.non_centred.iter().map(NonCentred::log_jacobian).sum())
    }

    /// The state that these are the factors of, with z in place of v under the `sites`; and the log Jacobian of the way back.
    pub fn to_non_centred(&self, state: &State, sites: &[GaussianSite]) -> (State, f64) {
        let mut scored = state.clone();
        let mut log_jacobian = 0.0;
        for (slot, site) in state.shape.last_hidden_slots().zip(sites) {
            let map = site.at(&self.node(&slot).factor, state.last_bandwidth(slot.node));
            scored.values[slot.whitened.clone()].copy_from_slice(&map.scores(state.whitened(&slot)));
            log_jacobian += map.log_jacobian();
        }
        (scored, log_jacobian)
    }

    pub fn node(&self, slot: &Slot) -> &FactoredNode {
        &self.nodes[slot.layer][slot.node]
    }

    pub fn node_at(&self, layer: usize, node: usize) -> NodeAt<'_> {
        NodeAt {
            layer: &self.network.layers[layer],
            node,
            points: &self.activations[layer],
            gram: &self.nodes[layer][node].gram,
        }
    }

    pub fn last(&self) -> &FactoredNode {
        &self.nodes[self.nodes.len() - 1][0]
    }

    /// The clipped outputs of the last layer that was evaluated.
    pub fn outputs(&self) -> &Points {
        &self.activations[self.activations.len() - 1]
    }

    /// Readies the network for the collapsed passes.
    pub fn add_whitener(&mut self) {
        self.network.whitener = self.last().factor.inverse_lower();
    }

    /// Gives the network's last node new whitened values. `outputs` does not follow.
    pub fn set_last(&mut self, whitened: &[f64]) {
        let depth = self.nodes.len() - 1;
        self.network.layers[depth].nodes[0].weights = self.last().factor.solve_upper(whitened);
    }

    /// A layer's clipped outputs as its knots give them, with no Nyström variance.
    pub fn apply(&self, layer: usize, inputs: &Points) -> Points {
        self.network.layers[layer].apply(self.nodes[layer].iter().map(|node| &node.kernel), inputs)
    }

    pub fn forward(&self, points: &Points) -> Forward {
        Forward::new(&self.network, |layer, node| &self.nodes[layer][node].kernel, points)
    }

    /// f from the inputs of layer `first`.
    pub fn compose(&self, first: usize, points: &Points) -> Vec<f64> {
        let next = |outputs: Option<Points>, layer| Some(self.apply(layer, outputs.as_ref().unwrap_or(points)));
        (first..self.nodes.len()).fold(None, next).as_ref().unwrap_or(points).column(0)
    }
}
