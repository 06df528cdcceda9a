//! The mathematics of the model: priors, architecture and state. See docs/model.md.

mod horseshoe;
mod jitter;
mod likelihood;
mod observation;
mod prior;
mod span;
mod state;

use std::f64::consts::TAU;

use crate::data::Points;
pub use jitter::Jitter;
pub(crate) use likelihood::families;
pub use likelihood::{Conditioned, Family, Likelihood, Mixture, NOISE, Observations, Support};
pub use observation::Observation;
pub use prior::{BandwidthPrior, Prior, normal, oracle_bandwidths};
pub use span::Span;
pub use state::{Shape, Slot, State};

/// An input with a larger bandwidth counts as active.
pub const ACTIVE_BANDWIDTH: f64 = 0.05;

/// Ψ, the clip on every node.
pub fn clip(value: f64) -> f64 {
    value.clamp(-1.0, 1.0)
}

/// What defines the posterior besides the rows and the depth. Common to all chains.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The power of the likelihood.
    pub alpha: f64,
    pub likelihood: Likelihood,
    pub prior: Prior,
    /// τ of the first layer, and of the later ones.
    pub tau: [f64; 2],
    /// The bandwidths under the oracle prior; empty under the others.
    pub oracle: Vec<f64>,
    /// The prior of each hidden layer's width, unless that is fixed.
    pub width: Option<Span>,
    pub jitter: Jitter,
    /// The knots' inputs, knot after knot. A node with m knots uses the first m.
    pub knots: Vec<f64>,
}

impl Model {
    /// Whether every row is a knot of the last node, and σ only a nugget. No other model has so little jitter.
    pub fn interpolates(&self) -> bool {
        self.jitter.floor < Jitter::USUAL.floor
    }

    /// Where f is clipped. An interpolating f must be free to pass every response, and to have an amplitude below their range.
    pub fn last_bound(&self) -> f64 {
        if self.interpolates() { f64::INFINITY } else { 1.0 }
    }

    /// The prior of a layer's bandwidths; `None` where they are fixed.
    pub fn bandwidth_prior(&self, layer: usize) -> Option<BandwidthPrior> {
        match self.prior {
            Prior::Horseshoe => Some(BandwidthPrior::Horseshoe(self.tau[layer.min(1)])),
            Prior::Exponential => Some(BandwidthPrior::Exponential(self.tau[layer.min(1)])),
            Prior::Oracle => None,
        }
    }

    /// Gives a state the oracle's bandwidths, if the model has them.
    pub fn fix_bandwidths(&self, state: &mut State) {
        let first = state.shape.slot(0, 0).bandwidths;
        state.values[first].iter_mut().zip(&self.oracle).for_each(|(t, bandwidth)| *t = bandwidth.ln());
    }

    /// The same model with τ large enough for inputs to become active easily. The search starts under it.
    pub fn with_inflated_tau(&self, inputs: usize) -> Self {
        Self { tau: [self.tau[0].max(1.0 / inputs as f64), self.tau[1].max(1.0)], ..self.clone() }
    }

    /// How many networks to hold at once, up to `most`. Each has a copy of the knots, which in a very wide table are large.
    pub fn batch(&self, most: usize) -> usize {
        const VALUES: usize = 1 << 22;
        (VALUES / self.knots.len().max(1)).min(most).max(1)
    }

    /// The knots that any layer of `shape` uses.
    pub fn knot_points(&self, shape: &Shape) -> Points {
        Points::from_rows(&self.knots[..shape.knots(0).max(shape.last_knots) * shape.inputs], shape.inputs)
    }

    /// σ in a state, or the noise of the pseudo-observations.
    pub fn noise_sd(&self, state: &State) -> f64 {
        self.likelihood.noise_sd(state)
    }

    /// s² = σ²/α, the noise variance that the tempered likelihood acts with.
    pub fn tempered_variance(&self, state: &State) -> f64 {
        self.noise_sd(state).powi(2) / self.alpha
    }

    /// Shows `visit` each value that has a prior: its place, its log density without the constant and the derivative
    /// of that, and the constant.
    fn visit_priors(&self, state: &State, mut visit: impl FnMut(usize, (f64, f64), f64)) {
        for index in self.likelihood.sampled() {
            let (density, constant) = Likelihood::log_prior(state.values[index]);
            visit(index, density, constant);
        }
        let normal = -0.5 * TAU.ln();
        for slot in state.shape.slots() {
            if let Some(prior) = self.bandwidth_prior(slot.layer) {
                slot.bandwidths.for_each(|index| visit(index, prior.log_density(state.values[index]), 0.0));
            }
            for index in slot.whitened {
                visit(index, (-0.5 * state.values[index].powi(2), -state.values[index]), normal);
            }
        }
    }

    /// The log prior density of a state's values, up to a constant of its shape, and its gradient.
    pub fn log_prior(&self, state: &State) -> (f64, Vec<f64>) {
        let mut total = 0.0;
        let mut gradient = vec![0.0; state.values.len()];
        self.visit_priors(state, |index, (value, slope), _| {
            total += value;
            gradient[index] = slope;
        });
        (total, gradient)
    }

    /// Each value's own log prior density, with its constant, and the derivative.
    pub fn log_priors(&self, state: &State) -> Vec<(f64, f64)> {
        let mut priors = vec![(0.0, 0.0); state.values.len()];
        self.visit_priors(state, |index, (value, slope), constant| priors[index] = (value + constant, slope));
        priors
    }

    /// The log prior probability of a shape's widths.
    pub fn log_width_prior(&self, shape: &Shape) -> f64 {
        self.width.map_or(0.0, |span| shape.widths.iter().map(|&width| span.log_probability(width)).sum())
    }

    /// A shape of the same depth, with widths from their prior.
    pub fn draw_widths(&self, shape: &Shape, rng: &mut impl rand::Rng) -> Shape {
        let widths = shape.widths.iter().map(|&width| self.width.map_or(width, |span| span.draw(rng))).collect();
        Shape { widths, ..shape.clone() }
    }

    /// A draw from the prior, given the shape.
    pub fn draw(&self, shape: &Shape, rng: &mut impl rand::Rng) -> State {
        let mut state = State::zeros(shape.clone());
        self.likelihood.draw(&mut state, rng);
        shape.slots().for_each(|slot| self.draw_node(&mut state, &slot, rng));
        self.fix_bandwidths(&mut state);
        state
    }

    /// Draws one node's parameters from the prior.
    pub fn draw_node(&self, state: &mut State, slot: &Slot, rng: &mut impl rand::Rng) {
        if let Some(prior) = self.bandwidth_prior(slot.layer) {
            state.values[slot.bandwidths.clone()].fill_with(|| prior.draw(rng));
        }
        state.values[slot.whitened.clone()].fill_with(|| normal(rng));
    }
}
