//! The candidates' knots and jitter.

use rand::SeedableRng;

use super::architecture::{POOL, Search, least_noise_sd};
use super::candidate::Candidate;
use crate::error::Result;
use crate::knots::{self, Bounds, Goal, Picked};
use crate::model::{Jitter, Model};
use crate::options::Knots;
use crate::random::Stream;
use crate::sampler::chain::no_start;

/// Up to this many knots are pivoted. More are only spread out.
const MAX_PIVOTED: usize = 512;

/// The Nyström variance of f that is small enough, as a share of σ². A posterior's own variance is some hundred times
/// σ²/n, so this falls with the rows.
fn allowance(rows: usize) -> f64 {
    (30.0 / rows as f64).min(0.1)
}

impl Search<'_> {
    /// The bounds on a candidate's knots: those of the fit, but at `most` so many.
    pub(super) fn knot_bounds(&self, depth: usize, most: [usize; 2]) -> [Bounds; 2] {
        let bounds = self.context.space.knot_bounds(depth);
        [0, 1].map(|kind| {
            let cap = self.pool.count().min(if kind == 1 && self.interpolates() { POOL } else { most[kind] });
            Bounds { min: cap.min(bounds[kind].min), max: cap.min(bounds[kind].max) }
        })
    }

    /// Gives one candidate knots that suit so many `rows`, or its own.
    pub(super) fn revise_knots(&self, candidate: &mut Candidate, rows: Option<usize>) -> Result<()> {
        let shape = candidate.shape();
        let most =
            if shape.depth() > 0 && !candidate.is_wide() { self.tuning.narrow_knots } else { self.tuning.max_knots };
        let bounds = self.knot_bounds(shape.depth(), most);
        let rows = rows.unwrap_or(candidate.rows());
        self.choose_knots(std::slice::from_mut(candidate), bounds, rows)
    }

    /// Gives the candidates common knots and a jitter that suit so many rows.
    pub(super) fn choose_knots(&self, candidates: &mut [Candidate], bounds: [Bounds; 2], rows: usize) -> Result<()> {
        let max = bounds[0].max.max(bounds[1].max);
        let mut rng = Stream::from_rng(&mut candidates[0].rng);
        let Picked { knots, counts } = if max > MAX_PIVOTED || self.interpolates() {
            let knots = knots::farthest_points(&self.data.x, &self.pilot.knot_weights(), max);
            Picked { knots, counts: bounds.map(|bounds| bounds.max) }
        } else {
            let states = candidates.iter().flat_map(|each| each.states.iter().map(|state| (&each.model, state)));
            let goal = Goal { bounds, allowance: allowance(rows), rows: candidates[0].rows() };
            knots::pivoted(&states.collect::<Vec<_>>(), &self.pool, goal, &mut rng).ok_or_else(no_start)?
        };
        let mut model = Model { knots, ..candidates[0].model.clone() };
        if self.context.spec.jitter.is_none() && self.context.spec.knots != Knots::All && !self.interpolates() {
            // Under more jitter than the fit's, the chains would settle in a mode that lacks its finer features.
            let [own, fits] = [rows, self.context.rows].map(|rows| Jitter::for_rows(rows, least_noise_sd(candidates)));
            model.jitter = if own.full < fits.full { own } else { fits };
        }
        candidates.iter_mut().try_for_each(|candidate| candidate.replace_knots(model.clone(), counts))
    }
}
