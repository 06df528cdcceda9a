//! Learns the local component from the deep fit's residuals, and judges it on rows that neither has seen.

use std::ops::Range;

use rayon::prelude::*;

use super::postprocess::Fitted;
use crate::data::spans;
use crate::error::Result;
use crate::local::{Component, Coordinates, Embedding, Forecast, Holdout, Parameters, Process, Residuals, Training};
use crate::model::{Model, State};
use crate::options::Local;
use crate::posterior::{FEW_DRAWS, LooPrediction, at_knots, leave_one_out, local_importance};
use crate::random::{Purpose, stream};
use crate::search::beats;
use crate::stats::{mean, quantile, variance};

/// The residuals take as many draws as make this many values over all the rows, within these bounds.
const RESIDUAL_VALUES: usize = 4 << 20;
const RESIDUAL_DRAWS: [usize; 2] = [16, 128];
/// With fewer rows, `auto` does not try the component.
const MIN_ROWS: usize = 50;
/// The share of the training rows whose Nyström variance r takes the place of.
const USUAL_ROWS: f64 = 0.99;

/// What is known of the deep fit.
pub struct Deep<'a> {
    /// The predictions of the last rows, each left out.
    pub left_out: &'a [LooPrediction],
    /// For each fold, the draws of a fit without it. Empty if single rows are left out.
    pub refits: &'a [Vec<State>],
    /// Each variable's mean Sobol index.
    pub importance: &'a [f64],
}

