//! Warms up the chains of each depth, and weighs the depths if there are several.

use rayon::prelude::*;

use super::event::{Meter, Stage, work};
use super::plan::Plan;
use crate::data::Rows;
use crate::error::Result;
use crate::random::{Purpose, Stream, stream};
use crate::sampler::{Mixture, Phase, Pilot, Warmup, Weight, schedule, start, weigh_depths};
use crate::target::Target;

/// About the work of a rung of the ladder, in iterations.
pub const RUNG_WORK: f64 = 0.4;

/// Warm-up, paused after the first subset of the rows so that the model can follow what that shows.
pub struct Tuning<'a> {
    /// By depth.
    warmups: Vec<Warmup<'a>>,
    phases: Vec<Phase>,
    done: usize,
    lengths: Stream,
}

impl<'a> Tuning<'a> {
    pub fn begin(
        target: Target,
        data: &'a Rows,
        plan: &Plan,
        pilot: &Pilot,
        seed: u64,
        meter: &mut Meter,
    ) -> Result<Self> {
        meter.begin(Stage::Warmup);
        let phases = schedule(target.rows, plan.knots(), plan.warmup);
        let done = phases.iter().take_while(|phase| phase.rows == phases[0].rows && phase.rows < target.rows).count();
        let (mut warmups, mut lengths) = (Vec::new(), stream(seed, Purpose::Trajectories, 0));
        for (index, shape) in plan.shapes.iter().enumerate() {
            let starts = (0..plan.chains).into_par_iter().map(|chain| {
                let mut rng = stream(seed, Purpose::Chain, index * plan.chains + chain);
                (start(target.model, shape, pilot, &mut rng), rng)
            });
            let mut warmup = Warmup::new(target, data, starts.collect(), &phases)?;
            warmup.run(target, &phases[..done], &mut lengths, &mut |rows| meter.iterated(work(rows)))?;
            warmups.push(warmup);
        }
        Ok(Self { warmups, phases, done, lengths })
    }

    /// The least σ that any chain has reached; the others' includes more misfit. `None` on a table with no subsets.
    pub fn noise_sd(&self) -> Option<f64> {
        self.warmups.iter().map(Warmup::least_noise_sd).reduce(f64::min).filter(|_| self.done > 0)
    }

    pub fn finish(
        mut self,
        target: Target,
        plan: &Plan,
        seed: u64,
        meter: &mut Meter,
    ) -> Result<(Mixture, Vec<Weight>)> {
        let mut members = Vec::new();
        for mut warmup in self.warmups {
            warmup.run(target, &self.phases[self.done..], &mut self.lengths, &mut |rows| meter.iterated(work(rows)))?;
            members.push(warmup.finish(target)?);
        }
        let (mut depths, mut probabilities) = (Vec::new(), vec![1.0]);
        if members.len() > 1 {
            meter.begin(Stage::Depth);
            let mut report =
                |walkers: usize| meter.iterated(RUNG_WORK * work(target.rows) * walkers as f64 / plan.chains as f64);
            depths = weigh_depths(target, &mut members, plan.ladder(), stream(seed, Purpose::Ladder, 0), &mut report)?;
            probabilities = depths.iter().map(|weight| weight.probability).collect();
        }
        Ok((Mixture::new(members, probabilities, self.lengths, stream(seed, Purpose::Depths, 0)), depths))
    }
}
