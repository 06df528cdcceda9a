//! Warms up the chains of each depth, and weighs the depths if there are several.

use std::sync::Arc;
use std::time::Instant;

use super::checkpoint::{Checkpointer, Reached, Tuned, Warming};
use super::compression::{Compression, Setup};
use super::plan::{Plan, TEMPERATURE_WORK};
use crate::clock::Deadline;
use crate::compute::gpu::Card;
use crate::data::Rows;
use crate::density::Target;
use crate::error::{Error, Result};
use crate::model::State;
use crate::progress::{ProgressMeter, Stage};
use crate::random::{Purpose, stream};
use crate::sampler::depth_mixture::DepthMixture;
use crate::sampler::evidence::{AisBudget, weigh_depths};
use crate::sampler::groups::Groups;
use crate::sampler::warmup::{Warmup, WarmupSnapshot};
use crate::search::Choice;

/// A warm-up that starts late, as a second one does, has at least this share of the time that is left for it and the draws.
const LEAST_TIME_SHARE: f64 = 0.4;

impl Warming {
    pub fn new(target: Target, data: &Arc<Rows>, plan: &Plan, choice: &Choice) -> Result<Self> {
        let phases = plan.phases(plan.length.warmup);
        let chains = plan.length.chains;
        let begin = |(index, states): (usize, &Vec<State>)| {
            let streams = (0..chains).map(|chain| stream(plan.seed, Purpose::Chain, index * chains + chain));
            // Fits of few chains and consecutive seeds share out the starts, as one fit of all their chains would.
            let first = (plan.seed % states.len() as u64) as usize * chains;
            let starts = (0..).map(|chain| states[(first + Groups::new(chains).of(chain)) % states.len()].clone());
            Warmup::new(target, data, starts.zip(streams).collect(), &phases, None)
        };
        let warmups = choice.starts.iter().enumerate().map(begin).collect::<Result<_>>()?;
        let lengths = stream(plan.seed, Purpose::Trajectories, 0);
        Ok(Self { warmups, lengths, compression: Compression::default(), passed: 0, iterations: 0 })
    }

    fn snapshot(&self) -> Reached {
        let Self { passed, iterations, .. } = *self;
        let warmups = self.warmups.iter().map(Warmup::snapshot).collect();
        let compression = self.compression.clone();
        Reached::Warmup(Warming { warmups, lengths: self.lengths.clone(), compression, passed, iterations })
    }

    /// Runs the rest of warm-up, and then weighs the depths or settles the compressed likelihood. `None` if that is too poor.
    pub fn finish(
        mut self,
        setup: Setup,
        checkpointer: &mut Checkpointer,
        meter: &mut ProgressMeter,
    ) -> Result<Option<Tuned>> {
        let Setup { whole: target, plan, .. } = setup;
        self.run(setup, checkpointer, meter)?;
        if self.warmups.len() > 1 || plan.length.coreset.is_some() {
            // What follows has no checkpoints of its own.
            checkpointer.save(|| self.snapshot())?;
        }
        let Self { mut warmups, lengths, compression, iterations, .. } = self;
        if compression.coreset.is_some() {
            warmups[0].evaluate_again(target)?;
        }
        let restarts = warmups.iter().map(|warmup| warmup.history.restarts).sum();
        let mut chains: Vec<_> = warmups.into_iter().map(|warmup| warmup.finish(target)).collect::<Result<_>>()?;
        let mut depths = Vec::new();
        let mut probabilities = vec![1.0];
        if chains.len() > 1 {
            meter.begin(Stage::Depth, 0, 0.0);
            let work = TEMPERATURE_WORK * plan.iteration_work(target.rows) / (plan.length.chains * chains.len()) as f64;
            let budget = AisBudget { deadline: checkpointer.clock.time_of(Deadline::Evidence), ..plan.annealing() };
            let mut report = |particles: usize| {
                meter.advance(work * particles as f64);
                if checkpointer.clock.stopped() { Err(Error::Stopped) } else { Ok(()) }
            };
            depths = weigh_depths(target, &mut chains, budget, stream(plan.seed, Purpose::Evidence, 0), &mut report)?;
            probabilities = depths.iter().map(|depth| depth.probability).collect();
        }
        let mut mixture = DepthMixture::new(chains, probabilities, lengths, stream(plan.seed, Purpose::Depths, 0));
        let compressed = match plan.length.coreset {
            Some(_) => compression.settle(setup, checkpointer.checkpoint.spec.compress, &mut mixture, meter)?,
            None => None,
        };
        let as_planned = compressed.is_some() == plan.length.coreset.is_some();
        Ok(as_planned.then_some(Tuned { mixture, compressed, depths, iterations, restarts }))
    }

    fn run(&mut self, setup: Setup, checkpointer: &mut Checkpointer, meter: &mut ProgressMeter) -> Result<()> {
        let Setup { whole, partners, plan, card, .. } = setup;
        let mut loaded = self.compression.coreset.as_ref().map(|coreset| coreset.load(card));
        let phases = plan.phases(plan.length.warmup);
        let (over, left) = phases.split_at(self.passed.min(phases.len()));
        meter.begin(Stage::Warmup, over.len(), plan.work(over));
        let began = Instant::now();
        let until = |deadline| checkpointer.clock.time_of(deadline).map(|end| end.saturating_duration_since(began));
        let time = until(Deadline::Warmup).max(until(Deadline::Draws).map(|left| left.mul_f64(LEAST_TIME_SHARE)));
        let total = plan.work(left);
        let mut done = 0.0;
        let mut rows = 0;
        for &phase in left {
            // A warm-up that is behind its time leaves iterations out, but meets every size of subset.
            if phase.rows != rows || time.is_none_or(|time| began.elapsed() <= time.mul_f64(done / total)) {
                if self.compression.is_due(phase) {
                    let new = loaded.insert(self.compression.update(setup, phase, &self.warmups[0].states())?);
                    self.warmups[0].evaluate_again(new.target(whole))?;
                }
                let target = loaded.as_ref().filter(|_| phase.compressed).map_or(whole, |loaded| loaded.target(whole));
                for warmup in &mut self.warmups {
                    let restarted = warmup.step(target, phase, Some(partners), &mut self.lengths)?;
                    if plan.length.coreset.is_some() {
                        self.compression.note(warmup.states(), self.iterations, &restarted);
                    }
                }
                self.iterations += 1;
                rows = phase.rows;
            }
            done += plan.work(&[phase]);
            self.passed += 1;
            meter.advance(plan.work(&[phase]));
            checkpointer.save_if_due(|| self.snapshot())?;
        }
        Ok(())
    }
}

impl Warming<WarmupSnapshot> {
    pub fn restore(self, whole: Target, data: &Arc<Rows>, card: Option<&Card>) -> Result<Warming> {
        let Self { warmups, lengths, compression, passed, iterations } = self;
        let loaded = compression.coreset.as_ref().map(|coreset| coreset.load(card));
        let target = loaded.as_ref().map_or(whole, |loaded| loaded.target(whole));
        let warmups = warmups.into_iter().map(|warmup| warmup.restore(target, data)).collect::<Result<_>>()?;
        Ok(Warming { warmups, lengths, compression, passed, iterations })
    }
}
