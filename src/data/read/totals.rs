//! The row of totals that a spreadsheet may end with.

pub const TOTALS: &str = "the last row holds totals, and is left out";
/// With fewer rows above it, a sum may be chance.
const MIN_ROWS: usize = 4;
/// How near a total is to its sum, as a share of that: it may have been rounded.
const TOLERANCE: f64 = 1e-3;

/// Whether the last of some rows of `width` values holds totals: its `response` is the sum of those above, and another of its
/// values is too, or is missing.
pub fn ends_with_totals(values: &[f64], width: usize, response: usize) -> bool {
    let Some((above, last)) = values.len().checked_sub(width).map(|at| values.split_at(at)) else { return false };
    let is_sum = |column: usize| {
        let cells = || above[column..].iter().step_by(width).filter(|value| !value.is_nan());
        let largest = cells().fold(0.0, |largest: f64, value| largest.max(value.abs()));
        let sum: f64 = cells().sum();
        // A lone count among zeros is no total, nor is a sum that cancels.
        sum.abs() > largest && (last[column] - sum).abs() <= TOLERANCE * sum.abs()
    };
    above.len() >= MIN_ROWS * width
        && is_sum(response)
        && (0..width).any(|column| column != response && (last[column].is_nan() || is_sum(column)))
}
