//! Chains together with their tuning, and the moves that make up one iteration.

use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::chain::{Chain, Outcome, Proposal, settle};
use super::dynamics::Dynamics;
use super::{hamiltonian, jump, resize, shift};
use crate::error::Result;
use crate::linalg::mean;
use crate::random::Stream;
use crate::target::{Mode, Target};

#[derive(Clone, Copy)]
enum Move {
    Trajectory,
    Jump,
    Shift,
    Resize,
}

/// An iteration makes these in each mode.
const MOVES: [Move; 5] = [Move::Trajectory, Move::Jump, Move::Jump, Move::Shift, Move::Resize];
pub const MODES: [Mode; 2] = [Mode::Collapsed, Mode::Joint];

/// Past this many rows a trajectory has about this many steps at most. Warm-up has few iterations there, and gets more
/// from several short ones than from one long one.
const DEAR: (usize, f64) = (200_000, 14.0);

/// Counts of one chain's work.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub gradients: usize,
    pub trajectories: usize,
    pub accepted_trajectories: usize,
    pub jumps: usize,
    pub accepted_jumps: usize,
    /// Births and deaths.
    #[serde(default)]
    pub resizes: usize,
    #[serde(default)]
    pub accepted_resizes: usize,
    /// Proposals of any kind that were rejected because they were not numbers.
    pub failed: usize,
}

#[derive(Clone)]
pub struct Member {
    pub chain: Chain,
    /// For collapsed moves, then for joint ones if the last clip binds.
    pub dynamics: Vec<Dynamics>,
    pub tally: Tally,
}

/// What an iteration consists of.
#[derive(Clone, Copy)]
pub struct Pace<'a> {
    /// The mean length of a trajectory, in the metric's units; half an oscillation of a Gaussian target is π.
    pub trajectory: f64,
    pub most_steps: f64,
    /// Whether nodes may be born and die, where the model lets them.
    pub resizing: bool,
    /// Inputs that bandwidth jumps pick more often than the others.
    pub favoured: &'a [usize],
    /// The moves come in the opposite order, which makes the iteration the time reversal of the usual one.
    pub reversed: bool,
    /// The forces along the trajectories are noted for the metric's next refresh.
    pub feeling: bool,
}

impl Pace<'_> {
    pub const USUAL: Self =
        Self { trajectory: 2.5, most_steps: 32.0, resizing: true, favoured: &[], reversed: false, feeling: false };
}

/// One iteration of every member, in shared batches whatever their shapes. `lengths` draws the trajectories' lengths.
/// Returns each member's trajectories' outcomes, in the order of the moves.
pub fn iterate(
    target: Target,
    members: &mut [&mut Member],
    pace: Pace,
    lengths: &mut Stream,
) -> Result<Vec<Vec<Outcome>>> {
    members.iter_mut().for_each(|member| member.chain.follow(target.device));
    let sound = target.device.failure().is_none();
    let before: Vec<_> = members.iter().map(|member| (member.chain.clone(), member.tally)).collect();
    let outcomes = make_moves(target, members, pace, lengths)?;
    if sound && target.device.failure().is_some() {
        // A move that began on one device and ended on another is not reversible, so the iteration starts again.
        for (member, (chain, tally)) in members.iter_mut().zip(before) {
            if member.chain.seating != chain.seating {
                member.dynamics.iter_mut().for_each(|dynamics| dynamics.refit(target, &chain));
            }
            (member.chain, member.tally) = (chain, tally);
        }
        return iterate(target, members, pace, lengths);
    }
    Ok(outcomes)
}

