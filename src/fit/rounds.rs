//! Spends a fit's work in rounds, as successive halving does. Each round takes the run so far, fits more members, weighs the
//! recipes again on the held-out rows, and drops those of no weight. docs/ensemble.md lists the rounds.
//!
//! Each member predicts its fold alone, with the local component's noise, and with the whole component; a richer form
//! has to gain clearly. Varying noise is not tried where the error is small beside the response's spread: such an error
//! is mostly a small member's misfit, which a larger member should see. A member that grows, or gains a layer, starts
//! from the smaller member of its fold. A member that takes its fold in keeps its maps, knots, reach and local
//! parameters, so it stays the member that was judged.
//!
//! On the way to one posterior, only the rounds of recipes and noise run, on the CPU and whatever the seed is. They try
//! neither ranked inputs nor a regression on 0 and 1.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::ahead::predict_later_rows;
use super::checkpoint::{Checkpoint, Checkpointer, Reached};
use super::fitted::{CHECKED_ROWS, KEPT_VALUES};
use super::placement::Place;
use super::trials::{Trial, Trials};
use crate::clock::Deadline;
use crate::data::Table;
use crate::error::{Error, Result};
use crate::options::{LinearRole, LocalPart, Members, Recipe, ResponseKind};
use crate::posterior::stacking::{LOCAL_ERRORS, errors, gains, log_density, mixture, rmse, weights};
use crate::posterior::{best_line, figures, size_varies, structure_left};
use crate::stats::{dealt, quantile, saturated, sd};
use crate::store::{Entry, Forecast, HeldOut, LineScore, Member, Round, Run, Stack, Stop};

/// The standard errors by which another recipe has to beat the first for one posterior.
const RIVAL_ERRORS: f64 = 2.0;
/// Those by which the best has to beat the linear part alone. Only that goes on beyond the training rows.
const LINE_ERRORS: f64 = 1.0;
/// A recipe with hidden layers is the one to grow if it has this much weight, since those gain most from more work.
const DEEP_WEIGHT: f64 = 0.15;
/// A member is unlucky if the median log density of its fold is this far below that of another member of its recipe.
const UNLUCKY_NATS: f64 = 0.4;
/// The shares of the time that is left which a round may take: of an ensemble, and on the way to one posterior.
const TIME_SHARES: [f64; 2] = [0.6, 0.2];
/// About the share of an ensemble's work that is done after each round.
const DONE: [f64; 8] = [0.3, 0.4, 0.65, 0.7, 0.72, 0.74, 0.8, 1.0];

/// Plays the rounds that are left before the members take their folds in. `None` if no recipe could be fitted without a fold.
pub fn play(trials: &Trials, so_far: Option<Run>, checkpointer: &mut Checkpointer) -> Result<Option<Run>> {
    // Another version may have dealt other folds, whose rows the members so far have seen.
    let has_these_folds = |own: &Stack| {
        let folds = 0..own.folds.min(trials.folds.predicted.len());
        own.rows.iter().copied().eq(folds.flat_map(|fold| trials.held_out(fold)))
    };
    let so_far =
        so_far.filter(|run| matches!(stack(run).round, Round::TakeIn | Round::Done) || has_these_folds(stack(run)));
    if so_far.is_none() {
        checkpointer.save(Reached::default)?;
    }
    let began = trials.clock.began.elapsed().as_secs_f64();
    let Some(mut run) = so_far.map_or_else(|| first_round(trials), |run| Ok(Some(run)))? else { return Ok(None) };
    // The seconds for a unit of cost, once there has been a round to tell.
    let rate = (trials.clock.began.elapsed().as_secs_f64() - began) / stack(&run).fitted as f64;
    loop {
        checkpointer.save_rounds_if_due(|| described(run.clone(), trials.table))?;
        let next = match stack(&run).round {
            Round::Recipes | Round::Noise => noise_round(trials, &run, rate),
            Round::Growth => growth_round(trials, &run, rate),
            Round::Composition => {
                let further = trials.menu.further_search(&run);
                with_recipes(trials, &run, further.as_slice(), &[], rate, Round::Layers)
            }
            Round::Layers => {
                let leading = members(&run).filter(|member| member.record.recipe == run.leader().record.recipe);
                let deeper = trials.menu.second_layer(&run);
                with_recipes(trials, &run, deeper.as_slice(), &leading.collect::<Vec<_>>(), rate, Round::Ahead)
            }
            Round::Ahead => ahead_round(trials, &run, rate),
            Round::Folds => folds_round(trials, &run, rate),
            Round::TakeIn | Round::Done => {
                return Ok(Some(if trials.is_ensemble { run } else { described(run, trials.table)? }));
            }
        };
        match next {
            // The next checkpoint ends the fit, with the run of the round before.
            Err(Error::Stopped) => {}
            next => run = next?,
        }
    }
}

