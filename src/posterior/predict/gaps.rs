//! Predicts rows that lack an input, by hot-deck imputation: the training rows that are most like such a row each fill its gaps,
//! and the laws at those completions are mixed.

use std::f64::consts::GOLDEN_RATIO;
use std::sync::OnceLock;

use super::law::Law;
use crate::data::{Points, Scaling, spans};
use crate::stats::{correlation, mean, variance};
use crate::store::Member;

/// The completions of a row, and the nearest rows that they are spread over: at most so many, or one in `POOL_RATIO`.
const DONORS: usize = 64;
const MAX_POOL: usize = 256;
const POOL_RATIO: usize = 8;
/// The members of an ensemble share out the completions by their weights, down to this many each.
const MIN_DONORS: usize = 12;
/// The model's inputs that tell which rows are near: those that are most correlated with the missing one.
const PREDICTORS: usize = 8;
/// A variable of less importance gets one typical value.
const LEAST_IMPORTANCE: f64 = 1e-3;
/// With so many gaps among the training rows, the fit has learnt what a gap says of the mean.
const LEARNT_GAPS: usize = 20;
/// The values of f that each completion adds to the mixture.
const PARTS: usize = 8;

pub struct HotDeck {
    /// Training rows, in the user's units and on the model's scale.
    rows: Vec<Vec<f64>>,
    points: Points,
    importance: Vec<f64>,
    /// The completions of a row.
    donors: usize,
    /// By variable, once it has been missing.
    columns: Vec<OnceLock<Column>>,
}

/// What the training rows say of one variable.
struct Column {
    /// Those that have it, by increasing value.
    known: Vec<usize>,
    /// The model's inputs that tell most about it, each with its squared correlation over its variance.
    predictors: Vec<(usize, f64)>,
}

/// Rows that lack nothing which the model cannot take.
pub struct Completed {
    /// For each row of the user's: that row with typical values, and then its completions if it has any.
    pub x: Vec<f64>,
    pub rows: Vec<CompletedRow>,
}

pub struct CompletedRow {
    /// Its first index among the completed rows.
    pub first: usize,
    pub completions: usize,
    /// Whether the first of those has the mean, and the completions only the spread around it.
    pub has_mean: bool,
}

impl HotDeck {
    pub fn new(member: &Member, weight: f64) -> Self {
        let importance = member.mean_importance();
        Self {
            rows: member.user_rows(),
            points: member.some_rows(),
            columns: importance.iter().map(|_| OnceLock::new()).collect(),
            importance,
            donors: ((weight * DONORS as f64) as usize).max(MIN_DONORS),
        }
    }

    fn column(&self, scaling: &Scaling, variable: usize) -> &Column {
        self.columns[variable].get_or_init(|| {
            let mut known: Vec<usize> =
                (0..self.rows.len()).filter(|&row| !self.rows[row][variable].is_nan()).collect();
            known.sort_by(|&a, &b| self.rows[a][variable].total_cmp(&self.rows[b][variable]));
            let points = self.points.select(&known);
            let span = spans(&scaling.variables).swap_remove(variable);
            let own: Vec<_> = span.clone().map(|j| points.column(j)).collect();
            let predictor = |j: usize| {
                let values = points.column(j);
                let square = own.iter().map(|own| correlation(own, &values).powi(2)).fold(0.0, f64::max);
                (square > 0.0).then(|| (j, square, variance(&values)))
            };
            let mut all: Vec<_> =
                (0..points.dim()).filter(|j| known.len() > 1 && !span.contains(j)).filter_map(predictor).collect();
            all.sort_by(|a, b| b.1.total_cmp(&a.1));
            Column {
                known,
                predictors: all
                    .into_iter()
                    .take(PREDICTORS)
                    .map(|(j, square, variance)| (j, square / variance))
                    .collect(),
            }
        })
    }