/// The component and the last rows' left-out predictions with it, unless the options or those rows speak against it.
pub fn fit_local(fitted: &Fitted, deep: &Deep) -> Result<Option<(Component, Vec<LooPrediction>)>> {
    let Fitted { target, data, scaling, options, states, .. } = *fitted;
    let tuning = &target.tuning.local;
    let n = data.y.len();
    let forced = options.local == Local::Yes;
    let wanted = forced || (options.local == Local::Auto && !options.is_plain() && n >= MIN_ROWS);
    if !wanted || scaling.response.is_constant() {
        return Ok(None);
    }
    let Some((embedding, coordinates, scales)) = metric(fitted, deep.importance)? else { return Ok(None) };
    let trained = n.saturating_sub(tuning.max_rows.max(deep.left_out.len()))..n;
    let training = Training {
        scales,
        coordinates: &coordinates,
        holdout: &holdout(fitted, deep, trained.clone())?,
        options: tuning,
        known_noise: target.model.likelihood.known_sd().map(|sd| sd * sd),
    };
    let checked = n - deep.left_out.len()..n;
    let Some((parameters, forecasts)) = cross_fit(fitted, deep, &training, trained, checked.clone()) else {
        return Ok(None);
    };
    let left_out: Vec<_> =
        deep.left_out.iter().zip(&forecasts).map(|(row, forecast)| row.with_local(forecast)).collect();

    let average =
        |rows: &[LooPrediction], of: fn(&LooPrediction) -> f64| mean(&rows.iter().map(of).collect::<Vec<_>>());
    let [before, after] = [deep.left_out, &left_out].map(|rows| average(rows, |row| row.error.powi(2)));
    let noise = mean(&forecasts.iter().map(|forecast| forecast.noise).collect::<Vec<_>>()).sqrt();
    let total = variance(&data.y);
    let component = Component {
        parameters,
        inputs: embedding.inputs,
        hidden: embedding.draw.is_some(),
        neighbours: tuning.neighbours.min(n),
        max_nystrom: quantile(&mut deep.left_out.iter().map(|row| row.nystrom).collect::<Vec<_>>(), USUAL_ROWS),
        noise_share: noise / mean(&states.iter().map(|state| target.model.noise_sd(state)).collect::<Vec<_>>()),
        share: ((before - after) / total).clamp(0.0, 1.0),
        importance: Vec::new(),
    };
    let process = Process::new(component, data.clone(), at_knots(target.model, &states[0])?);
    let few: Vec<_> =
        fitted.thinned(FEW_DRAWS).into_iter().map(|state| at_knots(target.model, state)).collect::<Result<_>>()?;
    let rng = &mut stream(options.model_seed, Purpose::Local, 1);
    let importance = local_importance(&process, &few, &data.x, &spans(&scaling.variables), total, rng)?;
    Ok(Some((Component { importance, ..process.component }, left_out)))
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
    if inputs.is_empty() {
        return Ok(None);
    }
    // The hidden nodes have seen every fold.
    let draw = (tuning.hidden && fitted.blocks.is_none()).then(|| at_knots(target.model, &states[0])).transpose()?;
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

/// The deep fit's residuals, and what it makes of the `trained` rows when they are left out.
fn holdout(fitted: &Fitted, deep: &Deep, trained: Range<usize>) -> Result<Holdout> {
    let Fitted { target, data, .. } = *fitted;
    let n = data.y.len();
    let count = (RESIDUAL_VALUES / n).clamp(RESIDUAL_DRAWS[0], RESIDUAL_DRAWS[1]);
    let residuals = |model: &Model, states: &[&State]| {
        let f = states.par_iter().map(|state| Ok(at_knots(model, state)?.compose(0, &data.x)));
        Ok(Residuals::new(&data.y, &f.collect::<Result<Vec<_>>>()?))
    };
    if let Some(blocks) = fitted.blocks {
        let refit = |states: &Vec<State>| {
            residuals(target.model, &states.iter().rev().take(count / deep.refits.len()).collect::<Vec<_>>())
        };
        let residuals = deep.refits.iter().map(refit).collect::<Result<_>>()?;
        return Ok(Holdout::Folds { folds: (0..n).map(|row| blocks.fold(row)).collect(), residuals });
    }
    let states = fitted.thinned(count);
    let more = trained.start..n - deep.left_out.len();
    let more = if more.is_empty() { Vec::new() } else { leave_one_out(target, data, more, &states, false)? };
    let left_out = more.iter().chain(deep.left_out).map(|row| (row.error, row.f_variance)).collect();
    Ok(Holdout::Rows { residuals: residuals(target.model, &states)?, left_out })
}

/// The parameters for the `trained` rows, and the `checked` ones' predictions under parameters that were learnt without
/// them. A small table's halves take turns. `None` if the component is not to be taken.
fn cross_fit(
    fitted: &Fitted,
    deep: &Deep,
    training: &Training,
    trained: Range<usize>,
    checked: Range<usize>,
) -> Option<(Parameters, Vec<Forecast>)> {
    let tuning = training.options;
    let rng = &mut stream(fitted.options.model_seed, Purpose::Local, 0);
    let mut learn = |without: Range<usize>| {
        let rows: Vec<usize> = trained.clone().filter(|row| !without.contains(row)).collect();
        training.fit(&rows, rng, &|| fitted.has_time())
    };
    let parts = if trained.len() >= 2 * checked.len() { 1 } else { 2 };
    let end = |part: usize| checked.start + checked.len() * part / parts;
    let before: Vec<f64> = deep.left_out.iter().map(|row| row.log_density).collect();
    let blocks = fitted.blocks.map(|blocks| &blocks.of_rows[checked.clone()]);
    let mut forecasts = Vec::new();
    let mut learnt = None;
    for part in 0..parts {
        let rows = end(part)..end(part + 1);
        let parameters = learnt.insert(learn(rows.clone()));
        forecasts.extend(training.forecasts(parameters, &rows.collect::<Vec<_>>())?);
        let after: Vec<f64> =
            deep.left_out.iter().zip(&forecasts).map(|(row, each)| row.with_local(each).log_density).collect();
        let gain = mean(&after) - mean(&before[..after.len()]);
        let gains = if part + 1 < parts {
            gain > 0.0
        } else {
            gain > tuning.min_gain && beats(&after, &before, blocks, tuning.gain_errors)
        };
        if !gains && fitted.options.local != Local::Yes {
            return None;
        }
    }
    Some((learnt.filter(|_| parts == 1).unwrap_or_else(|| learn(0..0)), forecasts))
}
