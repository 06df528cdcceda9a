//! The distribution of a response given f, and the prior of its own parameters.
//!
//! Code that holds for the Gaussian likelihood alone says so with `let Likelihood::Gaussian { .. } = …`, so the compiler
//! lists those places when a variant is added.

use std::f64::consts::FRAC_2_PI;
use std::ops::Range;

use rand::Rng;

use super::State;
use super::prior::half_cauchy;

/// Where log σ lies in a state.
pub const NOISE: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likelihood {
    /// y ~ N(f, σ²). σ is half-Cauchy(0, 1) on the model's scale unless it is known.
    Gaussian { known_sd: Option<f64> },
}

/// The rows that a likelihood is a product over. A pass may sum over fewer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observations {
    /// n
    pub count: usize,
    /// The part of Σ (yᵢ − fᵢ)² that the passes leave out. It must not depend on f.
    pub omitted_squares: f64,
}

impl Likelihood {
    /// Where the likelihood's parameters lie in a state. The nodes' parameters follow them.
    pub const PARAMETERS: Range<usize> = NOISE..NOISE + 1;

    /// Those of the parameters that are sampled.
    pub fn sampled(self) -> Range<usize> {
        match self {
            Self::Gaussian { known_sd: None } => Self::PARAMETERS,
            Self::Gaussian { known_sd: Some(_) } => 0..0,
        }
    }

    /// The standard deviation of y given f, where the user gave it.
    pub fn known_sd(self) -> Option<f64> {
        let Self::Gaussian { known_sd } = self;
        known_sd
    }

    /// The root mean variance of y given f. It is also the unit of the tolerances on f.
    pub fn noise_sd(self, state: &State) -> f64 {
        let Self::Gaussian { .. } = self;
        state.values[NOISE].exp()
    }

    /// α log p(y | f), up to a constant, from the passes' sum of squared residuals.
    pub fn log_density(self, state: &State, alpha: f64, observations: Observations, squares: f64) -> f64 {
        let Self::Gaussian { .. } = self;
        let variance = self.noise_sd(state).powi(2) / alpha;
        -alpha * observations.count as f64 * state.values[NOISE]
            - 0.5 * (squares + observations.omitted_squares) / variance
    }

    /// Adds the derivatives of `log_density` in the sampled parameters to `gradient`. `integrated` is the effective
    /// number of parameters of f that were integrated out.
    pub fn add_gradient(
        self,
        state: &State,
        alpha: f64,
        observations: Observations,
        squares: f64,
        integrated: f64,
        gradient: &mut [f64],
    ) {
        let Self::Gaussian { known_sd } = self;
        if known_sd.is_none() {
            let precision = 1.0 / (self.noise_sd(state).powi(2) / alpha);
            gradient[NOISE] +=
                (squares + observations.omitted_squares) * precision + integrated - alpha * observations.count as f64;
        }
    }

    /// The Fisher information of one row about each sampled parameter.
    pub fn information(self) -> f64 {
        let Self::Gaussian { .. } = self;
        2.0
    }

    /// A parameter's log prior density without its constant, the derivative of that, and the constant.
    pub fn log_prior(self, value: f64) -> ((f64, f64), f64) {
        let Self::Gaussian { .. } = self;
        ((-value.abs() - (-2.0 * value.abs()).exp().ln_1p(), -value.tanh()), FRAC_2_PI.ln())
    }

    /// Gives a state parameters from their prior.
    pub fn draw(self, state: &mut State, rng: &mut impl Rng) {
        state.values[NOISE] = self.known_sd().unwrap_or_else(|| half_cauchy(rng)).ln();
    }

    /// Gives a state parameters that suit residuals of this standard deviation.
    pub fn start(self, state: &mut State, residual_sd: f64) {
        state.values[NOISE] = self.known_sd().unwrap_or(residual_sd).ln();
    }

    /// Changes the likelihood and the `states`' parameters to suit a response that is `factor` times as large.
    pub fn rescale(&mut self, states: &mut [State], factor: f64) {
        let Self::Gaussian { known_sd } = self;
        *known_sd = known_sd.map(|sd| sd * factor);
        for state in states {
            state.values[NOISE] = known_sd.map_or(state.values[NOISE] + factor.ln(), f64::ln);
        }
    }
}
