//! Joins the outputs of three or more classes, each of which tells one class from the rest.
//!
//! A softmax takes three features of each output's probability q: ln q and −ln(1 − q), as in beta calibration (Kull, Silva Filho and
//! Flach, 2017), and q itself.

use serde::Serialize;

use super::Predictor;
use crate::error::{Result, refuse};
use crate::linalg::dot;
use crate::store::{Classes, HeldOut};

/// The coefficients under which the probabilities are only scaled to add up to 1, and the precision of a Gaussian prior around them.
const PLAIN: [f64; 3] = [1.0, 0.0, 0.0];
const PRECISION: f64 = 0.25;
/// The sweeps of Newton steps over the coefficients, and the longest step.
const SWEEPS: usize = 60;
const MAX_STEP: f64 = 0.5;
/// An output's probability counts as no nearer than this to 0 or 1.
const TAIL: f64 = 1e-6;

/// How some rows' classes were predicted. It serialises to the output of `dhgp score --json`.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct ClassScore {
    /// The rows that were scored.
    pub rows: usize,
    /// The mean log probability of their classes. Higher is better.
    pub log_density: f64,
    /// The share of them whose class was the most probable.
    pub accuracy: f64,
}

impl ClassScore {
    /// From each row's weight, log probability, and whether it was right.
    pub(crate) fn of(rows: &[(f64, f64, bool)]) -> Self {
        let total: f64 = rows.iter().map(|row| row.0).sum();
        Self {
            rows: rows.len(),
            log_density: rows.iter().map(|row| row.0 / total * row.1).sum(),
            accuracy: rows.iter().filter(|row| row.2).map(|row| row.0).sum::<f64>() / total,
        }
    }
}

fn features(probability: f64) -> [f64; 3] {
    let q = probability.clamp(TAIL, 1.0 - TAIL);
    [q.ln(), -(-q).ln_1p(), q]
}

fn softmax(coefficients: &[f64; 3], features: &[[f64; 3]]) -> Vec<f64> {
    let scores: Vec<f64> = features.iter().map(|own| dot(coefficients, own)).collect();
    let top = scores.iter().copied().fold(f64::MIN, f64::max);
    let odds: Vec<f64> = scores.iter().map(|score| (score - top).exp()).collect();
    let total: f64 = odds.iter().sum();
    odds.into_iter().map(|own| own / total).collect()
}

/// A class's log probability, and whether no other is more probable.
fn judged(probabilities: &[f64], class: usize) -> (f64, bool) {
    let first_best = probabilities.iter().position(|own| probabilities.iter().all(|other| own >= other));
    (probabilities[class].ln(), first_best == Some(class))
}

impl Classes {
    /// Each class's probability, from the outputs' own. A class without an output keeps its share of the training rows. All are
    /// shrunk toward those shares by the weight of one row, so none is 0.
    fn joined(&self, of_outputs: &[f64]) -> Vec<f64> {
        let rows = self.counts.iter().sum::<usize>() as f64;
        let shares = softmax(&self.coefficients, &Vec::from_iter(of_outputs.iter().map(|&own| features(own))));
        let mut counts: Vec<f64> = self.counts.iter().map(|&count| count as f64).collect();
        let fitted: f64 = self.fitted.iter().map(|&class| counts[class]).sum();
        for (&class, share) in self.fitted.iter().zip(shares) {
            counts[class] = (rows * fitted * share + counts[class]) / (rows + 1.0);
        }
        counts.into_iter().map(|count| count / rows).collect()
    }

