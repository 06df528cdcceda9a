//! The mathematics of the model: priors, architecture and state. See docs/model.md.

mod horseshoe;
mod jitter;
mod prior;
mod state;

use serde::{Deserialize, Serialize};

use crate::data::Points;
pub use jitter::Jitter;
pub use prior::{Prior, Scaled, normal};
pub use state::{NOISE, Shape, Slot, State};

/// Ψ, the clip on every node.
pub fn clip(value: f64) -> f64 {
    value.clamp(-1.0, 1.0)
}

/// What defines the posterior besides the rows and the architecture. Common to all chains.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub alpha: f64,
    /// σ on the model's scale, where it is known.
    pub noise: Option<f64>,
    pub prior: Prior,
    /// τ of the first layer, and of the later ones.
    pub tau: [f64; 2],
    pub jitter: Jitter,
    /// The knots' inputs, knot after knot. A node with m knots uses the first m.
    pub knots: Vec<f64>,
}

impl Model {
    pub fn bandwidth_prior(&self, layer: usize) -> Scaled {
        Scaled { prior: self.prior, tau: self.tau[layer.min(1)] }
    }

    /// The same model with τ large enough for inputs to wake easily. The search for the structure runs under it.
    pub fn lenient(&self, inputs: usize) -> Self {
        Self { tau: [self.tau[0].max(1.0 / inputs as f64), self.tau[1].max(1.0)], ..self.clone() }
    }

    /// The knots that any layer of `shape` uses.
    pub fn knot_points(&self, shape: &Shape) -> Points {
        Points::from_rows(&self.knots[..shape.knots(0).max(shape.last_knots) * shape.inputs], shape.inputs)
    }

    /// s² = σ²/α, the noise variance that the tempered likelihood acts with.
    pub fn tempered_variance(&self, state: &State) -> f64 {
        state.noise_sd().powi(2) / self.alpha
    }

    /// α Σ log N(yᵢ; fᵢ, σ²), up to a constant, from Σ (yᵢ − fᵢ)².
    pub fn log_likelihood(&self, state: &State, rows: usize, squares: f64) -> f64 {
        -self.alpha * rows as f64 * state.values[NOISE] - 0.5 * squares / self.tempered_variance(state)
    }

    /// The log prior density of a state's values, up to a constant, and its gradient.
    pub fn log_prior(&self, state: &State) -> (f64, Vec<f64>) {
        let mut total = 0.0;
        let mut gradient = vec![0.0; state.values.len()];
        let mut add = |index: usize, (value, slope): (f64, f64)| {
            total += value;
            gradient[index] = slope;
        };
        if self.noise.is_none() {
            add(NOISE, prior::noise_log_density(state.values[NOISE]));
        }
        for slot in state.shape.slots() {
            let prior = self.bandwidth_prior(slot.layer);
            for index in slot.bandwidths {
                add(index, prior.log_density(state.values[index]));
            }
            for index in slot.whitened {
                add(index, (-0.5 * state.values[index].powi(2), -state.values[index]));
            }
        }
        (total, gradient)
    }

    /// A draw from the prior.
    #[cfg(test)]
    pub fn draw(&self, shape: &Shape, rng: &mut impl rand::Rng) -> State {
        let mut state = State::zeros(shape.clone());
        state.values[NOISE] = self.noise.unwrap_or_else(|| prior::half_cauchy(rng)).ln();
        for slot in shape.slots() {
            state.values[slot.bandwidths].fill_with(|| self.bandwidth_prior(slot.layer).draw(rng));
            state.values[slot.whitened].fill_with(|| normal(rng));
        }
        state
    }
}
