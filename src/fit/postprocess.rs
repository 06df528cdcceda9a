//! Works out from the kept draws what takes the training rows: importance, structure and cross-validation.

use half::f16;
use rayon::prelude::*;

use super::plan::Plan;
use crate::compute::Network;
use crate::data::{Rows, Scaling, spans};
use crate::density::Target;
use crate::error::Result;
use crate::model::{State, clip};
use crate::posterior::{DrawStructure, Importance, at_knots, leave_one_out, structures, thinned};
use crate::random::{Purpose, stream};
use crate::store::{Excerpt, LooCheck, Structure, Validation};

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

pub struct Postprocessed {
    /// The indices of the draws that were measured.
    pub importance_draws: Vec<usize>,
    pub importance: Vec<Vec<f16>>,
    pub structures: Vec<Structure>,
    pub validation: Validation,
    pub excerpt: Excerpt,
}

/// `places` are the cross-validated rows' indices in the table. If `hurried`, it measures fewer of the `states`.
pub fn postprocess(
    target: Target,
    data: &Rows,
    scaling: &Scaling,
    places: &[usize],
    states: &[State],
    plan: &Plan,
    hurried: bool,
) -> Result<Postprocessed> {
    let draws = thinned(states.len(), plan.length.chains, if hurried { HURRIED_DRAWS } else { MEASURED_DRAWS });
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
            let rng = &mut stream(plan.seed, Purpose::Importance, draw);
            let f: Vec<f64> = values.into_iter().map(clip).collect();
            let indices = estimator.given(&factored, noise_sd, &f, rng);
            let structure = DrawStructure::of(&factored, noise_sd, &data.x, &spans, &indices, rng);
            Ok((indices.into_iter().map(narrowed).collect::<Vec<_>>(), structure))
        };
        measured.extend(batch.par_iter().zip(values).map(measure).collect::<Result<Vec<_>>>()?);
    }
    let (importance, of_draws): (_, Vec<_>) = measured.into_iter().unzip();
    let names: Vec<String> = scaling.variables.iter().map(|variable| variable.name.clone()).collect();

    let first = data.y.len() - places.len();
    let states: Vec<&State> = draws.iter().map(|&draw| &states[draw]).collect();
    let left_out = leave_one_out(target, data, first..data.y.len(), &states, target.tuning.cap_nystrom_variance)?;
    let d = data.x.dim();
    let kept = (KEPT_VALUES / d).max(MIN_KEPT_ROWS).min(places.len());
    let pairs = left_out.iter().zip(&data.y[first..]);
    Ok(Postprocessed {
        importance_draws: draws,
        importance,
        structures: structures(&of_draws, &names),
        validation: Validation::new(&left_out, &data.y[first..], scaling.response.unit, places),
        excerpt: Excerpt {
            rows: (0..kept * d).map(|at| data.x.at(first + at / d, at % d)).collect(),
            checks: pairs
                .map(|(row, &observed)| LooCheck { observed, predicted: observed - row.error, pit: row.pit })
                .collect(),
        },
    })
}

/// A Sobol index as it is stored. One above zero stays so, for a threshold of zero to see.
fn narrowed(index: f64) -> f16 {
    if index > 0.0 { f16::from_f64(index).clamp(f16::MIN_POSITIVE_SUBNORMAL, f16::MAX) } else { f16::ZERO }
}
