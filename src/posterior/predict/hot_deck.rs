//! Finds the donors of rows that lack an input: the training rows that are most like them.
//!
//! Rows are alike if they are near in the few inputs that are most correlated with the missing one.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

use crate::data::{Points, Scaling, spans};
use crate::linalg::add_scaled;
use crate::stats::{correlation, mean, variance};
use crate::store::Run;

/// A row's donors are one in `POOL_RATIO` of the training rows, within these bounds.
const POOL: [usize; 2] = [64, 256];
const POOL_RATIO: usize = 8;
/// The model's inputs that tell which rows are near: those that are most correlated with the missing one.
const PREDICTORS: usize = 8;
/// A variable of less importance gets one typical value.
const LEAST_IMPORTANCE: f64 = 1e-3;
/// With so many gaps among the training rows, the fit has learnt what a gap says of the mean.
const LEARNT_GAPS: usize = 20;

pub struct HotDeck {
    /// Training rows, in the user's units and on the leading member's scale.
    rows: Vec<Vec<f64>>,
    points: Points,
    spans: Vec<Range<usize>>,
    /// By variable: its importance, whether every member takes a gap in it, and what the rows say of it once it has been missing.
    importance: Vec<f64>,
    takes_gaps: Vec<bool>,
    /// By variable: whether it has intercepts. Each level is then one donor, however many rows it has, since a new level is like any other.
    by_levels: Vec<bool>,
    columns: Vec<OnceLock<Column>>,
}

struct Column {
    /// The training rows that have it, by increasing value.
    known: Vec<usize>,
    predictors: Vec<Predictor>,
}

/// One of the model's inputs that tell most about a variable.
struct Predictor {
    input: usize,
    centre: f64,
    /// Its correlation over its standard deviation.
    scale: f64,
    /// Its centred and scaled values in the known rows.
    values: Vec<f32>,
}

/// Some rows, listed one after another, that lack nothing which the members cannot take.
pub struct Filled<'a> {
    /// With typical values where the members need any.
    pub typical: Cow<'a, [f64]>,
    /// The same, with the middle donor's values in every gap that matters.
    pub central: Cow<'a, [f64]>,
    pub gaps: Vec<Gaps<'a>>,
}

/// A row's gaps that matter.
pub struct Gaps<'a> {
    pub row: usize,
    variables: Vec<usize>,
    /// In the order of their values of the most important one.
    donors: Vec<&'a [f64]>,
    /// Whether the typical row has the mean, and the donors give only the spread around it.
    pub has_mean: bool,
}

impl Gaps<'_> {
    pub fn donors(&self) -> usize {
        self.donors.len()
    }

    /// The variables and their values, of the donor at this `share` of their order.
    pub fn completion(&self, share: f64) -> impl Iterator<Item = (usize, f64)> {
        let donor = self.donors[((share * self.donors.len() as f64) as usize).min(self.donors.len() - 1)];
        self.variables.iter().map(|&j| (j, donor[j])).filter(|(_, value)| !value.is_nan())
    }
}

impl<'a> Filled<'a> {
    /// `x` lists rows in the user's units. The `deck` is made when a row first needs it.
    pub fn new(run: &Run, deck: &'a OnceLock<HotDeck>, x: &'a [f64]) -> Self {
        let mut filled = Self { typical: x.into(), central: x.into(), gaps: Vec::new() };
        let lacks_any = |scaling: &Scaling| {
            x.iter().zip(scaling.ignored().iter().cycle()).any(|(value, ignored)| value.is_nan() && !ignored)
        };
        if !x.iter().any(|value| value.is_nan())
            || !run.members.iter().any(|(_, member)| lacks_any(&member.record.scaling))
        {
            return filled;
        }
        let (deck, scaling) = (deck.get_or_init(|| HotDeck::new(run)), run.scaling());
        let (d, points) = (scaling.variables.len(), scaling.held(&scaling.points(x)));
        let rows = filled.typical.to_mut().par_chunks_mut(d).enumerate();
        filled.gaps = rows.filter_map(|(index, row)| deck.fill(row, &points, index)).collect();
        filled.central = filled.typical.clone();
        for gaps in &filled.gaps {
            gaps.completion(0.5).for_each(|(j, value)| filled.central.to_mut()[gaps.row * d + j] = value);
        }
        filled
    }
}

