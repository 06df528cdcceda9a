//! Tells a column that only names the rows from one that measures something.

use std::collections::HashSet;

use super::cell;

/// In fewer rows, whole numbers may all differ by chance.
const IDENTIFIED_ROWS: usize = 100;
/// Whole numbers that all have the same number of digits, and at least so many, are serial numbers.
const SERIAL_DIGITS: i32 = 6;
/// The whole names of columns that count the rows.
const COUNTERS: [&str; 5] = ["index", "idx", "row", "rownames", "#"];
/// What an index or a number may count and still be an input.
const TIMES: [&str; 16] = [
    "second", "minute", "hour", "day", "week", "month", "quarter", "year", "time", "date", "period", "cycle", "step",
    "frame", "epoch", "lap",
];
/// Numbers with more different words among them than this are codes, such as those of seats.
const MOST_UNITS: usize = 3;
/// The share of a column's texts that have to be of one form.
const MOST: f64 = 0.8;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Input,
    /// Its name is an identifier's, but its values are not.
    Doubtful,
    Identifier,
}

/// A name's words, in small letters. A capital after a small letter begins one, as in PassengerId.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        spaced.extend((letter == '#' || (letter.is_uppercase() && before.is_lowercase())).then_some(' '));
        spaced.extend(letter.to_lowercase());
    }
    spaced.split([' ', '_', '.', '-']).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// Judges a column of numbers. A name such as `price_index` or `URIC_ACID` says less than `patient_id`, so its values must say more.
pub fn judge(name: &str, values: impl Iterator<Item = f64> + Clone) -> Verdict {
    let words = words(name);
    let Some((last, before)) = words.split_last() else { return Verdict::Input };
    let is_counter = COUNTERS.contains(&last.as_str());
    let is_plain = last == "id" || (is_counter && before.is_empty());
    let may_be_serial = is_plain || last == "no" || last == "#";
    if !(may_be_serial || is_counter || name.ends_with("ID"))
        || before.last().is_some_and(|word| TIMES.contains(&word.as_str()))
        || values.clone().any(|value| value.fract() != 0.0)
    {
        return Verdict::Input;
    }
    let mut seen = HashSet::new();
    let all_differ = values.clone().all(|value| seen.insert(value.to_bits()));
    let [low, high] = [f64::min, f64::max].map(|end| values.clone().fold(f64::NAN, end));
    let is_serial = low >= 10f64.powi(SERIAL_DIGITS - 1) && low.log10().floor() == high.log10().floor();
    let is_consecutive = high - low < seen.len() as f64;
    if all_differ && (is_consecutive || (is_plain && seen.len() >= IDENTIFIED_ROWS) || (may_be_serial && is_serial)) {
        Verdict::Identifier
    } else {
        Verdict::Doubtful
    }
}

/// Whether so many `cells` have too many different texts for a category.
pub fn is_varied(texts: usize, cells: usize) -> bool {
    texts > (cells / 2).max(2)
}

fn is_digit(letter: char) -> bool {
    letter.is_ascii_digit()
}

/// What stands between and around a text's numbers.
fn others(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_digit).map(str::trim).filter(|part| !["", ".", ","].contains(part))
}

/// Such as `12 kg`, `1h 30m` or `5'11"`.
fn has_unit(text: &str) -> bool {
    let text = text.trim_start_matches(['-', '+', '−', '.']);
    let is_unit = |part: &str| !part.starts_with(['.', '-']) && !part.contains(['_', '@']);
    text.starts_with(is_digit) && !text.ends_with(is_digit) && others(text).all(is_unit)
}

/// The number after a word or a sign, as in `CHF 12.50` or `<0.5`.
fn after_prefix(text: &str) -> Option<f64> {
    let (prefix, rest) = text.split_at(text.find(is_digit)?);
    prefix.chars().next_back().filter(|last| !last.is_alphanumeric() && !"-_./#".contains(*last))?;
    cell::first_number(rest)
}

/// Such as `120/80`.
fn is_ratio(text: &str) -> bool {
    let is_small = |part: &str| (1..=3).contains(&part.len()) && part.chars().all(is_digit);
    text.split_once('/').is_some_and(|(above, below)| is_small(above) && is_small(below))
}