fn stack(run: &Run) -> &Stack {
    run.stack.as_ref().expect("the run of a round has a stack")
}

fn members(run: &Run) -> impl Iterator<Item = Arc<Member>> + Clone {
    run.members.iter().map(|(_, member)| member.clone())
}

/// Tries the recipes that suit the response, on enough folds to tell them apart.
fn first_round(trials: &Trials) -> Result<Option<Run>> {
    let Trials { table, spec, folds, menu, is_ensemble, .. } = trials;
    let rules = spec.tuning.ensemble;
    let mut recipes: Vec<Recipe> = match is_ensemble {
        true => menu.for_ensemble().into_iter().take(rules.recipes).collect(),
        false => menu.for_one_posterior(table.blocks.is_some()),
    };
    recipes.extend(menu.lines());
    // A far response shows what it does to a member only if some member has seen it.
    let least = if menu.has_far_response { 2 } else { 1 };
    let holds_enough =
        |&count: &usize| folds.predicted.iter().take(count).map(Vec::len).sum::<usize>() >= rules.first_rows;
    let all = folds.predicted.len();
    // The blocks, and not the rows, are the independent units.
    let count = (least..all).find(holds_enough).filter(|_| table.blocks.is_none()).unwrap_or(all);
    let mut stack = Stack {
        is_ensemble: *is_ensemble,
        round: Round::Noise,
        folds: count,
        has_counts: menu.has_counts(),
        time: menu.time.filter(|_| *is_ensemble),
        rows: (0..count).flat_map(|fold| trials.held_out(fold)).collect(),
        seeds: vec![[spec.seed, spec.model_seed]],
        searched_rows: table.rows(),
        ..Stack::default()
    };
    trials.begin_round(recipes.len() * count, DONE[0], None);
    let (entries, members) = fit(trials, &mut stack, &recipes, 0..count, &[])?;
    let shallow = members.iter().filter(|member| member.states[0].shape.depth() == 0);
    let is_smooth =
        shallow.filter_map(|member| member.record.unexplained()).any(|left| left < spec.tuning.compose.smooth);
    let line = best_line(&stack.rows, &entries).map(|line| &entries[line].forecasts).map(|own| LineScore {
        first: 0,
        rows: own.len(),
        rmse: saturated(rmse(&stack.rows, own)),
        log_density: saturated(log_density(&stack.rows, own)),
    });
    Ok((!entries.is_empty()).then(|| weighed(Stack { entries, is_smooth, line, ..stack }, members)))
}

/// Whether the held-out error is small beside the response's spread.
fn is_clean(trials: &Trials, Stack { rows, entries, .. }: &Stack) -> bool {
    rmse(rows, &mixture(entries)) < trials.spec.tuning.ensemble.clean_error * spread(rows)
}

fn spread(rows: &[HeldOut]) -> f64 {
    sd(&rows.iter().map(|row| row.y).collect::<Vec<_>>())
}

