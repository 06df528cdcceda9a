//! An iteration under a compressed likelihood, accepted or rejected on all the rows: a surrogate transition (Liu, 2001).
//!
//! A sweep that runs backward on a coin's toss is reversible under the compressed posterior p̃, and so are several in a row.
//! As a proposal from θ to θ′ they therefore have the Metropolis–Hastings ratio p(θ′) p̃(θ) / (p(θ) p̃(θ′)), whatever p̃ is.

use rand::RngExt;

use super::chain::Chain;
use super::sweep::{HmcInfo, MoveCounts, SweepOptions, TunedChain, sweep};
use crate::density::{Batch, Density, Target};
use crate::error::Result;
use crate::random::Stream;

/// A compressed posterior, and the sweeps under it that make one proposal.
#[derive(Clone, Copy)]
pub struct Surrogate<'a> {
    pub target: Target<'a>,
    pub sweeps: usize,
}

/// One iteration of every chain. Before and after it, a chain has the density of the `whole` target.
/// Returns how each one's Hamiltonian moves went, with the correction counted in their acceptance.
pub fn surrogate_transition(
    whole: Target,
    surrogate: Surrogate,
    chains: &mut [&mut TunedChain],
    options: SweepOptions,
    lengths: &mut Stream,
) -> Result<Vec<Vec<HmcInfo>>> {
    let starts = enter(surrogate.target, chains)?;
    let mut all = vec![Vec::new(); chains.len()];
    for _ in 0..surrogate.sweeps {
        let reversed = lengths.random();
        let infos = sweep(surrogate.target, chains, SweepOptions { reversed, ..options }, lengths)?;
        for (all, mut infos) in all.iter_mut().zip(infos) {
            if reversed {
                infos.reverse();
            }
            all.extend(infos);
        }
    }
    for (infos, (log_ratio, accepted)) in all.iter_mut().zip(correct(whole, chains, starts)?) {
        for HmcInfo { outcome, correction, .. } in infos {
            outcome.probability *= log_ratio.map_or(1.0, |own| own.exp().min(1.0));
            outcome.accepted &= accepted;
            *correction = log_ratio;
        }
    }
    Ok(all)
}

/// The share of some corrections that would be accepted in equilibrium, from their `log_ratios`. By reversibility a ratio r is then
/// r times as rare as its inverse, so this equals the mean acceptance probability. That mean is too high while the chains still climb,
/// when most of a poor coreset's errors are in the proposal's favour; this is not.
pub fn equilibrium_acceptance(log_ratios: &[f64]) -> f64 {
    log_ratios.iter().map(|own| 2.0 / (1.0 + own.abs().exp())).sum::<f64>() / log_ratios.len().max(1) as f64
}

/// A chain before its sweeps.
pub(super) struct Start {
    chain: Chain,
    counts: MoveCounts,
    /// Its log density under the compressed likelihood.
    compressed: f64,
}

fn densities<'a>(target: Target, chains: impl Iterator<Item = Option<&'a Chain>>) -> Result<Batch<Density>> {
    target.densities(&chains.map(|chain| Some((&chain?.state, &chain?.factored.network))).collect::<Vec<_>>())
}

/// Gives each chain the density of the `compressed` target.
pub(super) fn enter(compressed: Target, chains: &mut [&mut TunedChain]) -> Result<Vec<Start>> {
    let densities = densities(compressed, chains.iter().map(|tuned| Some(&tuned.chain)))?;
    let start = |(tuned, density): (&mut &mut TunedChain, Option<Density>)| {
        tuned.chain.log_conditional = None;
        let chain = tuned.chain.clone();
        // Without a density every move fails, and is counted.
        tuned.chain.density = density.unwrap_or(Density { prior: f64::NAN, ..Density::default() });
        Start { chain, counts: tuned.counts, compressed: tuned.chain.density.total() }
    };
    Ok(chains.iter_mut().zip(densities).map(start).collect())
}

/// Accepts or rejects each chain's sweeps. Returns the log ratio if they have moved it, and whether they were accepted.
pub(super) fn correct(
    whole: Target,
    chains: &mut [&mut TunedChain],
    starts: Vec<Start>,
) -> Result<Vec<(Option<f64>, bool)>> {
    let moved = |tuned: &TunedChain, start: &Start| tuned.chain.state != start.chain.state;
    let ends = chains.iter().zip(&starts).map(|(tuned, start)| moved(tuned, start).then_some(&tuned.chain));
    let densities = densities(whole, ends)?;
    let decide = |((tuned, start), density): ((&mut &mut TunedChain, Start), Option<Density>)| {
        let TunedChain { chain, counts, .. } = &mut **tuned;
        chain.log_conditional = None;
        if chain.state == start.chain.state {
            chain.density = start.chain.density;
            return (None, true);
        }
        let gain = density.map(|end| end.total() - start.chain.density.total());
        let log_ratio = gain.map(|gain| gain - (chain.density.total() - start.compressed)).filter(|own| !own.is_nan());
        counts.corrections += 1;
        counts.failed += usize::from(log_ratio.is_none());
        let log_ratio = log_ratio.unwrap_or(f64::NEG_INFINITY);
        if let Some(density) = density.filter(|_| chain.rng.random::<f64>() < log_ratio.exp()) {
            chain.density = density;
            counts.accepted_corrections += 1;
            return (Some(log_ratio), true);
        }
        counts.accepted_trajectories = start.counts.accepted_trajectories;
        counts.accepted_bandwidths = start.counts.accepted_bandwidths;
        counts.accepted_births_and_deaths = start.counts.accepted_births_and_deaths;
        let rng = chain.rng.clone();
        *chain = start.chain;
        chain.rng = rng;
        if whole.model.width.is_some() {
            tuned.refit(whole);
        }
        (Some(log_ratio), false)
    };
    Ok(chains.iter_mut().zip(starts).zip(densities).map(decide).collect())
}
