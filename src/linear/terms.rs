//! The columns of the linear part's design matrix. The serialised forms are part of the run's format.

use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::time::Time;
use crate::data::{ColumnMap, Points, Scaling, sources, spans};
use crate::stats::{mean, variance};

/// The coefficients of one block share a prior variance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Block {
    Slopes,
    Constant,
    /// Those of the category whose first indicator is this input.
    Levels(usize),
    Trend,
    /// The steps of a random walk in the level, and of one in the trend.
    Steps,
    Bends,
    /// The effects within the season of this index, their trends, and the steps of their random walks.
    Season(usize),
    SeasonTrends(usize),
    SeasonSteps(usize),
}

/// The columns at some points. The slopes come first.
pub struct Design {
    rows: usize,
    values: Vec<f64>,
    /// For each column: its block, and the input that it depends on.
    pub columns: Vec<(Block, usize)>,
}

impl Design {
    pub fn new(rows: usize) -> Self {
        Self { rows, values: Vec::new(), columns: Vec::new() }
    }

    pub fn push(&mut self, block: Block, input: usize, values: impl Iterator<Item = f64>) {
        self.values.extend(values);
        self.columns.push((block, input));
    }

    pub fn matrix(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.values, self.rows, self.columns.len())
    }

    pub fn column(&self, index: usize) -> &[f64] {
        &self.values[index * self.rows..][..self.rows]
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// The inputs that have a slope, in rising order, each with its mean and its standard deviation.
    pub slopes: Vec<(usize, f64, f64)>,
    /// Each indicator of a level, with the first of its category's, and its mean.
    indicators: Vec<(usize, usize, f64)>,
    pub time: Option<Time>,
}

impl Terms {
    /// Those of the training points `x`. Unless it `follows_time`, a time is a number like any other.
    pub fn new(scaling: &Scaling, x: &Points, follows_time: bool) -> Self {
        let spans = spans(&scaling.variables);
        let time = scaling.time().filter(|_| follows_time).and_then(|time| Time::new(scaling, time, x));
        let mut terms = Self { time, ..Self::default() };
        for (input, (index, _)) in sources(&scaling.variables).into_iter().enumerate() {
            let (variable, values) = (&scaling.variables[index], x.column(input));
            let (centre, sd) = (mean(&values), variance(&values).sqrt());
            let is_taken = !variable.encoding.is_empty() || terms.time.as_ref().is_some_and(|own| own.input == input);
            if variable.has_indicators() {
                terms.indicators.push((input, spans[index].start, centre));
            } else if sd > f64::EPSILON.sqrt() && !is_taken {
                terms.slopes.push((input, centre, sd));
            }
        }
        terms
    }

    /// Whether they read only so many `inputs`, as those of a damaged run may not.
    pub fn fit_into(&self, inputs: usize) -> bool {
        let all = self.slopes.iter().map(|own| own.0).chain(self.indicators.iter().map(|own| own.0));
        all.chain(self.time.as_ref().map(|time| time.input)).all(|input| input < inputs)
    }

    pub fn design(&self, maps: &[ColumnMap], points: &Points) -> Design {
        let mut design = Design::new(points.count());
        for &(input, centre, sd) in &self.slopes {
            design.push(Block::Slopes, input, points.column(input).into_iter().map(|x| (x - centre) / sd));
        }
        design.push(Block::Constant, 0, std::iter::repeat_n(1.0, points.count()));
        for &(input, first, centre) in &self.indicators {
            design.push(Block::Levels(first), input, points.column(input).into_iter().map(|x| (x - centre) / 2.0));
        }
        self.time.iter().for_each(|time| time.push_columns(&time.values(maps, points), &mut design));
        design
    }
}
