//! Adds rows to a table. They are read by the types of its columns, and then all the rows go through the rules for a table.

use std::collections::{HashMap, HashSet};

use super::column::{ColumnReader, Part};
use super::date_column::shown_order;
use super::new_header::named;
use super::overlap::{Overlap, Rows};
use super::totals::{TOTALS, ends_with_totals};
use super::{Column, Format, Missing, RowReader, Selection, Source, read_columns};
use crate::data::{LeftOut, Precedent, Schema, Table, Variable};
use crate::error::{Error, Result, refuse};

/// A column that a fit reads, with its values.
type Known = (Variable, Vec<f64>);

/// Some rows that are to be added to a table.
struct More {
    name: String,
    /// The table's columns, with their new levels and the new rows' values.
    known: Vec<Known>,
    /// The columns that it left out. `None` for one that has too many texts to come back.
    left_out: Vec<Option<Column>>,
    /// How those were written.
    schema: Schema,
    notes: Vec<String>,
}

impl Table {
    /// The responses, the inputs, and any other column that a fit reads.
    fn columns(&self) -> Vec<Known> {
        let mut columns = self.response_columns();
        columns.extend(self.variables.iter().enumerate().map(|(j, variable)| (variable.clone(), self.column(j))));
        let auxiliary = self.auxiliary.listed().map(|(_, (name, values))| (Variable::numeric(name), values.clone()));
        for other in auxiliary.chain(self.key.clone()) {
            if columns.iter().all(|(variable, _)| variable.name != other.0.name) {
                columns.push(other);
            }
        }
        columns
    }

    /// This table and those of `more` rows that are not its own.
    pub(crate) fn followed_by(&self, more: Source, format: &Format) -> Result<Self> {
        let mut origin = self.origin.clone().unwrap_or_default();
        origin.add(&more, format);
        let old = self.columns();
        let format = Format { missing: format.missing.clone().or(origin.format.missing.clone()), ..format.clone() };
        let More { name, mut known, left_out, schema, mut notes } = self.read_more(more, &format, &old)?;
        for ((_, values), (_, old)) in known.iter_mut().zip(old) {
            values.splice(..0, old);
        }
        let sources = self.sources(&known, &name, &mut notes)?;
        let (repeated, added) = sources.split_at(self.rows());
        for (_, values) in &mut known {
            let new = values.split_off(self.rows());
            values.extend(added.iter().flatten().map(|&row| new[row]));
        }

        let (mut returning, mut withheld) = (Vec::new(), Vec::new());
        for (old, new) in self.left_out.iter().zip(left_out) {
            match (&old.texts, new) {
                (_, None) => {}
                (None, Some(new)) if repeated.contains(&None) => {
                    self.check_stays_out(&old.name, &new, added)?;
                    notes.push(format!("column {:?} is left out, as it was of the run", old.name));
                    withheld.push(old.clone());
                }
                (texts, Some(new)) => {
                    returning.push((old.name.clone(), joined(texts.as_deref().unwrap_or_default(), new, &sources)))
                }
            }
        }
        let counted = |error| Error::Input(format!("{error} (rows count from the first of the run's {})", self.rows()));
        let mut table = self.rebuilt(known, returning, &schema).map_err(counted)?;
        table.failed = table.failed_after(&self.failed);
        if table.rows() == self.rows() && table.failed == self.failed_after(&[]) && repeated.iter().any(Option::is_some)
        {
            refuse!("{name} has no rows that the run does not have already");
        }
        let is_back = |column: &&LeftOut| table.variables.iter().any(|variable| variable.name == column.name);
        let back = self.left_out.iter().filter(is_back);
        notes.extend(back.map(|column| format!("column {:?} now has enough rows, and is an input", column.name)));
        notes.extend(table.notes.iter().filter(|note| note.contains("left out")).cloned());
        table.left_out.append(&mut withheld);
        Ok(Self { notes, origin: Some(origin), ..table })
    }

    /// Its first `rows`, with only the inputs that a fit of those would have had.
    pub(crate) fn first(&self, rows: usize) -> Result<Self> {
        let mut known = self.columns();
        known.iter_mut().for_each(|(_, values)| values.truncate(rows));
        let left_out = self.left_out.iter().filter_map(|LeftOut { name, texts }| {
            Some((name.clone(), joined(texts.as_ref()?, Column::Text(Vec::new()), &vec![None; rows])))
        });
        let selection = self.origin.clone().unwrap_or_default().selection;
        Ok(Self {
            failed: self.failed.clone(),
            ..self.of_parts(known, left_out.collect(), selection, &Schema::default())?
        })
    }