fn noise_round(trials: &Trials, run: &Run, rate: f64) -> Result<Run> {
    let rules = trials.spec.tuning.ensemble;
    let asks_errors = !trials.is_ensemble || rules.tries_noises;
    // On a clean table a small member's errors are its own misfit, which varying noise would hide from the larger ones.
    let may_grow_out = trials.is_ensemble && is_clean(trials, stack(run));
    let Stack { rows, entries, .. } = stack(run);
    let rows = &rows[..rows.len().min(kept_rows(trials.table))];
    let varies = || {
        let points = run.scaling().points(&trials.table.inputs_of(rows.iter().map(|row| row.row)));
        size_varies(&points, &errors(rows, &mixture(entries)))
    };
    let mut recipes = trials.menu.of_noise(run, asks_errors, || !may_grow_out && varies());
    recipes.extend(trials.menu.larger_tau(run, trials.table.rows()).filter(|_| asks_errors).unwrap_or_default());
    recipes.extend(trials.menu.with_linear(run).filter(|_| trials.is_ensemble));
    with_recipes(trials, run, &recipes, &[], rate, if trials.is_ensemble { Round::Growth } else { Round::Done })
}

/// Tries one recipe at the next size. If that gains clearly, or has some weight on a table of little noise, the next round does so again.
fn growth_round(trials: &Trials, run: &Run, rate: f64) -> Result<Run> {
    let rules = trials.spec.tuning.ensemble;
    let before = stack(run);
    let claim = |entry: &&Entry| (entry.recipe.size, entry.recipe.depth != Some(0) && entry.weight >= DEEP_WEIGHT);
    // The entries are in falling order of weight, and the first of the best is wanted.
    let may_grow =
        before.entries.iter().rev().filter(|entry| entry.weight > 0.0 && entry.recipe.linear != LinearRole::Alone);
    let best = may_grow.max_by_key(claim).map(|entry| entry.recipe).unwrap_or_default();
    let size = best.size.and_then(|size| size.larger()).filter(|_| rules.grows);
    let larger = size.map(|size| Recipe { size: Some(size), local: None, ..best });
    let smaller: Vec<_> = members(run).filter(|member| member.record.recipe == Some(best)).collect();
    let mut run = with_recipes(trials, run, larger.as_slice(), &smaller, rate, Round::Composition)?;
    let after = stack(&run);
    let [new, old] = [after, before].map(|stack| mixture(&stack.entries));
    let error = rmse(&after.rows, &new);
    let has_gained = error < (1.0 - rules.least_gain) * rmse(&after.rows, &old)
        && gains(&after.rows, &new, &old, rules.growth_errors);
    // A trend makes any error look small.
    let may_gain = is_clean(trials, after) && after.time.is_none() && !after.is_linear;
    let goes_on = after.entries.iter().any(|entry| entry.recipe.size == size) && (has_gained || may_gain);
    run.stack.iter_mut().filter(|_| goes_on).for_each(|stack| stack.round = Round::Growth);
    Ok(run)
}

/// The `run` with some more `recipes` on its folds, if there is time for them.
fn with_recipes(
    trials: &Trials,
    run: &Run,
    recipes: &[Recipe],
    from: &[Arc<Member>],
    rate: f64,
    next: Round,
) -> Result<Run> {
    let old = stack(run);
    let mut stack = Stack { round: next, ..old.clone() };
    let seconds = rate * old.folds as f64 * recipes.iter().map(|recipe| recipe.cost()).sum::<f64>();
    let has_time = recipes.is_empty() || seconds <= allowed_seconds(trials);
    stack.cut_short |= !has_time;
    trials.begin_round(
        recipes.len().max(1) * old.folds,
        DONE[old.round as usize],
        Some(rmse(&old.rows, &mixture(&old.entries))),
    );
    let (entries, new) = fit(trials, &mut stack, if has_time { recipes } else { &[] }, 0..old.folds, from)?;
    if entries.is_empty() {
        return Ok(Run { stack: Some(stack), ..run.clone() });
    }
    stack.entries.extend(entries);
    Ok(weighed(stack, members(run).chain(new)))
}

/// Weighs the recipes for rows after the last time, if there is a time and the limit allows.
fn ahead_round(trials: &Trials, run: &Run, rate: f64) -> Result<Run> {
    let mut stack = Stack { round: Round::Folds, ..stack(run).clone() };
    if stack.time.is_none() {
        return Ok(Run { stack: Some(stack), ..run.clone() });
    }
    trials.begin_round(
        stack.entries.len(),
        DONE[Round::Ahead as usize],
        Some(rmse(&stack.rows, &mixture(&stack.entries))),
    );
    match rate * stack.entries.iter().map(|entry| entry.recipe.cost()).sum::<f64>() <= allowed_seconds(trials) {
        true => predict_later_rows(trials, &mut stack, time_share(trials))?,
        false => stack.cut_short = true,
    }
    Ok(weighed(stack, members(run)))
}

