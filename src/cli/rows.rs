//! The rows on their way through a predictor: which are complete, which are unusual, and the columns of their results.

use dhgp::Prediction;

pub const COLUMNS: [&str; 7] = ["mean", "sd", "lower", "upper", "y_sd", "y_lower", "y_upper"];

pub fn cells(row: &Prediction) -> [f64; 7] {
    [row.mean, row.sd, row.lower, row.upper, row.y_sd, row.y_lower, row.y_upper]
}

/// The rows of a block that lack neither a response nor an exposure.
pub struct Complete {
    /// Whether each row is one of them.
    pub whole: Vec<bool>,
    pub values: Vec<f64>,
    pub given: Vec<f64>,
}

impl Complete {
    /// From rows of `d` values, of which the first are so many `inputs`, and what is `given` for each, if anything is.
    pub fn new(rows: &[f64], d: usize, inputs: usize, given: &[f64]) -> Self {
        let is_whole =
            |(row, values): (usize, &[f64])| !values[inputs..].iter().chain(given.get(row)).any(|value| value.is_nan());
        let whole: Vec<bool> = rows.chunks(d).enumerate().map(is_whole).collect();
        let kept = |values: &[f64], width: usize| {
            values.chunks(width).zip(&whole).filter(|(_, whole)| **whole).flat_map(|(row, _)| row).copied().collect()
        };
        Self { values: kept(rows, d), given: kept(given, 1), whole }
    }
}

/// The rows so far, and those that have a far input or one between two values.
#[derive(Default)]
pub struct Unusual {
    rows: usize,
    tallies: [Tally; 2],
}

#[derive(Default)]
struct Tally {
    count: usize,
    /// The first such row, and that input.
    first: Option<(usize, usize)>,
}

impl Unusual {
    /// The `predictions` are those of the `whole` rows.
    pub fn count(&mut self, whole: &[bool], predictions: &[Prediction]) {
        let places = (self.rows + 1..).zip(whole).filter(|(_, whole)| **whole);
        for ((row, _), prediction) in places.zip(predictions) {
            for (tally, input) in self.tallies.iter_mut().zip([prediction.far_input, prediction.between_input]) {
                tally.count += usize::from(input.is_some());
                tally.first = tally.first.or(input.map(|input| (row, input)));
            }
        }
        self.rows += whole.len();
    }

    pub fn warnings(&self, inputs: &[String]) -> impl Iterator<Item = String> {
        let causes = [
            ("far outside the training range", "Their predictions rest more on the prior than on the data"),
            (
                "between the only two training values",
                "The data say nothing of a curve there, so their intervals may be far too narrow",
            ),
        ];
        self.tallies.iter().zip(causes).filter_map(|(Tally { count, first }, (place, consequence))| {
            let (row, input) = (*first)?;
            Some(format!(
                "{count} of {} rows lie {place}, first row {row} in column {:?}. {consequence}",
                self.rows, inputs[input]
            ))
        })
    }
}
