//! How well a run predicts rows whose responses are known.

use rayon::prelude::*;
use serde::Serialize;

use super::Predictor;
use super::law::Law;
use crate::error::{Result, refuse};

/// Means over test rows, in the response's units. It serialises to the output of `dhgp score --json`.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The rows that were scored.
    pub rows: usize,
    /// The root mean square error of the predicted mean.
    pub rmse: f64,
    /// Its mean absolute error.
    pub mae: f64,
    /// The log density of the responses, under the whole predictive distribution. Higher is better.
    pub log_density: f64,
    /// The continuous ranked probability score. Lower is better.
    pub crps: f64,
    /// The share of the responses within their interval.
    pub coverage: f64,
    /// The probability that those intervals should hold.
    pub level: f64,
}

impl Predictor<'_> {
    /// Scores the [predictions](Self::predict) at `x` against the responses `y`.
    ///
    /// ```
    /// # let run = dhgp::Run::open("tests/fixtures/format-1/run")?;
    /// # let x = vec![0.0; run.inputs().len()];
    /// let predictor = dhgp::Predictor::new(&run, 0.95)?;
    /// let score = predictor.score(&x, &[predictor.predict(&x)?[0].mean])?;
    /// assert!(score.rmse < 1e-9 && score.coverage == 1.0);
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn score(&self, x: &[f64], y: &[f64]) -> Result<Score> {
        let scaling = &self.run().record.scaling;
        let response = &scaling.response;
        let blocks = self.blocks(x)?;
        let rows = x.len() / scaling.variables.len();
        if rows == 0 || rows != y.len() {
            refuse!("a score needs some rows with a response for each, not {rows} rows and {} responses", y.len());
        }
        if let Some(row) = y.iter().position(|y| !y.is_finite()) {
            refuse!("row {}, column {:?}: {} is not a finite number", row + 1, response.name, y[row]);
        }
        let figures = |(law, &y): (&Law, &f64)| {
            let y = response.to_model(y);
            let error = y - law.moments()[0];
            let [_, [lower, upper]] = law.intervals(self.level, self.all_draws);
            [error * error, error.abs(), law.log_density(y), law.crps(y), f64::from(u8::from(lower <= y && y <= upper))]
        };
        let mut sums = [0.0; 5];
        for (block, y) in blocks.zip(y.chunks(self.block_rows())) {
            for row in self.laws(block)?.par_iter().zip(y).map(figures).collect::<Vec<_>>() {
                sums = std::array::from_fn(|figure| sums[figure] + row[figure]);
            }
        }
        let [square, absolute, log_density, crps, coverage] = sums.map(|sum| sum / rows as f64);
        Ok(Score {
            rows,
            rmse: response.unit * square.sqrt(),
            mae: response.unit * absolute,
            log_density: log_density - response.unit.ln(),
            crps: response.unit * crps,
            coverage,
            level: self.level,
        })
    }
}
