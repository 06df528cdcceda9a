//! Keeps draws until a reason to stop comes up.

use std::time::Instant;

use rayon::prelude::*;

use super::checkpoint::{Checkpointer, Draws, Reached, Tuned};
use super::compression::Setup;
use super::plan::Plan;
use super::stopping::{Next, Stopping};
use crate::clock::Deadline;
use crate::data::Points;
use crate::density::Target;
use crate::error::Result;
use crate::options::Compress;
use crate::progress::{ProgressMeter, Stage};
use crate::sampler::chain::Chain;
use crate::sampler::snapshot::ChainSnapshot;
use crate::sampler::surrogate::Surrogate;
use crate::sampler::sweep::{HmcInfo, MoveCounts};
use crate::store::{DrawStats, Stop};

/// A coreset can pass its trial and still be poor where the chains go later. So many of their draws are watched for that.
const WATCHED_DRAWS: usize = 400;

/// Whether a chain has made so many trajectories, and moved by less than this share of them.
fn stalls(counts: &MoveCounts) -> bool {
    const TRAJECTORIES: usize = 64;
    const SHARE: f64 = 0.15;
    counts.trajectories >= TRAJECTORIES && (counts.accepted_trajectories as f64) < SHARE * counts.trajectories as f64
}

impl Tuned<ChainSnapshot> {
    pub fn restore(self, target: Target) -> Result<Tuned> {
        let Self { mixture, compressed, depths, iterations, restarts } = self;
        Ok(Tuned { mixture: mixture.restore(target)?, compressed, depths, iterations, restarts })
    }
}

impl Tuned {
    pub fn snapshot(&self, target: Target) -> Tuned<ChainSnapshot> {
        let Self { iterations, restarts, .. } = *self;
        Tuned {
            mixture: self.mixture.snapshot(target),
            compressed: self.compressed.clone(),
            depths: self.depths.clone(),
            iterations,
            restarts,
        }
    }

    /// Adds to the draws that are `kept`, and follows f at the `probes`. `None` if a chain stalls under the compressed likelihood.
    pub fn sample(
        &mut self,
        setup: Setup,
        stopping: &Stopping,
        kept: &mut Draws,
        probes: &Points,
        checkpointer: &mut Checkpointer,
        meter: &mut ProgressMeter,
    ) -> Result<Option<Stop>> {
        let Setup { whole: target, partners, card, plan, .. } = setup;
        let loaded = self.compressed.as_ref().map(|(coreset, sweeps)| (coreset.load(card), *sweeps));
        let surrogate =
            loaded.as_ref().map(|(loaded, sweeps)| Surrogate { target: loaded.target(target), sweeps: *sweeps });
        meter.begin(Stage::Sampling, kept.states.len() / plan.length.chains, self.spent(plan, kept));
        loop {
            let began = Instant::now();
            let before = self.spent(plan, kept);
            let snapshot = || Reached::Sampling(self.snapshot(target), kept.clone());
            match stopping.next(kept, &self.mixture.counts, before, checkpointer.clock.past(Deadline::Draws))? {
                Next::Stop(stop) => return checkpointer.save(snapshot).map(|()| Some(stop)),
                Next::GoOn(left) => left.into_iter().for_each(|work| meter.expect(work)),
            }
            let may_fall_back = surrogate.is_some()
                && checkpointer.checkpoint.spec.compress == Compress::Auto
                && kept.states.len() <= WATCHED_DRAWS * plan.length.chains
                && !checkpointer.clock.past(Deadline::Evidence);
            if may_fall_back && self.mixture.counts.iter().any(stalls) {
                meter.note(
                    "a chain has stalled under the compressed likelihood; warm-up starts again without it".into(),
                );
                return Ok(None);
            }
            checkpointer.save_if_due(snapshot)?;
            let moved = self.mixture.iterate(target, surrogate, partners)?;
            kept.at_probes.par_extend(moved.par_iter().map(|(chain, _)| chain.factored.compose(0, probes)));
            kept.states.extend(moved.iter().map(|(chain, _)| chain.state.clone()));
            kept.stats.extend(moved.iter().map(|(chain, infos)| draw_stats(chain, infos)));
            kept.seconds += began.elapsed().as_secs_f64();
            meter.advance(self.spent(plan, kept) - before);
        }
    }

    /// The work that the draws have taken.
    fn spent(&self, plan: &Plan, kept: &Draws) -> f64 {
        plan.work_taken(kept.states.len() / plan.length.chains, &self.mixture.counts)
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
