//! Keeps the compressed likelihood up to date in warm-up, and decides whether the draws take it.
//!
//! Warm-up follows coresets without correction, so its iterations cost the same however many rows there are. A few
//! corrected iterations end it. Their log ratios Δ give the share that would be accepted in equilibrium, as the mean of
//! 2/(1 + e^|Δ|); the share that is accepted would flatter a poor coreset while the chains still climb. If that share
//! is too low, or a chain stalls early among the draws, `auto` starts warm-up again without compression.

use std::sync::Arc;

use super::plan::Plan;
use super::time_limit::cpu_rate;
use crate::clock::{Clock, Deadline};
use crate::compute::gpu::Card;
use crate::data::Rows;
use crate::density::Target;
use crate::error::{Error, Result};
use crate::model::State;
use crate::options::Compress;
use crate::options::tuning::AdaptOptions;
use crate::progress::ProgressMeter;
use crate::sampler::coreset::{Coreset, LoadedCoreset, spaced};
use crate::sampler::depth_mixture::DepthMixture;
use crate::sampler::partners::Partners;
use crate::sampler::surrogate::{Surrogate, equilibrium_acceptance};
use crate::sampler::sweep::MoveCounts;
use crate::sampler::warmup::schedule::IterationPlan;

/// The chains whose states are noted after each iteration, in turn.
const NOTED_CHAINS: usize = 4;
/// Anchors come from this share of the noted states, the latest.
const RECENT_SHARE: f64 = 0.6;
/// A chain is stuck if it has had this many corrections, and none was accepted.
const STUCK_CORRECTIONS: usize = 8;

/// What warm-up remembers for the compressed likelihood.
#[derive(Clone, Default)]
pub struct Compression {
    pub coreset: Option<Coreset>,
    /// States of the chains since the rows last grew, each with its chain's index.
    pub visited: Vec<(usize, State)>,
}

/// What warm-up, the building of a coreset and the draws take.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub whole: Target<'a>,
    pub data: &'a Arc<Rows>,
    pub partners: &'a Partners<'a>,
    pub card: Option<&'a Card>,
    pub plan: &'a Plan,
    pub clock: Clock<'a>,
}

impl Compression {
    /// Notes the chains' states after an iteration, and forgets those of the chains that were `restarted`.
    pub fn note(&mut self, states: Vec<State>, iteration: usize, restarted: &[usize]) {
        self.visited.retain(|(chain, _)| !restarted.contains(chain));
        let chains = states.len();
        let its_turn = |(chain, _): &(usize, State)| (chain + iteration * NOTED_CHAINS) % chains < NOTED_CHAINS;
        self.visited.extend(states.into_iter().enumerate().filter(its_turn));
    }

    /// Whether a phase of warm-up needs another coreset than this one.
    pub fn is_due(&self, phase: IterationPlan) -> bool {
        phase.compressed && (phase.rebuild || !self.stands_for(phase.rows))
    }

    fn stands_for(&self, rows: usize) -> bool {
        self.coreset.as_ref().is_some_and(|coreset| coreset.observations.count == rows)
    }

    /// Builds the coreset for a phase of warm-up. `current` has the chains' states.
    pub fn update(&mut self, setup: Setup, phase: IterationPlan, current: &[State]) -> Result<LoadedCoreset> {
        let grows = !self.stands_for(phase.rows);
        let loaded = self.build(setup, phase.rows, setup.whole.tuning.compress.anchors[0], current);
        if grows {
            self.visited.clear();
        }
        loaded
    }

    fn build(&mut self, setup: Setup, rows: usize, anchors: usize, current: &[State]) -> Result<LoadedCoreset> {
        let Setup { whole, data, card, plan, clock, .. } = setup;
        let recent = &self.visited[((1.0 - RECENT_SHARE) * self.visited.len() as f64) as usize..];
        let recent: Vec<&State> = recent.iter().map(|(_, state)| state).collect();
        let recent = if recent.len() < current.len() { current.iter().collect() } else { recent };
        let report = &mut || if clock.stopped() { Err(Error::Stopped) } else { Ok(()) };
        let coreset =
            Coreset::new(whole.subset(rows), data, &spaced(&recent, anchors), plan.coreset_rows(rows), report)?;
        Ok(self.coreset.insert(coreset).load(card))
    }

