//! A Gaussian around a posterior draw, for walks up the ladder to start from in place of the prior.
//!
//! Walks from the prior rarely find the narrow mode of an informative posterior. Walks from an anchor start in it, and
//! their weights have the same mean, less the evidence of other widths. At the share β of the full α they see
//! q^(1 − β) · (prior · likelihood^α)^β in the values that the anchor q covers.

use std::f64::consts::TAU;

use super::metric::Metric;
use crate::linalg::dot;
use crate::model::{Model, NOISE, State, normal};
use crate::random::Stream;

pub struct Anchor {
    centre: State,
    /// The precision. The values that it leaves out keep their prior: frozen bandwidths, and the last v.
    metric: Metric,
    /// The full α, at which the anchor is gone.
    alpha: f64,
}

impl Anchor {
    /// `metric` is that of the collapsed moves.
    pub fn new(model: &Model, centre: &State, metric: &Metric) -> Self {
        let mut metric = metric.clone();
        metric.diagonal.retain(|&(index, _)| index == NOISE);
        Self { centre: centre.clone(), metric, alpha: model.alpha }
    }

    pub fn draw(&self, model: &Model, rng: &mut Stream) -> State {
        let mut state = model.draw(&self.centre.shape, rng);
        self.metric.places().for_each(|index| state.values[index] = self.centre.values[index]);
        self.metric.drift(&mut state.values, 1.0, &(0..self.metric.size()).map(|_| normal(rng)).collect::<Vec<_>>());
        state
    }

    /// What the anchor adds to the log density at the model's α, (1 − β) log(q/prior), and its gradient.
    pub fn tilt(&self, model: &Model, state: &State) -> (f64, Vec<f64>) {
        let gaps: Vec<f64> =
            state.values.iter().zip(&self.centre.values).map(|(value, centre)| value - centre).collect();
        let (scores, pull) = self.metric.scores(&gaps);
        let mut log_ratio =
            self.metric.log_determinant() - 0.5 * (dot(&scores, &scores) + scores.len() as f64 * TAU.ln());
        let (priors, mut gradient) = (model.log_priors(state), vec![0.0; gaps.len()]);
        let strength = 1.0 - model.alpha / self.alpha;
        for (index, pull) in self.metric.places().zip(pull) {
            log_ratio -= priors[index].0;
            gradient[index] = -strength * (pull + priors[index].1);
        }
        (strength * log_ratio, gradient)
    }
}
