//! The figures of cross-validation, in the response's units.

use std::collections::BTreeMap;

use super::{LooPrediction, discounted_share};
use crate::data::{Responses, Scaling, Transform};
use crate::model::Likelihood;
use crate::stats::{logit_normal, mean, ranks, rms, saturated, sd, variance};
use crate::store::Validation;

/// A row that was predicted without being seen, in the response's units.
pub struct CheckedRow {
    /// Its index among the rows of the file, and the cluster of rows that it is not independent of.
    pub place: usize,
    pub cluster: usize,
    pub weight: f64,
    pub observed: f64,
    pub predicted: f64,
    /// Their difference, which a member knows to more digits than those have.
    pub error: f64,
    pub log_density: f64,
    /// The error in standard deviations, or the normal quantile of the probability of a smaller response.
    pub score: f64,
    pub covered: bool,
}

impl LooPrediction {
    /// The mean that `predict` would give, in the response's units. An event counts as 1.
    pub fn expected(&self, scaling: &Scaling, has_link: bool) -> f64 {
        let (map, f) = (&scaling.response, self.observed - self.error);
        if !has_link && map.transform == Transform::Logit {
            return logit_normal(map.centre + map.unit * f, map.unit * self.sd)[0];
        }
        if has_link || map.transform != Transform::Log {
            return if has_link { f } else { map.to_user(f) };
        }
        let of_f = self.f_variance.min(self.sd * self.sd);
        let limit = scaling.response_limits().map_or(f64::INFINITY, |[_, high]| high);
        let held = (f + 0.5 * map.unit * of_f).min(limit);
        saturated(map.to_user(held + 0.5 * map.unit * (self.sd * self.sd - of_f)))
    }
}

/// R² and its standard error, from each row's error and that of a constant. The error is the jackknife's, over the
/// rows' `clusters`.
fn r2(errors: &[f64], constant: &[f64], clusters: impl Iterator<Item = usize>) -> [f64; 2] {
    let [own, other] = [errors, constant].map(|errors| rms(errors).max(f64::MIN_POSITIVE));
    let ratio = saturated((own / other).powi(2));
    let rows = errors.len() as f64;
    // Without each unit, the share that is left of either sum of squares.
    let mut left = BTreeMap::new();
    for (cluster, (error, constant)) in clusters.zip(errors.iter().zip(constant)) {
        let shares = left.entry(cluster).or_insert([1.0; 2]);
        shares[0] -= (error / own).powi(2) / rows;
        shares[1] -= (constant / other).powi(2) / rows;
    }
    let factors: Vec<f64> = left.values().map(|[own, other]| own / other.max(f64::EPSILON)).collect();
    let units = factors.len() as f64;
    let error = if units > 1.0 { sd(&factors) * (units - 1.0) / units.sqrt() } else { 0.0 };
    [1.0 - ratio, saturated(ratio * error)]
}

/// The chance that an event has a higher `predicted` value than a row without one. `None` without both kinds.
pub fn auc(predicted: &[f64], is_event: &[bool]) -> Option<f64> {
    let of_events: Vec<f64> =
        ranks(predicted).into_iter().zip(is_event).filter(|(_, is)| **is).map(|(rank, _)| rank).collect();
    let events = of_events.len() as f64;
    Some((mean(&of_events) - (events + 1.0) / 2.0) / (predicted.len() as f64 - events)).filter(|auc| auc.is_finite())
}

impl Validation {
    /// The root mean of the Nyström variance that the discount leaves.
    pub(crate) fn open_sd(&self) -> f64 {
        self.left_over_sd * (1.0 - self.discounted * (self.jitter_sd / self.left_over_sd).powi(2).min(1.0)).sqrt()
    }

    /// `rmse` and `response_sd` on the scale of `left_over_sd`.
    pub(crate) fn on_scale_of_f(&self) -> [f64; 2] {
        self.link_scale.unwrap_or([self.rmse, self.response_sd])
    }

    /// The figures of some rows, each of which counts by its weight. `event` is the response that stands for one, if any does.
    pub(crate) fn new(rows: &[CheckedRow], event: Option<f64>) -> Self {
        let n = rows.len() as f64;
        let usual = mean(&rows.iter().map(|row| row.weight).collect::<Vec<_>>());
        let average = |of: &dyn Fn(&CheckedRow) -> f64| {
            saturated(rows.iter().map(|row| row.weight / usual * (of(row) / n)).sum())
        };
        let errors = |of: &dyn Fn(&CheckedRow) -> f64| -> Vec<f64> {
            rows.iter().map(|row| saturated((row.weight / usual).sqrt() * of(row))).collect()
        };
        let centre = average(&|row| row.observed);
        let own = errors(&|row| row.error);
        // A constant, too, is fitted without the row.
        let constant = errors(&|row| (row.observed - centre) * (n / (n - 1.0)));
        // Rows that are all alike show no skill.
        let are_alike = rows.iter().all(|row| row.observed == rows[0].observed);
        let [r2, r2_error] = if are_alike { [0.0; 2] } else { r2(&own, &constant, rows.iter().map(|row| row.cluster)) };
        let middle = average(&|row| row.score);
        let moment = |power: i32| average(&|row| (row.score - middle).powi(power));
        let spread = moment(2).sqrt().max(1e-30);
        let worst = rows.iter().max_by(|a, b| a.score.abs().total_cmp(&b.score.abs())).unwrap_or(&rows[0]);
        let ranked = |event: f64| {
            let (predicted, is_event): (Vec<f64>, Vec<bool>) =
                rows.iter().map(|row| (row.predicted, row.observed == event)).unzip();
            auc(&predicted, &is_event)
        };
        Self {
            rows: rows.len(),
            rmse: rms(&own),
            r2,
            r2_error,
            coverage: average(&|row| row.covered.into()).min(1.0),
            log_density: average(&|row| row.log_density),
            skewness: moment(3) / spread.powi(3),
            excess_kurtosis: moment(4) / spread.powi(4) - 3.0,
            worst_row: worst.place + 1,
            worst_score: worst.score,
            response_sd: if are_alike { 0.0 } else { rms(&constant) * ((n - 1.0) / n).sqrt() },
            auc: event.and_then(ranked),
            ..Self::default()
        }
    }

