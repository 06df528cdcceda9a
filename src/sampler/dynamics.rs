//! One chain's tuning of the Hamiltonian move, in one mode.

use serde::{Deserialize, Serialize};

use super::chain::{Chain, Outcome};
use super::curvature::Curvature;
use super::metric::Metric;
use crate::data::Points;
use crate::linalg::dot;
use crate::target::{Guide, Mode, Target};

const FIRST_STEP: f64 = 0.05;
const STEP_RANGE: (f64, f64) = (1e-4, 1.0);
/// Steps, and the acceptance that is aimed at with them. A short step no longer reaches a trajectory's length, so it is
/// worth more rejections; and those that rounding causes would otherwise shrink it without end.
const ACCEPTANCE: [(f64, f64); 2] = [(0.02, 0.4), (0.15, 0.75)];
/// A force is wild if it is this many times as long as a typical one.
const WILD: f64 = 8.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct Dynamics {
    curvature: Curvature,
    /// For the chain's present seating.
    pub metric: Metric,
    pub guides: Vec<Guide>,
    pub log_step: f64,
}

impl Dynamics {
    /// With the prior's curvature alone, until it is refreshed.
    pub fn new(target: Target, chain: &Chain, mode: Mode, guided: bool) -> Self {
        let curvature = Curvature::new(target.model, chain, mode, guided);
        let (metric, guides) = (curvature.metric(target, chain), curvature.guides(chain));
        Self { curvature, metric, guides, log_step: FIRST_STEP.ln() }
    }

    /// Drops what only a change of the metric needs.
    pub fn fix(&mut self) {
        self.curvature.clear();
    }

    /// Goes over to moving the state's own values. The step size has to be tuned again.
    pub fn drop_guides(&mut self, target: Target, chain: &Chain) {
        self.curvature.drop_guides();
        self.refit(target, chain);
    }

    /// Follows a change in the chain's seating or in α. This is no adaptation: it does not look at the state's values.
    pub fn refit(&mut self, target: Target, chain: &Chain) {
        (self.metric, self.guides) = (self.curvature.metric(target, chain), self.curvature.guides(chain));
    }

    /// Adds the curvature at the chain's state to the metric, in which earlier states keep `kept` of their weight.
    pub fn refresh(&mut self, target: Target, x: &Points, chain: &Chain, force: &[f64], kept: f64) {
        if kept < 1.0 {
            self.curvature.fade(target.model, kept, chain);
        }
        self.curvature.add(target, x, chain, force);
        self.refit(target, chain);
    }

    /// Notes a trajectory's forces for the next refresh. One that has flown off counts up to its first wild force.
    pub fn feel(&mut self, chain: &Chain, mut forces: Vec<Vec<f64>>) {
        let limit = WILD * (self.metric.size() as f64).sqrt();
        let length = |force: &Vec<f64>| {
            let mut whitened = vec![0.0; self.metric.size()];
            self.metric.kick(&mut whitened, 1.0, force);
            dot(&whitened, &whitened).sqrt()
        };
        if let Some((wild, length)) = forces.iter().map(length).enumerate().find(|(_, length)| *length > limit) {
            forces.truncate(wild + 1);
            forces[wild].iter_mut().for_each(|force| *force *= limit / length);
        }
        self.curvature.feel(chain, &forces);
    }

    /// A Robbins–Monro step on the log step size.
    pub fn steer(&mut self, outcome: &Outcome, gain: f64) {
        let [(short, low), (long, high)] = ACCEPTANCE;
        let place = ((self.log_step - short.ln()) / (long / short).ln()).clamp(0.0, 1.0);
        self.log_step += gain * (outcome.tunable - (low + place * (high - low)));
        self.log_step = self.log_step.clamp(STEP_RANGE.0.ln(), STEP_RANGE.1.ln());
    }
}
