//! Keeps draws until a reason to stop comes up.

use std::time::Instant;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::budget::{BESIDES, Due, ITERATION};
use super::checkpoint::Reached;
use super::event::{Meter, Stage};
use super::keeper::Keeper;
use super::plan::{FEWEST_CAPPED, Plan};
use super::tuning::Tuned;
use crate::error::Result;
use crate::model::State;
use crate::options::FEWEST_DRAWS;
use crate::posterior::{Mixing, Probes};
use crate::sampler::Tally;
use crate::store::{Stats, Stop};
use crate::target::Target;

/// Convergence is checked every so many draws.
const CHECK_EVERY: usize = 50;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Draws {
    pub states: Vec<State>,
    /// f at the probes, for each state.
    pub at_probes: Vec<Vec<f64>>,
    pub stats: Vec<Stats>,
    pub seconds: f64,
}

/// Adds to the draws that are `kept`.
pub fn sample(
    target: Target,
    tuned: &mut Tuned,
    kept: &mut Draws,
    plan: &Plan,
    probes: &Probes,
    keeper: &mut Keeper,
    meter: &mut Meter,
) -> Result<Stop> {
    let gradient = plan.iteration_work(target.rows) / (ITERATION * (plan.chains * plan.shapes.len()) as f64);
    let spent = |tuned: &Tuned, kept: &Draws| {
        let gradients: usize = tuned.mixture.tallies.iter().map(|tally| tally.gradients).sum();
        gradient * (gradients as f64 + BESIDES * kept.states.len() as f64)
    };
    let (least, draws) = (plan.sampling_work() / plan.draws as f64, kept.states.len() / plan.chains);
    let progress = |least: f64, work: f64| if plan.until_converged { least.max(work) } else { least };
    meter.take_up(Stage::Sampling, draws, progress(least * draws as f64, spent(tuned, kept)));
    loop {
        let (began, before) = (Instant::now(), spent(tuned, kept));
        let (stop, parked) = (verdict(plan, kept, before, keeper.clock.past(Due::Draws)), || {
            Reached::Sampling(tuned.park(target), kept.clone())
        });
        if let Some(stop) = stop {
            return keeper.save(parked).map(|()| stop);
        }
        keeper.offer(parked)?;
        let earlier = tuned.mixture.tallies.clone();
        let chains = tuned.mixture.iterate(target)?;
        kept.at_probes.par_extend(chains.par_iter().map(|chain| chain.factored.compose(0, &probes.0)));
        kept.states.extend(chains.iter().map(|chain| chain.state.clone()));
        let densities: Vec<f64> = chains.iter().map(|chain| chain.density.total()).collect();
        kept.stats.extend(densities.into_iter().zip(earlier.iter().zip(&tuned.mixture.tallies)).map(stats));
        kept.seconds += began.elapsed().as_secs_f64();
        meter.iterated(progress(least, spent(tuned, kept) - before));
    }
}

fn stats((density, (before, after)): (f64, (&Tally, &Tally))) -> Stats {
    let gained = |count: fn(&Tally) -> usize| (count(after) - count(before)) as f64;
    let accepted = gained(|tally| tally.accepted_trajectories) / gained(|tally| tally.trajectories).max(1.0);
    [density, gained(|tally| tally.gradients), accepted, gained(|tally| tally.failed)]
}

fn verdict(plan: &Plan, kept: &Draws, spent: f64, late: bool) -> Option<Stop> {
    let draws = kept.states.len() / plan.chains;
    let capped = draws >= plan.draws || (draws >= FEWEST_CAPPED && spent >= plan.spare_work);
    let looks = capped || late || draws.is_multiple_of(CHECK_EVERY);
    match plan.until_converged {
        _ if draws < FEWEST_DRAWS => None,
        true if looks && Mixing::of(&kept.at_probes, plan.chains).converged() => Some(Stop::Converged),
        true if looks && Mixing::settled_apart(&kept.at_probes, plan.chains) => Some(Stop::Modes),
        true if capped => Some(Stop::Cap),
        false if draws >= plan.draws => Some(Stop::Draws),
        _ => late.then_some(Stop::Time),
    }
}
