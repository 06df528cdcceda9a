//! A fit to a run's rows and some more, which starts from the run's chains unless those rows call for a new search.

use std::path::Path;
use std::sync::Arc;

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::checkpoint::Checkpoint;
use super::noise_free::contradiction;
use crate::data::{Column, ColumnMap, Format, Origin, RESPONSE_REACH, Scaling, Source, Table, Variable, condensed};
use crate::error::{Result, refuse};
use crate::model::Prior;
use crate::options::{Local, Noise, Options, Scale, Size};
use crate::posterior::Predictor;
use crate::progress::Event;
use crate::search::Warm;
use crate::store::Run;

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
            if table.rows() > self.record.rows {
                table = table.first(self.record.rows)?;
            }
            for variable in &mut table.variables {
                variable.identifier =
                    self.record.scaling.variables.iter().any(|own| own.identifier && own.name == variable.name);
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

/// The previous run's chains for the `table`, with the `options` that keep its choices; or a note of why it is searched again.
pub fn warm_start(table: &Table, options: &mut Options, observer: &mut dyn FnMut(Event)) -> Result<Option<Warm>> {
    let Some(run) = options.previous.take() else { return Ok(None) };
    let checkpoint = Checkpoint::of(&run, "the run")?;
    let record = &run.record;
    let rules = options.tuning().update;
    let noise = if record.scaling.response_model.noise_free { Noise::Known(0.0) } else { options.noise };
    let kept = Options { noise, local: if record.local.is_some() { Local::Yes } else { Local::No }, ..options.clone() };
    let is_range = |size: Size| matches!(size, Size::Range(..));
    let both = checkpoint.choice.as_ref().zip(rescaled(&record.scaling, table, options));
    let warm = both.map(|(choice, scaling)| Warm::new(&run, choice, scaling, options.tuning().search.deep_chains));
    let mut may_compete = false;
    let cause = match (&checkpoint.choice, &warm) {
        _ if is_range(options.depth) || is_range(options.width) || options.prior == Prior::Oracle => {
            "its prior asks for that"
        }
        (_, None) => "the new rows have other levels, gaps or values where the old had one",
        _ if kept.interpolates(table.rows()) != record.model.interpolates() => "the rows are now more than the knots",
        _ if kept.is_noise_free() && contradiction(table, options).is_some() => "the new rows show noise",
        (choice, _) => {
            let searched = choice.as_ref().and_then(|choice| choice.searched_rows).unwrap_or(record.rows);
            may_compete = record.model.interpolates() && run.states[0].shape.depth() > 0 && options.is_noise_free();
            if choice.as_ref().is_some_and(|choice| choice.cut_short) || options.effort > checkpoint.options.effort {
                "the last search was shorter"
            } else if table.rows() as f64 >= rules.growth * searched as f64 {
                "the rows have grown by half"
            } else if are_surprising(&run, table, options)? {
                "the run predicts the new rows poorly"
            } else {
                *options = kept;
                return Ok(warm);
            }
        }
    };
    observer(Event::Note(format!("the model is searched for again, because {cause}")));
    Ok(warm.filter(|_| may_compete).map(Warm::competing))
}

/// The `old` maps stretched to the table's ranges, unless its columns need other inputs.
fn rescaled(old: &Scaling, table: &Table, options: &Options) -> Option<Scaling> {
    let variable = |(j, (old, new)): (usize, (&Variable, &Variable))| {
        let is_alike =
            old.name == new.name && old.levels == new.levels && old.imputed.is_some() == new.imputed.is_some();
        let encoding = if old.encoding.is_empty() { Vec::new() } else { condensed(table, j).encoding };
        (is_alike && encoding.len() == old.encoding.len()).then(|| Variable { encoding, ..old.clone() })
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
        .filter(|(_, old)| old.period().is_some())
        .for_each(|(new, old)| *new = old.clone());
    new.inputs.iter().zip(&old.inputs).all(|(new, old)| (new.unit == 0.0) == (old.unit == 0.0)).then_some(new)
}

/// Whether the table's new rows lie further from the run's predictions than chance explains.
fn are_surprising(run: &Run, table: &Table, options: &Options) -> Result<bool> {
    let d = table.variables.len();
    let rows: Vec<usize> = (run.record.rows..table.rows()).take(CHECKED_ROWS).collect();
    let x: Vec<f64> = rows.iter().flat_map(|&row| &table.row(row)[..d]).copied().collect();
    let model = &run.record.scaling.response_model;
    let given = table.auxiliary.listed().find(|(_, (name, _))| Some(name) == model.given());
    let given: Vec<f64> = given.iter().flat_map(|(_, (_, values))| rows.iter().map(|&row| values[row])).collect();
    let observed = |y: f64| model.event.map_or(y, |event| event.predicted[usize::from(y == event.codes[1])]);
    let predictions = Predictor::new(run, 0.95)?.predict_given(&x, &given)?;
    let squares: f64 = rows
        .iter()
        .zip(predictions)
        .map(|(&row, at)| ((observed(table.row(row)[d]) - at.mean) / at.y_sd).powi(2))
        .sum();
    let rules = options.tuning().update;
    let count = rows.len() as f64;
    Ok(ChiSquared::new(count)
        .is_ok_and(|law| squares > rules.mean_square * count && law.sf(squares) < rules.probability))
}
