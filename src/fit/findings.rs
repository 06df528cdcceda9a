//! Works out from the kept draws what takes the training rows: importance, structure and cross-validation.

use half::f16;
use rayon::prelude::*;

use crate::compute::Network;
use crate::data::{Rows, Scaling, spans};
use crate::error::Result;
use crate::model::{State, clip};
use crate::posterior::{HeldOut, Importance, Wiring, at_knots, hold_out, structures};
use crate::random::{Purpose, stream};
use crate::store::{Check, Excerpt, Structure, Validation};
use crate::target::Target;

/// Cross-validation is on the last of the shuffled rows, this many at most. The search leaned on the first.
pub const CHECKED_ROWS: usize = 2000;
/// The run keeps the inputs of as many of them as make this many values, but of 64 at least.
const KEPT_VALUES: usize = 500_000;
/// The draws that share a pass over the rows.
const BATCH: usize = 64;

pub struct Findings {
    pub importance: Vec<Vec<f16>>,
    pub structures: Vec<Structure>,
    pub validation: Validation,
    pub excerpt: Excerpt,
}

/// `draws` are states with their indices in the run. `places` are the checked rows' indices in the table.
pub fn find(
    target: Target,
    data: &Rows,
    scaling: &Scaling,
    places: &[usize],
    draws: &[(usize, &State)],
    seed: u64,
) -> Result<Findings> {
    let spans = spans(&scaling.variables);
    let estimator = Importance::new(&data.x, scaling);
    let mut measured = Vec::with_capacity(draws.len());
    for batch in draws.chunks(BATCH) {
        let network = |&(_, state): &(usize, &State)| Ok(at_knots(target.model, state)?.network);
        let networks: Vec<Network> = batch.par_iter().map(network).collect::<Result<_>>()?;
        let values = target.device.values(estimator.rows(), &networks.iter().collect::<Vec<_>>())?;
        let measure = |(&(draw, state), values): (&(usize, &State), Vec<f64>)| {
            let (factored, rng) = (at_knots(target.model, state)?, &mut stream(seed, Purpose::Importance, draw));
            let f: Vec<f64> = values.into_iter().map(clip).collect();
            let indices = estimator.given(&factored, state.noise_sd(), &f, rng);
            let wiring = Wiring::of(&factored, state.noise_sd(), &data.x, &spans, &indices, rng);
            Ok((indices.into_iter().map(narrowed).collect::<Vec<_>>(), wiring))
        };
        measured.extend(batch.par_iter().zip(values).map(measure).collect::<Result<Vec<_>>>()?);
    }
    let (importance, wirings): (_, Vec<_>) = measured.into_iter().unzip();
    let names: Vec<String> = scaling.variables.iter().map(|variable| variable.name.clone()).collect();
    let first = data.y.len() - places.len();
    let held_out =
        hold_out(target, data, first..data.y.len(), &draws.iter().map(|&(_, state)| state).collect::<Vec<_>>(), true)?;
    let validation = Validation::new(&held_out, &data.y[first..], scaling.response.unit, places);
    let (d, kept) = (data.x.dim(), (KEPT_VALUES / data.x.dim()).max(64).min(places.len()));
    let check =
        |(row, &observed): (&HeldOut, &f64)| Check { observed, predicted: observed - row.error, level: row.level };
    let excerpt = Excerpt {
        rows: (0..kept * d).map(|at| data.x.at(first + at / d, at % d)).collect(),
        checks: held_out.iter().zip(&data.y[first..]).map(check).collect(),
    };
    Ok(Findings { importance, structures: structures(&wirings, &names), validation, excerpt })
}

/// A Sobol index as it is stored. One above zero stays so, for a threshold of zero to see.
fn narrowed(index: f64) -> f16 {
    if index > 0.0 { f16::from_f64(index).clamp(f16::MIN_POSITIVE_SUBNORMAL, f16::MAX) } else { f16::ZERO }
}
