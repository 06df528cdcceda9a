//! The cells of a sheet that hold anything, and their layout as a table.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::data::read::cell;
use crate::data::read::source::{Workbook, unreadable};
use crate::error::Result;
use crate::memory;

/// A cell's share of the map, and its text's smallest allocation.
const CELL_BYTES: usize = 64;

/// A row and a column, from 0.
pub type Place = (u32, u32);

pub struct Grid {
    /// The file's.
    name: String,
    cells: BTreeMap<Place, Box<str>>,
    bytes: usize,
    /// The first and the last cell of each merged range.
    pub merged: Vec<RangeInclusive<Place>>,
    /// The numbers that are shown as percentages, by column.
    percentages: BTreeMap<u32, usize>,
}

/// As a spreadsheet names it, such as B7.
fn reference((row, column): Place) -> String {
    let places = std::iter::successors(Some(column), |&rest| (rest / 26).checked_sub(1));
    let letters: Vec<char> = places.map(|rest| char::from(b'A' + (rest % 26) as u8)).collect();
    format!("{}{}", letters.iter().rev().collect::<String>(), u64::from(row) + 1)
}

fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok()
}

impl Grid {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            cells: BTreeMap::new(),
            bytes: 0,
            merged: Vec::new(),
            percentages: BTreeMap::new(),
        }
    }

    /// Sets a cell, unless its text is blank.
    pub fn put(&mut self, place: Place, text: &str) -> Result<()> {
        if !cell::text(text.as_bytes()).is_empty() {
            let bytes = self.bytes + CELL_BYTES + text.len();
            memory::check_growth(&self.name, std::mem::replace(&mut self.bytes, bytes), bytes)?;
            self.cells.insert(place, text.into());
        }
        Ok(())
    }

    /// Says that a cell which has been set is shown as a percentage.
    pub fn mark_percentage(&mut self, place: Place) {
        if self.cells.get(&place).is_some_and(|text| is_number(text)) {
            *self.percentages.entry(place.1).or_default() += 1;
        }
    }

    /// The number of cells in each row, and in each column.
    fn counts(&self) -> [BTreeMap<u32, usize>; 2] {
        let mut counts = [BTreeMap::new(), BTreeMap::new()];
        for &(row, column) in self.cells.keys() {
            *counts[0].entry(row).or_default() += 1;
            *counts[1].entry(column).or_default() += 1;
        }
        counts
    }

    /// Gives a merged range's value to each of the table's rows that it covers. Only a number also goes to the other columns: a text
    /// across them is a title or a label.
    fn fill_merged(&mut self) -> Result<()> {
        let [rows, columns] = self.counts();
        for range in std::mem::take(&mut self.merged) {
            let (&(top, left), &(bottom, right)) = (range.start(), range.end());
            let Some(text) = self.cells.get(&(top, left)).filter(|_| top <= bottom && left <= right).cloned() else {
                continue;
            };
            let right = if is_number(&text) && rows.get(&top) > Some(&1) { right } else { left };
            for (&row, _) in rows.range(top..=bottom) {
                for (&column, _) in columns.range(left..=right) {
                    if !self.cells.contains_key(&(row, column)) {
                        self.put((row, column), &text)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes out each cell that has its column and the two beside it to itself, and returns their places.
    fn take_strays(&mut self) -> Vec<Place> {
        let [_, columns] = self.counts();
        let is_stray = |column: u32| {
            columns.range(column.saturating_sub(1)..=column.saturating_add(1)).map(|each| each.1).sum::<usize>() == 1
        };
        let has_table = columns.values().any(|&cells| cells > 1);
        self.cells.extract_if(.., |&(_, column), _| has_table && is_stray(column)).map(|(place, _)| place).collect()
    }

    /// Each of the sheet's rows is a line. Empty columns are left out.
    pub fn into_csv(mut self) -> Result<Workbook> {
        let strays: Vec<String> = self.take_strays().into_iter().map(reference).collect();
        self.fill_merged()?;
        let columns: BTreeSet<u32> = self.cells.keys().map(|place| place.1).collect();
        let Some((&(first, _), &(last, _))) = self.cells.keys().next().zip(self.cells.keys().next_back()) else {
            return Ok(Workbook::default());
        };
        let bytes = (f64::from(last) + 1.0) * (columns.len() + 2) as f64 + self.bytes as f64;
        memory::check(&self.name, bytes / size_of::<f64>() as f64, "use fewer rows or columns")?;
        let mut csv = csv::Writer::from_writer(vec![b'\n'; first as usize]);
        let mut numbers = vec![0; columns.len()];
        let mut cells = self.cells.iter().peekable();
        for row in first..=last {
            for (&column, numbers) in columns.iter().zip(&mut numbers) {
                let text = cells.next_if(|(place, _)| **place == (row, column)).map_or("", |(_, text)| text);
                *numbers += usize::from(self.percentages.contains_key(&column) && is_number(text));
                csv.write_field(text).map_err(unreadable(&self.name))?;
            }
            csv.write_record(None::<&[u8]>).map_err(unreadable(&self.name))?;
        }
        let is_percent =
            |(column, numbers): (&u32, usize)| self.percentages.get(column).is_some_and(|count| 2 * count > numbers);
        let note = format!("what stands apart from the table is left out: {}", super::listed(&strays));
        Ok(Workbook {
            csv: csv.into_inner().map_err(unreadable(&self.name))?,
            percentages: columns.iter().zip(numbers).map(is_percent).collect(),
            notes: Vec::from_iter((!strays.is_empty()).then_some(note)),
        })
    }
}
