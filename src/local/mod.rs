//! The local component: a Matérn process r for the fine structure that the deep fit leaves, kriged from the nearest
//! training rows. docs/extensions.md gives the model.
//!
//! The kernel is a sum of Matérn kernels of smoothness 1/2, 3/2 and 5/2, and a nugget. With g the shrunk f, a draw's
//! mean is g(x) + wᵀ(y − g) over the neighbours, with kriging weights w. The variance is that of this sum over the
//! draws, plus the kriging variance, so f's doubt is counted once. The variances of r and of the noise are multiplied
//! by a + b times the mean square of the neighbours' whitened residuals.
//!
//! For importance, r at each point goes without its nearest row, so that a row's own noise is no effect. The roughest
//! kernel has no derivative, and counts as noise in a slope's sd.

mod holdout;
mod kriging;
mod neighbours;
mod noise;
mod paths;
mod process;
mod residuals;
mod tails;
#[cfg(test)]
mod tests;
mod train;

pub use holdout::Holdout;
pub use kriging::Covariance;
pub use neighbours::Coordinates;
pub use noise::Spread;
pub use process::{Block, Embedding, Process};
pub use residuals::Residuals;
pub use tails::{GAUSSIAN, Tails};
pub use train::{Forecast, Parameters, Training};

/// What a fit has learnt of r. All is on the model's scale.
#[derive(Clone, Debug)]
pub struct Component {
    pub parameters: Parameters,
    /// The mean of the responses.
    pub centre: f64,
    /// The model's inputs that are coordinates of r.
    pub inputs: Vec<usize>,
    /// Whether the last hidden layer's nodes, under the run's first draw, are further coordinates.
    pub hidden: bool,
    /// The training rows that a prediction is kriged from.
    pub neighbours: usize,
    /// The random rows that may be neighbours, if those are not all.
    pub subset: Option<usize>,
    /// r takes the place of f's Nyström variance up to this, which few training rows exceed.
    pub max_nystrom: f64,
    /// The noise's standard deviation as a share of σ, which also holds r.
    pub noise_share: f64,
    /// The share of the response's variance that r explains on left-out rows.
    pub share: f64,
    /// What r multiplies the deep fit's relative Monte Carlo error by, if that is known.
    pub error_share: Option<f64>,
    /// What r adds to each variable's Sobol index.
    pub importance: Vec<f64>,
}

impl Component {
    /// Whether r is 0, which leaves the noise with its local scale and its tails.
    pub fn is_noise_only(&self) -> bool {
        self.parameters.covariance.variances == [0.0; 3]
    }

    /// The part of a value of the deep fit that stays beside r.
    pub fn shrunk(&self, f: f64) -> f64 {
        self.centre + self.parameters.deep_weight * (f - self.centre)
    }
}
