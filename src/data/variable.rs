//! A table's input column, and the numbers that the model sees of it.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    /// A category's levels, sorted. Its value in a row is an index into these.
    pub levels: Vec<String>,
    /// The column held words for true and false, which count as 1 and 0.
    pub boolean: bool,
    /// The cycles that a fit found along a number. Each gives the model a sine and a cosine after the number itself.
    pub cycles: usize,
}

impl Variable {
    pub fn numeric(name: &str) -> Self {
        Self { name: name.to_owned(), levels: Vec::new(), boolean: false, cycles: 0 }
    }

    pub fn is_numeric(&self) -> bool {
        self.levels.is_empty() && !self.boolean
    }

    /// A category of more than two levels has an indicator for each, so that all of them are equally far apart.
    pub fn width(&self) -> usize {
        if self.levels.len() > 2 { self.levels.len() } else { self.cycles.saturating_mul(2).saturating_add(1) }
    }

    pub fn expand(&self, value: f64) -> impl Iterator<Item = f64> {
        let indicators = self.levels.len() > 2;
        (0..self.width()).map(move |level| if indicators { f64::from(u8::from(value == level as f64)) } else { value })
    }

    pub fn admits(&self, value: f64) -> bool {
        value.is_finite() && (self.levels.is_empty() || (0..self.levels.len()).any(|level| level as f64 == value))
    }
}

/// Where each variable lies among the model's inputs.
pub fn spans(variables: &[Variable]) -> Vec<Range<usize>> {
    let span = |end: &mut usize, variable: &Variable| Some(std::mem::replace(end, *end + variable.width())..*end);
    variables.iter().scan(0, span).collect()
}
