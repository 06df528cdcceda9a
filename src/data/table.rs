//! Training data in the user's units.

use std::collections::HashSet;
use std::path::Path;

use super::read::read_table;
use super::{Format, Origin, Selection, Variable};
use crate::error::{Result, refuse};
use crate::memory;

pub const MOST_ROWS: usize = 1_000_000_000;

/// Training data: named inputs and one response.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) variables: Vec<Variable>,
    /// For each of the model's inputs, the name of its variable.
    pub(crate) inputs: Vec<String>,
    pub(crate) target: String,
    /// Row after row: the model's inputs, then the response.
    pub(super) values: Vec<f64>,
    /// All of the file's columns.
    pub(crate) header: Vec<String>,
    /// The file's rows that were left out, in increasing order.
    pub(super) dropped: Vec<usize>,
    pub(super) notes: Vec<String>,
    pub(crate) origin: Option<Origin>,
}

impl Table {
    /// Builds a table from `x`, which lists the inputs row after row, and the response `y`.
    pub fn new(inputs: &[impl AsRef<str>], x: &[f64], target: &str, y: &[f64]) -> Result<Self> {
        if inputs.is_empty() || x.len() != inputs.len() * y.len() {
            refuse!("x has {} values, but there are {} rows of {} inputs", x.len(), y.len(), inputs.len());
        }
        let mut seen = HashSet::from([target]);
        if let Some(name) = inputs.iter().map(AsRef::as_ref).find(|name| !seen.insert(name)) {
            refuse!("more than one column is called {name:?}");
        }
        let values = x.chunks(inputs.len()).zip(y).flat_map(|(x, y)| x.iter().chain([y])).copied().collect();
        Self::of(inputs.iter().map(|name| Variable::numeric(name.as_ref())).collect(), target.to_owned(), values)
    }

    /// Reads delimited text or Parquet; from standard input if `path` is `-`. Show its user the [notes](Self::notes).
    pub fn read(path: impl AsRef<Path>, format: &Format, selection: &Selection) -> Result<Self> {
        let table = read_table(path.as_ref(), format, selection)?;
        Ok(Self { origin: Some(Origin::new(path.as_ref(), format, selection)), ..table })
    }

    /// `values` lists, row after row, each variable's value and then the response.
    pub(super) fn of(variables: Vec<Variable>, target: String, mut values: Vec<f64>) -> Result<Self> {
        let (columns, rows) = (variables.len() + 1, values.len() / (variables.len() + 1));
        if rows < 2 {
            refuse!("a fit needs at least 2 rows, and there are {rows}");
        }
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            let name = variables.get(at % columns).map_or(&target, |variable| &variable.name);
            refuse!("row {}, column {name:?}: {} is not a finite number", at / columns + 1, values[at]);
        }
        let inputs: Vec<String> = variables.iter().flat_map(|each| vec![each.name.clone(); each.width()]).collect();
        if inputs.len() > variables.len() {
            memory::check(
                "this table",
                2.0 * rows as f64 * inputs.len() as f64,
                "--ignore the categories of most levels",
            )?;
            let response = Variable::numeric(&target);
            let kinds = variables.iter().chain([&response]).cycle();
            values = values.iter().zip(kinds).flat_map(|(&value, variable)| variable.expand(value)).collect();
        }
        let (header, dropped, notes) = Default::default();
        Ok(Self { variables, inputs, target, values, header, dropped, notes, origin: None })
    }

    /// What was made of the file, for its user to check: skipped titles, categories, rows that were left out.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A checksum of the names, the levels and the numbers. How the file spelt them does not count.
    pub(crate) fn fingerprint(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        let names = self.variables.iter().flat_map(|each| [&each.name].into_iter().chain(&each.levels));
        names.chain([&self.target]).for_each(|name| hasher.update(&[name.as_bytes(), b"\0"].concat()));
        for part in self.values.chunks(1 << 12) {
            hasher.update(part.iter().map(|value| (value + 0.0).to_le_bytes()).collect::<Vec<_>>().as_flattened());
        }
        hasher.finalize()
    }

    /// A row's index among those of the file.
    pub(crate) fn place(&self, row: usize) -> usize {
        self.dropped.iter().fold(row, |place, &dropped| place + usize::from(dropped <= place))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len() / (self.inputs.len() + 1)
    }

    /// The inputs of a row, then its response.
    pub(crate) fn row(&self, row: usize) -> &[f64] {
        let columns = self.inputs.len() + 1;
        &self.values[row * columns..][..columns]
    }
}
