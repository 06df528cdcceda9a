//! What the model sees of a category's rare levels, and of one that has many.

use std::f64::consts::GOLDEN_RATIO;

use super::{Table, Variable};
use crate::stats::{mean, quantile, variance};

/// A level is rare if fewer rows have it than this, and fewer than this share of them.
const RARE_ROWS: usize = 5;
const RARE_SHARE: f64 = 0.01;
/// A category with more levels than this is target encoded, unless as few are left when the rare ones are pooled.
const MAX_INDICATORS: usize = 50;
/// Pooling may not lose the levels of more than this share of such a category's rows.
const MAX_POOLED_SHARE: f64 = 0.1;
const FOLDS: usize = 10;
/// The share of the responses at each end that count as the nearest other one.
const TAIL: f64 = 0.005;
/// The bounds on the rows that the whole table's mean counts as, within each level.
const PRIOR_ROWS: [f64; 2] = [0.1, 100.0];

/// The variable of this index, with its rare levels pooled or all of them encoded. The counts are those of the whole `table`, and
/// the responses those of its `part`.
pub fn condensed([part, table]: [&Table; 2], index: usize) -> Variable {
    let variable = table.variables[index].clone();
    if !variable.has_indicators() {
        return variable;
    }
    let mut counts = vec![0; variable.levels.len()];
    (0..table.rows()).for_each(|row| counts[table.row(row)[index] as usize] += 1);
    let is_rare =
        |&level: &usize| counts[level] < RARE_ROWS && (counts[level] as f64) < RARE_SHARE * table.rows() as f64;
    let pooled: Vec<usize> = (0..counts.len()).filter(is_rare).collect();
    let share = pooled.iter().map(|&level| counts[level]).sum::<usize>() as f64 / table.rows() as f64;
    if counts.len() > MAX_INDICATORS && (counts.len() - pooled.len() >= MAX_INDICATORS || share > MAX_POOLED_SHARE) {
        return Variable { encoding: TargetEncoder::new(part, index).means(None), ..variable };
    }
    if pooled.len() > 1 { Variable { pooled, ..variable } } else { variable }
}

/// Each level's mean response, shrunk as a random effect is (Micci-Barreca, 2001).
pub struct TargetEncoder<'a> {
    table: &'a Table,
    index: usize,
    /// The responses, drawn in and centred.
    y: Vec<f64>,
    prior_rows: f64,
}

fn fold(row: usize) -> usize {
    ((row as f64 * GOLDEN_RATIO).fract() * FOLDS as f64) as usize
}

impl<'a> TargetEncoder<'a> {
    pub fn new(table: &'a Table, index: usize) -> Self {
        let mut y = table.column(table.variables.len());
        let ends = |tail: f64| [tail, 1.0 - tail].map(|share| quantile(&mut y.clone(), share) / 2.0);
        let [low, high] = Some(ends(TAIL)).filter(|[low, high]| low < high).unwrap_or_else(|| ends(0.0));
        y.iter_mut().for_each(|y| *y = ((*y / 2.0).clamp(low, high) - low) / (high - low).max(f64::MIN_POSITIVE));
        let centre = mean(&y);
        y.iter_mut().for_each(|y| *y -= centre);
        let mut encoder = Self { table, index, y, prior_rows: PRIOR_ROWS[1] };
        // The variances within the levels and between them, by a one-way analysis of variance.
        let sums: Vec<_> = encoder.sums(None).into_iter().filter(|[count, _]| *count > 0.0).collect();
        let [n, levels] = [table.rows(), sums.len()].map(|count| count as f64);
        let between: f64 = sums.iter().map(|[count, sum]| sum * sum / count).sum();
        let within = (variance(&encoder.y) * (n - 1.0) - between) / (n - levels);
        let effects =
            (between - (levels - 1.0) * within) / (n - sums.iter().map(|[count, _]| count * count / n).sum::<f64>());
        if effects > 0.0 && within.is_finite() {
            encoder.prior_rows = (within / effects).clamp(PRIOR_ROWS[0], PRIOR_ROWS[1]);
        }
        encoder
    }

    fn level(&self, row: usize) -> usize {
        self.table.row(row)[self.index] as usize
    }

    /// Each level's rows, and the sum of their responses.
    fn sums(&self, without: Option<usize>) -> Vec<[f64; 2]> {
        let mut sums = vec![[0.0; 2]; self.table.variables[self.index].levels.len()];
        for (row, y) in self.y.iter().enumerate().filter(|&(row, _)| Some(fold(row)) != without) {
            let [count, sum] = &mut sums[self.level(row)];
            *count += 1.0;
            *sum += y;
        }
        sums
    }

    pub fn means(&self, without: Option<usize>) -> Vec<f64> {
        self.sums(without).into_iter().map(|[count, sum]| sum / (count + self.prior_rows)).collect()
    }

    /// Each row's number from the other folds alone, so that it does not give the row's own response away.
    pub fn cross_fitted(&self) -> Vec<f64> {
        let means: Vec<_> = (0..FOLDS).map(|fold| self.means(Some(fold))).collect();
        (0..self.y.len()).map(|row| means[fold(row)][self.level(row)]).collect()
    }
}
