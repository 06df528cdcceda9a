//! The measurements of one device on one problem.

use std::time::Instant;

use rayon::prelude::*;

use super::fixture::Fixture;
use super::problem::{Case, Problem};
use super::rig::Rig;
use super::{Speed, Timing};
use crate::compute::operations::{Pass, operations};
use crate::compute::{Device, Network};
use crate::density::{Job, Scheme, Target};
use crate::error::Result;
use crate::linalg::{add_scaled, dot};
use crate::model::{Shape, State};
use crate::random::{Purpose, stream};
use crate::sampler::chain::no_start;
use crate::stats::quantile;

/// A measurement is repeated until it has taken this many seconds, in a sweep and where there is time.
const ENOUGH: (f64, f64) = (0.25, 2.0);
const MAX_REPEATS: usize = 200;
/// A wide gradient takes about as long as this many compositions.
const WIDE: f64 = 4.0;
/// An iteration takes about as long as this many gradients.
const ITERATION: f64 = 20.0;

/// The median time of `work`. The first call may compile shaders and make buffers, so it counts only where it is long.
fn seconds(enough: f64, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut once = || {
        let began = Instant::now();
        work().map(|()| began.elapsed().as_secs_f64())
    };
    let first = once()?;
    let mut times = Vec::new();
    while first < 4.0 * enough && times.len() < MAX_REPEATS && times.iter().sum::<f64>() < enough {
        times.push(once()?);
    }
    Ok(if times.is_empty() { first } else { quantile(&mut times, 0.5) })
}

/// A state's network, ready for every pass.
fn network(target: Target, state: &State) -> Result<Network> {
    let few = target.subset(1);
    Ok(few.evaluate(Scheme::Collapsed, &[Job::new(state, None)])?.remove(0).ok_or_else(no_start)?.factored.network)
}

/// The shallow model with the first hidden node's bandwidths.
fn shallow(state: &State) -> State {
    let mut shallow = State::zeros(Shape { widths: Vec::new(), ..state.shape.clone() });
    let bandwidths = state.shape.slot(0, 0).bandwidths;
    shallow.values[..bandwidths.end].copy_from_slice(&state.values[..bandwidths.end]);
    shallow
}

/// The sampler's work on one problem.
struct Sampling {
    gradient: Speed,
    /// With the gradients that each chain takes in it.
    iteration: Option<(Speed, usize)>,
    gradient_error: f64,
    energy_error: f64,
}

/// How long the measurements on one device may take.
struct Stopwatch<'a> {
    rig: &'a Rig,
    case: Case,
    /// The seconds that a whole iteration may be expected to take.
    patience: f64,
}

impl Stopwatch<'_> {
    fn seconds(&self, work: impl FnMut() -> Result<()>) -> Result<f64> {
        seconds((self.patience / 16.0).clamp(ENOUGH.0, ENOUGH.1), work)
    }

    fn speed(&self, row_operations: u64, seconds: f64) -> Speed {
        let rate = row_operations as f64 * (self.case.rows * self.case.chains) as f64 / seconds;
        Speed { seconds, gflops: rate / 1e9, share: rate / self.rig.ceiling }
    }

    fn sampling(&self, problem: &Problem, device: &dyn Device) -> Result<Sampling> {
        let Case { rows, chains, .. } = self.case;
        let target = Target::new(&problem.model, device, rows);
        let (mut gap, energy) = problem.answers(target)?;
        add_scaled(&mut gap, -1.0, &problem.gradient);
        let deep = network(target, &problem.state)?;
        let count = |pass: Pass| operations(pass, &deep);

        let starts = (0..chains).map(|chain| (problem.state.clone(), stream(0, Purpose::Bench, 1 + chain))).collect();
        let fixture = Fixture::new(target, &problem.data.x, starts)?;
        let jobs = fixture.jobs();
        // As along a trajectory, where the groups of chains run free of each other.
        let groups = jobs.par_chunks(device.group_size(chains));
        let gradient =
            self.seconds(|| groups.clone().try_for_each(|jobs| target.gradients(Scheme::Collapsed, jobs).map(drop)))?;

        let mut gradients = 0;
        let iterate = || fixture.iterate(target).map(|taken| gradients = taken);
        let iteration = (ITERATION * gradient < self.patience).then(|| self.seconds(iterate)).transpose()?;
        // Two jumps each take the sums, and every move ends in the precise pass.
        let work = gradients as u64 * count(Pass::CollapsedBackward) + 2 * count(Pass::Sums) + 3 * count(Pass::Misfit);
        Ok(Sampling {
            gradient: self.speed(count(Pass::CollapsedBackward), gradient),
            iteration: iteration.map(|seconds| (self.speed(work, seconds), gradients)),
            gradient_error: (dot(&gap, &gap) / dot(&problem.gradient, &problem.gradient)).sqrt(),
            energy_error: (energy - problem.energy).abs(),
        })
    }
}

/// `patience` is the seconds that a whole iteration may be expected to take.
pub fn all(rig: &Rig, quiet: &Problem, noisy: &Problem, patience: f64) -> Result<Timing> {
    let Case { rows, inputs, width, knots, chains } = noisy.case;
    let stopwatch = Stopwatch { rig, case: noisy.case, patience };
    let device = rig.load(&noisy.data)?;
    let target = Target::new(&noisy.model, &device, rows);
    let deep = network(target, &noisy.state)?;
    let shallow = network(target, &shallow(&noisy.state))?;
    let gram = stopwatch.seconds(|| device.sums(rows, &vec![&shallow; chains]).map(drop))?;
    let composition = stopwatch.seconds(|| device.misfit(rows, &vec![&deep; chains]).map(drop))?;
    let single = stopwatch.sampling(noisy, &device)?;
    drop(device);
    let wide =
        (WIDE * composition < patience).then(|| stopwatch.sampling(quiet, &rig.load(&quiet.data)?)).transpose()?;
    Ok(Timing {
        device: rig.kind().to_owned(),
        name: rig.name.clone(),
        software: rig.software,
        n: rows,
        d: inputs,
        width,
        knots: knots.into(),
        chains,
        arithmetic: rig.arithmetic(),
        gradients_per_second: chains as f64 / single.gradient.seconds,
        ceiling_gflops: rig.ceiling / 1e9,
        gram: stopwatch.speed(operations(Pass::Sums, &shallow), gram),
        composition: stopwatch.speed(operations(Pass::Misfit, &deep), composition),
        gradient: single.gradient,
        wide_gradient: wide.as_ref().map(|wide| wide.gradient),
        iteration: single.iteration.map(|(speed, _)| speed),
        wide_iteration: wide.as_ref().and_then(|wide| Some(wide.iteration?.0)),
        iteration_gradients: single.iteration.map(|(_, gradients)| gradients),
        gradient_error: single.gradient_error,
        wide_gradient_error: wide.map(|wide| wide.gradient_error),
        energy_error: single.energy_error,
    })
}