/// Fits the recipes that are left without further folds, which averages out their searches' luck. Then it picks the members to keep.
fn folds_round(trials: &Trials, run: &Run, rate: f64) -> Result<Run> {
    let rules = trials.spec.tuning.ensemble;
    let old = stack(run);
    let mut stack = Stack { round: Round::TakeIn, ..old.clone() };
    let recipes: Vec<Recipe> = old.entries.iter().map(|entry| entry.recipe).collect();
    let cost: f64 = recipes.iter().map(|recipe| recipe.cost()).sum();
    let (wanted, most) = match trials.spec.members {
        Members::AtMost(most) => (most.div_ceil(recipes.len()).saturating_sub(old.folds), most),
        Members::Auto => ((rules.fold_work / cost) as usize, rules.members),
    };
    let wanted = wanted.min(trials.folds.predicted.len() - old.folds);
    let more = old.folds..old.folds + wanted.min((allowed_seconds(trials) / (rate * cost)) as usize);
    stack.cut_short |= more.len() < wanted;
    trials.begin_round(
        (recipes.len() * more.len()).max(1),
        DONE[Round::Folds as usize],
        Some(rmse(&old.rows, &mixture(&old.entries))),
    );
    let (entries, mut new) = fit(trials, &mut stack, &recipes, more.clone(), &[])?;
    // No recipe is to lose its members because one more fold did not suit it.
    if !entries.iter().map(|entry| &entry.recipe).eq(&recipes) {
        new.clear();
    } else {
        let longer = |own: Entry| Entry {
            forecasts: [&old.entry(Some(own.recipe)).forecasts[..], &own.forecasts].concat(),
            ..old.entry(Some(own.recipe)).clone()
        };
        stack.entries = entries.into_iter().map(longer).collect();
        stack.rows.extend(more.clone().flat_map(|fold| trials.held_out(fold)));
        stack.folds = more.end;
    }
    let run = weighed(stack, members(run).chain(new));
    Ok(thinned(trials, &run, most))
}

/// The `run` with at `most` so many members, dealt out to its recipes by weight, and without those whose search was unlucky.
fn thinned(trials: &Trials, run: &Run, most: usize) -> Run {
    let mut stack = stack(run).clone();
    let turns = dealt(&stack.entries.iter().map(Entry::claim).collect::<Vec<_>>(), most);
    let mut kept = Vec::new();
    for (index, entry) in stack.entries.iter().enumerate() {
        let mut densities = entry.forecasts.iter().map(|own| own.log_density);
        let of_fold = |rows: &Vec<_>| quantile(&mut densities.by_ref().take(rows.len()).collect::<Vec<_>>(), 0.5);
        let medians: Vec<f64> = trials.folds.predicted[..stack.folds].iter().map(of_fold).collect();
        let best = medians.iter().copied().fold(f64::MIN, f64::max);
        let own = members(run).filter(|member| member.record.recipe == Some(entry.recipe)).zip(medians);
        let lucky = own.filter(|(_, median)| *median >= best - UNLUCKY_NATS).map(|(member, _)| member);
        kept.extend(lucky.take(turns.iter().filter(|&&turn| turn == index).count()));
    }
    stack.entries.retain(|entry| kept.iter().any(|member| member.record.recipe == Some(entry.recipe)));
    weighed(stack, kept)
}

fn time_share(trials: &Trials) -> f64 {
    TIME_SHARES[usize::from(!trials.is_ensemble)]
}

fn allowed_seconds(trials: &Trials) -> f64 {
    time_share(trials) * trials.clock.seconds_until(Deadline::End)
}

