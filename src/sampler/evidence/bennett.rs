//! From the particles' weights to each depth's evidence, and from there to its probability.

use rand::RngExt;

use crate::linalg::dot;
use crate::model::{Span, normal};
use crate::random::Stream;
use crate::stats::{log_mean_exp, mean, quantile, ranks, variance};

/// The draws of the evidences' errors that a probability is averaged over.
const SCENARIOS: usize = 20_000;

/// One depth's log weights. Each is on the scale of log Z: those of reverse runs have their sign changed.
#[derive(Clone, Default)]
pub struct LogWeights {
    pub forward: Vec<f64>,
    /// The reverse runs start from `chains` chains in turn.
    pub reverse: Vec<f64>,
    pub chains: usize,
    pub temperatures: usize,
    /// If the forward runs started from references: the lower bound that earlier runs gave.
    pub earlier_lower: Option<f64>,
}

/// The log evidence of one depth, less a constant that all depths share.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    pub estimate: f64,
    pub error: f64,
    /// The estimate from the forward runs alone. On average it is too low, and far too low if they miss the posterior's mode.
    pub lower: f64,
    /// The estimate from the reverse runs alone. On average it is too high.
    pub upper: f64,
    /// Whether the two kinds of runs meet. If not, all that is known is the bounds: the estimate is their middle, and
    /// the error that of a value anywhere between them.
    pub overlap: bool,
}

impl LogWeights {
    /// How far a typical reverse run lies above a typical forward run. It falls as one over the number of temperatures.
    pub fn gap(&self) -> f64 {
        quantile(&mut self.reverse.clone(), 0.5) - quantile(&mut self.forward.clone(), 0.5)
    }

    /// The evidence, from equally many runs each way. `None` if all runs of one direction failed.
    pub fn evidence(&self) -> Option<Evidence> {
        let lower = log_mean_exp(&self.forward).max(self.earlier_lower.unwrap_or(f64::NEG_INFINITY));
        let upper = -log_mean_exp(&self.reverse.iter().map(|weight| -weight).collect::<Vec<_>>());
        if !(lower.is_finite() && upper.is_finite()) {
            return None;
        }
        // The extreme weights that set the bounds have a variance of about one at best.
        let anywhere = (upper - lower).powi(2) / 12.0 + 1.0;
        let met = self.earlier_lower.is_none().then(|| self.bennett(lower.min(upper) - 20.0, lower.max(upper) + 20.0));
        let met = met.filter(|&(_, variance)| variance < anywhere);
        let (estimate, variance) = met.unwrap_or(((lower + upper) / 2.0, anywhere));
        Some(Evidence { estimate, error: variance.sqrt(), lower, upper, overlap: met.is_some() })
    }

    /// Bennett's (1976) estimate, found by bisection, and its variance.
    fn bennett(&self, mut low: f64, mut high: f64) -> (f64, f64) {
        let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
        let sum = |weights: &[f64], sign: f64, at: f64| weights.iter().map(|w| logistic(sign * (w - at))).sum::<f64>();
        for _ in 0..100 {
            let middle = (low + high) / 2.0;
            let too_low = sum(&self.forward, 1.0, middle) > sum(&self.reverse, -1.0, middle);
            *(if too_low { &mut low } else { &mut high }) = middle;
        }
        let shared: f64 = self.forward.iter().chain(&self.reverse).map(|w| logistic(w - low) * logistic(low - w)).sum();
        // The reverse runs, which give half of the variance, start from a Markov chain.
        (low, (1.0 / shared - 2.0 / self.forward.len() as f64).max(0.0) / (1.0 - self.autocorrelation()))
    }

    /// The rank correlation of successive reverse runs from one chain, kept within 0 and 0.9.
    fn autocorrelation(&self) -> f64 {
        let centred: Vec<f64> =
            ranks(&self.reverse).iter().map(|rank| rank - (self.reverse.len() + 1) as f64 / 2.0).collect();
        let later = centred.get(self.chains..).unwrap_or_default();
        (dot(&centred, later) / dot(&centred, &centred).max(1.0)).clamp(0.0, 0.9)
    }
}

impl Evidence {
    /// A value that the log evidence could have.
    fn draw(&self, rng: &mut Stream) -> f64 {
        match self.overlap {
            true => self.estimate + self.error * normal(rng),
            false => self.lower + (self.upper - self.lower) * rng.random::<f64>() + normal(rng),
        }
    }
}

