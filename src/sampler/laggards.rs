//! Tells from their log likelihoods which chains are stuck in a poor mode.

use crate::linalg::{mean, quantile, variance};

/// Chains are compared over the later half of their iterations, but over at least and at most so many.
const COMPARED: (usize, usize) = (2, 12);
/// A laggard lies this many standard deviations behind the best.
const LAG: f64 = 3.0;
/// With enough iterations they are compared again, by the means of at least so many batches of this length.
const BATCHES: (usize, usize) = (5, 10);
/// A laggard then lies this many nats behind, and this many standard errors. Modes that fit more alike are all kept.
const FINE_LAG: (f64, f64) = (3.0, 2.0);

/// The best chain, and those that lag behind it.
pub fn laggards(likelihoods: &[Vec<f64>]) -> (usize, Vec<usize>) {
    let seen = likelihoods[0].len();
    if seen < 2 * COMPARED.0 {
        return (0, Vec::new());
    }
    let batches = 2 * seen / 3 / BATCHES.1;
    let compared = |all: &Vec<f64>| match batches >= BATCHES.0 {
        true => all.rchunks(BATCHES.1).take(batches).map(mean).collect(),
        false => all[seen - COMPARED.1.min(seen / 2)..].to_vec(),
    };
    let compared: Vec<Vec<f64>> = likelihoods.iter().map(compared).collect();
    let levels: Vec<f64> = compared.iter().map(|values| mean(values)).collect();
    let spread = quantile(&mut compared.iter().map(|values| variance(values).sqrt()).collect::<Vec<_>>(), 0.5);
    let lag = match batches >= BATCHES.0 {
        true => (FINE_LAG.1 * spread * (2.0 / batches as f64).sqrt()).max(FINE_LAG.0),
        false => LAG * spread.max(1.0),
    };
    let best = (0..levels.len()).fold(0, |best, chain| if levels[chain] > levels[best] { chain } else { best });
    (best, (0..levels.len()).filter(|&chain| levels[chain] < levels[best] - lag).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::normal;
    use crate::testing::rng;

    #[test]
    fn a_longer_comparison_finds_a_smaller_lag_and_spares_a_near_tie() {
        let lagging = |iterations: usize| {
            let mut rng = rng(0);
            let chains =
                [-6.0, 0.0, -1.0, -40.0].map(|level| (0..iterations).map(|_| level + 4.0 * normal(&mut rng)).collect());
            laggards(&chains).1
        };
        assert_eq!([lagging(3), lagging(40), lagging(300)], [vec![], vec![3], vec![0, 3]]);
    }
}
