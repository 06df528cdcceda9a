//! Training data in the user's units.

use std::collections::HashSet;
use std::path::Path;

use super::RowReader;
use crate::error::{Error, Result, refuse};

/// Training data: named numeric inputs and one response.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) inputs: Vec<String>,
    pub(crate) target: String,
    /// Row after row: the inputs, then the response.
    values: Vec<f64>,
}

impl Table {
    /// Builds a table from `x`, which lists the inputs row after row, and the response `y`.
    pub fn new(inputs: &[impl AsRef<str>], x: &[f64], target: &str, y: &[f64]) -> Result<Self> {
        let inputs: Vec<String> = inputs.iter().map(|name| name.as_ref().to_owned()).collect();
        if inputs.is_empty() || x.len() != inputs.len() * y.len() {
            refuse!("x has {} values, but there are {} rows of {} inputs", x.len(), y.len(), inputs.len());
        }
        let mut seen = HashSet::from([target]);
        if let Some(name) = inputs.iter().find(|name| !seen.insert(name)) {
            refuse!("more than one column is called {name:?}");
        }
        let values = x.chunks(inputs.len()).zip(y).flat_map(|(x, y)| x.iter().chain([y])).copied().collect();
        Self { inputs, target: target.to_owned(), values }.checked()
    }

    /// Reads a CSV file. The response is the column `target`, or the last one; all others are inputs.
    pub fn read(path: impl AsRef<Path>, target: Option<&str>) -> Result<Self> {
        let file = path.as_ref().display();
        let mut reader = RowReader::with_header(path.as_ref())?;
        let mut names = reader.header().to_vec();
        reader.check_named()?;
        if names.len() < 2 {
            refuse!("{file} needs an input column and a response column; {}", reader.hint());
        }
        let target = target.unwrap_or(&names[names.len() - 1]).to_owned();
        names.retain(|name| *name != target);
        reader.choose(&[names.as_slice(), std::slice::from_ref(&target)].concat())?;
        let table = Self { inputs: names, target, values: reader.read(usize::MAX)? };
        table.checked().map_err(|error| Error::Input(format!("{file}: {error}")))
    }

    fn checked(self) -> Result<Self> {
        if self.rows() < 2 {
            refuse!("a fit needs at least 2 rows, and there are {}", self.rows());
        }
        let columns = self.inputs.len() + 1;
        if let Some(at) = self.values.iter().position(|value| !value.is_finite()) {
            let name = self.inputs.get(at % columns).unwrap_or(&self.target);
            refuse!("row {}, column {name:?}: {} is not a finite number", at / columns + 1, self.values[at]);
        }
        Ok(self)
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
