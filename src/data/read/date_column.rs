//! Reads a column of dates or times under one order of day and month, one zone and one run of years.

use std::collections::BTreeSet;
use std::time::SystemTime;

use chrono::Datelike;

use super::dates::{self, Moment, date_text};
use super::duration::clock_days;
use super::sheet::{ColumnType, Sheet};
use super::values::Values;
use super::{DateOrder, Format, century, shortened};
use crate::data::zone::{Zone, days};
use crate::data::{Dates, Precedent, Variable};
use crate::error::{Error, Result, refuse};

const ORDERS: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];
/// Where years of two digits began before runs stored a schema.
const UNRECORDED_FIRST_YEAR: i32 = 1970;
const HALF_CENTURY: i32 = 50;
const FOUR_DIGITS: &str = "write the years with four digits";

/// What a cell holds, or what is wrong with it.
type Cell<T> = std::result::Result<T, String>;

#[derive(Default)]
pub struct DateReader {
    pub order: Option<DateOrder>,
    is_order_given: bool,
    /// How the run's training rows were written, if these rows are for a run.
    known: Option<Dates>,
    is_unrecorded: bool,
    /// The first of the hundred years that two digits can mean, once that is settled.
    first_year: Option<i32>,
    /// Whether the cells so far have a date, and their zone.
    has_date: Option<bool>,
    zone: Option<Option<Zone>>,
    /// Whether there has been a time such as 59:30, and one such as 1:02:03.
    clocks: [bool; 2],
    short_years: BTreeSet<i32>,
    /// The first and the last year that has four digits.
    long_years: Option<[i32; 2]>,
    /// In a training table, the dates that wait for an order or a century: each one's place among the values, and its readings.
    waiting: Vec<(usize, [Moment; 2])>,
    /// The message about the first ambiguous one.
    ambiguity: Option<String>,
}

/// The order that the cells of some `columns` show among the first rows, if they agree.
pub fn shown_order(sheet: &Sheet, columns: impl Iterator<Item = usize>) -> Option<DateOrder> {
    agreed(columns.filter_map(|column| sheet.sample(column).find_map(|text| dates::needed_order(&text))))
}

pub fn agreed(mut orders: impl Iterator<Item = DateOrder>) -> Option<DateOrder> {
    orders.next().filter(|&first| orders.all(|other| other == first))
}

impl DateReader {
    /// For a column of a training table.
    pub fn new(format: &Format, precedent: Precedent) -> Self {
        let is_unrecorded = precedent.is_unrecorded();
        Self {
            order: format.dates,
            is_order_given: format.dates.is_some(),
            is_unrecorded,
            first_year: is_unrecorded.then_some(UNRECORDED_FIRST_YEAR),
            ..Self::default()
        }
    }

    /// For a run's `variable`. `shown` is the order that the file itself shows.
    pub fn of(variable: &Variable, shown: Option<DateOrder>, format: &Format, precedent: Precedent) -> Self {
        let known = precedent.schema().and_then(|schema| schema.dates.get(&variable.name)).copied();
        let around =
            |Dates { range: [first, last], .. }| (dates::year(first) + dates::year(last) + 1) / 2 - HALF_CENTURY;
        Self {
            order: format.dates.or(shown).or(variable.date_order),
            known,
            first_year: Some(known.map_or(UNRECORDED_FIRST_YEAR, around)),
            has_date: known.map(|known| !known.of_day),
            ..Self::new(format, precedent)
        }
    }

