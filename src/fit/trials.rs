//! Fits members side by side, and has each predict the fold that it has not seen.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rand::RngExt;

use super::checkpoint::{Checkpoint, Checkpointer};
use super::device::{Offer, Opener};
use super::member::{self, Devices, View};
use super::placement::{Crowd, Place};
use super::prepare::{constant_noise, prepare, rescaled};
use super::recipes::{Menu, are_biased};
use crate::clock::Clock;
use crate::data::{self, Folds, Table, Variable};
use crate::error::{Error, Result, refuse};
use crate::options::{Device, Likelihood, MemberSize, Recipe, ResponseKind, Spec};
use crate::posterior::Predictor;
use crate::progress::{Event, Progress, Stage};
use crate::random::{Purpose, stream};
use crate::search::{Role, Warm};
use crate::store::{Forecast, HeldOut, Member, Run};

/// The most rows that a member is tried on, unless it is large.
const MAX_TRIAL_ROWS: usize = 64_000;
/// The training rows on which a member's bias is measured.
const BIAS_ROWS: usize = 1000;

/// A member, and its predictions of its fold.
pub type Trial = (Arc<Member>, Vec<Forecast>);

/// What all the members of a fit share.
pub struct Trials<'a> {
    pub table: &'a Table,
    pub spec: Spec,
    /// Whether the members are to be stacked. Otherwise they only choose a recipe, on the CPU and whatever the chains' seed.
    pub is_ensemble: bool,
    pub clock: Clock<'a>,
    pub menu: Menu<'a>,
    pub folds: Folds,
    event: Option<data::Event>,
    fingerprint: u32,
    /// The model's inputs.
    inputs: usize,
    pub offer: Offer,
    open: Opener,
    reporter: Mutex<Reporter<'a>>,
}

/// Passes on each of the members' messages once, and the ensemble's progress in place of theirs.
struct Reporter<'a> {
    observer: &'a mut (dyn FnMut(Event) + Send),
    told: HashSet<String>,
    progress: Progress,
    /// What each member of the current round adds to the share that is done.
    step: f64,
}

impl<'a> Trials<'a> {
    /// It refuses a table or a device that no member could take, and tells what is made of the columns.
    pub fn new(
        table: &'a Table,
        spec: &'a Spec,
        is_ensemble: bool,
        clock: Clock<'a>,
        open: Opener,
        observer: &'a mut (dyn FnMut(Event) + Send),
    ) -> Result<Self> {
        let sample = prepare([table; 2], spec, None, Clock { limit: Some(Duration::ZERO), ..clock })?;
        sample.announce(table, spec, observer)?;
        let offer = Offer::new(spec, clock, observer)?;
        let stage = if is_ensemble { Stage::Members } else { Stage::Start };
        Ok(Self {
            table,
            spec: spec.clone(),
            is_ensemble,
            clock,
            menu: Menu::new(table, spec, sample.response.family),
            folds: Folds::new(table),
            event: sample.response.model.event,
            fingerprint: table.fingerprint(),
            inputs: sample.scaling.inputs.len(),
            offer,
            open,
            reporter: Mutex::new(Reporter {
                observer,
                told: HashSet::new(),
                progress: Progress { stage, ..Progress::of_search(0) },
                step: 0.0,
            }),
        })
    }

    /// Takes the budget that the card earns, if medium members would run there. A quick fit is to stay quick.
    pub fn earn_budget(&mut self) -> Result<()> {
        let rules = self.spec.tuning.ensemble;
        if self.spec.budget.is_some() || !rules.grows {
            return Ok(());
        }
        let spec = &self.spec.of_recipe(Recipe { size: Some(MemberSize::Medium), ..Recipe::default() });
        let crowd = Crowd { members: rules.members, spec, rows: self.table.rows(), inputs: self.inputs };
        let place = Place::new(&self.offer, &crowd, self.clock, &mut |event| self.pass_on(event))?;
        let budget = place.offer.card().and_then(|card| card.rates).map_or(1, |rates| crowd.budget(rates));
        if budget > 1 {
            self.pass_on(Event::Note(format!("the GPU's speed buys --budget {budget}, for larger members and more")));
            self.spec = self.spec.with(|own| own.budget = Some(budget));
        }
        Ok(())
    }

    fn report(&self, change: impl FnOnce(&mut Reporter) -> Option<Event>) {
        let reporter = &mut *self.reporter.lock().unwrap_or_else(PoisonError::into_inner);
        change(reporter).into_iter().for_each(|event| (reporter.observer)(event));
    }

