//! Warms up the chains of each depth, and weighs the depths if there are several.

use std::sync::Arc;
use std::time::Instant;

use super::budget::{Clock, Due};
use super::event::{Meter, Stage};
use super::plan::Plan;
use super::search::Choice;
use crate::data::Rows;
use crate::error::Result;
use crate::model::State;
use crate::random::{Purpose, stream};
use crate::sampler::{Effort, Mixture, Warmup, Weight, weigh_depths};
use crate::target::Target;

/// About the work of a rung of the ladder, in iterations.
pub const RUNG_WORK: f64 = 0.4;

pub struct Tuned {
    pub mixture: Mixture,
    pub depths: Vec<Weight>,
    /// Fewer than planned if time was short.
    pub iterations: usize,
    pub restarts: usize,
}

pub fn tune(
    target: Target,
    data: &Arc<Rows>,
    plan: &Plan,
    choice: &Choice,
    clock: Clock,
    meter: &mut Meter,
) -> Result<Tuned> {
    meter.begin(Stage::Warmup);
    let (phases, seed) = (plan.phases(plan.warmup), plan.seed);
    let begin = |(index, states): (usize, &Vec<State>)| {
        let streams = (0..plan.chains).map(|chain| stream(seed, Purpose::Chain, index * plan.chains + chain));
        Warmup::new(target, data, states.iter().cloned().cycle().zip(streams).collect(), &phases, None)
    };
    let mut warmups: Vec<_> = choice.starts.iter().enumerate().map(begin).collect::<Result<_>>()?;
    let (began, total, mut lengths) = (Instant::now(), plan.work(&phases), stream(seed, Purpose::Trajectories, 0));
    let time = clock.deadline(Due::Warmup).map(|deadline| deadline.saturating_duration_since(began));
    let (mut done, mut iterations, mut rows) = (0.0, 0, 0);
    for &phase in &phases {
        // A warm-up that is behind its time leaves iterations out, but meets every size of subset.
        if phase.rows != rows || time.is_none_or(|time| began.elapsed() <= time.mul_f64(done / total)) {
            warmups.iter_mut().try_for_each(|warmup| warmup.step(target, phase, &mut lengths))?;
            (iterations, rows) = (iterations + 1, phase.rows);
        }
        done += plan.work(&[phase]);
        meter.iterated(plan.work(&[phase]));
    }
    let restarts = warmups.iter().map(|warmup| warmup.restarts).sum();
    let mut members: Vec<_> = warmups.into_iter().map(|warmup| warmup.finish(target)).collect::<Result<_>>()?;

    let (mut depths, mut probabilities) = (Vec::new(), vec![1.0]);
    if members.len() > 1 {
        meter.begin(Stage::Depth);
        let walker = RUNG_WORK * plan.iteration_work(target.rows) / (plan.chains * members.len()) as f64;
        let (effort, rng) =
            (Effort { deadline: clock.deadline(Due::Ladder), ..plan.ladder() }, stream(seed, Purpose::Ladder, 0));
        depths =
            weigh_depths(target, &mut members, effort, rng, &mut |walkers| meter.iterated(walker * walkers as f64))?;
        probabilities = depths.iter().map(|weight| weight.probability).collect();
    }
    let mixture = Mixture::new(members, probabilities, lengths, stream(seed, Purpose::Depths, 0));
    Ok(Tuned { mixture, depths, iterations, restarts })
}
