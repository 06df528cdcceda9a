//! The predictive distribution at one row, in the response's units.

use super::law::Law;
use crate::data::Transform;
use crate::model::Mixture;
use crate::posterior::response::log_variance;
use crate::stats::{log_mean_exp, saturated, sd};
use crate::store::Record;

/// A CRPS without a closed form is the mean pinball loss of both ends of this many central intervals.
const LEVELS: usize = 32;
/// That of counts is a sum over the whole numbers, if so many hold all but `TAIL` of the probability on each side.
const MAX_TERMS: f64 = 200.0;
const TAIL: f64 = 1e-4;

pub struct ResponseLaw<'a> {
    record: &'a Record,
    /// Of f, and of a new observation if the likelihood is Gaussian.
    law: Law<'a>,
    /// Of a new observation, otherwise. Only under a link is it in the response's units, with an event as 1.
    mixture: Option<Mixture>,
    /// The logarithm of the exposure.
    offset: f64,
}

impl<'a> ResponseLaw<'a> {
    /// Under a family with a parameter, the law's standard deviations are that parameter's exponentials.
    pub fn new(record: &'a Record, law: Law<'a>, offset: f64) -> Self {
        let map = &record.scaling.response;
        let mixture = record.model.likelihood.family().filter(|_| record.local.is_none()).map(|family| {
            let predictor =
                |f: f64| if family.has_link() { offset + map.centre + map.unit * record.held(f) } else { f };
            Mixture::even(law.parts().into_iter().map(|(f, sd)| (predictor(f), family.given(sd.ln()))))
        });
        Self { record, law, mixture, offset }
    }

    fn discrete(&self) -> Option<&Mixture> {
        self.mixture.as_ref().filter(|mixture| mixture.is_discrete())
    }

    /// From the scale of the law of a new observation.
    fn in_units(&self, y: f64) -> f64 {
        let record = self.record;
        saturated(if self.discrete().is_some() { record.of_probability(y) } else { record.scaling.response.to_user(y) })
    }

    /// The mean, the standard deviation of the expected response, and that of a new observation.
    pub fn moments(&self) -> [f64; 3] {
        self.unbounded_moments().map(saturated)
    }

    fn unbounded_moments(&self) -> [f64; 3] {
        let map = &self.record.scaling.response;
        let [centre, spread, noise] = self.law.moments();
        if let Some(mixture) = self.discrete() {
            let [mean, variance, noise] = mixture.moments();
            let span = self.in_units(1.0) - self.in_units(0.0);
            return [self.in_units(mean), span * variance.sqrt(), span * (variance + noise).sqrt()];
        }
        if map.transform != Transform::Log {
            let noise = self.mixture.as_ref().map_or(noise, |mixture| mixture.moments()[2]);
            return [map.to_user(centre), map.unit * spread.sqrt(), map.unit * (spread + noise).sqrt()];
        }
        // In logarithms nothing overflows before the result does.
        let lognormal = |(f, sd): (f64, f64)| {
            let log_mean = self.record.log_expected(f, sd * sd);
            (log_mean, log_variance(log_mean, (map.unit * sd).powi(2)))
        };
        let (means, noises): (Vec<f64>, Vec<f64>) = self.law.parts().into_iter().map(lognormal).unzip();
        let log_mean = log_mean_exp(&means);
        let shares: Vec<f64> = means.iter().map(|own| (own - log_mean).exp()).collect();
        let spread = (log_mean + sd(&shares).ln()).exp();
        [log_mean.exp(), spread, spread.hypot((0.5 * log_mean_exp(&noises)).exp())]
    }

    /// The central interval of the expected response.
    pub fn interval(&self, level: f64) -> [f64; 2] {
        let noise = self.law.moments()[2];
        self.law.f_interval(level).map(|f| saturated(self.offset.exp() * self.record.expected(f, noise)))
    }

    /// That of a new observation.
    pub fn y_interval(&self, level: f64, precise: bool) -> [f64; 2] {
        let tail = (1.0 - level) / 2.0;
        let ends = match &self.mixture {
            Some(mixture) => [tail, 1.0 - tail].map(|probability| mixture.quantile(probability)),
            None => self.law.y_interval(level, precise),
        };
        ends.map(|end| self.in_units(end))
    }

    /// The log density of a response, or its log probability.
    pub fn log_density(&self, y: f64) -> f64 {
        let map = &self.record.scaling.response;
        if let Some(mixture) = self.discrete() {
            return mixture.log_density((y - self.in_units(0.0)) / (self.in_units(1.0) - self.in_units(0.0)));
        }
        let scaled = map.to_model(y);
        self.mixture.as_ref().map_or_else(|| self.law.log_density(scaled), |mixture| mixture.log_density(scaled))
            + map.slope(y).ln()
    }

    /// The continuous ranked probability score of a response.
    pub fn crps(&self, y: f64) -> f64 {
        let map = &self.record.scaling.response;
        if self.mixture.is_none() && map.transform == Transform::Identity {
            // The map stops short of a response that is vastly far off, and the score grows with the rest of the way.
            let scaled = map.to_model(y);
            let rest = if scaled.abs() > 1.0 { (y - map.to_user(scaled)).abs() } else { 0.0 };
            return saturated(map.unit * self.law.crps(scaled) + rest);
        }
        if let Some(mixture) = self.discrete() {
            let [low, high] = [TAIL, 1.0 - TAIL].map(|probability| mixture.quantile(probability));
            let span = self.in_units(1.0) - self.in_units(0.0);
            let count = (y - self.in_units(0.0)) / span;
            if high - low < MAX_TERMS {
                let whole = (0..=(high - low) as usize).map(|step| low + step as f64);
                let within: f64 = whole.map(|at| (mixture.cdf(at) - f64::from(u8::from(count <= at))).powi(2)).sum();
                return span * (within + (low - count).max(0.0) + (count - high - 1.0).max(0.0));
            }
        }
        let losses = |index: usize| {
            let tail = (index as f64 + 0.5) / (2 * LEVELS) as f64;
            let [low, high] = self.y_interval(1.0 - 2.0 * tail, false);
            tail * (high - low) + (low - y).max(0.0) + (y - high).max(0.0)
        };
        saturated((0..LEVELS).map(|index| losses(index) / LEVELS as f64).sum())
    }
}