    /// Begins a round of so many `members`, after which this share of the fit is `done`. `rmse` is the held-out error so far.
    pub fn begin_round(&self, members: usize, done: f64, rmse: Option<f64>) {
        self.report(|reporter| {
            reporter.step = (done - reporter.progress.fraction).max(0.0) / members as f64 * f64::from(self.is_ensemble);
            reporter.progress.held_out_rmse = rmse;
            Some(Event::Progress(reporter.progress))
        });
    }

    /// The rows of a fold that are predicted.
    pub fn held_out(&self, fold: usize) -> impl Iterator<Item = HeldOut> {
        self.folds.predicted[fold].iter().map(|&(row, cluster)| self.held_out_row(row, cluster))
    }

    pub fn held_out_row(&self, row: usize, cluster: usize) -> HeldOut {
        held_out(self.table, self.event, row, cluster)
    }

    /// Does the `work` of each task within this `share` of the time that is left. `size` is the members' largest, and they
    /// `are_trials` unless they have all the rows.
    pub fn each<T: Sync, U: Send>(
        &self,
        tasks: &[T],
        (size, are_trials): (Option<MemberSize>, bool),
        share: f64,
        work: impl Fn(usize, &T, Place) -> Result<U> + Sync,
    ) -> Result<Vec<Result<U>>> {
        let spec = self.spec.of_recipe(Recipe { size, ..Recipe::default() });
        let spec = &if are_trials { spec.as_trial(self.is_ensemble) } else { spec };
        let most = if are_trials && size < Some(MemberSize::Large) { MAX_TRIAL_ROWS } else { usize::MAX };
        let crowd = Crowd { members: tasks.len(), spec, rows: self.table.rows().min(most), inputs: self.inputs };
        let offer = if self.is_ensemble && !tasks.is_empty() { &self.offer } else { &Offer::None("") };
        let place = Place::new(offer, &crowd, self.clock, &mut |event| self.pass_on(event))?;
        Ok(place.each(&crowd, share, |index, place| work(index, &tasks[index], place)))
    }

    fn pass_on(&self, event: Event) {
        self.report(|reporter| match &event {
            Event::Note(text) => (self.is_ensemble && reporter.told.insert(text.clone())).then_some(event),
            Event::Warning(warning) => reporter.told.insert(warning.to_string()).then_some(event),
            Event::Progress(_) => Some(Event::Progress(reporter.progress)),
        });
    }

    /// Fits a member of a recipe, with the seeds of this `number`.
    fn fit(&self, view: View, recipe: Recipe, number: usize, place: Place) -> Result<(Vec<Member>, Checkpoint)> {
        let Place { clock, offer, searches_on_card } = place;
        let asked = &self.spec;
        let own_seed = stream(if self.is_ensemble { asked.seed } else { 0 }, Purpose::Members, 0).random::<u64>();
        let seed = stream(asked.model_seed ^ own_seed, Purpose::Members, number).random::<u32>().into();
        let device = if offer.card().is_some() { Device::Gpu } else { Device::Cpu };
        let is_free =
            self.event.is_none() && recipe.response != ResponseKind::Counts && self.table.auxiliary.offset.is_none();
        let spec = asked.of_recipe(recipe).with(|own| {
            (own.seed, own.model_seed, own.max_time) = (seed, seed, clock.limit);
            (own.device, own.gpu_search) = (device, device == Device::Gpu && searches_on_card);
            own.adapter.take_if(|_| device == Device::Cpu);
            // The rows outside a fold may have two levels where the table has three.
            own.likelihood = if is_free { Likelihood::of(own.likelihood.family()) } else { own.likelihood };
        });
        let spec = if view.whole.is_some() { spec.as_trial(self.is_ensemble) } else { spec };
        let checkpoint =
            Checkpoint { asked: Some(spec.clone()), spec, fingerprint: self.fingerprint, ..Checkpoint::default() };
        let devices = Devices { open: self.open, offer: Some(offer) };
        let fitted =
            member::fit(view, Checkpointer::new(checkpoint, clock, None), devices, &mut |event| self.pass_on(event));
        self.report(|Reporter { progress, step, .. }| {
            progress.iteration += 1;
            progress.fraction = (progress.fraction + *step).min(1.0);
            Some(Event::Progress(*progress))
        });
        fitted
    }

