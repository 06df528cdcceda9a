//! Farthest-point sampling, which needs no fit.

use std::collections::HashSet;

use crate::data::{Points, row_key};

/// Knots come from the first distinct rows, this many at most. The rows are in random order.
const POOL: usize = 4096;

/// The first `count` rows that differ from all rows before them. Equal rows would make the same knot twice.
pub fn distinct(x: &Points, count: usize) -> Vec<usize> {
    let mut seen = HashSet::new();
    let key = |row: usize| row_key((0..x.dim()).map(|j| x.at(row, j)));
    (0..x.count()).filter(|&row| seen.insert(key(row))).take(count).collect()
}

/// The inputs of up to `count` distinct rows, knot after knot.
///
/// The first is the most central row, and each later one is the row farthest from those before it, with input j
/// stretched by `weights[j]`. So every prefix is well spread too, along the inputs that matter.
pub fn farthest_points(x: &Points, weights: &[f64], count: usize) -> Vec<f64> {
    let d = x.dim();
    let mut pool: Vec<Vec<f64>> =
        distinct(x, POOL.max(count)).into_iter().map(|row| (0..d).map(|j| x.at(row, j)).collect()).collect();
    let distance = |a: &[f64], b: &[f64]| (0..d).map(|j| (weights[j] * (a[j] - b[j])).powi(2)).sum::<f64>();
    let centre: Vec<f64> = (0..d).map(|j| pool.iter().map(|row| row[j]).sum::<f64>() / pool.len() as f64).collect();
    let mut merits: Vec<f64> = pool.iter().map(|row| -distance(row, &centre)).collect();
    let mut knots = Vec::new();
    for index in 0..count {
        let Some(best) = (0..pool.len()).max_by(|&a, &b| merits[a].total_cmp(&merits[b])) else { break };
        let knot = pool.swap_remove(best);
        merits.swap_remove(best);
        for (merit, row) in merits.iter_mut().zip(&pool) {
            *merit = if index == 0 { distance(row, &knot) } else { merit.min(distance(row, &knot)) };
        }
        knots.extend(knot);
    }
    knots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knots_are_distinct_rows_spread_along_the_weighted_input() {
        let x = Points::from_rows(&[0.0, 0.0, 0.1, 1.0, -0.0, 0.0, 1.0, 0.1, -0.8, 0.0, 1.0, 0.1], 2);
        assert_eq!(farthest_points(&x, &[1.0, 0.1], 9), [0.1, 1.0, -0.8, 0.0, 1.0, 0.1, 0.0, 0.0]);
    }
}
