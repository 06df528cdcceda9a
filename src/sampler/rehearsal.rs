//! Chains that make the same iteration again and again, for a benchmark to time.

use super::chain::Chain;
use super::dynamics::Dynamics;
use super::ensemble::{Member, Pace, Tally, iterate};
use crate::data::Points;
use crate::error::Result;
use crate::model::State;
use crate::random::Stream;
use crate::target::{Job, Mode, Target};

/// So short that no trajectory ends early.
const STEP: f64 = 1e-3;
/// About what tuned chains take.
const STEPS: f64 = 14.0;

pub struct Rehearsal {
    members: Vec<Member>,
    /// The first chain's state under its guides.
    scored: State,
}

impl Rehearsal {
    /// All the chains get the metric and the guides of the first. `x` holds the target's rows.
    pub fn new(target: Target, x: &Points, starts: Vec<(State, Stream)>) -> Result<Self> {
        let mut chains = Chain::start(target, starts)?;
        let evaluated = target.evaluate(Mode::Collapsed, &[chains[0].job()])?.remove(0);
        chains.iter_mut().for_each(|chain| chain.remember(evaluated.as_ref()));
        let mut dynamics = Dynamics::new(target, &chains[0], Mode::Collapsed, true);
        dynamics.refresh(target, x, &chains[0], &vec![0.0; chains[0].state.values.len()], 1.0);
        dynamics.log_step = STEP.ln();
        let scored = chains[0].factored.scored(&chains[0].state, &dynamics.guides).0;
        let member = |chain| Member { chain, dynamics: vec![dynamics.clone()], tally: Tally::default() };
        Ok(Self { members: chains.into_iter().map(member).collect(), scored })
    }

    /// What a leapfrog step asks of the target.
    pub fn jobs(&self) -> Vec<Job<'_>> {
        self.members.iter().map(|member| Job::new(&self.scored, None).guided(&member.dynamics[0].guides)).collect()
    }

    /// One iteration from the start. Returns the gradients that each chain took.
    pub fn iterate(&self, target: Target) -> Result<usize> {
        let (mut members, mut lengths) = (self.members.clone(), self.members[0].chain.rng.clone());
        iterate(
            target,
            &mut members.iter_mut().collect::<Vec<_>>(),
            Pace { most_steps: STEPS, ..Pace::USUAL },
            &mut lengths,
        )?;
        Ok(members[0].tally.gradients)
    }
}
