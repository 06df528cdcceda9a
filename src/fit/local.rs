//! Learns the local component from the deep fit's residuals.
//!
//! The component is fitted after f. It could instead enter the likelihood, as noise that is correlated within tiles of
//! neighbouring rows. That needs a first fit for the metric, makes every gradient dearer, and breaks the closed form
//! for leaving one row out; in a trial the chains mixed no better.
//!
//! It is learnt on rows that have near neighbours, so deep in a gap its intervals are too wide. Leaving out whole
//! blocks mends that, but raises the error elsewhere, because the deep fit has seen those blocks.

use std::sync::Arc;

use rayon::prelude::*;

use super::fitted::{CHECKED_ROWS, Fitted};
use super::work::ONE_CORE;
use crate::clock::Deadline;
use crate::compute::{Network, load};
use crate::data::{Points, Rows, spans};
use crate::density::Target;
use crate::error::Result;
use crate::linalg::dot;
use crate::local::{
    Block, Component, Coordinates, Embedding, Forecast, Holdout, Parameters, Process, Residuals, Training,
};
use crate::model::{NOISE, State};
use crate::options::{Effort, LocalPart, Tuning};
use crate::posterior::{
    FEW_DRAWS, LocalDoubt, LooPrediction, PROBES, at_knots, local_importance, median, structure_left,
};
use crate::random::{Purpose, stream};
use crate::sampler::groups::Groups;
use crate::stats::{mean, quantile, variance};
use crate::store::{Pattern, PatternKind};

/// The residuals take as many draws as make this many values over all the rows, within these bounds.
const RESIDUAL_VALUES: usize = 4 << 20;
const RESIDUAL_DRAWS: [usize; 2] = [8, 128];
/// The draws that leave out the rows which are only learnt on.
const LEFT_OUT_DRAWS: usize = 24;
/// About the work of the component for each row, which is mostly that of its k-d trees; and the least, if it is hardly learnt.
const ROW_WORK: f64 = 1.5e6;
const LEAST_ROW_WORK: f64 = 3e5;
/// The share of the training rows whose Nyström variance r takes the place of.
const USUAL_ROWS: f64 = 0.99;
/// The standard errors by which it has to gain to show a pattern. It is learnt on those very rows.
const PATTERN_ERRORS: f64 = 3.0;

pub struct Learnt {
    pub component: Component,
    /// The rows that may be its neighbours.
    pub rows: Arc<Rows>,
    /// The last rows' predictions with it, when each is left out.
    pub left_out: Vec<LooPrediction>,
    /// The standard deviation of its part in each variable's index.
    pub doubt: Vec<f64>,
}

pub fn has_time_for_local(fitted: &Fitted, rows: usize) -> bool {
    fitted.clock.seconds_until(Deadline::End) > LEAST_ROW_WORK * rows as f64 / ONE_CORE
}

/// How many of the last rows may be neighbours, and whether the time limit makes them fewer.
pub fn known_rows(fitted: &Fitted) -> (usize, bool) {
    let tuning = &fitted.target.tuning.local;
    let most = fitted.rows.min(tuning.max_known_rows);
    let affordable = (fitted.clock.seconds_until(Deadline::End) * ONE_CORE / ROW_WORK) as usize;
    let rows = most.min(affordable.max(tuning.max_rows).max(CHECKED_ROWS));
    (rows, rows < most)
}

/// The component on so many of the last `rows`: in each form that the recipe leaves open, the simpler first. It takes the deep
/// fit's predictions of the last rows when each is left out, and each variable's mean Sobol index.
pub fn fit_local(fitted: &Fitted, deep: &[LooPrediction], importance: &[f64], rows: usize) -> Result<Vec<Learnt>> {
    each_form(fitted, deep, importance, rows, measured)
}

