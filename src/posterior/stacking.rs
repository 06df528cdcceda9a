//! Weighs recipes by their predictions of held-out rows (Yao, Vehtari, Simpson and Gelman, 2018).
//!
//! The loss is the logarithm of the root mean square error, less a multiple of the mean log density. The density alone would
//! let a member with a wild mean keep its weight, and the error alone ignores the intervals.
//!
//! The weights are means over Bayesian bootstraps of greedy selection (Caruana and others, 2004), and a small weight
//! becomes 0. A recipe's members share its weight equally. Where one recipe takes the response as counts, all are
//! scored by the probability of the rounded response.

use rand_distr::{Distribution, Exp1};
use rayon::prelude::*;

use crate::options::LocalPart;
use crate::random::{Purpose, stream};
use crate::stats::{is_clear, log_mean_exp, mean, rms, saturated};
use crate::store::{Entry, Forecast, HeldOut, Run};

/// That multiple.
const DENSITY_WEIGHT: f64 = 0.15;
/// The weights are means over Bayesian bootstraps of the rows, in each of which recipes are picked greedily and with
/// replacement (Caruana and others, 2004).
const BOOTSTRAPS: usize = 12;
const PICKS: usize = 10;
/// A smaller weight is not worth a member's time in every prediction.
const LEAST_WEIGHT: f64 = 0.06;
/// A recipe is dropped if its mean log density is this far below another's: one whose error is not `ERROR_RATIO` times as large, or any.
const POOR_NATS: [f64; 2] = [1.0, 5.0];
const ERROR_RATIO: f64 = 1.05;
/// A row's log density counts as at most this much lower than under another recipe, so that no single row decides.
const MAX_NATS: f64 = 12.0;
/// The standard errors by which each form of the local component has to gain, since it slows every prediction.
pub const LOCAL_ERRORS: f64 = 1.3;

/// Each row's error, times the root of its weight over the rows' mean weight.
pub fn errors(rows: &[HeldOut], forecasts: &[Forecast]) -> Vec<f64> {
    let error = |((row, forecast), share): ((&HeldOut, &Forecast), f64)| {
        saturated(share.sqrt() * saturated(row.y - forecast.mean))
    };
    rows.iter().zip(forecasts).zip(shares(rows)).map(error).collect()
}

/// Each row's weight over their mean.
fn shares(rows: &[HeldOut]) -> impl Iterator<Item = f64> {
    let usual: f64 = rows.iter().map(|row| row.weight / rows.len() as f64).sum();
    rows.iter().map(move |row| row.weight / usual)
}

pub fn rmse(rows: &[HeldOut], forecasts: &[Forecast]) -> f64 {
    rms(&errors(rows, forecasts))
}

pub fn log_density(rows: &[HeldOut], forecasts: &[Forecast]) -> f64 {
    saturated(
        forecasts.iter().zip(shares(rows)).map(|(own, share)| share * (own.log_density / rows.len() as f64)).sum(),
    )
}

/// The mixture of some forecasts of one row, each with its weight.
pub fn mixed(parts: impl Iterator<Item = (f64, Forecast)> + Clone) -> Forecast {
    let average = |of: fn(Forecast) -> f64| saturated(parts.clone().map(|(weight, part)| weight * of(part)).sum());
    let logs: Vec<f64> =
        parts.clone().filter(|part| part.0 > 0.0).map(|(weight, part)| weight.ln() + part.log_density).collect();
    Forecast {
        mean: average(|part| part.mean),
        log_density: log_mean_exp(&logs) + (logs.len() as f64).ln(),
        cdfs: [average(|part| part.cdfs[0]), average(|part| part.cdfs[1])],
    }
}

/// The forecasts of the entries' mixture under their own weights.
pub fn mixture(entries: &[Entry]) -> Vec<Forecast> {
    let row = |row: usize| mixed(entries.iter().map(move |entry| (entry.weight, entry.forecasts[row])));
    (0..entries[0].forecasts.len()).map(row).collect()
}

