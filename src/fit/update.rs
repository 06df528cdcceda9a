//! A fit to a run's rows and some more, which starts from the run's chains unless those rows call for a new search.

use std::path::Path;
use std::sync::Arc;

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::checkpoint::Checkpoint;
use super::noise_free::contradiction;
use super::rounds::{described, weighed};
use super::trials::{forecasts, given, held_out};
use crate::data::{
    Column, ColumnMap, Format, Origin, RESPONSE_REACH, Scaling, Source, Table, TargetEncoder, Transform, Variable,
};
use crate::error::{Result, refuse};
use crate::model::Prior;
use crate::options::{Local, Noise, Options, Scale, Size};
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
        let old = self.own_table(&checkpoint, train, &more, format)?;
        let asked = checkpoint.asked.unwrap_or(checkpoint.options);
        let options = Options { threads: None, previous: Some(Arc::new(self.clone())), ..asked };
        Ok(Update { table: old.followed_by(more, format)?, options })
    }

    /// The run's rows, if possible with the columns that it does not hold. A file that has grown since begins with them.
    fn own_table(
        &self,
        checkpoint: &Checkpoint,
        train: Option<Source>,
        more: &Source,
        format: &Format,
    ) -> Result<Table> {
        let origin = checkpoint.origin.clone().unwrap_or_default();
        let held = checkpoint.table.as_deref();
        let own = |mut table: Table| {
            if table.rows() > self.leader().record.rows {
                table = table.first(self.leader().record.rows)?;
            }
            for variable in &mut table.variables {
                variable.identifier =
                    self.scaling().variables.iter().any(|own| own.identifier && own.name == variable.name);
            }
            let is_own = match held {
                Some(held) => held.withheld().fingerprint() == table.withheld().fingerprint(),
                None => table.fingerprint() == checkpoint.fingerprint,
            };
            if !is_own {
                refuse!("the run was fitted to another table; pass the original with --train");
            }
            Ok(table)
        };
        match (train, held) {
            (Some(train), _) => return own(origin.read(train)?),
            (None, Some(held)) if !held.is_withheld() => return Ok(held.clone()),
            _ => {}
        }
        let found = origin.read_again().and_then(own).or_else(|error| match *more {
            Source::File(path) if path.is_file() => {
                let format =
                    Format { missing: format.missing.clone().or(origin.format.missing.clone()), ..format.clone() };
                Origin { format, ..origin.clone() }.read(Source::File(path)).and_then(own).map_err(|_| error)
            }
            _ => Err(error),
        });
        match (found, held) {
            (Err(_), Some(held)) if held.lacks_key() => {
                refuse!(
                    "the run does not hold the column of --validate-by, which is no input; pass its table with --train"
                )
            }
            (Err(_), Some(held)) => Ok(held.clone()),
            (found, _) => found,
        }
    }
}

/// What an update keeps of the previous run.
pub enum Carried {
    /// Its members, weighed again. They have yet to take the new rows in.
    Ensemble(Run),
    /// One posterior's chains, the options that keep its choices, and its held-out rows with the new ones.
    Chains { chains: Box<Warm>, options: Box<Options>, stack: Option<Stack> },
}

/// What is kept of the `run` for the `table`. If it is searched again, a note says why.
pub fn carry(run: &Run, table: &Table, options: &Options, observer: &mut dyn FnMut(Event)) -> Result<Option<Carried>> {
    let checkpoint = Checkpoint::of(run, "the run")?;
    let record = &run.leader().record;
    let noise = if record.scaling.response_model.noise_free { Noise::Known(0.0) } else { options.noise };
    let kept = Options { noise, local: if record.local.is_some() { Local::Yes } else { Local::No }, ..options.clone() };
    let is_range = |size: Size| matches!(size, Size::Range(..));
    let choice = checkpoint.choice.as_ref();
    let warm = |role: Role| {
        let scaling = rescaled(&record.scaling, table, options).filter(|_| choice.is_some())?;
        Some(Box::new(Warm::new(run.leader(), choice, scaling, options.tuning().search.deep_chains, role)))
    };
    let searched = run.ensemble().map(|stack| stack.searched_rows).or(choice.and_then(|choice| choice.searched_rows));
    let is_cut = run
        .ensemble()
        .map_or(choice.is_some_and(|choice| choice.cut_short), |stack| stack.cut_short || choice.is_none());
    let mut may_compete = false;
    let cause = if is_range(options.depth) || is_range(options.width) || options.prior == Prior::Oracle {
        "its prior asks for that"
    } else if run.members.iter().any(|(_, member)| rescaled(&member.record.scaling, table, options).is_none()) {
        "the new rows have other levels, gaps or values where the old had one"
    } else if kept.interpolates(table.rows()) != record.model.interpolates() {
        "the rows are now more than the knots"
    } else if kept.is_noise_free() && contradiction(table, options).is_some() {
        "the new rows show noise"
    } else if !run.members.iter().all(|(_, member)| admits(&member.record, table)) {
        "the new responses do not suit the likelihood"
    } else {
        may_compete =
            record.model.interpolates() && run.leader().states[0].shape.depth() > 0 && options.is_noise_free();
        if is_cut || options.effort > checkpoint.options.effort {
            "the last search was shorter"
        } else if table.rows() as f64 >= options.tuning().update.growth * searched.unwrap_or(record.rows) as f64 {
            "the rows have grown by half"
        } else if let Some(stack) = run.ensemble() {
            let stack = Stack { round: Round::TakeIn, ..with_new_rows(run, stack, table)? };
            return Ok(Some(Carried::Ensemble(weighed(stack, run.members.iter().map(|(_, member)| member.clone())))));
        } else if are_surprising(run, table, options)? {
            "the run predicts the new rows poorly"
        } else {
            let stack = run.stack.as_ref().map(|stack| with_new_rows(run, stack, table)).transpose()?;
            let stack = stack.map(|stack| described(Run { stack: Some(stack), ..run.clone() }, table)).transpose()?;
            let stack = stack.and_then(|run| run.stack);
            return Ok(warm(Role::Settles).map(|chains| Carried::Chains { chains, options: Box::new(kept), stack }));
        }
    };
    observer(Event::Note(format!("the model is searched for again, because {cause}")));
    let options = Box::new(options.clone());
    Ok(warm(Role::Competes).filter(|_| may_compete).map(|chains| Carried::Chains { chains, options, stack: None }))
}

