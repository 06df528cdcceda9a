//! Checks that the left-out rows' errors hold no more signal along any input, and no trend in their size.

use rayon::prelude::*;
use statrs::distribution::{ChiSquared, ContinuousCDF};

use crate::data::{Points, Scaling, spans};
use crate::periodogram::Periodogram;
use crate::stats::{distinct, is_clear, mean, ranks, rms, variance};
use crate::store::{Pattern, PatternKind, Record};

/// The chance of each kind of finding in plain noise, over all the inputs.
const FALSE_ALARM: f64 = 1e-3;
/// The numbers of equally full bins along an input: for signal, and for size. A category's bins are its levels.
const SIGNAL_BINS: [usize; 4] = [3, 8, 24, 96];
const SIZE_BINS: [usize; 2] = [2, 5];
const MIN_BIN_ROWS: usize = 6;
/// Among many rows a slight pattern is beyond chance too. It counts from this share of the errors' variance, or this
/// ratio between their sizes in two bins.
const MIN_SHARE: f64 = 0.05;
const MIN_RATIO: f64 = 1.6;
/// Standardised errors are cut here, so that no single row makes a pattern.
const MAX_SCORE: f64 = 4.0;

/// The strongest pattern of each kind in the standardised errors at the rows `x`, along the inputs that there is time for.
pub fn patterns(x: &Points, scaling: &Scaling, scores: &[f64], in_time: &(dyn Fn() -> bool + Sync)) -> Vec<Pattern> {
    if !in_time() {
        return Vec::new();
    }
    let scores: Vec<f64> = scores.iter().map(|score| score.clamp(-MAX_SCORE, MAX_SCORE)).collect();
    let rows = scaling.user_rows(x);
    let spans = spans(&scaling.variables);
    let ignored = scaling.ignored();
    let along = |input: usize| {
        // The gaps get bins of their own.
        let values: Vec<f64> = rows.iter().map(|row| row[input].min(f64::INFINITY)).collect();
        let numeric = scaling.variables[input].is_numeric();
        let binnings = |counts: &[usize]| -> Vec<Vec<Vec<usize>>> {
            let counts = counts.iter().filter(|&&count| count * MIN_BIN_ROWS <= values.len());
            if numeric { counts.map(|&count| bins(&values, count)).collect() } else { vec![bins(&values, usize::MAX)] }
        };
        let level = |tests: usize| FALSE_ALARM / (tests * spans.len()) as f64;
        let signal =
            binnings(&SIGNAL_BINS).into_iter().filter_map(|bins| signal(&bins, &scores, level(SIGNAL_BINS.len())));
        let size = binnings(&SIZE_BINS).into_iter().filter_map(|bins| size(&bins, &scores, level(SIZE_BINS.len())));
        let usual = values
            .iter()
            .zip(&scores)
            .filter(|(value, _)| value.is_finite() && !scaling.inputs[spans[input].start].is_outlier(**value));
        let (usual, own): (Vec<f64>, Vec<f64>) = usual.unzip();
        let periodogram = Periodogram::new(&usual, &distinct(&usual)).filter(|_| numeric);
        let cycle = periodogram.and_then(|periodogram| {
            let period = periodogram.period(&own, spans.len())?;
            let mut rest = own.clone();
            periodogram.remove(period, &mut rest);
            let share = 1.0 - variance(&rest) / variance(&own);
            (share > MIN_SHARE).then_some((PatternKind::Cycle { period }, share))
        });
        let found = signal.map(|share| (PatternKind::Signal, share)).chain(cycle);
        let found = found.chain(size.map(|ratio| (PatternKind::Size, ratio)));
        found.map(|(kind, strength)| Pattern { input, kind, strength }).collect::<Vec<_>>()
    };
    let mut all: Vec<Pattern> =
        (0..spans.len()).into_par_iter().filter(|&input| !ignored[input] && in_time()).flat_map_iter(along).collect();
    all.sort_by(|a, b| b.strength.total_cmp(&a.strength));
    let strongest = |size: bool| all.iter().find(|pattern| (pattern.kind == PatternKind::Size) == size).copied();
    [false, true].into_iter().filter_map(strongest).collect()
}

/// The share of a deep fit's squared errors that the local component explains, if that shows structure left behind: if it is
/// much beside what the deep fit leaves or beside what it explains, and so many `standard_errors`. It takes the rows' errors
/// without that component and with it, and the standard deviation of the responses.
pub fn structure_left(errors: [&[f64]; 2], spread: f64, standard_errors: f64) -> Option<f64> {
    const OF_UNEXPLAINED: [f64; 2] = [0.02, 0.15];
    const OF_EXPLAINED: f64 = 0.5;
    let [before, after] = errors.map(|errors| errors.iter().map(|error| (error / spread).powi(2)).collect::<Vec<_>>());
    let gains: Vec<f64> = before.iter().zip(after).map(|(before, after)| before - after).collect();
    let (unexplained, local) = (mean(&before), mean(&gains));
    let [least, enough] = OF_UNEXPLAINED.map(|share| share * unexplained);
    let is_much = local > (OF_EXPLAINED * (1.0 - unexplained)).max(least).min(enough);
    (is_much && is_clear(&gains, 0.., standard_errors)).then_some(local / unexplained)
}

