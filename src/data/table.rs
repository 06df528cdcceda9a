//! Training data in the user's units.

use std::collections::HashSet;
use std::path::Path;

use super::{
    Auxiliary, Blocks, Column, FailedRow, Folds, Format, Numbers, Origin, Responses, Schema, Selection, Source, Unit,
    Variable,
};
use crate::error::{Result, refuse};
use crate::memory;
use crate::stats::distinct;

pub const MOST_ROWS: usize = 1_000_000_000;
/// The further copies of a table that a fit may hold: the shuffled rows, and their subsets.
pub const FIT_COPIES: f64 = 2.0;

/// Training data: named inputs, and one response or several.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) variables: Vec<Variable>,

    pub(crate) target: String,
    /// The response's texts, sorted, unless it holds numbers or truths. Its values are indices into them.
    pub(crate) levels: Vec<String>,
    /// Its words for false and true, if it holds truths.
    pub(crate) truths: Vec<String>,
    /// Any further responses, with NaN where a row lacks one. The first may then lack values too.
    pub(crate) other_responses: Vec<(Variable, Vec<f64>)>,
    /// The folds of the table that it is an output of.
    pub(crate) folds: Option<Folds>,
    /// Each such column's name and values.
    pub(crate) auxiliary: Auxiliary<(String, Vec<f64>)>,
    /// Row after row: the variables, with NaN for a missing number or truth, and then the response.
    pub(crate) values: Vec<f64>,
    /// All of the file's columns.
    pub(crate) header: Vec<String>,
    /// The file's rows that were left out, in increasing order.
    pub(crate) dropped: Vec<usize>,
    /// Those of them that have no response.
    pub(crate) failed: Vec<FailedRow>,
    pub(crate) notes: Vec<String>,
    pub(crate) origin: Option<Origin>,
    pub(crate) blocks: Option<Blocks>,
    /// The column that those come from, and its values.
    pub(crate) key: Option<(Variable, Vec<f64>)>,
    /// Whether the offsets are the exposures' logarithms.
    pub(crate) logarithmic_offset: bool,
    pub(crate) left_out: Vec<LeftOut>,
    /// `None` if it was read as a run that stores none had it.
    pub(crate) schema: Option<Schema>,
}

/// A column that is no input because it is empty or looks like an identifier, which more rows could change.
#[derive(Clone, Debug)]
pub struct LeftOut {
    pub name: String,
    /// Its cells; no cell if it is empty, and `None` in a table that a run holds.
    pub texts: Option<Vec<Option<String>>>,
}

impl LeftOut {
    pub fn is_empty(&self) -> bool {
        self.texts.as_ref().is_some_and(Vec::is_empty)
    }
}

