//! The deep fit's residuals, and what they would be had it not seen a row.

use crate::linalg::{add_scaled, dot};
use crate::stats::mean;

/// Some rows' residuals y − f over some draws of f.
#[derive(Clone, Default)]
pub struct Residuals {
    pub means: Vec<f64>,
    /// The responses less their mean.
    pub centred: Vec<f64>,
    /// Row after row, each draw's residual less the mean, over the root of the number of draws.
    deviations: Vec<f64>,
    draws: usize,
}

impl Residuals {
    /// From f by draw and row.
    pub fn new(y: &[f64], f: &[Vec<f64>]) -> Self {
        let draws = f.len();
        let mut means = y.to_vec();
        f.iter().for_each(|draw| add_scaled(&mut means, -1.0 / draws as f64, draw));
        let deviation =
            |at: usize| (y[at / draws] - f[at % draws][at / draws] - means[at / draws]) / (draws as f64).sqrt();
        let centre = mean(y);
        let centred = y.iter().map(|y| y - centre).collect();
        Self { deviations: (0..y.len() * draws).map(deviation).collect(), means, centred, draws }
    }

    pub fn deviations(&self, row: usize) -> &[f64] {
        &self.deviations[row * self.draws..][..self.draws]
    }

    /// Those of some rows.
    pub fn select(&self, rows: impl Iterator<Item = usize>) -> Self {
        let mut part = Self { draws: self.draws, ..Self::default() };
        for row in rows {
            part.means.push(self.means[row]);
            part.centred.push(self.centred[row]);
            part.deviations.extend_from_slice(self.deviations(row));
        }
        part
    }

    /// Those of f when it is shrunk toward the response's mean, by this factor.
    pub fn shrunk(mut self, weight: f64) -> Self {
        self.means.iter_mut().zip(&self.centred).for_each(|(mean, y)| *mean += (1.0 - weight) * (y - *mean));
        self.deviations.iter_mut().for_each(|deviation| *deviation *= weight);
        self
    }

    /// The deviations of a linear combination of the rows.
    pub fn combined(&self, weights: &[f64]) -> Vec<f64> {
        let mut sum = vec![0.0; self.draws];
        weights.iter().enumerate().for_each(|(row, &weight)| add_scaled(&mut sum, weight, self.deviations(row)));
        sum
    }

    /// Leaves the first row out of the fit, which then misses it by `error`, and has the `wider` variance of f. The
    /// other rows follow by their regression on it over the draws, as they do exactly in a Gaussian posterior.
    pub fn leave_out_first(&mut self, error: f64, wider: f64) {
        let own = self.deviations(0).to_vec();
        let shift = error - self.means[0];
        let variance = dot(&own, &own).max(1e-100);
        let inflation = (wider / variance).max(1.0);
        for (mean, deviations) in self.means.iter_mut().zip(self.deviations.chunks_mut(self.draws)) {
            let slope = dot(deviations, &own) / variance;
            *mean += slope * shift;
            add_scaled(deviations, slope * (inflation.sqrt() - 1.0), &own);
        }
        self.means[0] = error;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    /// f is b·x with b ~ N(0, 1), and the noise has a variance of 1. Two draws give a Gaussian's moments exactly.
    #[test]
    fn leaving_a_row_out_gives_the_linear_models_posterior_without_it() {
        let x = [2.0, -1.0, 0.5];
        let y = [3.0, 0.2, 1.0];
        let fit = |first: usize| {
            let precision = 1.0 + dot(&x[first..], &x[first..]);
            let slopes =
                [1.0, -1.0].map(|sign| dot(&x[first..], &y[first..]) / precision + sign / f64::sqrt(precision));
            Residuals::new(&y, &slopes.map(|slope| x.map(|x| slope * x).to_vec()))
        };
        let expected = fit(1);
        let mut got = fit(0);
        got.leave_out_first(expected.means[0], dot(expected.deviations(0), expected.deviations(0)));
        assert_close("means", &got.means, &expected.means, 1e-12, 1.0);
        assert_close("deviations", &got.deviations, &expected.deviations, 1e-12, 1.0);
    }
}