impl Record {
    /// The share of the response's variance that its deep fit leaves on left-out rows, on the scale of f.
    pub fn unexplained(&self) -> Option<f64> {
        let [error, spread] = self.validation.as_ref()?.on_scale_of_f();
        Some((error / spread).powi(2) + self.local.as_ref().map_or(0.0, |local| local.share))
    }
}

/// Whether the size of some errors changes along any of the model's inputs.
pub fn size_varies(x: &Points, errors: &[f64]) -> bool {
    let level = FALSE_ALARM / (SIZE_BINS.len() * x.dim()) as f64;
    let unit = rms(errors);
    let scores: Vec<f64> = errors.iter().map(|error| (error / unit).clamp(-MAX_SCORE, MAX_SCORE)).collect();
    (0..x.dim())
        .into_par_iter()
        .any(|j| SIZE_BINS.iter().any(|&count| size(&bins(&x.column(j), count), &scores, level).is_some()))
}

/// The rows in at most `count` bins of about equal size, by their values. Equal values share a bin.
fn bins(values: &[f64], count: usize) -> Vec<Vec<usize>> {
    let count = count.min(values.len());
    let mut bins = vec![Vec::new(); count];
    for (row, rank) in ranks(values).into_iter().enumerate() {
        bins[(rank as usize - 1) * count / values.len()].push(row);
    }
    bins.retain(|bin| !bin.is_empty());
    bins
}

fn beyond_chance(statistic: f64, freedom: usize, level: f64) -> bool {
    statistic.is_finite() && ChiSquared::new(freedom as f64).is_ok_and(|law| law.sf(statistic) < level)
}

/// The share of the scores' variance that the bins' means explain. Each mean is judged by its own bin's scatter.
fn signal(bins: &[Vec<usize>], scores: &[f64], level: f64) -> Option<f64> {
    let centre = mean(scores);
    let sum = |bin: &[usize], power: i32| bin.iter().map(|&row| (scores[row] - centre).powi(power)).sum::<f64>();
    let statistic: f64 = bins.iter().map(|bin| sum(bin, 1).powi(2) / sum(bin, 2)).sum();
    let explained = bins.iter().map(|bin| sum(bin, 1).powi(2) / bin.len() as f64).sum::<f64>() / variance(scores);
    let share = (explained - bins.len() as f64) / scores.len() as f64;
    (share > MIN_SHARE && beyond_chance(statistic, bins.len(), level)).then_some(share)
}

/// The ratio of the largest bin's mean absolute score to the smallest's, by the Kruskal–Wallis test.
fn size(bins: &[Vec<usize>], scores: &[f64], level: f64) -> Option<f64> {
    let sizes: Vec<f64> = scores.iter().map(|score| score.abs()).collect();
    let ranks = ranks(&sizes);
    let within = |bin: &[usize], values: &[f64]| bin.iter().map(|&row| values[row]).sum::<f64>() / bin.len() as f64;
    let between: f64 = bins.iter().map(|bin| bin.len() as f64 * (within(bin, &ranks) - mean(&ranks)).powi(2)).sum();
    let typical = bins.iter().filter(|bin| bin.len() >= MIN_BIN_ROWS).map(|bin| within(bin, &sizes));
    let ratio = typical.clone().fold(0.0, f64::max) / typical.fold(f64::INFINITY, f64::min).max(1e-6);
    (ratio > MIN_RATIO && beyond_chance(between / variance(&ranks), bins.len() - 1, level)).then_some(ratio)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Table;
    use crate::model::normal;
    use crate::testing::{rng, rows};

    /// The input and the kind of each pattern in scores that are made from the second input and a normal draw.
    fn found(seed: u64, score: impl Fn(f64, f64) -> f64) -> Vec<(usize, PatternKind)> {
        let rng = &mut rng(seed);
        let data = rows(400, 3, rng);
        let table = Table::new(&["a", "b", "c"], &data.x.rows(400), "y", &data.y).unwrap();
        let scaling = Scaling::identity(&table, table.variables.clone());
        let scores: Vec<f64> = data.x.column(1).into_iter().map(|b| score(b, normal(rng))).collect();
        patterns(&data.x, &scaling, &scores, &|| true)
            .into_iter()
            .map(|pattern| (pattern.input, pattern.kind))
            .collect()
    }

    #[test]
    fn each_kind_is_found_along_its_input() {
        assert_eq!(found(0, |b, noise| noise + if b > 0.3 { 0.7 } else { -0.3 }), [(1, PatternKind::Signal)]);
        assert_eq!(found(1, |b, noise| noise * (1.2 + b)), [(1, PatternKind::Size)]);
        let cycle = found(2, |b, noise| noise + (400.0 * b).sin());
        let expected = std::f64::consts::TAU / 400.0;
        assert!(matches!(cycle[..], [(1, PatternKind::Cycle { period })] if (period / expected - 1.0).abs() < 0.01));
    }

    #[test]
    fn noise_of_any_shape_has_none() {
        for seed in 0..20 {
            assert_eq!(found(seed, |_, noise| noise), []);
            assert_eq!(found(seed, |_, noise| noise.exp() - 1.65), []);
        }
    }
}
