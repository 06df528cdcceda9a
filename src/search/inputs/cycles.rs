//! Finds the cycles along an input. Each gives the model a sine and a cosine, on which it can learn any periodic shape.
//!
//! A cycle is a peak in the periodogram of what a polynomial fit leaves. The peak has to be beyond chance, to stand out
//! from the frequencies around it, and to last over the input's whole range.

use crate::periodogram::Periodogram;
use crate::stats::quantile;

const MAX_CYCLES: usize = 3;
/// A day, a week and a year; and how often the dates must go through one.
const CALENDAR: [f64; 3] = [1.0, 7.0, 365.2425];
const MIN_REPEATS: f64 = 1.5;
/// The harmonics of a cycle that count as its shape, and not as further cycles.
const HARMONICS: u32 = 6;

/// The cycles of the calendar that these sorted, `distinct` days span and are close enough to show.
pub fn calendar(distinct: &[f64]) -> Vec<f64> {
    let [first, .., last] = distinct else { return Vec::new() };
    let step = quantile(&mut distinct.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>(), 0.25);
    CALENDAR.into_iter().filter(|period| 2.0 * step < *period && last - first >= MIN_REPEATS * period).collect()
}

/// The `known` periods and then those in `residuals` along `x`, which is one of so many `inputs` and has these sorted
/// `distinct` values.
pub fn periods(x: &[f64], distinct: &[f64], mut residuals: Vec<f64>, inputs: usize, known: Vec<f64>) -> Vec<f64> {
    let Some(periodogram) = Periodogram::new(x, distinct) else { return known };
    let mut known = known.into_iter();
    let most = MAX_CYCLES.max(known.len() + 1);
    let next = || {
        let period = known.next().or_else(|| periodogram.period(&residuals, inputs))?;
        (1..=HARMONICS).for_each(|harmonic| periodogram.remove(period / f64::from(harmonic), &mut residuals));
        Some(period)
    };
    std::iter::from_fn(next).take(most).collect()
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;
    use crate::model::normal;
    use crate::testing::rng;

    #[test]
    fn dates_get_the_cycles_that_they_span_and_resolve() {
        let cycles = |count: u32, step: f64| calendar(&(0..count).map(|at| f64::from(at) * step).collect::<Vec<_>>());
        assert_eq!(cycles(500, 1.0 / 24.0), CALENDAR[..2]);
        assert_eq!(cycles(700, 1.0), CALENDAR[1..]);
        assert_eq!(cycles(100, 7.0), CALENDAR[2..]);
        assert!(cycles(8, 1.0).is_empty() && cycles(1, 1.0).is_empty());
    }

    #[test]
    fn a_day_and_a_week_are_two_cycles_and_a_harmonic_is_none() {
        let rng = &mut rng(0);
        let hours: Vec<f64> = (0..2000).map(f64::from).collect();
        let load = |hour: &f64| (TAU * hour / 24.0).sin().exp() + 0.5 * (TAU * hour / 168.0).cos() + 0.3 * normal(rng);
        let found = periods(&hours, &hours, hours.iter().map(load).collect(), 1, Vec::new());
        assert_eq!(found.iter().map(|period| period.round()).collect::<Vec<_>>(), [24.0, 168.0]);
    }
}
