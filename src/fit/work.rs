//! How much work a fit may take.
//!
//! Work is counted, not timed, so that a seed gives the same run on any machine. Only `--max-time` reads a clock.

use crate::compute::gpu::Rates;
use crate::density::likely_precision;
use crate::model::Shape;
use crate::options::{Knots, Spec, Tuning};

/// The most work that a normal fit's warm-up and draws get on 1,000 rows, which two cores do in about two minutes.
const BASE_WORK: f64 = 1.3e13;
/// The power of the rows that it grows with.
const WORK_GROWTH: f64 = 0.4;
/// A compressed fit can converge on far more rows than this, where the passes that correct its moves are most of its work.
/// From there on its work grows with a power that is this much larger.
const CORRECTED_ROWS: f64 = 1e5;
const CORRECTED_GROWTH: f64 = 0.3;
/// The work that a core does in a second, by the same measure.
pub const ONE_CORE: f64 = BASE_WORK / 240.0;
const EIGHT_CORES: f64 = 8.0 * ONE_CORE;
const MAX_GPU_BUDGET: usize = 16;
/// About the work of an iteration besides its trajectory, in gradients. It is in no chain's counts.
pub const UNCOUNTED_GRADIENTS: f64 = 5.0;
/// About the share of the most leapfrog steps that a trajectory takes.
const USUAL_STEPS: f64 = 0.75;
/// A precise forward pass, beside a float32 gradient's work on the kernels; and a precise joint backward pass beside that.
const PRECISE_PASS: f64 = 0.75;
const JOINT_PASSES: f64 = 2.7;
/// Inputs past this many are mostly inactive. Only the accept steps see those, so they count for `INACTIVE_SHARE`.
const LIKELY_ACTIVE: f64 = 64.0;
const INACTIVE_SHARE: f64 = 0.25;

/// The work that warm-up and the draws may take.
pub fn allowed_work(rows: usize, compressed: bool) -> f64 {
    let more = if compressed { (rows as f64 / CORRECTED_ROWS).max(1.0).powf(CORRECTED_GROWTH) } else { 1.0 };
    more * BASE_WORK * (rows as f64 / 1000.0).powf(WORK_GROWTH)
}

/// About the work of one chain's iteration, in gradients, if its trajectory has so many steps at most.
pub fn iteration_gradients(max_steps: f64) -> f64 {
    USUAL_STEPS * max_steps + UNCOUNTED_GRADIENTS
}

/// A shape before the search: a hidden layer of half the greatest width unless the options rule one out, and at `most` so many knots.
pub fn likely_shape(spec: &Spec, rows: usize, inputs: usize, most: [usize; 2]) -> Shape {
    let knots = if let Knots::Fixed(hidden, last) = spec.knots { [hidden, last] } else { most };
    let [hidden_knots, last_knots] = knots.map(|knots| knots.min(rows));
    let widths = vec![spec.tuning.search.max_width / 2; spec.depth.or(1).high.min(1)];
    Shape { inputs, widths, hidden_knots, last_knots }
}

/// About the work of a search's epochs.
pub fn search_work(spec: &Spec, rows: usize, inputs: usize) -> f64 {
    let search = &spec.tuning.search;
    let rows = rows.min(search.first_rows);
    let shape = likely_shape(spec, rows, inputs, search.max_knots);
    let iterations = search.deep_chains * search.epochs * search.windows * spec.search_window();
    iterations as f64 * iteration_gradients(search.wide_max_steps) * gradient_work(&shape, rows, 1.0)
}

/// About the work of an iteration of all the chains on so many of a `table`'s rows, before the search.
pub fn likely_iteration_work(spec: &Spec, table: usize, rows: usize, inputs: usize) -> f64 {
    let Tuning { search, moves, length, .. } = spec.tuning;
    let shape = likely_shape(spec, table, inputs, search.most_knots(table));
    let chains = spec.chains.unwrap_or(length.chains);
    chains as f64 * iteration_gradients(moves.max_steps) * gradient_work(&shape, rows, 1.0)
}

/// The work of one gradient, in float32 operations of a pass over the rows.
pub fn gradient_work(shape: &Shape, rows: usize, noise_sd: f64) -> f64 {
    let (factors, passes) = gradient_parts(shape, rows);
    factors + passes * if likely_precision(rows, noise_sd).exceeds_f32() { 2.0 } else { 1.0 }
}

/// The work of a precise forward pass.
pub fn precise_pass_work(shape: &Shape, rows: usize) -> f64 {
    PRECISE_PASS * (gradient_parts(shape, rows).1 - 4.0 * (shape.last_knots as f64).powi(2) * rows as f64)
}

/// The number of whitened values.
pub fn all_knots(shape: &Shape) -> usize {
    shape.slots().map(|slot| slot.whitened.len()).sum()
}

/// The work of picking a coreset's rows among so many.
pub fn herding_work(shape: &Shape, rows: usize) -> f64 {
    2.0 * JOINT_PASSES * precise_pass_work(shape, rows) + 6.0 * (all_knots(shape) as f64).powi(2) * rows as f64
}

/// The work that one anchor adds to fitting the responses of a `coreset` for so many rows.
pub fn anchor_work(shape: &Shape, rows: usize, coreset: usize) -> f64 {
    JOINT_PASSES * precise_pass_work(shape, rows) + (coreset as f64).powi(2) * all_knots(shape) as f64
}

/// The automatic budget for a GPU: the power of two by which it should beat eight cores, which keep the Cholesky work.
/// It rests on the card's remembered rates and on no new timing, so the same command gets the same budget again.
pub fn gpu_budget(shape: &Shape, rows: usize, noise_sd: f64, rates: Rates) -> usize {
    let (factors, passes) = gradient_parts(shape, rows);
    let rate = if likely_precision(rows, noise_sd).exceeds_f32() { rates.wide } else { rates.single };
    let speedup = gradient_work(shape, rows, noise_sd) / (factors + passes * EIGHT_CORES / rate);
    1 << (speedup as usize).clamp(1, MAX_GPU_BUDGET).ilog2()
}

/// A gradient's Cholesky work, which counts for more than its operations, the more so the smaller the matrices; and the
/// operations of its passes.
fn gradient_parts(shape: &Shape, rows: usize) -> (f64, f64) {
    let mut row = 4.0 * (shape.last_knots as f64).powi(2);
    let mut factors = 0.0;
    for slot in shape.slots() {
        let m = slot.whitened.len() as f64;
        let d = slot.bandwidths.len() as f64;
        row += m * (7.0 * d.min(LIKELY_ACTIVE + INACTIVE_SHARE * (d - LIKELY_ACTIVE)) + 18.0);
        factors += m * m * (16.0 * m + 2000.0);
    }
    (factors, row * rows as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::shape;

    #[test]
    fn a_card_earns_a_budget_only_where_the_passes_are_most_of_the_work() {
        let earned = |rows: usize, noise_sd: f64, single: f64, wide: f64| {
            gpu_budget(&shape(20, &[4], 48, 96), rows, noise_sd, Rates { single, wide })
        };
        assert_eq!([200, 1_000_000].map(|rows| earned(rows, 0.02, 1e14, 1e14)), [1, 16]);
        assert_eq!([0.9, 0.02].map(|noise_sd| earned(1_000_000, noise_sd, 5.0 * EIGHT_CORES, 1e9)), [4, 1]);
    }
}