/// Fits each of the `recipes` without each of the `folds`. Returns the entries of those that could be fitted, and their members.
fn fit(
    trials: &Trials,
    stack: &mut Stack,
    recipes: &[Recipe],
    folds: Range<usize>,
    from: &[Arc<Member>],
) -> Result<(Vec<Entry>, Vec<Arc<Member>>)> {
    let tasks: Vec<(Recipe, usize)> =
        recipes.iter().flat_map(|&recipe| folds.clone().map(move |fold| (recipe, fold))).collect();
    let size = recipes.iter().filter_map(|recipe| recipe.size).max();
    // Trials that only choose one posterior's recipe are given up, all together, once the time limit has passed.
    let is_optional = !trials.is_ensemble && trials.table.blocks.is_none();
    let is_given_up = AtomicBool::new(false);
    let trial = |index, &(recipe, fold): &_, place: Place| {
        if is_optional && trials.clock.past(Deadline::End) {
            is_given_up.store(true, Ordering::Relaxed);
            return Ok(Vec::new());
        }
        trials.trial(recipe, fold, from.get(fold).map(|own: &Arc<Member>| &**own), stack.fitted + index, place)
    };
    let mut results = trials.each(&tasks, (size, true), time_share(trials), trial)?.into_iter();
    if is_given_up.into_inner() {
        stack.cut_short = true;
        return Ok(Default::default());
    }
    stack.fitted += tasks.len();
    let rows: Vec<_> = folds.clone().flat_map(|fold| trials.held_out(fold)).collect();
    let (mut entries, mut members) = (Vec::new(), Vec::new());
    for &recipe in recipes.iter().filter(|_| !folds.is_empty()) {
        let own: Vec<_> = results.by_ref().take(folds.len()).collect();
        let by_fold: Vec<Vec<Trial>> = match own.into_iter().collect() {
            Ok(by_fold) => by_fold,
            // A recipe may not suit the rows outside a fold, such as those without any event.
            Err(Error::Input(_) | Error::Numerical(_)) => continue,
            Err(error) => return Err(error),
        };
        let variant = |index: usize| -> Option<(Vec<Arc<Member>>, Vec<Forecast>)> {
            let own: Vec<&Trial> = by_fold.iter().map(|variants| variants.get(index)).collect::<Option<_>>()?;
            Some((
                own.iter().map(|trial| trial.0.clone()).collect(),
                own.iter().flat_map(|trial| trial.1.clone()).collect(),
            ))
        };
        let margin = if trials.is_ensemble { LOCAL_ERRORS } else { RIVAL_ERRORS };
        let richer =
            |best: (_, Vec<_>), next: (_, Vec<_>)| if gains(&rows, &next.1, &best.1, margin) { next } else { best };
        let Some((own, forecasts)) = (0..).map_while(variant).reduce(richer) else { continue };
        let recipe = own[0].record.recipe.unwrap_or(recipe);
        stack.cut_short |=
            own.iter().any(|member| member.record.warmup_cut || member.record.stopped == Some(Stop::Time));
        let alone = variant(0).map(|(_, alone)| errors(&rows, &alone)).unwrap_or_default();
        let leaves_structure =
            structure_left([&alone, &errors(&rows, &forecasts)], spread(&rows), LOCAL_ERRORS).is_some();
        entries.push(Entry { recipe, forecasts, leaves_structure, ..Entry::default() });
        members.extend(own);
    }
    Ok((entries, members))
}

