//! Training data on the model's scale.

use super::{Observed, Points};

#[derive(Debug)]
pub struct Rows {
    pub x: Points,
    /// The responses, or the Gaussian pseudo-observations that stand in for the `observed` ones.
    pub y: Vec<f64>,
    /// What each row's squared residual is multiplied by in the passes' sums, if not by 1. Each is above 0.
    pub weights: Option<Vec<f64>>,
    pub observed: Option<Observed>,
}

impl Rows {
    pub fn new(x: Points, y: Vec<f64>) -> Self {
        Self { x, y, weights: None, observed: None }
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// The responses themselves, not their pseudo-observations.
    pub fn responses(&self) -> &[f64] {
        self.observed.as_ref().map_or(&self.y, |observed| &observed.y)
    }

    /// Likewise their own weights.
    pub fn response_weights(&self) -> Option<&[f64]> {
        self.observed.as_ref().map_or(&self.weights, |observed| &observed.weights).as_deref()
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        self.picked(self.x.select(rows), |values| rows.iter().map(|&row| values[row]).collect())
    }

    /// The first rows, for an f that is `factor` times as large.
    pub fn prefix(&self, count: usize, factor: f64) -> Self {
        let mut rows = self.picked(self.x.prefix(count), |values| values[..count].to_vec());
        rows.rescale(factor);
        rows
    }

    /// Makes them suit an f that is `factor` times as large.
    pub fn rescale(&mut self, factor: f64) {
        self.y.iter_mut().for_each(|y| *y *= factor);
        self.observed.iter_mut().for_each(|observed| observed.rescale(factor));
    }

    fn picked(&self, x: Points, pick: impl Fn(&Vec<f64>) -> Vec<f64>) -> Self {
        let observed = self.observed.as_ref().map(|observed| observed.picked(&pick));
        Self { x, y: pick(&self.y), weights: self.weights.as_ref().map(&pick), observed }
    }
}
