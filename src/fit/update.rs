//! A fit to a run's rows and some more, which starts from the run's chains unless those rows call for a new search.

use std::path::Path;
use std::sync::Arc;

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::checkpoint::Checkpoint;
use super::noise_free::contradiction;
use super::prepare::rescaled;
use super::rounds::{described, weighed};
use super::trials::{forecasts, held_out};
use crate::data::{Column, Format, Source, Table};
use crate::error::{Result, refuse};
use crate::model::Prior;
use crate::options::{Linear, Noise, Options, Size, Spec, Tau};
use crate::posterior::Predictor;
use crate::progress::Event;
use crate::search::{Role, Warm};
use crate::store::{Member, Record, Round, Run, Stack};

/// The most new rows that are held against their predictions.
const CHECKED_ROWS: usize = 2000;

/// What [`fit`](crate::fit) takes in order to update a run. The new run holds all the rows.
///
/// ```
/// use dhgp::{Column, Effort, Options, Table};
///
/// let x: Vec<f64> = (0..12).map(f64::from).collect();
/// let table = Table::new(&["x"], &x, "y", &x.iter().map(|x| (x / 3.0).sin()).collect::<Vec<_>>())?;
/// let mut options = Options::default();
/// options.effort = Effort::Quick;
/// let run = dhgp::fit(&table, &options, |_| {})?;
///
/// let more = [("x", 12.0), ("y", 4f64.sin())].map(|(name, value)| (name.to_owned(), Column::Numbers(vec![value])));
/// let update = run.update_from_columns(more.to_vec(), None)?;
/// let run = dhgp::fit(&update.table, &update.options, |_| {})?;
/// assert_eq!(dhgp::Summary::new(&run, 0.005)?.rows, 13);
/// # Ok::<(), dhgp::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Update {
    /// The run's rows, and then the new ones. Show its user the [notes](Table::notes).
    pub table: Table,
    /// Those that the run was fitted with, and its chains. Those from [`effort`](Options::effort) on may be changed.
    pub options: Options,
}

impl Run {
    /// For those rows of a file that the run does not have. A run that does not hold its own rows reads them from `train`, or from where
    /// they were.
    pub fn update(&self, more: impl AsRef<Path>, format: &Format, train: Option<&Path>) -> Result<Update> {
        self.updated(Source::File(more.as_ref()), format, train.map(Source::File))
    }

    /// The same for named columns in memory.
    pub fn update_from_columns(
        &self,
        more: Vec<(String, Column)>,
        train: Option<Vec<(String, Column)>>,
    ) -> Result<Update> {
        self.updated(Source::Columns(more), &Format::default(), train.map(Source::Columns))
    }

    fn updated(&self, more: Source, format: &Format, train: Option<Source>) -> Result<Update> {
        if self.ensemble().is_some_and(|stack| stack.round != Round::Done) {
            refuse!("the run has not finished; go on with `dhgp resume` first");
        }
        let checkpoint = Checkpoint::of(self, "the run")?;
        let old = self.own_table(&checkpoint, train, Some((&more, format)))?;
        let asked = checkpoint.whole.as_ref().map_or(checkpoint.request(), |whole| whole.asked.clone());
        let options = Options { threads: None, previous: Some(self.to_bytes()?.into()), ..Options::clone(&asked) };
        Ok(Update { table: old.followed_by(more, format)?, options })
    }
}

/// What a fit starts from.
pub struct Start {
    pub spec: Spec,
    /// The run that some rounds have made.
    pub so_far: Option<Run>,
    /// An earlier posterior's chains.
    pub warm: Option<Warm>,
    /// For one posterior, the held-out rows' record of its recipe.
    pub stack: Option<Stack>,
}

