//! Rank-normalised split R-hat and bulk ESS (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021), with ArviZ's
//! conventions.

use super::stability::median;
use crate::data::Points;
use crate::random::{Purpose, stream};
use crate::sampler::groups::Groups;
use rand::RngExt;
use rayon::prelude::*;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::stats::{mean, quantile, ranks, variance};

/// The number of probe rows.
pub const PROBES: usize = 64;
/// A run stores its probes, so a very wide table gets only as many as make this many numbers, but at least so many.
const PROBE_VALUES: usize = 1 << 19;
const MIN_PROBES: usize = 8;
/// Chains are in different modes if, after this many draws each, R-hat is above `MODES_RHAT` though each chain alone
/// has an effective sample size of `MODES_ESS`.
const MODES_DRAWS: usize = 1000;
const MODES_RHAT: f64 = 1.1;
const MODES_ESS: f64 = 50.0;

/// The probe rows, at which f is followed from draw to draw. Unlike a node's parameters, f does not depend on labels.
/// They are the last of the shuffled training rows; with too few of those, also points between two random rows.
/// A model that `interpolates` has only such points, since f does not move at its rows.
/// A fit that has draws keeps their `count`.
pub fn choose_probes(x: &Points, count: Option<usize>, interpolates: bool, seed: u64) -> Points {
    let count = count.unwrap_or((PROBE_VALUES / x.dim()).clamp(MIN_PROBES, PROBES));
    let n = x.count();
    let mut rng = stream(seed, Purpose::Probes, 0);
    let mut blend = |index: usize| match n.checked_sub(index + 1).filter(|_| !interpolates) {
        Some(row) => (row, row, 0.0),
        None => (rng.random_range(0..n), rng.random_range(0..n), rng.random()),
    };
    let blends: Vec<(usize, usize, f64)> = (0..count).map(&mut blend).collect();
    Points::from_fn(count, x.dim(), |i, j| {
        let (first, second, share) = blends[i];
        (1.0 - share) * x.at(first, j) + share * x.at(second, j)
    })
}

/// How well the chains have mixed in σ.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct NoiseMixing {
    /// The rank-normalised split R-hat.
    pub rhat: f64,
    /// The bulk effective sample size.
    pub ess: f64,
}

impl NoiseMixing {
    /// From each draw's σ, listed iteration after iteration with the chains innermost. `None` if it is constant.
    pub(crate) fn of(noise_sds: &[f64], chains: usize) -> Option<Self> {
        let draws: Vec<_> = noise_sds.iter().map(|&sd| vec![sd]).collect();
        diagnose(&series(&draws, chains, 0)).map(|(rhat, ess)| Self { rhat, ess })
    }
}

/// How well the chains have mixed, over the draws of f at the probe rows.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Mixing {
    /// The median over the probes of the rank-normalised split R-hat.
    pub rhat_median: f64,
    /// The worst R-hat.
    pub rhat_max: f64,
    /// The median over the probes of the bulk effective sample size.
    pub ess_median: f64,
    /// The smallest effective sample size.
    pub ess_min: f64,
    /// The median over the probes of the predicted mean's Monte Carlo standard error, as a share of the predicted `sd`.
    /// It is taken between the chains, or between the superchains if there are any. A summary adds what thinning leaves.
    pub mc_error: f64,
    /// The median over the probes of nested R-hat, if there are superchains.
    pub nested_rhat: Option<f64>,
}

impl Mixing {
    pub(crate) const RHAT_MEDIAN: f64 = 1.01;
    pub(crate) const RHAT_MAX: f64 = 1.05;
    pub(crate) const ESS_MEDIAN: f64 = 400.0;
    pub(crate) const MC_ERROR: f64 = 0.25;

    /// From the probes' values in each draw, listed iteration after iteration with the chains innermost.
    pub(crate) fn of(draws: &[Vec<f64>], groups: Groups) -> Self {
        let chains = groups.chains;
        let probe = |probe: usize| diagnose(&series(draws, chains, probe));
        // A probe that never moves, because the clip holds it, says nothing. If none moves, nothing has mixed.
        let mut probes: Vec<_> = (0..draws[0].len()).into_par_iter().filter_map(probe).collect();
        if probes.is_empty() {
            probes.push((STUCK, 1.0));
        }
        let (mut rhats, mut sizes): (Vec<f64>, Vec<f64>) = probes.into_iter().unzip();
        Self {
            mc_error: mc_error(draws, groups),
            nested_rhat: groups.are_superchains().then(|| {
                let at = |probe: usize| draws.iter().map(|draw| draw[probe]).collect::<Vec<_>>();
                median((0..draws[0].len()).map(|probe| groups.nested_rhat(&at(probe)))).unwrap_or(STUCK)
            }),
            rhat_median: quantile(&mut rhats, 0.5),
            rhat_max: quantile(&mut rhats, 1.0),
            ess_median: quantile(&mut sizes, 0.5),
            ess_min: quantile(&mut sizes, 0.0),
        }
    }

