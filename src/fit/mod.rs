//! A whole fit: from a table to a run.

mod device;
mod event;
mod plan;
mod tuning;

use std::sync::Arc;
use std::time::Instant;

use half::f16;
use rand::seq::SliceRandom;
use rayon::prelude::*;

pub use event::{Event, Progress, Stage};

use crate::data::{Rows, Scaling, Table};
use crate::error::{Result, refuse};
use crate::model::{Jitter, Model, State};
use crate::options::{Options, Scale};
use crate::posterior::{Importance, Mixing, Probes, thinned};
use crate::random::{Purpose, stream};
use crate::sampler::{Mixture, Pilot, knots, schedule};
use crate::store::{Record, Run};
use crate::target::{Pooled, Target};
use crate::threads;
use event::{Meter, work};
use plan::Plan;
use tuning::{RUNG_WORK, Tuning};

/// Importance is measured on about this many draws, evenly spaced.
const IMPORTANCE_DRAWS: usize = 400;
/// A fit that runs until it has converged looks every so many iterations.
const CHECK_EVERY: usize = 100;

/// Samples the posterior for `table`. `observer` hears of the fit's progress.
///
/// The same table, options and device give the same draws.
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
    let (began, seed) = (Instant::now(), options.seed);
    let (scaling, data) = prepare(table, options, observer)?;
    let plan = Plan::new(options, table, &scaling, &data)?;
    let (device, mut device_name) = open(options, &data, &plan, observer)?;
    let rows = data.y.len();
    let mut meter = Meter::new(observer, &*device, stages(&plan, rows));

    meter.begin(Stage::Start);
    let pilot = Pilot::fit(&plan.setting.model, &data, seed)?;
    let knots = knots::choose(&data.x, &pilot.knot_weights(), plan.knots());
    let (pooled, mut model) = (Pooled::new(&knots, &data), Model { knots, ..plan.setting.model.clone() });
    let first = model.clone();
    let target = Target { exact: pooled.as_ref(), ..Target::new(&first, &*device, rows) };
    let tuning = Tuning::begin(target, &data, &plan, &pilot, seed, &mut meter)?;
    if let Some(noise_sd) = tuning.noise_sd().filter(|_| options.jitter.is_none()) {
        model.jitter = Jitter::for_rows(rows, noise_sd);
    }
    let target = Target { model: &model, ..target };
    let (mut mixture, depths) = tuning.finish(target, &plan, seed, &mut meter)?;

    meter.begin(Stage::Sampling);
    let (sampling_began, probes) = (Instant::now(), Probes::choose(&data.x, seed));
    let (states, at_probes) = sample(target, &mut mixture, &plan, &probes, &mut meter)?;
    let sampling_seconds = sampling_began.elapsed().as_secs_f64();

    meter.begin(Stage::Importance);
    let importance_draws = thinned(states.len(), plan.chains, IMPORTANCE_DRAWS);
    let estimator = Importance::new(&data.x);
    let measure = |&draw: &usize| {
        let indices = estimator.of(&model, &states[draw], &mut stream(seed, Purpose::Importance, draw))?;
        Ok(indices.into_iter().map(narrowed).collect())
    };
    let importance = importance_draws.par_iter().map(measure).collect::<Result<_>>()?;

    if device.failure().is_some() {
        device_name += ", then cpu";
    }
    let record = Record {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        seed,
        device: device_name,
        flags: plan.flags(options, model.jitter),
        rows,
        chains: plan.chains,
        warmup: plan.warmup,
        seconds: began.elapsed().as_secs_f64(),
        sampling_seconds,
        tallies: mixture.tallies,
        scaling,
        model,
        probe_rows: probes.0.rows(probes.0.count()),
        importance_draws,
        depths,
    };
    Ok(Run { record, states, probes: at_probes, importance })
}

/// A Sobol index as it is stored. One above zero stays so, for a threshold of zero to see.
fn narrowed(index: f64) -> f16 {
    if index > 0.0 { f16::from_f64(index).clamp(f16::MIN_POSITIVE_SUBNORMAL, f16::MAX) } else { f16::ZERO }
}

/// Scales the rows and shuffles them, so that every prefix is a random subset.
fn prepare(table: &Table, options: &Options, observer: &mut dyn FnMut(Event)) -> Result<(Scaling, Arc<Rows>)> {
    let ranges = Scaling::from_ranges(table);
    if ranges.response.unit == 0.0 {
        refuse!(
            "the response {:?} is {} in every row, so there is nothing to fit",
            table.target,
            ranges.response.centre
        );
    }
    if !ranges.response.unit.is_finite() {
        refuse!("the response {:?} is too near the largest floating-point number; change its units", table.target);
    }
    let scaling = match options.scale {
        Scale::Auto => ranges,
        Scale::None => Scaling::identity(table),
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
    Ok((scaling, Arc::new(data)))
}

/// The expected work of the stages. The ladder's is a guess.
fn stages(plan: &Plan, rows: usize) -> Vec<(Stage, f64)> {
    let depths = plan.shapes.len() as f64;
    let warmup: f64 = schedule(rows, plan.knots(), plan.warmup).iter().map(|phase| work(phase.rows)).sum();
    let rungs = (3 * plan.ladder().longest).max(plan.ladder().rungs / plan.chains);
    let ladder = if depths > 1.0 { depths * RUNG_WORK * rungs as f64 } else { 0.0 };
    vec![
        (Stage::Warmup, depths * warmup),
        (Stage::Depth, ladder * work(rows)),
        (Stage::Sampling, plan.draws as f64 * work(rows)),
    ]
}

/// The kept states, and f at the probes for each.
fn sample(
    target: Target,
    mixture: &mut Mixture,
    plan: &Plan,
    probes: &Probes,
    meter: &mut Meter,
) -> Result<(Vec<State>, Vec<Vec<f64>>)> {
    let (mut states, mut at_probes) = (Vec::new(), Vec::new());
    for iteration in 1..=plan.draws {
        let chains = mixture.iterate(target)?;
        at_probes.par_extend(chains.par_iter().map(|chain| chain.factored.compose(0, &probes.0)));
        states.extend(chains.iter().map(|chain| chain.state.clone()));
        meter.iterated(work(target.rows));
        if plan.until_converged && iteration % CHECK_EVERY == 0 && Mixing::of(&at_probes, plan.chains).converged() {
            break;
        }
    }
    Ok((states, at_probes))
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
        let open: device::Opener = |_, data, _, _| {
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
