//! The century of years that are written with two digits.

use std::collections::BTreeSet;

/// So many years without a date are a break between the column's last date and its first.
const BREAK: i32 = 10;
/// A shorter gap does if it lies at the present, and no other gap is a break.
const SHORT_BREAK: i32 = 3;
/// Dates lie ahead if all are within so many years, or if they begin by next year and end within so many.
const NEAR_FUTURE: i32 = 10;
const FAR_FUTURE: i32 = 30;

/// The first of the hundred years in which a column's `years`, from 0 to 99, lie. They lie in the past, unless the present would cut
/// their run in two. `None` if they fill the century.
pub fn first_year(years: &BTreeSet<i32>, present: i32) -> Option<i32> {
    let mut past: Vec<i32> = years.iter().map(|&year| within(year, present - 99)).collect();
    past.sort_unstable();
    let (&first, &last) = past.first().zip(past.last())?;
    let at_present = first + 100 - last;
    let widest = past.windows(2).map(|pair| [pair[0], pair[1]]).max_by_key(|[before, after]| after - before);
    // The run's ends, in the century that puts both in the past.
    let [first, last] = match widest {
        _ if at_present >= BREAK => [first, last],
        Some([before, after]) if after - before >= BREAK.max(2 * at_present) => [after - 100, before],
        _ if at_present >= SHORT_BREAK => [first, last],
        _ => return None,
    };
    let [begins_in, ends_in] = [first, last].map(|year| year + 100 - present);
    let is_ahead = ends_in <= NEAR_FUTURE || (begins_in <= 1 && ends_in <= FAR_FUTURE);
    Some(if is_ahead { first + 100 } else { first })
}

/// The year with the same last two digits among the hundred from `first`.
pub fn within(year: i32, first: i32) -> i32 {
    first + (year - first).rem_euclid(100)
}

/// Whether such years look like the days of months, as the last part of 24-03-31 would.
pub fn look_like_days(years: &BTreeSet<i32>) -> bool {
    matches!(years.first().zip(years.last()), Some((1..=5, 30..=31)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_stays_in_one_run_of_years() {
        let runs =
            [1945..=1999, 1930..=2020, 1922..=1990, 1925..=2005, 1931..=1950, 1995..=2026, 2020..=2045, 2028..=2033];
        for run in runs.into_iter().chain([2024..=2024, 1969..=1969]) {
            let first = first_year(&run.clone().map(|year| year % 100).collect(), 2027).unwrap();
            assert!(run.clone().all(|year| within(year % 100, first) == year), "{run:?}: {first}");
        }
        assert_eq!(first_year(&[50, 55, 20, 26].into(), 2027), Some(1950));
        assert_eq!(first_year(&(0..100).collect(), 2027), None);
    }
}
