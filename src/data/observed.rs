//! The responses as they are, for a likelihood that is not Gaussian.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

/// Each different response, with the sum of its rows' weights.
type Frequencies = Arc<[(f64, f64)]>;

/// The linear predictor η = offset + unit · f.
#[derive(Clone, Debug)]
pub struct Link {
    pub unit: f64,
    /// One for each row.
    pub offsets: Vec<f64>,
}

#[derive(Debug)]
pub struct Observed {
    /// On the model's scale, unless there is a link.
    pub y: Vec<f64>,
    pub weights: Option<Vec<f64>>,
    pub link: Option<Link>,
    /// By the number of first rows.
    frequencies: Mutex<HashMap<usize, Frequencies>>,
}

impl Observed {
    pub fn new(y: Vec<f64>, weights: Option<Vec<f64>>, link: Option<Link>) -> Self {
        Self { y, weights, link, frequencies: Mutex::default() }
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    pub fn unit(&self) -> f64 {
        self.link.as_ref().map_or(1.0, |link| link.unit)
    }

    pub fn predictor(&self, row: usize, f: f64) -> f64 {
        self.link.as_ref().map_or(f, |link| link.offsets[row] + link.unit * f)
    }

    /// Those of the first `rows`.
    pub fn frequencies(&self, rows: usize) -> Frequencies {
        let count = || {
            let mut all: Vec<(f64, f64)> = (0..rows).map(|row| (self.y[row], self.weight(row))).collect();
            all.sort_by(|a, b| a.0.total_cmp(&b.0));
            all.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|row| row.1).sum())).collect()
        };
        self.frequencies.lock().unwrap_or_else(PoisonError::into_inner).entry(rows).or_insert_with(count).clone()
    }

    /// The rows that `pick` takes from a column.
    pub(super) fn picked(&self, pick: impl Fn(&Vec<f64>) -> Vec<f64>) -> Self {
        let link = self.link.as_ref().map(|link| Link { unit: link.unit, offsets: pick(&link.offsets) });
        Self::new(pick(&self.y), self.weights.as_ref().map(&pick), link)
    }

    /// Makes them suit an f that is `factor` times as large.
    pub(super) fn rescale(&mut self, factor: f64) {
        match &mut self.link {
            Some(link) => link.unit /= factor,
            None => self.y.iter_mut().for_each(|y| *y *= factor),
        }
    }
}
