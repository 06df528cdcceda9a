//! Numbers in messages.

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
