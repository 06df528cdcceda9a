//! One iteration of a batch of chains: a sweep through all the moves.

use std::ops::Range;

use rand::RngExt;
use rayon::prelude::*;

use super::adapt::HmcParameters;
use super::chain::{Chain, Outcome, Proposal, accept_or_reject};
use super::moves::{bandwidth, birth_death, hmc, level_shift};
use super::partners::Partners;
use super::roles::hands_over;
use crate::density::{Scheme, Target};
use crate::error::Result;
use crate::random::Stream;
use crate::stats::mean;

#[derive(Clone, Copy)]
enum Move {
    Hmc,
    Bandwidth,
    LevelShift,
    BirthDeath,
}

/// The moves of a sweep, in each scheme that a chain has.
const MOVES: [Move; 5] = [Move::Hmc, Move::Bandwidth, Move::Bandwidth, Move::LevelShift, Move::BirthDeath];
pub const SCHEMES: [Scheme; 2] = [Scheme::Collapsed, Scheme::Joint];

/// The number of leapfrog steps is multiplied by a factor from this range, drawn for each sweep.
const LENGTH_FACTORS: Range<f64> = 0.6..1.4;
/// A trajectory with a larger energy error has diverged, as in Stan.
pub const DIVERGENCE: f64 = 1000.0;

/// Counts of one chain's work.
#[derive(Clone, Copy, Debug, Default)]
pub struct MoveCounts {
    pub gradients: usize,
    pub trajectories: usize,
    pub accepted_trajectories: usize,
    pub bandwidth_proposals: usize,
    pub accepted_bandwidths: usize,
    pub level_shifts: usize,
    pub births_and_deaths: usize,
    pub accepted_births_and_deaths: usize,
    /// Exchanges and splits.
    pub reassignments: usize,
    pub accepted_exchanges: usize,
    /// The sweeps under a compressed likelihood that were put to all the rows. The moves of a rejected one count as rejected.
    pub corrections: usize,
    pub accepted_corrections: usize,
    /// Proposals of any kind that were rejected because they were not numbers.
    pub failed: usize,
}

impl MoveCounts {
    /// The proposals of all kinds.
    pub fn proposals(&self) -> usize {
        // Listing every field makes a new count a compile error here.
        let Self {
            trajectories,
            bandwidth_proposals,
            level_shifts,
            births_and_deaths,
            reassignments,
            corrections,
            gradients: _,
            accepted_trajectories: _,
            accepted_bandwidths: _,
            accepted_births_and_deaths: _,
            accepted_exchanges: _,
            accepted_corrections: _,
            failed: _,
        } = self;
        trajectories + bandwidth_proposals + level_shifts + births_and_deaths + reassignments + corrections
    }
}

#[derive(Clone)]
pub struct TunedChain {
    pub chain: Chain,
    /// For the collapsed scheme, then for the joint one if warm-up has added that.
    pub hmc: Vec<HmcParameters>,
    pub counts: MoveCounts,
}

impl TunedChain {
    pub fn new(chain: Chain, hmc: Vec<HmcParameters>) -> Self {
        Self { chain, hmc, counts: MoveCounts::default() }
    }

    /// Makes the HMC parameters follow a change in the chain's mask or in α.
    pub fn refit(&mut self, target: Target) {
        self.hmc.iter_mut().for_each(|hmc| hmc.refit(target, &self.chain));
    }
}

/// How one Hamiltonian move went.
#[derive(Clone, Copy, Debug)]
pub struct HmcInfo {
    pub outcome: Outcome,
    /// The Hamiltonian where the move left the chain.
    pub energy: f64,
    pub gradients: usize,
    /// Under a compressed likelihood, the log ratio with which all the rows accepted or rejected its sweeps, if those moved the chain.
    pub correction: Option<f64>,
}

impl HmcInfo {
    pub fn diverged(&self) -> bool {
        self.outcome.energy_error > DIVERGENCE
    }
}

/// What a sweep consists of.
#[derive(Clone, Copy)]
pub struct SweepOptions<'a> {
    /// The mean integration time of a trajectory.
    pub integration_time: f64,
    /// About the most leapfrog steps of a trajectory.
    pub max_steps: f64,
    /// Whether nodes may be born and die, where the model lets them.
    pub birth_death: bool,
    /// Inputs that the bandwidth proposals pick more often than the others.
    pub favoured: &'a [usize],
    /// The inputs' partners, if exchanges follow the sweep. Its own moves then leave the handover of a role to those.
    pub partners: Option<&'a Partners<'a>>,
    /// Whether the moves come in the opposite order, which makes the sweep the time reversal of the usual one.
    pub reversed: bool,
    /// Whether the gradients along the trajectories are noted for the mass matrix's next update.
    pub note_gradients: bool,
}

