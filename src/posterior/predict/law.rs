//! The predictive distribution at one row, on the model's scale.

use std::borrow::Cow;
use std::sync::LazyLock;

use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use crate::local::{GAUSSIAN, Spread, Tails};
use crate::stats::{log_mean_exp, mean, quantile, variance};

/// The quantiles that stand for f + r.
const LOCAL_PARTS: usize = 64;
static LOCAL_SCORES: LazyLock<[f64; LOCAL_PARTS]> = LazyLock::new(|| {
    std::array::from_fn(|part| Normal::standard().inverse_cdf((part as f64 + 0.5) / LOCAL_PARTS as f64))
});

pub enum Law<'a> {
    /// f takes each draw's value, and a new observation adds that draw's Gaussian noise. The values may go through the draws
    /// twice. With `gaussian`, f's interval is that of a Gaussian with their moments.
    Mixture { values: Vec<f64>, noise_sds: Cow<'a, [f64]>, gaussian: Option<f64> },
    /// f and a new observation both have the shape of some errors, such as the local component's.
    Local { mean: f64, variance: f64, noise: f64, tails: &'a Tails },
}

impl Law<'_> {
    /// The mean, the variance of f, and the variance of the noise.
    pub fn moments(&self) -> [f64; 3] {
        match *self {
            Self::Mixture { ref values, ref noise_sds, .. } => [
                mean(values),
                variance(values),
                noise_sds.iter().map(|sd| sd * sd).sum::<f64>() / noise_sds.len() as f64,
            ],
            Self::Local { mean, variance, noise, .. } => [mean, variance, noise],
        }
    }

    pub fn shift(&mut self, by: f64) {
        match self {
            Self::Mixture { values, .. } => values.iter_mut().for_each(|value| *value += by),
            Self::Local { mean, .. } => *mean += by,
        }
    }

    /// Adds an independent term to f. Unless that is certain, only the moments of the sum are kept.
    pub fn add(&mut self, mean: f64, variance: f64) {
        self.shift(mean);
        if variance > 0.0 {
            let ([mean, own, noise], tails) =
                (self.moments(), if let Self::Local { tails, .. } = *self { tails } else { &*GAUSSIAN });
            *self = Self::Local { mean, variance: own + variance, noise, tails };
        }
    }

    /// Keeps f at or below a limit.
    pub fn hold_below(&mut self, limit: f64) {
        const NEAR_SDS: f64 = 4.0;
        if matches!(*self, Self::Local { mean, variance, .. } if mean + NEAR_SDS * variance.sqrt() > limit) {
            let (values, noise_sds): (Vec<f64>, Vec<f64>) = self.parts().into_iter().unzip();
            *self = Self::Mixture { values, noise_sds: noise_sds.into(), gaussian: None };
        }
        if let Self::Mixture { values, .. } = self {
            values.iter_mut().for_each(|value| *value = value.min(limit));
        }
    }

    /// Multiplies the variance of the noise.
    pub fn scale_noise(&mut self, factor: f64) {
        match self {
            _ if factor == 1.0 => {}
            Self::Mixture { noise_sds, .. } => noise_sds.to_mut().iter_mut().for_each(|sd| *sd *= factor.sqrt()),
            Self::Local { noise, .. } => *noise *= factor,
        }
    }

    /// Equally likely values of f, each with the standard deviation of its noise.
    pub fn parts(&self) -> Vec<(f64, f64)> {
        match *self {
            Self::Mixture { ref values, ref noise_sds, .. } => {
                values.iter().enumerate().map(|(draw, &f)| (f, noise_sds[draw % noise_sds.len()])).collect()
            }
            Self::Local { mean, variance, noise, .. } => {
                LOCAL_SCORES.iter().map(|score| (mean + score * variance.sqrt(), noise.sqrt())).collect()
            }
        }
    }

    /// The central interval of f.
    pub fn f_interval(&self, level: f64) -> [f64; 2] {
        let [mean, variance, _] = self.moments();
        let tail = (1.0 - level) / 2.0;
        let around = |score: f64| [score, -score].map(|score| mean + score * variance.sqrt());
        match *self {
            Self::Mixture { gaussian: Some(bound), .. } => {
                around(Normal::standard().inverse_cdf(tail)).map(|end| end.clamp(-bound, bound))
            }
            Self::Mixture { ref values, .. } => {
                let mut values = values.clone();
                [tail, 1.0 - tail].map(|probability| quantile(&mut values, probability))
            }
            Self::Local { tails, .. } => around(tails.quantile(tail)),
        }
    }

    /// That of a new observation. Unless it is `precise`, its tails may be off by a thousandth of their probability.
    pub fn y_interval(&self, level: f64, precise: bool) -> [f64; 2] {
        let [mean, variance, noise] = self.moments();
        let y_sd = (variance + noise).sqrt();
        let tail = (1.0 - level) / 2.0;
        match *self {
            Self::Mixture { ref values, ref noise_sds, .. } => {
                let guess = Normal::standard().inverse_cdf(tail) * y_sd;
                [1.0, -1.0].map(|sign| {
                    sign * lower_quantile(values, sign, noise_sds, tail, sign * mean + guess, y_sd, precise)
                })
            }
            Self::Local { tails, .. } => {
                let score = tails.quantile(tail);
                [mean + score * y_sd, mean - score * y_sd]
            }
        }
    }

    /// The probability of an observation of at most `y`.
    pub fn cdf(&self, y: f64) -> f64 {
        match *self {
            Self::Mixture { ref values, ref noise_sds, .. } => {
                let (parts, normal) = (values.iter().zip(noise_sds.iter().cycle()), &*GAUSSIAN);
                parts.map(|(value, sd)| normal.cdf((y - value) / sd)).sum::<f64>() / values.len() as f64
            }
            Self::Local { mean, variance, noise, tails } => tails.cdf((y - mean) / (variance + noise).sqrt()),
        }
    }

    /// The log density of an observation.
    pub fn log_density(&self, y: f64) -> f64 {
        match *self {
            Self::Mixture { ref values, ref noise_sds, .. } => {
                let part = |(value, sd): (&f64, &f64)| -Spread::GAUSSIAN.loss(y - value, sd * sd).value;
                log_mean_exp(&values.iter().zip(noise_sds.iter().cycle()).map(part).collect::<Vec<_>>())
            }
            Self::Local { mean, variance, noise, tails } => -tails.spread.loss(y - mean, variance + noise).value,
        }
    }
}

