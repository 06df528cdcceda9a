//! Predicts training rows as if neither the deep fit nor the neighbours had them.

use std::ops::Range;

use rayon::prelude::*;

use super::neighbours::{Coordinates, Index};
use super::residuals::Residuals;

/// What is left out together with a row.
pub enum Holdout {
    /// Nothing but its exact copies.
    Rows {
        residuals: Residuals,
        /// For each of the last rows, when it is left out: the deep fit's error there, and the variance of f.
        left_out: Vec<(f64, f64)>,
    },
    /// Its whole fold.
    Folds {
        /// Each row's fold.
        folds: Vec<usize>,
        /// For each fold, those of a fit without it.
        residuals: Vec<Residuals>,
    },
}

/// A row to predict, and then its neighbours.
pub type Neighbourhood = Vec<usize>;

impl Holdout {
    /// The deep fit's error at a row that it has not seen.
    pub fn error(&self, row: usize) -> f64 {
        match self {
            Self::Rows { residuals, left_out } => left_out[row + left_out.len() - residuals.means.len()].0,
            Self::Folds { folds, residuals } => residuals[folds[row]].means[row],
        }
    }

    /// Each of the `rows` with its `count` nearest among those that are not left out with it, nor among the `unseen`.
    pub fn neighbourhoods(
        &self,
        coordinates: &Coordinates,
        scales: &[f64],
        rows: &[usize],
        unseen: &Range<usize>,
        count: usize,
    ) -> Vec<Neighbourhood> {
        let all = (0..coordinates.count()).filter(|row| !unseen.contains(row));
        let search = |index: &Index, row: usize| -> Neighbourhood {
            let point = coordinates.row(row);
            let nearest = |count: usize| index.nearest(point, count + 1).into_iter().filter(|&other| other != row);
            let mut others: Vec<usize> = nearest(count).collect();
            let repeats: Vec<usize> = others.iter().copied().filter(|&other| coordinates.row(other) == point).collect();
            // Rows that repeat its response too are copies of it, which would pass for a response without noise.
            let means = &self.without(row).means;
            if (1..count).contains(&repeats.len()) && repeats.iter().all(|&other| means[other] == means[row]) {
                let rest: Vec<usize> =
                    nearest(count + repeats.len()).filter(|other| !repeats.contains(other)).collect();
                others = if rest.is_empty() { others } else { rest };
            }
            [row].into_iter().chain(others.into_iter().take(count)).collect()
        };
        let Self::Folds { folds, residuals } = self else {
            let index = Index::new(coordinates, scales, all);
            return rows.par_iter().map(|&row| search(&index, row)).collect();
        };
        let mut found = vec![Vec::new(); rows.len()];
        for fold in 0..residuals.len() {
            let index = Index::new(coordinates, scales, all.clone().filter(|&row| folds[row] != fold));
            let own = (&mut found, rows).into_par_iter().filter(|&(_, &row)| folds[row] == fold);
            own.for_each(|(found, &row)| *found = search(&index, row));
        }
        found
    }

    /// The residuals of the fit that predicts a row.
    pub fn without(&self, row: usize) -> &Residuals {
        match self {
            Self::Rows { residuals, .. } => residuals,
            Self::Folds { folds, residuals } => &residuals[folds[row]],
        }
    }

    pub fn residuals(&self, neighbourhood: &[usize]) -> Residuals {
        let mut part = self.without(neighbourhood[0]).select(neighbourhood.iter().copied());
        if let Self::Rows { residuals, left_out } = self {
            let (error, variance) = left_out[neighbourhood[0] + left_out.len() - residuals.means.len()];
            part.leave_out_first(error, variance);
        }
        part
    }
}