/// Whether a member's likelihood can take all of the table's responses.
fn admits(record: &Record, table: &Table) -> bool {
    (0..table.rows()).map(|row| table.response(row)).all(|y| match record.scaling.response_model.event {
        Some(event) => event.codes.contains(&y),
        None if record.model.likelihood.has_link() => y >= 0.0 && y.fract() == 0.0,
        None => y > 0.0 || record.scaling.response.transform == Transform::Identity,
    })
}

/// The `stack` with the table's new rows first among its held-out ones. No member has seen those, but with blocks they may be
/// of a known subject, and then say nothing of new ones.
fn with_new_rows(run: &Run, stack: &Stack, table: &Table) -> Result<Stack> {
    let new = (run.leader().record.rows..table.rows()).take(CHECKED_ROWS).filter(|_| table.blocks.is_none());
    let rows: Vec<usize> = new.collect();
    let mut stack = stack.clone();
    for entry in &mut stack.entries {
        let is_own = |member: &Arc<Member>| !stack.is_ensemble || member.record.recipe == Some(entry.recipe);
        let own = run.members.iter().map(|(_, member)| member.clone()).filter(is_own).collect();
        entry
            .forecasts
            .splice(..0, forecasts(own, table, &rows, &table.inputs_of(rows.iter().copied()), stack.has_counts)?);
    }
    let event = run.scaling().response_model.event;
    stack.rows.splice(..0, rows.iter().map(|&row| held_out(table, event, row, row)));
    Ok(stack)
}

/// The `old` maps stretched to the table's ranges, unless its columns need other inputs.
pub fn rescaled(old: &Scaling, table: &Table, options: &Options) -> Option<Scaling> {
    let variable = |(j, (old, new)): (usize, (&Variable, &Variable))| {
        let is_alike =
            old.name == new.name && old.levels == new.levels && old.imputed.is_some() == new.imputed.is_some();
        let encoding = || if old.encoding.is_empty() { Vec::new() } else { TargetEncoder::new(table, j).means(None) };
        is_alike.then(|| Variable { encoding: encoding(), ..old.clone() })
    };
    let variables = old.variables.iter().zip(&table.variables).enumerate().map(variable).collect::<Option<Vec<_>>>()?;
    if old.variables.len() != table.variables.len() || old.response.is_constant() {
        return None;
    }
    let mut new = Scaling { holds_far_inputs: old.holds_far_inputs, ..Scaling::identity(table, variables) };
    new.inputs
        .iter_mut()
        .zip(&old.inputs)
        .for_each(|(new, old)| *new = ColumnMap { transform: old.transform, bulk: old.bulk, ..new.clone() });
    if options.scale == Scale::Auto {
        new = new.onto(options.reach.unwrap_or(RESPONSE_REACH));
    }
    new.inputs
        .iter_mut()
        .zip(&old.inputs)
        .filter(|(_, old)| old.period().is_some() || !old.ranks.is_empty())
        .for_each(|(new, old)| *new = ColumnMap { range: old.range.and(new.range), ..old.clone() });
    new.inputs.iter().zip(&old.inputs).all(|(new, old)| (new.unit == 0.0) == (old.unit == 0.0)).then_some(new)
}

/// Whether the table's new rows lie further from the run's predictions than chance explains.
fn are_surprising(run: &Run, table: &Table, options: &Options) -> Result<bool> {
    let rows: Vec<usize> = (run.leader().record.rows..table.rows()).take(CHECKED_ROWS).collect();
    let model = &run.scaling().response_model;
    let observed = |y: f64| model.event.map_or(y, |event| event.observed(y));
    let x = table.inputs_of(rows.iter().copied());
    let predictions = Predictor::new(run, 0.95)?.predict_given(&x, &given(model, table, &rows))?;
    let squares: f64 = rows
        .iter()
        .zip(predictions)
        .map(|(&row, at)| ((observed(table.response(row)) - at.mean) / at.y_sd).powi(2))
        .sum();
    let rules = options.tuning().update;
    let count = rows.len() as f64;
    Ok(ChiSquared::new(count)
        .is_ok_and(|law| squares > rules.mean_square * count && law.sf(squares) < rules.probability))
}
