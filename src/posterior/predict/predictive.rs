//! The predictive distribution at one row: the weighted mixture of the members' laws, in the response's units.

use statrs::distribution::{ContinuousCDF, Normal};

use super::crps::crps;
use crate::local::GAUSSIAN;
use crate::stats::{log_mean_exp, mixture_moments, quantile_of, saturated};
use crate::store::Forecast;

/// A difference of two cdfs that is smaller than this has lost its digits.
const LEAST_DIFFERENCE: f64 = 1e-10;

/// One part of that mixture.
pub trait RowLaw {
    /// The mean, the standard deviation of the expected response, and that of a new observation.
    fn moments(&self) -> [f64; 3];
    /// The central interval of the expected response.
    fn interval(&self, level: f64) -> [f64; 2];
    /// That of a new observation, if it has a quicker way to it than a search of its cdf.
    fn y_interval(&self, _level: f64, _precise: bool) -> Option<[f64; 2]> {
        None
    }
    /// The probability of a response of at most `y`.
    fn cdf(&self, y: f64) -> f64;
    /// The log density of a response, or its log probability.
    fn log_density(&self, y: f64) -> f64;
    /// The least and the greatest response that there can be.
    fn bounds(&self) -> [Option<f64>; 2];
    /// Whether a new observation is a count or an event.
    fn is_discrete(&self) -> bool;
    /// The response at a count of 0, and what one more adds. Only two levels that are numbers have others than 0 and 1.
    fn counts(&self) -> [f64; 2] {
        [0.0, 1.0]
    }
    /// Whether no new observation can be `y`.
    fn rules_out(&self, y: f64) -> bool;
}

pub struct Predictive<'a> {
    parts: Vec<(f64, &'a dyn RowLaw)>,
    pub moments: [f64; 3],
    /// If it is, a member with continuous noise is rounded to counts.
    pub is_discrete: bool,
}

