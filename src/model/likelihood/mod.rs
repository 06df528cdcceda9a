//! The distribution of a response given f, and the prior of its own parameter.

mod bernoulli;
mod family;
mod mixture;
mod negative_binomial;
mod poisson;
mod student;
#[cfg(test)]
mod tests;

use std::f64::consts::FRAC_2_PI;
use std::ops::Range;

use rand::Rng;

pub use family::{Conditioned, Family, Support};
pub use mixture::Mixture;

use super::State;
use super::prior::half_cauchy;

/// Hands the list of the families to another macro. Each has its number in shaders/deviance.wgsl, its name as an option, and its file.
macro_rules! families {
    ($then:ident) => {
        $then! {
            /// Student-t noise with four degrees of freedom, which gives outliers little say.
            Student = 1, "student", student;
            /// A response of two levels, with the logit link.
            Bernoulli = 2, "bernoulli", bernoulli;
            /// Counts, with the log link.
            Poisson = 3, "poisson", poisson;
            /// Counts that vary more than Poisson's do, with the log link.
            NegativeBinomial = 4, "negative-binomial", negative_binomial;
        }
    };
}
pub(crate) use families;

/// Where the likelihood's parameter lies in a state: log σ, or the logarithm of the negative binomial's dispersion.
pub const NOISE: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likelihood {
    /// y ~ N(f, σ²). σ is half-Cauchy(0, 1) on the model's scale unless it is known.
    Gaussian { known_sd: Option<f64> },
    /// Gaussian pseudo-observations stand in for it wherever the last node is integrated out. They only shape proposals.
    NonGaussian {
        family: Family,
        /// The noise of a pseudo-observation of weight 1.
        working_sd: f64,
        /// One row's information about the parameter.
        information: f64,
    },
}

/// The rows that a likelihood is a product over. A pass may sum over fewer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observations {
    /// n
    pub count: usize,
    /// The part of Σ (yᵢ − fᵢ)² that the passes leave out. It must not depend on f.
    pub omitted_squares: f64,
    /// Where the passes see pseudo-observations alone: the mean and the precision of a Gaussian that stands for the
    /// likelihood of the parameter.
    pub parameter: [f64; 2],
}

impl Observations {
    pub fn all(count: usize) -> Self {
        Self { count, omitted_squares: 0.0, parameter: [0.0; 2] }
    }
}

impl Likelihood {
    /// Where the likelihood's parameters lie in a state. The nodes' parameters follow them.
    pub const PARAMETERS: Range<usize> = NOISE..NOISE + 1;
    /// The dispersion that a negative binomial starts with.
    pub const FIRST_DISPERSION: f64 = 0.5;

    /// `None` for the Gaussian.
    pub fn family(self) -> Option<Family> {
        match self {
            Self::Gaussian { .. } => None,
            Self::NonGaussian { family, .. } => Some(family),
        }
    }

    /// Whether f is on the scale of a link, and not on that of the response.
    pub fn has_link(self) -> bool {
        self.family().is_some_and(Family::has_link)
    }

    /// The family with a state's parameter.
    pub fn conditioned(self, state: &State) -> Option<Conditioned> {
        self.family().map(|family| family.given(state.values[NOISE]))
    }

    /// Those of the parameters that are sampled.
    pub fn sampled(self) -> Range<usize> {
        let is_sampled = self.family().map_or(self.known_sd().is_none(), Family::has_parameter);
        if is_sampled { Self::PARAMETERS } else { 0..0 }
    }

    /// The standard deviation of y given f, where the user gave it.
    pub fn known_sd(self) -> Option<f64> {
        if let Self::Gaussian { known_sd } = self { known_sd } else { None }
    }

    /// σ, or what stands for it on f's scale. It is also the unit of the tolerances on f.
    pub fn noise_sd(self, state: &State) -> f64 {
        match self {
            Self::Gaussian { .. } => state.values[NOISE].exp(),
            Self::NonGaussian { working_sd, .. } => working_sd,
        }
    }

    /// α log p(y | f), up to a constant, from the passes' sum of squared residuals: those of the responses, or of
    /// pseudo-observations.
    pub fn log_density(self, state: &State, alpha: f64, observations: Observations, squares: f64) -> f64 {
        let variance = self.noise_sd(state).powi(2) / alpha;
        let [centre, precision] = observations.parameter;
        let own = match self {
            Self::Gaussian { .. } => -alpha * observations.count as f64 * state.values[NOISE],
            Self::NonGaussian { .. } => -0.5 * alpha * precision * (state.values[NOISE] - centre).powi(2),
        };
        own - 0.5 * (squares + observations.omitted_squares) / variance
    }

    /// The derivative of `log_density` in the parameter. `integrated` is the effective number of parameters of f that
    /// were integrated out.
    pub fn slope(self, state: &State, alpha: f64, observations: Observations, squares: f64, integrated: f64) -> f64 {
        let [centre, precision] = observations.parameter;
        match self {
            Self::Gaussian { .. } => {
                let precision = 1.0 / (self.noise_sd(state).powi(2) / alpha);
                (squares + observations.omitted_squares) * precision + integrated - alpha * observations.count as f64
            }
            Self::NonGaussian { .. } => -alpha * precision * (state.values[NOISE] - centre),
        }
    }

    /// The Fisher information of one row about each sampled parameter.
    pub fn information(self) -> f64 {
        match self {
            Self::Gaussian { .. } => 2.0,
            Self::NonGaussian { information, .. } => information,
        }
    }

    /// The log density of a half-Cauchy's logarithm without its constant, the derivative of that, and the constant.
    pub fn log_prior(value: f64) -> ((f64, f64), f64) {
        ((-value.abs() - (-2.0 * value.abs()).exp().ln_1p(), -value.tanh()), FRAC_2_PI.ln())
    }

    /// Gives a state parameters from their prior.
    pub fn draw(self, state: &mut State, rng: &mut impl Rng) {
        state.values[NOISE] = self.known_sd().unwrap_or_else(|| half_cauchy(rng)).ln();
    }

    /// Gives a state parameters that suit residuals of this standard deviation.
    pub fn start(self, state: &mut State, residual_sd: f64) {
        let own = if self.has_link() { Some(Self::FIRST_DISPERSION) } else { self.known_sd() };
        state.values[NOISE] = own.unwrap_or(residual_sd).ln();
    }

    /// Changes the likelihood and the `states`' parameters to suit an f that is `factor` times as large.
    pub fn rescale(&mut self, states: &mut [State], factor: f64) {
        match self {
            Self::Gaussian { known_sd } => *known_sd = known_sd.map(|sd| sd * factor),
            Self::NonGaussian { working_sd, .. } => *working_sd *= factor,
        }
        for state in states.iter_mut().filter(|_| !self.has_link()) {
            state.values[NOISE] = self.known_sd().map_or(state.values[NOISE] + factor.ln(), f64::ln);
        }
    }
}