/// What a quickly learnt component finds in the left-out rows' errors of a fit that is to go without it.
pub fn neighbours_pattern(fitted: &Fitted, deep: &[LooPrediction], importance: &[f64]) -> Result<Option<Pattern>> {
    let tuning = &Tuning { local: Effort::Quick.tuning().local, ..*fitted.target.tuning };
    let fitted = &Fitted { target: Target { tuning, ..fitted.target }, ..*fitted };
    let pattern = |fitted: &Fitted, training: &Training, _: &Embedding, parameters, deep: &[LooPrediction]| {
        let rows = fitted.data.y.len();
        let Some(forecasts) = training.forecasts(&parameters, rows - deep.len()..rows) else { return Ok(None) };
        let (before, after): (Vec<f64>, Vec<f64>) =
            deep.iter().zip(forecasts).map(|(row, own)| (row.error, own.error)).unzip();
        let share = structure_left([&before, &after], variance(fitted.data.responses()).sqrt(), PATTERN_ERRORS);
        Ok(share.map(|strength| Pattern { input: 0, kind: PatternKind::Neighbours, strength }))
    };
    Ok(each_form(fitted, deep, importance, fitted.rows.min(tuning.local.max_rows), pattern)?.pop())
}

/// Learns those forms, and keeps a `result` of each.
fn each_form<T>(
    fitted: &Fitted,
    deep: &[LooPrediction],
    importance: &[f64],
    rows: usize,
    result: impl Fn(&Fitted, &Training, &Embedding, Parameters, &[LooPrediction]) -> Result<Option<T>>,
) -> Result<Vec<T>> {
    let known: Vec<usize> = (fitted.rows - rows..fitted.rows).collect();
    let data = &if rows < fitted.rows { Arc::new(fitted.data.select(&known)) } else { fitted.data.clone() };
    let fitted @ &Fitted { target, scaling, spec, kept_local, .. } = &Fitted { data, ..*fitted };
    let tuning = &target.tuning.local;
    let metric = metric(fitted, importance)?.filter(|_| !scaling.response.is_constant());
    let Some((embedding, coordinates, scales)) = metric else { return Ok(Vec::new()) };
    let first = rows.saturating_sub(if kept_local.is_some() { 0 } else { tuning.max_rows }).min(rows - deep.len());
    let whole = Training {
        scales,
        coordinates: &coordinates,
        holdout: &single_rows(fitted, first, deep)?,
        weights: data.response_weights(),
        options: tuning,
        known_noise: target.model.likelihood.known_sd().map(|sd| sd * sd),
        noise_only: false,
    };
    let learn = |noise_only: bool| {
        let rng = &mut stream(spec.model_seed, Purpose::Local, 0);
        Training { noise_only, ..whole.clone() }.fit(first..rows, rng, &|| fitted.has_time())
    };
    let forms = match (kept_local, spec.recipe.map(|recipe| recipe.local)) {
        (Some(kept), _) => vec![kept.parameters.clone()],
        (_, Some(None)) => vec![learn(true), learn(false)],
        (_, part) => vec![learn(part == Some(Some(LocalPart::Noise)))],
    };
    forms
        .into_iter()
        .filter_map(|parameters| result(fitted, &whole, &embedding, parameters, deep).transpose())
        .collect()
}

