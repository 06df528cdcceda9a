//! Columns whose types are known: those in memory, and those of a Parquet file. Nothing is guessed from their spelling.

use super::date_text;
use super::sheet::ColumnType;
use super::text::Record;
use crate::data::Zone;
use crate::error::{Result, refuse};

/// The values of one column, for [`Table::from_columns`](crate::Table::from_columns).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Column {
    /// Numbers, with NaN for a missing one.
    Numbers(Vec<f64>),
    /// Numbers in single precision, with NaN for a missing one. Each counts as the shortest decimal that stands for it,
    /// so that `0.1f32` is 0.1, as it is in a CSV or Parquet file.
    Float32(Vec<f32>),
    /// True and false, which count as 1 and 0.
    Booleans(Vec<Option<bool>>),
    /// The levels of a category, even if they look like `001` or `NA`. An empty text is missing, like `None`.
    Text(Vec<Option<String>>),
    /// Dates or times, as days since the start of 1970 in UTC, with NaN for a missing one.
    Dates(Vec<f64>),
    /// The same, from a zone such as `Asia/Tokyo` or `+09:00`. A later time that names no zone is taken to be in that one.
    ZonedDates(Vec<f64>, String),
    /// Dates or times that name no zone, as days since the start of 1970 on their own clock.
    LocalDates(Vec<f64>),
    /// Lengths of time, in seconds, with NaN for a missing one.
    Durations(Vec<f64>),
    /// Whole numbers. As the levels of a category they keep all their digits.
    Integers(Vec<Option<i128>>),
}

/// What a column is read for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Unused,
    /// Its values, in their own type.
    Values,
    /// The levels of a category, so its numbers and dates need names.
    Levels,
}

/// A table of typed columns.
pub struct Typed {
    pub header: Vec<String>,
    /// The columns that pandas wrote for a data frame's index.
    pub labels: Vec<String>,
    pub types: Vec<ColumnType>,
    /// The places of the columns that can be no input, and what they hold.
    pub unusable: Vec<(usize, &'static str)>,
    pub rows: usize,
    pub decoder: Box<dyn Decoder>,
}

/// Gives the rows of a [`Typed`] table.
pub trait Decoder: Send + Sync {
    /// Comes before the first row, with a role for each column.
    fn select(&mut self, roles: Vec<Role>) -> Result<()>;

    /// Pushes the cells of the `row` with this index, which is the next one, onto an empty record. False at the end.
    fn decode(&mut self, row: usize, record: &mut Record) -> Result<bool>;
}

impl Record {
    /// Adds a typed number, which is NaN if it is missing.
    pub fn push_number(&mut self, value: f64, role: Role) {
        let level = if role == Role::Levels && !value.is_nan() { value.to_string() } else { String::new() };
        self.push(Some(value), level.as_bytes());
    }

    /// The same for a date or a time, in days.
    pub fn push_date(&mut self, days: f64, role: Role) {
        let level = if role == Role::Levels && !days.is_nan() { date_text(days, None) } else { String::new() };
        self.push(Some(days), level.as_bytes());
    }

    /// Adds a typed boolean, as one of the two levels that count as 1 and 0.
    pub fn push_boolean(&mut self, value: bool) {
        self.push(None, if value { b"true" } else { b"false" });
    }

    /// Adds a typed cell: its number if its column holds numbers, and its text if it has any.
    pub fn push(&mut self, number: Option<f64>, text: &[u8]) {
        self.numbers.push(number);
        self.fields.push_field(text);
    }
}

/// The shortest decimal that stands for a float32. The fingerprints of runs depend on this choice.
pub fn widened(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(f64::NAN)
}

impl Column {
    fn column_type(&self) -> ColumnType {
        match self {
            Self::Dates(_) => ColumnType::Times(Some(Zone::UTC)),
            Self::ZonedDates(_, zone) => ColumnType::Times(Some(Zone::new(zone))),
            Self::LocalDates(_) => ColumnType::Times(None),
            Self::Durations(_) => ColumnType::Duration(1.0),
            _ => ColumnType::Other,
        }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Numbers(values) | Self::Durations(values) => values.len(),
            Self::Dates(values) | Self::ZonedDates(values, _) | Self::LocalDates(values) => values.len(),
            Self::Integers(values) => values.len(),
            Self::Float32(values) => values.len(),
            Self::Booleans(values) => values.len(),
            Self::Text(values) => values.len(),
        }
    }
}

struct InMemory {
    columns: Vec<Column>,
    roles: Vec<Role>,
}

pub fn in_memory(header: Vec<String>, columns: Vec<Column>) -> Result<Typed> {
    let rows = columns.first().map_or(0, Column::len);
    if let Some((name, column)) = header.iter().zip(&columns).find(|(_, column)| column.len() != rows) {
        refuse!("column {name:?} has {} rows, but column {:?} has {rows}", column.len(), header[0]);
    }
    Ok(Typed {
        header,
        labels: Vec::new(),
        types: columns.iter().map(Column::column_type).collect(),
        unusable: Vec::new(),
        rows,
        decoder: Box::new(InMemory { columns, roles: Vec::new() }),
    })
}

impl Decoder for InMemory {
    fn select(&mut self, roles: Vec<Role>) -> Result<()> {
        self.roles = roles;
        Ok(())
    }

    fn decode(&mut self, row: usize, record: &mut Record) -> Result<bool> {
        for (column, &role) in self.columns.iter().zip(&self.roles) {
            match column {
                _ if row == column.len() => return Ok(false),
                _ if role == Role::Unused => record.push(None, b""),
                Column::Numbers(values) | Column::Durations(values) => record.push_number(values[row], role),
                Column::Dates(values) | Column::ZonedDates(values, _) | Column::LocalDates(values) => {
                    record.push_date(values[row], role)
                }
                Column::Integers(values) => match values[row] {
                    Some(value) if role == Role::Levels => {
                        record.push(Some(value as f64), value.to_string().as_bytes())
                    }
                    value => record.push_number(value.map_or(f64::NAN, |value| value as f64), role),
                },
                Column::Float32(values) => record.push_number(widened(values[row]), role),
                Column::Booleans(values) => match values[row] {
                    Some(value) => record.push_boolean(value),
                    None => record.push(None, b""),
                },
                Column::Text(values) => record.push(None, values[row].as_deref().unwrap_or_default().as_bytes()),
            }
        }
        Ok(true)
    }
}
