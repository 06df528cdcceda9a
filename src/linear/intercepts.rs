//! A random intercept for each of a category's many levels. The serialised form is part of the run's format.

use serde::{Deserialize, Serialize};

use super::{Noise, VARIANCES};

/// A training row gets its level's intercept from the rows in the other parts of so many.
const PARTS: usize = 10;
/// The updates of the variances, which take no pass over the rows.
const UPDATES: usize = 10;
/// The model's input is 1 at so many standard deviations, or where that keeps the largest intercept within this bound.
const UNIT_SDS: f64 = 3.0;
const LARGEST_INPUT: f64 = 1.3;

/// A category that the model sees by its levels' intercepts.
pub struct Category {
    pub variable: usize,
    pub input: usize,
    pub levels: usize,
    /// The rare level that a new one is read as, if there is one. It is predicted from the prior.
    pub new_level: Option<usize>,
    /// Each row's level.
    pub of_rows: Vec<u32>,
}

/// What a run keeps of them besides the variable's encoding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intercepts {
    pub input: usize,
    /// The intercept at which the input is 1.
    pub unit: f64,
    /// The levels' inputs in rising order, and the posterior variance of the intercept at each.
    pub inputs: Vec<f64>,
    pub variances: Vec<f64>,
}

impl Intercepts {
    /// The place among those of the level that has this input.
    pub fn level(&self, input: f64) -> usize {
        self.inputs.partition_point(|&own| own < input).min(self.inputs.len() - 1)
    }
}

/// Their posterior, given all the other terms.
pub struct Posterior<'a> {
    pub category: &'a Category,
    pub variance: f64,
    /// The noise's variance over that.
    ratio: f64,
    /// By level: its rows' weights, and their weighted residuals.
    sums: Vec<[f64; 2]>,
    pub freedom: f64,
}

impl<'a> Posterior<'a> {
    pub fn new(category: &'a Category, variance: f64) -> Self {
        Self { category, variance, ratio: 1.0, sums: vec![[0.0; 2]; category.levels], freedom: 0.0 }
    }

    fn mean(&self, [weight, sum]: [f64; 2]) -> f64 {
        sum / (weight + self.ratio)
    }

    /// The intercept of a row's level.
    pub fn at(&self, row: usize) -> f64 {
        self.mean(self.sums[self.category.of_rows[row] as usize])
    }

    /// Takes so much of its level's mean out of each of the first rows' `values` that least squares on the rest integrates the
    /// intercepts out (Fuller and Battese, 1973).
    pub fn demean(&self, values: &mut [f64], weights: &[f64]) {
        let (levels, mut sums) = (&self.category.of_rows, vec![[0.0; 2]; self.sums.len()]);
        for ((&level, value), weight) in levels.iter().zip(&*values).zip(weights) {
            let [weights, sum] = &mut sums[level as usize];
            (*weights, *sum) = (*weights + weight, *sum + weight * value);
        }
        for (value, &level) in values.iter_mut().zip(levels) {
            let [weight, sum] = sums[level as usize];
            *value -= sum / (weight + self.ratio + (self.ratio * (weight + self.ratio)).sqrt());
        }
    }

    /// Fits what the other terms leave, and keeps the `residuals` those of the whole fit. The others have `spent` degrees of freedom.
    pub fn fit(&mut self, residuals: &mut [f64], weights: &[f64], noise: &mut Noise, spent: f64) {
        residuals.iter_mut().enumerate().for_each(|(row, own)| *own += self.at(row));
        self.sums.fill([0.0; 2]);
        let mut total = 0.0;
        for ((&level, residual), weight) in self.category.of_rows.iter().zip(&*residuals).zip(weights) {
            let [weights, sum] = &mut self.sums[level as usize];
            (*weights, *sum, total) =
                (*weights + weight, *sum + weight * residual, total + weight * residual * residual);
        }
        for _ in 0..UPDATES {
            self.ratio = noise.variance / self.variance;
            let (mut squares, mut freedom, mut left) = (0.0, 0.0, total);
            for &own @ [weight, sum] in &self.sums {
                let mean = self.mean(own);
                squares += mean * mean;
                freedom += weight / (weight + self.ratio);
                left += mean * (weight * mean - 2.0 * sum);
            }
            self.variance = (squares / f64::max(freedom, 1e-9)).clamp(VARIANCES[0], VARIANCES[1]);
            self.freedom = freedom;
            noise.update(left, residuals.len() as f64 - freedom - spent);
        }
        self.ratio = noise.variance / self.variance;
        residuals.iter_mut().enumerate().for_each(|(row, own)| *own -= self.at(row));
    }

    /// Each row's intercept and its variance, from rows of other parts alone, so that it does not give the row's response away.
    pub fn cross_fitted(&self, residuals: &[f64], weights: &[f64]) -> Vec<[f64; 2]> {
        let (levels, mut all) = (&self.category.of_rows, vec![[0.0; 2]; residuals.len()]);
        for part in 0..PARTS {
            let (rows, mut sums) = ((part..levels.len()).step_by(PARTS), self.sums.clone());
            for row in rows.clone() {
                let [weight, sum] = &mut sums[levels[row] as usize];
                *weight = (*weight - weights[row]).max(0.0);
                *sum -= weights[row] * (residuals[row] + self.at(row));
            }
            rows.for_each(|row| all[row] = self.moments(sums[levels[row] as usize]));
        }
        all
    }

    fn moments(&self, sums: [f64; 2]) -> [f64; 2] {
        [self.mean(sums), self.variance * self.ratio / (sums[0] + self.ratio)]
    }

    /// What a run keeps, and each level's input.
    pub fn kept(&self) -> (Intercepts, Vec<f64>) {
        let mut all: Vec<[f64; 2]> = self.sums.iter().map(|&sums| self.moments(sums)).collect();
        self.category.new_level.into_iter().for_each(|level| all[level] = self.moments([0.0; 2]));
        let unit = all.iter().fold(UNIT_SDS * self.variance.sqrt(), |unit, own| unit.max(own[0].abs() / LARGEST_INPUT));
        let encoding = all.iter().map(|own| own[0] / unit).collect();
        all.sort_by(|a, b| a[0].total_cmp(&b[0]).then(b[1].total_cmp(&a[1])));
        all.dedup_by_key(|own| own[0]);
        let (inputs, variances) = all.iter().map(|own| (own[0] / unit, own[1])).unzip();
        (Intercepts { input: self.category.input, unit, inputs, variances }, encoding)
    }
}
