//! Tells from their log likelihoods which chains are stuck in a poor mode.

use crate::options::tuning::AdaptOptions;
use crate::stats::{mean, quantile, variance};

/// Chains are compared over the later half of their iterations, but over at least this many and at most `MAX_COMPARED`.
const MIN_COMPARED: usize = 2;
const MAX_COMPARED: usize = 12;

/// The best chain, and those that are stuck below it.
pub fn stuck_chains(options: &AdaptOptions, likelihoods: &[Vec<f64>]) -> (usize, Vec<usize>) {
    let seen = likelihoods[0].len();
    if seen < 2 * MIN_COMPARED {
        return (0, Vec::new());
    }
    let recent = || likelihoods.iter().map(|all| &all[seen - MAX_COMPARED.min(seen / 2)..]);
    let means: Vec<f64> = recent().map(mean).collect();
    let spread = quantile(&mut recent().map(|values| variance(values).sqrt()).collect::<Vec<_>>(), 0.5);
    let margin = options.stuck_sds * spread.max(1.0);
    let best = (0..means.len()).fold(0, |best, chain| if means[chain] > means[best] { chain } else { best });
    (best, (0..means.len()).filter(|&chain| means[chain] < means[best] - margin).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::normal;
    use crate::testing::rng;

    #[test]
    fn a_chain_far_below_the_best_is_stuck_and_near_ties_are_not() {
        let stuck = |iterations: usize| {
            let mut rng = rng(0);
            let chains =
                [-6.0, 0.0, -1.0, -40.0].map(|level| (0..iterations).map(|_| level + 4.0 * normal(&mut rng)).collect());
            stuck_chains(&AdaptOptions::DEFAULT, &chains).1
        };
        assert_eq!([stuck(3), stuck(40)], [vec![], vec![3]]);
    }
}
