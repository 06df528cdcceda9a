//! Reads a sheet's cells as numbers, under one decimal mark for the whole file and one unit for each column.

use super::cell::{self, Number};
use super::duration::duration;
use super::sheet::{ColumnType, Sheet};
use super::{Decimal, Format, Separator, shortened};
use crate::data::{Numbers, Precedent, Schema, Unit};
use crate::error::{Result, refuse};

/// A mark is not taken to group thousands where that would rescale this many times as many cells as speak for it.
const OUTVOTED: usize = 10;
/// A number is on another scale than the run's if it is this many times their largest. The scales in question differ by 60, 100 or 1,000.
const OTHER_SCALE: f64 = 10.0;
/// A bare number is no fraction if it is this many times the largest of the run's percentages.
const BEYOND_PERCENTAGES: f64 = 1.5;

pub struct Values {
    /// The decimal mark; `None` until a cell has shown it.
    decimal: Option<Decimal>,
    /// The cells do not settle what one such as 1.234 is: those that have shown the mark may be misprints, or none has.
    doubtful: bool,
    /// The run's mark, and whether the file is laid out as the run's was.
    known_decimal: Option<(Decimal, bool)>,
    /// The words for a missing value that were given, now or to the run.
    missing: Option<Vec<String>>,
    /// Those that are numbers, such as -999, which count however they are spelt.
    codes: Vec<f64>,
    /// Whether the words are the run's alone. A word such as NA is then still missing among numbers.
    inherited: bool,
    /// Typed columns have nulls, so only the words that are given mark a missing level.
    typed: bool,
    is_unrecorded: bool,
    columns: Vec<ColumnUnit>,
}

#[derive(Clone, Copy, Default)]
struct ColumnUnit {
    /// That of its numbers other than 0 so far.
    seen: Option<Unit>,
    /// The run's numbers in this column.
    known: Option<Numbers>,
    /// The largest absolute value so far, or among the rows that were read ahead.
    largest: f64,
    /// Whether a text such as 25:03 is a duration in it.
    durations: bool,
}

impl Values {
    /// For the `numeric` columns of a sheet.
    pub fn new(sheet: &Sheet, numeric: &[usize], format: &Format, precedent: Precedent) -> Self {
        let schema = precedent.schema();
        let mut columns = vec![ColumnUnit::default(); sheet.header.len()];
        // For a point and for a comma: the cells that need it as the mark, and those in which it could be either.
        let mut votes = [0, 0];
        let mut open = [0, 0];
        let mut looks_grouped = false;
        for &place in numeric {
            let column = &mut columns[place];
            column.known = schema.and_then(|schema| schema.numbers.get(&sheet.header[place])).copied();
            column.durations = column.known.is_some_and(|known| known.unit.is_duration());
            // No program writes 7.500 beside 950 for seven and a half.
            let [mut padded, mut whole] = [false; 2];
            for text in sheet.sample(place) {
                let readings = cell::readings(&text);
                match readings {
                    [Some(_), None] => votes[0] += 1,
                    [None, Some(_)] => votes[1] += 1,
                    [point, comma] if point != comma => {
                        open[usize::from(text.contains(','))] += 1;
                        padded |= text.ends_with('0');
                    }
                    [number, _] => whole |= number.is_some_and(|number| number.value != 0.0),
                }
                let least = readings.into_iter().flatten().map(|number| number.value.abs()).fold(f64::NAN, f64::min);
                column.largest = column.largest.max(least);
            }
            looks_grouped |= padded && whole;
        }
        let typed = sheet.typed().is_some();
        let given = format.decimal.or(typed.then_some(Decimal::Point));
        let winner = usize::from(votes[1] > votes[0]);
        let shown = (votes[winner] > 0).then_some([Decimal::Point, Decimal::Comma][winner]);
        let known_decimal = schema.filter(|_| given.is_none() && sheet.separator.is_some()).and_then(|schema| {
            let is_alike =
                schema.separator.is_some() && (sheet.header.len() == 1 || schema.separator == sheet.separator);
            Some((schema.decimal?, is_alike))
        });
        let is_outvoted = match shown {
            _ if given.is_some() => false,
            // A workbook's own numbers have a point, whatever its texts have.
            Some(Decimal::Comma) if sheet.separator.is_none() => open[0] > 0,
            Some(mark) => open[1 - winner] > OUTVOTED * votes[winner] && known_decimal != Some((mark, true)),
            None => {
                let may_group = sheet.separator.is_some_and(|separator| separator != Separator::Comma);
                looks_grouped && may_group && !precedent.is_unrecorded()
            }
        };
        let missing = match (schema.and_then(|schema| schema.missing.clone()), format.missing.clone()) {
            (Some(own), Some(more)) if more.iter().any(|word| !word.is_empty()) => Some([own, more].concat()),
            (own, given) => given.or(own),
        };
        Self {
            decimal: given.or(shown),
            doubtful: is_outvoted || (shown.is_none() && known_decimal.is_some()),
            known_decimal: known_decimal.filter(|_| shown.is_none()),
            inherited: format.missing.is_none() && missing.is_some(),
            codes: missing.iter().flatten().filter_map(|word| word.parse().ok()).collect(),
            missing,
            typed,
            is_unrecorded: precedent.is_unrecorded(),
            columns,
        }
    }

