//! How well a run predicts rows whose responses are known.

use serde::Serialize;

use super::{Predictor, Wanted};
use crate::data::Event;
use crate::error::{Result, refuse};
use crate::posterior::loo::auc;
use crate::stats::{mean, rms, saturated};
use crate::store::Forecast;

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
    /// For a response of two levels that both occur, the area under the ROC curve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auc: Option<f64>,
    /// The rows whose response the likelihood rules out, such as a negative count. They count in all but the log density.
    pub ruled_out: usize,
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
        self.score_given(x, &[], y)
    }

    /// The same, with what [`predict_given`](Self::predict_given) takes.
    pub fn score_given(&self, x: &[f64], given: &[f64], y: &[f64]) -> Result<Score> {
        let scaling = self.run().scaling();
        let rows = x.len() / scaling.variables.len();
        if rows == 0 || rows != y.len() {
            refuse!("a score needs some rows with a response for each, not {rows} rows and {} responses", y.len());
        }
        let y: Vec<f64> = y.iter().enumerate().map(|(row, &y)| self.response(row, y)).collect::<Result<_>>()?;
        let all = self.map_laws(x, given, Wanted::All, |row, law| {
            let y = y[row];
            let [lower, upper] = law.y_interval(self.level, self.leader().all_draws);
            let log_density = if law.rules_out(y) { 0.0 } else { law.log_density(y) };
            [law.moments[0], log_density, law.crps(y), (lower <= y && y <= upper).into(), law.rules_out(y).into()]
        })?;
        let average = |figure: usize| saturated(all.iter().map(|row| row[figure] / rows as f64).sum());
        let ruled_out = all.iter().filter(|row| row[4] > 0.0).count();
        let means: Vec<f64> = all.iter().map(|row| row[0]).collect();
        let errors: Vec<f64> = y.iter().zip(&means).map(|(y, mean)| saturated((y - mean).abs())).collect();
        let event = scaling.response_model.event;
        Ok(Score {
            rows,
            rmse: rms(&errors),
            mae: mean(&errors),
            log_density: average(1) * (rows as f64 / (rows - ruled_out) as f64),
            ruled_out,
            crps: average(2),
            coverage: all.iter().map(|row| row[3]).sum::<f64>() / rows as f64,
            level: self.level,
            auc: event.and_then(|event| auc(&means, &y.iter().map(|&y| y == event.predicted[1]).collect::<Vec<_>>())),
        })
    }

    /// How the run predicts held-out rows. If the response `has_counts`, any continuous noise is rounded to those.
    pub(crate) fn forecasts(&self, x: &[f64], given: &[f64], y: &[f64], has_counts: bool) -> Result<Vec<Forecast>> {
        let y: Vec<f64> = y.iter().enumerate().map(|(row, &y)| self.response(row, y)).collect::<Result<_>>()?;
        self.map_laws(x, given, Wanted::All, |row, law| law.rounded(has_counts).forecast(y[row]))
    }

    /// What a row's response counts as.
    fn response(&self, row: usize, y: f64) -> Result<f64> {
        let scaling = self.run().scaling();
        let fault = match scaling.response_model.event {
            _ if !y.is_finite() => "is not a finite number".to_owned(),
            Some(Event { codes, predicted }) if codes != predicted => match codes.iter().position(|&code| code == y) {
                Some(level) => return Ok(predicted[level]),
                None => format!("is neither of the training rows' two levels, {} and {}", codes[0], codes[1]),
            },
            _ => return Ok(y),
        };
        refuse!("row {}, column {:?}: {y} {fault}", row + 1, scaling.response.name)
    }
}
