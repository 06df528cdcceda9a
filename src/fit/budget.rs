//! How much work and time a fit may take.
//!
//! Work is counted, not timed, so that a seed gives the same run on any machine. Only `--max-time` reads a clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::compute::gpu::Rates;
use crate::model::Shape;
use crate::target::likely_precision;

/// The work that warm-up and the draws get on 1,000 rows, which two cores do in about two minutes; and the power of the
/// rows that it grows with.
const WORK: (f64, f64) = (1.3e13, 0.4);
/// The work that eight cores do in a second, by the same measure.
const EIGHT_CORES: f64 = 4.0 * WORK.0 / 120.0;
const MOST_EARNED: usize = 16;
/// About the gradients of one chain's iteration, with its other moves and accept steps counted as gradients too.
pub const ITERATION: f64 = 29.0;
/// What those add to the gradients that are tallied.
pub const BESIDES: f64 = 5.0;
/// Inputs past this many are mostly frozen. Only the accept steps see those, so they count for this share.
const FROZEN: (f64, f64) = (64.0, 0.25);

pub fn allowed_work(rows: usize) -> f64 {
    WORK.0 * (rows as f64 / 1000.0).powf(WORK.1)
}

/// The work of one gradient, in float32 operations of a pass over the rows.
pub fn gradient_work(shape: &Shape, rows: usize, noise_sd: f64) -> f64 {
    let (factors, passes) = gradient_parts(shape, rows);
    factors + passes * if likely_precision(rows, noise_sd).is_wide() { 2.0 } else { 1.0 }
}

/// The budget that a card earns: the power of two by which it should beat eight cores, which keep the Cholesky work.
/// It rests on the card's remembered rates and on no new timing, so the same command gets the same budget again.
pub fn earned_budget(shape: &Shape, rows: usize, noise_sd: f64, rates: Rates) -> usize {
    let (factors, passes) = gradient_parts(shape, rows);
    let rate = if likely_precision(rows, noise_sd).is_wide() { rates.wide } else { rates.single };
    let speedup = gradient_work(shape, rows, noise_sd) / (factors + passes * EIGHT_CORES / rate);
    1 << (speedup as usize).clamp(1, MOST_EARNED).ilog2()
}

/// A gradient's Cholesky work, which counts for more than its operations, the more so the smaller the matrices; and the
/// operations of its passes.
fn gradient_parts(shape: &Shape, rows: usize) -> (f64, f64) {
    let (mut row, mut factors) = (4.0 * (shape.last_knots as f64).powi(2), 0.0);
    for slot in shape.slots() {
        let (m, d) = (slot.whitened.len() as f64, slot.bandwidths.len() as f64);
        row += m * (7.0 * d.min(FROZEN.0 + FROZEN.1 * (d - FROZEN.0)) + 18.0);
        factors += m * m * (16.0 * m + 2000.0);
    }
    (factors, row * rows as f64)
}

/// The shares of `--max-time` by which the stages should end.
#[derive(Clone, Copy)]
pub enum Due {
    /// The pilot, and a shallow scout that has rivals.
    Shallow = 12,
    Search = 30,
    Warmup = 55,
    Ladder = 70,
    Draws = 90,
}

#[derive(Clone, Copy)]
pub struct Clock<'a> {
    pub began: Instant,
    pub limit: Option<Duration>,
    pub stop: Option<&'a AtomicBool>,
}

impl Clock<'_> {
    pub fn stopped(self) -> bool {
        self.stop.is_some_and(|stop| stop.load(Ordering::Relaxed))
    }

    pub fn deadline(self, due: Due) -> Option<Instant> {
        self.began.checked_add(self.limit? / 100 * due as u32)
    }

    pub fn past(self, due: Due) -> bool {
        self.deadline(due).is_some_and(|deadline| Instant::now() >= deadline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::shape;

    #[test]
    fn a_card_earns_a_budget_only_where_the_passes_are_most_of_the_work() {
        let earned = |rows: usize, noise_sd: f64, single: f64, wide: f64| {
            earned_budget(&shape(20, &[4], 48, 96), rows, noise_sd, Rates { single, wide })
        };
        assert_eq!([200, 1_000_000].map(|rows| earned(rows, 0.02, 1e14, 1e14)), [1, 16]);
        assert_eq!([0.9, 0.02].map(|noise_sd| earned(1_000_000, noise_sd, 5.0 * EIGHT_CORES, 1e9)), [4, 1]);
    }
}
