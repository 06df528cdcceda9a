//! A run's response in the user's terms: from f to the expected response, and what was chosen for it.

use crate::data::{ResponseModel, Transform};
use crate::model::{NOISE, Observation, State};
use crate::stats::{log_mean_exp, logit_normal, rms, saturated};
use crate::store::{Member, Record};
use crate::text::shown;

/// The logarithm of a lognormal's variance, from that of its mean and from the variance of its logarithm.
pub fn log_variance(log_mean: f64, variance: f64) -> f64 {
    2.0 * log_mean + variance + (-(-variance).exp_m1()).ln()
}

impl Record {
    pub fn observation(&self) -> Observation {
        Observation::of(self.model.likelihood.family(), &self.scaling.response, &self.scaling.response_model)
    }

    /// Whether a response that is no event can be `y`.
    pub fn admits(&self, y: f64) -> bool {
        self.observation().admits(y) && self.scaling.response_model.bounded(y) == y
    }

    /// The event's probability under [`Observation::Labels`]. It stays as far from 0 and 1 as Laplace's rule would put it after all the rows.
    pub fn label_probability(&self, f: f64) -> f64 {
        let least = 1.0 / (self.rows + 2) as f64;
        self.scaling.response.to_user(f).clamp(least, 1.0 - least)
    }

    /// f, held below what is far beyond every response if its exponential is to be taken. A linear part may go on for as far again.
    pub fn held(&self, f: f64) -> f64 {
        let limits = self.scaling.response_limits().filter(|_| self.scaling.response.transform == Transform::Log);
        limits.map_or(f, |[low, high]| f.min(if self.added_linear().is_some() { high + (high - low) } else { high }))
    }

    /// What brings a wild mean of f back toward the response's range. Beside a linear part, f has no such range.
    pub fn response_shift(&self, mean: f64, sd: f64) -> f64 {
        if self.added_linear().is_some() { 0.0 } else { self.scaling.response_shift(mean, sd) }
    }

    /// What an event and its absence count as.
    pub fn of_probability(&self, probability: f64) -> f64 {
        self.scaling.response_model.event.map_or(probability, |event| event.of_probability(probability))
    }

    /// The expected response at an exposure of 1. `noise` is the variance of a logarithm's noise, on the model's scale.
    pub fn expected(&self, f: f64, noise: f64) -> f64 {
        self.scaling.response_model.bounded(saturated(match self.observation() {
            Observation::LogitNormal => self.share_moments(f, noise)[0],
            Observation::Labels => self.of_probability(self.label_probability(f)),
            Observation::Lognormal => self.log_expected(self.held(f), noise).exp(),
            Observation::Gaussian | Observation::Family(_) => {
                self.of_probability(self.scaling.response.to_user(self.held(f)))
            }
        }))
    }

    /// The mean and the variance of a share, for Gaussian noise on its log odds.
    pub fn share_moments(&self, f: f64, noise: f64) -> [f64; 2] {
        let map = &self.scaling.response;
        logit_normal(map.centre + map.unit * f, map.unit * noise.sqrt())
    }

    /// The expected response's logarithm, for Gaussian noise on the logarithm and an f that is [held](Self::held).
    pub fn log_expected(&self, f: f64, noise: f64) -> f64 {
        let map = &self.scaling.response;
        map.centre + map.unit * (f + 0.5 * map.unit * noise)
    }

    /// The derivative of the expected response in f, over the map's unit.
    pub fn expected_slope(&self, f: f64, noise: f64) -> f64 {
        let value = self.scaling.response.to_user(f);
        let span = self.of_probability(1.0) - self.of_probability(0.0);
        match self.scaling.response.transform {
            _ if self.observation() == Observation::Labels => span * f64::from(self.label_probability(f) == value),
            _ if self.observation() == Observation::LogitNormal => {
                let [mean, variance] = self.share_moments(f, noise);
                mean * (1.0 - mean) - variance
            }
            Transform::Logit => value * (1.0 - value) * span,
            Transform::Log if self.held(f) < f => 0.0,
            Transform::Log => self.expected(f, noise),
            _ => 1.0,
        }
    }

    /// The noise variance of a usual row in a draw, on the model's scale. For Student-t it is the squared scale.
    pub fn usual_noise(&self, state: &State) -> f64 {
        let share = self.local.as_ref().map_or(1.0, |local| local.noise_share);
        self.noise_share() * self.scaling.response_model.usual_variance() * (share * state.values[NOISE].exp()).powi(2)
    }

    /// The name of the level that counts.
    pub fn event(&self) -> Option<String> {
        let ResponseModel { event, levels, truths, .. } = &self.scaling.response_model;
        let [_, code] = (*event)?.codes;
        let words = if levels.is_empty() { truths } else { levels };
        Some(words.get(code as usize).cloned().unwrap_or_else(|| shown(code)))
    }

