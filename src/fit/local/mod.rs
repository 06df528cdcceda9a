//! Learns the local component from the deep fit's residuals.

mod cross_fit;

use rayon::prelude::*;

use super::postprocess::Fitted;
use crate::data::{Blocks, spans};
use crate::error::Result;
use crate::local::{Component, Coordinates, Embedding, Holdout, Process, Residuals, Training};
use crate::model::State;
use crate::options::{Local, Options};
use crate::posterior::{FEW_DRAWS, LooPrediction, at_knots, leave_one_out, local_importance};
use crate::random::{Purpose, stream};
use crate::stats::{mean, quantile, variance};
use cross_fit::{CrossFit, with_local};

/// The residuals take as many draws as make this many values over all the rows, within these bounds.
const RESIDUAL_VALUES: usize = 4 << 20;
const RESIDUAL_DRAWS: [usize; 2] = [16, 128];
/// With fewer rows, `auto` does not try the component.
const MIN_ROWS: usize = 50;
/// The share of the training rows whose Nyström variance r takes the place of.
const USUAL_ROWS: f64 = 0.99;

/// The predictions of the last rows.
#[derive(Clone)]
pub struct LeftOut {
    /// When each is left out alone.
    pub singly: Vec<LooPrediction>,
    /// When each is left out as the user asks: alone, or with its fold.
    pub rows: Vec<LooPrediction>,
}

/// What is known of the deep fit.
pub struct Deep<'a> {
    pub left_out: &'a LeftOut,
    /// For each fold, the draws of a fit without it. Empty if single rows are left out.
    pub refits: &'a [Vec<State>],
    /// Each variable's mean Sobol index.
    pub importance: &'a [f64],
}

/// Whether a fit of so many rows tries the component.
pub fn tries_local(options: &Options, rows: usize) -> bool {
    options.local == Local::Yes || (options.local == Local::Auto && !options.is_plain() && rows >= MIN_ROWS)
}

/// The component and the predictions with it, unless the options or the left-out rows speak against it.
pub fn fit_local(fitted: &Fitted, deep: &Deep) -> Result<Option<(Component, LeftOut)>> {
    let Fitted { target, data, scaling, options, states, .. } = *fitted;
    let tuning = &target.tuning.local;
    let n = data.y.len();
    if !tries_local(options, n) || scaling.response.is_constant() {
        return Ok(None);
    }
    let Some((embedding, coordinates, scales)) = metric(fitted, deep.importance)? else { return Ok(None) };
    let checked = n - deep.left_out.rows.len()..n;
    let trained = n.saturating_sub(tuning.max_rows).min(checked.start)..n;
    let holdout = match fitted.blocks {
        Some(blocks) => folds(fitted, blocks, deep.refits)?,
        None => single_rows(fitted, trained.start, &deep.left_out.singly)?,
    };
    let known_noise = target.model.likelihood.known_sd().map(|sd| sd * sd);
    let training = Training {
        scales,
        coordinates: &coordinates,
        holdout: &holdout,
        options: tuning,
        known_noise,
        noise_only: false,
    };
    let cross_fit = CrossFit { fitted, deep: &deep.left_out.rows, trained, checked: checked.clone() };
    let Some((parameters, forecasts)) = cross_fit.choose(&training) else { return Ok(None) };
    let left_out = with_local(&deep.left_out.rows, &forecasts);
    let mut singly = left_out.clone();
    if fitted.blocks.is_some() {
        let holdout = &single_rows(fitted, checked.start, &deep.left_out.singly)?;
        let training = Training { holdout, ..training };
        let Some(forecasts) = training.forecasts(&parameters, checked) else { return Ok(None) };
        singly = with_local(&deep.left_out.singly, &forecasts);
    }

    let average =
        |rows: &[LooPrediction], of: fn(&LooPrediction) -> f64| mean(&rows.iter().map(of).collect::<Vec<_>>());
    let [before, after] = [&deep.left_out.rows, &left_out].map(|rows| average(rows, |row| row.error.powi(2)));
    let noise = mean(&forecasts.iter().map(|forecast| forecast.noise).collect::<Vec<_>>()).sqrt();
    let total = variance(&data.y);
    let component = Component {
        parameters,
        centre: mean(&data.y),
        inputs: embedding.inputs,
        hidden: embedding.draw.is_some(),
        neighbours: tuning.neighbours.min(n),
        max_nystrom: quantile(&mut left_out.iter().map(|row| row.nystrom).collect::<Vec<_>>(), USUAL_ROWS),
        noise_share: noise / mean(&states.iter().map(|state| target.model.noise_sd(state)).collect::<Vec<_>>()),
        share: ((before - after) / total).clamp(0.0, 1.0),
        importance: Vec::new(),
    };
    let process = Process::new(component, data.clone(), at_knots(target.model, &states[0])?);
    let few: Vec<_> =
        fitted.thinned(FEW_DRAWS).into_iter().map(|state| at_knots(target.model, state)).collect::<Result<_>>()?;
    let rng = &mut stream(options.model_seed, Purpose::Local, 1);
    let importance = local_importance(&process, &few, &data.x, &spans(&scaling.variables), total, rng)?;
    Ok(Some((Component { importance, ..process.component }, LeftOut { singly, rows: left_out })))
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

/// The draws that the residuals take.
fn residual_draws(fitted: &Fitted) -> usize {
    (RESIDUAL_VALUES / fitted.data.y.len()).clamp(RESIDUAL_DRAWS[0], RESIDUAL_DRAWS[1])
}

fn residuals(fitted: &Fitted, states: &[&State]) -> Result<Residuals> {
    let f = states.par_iter().map(|state| Ok(at_knots(fitted.target.model, state)?.compose(0, &fitted.data.x)));
    Ok(Residuals::new(&fitted.data.y, &f.collect::<Result<Vec<_>>>()?))
}

/// Leaves out each of the rows from `first` on. The last ones' predictions are `known`.
fn single_rows(fitted: &Fitted, first: usize, known: &[LooPrediction]) -> Result<Holdout> {
    let states = fitted.thinned(residual_draws(fitted));
    let more = first..fitted.data.y.len() - known.len();
    let more =
        if more.is_empty() { Vec::new() } else { leave_one_out(fitted.target, fitted.data, more, &states, false)? };
    let left_out = more.iter().chain(known).map(|row| (row.error, row.f_variance)).collect();
    Ok(Holdout::Rows { residuals: residuals(fitted, &states)?, left_out })
}

fn folds(fitted: &Fitted, blocks: &Blocks, refits: &[Vec<State>]) -> Result<Holdout> {
    let count = residual_draws(fitted) / refits.len();
    let refit = |states: &Vec<State>| residuals(fitted, &states.iter().rev().take(count).collect::<Vec<_>>());
    let residuals = refits.iter().map(refit).collect::<Result<_>>()?;
    Ok(Holdout::Folds { folds: (0..fitted.data.y.len()).map(|row| blocks.fold(row)).collect(), residuals })
}
