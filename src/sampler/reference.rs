//! A Gaussian reference distribution around a posterior draw, for annealing to start from in place of the prior.
//!
//! Runs from the prior rarely find the narrow mode of an informative posterior. Runs from a reference start in it, and
//! their weights have the same mean, less the evidence of other widths. At the share β of the full α they see
//! q^(1 − β) · (prior · likelihood^α)^β in the values that the reference q covers.

use std::f64::consts::TAU;

use super::mass_matrix::MassMatrix;
use crate::linalg::dot;
use crate::model::{Likelihood, Model, State, normal};
use crate::random::Stream;

pub struct Reference {
    centre: State,
    /// The values that the precision leaves out keep their prior: inactive bandwidths, and the last v.
    precision: MassMatrix,
    /// The full α, at which the reference is gone.
    alpha: f64,
}

impl Reference {
    /// `mass_matrix` is that of the collapsed scheme.
    pub fn new(model: &Model, centre: &State, mass_matrix: &MassMatrix) -> Self {
        let mut precision = mass_matrix.clone();
        precision.diagonal.retain(|(index, _)| Likelihood::PARAMETERS.contains(index));
        Self { centre: centre.clone(), precision, alpha: model.alpha }
    }

    pub fn draw(&self, model: &Model, rng: &mut Stream) -> State {
        let mut state = model.draw(&self.centre.shape, rng);
        self.precision.places().for_each(|index| state.values[index] = self.centre.values[index]);
        let scores: Vec<f64> = (0..self.precision.size()).map(|_| normal(rng)).collect();
        self.precision.drift(&mut state.values, 1.0, &scores);
        state
    }

    /// What the reference adds to the log density at the model's α, (1 − β) log(q/prior), and its gradient.
    pub fn log_factor(&self, model: &Model, state: &State) -> (f64, Vec<f64>) {
        let gaps: Vec<f64> =
            state.values.iter().zip(&self.centre.values).map(|(value, centre)| value - centre).collect();
        let (scores, slopes) = self.precision.scores(&gaps);
        let mut log_ratio =
            self.precision.half_log_determinant() - 0.5 * (dot(&scores, &scores) + scores.len() as f64 * TAU.ln());
        let priors = model.log_priors(state);
        let strength = 1.0 - model.alpha / self.alpha;
        let mut gradient = vec![0.0; gaps.len()];
        for (index, slope) in self.precision.places().zip(slopes) {
            log_ratio -= priors[index].0;
            gradient[index] = -strength * (slope + priors[index].1);
        }
        (strength * log_ratio, gradient)
    }
}
