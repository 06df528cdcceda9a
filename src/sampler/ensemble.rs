//! The chains together with their tuning, and the moves that make up one iteration.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::chain::{Chain, Outcome};
use super::hamiltonian::{self, Dynamics};
use super::jump;
use crate::error::Result;
use crate::random::Stream;
use crate::target::{Mode, Target};

/// The mean length of a trajectory, in the metric's units; half an oscillation of a Gaussian target is π.
const TRAJECTORY: f64 = 3.0;
const MOST_STEPS: f64 = 32.0;
const JUMPS: usize = 2;

/// Every chain's dynamics in one mode.
pub struct Moves {
    pub mode: Mode,
    pub dynamics: Vec<Dynamics>,
}

/// Counts of one chain's work.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub gradients: usize,
    pub trajectories: usize,
    pub accepted_trajectories: usize,
    pub jumps: usize,
    pub accepted_jumps: usize,
    /// Proposals of either kind that were rejected because they were not numbers.
    pub failed: usize,
}

pub struct Ensemble {
    pub chains: Vec<Chain>,
    /// Collapsed moves, then joint ones if the last clip binds.
    pub moves: Vec<Moves>,
    pub tallies: Vec<Tally>,
    /// Draws the trajectories' lengths, which all chains share so that a batch stays in step.
    pub lengths: Stream,
}

impl Ensemble {
    /// One iteration of every chain. Returns the trajectories' outcomes, by mode and chain.
    pub fn iterate(&mut self, target: Target) -> Result<Vec<Vec<Outcome>>> {
        let mut all = Vec::new();
        for Moves { mode, dynamics } in &self.moves {
            let log_step = dynamics.iter().map(|dynamics| dynamics.step.ln()).sum::<f64>() / dynamics.len() as f64;
            let typical = (TRAJECTORY / log_step.exp()).min(MOST_STEPS);
            let steps = (typical * self.lengths.random_range(0.6..1.4)).ceil() as usize;
            let outcomes = hamiltonian::transition(target, *mode, &mut self.chains, dynamics, steps)?;
            for (tally, outcome) in self.tallies.iter_mut().zip(&outcomes) {
                tally.gradients += steps + 1;
                tally.trajectories += 1;
                tally.accepted_trajectories += usize::from(outcome.accepted);
                tally.failed += usize::from(outcome.failed);
            }
            for _ in 0..JUMPS {
                for (tally, outcome) in self.tallies.iter_mut().zip(jump::transition(target, *mode, &mut self.chains)?)
                {
                    tally.jumps += 1;
                    tally.accepted_jumps += usize::from(outcome.accepted);
                    tally.failed += usize::from(outcome.failed);
                }
            }
            all.push(outcomes);
        }
        Ok(all)
    }
}
