//! Fits a model and its rows into a time limit beforehand, where cutting the stages short would leave nothing usable.

use super::budget::{ONE_CORE, search_work};
use super::plan::Plan;
use crate::compute::gpu::Rates;
use crate::data::Rows;
use crate::density::likely_precision;
use crate::options::tuning::LengthOptions;
use crate::options::{Effort, Knots, Options, Tuning};
use crate::progress::{Clock, Deadline};

pub fn cpu_rate() -> f64 {
    ONE_CORE * rayon::current_num_threads() as f64
}

/// Whether the effort's own search would not fit into the time.
pub fn rules_out_search(options: &Options, data: &Rows, clock: Clock) -> bool {
    let search = &options.tuning().search;
    let rate = cpu_rate().min(ONE_CORE * search.deep_chains as f64);
    let seconds = search_work(options, data.y.len(), data.x.dim()) / rate;
    options.effort != Effort::Quick && seconds > clock.seconds_until(Deadline::Search)
}

/// Takes a quick fit's model, chains and checks. The fit still goes on for as long as its own effort would.
pub fn simplify(options: &mut Options) {
    let quick = Effort::Quick.tuning();
    let LengthOptions { chains, measured_draws, .. } = quick.length;
    options.tuning =
        Some(Tuning { length: LengthOptions { chains, measured_draws, ..options.tuning().length }, ..quick });
}

/// The rows of a plan that there is time for, on the CPU or on a GPU of these `rates`.
pub fn rows(options: &Options, plan: &Plan, rates: Option<Rates>, clock: Clock) -> usize {
    let precise = likely_precision(plan.rows, plan.noise_sd).exceeds_f32();
    let rate = rates.map_or(cpu_rate(), |rates| if precise { rates.wide } else { rates.single });
    if options.knots == Knots::All {
        plan.rows
    } else {
        plan.affordable_rows(rate * clock.seconds_until(Deadline::Draws))
    }
}
