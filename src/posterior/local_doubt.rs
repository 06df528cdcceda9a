//! How far the local component's part in a total effect is in doubt.
//!
//! That part is measured once, on the mean of r. With g = ρf + r and Δ the change that a swap makes, the effect is
//! I = ½ E (Δg)² / T. A deviation e of r from its mean moves it by E (Δg Δe − I (g − ḡ)(e + e′)) / T to first order, which
//! is a weighted sum of e over the points. The sampling of the pairs adds to its variance, as it does for the deep fit.

use std::ops::Range;

use rand::RngExt;

use crate::data::{Points, Variable, spans};
use crate::density::Factored;
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::local::{Block, Process};
use crate::random::{Purpose, stream};
use crate::stats::{mean, normal_scores, variance};

/// The pairs of rows that one effect takes, as in a draw of the deep fit; or these share `ALL_PAIRS`, down to `MIN_PAIRS`.
const PAIRS: usize = Process::BLOCK_ROWS / 2;
const ALL_PAIRS: usize = 4096;
const MIN_PAIRS: usize = 64;
/// r adds less than this to an index that it leaves alone.
const LEAST: f64 = 5e-5;

pub struct LocalDoubt<'a> {
    pub process: &'a Process,
    /// The draws that give the mean of f.
    pub draws: &'a [Factored],
    /// The mean residuals of a block's rows.
    pub residuals: &'a dyn Fn(&Block) -> Vec<f64>,
    /// The rows that inputs are swapped between.
    pub rows: &'a Points,
    pub seed: u64,
}

impl LocalDoubt<'_> {
    /// The standard deviation of each variable's index. `added` is what r adds to those.
    pub fn of_variables(&self, variables: &[Variable], added: &[f64]) -> Result<Vec<f64>> {
        let count = added.iter().filter(|added| added.abs() > LEAST).count();
        let pairs = (ALL_PAIRS / count.max(1)).clamp(MIN_PAIRS, PAIRS);
        let of = |(span, added): (Range<usize>, &f64)| match added.abs() > LEAST {
            true => self.with_pairs(&span.collect::<Vec<_>>(), pairs),
            false => Ok(0.0),
        };
        spans(variables).into_iter().zip(added).map(of).collect()
    }

    /// That of the index of some of the model's inputs, which change together.
    pub fn of_inputs(&self, inputs: &[usize]) -> Result<f64> {
        self.with_pairs(inputs, PAIRS)
    }

    fn with_pairs(&self, inputs: &[usize], pairs: usize) -> Result<f64> {
        let Self { process, draws, rows, .. } = *self;
        let rng = &mut stream(self.seed, Purpose::Effects, 1);
        let picks: Vec<usize> = (0..2 * pairs).map(|_| rng.random_range(0..rows.count())).collect();
        // The second half of the points are the first, with the inputs swapped.
        let points = Points::from_fn(2 * pairs, rows.dim(), |i, j| {
            rows.at(picks[if inputs.contains(&j) { i } else { i % pairs }], j)
        });
        let block = process.block(&points)?;
        let residuals = (self.residuals)(&block);
        let mut f = vec![0.0; 2 * pairs];
        let weight = process.component.parameters.deep_weight / draws.len() as f64;
        draws.iter().for_each(|draw| add_scaled(&mut f, weight, &draw.compose(0, &points)));
        let g: Vec<f64> = block.means(&residuals).iter().zip(&f).map(|(r, f)| f + r).collect();

        let change = |values: &[f64], i: usize| values[i] - values[(i + pairs) % (2 * pairs)];
        let effect = |values: &[f64], i: usize| 0.5 * change(values, i).powi(2);
        let total = process.response_variance();
        let index = (0..pairs).map(|i| effect(&g, i)).sum::<f64>() / pairs as f64 / total;
        let centre = mean(&g);
        let weights: Vec<f64> =
            (0..2 * pairs).map(|i| (change(&g, i) - index * (g[i] - centre)) / pairs as f64).collect();
        let added: Vec<f64> = (0..pairs).map(|i| effect(&g, i) - effect(&f, i)).collect();
        Ok((block.variance_of_sum(&weights, &block.factors(&residuals)) + variance(&added) / pairs as f64).sqrt()
            / total)
    }
}

/// Spreads one index, given under each of some draws, by a standard deviation. Its mean stays, unless 0 stops it.
/// Each `key` gives another order.
pub fn spread<'a>(indices: impl ExactSizeIterator<Item = &'a mut f64>, sd: f64, key: usize) {
    let scores = normal_scores(indices.len(), &mut stream(0, Purpose::Effects, 2 + key));
    indices.zip(scores).for_each(|(index, score)| *index = (*index + sd * score).max(0.0));
}

/// The same for every variable's, which are given by draw.
pub fn spread_all(indices: &mut [Vec<f64>], sds: &[f64]) {
    for (j, &sd) in sds.iter().enumerate().filter(|(_, sd)| **sd > 0.0) {
        spread(indices.iter_mut().map(|draw| &mut draw[j]), sd, j);
    }
}
