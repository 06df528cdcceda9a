//! Fits one member: prepares its rows, searches for its model, warms up, draws, and measures.

use std::borrow::Cow;
use std::sync::Arc;

use super::checkpoint::{Checkpoint, Checkpointer, Draws, Reached, Tuned, Warming};
use super::compression::Setup;
use super::device::{Offer, Opened, Opener};
use super::fitted::Fitted;
use super::footprint::{check_memory, rules_out_hidden_layer};
use super::plan::{Plan, sampled_rows};
use super::postprocess::postprocess;
use super::prepare::{Prepared, prepare};
use super::record::{Sampled, Source};
use super::stopping::Stopping;
use super::time_limit;
use crate::data::{Origin, Table};
use crate::density::{Pooled, Target};
use crate::error::{Error, Result};
use crate::options::{Compress, LinearRole, Size, Spec};
use crate::posterior::{Importance, choose_probes};
use crate::progress::{Event, ProgressMeter, Stage};
use crate::sampler::groups::Groups;
use crate::sampler::partners::Partners;
use crate::search::{Choice, Context, Role, SearchSpace, Warm, centred, finish, search_with};
use crate::store::Member;

/// What a member is fitted to.
pub struct View<'a> {
    /// Its rows. An owned table is freed once they are scaled.
    pub table: Cow<'a, Table>,
    /// The table that they are part of, if they are not all.
    pub whole: Option<&'a Table>,
    /// Earlier chains to start from.
    pub warm: Option<Warm>,
}

/// How a member comes by its device.
pub struct Devices {
    pub open: Opener,
    /// What the fit has made of the options, if it has looked at them yet.
    pub offer: Option<Offer>,
}

