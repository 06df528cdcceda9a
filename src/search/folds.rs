//! Cross-validation by folds of whole blocks: a short refit without each fold predicts its rows.

use std::ops::Range;

use rand::SeedableRng;

use super::candidate::Candidate;
use crate::data::{Blocks, RESPONSE_REACH, Rows};
use crate::error::Result;
use crate::model::{Model, State};
use crate::options::Tuning;
use crate::posterior::{LooPrediction, held_out};
use crate::random::Stream;
use crate::sampler::warmup::schedule::Window;
use crate::stats::mean;

pub struct Folds<'a> {
    pub model: &'a Model,
    pub data: &'a Rows,
    pub blocks: &'a Blocks,
    pub tuning: &'a Tuning,
}

impl Folds<'_> {
    /// For each fold, the states of chains that go on from `starts` without it. The first half of the `iterations` are for
    /// them to forget it. `go_on` hears of each, and can shorten the refits.
    pub fn refits(
        &self,
        starts: &[State],
        iterations: usize,
        rng: &mut Stream,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<Vec<Vec<State>>> {
        let refit = |fold: usize| {
            let others = (0..self.data.y.len()).filter(|&row| self.blocks.fold(row) != fold);
            let data = self.data.select(&others.take(self.tuning.search.max_rows).collect::<Vec<_>>());
            let rng = Stream::from_rng(rng);
            let mut chains =
                Candidate::new(self.model.clone(), RESPONSE_REACH, data, starts.to_vec(), None, *self.tuning, rng)?;
            let mut states =
                chains.run(Window { iterations: iterations.max(1), inflated_tau: false, restart: false }, go_on)?;
            Ok(states.split_off(states.len() / 2))
        };
        (0..self.blocks.folds()).map(refit).collect()
    }

    /// Predicts each of the `rows` by the refit that lacks it. `capped` is as in leave-one-out.
    pub fn predict(&self, refits: &[Vec<State>], rows: Range<usize>, capped: bool) -> Result<Vec<LooPrediction>> {
        let mut all = Vec::with_capacity(rows.len());
        for (fold, states) in refits.iter().enumerate() {
            let own: Vec<usize> = rows.clone().filter(|&row| self.blocks.fold(row) == fold).collect();
            if !own.is_empty() {
                let predictions =
                    held_out(self.model, &self.data.select(&own), &states.iter().collect::<Vec<_>>(), capped)?;
                all.extend(own.into_iter().zip(predictions));
            }
        }
        all.sort_unstable_by_key(|&(row, _)| row);
        Ok(all.into_iter().map(|(_, prediction)| prediction).collect())
    }
}

/// Whether some rows' left-out log densities are better than the `others` by so many standard errors. If the rows' `blocks`
/// are given, those count as the independent units.
pub fn beats(densities: &[f64], others: &[f64], blocks: Option<&[u8]>, errors: f64) -> bool {
    let differences: Vec<f64> = densities.iter().zip(others).map(|(density, other)| density - other).collect();
    let gain = mean(&differences);
    let mut sums = std::collections::BTreeMap::new();
    for (row, difference) in differences.iter().enumerate() {
        *sums.entry(blocks.map_or(row, |blocks| blocks[row].into())).or_insert(0.0) += difference - gain;
    }
    let units = sums.len() as f64;
    let squares: f64 = sums.values().map(|sum| sum * sum).sum();
    gain > errors * (squares * units / (units - 1.0)).sqrt() / differences.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gain_in_one_block_of_four_is_clear_by_rows_and_not_by_blocks() {
        let blocks: Vec<u8> = (0..200).map(|row| row % 4).collect();
        let gains: Vec<f64> = blocks.iter().map(|&block| f64::from(u8::from(block == 0))).collect();
        assert!(beats(&gains, &[0.0; 200], None, 8.1) && !beats(&gains, &[0.0; 200], None, 8.2));
        assert!(beats(&gains, &[0.0; 200], Some(&blocks), 0.99) && !beats(&gains, &[0.0; 200], Some(&blocks), 1.01));
    }
}
