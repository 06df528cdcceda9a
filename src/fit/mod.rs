//! A whole fit: from a table to a run.

mod budget;
mod checkpoint;
mod compression;
mod device;
mod footprint;
mod local;
mod noise_free;
mod outliers;
mod plan;
mod postprocess;
mod prepare;
mod resume;
mod sampling;
mod stopping;
mod time_limit;
mod update;
mod warmup;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use resume::{Resume, RunFolder};
pub use update::Update;

use crate::data::{Origin, Table};
use crate::density::{Pooled, Target};
use crate::error::{Error, Result};
use crate::model::Span;
use crate::options::{Compress, Effort, Local, Noise, Options, Size};
use crate::posterior::{Importance, check_groups, choose_probes, measure_effects};
use crate::progress::{Clock, Deadline, Event, ProgressMeter, Stage};
use crate::sampler::groups::Groups;
use crate::sampler::partners::Partners;
use crate::search::{Choice, Context, SearchSpace, Warm, centred, choose_response, finish};
use crate::store::{Effects, Folder, Record, Run, Stop};
use crate::threads::with_threads;
use checkpoint::{Checkpoint, Checkpointer, Draws, Reached, Warming};
use compression::Setup;
use device::{Offer, Opened};
use footprint::{check_memory, rules_out_hidden_layer};
use plan::{Plan, sampled_rows};
use postprocess::{Fitted, Postprocessed, postprocess};
use prepare::{Prepared, prepare};
use stopping::Stopping;

/// Samples the posterior for `table`. `observer` hears of the fit's progress.
///
/// The same table, options and device give the same draws, unless a time limit shortens the fit.
pub fn fit(table: &Table, options: &Options, mut observer: impl FnMut(Event) + Send) -> Result<Run> {
    start(Cow::Borrowed(table), options, &mut observer)
}

/// The same, but an owned table is freed as soon as it can be.
pub(crate) fn start(table: Cow<Table>, options: &Options, observer: &mut (dyn FnMut(Event) + Send)) -> Result<Run> {
    options.validate()?;
    let checkpoint = Checkpoint::new(&table, options)?;
    with_threads(footprint::threads(&table, options), || run(table, checkpoint, None, device::open, observer))
}

