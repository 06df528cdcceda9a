//! The range that a response can have, as far as its values show that.

use crate::stats::{distinct, sd};

/// So many responses at an end show that it is one.
const TIED_ROWS: usize = 3;
/// Fewer rows show no crowding.
const MIN_ROWS: usize = 30;
/// Shares that come this near to both 0 and 1 fill their range.
const NEAR: f64 = 0.05;
/// Whole numbers go on to 0 without a break if this share of those above it are 1.
const ONES_OF_COUNTS: f64 = 0.05;

/// The least and the greatest response that there can be: 0 for amounts, 0 and 1 for shares, and otherwise none.
pub fn bounds(y: &[f64]) -> [Option<f64>; 2] {
    if y.iter().any(|&y| y < 0.0) {
        return [None; 2];
    }
    let rest: Vec<f64> = y.iter().map(|y| 1.0 - y).collect();
    let comes_near = |values: &[f64]| values.len() >= MIN_ROWS && values.iter().any(|&value| value < NEAR);
    let is_share = y.iter().all(|&y| y <= 1.0) && (crowds(&rest) || comes_near(y) && comes_near(&rest));
    [(is_share || crowds(y)).then_some(0.0), is_share.then_some(1.0)]
}

/// Those of the [`bounds`] that responses lie at, if they pile up or crowd there, and enough others lie between. Counts have none.
pub fn occupied_ends(y: &[f64]) -> Vec<f64> {
    let ends: Vec<f64> = bounds(y).into_iter().flatten().filter(|end| y.contains(end)).collect();
    let is_crowded = |end: &f64| crowds(&Vec::from_iter(y.iter().map(|y| (y - end).abs())));
    let between = || Vec::from_iter(y.iter().copied().filter(|y| !ends.contains(y)));
    let are_amounts = |y: Vec<f64>| {
        let ones = y.iter().filter(|&&y| y == 1.0).count();
        let are_counts = y.iter().all(|y| y.fract() == 0.0) && ones as f64 >= ONES_OF_COUNTS * y.len() as f64;
        y.len() >= MIN_ROWS && !are_counts && distinct(&y).len() > 2
    };
    if ends.iter().any(is_crowded) && are_amounts(between()) { ends } else { Vec::new() }
}

/// Whether values that are not negative pile up at 0, or lie within a standard deviation of it and more densely than even ones would.
fn crowds(values: &[f64]) -> bool {
    let (rows, largest) = (values.len() as f64, values.iter().copied().fold(0.0, f64::max));
    let up_to = |limit: f64| values.iter().filter(|&&value| value <= limit).count();
    let is_dense =
        |share: f64| up_to(share * largest) as f64 / rows > share + 2.0 * (share * (1.0 - share) / rows).sqrt();
    up_to(0.0) >= TIED_ROWS
        || values.len() >= MIN_ROWS && up_to(sd(values)) > 0 && [0.1, 0.2, 0.3, 0.4].into_iter().any(is_dense)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_and_shares_have_ends_and_other_positive_numbers_have_none() {
        let of =
            |value: fn(f64) -> f64| bounds(&Vec::from_iter((0..100).map(|row| value((f64::from(row) + 0.5) / 100.0))));
        assert_eq!(of(|u| -3.0 * u.ln()), [Some(0.0), None]);
        assert_eq!(of(|u| (9.0 * u - 0.5).max(0.0)), [Some(0.0), None]);
        assert_eq!([of(|u| u), of(|u| 1.0 - 0.5 * u * u)], [[Some(0.0), Some(1.0)]; 2]);
        for free in [|u| 3.0 + 20.0 * u, |u: f64| 100.0 - u.ln(), |u: f64| -0.1 - u.ln(), |u| 0.3 + 0.4 * u] {
            assert_eq!(of(free), [None; 2]);
        }
    }

    #[test]
    fn zeros_among_amounts_and_the_ends_of_shares_are_occupied_and_those_of_counts_or_a_rescaled_column_are_not() {
        let of =
            |value: fn(f64) -> f64| occupied_ends(&Vec::from_iter((0..=100).map(|row| value(f64::from(row) / 100.0))));
        assert_eq!([of(|u| (9.0 * u).exp_m1()), of(|u| (900.0 * u - 300.0).max(0.0).round())], [[0.0]; 2]);
        assert_eq!(of(|u| (1.4 * u - 0.2).clamp(0.0, 1.0)), [0.0, 1.0]);
        for none in [|u| u, |u: f64| (3.0 * u).exp_m1().floor(), |u: f64| (9.0 * u).exp(), |u: f64| (u - 0.9).max(0.0)]
        {
            assert!(of(none).is_empty());
        }
    }
}
