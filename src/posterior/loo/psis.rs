//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

use crate::stats::{log_mean_exp, mean};

/// Above this shape, the mean of so many weights has not settled.
pub fn reliable_shape(count: usize) -> f64 {
    (1.0 - 1.0 / (count as f64).log10()).min(0.7)
}

/// Weights that add up to one, from their logarithms, with the largest replaced by the quantiles of a generalised Pareto
/// law that was fitted to them; and that law's shape, which is infinite if there are too few to fit it.
pub fn smoothed(logs: &[f64]) -> (Vec<f64>, f64) {
    let count = logs.len();
    let top = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let (mut weights, mut shape): (Vec<f64>, _) = (logs.iter().map(|log| (log - top).exp()).collect(), f64::INFINITY);
    let length = (count as f64 / 5.0).min(3.0 * (count as f64).sqrt()).ceil() as usize;
    if length >= 5 {
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_unstable_by(|&a, &b| logs[a].total_cmp(&logs[b]));
        let cutoff = weights[order[count - length - 1]];
        let tail = &order[count - length..];
        if let Some((fitted, scale)) = pareto(&tail.iter().map(|&at| weights[at] - cutoff).collect::<Vec<_>>()) {
            for (rank, &at) in tail.iter().enumerate() {
                let survival = 1.0 - (rank as f64 + 0.5) / length as f64;
                weights[at] = (cutoff + scale * (-fitted * survival.ln()).exp_m1() / fitted).min(1.0);
            }
            shape = fitted;
        } else if cutoff > 0.5 {
            // The weights are equal.
            shape = 0.0;
        }
    }
    let total: f64 = weights.iter().sum();
    (weights.into_iter().map(|weight| weight / total).collect(), shape)
}

/// The shape and scale of increasing `excesses`, by Zhang and Stephens' (2009) posterior mean over a grid of
/// θ = −shape/scale. The shape is then shrunk toward a half, by the weight of ten values.
fn pareto(excesses: &[f64]) -> Option<(f64, f64)> {
    let n = excesses.len() as f64;
    let quartile = excesses[(n / 4.0 + 0.5) as usize - 1];
    let largest = excesses[excesses.len() - 1];
    let shape = |theta: f64| mean(&excesses.iter().map(|excess| (-theta * excess).ln_1p()).collect::<Vec<_>>());
    let points = 30 + n.sqrt() as usize;
    let place = |point: usize| 1.0 / largest + (1.0 - (points as f64 / (point as f64 + 0.5)).sqrt()) / (3.0 * quartile);
    let grid: Vec<f64> = (0..points).map(place).collect();
    let profile = |(theta, shape): (f64, f64)| n * ((-theta / shape).ln() - shape - 1.0);
    let fits: Vec<f64> = grid.iter().map(|&theta| profile((theta, shape(theta)))).collect();
    let log_mean = log_mean_exp(&fits);
    let theta = mean(&grid.iter().zip(&fits).map(|(theta, fit)| theta * (fit - log_mean).exp()).collect::<Vec<_>>());
    let scale = -shape(theta) / theta;
    let shrunk = (n * shape(theta) + 5.0) / (n + 10.0);
    (scale.is_finite() && shrunk.is_normal()).then_some((shrunk, scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shape_of_a_pareto_tail_is_found() {
        for shape in [0.2, 0.5, 1.2] {
            let logs: Vec<f64> = (0..40_000).map(|rank| -shape * ((f64::from(rank) + 0.5) / 4e4).ln()).collect();
            let (weights, found) = smoothed(&logs);
            // Ten values at a half, beside the tail's 600, move it by about 0.01.
            assert!((found - shape).abs() < 0.02, "{found} against {shape}");
            assert!((weights.iter().sum::<f64>() - 1.0).abs() < 1e-9 && weights.is_sorted_by(|a, b| a >= b));
        }
    }

    #[test]
    fn equal_weights_are_reliable_and_a_handful_are_not() {
        assert_eq!(smoothed(&[3.0; 100]), (vec![0.01; 100], 0.0));
        assert!(smoothed(&[0.0, 1.0, 2.0]).1 > reliable_shape(3));
    }
}