    /// The table of the rows that a member is to see.
    fn part(&self, seen: &[usize]) -> Result<Table> {
        if seen.len() < 2 {
            refuse!("a fold holds all the rows");
        }
        let table = self.table.select(seen);
        if constant_noise(&table, &self.spec)?.is_some() {
            refuse!("the response is constant without a fold");
        }
        Ok(table)
    }

    /// How a member that has `seen` some rows predicts others.
    fn predict(&self, member: &Arc<Member>, [seen, rows]: [&[usize]; 2]) -> Result<Vec<Forecast>> {
        let x = as_new_rows(self.table, rows, seen, &member.record.scaling.variables);
        forecasts(vec![member.clone()], self.table, rows, &x, self.menu.has_counts())
    }

    /// How a member of a recipe predicts some `later` rows from the `earlier` ones. Not even its ranges know of them.
    pub fn trial_ahead(
        &self,
        recipe: Recipe,
        [earlier, later]: &[Vec<usize>; 2],
        number: usize,
        place: Place,
    ) -> Result<Vec<Forecast>> {
        let seen = data::some_rows(earlier.clone(), MAX_TRIAL_ROWS, 0);
        let table = &self.part(&seen)?;
        let view = View { table: Cow::Borrowed(table), whole: Some(table), warm: None };
        self.predict(&Arc::new(self.fit(view, recipe, number, place)?.0.swap_remove(0)), [&seen, later])
    }

    /// A member of a recipe without one fold: without the local component and with it, where the recipe leaves that open.
    /// It may grow `from` a smaller member of that fold, whose structure it then starts with.
    pub fn trial(
        &self,
        recipe: Recipe,
        fold: usize,
        from: Option<&Member>,
        number: usize,
        place: Place,
    ) -> Result<Vec<Trial>> {
        let seen = self.folds.others(
            self.table,
            fold,
            if recipe.size == Some(MemberSize::Large) { usize::MAX } else { MAX_TRIAL_ROWS },
        );
        let table = self.part(&seen)?;
        let warm = from.map(|own| Warm::new(own, None, own.record.scaling.clone(), own.record.chains, Role::Settles));
        let view = View { table: Cow::Owned(table), whole: Some(self.table), warm };
        let predicted: Vec<usize> = self.folds.predicted[fold].iter().map(|&(row, _)| row).collect();
        let members: Vec<Arc<Member>> = self.fit(view, recipe, number, place)?.0.into_iter().map(Arc::new).collect();
        let predict = |member: &Arc<Member>, rows: &[usize]| self.predict(member, [&seen, rows]);
        // These give far responses little weight. The training rows show what that does to the mean long before one fold would.
        let is_robust = matches!(recipe.response, ResponseKind::HeavyTails | ResponseKind::VaryingNoise);
        if is_robust && recipe.local.is_none() && from.is_none() {
            let [low, high] = self.menu.bulk;
            // Student-t noise is there to set far responses aside, and a warning names them.
            let counts = |&row: &usize| {
                recipe.response != ResponseKind::HeavyTails || (low..=high).contains(&self.table.response(row))
            };
            let rows: Vec<usize> =
                seen.iter().copied().filter(counts).step_by(seen.len().div_ceil(BIAS_ROWS)).collect();
            let errors =
                rows.iter().zip(predict(&members[0], &rows)?).map(|(&row, own)| self.table.response(row) - own.mean);
            if are_biased(&errors.collect::<Vec<_>>()) {
                return Err(Error::Numerical("the member misses the mean of the responses".into()));
            }
        }
        members.into_iter().map(|member| predict(&member, &predicted).map(|own| (member, own))).collect()
    }

    /// A member with all the rows. It keeps its maps, knots, reach and local parameters, so it stays the one that was judged.
    pub fn taken_in(&self, member: &Member, number: usize, place: Place) -> Result<(Member, Checkpoint)> {
        let (record, spec) = (&member.record, &self.spec);
        let scaling = rescaled(&record.scaling, self.table, spec).unwrap_or_else(|| record.scaling.clone());
        let warm = Warm::new(member, None, scaling, record.chains, Role::TakesIn);
        let view = View { table: Cow::Borrowed(self.table), whole: None, warm: Some(warm) };
        let (mut members, checkpoint) = self.fit(view, record.recipe.unwrap_or_default(), number, place)?;
        let mut new = members.swap_remove(0);
        new.record.recipe = record.recipe;
        Ok((new, checkpoint))
    }
}

