//! Tells from their log likelihoods which chains are stuck in a poor mode.

use crate::options::tuning::AdaptOptions;
use crate::stats::{mean, quantile, variance};

/// Chains are compared over the later half of their iterations, but over at least this many and at most `MAX_COMPARED`.
const MIN_COMPARED: usize = 2;
const MAX_COMPARED: usize = 12;
/// The iterations of one batch mean. Batches come from the last two thirds of the iterations.
const BATCH: usize = 10;

/// The best chain, and those that are stuck below it.
pub fn stuck_chains(options: &AdaptOptions, likelihoods: &[Vec<f64>]) -> (usize, Vec<usize>) {
    let seen = likelihoods[0].len();
    if seen < 2 * MIN_COMPARED {
        return (0, Vec::new());
    }
    let batches = 2 * seen / 3 / BATCH;
    let compared = |all: &Vec<f64>| match batches >= options.min_batches {
        true => all.rchunks(BATCH).take(batches).map(mean).collect(),
        false => all[seen - MAX_COMPARED.min(seen / 2)..].to_vec(),
    };
    let compared: Vec<Vec<f64>> = likelihoods.iter().map(compared).collect();
    let means: Vec<f64> = compared.iter().map(|values| mean(values)).collect();
    let spread = quantile(&mut compared.iter().map(|values| variance(values).sqrt()).collect::<Vec<_>>(), 0.5);
    let margin = match batches >= options.min_batches {
        true => (options.stuck_errors * spread * (2.0 / batches as f64).sqrt()).max(options.stuck_nats),
        false => options.stuck_sds * spread.max(1.0),
    };
    let best = (0..means.len()).fold(0, |best, chain| if means[chain] > means[best] { chain } else { best });
    (best, (0..means.len()).filter(|&chain| means[chain] < means[best] - margin).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::normal;
    use crate::testing::rng;

    #[test]
    fn a_longer_comparison_finds_a_smaller_lag_and_spares_a_near_tie() {
        let stuck = |iterations: usize| {
            let mut rng = rng(0);
            let chains =
                [-6.0, 0.0, -1.0, -40.0].map(|level| (0..iterations).map(|_| level + 4.0 * normal(&mut rng)).collect());
            stuck_chains(&AdaptOptions::DEFAULT, &chains).1
        };
        assert_eq!([stuck(3), stuck(40), stuck(300)], [vec![], vec![3], vec![0, 3]]);
    }
}