/// A quantile of the even mixture of N(sign · meanᵢ, sdᵢ²), whose own standard deviation is `spread`.
/// Newton's method on the log probability, from `guess`, with bisection wherever that would leave the bracket.
fn lower_quantile(
    means: &[f64],
    sign: f64,
    sds: &[f64],
    probability: f64,
    guess: f64,
    spread: f64,
    precise: bool,
) -> f64 {
    let normal = Normal::standard();
    let mut at = guess;
    // The mixture's quantile lies among those of its parts.
    let score = normal.inverse_cdf(probability);
    let parts = means.iter().zip(sds.iter().cycle()).map(|(mean, sd)| sign * mean + score * sd);
    let (mut low, mut high) = parts.fold((at, at), |(low, high), part| (low.min(part), high.max(part)));
    for _ in 0..100 {
        let mut below = 0.0;
        let mut slope = 0.0;
        for (mean, sd) in means.iter().zip(sds.iter().cycle()) {
            let score = (at - sign * mean) / sd;
            below += GAUSSIAN.cdf(score);
            slope += normal.pdf(score) / sd;
        }
        let excess = (below / (probability * means.len() as f64)).ln();
        *(if excess < 0.0 { &mut low } else { &mut high }) = at;
        let newton = at - excess * below / slope;
        let next = if (low..=high).contains(&newton) { newton } else { (low + high) / 2.0 };
        // From so near, a Newton step leaves an error of about a thousandth of the probability.
        let close = if !precise && next == newton && excess.abs() < 0.05 { 0.03 } else { 1e-4 };
        if (next - at).abs() < close * spread {
            return next;
        }
        at = next;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::normal;
    use crate::testing::rng;

    #[test]
    fn a_mixture_of_gaussian_draws_scores_as_their_sum_does() {
        let rng = &mut rng(0);
        let mixture = Law::Mixture {
            values: (0..20_000).map(|_| 1.0 + 0.6 * normal(rng)).collect(),
            noise_sds: vec![0.8; 20_000].into(),
            gaussian: None,
        };
        let sum = Law::Local { mean: 1.0, variance: 0.36, noise: 0.64, tails: &GAUSSIAN };
        // The standard normal law at 1, and four Monte Carlo errors.
        assert!((sum.log_density(2.0) + 1.41894).abs() < 1e-5);
        assert!((mixture.log_density(2.0) + 1.41894).abs() < 0.02);
    }

    #[test]
    fn mixture_quantiles_hold_their_probability_also_across_a_gap() {
        let (means, sds) = ([-3.0, -2.9, 0.0, 4.0, 4.5], [0.01, 0.1, 0.05, 2.0, 0.01]);
        for (probability, sign) in [(0.025, 1.0), (0.025, -1.0), (0.3, 1.0), (0.45, 1.0), (1e-6, -1.0)] {
            let at = lower_quantile(&means, sign, &sds, probability, 2.0, 0.01, false);
            let below: Vec<f64> = (0..5).map(|i| Normal::new(sign * means[i], sds[i]).unwrap().cdf(at)).collect();
            assert!((mean(&below) / probability - 1.0).abs() < 1e-3, "{probability}: {at}");
        }
    }
}