/// The inputs of some `rows` as `predict` would read them for a fit to those `seen`. A level that the fit has not seen counts as
/// a rare one if its `variables` have those, and otherwise as not known.
fn as_new_rows(table: &Table, rows: &[usize], seen: &[usize], variables: &[Variable]) -> Vec<f64> {
    let mut x = table.inputs_of(rows.iter().copied());
    for (j, variable) in variables.iter().enumerate().filter(|(_, variable)| !variable.levels.is_empty()) {
        let mut is_seen = vec![false; variable.levels.len()];
        seen.iter().for_each(|&row| is_seen[table.row(row)[j] as usize] = true);
        let unseen = x.iter_mut().skip(j).step_by(variables.len()).filter(|level| !is_seen[**level as usize]);
        unseen.for_each(|level| *level = variable.pooled.first().map_or(f64::NAN, |&rare| rare as f64));
    }
    x
}

/// A table's row as a held-out one.
pub fn held_out(table: &Table, event: Option<data::Event>, row: usize, cluster: usize) -> HeldOut {
    let y = table.response(row);
    let weight = table.auxiliary.weights.as_ref().map_or(1.0, |(_, weights)| weights[row]);
    HeldOut { row, place: table.place(row), y: event.map_or(y, |event| event.observed(y)), weight, cluster }
}

/// How the even mixture of some `members` predicts some `rows`, whose inputs are `x`.
pub fn forecasts(
    members: Vec<Arc<Member>>,
    table: &Table,
    rows: &[usize],
    x: &[f64],
    has_counts: bool,
) -> Result<Vec<Forecast>> {
    let weight = 1.0 / members.len() as f64;
    let run = Run::of(members.into_iter().map(|member| (weight, member)).collect(), None);
    let y: Vec<f64> = rows.iter().map(|&row| table.response(row)).collect();
    let all =
        Predictor::new(&run, 0.95)?.forecasts(x, &table.given(&run.scaling().response_model, rows), &y, has_counts)?;
    let is_sound = |own: &Forecast| {
        own.mean.is_finite() && !own.log_density.is_nan() && !own.cdfs[0].is_nan() && !own.cdfs[1].is_nan()
    };
    match all.iter().all(is_sound) {
        true => Ok(all.into_iter().map(|own| Forecast { log_density: own.log_density.max(f64::MIN), ..own }).collect()),
        false => Err(Error::Numerical("a member's prediction of a held-out row is not a number".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Column, Selection};
    use crate::testing::{rng, rows};

    /// The table has a skewed input, a cycle and a category of many levels, each of which a fit learns from responses.
    #[test]
    fn a_held_out_response_takes_no_part_in_its_prediction() {
        let data = rows(240, 2, &mut rng(0));
        let means = |change: f64| {
            let table = |y: Vec<f64>| {
                let columns = [
                    ("size", Column::Numbers(data.x.column(0).iter().map(|x| (4.0 * x).exp()).collect())),
                    ("hour", Column::Numbers((0..240).map(|row| f64::from(row * 7 % 240)).collect())),
                    ("site", Column::Text((0..240).map(|row| Some(format!("site {}", row % 60))).collect())),
                    ("y", Column::Numbers(y)),
                ];
                Table::from_columns(columns, &Selection::default()).unwrap()
            };
            let mut y: Vec<f64> = (0..240).map(|row| data.y[row] + f64::from(row * 7 % 12 < 6)).collect();
            Folds::new(&table(y.clone())).predicted[0].iter().for_each(|&(row, _)| y[row] += change * row as f64);
            let (table, spec, observer) = (table(y), Spec::default().with(|own| own.device = Device::Cpu), &mut drop);
            let clock = Clock { began: std::time::Instant::now(), limit: None, stop: None };
            let trials = Trials::new(&table, &spec, true, clock, crate::fit::device::open, observer).unwrap();
            let recipe = Recipe { depth: Some(0), ranks: true, size: Some(MemberSize::Small), ..Recipe::default() };
            let variants = trials
                .trial(recipe, 0, None, 0, Place { clock, offer: Offer::None(""), searches_on_card: false })
                .unwrap();
            assert!(variants.len() == 3 && !variants[0].0.record.scaling.variables[2].encoding.is_empty());
            variants.into_iter().flat_map(|(_, forecasts)| forecasts).map(|own| own.mean).collect::<Vec<_>>()
        };
        assert_eq!(means(0.0), means(5.0));
    }
}
