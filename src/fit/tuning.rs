//! Warms up the chains of each depth, and weighs the depths if there are several.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::budget::Due;
use super::checkpoint::Reached;
use super::event::{Meter, Stage};
use super::keeper::Keeper;
use super::plan::Plan;
use super::search::Choice;
use crate::data::Rows;
use crate::error::{Error, Result};
use crate::model::State;
use crate::random::{Purpose, Stream, stream};
use crate::sampler::{Effort, Mixture, ParkedMixture, ParkedWarmup, Warmup, Weight, weigh_depths};
use crate::target::Target;

/// About the work of a rung of the ladder, in iterations.
pub const RUNG_WORK: f64 = 0.4;

/// Warm-up on its way.
#[derive(Serialize, Deserialize)]
pub struct Warming<W = Warmup> {
    /// One for each depth.
    warmups: Vec<W>,
    lengths: Stream,
    /// The phases that are over, and those of them that were not left out.
    passed: usize,
    iterations: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Tuned<M = Mixture> {
    pub mixture: M,
    pub depths: Vec<Weight>,
    /// Fewer than planned if time was short.
    pub iterations: usize,
    pub restarts: usize,
}

impl Warming {
    pub fn new(target: Target, data: &Arc<Rows>, plan: &Plan, choice: &Choice) -> Result<Self> {
        let (phases, seed) = (plan.phases(plan.warmup), plan.seed);
        let begin = |(index, states): (usize, &Vec<State>)| {
            let streams = (0..plan.chains).map(|chain| stream(seed, Purpose::Chain, index * plan.chains + chain));
            // Fits of few chains and consecutive seeds share out the starts, as one fit of all their chains would.
            let first = (seed % states.len() as u64) as usize * plan.chains;
            Warmup::new(target, data, states.iter().cycle().skip(first).cloned().zip(streams).collect(), &phases, None)
        };
        let warmups = choice.starts.iter().enumerate().map(begin).collect::<Result<_>>()?;
        Ok(Self { warmups, lengths: stream(seed, Purpose::Trajectories, 0), passed: 0, iterations: 0 })
    }

    fn park(&self) -> Reached {
        let (Self { passed, iterations, .. }, warmups) = (self, self.warmups.iter().map(Warmup::park).collect());
        Reached::Warmup(Warming { warmups, lengths: self.lengths.clone(), passed: *passed, iterations: *iterations })
    }
}

impl Warming<ParkedWarmup> {
    pub fn wake(self, target: Target, data: &Arc<Rows>) -> Result<Warming> {
        let Self { warmups, lengths, passed, iterations } = self;
        let warmups = warmups.into_iter().map(|warmup| warmup.wake(target, data)).collect::<Result<_>>()?;
        Ok(Warming { warmups, lengths, passed, iterations })
    }
}

impl Tuned {
    pub fn park(&self, target: Target) -> Tuned<ParkedMixture> {
        Tuned {
            mixture: self.mixture.park(target),
            depths: self.depths.clone(),
            iterations: self.iterations,
            restarts: self.restarts,
        }
    }
}

impl Tuned<ParkedMixture> {
    pub fn wake(self, target: Target) -> Result<Tuned> {
        let Self { mixture, depths, iterations, restarts } = self;
        Ok(Tuned { mixture: mixture.wake(target)?, depths, iterations, restarts })
    }
}

pub fn tune(
    target: Target,
    mut warming: Warming,
    plan: &Plan,
    keeper: &mut Keeper,
    meter: &mut Meter,
) -> Result<Tuned> {
    let (phases, seed, clock) = (plan.phases(plan.warmup), plan.seed, keeper.clock);
    let (over, left) = phases.split_at(warming.passed.min(phases.len()));
    meter.take_up(Stage::Warmup, over.len(), plan.work(over));
    let (began, total) = (Instant::now(), plan.work(left));
    let time = clock.deadline(Due::Warmup).map(|deadline| deadline.saturating_duration_since(began));
    let (mut done, mut rows) = (0.0, 0);
    for &phase in left {
        // A warm-up that is behind its time leaves iterations out, but meets every size of subset.
        if phase.rows != rows || time.is_none_or(|time| began.elapsed() <= time.mul_f64(done / total)) {
            warming.warmups.iter_mut().try_for_each(|warmup| warmup.step(target, phase, &mut warming.lengths))?;
            (warming.iterations, rows) = (warming.iterations + 1, phase.rows);
        }
        (done, warming.passed) = (done + plan.work(&[phase]), warming.passed + 1);
        meter.iterated(plan.work(&[phase]));
        keeper.offer(|| warming.park())?;
    }
    if warming.warmups.len() > 1 {
        // The ladder has no checkpoints of its own.
        keeper.save(|| warming.park())?;
    }
    let Warming { warmups, lengths, iterations, .. } = warming;
    let restarts = warmups.iter().map(|warmup| warmup.restarts).sum();
    let mut members: Vec<_> = warmups.into_iter().map(|warmup| warmup.finish(target)).collect::<Result<_>>()?;

    let (mut depths, mut probabilities) = (Vec::new(), vec![1.0]);
    if members.len() > 1 {
        meter.begin(Stage::Depth);
        let walker = RUNG_WORK * plan.iteration_work(target.rows) / (plan.chains * members.len()) as f64;
        let (effort, rng) =
            (Effort { deadline: clock.deadline(Due::Ladder), ..plan.ladder() }, stream(seed, Purpose::Ladder, 0));
        let mut report = |walkers: usize| {
            meter.iterated(walker * walkers as f64);
            if clock.stopped() { Err(Error::Stopped) } else { Ok(()) }
        };
        depths = weigh_depths(target, &mut members, effort, rng, &mut report)?;
        probabilities = depths.iter().map(|weight| weight.probability).collect();
    }
    let mixture = Mixture::new(members, probabilities, lengths, stream(seed, Purpose::Depths, 0));
    Ok(Tuned { mixture, depths, iterations, restarts })
}
