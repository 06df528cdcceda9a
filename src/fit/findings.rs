//! Works out from the kept draws what takes the training rows: importance, structure and cross-validation.

use half::f16;
use rayon::prelude::*;

use crate::data::{Rows, Scaling, spans};
use crate::error::Result;
use crate::model::State;
use crate::posterior::{HeldOut, Importance, Wiring, hold_out, structures};
use crate::random::{Purpose, stream};
use crate::store::{Check, Excerpt, Structure, Validation};
use crate::target::Target;

/// Cross-validation is on the last of the shuffled rows, this many at most. The search leaned on the first.
pub const CHECKED_ROWS: usize = 2000;
/// The run keeps the inputs of as many of them as make this many values, but of 64 at least.
const KEPT_VALUES: usize = 500_000;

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
    let measure = |&(draw, state): &(usize, &State)| {
        let rng = &mut stream(seed, Purpose::Importance, draw);
        let indices = estimator.of(target.model, state, rng)?;
        let wiring = Wiring::of(target.model, state, &data.x, &spans, &indices, rng)?;
        Ok((indices.into_iter().map(narrowed).collect::<Vec<_>>(), wiring))
    };
    let (importance, wirings): (_, Vec<_>) = draws.par_iter().map(measure).collect::<Result<_>>()?;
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
