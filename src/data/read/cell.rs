//! What the text of one cell can mean.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::Decimal;
use crate::data::Unit;

/// The words for a missing value, in any case of letters.
const MISSING: [&str; 10] = ["NA", "N/A", "#N/A", "<NA>", "NaN", "-NaN", "NaT", "null", "\\N", "missing"];
/// Among numbers these are missing too. Among words they could be a level.
const NO_NUMBER: [&str; 6] = ["None", "?", "-", "–", "--", "."];
const TRUTHS: [[&str; 4]; 2] = [["false", "no", "f", "n"], ["true", "yes", "t", "y"]];
const CURRENCIES: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];
const MINUSES: [char; 3] = ['-', '−', '–'];
/// What may group thousands, besides the mark that is not the decimal one.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// A field's text, without the padding and the quotes that CSV's own rules leave around it, and with accents composed.
pub fn text(field: &[u8]) -> Cow<'_, str> {
    fn bare(text: &str) -> &str {
        let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\x1a'));
        let quoted = text.strip_prefix("=\"").or(text.strip_prefix('"')).and_then(|text| text.strip_suffix('"'));
        quoted.filter(|inner| !inner.contains('"')).unwrap_or(text).trim()
    }
    match str::from_utf8(field) {
        Ok(text) if text.is_ascii() || is_nfc(text) => bare(text).into(),
        _ => bare(&String::from_utf8_lossy(field)).nfc().collect::<String>().into(),
    }
}

/// Without the apostrophe that keeps it a text in a spreadsheet.
pub fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').unwrap_or(text)
}

/// Equal for texts that differ only in their capitals, their letters' width or a full stop.
pub fn folded(text: &str) -> String {
    text.nfkc().collect::<String>().to_lowercase().trim_end_matches('.').to_owned()
}

fn among(words: &[&str], text: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether a cell is missing. `words` replace the usual words for that.
pub fn is_missing(text: &str, numeric: bool, words: Option<&[String]>) -> bool {
    match words {
        _ if text.is_empty() => true,
        Some(words) => words.iter().any(|word| word == text),
        None => among(&MISSING, text) || (numeric && among(&NO_NUMBER, text)),
    }
}

pub fn boolean(text: &str) -> Option<bool> {
    TRUTHS.iter().position(|words| among(words, text)).map(|truth| truth == 1)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub value: f64,
    pub unit: Unit,
}

/// What a text would be under a decimal point, and under a decimal comma.
pub fn readings(text: &str) -> [Option<Number>; 2] {
    [Decimal::Point, Decimal::Comma].map(|decimal| number(text, decimal))
}

/// A text's value under either mark.
pub fn first_number(text: &str) -> Option<f64> {
    readings(text).into_iter().flatten().next().map(|number| number.value)
}

/// A finite number, as programs and spreadsheets write them.
pub fn number(text: &str, decimal: Decimal) -> Option<Number> {
    let (mark, other) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (negative, unit, digits) = undressed(text)?;
    // Fortran writes D.
    let (mantissa, exponent) =
        match digits.split_once(|c| matches!(c, 'e' | 'E') || (c == 'D' && digits.contains(mark))) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.replace(MINUSES, "-").parse::<i32>().ok()?)),
            None => (digits, None),
        };
    let (whole, decimals) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let mut plain = String::with_capacity(text.len() + 8);
    match whole.chars().find(|c| !c.is_ascii_digit()) {
        None => plain.push_str(whole),
        Some(grouper) if (grouper == other || GROUPERS.contains(&grouper)) && exponent.is_none() => {
            let sizes: Vec<usize> = whole.split(grouper).map(str::len).collect();
            let [1..=3, middle @ .., 3] = sizes.as_slice() else { return None };
            // India groups in twos above the thousands.
            if whole.starts_with('0') || ![2, 3].iter().any(|size| middle.iter().all(|group| group == size)) {
                return None;
            }
            plain.extend(whole.split(grouper));
        }
        Some(_) => return None,
    }
    if !plain.bytes().chain(decimals.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    plain.extend([".", decimals]);
    let shift = exponent.unwrap_or(0).saturating_sub(if unit == Some('%') { 2 } else { 0 });
    if shift != 0 {
        plain += &format!("e{shift}");
    }
    let value = plain.parse::<f64>().ok().filter(|value| value.is_finite())?;
    let unit = unit.map_or(Unit::Bare, |sign| if sign == '%' { Unit::Percent } else { Unit::Currency(sign) });
    Some(Number { value: if negative { -value } else { value }, unit })
}

/// Takes off at most one sign and one unit, in any order: whether the sign is a minus, the unit, and the rest.
fn undressed(mut text: &str) -> Option<(bool, Option<char>, &str)> {
    let mut negative = None;
    let mut unit = None;
    loop {
        let first = text.chars().next()?;
        let last = text.chars().next_back()?;
        let after = &text[first.len_utf8()..];
        let before = &text[..text.len() - last.len_utf8()];
        (negative, unit, text) = match (negative, unit) {
            (None, _) if first == '+' || MINUSES.contains(&first) => (Some(first != '+'), unit, after),
            (None, _) if MINUSES.contains(&last) => (Some(true), unit, before),
            (None, _) if (first, last) == ('(', ')') => (Some(true), unit, &before[1..]),
            (_, None) if CURRENCIES.contains(&first) => (negative, Some(first), after),
            (_, None) if last == '%' || CURRENCIES.contains(&last) => (negative, Some(last), before),
            _ => return Some((negative == Some(true), unit, text)),
        };
        text = text.trim();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_has_its_value_under_each_mark() {
        let cases: &[(&[&str], [Option<f64>; 2])] = &[
            (
                &[
                    "-1234.5",
                    "−1,234.5",
                    "(1 234.50)",
                    "1234.5-",
                    "-$1'234.5",
                    "$ -1234.5",
                    "-1.2345D+03",
                    "-123450.0%",
                ],
                [Some(-1234.5), None],
            ),
            (&["1234,5", "+1.234,5", "1\u{202f}234,5 €", "1,2345E3"], [None, Some(1234.5)]),
            (&["100000", "1e5", "100 000", "0100000"], [Some(1e5); 2]),
            (&["1,00,000", "100,000.", ".1e6"], [Some(1e5), None]),
            (&["1,234"], [Some(1234.0), Some(1.234)]),
            (&["0.234", "2.34e−1"], [Some(0.234), None]),
            (
                &[
                    "", "-", ".", "e5", "1e", "1e999", "inf", "NaN", "--1", "(-1)", "1 2", "1.2.3", "1,23,4", "$1%",
                    "1D3", "0x10", "()",
                ],
                [None; 2],
            ),
        ];
        for (texts, expected) in cases {
            for text in *texts {
                assert_eq!(readings(text).map(|number| Some(number?.value)), *expected, "{text}");
            }
        }
    }
}
