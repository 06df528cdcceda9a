//! One member's predictive distribution at one row, in the response's units.

use rand::RngExt;

use super::law::Law;
use super::predictive::RowLaw;
use crate::data::Transform;
use crate::linalg::dot;
use crate::model::{Family, Mixture, Observation};
use crate::posterior::response::log_variance;
use crate::random::Stream;
use crate::stats::{log_mean_exp, mean, saturated, sd};
use crate::store::Record;

/// A cdf near 1 resolves no smaller probability.
const LEAST_PROBABILITY: f64 = 1e-16;

pub struct ResponseLaw<'a> {
    record: &'a Record,
    /// Of f, and of a new observation if the likelihood is Gaussian.
    law: Law<'a>,
    /// Of a new observation, otherwise. Only under a link is it in the response's units, with an event as 1.
    mixture: Option<Mixture>,
    /// The logarithm of the exposure.
    offset: f64,
    /// The mean, the standard deviation of the expected response, and that of a new observation.
    pub moments: [f64; 3],
}

impl<'a> ResponseLaw<'a> {
    /// Under a family with a parameter, the law's standard deviations are that parameter's exponentials.
    pub fn new(record: &'a Record, mut law: Law<'a>, offset: f64) -> Self {
        let map = &record.scaling.response;
        law.hold_below(record.held(f64::INFINITY));
        let family = record.model.likelihood.family().filter(|_| record.local.is_none());
        let mixture = if record.observation() == Observation::Labels {
            let log_odds = Transform::Logit.apply(record.label_probability(law.moments()[0]));
            Some(Mixture::even([(log_odds, Family::Bernoulli.given(0.0))].into_iter()))
        } else {
            family.map(|family| {
                let predictor = |f: f64| if family.has_link() { offset + map.centre + map.unit * f } else { f };
                Mixture::even(law.parts().into_iter().map(|(f, sd)| (predictor(f), family.given(sd.ln()))))
            })
        };
        let whole = Self { record, law, mixture, offset, moments: [0.0; 3] };
        let [mean, sd, y_sd] = whole.unbounded_moments().map(saturated);
        Self { moments: [record.scaling.response_model.bounded(mean), sd, y_sd], ..whole }
    }

    /// A new observation, given one draw of f on the model's scale.
    pub fn observe(&self, f: f64, rng: &mut Stream) -> f64 {
        let with_noise = |sd: f64| Law::Mixture { values: vec![f; 2], noise_sds: vec![sd].into(), gaussian: None };
        let law = match self.law {
            Law::Local { noise, tails, .. } if self.record.local.is_some() => {
                Law::Local { mean: f, variance: 0.0, noise, tails }
            }
            Law::Local { noise, .. } => with_noise(noise.sqrt()),
            Law::Mixture { ref noise_sds, .. } => with_noise(noise_sds[rng.random_range(0..noise_sds.len())]),
        };
        Self::new(self.record, law, self.offset).quantile(rng.sample(rand_distr::Open01))
    }

    /// A response as a count, or with an event as 1. Rounding leaves a whole count whole.
    fn count(&self, y: f64) -> f64 {
        let [zero, step] = self.counts();
        ((y - zero) / step + 1e-9).floor()
    }

    fn discrete(&self) -> Option<&Mixture> {
        self.mixture.as_ref().filter(|mixture| mixture.is_discrete())
    }

    /// From the scale of the law of a new observation.
    fn in_units(&self, y: f64) -> f64 {
        let record = self.record;
        let y = if self.discrete().is_some() { record.of_probability(y) } else { record.scaling.response.to_user(y) };
        record.scaling.response_model.bounded(saturated(y))
    }

