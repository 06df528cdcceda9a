//! The horseshoe's density, π(a) = K eᵘ E₁(u) with u = a²/2 and K = √(2/π³), at τ = 1.

use std::f64::consts::{LN_2, PI};

const EULER_GAMMA: f64 = 0.577_215_664_901_532_9;

/// The log density of t = log a, and its derivative in t.
pub fn log_density(t: f64) -> (f64, f64) {
    let log_k = 0.5 * (2.0 / PI.powi(3)).ln();
    let (log_h, gap) = scaled_exponential_integral(2.0 * t - LN_2);
    // h′ = h − 1/u and du/dt = 2u.
    (log_k + t + log_h, 1.0 - 2.0 * gap)
}

/// log h and 1/h − u for h(u) = eᵘ E₁(u), from log u. Neither overflows nor cancels, whatever u is.
fn scaled_exponential_integral(log_u: f64) -> (f64, f64) {
    let u = log_u.exp();
    if u <= 2.0 {
        // E₁(u) = −γ − log u − Σ (−u)ᵏ / (k · k!)
        let mut e1 = -EULER_GAMMA - log_u;
        let mut term = 1.0;
        for k in (1..30).map(f64::from) {
            term *= -u / k;
            e1 -= term / k;
            if term.abs() < 1e-18 {
                break;
            }
        }
        let h = u.exp() * e1;
        (h.ln(), 1.0 / h - u)
    } else {
        // 1/h = u + 1 − 1²/(u + 3 − 2²/(u + 5 − …)), from the bottom up.
        let levels = 8 + (120.0 / u) as u32;
        let tail = (1..=levels).rev().map(f64::from).fold(0.0, |tail, k| k * k / (u + 2.0 * k + 1.0 - tail));
        let gap = 1.0 - tail;
        (-log_u - (gap / u).ln_1p(), gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn density(a: f64) -> f64 {
        log_density(a.ln()).0.exp() / a
    }

    #[test]
    fn matches_check_values() {
        for (a, expected) in
            [(0.01, 2.36876678137548), (0.1, 1.206324506327), (1.0, 0.234395806795048), (10.0, 0.00498173859485131)]
        {
            assert!((density(a) / expected - 1.0).abs() < 1e-12, "π({a}) = {}", density(a));
        }
    }

    #[test]
    fn integrates_to_the_known_probabilities() {
        let integral = |low: f64, high: f64| {
            let step = (high - low) / 400_000.0;
            (0..400_000).map(|i| log_density(low + (f64::from(i) + 0.5) * step).0.exp() * step).sum::<f64>()
        };
        assert!((integral(-40.0, 0.0) - 0.627532453526).abs() < 1e-9);
        assert!((integral(-40.0, 40.0) - 1.0).abs() < 1e-9);
    }

    #[test]
    fn stays_within_its_bounds_over_sixty_decades() {
        let k = (2.0 / PI.powi(3)).sqrt();
        for a in (-150..=150).map(|i| 10f64.powf(f64::from(i) / 10.0)) {
            let (low, high) = (k / 2.0 * (4.0 / (a * a)).ln_1p(), k * (2.0 / (a * a)).ln_1p());
            assert!(low * (1.0 - 1e-12) < density(a) && density(a) < high * (1.0 + 1e-12), "a = {a}");
        }
    }

    #[test]
    fn derivative_matches_finite_differences_on_both_branches_and_at_their_seam() {
        for t in [-400.0, -30.0, -2.0, 0.0, LN_2, 0.8, 3.0, 30.0, 400.0] {
            let slope = (log_density(t + 1e-5).0 - log_density(t - 1e-5).0) / 2e-5;
            assert!((slope - log_density(t).1).abs() < 1e-7, "t = {t}");
        }
    }
}
