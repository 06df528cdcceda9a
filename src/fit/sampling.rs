//! Keeps draws until a reason to stop comes up.

use std::time::Instant;

use rayon::prelude::*;

use super::budget::{ITERATION_GRADIENTS, UNCOUNTED_GRADIENTS};
use super::checkpoint::{Checkpointer, Draws, Reached, Tuned};
use super::plan::{MIN_CAPPED_DRAWS, Plan};
use crate::data::Points;
use crate::density::Target;
use crate::error::Result;
use crate::options::MIN_DRAWS;
use crate::posterior::Mixing;
use crate::progress::{Deadline, ProgressMeter, Stage};
use crate::sampler::chain::Chain;
use crate::sampler::snapshot::ChainSnapshot;
use crate::sampler::sweep::HmcInfo;
use crate::store::{DrawStats, Stop};

/// Convergence is checked every so many draws.
const CHECK_EVERY: usize = 50;

impl Tuned<ChainSnapshot> {
    pub fn restore(self, target: Target) -> Result<Tuned> {
        let Self { mixture, depths, iterations, restarts } = self;
        Ok(Tuned { mixture: mixture.restore(target)?, depths, iterations, restarts })
    }
}

impl Tuned {
    pub fn snapshot(&self, target: Target) -> Tuned<ChainSnapshot> {
        let Self { iterations, restarts, .. } = *self;
        Tuned { mixture: self.mixture.snapshot(target), depths: self.depths.clone(), iterations, restarts }
    }

    /// Adds to the draws that are `kept`, and follows f at the `probes`.
    pub fn sample(
        &mut self,
        target: Target,
        kept: &mut Draws,
        plan: &Plan,
        probes: &Points,
        checkpointer: &mut Checkpointer,
        meter: &mut ProgressMeter,
    ) -> Result<Stop> {
        let draws = kept.states.len() / plan.length.chains;
        let share_of_cap = plan.sampling_work() / plan.draws as f64;
        let progress = |planned: f64, spent: f64| if plan.until_converged { planned.max(spent) } else { planned };
        meter.begin(Stage::Sampling, draws, progress(share_of_cap * draws as f64, self.spent(plan, kept)));
        loop {
            let began = Instant::now();
            let before = self.spent(plan, kept);
            let snapshot = || Reached::Sampling(self.snapshot(target), kept.clone());
            if let Some(stop) = reason_to_stop(plan, kept, before, checkpointer.clock.past(Deadline::Draws)) {
                return checkpointer.save(snapshot).map(|()| stop);
            }
            checkpointer.save_if_due(snapshot)?;
            let moved = self.mixture.iterate(target)?;
            kept.at_probes.par_extend(moved.par_iter().map(|(chain, _)| chain.factored.compose(0, probes)));
            kept.states.extend(moved.iter().map(|(chain, _)| chain.state.clone()));
            kept.stats.extend(moved.iter().map(|(chain, infos)| draw_stats(chain, infos)));
            kept.seconds += began.elapsed().as_secs_f64();
            meter.advance(progress(share_of_cap, self.spent(plan, kept) - before));
        }
    }

    /// The work that the draws have taken.
    fn spent(&self, plan: &Plan, kept: &Draws) -> f64 {
        let work =
            plan.iteration_work(plan.rows) / (ITERATION_GRADIENTS * (plan.length.chains * plan.shapes.len()) as f64);
        let gradients: usize = self.mixture.counts.iter().map(|counts| counts.gradients).sum();
        work * (gradients as f64 + UNCOUNTED_GRADIENTS * kept.states.len() as f64)
    }
}

fn draw_stats(chain: &Chain, infos: &[HmcInfo]) -> DrawStats {
    DrawStats {
        log_density: chain.density.total(),
        gradients: infos.iter().map(|info| info.gradients as f64).sum(),
        acceptance: infos.iter().map(|info| info.outcome.probability).sum::<f64>() / infos.len() as f64,
        divergences: infos.iter().filter(|info| info.diverged()).count() as f64,
        energy: infos[0].energy,
        energy_error: infos[0].outcome.energy_error,
    }
}

fn reason_to_stop(plan: &Plan, kept: &Draws, spent: f64, late: bool) -> Option<Stop> {
    let chains = plan.length.chains;
    let draws = kept.states.len() / chains;
    let capped = draws >= plan.draws || (draws >= MIN_CAPPED_DRAWS && spent >= plan.length.sampling_work);
    let looks = capped || late || draws.is_multiple_of(CHECK_EVERY);
    match plan.until_converged {
        _ if draws < MIN_DRAWS => None,
        true if looks && Mixing::of(&kept.at_probes, chains).converged() => Some(Stop::Converged),
        true if looks && Mixing::in_different_modes(&kept.at_probes, chains) => Some(Stop::Modes),
        true if capped => Some(Stop::Cap),
        false if draws >= plan.draws => Some(Stop::Draws),
        _ => late.then_some(Stop::Time),
    }
}