    /// What holds for all the columns of the sheet, as far as it has been read.
    pub fn schema(&self, sheet: &Sheet) -> Schema {
        Schema {
            separator: sheet.separator,
            decimal: self.decimal,
            encoding: sheet.other_encoding().map(String::from),
            missing: self.missing.clone(),
            ..Schema::default()
        }
    }

    /// Lets a column's cells be durations.
    pub fn allow_durations(&mut self, column: usize) {
        self.columns[column].durations = true;
    }

    /// The unit of a column's numbers so far.
    pub fn unit(&self, column: usize) -> Unit {
        self.columns[column].seen.unwrap_or_default()
    }

    pub fn is_missing(&self, text: &str, numeric: bool) -> bool {
        cell::is_missing(text, numeric, self.missing.as_deref().or((self.typed && !numeric).then_some(&[])))
            || (self.inherited && numeric && cell::is_missing(text, true, None))
    }

    /// The number in a column of the current row, or `None` if it is missing. `hint` ends the message about a word.
    pub fn number(&mut self, sheet: &Sheet, column: usize, hint: &str) -> Result<Option<f64>> {
        let column_type = sheet.column_type(column);
        let number = match (sheet.record.numbers.get(column), column_type) {
            (Some(&Some(value)), _) if value.is_nan() => return Ok(None),
            (Some(Some(_)), ColumnType::Times(_)) => {
                refuse!("{}: a date or a time is not a number", sheet.cell(column))
            }
            (Some(&Some(value)), _) if value.is_infinite() && !self.codes.contains(&value) => {
                refuse!("{}: {value} is not a finite number{hint}", sheet.cell(column))
            }
            (Some(&Some(ticks)), ColumnType::Duration(a_second)) if !self.is_unrecorded => {
                Number { value: ticks / a_second, unit: Unit::Seconds }
            }
            (Some(&Some(value)), _) => Number { value, unit: Unit::Bare },
            _ if let Some(value) = self.plain(sheet.field(column)) => Number { value, unit: Unit::Bare },
            _ => {
                let text = sheet.text(column)?;
                if self.is_missing(&text, true) {
                    return Ok(None);
                }
                self.read(&text, sheet, column, hint)?
            }
        };
        if self.codes.contains(&number.value) {
            return Ok(None);
        }
        let is_percent = column_type == ColumnType::Percent && number.unit == Unit::Bare;
        let unit = if is_percent { Unit::Percent } else { number.unit };
        if number.value != 0.0
            && let Some(fault) = self.columns[column].fault(number.value.abs(), unit)
        {
            let text = sheet.text(column)?;
            let shown = if text.is_empty() { number.value.to_string() } else { format!("{:?}", shortened(&text)) };
            refuse!("{}: {shown} {fault}", sheet.cell(column));
        }
        Ok(Some(number.value))
    }

