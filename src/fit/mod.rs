//! A whole fit: from a table to a run.

mod budget;
mod device;
mod event;
mod findings;
mod plan;
mod sampling;
mod scout;
mod search;
mod shortlist;
mod tuning;

use std::sync::Arc;
use std::time::Instant;

use rand::seq::SliceRandom;

pub use event::{Event, Progress, Stage};

use crate::data::{RESPONSE_REACH, Rows, Scaling, Table};
use crate::error::{Result, refuse};
use crate::options::{Options, Scale};
use crate::posterior::{Probes, thinned};
use crate::random::{Purpose, stream};
use crate::store::{Record, Run, Stop};
use crate::target::{Pooled, Target};
use crate::threads;
use budget::Clock;
use event::Meter;
use findings::{CHECKED_ROWS, Findings};
use plan::Plan;
use sampling::Draws;
use tuning::{RUNG_WORK, Tuned};

/// Importance and cross-validation use about this many draws, evenly spaced; the second if time is up.
const MEASURED_DRAWS: (usize, usize) = (400, 100);

/// Samples the posterior for `table`. `observer` hears of the fit's progress.
///
/// The same table, options and device give the same draws, unless a time limit shortens the fit.
pub fn fit(table: &Table, options: &Options, mut observer: impl FnMut(Event) + Send) -> Result<Run> {
    options.check()?;
    threads::with(options.threads, || run(table, options, device::open, &mut observer))
}

fn run(
    table: &Table,
    options: &Options,
    open: device::Opener,
    observer: &mut (dyn FnMut(Event) + Send),
) -> Result<Run> {
    let (clock, seed) = (Clock { began: Instant::now(), limit: options.max_time }, options.seed);
    let (mut scaling, mut data, places) = prepare(table, options, observer)?;
    let (mut plan, adapter) = (Plan::new(options, table, &scaling, &data)?, device::adapter(options)?);
    let choice = search::search(options, &plan, &data, clock, observer)?;
    plan.adopt(options, &choice)?;
    let factor = choice.reach / options.reach.unwrap_or(RESPONSE_REACH);
    data.y.iter_mut().for_each(|y| *y *= factor);
    scaling.response.unit /= factor;

    let (data, model) = (Arc::new(data), &choice.model);
    let (device, mut device_name) = open(options, adapter, &data, &plan, observer)?;
    let (pooled, mut meter) = (Pooled::new(&model.knots, &data), Meter::new(observer, &*device, stages(&plan)));
    let target = Target { exact: pooled.as_ref(), ..Target::new(model, &*device, plan.rows) };
    let Tuned { mut mixture, depths, iterations, restarts } =
        tuning::tune(target, &data, &plan, &choice, clock, &mut meter)?;

    let (sampling_began, probes) = (Instant::now(), Probes::choose(&data.x, seed));
    let Draws { states, at_probes, stop } = sampling::sample(target, &mut mixture, &plan, &probes, clock, &mut meter)?;
    let sampling_seconds = sampling_began.elapsed().as_secs_f64();

    meter.begin(Stage::Importance);
    let count = if stop == Stop::Time { MEASURED_DRAWS.1 } else { MEASURED_DRAWS.0 };
    let importance_draws = thinned(states.len(), plan.chains, count);
    let draws: Vec<_> = importance_draws.iter().map(|&draw| (draw, &states[draw])).collect();
    let Findings { importance, structures, validation } =
        findings::find(target, &data, &scaling, &places, &draws, seed)?;

    if device.failure().is_some() {
        device_name += ", then cpu";
    }
    let record = Record {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        seed,
        device: device_name,
        flags: plan.flags(options, choice.reach),
        rows: plan.rows,
        chains: plan.chains,
        warmup: iterations,
        seconds: clock.began.elapsed().as_secs_f64(),
        sampling_seconds,
        tallies: mixture.tallies,
        scaling,
        model: model.clone(),
        probe_rows: probes.0.rows(probes.0.count()),
        importance_draws,
        depths,
        stopped: Some(stop),
        warmup_cut: choice.hurried || iterations < plan.warmup,
        restarts,
        structures,
        validation: Some(validation),
    };
    Ok(Run { record, states, probes: at_probes, importance })
}

