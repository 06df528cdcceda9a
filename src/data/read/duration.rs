//! The spellings of a length of time.

use super::cell::Number;
use crate::data::Unit;

const DAY: f64 = 86_400.0;

fn digits(text: &str) -> Option<f64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

fn decimal(text: &str) -> Option<f64> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    digits(whole).and(digits(fraction)).and_then(|_| format!("{whole}.{fraction}").parse().ok())
}

/// `25:03`, `1:23.45` or `1:02:03`. Decimals show that the last part is seconds.
fn clock(text: &str) -> Option<Number> {
    let sixtieths = |text: &str, value: Option<f64>| {
        value.filter(|&value| value < 60.0 && text.bytes().take_while(u8::is_ascii_digit).count() == 2)
    };
    let (first, last) = text.rsplit_once(':')?;
    let (minutes, unit) = match first.split_once(':') {
        Some((hours, minutes)) => (60.0 * digits(hours)? + sixtieths(minutes, digits(minutes))?, Unit::Seconds),
        None => (digits(first)?, if last.len() > 2 { Unit::Seconds } else { Unit::MinutesAndSeconds }),
    };
    Some(Number { value: 60.0 * minutes + sixtieths(last, decimal(last))?, unit })
}

/// ISO's, such as `PT1H30M`, without months and years.
fn iso(text: &str) -> Option<f64> {
    let text = text.strip_prefix('P').filter(|rest| rest.len() > 1)?;
    let (days, mut time) = text.split_once('T').unwrap_or((text, ""));
    let mut seconds = if days.is_empty() { 0.0 } else { DAY * decimal(days.strip_suffix('D')?)? };
    for (letter, length) in [('H', 3600.0), ('M', 60.0), ('S', 1.0)] {
        if let Some((count, rest)) = time.split_once(letter) {
            seconds += length * decimal(count)?;
            time = rest;
        }
    }
    time.is_empty().then_some(seconds)
}

/// In seconds. Python and pandas write `2 days 01:30:00`, where a sign belongs to the days alone.
pub fn duration(text: &str) -> Option<Number> {
    let (sign, text) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    let seconds = |value: f64| Number { value, unit: Unit::Seconds };
    let number = match text.split_once(" day") {
        Some((days, time)) => {
            let time = time.trim_start_matches(['s', ',', ' ', '+']);
            let time = if time.is_empty() { seconds(0.0) } else { clock(time)? };
            (time.unit == Unit::Seconds).then_some(seconds(sign * DAY * digits(days)? + time.value))
        }
        None => clock(text).or(iso(text).map(seconds)).map(|number| Number { value: sign * number.value, ..number }),
    };
    number.filter(|number| number.value.is_finite())
}

/// The days on a clock that may run past 24:00, where two parts are hours and minutes.
pub fn clock_days(text: &str) -> Option<f64> {
    let Number { value, unit } = duration(text)?;
    Some(value / if unit == Unit::Seconds { DAY } else { DAY / 60.0 })
}

/// Some seconds as `h:mm:ss`, to the millisecond.
pub fn clock_text(seconds: f64) -> String {
    let count = (seconds.abs() * 1e3).round() as u64;
    let sign = if seconds < 0.0 { "-" } else { "" };
    let text = format!("{sign}{:02}:{:02}:{:02}", count / 3_600_000, count / 60_000 % 60, count / 1000 % 60);
    if count.is_multiple_of(1000) { text } else { format!("{text}.{:03}", count % 1000) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_has_its_seconds() {
        let cases: &[(&[&str], Option<f64>)] = &[
            (&["90:05", "1:30:05", "90:05.0", "0 days 01:30:05", "PT1H30M5S", "PT5405S"], Some(5405.0)),
            (&["-0:30:00", "-1 days +23:30:00", "-1 day, 23:30:00", "-PT30M"], Some(-1800.0)),
            (&["2 days", "P2D", "48:00:00"], Some(172_800.0)),
            (&["1:23,5", "00:01:23.500"], Some(83.5)),
            (&["", "12", "1:2", "1:60", "1:02:3", "1:2:3:4", "P", "PT", "P1M", "P12", "a:30", "2 days 1:30"], None),
        ];
        for (texts, expected) in cases {
            for text in *texts {
                assert_eq!(duration(text).map(|number| number.value), *expected, "{text}");
            }
        }
    }
}
