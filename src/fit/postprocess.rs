//! Works out from the kept draws what takes the training rows: importance, structure, cross-validation and its checks.

use std::sync::Arc;

use half::f16;
use rayon::prelude::*;

use super::local::{Deep, LeftOut, fit_local};
use crate::compute::Network;
use crate::data::{Blocks, Rows, Scaling, spans};
use crate::density::Target;
use crate::error::{Error, Result};
use crate::local::Component;
use crate::model::{State, clip};
use crate::options::Options;
use crate::posterior::{
    DrawStructure, Importance, LooPrediction, at_knots, leave_one_out, patterns, structures, thinned, with_local,
};
use crate::progress::{Clock, Deadline};
use crate::random::{Purpose, stream};
use crate::search::Folds;
use crate::stats::mean;
use crate::store::{Excerpt, LooCheck, Pattern, Structure, Validation};

/// Importance and cross-validation use about this many draws, evenly spaced.
const MEASURED_DRAWS: usize = 400;
/// They use about this many if the time is up.
const HURRIED_DRAWS: usize = 100;
/// Cross-validation is on the last of the shuffled rows, this many at most. The search leaned on the first.
pub const CHECKED_ROWS: usize = 2000;
/// The run keeps the inputs of as many of those rows as make this many values, but of `MIN_KEPT_ROWS` at least.
const KEPT_VALUES: usize = 500_000;
const MIN_KEPT_ROWS: usize = 64;
/// The draws that share a pass over the rows.
const BATCH: usize = 64;

/// A fit whose draws are complete.
pub struct Fitted<'a> {
    pub target: Target<'a>,
    pub options: &'a Options,
    pub data: &'a Arc<Rows>,
    pub scaling: &'a Scaling,
    pub blocks: Option<&'a Blocks>,
    /// The draws: iteration after iteration, with the chains innermost.
    pub states: &'a [State],
    pub chains: usize,
    pub clock: Clock<'a>,
}

impl Fitted<'_> {
    pub fn thinned(&self, count: usize) -> Vec<&State> {
        thinned(self.states.len(), self.chains, count).into_iter().map(|draw| &self.states[draw]).collect()
    }

    pub fn has_time(&self) -> bool {
        !self.clock.past(Deadline::Local) && !self.clock.stopped()
    }
}

pub struct Postprocessed {
    /// The indices of the draws that were measured.
    pub importance_draws: Vec<usize>,
    pub importance: Vec<Vec<f16>>,
    pub structures: Vec<Structure>,
    pub validation: Validation,
    pub patterns: Vec<Pattern>,
    pub excerpt: Excerpt,
    pub local: Option<Component>,
}