    /// The training rows that fill the `gaps` of a row, of which the first matters most.
    fn donors(&self, scaling: &Scaling, row: &[f64], gaps: &[usize]) -> Vec<usize> {
        let Column { known, predictors } = self.column(scaling, gaps[0]);
        let point = scaling.held(&scaling.points(row));
        let spans = spans(&scaling.variables);
        let seen: Vec<_> = predictors.iter().filter(|(j, _)| !gaps.iter().any(|&gap| spans[gap].contains(j))).collect();
        let distance = |other: usize| {
            seen.iter().map(|&&(j, weight)| weight * (point.at(0, j) - self.points.at(other, j)).powi(2)).sum::<f64>()
        };
        let mut pool: Vec<(f64, usize)> = known.iter().map(|&other| distance(other)).zip(0..).collect();
        let size = (known.len() / POOL_RATIO).clamp(DONORS, MAX_POOL);
        if size < pool.len() {
            // Rows that are as near as the last one all stay, or the least values would be favoured.
            let farthest = pool.select_nth_unstable_by(size, |a, b| a.0.total_cmp(&b.0)).1.0;
            pool.retain(|other| other.0 <= farthest);
            pool.sort_unstable_by_key(|other| other.1);
        }
        let count = pool.len().min(self.donors);
        (0..count).map(|index| known[pool[(2 * index + 1) * pool.len() / (2 * count)].1]).collect()
    }

    /// `x` lists rows in the user's units.
    pub fn complete(&self, scaling: &Scaling, x: &[f64]) -> Completed {
        let variables = &scaling.variables;
        let d = variables.len();
        let mut completed = Completed { x: Vec::new(), rows: Vec::new() };
        for row in x.chunks(d) {
            let mut gaps: Vec<usize> = (0..d).filter(|&j| row[j].is_nan()).collect();
            gaps.sort_by(|&a, &b| self.importance[b].total_cmp(&self.importance[a]));
            let important = gaps.iter().take_while(|&&j| self.importance[j] > LEAST_IMPORTANCE).count();
            let is_learnt = |j: usize| self.rows.len() - self.column(scaling, j).known.len() >= LEARNT_GAPS;
            let donors = if important > 0 { self.donors(scaling, row, &gaps) } else { Vec::new() };
            let mut typical = row.to_vec();
            for &j in gaps.iter().filter(|&&j| variables[j].imputed.is_none()) {
                let known = &self.column(scaling, j).known;
                typical[j] = donors
                    .get(donors.len() / 2)
                    .or(known.get(known.len() / 2))
                    .map_or(0.0, |&other| self.rows[other][j]);
            }
            let has_mean = gaps[..important].iter().all(|&j| is_learnt(j));
            completed.rows.push(CompletedRow { first: completed.x.len() / d, completions: donors.len(), has_mean });
            completed.x.extend(&typical);
            for donor in donors {
                completed.x.extend(
                    (0..d).map(|j| if gaps[..important].contains(&j) { self.rows[donor][j] } else { typical[j] }),
                );
            }
        }
        completed
    }
}

impl CompletedRow {
    /// Takes the row's laws from those of all the completed rows, and gives its own.
    pub fn law<'a>(&self, laws: &mut impl Iterator<Item = Law<'a>>) -> Option<Law<'a>> {
        let typical = laws.next()?;
        if self.completions == 0 {
            return Some(typical);
        }
        let mut parts = Vec::new();
        for (index, law) in laws.take(self.completions).enumerate() {
            let all = law.parts();
            let stride = (all.len() / PARTS).max(1);
            let some: Vec<_> = (0..PARTS).map(|part| all[(part * stride + index % stride) % all.len()]).collect();
            // So few draws would add their Monte Carlo error to the mean.
            let error = mean(&some.iter().map(|part| part.0).collect::<Vec<_>>()) - law.moments()[0];
            parts.extend(some.into_iter().map(|(f, sd)| (f - error, sd)));
        }
        let (values, noise_sds): (Vec<f64>, Vec<f64>) = parts.into_iter().unzip();
        let shift = if self.has_mean { typical.moments()[0] - mean(&values) } else { 0.0 };
        let mut law = Law::Mixture { values, noise_sds: noise_sds.into(), gaussian: None };
        law.shift(shift);
        Some(law)
    }

    /// The same for joint draws, by row. Each draw takes one of the completions.
    pub fn draws(&self, all: &[Vec<f64>]) -> Vec<f64> {
        let own = &all[self.first..][..=self.completions];
        if self.completions == 0 {
            return own[0].clone();
        }
        let count = own[0].len();
        let shift = if self.has_mean { mean(&own[0]) - mean(&own[1..].concat()) } else { 0.0 };
        // The completions are sorted, and the draws of one chain should not get only the low ones.
        let completion =
            |draw: usize| (((draw as f64 + 0.5) * GOLDEN_RATIO).fract() * self.completions as f64) as usize;
        (0..count).map(|draw| own[1 + completion(draw)][draw] + shift).collect()
    }
}
