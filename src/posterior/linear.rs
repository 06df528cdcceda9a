//! A member's linear part in the user's terms.

use serde::Serialize;

use crate::data::{Points, spans};
use crate::linear::LinearPart;
use crate::stats::{mean, quantile, saturated};
use crate::store::{Member, Record, Run};

/// The trend is taken over so many lengths of the training times, beside which the seasons are nothing.
const TREND_SPANS: f64 = 1e4;

/// What the linear part makes of one input, in the response's units and at a typical row. Under a logarithm or a link, that is to first order.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LinearEffect {
    /// What one more of a number adds, or one more day of a date. Along the time it is the trend at the last one.
    Trend {
        /// Its posterior mean.
        mean: f64,
        /// Its standard deviation.
        sd: f64,
        /// Whether it is for a day.
        daily: bool,
    },
    /// The standard deviation between a category's levels.
    LevelSd(f64),
}

impl std::fmt::Display for LinearEffect {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let rounded =
            |value: f64, digits: usize| crate::text::shown(format!("{value:.digits$e}").parse().unwrap_or(value));
        match *self {
            Self::Trend { mean, sd, daily } => {
                let step = if daily { "a day" } else { "for each unit" };
                write!(formatter, "has a trend of {} ± {} {step}", rounded(mean, 2), rounded(sd, 1))
            }
            Self::LevelSd(sd) => write!(formatter, "has levels that differ with an sd of {}", rounded(sd, 2)),
        }
    }
}

impl Record {
    /// Its linear part, if that is added to f.
    pub fn added_linear(&self) -> Option<&LinearPart> {
        self.linear.as_ref().filter(|own| own.is_added())
    }

    /// That part's mean at some points, on the model's scale.
    pub fn linear_means(&self, points: &Points) -> Vec<f64> {
        self.linear.as_ref().map_or(vec![0.0; points.count()], |own| own.means(&self.scaling.inputs, points))
    }

    /// The share of the sampled noise's variance that is not the linear part's doubt.
    pub fn noise_share(&self) -> f64 {
        self.linear.as_ref().map_or(1.0, |linear| linear.noise_share)
    }

    pub fn probe_points(&self) -> Points {
        Points::from_rows(&self.probe_rows, self.scaling.inputs.len())
    }

    /// The linear part's mean at a typical row.
    pub fn usual_linear(&self) -> f64 {
        mean(&self.linear_means(&self.probe_points()))
    }
}

impl Member {
    /// f at the probe rows by draw, with the linear part's mean.
    pub(crate) fn whole_probes(&self) -> Vec<Vec<f64>> {
        let linear = self.record.linear_means(&self.record.probe_points());
        self.probes.iter().map(|f| f.iter().zip(&linear).map(|(f, linear)| f + linear).collect()).collect()
    }
}

/// By variable, from the member of most weight that has a linear part.
pub fn trends_and_spreads(run: &Run) -> Vec<Option<LinearEffect>> {
    let members = || run.members.iter().filter_map(|(_, own)| Some((own, own.record.linear.as_ref()?)));
    let Some((member, linear)) = members().find(|own| own.1.is_added()).or(members().next()) else {
        return vec![None; run.scaling().variables.len()];
    };
    let (record, points) = (&member.record, member.record.probe_points());
    let (scaling, noise) = (&record.scaling, record.usual_noise(&member.states[0]));
    let in_units = |f: f64, value: f64| saturated(record.expected_slope(f, noise) * scaling.response.unit * value);
    let deep = mean(&member.probes.concat());
    let usual = deep + record.usual_linear();
    let effect = |(variable, span): (&crate::data::Variable, std::ops::Range<usize>)| {
        let (input, map) = (span.start, &scaling.inputs[span.start]);
        if !variable.is_numeric() {
            return linear.level_sd(input).map(|sd| LinearEffect::LevelSd(in_units(usual, sd)));
        }
        let (f, slope, speed) = if linear.time_input() == Some(input) {
            let [first, last] = map.bulk.or(map.range)?;
            let at = |time: f64| points.clone().map(|j, own| if j == input { map.to_model(time) } else { own });
            let (step, end) = (TREND_SPANS * (last - first), at(last));
            let change = linear.changes(&scaling.inputs, &end.prefix(1), &at(last + step).prefix(1))[0];
            (deep + mean(&record.linear_means(&end)), change, 1.0 / step)
        } else {
            (usual, linear.slope(input)?, map.slope(map.to_user(quantile(&mut points.column(input), 0.5))))
        };
        let [mean, sd] = slope.map(|own| in_units(f, speed * own));
        Some(LinearEffect::Trend { mean, sd, daily: variable.date })
    };
    scaling.variables.iter().zip(spans(&scaling.variables)).map(effect).collect()
}