    /// The figures of a member's left-out `rows`, which are also `checked` in the user's units.
    pub(crate) fn of_left_out(
        rows: &[LooPrediction],
        checked: &[CheckedRow],
        scaling: &Scaling,
        likelihood: Likelihood,
    ) -> Self {
        let map = &scaling.response;
        let event = scaling.response_model.event;
        let average = |of: fn(&LooPrediction) -> f64| mean(&rows.iter().map(of).collect::<Vec<_>>());
        Self {
            unreliable: average(|row| (!row.reliable).into()),
            left_over_sd: map.unit * average(|row| row.nystrom).sqrt(),
            jitter_sd: map.unit * average(|row| row.jitter).sqrt(),
            discounted: discounted_share(rows),
            link_scale: has_own_scale(scaling, likelihood)
                .then(|| link_scale(rows, likelihood).map(|sd| map.unit * sd)),
            ..Self::new(checked, event.map(|event| event.predicted[1]))
        }
    }
}

/// Under Student-t noise the far responses are moved in, which suits the checks of the knots but not the reported error.
fn has_own_scale(scaling: &Scaling, likelihood: Likelihood) -> bool {
    scaling.response.transform != Transform::Identity || likelihood.family().is_some()
}

impl CheckedRow {
    /// A member's left-out `rows`, which are those of the `responses` from the `first` on.
    pub fn all(
        rows: &[LooPrediction],
        scaling: &Scaling,
        likelihood: Likelihood,
        responses: &Responses,
        first: usize,
    ) -> Vec<Self> {
        let (map, event) = (&scaling.response, scaling.response_model.event);
        let in_units = |value: f64| event.map_or(value, |event| event.of_probability(value));
        let has_own_scale = has_own_scale(scaling, likelihood);
        let checked = |(index, row): (usize, &LooPrediction)| {
            let y = responses.y[index];
            let observed = event.map_or(y, |event| event.observed(y));
            let predicted = in_units(row.expected(scaling, likelihood.has_link()));
            CheckedRow {
                place: responses.places[index] as usize,
                cluster: index,
                weight: responses.auxiliary.weights.as_ref().map_or(1.0, |weights| weights[index]),
                observed,
                predicted,
                error: if has_own_scale || event.is_some() { observed - predicted } else { map.unit * row.error },
                log_density: row.log_density + if likelihood.has_link() { 0.0 } else { map.log_slope(y) },
                score: row.score,
                covered: row.covered,
            }
        };
        (first..).zip(rows).map(checked).collect()
    }
}

/// The root mean square error and the responses' standard deviation, on the model's scale. Under a link they are those of a pseudo-observation.
fn link_scale(rows: &[LooPrediction], likelihood: Likelihood) -> [f64; 2] {
    let of_rows = |figure: fn(&LooPrediction) -> f64| rows.iter().map(figure).collect::<Vec<_>>();
    match likelihood {
        Likelihood::NonGaussian { working_sd, .. } if likelihood.has_link() => {
            [working_sd, working_sd.hypot(variance(&of_rows(|row| row.predictor.map_or(0.0, |f| f.mean))).sqrt())]
        }
        _ => [mean(&of_rows(|row| row.error.powi(2))), variance(&of_rows(|row| row.observed))].map(f64::sqrt),
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::model::normal;
    use crate::testing::rng;

    #[test]
    fn the_error_of_r2_is_that_of_a_bootstrap_over_rows_or_over_blocks() {
        const UNITS: usize = 256;
        let rng = &mut rng(0);
        for (noise, copies, unit) in [(0.11, 1, 1.0), (1.0, 1, 1e-300), (0.5, 4, 1e300)] {
            let units: Vec<[f64; 2]> = (0..UNITS).map(|_| [noise * normal(rng), normal(rng)]).collect();
            let plain = |picks: &[usize]| {
                let sum = |part: usize| picks.iter().map(|&pick| units[pick][part].powi(2)).sum::<f64>();
                1.0 - sum(0) / sum(1)
            };
            let resampled: Vec<f64> =
                (0..2000).map(|_| plain(&[(); UNITS].map(|()| rng.random_range(0..UNITS)))).collect();
            let blocks: Vec<u8> = (0..=u8::MAX).cycle().take(copies * UNITS).collect();
            let column = |part: usize| blocks.iter().map(|&of| unit * units[of as usize][part]).collect::<Vec<_>>();
            let [got, error] = r2(&column(0), &column(1), blocks.iter().map(|&block| block.into()));
            assert!((got - plain(&(0..UNITS).collect::<Vec<_>>())).abs() < 1e-12);
            // Four standard errors of the sd of 2,000 resamples.
            assert!((error / sd(&resampled) - 1.0).abs() < 0.065, "{error} against {}", sd(&resampled));
        }
    }
}