/// Takes a member from the checkpointer's checkpoint to its end, and returns that checkpoint too. Where the options leave the
/// local component open, the member comes first without it and then with each of its forms.
pub fn fit(
    View { table, whole, warm }: View,
    checkpointer: Checkpointer,
    Devices { open, offer }: Devices,
    observer: &mut (dyn FnMut(Event) + Send),
) -> Result<(Vec<Member>, Checkpoint)> {
    let mut checkpointer = checkpointer;
    let clock = checkpointer.clock;
    let reached = std::mem::take(&mut checkpointer.checkpoint.reached);
    let Checkpoint { spec, scaling, choice, .. } = &checkpointer.checkpoint;
    let chosen = warm.as_ref().map(|warm| &warm.scaling).or(scaling.as_ref());
    let mut prepared = prepare([&table, whole.unwrap_or(&table)], spec, chosen, clock)?;
    if !spec.is_short() && (spec.recipe.is_none() || chosen.is_some()) {
        prepared.announce(&table, spec, observer)?;
    }
    let kept = warm.as_ref().filter(|warm| warm.role != Role::Competes);
    let response = (choice.as_ref().and_then(|choice| choice.response.clone()))
        .or_else(|| kept?.response(&prepared.response, &prepared.responses, spec));
    prepared.begin_linear(response.unwrap_or(prepared.response.clone()), spec)?;
    let rows = table.rows();
    let has_folds = spec.is_short() || checkpointer.checkpoint.stack.is_some();
    let has_blocks = table.blocks.is_some();
    let source = Source {
        rows,
        file: table.origin.as_ref().and_then(Origin::file_name),
        validated_by: whole.unwrap_or(&table).blocks.as_ref().filter(|_| has_folds).map(|blocks| blocks.name.clone()),
        outliers: prepared.outliers.clone(),
    };
    drop(table);
    checkpointer.checkpoint.scaling = (!spec.is_plain()).then(|| prepared.scaling.clone());
    let spec = &within_limits(&prepared, warm.is_none(), &mut checkpointer, observer);
    let (choice, offer) = choose_model(&mut prepared, spec, warm.as_ref(), offer, &mut checkpointer, observer)?;
    prepared.refit_linear(&choice, spec)?;
    prepared.follow(&choice, spec);
    let Prepared { scaling, data, responses, mut linear, .. } = prepared;
    linear.iter_mut().for_each(|(part, unit)| part.unit = *unit / scaling.response.unit);
    let linear = linear.as_ref().map(|(part, _)| part);
    let data = Arc::new(data);

    let resumed_length = checkpointer.checkpoint.length;
    let mut plan = Plan::new(spec, rows, sampled_rows(spec, rows), &choice, resumed_length)?;
    let Opened { device, name, card } = open(spec, offer, &data, &plan, clock, observer)?;
    let rates = card.as_ref().and_then(|card| card.rates).filter(|_| resumed_length.is_none());
    let earned = rates
        .filter(|_| spec.budget.is_none() && !spec.is_short())
        .and_then(|rates| plan.earned_budget(spec, rows, &choice, rates, observer));
    let spec = &spec.with(|own| own.budget = own.budget.or(earned));
    if resumed_length.is_none() {
        plan = Plan::new(spec, rows, time_limit::rows(spec, &plan, rates, clock), &choice, None)?;
    }
    checkpointer.checkpoint.spec = checkpointer.checkpoint.spec.with(|own| own.budget = spec.budget);
    checkpointer.checkpoint.length = Some(plan.length);
    checkpointer.watch(&*device, name, card.as_ref());

    let pooled = Pooled::new(&choice.model.knots, &data).filter(|_| plan.rows == rows);
    let tuning = &spec.tuning;
    let target =
        Target { exact: pooled.as_ref(), tuning, ..Target::of(&choice.model, &*device, &data).subset(plan.rows) };
    let partners = &Partners::new(&data.x);
    let meter = &mut ProgressMeter::new(observer, &*device, plan.stages(spec), clock);
    let estimator = &Importance::new(&data.x, &scaling);
    let mut reached = reached;
    let (tuned, draws, probes, groups, stop) = loop {
        let setup =
            Setup { whole: target.subset(plan.rows), data: &data, partners, card: card.as_ref(), plan: &plan, clock };
        if let Some((mut tuned, mut draws)) = warm_up(setup, spec, &choice, reached, &mut checkpointer, meter)? {
            let mut plan = plan.clone();
            plan.sweeps = tuned.compressed.as_ref().map(|&(_, sweeps)| sweeps);
            let known = draws.at_probes.first().map(Vec::len);
            let probes = choose_probes(&data.x, known, choice.model.interpolates(), spec.model_seed);
            // Format 1 had no superchains, and does not say what was asked for.
            let groups = match checkpointer.checkpoint.asked {
                Some(_) => Groups::new(plan.length.chains),
                None => Groups::single(plan.length.chains),
            };
            let stopping = Stopping { target: setup.whole, plan: &plan, groups, importance: estimator };
            let setup = Setup { plan: &plan, ..setup };
            if let Some(stop) = tuned.sample(setup, &stopping, &mut draws, &probes, &mut checkpointer, meter)? {
                break (tuned, draws, probes, groups, stop);
            }
        }
        // The compressed likelihood has failed the chains, so they start again without it, on as many rows as there is time for.
        let spec = &spec.with(|own| own.compress = Compress::No);
        let whole = Plan::new(spec, rows, plan.rows, &choice, None)?;
        let seen = time_limit::rows(spec, &whole, card.as_ref().and_then(|card| card.rates), clock);
        (plan, reached) = (Plan::new(spec, rows, seen, &choice, None)?, Reached::Start);
        checkpointer.checkpoint.length = Some(plan.length);
        meter.plan_again(plan.stages(spec));
    };
    let target = target.subset(plan.rows);

    meter.begin(Stage::Importance, 0, 0.0);
    let kept_local = warm.and_then(|warm| warm.local(scaling.response.unit));
    let chains = plan.length.chains;
    let (data, scaling) = (&data, &scaling);
    let fitted = Fitted {
        target,
        spec,
        rows,
        data,
        scaling,
        kept_local: kept_local.as_ref(),
        linear,
        states: &draws.states,
        chains,
        clock,
        has_folds,
        has_blocks,
    };
    let variants = postprocess(&fitted, estimator, &responses)?;
    // Only one posterior goes on from its tuned chains, which are larger than a short member's draws.
    let last = || Reached::Sampling(tuned.snapshot(target), Draws { seconds: draws.seconds, ..Draws::default() });
    let checkpoint = checkpointer.into_last(if spec.is_short() { Reached::Start } else { last() });
    let sampled = Sampled {
        spec,
        checkpoint: &checkpoint,
        choice: &choice,
        plan: &plan,
        tuned: &tuned,
        draws: &draws,
        stop,
        groups,
        card: card.as_ref(),
        scaling,
        linear,
        probes: &probes,
        source: &source,
    };
    Ok((variants.into_iter().map(|variant| sampled.member(variant)).collect(), checkpoint))
}

