//! Each input's partners: the inputs that are correlated with it, so that they might take its role in a node.
//!
//! An input's partners take one pass over a sample of the rows, made when they are first asked for. Few inputs are ever
//! active, so no table of all the pairs is needed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use crate::data::{Points, TILE};
use crate::stats::{mean, ranks};

/// Correlations are taken over the first of the shuffled rows, this many at most. Their centred ranks fit an `i16`.
const MAX_ROWS: usize = 4096;
/// A partner explains at least half of an input's variance.
const MAX_UNEXPLAINED: f64 = 0.5;
/// The lists that have been made are forgotten once they hold this many partners in all.
const MAX_KEPT: usize = 1 << 22;

#[derive(Clone, Copy, Debug)]
pub struct Partner {
    pub input: usize,
    /// 1 − r², by Pearson's or Spearman's r, whichever is larger. A node can follow any monotone map of its input.
    pub unexplained: f64,
}

/// One input on the sample of the rows.
struct Column {
    mean: f64,
    sd: f64,
    /// Twice each rank's distance from the mean rank.
    ranks: Vec<i16>,
    rank_squares: f64,
}

fn rank_products(a: &[i16], b: &[i16]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| i64::from(i32::from(a) * i32::from(b))).sum::<i64>() as f64
}

impl Column {
    fn new(values: &[f64]) -> Self {
        let mean = mean(values);
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let centred = |rank: f64| (2.0 * rank - (values.len() + 1) as f64) as i16;
        let ranks: Vec<i16> = ranks(values).into_iter().map(centred).collect();
        Self { mean, sd: (squares / values.len() as f64).sqrt(), rank_squares: rank_products(&ranks, &ranks), ranks }
    }

    fn varies(&self) -> bool {
        self.rank_squares > 0.0 && self.sd.is_normal()
    }
}

/// The lists of partners that have been made, by input, and their total length.
#[derive(Default)]
struct Kept {
    lists: HashMap<usize, Arc<[Partner]>>,
    length: usize,
}

pub struct Partners<'a> {
    x: &'a Points,
    rows: usize,
    columns: Vec<Column>,
    kept: Mutex<Kept>,
}

impl<'a> Partners<'a> {
    pub fn new(x: &'a Points) -> Self {
        let rows = x.count().min(MAX_ROWS);
        let column = |input: usize| Column::new(&(0..rows).map(|row| x.at(row, input)).collect::<Vec<_>>());
        Self { x, rows, columns: (0..x.dim()).into_par_iter().map(column).collect(), kept: Mutex::default() }
    }

    /// An input's standard deviation.
    pub fn sd(&self, input: usize) -> f64 {
        self.columns[input].sd
    }

    /// An input's partners, in the inputs' order. A constant input has none, and is none.
    pub fn of(&self, input: usize) -> Arc<[Partner]> {
        let kept = || self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(list) = kept().lists.get(&input) {
            return list.clone();
        }
        let list: Arc<[Partner]> = self.find(input).into();
        let mut kept = kept();
        if kept.length > MAX_KEPT {
            *kept = Kept::default();
        }
        kept.length += list.len();
        kept.lists.insert(input, list.clone());
        list
    }

    fn find(&self, input: usize) -> Vec<Partner> {
        let own = &self.columns[input];
        if !own.varies() {
            return Vec::new();
        }
        let scores: Vec<f64> = (0..self.rows).map(|row| (self.x.at(row, input) - own.mean) / own.sd).collect();
        let mut products = vec![0.0; self.columns.len()];
        for (tile, scores) in scores.chunks(TILE).enumerate() {
            for ((sum, line), other) in products.iter_mut().zip(self.x.tile(tile)).zip(&self.columns) {
                *sum += scores.iter().zip(&line.0).map(|(score, value)| score * (value - other.mean)).sum::<f64>();
            }
        }
        let others = self.columns.iter().enumerate().filter(|&(index, other)| index != input && other.varies());
        let partners = others.map(|(index, other)| {
            let pearson = (products[index] / (self.rows as f64 * other.sd)).powi(2);
            let spearman = rank_products(&own.ranks, &other.ranks).powi(2) / (own.rank_squares * other.rank_squares);
            Partner { input: index, unexplained: (1.0 - pearson.max(spearman)).max(0.0) }
        });
        partners.filter(|partner| partner.unexplained <= MAX_UNEXPLAINED).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::correlation;
    use crate::testing::{rng, rows};

    #[test]
    fn copies_of_every_kind_are_partners_and_other_inputs_are_not() {
        let free = &rows(MAX_ROWS + 100, 3, &mut rng(0)).x;
        let x = Points::from_fn(free.count(), 9, |i, j| {
            let [a, b, c] = [0, 1, 2].map(|j| free.at(i, j));
            [a, 7.0 - 0.01 * a, (5.0 * a).exp(), a + 0.5 * b, b, 0.1, 0.1, c.signum(), c.signum() + 1e-9 * a][j]
        });
        let partners = Partners::new(&x);
        let inputs = |input: usize| partners.of(input).iter().map(|partner| partner.input).collect::<Vec<_>>();
        assert_eq!([0, 4, 5, 7].map(inputs), [vec![1, 2, 3], vec![], vec![], vec![8]]);
        let [rescaled, monotone, noisy] = [0, 1, 2].map(|place| partners.of(0)[place].unexplained);
        assert!(rescaled.max(monotone).max(partners.of(7)[0].unexplained) < 1e-12);
        let [a, b] = [0, 3].map(|input| x.column(input)[..MAX_ROWS].to_vec());
        let expected = 1.0 - correlation(&a, &b).max(correlation(&ranks(&a), &ranks(&b))).powi(2);
        assert!((noisy - expected).abs() < 1e-12 && (partners.sd(1) / partners.sd(0) - 0.01).abs() < 1e-12);
    }
}