    /// Whether at some probe the chains differ widely, though each has long agreed with itself.
    pub(crate) fn in_different_modes(draws: &[Vec<f64>], chains: usize) -> bool {
        let apart = |probe: usize| {
            let series = series(draws, chains, probe);
            let steady = |chain: &[Vec<f64>]| diagnose(chain).is_none_or(|(_, size)| size >= MODES_ESS);
            series.chunks(1).all(steady) && diagnose(&series).is_some_and(|(rhat, _)| rhat > MODES_RHAT)
        };
        draws.len() >= MODES_DRAWS * chains && (0..draws[0].len()).into_par_iter().any(apart)
    }

    pub(crate) fn chains_agree(&self) -> bool {
        self.rhat_median <= Self::RHAT_MEDIAN && self.rhat_max <= Self::RHAT_MAX
    }

    pub(crate) fn superchains_agree(&self) -> bool {
        self.nested_rhat.is_some_and(|rhat| rhat <= Self::RHAT_MEDIAN)
    }

    /// How many times as many draws would converge, if the chains mix: R-hat² − 1 then falls as one over the draws.
    /// Superchains need only agree.
    pub(crate) fn draws_to_converge(&self) -> f64 {
        let excess = |rhat: f64, most: f64| (rhat * rhat - 1.0) / (most * most - 1.0);
        let of_chains = excess(self.rhat_max, Self::RHAT_MAX).max(Self::ESS_MEDIAN / self.ess_median);
        self.nested_rhat.map_or(of_chains, |rhat| excess(rhat, Self::RHAT_MEDIAN))
    }

    pub(crate) fn converged(&self) -> bool {
        self.chains_agree() && self.ess_median >= Self::ESS_MEDIAN
    }
}

/// [`Mixing::mc_error`] of the probes' values in some whole iterations.
fn mc_error(draws: &[Vec<f64>], groups: Groups) -> f64 {
    let share = |probe: usize| {
        let values: Vec<f64> = draws.iter().map(|draw| draw[probe]).collect();
        groups.standard_error(&values) / variance(&values).sqrt()
    };
    median((0..draws[0].len()).map(share)).unwrap_or(1.0)
}

/// Each chain's values at a probe.
pub fn series(draws: &[Vec<f64>], chains: usize, probe: usize) -> Vec<Vec<f64>> {
    (0..chains).map(|chain| draws.iter().skip(chain).step_by(chains).map(|draw| draw[probe]).collect()).collect()
}

/// R-hat is infinite for chains that stand still apart. JSON has no infinity, so it is reported as this.
const STUCK: f64 = 999.0;

/// R-hat and bulk ESS of one quantity; `None` if it is constant.
pub fn diagnose(chains: &[Vec<f64>]) -> Option<(f64, f64)> {
    let half = chains[0].len() / 2;
    let split: Vec<f64> =
        chains.iter().flat_map(|chain| chain[..half].iter().chain(&chain[chain.len() - half..])).copied().collect();
    if split.iter().all(|&value| value == split[0]) {
        return None;
    }
    let median = quantile(&mut split.clone(), 0.5);
    let bulk = scores(&split);
    let folded = scores(&split.iter().map(|value| (value - median).abs()).collect::<Vec<_>>());
    Some((rhat(&bulk, half).max(rhat(&folded, half)).min(STUCK), effective_size(&bulk, half)))
}

/// The normal quantiles of the values' ranks.
fn scores(values: &[f64]) -> Vec<f64> {
    let count = values.len() as f64;
    ranks(values).iter().map(|rank| Normal::standard().inverse_cdf((rank - 0.375) / (count + 0.25))).collect()
}

/// The mean variance within the chains, and the estimate of the variance that also counts their differences.
fn variances(values: &[f64], length: usize) -> (f64, f64) {
    let within = mean(&values.chunks(length).map(variance).collect::<Vec<_>>());
    let between = variance(&values.chunks(length).map(mean).collect::<Vec<_>>());
    (within, within * (length - 1) as f64 / length as f64 + between)
}

fn rhat(values: &[f64], length: usize) -> f64 {
    let (within, pooled) = variances(values, length);
    (pooled / within).sqrt()
}