    fn read_more(&self, more: Source, format: &Format, columns: &[Known]) -> Result<More> {
        let precedent = Precedent::of(self.schema.as_ref());
        let variables = || columns.iter().map(|(variable, _)| variable);
        let name = |variable: &Variable| variable.name.clone();
        // The rows of a file without names have the inputs first.
        let mut names: Vec<String> = variables().map(name).collect();
        let responses = self.targets().count();
        names[..responses + self.variables.len()].rotate_left(responses);
        let needed: Vec<String> = variables().filter(|variable| !variable.identifier).map(name).collect();
        let sheet = named(more, format, precedent, &needed, &names, &self.header)?;
        let place = |name: &String| sheet.header.iter().position(|other| other == name);
        let places: Vec<Option<usize>> = self.left_out.iter().map(|column| place(&column.name)).collect();
        let read = variables().map(|each| (each.clone(), !each.identifier || place(&each.name).is_some())).collect();
        let present: Vec<usize> = places.iter().flatten().copied().collect();
        let mut reader = RowReader::growing(sheet, format, precedent, read, &present)?;

        let other = |(column, place): (&LeftOut, &Option<usize>)| {
            let other = ColumnReader::new(&reader.sheet, (*place)?, Part::Input, format, precedent);
            Some((if column.is_empty() { other } else { other.of_texts() }, Vec::new()))
        };
        let mut others: Vec<Option<(ColumnReader, Vec<f64>)>> = self.left_out.iter().zip(&places).map(other).collect();
        let order =
            shown_order(&reader.sheet, 0..reader.sheet.header.len()).or(variables().find_map(|each| each.date_order));
        let (mut values, mut level_bytes) = (Vec::new(), 0);
        while reader.read_row(&mut values)? {
            for (column, cells) in others.iter_mut().flatten() {
                let cell = column.value(&reader.sheet, &mut reader.parser, cells.len(), &mut level_bytes)?;
                cells.push(cell.unwrap_or(f64::NAN));
            }
        }
        let rows = values.len() / columns.len();
        if rows == 0 {
            refuse!("{} has no rows", reader.sheet.name);
        }
        let (mut schema, mut left_out) = (Schema::default(), Vec::new());
        for other in others {
            left_out.push(match other {
                None => Some(Column::Text(vec![None; rows])),
                Some((mut column, mut cells)) => {
                    column.settle_dates(&reader.sheet, &mut cells, order)?;
                    column.record(&mut schema, &mut reader.sheet, &reader.parser, cells.iter().copied());
                    column.typed(cells.into_iter())
                }
            });
        }
        let column = |(j, variable): (usize, Variable)| {
            let cell = |&value: &f64| if variable.identifier && value.is_nan() { 0.0 } else { value };
            let cells = values[j..].iter().step_by(columns.len()).map(cell).collect();
            (variable, cells)
        };
        let known = reader.grown().into_iter().enumerate().map(column).collect();
        Ok(More { name: reader.sheet.name.clone(), known, left_out, schema, notes: reader.sheet.named_notes() })
    }

    /// For each of the table's rows and then each new one, its index among the file's rows, if it is there. Those follow the table's in the
    /// `known` columns.
    fn sources(&self, known: &[Known], name: &str, notes: &mut Vec<String>) -> Result<Vec<Option<usize>>> {
        let (old, all) = (self.rows(), known[0].1.len());
        let telling = known.iter().filter(|(variable, _)| !variable.identifier);
        let rows_from = |first: usize, end: usize| -> Vec<f64> {
            (first..end)
                .flat_map(|row| known.iter().map(move |(variable, values)| totalled(variable, values[row])))
                .collect()
        };
        let has_totals = ends_with_totals(&rows_from(old, all), known.len(), 0);
        let end = all - usize::from(has_totals);
        // The rows that a fit leaves out were no part of the run, and would hide that the others are in its order.
        let Selection { missing, weights, .. } = self.origin.clone().unwrap_or_default().selection;
        let needed = if missing == Missing::Drop { known } else { &[] };
        let weights = known.iter().find(|(variable, _)| Some(&variable.name) == weights.as_ref());
        let counts = |row: usize| {
            needed.iter().all(|(_, values)| !values[row].is_nan())
                && known[..self.targets().count()].iter().any(|(_, values)| !values[row].is_nan())
                && weights.is_none_or(|(_, weights)| weights[row] != 0.0)
        };
        let answered: Vec<bool> = (0..all).map(|row| row < old || (row < end && counts(row))).collect();
        let columns: Vec<Vec<f64>> = telling.map(|(_, values)| those(values, &answered)).collect();
        let repeats = match (Rows { columns: columns.iter().map(Vec::as_slice).collect(), old }).overlap() {
            Overlap::Repeats(repeats) => repeats,
            Overlap::Edited(row) => refuse!(
                "{name} holds most of the run's rows, but its row {} is changed or gone. To take the file as it is, fit it anew; to add \
                 rows, pass only those",
                self.place(row) + 1
            ),
        };
        let count = repeats.iter().flatten().count();
        notes.extend(has_totals.then(|| format!("{name}: {TOTALS}")));
        let added = repeats.len() - count;
        notes.extend(
            (count > 0)
                .then(|| format!("{name}: {count} rows are in the run already, so only the other {added} are added")),
        );
        let mut repeats = repeats.into_iter();
        let mut sources = vec![None; old];
        for (row, &is_answered) in answered[old..end].iter().enumerate() {
            match is_answered.then(|| repeats.next()).flatten().flatten() {
                Some(own) => sources[own] = Some(row),
                None => sources.push(Some(row)),
            }
        }
        Ok(sources)
    }

