//! Chains that make the same iteration again and again, for a benchmark to time.

use crate::data::Points;
use crate::density::{Job, Scheme, Target};
use crate::error::Result;
use crate::model::State;
use crate::random::Stream;
use crate::sampler::adapt::HmcParameters;
use crate::sampler::chain::Chain;
use crate::sampler::sweep::{SweepOptions, TunedChain, sweep};

/// A step so short that no trajectory ends early.
const STEP: f64 = 1e-3;
/// About the leapfrog steps that tuned chains take.
const STEPS: f64 = 14.0;

pub struct Fixture {
    chains: Vec<TunedChain>,
    /// The first chain's state in its non-centred coordinates.
    non_centred: State,
}

impl Fixture {
    /// All the chains get the mass matrix and the sites of the first. `x` holds the target's rows.
    pub fn new(target: Target, x: &Points, starts: Vec<(State, Stream)>) -> Result<Self> {
        let mut chains = Chain::start(target, starts)?;
        let evaluated = target.evaluate(Scheme::Collapsed, &[chains[0].job()])?.remove(0);
        chains.iter_mut().for_each(|chain| chain.note_conditional(evaluated.as_ref()));
        let mut hmc = HmcParameters::new(target, &chains[0], Scheme::Collapsed, true);
        hmc.update(target, x, &chains[0], &vec![0.0; chains[0].state.values.len()], 1.0);
        hmc.log_step = STEP.ln();
        let (non_centred, _) = chains[0].factored.to_non_centred(&chains[0].state, &hmc.sites);
        Ok(Self {
            chains: chains.into_iter().map(|chain| TunedChain::new(chain, vec![hmc.clone()])).collect(),
            non_centred,
        })
    }

    /// The states whose gradients one leapfrog step asks for.
    pub fn jobs(&self) -> Vec<Job<'_>> {
        self.chains.iter().map(|tuned| Job::new(&self.non_centred, None).non_centred(&tuned.hmc[0].sites)).collect()
    }

    /// One iteration from the start. Returns the gradients that each chain took.
    pub fn iterate(&self, target: Target) -> Result<usize> {
        let mut chains = self.chains.clone();
        let mut lengths = chains[0].chain.rng.clone();
        let options = SweepOptions { max_steps: STEPS, ..SweepOptions::new(target) };
        sweep(target, &mut chains.iter_mut().collect::<Vec<_>>(), options, &mut lengths)?;
        Ok(chains[0].counts.gradients)
    }
}