impl SweepOptions<'_> {
    /// The sweep that makes a kept draw.
    pub fn new(target: Target) -> Self {
        let moves = &target.tuning.moves;
        Self {
            integration_time: moves.integration_time,
            max_steps: if target.rows > moves.large_rows { moves.large_max_steps } else { moves.max_steps },
            birth_death: true,
            favoured: &[],
            partners: None,
            reversed: false,
            note_gradients: false,
        }
    }

    /// Vetoes a proposal that is for an exchange to make.
    fn screen(&self, target: Target, chain: &Chain, hmc: &HmcParameters, proposal: &mut Proposal) {
        let states = [&chain.state, &proposal.state];
        proposal.vetoed = self.partners.is_some_and(|partners| hands_over(target, partners, &hmc.mass_matrix, states));
    }
}

/// One iteration of every chain, in shared batches whatever their shapes. `lengths` draws the trajectories' lengths.
/// Returns how each chain's Hamiltonian moves went, in their order.
pub fn sweep(
    target: Target,
    chains: &mut [&mut TunedChain],
    options: SweepOptions,
    lengths: &mut Stream,
) -> Result<Vec<Vec<HmcInfo>>> {
    chains.iter_mut().for_each(|tuned| tuned.chain.follow_device(target.device));
    let was_sound = target.device.failure().is_none();
    let before: Vec<_> = chains.iter().map(|tuned| (tuned.chain.clone(), tuned.counts)).collect();
    let infos = make_moves(target, chains, options, lengths)?;
    if was_sound && target.device.failure().is_some() {
        // A move that began on one device and ended on another is not reversible, so the sweep starts again.
        for (tuned, (chain, counts)) in chains.iter_mut().zip(before) {
            tuned.chain = chain;
            tuned.counts = counts;
            if target.model.width.is_some() {
                tuned.refit(target);
            }
        }
        return sweep(target, chains, options, lengths);
    }
    Ok(infos)
}

fn make_moves(
    target: Target,
    chains: &mut [&mut TunedChain],
    options: SweepOptions,
    lengths: &mut Stream,
) -> Result<Vec<Vec<HmcInfo>>> {
    let mut all = vec![Vec::new(); chains.len()];
    let mut order: Vec<(usize, Move)> =
        (0..SCHEMES.len()).flat_map(|scheme_index| MOVES.map(|kind| (scheme_index, kind))).collect();
    if options.reversed {
        order.reverse();
    }
    for (scheme_index, kind) in order {
        let pairs = chains.iter_mut().map(|tuned| &mut **tuned).zip(&mut all);
        let (mut chains, infos): (Vec<_>, Vec<_>) = pairs.filter(|(tuned, _)| scheme_index < tuned.hmc.len()).unzip();
        match kind {
            _ if chains.is_empty() => {}
            Move::Hmc => {
                let steps = step_counts(&chains, scheme_index, options, lengths.random_range(LENGTH_FACTORS));
                // Groups run free of each other, so that one's Cholesky work overlaps another's passes.
                let size = target.device.group_size(chains.len());
                let groups = chains.par_chunks_mut(size).zip(steps.par_chunks(size));
                let moved = groups.map(|(chains, steps)| hmc_move(target, scheme_index, chains, steps, options));
                let moved: Vec<_> = moved.collect::<Result<_>>()?;
                infos.into_iter().zip(moved.concat()).for_each(|(infos, info)| infos.push(info));
            }
            Move::Bandwidth => {
                let tried = attempt(target, scheme_index, &mut chains, |chain, hmc| {
                    let mut proposal = bandwidth::propose(target.model, options.favoured, &hmc.sites, chain)?;
                    options.screen(target, chain, hmc, &mut proposal);
                    Some(proposal)
                })?;
                for (tuned, outcome) in tried {
                    tuned.counts.bandwidth_proposals += 1;
                    tuned.counts.accepted_bandwidths += usize::from(outcome.accepted);
                }
            }
            Move::LevelShift if target.tuning.moves.level_shift => {
                let tried = attempt(target, scheme_index, &mut chains, |chain, _| level_shift::propose(chain))?;
                tried.into_iter().for_each(|(tuned, _)| tuned.counts.level_shifts += 1);
            }
            Move::BirthDeath if options.birth_death => {
                let tried =
                    attempt(target, scheme_index, &mut chains, |chain, _| birth_death::propose(target.model, chain))?;
                tried.into_par_iter().for_each(|(tuned, outcome)| {
                    tuned.counts.births_and_deaths += 1;
                    if outcome.accepted {
                        tuned.counts.accepted_births_and_deaths += 1;
                        tuned.refit(target);
                    }
                });
            }
            Move::LevelShift | Move::BirthDeath => {}
        }
    }
    Ok(all)
}