    /// The days in a column of the current row, or `None` if they are missing. With an `index` among a training table's values,
    /// they may be provisional until [`settle`](Self::settle).
    pub fn read(&mut self, sheet: &Sheet, column: usize, parser: &Values, index: Option<usize>) -> Result<Option<f64>> {
        let at = |fault: String| Error::Input(format!("{}: {fault}", sheet.cell(column)));
        match (sheet.record.numbers.get(column), sheet.column_type(column)) {
            (Some(Some(value)), _) if value.is_nan() => return Ok(None),
            (Some(&Some(days)), ColumnType::Times(zone)) if days.is_finite() => {
                return self.placed(days, zone, Self::says_date(days)).map(Some).map_err(at);
            }
            (Some(&Some(ticks)), ColumnType::Duration(a_second))
                if self.has_date == Some(false) && ticks.is_finite() =>
            {
                return Ok(Some(days((1e6 * ticks / a_second).round() as i128)));
            }
            (Some(Some(value)), _) => return Err(at(format!("the number {value} is not a date or a time"))),
            _ => {}
        }
        let text = sheet.text(column)?;
        if parser.is_missing(&text, true) {
            return Ok(None);
        }
        let readings = dates::readings(&text);
        if readings[0].is_none_or(|moment| !moment.has_date) && readings[1] == readings[0] {
            return self.time_of_day(&text, readings[0]).map(Some).map_err(at);
        }
        let both = self.both(&text, readings).map_err(at)?;
        let mut moment = both[self.order.map_or(0, |order| order as usize)];
        let is_ambiguous = self.order.is_none() && both[0] != both[1];
        if is_ambiguous && self.ambiguity.is_none() {
            let [day, month] = both.map(|each| date_text(each.days(), None));
            let fault = format!("the date could be {day} or {month}; pass --dates day-first or --dates month-first");
            self.ambiguity = Some(at(fault).to_string());
        }
        let year = moment.clock.year();
        if moment.short_year {
            self.short_years.insert(year % 100);
        } else {
            self.long_years =
                Some(self.long_years.map_or([year; 2], |[first, last]| [first.min(year), last.max(year)]));
        }
        match (index, &self.ambiguity) {
            (Some(index), _) if is_ambiguous || moment.short_year => self.waiting.push((index, both)),
            (None, Some(ambiguity)) => refuse!("{ambiguity}"),
            (None, None) => moment = self.in_the_runs_years(moment).map_err(at)?,
            _ => {}
        }
        let has_date = Self::says_date(days(moment.clock.and_utc().timestamp_micros().into()));
        self.placed(moment.days(), moment.offset.map(Zone::Fixed), has_date).map(Some).map_err(at)
    }

    /// Programs write a time of day as one on the first day of 1970, so that day does not tell.
    fn says_date(days: f64) -> Option<bool> {
        (!(0.0..=1.0).contains(&days)).then_some(true)
    }

    /// A date's readings in each order, which are the same if it has only one. That one sets the column's order.
    fn both(&mut self, text: &str, readings: [Option<Moment>; 2]) -> Cell<[Moment; 2]> {
        let (needed, moment) = match readings {
            [Some(day), Some(month)] => return Ok([day, month]),
            [Some(day), None] => (ORDERS[0], day),
            [None, Some(month)] => (ORDERS[1], month),
            [None, None] => return Err(no_date(text)),
        };
        match *self.order.get_or_insert(needed) {
            usual if usual == needed => Ok([moment; 2]),
            usual => {
                Err(format!("{text:?} is no date in a column that is {usual}; correct it, or pass --dates {needed}"))
            }
        }
    }

    /// A time without a date. It may run past 24:00.
    fn time_of_day(&mut self, text: &str, moment: Option<Moment>) -> Cell<f64> {
        let days = moment.map(|moment| moment.days()).or(clock_days(text)).ok_or_else(|| no_date(text))?;
        let colons = text.matches(':').count();
        self.clocks[0] |= colons == 1 && moment.is_none();
        self.clocks[1] |= colons == 2;
        if self.clocks == [true; 2] {
            return Err("the column has times of two parts past 24:00, and times of three; write all as h:mm:ss".into());
        }
        self.placed(days, moment.and_then(|moment| moment.offset).map(Zone::Fixed), Some(false))
    }

    fn in_the_runs_years(&self, moment: Moment) -> Cell<Moment> {
        let moment = moment.in_years_from(self.first_year.unwrap_or(UNRECORDED_FIRST_YEAR));
        let moment = moment.ok_or_else(|| format!("that year has no 29 February; {FOUR_DIGITS}"))?;
        let Some(known) = self.known else { return Ok(moment) };
        let (year, [first, last]) = (moment.clock.year(), known.range.map(dates::year));
        let is_known = |year: i32| (first..=last).contains(&year);
        let is_near = (first - HALF_CENTURY..=last + HALF_CENTURY).contains(&year);
        if moment.short_year && (is_known(year - 100) || is_known(year + 100)) {
            Err(format!("the run's dates are from {first} to {last}, so the century is in doubt; {FOUR_DIGITS}"))
        } else if known.short_years && !is_near {
            Err(format!(
                "the run took its years of two digits to be from {first} to {last}, far from {year}; fit it with years of four"
            ))
        } else {
            Ok(moment)
        }
    }