/// Takes a fit from its checkpoint to its end. With a `folder` it writes further checkpoints there. An owned
/// table is freed once its rows are scaled.
fn run(
    table: Cow<Table>,
    mut checkpoint: Checkpoint,
    folder: Option<&Folder>,
    open: device::Opener,
    observer: &mut (dyn FnMut(Event) + Send),
) -> Result<Run> {
    let mut options = checkpoint.options.clone();
    let mut reached = std::mem::take(&mut checkpoint.reached);
    let taken = Duration::try_from_secs_f64(checkpoint.seconds - checkpoint.limit_from).unwrap_or_default();
    let stop = options.stop.clone();
    let began = Instant::now().checked_sub(taken).unwrap_or_else(Instant::now);
    let mut checkpointer =
        Checkpointer::new(checkpoint, Clock { began, limit: options.max_time, stop: stop.as_deref() }, folder);

    let clock = checkpointer.clock;
    check_groups(&options.groups, &table.variables)?;
    let file = table.origin.as_ref().and_then(Origin::file_name);
    let mut warm = None;
    if checkpointer.checkpoint.choice.is_none() {
        warm = update::warm_start(&table, &mut options, observer)?;
        if warm.is_none() && noise_free::is_noticed(&table, &options) {
            observer(Event::Note(
                "the response shows no noise, so the fit interpolates it; --noise constant allows for some".into(),
            ));
            options.noise = Noise::Known(0.0);
        }
        checkpointer.checkpoint.options = options.clone();
    }
    noise_free::settle(&table, &mut options, observer)?;
    let chosen = warm.as_ref().map(|warm| &warm.scaling).or(checkpointer.checkpoint.scaling.as_ref());
    let mut prepared = prepare(&table, &mut options, chosen, clock, observer)?;
    let rows = table.rows();
    drop(table);
    checkpointer.checkpoint.scaling = (!options.is_plain()).then(|| prepared.scaling.clone());
    let (choice, offer) = choose_model(&mut prepared, &mut options, warm, &mut checkpointer, observer)?;
    prepared.follow(&choice, &options);
    let Prepared { scaling, data, responses, blocks, outliers, .. } = prepared;
    let data = Arc::new(data);

    let resumed_length = checkpointer.checkpoint.length;
    let mut plan = Plan::new(&options, rows, sampled_rows(&options, rows), &choice, resumed_length)?;
    let Opened { device, name, card } = open(&options, offer, &data, &plan, observer)?;
    if resumed_length.is_none() {
        let rates = card.as_ref().and_then(|card| card.rates);
        if let (None, Some(rates)) = (options.budget, rates) {
            plan.raise_budget(&mut options, rows, &choice, rates, observer);
            checkpointer.checkpoint.options.budget = options.budget;
        }
        plan = Plan::new(&options, rows, time_limit::rows(&options, &plan, rates, clock), &choice, None)?;
    }
    checkpointer.checkpoint.length = Some(plan.length);
    checkpointer.watch(&*device, name, card.as_ref());

    let pooled = Pooled::new(&choice.model.knots, &data).filter(|_| plan.rows == rows);
    let tuning = &options.tuning();
    let target =
        Target { exact: pooled.as_ref(), tuning, ..Target::of(&choice.model, &*device, &data).subset(plan.rows) };
    let partners = &Partners::new(&data.x);
    let meter = &mut ProgressMeter::new(observer, &*device, plan.stages(&options), clock);
    let (mut tuned, mut draws) = loop {
        let warming = match std::mem::take(&mut reached) {
            Reached::Start => {
                checkpointer.save(Reached::default)?;
                Warming::new(target, &data, &plan, &choice)?
            }
            Reached::Warmup(warming) => warming.restore(target, &data, card.as_ref())?,
            Reached::Sampling(tuned, draws) => break (tuned.restore(target)?, draws),
        };
        let setup = Setup { whole: target, data: &data, partners, card: card.as_ref(), plan: &plan, clock };
        match warming.finish(setup, &mut checkpointer, meter) {
            Ok(Some(tuned)) => break (tuned, Draws::default()),
            Ok(None) => {}
            Err(Error::Numerical(_)) if plan.length.coreset.is_some() && options.compress == Compress::Auto => {
                meter.note("the compressed likelihood cannot be fitted here; warm-up starts again without it".into());
            }
            Err(error) => return Err(error),
        }
        plan = Plan::new(&Options { compress: Compress::No, ..options.clone() }, rows, plan.rows, &choice, None)?;
        checkpointer.checkpoint.length = Some(plan.length);
        meter.plan_again(plan.stages(&options));
    };
    plan.sweeps = tuned.compressed.as_ref().map(|&(_, sweeps)| sweeps);
    let probes =
        choose_probes(&data.x, draws.at_probes.first().map(Vec::len), choice.model.interpolates(), options.model_seed);
    let estimator = &Importance::new(&data.x, &scaling);
    // Format 1 had no superchains, and does not say what was asked for.
    let groups = match checkpointer.checkpoint.asked {
        Some(_) => Groups::new(plan.length.chains),
        None => Groups::single(plan.length.chains),
    };
    let stopping = Stopping { target, plan: &plan, groups, importance: estimator };
    let setup = Setup { whole: target, data: &data, partners, card: card.as_ref(), plan: &plan, clock };
    let stop = tuned.sample(setup, &stopping, &mut draws, &probes, &mut checkpointer, meter)?;
    let Draws { states, at_probes, stats, seconds } = draws;

    meter.begin(Stage::Importance, 0, 0.0);
    let fitted = Fitted {
        target,
        options: &options,
        rows,
        data: &data,
        scaling: &scaling,
        blocks: blocks.as_ref(),
        states: &states,
        chains: plan.length.chains,
        clock,
    };
    let Postprocessed {
        importance_draws,
        importance,
        structures,
        validation,
        patterns,
        excerpt,
        local,
        outlying_responses,
        hurried,
    } = postprocess(&fitted, estimator, &responses)?;
    options.local = if local.is_some() { Local::Yes } else { Local::No };
    if !hurried {
        // An extension of the run keeps this choice.
        checkpointer.checkpoint.options.local = options.local;
    }
    let (local, training) = local.unzip();
    let chains =
        checkpointer.encode(Reached::Sampling(tuned.snapshot(target), Draws { seconds, ..Draws::default() }))?;
    let depth = Span { low: plan.shapes[0].depth(), high: plan.deepest().depth() };
    let record = Record {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        seed: options.seed,
        merged_seeds: Vec::new(),
        fingerprint: Some(checkpointer.checkpoint.fingerprint),
        device: checkpointer.checkpoint.devices.join(", then "),
        arithmetic: card.map(|card| card.arithmetic.to_string()),
        budget: options.budget,
        flags: options.resolved_flags(&choice.model, &scaling, depth, plan.deepest(), choice.reach),
        effort: Some(options.effort),
        rows,
        subset: plan.length.subset,
        coreset: tuned.compressed.as_ref().map(|(coreset, _)| coreset.rows.y.len()),
        chains: plan.length.chains,
        superchains: groups.list(),
        warmup: tuned.iterations,
        seconds: checkpointer.seconds(),
        sampling_seconds: seconds,
        counts: tuned.mixture.counts,
        scaling,
        model: choice.model.clone(),
        probe_rows: probes.rows(probes.count()),
        importance_draws,
        depths: tuned.depths,
        stopped: Some(if hurried { Stop::Time } else { stop }),
        warmup_cut: choice.cut_short
            || tuned.iterations < plan.length.warmup
            || plan.rows < sampled_rows(&options, rows),
        restarts: tuned.restarts,
        structures,
        validation: Some(validation),
        validated_by: blocks.map(|blocks| blocks.name),
        patterns,
        outliers,
        outlying_responses,
        local,
        table: file,
        effects: Effects::default(),
    };
    let mut run = Run {
        record,
        states,
        probes: at_probes,
        importance,
        stats,
        excerpt,
        training,
        last_checkpoint: Some(chains),
        outdated: false,
        unsaved: checkpointer.unsaved(),
    };
    if !clock.past(Deadline::End) || !options.groups.is_empty() {
        let brief = options.effort == Effort::Quick || options.max_time.is_some();
        run.record.effects = measure_effects(&run, &options.groups, brief)?;
        run.record.seconds = checkpointer.seconds();
    }
    Ok(run)
}

