//! The law of a new response where η, and perhaps the family's parameter, are uncertain.

use statrs::distribution::{ContinuousCDF, Normal};

use super::Conditioned;
use crate::stats::{log_mean_exp, quantile_of};

/// The fewest and the most steps that a Gaussian η is cut into, out to so many standard deviations on each side.
const STEPS: [usize; 2] = [32, 1024];
const EXTENT: f64 = 5.0;

#[derive(Clone, Copy)]
struct Part {
    weight: f64,
    predictor: f64,
    family: Conditioned,
}

pub struct Mixture(Vec<Part>);

impl Mixture {
    /// An even mixture of families, each at its η.
    pub fn even(parts: impl ExactSizeIterator<Item = (f64, Conditioned)>) -> Self {
        let weight = 1.0 / parts.len() as f64;
        Self(parts.map(|(predictor, family)| Part { weight, predictor, family }).collect())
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
        Self(scores.map(|score| Part { weight: density(score) / total, predictor: predictor(score), family }).collect())
    }

    fn average(&self, figure: impl Fn(Conditioned, f64) -> f64) -> f64 {
        self.0.iter().map(|part| part.weight * figure(part.family, part.predictor)).sum()
    }

    pub fn is_discrete(&self) -> bool {
        self.0[0].family.family.has_link()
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
        self.average(|family, at| family.cdf(y, at))
    }

    pub fn log_density(&self, y: f64) -> f64 {
        let count = self.0.len() as f64;
        let part = |part: &Part| (count * part.weight).ln() + part.family.log_density(y, part.predictor);
        log_mean_exp(&self.0.iter().map(part).collect::<Vec<_>>())
    }

    /// The least response whose cdf is at least `probability`.
    pub fn quantile(&self, probability: f64) -> f64 {
        let [mean, variance, noise] = self.moments();
        let sd = (variance + noise).sqrt();
        let guess = mean + sd * Normal::standard().inverse_cdf(probability);
        quantile_of(|y| self.cdf(y), probability, guess, sd, self.is_discrete())
    }
}