fn make_moves(
    target: Target,
    members: &mut [&mut Member],
    pace: Pace,
    lengths: &mut Stream,
) -> Result<Vec<Vec<Outcome>>> {
    let mut all = vec![Vec::new(); members.len()];
    let mut order: Vec<(usize, Move)> = (0..MODES.len()).flat_map(|index| MOVES.map(|step| (index, step))).collect();
    if pace.reversed {
        order.reverse();
    }
    for (index, step) in order {
        let movers = members.iter_mut().map(|member| &mut **member).zip(&mut all);
        let (mut members, records): (Vec<_>, Vec<_>) =
            movers.filter(|(member, _)| index < member.dynamics.len()).unzip();
        match step {
            _ if members.is_empty() => {}
            Move::Trajectory => {
                let most_steps = pace.most_steps.min(if target.rows > DEAR.0 { DEAR.1 } else { f64::INFINITY });
                let steps = step_counts(&members, index, Pace { most_steps, ..pace }, lengths.random_range(0.6..1.4));
                // Groups run free of each other, so that one's Cholesky work overlaps another's passes.
                let size = target.device.group_size(members.len());
                let groups = members.par_chunks_mut(size).zip(steps.par_chunks(size));
                let outcomes = groups.map(|(members, steps)| trajectories(target, index, members, steps, pace.feeling));
                let outcomes: Vec<_> = outcomes.collect::<Result<_>>()?;
                records.into_iter().zip(outcomes.concat()).for_each(|(record, outcome)| record.push(outcome));
            }
            Move::Jump => {
                let jumped = attempt(target, index, &mut members, |chain, dynamics| {
                    jump::propose(target.model, pace.favoured, &dynamics.guides, chain)
                })?;
                for (member, outcome) in jumped {
                    member.tally.jumps += 1;
                    member.tally.accepted_jumps += usize::from(outcome.accepted);
                }
            }
            Move::Shift => drop(attempt(target, index, &mut members, |chain, _| shift::propose(chain))?),
            Move::Resize if pace.resizing => {
                let resized = attempt(target, index, &mut members, |chain, _| resize::propose(target.model, chain))?;
                resized.into_par_iter().for_each(|(Member { chain, dynamics, tally }, outcome)| {
                    tally.resizes += 1;
                    if outcome.accepted {
                        tally.accepted_resizes += 1;
                        dynamics.iter_mut().for_each(|dynamics| dynamics.refit(target, chain));
                    }
                });
            }
            Move::Resize => {}
        }
    }
    Ok(all)
}

fn trajectories(
    target: Target,
    mode: usize,
    members: &mut [&mut Member],
    steps: &[usize],
    feeling: bool,
) -> Result<Vec<Outcome>> {
    let (mut chains, dynamics): (Vec<_>, Vec<_>) =
        members.iter_mut().map(|member| (&mut member.chain, &member.dynamics[mode])).unzip();
    let mut felt = vec![Vec::new(); chains.len()];
    let mut note = |place: usize, force: &[f64]| felt[place].extend(feeling.then(|| force.to_vec()));
    let proposals = hamiltonian::propose(target, MODES[mode], &mut chains, &dynamics, steps, &mut note)?;
    let outcomes = settle(target, MODES[mode], &mut chains, proposals)?;
    (&mut *members, felt).into_par_iter().filter(|(_, forces)| !forces.is_empty()).for_each(|(member, forces)| {
        member.dynamics[mode].feel(&member.chain, forces);
    });
    for ((member, outcome), steps) in members.iter_mut().zip(&outcomes).zip(steps) {
        member.tally.gradients += steps + 1;
        member.tally.trajectories += 1;
        member.tally.accepted_trajectories += usize::from(outcome.accepted);
        member.tally.failed += usize::from(outcome.failed);
    }
    Ok(outcomes)
}

/// Members of one depth take equally many leapfrog steps, so that a batch stays in step.
fn step_counts(members: &[&mut Member], mode: usize, pace: Pace, stretch: f64) -> Vec<usize> {
    let depth = |member: &Member| member.chain.state.shape.depth();
    let of_depth = |wanted: usize| {
        let peers = members.iter().filter(|member| depth(member) == wanted);
        let log_step = mean(&peers.map(|member| member.dynamics[mode].log_step).collect::<Vec<_>>());
        ((pace.trajectory / log_step.exp()).min(pace.most_steps) * stretch).ceil() as usize
    };
    let counts: Vec<usize> =
        (0..=members.iter().map(|member| depth(member)).max().unwrap_or(0)).map(of_depth).collect();
    members.iter().map(|member| counts[depth(member)]).collect()
}

/// Settles the proposals of those members that make one, and counts the failures.
fn attempt<'a>(
    target: Target,
    mode: usize,
    members: &'a mut [&mut Member],
    propose: impl for<'b> Fn(&mut Chain, &'b Dynamics) -> Option<Proposal<'b>> + Sync,
) -> Result<Vec<(&'a mut Member, Outcome)>> {
    let offers = members.par_iter_mut().enumerate().filter_map(|(place, member)| {
        let Member { chain, dynamics, .. } = &mut **member;
        Some((Some(propose(chain, &dynamics[mode])?), (chain, place)))
    });
    let (proposals, (mut chains, places)): (Vec<_>, (Vec<_>, Vec<_>)) = offers.unzip();
    let outcomes = settle(target, MODES[mode], &mut chains, proposals)?;
    let movers = members.iter_mut().enumerate().filter(|(place, _)| places.binary_search(place).is_ok());
    let count = |((_, member), outcome): ((usize, &'a mut &mut Member), Outcome)| {
        member.tally.failed += usize::from(outcome.failed);
        (&mut **member, outcome)
    };
    Ok(movers.zip(outcomes).map(count).collect())
}