impl HotDeck {
    fn new(run: &Run) -> Self {
        let spans = spans(&run.scaling().variables);
        let mut importance = vec![0.0; spans.len()];
        run.members.iter().for_each(|(weight, member)| add_scaled(&mut importance, *weight, &member.mean_importance()));
        let takes_gaps =
            |j: usize| run.members.iter().all(|(_, member)| member.record.scaling.variables[j].imputed.is_some());
        Self {
            rows: run.leader().user_rows(),
            points: run.leader().some_rows(),
            importance,
            takes_gaps: (0..spans.len()).map(takes_gaps).collect(),
            by_levels: run
                .scaling()
                .variables
                .iter()
                .map(|own| !own.encoding.is_empty() && run.leader().record.linear.is_some())
                .collect(),
            columns: spans.iter().map(|_| OnceLock::new()).collect(),
            spans,
        }
    }

    fn known(&self, variable: usize) -> Vec<usize> {
        let mut known: Vec<usize> = (0..self.rows.len()).filter(|&row| !self.rows[row][variable].is_nan()).collect();
        known.sort_by(|&a, &b| self.rows[a][variable].total_cmp(&self.rows[b][variable]));
        known.dedup_by(|a, b| self.by_levels[variable] && self.rows[*a][variable] == self.rows[*b][variable]);
        known
    }

    fn column(&self, variable: usize) -> &Column {
        self.columns[variable].get_or_init(|| {
            let (known, span) = (self.known(variable), &self.spans[variable]);
            let column = |j: usize| Vec::from_iter(known.iter().map(|&row| self.points.at(row, j)));
            let own: Vec<_> = span.clone().map(column).collect();
            let strength = |j: usize| {
                let values = column(j);
                (own.iter().map(|own| correlation(own, &values).abs()).fold(0.0, f64::max), j)
            };
            let is_needed = known.len() > 1 && self.importance[variable] > LEAST_IMPORTANCE;
            let mut all: Vec<_> =
                (0..self.points.dim()).filter(|j| is_needed && !span.contains(j)).map(strength).collect();
            all.sort_by(|a, b| b.0.total_cmp(&a.0));
            let predictor = |&(strength, input): &(f64, usize)| {
                let values = column(input);
                let (centre, scale) = (mean(&values), strength / variance(&values).sqrt());
                Predictor {
                    input,
                    centre,
                    scale,
                    values: values.iter().map(|value| (scale * (value - centre)) as f32).collect(),
                }
            };
            let predictors =
                all.iter().take(PREDICTORS).filter(|(strength, _)| *strength > 0.0).map(predictor).collect();
            Column { known, predictors }
        })
    }

    /// The training rows that may fill the `gaps` of one of the `points`. The first gap matters most.
    fn donors(&self, points: &Points, point: usize, gaps: &[usize]) -> Vec<&[f64]> {
        let Column { known, predictors } = self.column(gaps[0]);
        let mut distances = vec![0.0f32; known.len()];
        for own in predictors.iter().filter(|own| !gaps.iter().any(|&gap| self.spans[gap].contains(&own.input))) {
            let at = (own.scale * (points.at(point, own.input) - own.centre)) as f32;
            distances.iter_mut().zip(&own.values).for_each(|(sum, value)| *sum += (value - at) * (value - at));
        }
        let size = (known.len() / POOL_RATIO).clamp(POOL[0], POOL[1]);
        // Rows that are as near as the last one all stay, or the least values would be favoured.
        let mut keys: Vec<u32> = distances.iter().map(|distance| distance.to_bits()).collect();
        let farthest = if size < keys.len() { *keys.select_nth_unstable(size).1 } else { u32::MAX };
        let near = known.iter().zip(distances).filter(|(_, distance)| distance.to_bits() <= farthest);
        near.map(|(&row, _)| &self.rows[row][..]).collect()
    }

    /// Gives a `row` typical values where the members need any. It has this `index` among the `points`.
    fn fill(&self, row: &mut [f64], points: &Points, index: usize) -> Option<Gaps<'_>> {
        let mut variables: Vec<usize> = (0..row.len()).filter(|&j| row[j].is_nan()).collect();
        variables.sort_by(|&a, &b| self.importance[b].total_cmp(&self.importance[a]));
        let important = variables.iter().take_while(|&&j| self.importance[j] > LEAST_IMPORTANCE).count();
        let donors = if important > 0 { self.donors(points, index, &variables) } else { Vec::new() };
        for &j in variables.iter().filter(|&&j| !self.takes_gaps[j]) {
            let known = &self.column(j).known;
            let usual = known.get(known.len() / 2).map_or(0.0, |&other| self.rows[other][j]);
            row[j] =
                donors.get(donors.len() / 2).map(|donor| donor[j]).filter(|value| !value.is_nan()).unwrap_or(usual);
        }
        variables.truncate(important);
        let is_learnt = |&j: &usize| self.takes_gaps[j] && self.rows.len() - self.column(j).known.len() >= LEARNT_GAPS;
        (!donors.is_empty()).then(|| Gaps { row: index, has_mean: variables.iter().all(is_learnt), variables, donors })
    }
}