/// Searches for the model, unless the checkpoint has it. First it refuses a fit that the memory or the GPU rule out.
fn choose_model(
    prepared: &mut Prepared,
    options: &mut Options,
    warm: Option<Warm>,
    checkpointer: &mut Checkpointer,
    observer: &mut dyn FnMut(Event),
) -> Result<(Choice, Offer)> {
    let Prepared { scaling, data, .. } = &*prepared;
    let clock = checkpointer.clock;
    let Checkpoint { choice, simplified, .. } = &mut checkpointer.checkpoint;
    if choice.is_none() && warm.is_none() {
        *simplified = time_limit::rules_out_search(options, data, clock);
    }
    let simplified = *simplified;
    if simplified {
        time_limit::simplify(options);
    }
    let tuning = &options.tuning();
    let chains = options.chains.unwrap_or(tuning.length.chains);
    let is_open = options.depth == Size::Auto && checkpointer.checkpoint.choice.is_none();
    if is_open && rules_out_hidden_layer(options, data.y.len(), chains, data.x.dim()) {
        observer(Event::Note("there is too little memory for a hidden layer, so the fit has none".into()));
        options.depth = Size::Fixed(0);
        checkpointer.checkpoint.options.depth = options.depth;
    }
    let space = SearchSpace::new(options, scaling, data, prepared.likelihood)?;
    // The search may choose depth 0, so the memory for a hidden layer is checked only after it.
    let certain = if options.depth == Size::Auto { &space.shapes[..1] } else { &space.shapes };
    check_memory(options, data.y.len(), chains, certain, options.draws.unwrap_or(tuning.length.min_draws))?;
    let offer = Offer::new(options, observer)?;
    if let Some(choice) = &checkpointer.checkpoint.choice {
        choice.response.clone().into_iter().for_each(|response| prepared.adopt(response));
        return Ok((choice.clone(), offer));
    }
    checkpointer.save(Reached::default)?;
    let card = offer.required().filter(|_| options.gpu_search);
    let rows = sampled_rows(options, data.y.len());
    let blocks = prepared.blocks.clone();
    let context = Context {
        options,
        tuning,
        space: &space,
        rows,
        card,
        clock,
        blocks: blocks.as_ref(),
        rival: warm.as_ref().filter(|warm| warm.competes),
    };
    if space.model.interpolates() {
        prepared.adopt(centred(context, data, &prepared.responses, prepared.response.clone()));
    }
    let response = |warm: &Warm| match space.model.interpolates() {
        true => Some(prepared.response.clone()),
        false => warm.response(&prepared.response, &prepared.responses, options),
    };
    let kept = warm.as_ref().filter(|warm| !warm.competes).and_then(|warm| Some((response(warm)?, warm)));
    let mut choice = if let Some((response, warm)) = kept {
        prepared.adopt(response.clone());
        warm.carry_on(context, &prepared.data, response, prepared.likelihood, observer)?
    } else {
        let (response, found) =
            choose_response(context, &prepared.data, &prepared.responses, &prepared.response, observer)?;
        prepared.adopt(response.clone());
        finish(context, &prepared.data, response, found, observer)?
    };
    choice.cut_short |= simplified;
    choice.provisional |= simplified;
    checkpointer.checkpoint.choice = Some(choice.clone());
    Ok((choice, offer))
}