/// The short numbers beside a year, if a text has one year and no other long number.
fn beside_year(text: &str) -> Option<usize> {
    let (long, short): (Vec<_>, Vec<_>) =
        text.split(|letter| !is_digit(letter)).filter(|run| !run.is_empty()).partition(|run| run.len() > 2);
    matches!(long[..], [year] if year.len() == 4 && ["19", "20"].contains(&&year[..2])).then_some(short.len())
}

/// If these different `texts` are measurements or dates in a spelling that is not read: what they are, an example, and the remedy.
pub fn unread<'a>(texts: &[&'a str]) -> Option<(&'static str, &'a str, &'static str)> {
    let most = |holds: &dyn Fn(&str) -> bool| {
        let those: Vec<&str> = texts.iter().copied().filter(|text| holds(text)).collect();
        (those.len() as f64 >= MOST * texts.len() as f64 && !those.is_empty()).then_some(those)
    };
    let few_words =
        |those: &Vec<&str>| those.iter().flat_map(|text| others(text)).collect::<HashSet<_>>().len() <= MOST_UNITS;
    let have_decimals =
        |those: &Vec<&str>| those.iter().filter_map(|text| after_prefix(text)).any(|value| value.fract() != 0.0);
    let prefixed = || most(&|text| after_prefix(text).is_some()).filter(have_decimals);
    if let Some(those) = most(&has_unit).or_else(prefixed).filter(few_words) {
        return Some(("numbers with a unit", those[0], "remove the unit"));
    }
    if let Some(those) = most(&is_ratio) {
        return Some(("pairs of numbers", those[0], "give each number a column"));
    }
    let those = most(&|text| beside_year(text).is_some())?;
    let words: HashSet<&str> =
        those.iter().flat_map(|text| text.split(|letter: char| !letter.is_alphabetic())).collect();
    let are_months = (4..=20).contains(&words.len());
    let have_days = those.iter().all(|text| text.starts_with(is_digit) && beside_year(text) >= Some(2));
    (are_months || have_days).then_some(("dates in a spelling that is not known", those[0], "write them as 2024-03-01"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_alone_makes_no_identifier() {
        let is_identifier = |name: &str, first: u32, step: u32, rows: u32| {
            judge(name, (0..rows).map(|row| f64::from(first + step * row))) == Verdict::Identifier
        };
        for name in
            ["id", "PassengerId", "patientID", "index", "row", "No.", "sample_no", "row_index", "CUSTID", "case#"]
        {
            assert!(is_identifier(name, 1, 1, 30), "{name}");
        }
        assert!(is_identifier("patient_id", 7_000_000, 913, 30) && is_identifier("invoice no", 7_000_000, 913, 30));
        for name in ["price_index", "heat index", "AMOUNT_PAID", "cetane no", "NO", "fluid"] {
            assert!(!is_identifier(name, 10_000, 7, 150), "{name}");
        }
        assert!(["day_no", "time index", "weekId"].iter().all(|name| !is_identifier(name, 1, 1, 150)));
    }

    #[test]
    fn measurements_that_cannot_be_read_are_not_taken_for_identifiers() {
        let kind = |text: &dyn Fn(usize) -> String| {
            let texts: Vec<String> = (10..28).map(text).collect();
            unread(&texts.iter().map(String::as_str).collect::<Vec<_>>()).map(|(kind, ..)| kind)
        };
        let months = ["janv.", "mars", "avril", "juin"];
        let measured: [&dyn Fn(usize) -> String; 8] = [
            &|k| format!("{k}.5 km/h"),
            &|k| format!("1h {k}m"),
            &|k| format!("5'{k}\""),
            &|k| format!("CHF {k}.50"),
            &|k| format!("1{k}/80"),
            &|k| format!("{k} {} 2024", months[k % 4]),
            &|k| format!("03.{k}.2024"),
            &|k| format!("2024-03-{k} 10:00 CET"),
        ];
        assert!(measured.iter().all(|text| kind(text).is_some()));
        let names: [&dyn Fn(usize) -> String; 7] = [
            &|k| format!("P{k}"),
            &|k| format!("plot {k}"),
            &|k| format!("INV-2024-{k}"),
            &|k| format!("{k}.jpg"),
            &|k| format!("555-01{k}"),
            &|k| format!("{k}{}", ['A', 'B', 'C', 'D'][k % 4]),
            &|k| format!("{k}@example.org"),
        ];
        assert!(names.iter().all(|text| kind(text).is_none()));
    }
}