    fn unbounded_moments(&self) -> [f64; 3] {
        let map = &self.record.scaling.response;
        let [centre, spread, noise] = self.law.moments();
        if let Some(mixture) = self.discrete() {
            let [mean, variance, noise] = mixture.moments();
            let span = self.counts()[1];
            // A regression on labels has one probability, and the doubt about it is in f.
            let of_labels = || span * (map.unit * spread.sqrt()).min(noise.sqrt());
            let sd =
                if self.record.observation() == Observation::Labels { of_labels() } else { span * variance.sqrt() };
            return [self.in_units(mean), sd, span * (variance + noise).sqrt()];
        }
        if map.transform == Transform::Logit {
            let of_part = |(f, sd): (f64, f64)| self.record.share_moments(f, sd * sd).into();
            let (means, noises): (Vec<f64>, Vec<f64>) = self.law.parts().into_iter().map(of_part).unzip();
            return [mean(&means), sd(&means), sd(&means).hypot(mean(&noises).sqrt())];
        }
        if map.transform != Transform::Log {
            let noise = self.mixture.as_ref().map_or(noise, |mixture| mixture.moments()[2]);
            return [map.to_user(centre), map.unit * spread.sqrt(), map.unit * (spread + noise).sqrt()];
        }
        // Beside the largest mean, and in logarithms, nothing overflows before the result does.
        let mut parts = self.law.parts();
        parts.iter_mut().for_each(|(f, sd)| *f = self.record.log_expected(*f, *sd * *sd));
        let top = parts.iter().map(|part| part.0).fold(f64::MIN, f64::max);
        let shares: Vec<f64> = parts.iter().map(|(log_mean, _)| (log_mean - top).exp()).collect();
        let mut rest = &shares[..];
        let of_one_noise = |same: &[(f64, f64)]| {
            let own = rest.split_off(..same.len()).unwrap_or_default();
            log_variance(top + 0.5 * dot(own, own).ln(), (map.unit * same[0].1).powi(2))
        };
        let noises: Vec<f64> = parts.chunk_by(|a, b| a.1 == b.1).map(of_one_noise).collect();
        let noise = log_mean_exp(&noises) + (noises.len() as f64 / parts.len() as f64).ln();
        let [mean, spread] = [mean(&shares), sd(&shares)].map(|share| (top + share.ln()).exp());
        [mean, spread, spread.hypot((0.5 * noise).exp())]
    }

    /// The response that so large a share of new observations do not exceed.
    pub fn quantile(&self, probability: f64) -> f64 {
        let of_law = || self.law.y_interval((2.0 * probability - 1.0).abs(), false)[usize::from(probability > 0.5)];
        self.in_units(self.mixture.as_ref().map_or_else(of_law, |mixture| mixture.quantile(probability)))
    }
}

impl RowLaw for ResponseLaw<'_> {
    fn moments(&self) -> [f64; 3] {
        self.moments
    }

    fn interval(&self, level: f64) -> [f64; 2] {
        let noise = self.law.moments()[2];
        let [a, b] = self.law.f_interval(level).map(|f| saturated(self.offset.exp() * self.record.expected(f, noise)));
        [a.min(b), a.max(b)]
    }

    fn y_interval(&self, level: f64, precise: bool) -> Option<[f64; 2]> {
        let tail = (1.0 - level) / 2.0;
        let ends = match &self.mixture {
            Some(mixture) => [tail, 1.0 - tail].map(|probability| mixture.quantile(probability)),
            None => self.law.y_interval(level, precise),
        };
        Some(ends.map(|end| self.in_units(end)))
    }

    fn cdf(&self, y: f64) -> f64 {
        let map = &self.record.scaling.response;
        let [low, high] = self.bounds();
        match &self.mixture {
            _ if low.is_some_and(|low| y < low) => 0.0,
            _ if high.is_some_and(|high| y >= high) => 1.0,
            Some(mixture) if mixture.is_discrete() => mixture.cdf(self.count(y)),
            Some(mixture) => mixture.cdf(map.to_model(y)),
            None if self.rules_out(y) => f64::from(y > 0.0),
            None => self.law.cdf(map.to_model(y)),
        }
    }

    fn log_density(&self, y: f64) -> f64 {
        let map = &self.record.scaling.response;
        if let Some(mixture) = self.discrete() {
            return mixture.log_density(self.count(y));
        }
        // An end has the probability of all that lies beyond it.
        if let Some(side) = self.bounds().iter().position(|&end| end == Some(y)) {
            return if side == 0 { self.cdf(y) } else { 1.0 - self.cdf(y.next_down()) }.max(LEAST_PROBABILITY).ln();
        }
        let scaled = map.to_model(y);
        self.mixture.as_ref().map_or_else(|| self.law.log_density(scaled), |mixture| mixture.log_density(scaled))
            + map.log_slope(y)
    }

    fn bounds(&self) -> [Option<f64>; 2] {
        self.record.scaling.response_model.bounds
    }

    fn is_discrete(&self) -> bool {
        self.discrete().is_some()
    }

    fn counts(&self) -> [f64; 2] {
        [self.record.of_probability(0.0), self.record.of_probability(1.0) - self.record.of_probability(0.0)]
    }

    fn rules_out(&self, y: f64) -> bool {
        let event = self.record.scaling.response_model.event;
        !event.map_or(self.record.admits(y), |event| event.predicted.contains(&y))
    }
}
