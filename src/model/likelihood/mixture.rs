//! The law of a new response where η, and perhaps the family's parameter, are uncertain.

use std::sync::OnceLock;

use statrs::distribution::{ContinuousCDF, Normal};

use super::{Conditioned, Support};
use crate::stats::{log_mean_exp, quantile_of};

/// The fewest and the most steps that a Gaussian η is cut into, out to so many standard deviations on each side.
const STEPS: [usize; 2] = [32, 1024];
const EXTENT: f64 = 5.0;
/// The cdf of counts is tabulated within so many standard deviations of their mean, if that takes no more than `MAX_TABLE` of them.
const TABLE_SDS: f64 = 8.0;
const MAX_TABLE: f64 = 512.0;

#[derive(Clone, Copy)]
struct Part {
    weight: f64,
    predictor: f64,
    family: Conditioned,
}

pub struct Mixture {
    parts: Vec<Part>,
    /// A count, and the cdf from there on.
    table: OnceLock<(f64, Vec<f64>)>,
}

impl Mixture {
    /// An even mixture of families, each at its η.
    pub fn even(parts: impl ExactSizeIterator<Item = (f64, Conditioned)>) -> Self {
        let weight = 1.0 / parts.len() as f64;
        Self {
            parts: parts.map(|(predictor, family)| Part { weight, predictor, family }).collect(),
            table: OnceLock::new(),
        }
    }

    /// A family at the `predictor` of a standard normal score, by the trapezoidal rule.
    pub fn gaussian(family: Conditioned, predictor: impl Fn(f64) -> f64) -> Self {
        // No step may move the mean by more than the standard deviation of the noise.
        let [below, above] = [-0.5, 0.5].map(|score| family.moments(predictor(score))[0]);
        let needed = 2.0 * EXTENT * (above - below).abs() / family.moments(predictor(0.0))[1].sqrt();
        let steps = (needed as usize).clamp(STEPS[0], STEPS[1]);
        let scores = (0..=steps).map(|step| EXTENT * (2.0 * step as f64 / steps as f64 - 1.0));
        let density = |score: f64| (-0.5 * score * score).exp();
        let total: f64 = scores.clone().map(density).sum();
        let parts = scores.map(|score| Part { weight: density(score) / total, predictor: predictor(score), family });
        Self { parts: parts.collect(), table: OnceLock::new() }
    }

    fn average(&self, figure: impl Fn(Conditioned, f64) -> f64) -> f64 {
        self.parts.iter().map(|part| part.weight * figure(part.family, part.predictor)).sum()
    }

    pub fn is_discrete(&self) -> bool {
        self.parts[0].family.family.has_link()
    }

    /// The mean, the variance of the expected response, and the mean variance around that.
    pub fn moments(&self) -> [f64; 3] {
        let mean = self.average(|family, at| family.moments(at)[0]);
        [
            mean,
            self.average(|family, at| (family.moments(at)[0] - mean).powi(2)),
            self.average(|family, at| family.moments(at)[1]),
        ]
    }

    pub fn cdf(&self, y: f64) -> f64 {
        let (first, table) = self.table.get_or_init(|| self.tabulated());
        let known = table.get((y - first) as usize).filter(|_| y >= *first);
        known.copied().unwrap_or_else(|| self.average(|family, at| family.cdf(y, at)))
    }

    /// Both families of counts have p(y + 1) = p(y) (a + b y) / (y + 1), where a and b follow from their moments (Panjer, 1981).
    fn tabulated(&self) -> (f64, Vec<f64>) {
        if self.parts[0].family.family.support() != Support::Counts {
            return (0.0, Vec::new());
        }
        let [mean, variance, noise] = self.moments();
        let reach = TABLE_SDS * (variance + noise).sqrt().max(1.0);
        let first = (mean - reach).floor().max(0.0);
        let length = mean + reach - first;
        if !(1.0..MAX_TABLE).contains(&length) {
            return (0.0, Vec::new());
        }
        let mut table = vec![0.0; length as usize + 1];
        for &Part { weight, predictor, family } in &self.parts {
            let [mean, variance] = family.moments(predictor);
            let share = if variance > 0.0 { mean / variance } else { 1.0 };
            let mut mass = weight * family.log_density(first, predictor).exp();
            for (step, sum) in table.iter_mut().enumerate() {
                let count = first + step as f64;
                *sum += mass;
                mass *= (mean * share + (1.0 - share) * count) / (count + 1.0);
            }
        }
        let mut below = self.average(|family, at| family.cdf(first - 1.0, at));
        for entry in &mut table {
            below += *entry;
            *entry = below.min(1.0);
        }
        (first, table)
    }

    pub fn log_density(&self, y: f64) -> f64 {
        let count = self.parts.len() as f64;
        let part = |part: &Part| (count * part.weight).ln() + part.family.log_density(y, part.predictor);
        log_mean_exp(&self.parts.iter().map(part).collect::<Vec<_>>())
    }

    /// The least response whose cdf is at least `probability`.
    pub fn quantile(&self, probability: f64) -> f64 {
        let [mean, variance, noise] = self.moments();
        let sd = (variance + noise).sqrt();
        let guess = mean + sd * Normal::standard().inverse_cdf(probability);
        quantile_of(|y| self.cdf(y), probability, guess, sd, self.is_discrete())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Family;

    #[test]
    fn the_table_of_counts_is_their_cdf() {
        for family in Family::ALL.into_iter().filter(|family| family.support() == Support::Counts) {
            for (mean, log_dispersion) in [(0.02f64, 0.5), (3.0, 0.0), (20.0, -1.0), (200.0, -4.0)] {
                let parts = [-0.05, 0.0, 0.08].map(|shift| (mean.ln() + shift, family.given(log_dispersion)));
                let mixture = Mixture::even(parts.into_iter());
                assert!(mixture.tabulated().1.len() > 4);
                for y in (-1..500).map(f64::from) {
                    let expected = mixture.average(|family, at| family.cdf(y, at));
                    assert!((mixture.cdf(y) - expected).abs() < 1e-9, "{family:?} of mean {mean}, at {y}");
                }
            }
        }
    }
}