/// Whether `new` forecasts have a smaller loss than `old` ones, by so many standard errors.
pub fn gains(rows: &[HeldOut], new: &[Forecast], old: &[Forecast], standard_errors: f64) -> bool {
    let [after, before] = [new, old].map(|forecasts| errors(rows, forecasts));
    let unit = rms(&after).max(rms(&before)).max(f64::MIN_POSITIVE);
    let gain = |(row, share): (usize, f64)| {
        let nats = (new[row].log_density - old[row].log_density).clamp(-MAX_NATS, MAX_NATS);
        0.5 * ((before[row] / unit).powi(2) - (after[row] / unit).powi(2)) + DENSITY_WEIGHT * share * nats
    };
    let gains: Vec<f64> = shares(rows).enumerate().map(gain).collect();
    is_clear(&gains, rows.iter().map(|row| row.cluster), standard_errors)
}

impl Run {
    /// Whether held-out rows have shown that the deep fit of its leading member leaves structure behind. They have not if some
    /// recipe does as well without the local component, which then only mends that fit's own errors.
    pub(crate) fn leaves_structure(&self) -> bool {
        self.stack.as_ref().is_some_and(|stack| {
            leaves_structure(&stack.rows, stack.entry(self.leader().record.recipe), &stack.entries)
        })
    }
}

fn leaves_structure(rows: &[HeldOut], leading: &Entry, all: &[Entry]) -> bool {
    let mut rivals = all.iter().filter(|entry| entry.recipe.local != Some(LocalPart::Whole));
    leading.leaves_structure && rivals.all(|rival| gains(rows, &leading.forecasts, &rival.forecasts, LOCAL_ERRORS))
}

/// The entries' weights, from those `rows` whose indices are `counted`.
pub fn weights(rows: &[HeldOut], entries: &[Entry], counted: impl Fn(usize) -> bool + Sync) -> Vec<f64> {
    let counted: Vec<usize> = (0..rows.len()).filter(|&row| counted(row)).collect();
    let of_rows = |entry: &Entry| counted.iter().map(|&row| entry.forecasts[row]).collect();
    let all: Vec<Vec<Forecast>> = entries.iter().map(of_rows).collect();
    let rows: &Vec<HeldOut> = &counted.iter().map(|&row| rows[row]).collect();
    let best: Vec<f64> =
        (0..rows.len()).map(|row| all.iter().fold(f64::MIN, |best, own| best.max(own[row].log_density))).collect();
    let nats = |own: &[Forecast]| {
        mean(&own.iter().zip(&best).map(|(own, best)| (own.log_density - best).max(-MAX_NATS)).collect::<Vec<_>>())
    };
    let scores: Vec<[f64; 2]> = all.iter().map(|own| [rmse(rows, own), nats(own)]).collect();
    let is_poor = |[error, nats]: [f64; 2]| {
        scores.iter().any(|other| other[1] > nats + POOR_NATS[usize::from(other[0] >= ERROR_RATIO * error)])
    };
    let unit = scores.iter().fold(f64::MAX, |least, [error, _]| least.min(*error)).max(f64::MIN_POSITIVE);
    // By recipe and row: the error, and the density over the best one.
    let scaled = |own: &Vec<Forecast>| -> Vec<[f64; 2]> {
        let density = |row: usize| (own[row].log_density - best[row]).max(-MAX_NATS).exp();
        errors(rows, own)
            .into_iter()
            .enumerate()
            .map(|(row, error)| [(error / unit).clamp(-1e100, 1e100), density(row)])
            .collect()
    };
    let candidates: Vec<_> = all.iter().map(scaled).enumerate().filter(|&(index, _)| !is_poor(scores[index])).collect();
    let of_bootstrap = |bootstrap: usize| {
        let counts: Vec<f64> = Exp1.sample_iter(stream(0, Purpose::Stacking, bootstrap)).take(rows.len()).collect();
        greedy(&candidates, &counts, &shares(rows).collect::<Vec<_>>())
    };
    let mut weights = vec![0.0; entries.len()];
    for picks in (0..BOOTSTRAPS).into_par_iter().map(of_bootstrap).collect::<Vec<_>>() {
        picks.iter().for_each(|&pick| weights[pick] += 1.0 / (BOOTSTRAPS * picks.len()) as f64);
    }
    let least = weights.iter().copied().fold(0.0, f64::max).min(LEAST_WEIGHT);
    let total: f64 = weights.iter().filter(|&&weight| weight >= least).sum();
    weights.into_iter().map(|weight| if weight >= least { weight / total } else { 0.0 }).collect()
}

