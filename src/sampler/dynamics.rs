//! One chain's tuning of the Hamiltonian move, in one mode.

use super::chain::{Chain, Outcome};
use super::curvature::Curvature;
use super::metric::Metric;
use crate::data::Points;
use crate::target::{Mode, Target};

const FIRST_STEP: f64 = 0.05;
const STEP_RANGE: (f64, f64) = (1e-4, 1.0);
const ACCEPTANCE: f64 = 0.75;

#[derive(Clone)]
pub struct Dynamics {
    curvature: Curvature,
    /// For the chain's present seating.
    pub metric: Metric,
    pub log_step: f64,
}

impl Dynamics {
    /// Tuned to where the chain stands. `x` holds the target's rows.
    pub fn new(target: Target, x: &Points, chain: &Chain, mode: Mode) -> Self {
        let mut curvature = Curvature::new(target.model, chain, mode);
        curvature.add(target, x, chain);
        Self { metric: curvature.metric(target, chain), curvature, log_step: FIRST_STEP.ln() }
    }

    /// Follows a change in the chain's seating or in α. This is no adaptation: it does not look at the state's values.
    pub fn refit(&mut self, target: Target, chain: &Chain) {
        self.metric = self.curvature.metric(target, chain);
    }

    /// Adds the curvature at the chain's state to the metric, in which earlier states keep `kept` of their weight.
    pub fn refresh(&mut self, target: Target, x: &Points, chain: &Chain, kept: f64) {
        if kept < 1.0 {
            self.curvature.fade(target.model, kept, chain);
        }
        self.curvature.add(target, x, chain);
        self.refit(target, chain);
    }

    /// A Robbins–Monro step on the log step size.
    pub fn steer(&mut self, outcome: &Outcome, gain: f64) {
        self.log_step += gain * (outcome.tunable - ACCEPTANCE);
        self.log_step = self.log_step.clamp(STEP_RANGE.0.ln(), STEP_RANGE.1.ln());
    }
}