/// One Hamiltonian move of each chain, in the scheme of this index.
fn hmc_move(
    target: Target,
    scheme_index: usize,
    tuned: &mut [&mut TunedChain],
    steps: &[usize],
    options: SweepOptions,
) -> Result<Vec<HmcInfo>> {
    let (mut chains, hmc): (Vec<_>, Vec<_>) =
        tuned.iter_mut().map(|tuned| (&mut tuned.chain, &tuned.hmc[scheme_index])).unzip();
    let hmc::Trajectories { mut ends, initial_kinetic, gradients } =
        hmc::propose(target, SCHEMES[scheme_index], &mut chains, &hmc, steps, options.note_gradients)?;
    for ((end, chain), hmc) in ends.iter_mut().zip(&chains).zip(&hmc) {
        end.iter_mut().for_each(|end| options.screen(target, chain, hmc, end));
    }
    let outcomes = accept_or_reject(target, SCHEMES[scheme_index], &mut chains, ends)?;
    let moves = (tuned, outcomes, initial_kinetic, gradients, steps).into_par_iter();
    let infos = moves.map(|(TunedChain { chain, hmc, counts }, outcome, kinetic, gradients, steps)| {
        if !gradients.is_empty() {
            hmc[scheme_index].note_gradients(target, chain, gradients);
        }
        counts.gradients += steps + 1;
        counts.trajectories += 1;
        counts.accepted_trajectories += usize::from(outcome.accepted);
        counts.failed += usize::from(outcome.failed);
        let energy = outcome.potential + kinetic + if outcome.accepted { outcome.energy_error } else { 0.0 };
        HmcInfo { outcome, energy, gradients: steps + 1, correction: None }
    });
    Ok(infos.collect())
}

/// Each chain's leapfrog steps. Chains of one depth take equally many, so that a batch stays in step.
fn step_counts(chains: &[&mut TunedChain], scheme_index: usize, options: SweepOptions, factor: f64) -> Vec<usize> {
    let of_depth = |depth: usize| {
        let peers = chains.iter().filter(|tuned| tuned.chain.depth() == depth);
        let log_step = mean(&peers.map(|tuned| tuned.hmc[scheme_index].log_step).collect::<Vec<_>>());
        ((options.integration_time / log_step.exp()).min(options.max_steps) * factor).ceil() as usize
    };
    let deepest = chains.iter().map(|tuned| tuned.chain.depth()).max().unwrap_or(0);
    let counts: Vec<usize> = (0..=deepest).map(of_depth).collect();
    chains.iter().map(|tuned| counts[tuned.chain.depth()]).collect()
}

/// Accepts or rejects the proposals of those chains that make one, and counts the failures.
fn attempt<'a>(
    target: Target,
    scheme_index: usize,
    tuned: &'a mut [&mut TunedChain],
    propose: impl for<'b> Fn(&mut Chain, &'b HmcParameters) -> Option<Proposal<'b>> + Sync,
) -> Result<Vec<(&'a mut TunedChain, Outcome)>> {
    let offers = tuned.par_iter_mut().enumerate().filter_map(|(place, tuned)| {
        let TunedChain { chain, hmc, .. } = &mut **tuned;
        Some((Some(propose(chain, &hmc[scheme_index])?), (chain, place)))
    });
    let (proposals, (mut chains, places)): (Vec<_>, (Vec<_>, Vec<_>)) = offers.unzip();
    let outcomes = accept_or_reject(target, SCHEMES[scheme_index], &mut chains, proposals)?;
    let proposers = tuned.iter_mut().enumerate().filter(|(place, _)| places.binary_search(place).is_ok());
    let counted = proposers.zip(outcomes).map(|((_, tuned), outcome)| {
        tuned.counts.failed += usize::from(outcome.failed);
        (&mut **tuned, outcome)
    });
    Ok(counted.collect())
}