/// Each depth's probability and its error: their mean and spread when the evidences are moved by their own errors.
/// So two depths that annealing cannot tell apart share their weight.
pub fn probabilities(depths: &[usize], evidences: &[Evidence], rng: &mut Stream) -> Vec<(f64, f64)> {
    let mut shares = vec![Vec::with_capacity(SCENARIOS); depths.len()];
    for _ in 0..SCENARIOS {
        let moved = |(&depth, evidence): (&usize, &Evidence)| depth as f64 * Span::LOG_ODDS + evidence.draw(rng);
        let logs: Vec<f64> = depths.iter().zip(evidences).map(moved).collect();
        let total = log_mean_exp(&logs) + (logs.len() as f64).ln();
        shares.iter_mut().zip(logs).for_each(|(shares, log)| shares.push((log - total).exp()));
    }
    shares.iter().map(|shares| (mean(shares), variance(shares).sqrt())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::rng;

    /// Gaussian weights that obey Crooks's relation for log Z = 7.
    fn runs(count: usize, sd: f64, seed: u64) -> LogWeights {
        let rng = &mut rng(seed);
        let [forward, reverse] =
            [-0.5, 0.5].map(|side| (0..count).map(|_| 7.0 + side * sd * sd + sd * normal(rng)).collect());
        LogWeights { forward, reverse, chains: 1, ..LogWeights::default() }
    }

    #[test]
    fn the_stated_error_is_the_real_one_where_the_weights_overlap() {
        let score = |seed| runs(200, 2.0, seed).evidence().map(|found| (found.estimate - 7.0) / found.error).unwrap();
        let scores: Vec<f64> = (0..400).map(score).collect();
        // Four standard errors of a mean and of a variance.
        assert!(mean(&scores).abs() < 0.2 && (variance(&scores) - 1.0).abs() < 0.3, "{}", variance(&scores));
    }

    #[test]
    fn runs_that_never_meet_give_the_bracket_and_a_large_error() {
        let found = runs(4, 60.0, 0).evidence().unwrap();
        assert!(found.lower < 7.0 && found.upper > 7.0 && found.error > (found.upper - found.lower) / 4.0, "{found:?}");
        assert!(!found.overlap && found.estimate == (found.lower + found.upper) / 2.0, "{found:?}");
    }

    #[test]
    fn reverse_runs_that_repeat_each_other_widen_the_error() {
        let independent = runs(400, 2.0, 0);
        let repeated = LogWeights {
            reverse: (0..400).map(|index| independent.reverse[index / 4]).collect(),
            ..independent.clone()
        };
        assert!(repeated.evidence().unwrap().error > 1.5 * independent.evidence().unwrap().error);
    }

    #[test]
    fn a_bracket_wholly_below_another_gets_no_weight() {
        let [low, high] = [[-900.0, -300.0], [-280.0, -200.0]].map(|[forward, reverse]| {
            LogWeights { forward: vec![forward; 4], reverse: vec![reverse; 4], ..LogWeights::default() }
                .evidence()
                .unwrap()
        });
        assert!(probabilities(&[0, 1], &[low, high], &mut rng(0))[0].0 < 1e-6);
    }

    #[test]
    fn a_failed_run_counts_as_a_weight_of_zero() {
        let mut runs = runs(200, 1.0, 0);
        (runs.forward[0], runs.reverse[0]) = (f64::NEG_INFINITY, f64::INFINITY);
        assert!((runs.evidence().unwrap().estimate - 7.0).abs() < 0.3);
        runs.forward.fill(f64::NEG_INFINITY);
        assert!(runs.evidence().is_none());
    }

    #[test]
    fn probabilities_hold_the_prior_and_own_up_to_doubt() {
        let at = |estimate, error| Evidence { estimate, error, lower: estimate, upper: estimate, overlap: true };
        let sure = probabilities(&[1, 2], &[at(-900.0, 0.0), at(-900.0, 0.0)], &mut rng(0));
        assert!((sure[0].0 - 2.0 / 3.0).abs() < 1e-9 && sure[0].1 < 1e-9);
        let unsure = probabilities(&[0, 1, 2], &[at(0.0, 1.0), at(500.0, 40.0), at(505.0, 40.0)], &mut rng(0));
        assert!(unsure[0].0 < 1e-9 && (unsure[1].0 - 0.5).abs() < 0.1 && unsure[1].1 > 0.4, "{unsure:?}");
    }
}