/// A finished run's rows, read again, and its tuned chains.
#[cfg(test)]
pub fn reopened(
    run: &Run,
) -> Result<(crate::data::Rows, crate::sampler::depth_mixture::DepthMixture<crate::sampler::snapshot::ChainSnapshot>)> {
    let Checkpoint { origin: Some(origin), reached: Reached::Sampling(tuned, _), .. } = Checkpoint::of(run, "the run")?
    else {
        crate::error::refuse!("the run is not a finished fit of a file")
    };
    let order: Vec<usize> = (0..run.record.rows).collect();
    Ok((run.record.scaling.rows(&origin.read_again()?, &order), tuned.mixture))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::compute::gpu::testing::breakable;
    use crate::compute::{Fallback, Routed};
    use crate::options::Knots;
    use crate::progress::Progress;
    use crate::testing::{Watched, rng, rows};
    use crate::warning::WarningKind;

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
        let whole =
            run(Cow::Borrowed(&table), Checkpoint::new(&table, &options).unwrap(), None, open, &mut |_| {}).unwrap();

        let mut warnings = Vec::new();
        let mut observer = |event| match event {
            Event::Progress(Progress { stage: Stage::Sampling, iteration: 3, .. }) => {
                FUSE.store(PASSES.load(Ordering::Relaxed) + 5, Ordering::Relaxed);
            }
            Event::Warning(warning) => warnings.push(warning),
            _ => {}
        };
        let broken =
            run(Cow::Borrowed(&table), Checkpoint::new(&table, &options).unwrap(), None, open, &mut observer).unwrap();
        assert!(matches!(&warnings[..], [warning] if warning.to_string().contains("on the CPU")), "{warnings:?}");
        assert_eq!(warnings[0].kind, WarningKind::Device);
        assert_eq!((broken.record.device.as_str(), broken.states.len()), ("GPU, then cpu", 16));
        assert!(broken.states[..6] == whole.states[..6] && broken.states[14..] != broken.states[4..6]);
        assert!(broken.record.counts.iter().all(|counts| counts.trajectories == 8 && counts.failed == 0));
    }
}
