//! A table's input column, and the numbers that the model sees of it.

use std::ops::Range;

use super::{DateOrder, Schema};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variable {
    pub name: String,
    /// A category's levels, sorted. Its value in a row is an index into these.
    pub levels: Vec<String>,
    /// The column held words for true and false, which count as 1 and 0.
    pub boolean: bool,
    /// The column held dates or times, which count as days since 1970.
    pub date: bool,
    /// The order of their day and month, if that mattered.
    pub date_order: Option<DateOrder>,
    /// What stands in for a missing number or truth, if a training row lacks it. The model also gets an indicator of that.
    pub imputed: Option<f64>,
    /// The cycles that a fit found along a number. Each gives the model a sine and a cosine after the number and its indicator.
    pub cycles: usize,
    /// The rare levels, in increasing order. They share the last indicator, if there are indicators. A new level is read as the first.
    pub pooled: Vec<usize>,
    /// If the category has many levels, the number that the model sees of each: its random intercept, or in format 2 its mean response.
    pub encoding: Vec<f64>,
    /// A number that only names the rows. The model ignores it.
    pub identifier: bool,
    /// Whether the user has named it as the time.
    pub time: bool,
}

impl Variable {
    /// The level of the rows that lack one.
    pub const MISSING: &str = "(missing)";

    pub fn numeric(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn is_numeric(&self) -> bool {
        self.levels.is_empty() && !self.boolean
    }

    /// A category of more than two levels has an indicator for each, so that all of them are equally far apart.
    pub fn has_indicators(&self) -> bool {
        self.levels.len() > 2 && self.encoding.is_empty()
    }

    pub fn width(&self) -> usize {
        if self.has_indicators() {
            self.levels.len().saturating_sub(self.pooled.len().saturating_sub(1))
        } else {
            self.cycles.saturating_mul(2).saturating_add(1 + usize::from(self.imputed.is_some()))
        }
    }

    /// Whether this one of its inputs says that the value is missing.
    pub fn marks_gaps(&self, input: usize) -> bool {
        input == 1 && self.imputed.is_some()
    }

    /// The indicator of a level.
    pub fn indicator(&self, level: usize) -> usize {
        self.pooled.binary_search(&level).map_or_else(|before| level - before, |_| self.width() - 1)
    }

    /// One of the model's inputs at a value, before its map.
    pub fn input(&self, value: f64, input: usize) -> f64 {
        match self.imputed {
            _ if self.has_indicators() => f64::from(u8::from(self.indicator(value as usize) == input)),
            _ if self.marks_gaps(input) => f64::from(u8::from(value.is_nan())),
            Some(imputed) if value.is_nan() => imputed,
            _ => self.encoding.get(value as usize).copied().unwrap_or(value),
        }
    }

    pub fn expand(&self, value: f64) -> impl Iterator<Item = f64> {
        (0..self.width()).map(move |input| self.input(value, input))
    }

    /// The first level of each number in its encoding, by rising number.
    pub fn encoded_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.encoding.len()).collect();
        order.sort_by(|&a, &b| self.encoding[a].total_cmp(&self.encoding[b]));
        order.dedup_by_key(|level| self.encoding[*level]);
        order
    }

    /// The reverse of `expand`, given that `order`. A category takes the first of its nearest levels.
    pub fn value(&self, order: &[usize], inputs: impl Fn(usize) -> f64) -> f64 {
        let distance = |level: usize| -inputs(self.indicator(level));
        match self.imputed {
            _ if self.has_indicators() => {
                (0..self.levels.len()).min_by(|&a, &b| distance(a).total_cmp(&distance(b))).unwrap_or(0) as f64
            }
            _ if !order.is_empty() => {
                let (input, next) = (inputs(0), order.partition_point(|&level| self.encoding[level] < inputs(0)));
                let [below, above] = [order[next.saturating_sub(1)], order[next.min(order.len() - 1)]];
                (if input - self.encoding[below] < self.encoding[above] - input { below } else { above }) as f64
            }
            Some(_) if inputs(1) > 0.5 => f64::NAN,
            _ if self.is_numeric() => inputs(0),
            _ => inputs(0).round(),
        }
    }

    /// NaN stands for a value that is not known.
    pub fn admits(&self, value: f64) -> bool {
        let is_level = value.fract() == 0.0 && (0.0..self.levels.len() as f64).contains(&value);
        value.is_nan() || is_level || value.is_finite() && self.levels.is_empty()
    }

    /// Whether its parts agree, as those of a damaged run may not.
    pub fn is_whole(&self) -> bool {
        let levels = self.levels.len();
        [0, levels].contains(&self.encoding.len())
            && self.pooled.is_sorted_by(|a, b| a < b)
            && self.pooled.iter().all(|&level| level < levels)
    }
}

/// The variable along which later rows will be predicted: the one that was named, or else the only one of dates.
pub fn time_among(variables: &[Variable], schema: Option<&Schema>) -> Option<usize> {
    let is_of_day = |name: &String| schema.and_then(|schema| schema.dates.get(name)).is_some_and(|dates| dates.of_day);
    let dates: Vec<usize> =
        (0..variables.len()).filter(|&j| variables[j].date && !is_of_day(&variables[j].name)).collect();
    variables.iter().position(|own| own.time).or(dates.first().copied().filter(|_| dates.len() == 1))
}

/// Where each variable lies among the model's inputs.
pub fn spans(variables: &[Variable]) -> Vec<Range<usize>> {
    let span = |end: &mut usize, variable: &Variable| Some(std::mem::replace(end, *end + variable.width())..*end);
    variables.iter().scan(0, span).collect()
}

/// For each of the model's inputs, its variable and which of that one's inputs it is.
pub fn sources(variables: &[Variable]) -> Vec<(usize, usize)> {
    let inputs = |(j, variable): (usize, &Variable)| (0..variable.width()).map(move |input| (j, input));
    variables.iter().enumerate().flat_map(inputs).collect()
}
