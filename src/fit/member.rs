//! Fits one member: prepares its rows, searches for its model, warms up, draws, and measures.

use std::borrow::Cow;
use std::sync::Arc;

use super::checkpoint::{Checkpoint, Checkpointer, Draws, Reached, Warming};
use super::compression::Setup;
use super::device::{Offer, Opened, Opener};
use super::footprint::{check_memory, rules_out_hidden_layer};
use super::plan::{Plan, sampled_rows};
use super::postprocess::{Fitted, Postprocessed, postprocess};
use super::prepare::{Prepared, prepare};
use super::stopping::Stopping;
use super::time_limit;
use crate::data::{Origin, Table};
use crate::density::{Pooled, Target};
use crate::error::{Error, Result};
use crate::local::Component;
use crate::model::Span;
use crate::options::{Compress, Local, LocalPart, Options, Recipe, Size};
use crate::posterior::{Importance, choose_probes};
use crate::progress::{Event, ProgressMeter, Stage};
use crate::sampler::groups::Groups;
use crate::sampler::partners::Partners;
use crate::search::{Choice, Context, Role, SearchSpace, Warm, centred, finish, search_with};
use crate::store::{Effects, Member, Record, Stop};

/// What a member is fitted to.
pub struct View<'a> {
    /// Its rows. An owned table is freed once they are scaled.
    pub table: Cow<'a, Table>,
    /// The table that they are part of, if they are not all.
    pub whole: Option<&'a Table>,
    /// Earlier chains to start from.
    pub warm: Option<Warm>,
}

/// Takes a member from the checkpointer's checkpoint to its end, and returns that checkpoint too. Where the options leave the
/// local component open, the member comes first without it and then with each of its forms.
pub fn fit(
    View { table, whole, warm }: View,
    checkpointer: Checkpointer,
    open: Opener,
    observer: &mut (dyn FnMut(Event) + Send),
) -> Result<(Vec<Member>, Checkpoint)> {
    let mut checkpointer = checkpointer;
    let clock = checkpointer.clock;
    let mut reached = std::mem::take(&mut checkpointer.checkpoint.reached);
    let Checkpoint { options, scaling, .. } = &checkpointer.checkpoint;
    let chosen = warm.as_ref().map(|warm| &warm.scaling).or(scaling.as_ref());
    let mut prepared = prepare([&table, whole.unwrap_or(&table)], options, chosen, clock)?;
    if !options.is_short() && (options.recipe.is_none() || chosen.is_some()) {
        prepared.announce(&table, options, observer)?;
    }
    let rows = table.rows();
    let file = table.origin.as_ref().and_then(Origin::file_name);
    let validated_by = whole.unwrap_or(&table).blocks.as_ref().map(|blocks| blocks.name.clone());
    drop(table);
    checkpointer.checkpoint.scaling = (!options.is_plain()).then(|| prepared.scaling.clone());
    let options = &within_limits(&prepared, warm.is_none(), &mut checkpointer, observer);
    let (choice, offer) = choose_model(&mut prepared, options, warm.as_ref(), &mut checkpointer, observer)?;
    prepared.follow(&choice, options);
    let Prepared { scaling, data, responses, outliers, .. } = prepared;
    let data = Arc::new(data);

    let resumed_length = checkpointer.checkpoint.length;
    let mut plan = Plan::new(options, rows, sampled_rows(options, rows), &choice, resumed_length)?;
    let Opened { device, name, card } = open(options, offer, &data, &plan, observer)?;
    let rates = card.as_ref().and_then(|card| card.rates).filter(|_| resumed_length.is_none());
    let earned = rates
        .filter(|_| options.budget.is_none())
        .and_then(|rates| plan.earned_budget(options, rows, &choice, rates, observer));
    let options = &Options { budget: options.budget.or(earned), ..options.clone() };
    if resumed_length.is_none() {
        plan = Plan::new(options, rows, time_limit::rows(options, &plan, rates, clock), &choice, None)?;
    }
    checkpointer.checkpoint.options.budget = options.budget;
    checkpointer.checkpoint.length = Some(plan.length);
    checkpointer.watch(&*device, name, card.as_ref());

    let pooled = Pooled::new(&choice.model.knots, &data).filter(|_| plan.rows == rows);
    let tuning = &options.tuning();
    let target =
        Target { exact: pooled.as_ref(), tuning, ..Target::of(&choice.model, &*device, &data).subset(plan.rows) };
    let partners = &Partners::new(&data.x);
    let meter = &mut ProgressMeter::new(observer, &*device, plan.stages(options), clock);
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
        meter.plan_again(plan.stages(options));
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
    let kept_local = warm.and_then(|warm| warm.local(scaling.response.unit));
    let chains = plan.length.chains;
    let (data, scaling) = (&data, &scaling);
    let fitted = Fitted {
        target,
        options,
        rows,
        data,
        scaling,
        kept_local: kept_local.as_ref(),
        states: &states,
        chains,
        clock,
    };
    let variants = postprocess(&fitted, estimator, &responses)?;
    // Only one posterior goes on from its tuned chains, which are larger than a short member's draws.
    let last = || Reached::Sampling(tuned.snapshot(target), Draws { seconds, ..Draws::default() });
    let checkpoint = checkpointer.into_last(if options.is_short() { Reached::Start } else { last() });
    let depth = Span { low: plan.shapes[0].depth(), high: plan.deepest().depth() };
    let member = |variant: Postprocessed| {
        let (local, training) = variant.local.unzip();
        let form = |local: &Component| if local.is_noise_only() { LocalPart::Noise } else { LocalPart::Whole };
        let part = local.as_ref().map_or(LocalPart::None, form);
        let resolved = Options { local: if local.is_some() { Local::Yes } else { Local::No }, ..options.clone() };
        let record = Record {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            seed: options.seed,
            merged_seeds: Vec::new(),
            fingerprint: Some(checkpoint.fingerprint),
            device: checkpoint.devices.join(", then "),
            arithmetic: card.as_ref().map(|card| card.arithmetic.to_string()),
            budget: options.budget,
            flags: resolved.resolved_flags(&choice.model, scaling, depth, plan.deepest(), choice.reach),
            effort: Some(options.effort),
            rows,
            subset: plan.length.subset,
            coreset: tuned.compressed.as_ref().map(|(coreset, _)| coreset.rows.y.len()),
            chains,
            superchains: groups.list(),
            warmup: tuned.iterations,
            seconds: checkpoint.seconds,
            sampling_seconds: seconds,
            counts: tuned.mixture.counts.clone(),
            scaling: scaling.clone(),
            model: choice.model.clone(),
            probe_rows: probes.rows(probes.count()),
            importance_draws: variant.importance_draws,
            depths: tuned.depths.clone(),
            stopped: Some(if variant.hurried { Stop::Time } else { stop }),
            warmup_cut: choice.cut_short
                || tuned.iterations < plan.length.warmup
                || plan.rows < sampled_rows(options, rows),
            restarts: tuned.restarts,
            structures: variant.structures,
            validation: Some(variant.validation),
            validated_by: validated_by.clone(),
            patterns: variant.patterns,
            outliers: outliers.clone(),
            outlying_responses: variant.outlying_responses,
            recipe: options.recipe.map(|recipe| Recipe { local: Some(part), ..recipe }),
            reach: Some(choice.reach),
            local,
            table: file.clone(),
            effects: Effects::default(),
        };
        let (importance, excerpt) = (variant.importance, variant.excerpt);
        Member {
            record,
            states: states.clone(),
            probes: at_probes.clone(),
            importance,
            stats: stats.clone(),
            excerpt,
            training,
        }
    };
    Ok((variants.into_iter().map(member).collect(), checkpoint))
}