/// The component of these `parameters`, unless they give no predictions.
fn measured(
    fitted: &Fitted,
    training: &Training,
    embedding: &Embedding,
    parameters: Parameters,
    deep: &[LooPrediction],
) -> Result<Option<Learnt>> {
    let Fitted { target, data, scaling, spec, states, .. } = *fitted;
    let (tuning, n) = (training.options, data.y.len());
    let Some(forecasts) = training.forecasts(&parameters, n - deep.len()..n) else { return Ok(None) };
    let left_out: Vec<_> = deep.iter().zip(&forecasts).map(|(row, forecast)| row.with_local(forecast)).collect();
    let residuals = &training.holdout.residuals;

    let average =
        |rows: &[LooPrediction], of: fn(&LooPrediction) -> f64| mean(&rows.iter().map(of).collect::<Vec<_>>());
    let [before, after] = [deep, &left_out].map(|rows| average(rows, |row| row.error.powi(2)));
    let weight = |row: usize| training.weights.map_or(1.0, |weights| weights[row]);
    let noises = forecasts.iter().zip(n - forecasts.len()..).map(|(forecast, row)| forecast.noise * weight(row));
    let noise = mean(&noises.collect::<Vec<_>>()).sqrt();
    let total = variance(data.responses());
    let component = Component {
        parameters,
        centre: mean(data.responses()),
        inputs: embedding.inputs.clone(),
        hidden: embedding.draw.is_some(),
        neighbours: tuning.neighbours.min(n),
        subset: (n < fitted.rows).then_some(n),
        max_nystrom: quantile(&mut left_out.iter().map(|row| row.nystrom).collect::<Vec<_>>(), USUAL_ROWS),
        noise_share: noise / mean(&states.iter().map(|state| state.values[NOISE].exp()).collect::<Vec<_>>()),
        share: ((before - after) / total).clamp(0.0, 1.0),
        error_share: error_share(fitted, &forecasts, residuals),
        importance: Vec::new(),
    };
    let own = || Rows {
        weights: data.response_weights().map(Vec::from),
        ..Rows::new(data.x.clone(), data.responses().to_vec())
    };
    let data = if data.observed.is_some() { Arc::new(own()) } else { data.clone() };
    let process = Process::new(component, data.clone(), at_knots(target.model, &states[0])?).for_exchanges();
    let few: Vec<_> = fitted
        .thinned(FEW_DRAWS)
        .into_iter()
        .take(FEW_DRAWS)
        .map(|state| at_knots(target.model, state))
        .collect::<Result<_>>()?;
    let rng = &mut stream(spec.model_seed, Purpose::Local, 1);
    let shrunk: Vec<f64> =
        data.y.iter().zip(&residuals.means).map(|(y, residual)| y - process.component.shrunk(y - residual)).collect();
    let residuals = &|block: &Block| block.indices.iter().map(|&row| shrunk[row]).collect();
    let r = |points: &Points| process.means(points, residuals);
    let spans = spans(&scaling.variables);
    // A member's part is measured once it has all the rows, and the spread between members stands for the doubt about it.
    let added = match spec.is_short() && fitted.kept_local.is_none() || process.component.is_noise_only() {
        true => vec![0.0; spans.len()],
        false => local_importance(&process.component, r, &few, &data.x, &spans, tuning.importance_pairs, rng)?,
    };
    let importance: Vec<f64> = added.into_iter().map(|effect| effect / total).collect();
    let doubt = LocalDoubt { process: &process, draws: &few, residuals, rows: &data.x, seed: spec.model_seed };
    let doubt = if spec.is_short() { Vec::new() } else { doubt.of_variables(&scaling.variables, &importance)? };
    let component = Component { importance, ..process.component };
    Ok(Some(Learnt { component, rows: data, left_out, doubt }))
}

/// The relative Monte Carlo error of the predictions at the probe rows, each left out, over that of the deep fit there.
fn error_share(fitted: &Fitted, forecasts: &[Forecast], residuals: &Residuals) -> Option<f64> {
    let groups = Groups::new(fitted.chains);
    let probes = || forecasts.iter().rev().zip((0..residuals.means.len()).rev()).take(PROBES);
    let share = |deviations: &[f64], variance: f64| groups.standard_error(deviations) / variance.sqrt();
    let whole = median(probes().map(|(row, _)| share(&row.deviations, row.variance - row.noise)))?;
    let deep = probes().map(|(_, row)| residuals.deviations(row)).map(|own| share(own, dot(own, own)));
    Some(whole / median(deep)?).filter(|share| share.is_finite())
}

