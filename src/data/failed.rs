//! The inputs of rows that have no response. A fit leaves those out, and `suggest` takes them as runs that failed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Column, Table, Variable, truth};

/// Only the last so many are kept.
pub const MOST_FAILED: usize = 256;

/// A level stands as its text, since it may be one that no other row has. The serialised form is part of the run's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cell {
    Number(f64),
    Text(String),
}

/// A row's cells that are not empty, by their columns' names.
pub type FailedRow = BTreeMap<String, Cell>;

/// Adds a `column` to some `rows`.
pub fn add_column(rows: &mut [FailedRow], name: &str, column: Column) {
    let cells: Vec<Option<Cell>> = match column {
        Column::Text(texts) => texts.into_iter().map(|text| text.map(Cell::Text)).collect(),
        Column::Numbers(values) | Column::Dates(values) => {
            values.into_iter().map(|value| (!value.is_nan()).then_some(Cell::Number(value))).collect()
        }
        _ => Vec::new(),
    };
    rows.iter_mut().zip(cells).for_each(|(row, cell)| row.extend(cell.map(|cell| (name.to_owned(), cell))));
}

impl Table {
    /// Its rows without a response, after some `earlier` ones that they may repeat, and with only the columns that its model has.
    pub(super) fn failed_after(&self, earlier: &[FailedRow]) -> Vec<FailedRow> {
        let is_input = |name: &String| self.variables.iter().any(|own| own.name == *name && !own.identifier);
        let mut all: Vec<FailedRow> = Vec::new();
        for mut row in earlier.iter().chain(&self.failed).cloned() {
            row.retain(|name, _| is_input(name));
            all.extend(Some(row).filter(|row| !row.is_empty() && !all.contains(row)));
        }
        all.split_off(all.len().saturating_sub(MOST_FAILED))
    }

    /// The inputs of those, row after row. A row that has a gap or a level of its own says nothing of any row that could be suggested.
    pub(crate) fn failed_inputs(&self) -> Vec<f64> {
        let value = |row: &FailedRow, own: &Variable| match row.get(&own.name) {
            _ if own.identifier => Some(0.0),
            Some(&Cell::Number(value)) => Some(value).filter(|_| own.levels.is_empty()),
            Some(Cell::Text(text)) if own.boolean => truth(text).map(f64::from),
            Some(Cell::Text(text)) => own.levels.iter().position(|level| level == text).map(|level| level as f64),
            None => None,
        };
        let row = |row| self.variables.iter().map(|own| value(row, own)).collect::<Option<Vec<f64>>>();
        self.failed.iter().filter_map(row).flatten().collect()
    }
}
