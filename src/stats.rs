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

/// The mean and the standard deviation of a mixture, from each part's weight, mean and standard deviation.
pub fn mixture_moments(parts: impl Iterator<Item = (f64, f64, f64)> + Clone) -> [f64; 2] {
    let centre = saturated(parts.clone().map(|(weight, mean, _)| weight * mean).sum());
    let spreads = parts.map(|(weight, mean, sd)| weight.sqrt() * sd.hypot(saturated(mean - centre)));
    [centre, saturated(spreads.fold(0.0, f64::hypot))]
}

/// Deals out so many turns by Sainte-Laguë's rule, so that every prefix has about the shares of the `weights`. Each is an index into those.
pub fn dealt(weights: &[f64], count: usize) -> Vec<usize> {
    let mut divisors = vec![1.0; weights.len()];
    let turn = |_| {
        let claim = |index: &usize| weights[*index] / divisors[*index];
        let next = (0..weights.len()).rev().max_by(|a, b| f64::total_cmp(&claim(a), &claim(b))).unwrap_or(0);
        divisors[next] += 2.0;
        next
    };
    (0..count).map(turn).collect()
}

/// The least value whose `cdf` is at least `probability`: a `whole` number from 0, or else to a ten-thousandth of a probit.
/// A bracket grows from a `guess` in steps of about `scale`, and shrinks by the Illinois method on the probits.
pub fn quantile_of(cdf: impl Fn(f64) -> f64, probability: f64, guess: f64, scale: f64, whole: bool) -> f64 {
    const TOLERANCE: f64 = 1e-4;
    const MAX_STEPS: usize = 400;
    let probit =
        |share: f64| Normal::standard().inverse_cdf(if share > 1e-300 { share.min(1.0 - 1e-16) } else { 1e-300 });
    let aim = probit(probability);
    let at = |value: f64| {
        let value = saturated(if whole { value.floor().max(-1.0) } else { value });
        (value, probit(cdf(value)) - aim)
    };
    let least = if whole { 1.0 } else { TOLERANCE * scale };
    let mut near = at(guess);
    let mut step = -(scale * near.1.abs().min(2.0) * 1.25).max(least).max(f64::MIN_POSITIVE).copysign(near.1);
    let mut far = at(near.0 + step);
    while step.is_finite() && (far.1 < 0.0) == (near.1 < 0.0) {
        step *= 2.0;
        (near, far) = (far, at(far.0 + step));
    }
    let mut last_side = None;
    let mut ends = if near.0 < far.0 { [near, far] } else { [far, near] };
    for _ in 0..MAX_STEPS {
        let [(low, below), (high, above)] = ends;
        let share = (below / (below - above)).clamp(0.01, 0.99);
        let new = at((low * (1.0 - share) + high * share).max(if whole { low + 1.0 } else { low }));
        if !(low < new.0 && new.0 < high) {
            break;
        }
        if !whole && new.1.abs() < TOLERANCE {
            return new.0;
        }
        let side = usize::from(new.1 >= 0.0);
        ends[1 - side].1 /= if last_side.replace(side) == Some(side) { 2.0 } else { 1.0 };
        ends[side] = new;
    }
    ends[1].0
}

/// Whether the mean of some `gains` is above 0 by so many standard `errors`. Gains of one cluster are not independent.
pub fn is_clear(gains: &[f64], clusters: impl Iterator<Item = usize>, errors: f64) -> bool {
    mean(gains) > errors * standard_error(gains, clusters)
}

/// That of the mean of some `values`, of which those of one cluster are not independent.
pub fn standard_error(values: &[f64], clusters: impl Iterator<Item = usize>) -> f64 {
    let centre = mean(values);
    let mut sums = std::collections::BTreeMap::new();
    values.iter().zip(clusters).for_each(|(own, cluster)| *sums.entry(cluster).or_insert(0.0) += own - centre);
    let count = sums.len() as f64;
    let squares: f64 = sums.values().map(|sum| sum * sum).sum();
    (squares * count / (count - 1.0)).sqrt() / values.len() as f64
}

/// The mean and the variance of a share whose log odds are Gaussian, by the trapezoidal rule.
pub fn logit_normal(centre: f64, sd: f64) -> [f64; 2] {
    const STEP: f64 = 0.6;
    let node = |step: i32| {
        let score = STEP * f64::from(step);
        [(-0.5 * score * score).exp(), 1.0 / (1.0 + (-centre - sd * score).exp())]
    };
    let nodes: [[f64; 2]; 17] = std::array::from_fn(|index| node(index as i32 - 8));
    let total: f64 = nodes.iter().map(|[weight, _]| weight).sum();
    let mean = nodes.iter().map(|[weight, share]| weight * share).sum::<f64>() / total;
    [mean, nodes.iter().map(|[weight, share]| weight * (share - mean).powi(2)).sum::<f64>() / total]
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

    #[test]
    fn quantiles_are_found_far_below_the_scale_and_among_whole_numbers() {
        let normal = Normal::standard();
        for (log_sd, probability) in [(0.1, 0.3), (3.0, 0.025), (3.0, 0.0005), (6.0, 0.025), (3.0, 0.999)] {
            let cdf = |y: f64| if y > 0.0 { normal.cdf(y.ln() / log_sd) } else { 0.0 };
            let found = quantile_of(cdf, probability, -1e3, (log_sd * log_sd).exp(), false);
            assert!((found.ln() / log_sd - normal.inverse_cdf(probability)).abs() < 2e-4, "{log_sd}: {found}");
        }
        let geometric = |count: f64| 1.0 - 0.5f64.powf(count + 1.0);
        assert_eq!(
            [0.2, 0.6, 0.99].map(|probability| quantile_of(geometric, probability, 3.3, 1.4, true)),
            [0.0, 1.0, 6.0]
        );
    }
}
