//! Finds the cycles along an input. Each gives the model a sine and a cosine, on which it can learn any periodic shape.

use crate::periodogram::Periodogram;

const MAX_CYCLES: usize = 3;
/// The harmonics of a cycle that count as its shape, and not as further cycles.
const HARMONICS: u32 = 6;

/// The periods in `residuals` along `x`, which is one of so many `inputs` and has these sorted `distinct` values.
pub fn periods(x: &[f64], distinct: &[f64], mut residuals: Vec<f64>, inputs: usize) -> Vec<f64> {
    let Some(periodogram) = Periodogram::new(x, distinct) else { return Vec::new() };
    let next = || {
        let period = periodogram.period(&residuals, inputs)?;
        (1..=HARMONICS).for_each(|harmonic| periodogram.remove(period / f64::from(harmonic), &mut residuals));
        Some(period)
    };
    std::iter::from_fn(next).take(MAX_CYCLES).collect()
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;
    use crate::model::normal;
    use crate::testing::rng;

    #[test]
    fn a_day_and_a_week_are_two_cycles_and_a_harmonic_is_none() {
        let rng = &mut rng(0);
        let hours: Vec<f64> = (0..2000).map(f64::from).collect();
        let load = |hour: &f64| (TAU * hour / 24.0).sin().exp() + 0.5 * (TAU * hour / 168.0).cos() + 0.3 * normal(rng);
        let found = periods(&hours, &hours, hours.iter().map(load).collect(), 1);
        assert_eq!(found.iter().map(|period| period.round()).collect::<Vec<_>>(), [24.0, 168.0]);
    }
}
