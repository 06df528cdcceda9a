//! A whole fit: from a table to a run.

mod budget;
mod checkpoint;
mod device;
mod durable;
mod event;
mod findings;
mod keeper;
mod plan;
mod prepare;
mod sampling;
mod scout;
mod search;
mod shortlist;
mod tuning;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use durable::{Resume, RunFolder};
pub use event::{Event, Progress, Stage};

use crate::data::{RESPONSE_REACH, Table};
use crate::error::Result;
use crate::options::Options;
use crate::posterior::{Probes, thinned};
use crate::store::{Folder, Record, Run, Stop};
use crate::target::{Pooled, Target};
use crate::threads;
use budget::Clock;
use checkpoint::{Checkpoint, Reached};
use device::{Offer, Opened};
use event::Meter;
use findings::Findings;
use keeper::Keeper;
use plan::Plan;
use prepare::{Prepared, prepare};
use sampling::Draws;
use tuning::{RUNG_WORK, Warming};

/// Importance and cross-validation use about this many draws, evenly spaced; the second if time is up.
const MEASURED_DRAWS: (usize, usize) = (400, 100);

/// Samples the posterior for `table`. `observer` hears of the fit's progress.
///
/// The same table, options and device give the same draws, unless a time limit shortens the fit.
pub fn fit(table: &Table, options: &Options, mut observer: impl FnMut(Event) + Send) -> Result<Run> {
    options.check()?;
    let checkpoint = Checkpoint::new(table, options)?;
    threads::with(options.threads, || run(table, checkpoint, None, device::open, &mut observer))
}