impl Table {
    /// Builds a table from `x`, which lists the inputs row after row, and the response `y`. All must be finite;
    /// [`from_columns`](Self::from_columns) takes gaps.
    pub fn new(inputs: &[impl AsRef<str>], x: &[f64], target: &str, y: &[f64]) -> Result<Self> {
        if inputs.is_empty() || x.len() != inputs.len() * y.len() {
            refuse!("x has {} values, but there are {} rows of {} inputs", x.len(), y.len(), inputs.len());
        }
        let mut seen = HashSet::from([target]);
        if let Some(name) = inputs.iter().map(AsRef::as_ref).find(|name| !seen.insert(name)) {
            refuse!("more than one column is called {name:?}");
        }
        let values: Vec<f64> = x.chunks(inputs.len()).zip(y).flat_map(|(x, y)| x.iter().chain([y])).copied().collect();
        let columns = inputs.len() + 1;
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            let name = inputs.get(at % columns).map_or(target, AsRef::as_ref);
            refuse!("row {}, column {name:?}: {} is not a finite number", at / columns + 1, values[at]);
        }
        let names = inputs.iter().map(AsRef::as_ref).chain([target]).enumerate();
        let cells = |j: usize| values.iter().skip(j).step_by(columns).copied();
        let numbers = names.map(|(j, name)| (name.to_owned(), Numbers::new(Unit::Bare, cells(j)))).collect();
        let variables = inputs.iter().map(|name| Variable::numeric(name.as_ref())).collect();
        Ok(Self {
            schema: Some(Schema { numbers, ..Schema::default() }),
            ..Self::of(variables, target.to_owned(), values)?
        })
    }

    /// Builds a table from named columns of one length, by the rules for a Parquet file. The `selection` names the
    /// response, and says what a missing value leads to. Show its user the [notes](Self::notes).
    ///
    /// ```
    /// use dhgp::{Column, Selection, Table};
    ///
    /// let soil = ["clay", "loam", "clay", "loam"].map(|soil| Some(soil.to_owned()));
    /// let columns = [
    ///     ("rain", Column::Numbers(vec![310.0, 420.0, f64::NAN, 505.0])),
    ///     ("watered", Column::Booleans(vec![Some(true), Some(false), Some(true), Some(true)])),
    ///     ("soil", Column::Text(soil.to_vec())),
    ///     ("yield", Column::Numbers(vec![2.1, 3.4, 2.8, 4.0])),
    /// ];
    /// assert_eq!(Table::from_columns(columns, &Selection::default())?.rows(), 4);
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn from_columns(
        columns: impl IntoIterator<Item = (impl Into<String>, Column)>,
        selection: &Selection,
    ) -> Result<Self> {
        Self::of_columns(
            columns.into_iter().map(|(name, column)| (name.into(), column)).collect(),
            &Format::default(),
            selection,
        )
    }

    pub(crate) fn of_columns(columns: Vec<(String, Column)>, format: &Format, selection: &Selection) -> Result<Self> {
        Origin::new(format, selection).read(Source::Columns(columns))
    }

    /// Reads delimited text, Parquet or a workbook; from standard input if `path` is `-`. Show its user the [notes](Self::notes).
    pub fn read(path: impl AsRef<Path>, format: &Format, selection: &Selection) -> Result<Self> {
        Origin::new(format, selection).read(Source::File(path.as_ref()))
    }

    /// `values` lists, row after row, each variable's value and then the response.
    pub(super) fn of(mut variables: Vec<Variable>, target: String, values: Vec<f64>) -> Result<Self> {
        let columns = variables.len() + 1;
        let rows = values.len() / columns;
        if rows < 2 {
            refuse!("a fit needs at least 2 rows, and there are {rows}");
        }
        memory::check("a fit", FIT_COPIES * values.len() as f64, "use fewer rows or columns")?;
        let mut gaps = vec![0; columns];
        values
            .chunks(columns)
            .for_each(|row| gaps.iter_mut().zip(row).for_each(|(gaps, value)| *gaps += usize::from(value.is_nan())));
        let mut notes = Vec::new();
        for (j, variable) in variables.iter_mut().enumerate().filter(|&(j, _)| gaps[j] > 0) {
            let mut known: Vec<f64> =
                values[j..].iter().step_by(columns).copied().filter(|value| !value.is_nan()).collect();
            let middle = known.len() / 2;
            variable.imputed = Some(*known.select_nth_unstable_by(middle, f64::total_cmp).1);
            notes.push(format!(
                "column {:?} lacks {} of {rows} values, which the fit allows for",
                variable.name, gaps[j]
            ));
        }
        Ok(Self { variables, target, values, notes, ..Self::empty() })
    }

    pub(crate) fn empty() -> Self {
        Self {
            variables: Vec::new(),
            target: String::new(),
            values: Vec::new(),
            levels: Vec::new(),
            truths: Vec::new(),
            other_responses: Vec::new(),
            folds: None,
            auxiliary: Auxiliary::default(),
            header: Vec::new(),
            dropped: Vec::new(),
            failed: Vec::new(),
            notes: Vec::new(),
            origin: None,
            blocks: None,
            key: None,
            logarithmic_offset: false,
            left_out: Vec::new(),
            schema: None,
        }
    }

    /// The schema of the columns that a model of these `variables` has.
    pub(crate) fn schema_of(&self, variables: &[Variable]) -> Option<Schema> {
        let inputs = variables.iter().filter(|variable| !variable.identifier).map(|variable| variable.name.as_str());
        let auxiliary = self.auxiliary.listed().map(|(_, (name, _))| name.as_str());
        let used: HashSet<&str> = inputs.chain(auxiliary).chain(self.targets()).collect();
        self.schema.as_ref().map(|schema| schema.only(|name| used.contains(name)))
    }

    /// The responses' names.
    pub(crate) fn targets(&self) -> impl Iterator<Item = &str> {
        [self.target.as_str()].into_iter().chain(self.other_responses.iter().map(|(own, _)| own.name.as_str()))
    }

    /// If they `count`, as they do in the paper's model, makes its identifiers inputs like any other.
    pub(crate) fn count_identifiers(&mut self, count: bool) {
        self.variables.iter_mut().for_each(|variable| variable.identifier &= !count);
    }

    /// As a run holds it: without the values of any column that the model does not have.
    pub(crate) fn withheld(&self) -> Self {
        let mut table = self.clone();
        let cells =
            table.values.iter_mut().zip(self.variables.iter().map(|each| each.identifier).chain([false]).cycle());
        cells.filter(|&(_, identifier)| identifier).for_each(|(value, _)| *value = 0.0);
        table.left_out.iter_mut().for_each(|column| column.texts = column.is_empty().then(Vec::new));
        table.key.take_if(|(key, _)| !self.variables.iter().any(|each| each.name == key.name && !each.identifier));
        Self { schema: self.schema_of(&self.variables), failed: self.failed_after(&[]), ..table }
    }

    /// Whether it lacks values that an update could need.
    pub(crate) fn is_withheld(&self) -> bool {
        self.schema.is_none() || self.lacks_key() || self.left_out.iter().any(|column| column.texts.is_none())
    }

    pub(crate) fn lacks_key(&self) -> bool {
        self.blocks.is_some() && self.key.is_none()
    }

    /// What was made of the file, for its user to check: skipped titles, categories, rows that were left out.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A checksum of the names, the levels and the numbers. How the file spelt them does not count.
    pub(crate) fn fingerprint(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        let names = self.variables.iter().flat_map(|each| [&each.name].into_iter().chain(&each.levels));
        names
            .chain([&self.target])
            .chain(&self.levels)
            .chain(self.other_responses.iter().flat_map(|(own, _)| [&own.name].into_iter().chain(&own.levels)))
            .for_each(|name| hasher.update(&[name.as_bytes(), b"\0"].concat()));
        self.auxiliary.listed().for_each(|(flag, _)| hasher.update(flag.as_bytes()));
        let mut add = |values: &mut dyn Iterator<Item = f64>| {
            hasher.update(values.map(|value| (value + 0.0).to_le_bytes()).collect::<Vec<_>>().as_flattened());
        };
        // A category counts by its indicators, unless it has more levels than format 1 allows.
        let response = Variable::numeric(&self.target);
        let kinds: Vec<_> = self
            .variables
            .iter()
            .map(|each| if each.levels.len() > 1000 { &response } else { each })
            .chain([&response])
            .collect();
        for rows in self.values.chunks(kinds.len() << 6) {
            add(&mut rows.iter().zip(kinds.iter().cycle()).flat_map(|(&value, variable)| variable.expand(value)));
        }
        self.auxiliary
            .listed()
            .flat_map(|(_, (_, values))| values.chunks(1 << 12))
            .for_each(|part| add(&mut part.iter().copied()));
        self.other_responses.iter().for_each(|(_, values)| add(&mut values.iter().copied()));
        self.blocks.iter().for_each(|blocks| hasher.update(&blocks.of_rows));
        hasher.finalize()
    }

    /// A row's index among those of the file.
    pub(crate) fn place(&self, row: usize) -> usize {
        // The dropped row of index i has `dropped[i] − i` kept rows before it, and those counts never fall.
        let mut before = 0..self.dropped.len();
        while !before.is_empty() {
            let middle = before.start + before.len() / 2;
            before = if self.dropped[middle] - middle <= row { middle + 1..before.end } else { before.start..middle };
        }
        row + before.start
    }

    /// A table of some of its `rows`, which are in rising order. They keep their places in the file.
    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        let places: Vec<usize> = rows.iter().map(|&row| self.place(row)).collect();
        let those = |values: &[f64]| rows.iter().map(|&row| values[row]).collect();
        Self {
            variables: self.variables.clone(),
            target: self.target.clone(),
            levels: self.levels.clone(),
            truths: self.truths.clone(),
            auxiliary: self.auxiliary.map(|(name, values)| (name.clone(), those(values))),
            values: rows.iter().flat_map(|&row| self.row(row)).copied().collect(),
            header: self.header.clone(),
            dropped: (0..places[places.len() - 1]).filter(|place| places.binary_search(place).is_err()).collect(),
            logarithmic_offset: self.logarithmic_offset,
            schema: self.schema.clone(),
            ..Self::empty()
        }
    }

    /// The inputs of some rows, row after row.
    pub(crate) fn inputs_of(&self, rows: impl Iterator<Item = usize>) -> Vec<f64> {
        rows.flat_map(|row| &self.row(row)[..self.variables.len()]).copied().collect()
    }

    pub(crate) fn response(&self, row: usize) -> f64 {
        self.row(row)[self.variables.len()]
    }

    /// The responses of the rows in this order.
    pub(crate) fn responses(&self, order: &[usize]) -> Responses {
        Responses {
            y: order.iter().map(|&row| self.response(row)).collect(),
            auxiliary: self.auxiliary.map(|(_, values)| order.iter().map(|&row| values[row]).collect()),
            places: order.iter().map(|&row| self.place(row) as u32).collect(),
            linear: None,
        }
    }

    /// The weights, known noise or exposures of some `rows`, if a `model`'s predictions depend on any.
    pub(crate) fn given(&self, model: &super::ResponseModel, rows: &[usize]) -> Vec<f64> {
        let column = self.auxiliary.listed().find(|(_, (name, _))| Some(name) == model.given());
        column.iter().flat_map(|(_, (_, values))| rows.iter().map(|&row| values[row])).collect()
    }

    /// The variable along which later rows will be predicted.
    pub(crate) fn time(&self) -> Option<usize> {
        super::variable::time_among(&self.variables, self.schema.as_ref())
    }

    /// The different values of that variable in rising order, without any far ones.
    pub(crate) fn usual_times(&self, time: usize) -> Vec<f64> {
        let mut times = distinct(&Vec::from_iter(self.column(time).into_iter().filter(|own| !own.is_nan())));
        let [low, high] = if times.is_empty() { [0.0; 2] } else { super::bulk(&times) };
        times.retain(|own| (low..=high).contains(own));
        times
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len() / (self.variables.len() + 1)
    }

    /// A variable's values, or after the last one the responses.
    pub(crate) fn column(&self, input: usize) -> Vec<f64> {
        (0..self.rows()).map(|row| self.row(row)[input]).collect()
    }

    /// The inputs of a row, then its response.
    pub(crate) fn row(&self, row: usize) -> &[f64] {
        let columns = self.variables.len() + 1;
        &self.values[row * columns..][..columns]
    }
}
