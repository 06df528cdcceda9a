//! Dates and times, as days since 1970 in UTC.

use chrono::format::{Parsed, StrftimeItems, parse, parse_and_remainder};
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime};

use super::sheet::Sheet;
use super::values::Values;
use super::{DateOrder, shortened};
use crate::error::{Result, refuse};

const MICROSECONDS_A_DAY: f64 = 86_400e6;
/// A space also matches none, and %B a month's first three letters.
const DATES: [&str; 19] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%Y-%m",
    "%Y/%m",
    "%m/%Y",
    "%B %Y",
    "%B-%Y",
    "%B-%y",
    "%d %B %Y",
    "%d %B %y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
];
/// With the day first, and with the month first.
const AMBIGUOUS: [[&str; 4]; 2] =
    [["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"], ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"]];
const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
const ORDERS: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];

pub fn days(microseconds: i128) -> f64 {
    microseconds as f64 / MICROSECONDS_A_DAY
}

/// In ISO's spelling, to the second.
pub fn date_text(days: f64) -> String {
    let format = match days {
        _ if days.fract() == 0.0 => "%Y-%m-%d",
        0.0..1.0 => "%H:%M:%S",
        _ => "%Y-%m-%d %H:%M:%S",
    };
    let moment = DateTime::from_timestamp((days * MICROSECONDS_A_DAY / 1e6).round() as i64, 0);
    moment.map_or(days.to_string(), |moment| moment.format(format).to_string())
}

/// A time of day, perhaps with a zone, on a date.
fn timed(date: NaiveDate, text: &str) -> Option<f64> {
    let (time, zone) = match text {
        "" => (NaiveTime::MIN, ""),
        _ => TIMES.iter().find_map(|format| NaiveTime::parse_and_remainder(text, format).ok())?,
    };
    let mut parsed = Parsed::new();
    if !["", "UTC", "GMT"].contains(&zone.trim()) {
        parse(&mut parsed, zone.trim(), StrftimeItems::new("%#z")).ok()?;
    }
    let offset = 1_000_000 * i64::from(parsed.offset().unwrap_or(0));
    Some(days((date.and_time(time).and_utc().timestamp_micros() - offset).into()))
}

fn dated(text: &str, format: &str) -> Option<f64> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    if parsed.day().is_none() {
        parsed.set_day(1).ok()?;
    }
    // Such as 1.2.3, which is more likely a version.
    let is_short = format.ends_with("%y")
        && !text[..text.len() - rest.len()].bytes().rev().take(2).all(|byte| byte.is_ascii_digit());
    let date = parsed.to_naive_date().ok().filter(|date| date.year() >= 1000 && !is_short)?;
    let time = rest.trim_start_matches(['T', ' ', ',']);
    if time.len() == rest.len() && !rest.is_empty() { None } else { timed(date, time) }
}

/// What a text would be with the day first, and with the month first.
pub fn readings(text: &str) -> [Option<f64>; 2] {
    let first = |formats: &[&str]| formats.iter().find_map(|format| dated(text, format));
    let of_day = || timed(DateTime::UNIX_EPOCH.date_naive(), text).filter(|_| !text.is_empty());
    match first(&DATES).or_else(of_day) {
        Some(days) => [Some(days); 2],
        None => AMBIGUOUS.map(|formats| first(&formats)),
    }
}

/// The order that a text needs, if it has a meaning under only one.
pub fn needed_order(text: &str) -> Option<DateOrder> {
    match readings(text) {
        [Some(_), None] => Some(DateOrder::DayFirst),
        [None, Some(_)] => Some(DateOrder::MonthFirst),
        _ => None,
    }
}

/// A cell of a column of dates.
pub enum Date {
    Missing,
    Known(f64),
    /// With the day first, and with the month first.
    Ambiguous([f64; 2]),
}

/// Reads a column of the current row. The first date that needs an `order` sets it.
pub fn read(sheet: &Sheet, column: usize, parser: &Values, order: &mut Option<DateOrder>) -> Result<Date> {
    match sheet.record.numbers.get(column) {
        Some(&Some(value)) if value.is_nan() => return Ok(Date::Missing),
        Some(&Some(days)) if sheet.holds_times(column) && days.is_finite() => return Ok(Date::Known(days)),
        Some(Some(value)) => refuse!("{}: the number {value} is not a date or a time", sheet.cell(column)),
        _ => {}
    }
    let text = sheet.text(column)?;
    if parser.is_missing(&text, true) {
        return Ok(Date::Missing);
    }
    let (index, days) = match readings(&text) {
        [Some(day), Some(month)] if day == month => return Ok(Date::Known(day)),
        [Some(day), Some(month)] => match order {
            Some(order) => return Ok(Date::Known([day, month][*order as usize])),
            None => return Ok(Date::Ambiguous([day, month])),
        },
        [Some(day), None] => (0, day),
        [None, Some(month)] => (1, month),
        [None, None] => refuse!(
            "{}: {:?} is not a date or a time, as the rest of the column is. Correct it, or pass --na if it marks a missing value",
            sheet.cell(column),
            shortened(&text)
        ),
    };
    match *order.get_or_insert(ORDERS[index]) {
        usual if usual == ORDERS[index] => Ok(Date::Known(days)),
        usual => refuse!(
            "{}: {text:?} is no date in a column that is {usual}; correct it, or pass --dates {}",
            sheet.cell(column),
            ORDERS[index]
        ),
    }
}

/// The message about an ambiguous date in the current row.
pub fn ambiguity(sheet: &Sheet, column: usize, [day, month]: [f64; 2]) -> String {
    format!(
        "{}: the date could be {} or {}; pass --dates day-first or --dates month-first",
        sheet.cell(column),
        date_text(day),
        date_text(month)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_has_its_moment() {
        let cases: &[(&[&str], [Option<&str>; 2])] = &[
            (
                &[
                    "2024-03-01",
                    "2024/3/1",
                    "01.03.2024",
                    "1.3.24",
                    "2024-03",
                    "03/2024",
                    "March 2024",
                    "Mar-24",
                    "1 March 2024",
                    "01MAR2024",
                    "1-Mar-24",
                    "March 1, 2024",
                    "Fri, 01 Mar 2024 00:00:00 GMT",
                    "Friday, March 1, 2024",
                    "2024-02-29T23:00:00-01:00",
                ],
                [Some("2024-03-01"); 2],
            ),
            (
                &["2024-03-01 14:05", "2024-03-01T14:05:00.000Z", "2024-03-01 15:05:00+01", "Mar 1 2024, 2:05 PM"],
                [Some("2024-03-01 14:05:00"); 2],
            ),
            (&["1/3/24", "01-03-2024", "1/3/2024 12:00 am"], [Some("2024-03-01"), Some("2024-01-03")]),
            (&["13/3/1969", "13/03/1969 0:00"], [Some("1969-03-13"), None]),
            (&["3/13/24"], [None, Some("2024-03-13")]),
            (&["14:05", "2:05:00 pm"], [Some("14:05:00"); 2]),
            (
                &[
                    "",
                    "18-25",
                    "March",
                    "May 5",
                    "1000-2000",
                    "2 mg",
                    "3 d",
                    "4 wk",
                    "1.2.3",
                    "2024-02-30",
                    "2024-03-01 x",
                    "1:3:5:7",
                ],
                [None; 2],
            ),
        ];
        for (texts, expected) in cases {
            for text in *texts {
                assert_eq!(
                    readings(text).map(|days| days.map(date_text)),
                    expected.map(|text| text.map(String::from)),
                    "{text}"
                );
            }
        }
    }
}