    /// The quick way to a number as programs write them.
    fn plain(&self, field: &[u8]) -> Option<f64> {
        let is_settled = (!self.doubtful && self.decimal == Some(Decimal::Point)) || !field.contains(&b'.');
        let text = str::from_utf8(field).ok().filter(|_| is_settled)?;
        text.parse().ok().filter(|value: &f64| value.is_finite())
    }

    fn read(&mut self, text: &str, sheet: &Sheet, column: usize, hint: &str) -> Result<Number> {
        if let Some(number) = self.decimal.filter(|_| !self.doubtful).and_then(|decimal| cell::number(text, decimal)) {
            return Ok(number);
        }
        let (decimal, number) = match cell::readings(text) {
            [None, None] if let Some(seconds) = duration(text).filter(|_| self.columns[column].durations) => {
                return Ok(seconds);
            }
            [None, None] => refuse!("{}: {:?} is not a finite number{hint}", sheet.cell(column), shortened(text)),
            [Some(point), Some(comma)] if point == comma => return Ok(point),
            [Some(point), Some(comma)] => {
                match self.mark_of(text, sheet, column, point.value.abs().max(comma.value.abs())) {
                    Some(mark) => (mark, [point, comma][mark as usize]),
                    None => refuse!(
                        "{}: {text:?} could be {} or {}; pass --decimal point or --decimal comma",
                        sheet.cell(column),
                        point.value,
                        comma.value
                    ),
                }
            }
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

    /// The decimal mark to read a text such as 1.234 under, where the file's other cells do not settle it. `grouped` is its size if its
    /// mark groups thousands.
    fn mark_of(&self, text: &str, sheet: &Sheet, column: usize, grouped: f64) -> Option<Decimal> {
        let own = if text.contains(',') { Decimal::Comma } else { Decimal::Point };
        let is_too_large = self.columns[column].known.is_some_and(|known| grouped > OTHER_SCALE * known.largest);
        let is_grouped = self.doubtful && self.decimal.is_none() && self.known_decimal.is_none();
        match (self.known_decimal, sheet.separator) {
            (Some((mark, true)), _) => (mark == own || !is_too_large).then_some(mark),
            (Some((mark, _)), _) if mark == own && is_too_large => Some(mark),
            _ if own == Decimal::Comma || self.decimal == Some(Decimal::Comma) || is_grouped => None,
            (_, None | Some(Separator::Comma)) => Some(Decimal::Point),
            // Semicolons hint at a decimal comma, and so does a run that had one.
            (Some((Decimal::Comma, _)), _) | (_, Some(Separator::Semicolon)) => None,
            _ => Some(Decimal::Point),
        }
    }
}

impl ColumnUnit {
    /// Takes in a number of this `size`. What is wrong with its unit beside the column's other numbers and the run's, if anything is.
    fn fault(&mut self, size: f64, unit: Unit) -> Option<String> {
        let before = *self.seen.get_or_insert(unit);
        match before.joined(unit) {
            None => return Some(format!("follows {before}; write the column in one unit")),
            joined => self.seen = joined,
        }
        let known = self.known?;
        self.largest = self.largest.max(size);
        let fits = match (known.unit, unit) {
            (Unit::Percent, Unit::Bare) => {
                size <= known.largest || (size < 1.0 && size <= BEYOND_PERCENTAGES * known.largest)
            }
            // Only if the run's numbers cannot have been percentages without their sign.
            (Unit::Bare, Unit::Percent) => 100.0 * self.largest > OTHER_SCALE * known.largest,
            (Unit::MinutesAndSeconds, Unit::Seconds) => size <= OTHER_SCALE * known.largest,
            (_, Unit::Bare) | (Unit::Bare, Unit::Currency(_)) => true,
            (known, unit) => known.joined(unit) == Some(known),
        };
        (!fits).then(|| {
            format!(
                "is among {unit}, but the run was fitted to {}; write the column as its training table did",
                known.unit
            )
        })
    }
}
