//! Summary statistics of a list of numbers.

use rand::seq::SliceRandom;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::random::Stream;

/// It is finite if the values are, even where their sum is not.
pub fn mean(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let sum = values.iter().sum::<f64>();
    if sum.is_finite() || values.iter().any(|value| !value.is_finite()) {
        return sum / count;
    }
    saturated(values.iter().map(|value| value / count).sum())
}

/// The nearest finite number, for a figure that lies beyond the range of floats.
pub fn saturated(value: f64) -> f64 {
    value.clamp(f64::MIN, f64::MAX)
}

/// The root mean square, for values whose squares may overflow or vanish.
pub fn rms(values: &[f64]) -> f64 {
    root_of_squares(values, 0.0, values.len())
}

/// The root of [`variance`], for such values.
pub fn sd(values: &[f64]) -> f64 {
    root_of_squares(values, mean(values), values.len() - 1)
}

fn root_of_squares(values: &[f64], centre: f64, divisor: usize) -> f64 {
    let gaps = || values.iter().map(|value| saturated(value - centre));
    let unit = gaps().fold(f64::MIN_POSITIVE, |unit, gap| unit.max(gap.abs()));
    unit * (gaps().map(|gap| (gap / unit).powi(2)).sum::<f64>() / divisor as f64).sqrt()
}

/// The sample variance, with n − 1 in the denominator.
pub fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64
}

/// Pearson's correlation. NaN if either list is constant.
pub fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let [of_a, of_b] =
        [a, b].map(|values| (mean(values), sd(values))).map(|(mean, sd)| move |value: f64| (value - mean) / sd);
    a.iter().zip(b).map(|(&a, &b)| of_a(a) * of_b(b)).sum::<f64>() / (a.len() - 1) as f64
}

/// The different values, sorted.
pub fn distinct(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_unstable_by(f64::total_cmp);
    values.dedup();
    values
}

/// log of the mean of eˣ.
pub fn log_mean_exp(values: &[f64]) -> f64 {
    let top = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if top.is_infinite() {
        return top;
    }
    top + (values.iter().map(|value| (value - top).exp()).sum::<f64>() / values.len() as f64).ln()
}

/// Ranks from 1; equal values share their mean rank.
pub fn ranks(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let mut ranks = vec![0.0; values.len()];
    let mut below = 0;
    for ties in order.chunk_by(|&a, &b| values[a] == values[b]) {
        ties.iter().for_each(|&index| ranks[index] = below as f64 + (ties.len() + 1) as f64 / 2.0);
        below += ties.len();
    }
    ranks
}

/// The quantile of at least one value, interpolated between neighbours. Reorders them.
pub fn quantile(values: &mut [f64], probability: f64) -> f64 {
    let place = probability * (values.len() - 1) as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    low + place.fract() * (above.iter().copied().reduce(f64::min).unwrap_or(low) - low)
}

/// Evenly spaced quantiles of the standard normal law, shuffled.
pub fn normal_scores(count: usize, rng: &mut Stream) -> Vec<f64> {
    let mut scores: Vec<f64> =
        (0..count).map(|index| Normal::standard().inverse_cdf((index as f64 + 0.5) / count as f64)).collect();
    scores.shuffle(rng);
    scores
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_scale_with_their_values_over_the_whole_range_of_floats() {
        for unit in [1e-300, 1.0, 3e307] {
            let values = [1.0, 5.0, 3.0, 5.0].map(|value| value * unit);
            assert!((correlation(&values, &[5.0, 1.0, 3.0, 1.0]) + 1.0).abs() < 1e-14, "{unit}");
            for (got, expected) in
                [(mean(&values), 3.5), (rms(&values), 15f64.sqrt()), (sd(&values), (11.0f64 / 3.0).sqrt())]
            {
                assert!((got / unit / expected - 1.0).abs() < 1e-14, "{got} at {unit}");
            }
        }
    }
}