/// Picks candidates one by one, each to suit the even mixture of those before, and returns the best of those mixtures. Each row
/// occurs by its `counts`, and its density counts by its share too.
fn greedy(candidates: &[(usize, Vec<[f64; 2]>)], counts: &[f64], shares: &[f64]) -> Vec<usize> {
    let mut sums = vec![[0.0; 2]; counts.len()];
    let total: f64 = counts.iter().zip(shares).map(|(count, share)| count * share).sum();
    let mut steps: Vec<(f64, usize)> = Vec::new();
    for size in (1..=if candidates.len() > 1 { PICKS } else { 1 }).map(|size| size as f64) {
        let loss = |own: &[[f64; 2]]| {
            let (mut squares, mut nats) = (0.0, 0.0);
            for (row, count) in counts.iter().enumerate() {
                squares += count * ((sums[row][0] + own[row][0]) / size).powi(2);
                nats += count * shares[row] * ((sums[row][1] + own[row][1]) / size).ln();
            }
            0.5 * squares.max(f64::MIN_POSITIVE).ln() - DENSITY_WEIGHT * nats / total
        };
        let losses = candidates.iter().map(|(index, own)| (loss(own), *index, own));
        let Some((loss, index, own)) = losses.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
        sums.iter_mut().zip(own).for_each(|(sum, own)| *sum = [sum[0] + own[0], sum[1] + own[1]]);
        steps.push((loss, index));
    }
    let best = (0..steps.len()).min_by(|&a, &b| steps[a].0.total_cmp(&steps[b].0)).unwrap_or(0);
    steps.into_iter().take(best + 1).map(|(_, index)| index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::normal;
    use crate::testing::rng;

    /// 2,000 responses of N(0, 1) in a `unit`, and recipes whose means are off by N(0, miss²) and which claim an sd.
    fn stacked(unit: f64, recipes: &[(f64, f64)]) -> (Vec<HeldOut>, Vec<Entry>) {
        let rng = &mut rng(0);
        let row = |row: usize| HeldOut { row, place: row, y: unit * normal(rng), weight: 1.0, cluster: row };
        let rows: Vec<HeldOut> = (0..2000).map(row).collect();
        let entry = |&(miss, sd): &(f64, f64)| {
            let forecast = |row: &HeldOut| {
                let mean = miss * normal(rng);
                let log_density = -0.5 * ((row.y / unit - mean) / sd).powi(2) - sd.ln() - unit.ln();
                Forecast { mean: unit * mean, log_density, cdfs: [0.5; 2] }
            };
            Entry { forecasts: rows.iter().map(forecast).collect(), ..Entry::default() }
        };
        let entries = recipes.iter().map(entry).collect();
        (rows, entries)
    }

    #[test]
    fn no_structure_is_left_where_a_recipe_does_as_well_without_the_local_component() {
        let (rows, mut entries) = stacked(1.0, &[(0.3, 1.0), (1.0, 1.4), (0.0, 1.0)]);
        (entries[0].leaves_structure, entries[0].recipe.local) = (true, Some(LocalPart::Whole));
        assert!(leaves_structure(&rows, &entries[0], &entries[..2]));
        assert!(!leaves_structure(&rows, &entries[0], &entries));
    }

    #[test]
    fn independent_errors_share_the_weight_and_a_wild_mean_or_a_wrong_width_gets_none() {
        for unit in [1e-300, 1.0, 1e300] {
            let (rows, entries) = stacked(unit, &[(0.5, 1.1), (0.5, 1.1), (10.0, 10.0), (0.5, 0.1)]);
            let weights = weights(&rows, &entries, |_| true);
            // The best weight is ½. Its standard error is 1/√(2,000 × 2 × 0.5²) = 0.03.
            assert!((weights[0] - 0.5).abs() < 0.12 && weights[2..] == [0.0; 2], "{weights:?}");
        }
    }
}
