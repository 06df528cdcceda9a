//! The spellings of dates and times. Each counts as days since 1970.

use chrono::format::{Parsed, StrftimeItems, parse, parse_and_remainder};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Weekday};

use super::{DateOrder, century};
use crate::data::zone::{MICROSECONDS_A_DAY, Zone, days};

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

/// A date or a time as it was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub clock: NaiveDateTime,
    /// The seconds ahead of UTC, if it says.
    pub offset: Option<i32>,
    pub has_date: bool,
    /// Its year has two digits, and is from 1970 to 2069 for now.
    pub short_year: bool,
}

impl Moment {
    /// In UTC, if it has an offset.
    pub fn days(&self) -> f64 {
        days((self.clock.and_utc().timestamp_micros() - 1_000_000 * i64::from(self.offset.unwrap_or(0))).into())
    }

    /// With a short year among the hundred from `first`. `None` for a 29 February that the year lacks.
    pub fn in_years_from(self, first: i32) -> Option<Self> {
        let year = if self.short_year { century::within(self.clock.year(), first) } else { self.clock.year() };
        Some(Self { clock: self.clock.with_year(year)?, ..self })
    }
}

fn at(days: f64) -> Option<DateTime<chrono::Utc>> {
    DateTime::from_timestamp((days * MICROSECONDS_A_DAY / 1e6).round() as i64, 0)
}

pub fn year(days: f64) -> i32 {
    at(days).unwrap_or_default().year()
}

/// In ISO's spelling, to the second. With an `offset` from UTC, as the time there.
pub fn date_text(days: f64, offset: Option<i32>) -> String {
    let format = match days {
        _ if days.fract() == 0.0 && offset.is_none() => "%Y-%m-%d",
        0.0..1.0 if offset.is_none() => "%H:%M:%S",
        _ => "%Y-%m-%d %H:%M:%S",
    };
    let zone = offset.map(|offset| Zone::Fixed(offset).to_string()).unwrap_or_default();
    let local = at(days + 1e6 * f64::from(offset.unwrap_or(0)) / MICROSECONDS_A_DAY);
    local.map_or(days.to_string(), |moment| moment.format(format).to_string() + &zone)
}

/// A time of day, perhaps with a zone, on a date. 24:00 is the day's end.
fn timed(date: NaiveDate, text: &str) -> Option<Moment> {
    let (date, (time, zone)) = match ["24:00:00", "24:00"].iter().find_map(|end| text.strip_prefix(end)) {
        Some(zone) => (date.succ_opt()?, (NaiveTime::MIN, zone)),
        None if text.is_empty() => (date, (NaiveTime::MIN, "")),
        None => (date, TIMES.iter().find_map(|format| NaiveTime::parse_and_remainder(text, format).ok())?),
    };
    let offset = match zone.trim() {
        "" => None,
        "UTC" | "GMT" => Some(0),
        zone => {
            let mut parsed = Parsed::new();
            parse(&mut parsed, zone, StrftimeItems::new("%#z")).ok()?;
            Some(parsed.to_fixed_offset().ok()?.local_minus_utc())
        }
    };
    Some(Moment { clock: date.and_time(time), offset, has_date: true, short_year: false })
}

fn dated(text: &str, format: &str) -> Option<Moment> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    if parsed.day().is_none() {
        parsed.set_day(1).ok()?;
    }
    let short_year = format.ends_with("%y");
    // Such as 1.2.3, which is more likely a version.
    let is_too_short =
        short_year && !text[..text.len() - rest.len()].bytes().rev().take(2).all(|byte| byte.is_ascii_digit());
    let date = parsed.to_naive_date().ok().filter(|date| date.year() >= 1000 && !is_too_short)?;
    let time = rest.trim_start_matches(['T', ' ', ',']);
    if time.len() == rest.len() && !rest.is_empty() { None } else { Some(Moment { short_year, ..timed(date, time)? }) }
}

/// The first day of a quarter such as `2024-Q1` or `Q1 2024`, or of an ISO week such as `2024-W05`.
pub fn period(text: &str) -> Option<NaiveDate> {
    let whole = |text: &str| text.trim_matches([' ', '-', '/']).parse::<u32>().ok();
    let year = |text: &str| whole(text).filter(|year| (1800..2200).contains(year)).map(|year| year as i32);
    let quarter = |year: i32, number: u32| NaiveDate::from_ymd_opt(year, number.checked_mul(3)?.checked_sub(2)?, 1);
    match text.split_once('Q') {
        Some(("", rest)) => quarter(year(rest.get(1..)?)?, whole(rest.get(..1)?)?),
        Some((first, number)) => quarter(year(first)?, whole(number)?),
        None => {
            let (first, week) = text.split_once('W')?;
            NaiveDate::from_isoywd_opt(year(first)?, whole(week)?, Weekday::Mon)
        }
    }
}

/// What a text would be with the day first, and with the month first.
pub fn readings(text: &str) -> [Option<Moment>; 2] {
    let first = |formats: &[&str]| formats.iter().find_map(|format| dated(text, format));
    let of_day = || {
        let moment = timed(DateTime::UNIX_EPOCH.date_naive(), text).filter(|_| !text.is_empty())?;
        Some(Moment { has_date: false, ..moment })
    };
    match first(&DATES).or_else(of_day).or_else(|| timed(period(text)?, "")) {
        Some(moment) => [Some(moment); 2],
        None => AMBIGUOUS.map(|formats| first(&formats)),
    }
}

/// The order that a text needs, if it has a meaning under only one.
pub fn needed_order(text: &str) -> Option<DateOrder> {
    if !text.starts_with(|first: char| first.is_ascii_digit()) || text.matches(['/', '-']).count() < 2 {
        return None;
    }
    match readings(text) {
        [Some(_), None] => Some(DateOrder::DayFirst),
        [None, Some(_)] => Some(DateOrder::MonthFirst),
        _ => None,
    }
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
                    "2024-02-29 24:00",
                ],
                [Some("2024-03-01"); 2],
            ),
            (
                &["2024-03-01 14:05", "2024-03-01T14:05:00.000Z", "2024-03-01 15:05:00+01", "Mar 1 2024, 2:05 PM"],
                [Some("2024-03-01 14:05:00"); 2],
            ),
            (&["1/3/24", "01-03-2024", "1/3/2024 12:00 am"], [Some("2024-03-01"), Some("2024-01-03")]),
            (&["13/3/1969", "13/03/1969 0:00"], [Some("1969-03-13"), None]),
            (&["2024Q2", "2024-Q2", "Q2 2024", "2024-W14"], [Some("2024-04-01"); 2]),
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
                    "2024Q5",
                    "24:01",
                ],
                [None; 2],
            ),
        ];
        for (texts, expected) in cases {
            for text in *texts {
                assert_eq!(
                    readings(text).map(|moment| Some(date_text(moment?.days(), None))),
                    expected.map(|text| text.map(String::from)),
                    "{text}"
                );
            }
        }
    }
}