/// For each lag, the sum over the centred chains of xᵢ · xᵢ₊ₗ. Chains that disagree need every lag, hence the FFT.
fn lagged_products(values: &[f64], length: usize) -> Vec<f64> {
    let size = (2 * length).next_power_of_two();
    let fft = FftPlanner::new().plan_fft_forward(size);
    let mut power = vec![Complex::ZERO; size];
    for chain in values.chunks(length) {
        let mean = mean(chain);
        let mut spectrum: Vec<Complex<f64>> = chain.iter().map(|value| Complex::from(value - mean)).collect();
        spectrum.resize(size, Complex::ZERO);
        fft.process(&mut spectrum);
        power.iter_mut().zip(spectrum).for_each(|(power, term)| power.re += term.norm_sqr());
    }
    // The power is real and even, so the forward transform also inverts it.
    fft.process(&mut power);
    power[..length].iter().map(|product| product.re / size as f64).collect()
}

/// Sums the autocorrelations in pairs, while the pairs stay positive and kept from rising (Geyer's rule).
fn effective_size(values: &[f64], length: usize) -> f64 {
    let (within, pooled) = variances(values, length);
    let count = values.len() as f64;
    let products = lagged_products(values, length);
    let correlation = |lag: usize| 1.0 - (within - products[lag] / count) / pooled;
    let mut even = 1.0;
    let mut odd = correlation(1);
    let mut time = -1.0;
    let mut ceiling = f64::INFINITY;
    let mut lag = 0;
    while lag + 4 < length && even + odd > 0.0 {
        ceiling = ceiling.min(even + odd);
        time += 2.0 * ceiling;
        lag += 2;
        even = correlation(lag);
        odd = correlation(lag + 1);
    }
    time += if even + odd >= 0.0 { even } else { even.max(0.0) };
    count / time.max(1.0 / count.log10())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Autoregressive chains from a Lehmer generator, each shifted a little further.
    fn series(chains: usize, length: usize, memory: f64, shift: f64) -> Vec<Vec<f64>> {
        let mut state = 12345_u64;
        let chain = |chain: usize| {
            let mut value = 0.0;
            let next = |_| {
                state = state * 48271 % 2_147_483_647;
                value = memory * value + state as f64 / 2_147_483_647.0 - 0.5;
                value + shift * chain as f64
            };
            (0..length).map(next).collect()
        };
        (0..chains).map(chain).collect()
    }

    /// The expected values are from `arviz.rhat` and `arviz.ess`, version 0.23.4.
    #[test]
    fn agrees_with_arviz() {
        let mut tied = series(4, 100, 0.5, 0.0);
        tied.iter_mut().flatten().for_each(|value| *value = (4.0 * *value).floor());
        for (chains, rhat, size) in [
            (series(4, 200, 0.8, 0.0), 1.0397445787590023, 123.77636962514576),
            (series(4, 101, 0.3, 0.2), 1.3209397673847902, 10.829937596347591),
            (series(2, 300, -0.6, 0.0), 0.9976651613583947, 1666.890750230186),
            (series(3, 50, 0.95, 0.0), 1.1915565276169338, 12.152799187638106),
            (series(2, 9, 0.1, 0.0), 1.374707043920132, 19.265919722494797),
            (tied, 1.0036238658604568, 179.86402114975886),
        ] {
            let got = diagnose(&chains).unwrap();
            assert!((got.0 - rhat).abs() < 1e-9 && (got.1 - size).abs() < 1e-6, "{got:?} against {rhat}, {size}");
        }
    }

    #[test]
    fn chains_are_in_different_modes_only_if_each_is_long_and_steady() {
        let apart = |length: usize, memory: f64, shift: f64| {
            let chains = series(4, length, memory, shift);
            let draws: Vec<_> = (0..4 * length).map(|draw| vec![chains[draw % 4][draw / 4]]).collect();
            (Mixing::of(&draws, Groups::new(4)).chains_agree(), Mixing::in_different_modes(&draws, 4))
        };
        assert_eq!([apart(1000, 0.3, 0.0), apart(1000, 0.3, 0.2)], [(true, false), (false, true)]);
        assert_eq!([apart(500, 0.3, 0.2), apart(1000, 0.998, 0.0)], [(false, false); 2]);
    }

    #[test]
    fn chains_that_stand_still_have_not_converged() {
        for values in [[0.5, 0.5], [0.5, 0.7]] {
            let mixing = Mixing::of(&(0..2000).map(|draw| vec![values[draw % 2]]).collect::<Vec<_>>(), Groups::new(2));
            assert!(!mixing.chains_agree() && mixing.rhat_max.is_finite() && mixing.ess_median < 10.0, "{mixing:?}");
        }
    }
}