/// The checkpoint's options, with a simpler model where the time limit or the memory rule out the search of one that `is_new`.
fn within_limits(
    prepared: &Prepared,
    is_new: bool,
    checkpointer: &mut Checkpointer,
    observer: &mut dyn FnMut(Event),
) -> Options {
    let Checkpoint { options, choice, simplified, .. } = &mut checkpointer.checkpoint;
    let data = &prepared.data;
    if choice.is_none() && is_new {
        *simplified = time_limit::rules_out_search(options, data, checkpointer.clock);
    }
    let limited = if *simplified { time_limit::simplified(options) } else { options.clone() };
    let chains = limited.chains.unwrap_or(limited.tuning().length.chains);
    if options.depth == Size::Auto
        && choice.is_none()
        && rules_out_hidden_layer(&limited, data.y.len(), chains, data.x.dim())
    {
        observer(Event::Note("there is too little memory for a hidden layer, so the fit has none".into()));
        options.depth = Size::Fixed(0);
    }
    Options { depth: options.depth, ..limited }
}

/// Searches for the model, unless the checkpoint has it. First it refuses a fit that the memory or the GPU rule out.
fn choose_model(
    prepared: &mut Prepared,
    options: &Options,
    warm: Option<&Warm>,
    checkpointer: &mut Checkpointer,
    observer: &mut dyn FnMut(Event),
) -> Result<(Choice, Offer)> {
    let Prepared { scaling, data, .. } = &*prepared;
    let tuning = &options.tuning();
    let chains = options.chains.unwrap_or(tuning.length.chains);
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
    let context = Context {
        options,
        tuning,
        space: &space,
        rows,
        card,
        clock: checkpointer.clock,
        rival: warm.filter(|warm| warm.role == Role::Competes),
    };
    if space.model.interpolates() {
        prepared.adopt(centred(context, data, &prepared.responses, prepared.response.clone()));
    }
    let response = |warm: &Warm| match space.model.interpolates() {
        true => Some(prepared.response.clone()),
        false => warm.response(&prepared.response, &prepared.responses, options),
    };
    let kept = warm.filter(|warm| warm.role != Role::Competes).and_then(|warm| Some((response(warm)?, warm)));
    let mut choice = if let Some((response, warm)) = kept {
        prepared.adopt(response.clone());
        warm.carry_on(context, &prepared.data, response, prepared.likelihood, observer)?
    } else {
        let (response, found) =
            search_with(context, &prepared.data, &prepared.responses, &prepared.response, observer)?;
        prepared.adopt(response.clone());
        finish(context, &prepared.data, response, found, observer)?
    };
    choice.cut_short |= checkpointer.checkpoint.simplified;
    choice.provisional |= checkpointer.checkpoint.simplified;
    checkpointer.checkpoint.choice = Some(choice.clone());
    Ok((choice, offer))
}
