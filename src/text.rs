//! Numbers and names in messages.

/// A number with all its digits, and with an exponent in place of a long row of zeros.
pub fn shown(value: f64) -> String {
    if value == 0.0 || (1e-6..1e15).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
}

/// A number with so many decimals, unless it is large.
pub fn decimals(value: f64, count: usize) -> String {
    if value.abs() < 1e4 { format!("{value:.count$}") } else { format!("{value:.2e}") }
}

/// Four significant digits.
pub fn significant(value: f64) -> f64 {
    format!("{value:.3e}").parse().ok().filter(|rounded: &f64| rounded.is_finite()).unwrap_or(value)
}

/// A number to three significant digits.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size if (1e-4..1e6).contains(&size) => format!("{value:.*}", (2.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.2e}"),
    }
}

/// A name on one line, of at most `max_chars` characters.
pub fn shortened(name: &str, max_chars: usize) -> String {
    let name = name.replace(char::is_control, " ");
    if name.chars().count() > max_chars {
        name.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
    } else {
        name
    }
}

/// A count with its noun, such as "1,000 rows".
pub fn counted(count: usize, noun: &str) -> String {
    let mut digits = count.to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|place| digits.insert(place, ','));
    format!("{digits} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A message as a sentence.
pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_has_its_commas_and_its_plural() {
        assert_eq!(
            [1, 999, 1000, 1_234_567].map(|count| counted(count, "row")),
            ["1 row", "999 rows", "1,000 rows", "1,234,567 rows"]
        );
    }
}
