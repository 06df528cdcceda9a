//! A run, as the estimators use it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use serde_json::json;

use super::attend::attend;
use super::columns::{Columns, Numbers};
use super::{draws, parse};
use crate::cli::args::Command;
use crate::cli::print;
use crate::cli::rows::{Complete, Results, Unusual};
use crate::data::Source;
use crate::export::quantities::attributes;
use crate::{
    Advice, Comparison, Device, Error, Event, OpenError, OutputFile, Overview, Predictor, Request, Run, Suggestion,
    Summary, Update,
};

/// So few rows are predicted sooner than more threads are started.
const FEW_ROWS: usize = 16;
/// The draws for ArviZ hold up to so many training rows without being asked.
const FEW_TRAINING_ROWS: usize = 2000;

type Rows = (Vec<String>, Numbers, Vec<String>);

#[pyclass(frozen, module = "dhgp._native")]
pub struct Fitted {
    run: Arc<Run>,
    /// The last predictor, for the factors that it has kept. It holds no GPU, which a fork would break.
    idle: Mutex<Option<Predictor<'static>>>,
}

impl From<Run> for Fitted {
    fn from(run: Run) -> Self {
        Self { run: Arc::new(run), idle: Mutex::new(None) }
    }
}

impl Fitted {
    fn exchange(&self, new: Option<Predictor<'static>>) -> Option<Predictor<'static>> {
        std::mem::replace(&mut self.idle.lock().unwrap_or_else(PoisonError::into_inner), new)
    }

    /// The names of the columns of some `results`, their cells row after row, and warnings of unusual rows. The flags are those of `predict`.
    fn rows(&self, columns: Columns, flags: &[String], listener: &Bound<PyAny>, results: Results) -> PyResult<Rows> {
        let Command::Predict(args) = parse(&["predict", "-", "-"], flags)? else { unreachable!() };
        let idle = self.exchange(None);
        let is_brief = idle.is_some()
            && results != Results::Explanations
            && columns.0.iter().all(|(_, column)| column.len() <= FEW_ROWS);
        attend(listener.py(), if is_brief { Some(1) } else { args.threads }, Some(listener), |stop, observer| {
            let mut reader = self.run.column_reader(columns.0, &args.file.format())?;
            let mut predictor = match idle {
                Some(predictor) => predictor.with_level(args.level)?,
                None => Predictor::owning(self.run.clone(), args.level)?,
            };
            let (inputs, headings) = (self.run.inputs(), results.headings(&predictor, &args)?);
            let mut unusual = Unusual::default();
            let mut all = Vec::new();
            while !stop.load(Ordering::Relaxed) {
                let block = Complete::new(
                    &reader.read(results.block_rows(&predictor))?,
                    inputs.len(),
                    inputs.len(),
                    reader.given(),
                );
                if block.whole.is_empty() {
                    break;
                }
                if all.is_empty() {
                    predictor.choose_device(
                        args.device,
                        args.adapter.as_deref(),
                        args.arithmetic,
                        &block.values,
                        &mut *observer,
                    )?;
                } else {
                    predictor.reconsider_device(&block.values, &mut *observer)?;
                }
                let mut values = results.cells(&predictor, &args, &block, unusual.rows)?.into_iter().flatten();
                unusual.count(&predictor, &block);
                let row = |&whole: &bool| std::iter::repeat_n(whole, headings.len());
                all.extend(
                    block
                        .whole
                        .iter()
                        .flat_map(row)
                        .map(|whole| whole.then(|| values.next()).flatten().unwrap_or(f64::NAN)),
                );
            }
            predictor.choose_device(Device::Cpu, None, args.arithmetic, &[], drop)?;
            self.exchange(Some(predictor));
            reader.notes().into_iter().for_each(|note| observer(Event::Note(note)));
            Ok((headings.into_iter().map(|own| own.name).collect(), Numbers(all), unusual.warnings(&inputs).collect()))
        })
    }
}

#[pymethods]
impl Fitted {
    #[new]
    fn new(py: Python, bytes: &[u8]) -> PyResult<Self> {
        attend(py, None, None, |_, _| Ok(Run::from_bytes(bytes)?.into()))
    }

    fn __getnewargs__(&self, py: Python) -> PyResult<(Vec<u8>,)> {
        attend(py, None, None, |_, _| Ok((self.run.to_bytes()?,)))
    }