/// The coordinates of r, their values at the training rows, and a first guess at their scales. `None` if no input varies.
fn metric(fitted: &Fitted, importance: &[f64]) -> Result<Option<(Embedding, Coordinates, Vec<f64>)>> {
    let Fitted { scaling, target, data, states, .. } = fitted;
    let tuning = &target.tuning.local;
    let mut inputs = Vec::new();
    for (span, index) in spans(&scaling.variables).into_iter().zip(importance) {
        inputs
            .extend(span.clone().filter(|&j| !scaling.inputs[j].is_constant()).map(|j| (j, index / span.len() as f64)));
    }
    inputs.sort_by(|a, b| b.1.total_cmp(&a.1));
    inputs.truncate(tuning.max_inputs);
    if let Some(kept) = fitted.kept_local {
        inputs = kept.inputs.iter().map(|&j| (j, 0.0)).collect();
    }
    if inputs.is_empty() {
        return Ok(None);
    }
    let draw = tuning.hidden.then(|| at_knots(target.model, &states[0])).transpose()?;
    let embedding = Embedding { inputs: inputs.iter().map(|&(j, _)| j).collect(), draw };
    let coordinates = embedding.coordinates(&data.x);
    let total = inputs.iter().map(|(_, index)| index).sum::<f64>().max(f64::MIN_POSITIVE);
    let scale = |j: usize| {
        // The coordinate's share of a typical squared distance.
        let weight = match inputs.get(j) {
            Some((_, index)) => tuning.even_weight / inputs.len() as f64 + (1.0 - tuning.even_weight) * index / total,
            None => tuning.hidden_weight / (coordinates.dim - inputs.len()) as f64,
        };
        let spread = variance(&coordinates.values[j..].iter().step_by(coordinates.dim).copied().collect::<Vec<_>>());
        tuning.first_scale * (weight / spread.max(1e-12)).sqrt()
    };
    let scales = (0..coordinates.dim).map(scale).collect();
    Ok(Some((embedding, coordinates, scales)))
}

/// The draws that the residuals take.
fn residual_draws(fitted: &Fitted) -> usize {
    let draws = (RESIDUAL_VALUES / fitted.data.y.len()).clamp(RESIDUAL_DRAWS[0], RESIDUAL_DRAWS[1]);
    draws.min(fitted.target.tuning.length.measured_draws)
}

fn residuals(fitted: &Fitted, states: &[&State]) -> Result<Residuals> {
    let Fitted { target, data, rows, .. } = *fitted;
    let networks = states.par_iter().map(|state| Ok(at_knots(target.model, state)?.network));
    let networks: Vec<Network> = networks.collect::<Result<_>>()?;
    // A pass takes the first rows, so the fit's device cannot serve for the last alone.
    let of_last_rows = (data.y.len() < rows).then(|| load(None, data));
    let device = of_last_rows.as_deref().unwrap_or(target.device);
    let mut f = device.values(data.y.len(), &networks.iter().collect::<Vec<_>>())?;
    f.iter_mut().flatten().for_each(|f| *f = networks[0].last().clip(*f));
    Ok(Residuals::new(data.responses(), &f))
}

/// Leaves out each of the rows from `first` on. The last ones' predictions are `known`.
fn single_rows(fitted: &Fitted, first: usize, known: &[LooPrediction]) -> Result<Holdout> {
    let states = fitted.thinned(residual_draws(fitted));
    let residuals = residuals(fitted, &states)?;
    let end = fitted.data.y.len() - known.len();
    let seen = fitted.seen().clamp(first, end);
    let figures = |row: &LooPrediction| (row.error, row.f_variance);
    let more = fitted.left_out(first..seen, &fitted.thinned(states.len().min(LEFT_OUT_DRAWS)), false)?;
    let unseen = (seen..end).map(|row| (residuals.means[row], 0.0));
    let left_out = more.iter().map(figures).chain(unseen).chain(known.iter().map(figures)).collect();
    Ok(Holdout { residuals, left_out })
}
