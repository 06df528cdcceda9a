//! Works out from the kept draws what takes the training rows: importance, structure, cross-validation and its checks.

use std::sync::Arc;

use half::f16;
use rayon::prelude::*;

use super::fitted::{CHECKED_ROWS, Fitted, KEPT_VALUES};
use super::local::{Learnt, fit_local, has_time_for_local, known_rows, neighbours_pattern};
use super::outliers::{OutlyingResponses, outlying_responses};
use crate::clock::Deadline;
use crate::compute::Network;
use crate::data::{Responses, Rows, spans};
use crate::error::{Error, Result};
use crate::local::Component;
use crate::model::ACTIVE_BANDWIDTH;
use crate::options::Local;
use crate::posterior::{
    CheckedRow, DrawStructure, Importance, LooPrediction, at_knots, calibrate, patterns, spread_all, structures,
    thinned,
};
use crate::random::{Purpose, stream};
use crate::stats::mean;
use crate::store::{Excerpt, LeftOut, LooCheck, Outlier, Pattern, Structure, Validation};

/// Under a time limit, importance and cross-validation each stop taking further draws once they have had this share of the
/// time that the draws left.
const MEASURING_SHARE: f64 = 0.25;
/// The run keeps the inputs of at least this many cross-validated rows.
const MIN_KEPT_ROWS: usize = 64;
/// The draws that share a pass over the rows.
const BATCH: usize = 64;

pub struct Postprocessed {
    /// The indices of the draws that were measured.
    pub importance_draws: Vec<usize>,
    pub importance: Vec<Vec<f16>>,
    pub structures: Vec<Structure>,
    pub validation: Validation,
    pub patterns: Vec<Pattern>,
    pub excerpt: Excerpt,
    /// With the rows that may be its neighbours.
    pub local: Option<(Component, Arc<Rows>)>,
    pub outlying_responses: (usize, Vec<Outlier>),
    /// Whether the time limit shortened any of it.
    pub hurried: bool,
}