/// What is kept of the `run` for the `table`. If it is searched again, a note says why.
pub fn carry(run: &Run, table: &Table, spec: &Spec, observer: &mut dyn FnMut(Event)) -> Result<Start> {
    let checkpoint = Checkpoint::of(run, "the run")?;
    let spec = &Spec::new(Options::clone(spec), checkpoint.asked.as_ref().and_then(|asked| asked.recipe));
    let record = &run.leader().record;
    let is_quick = !record.model.interpolates() && !spec.is_one_posterior();
    if is_quick && table.folds.as_ref().map_or(table.rows(), |folds| folds.dealt_from) <= spec.tuning.update.few_rows {
        return Ok(Start { spec: spec.clone(), so_far: None, warm: None, stack: None });
    }
    let noise = if record.scaling.response_model.noise_free { Noise::Known(0.0) } else { spec.noise };
    let has_larger_tau =
        run.stack.as_ref().is_some_and(|stack| !stack.is_ensemble && stack.entries[0].recipe.larger_tau);
    let tau = if has_larger_tau { Tau::Fixed(record.model.tau[0], record.model.tau[1]) } else { spec.tau };
    let linear = if record.added_linear().is_some() { Linear::Yes } else { spec.linear };
    let kept =
        spec.with_local(record.local.is_some()).with(|own| (own.noise, own.tau, own.linear) = (noise, tau, linear));
    let is_range = |size: Size| matches!(size, Size::Range(..));
    let choice = checkpoint.choice.as_ref();
    let warm = |role: Role| {
        let scaling = rescaled(&record.scaling, table, spec).filter(|_| choice.is_some())?;
        Some(Warm::new(run.leader(), choice, scaling, spec.tuning.search.deep_chains, role))
    };
    let searched = run.ensemble().map(|stack| stack.searched_rows).or(choice.and_then(|choice| choice.searched_rows));
    let is_cut = run
        .ensemble()
        .map_or(choice.is_some_and(|choice| choice.cut_short), |stack| stack.cut_short || choice.is_none());
    let mut may_compete = false;
    let cause = if is_range(spec.depth) || is_range(spec.width) || spec.prior == Prior::Oracle {
        "its prior asks for that"
    } else if run.members.iter().any(|(_, member)| rescaled(&member.record.scaling, table, spec).is_none()) {
        "the new rows have other levels, gaps or values where the old had one"
    } else if kept.interpolates(table.rows()) != record.model.interpolates() {
        "the rows are now more than the knots"
    } else if kept.is_noise_free() && contradiction(table, spec).is_some() {
        "the new rows show noise"
    } else if !run.members.iter().all(|(_, member)| admits(&member.record, table)) {
        "the new responses do not suit the likelihood"
    } else {
        may_compete = record.model.interpolates() && run.leader().states[0].shape.depth() > 0 && spec.is_noise_free();
        if is_cut || spec.effort > checkpoint.spec.effort {
            "the last search was shorter"
        } else if table.rows() as f64 >= spec.tuning.update.growth * searched.unwrap_or(record.rows) as f64 {
            "the rows have grown by half"
        } else if let Some(stack) = run.ensemble() {
            let stack = Stack { round: Round::TakeIn, ..with_new_rows(run, stack, table)? };
            let so_far = Some(weighed(stack, run.members.iter().map(|(_, member)| member.clone())));
            return Ok(Start { spec: spec.clone(), so_far, warm: None, stack: None });
        } else if are_surprising(run, table, spec)? {
            "the run predicts the new rows poorly"
        } else {
            let stack = run.stack.as_ref().map(|stack| with_new_rows(run, stack, table)).transpose()?;
            let stack = stack.map(|stack| described(Run { stack: Some(stack), ..run.clone() }, table)).transpose()?;
            let stack = stack.and_then(|run| run.stack);
            return Ok(Start { spec: kept, so_far: None, warm: warm(Role::Settles), stack });
        }
    };
    observer(Event::Note(format!("the model is searched for again, because {cause}")));
    let rival = warm(Role::Competes).filter(|_| may_compete);
    Ok(Start { spec: spec.clone(), so_far: None, warm: rival, stack: None })
}

/// Whether a member's likelihood can take all of the table's responses.
fn admits(record: &Record, table: &Table) -> bool {
    let event = record.scaling.response_model.event;
    let admits = |y: f64| event.map_or(record.admits(y), |event| event.codes.contains(&y));
    (0..table.rows()).map(|row| table.response(row)).all(admits)
}

/// The `stack` with the table's new rows first among its held-out ones. No member has seen those, but with blocks they may be
/// of a known subject, and then say nothing of new ones. Those after the last time join the last span.
fn with_new_rows(run: &Run, stack: &Stack, table: &Table) -> Result<Stack> {
    let new = (run.leader().record.rows..table.rows()).take(CHECKED_ROWS).filter(|_| table.blocks.is_none());
    let (later, rows): (Vec<usize>, Vec<usize>) = new.partition(|&row| run.is_later(table.row(row)));
    let (mut stack, has_spans) = (stack.clone(), !stack.later_rows.is_empty());
    for entry in &mut stack.entries {
        let is_own = |member: &Arc<Member>| !stack.is_ensemble || member.record.recipe == Some(entry.recipe);
        let own: Vec<_> = run.members.iter().map(|(_, member)| member.clone()).filter(is_own).collect();
        let predict = |rows: &[usize]| {
            forecasts(own.clone(), table, rows, &table.inputs_of(rows.iter().copied()), stack.has_counts)
        };
        entry.forecasts.splice(..0, predict(&rows)?);
        if !(has_spans && entry.ahead.is_empty()) {
            entry.ahead.splice(..0, predict(&later)?);
        }
    }
    let event = run.scaling().response_model.event;
    stack.rows.splice(..0, rows.iter().map(|&row| held_out(table, event, row, row)));
    stack.line.iter_mut().for_each(|line| line.first += rows.len());
    stack.later_rows.splice(..0, later.iter().map(|&row| held_out(table, event, row, 0)));
    Ok(stack)
}

/// Whether the table's new rows lie further from the run's predictions than chance explains.
fn are_surprising(run: &Run, table: &Table, spec: &Spec) -> Result<bool> {
    let rows: Vec<usize> = (run.leader().record.rows..table.rows()).take(CHECKED_ROWS).collect();
    let model = &run.scaling().response_model;
    let observed = |y: f64| model.event.map_or(y, |event| event.observed(y));
    let x = table.inputs_of(rows.iter().copied());
    let predictions = Predictor::new(run, 0.95)?.predict_given(&x, &table.given(model, &rows))?;
    let squares: f64 = rows
        .iter()
        .zip(predictions)
        .map(|(&row, at)| ((observed(table.response(row)) - at.mean) / at.y_sd).powi(2))
        .sum();
    let rules = spec.tuning.update;
    let count = rows.len() as f64;
    Ok(ChiSquared::new(count)
        .is_ok_and(|law| squares > rules.mean_square * count && law.sf(squares) < rules.probability))
}
