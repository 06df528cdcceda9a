//! Names the responses that Student-t noise sets aside.

use rayon::prelude::*;

use super::fitted::Fitted;
use crate::data::{Observed, Responses, Rows};
use crate::error::Result;
use crate::model::NOISE;
use crate::posterior::{FEW_DRAWS, at_knots};
use crate::stats::saturated;
use crate::store::Outlier;

/// An outlier is more than this many times σ from the fit.
const FAR: f64 = 6.0;
/// The run lists this many at most.
const MAX_LISTED: usize = 100;
/// The rows of a task.
const CHUNK: usize = 1024;

#[derive(Default)]
pub struct OutlyingResponses {
    pub count: usize,
    /// The farthest first.
    pub listed: Vec<Outlier>,
    /// If there are any, the rows with each moved in to that distance. None can then swamp the cross-validation or the local component.
    pub winsorised: Option<Rows>,
}

pub fn outlying_responses(fitted: &Fitted, responses: &Responses) -> Result<OutlyingResponses> {
    let Fitted { target, data, scaling, .. } = *fitted;
    let is_robust = target.model.likelihood.family().is_some_and(|family| !family.has_link());
    let Some(observed) = data.observed.as_ref().filter(|_| is_robust) else {
        return Ok(OutlyingResponses::default());
    };
    let states = fitted.thinned(FEW_DRAWS);
    let draws: Vec<_> =
        states.iter().take(FEW_DRAWS).map(|state| at_knots(target.model, state)).collect::<Result<_>>()?;
    let scale = states.iter().map(|state| state.values[NOISE].exp()).sum::<f64>() / states.len() as f64;
    let n = observed.y.len();
    let of_chunk = |first: usize| {
        let x = data.x.range(first..n.min(first + CHUNK));
        let values: Vec<Vec<f64>> = draws.iter().map(|draw| draw.compose(0, &x)).collect();
        let far = move |row: usize| {
            let f = values.iter().map(|draw| draw[row - first]).sum::<f64>() / values.len() as f64;
            let distance = (observed.y[row] - f).abs() * observed.weight(row).sqrt() / scale;
            (distance > FAR).then_some((row, f, distance))
        };
        (first..first + x.count()).filter_map(far)
    };
    let mut all: Vec<(usize, f64, f64)> = (0..n).into_par_iter().step_by(CHUNK).flat_map_iter(of_chunk).collect();
    all.sort_by(|a, b| b.2.total_cmp(&a.2));
    let outlier = |&(row, f, _): &(usize, f64, f64)| Outlier {
        row: responses.places[row] as usize + 1,
        value: responses.y[row],
        expected: saturated(
            scaling.response.to_user(f + responses.linear.as_ref().map_or(0.0, |own| own[row] / scaling.response.unit)),
        ),
    };
    let winsorised = (!all.is_empty()).then(|| {
        let mut y = observed.y.clone();
        all.iter().for_each(|&(row, f, distance)| y[row] = f + (y[row] - f) * FAR / distance);
        Rows { observed: Some(Observed::new(y, observed.weights.clone(), None)), ..data.prefix(n, 1.0) }
    });
    Ok(OutlyingResponses { count: all.len(), listed: all.iter().take(MAX_LISTED).map(outlier).collect(), winsorised })
}