    /// Builds the final coreset, and moves the tuned chains under it with the correction, while their steps adapt to it. Returns it with
    /// the sweeps of a draw; or `None` if it is too poor, and `choice` allows a warm-up without it.
    pub fn settle(
        mut self,
        setup: Setup,
        choice: Compress,
        mixture: &mut DepthMixture,
        meter: &mut ProgressMeter,
    ) -> Result<Option<(Coreset, usize)>> {
        let Setup { whole, partners, plan, clock, card, .. } = setup;
        let options = &whole.tuning.compress;
        let current: Vec<State> = mixture.chains[0].iter().map(|tuned| tuned.chain.state.clone()).collect();
        let work = plan.build_work(whole.rows, options.anchors[1]);
        let share = (cpu_rate() * clock.seconds_until(Deadline::Evidence) / work).min(1.0);
        let anchors = (share * options.anchors[1] as f64) as usize;
        let loaded = match self.coreset.as_ref().filter(|_| anchors <= options.anchors[0]) {
            Some(coreset) => coreset.load(card),
            None => self.build(setup, whole.rows, anchors.max(options.anchors[0]), &current)?,
        };
        meter.advance(work);
        // A rejected trajectory wastes a pass over all the rows, however short its step.
        let adapt = &AdaptOptions { short_acceptance: whole.tuning.adapt.acceptance, ..whole.tuning.adapt };
        let [.., gain] = whole.tuning.schedule.gains;
        let (mut iterations, mut log_ratios) = (0, Vec::new());
        for _ in 0..plan.trial_iterations() {
            if clock.stopped() {
                return Err(Error::Stopped);
            }
            if iterations == 0 || !clock.past(Deadline::Evidence) {
                let surrogate = Some(Surrogate { target: loaded.target(whole), sweeps: 1 });
                let moved: Vec<_> = mixture.iterate(whole, surrogate, partners)?.into_iter().map(|own| own.1).collect();
                for (tuned, infos) in mixture.chains[0].iter_mut().zip(moved) {
                    log_ratios.extend(infos[0].correction);
                    tuned.hmc.iter_mut().zip(infos).for_each(|(hmc, info)| hmc.adapt_step(adapt, &info.outcome, gain));
                }
                iterations += 1;
            }
            meter.advance(plan.corrected_iteration_work(1));
        }
        let counts = std::mem::replace(&mut mixture.counts, vec![MoveCounts::default(); current.len()]);
        let acceptance = equilibrium_acceptance(&log_ratios);
        let saving = plan.iteration_work(whole.rows) / plan.corrected_iteration_work(1);
        let has_time = plan.least_work(whole.rows) < cpu_rate() * clock.seconds_until(Deadline::Warmup);
        let is_stuck = |own: &MoveCounts| own.corrections >= STUCK_CORRECTIONS && own.accepted_corrections == 0;
        let is_good = acceptance >= options.min_acceptance && acceptance * saving > 1.0 && !counts.iter().any(is_stuck);
        // Short of time, a fit without compression has only a part of the rows.
        let will_do = !has_time && acceptance >= options.min_acceptance / 2.0 && !counts.iter().any(is_stuck);
        if choice == Compress::Yes || will_do || is_good {
            let sweep = plan.work_taken(iterations, &counts) / iterations as f64 - plan.correction_work();
            let sweeps = (options.sweep_work * plan.correction_work() / sweep).round() as usize;
            let most = if acceptance >= options.sweeps_acceptance { options.max_sweeps } else { 1 };
            return Ok(Some((loaded.coreset, sweeps.clamp(1, most))));
        }
        meter.note(format!(
            "the compressed likelihood is too poor here, where all the rows would accept {:.0}% of the iterations; warm-up starts again without it",
            100.0 * acceptance
        ));
        Ok(None)
    }
}