/// `places` are the cross-validated rows' indices in the table. If `hurried`, it measures fewer draws.
pub fn postprocess(fitted: &Fitted, places: &[usize], hurried: bool) -> Result<Postprocessed> {
    let Fitted { target, data, scaling, .. } = *fitted;
    let count = if hurried { HURRIED_DRAWS } else { MEASURED_DRAWS };
    let draws = thinned(fitted.states.len(), fitted.chains, count);
    let (indices, of_draws): (Vec<_>, Vec<_>) = measure(fitted, &draws)?.into_iter().unzip();
    let names: Vec<String> = scaling.variables.iter().map(|variable| variable.name.clone()).collect();
    let importance: Vec<f64> =
        (0..names.len()).map(|j| mean(&indices.iter().map(|draw| draw[j]).collect::<Vec<_>>())).collect();

    let checked = data.y.len() - places.len()..data.y.len();
    let capped = target.tuning.cap_nystrom_variance;
    let singly = leave_one_out(target, data, checked.clone(), &fitted.thinned(count), capped)?;
    let (refits, deep) = match fitted.blocks {
        Some(blocks) => {
            let folds = Folds { model: target.model, data, blocks, tuning: target.tuning };
            let refits = refits(fitted, &folds)?;
            let predictions = folds.predict(&refits, checked.clone(), capped)?;
            (refits, predictions)
        }
        None => (Vec::new(), singly.clone()),
    };
    let deep = LeftOut { singly, rows: deep };
    let local = fit_local(fitted, &Deep { left_out: &deep, refits: &refits, importance: &importance })?;
    if fitted.clock.stopped() {
        return Err(Error::Stopped);
    }
    let (local, LeftOut { singly, rows: left_out }) =
        local.map_or((None, deep), |(local, left_out)| (Some(local), left_out));

    let rows = data.select(&checked.collect::<Vec<_>>());
    // The errors of a whole block go together, which would pass for signal.
    let scores: Vec<f64> = singly.iter().map(|row| row.error / row.sd).collect();
    let check =
        |(row, &observed): (&LooPrediction, _)| LooCheck { observed, predicted: observed - row.error, pit: row.pit };
    let kept = (KEPT_VALUES / data.x.dim()).max(MIN_KEPT_ROWS).min(places.len());
    Ok(Postprocessed {
        importance_draws: draws,
        importance: (indices.into_iter())
            .map(|draw| with_local(draw, local.as_ref()).into_iter().map(narrowed).collect())
            .collect(),
        structures: structures(&of_draws, &names),
        validation: Validation::new(&left_out, &rows.y, scaling.response.unit, places),
        patterns: patterns(&rows.x, scaling, &scores),
        excerpt: Excerpt { rows: rows.x.rows(kept), checks: left_out.iter().zip(&rows.y).map(check).collect() },
        local,
    })
}

/// The Sobol indices and the structure of each of the `draws`.
fn measure(fitted: &Fitted, draws: &[usize]) -> Result<Vec<(Vec<f64>, DrawStructure)>> {
    let Fitted { target, data, scaling, states, .. } = *fitted;
    let spans = spans(&scaling.variables);
    let estimator = Importance::new(&data.x, scaling);
    let mut measured = Vec::with_capacity(draws.len());
    for batch in draws.chunks(BATCH) {
        let network = |&draw: &usize| Ok(at_knots(target.model, &states[draw])?.network);
        let networks: Vec<Network> = batch.par_iter().map(network).collect::<Result<_>>()?;
        let values = target.device.values(estimator.rows(), &networks.iter().collect::<Vec<_>>())?;
        let measure = |(&draw, values): (&usize, Vec<f64>)| {
            let factored = at_knots(target.model, &states[draw])?;
            let noise_sd = target.model.noise_sd(&states[draw]);
            let rng = &mut stream(fitted.options.seed, Purpose::Importance, draw);
            let f: Vec<f64> = values.into_iter().map(clip).collect();
            let indices = estimator.given(&factored, noise_sd, &f, rng);
            let structure = DrawStructure::of(&factored, noise_sd, &data.x, &spans, &indices, rng);
            Ok((indices, structure))
        };
        measured.extend(batch.par_iter().zip(values).map(measure).collect::<Result<Vec<_>>>()?);
    }
    Ok(measured)
}

/// Refits without each fold, from the latest draws that are as deep as the last one.
fn refits(fitted: &Fitted, folds: &Folds) -> Result<Vec<Vec<State>>> {
    let search = &folds.tuning.search;
    let latest = fitted.states.iter().rev();
    let depth = latest.clone().next().map(|state| state.shape.depth());
    let starts: Vec<State> =
        latest.filter(|state| Some(state.shape.depth()) == depth).take(search.deep_chains).cloned().collect();
    let rng = &mut stream(fitted.options.seed, Purpose::Folds, 0);
    folds.refits(&starts, 2 * search.window, rng, &mut || fitted.has_time())
}

/// A Sobol index as it is stored. One above zero stays so, for a threshold of zero to see.
fn narrowed(index: f64) -> f16 {
    if index > 0.0 { f16::from_f64(index).clamp(f16::MIN_POSITIVE_SUBNORMAL, f16::MAX) } else { f16::ZERO }
}