    /// Some `days` in UTC. They are that already if they have a `zone`, and otherwise are taken to be in the run's.
    fn placed(&mut self, days: f64, zone: Option<Zone>, has_date: Option<bool>) -> Cell<f64> {
        if self.is_unrecorded {
            return Ok(days);
        }
        let others = if self.known.is_some() { "the run's training rows" } else { "the rows above" };
        match has_date.filter(|&own| *self.has_date.get_or_insert(own) != own) {
            Some(true) => return Err(format!("it has a date, but {others} have only times of day")),
            Some(false) => return Err(format!("it is only a time of day, but {others} have dates")),
            None => {}
        }
        let is_utc = |zone: Zone| zone.offset(days) == Some(0);
        let usual = match self.known {
            Some(known) => known.zone,
            None => *self.zone.get_or_insert(zone),
        };
        match (usual, zone) {
            (None, Some(own)) if !is_utc(own) => {
                Err(format!("it has a time zone, but {others} have none; write it without one, in their local time"))
            }
            (Some(usual), None) if self.known.is_some() || is_utc(usual) => (usual.utc(days)).ok_or_else(|| {
                format!("it has no time zone, and {others} have several; add its offset, such as +01:00")
            }),
            (Some(_), None) => {
                Err(format!("it has no time zone, but {others} have one; add its offset, such as +01:00"))
            }
            (Some(usual), Some(own)) if usual != own => {
                self.zone = Some(Some(Zone::Unknown));
                Ok(days)
            }
            _ => Ok(days),
        }
    }

    /// Gives the waiting dates among a table's `values` their order and their century. `other` is the order of the table's other
    /// columns, and `place` names this one.
    pub fn settle(&mut self, values: &mut [f64], other: Option<DateOrder>, place: &str) -> Result<()> {
        if let Some(ambiguity) = &self.ambiguity {
            self.order = Some(self.order.or(other).ok_or_else(|| Error::Input(ambiguity.clone()))?);
        }
        if self.first_year.is_none() && !self.is_order_given && century::look_like_days(&self.short_years) {
            refuse!(
                "{place}: the last two digits of its dates could be days or years; {FOUR_DIGITS}, or pass --dates if they are years"
            );
        }
        let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let present = dates::year(days(since.as_micros() as i128));
        let among_long = self.long_years.filter(|[first, last]| last - first < 2 * HALF_CENTURY);
        let first_year = self.first_year.or_else(|| {
            let long = among_long.into_iter().flatten();
            let first = century::first_year(
                &self.short_years.iter().copied().chain(long.map(|year| year % 100)).collect(),
                present,
            )?;
            // Years of four digits say which century the run of years is in.
            Some(among_long.map_or(first, |[year, _]| first + year - century::within(year, first)))
        });
        for (index, both) in self.waiting.drain(..) {
            let moment = both[self.order.map_or(0, |order| order as usize)];
            let Some(moment) = (if moment.short_year {
                first_year.and_then(|first| moment.in_years_from(first))
            } else {
                Some(moment)
            }) else {
                refuse!("{place}: its years of two digits do not show their century; {FOUR_DIGITS}")
            };
            values[index] = moment.days();
        }
        Ok(())
    }

    /// How the column was written, given its values.
    pub fn spelling(&self, values: impl Iterator<Item = f64> + Clone) -> Dates {
        Dates {
            zone: self.zone.flatten(),
            of_day: self.has_date != Some(true),
            short_years: !self.short_years.is_empty() && self.long_years.is_none(),
            range: [f64::min, f64::max].map(|end| values.clone().fold(f64::NAN, end)),
        }
    }
}

fn no_date(text: &str) -> String {
    format!(
        "{:?} is not a date or a time, as the rest of the column is. Correct it, or pass --na if it marks a missing value",
        shortened(text)
    )
}