/// Takes a fit from its checkpoint to its end. With a `folder` it writes further checkpoints there.
fn run(
    table: &Table,
    mut checkpoint: Checkpoint,
    folder: Option<&Folder>,
    open: device::Opener,
    observer: &mut (dyn FnMut(Event) + Send),
) -> Result<Run> {
    let (now, taken) =
        (Instant::now(), Duration::try_from_secs_f64(checkpoint.seconds - checkpoint.limit_from).unwrap_or_default());
    let (reached, mut options) = (std::mem::take(&mut checkpoint.reached), checkpoint.options.clone());
    let (stop, limit) = (options.stop.clone(), options.max_time);
    let clock = Clock { began: now.checked_sub(taken).unwrap_or(now), limit, stop: stop.as_deref() };
    let mut keeper = Keeper::new(checkpoint, clock, folder);

    let Prepared { mut scaling, mut data, places } = prepare(table, &mut options, observer)?;
    let mut plan = Plan::new(&options, table, &scaling, &data)?;
    let offer = Offer::new(&options, observer)?;
    let choice = match keeper.checkpoint.choice.clone() {
        Some(choice) => choice,
        None => {
            keeper.save(Reached::default)?;
            search::search(&options, &plan, &data, offer.required().filter(|_| options.gpu_search), clock, observer)?
        }
    };
    let settled = keeper.checkpoint.length;
    keeper.checkpoint.length = Some(plan.adopt(&options, &choice, settled)?);
    keeper.checkpoint.choice = Some(choice.clone());
    let factor = choice.reach / options.reach.unwrap_or(RESPONSE_REACH);
    data.y.iter_mut().for_each(|y| *y *= factor);
    scaling.response.unit /= factor;

    let (data, model) = (Arc::new(data), &choice.model);
    let Opened { device, name, card } = open(&options, offer, &data, &plan, observer)?;
    if let (None, None, Some(rates)) = (settled, options.budget, card.as_ref().and_then(|card| card.rates)) {
        keeper.checkpoint.length = Some(plan.afford(&mut options, &choice, rates, observer)?);
        keeper.checkpoint.options.budget = options.budget;
    }
    keeper.follow(&*device, name, card.as_ref());
    let (pooled, mut meter) = (Pooled::new(&model.knots, &data), Meter::new(observer, &*device, stages(&plan)));
    let target = Target { exact: pooled.as_ref(), ..Target::new(model, &*device, plan.rows) };
    let (mut tuned, mut draws) = match reached {
        Reached::Sampling(tuned, draws) => (tuned.wake(target)?, draws),
        Reached::Warmup(warming) => {
            (tuning::tune(target, warming.wake(target, &data)?, &plan, &mut keeper, &mut meter)?, Draws::default())
        }
        Reached::Start => {
            keeper.save(Reached::default)?;
            let warming = Warming::new(target, &data, &plan, &choice)?;
            (tuning::tune(target, warming, &plan, &mut keeper, &mut meter)?, Draws::default())
        }
    };
    let probes = Probes::choose(&data.x, options.model_seed);
    let stop = sampling::sample(target, &mut tuned, &mut draws, &plan, &probes, &mut keeper, &mut meter)?;
    let Draws { states, at_probes, stats, seconds } = draws;

    meter.begin(Stage::Importance);
    let count = if stop == Stop::Time { MEASURED_DRAWS.1 } else { MEASURED_DRAWS.0 };
    let importance_draws = thinned(states.len(), plan.chains, count);
    let draws: Vec<_> = importance_draws.iter().map(|&draw| (draw, &states[draw])).collect();
    let Findings { importance, structures, validation, excerpt } =
        findings::find(target, &data, &scaling, &places, &draws, options.seed)?;

    let chains = keeper.encode(Reached::Sampling(tuned.park(target), Draws { seconds, ..Draws::default() }))?;
    let record = Record {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        seed: options.seed,
        merged_seeds: Vec::new(),
        fingerprint: Some(keeper.checkpoint.fingerprint),
        device: keeper.checkpoint.devices.join(", then "),
        arithmetic: card.map(|card| card.arithmetic.to_string()),
        budget: options.budget,
        flags: plan.flags(&options, choice.reach),
        rows: plan.rows,
        chains: plan.chains,
        warmup: tuned.iterations,
        seconds: keeper.seconds(),
        sampling_seconds: seconds,
        tallies: tuned.mixture.tallies,
        scaling,
        model: model.clone(),
        probe_rows: probes.0.rows(probes.0.count()),
        importance_draws,
        depths: tuned.depths,
        stopped: Some(stop),
        warmup_cut: choice.hurried || tuned.iterations < plan.warmup,
        restarts: tuned.restarts,
        structures,
        validation: Some(validation),
    };
    Ok(Run { record, states, probes: at_probes, importance, stats, excerpt, chains: Some(chains), outdated: false })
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

/// A finished run's rows, read again, and its tuned chains.
#[cfg(test)]
pub fn reopened(run: &Run) -> Result<(crate::data::Rows, crate::sampler::ParkedMixture)> {
    let Checkpoint { origin: Some(origin), reached: Reached::Sampling(tuned, _), .. } = Checkpoint::of(run, "the run")?
    else {
        crate::error::refuse!("the run is not a finished fit of a file")
    };
    let order: Vec<usize> = (0..run.record.rows).collect();
    Ok((run.record.scaling.rows(&origin.read(None)?, &order), tuned.mixture))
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
            let device = Box::new(Fallback::new(Watched::new(gpu, fuse), Routed::cpu(data)));
            Ok(Opened { device, name: "GPU".into(), card: None })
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
        let whole = run(&table, Checkpoint::new(&table, &options).unwrap(), None, open, &mut |_| {}).unwrap();

        let mut warnings = Vec::new();
        let mut observer = |event| match event {
            Event::Progress(Progress { stage: Stage::Sampling, iteration: 3, .. }) => {
                FUSE.store(PASSES.load(Ordering::Relaxed) + 5, Ordering::Relaxed);
            }
            Event::Warning(warning) => warnings.push(warning),
            _ => {}
        };
        let broken = run(&table, Checkpoint::new(&table, &options).unwrap(), None, open, &mut observer).unwrap();
        assert!(matches!(&warnings[..], [warning] if warning.contains("on the CPU")), "{warnings:?}");
        assert_eq!((broken.record.device.as_str(), broken.states.len()), ("GPU, then cpu", 16));
        assert!(broken.states[..6] == whole.states[..6] && broken.states[14..] != broken.states[4..6]);
        assert!(broken.record.tallies.iter().all(|tally| tally.trajectories == 8 && tally.failed == 0));
    }
}