    #[staticmethod]
    fn open(py: Python, folder: PathBuf) -> PyResult<Self> {
        match attend(py, None, None, |_, _| Ok(Run::open(folder)))? {
            Ok(run) => Ok(run.into()),
            Err(ref error @ OpenError::Read { ref source, .. }) => {
                Err(std::io::Error::new(source.kind(), error.to_string()).into())
            }
            Err(error) => Err(Error::from(error).into()),
        }
    }

    fn output(&self, name: &str) -> PyResult<Self> {
        Ok(self.run.output(name)?.into())
    }

    fn save(&self, py: Python, folder: PathBuf, overwrite: bool) -> PyResult<()> {
        attend(py, None, None, |_, _| self.run.save(folder, overwrite))
    }

    fn update(
        &self,
        more: Columns,
        train: Option<Columns>,
        flags: Vec<String>,
        listener: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let Command::Update(args) = parse(&["update", "-", "-", "--out=-"], &flags)? else { unreachable!() };
        attend(listener.py(), args.threads, Some(listener), |stop, observer| {
            let Update { table, mut options } = self.run.update_from_columns(more.0, train.map(|columns| columns.0))?;
            table.notes().iter().for_each(|note| observer(Event::Note(note.clone())));
            args.apply(&mut options);
            options.stop = Some(stop);
            Ok(crate::fit::start(Cow::Owned(table), &options, observer)?.into())
        })
    }

    /// Each row's index among the candidates or else NaN, its inputs, and its three results.
    fn suggest(
        &self,
        candidates: Option<Columns>,
        pending: Option<Columns>,
        flags: Vec<String>,
        listener: &Bound<PyAny>,
    ) -> PyResult<(Numbers, Option<Vec<f64>>)> {
        let Command::Suggest(args) = parse(&["suggest", "-"], &flags)? else { unreachable!() };
        attend(listener.py(), args.threads, Some(listener), |stop, observer| {
            let read = |columns: Columns| self.run.column_reader(columns.0, &args.file.format())?.read(usize::MAX);
            let pending = pending.map(read).transpose()?.unwrap_or_default();
            let request =
                Request { candidates: candidates.map(read).transpose()?, pending, stop: Some(stop), ..args.request()? };
            let Advice { suggestions, best, notes } = Predictor::new(&self.run, 0.95)?.advise(&request, args.count)?;
            notes.into_iter().for_each(|note| observer(Event::Note(note)));
            let row = |Suggestion { inputs, candidate, acquisition, prediction }| {
                [
                    vec![candidate.map_or(f64::NAN, |index| index as f64)],
                    inputs,
                    vec![acquisition, prediction.mean, prediction.sd],
                ]
                .concat()
            };
            Ok((Numbers(suggestions.into_iter().flat_map(row).collect()), best))
        })
    }

    /// What the estimators need to know of the table, as JSON.
    fn layout(&self) -> String {
        let run = &self.run;
        let scaling = run.scaling();
        let response = &scaling.response_model;
        let words = [&response.levels[..], &response.truths].concat();
        let label = |code: f64| words.get(code as usize).map_or(json!(code), |word| json!(word));
        let responses = if run.several().is_none() || run.classes().is_some() { vec![&**run] } else { run.outputs() };
        let variables = &scaling.variables;
        let those = |holds: fn(&crate::data::Variable) -> bool| {
            variables.iter().filter(|each| holds(each)).map(|each| &each.name).collect::<Vec<_>>()
        };
        json!({
            "header": scaling.header,
            "inputs": run.inputs(),
            "numeric": those(|variable| variable.is_numeric()),
            "dates": those(|variable| variable.date),
            "zones": variables.iter().filter_map(|each| Some((&each.name, scaling.zone(&each.name)?))).collect::<BTreeMap<_, _>>(),
            "booleans": those(|variable| variable.boolean),
            "levels": variables.iter().map(|variable| &variable.levels).collect::<Vec<_>>(),
            "targets": responses.iter().map(|own| own.target()).collect::<Vec<_>>(),
            "many_classes": run.classes(),
            "has_outputs": run.several().is_some(),
            "class_columns": responses.iter().filter_map(|own| Some((if responses.len() > 1 { format!("class[{}]", own.target()) } else { "class".into() }, own.classes()?))).collect::<BTreeMap<_, _>>(),
            "weights": response.columns.weights,
            "given": run.leaves().into_iter().find_map(|own| own.scaling().response_model.given()),
            "classes": response.event.filter(|event| event.predicted == [0.0, 1.0] && run.several().is_none()).map(|event| event.codes.map(label)),
            "draws": run.all_draws(),
            "outdated": run.is_outdated(),
            "attributes": run.members.iter().map(|(_, member)| attributes(member)).collect::<Vec<_>>(),
        })
        .to_string()
    }