    /// Refuses new rows that could make a category of a column whose old values the table does not hold.
    fn check_stays_out(&self, name: &str, new: &Column, added: &[Option<usize>]) -> Result<()> {
        let Column::Text(texts) = new else { return Ok(()) };
        let texts: Vec<&String> = added.iter().filter_map(|&row| texts[row?].as_ref()).collect();
        if texts.len() >= self.rows() && 2 * texts.iter().collect::<HashSet<_>>().len() <= texts.len() {
            refuse!(
                "column {name:?} looked like an identifier, so the run does not hold its values, but the new rows make it a category; pass \
                 the run's table with --train"
            );
        }
        Ok(())
    }

    /// A table in which this one's columns keep their kinds, and the `returning` ones are judged anew.
    fn rebuilt(&self, known: Vec<Known>, returning: Vec<(String, Column)>, schema: &Schema) -> Result<Self> {
        let mut selection = self.origin.clone().unwrap_or_default().selection;
        let categories = self.variables.iter().filter(|variable| !variable.levels.is_empty());
        selection.categorical.extend(categories.map(|variable| variable.name.clone()));
        let mut table = self.of_parts(known, returning, selection, schema)?;
        for new in &mut table.variables {
            new.identifier =
                self.variables.iter().find(|old| old.name == new.name).map_or(new.identifier, |old| old.identifier);
        }
        Ok(table)
    }

    /// A table of some rows of this one's columns. `schema` says how those that it does not know were written.
    fn of_parts(
        &self,
        known: Vec<Known>,
        mut columns: Vec<(String, Column)>,
        mut selection: Selection,
        schema: &Schema,
    ) -> Result<Self> {
        columns.extend(known.into_iter().map(|(variable, values)| (variable.name.clone(), typed(&variable, values))));
        let places: HashMap<&String, usize> = self.header.iter().zip(0..).collect();
        columns.sort_by_key(|(name, _)| places.get(name).copied());
        let present: HashSet<&String> = columns.iter().map(|(name, _)| name).collect();
        for names in [&mut selection.inputs, &mut selection.ignore, &mut selection.categorical] {
            names.retain(|name| present.contains(name));
        }
        selection.target = Some(Vec::from_iter(self.targets()).join(","));
        let precedent = if self.schema.is_some() { Precedent::None } else { Precedent::Unrecorded };
        let mut table = read_columns(columns, &Format::default(), &selection, precedent)?;
        for new in table.variables.iter_mut().filter(|variable| variable.date) {
            new.date_order = self.variables.iter().find(|old| old.name == new.name).and_then(|old| old.date_order);
        }
        let schema = self.schema.as_ref().zip(table.schema.take()).map(|(old, new)| new.spelt_as([old, schema]));
        Ok(Self { header: self.header.clone(), origin: self.origin.clone(), schema, ..table })
    }
}

/// A value as the test for totals takes it: a category has no sum, and its gap is one.
fn totalled(variable: &Variable, value: f64) -> f64 {
    match variable.levels.get(value as usize) {
        Some(level) if level == Variable::MISSING => f64::NAN,
        _ => value,
    }
}

fn those(values: &[f64], stays: &[bool]) -> Vec<f64> {
    values.iter().zip(stays).filter(|(_, stays)| **stays).map(|(value, _)| *value).collect()
}

/// A column that was left out: each row's `old` text if it has one, and otherwise the file's cell at its source.
fn joined(old: &[Option<String>], new: Column, sources: &[Option<usize>]) -> Column {
    let numbers = |values: Vec<f64>| sources.iter().map(|source| source.map_or(f64::NAN, |row| values[row])).collect();
    match new {
        Column::Text(texts) => {
            let text = |(row, source): (usize, &Option<usize>)| {
                old.get(row).cloned().flatten().or_else(|| texts[(*source)?].clone())
            };
            Column::Text(sources.iter().enumerate().map(text).collect())
        }
        Column::Dates(days) => Column::Dates(numbers(days)),
        Column::Numbers(values) => Column::Numbers(numbers(values)),
        other => other,
    }
}

/// A column of texts has indices into its levels as its values.
fn typed(variable: &Variable, values: Vec<f64>) -> Column {
    let words = &variable.levels;
    let known = values.iter().map(|&value| (!value.is_nan()).then_some(value as usize));
    if !words.is_empty() {
        Column::Text(known.map(|index| words.get(index?).filter(|&word| word != Variable::MISSING).cloned()).collect())
    } else if variable.boolean {
        Column::Booleans(known.map(|truth| Some(truth? == 1)).collect())
    } else if variable.date {
        Column::Dates(values)
    } else {
        Column::Numbers(values)
    }
}
