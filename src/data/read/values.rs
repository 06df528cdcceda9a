//! Reads a sheet's cells as numbers, under one decimal mark for the whole file and one unit for each column.

use super::cell::{self, Number};
use super::sheet::Sheet;
use super::{Decimal, Format, Separator, shortened};
use crate::error::{Result, refuse};

/// A mark is not taken to group thousands where that would rescale this many times as many cells as speak for it.
const OUTVOTED: usize = 10;

pub struct Values {
    /// The decimal mark; `None` until a cell has shown it.
    decimal: Option<Decimal>,
    /// The cells that have shown the mark may be misprints.
    doubtful: bool,
    missing: Option<Vec<String>>,
    /// Typed columns have nulls, so only the words that are given mark a missing level.
    typed: bool,
    /// By column: the unit of its first number other than 0.
    units: Vec<Option<Option<char>>>,
}

impl Values {
    /// For the `numeric` columns of a sheet.
    pub fn new(sheet: &Sheet, numeric: &[usize], format: &Format) -> Self {
        // For a point and for a comma: the cells that need it as the mark, and those in which it could be either.
        let mut votes = [0, 0];
        let mut open = [0, 0];
        for text in numeric.iter().flat_map(|&column| sheet.sample(column)) {
            match cell::readings(&text) {
                [Some(_), None] => votes[0] += 1,
                [None, Some(_)] => votes[1] += 1,
                [point, comma] if point != comma => open[usize::from(text.contains(','))] += 1,
                _ => {}
            }
        }
        let typed = sheet.typed().is_some();
        let given = format.decimal.or(typed.then_some(Decimal::Point));
        let winner = usize::from(votes[1] > votes[0]);
        let shown = (votes[winner] > 0).then_some([Decimal::Point, Decimal::Comma][winner]);
        let doubtful = given.is_none() && shown.is_some() && open[1 - winner] > OUTVOTED * votes[winner];
        Self {
            decimal: given.or(shown),
            doubtful,
            missing: format.missing.clone(),
            typed,
            units: vec![None; sheet.header.len()],
        }
    }

    pub fn is_missing(&self, text: &str, numeric: bool) -> bool {
        cell::is_missing(text, numeric, self.missing.as_deref().or((self.typed && !numeric).then_some(&[])))
    }

    /// Whether a number is a code for a missing value, such as -999, however that is spelt.
    fn is_missing_code(&self, value: f64) -> bool {
        self.missing.iter().flatten().any(|word| word.parse() == Ok(value))
    }

    /// The number in a column of the current row, or `None` if it is missing. `hint` ends the message about a word.
    pub fn number(&mut self, sheet: &Sheet, column: usize, hint: &str) -> Result<Option<f64>> {
        match sheet.record.numbers.get(column) {
            Some(&Some(value)) if value.is_nan() || self.is_missing_code(value) => return Ok(None),
            Some(Some(_)) if sheet.holds_times(column) => {
                refuse!("{}: a date or a time is not a number", sheet.cell(column))
            }
            Some(&Some(value)) if value.is_finite() => return Ok(Some(value)),
            Some(Some(value)) => refuse!("{}: {value} is not a finite number{hint}", sheet.cell(column)),
            _ => {}
        }
        let field = sheet.field(column);
        let plain = self.missing.is_none() && !self.doubtful && self.units[column] == Some(None);
        if plain && (self.decimal == Some(Decimal::Point) || !field.contains(&b'.')) {
            let parsed = std::str::from_utf8(field).ok().and_then(|text| text.parse::<f64>().ok());
            if parsed.is_some_and(f64::is_finite) {
                return Ok(parsed);
            }
        }
        let text = sheet.text(column)?;
        if self.is_missing(&text, true) {
            return Ok(None);
        }
        let Number { value, unit } = self.read(&text, sheet, column, hint)?;
        if self.is_missing_code(value) {
            return Ok(None);
        }
        if value != 0.0 && *self.units[column].get_or_insert(unit) != unit {
            let before = self.units[column].flatten().map_or("no unit".to_owned(), |unit| format!("the unit {unit}"));
            refuse!(
                "{}: {:?} follows numbers with {before}; write the column in one unit",
                sheet.cell(column),
                shortened(&text)
            );
        }
        Ok(Some(value))
    }

    fn read(&mut self, text: &str, sheet: &Sheet, column: usize, hint: &str) -> Result<Number> {
        if let Some(number) = self.decimal.filter(|_| !self.doubtful).and_then(|decimal| cell::number(text, decimal)) {
            return Ok(number);
        }
        // Only where semicolons hint at a decimal comma can 1.234 be anything but a little over one.
        let usual = !text.contains(',')
            && sheet.separator != Some(Separator::Semicolon)
            && self.decimal != Some(Decimal::Comma);
        let (decimal, number) = match cell::readings(text) {
            [None, None] => refuse!("{}: {:?} is not a finite number{hint}", sheet.cell(column), shortened(text)),
            [Some(point), Some(comma)] if point == comma => return Ok(point),
            [Some(point), Some(_)] if usual => (Decimal::Point, point),
            [Some(point), Some(comma)] => refuse!(
                "{}: {text:?} could be {} or {}; pass --decimal point or --decimal comma",
                sheet.cell(column),
                point.value,
                comma.value
            ),
            [Some(point), None] => (Decimal::Point, point),
            [None, Some(comma)] => (Decimal::Comma, comma),
        };
        match *self.decimal.get_or_insert(decimal) {
            usual if usual != decimal => refuse!(
                "{}: {:?} is not a number in a file with a decimal {usual}; correct it, or pass --decimal {decimal}",
                sheet.cell(column),
                shortened(text)
            ),
            _ => Ok(number),
        }
    }
}
