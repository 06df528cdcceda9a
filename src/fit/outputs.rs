//! Fits a table of several outputs, one after another, and joins their runs. Each output's checkpoints hold those that are finished.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checkpoint::{Checkpoint, Whole};
use super::device::Opener;
use super::hurdle;
use super::whole::one_output;
use crate::data::{MIN_CLASS_ROWS, Table, listed};
use crate::error::{Error, Result, refuse};
use crate::options::{Effort, Likelihood, Local, Noise, Spec};
use crate::progress::{Event, Progress, once_each};
use crate::store::{Classes, Folder, HeldOut, Joint, Run};

/// With more classes than this, each gets the next lower effort.
const FULL_CLASSES: usize = 10;
/// An end of a hurdle that fewer rows lie at gets a quick fit.
const FULL_EVENTS: f64 = 20.0;
/// An output gets this long even after the time limit, which is no limit at all if it is 0.
const LEAST_TIME: Duration = Duration::from_millis(1);

struct Fitter<'a> {
    whole: Whole,
    /// What every output's checkpoint says of the whole table.
    shared: Checkpoint,
    /// The checkpoint of the output that was under way.
    current: Option<Checkpoint>,
    /// The outputs so far.
    count: usize,
    began: Instant,
    folder: Option<&'a Folder>,
    open: Opener,
    observer: &'a mut (dyn FnMut(Event) + Send),
}

/// Takes the fit of a `whole` table from its checkpoint to its end.
pub fn run(
    table: &Table,
    (whole, checkpoint): (Whole, Checkpoint),
    folder: Option<&Folder>,
    open: Opener,
    observer: &mut (dyn FnMut(Event) + Send),
) -> Result<Run> {
    let bytes = whole.extended.as_deref().map(Vec::as_slice).or(whole.asked.previous.as_deref());
    let earlier = bytes.map(Run::from_bytes).transpose()?;
    let Checkpoint { origin, table: held, fingerprint, .. } = &checkpoint;
    let shared =
        Checkpoint { origin: origin.clone(), table: held.clone(), fingerprint: *fingerprint, ..Checkpoint::default() };
    let (spec, current) = (whole.asked.clone(), whole.current.map(|_| checkpoint));
    let observer = &mut once_each(observer);
    let mut fitter = Fitter { whole, shared, current, count: 0, began: Instant::now(), folder, open, observer };
    fitter.joined(table, &spec, earlier.as_ref(), [0.0, 1.0])
}

