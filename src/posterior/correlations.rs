//! The inputs that stand in for each other, and those that all but equal the response, among the rows that a run keeps.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;

use super::Checks;
use crate::stats::{correlation, ranks, variance};
use crate::store::Run;

/// The least correlation of a stand-in, and of an input that gives the response away.
const STAND_IN: f64 = 0.9;
const LEAK: f64 = 0.995;
/// With fewer rows in common, or with fewer for each level, either may be chance.
const MIN_ROWS: usize = 20;
const MIN_LEVEL_ROWS: usize = 4;
/// Stand-ins are sought for so many of the most important inputs, of at least this importance.
const SOUGHT: usize = 30;
const LEAST_IMPORTANCE: f64 = 0.005;

/// An input that says nearly the same as another, so that the fit may have taken either for the other.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StandIn {
    /// Its name.
    pub name: String,
    /// The size of their rank correlation, or with a category of their correlation ratio.
    pub correlation: f64,
}

/// A variable's ranks, with NaN for a gap, or its levels.
struct Series {
    values: Vec<f64>,
    is_category: bool,
}

impl Series {
    fn new(values: Vec<f64>, is_category: bool) -> Self {
        let known: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
        let mut ranks = ranks(&known).into_iter();
        let rank = |value: f64| if value.is_nan() || is_category { value } else { ranks.next().unwrap_or(value) };
        Self { values: values.into_iter().map(rank).collect(), is_category }
    }

    /// From 0 to 1, or NaN if there is no telling.
    fn association(&self, other: &Self) -> f64 {
        let pairs = self.values.iter().zip(&other.values).filter(|(a, b)| !a.is_nan() && !b.is_nan());
        let (a, b): (Vec<f64>, Vec<f64>) = pairs.unzip();
        match (self.is_category, other.is_category) {
            _ if a.len() < MIN_ROWS => f64::NAN,
            (false, false) => correlation(&a, &b).abs(),
            (true, false) => explained(&a, &b, variance).sqrt(),
            (false, true) => explained(&b, &a, variance).sqrt(),
            (true, true) => explained(&a, &b, impurity).max(explained(&b, &a, impurity)).sqrt(),
        }
    }
}

fn grouped(levels: &[f64], values: &[f64]) -> Vec<Vec<f64>> {
    let mut groups = BTreeMap::<usize, Vec<f64>>::new();
    levels.iter().zip(values).for_each(|(&level, &value)| groups.entry(level as usize).or_default().push(value));
    groups.into_values().collect()
}

/// The chance that two of these levels differ.
fn impurity(levels: &[f64]) -> f64 {
    let same: usize = grouped(levels, levels).iter().map(|group| group.len() * (group.len() - 1)).sum();
    1.0 - same as f64 / (levels.len() * (levels.len() - 1)) as f64
}

/// The share of some values' `spread` that is gone within the `levels`.
fn explained(levels: &[f64], values: &[f64], spread: fn(&[f64]) -> f64) -> f64 {
    let groups = grouped(levels, values);
    let within: f64 =
        groups.iter().filter(|group| group.len() > 1).map(|group| (group.len() - 1) as f64 * spread(group)).sum();
    if values.len() < MIN_LEVEL_ROWS * groups.len() {
        f64::NAN
    } else {
        1.0 - within / (values.len() - groups.len()) as f64 / spread(values)
    }
}

pub struct Correlations {
    /// By variable, the closest first.
    pub stand_ins: Vec<Vec<StandIn>>,
    /// The variables that all but equal the response, each with its correlation.
    pub leaks: Vec<(usize, f64)>,
}

impl Correlations {
    pub fn of(run: &Run) -> Self {
        let member = run.leader();
        let Checks { checks, rows: checked } = run.checks();
        let variables = &member.record.scaling.variables;
        let rows = member.user_rows();
        let series = |j: usize| Series::new(rows.iter().map(|row| row[j]).collect(), variables[j].levels.len() > 2);
        let series: Vec<Series> = (0..variables.len()).into_par_iter().map(series).collect();
        let importance = member.mean_importance();
        let mut sought: Vec<usize> = (0..variables.len()).filter(|&j| importance[j] > LEAST_IMPORTANCE).collect();
        sought.sort_by(|&a, &b| importance[b].total_cmp(&importance[a]));
        sought.truncate(SOUGHT);
        let mut stand_ins = vec![Vec::new(); variables.len()];
        for (place, &j) in sought.iter().enumerate() {
            let others = (0..variables.len()).into_par_iter().filter(|k| !sought[..=place].contains(k));
            let close = others.map(|k| (k, series[j].association(&series[k]))).filter(|&(_, size)| size >= STAND_IN);
            for (k, correlation) in close.collect::<Vec<_>>() {
                for (own, other) in [(j, k), (k, j)] {
                    stand_ins[own].push(StandIn { name: variables[other].name.clone(), correlation });
                }
            }
        }
        stand_ins.iter_mut().for_each(|all| all.sort_by(|a, b| b.correlation.total_cmp(&a.correlation)));
        // With one input, a close relation is the very thing to be fitted.
        sought.retain(|&j| {
            variables.len() > 1 && !series[j].is_category
                || variables[j].levels.len() > 2 && member.record.event().is_some()
        });
        let response = Series::new(checks.iter().take(checked.len()).map(|check| check.observed).collect(), false);
        let column = |j: usize| Series::new(checked.iter().map(|row| row[j]).collect(), series[j].is_category);
        let leaks = sought
            .into_iter()
            .map(|j| (j, column(j).association(&response)))
            .filter(|&(_, size)| size >= LEAK)
            .collect();
        Self { stand_ins, leaks }
    }
}
