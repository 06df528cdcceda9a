//! The figures of leave-one-out cross-validation.

use super::{LooPrediction, discounted_share};
use crate::stats::{mean, variance};
use crate::store::Validation;

impl Validation {
    /// The root mean of the Nyström variance that the discount leaves.
    pub(crate) fn open_sd(&self) -> f64 {
        self.left_over_sd * (1.0 - self.discounted * (self.jitter_sd / self.left_over_sd).powi(2).min(1.0)).sqrt()
    }

    /// The figures of left-out `rows` and their responses `y`, both on the model's scale, whose `unit` is given. `places` are their
    /// indices in the table.
    pub(crate) fn new(rows: &[LooPrediction], y: &[f64], unit: f64, places: &[usize]) -> Self {
        let n = rows.len() as f64;
        let average = |value: &dyn Fn(&LooPrediction) -> f64| rows.iter().map(value).sum::<f64>() / n;
        let centre = mean(y);
        let score = |row: &LooPrediction| row.error / row.sd;
        // A constant, too, is fitted without the row.
        let constant: Vec<f64> = y.iter().map(|y| ((y - centre) * n / (n - 1.0)).powi(2)).collect();
        let gains: Vec<f64> = rows.iter().zip(&constant).map(|(row, square)| square - row.error.powi(2)).collect();
        // Rows that are all alike show no skill.
        let spread = if y.iter().all(|&value| value == y[0]) { f64::INFINITY } else { mean(&constant) };
        let middle = average(&score);
        let moment = |power: i32| average(&|row| (score(row) - middle).powi(power));
        let sd = moment(2).sqrt().max(1e-30);
        let worst =
            (0..rows.len()).max_by(|&a, &b| score(&rows[a]).abs().total_cmp(&score(&rows[b]).abs())).unwrap_or(0);
        Self {
            rows: rows.len(),
            rmse: unit * average(&|row| row.error.powi(2)).sqrt(),
            r2: mean(&gains) / spread,
            r2_error: (variance(&gains) / n).sqrt() / spread,
            coverage: average(&|row| f64::from(u8::from((0.025..=0.975).contains(&row.pit)))),
            log_density: average(&|row| row.log_density) - unit.ln(),
            unreliable: average(&|row| f64::from(u8::from(!row.reliable))),
            skewness: moment(3) / sd.powi(3),
            excess_kurtosis: moment(4) / sd.powi(4) - 3.0,
            worst_row: places[worst] + 1,
            worst_score: score(&rows[worst]),
            left_over_sd: unit * average(&|row| row.nystrom).sqrt(),
            jitter_sd: unit * average(&|row| row.jitter).sqrt(),
            discounted: discounted_share(rows),
            response_sd: unit * variance(y).sqrt(),
        }
    }
}
