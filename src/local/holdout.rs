//! Predicts training rows as if neither the deep fit nor the neighbours had them.

use rayon::prelude::*;

use super::neighbours::{Coordinates, Index};
use super::residuals::Residuals;

/// Leaves out a row together with its exact copies.
pub struct Holdout {
    pub residuals: Residuals,
    /// For each of the last rows, when it is left out: the deep fit's error there, and the variance of f.
    pub left_out: Vec<(f64, f64)>,
}

/// A row to predict, and then its neighbours.
pub type Neighbourhood = Vec<usize>;

impl Holdout {
    /// The deep fit's error at a row that it has not seen, and the variance of f there.
    pub fn without(&self, row: usize) -> (f64, f64) {
        self.left_out[row + self.left_out.len() - self.residuals.means.len()]
    }

    /// Each of the `rows` with its `count` nearest among those that are not left out with it.
    pub fn neighbourhoods(
        &self,
        coordinates: &Coordinates,
        scales: &[f64],
        rows: &[usize],
        count: usize,
    ) -> Vec<Neighbourhood> {
        let index = Index::new(coordinates, scales);
        let search = |&row: &usize| -> Neighbourhood {
            let point = coordinates.row(row);
            let nearest = |count: usize| index.nearest(point, count + 1).into_iter().filter(|&other| other != row);
            let mut others: Vec<usize> = nearest(count).collect();
            let repeats: Vec<usize> = others.iter().copied().filter(|&other| coordinates.row(other) == point).collect();
            // Rows that repeat its response too are copies of it, which would pass for a response without noise.
            let means = &self.residuals.means;
            if (1..count).contains(&repeats.len()) && repeats.iter().all(|&other| means[other] == means[row]) {
                let rest: Vec<usize> =
                    nearest(count + repeats.len()).filter(|other| !repeats.contains(other)).collect();
                others = if rest.is_empty() { others } else { rest };
            }
            [row].into_iter().chain(others.into_iter().take(count)).collect()
        };
        rows.par_iter().map(search).collect()
    }

    pub fn residuals(&self, neighbourhood: &[usize]) -> Residuals {
        let mut part = self.residuals.select(neighbourhood.iter().copied());
        let (error, variance) = self.without(neighbourhood[0]);
        part.leave_out_first(error, variance);
        part
    }
}