    /// Takes the most probable coefficients that are not negative, given some held-out rows and the outputs' probabilities at each.
    pub(crate) fn calibrate(&mut self, rows: &[(HeldOut, Vec<f64>)]) {
        let usual = rows.iter().map(|(row, _)| row.weight / rows.len() as f64).sum::<f64>();
        let case = |(row, own): &(HeldOut, Vec<f64>)| {
            let output = self.fitted.iter().position(|&class| class == row.y as usize)?;
            Some((row.weight / usual, output, Vec::from_iter(own.iter().map(|&own| features(own)))))
        };
        let cases: Vec<_> = rows.iter().filter_map(case).collect();
        self.coefficients = PLAIN;
        for k in (0..SWEEPS).flat_map(|_| 0..PLAIN.len()) {
            let (mut slope, mut curvature) = (PRECISION * (PLAIN[k] - self.coefficients[k]), PRECISION);
            for (weight, output, features) in &cases {
                let shares = softmax(&self.coefficients, features);
                let moment =
                    |power| shares.iter().zip(features).map(|(share, own)| share * own[k].powi(power)).sum::<f64>();
                slope += weight * (features[*output][k] - moment(1));
                curvature += weight * (moment(2) - moment(1).powi(2));
            }
            self.coefficients[k] = (self.coefficients[k] + (slope / curvature).clamp(-MAX_STEP, MAX_STEP)).max(0.0);
        }
        self.held_out = rows.iter().map(|(row, own)| (*row, judged(&self.joined(own), row.y as usize))).collect();
    }
}

impl Predictor<'_> {
    /// By row, the probability of each of the run's [classes](crate::Run::classes). `x` is as in [`predict`](Self::predict).
    pub fn probabilities(&self, x: &[f64]) -> Result<Vec<Vec<f64>>> {
        let Some(classes) = self.run().joined_classes() else {
            refuse!("the run's response is not one of three or more classes")
        };
        let own = self.outputs.iter().map(|output| output.means(x, &[])).collect::<Result<Vec<_>>>()?;
        Ok((0..own[0].len()).map(|row| classes.joined(&Vec::from_iter(own.iter().map(|own| own[row])))).collect())
    }

    /// Scores those against the rows' classes `y`, which are indices into the run's.
    pub fn score_classes(&self, x: &[f64], y: &[f64]) -> Result<ClassScore> {
        let all = self.probabilities(x)?;
        if all.is_empty() || all.len() != y.len() {
            refuse!("a score needs some rows with a class for each, not {} rows and {} classes", all.len(), y.len());
        }
        if let Some(row) = y.iter().position(|y| y.fract() != 0.0 || !(0.0..all[0].len() as f64).contains(y)) {
            refuse!("row {}, column {:?}: {} is not the index of a class", row + 1, self.run().target(), y[row]);
        }
        let rows = all.iter().zip(y).map(|(own, &y)| judged(own, y as usize));
        Ok(ClassScore::of(&Vec::from_iter(rows.map(|(log_density, is_right)| (1.0, log_density, is_right)))))
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::testing::rng;

    #[test]
    fn outputs_that_are_too_timid_are_sharpened_and_a_rare_class_keeps_its_share() {
        let rng = &mut rng(0);
        let mut row = |row: usize| {
            let odds = [(); 3].map(|()| (4.0 * rng.random::<f64>()).exp());
            let point = rng.random::<f64>() * odds.iter().sum::<f64>();
            let y = f64::from(point > odds[0]) + f64::from(point > odds[0] + odds[1]);
            (HeldOut { row, place: row, y, weight: 1.0, cluster: row }, odds.map(|own| own.sqrt() / 10.0).to_vec())
        };
        let mut classes = Classes { counts: vec![1333, 1333, 1333, 1], fitted: vec![0, 1, 2], ..Classes::default() };
        classes.calibrate(&Vec::from_iter((0..4000).map(&mut row)));
        let got = classes.joined(&[0.2, 0.4, 0.6]);
        // The truth is 1 : 4 : 9. A probability from 4,000 rows and three coefficients has a standard error of about 0.01.
        assert!(got.iter().zip([1.0, 4.0, 9.0]).all(|(got, odds)| (got - odds / 14.0).abs() < 0.04), "{got:?}");
        assert!(got[3] == 1.0 / 4000.0 && (got.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    }
}