impl Fitter<'_> {
    /// The run of any table. It goes on from an `earlier` one, and takes this `span` of the whole fit.
    fn joined(&mut self, table: &Table, spec: &Spec, earlier: Option<&Run>, span: [f64; 2]) -> Result<Run> {
        if !table.has_outputs() {
            return self.with_hurdle(table, spec, earlier, span);
        }
        let mut classes = table.class_counts().map(|counts| self.classes(table, counts, spec)).transpose()?;
        let count = classes.as_ref().map_or(table.targets().count(), |own| own.fitted.len());
        let own_spec = spec.with(|own| {
            own.event = if classes.is_some() { Some(String::new()) } else { own.event.take() };
            if classes.is_some() && count > FULL_CLASSES {
                own.effort = if own.effort == Effort::Thorough { Effort::Normal } else { Effort::Quick };
            }
        });
        let (mut outputs, folds) = (Vec::new(), classes.as_ref().map(|_| table.shared_folds(&[])));
        for index in 0..count {
            let own =
                classes.as_ref().map_or_else(|| table.of_response(index), |own| table.of_class(own.fitted[index]));
            let (earlier, own) = (part_named(earlier, &own.target), Table { folds: folds.clone(), ..own });
            outputs.push(Arc::new(self.joined(&own, &own_spec, earlier, share_of(span, index, count))?));
        }
        classes.iter_mut().for_each(|classes| classes.calibrate(&held_out(table, &outputs)));
        Ok(Run::of_outputs(Joint { outputs, classes, hurdle: None, rows: table.rows(), effort: spec.effort }))
    }

    /// The run of a number or of two levels: its own fit, and beside that any hurdle that the rows suit.
    fn with_hurdle(&mut self, table: &Table, spec: &Spec, earlier: Option<&Run>, span: [f64; 2]) -> Result<Run> {
        let ends = hurdle::ends(table, spec);
        let whole = part_named(earlier, &table.target).or(earlier);
        if ends.is_empty() {
            return self.output(table.clone(), spec, whole, span);
        }
        let (first, all) = (self.count, span);
        let span = |index: usize| share_of(span, index, ends.len() + 2);
        self.whole.stands_alone = self.count == 0 && span(ends.len() + 1)[1] == 1.0;
        let whole =
            self.output(Table { folds: Some(table.shared_folds(&ends)), ..table.clone() }, spec, whole, span(0));
        self.whole.stands_alone = false;
        let whole = whole?;
        // A response without noise has no held-out rows to weigh a hurdle.
        if !whole.is_ensemble() {
            return Ok(whole);
        }
        let (mut outputs, mut stage_rows) = (vec![Arc::new(whole)], Vec::new());
        for stage in 0..=ends.len() {
            let (rows, own) = table.of_stage(&ends, stage);
            let events = own.column(own.variables.len()).iter().sum::<f64>();
            let effort = if stage < ends.len() && events < FULL_EVENTS { Effort::Quick } else { spec.effort };
            let (spec, earlier) = (spec.with(|own| own.effort = effort), part_named(earlier, &own.target));
            match self.output(own, &spec, earlier, span(1 + stage)) {
                // Like any recipe, a hurdle may not suit the rows.
                Err(Error::Input(_) | Error::Numerical(_)) => {
                    self.whole.finished.resize(self.count, Default::default());
                    return Ok(Arc::unwrap_or_clone(outputs.swap_remove(0)));
                }
                run => outputs.push(Arc::new(run?)),
            }
            stage_rows.push(rows);
        }
        Ok(match hurdle::weighed(table, &ends, &outputs, &stage_rows)? {
            // A stage that an update searched for again has held out other rows than the rest, so all are fitted anew.
            None if earlier.is_some_and(|own| own.hurdle().is_some()) => {
                self.whole.finished.truncate(first);
                self.count = first;
                self.with_hurdle(table, spec, None, all)?
            }
            None => Arc::unwrap_or_clone(outputs.swap_remove(0)),
            hurdle => {
                Run::of_outputs(Joint { outputs, classes: None, hurdle, rows: table.rows(), effort: spec.effort })
            }
        })
    }

    /// The classes of a table, before they are calibrated. It refuses the flags that do not suit them.
    fn classes(&mut self, table: &Table, counts: Vec<usize>, spec: &Spec) -> Result<Classes> {
        let Table { target: name, levels, auxiliary, .. } = table;
        let flags = [
            ("--likelihood", ![Likelihood::Auto, Likelihood::Bernoulli].contains(&spec.likelihood)),
            ("--transform", spec.transform.rescales()),
            ("--noise", spec.noise != Noise::Auto || auxiliary.noise.is_some()),
            ("--offset", auxiliary.offset.is_some()),
            ("--event", spec.event.as_ref().is_some_and(|event| !event.is_empty())),
            ("--local yes", spec.local == Local::Yes),
        ];
        if let Some((flag, _)) = flags.iter().find(|(_, is_given)| *is_given) {
            refuse!("the response {name:?} has {} classes, which {flag} does not suit", levels.len());
        }
        let (fitted, rare): (Vec<usize>, Vec<usize>) =
            (0..counts.len()).partition(|&own| counts[own] >= MIN_CLASS_ROWS);
        if fitted.is_empty() {
            refuse!(
                "no class of the response {name:?} has {MIN_CLASS_ROWS} rows. Is it an identifier? --target chooses the column"
            );
        }
        if !rare.is_empty() {
            let names = listed(&Vec::from_iter(rare.into_iter().map(|class| &levels[class])));
            let note = format!("a class of under {MIN_CLASS_ROWS} rows has the same probability in every row: {names}");
            (self.observer)(Event::Note(note));
        }
        Ok(Classes { name: name.clone(), levels: levels.clone(), counts, fitted, ..Classes::default() })
    }

    /// The run of a table that has no outputs.
    fn output(&mut self, table: Table, spec: &Spec, earlier: Option<&Run>, [start, end]: [f64; 2]) -> Result<Run> {
        self.count += 1;
        if let Some(bytes) = self.whole.finished.get(self.count - 1) {
            return Ok(Run::from_bytes(bytes)?);
        }
        let name = format!("the output {:?}", table.target);
        let mut own = match (self.current.take(), earlier.filter(|_| self.whole.extended.is_some())) {
            (Some(current), _) => current,
            (None, Some(run)) => {
                let own =
                    if run.is_ensemble() { Checkpoint::of_ensemble(run, &name) } else { Checkpoint::of(run, &name) }?;
                Checkpoint { spec: own.spec.with(|own| (own.draws, own.members) = (spec.draws, spec.members)), ..own }
            }
            (None, None) => {
                let previous = earlier.filter(|own| own.joint.is_none()).map(Run::to_bytes).transpose()?;
                let spec = spec.with(|own| own.previous = previous.map(Into::into));
                Checkpoint { asked: Some(spec.clone()), spec, ..Checkpoint::default() }
            }
        };
        let left = |limit: Duration| {
            limit.saturating_sub(self.began.elapsed()).mul_f64(((end - start) / (1.0 - start)).min(1.0))
        };
        let max_time = spec.max_time.map(|limit| left(limit).max(LEAST_TIME));
        own.spec =
            own.spec.with(|own| (own.max_time, own.threads, own.stop) = (max_time, spec.threads, spec.stop.clone()));
        let Checkpoint { origin, table: held, fingerprint, .. } = &self.shared;
        let checkpoint = Checkpoint {
            whole: Some(Whole { current: Some(self.count - 1), ..self.whole.clone() }),
            origin: origin.clone(),
            table: held.clone(),
            fingerprint: *fingerprint,
            limit_from: own.seconds,
            ..own
        };
        let observer = &mut |event| {
            (self.observer)(match event {
                Event::Progress(own) => {
                    Event::Progress(Progress { fraction: start + (end - start) * own.fraction, time_left: None, ..own })
                }
                other => other,
            });
        };
        let run =
            one_output(Cow::Owned(table), checkpoint, self.folder, self.open, observer).map_err(
                |error| match error {
                    Error::Input(cause) => Error::Input(format!("{name}: {cause}")),
                    other => other,
                },
            )?;
        if self.folder.is_some() {
            self.whole.finished.push(run.to_bytes()?.into());
        }
        Ok(run)
    }
}

/// The output of a `run` that has this name.
fn part_named<'a>(run: Option<&'a Run>, name: &str) -> Option<&'a Run> {
    run?.parts().into_iter().find(|own| own.target() == name)
}

/// One of `count` equal parts of a span.
fn share_of([start, end]: [f64; 2], index: usize, count: usize) -> [f64; 2] {
    [index, index + 1].map(|done| start + (end - start) * (done as f64 / count as f64))
}

/// The rows that every class's output has held out, each with their probabilities.
fn held_out(table: &Table, outputs: &[Arc<Run>]) -> Vec<(HeldOut, Vec<f64>)> {
    let mut all: BTreeMap<usize, (HeldOut, Vec<f64>)> = BTreeMap::new();
    for stack in outputs.iter().filter_map(|output| output.stack.as_ref()) {
        for (row, forecast) in stack.rows.iter().zip(&stack.figures.forecasts) {
            all.entry(row.row)
                .or_insert((HeldOut { y: table.response(row.row), ..*row }, Vec::new()))
                .1
                .push(forecast.mean);
        }
    }
    all.into_values().filter(|(_, own)| own.len() == outputs.len()).collect()
}