/// Takes the chains from the stage that they have `reached` to the end of warm-up. `None` if the compressed likelihood fails them.
fn warm_up(
    setup: Setup,
    spec: &Spec,
    choice: &Choice,
    reached: Reached,
    checkpointer: &mut Checkpointer,
    meter: &mut ProgressMeter,
) -> Result<Option<(Tuned, Draws)>> {
    let Setup { whole: target, data, card, plan, .. } = setup;
    let warming = match reached {
        Reached::Start => {
            checkpointer.save(Reached::default)?;
            Warming::new(target, data, plan, choice)?
        }
        Reached::Warmup(warming) => warming.restore(target, data, card)?,
        Reached::Sampling(tuned, draws) => return Ok(Some((tuned.restore(target)?, draws))),
    };
    match warming.finish(setup, checkpointer, meter) {
        Err(Error::Numerical(_)) if plan.length.coreset.is_some() && spec.compress == Compress::Auto => {
            meter.note("the compressed likelihood cannot be fitted here; warm-up starts again without it".into());
            Ok(None)
        }
        tuned => Ok(tuned?.map(|tuned| (tuned, Draws::default()))),
    }
}

/// The checkpoint's spec, with a simpler model where the time limit or the memory rule out the search of one that `is_new`.
fn within_limits(
    prepared: &Prepared,
    is_new: bool,
    checkpointer: &mut Checkpointer,
    observer: &mut dyn FnMut(Event),
) -> Spec {
    let Checkpoint { spec, choice, simplified, .. } = &mut checkpointer.checkpoint;
    let data = &prepared.data;
    if choice.is_none() && is_new {
        *simplified = time_limit::rules_out_search(spec, data, checkpointer.clock);
    }
    let limited = |spec: &Spec| if *simplified { spec.simplified() } else { spec.clone() };
    let own = limited(spec);
    let chains = own.chains.unwrap_or(own.tuning.length.chains);
    if own.depth == Size::Auto && choice.is_none() && rules_out_hidden_layer(&own, data.y.len(), chains, data.x.dim()) {
        observer(Event::Note("there is too little memory for a hidden layer, so the fit has none".into()));
        *spec = spec.with(|own| own.depth = Size::Fixed(0));
    }
    limited(spec)
}

/// Searches for the model, unless the checkpoint has it. First it refuses a fit that the memory or the GPU rule out.
fn choose_model(
    prepared: &mut Prepared,
    spec: &Spec,
    warm: Option<&Warm>,
    offer: Option<Offer>,
    checkpointer: &mut Checkpointer,
    observer: &mut dyn FnMut(Event),
) -> Result<(Choice, Offer)> {
    let Prepared { scaling, data, .. } = &*prepared;
    let tuning = &spec.tuning;
    let chains = spec.chains.unwrap_or(tuning.length.chains);
    let space = SearchSpace::new(spec, scaling, data, prepared.likelihood)?;
    // The search may choose depth 0, so the memory for a hidden layer is checked only after it.
    let certain = if spec.depth == Size::Auto { &space.shapes[..1] } else { &space.shapes };
    check_memory(spec, data.y.len(), chains, certain, spec.draws.unwrap_or(tuning.length.min_draws))?;
    let offer = offer.map_or_else(|| Offer::new(spec, checkpointer.clock, observer), Ok)?;
    if let Some(choice) = &checkpointer.checkpoint.choice {
        choice.response.clone().into_iter().for_each(|response| prepared.adopt(response));
        return Ok((choice.clone(), offer));
    }
    checkpointer.save(Reached::default)?;
    let card = offer.card().filter(|_| spec.gpu_search);
    let rows = sampled_rows(spec, data.y.len());
    let context = Context { spec, space: &space, rows, card, clock: checkpointer.clock };
    if space.model.interpolates() {
        prepared.adopt(centred(context, data, &prepared.responses, prepared.response.clone()));
    }
    let response = |warm: &Warm| match space.model.interpolates() {
        true => Some(prepared.response.clone()),
        false => warm.response(&prepared.response, &prepared.responses, spec),
    };
    let kept = warm.filter(|warm| warm.role != Role::Competes).and_then(|warm| Some((response(warm)?, warm)));
    let mut choice = if spec.linear_role() == LinearRole::Alone {
        Choice::constant(spec, &space, &prepared.data, prepared.response.clone())
    } else if let Some((response, warm)) = kept {
        prepared.adopt(response.clone());
        warm.carry_on(context, &prepared.data, response, prepared.likelihood, observer)?
    } else {
        let rival = warm.filter(|warm| warm.role == Role::Competes);
        let (response, found) =
            search_with(context, &prepared.data, &prepared.responses, &prepared.response, rival, observer)?;
        prepared.adopt(response.clone());
        finish(context, &prepared.data, response, found, observer)?
    };
    choice.cut_short |= checkpointer.checkpoint.simplified;
    choice.provisional |= checkpointer.checkpoint.simplified;
    checkpointer.checkpoint.choice = Some(choice.clone());
    Ok((choice, offer))
}