/// The run of a stack's entries under new weights, with those of the `members` whose recipes have any.
pub fn weighed(mut stack: Stack, members: impl IntoIterator<Item = Arc<Member>>) -> Run {
    let Stack { rows, entries, is_ensemble, .. } = &mut stack;
    let shares = if *is_ensemble {
        weights(rows, entries, |_| true)
    } else {
        let beats =
            |own: usize, other: usize, errors| gains(rows, &entries[own].forecasts, &entries[other].forecasts, errors);
        // A recipe that has itself displaced the simplest has no claim to stay.
        let Recipe { response, local, .. } = entries[0].recipe;
        let is_simplest = response == ResponseKind::AsAsked && local == Some(LocalPart::None);
        let rivals = (1..entries.len()).filter(|&rival| beats(rival, 0, if is_simplest { RIVAL_ERRORS } else { 0.0 }));
        let best = rivals.reduce(|best, rival| if beats(rival, best, 0.0) { rival } else { best }).unwrap_or(0);
        let line = best_line(rows, entries).filter(|_| entries[best].recipe.linear != LinearRole::Alone);
        let best = line.filter(|&line| !beats(best, line, LINE_ERRORS)).unwrap_or(best);
        (0..entries.len()).map(|index| f64::from(index == best)).collect()
    };
    entries.iter_mut().zip(shares).for_each(|(entry, weight)| entry.weight = weight);
    entries.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    if stack.is_ensemble {
        stack.weigh_beyond();
    }
    // A line may lose between the rows and still win ahead of them.
    let waits = stack.time.is_some() && stack.round <= Round::Ahead;
    let entries = &mut stack.entries;
    entries.retain(|entry| entry.claim() > 0.0 || (waits && entry.recipe.linear != LinearRole::None));
    let members: Vec<Arc<Member>> = members.into_iter().collect();
    let of_entry = |entry: &Entry| {
        let own: Vec<_> = members.iter().filter(|member| member.record.recipe == Some(entry.recipe)).collect();
        own.iter().map(|&member| (entry.weight / own.len() as f64, member.clone())).collect::<Vec<_>>()
    };
    let mut weighted: Vec<_> = entries.iter().flat_map(of_entry).collect();
    weighted.sort_by(|a, b| b.0.total_cmp(&a.0));
    Run::of(weighted, Some(stack))
}

/// The most held-out rows whose inputs are looked at, and kept.
fn kept_rows(table: &Table) -> usize {
    (KEPT_VALUES / table.variables.len()).clamp(1, CHECKED_ROWS)
}

/// The run with the figures of its held-out rows, which are the `table`'s.
pub fn described(mut run: Run, table: &Table) -> Result<Run> {
    let own = stack(&run);
    let rows = own.rows.iter().take(kept_rows(table)).map(|row| row.row.min(table.rows() - 1));
    let mut inputs = table.inputs_of(rows);
    // A run holds no identifier.
    inputs
        .iter_mut()
        .zip(run.scaling().variables.iter().cycle())
        .filter(|(_, own)| own.identifier)
        .for_each(|(value, _)| *value = 0.0);
    let figures = figures(&run, own, inputs)?;
    run.stack.iter_mut().for_each(|stack| stack.figures = figures.clone());
    Ok(run)
}

/// Gives each member all the rows. Returns the finished run, and the last checkpoint of its leading member.
pub fn take_in(trials: &Trials, run: Run, checkpointer: &mut Checkpointer) -> Result<(Run, Checkpoint)> {
    let old = stack(&run);
    trials.begin_round(run.members.len(), DONE[Round::TakeIn as usize], Some(rmse(&old.rows, &mixture(&old.entries))));
    let size = run.members.iter().filter_map(|(_, member)| member.record.recipe?.size).max();

    let one =
        |index, (_, member): &(f64, Arc<Member>), place: Place| trials.taken_in(member, old.fitted + index, place);
    let (new, mut checkpoints): (Vec<Member>, Vec<Checkpoint>) =
        match trials.each(&run.members, (size, false), TIME_SHARES[0].sqrt(), one)?.into_iter().collect() {
            Err(Error::Stopped) => {
                return checkpointer
                    .save_rounds_if_due(|| described(run.clone(), trials.table))
                    .and(Err(Error::Stopped));
            }
            result => result?,
        };
    let cut_short =
        old.cut_short || new.iter().any(|member| member.record.warmup_cut || member.record.stopped == Some(Stop::Time));
    let stack = Stack { round: Round::Done, cut_short, fitted: old.fitted + new.len(), ..old.clone() };
    let mut run = Run::of(run.weights().into_iter().zip(new.into_iter().map(Arc::new)).collect(), Some(stack));
    let record = &mut run.leader_mut().record;
    record.stopped = Some(if cut_short { Stop::Time } else { Stop::Rounds });
    // As in a saved run, the leading member's excerpt serves the others.
    let rows = run.leader().user_rows().concat();
    run.members[1..].iter_mut().for_each(|(_, member)| Arc::make_mut(member).adopt_excerpt(&rows));
    Ok((described(run, trials.table)?, checkpoints.swap_remove(0)))
}
