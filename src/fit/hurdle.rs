//! Which tables get a hurdle, and how held-out rows weigh it against the fit of the whole response.

use std::collections::HashMap;
use std::sync::Arc;

use super::rounds::described;
use crate::data::Table;
use crate::error::Result;
use crate::options::{Likelihood, Noise, Spec, Transform};
use crate::posterior::stacking::weights;
use crate::posterior::{Gates, Predictor};
use crate::store::{Entry, Forecast, HeldOut, Hurdle, Run, Stack};

/// Fewer held-out rows cannot weigh it.
const MIN_ROWS: usize = 16;

/// The responses that a hurdle sets apart. There are none if a flag says how to take the response.
pub fn ends(table: &Table, spec: &Spec) -> Vec<f64> {
    let is_open = (spec.likelihood, spec.transform, spec.noise) == (Likelihood::Auto, Transform::Auto, Noise::Auto);
    if is_open && !spec.is_one_posterior() { table.ends() } else { Vec::new() }
}

/// The hurdle of some `outputs`, of which each stage has these rows of the `table`. `None` if too few rows were held out from all.
pub fn weighed(table: &Table, ends: &[f64], outputs: &[Arc<Run>], stage_rows: &[Vec<usize>]) -> Result<Option<Hurdle>> {
    let Some(whole) = outputs[0].ensemble() else { return Ok(None) };
    let x = table.inputs_of(whole.rows.iter().map(|row| row.row));
    let of_stage = |(stage, rows): (&Arc<Run>, &Vec<usize>)| unseen(stage, rows, whole, &x);
    let stages = outputs[1..].iter().zip(stage_rows).map(of_stage).collect::<Result<Vec<_>>>()?;
    let joined = |(index, row): (usize, &HeldOut)| {
        let own: Vec<Forecast> = stages.iter().map(|stage| stage[index]).collect::<Option<_>>()?;
        let gates = Gates::new(ends, own.iter().map(|gate| gate.mean));
        Some(gates.forecast(row.y, own[ends.len()]))
    };
    let forecasts: Vec<Option<Forecast>> = whole.rows.iter().enumerate().map(joined).collect();
    let stratum = |index: usize| ends.iter().position(|&end| end == whole.rows[index].y).unwrap_or(ends.len());
    let strata =
        (0..=ends.len()).map(|own| Vec::from_iter((0..forecasts.len()).filter(|&index| stratum(index) == own)));
    let kept = in_proportion(strata.collect(), |index| forecasts[index].is_some());
    if kept.len() < MIN_ROWS {
        return Ok(None);
    }
    let rows: Vec<HeldOut> = kept.iter().map(|&index| whole.rows[index]).collect();
    let entry = |of: &dyn Fn(usize) -> Option<Forecast>| Entry {
        forecasts: kept.iter().filter_map(|&index| of(index)).collect(),
        ..Entry::default()
    };
    let mut entries = vec![entry(&|index| Some(whole.figures.forecasts[index])), entry(&|index| forecasts[index])];
    let shares = weights(&rows, &entries, |_| true);
    entries.iter_mut().zip(shares).for_each(|(entry, weight)| entry.weight = weight);
    let stack = Stack { rows, entries, is_ensemble: true, ..Stack::default() };
    let stack = described(Run { stack: Some(stack), ..Run::clone(&outputs[0]) }, table)?.stack;
    Ok(stack.map(|stack| Hurdle { ends: ends.to_vec(), stack }))
}

/// How a `stage` that has these `rows` predicts those that the `whole` fit held out, whose inputs are `x`, without having seen them.
/// A stage with a single event has no folds, and its finished run stands in.
fn unseen(stage: &Run, rows: &[usize], whole: &Stack, x: &[f64]) -> Result<Vec<Option<Forecast>>> {
    let pairs = stage.stack.iter().flat_map(|own| own.rows.iter().zip(&own.figures.forecasts));
    let held_out: HashMap<usize, Forecast> = pairs.map(|(row, own)| (rows[row.row], *own)).collect();
    let y = Vec::from_iter(whole.rows.iter().map(|row| row.y));
    let finished = Predictor::new(stage, 0.95)?.forecasts(x, &[], &y, whole.has_counts)?;
    let of_row = |(row, finished): (&HeldOut, Forecast)| match rows.binary_search(&row.row) {
        Ok(_) if stage.stack.is_some() => held_out.get(&row.row).copied(),
        _ => Some(finished),
    };
    Ok(whole.rows.iter().zip(finished).map(of_row).collect())
}

/// The same share of each of the `strata`, from those indices that `are_there`, in rising order. Stages hold out different numbers of folds.
fn in_proportion(strata: Vec<Vec<usize>>, are_there: impl Fn(usize) -> bool) -> Vec<usize> {
    let there = |stratum: &Vec<usize>| Vec::from_iter(stratum.iter().copied().filter(|&index| are_there(index)));
    let share = strata.iter().map(|own| (there(own).len() + 1) as f64 / (own.len() + 1) as f64).fold(1.0, f64::min);
    let taken = |own: &Vec<usize>| there(own).into_iter().take((share * own.len() as f64).ceil() as usize);
    let mut kept: Vec<usize> = strata.iter().flat_map(taken).collect();
    kept.sort_unstable();
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn rows_that_one_stratum_lacks_are_left_out_of_the_others_too() {
        let strata = vec![Vec::from_iter(0..99), Vec::from_iter(100..119)];
        let kept = super::in_proportion(strata, |index| index % 2 == 1 || index >= 100);
        assert_eq!((kept.iter().filter(|&&index| index < 100).count(), kept.len()), (49, 59));
    }
}
