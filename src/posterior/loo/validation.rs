//! The figures of cross-validation, in the response's units.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, Normal};

use super::{LooPrediction, discounted_share};
use crate::data::{ColumnMap, Scaling, Transform};
use crate::model::{Family, Likelihood};
use crate::stats::{mean, ranks, rms, saturated, sd, variance};
use crate::store::Validation;

/// A left-out row in the response's units. An event counts as 1.
#[derive(Clone, Copy)]
pub struct LeftOutRow {
    pub observed: f64,
    /// Under a logarithm it is no more than the largest response, so that one wild row cannot decide a search.
    pub predicted: f64,
    /// Under a logarithm, that of the logarithm.
    pub sd: f64,
    pub log_density: f64,
    pub score: f64,
    pub is_discrete: bool,
}

impl LeftOutRow {
    pub fn new(row: &LooPrediction, map: &ColumnMap, has_link: bool) -> Self {
        let LooPrediction { observed, error, sd, log_density, score, .. } = *row;
        let plain = Self { observed, predicted: observed - error, sd, log_density, score, is_discrete: has_link };
        if has_link {
            return plain;
        }
        let observed = map.to_user(observed);
        let sd = map.unit * sd;
        let median = map.to_user(plain.predicted);
        let (predicted, jacobian) = match map.range.filter(|_| map.transform == Transform::Log) {
            Some([_, largest]) => ((median * (0.5 * sd * sd).exp()).min(largest), observed),
            None => (median, 1.0),
        };
        Self { observed, predicted, sd, log_density: log_density - map.unit.ln() - jacobian.ln(), ..plain }
    }

    /// The log probability that a continuous response rounds to the observed whole number.
    pub fn log_probability(&self) -> f64 {
        /// With a larger standard deviation, the density is as good.
        const WIDE: f64 = 1.5;
        let beyond = |gap: f64| Normal::standard().sf(((self.observed - self.predicted).abs() + gap) / self.sd);
        let rounded = (beyond(-0.5) - beyond(0.5)).ln();
        if self.sd < WIDE && rounded.is_finite() { rounded } else { self.log_density }
    }
}

impl LooPrediction {
    /// The mean that `predict` would give, in the response's units. An event counts as 1.
    pub fn expected(&self, scaling: &Scaling, has_link: bool) -> f64 {
        let (map, f) = (&scaling.response, self.observed - self.error);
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
/// `blocks` of the rows if there are any.
fn r2(errors: &[f64], constant: &[f64], blocks: Option<&[u8]>) -> [f64; 2] {
    let [own, other] = [errors, constant].map(|errors| rms(errors).max(f64::MIN_POSITIVE));
    let ratio = saturated((own / other).powi(2));
    let rows = errors.len() as f64;
    // Without each unit, the share that is left of either sum of squares.
    let mut left = BTreeMap::new();
    for (row, (error, constant)) in errors.iter().zip(constant).enumerate() {
        let shares = left.entry(blocks.map_or(row, |blocks| blocks[row].into())).or_insert([1.0; 2]);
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

    /// The figures of left-out `rows`. `places` are their indices in the table, and `blocks` those that they were left out with.
    pub(crate) fn new(
        rows: &[LooPrediction],
        scaling: &Scaling,
        likelihood: Likelihood,
        places: &[u32],
        blocks: Option<&[u8]>,
    ) -> Self {
        let map = &scaling.response;
        let n = rows.len() as f64;
        let average = |value: &dyn Fn(&LooPrediction) -> f64| rows.iter().map(value).sum::<f64>() / n;
        let in_units: Vec<LeftOutRow> =
            rows.iter().map(|row| LeftOutRow::new(row, map, likelihood.has_link())).collect();
        let predicted: Vec<f64> = rows.iter().map(|row| row.expected(scaling, likelihood.has_link())).collect();
        let (unit, pairs): (f64, Vec<(f64, f64)>) = match map.transform {
            Transform::Log if !likelihood.has_link() => {
                (1.0, in_units.iter().zip(&predicted).map(|(row, mean)| (row.observed, row.observed - mean)).collect())
            }
            _ => {
                let span = scaling.response_model.event.map_or(1.0, |event| event.predicted[1] - event.predicted[0]);
                (
                    if likelihood.has_link() { span } else { map.unit },
                    rows.iter().map(|row| (row.observed, row.error)).collect(),
                )
            }
        };
        let (y, errors): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
        let centre = mean(&y);
        // A constant, too, is fitted without the row.
        let constant: Vec<f64> = y.iter().map(|y| (y - centre) * (n / (n - 1.0))).collect();
        // Rows that are all alike show no skill.
        let [r2, r2_error] =
            if y.iter().all(|&value| value == y[0]) { [0.0; 2] } else { r2(&errors, &constant, blocks) };
        let middle = average(&|row| row.score);
        let moment = |power: i32| average(&|row| (row.score - middle).powi(power));
        let spread = moment(2).sqrt().max(1e-30);
        let worst = (0..rows.len()).max_by(|&a, &b| rows[a].score.abs().total_cmp(&rows[b].score.abs())).unwrap_or(0);
        let is_binary = likelihood.family() == Some(Family::Bernoulli);
        Self {
            rows: rows.len(),
            rmse: saturated(unit * rms(&errors)),
            r2,
            r2_error,
            coverage: average(&|row| f64::from(u8::from(row.covered))),
            log_density: in_units.iter().map(|row| row.log_density).sum::<f64>() / n,
            unreliable: average(&|row| f64::from(u8::from(!row.reliable))),
            skewness: moment(3) / spread.powi(3),
            excess_kurtosis: moment(4) / spread.powi(4) - 3.0,
            worst_row: places[worst] as usize + 1,
            worst_score: rows[worst].score,
            left_over_sd: map.unit * average(&|row| row.nystrom).sqrt(),
            jitter_sd: map.unit * average(&|row| row.jitter).sqrt(),
            discounted: discounted_share(rows),
            inflation: None,
            response_sd: saturated(unit * sd(&y)),
            auc: auc(&predicted, &y.iter().map(|&y| y == 1.0).collect::<Vec<_>>()).filter(|_| is_binary),
            link_scale: (map.transform != Transform::Identity)
                .then(|| link_scale(rows, likelihood).map(|sd| map.unit * sd)),
        }
    }
}

/// The root mean square error and the responses' standard deviation, on the model's scale. Under a link they are those of a pseudo-observation.
fn link_scale(rows: &[LooPrediction], likelihood: Likelihood) -> [f64; 2] {
    let of_rows = |figure: fn(&LooPrediction) -> f64| rows.iter().map(figure).collect::<Vec<_>>();
    match likelihood {
        Likelihood::Gaussian { .. } => {
            [mean(&of_rows(|row| row.error.powi(2))), variance(&of_rows(|row| row.observed))].map(f64::sqrt)
        }
        Likelihood::NonGaussian { working_sd, .. } => {
            [working_sd, working_sd.hypot(variance(&of_rows(|row| row.predictor.map_or(0.0, |f| f.mean))).sqrt())]
        }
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
            let [got, error] = r2(&column(0), &column(1), Some(&blocks[..]).filter(|_| copies > 1));
            assert!((got - plain(&(0..UNITS).collect::<Vec<_>>())).abs() < 1e-12);
            // Four standard errors of the sd of 2,000 resamples.
            assert!((error / sd(&resampled) - 1.0).abs() < 0.065, "{error} against {}", sd(&resampled));
        }
    }
}
