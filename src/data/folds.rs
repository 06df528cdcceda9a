//! Which rows are held out together. No seed of the fit takes part, so all fits of a table share their folds.
//!
//! Each fold gets its share of a rare event and of any far responses. Copies of a row stay in one fold. Only the
//! inputs' ranges, ranks, far values and rare levels come from all the rows; a member learns all else without its fold.

use std::hash::{DefaultHasher, Hasher};

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{Table, bulk};
use crate::random::{Purpose, stream};
use crate::stats::distinct;

const FOLDS: usize = 4;
/// The most rows of a fold that are predicted. Unless blocks make the folds, further rows are in none.
const MAX_ROWS: usize = 3000;
/// A row that occurs more often than this is a replicate of a coarse design, and no copy.
const MAX_COPIES: usize = 32;
const IN_NO_FOLD: u8 = u8::MAX;

#[derive(Clone, Debug)]
pub struct Folds {
    of_rows: Vec<u8>,
    /// The rows of the table that they were dealt from, of which a hurdle's stage has only a part.
    pub dealt_from: usize,
    /// For each fold, the rows to predict in a random order, each with its cluster: its block, or the first of its copies.
    pub predicted: Vec<Vec<(usize, usize)>>,
}

impl Folds {
    pub fn new(table: &Table) -> Self {
        table.folds.clone().unwrap_or_else(|| Self::with_strata(table, |_| None))
    }

    /// Every fold gets its share of each `stratum` that a response may have, of a rare event, and of the far responses.
    pub fn with_strata(table: &Table, stratum: impl Fn(f64) -> Option<usize>) -> Self {
        let mut order: Vec<usize> = (0..table.rows()).collect();
        order.shuffle(&mut stream(0, Purpose::Folds, 0));
        let first = first_copies(table);
        let (of_rows, count): (Vec<u8>, usize) = match &table.blocks {
            Some(blocks) => ((0..table.rows()).map(|row| blocks.fold(row) as u8).collect(), blocks.folds()),
            None => {
                let originals = order.iter().copied().filter(|&row| first[row] == row);
                let mut dealt: Vec<usize> = originals.take(FOLDS * MAX_ROWS).collect();
                let y: Vec<f64> = dealt.iter().map(|&row| table.response(row)).collect();
                let [low, high] = bulk(&y);
                let last = if let [_, event] = distinct(&y)[..] { event..=event } else { low..=high };
                dealt.sort_by_key(|&row| stratum(table.response(row)).ok_or(last.contains(&table.response(row))));
                let mut of_first = vec![IN_NO_FOLD; table.rows()];
                dealt.iter().enumerate().for_each(|(turn, &row)| of_first[row] = (turn % FOLDS) as u8);
                (first.iter().map(|&first| of_first[first]).collect(), FOLDS.min(dealt.len()))
            }
        };
        let cluster = |row: usize| table.blocks.as_ref().map_or(first[row], |blocks| blocks.of_rows[row].into());
        let predicted = |fold: usize| {
            let own = order.iter().filter(|&&row| usize::from(of_rows[row]) == fold);
            own.take(MAX_ROWS).map(|&row| (row, cluster(row))).collect()
        };
        Self { predicted: (0..count).map(predicted).collect(), of_rows, dealt_from: table.rows() }
    }

    /// Those of the table that has only these `rows`, which rise. A fold that has none of them goes.
    pub fn of_rows(&self, rows: &[usize]) -> Self {
        let kept = |&(row, cluster): &(usize, usize)| Some((rows.binary_search(&row).ok()?, cluster));
        let all = self.predicted.iter().map(|fold| Vec::from_iter(fold.iter().filter_map(kept)));
        let (folds, predicted): (Vec<u8>, _) = (0..).zip(all).filter(|(_, own)| !own.is_empty()).unzip();
        let fold = |&row: &usize| folds.binary_search(&self.of_rows[row]).map_or(IN_NO_FOLD, |fold| fold as u8);
        Self { of_rows: rows.iter().map(fold).collect(), predicted, ..*self }
    }

    /// The `table`'s rows outside a fold in rising order, thinned to at `most` so many. Under a category of very many levels, the rows
    /// of the fold's own levels come first, so that those are as well known as they will be.
    pub fn others(&self, table: &Table, fold: usize, most: usize) -> Vec<usize> {
        let rows = (0..self.of_rows.len()).filter(|&row| usize::from(self.of_rows[row]) != fold);
        let levels = |j: &usize| table.variables[*j].levels.len();
        let finest = (0..table.variables.len()).filter(|j| levels(j) > MAX_ROWS).max_by_key(levels);
        let level = |row: usize| finest.map_or(0, |j| table.row(row)[j] as usize);
        let mut is_predicted = vec![false; finest.as_ref().map_or(1, levels)];
        self.predicted[fold].iter().for_each(|&(row, _)| is_predicted[level(row)] = true);
        let (first, rest) = rows.partition(|&row| is_predicted[level(row)]);
        let mut rows = some_rows(first, most, fold);
        rows.extend(some_rows(rest, most - rows.len(), fold));
        rows.sort_unstable();
        rows
    }
}

/// At `most` so many of some `rows`, in rising order. Each `index` makes another random choice.
pub fn some_rows(mut rows: Vec<usize>, most: usize, index: usize) -> Vec<usize> {
    if rows.len() > most {
        rows = rows.partial_shuffle(&mut stream(0, Purpose::Folds, 1 + index), most).0.to_vec();
        rows.sort_unstable();
    }
    rows
}

/// For each row, the first of its copies. Rows are copies if all the rows with their inputs have one response.
pub fn first_copies(table: &Table) -> Vec<usize> {
    let key = |row: usize| {
        let mut hasher = DefaultHasher::new();
        let inputs = table.row(row).iter().zip(&table.variables).filter(|(_, variable)| !variable.identifier);
        inputs.for_each(|(value, _)| hasher.write_u64((value + 0.0).to_bits()));
        (hasher.finish(), row)
    };
    let mut keys: Vec<(u64, usize)> = (0..table.rows()).into_par_iter().map(key).collect();
    keys.par_sort_unstable();
    let mut first: Vec<usize> = (0..table.rows()).collect();
    for same in keys.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() <= MAX_COPIES) {
        if same.iter().all(|&(_, row)| table.response(row) == table.response(same[0].1)) {
            same.iter().for_each(|&(_, row)| first[row] = same[0].1);
        }
    }
    first
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_share_a_fold_and_replicates_and_rare_events_are_spread() {
        let fold_of = |x: &[f64], y: &[f64]| Folds::new(&Table::new(&["x"], x, "y", y).unwrap()).of_rows;
        let rows: Vec<f64> = (0..120).map(f64::from).collect();
        let twice: Vec<f64> = rows.iter().map(|row| row % 60.0).collect();
        let copied = fold_of(&twice, &twice);
        assert!(copied[..60] == copied[60..] && (0..4).all(|fold| copied.contains(&fold)));
        let replicated = fold_of(&twice, &rows);
        assert_ne!(replicated[..60], replicated[60..]);
        let mut of_events =
            fold_of(&rows, &rows.iter().map(|&row| f64::from(row < 4.0)).collect::<Vec<_>>())[..4].to_vec();
        of_events.sort_unstable();
        assert_eq!(of_events, [0, 1, 2, 3]);
    }
}