    /// As JSON, as text, and each warning's kind. The text has the `details` or not, and is empty if that is not said.
    fn summary(
        &self,
        py: Python,
        threshold: f64,
        threads: Option<usize>,
        details: Option<bool>,
    ) -> PyResult<(String, String, Vec<String>)> {
        attend(py, threads, None, |_, _| {
            let summary = Summary::new(&self.run, threshold)?;
            let overview = details.map(|_| Overview::new(&self.run, &summary, None)).transpose()?;
            let mut text = overview.map(|own| own.to_string().into_bytes()).unwrap_or_default();
            if details == Some(true) {
                print::details(&mut text, &summary).map_err(Error::Output)?;
            }
            let kinds = summary.warnings.iter().map(|warning| format!("{:?}", warning.kind)).collect();
            Ok((json!(summary).to_string(), String::from_utf8_lossy(&text).into_owned(), kinds))
        })
    }

    fn report(&self, py: Python, threshold: f64, threads: Option<usize>) -> PyResult<String> {
        attend(py, threads, None, |_, _| self.run.report(threshold))
    }

    /// Writes a page of `report` as the program would, and returns what to tell the user of it.
    fn write_report(&self, py: Python, path: PathBuf, page: &str) -> PyResult<String> {
        attend(py, Some(1), None, |_, _| {
            let mut file = OutputFile::new(path, Run::REPORT)?;
            file.write_all(page.as_bytes()).map_err(Error::Output)?;
            file.finish().map(|()| self.run.report_note())
        })
    }

    /// Unless `with_rows` says, they have the training rows if those can be had.
    fn variables(
        &self,
        py: Python,
        threads: Option<usize>,
        member: usize,
        with_rows: Option<bool>,
        train: Option<Columns>,
    ) -> PyResult<Vec<draws::Variable>> {
        attend(py, threads, None, |_, _| {
            let table = match with_rows.or(train.is_some().then_some(true)) {
                Some(true) => Some(self.run.table_from(train.map(|columns| Source::Columns(columns.0)))?),
                Some(false) => None,
                None => self.run.table(None).ok().filter(|table| table.rows() <= FEW_TRAINING_ROWS),
            };
            draws::variables(self.run.member(member)?.leader(), table.as_ref())
        })
    }

    /// The JSON of `dhgp compare`.
    #[staticmethod]
    fn compare(runs: Vec<(String, Bound<Self>)>) -> PyResult<String> {
        let runs: Vec<(&str, &Run)> = runs.iter().map(|(name, own)| (name.as_str(), &*own.get().run)).collect();
        Ok(json!(Comparison::new(&runs)?).to_string())
    }

    /// The mean and the standard deviation of each node.
    fn hidden(&self, columns: Columns, flags: Vec<String>, listener: &Bound<PyAny>) -> PyResult<Rows> {
        self.rows(columns, &flags, listener, Results::Nodes)
    }

    fn predict(&self, columns: Columns, flags: Vec<String>, listener: &Bound<PyAny>) -> PyResult<Rows> {
        self.rows(columns, &flags, listener, Results::Predictions)
    }

    fn explain(&self, columns: Columns, flags: Vec<String>, listener: &Bound<PyAny>) -> PyResult<Rows> {
        self.rows(columns, &flags, listener, Results::Explanations)
    }

    fn draws(&self, columns: Columns, flags: Vec<String>, listener: &Bound<PyAny>, count: usize) -> PyResult<Rows> {
        self.rows(columns, &flags, listener, Results::Draws(count))
    }

    /// The mean and the standard deviation of each numeric input's.
    fn slopes(&self, columns: Columns, flags: Vec<String>, listener: &Bound<PyAny>) -> PyResult<Rows> {
        self.rows(columns, &flags, listener, Results::Slopes)
    }
}