/// Scales the rows and shuffles them, so that every prefix is a random subset. Also gives the last rows' places.
fn prepare(table: &Table, options: &Options, observer: &mut dyn FnMut(Event)) -> Result<(Scaling, Rows, Vec<usize>)> {
    let identity = Scaling::identity(table);
    let ranges = identity.clone().onto(options.reach.unwrap_or(RESPONSE_REACH));
    if ranges.response.unit == 0.0 {
        refuse!(
            "the response {:?} is {} in every row, so there is nothing to fit",
            table.target,
            ranges.response.centre
        );
    }
    if !(10.0 * ranges.response.unit).is_finite() {
        refuse!("the response {:?} is too near the largest floating-point number; change its units", table.target);
    }
    let scaling = match options.scale {
        Scale::Auto => ranges,
        Scale::None => identity,
    };
    let mut order: Vec<usize> = (0..table.rows()).collect();
    order.shuffle(&mut stream(options.seed, Purpose::RowOrder, 0));
    let data = scaling.rows(table, &order);
    if options.scale == Scale::None {
        let reach = |values: &[f64]| values.iter().fold(0.0, |reach: f64, value| reach.max(value.abs()));
        let inputs = (0..data.x.dim()).map(|j| (&table.inputs[j], reach(&data.x.column(j))));
        // Noise may carry a response past the clip, but hardly to twice its level.
        match inputs.chain([(&table.target, reach(&data.y))]).max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((name, reach)) if reach > 1e6 => {
                refuse!(
                    "column {name:?} reaches {reach:e}, but --scale none is for data near [-1, 1]; use --scale auto"
                )
            }
            Some((name, reach)) if reach > 2.0 => observer(Event::Warning(format!(
                "column {name:?} reaches {reach}, but the model is for inputs and f within [-1, 1]; try --scale auto"
            ))),
            _ => {}
        }
    }
    Ok((scaling, data, order[order.len().saturating_sub(CHECKED_ROWS)..].to_vec()))
}

/// The expected work of the stages. The ladder's is a guess.
fn stages(plan: &Plan) -> Vec<(Stage, f64)> {
    let rungs = (3 * plan.ladder().longest).max(plan.ladder().rungs / plan.chains);
    let ladder = if plan.shapes.len() > 1 { RUNG_WORK * rungs as f64 } else { 0.0 };
    vec![
        (Stage::Warmup, plan.work(&plan.phases(plan.warmup))),
        (Stage::Depth, ladder * plan.iteration_work(plan.rows)),
        (Stage::Sampling, plan.sampling_work()),
    ]
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::compute::gpu::testing::breakable;
    use crate::compute::{Fallback, Routed};
    use crate::options::Knots;
    use crate::testing::{Watched, rng, rows};

    #[test]
    fn a_gpu_that_is_lost_among_the_draws_costs_a_warning_and_no_draw() {
        static PASSES: AtomicUsize = AtomicUsize::new(0);
        static FUSE: AtomicUsize = AtomicUsize::new(usize::MAX);
        let open: device::Opener = |_, _, data, _, _| {
            let (gpu, lose) = breakable(data);
            let fuse = move |_: &mut _| {
                if PASSES.fetch_add(1, Ordering::Relaxed) == FUSE.load(Ordering::Relaxed) {
                    lose();
                }
            };
            Ok((Box::new(Fallback::new(Watched::new(gpu, fuse), Routed::cpu(data))), "GPU".into()))
        };
        let data = rows(60, 2, &mut rng(0));
        let table = Table::new(&["a", "b"], &data.x.rows(60), "y", &data.y).unwrap();
        let options = Options {
            knots: Knots::Fixed(4, 6),
            chains: Some(2),
            warmup: Some(4),
            draws: Some(8),
            ..Options::default()
        };
        let whole = run(&table, &options, open, &mut |_| {}).unwrap();

        let mut warnings = Vec::new();
        let mut observer = |event| match event {
            Event::Progress(Progress { stage: Stage::Sampling, iteration: 3, .. }) => {
                FUSE.store(PASSES.load(Ordering::Relaxed) + 5, Ordering::Relaxed);
            }
            Event::Warning(warning) => warnings.push(warning),
            _ => {}
        };
        let broken = run(&table, &options, open, &mut observer).unwrap();
        assert!(matches!(&warnings[..], [warning] if warning.contains("on the CPU")), "{warnings:?}");
        assert_eq!((broken.record.device.as_str(), broken.states.len()), ("GPU, then cpu", 16));
        assert!(broken.states[..6] == whole.states[..6] && broken.states[14..] != broken.states[4..6]);
        assert!(broken.record.tallies.iter().all(|tally| tally.trajectories == 8 && tally.failed == 0));
    }
}
