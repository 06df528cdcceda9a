//! The continuous ranked probability score: the integral of (F(t) − [y ≤ t])² over t.
//!
//! It is taken in panels that grow outward from the middle of the law, until its tails no longer count.

use crate::stats::saturated;

/// A panel's width over the root of its squared distance and the squared half range between the quartiles: for the three-point
/// Gauss–Legendre rule, and for the midpoint rule among whole numbers.
const GROWTHS: [f64; 2] = [0.75, 0.2];
/// The nodes of the first of those on [0, 1], with their weights.
const RULE: [(f64, f64); 3] =
    [(0.112_701_665_379_258_3, 5.0 / 18.0), (0.5, 8.0 / 18.0), (0.887_298_334_620_741_7, 5.0 / 18.0)];
/// The last panel adds less than this, or lies further out than `REACH`, in half ranges between the quartiles.
const NEGLIGIBLE: f64 = 1e-5;
const REACH: f64 = 1e6;

/// The score of `y` under a `cdf`, which jumps at every `step` from its quartiles if it is that of whole numbers, and at any `ends`.
pub fn crps(cdf: impl Fn(f64) -> f64, [low, high]: [f64; 2], step: Option<f64>, ends: [Option<f64>; 2], y: f64) -> f64 {
    let half = high / 2.0 - low / 2.0;
    let (centre, unit) = step.map_or((low + half, half.max(f64::MIN_POSITIVE)), |step| (low, step));
    let spread = (half / unit).max(1.0);
    let of_side = |side: f64| {
        let at = |distance: f64| saturated(centre + side * unit * distance);
        let tail = |distance: f64| if side > 0.0 { 1.0 - cdf(at(distance)) } else { cdf(at(distance)) };
        let observed = side * (y - centre) / unit;
        let end = ends[usize::from(side > 0.0)].map_or(f64::INFINITY, |end| side * (end - centre) / unit);
        let (mut start, mut sum) = (0.0, 0.0);
        while start < REACH * spread {
            let width = GROWTHS[usize::from(step.is_some())] * spread.hypot(start);
            let (width, rule) = match step {
                // The middle of an odd number of steps lies on no jump.
                Some(_) => (2.0 * (width / 2.0).floor() + 1.0, &[(0.5, 1.0)][..]),
                None => (width, &RULE[..]),
            };
            let is_before = start < observed;
            let stop = [observed, end].into_iter().filter(|&stop| stop > start).fold(start + width, f64::min);
            let width = stop - start;
            let mut last = 0.0;
            for (node, weight) in rule {
                last = tail(start + node * width);
                sum += width * weight * if is_before { 1.0 - last } else { last }.powi(2);
            }
            start = stop;
            if spread.hypot(start) * if start < observed { last } else { last * last } < NEGLIGIBLE * spread {
                break;
            }
        }
        unit * sum + (side * (y - at(start))).max(0.0)
    };
    saturated(of_side(-1.0) + of_side(1.0))
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Continuous, ContinuousCDF, DiscreteCDF, Normal, Poisson};

    use super::*;

    /// E|Y − y| − ½ E|Y − Y′| has a closed form for a mixture of Gaussians.
    #[test]
    fn it_matches_the_closed_form_for_gaussian_mixtures_at_any_scale() {
        let normal = Normal::standard();
        let distance = |gap: f64, sd: f64| gap * (2.0 * normal.cdf(gap / sd) - 1.0) + 2.0 * sd * normal.pdf(gap / sd);
        for parts in [&[(1.0, 1.0, 1.0)][..], &[(0.6, 0.0, 1.0), (0.4, 2.0, 0.7)], &[(0.9, 0.0, 1.0), (0.1, 3.0, 50.0)]]
        {
            let cdf =
                |at: f64| parts.iter().map(|(weight, mean, sd)| weight * normal.cdf((at - mean) / sd)).sum::<f64>();
            let quartiles =
                [0.25, 0.75].map(|probability| crate::stats::quantile_of(cdf, probability, 0.0, 1.0, false));
            let apart =
                parts.iter().flat_map(|a| parts.iter().map(|b| a.0 * b.0 * distance(a.1 - b.1, f64::hypot(a.2, b.2))));
            let apart: f64 = apart.sum();
            for (y, unit) in [(0.3, 1.0), (2.0, 1e-300), (-3.1, 1e290), (40.0, 1.0), (-1e9, 1.0)] {
                let expected =
                    parts.iter().map(|(weight, mean, sd)| weight * distance(y - mean, *sd)).sum::<f64>() - apart / 2.0;
                let got = crps(|at| cdf(at / unit), quartiles.map(|end| end * unit), None, [None; 2], y * unit) / unit;
                assert!((got / expected - 1.0).abs() < 3e-4, "{parts:?} at {y}: {got} for {expected}");
            }
        }
    }

    /// 0 with the probability 1 − p, and otherwise exponential.
    #[test]
    fn it_matches_the_closed_form_for_an_amount_with_zeros() {
        for (p, y) in [(0.1, 0.0), (0.1, 3.0), (0.8, 0.0), (0.8, 0.2f64)] {
            let cdf = |at: f64| if at < 0.0 { 0.0 } else { 1.0 - p * (-at).exp() };
            let got = crps(cdf, [(4.0f64 / 3.0).ln(), 4f64.ln()], None, [Some(0.0), None], y);
            let expected = y - 2.0 * p * (1.0 - (-y).exp()) + p * p / 2.0;
            assert!((got / expected - 1.0).abs() < 3e-4, "{p} at {y}: {got} for {expected}");
        }
    }

    #[test]
    fn for_counts_it_matches_the_whole_sum() {
        for (mean, y) in [(0.1, 0.0), (0.1, 3.0), (4.0, 2.0), (30.0, 41.0), (900.0, 870.0), (900.0, 0.0)] {
            let law = Poisson::new(mean).unwrap();
            let cdf = |at: f64| if at < 0.0 { 0.0 } else { law.cdf(at as u64) };
            let expected: f64 = (0..2000).map(f64::from).map(|at| (cdf(at) - f64::from(y <= at)).powi(2)).sum();
            let got = crps(cdf, [0.25, 0.75].map(|share| law.inverse_cdf(share) as f64), Some(1.0), [None; 2], y);
            assert!((got / expected - 1.0).abs() < 5e-3, "{mean} at {y}: {got} for {expected}");
        }
    }
}
