//! The reported chains. Each holds one tuned chain for every depth, and at each iteration moves and reports one of
//! them, picked by the depths' probabilities. So all reported draws have the same weight, and a depth costs in
//! proportion to its probability.

use rand::RngExt;

use super::adapt::HmcParameters;
use super::chain::Chain;
use super::partners::Partners;
use super::reassign::reassign;
use super::snapshot::ChainSnapshot;
use super::surrogate::{Surrogate, surrogate_transition};
use super::sweep::{HmcInfo, MoveCounts, SweepOptions, TunedChain, sweep};
use crate::density::Target;
use crate::error::Result;
use crate::options::tuning::ExchangeOptions;
use crate::random::Stream;

/// `C` is a tuned chain, or its snapshot.
pub struct DepthMixture<C = TunedChain> {
    /// By depth and chain.
    pub chains: Vec<Vec<C>>,
    /// The probability of each depth.
    pub probabilities: Vec<f64>,
    /// Each reported chain's counts, over all its depths.
    pub counts: Vec<MoveCounts>,
    /// Draws the trajectories' lengths.
    pub lengths: Stream,
    /// Draws the depths.
    pub picks: Stream,
}

impl DepthMixture<ChainSnapshot> {
    pub fn restore(self, target: Target) -> Result<DepthMixture> {
        let Self { chains, probabilities, counts, lengths, picks } = self;
        let chains = chains.into_iter().map(|chains| ChainSnapshot::restore(chains, target)).collect::<Result<_>>()?;
        Ok(DepthMixture { chains, probabilities, counts, lengths, picks })
    }
}

impl DepthMixture {
    pub fn new(chains: Vec<Vec<TunedChain>>, probabilities: Vec<f64>, lengths: Stream, picks: Stream) -> Self {
        Self { counts: vec![MoveCounts::default(); chains[0].len()], chains, probabilities, lengths, picks }
    }

    pub fn snapshot(&self, target: Target) -> DepthMixture<ChainSnapshot> {
        let snapshot = |tuned| {
            let mut snapshot = ChainSnapshot::new(tuned);
            // Only births and deaths change a mass matrix after warm-up.
            snapshot.hmc.iter_mut().filter(|_| target.model.width.is_none()).for_each(HmcParameters::forget_curvature);
            snapshot
        };
        DepthMixture {
            chains: self.chains.iter().map(|chains| chains.iter().map(snapshot).collect()).collect(),
            probabilities: self.probabilities.clone(),
            counts: self.counts.clone(),
            lengths: self.lengths.clone(),
            picks: self.picks.clone(),
        }
    }

    /// The next draw of every reported chain, and how its Hamiltonian moves went. They follow the `surrogate`,
    /// if there is one.
    pub fn iterate(
        &mut self,
        target: Target,
        surrogate: Option<Surrogate>,
        partners: &Partners,
    ) -> Result<Vec<(&Chain, Vec<HmcInfo>)>> {
        let picks: Vec<usize> = (0..self.counts.len()).map(|_| self.pick()).collect();
        let mut picked: Vec<(usize, &mut TunedChain)> = Vec::new();
        for (depth, chains) in self.chains.iter_mut().enumerate() {
            picked.extend(chains.iter_mut().enumerate().filter(|&(chain, _)| picks[chain] == depth));
        }
        picked.sort_by_key(|&(chain, _)| chain);
        let mut picked: Vec<&mut TunedChain> = picked.into_iter().map(|(_, tuned)| tuned).collect();
        picked.iter_mut().zip(&self.counts).for_each(|(tuned, counts)| tuned.counts = *counts);
        let followed = surrogate.map_or(target, |surrogate| surrogate.target);
        let options = SweepOptions { partners: Some(partners), ..SweepOptions::new(followed) };
        let infos = match surrogate {
            Some(surrogate) => surrogate_transition(target, surrogate, &mut picked, options, &mut self.lengths)?,
            None => sweep(target, &mut picked, options, &mut self.lengths)?,
        };
        let ExchangeOptions { rounds, compressed_rounds, .. } = target.tuning.exchange;
        reassign(target, partners, &mut picked, surrogate.map_or(rounds, |_| compressed_rounds))?;
        self.counts = picked.iter().map(|tuned| tuned.counts).collect();
        Ok(picked.into_iter().map(|tuned| &tuned.chain).zip(infos).collect())
    }

    /// The index of a depth, drawn by the probabilities.
    fn pick(&mut self) -> usize {
        let mut left: f64 = self.picks.random();
        let passed = |probability: &f64| {
            left -= probability;
            left < 0.0
        };
        // Rounding can leave the sum a hair below one.
        let last = self.probabilities.iter().rposition(|&probability| probability > 0.0).unwrap_or(0);
        self.probabilities.iter().position(passed).unwrap_or(last)
    }
}
