//! Finds a run's own rows among those that are to be added to it, as they are in a file that has grown.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A spreadsheet may save a number with fewer digits. This is how far it may move, as a share of its column's largest.
const TOLERANCE: f64 = 1e-6;
/// It may also be rounded to fewer decimals than this.
const DECIMALS: i32 = 9;
/// The last bits of a number that do not count when rows are looked up.
const IGNORED_BITS: u32 = 20;
/// Values are telling if at least this share of them differ, so that two are seldom equal by chance.
const TELLING: f64 = 0.75;
/// So many equal rows, and no replicate with another response, are no chance whatever the response is.
const MANY_ROWS: usize = 10;
/// Equal rows are the run's own if they outnumber the replicates with another response this many times.
const REPEATS_A_REPLICATE: usize = 4;

/// A table's columns, each with the run's rows and then the new ones. The response comes first.
pub struct Rows<'a> {
    pub columns: Vec<&'a [f64]>,
    pub old: usize,
}

#[derive(Debug, PartialEq)]
pub enum Overlap {
    /// For each new row, which of the run's it is, if any.
    Repeats(Vec<Option<usize>>),
    /// Most of the run's rows are there, but not the one with this index, which is no loss from the front of a moving window.
    Edited(usize),
}

impl Rows<'_> {
    fn key(&self, row: usize, first_column: usize) -> u64 {
        let mut hasher = DefaultHasher::new();
        for column in &self.columns[first_column..] {
            let bits = if column[row].is_nan() { f64::NAN } else { column[row] + 0.0 }.to_bits();
            (bits.wrapping_add(1 << (IGNORED_BITS - 1)) >> IGNORED_BITS).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// The first of the run's rows that a `column` does not repeat from the row `first` on, perhaps with fewer digits.
    fn first_change(&self, column: &[f64], first: usize) -> Option<usize> {
        let (old, new) = (&column[..self.old], &column[first..][..self.old]);
        let is_rounded = |step: &f64| {
            new.iter().all(|value| value.is_nan() || (value / step - (value / step).round()).abs() < TOLERANCE)
        };
        let step = (0..DECIMALS).map(|decimals| 10f64.powi(-decimals)).find(is_rounded).unwrap_or(0.0);
        let largest = old.iter().map(|value| value.abs()).fold(0.0, f64::max);
        // Rounding that leaves nothing of the values would make any two columns equal.
        let rounding = if step < largest { 0.501 * step } else { 0.0 };
        let slack = rounding.max((TOLERANCE * largest).min(0.25));
        old.iter().zip(new).position(|(a, b)| !((a - b).abs() <= slack || (a.is_nan() && b.is_nan())))
    }

    /// Equal rows are not always the same rows: a table of levels and counts has them by chance, and a design that is run again may too.
    pub fn overlap(&self) -> Overlap {
        let (old, all) = (self.old, self.columns[0].len());
        let is_telling = |different: usize| different as f64 >= TELLING * old as f64;
        let responses_tell =
            is_telling(self.columns[0][..old].iter().map(|y| y.to_bits()).collect::<HashSet<_>>().len());
        for first in [old, all - old]
            .into_iter()
            .filter(|&first| all >= 2 * old && self.first_change(self.columns[0], first).is_none())
        {
            match self.columns.iter().filter_map(|column| self.first_change(column, first)).min() {
                None => {
                    return Overlap::Repeats(
                        (old..all).map(|row| row.checked_sub(first).filter(|&own| own < old)).collect(),
                    );
                }
                Some(row) if responses_tell && old >= MANY_ROWS => return Overlap::Edited(row),
                Some(_) => {}
            }
        }
        let mut unmatched = HashMap::<u64, Vec<usize>>::new();
        (0..old).rev().for_each(|row| unmatched.entry(self.key(row, 0)).or_default().push(row));
        let rows_tell = is_telling(unmatched.len());
        let repeats: Vec<Option<usize>> =
            (old..all).map(|row| unmatched.get_mut(&self.key(row, 0)).and_then(Vec::pop)).collect();
        let count = repeats.iter().flatten().count();
        let inputs: HashSet<u64> = (0..old).map(|row| self.key(row, 1)).collect();
        let replicates = (old..all)
            .zip(&repeats)
            .filter(|&(row, repeats)| repeats.is_none() && inputs.contains(&self.key(row, 1)))
            .count();
        let are_repeats = match responses_tell {
            true => count == old || count > REPEATS_A_REPLICATE * replicates,
            false => rows_tell && count >= MANY_ROWS && (count == old || count > MANY_ROWS * replicates),
        };
        let last_lost = unmatched.values().flatten().copied().max();
        match last_lost {
            _ if !are_repeats => Overlap::Repeats(vec![None; all - old]),
            Some(row) if 2 * count > old && (row + 1 != old - count || repeats[0].is_none()) => Overlap::Edited(row),
            _ => Overlap::Repeats(repeats),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand::seq::SliceRandom;

    use super::*;
    use crate::testing::rng;

    type Row = [f64; 2];

    fn overlap(old: &[Row], new: &[Row]) -> Overlap {
        let columns = [0, 1].map(|column| old.iter().chain(new).map(|row| row[column]).collect::<Vec<_>>());
        Rows { columns: columns.iter().map(Vec::as_slice).collect(), old: old.len() }.overlap()
    }

    fn added(old: &[Row], new: &[Row]) -> usize {
        let Overlap::Repeats(repeats) = overlap(old, new) else { panic!("taken as edited") };
        repeats.iter().filter(|own| own.is_none()).count()
    }

    #[test]
    fn a_grown_file_adds_only_its_new_rows_in_any_order_and_with_fewer_digits() {
        let rng = &mut rng(0);
        let all: Vec<Row> = (0..90).map(|_| rng.random()).collect();
        let mut shuffled = all.clone();
        shuffled.shuffle(rng);
        let rounded: Vec<Row> = all.iter().map(|row| row.map(|value| (value * 1e3).round() / 1e3)).collect();
        for new in
            [&all[..], &shuffled, &rounded, &[&all[80..], &all[..80]].concat(), &all[20..], &all[78..], &all[80..]]
        {
            assert_eq!(added(&all[..80], new), 10);
        }
        let mut edited = all.clone();
        edited[17][0] += 1.0;
        assert_eq!(overlap(&all[..80], &edited), Overlap::Edited(17));
        let rescaled: Vec<Row> = all.iter().map(|&[y, x]| [y, 1000.0 * x]).collect();
        assert_eq!(overlap(&all[..80], &rescaled), Overlap::Edited(0));
    }

    #[test]
    fn rows_that_are_equal_by_chance_are_new() {
        let rng = &mut rng(0);
        let mut draw = |levels: usize, rows: usize| -> Vec<Row> {
            (0..rows).map(|row| [f64::from(u8::from(rng.random_bool(0.8))), (row % levels) as f64]).collect()
        };
        for levels in [3, 40] {
            let (old, new) = (draw(levels, 40), draw(levels, 120));
            assert_eq!(added(&old, &new[..40]), 40);
            assert_eq!(added(&old, &[&old[..], &new[..5]].concat()), 5);
        }
        assert_eq!(added(&draw(3, 40), &draw(3, 400)), 400);
    }
}
