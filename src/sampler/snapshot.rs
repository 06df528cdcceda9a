//! A chain without what follows from its state and the rows, for a checkpoint.

use super::adapt::HmcParameters;
use super::chain::Chain;
use super::mask::InclusionMask;
use super::sweep::{MoveCounts, TunedChain};
use crate::density::Target;
use crate::error::Result;
use crate::model::State;
use crate::random::Stream;

pub struct ChainSnapshot {
    pub state: State,
    pub mask: InclusionMask,
    pub rng: Stream,
    pub log_density: f64,
    pub log_conditional: Option<f64>,
    pub hmc: Vec<HmcParameters>,
    pub counts: MoveCounts,
}

impl ChainSnapshot {
    pub fn new(TunedChain { chain, hmc, counts }: &TunedChain) -> Self {
        Self {
            state: chain.state.clone(),
            mask: chain.mask.clone(),
            rng: chain.rng.clone(),
            log_density: chain.density.total(),
            log_conditional: chain.log_conditional,
            hmc: hmc.clone(),
            counts: *counts,
        }
    }

    pub fn restore(snapshots: Vec<Self>, target: Target) -> Result<Vec<TunedChain>> {
        let chains =
            Chain::start(target, snapshots.iter().map(|each| (each.state.clone(), each.rng.clone())).collect())?;
        let restored = snapshots.into_iter().zip(chains).map(|(snapshot, mut chain)| {
            // A device that rounds differently has a q of its own.
            chain.log_conditional = snapshot.log_conditional.filter(|_| chain.density.total() == snapshot.log_density);
            chain.mask = snapshot.mask;
            TunedChain { chain, hmc: snapshot.hmc, counts: snapshot.counts }
        });
        Ok(restored.collect())
    }
}
