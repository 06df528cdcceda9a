//! Which way an input moves the prediction, in words: the shape of its partial dependence (Friedman, 2001).

use std::cmp::Reverse;

use super::Predictor;
use crate::data::ColumnMap;
use crate::error::Result;
use crate::stats::{distinct, mean, quantile, rms, sd};
use crate::text::{figure, shortened};

/// The training rows that an effect is averaged over.
const ROWS: usize = 32;
/// The quantiles that a number is set to, and the commonest levels that a category is.
const STEPS: usize = 13;
const MAX_LEVELS: usize = 16;
/// A move of less than this share of a curve's height is no turn.
const TURN: f64 = 0.15;
/// An input has no direction of its own if the mean curve is lower than this share of a single row's.
const OWN_SHARE: f64 = 0.5;
const MAX_NAME: usize = 24;

/// What the prediction does along an input, as in "rises from 1.20 to 3.40". `rows` are training rows in the user's units.
pub fn direction(predictor: &Predictor, rows: &[Vec<f64>], input: usize) -> Result<String> {
    let (run, mut seen) =
        (predictor.run(), Vec::from_iter(rows.iter().map(|row| row[input]).filter(|own| !own.is_nan())));
    let values = if !run.is_numeric(input) {
        let mut levels = distinct(&seen);
        levels.sort_by_cached_key(|level| Reverse(seen.iter().filter(|&own| own == level).count()));
        levels.into_iter().take(MAX_LEVELS).collect()
    } else if seen.is_empty() {
        Vec::new()
    } else {
        distinct(&Vec::from_iter((0..STEPS).map(|step| quantile(&mut seen, (step as f64 + 0.5) / STEPS as f64))))
    };
    let values = if values.len() < 2 { distinct(&seen).into_iter().take(STEPS).collect() } else { values };
    if values.len() < 2 {
        return Ok(String::new());
    }
    let set = |row: &Vec<f64>, value: f64| [&row[..input], &[value], &row[input + 1..]].concat();
    let x = rows.iter().take(ROWS).flat_map(|row| values.iter().flat_map(move |&value| set(row, value)));
    let means = predictor.means(&Vec::from_iter(x), &[])?;
    let curves = || means.chunks(values.len());
    let curve = Vec::from_iter((0..values.len()).map(|at| mean(&Vec::from_iter(curves().map(|own| own[at])))));
    let order = |a: &usize, b: &usize| curve[*a].total_cmp(&curve[*b]);
    let [low, high] = [(0..curve.len()).min_by(order), (0..curve.len()).max_by(order)].map(Option::unwrap_or_default);
    let [least, most] = [low, high].map(|at| figure(curve[at]));
    let place = |at: usize| match run.is_numeric(input) && !run.is_date(input) {
        true => figure(values[at]),
        false if run.is_date(input) => run.text(input, values[at].round()),
        false => shortened(&run.text(input, values[at]), MAX_NAME),
    };
    let name = &run.scaling().variables[input].name;
    let period = run.scaling().inputs.iter().filter(|map| map.name == *name).find_map(ColumnMap::period);
    Ok(match (period, &turns(&curve)[..]) {
        (Some(period), _) if run.is_date(input) => format!("has a cycle of {} days", figure(period)),
        (Some(period), _) => format!("has a cycle of period {}", figure(period)),
        _ if sd(&curve) <= OWN_SHARE * rms(&Vec::from_iter(curves().map(sd))) => {
            "rises or falls, depending on other inputs".into()
        }
        _ if !run.is_numeric(input) => format!("is {most} for {}, and {least} for {}", place(high), place(low)),
        (_, [true]) => format!("rises from {least} to {most}"),
        (_, [false]) => format!("falls from {most} to {least}"),
        (_, [true, false]) => format!("rises to {most} near {}, then falls", place(high)),
        (_, [false, true]) => format!("falls to {least} near {}, then rises", place(low)),
        _ => format!("goes up and down, between {least} and {most}"),
    })
}

/// Whether each stretch of a curve rises.
fn turns(curve: &[f64]) -> Vec<bool> {
    let extreme = |pick: fn(f64, f64) -> f64| curve.iter().copied().fold(curve[0], pick);
    let least_move = TURN * (extreme(f64::max) - extreme(f64::min));
    let (mut stretches, mut low, mut high) = (Vec::new(), curve[0], curve[0]);
    for &value in curve {
        (low, high) = (low.min(value), high.max(value));
        for (rises, moved) in [(true, value - low), (false, high - value)] {
            if moved > least_move && stretches.last() != Some(&rises) {
                stretches.push(rises);
                (low, high) = (value, value);
            }
        }
    }
    stretches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_wiggle_is_no_turn() {
        assert_eq!(turns(&[0.0, 0.5, 0.45, 1.0, 0.95]), [true]);
        assert_eq!(turns(&[1.0, 1.05, 0.2, 0.0, 0.1, 0.6]), [false, true]);
        assert_eq!(turns(&[0.0, 1.0, 0.0, 1.0]), [true, false, true]);
        assert!(turns(&[2.0; 3]).is_empty());
    }
}
