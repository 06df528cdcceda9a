//! The rows on their way through a predictor: which are complete, which are unusual, and the columns of their results.

use dhgp::{Error, Predictor};

pub const COLUMNS: [&str; 7] = ["mean", "sd", "lower", "upper", "y_sd", "y_lower", "y_upper"];

pub fn columns(mean_only: bool) -> &'static [&'static str] {
    if mean_only { &COLUMNS[..1] } else { &COLUMNS }
}

/// The cells of those columns in a block's complete rows, one row after another. It counts the `unusual` ones.
pub fn predicted(
    predictor: &Predictor,
    block: &Complete,
    mean_only: bool,
    unusual: &mut Unusual,
) -> Result<Vec<f64>, Error> {
    let Complete { whole, values, given } = block;
    if mean_only {
        let means = predictor.means(values, given)?;
        unusual.count(
            whole,
            values.chunks((values.len() / means.len().max(1)).max(1)).map(|row| predictor.unusual_inputs(row)),
        );
        return Ok(means);
    }
    let rows = predictor.predict_given(values, given)?;
    unusual.count(whole, rows.iter().map(|row| [row.far_input, row.between_input]));
    Ok(rows
        .iter()
        .flat_map(|row| [row.mean, row.sd, row.lower, row.upper, row.y_sd, row.y_lower, row.y_upper])
        .collect())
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
    /// The `inputs` are the unusual ones of each of the `whole` rows.
    fn count(&mut self, whole: &[bool], inputs: impl Iterator<Item = [Option<usize>; 2]>) {
        let places = (self.rows + 1..).zip(whole).filter(|(_, whole)| **whole);
        for ((row, _), inputs) in places.zip(inputs) {
            for (tally, input) in self.tallies.iter_mut().zip(inputs) {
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
