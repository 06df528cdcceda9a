//! The values that a plot gives an input.

use std::ops::Range;

use super::plot::Axis;
use crate::data::{ColumnMap, Scaling, Transform, spans};
use crate::posterior::Grid;
use crate::stats::quantile;
use crate::store::Run;

/// A cycle gets this many settings, up to `MAX_STEPS` in all.
const CYCLE_STEPS: f64 = 12.0;
const MAX_STEPS: usize = 1000;
/// The settings of an input along a side of the surface.
pub const SURFACE_STEPS: usize = 28;
const MAX_LEVELS: usize = 16;

/// The values that one input is given.
pub struct VariedInput {
    pub axis: Axis,
    /// Where the values lie on the axis.
    pub places: Vec<f64>,
    pub input: usize,
    pub values: Vec<f64>,
    /// Where the training rows lie.
    pub seen: Vec<f64>,
}

impl VariedInput {
    /// `rows` are in the user's units.
    pub fn new(run: &Run, rows: &[Vec<f64>], input: usize, steps: usize) -> Self {
        let scaling = run.scaling();
        let variable = &scaling.variables[input];
        let span = spans(&scaling.variables).swap_remove(input);
        let mut seen: Vec<f64> = rows.iter().map(|row| row[input]).filter(|value| !value.is_nan()).collect();
        if seen.is_empty() {
            seen.extend(variable.imputed);
        }
        let (axis, values, places);
        if variable.is_numeric() {
            // A few outliers should not squeeze the rest into a corner.
            let map = &scaling.inputs[span.start];
            let [low, high] = map.bulk.unwrap_or([f64::MIN, f64::MAX]);
            let inner = [0.005, 0.995].map(|share| quantile(&mut seen, share).clamp(low, high));
            let range = if inner[0] < inner[1] { inner } else { map.bulk.or(map.range).unwrap_or(inner) };
            axis = Axis { dates: variable.date, ..Axis::exactly(&variable.name, range) };
            values = along(scaling, &span, axis.range, steps);
            places = values.clone();
        } else {
            let mut names =
                if variable.boolean { ["false", "true"].map(String::from).into() } else { variable.levels.clone() };
            let mut levels: Vec<usize> = (0..names.len()).collect();
            if let [first, others @ ..] = &variable.pooled[..]
                && variable.has_indicators()
            {
                names[*first] = format!("{} rare levels", others.len() + 1);
                levels.retain(|level| !others.contains(level));
            }
            let count = levels.len();
            levels.sort_by_cached_key(|&level| {
                std::cmp::Reverse(seen.iter().filter(|&&value| value == level as f64).count())
            });
            levels.truncate(MAX_LEVELS);
            levels.sort_unstable_by(|a, b| b.cmp(a));
            let part = if levels.len() < count {
                format!(", {} of {} levels", levels.len(), names.len())
            } else {
                String::new()
            };
            axis = Axis::named(
                &(variable.name.clone() + &part),
                levels.iter().map(|&level| names[level].clone()).collect(),
            );
            (places, values) = levels.iter().enumerate().map(|(place, &level)| (place as f64, level as f64)).unzip();
        }
        Self { axis, places, input, values, seen }
    }

    /// The ends of the cell around a place.
    pub fn cell(&self, at: usize) -> [f64; 2] {
        let [low, high] = self.axis.range;
        let halfway = |other: Option<&f64>| Some(other? / 2.0 + self.places[at] / 2.0);
        [halfway(self.places[..at].last()).unwrap_or(low), halfway(self.places.get(at + 1)).unwrap_or(high)]
    }
}

pub fn evenly([low, high]: [f64; 2], steps: usize) -> Vec<f64> {
    (0..steps).map(|step| low + (high - low) * (step as f64 / (steps - 1) as f64)).collect()
}

/// At least so many values of the numeric input of `span`: even on the model's scale, and enough to show its cycles.
pub fn along(scaling: &Scaling, span: &Range<usize>, range: [f64; 2], steps: usize) -> Vec<f64> {
    let map = &scaling.inputs[span.start];
    let shortest = scaling.inputs[span.clone()].iter().filter_map(ColumnMap::period).fold(f64::INFINITY, f64::min);
    let needed = (CYCLE_STEPS * (range[1] - range[0]) / shortest) as usize;
    // A surface has too few steps for any cycle.
    let steps = if steps > SURFACE_STEPS { needed.clamp(steps, MAX_STEPS) } else { steps };
    match map.transform {
        Transform::Asinh { .. } => {
            evenly(range.map(|end| map.to_model(end)), steps).into_iter().map(|value| map.to_user(value)).collect()
        }
        _ => evenly(range, steps),
    }
}

/// Every combination of some inputs' values, on a model's scale. The last input changes fastest.
pub fn grid(scaling: &Scaling, varied: &[&VariedInput]) -> Grid {
    let mut grid = Grid { inputs: Vec::new(), settings: vec![Vec::new()] };
    for VariedInput { input, values, .. } in varied {
        let span = spans(&scaling.variables).swap_remove(*input);
        let extended = |before: &Vec<f64>, value: f64| {
            let own = scaling.variables[*input]
                .expand(value)
                .zip(span.clone())
                .map(|(value, j)| scaling.inputs[j].to_model(value));
            before.iter().copied().chain(own).collect()
        };
        grid.settings =
            grid.settings.iter().flat_map(|before| values.iter().map(|&value| extended(before, value))).collect();
        grid.inputs.extend(span);
    }
    grid
}