/// The results of the deep fit alone, and then those with each form of the local component: all under `auto`, or those that the options ask for.
pub fn postprocess(fitted: &Fitted, estimator: &Importance, responses: &Responses) -> Result<Vec<Postprocessed>> {
    let OutlyingResponses { count: outliers, listed, winsorised } = outlying_responses(fitted, responses)?;
    let winsorised = winsorised.map(Arc::new);
    let fitted = &Fitted { data: winsorised.as_ref().unwrap_or(fitted.data), ..*fitted };
    let Fitted { target, data, scaling, spec, clock, .. } = *fitted;
    let length = target.tuning.length;
    let [wanted_draws, count] =
        [length.importance_draws, length.measured_draws].map(|count| count.min(fitted.states.len()));
    let seconds = MEASURING_SHARE * clock.seconds_until(Deadline::End);
    let of_count = |count: usize| thinned(fitted.states.len(), fitted.chains, count);
    let (measured, taken) =
        fitted.on_draws(wanted_draws, seconds, |count| measure(fitted, estimator, &of_count(count)))?;
    let (indices, of_draws): (Vec<_>, Vec<_>) = measured.into_iter().unzip();
    let names: Vec<String> = scaling.variables.iter().map(|variable| variable.name.clone()).collect();
    let importance: Vec<f64> =
        (0..names.len()).map(|j| mean(&indices.iter().map(|draw| draw[j]).collect::<Vec<_>>())).collect();

    let checked = data.y.len().saturating_sub(CHECKED_ROWS)..data.y.len();
    let capped = target.tuning.cap_nystrom_variance;
    let (deep, validated) =
        fitted.on_draws(count, seconds, |count| fitted.left_out(checked.clone(), &fitted.thinned(count), capped))?;
    let has_link = target.model.likelihood.has_link();
    let wanted = spec.tries_local(data.y.len()) && !has_link;
    let (neighbours, are_fewer) = known_rows(fitted);
    let skipped = wanted && spec.local == Local::Auto && !has_time_for_local(fitted, neighbours);
    let local = if wanted && !skipped { fit_local(fitted, &deep, &importance, neighbours)? } else { Vec::new() };
    let is_alone = !wanted && !has_link && !spec.is_short() && !spec.is_noise_free();
    // The errors of a whole block go together, which would pass for structure.
    let is_checked =
        is_alone && !fitted.has_blocks && data.y.len() >= target.tuning.compose.min_rows && fitted.has_time();
    let missed = if is_checked { neighbours_pattern(fitted, &deep, &importance)? } else { None };
    if fitted.clock.stopped() {
        return Err(Error::Stopped);
    }
    let last = &fitted.states[0];
    let active =
        last.bandwidths(&last.shape.last()).into_iter().filter(|&bandwidth| bandwidth > ACTIVE_BANDWIDTH).count();
    let rows = data.select(&checked.clone().collect::<Vec<_>>());
    let kept = (KEPT_VALUES / data.x.dim()).max(MIN_KEPT_ROWS).min(checked.len());
    let check = |row: &LooPrediction| {
        let predicted = row.expected(scaling, has_link);
        LooCheck {
            observed: row.observed,
            predicted: if has_link { predicted } else { scaling.response.to_model(predicted) },
            pit: row.pit,
        }
    };
    let with_linear = fitted.linear.map(|linear| linear.with_indices(scaling, &data.x));
    let results = |mut left_out: Vec<LooPrediction>, mut local: Option<(Component, Arc<Rows>)>, doubt: &[f64]| {
        let with_local = estimator.with_local(local.as_ref().map(|(local, _)| local));
        let mut indices: Vec<_> = indices.iter().cloned().map(with_local).collect();
        spread_all(&mut indices, doubt);
        if let Some((add, values)) = with_linear.as_ref().zip(responses.linear.as_ref()) {
            let rng = &mut stream(spec.seed, Purpose::Linear, 0);
            indices = indices.into_iter().map(|draw| add(draw, rng)).collect();
            local.iter_mut().zip(fitted.linear).for_each(|((local, _), linear)| local.share *= linear.deep_share);
            for (row, value) in left_out.iter_mut().zip(&values[checked.start..]).filter(|_| !has_link) {
                row.observed += value / scaling.response.unit;
            }
        }
        let scores: Vec<f64> = left_out.iter().map(|row| row.score).collect();
        // The constant mean and the amplitude are fitted too.
        let inflation =
            target.model.interpolates().then(|| calibrate(&mut left_out, active + 2, last.shape.depth() > 0));
        let in_units = CheckedRow::all(&left_out, scaling, target.model.likelihood, responses, checked.start);
        let validation = Validation::of_left_out(&left_out, &in_units, scaling, target.model.likelihood);
        let densities = in_units.iter().filter(|_| !spec.is_short()).map(|row| LeftOut {
            place: row.place,
            y: row.observed,
            weight: row.weight,
            log_density: row.log_density,
        });
        // Held-out rows show the patterns of a fit with folds.
        let seeks_patterns = || !fitted.has_folds && fitted.has_time();
        Postprocessed {
            importance_draws: of_count(taken),
            importance: indices.into_iter().map(|draw| draw.into_iter().map(narrowed).collect()).collect(),
            structures: structures(&of_draws, &names),
            validation: Validation { inflation, ..validation },
            patterns: patterns(&rows.x, scaling, &scores, &seeks_patterns).into_iter().chain(missed).collect(),
            excerpt: Excerpt {
                rows: rows.x.rows(kept),
                checks: left_out.iter().map(check).collect(),
                left_out: densities.collect(),
            },
            local,
            outlying_responses: (outliers, listed.clone()),
            hurried: skipped
                || (wanted && are_fewer)
                || taken < wanted_draws
                || validated < count
                || !fitted.has_time(),
        }
    };
    let alone = (local.is_empty() || spec.local == Local::Auto).then(|| results(deep, None, &[]));
    let local = local
        .into_iter()
        .map(|Learnt { component, rows, left_out, doubt }| results(left_out, Some((component, rows)), &doubt));
    Ok(alone.into_iter().chain(local).collect())
}

/// The Sobol indices and the structure of each of the `draws`.
fn measure(fitted: &Fitted, estimator: &Importance, draws: &[usize]) -> Result<Vec<(Vec<f64>, DrawStructure)>> {
    let Fitted { target, data, scaling, states, .. } = *fitted;
    let spans = spans(&scaling.variables);
    let mut measured = Vec::with_capacity(draws.len());
    for batch in draws.chunks(target.model.batch(BATCH)) {
        let network = |&draw: &usize| Ok(at_knots(target.model, &states[draw])?.network);
        let networks: Vec<Network> = batch.par_iter().map(network).collect::<Result<_>>()?;
        let values = target.device.values(estimator.rows(), &networks.iter().collect::<Vec<_>>())?;
        let measure = |(&draw, values): (&usize, Vec<f64>)| {
            let factored = at_knots(target.model, &states[draw])?;
            let noise_sd = target.model.noise_sd(&states[draw]);
            let rng = &mut stream(fitted.spec.seed, Purpose::Importance, draw);
            let f: Vec<f64> = values.into_iter().map(|value| factored.network.last().clip(value)).collect();
            let indices = estimator.given(&factored, noise_sd, &f, rng);
            let structure = DrawStructure::of(&factored, noise_sd, &data.x, &spans, &indices, rng);
            Ok((indices, structure))
        };
        measured.extend(batch.par_iter().zip(values).map(measure).collect::<Result<Vec<_>>>()?);
    }
    Ok(measured)
}

/// A Sobol index as it is stored. One above zero stays so, for a threshold of zero to see.
fn narrowed(index: f64) -> f16 {
    if index > 0.0 { f16::from_f64(index).clamp(f16::MIN_POSITIVE_SUBNORMAL, f16::MAX) } else { f16::ZERO }
}
