//! The rows that `--validate-by` leaves out together.

use crate::error::{Result, refuse};

/// The column's sorted values are cut into about this many equally full blocks, which are dealt out to the folds in turn.
const BLOCKS: usize = 20;
const FOLDS: usize = 5;
/// The least share of the rows that a fit without any one fold has.
const MIN_LEFT: f64 = 0.1;

#[derive(Clone, Debug)]
pub struct Blocks {
    /// The column's name.
    pub name: String,
    /// Each row's block.
    pub of_rows: Vec<u8>,
}

impl Blocks {
    /// From each row's value. Equal values share a block.
    pub fn new(name: &str, values: &[f64]) -> Result<Self> {
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
        let mut of_rows = vec![0; values.len()];
        let mut block = 0;
        let mut before = 0;
        for equal in order.chunk_by(|&a, &b| values[a] == values[b]) {
            equal.iter().for_each(|&row| of_rows[row] = block);
            let passed = |rows: usize| rows * BLOCKS / values.len();
            block += u8::from(passed(before + equal.len()) > passed(before));
            before += equal.len();
        }
        let blocks = Self { name: name.to_owned(), of_rows };
        let left = |fold: usize| (0..values.len()).filter(|&row| blocks.fold(row) != fold).count() as f64;
        if (0..blocks.folds()).any(|fold| left(fold) < (MIN_LEFT * values.len() as f64).max(2.0)) {
            refuse!(
                "--validate-by: column {name:?} has the same value in nearly every row, so too few are left without it"
            );
        }
        Ok(blocks)
    }

    pub fn folds(&self) -> usize {
        self.of_rows.iter().max().map_or(0, |&last| FOLDS.min(usize::from(last) + 1))
    }

    pub fn fold(&self, row: usize) -> usize {
        usize::from(self.of_rows[row]) % FOLDS
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        Self { name: self.name.clone(), of_rows: rows.iter().map(|&row| self.of_rows[row]).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_of_time_and_whole_subjects_stay_together() {
        let days = Blocks::new("day", &(0..200).rev().map(f64::from).collect::<Vec<_>>()).unwrap();
        assert!((0..200).all(|row| usize::from(days.of_rows[row]) == (199 - row) / 10) && days.folds() == 5);
        let subjects = Blocks::new("subject", &(0..90).map(|row| f64::from(row % 3)).collect::<Vec<_>>()).unwrap();
        assert!((0..90).all(|row| subjects.fold(row) == row % 3) && subjects.folds() == 3);
        assert!(Blocks::new("site", &[7.0; 50]).is_err());
    }
}
