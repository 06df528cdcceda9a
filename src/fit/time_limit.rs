//! Fits a model and its rows into a time limit beforehand, where cutting the stages short would leave nothing usable.
//!
//! Without time for the search, the fit takes a quick fit's model and chains. Without time for enough iterations on all
//! the rows, it takes a random part of them. Later stages each have a share of the time: warm-up leaves iterations out,
//! the last coreset gets fewer anchors, importance and cross-validation take fewer draws, and the local component fewer
//! rows. A fit always reads and screens the table, makes one iteration on each subset, and keeps a few draws, so it can
//! overrun. A limit that never binds changes nothing.

use super::plan::{Plan, TIMED_ITERATIONS};
use super::work::{ONE_CORE, likely_iteration_work, search_work};
use crate::clock::{Clock, Deadline};
use crate::compute::gpu::Rates;
use crate::data::Rows;
use crate::density::likely_precision;
use crate::options::{Effort, Knots, Spec};

/// On less than this share of the rows, the effort's model predicts worse than a quick one does on more of them.
const LEAST_SHARE: f64 = 0.25;
/// A compressed fit costs about as much as one of this many rows without compression.
const COMPRESSED_ROWS: usize = 40_000;

pub fn cpu_rate() -> f64 {
    ONE_CORE * rayon::current_num_threads() as f64
}

/// Whether the effort's own search would not fit into the time, or its model would then see too few of the rows.
pub fn rules_out_search(spec: &Spec, data: &Rows, clock: Clock) -> bool {
    let search = &spec.tuning.search;
    let (table, inputs) = (data.y.len(), data.x.dim());
    let rate = cpu_rate().min(ONE_CORE * search.deep_chains as f64);
    let [searching, all] = [Deadline::Search, Deadline::Draws].map(|deadline| clock.seconds_until(deadline));
    let rows = ((LEAST_SHARE * table as f64) as usize).min(COMPRESSED_ROWS);
    let sampling = TIMED_ITERATIONS * likely_iteration_work(spec, table, rows, inputs) / cpu_rate();
    let is_tight = search_work(spec, table, inputs) / rate > searching || searching + sampling > all;
    spec.effort != Effort::Quick && !spec.is_short() && is_tight
}

/// The rows of a plan that there is time for, on the CPU or on a GPU of these `rates`.
pub fn rows(spec: &Spec, plan: &Plan, rates: Option<Rates>, clock: Clock) -> usize {
    let precise = likely_precision(plan.rows, plan.noise_sd).exceeds_f32();
    let rate = rates.map_or(cpu_rate(), |rates| if precise { rates.wide } else { rates.single });
    if spec.knots == Knots::All { plan.rows } else { plan.affordable_rows(rate * clock.seconds_until(Deadline::Draws)) }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::data::Points;

    #[test]
    fn a_minute_is_time_for_the_full_search_on_a_small_table_but_not_on_a_large_one() {
        let simplified = |rows: usize, seconds: Option<u64>| {
            let data = Rows::new(Points::zeros(rows, 8), vec![0.0; rows]);
            let clock = Clock { began: Instant::now(), limit: seconds.map(Duration::from_secs), stop: None };
            let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
            pool.install(|| rules_out_search(&Spec::default(), &data, clock))
        };
        let cases = [(2000, Some(60)), (200_000, Some(60)), (200_000, Some(900)), (200_000, None)];
        assert_eq!(cases.map(|(rows, seconds)| simplified(rows, seconds)), [false, true, false, false]);
    }
}