    /// What was chosen for the response, and why.
    pub fn response_line(&self) -> String {
        let ResponseModel { columns, varying, reason, logarithmic_offset, .. } = &self.scaling.response_model;
        let mut line = self.observation().description().to_owned();
        if self.scaling.response_model.noise_free {
            let rest = if self.model.interpolates() { "a nugget" } else { "what the knots miss" };
            line = format!("{}, but for {rest}", line.replace("Gaussian", "no"));
        }
        line.extend(self.event().map(|event| format!(", with the event {event:?}")));
        if let Some(noise) = varying {
            let mut names: Vec<_> =
                noise.inputs.iter().map(|&(j, _)| format!("{:?}", self.scaling.inputs[j].name)).collect();
            names.sort();
            names.dedup();
            line += &format!(" that varies along {}", names.join(", "));
        }
        let offset = if *logarithmic_offset { "the logarithms of exposures" } else { "exposures" };
        let weights = if self.model.likelihood.has_link() { "numbers of repeats" } else { "weights" };
        for (name, what) in [(&columns.weights, weights), (&columns.noise, "known sds"), (&columns.offset, offset)] {
            line.extend(name.as_ref().map(|name| format!(", with {what} from {name:?}")));
        }
        if reason.is_empty() { line } else { format!("{line}, because {reason}") }
    }
}

impl Member {
    /// The expected response of a usual row, at a value of f in one of the draws.
    pub(crate) fn expected(&self, draw: usize, f: f64) -> f64 {
        self.record.expected(f, self.record.usual_noise(&self.states[draw]))
    }

    pub(crate) fn noise_sds(&self) -> Vec<f64> {
        self.whole_probes().iter().enumerate().map(|(draw, probes)| self.noise_sd(draw, probes)).collect()
    }

    /// The noise's standard deviation in a draw, in the response's units. Where that depends on f, it is the root mean
    /// variance at the probe rows, where f has these values.
    fn noise_sd(&self, draw: usize, probes: &[f64]) -> f64 {
        let record = &self.record;
        let map = &record.scaling.response;
        let noise = record.usual_noise(&self.states[draw]);
        let probes = probes.iter();
        saturated(match record.model.likelihood.conditioned(&self.states[draw]) {
            _ if map.transform == Transform::Identity => {
                map.unit * noise.sqrt() * (record.of_probability(1.0) - record.of_probability(0.0))
            }
            Some(family) => {
                let sds: Vec<f64> = probes.map(|f| family.moments(map.centre + map.unit * f)[1].sqrt()).collect();
                rms(&sds) * (record.of_probability(1.0) - record.of_probability(0.0))
            }
            None if map.transform == Transform::Logit => {
                rms(&probes.map(|&f| record.share_moments(f, noise)[1].sqrt()).collect::<Vec<_>>())
            }
            None => {
                let at =
                    |&f: &f64| log_variance(record.log_expected(record.held(f), noise), map.unit * map.unit * noise);
                (0.5 * log_mean_exp(&probes.map(at).collect::<Vec<_>>())).exp()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::data::Table;
    use crate::options::{Knots, Options, Size, Transform};
    use crate::posterior::Predictor;
    use crate::store::Run;
    use crate::testing::{rng, rows};

    #[test]
    fn under_a_logarithm_the_same_draws_give_the_same_figures_in_any_unit() {
        let data = rows(30, 1, &mut rng(0));
        let (x, y) = (data.x.rows(30), data.y.iter().map(|y| (3.0 * y).exp()).collect::<Vec<_>>());
        let options = Options {
            depth: Size::Fixed(0),
            knots: Knots::Fixed(8, 8),
            transform: Transform::Log,
            warmup: Some(10),
            draws: Some(8),
            ..Options::default()
        };
        let run = crate::fit(&Table::new(&["x"], &x, "y", &y).unwrap(), &options, |_| {}).unwrap();
        let figures = |unit: f64| {
            let mut run: Run = run.clone();
            let map = &mut run.leader_mut().record.scaling.response;
            map.centre += unit.ln();
            map.range = map.range.map(|ends| ends.map(|end| end * unit));
            let predictor = Predictor::new(&run, 0.95).unwrap();
            let row = predictor.predict(&[0.3]).unwrap()[0];
            let slope = predictor.gradients(&[0.3]).unwrap()[0][0].unwrap();
            let score = predictor.score(&x, &y.iter().map(|y| y * unit).collect::<Vec<_>>()).unwrap();
            let draw = predictor.draws(&[0.3], 1).unwrap()[0][0];
            let of_rows = [row.mean, row.sd, row.lower, row.y_sd, row.y_upper, slope.mean, slope.sd, draw];
            let of_run = [run.leader().noise_sds()[0], score.rmse, score.mae, score.crps, (-score.log_density).exp()];
            of_rows.into_iter().chain(of_run).map(move |figure| figure / unit)
        };
        // A logarithm near 700 is rounded by 1e-13, and a standard deviation magnifies that by its mean over its size.
        for (got, expected) in [1e-300, 1e300].into_iter().flat_map(|unit| figures(unit).zip(figures(1.0))) {
            assert!((got / expected - 1.0).abs() < 1e-9, "{got} against {expected}");
        }
    }
}