impl<'a> Predictive<'a> {
    pub fn new(parts: Vec<(f64, &'a dyn RowLaw)>) -> Self {
        let moments = Vec::from_iter(parts.iter().map(|(weight, law)| (*weight, law.moments())));
        let with = |sd: usize| mixture_moments(moments.iter().map(|(weight, own)| (*weight, own[0], own[sd])));
        let ([mean, sd], [_, y_sd]) = (with(1), with(2));
        Self { moments: [mean, sd, y_sd], is_discrete: parts.iter().any(|(_, law)| law.is_discrete()), parts }
    }

    /// The same law, rounded to counts if the response holds those.
    pub fn rounded(&self, has_counts: bool) -> Self {
        Self { parts: self.parts.clone(), is_discrete: self.is_discrete || has_counts, ..*self }
    }

    /// Each member's weight and mean.
    pub fn means(&self) -> impl Iterator<Item = (f64, f64)> {
        self.parts.iter().map(|(weight, law)| (*weight, law.moments()[0]))
    }

    pub fn bounds(&self) -> [Option<f64>; 2] {
        self.parts[0].1.bounds()
    }

    fn counts(&self) -> [f64; 2] {
        self.parts[0].1.counts()
    }

    /// The central interval of the expected response. Among several members, each one's law of it is taken as a Gaussian on
    /// either side of its mean, which meets its own interval.
    pub fn interval(&self, level: f64) -> [f64; 2] {
        let own: Vec<[f64; 2]> = self.parts.iter().map(|(_, law)| law.interval(level)).collect();
        let (normal, score) = (&*GAUSSIAN, Normal::standard().inverse_cdf(0.5 + level / 2.0));
        let cdf = |at: f64| {
            let below = |((weight, law), &[low, high]): (&(f64, &dyn RowLaw), &[f64; 2])| {
                let centre = law.moments()[0].max(low).min(high);
                let half = if at < centre { centre - low } else { high - centre };
                weight * normal.cdf(score * (at - centre) / half.max(f64::MIN_POSITIVE))
            };
            self.parts.iter().zip(&own).map(below).sum()
        };
        [0, 1].map(|side| {
            let [low, high] = [f64::min, f64::max].map(|end| own.iter().map(|ends| ends[side]).fold(f64::NAN, end));
            let probability = 0.5 + (side as f64 - 0.5) * level;
            let found = || quantile_of(cdf, probability, low / 2.0 + high / 2.0, high - low, false).clamp(low, high);
            if low < high { found() } else { low }
        })
    }

    /// That of a new observation.
    pub fn y_interval(&self, level: f64, precise: bool) -> [f64; 2] {
        let tail = (1.0 - level) / 2.0;
        let of_only = if let [(_, law)] = self.parts[..] { law.y_interval(level, precise) } else { None };
        of_only.unwrap_or_else(|| [tail, 1.0 - tail].map(|at| self.quantile(at)))
    }

    /// The least response that so large a share of new observations do not exceed.
    pub fn quantile(&self, probability: f64) -> f64 {
        let [mean, _, sd] = self.moments;
        let guess = saturated(mean + sd * Normal::standard().inverse_cdf(probability));
        if !self.is_discrete {
            let [low, high] = self.bounds();
            let at_low = low.filter(|&low| self.cdf(low) >= probability);
            if let Some(end) = at_low.or(high.filter(|high| self.cdf(high.next_down()) < probability)) {
                return end;
            }
            // A member that is wide or far off may make most of the mixture's standard deviation.
            let least = self.parts.iter().map(|(_, law)| law.moments()[2]).fold(sd, f64::min);
            let found = quantile_of(|y| self.cdf(y), probability, guess, least, false);
            return found.clamp(low.unwrap_or(f64::MIN), high.unwrap_or(f64::MAX));
        }
        let [zero, step] = self.counts();
        let cdf = |count: f64| self.cdf(zero + step * count);
        zero + step * quantile_of(cdf, probability, (guess - zero) / step, sd / step, true)
    }

    /// The probability of a response of at most `y`.
    pub fn cdf(&self, y: f64) -> f64 {
        let of = |law: &dyn RowLaw| match self.is_discrete && !law.is_discrete() {
            true if y < 0.0 => 0.0,
            true => law.cdf(y.floor() + 0.5),
            false => law.cdf(y),
        };
        self.parts.iter().map(|(weight, law)| weight * of(*law)).sum()
    }

    /// The probabilities of a smaller response than `y`, and of one that is at most `y`.
    fn cdfs(&self, y: f64) -> [f64; 2] {
        let up_to = self.cdf(y);
        let is_end = self.bounds().contains(&Some(y));
        let before = if self.is_discrete { Some(y - self.counts()[1]) } else { is_end.then(|| y.next_down()) };
        [before.map_or(up_to, |before| self.cdf(before)), up_to]
    }

    pub fn forecast(&self, y: f64) -> Forecast {
        Forecast { mean: self.moments[0], log_density: self.log_density(y), cdfs: self.cdfs(y) }
    }

    /// Whether no new observation can be `y`.
    pub fn rules_out(&self, y: f64) -> bool {
        self.parts.iter().filter(|(_, law)| law.is_discrete() == self.is_discrete).all(|(_, law)| law.rules_out(y))
    }

    /// The log density of a response, or its log probability.
    pub fn log_density(&self, y: f64) -> f64 {
        let of = |law: &dyn RowLaw| {
            let is_rounded = self.is_discrete && !law.is_discrete();
            let rounded = is_rounded.then(|| law.cdf(y + 0.5) - if y < 1.0 { 0.0 } else { law.cdf(y - 0.5) });
            match rounded {
                Some(probability) if probability > LEAST_DIFFERENCE => probability.ln(),
                _ if law.rules_out(y) => f64::MIN,
                _ => law.log_density(y),
            }
        };
        let count = self.parts.len() as f64;
        log_mean_exp(&self.parts.iter().map(|(weight, law)| (count * weight).ln() + of(*law)).collect::<Vec<_>>())
    }

    /// The continuous ranked probability score of a response.
    pub fn crps(&self, y: f64) -> f64 {
        // The quartiles are those of the responses that lie at no end.
        let ends @ [low, high] = self.bounds().map(|end| end.filter(|_| !self.is_discrete));
        let [from, to] = [low.map_or(0.0, |low| self.cdf(low)), high.map_or(1.0, |high| self.cdf(high.next_down()))];
        let within = |share: f64| (from + (to - from) * share).clamp(LEAST_DIFFERENCE, 1.0 - LEAST_DIFFERENCE);
        let quartiles = [0.25, 0.75].map(|share| self.quantile(within(share)));
        crps(|at| self.cdf(at), quartiles, self.is_discrete.then(|| self.counts()[1]), ends, y)
    }
}
