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

/// A measurement is repeated until it has taken this share of the time limit, but from `MIN_SECONDS` to `MAX_SECONDS`.
const SHARE_OF_LIMIT: f64 = 1.0 / 16.0;
const MIN_SECONDS: f64 = 0.25;
const MAX_SECONDS: f64 = 2.0;
const MAX_REPEATS: usize = 200;
/// An extended-precision gradient takes about as long as this many compositions.
const COMPOSITIONS_PER_GRADIENT: f64 = 4.0;
/// An iteration takes about as long as this many gradients.
const GRADIENTS_PER_ITERATION: f64 = 20.0;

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
    /// An iteration's speed, and the gradients that each chain takes in it.
    iteration: Option<(Speed, usize)>,
    gradient_error: f64,
    energy_error: f64,
}

/// Times one case on one device.
struct Timer<'a> {
    rig: &'a Rig,
    case: Case,
    /// The seconds that a whole iteration may be expected to take.
    time_limit: f64,
}

impl Timer<'_> {
    fn seconds(&self, work: impl FnMut() -> Result<()>) -> Result<f64> {
        seconds((self.time_limit * SHARE_OF_LIMIT).clamp(MIN_SECONDS, MAX_SECONDS), work)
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
        let iteration =
            (GRADIENTS_PER_ITERATION * gradient < self.time_limit).then(|| self.seconds(iterate)).transpose()?;
        // Two bandwidth moves each take the sums, and every move ends in the precise pass.
        let work = gradients as u64 * count(Pass::CollapsedBackward) + 2 * count(Pass::Sums) + 3 * count(Pass::Misfit);
        Ok(Sampling {
            gradient: self.speed(count(Pass::CollapsedBackward), gradient),
            iteration: iteration.map(|seconds| (self.speed(work, seconds), gradients)),
            gradient_error: (dot(&gap, &gap) / dot(&problem.gradient, &problem.gradient)).sqrt(),
            energy_error: (energy - problem.energy).abs(),
        })
    }
}

/// Takes every measurement. `time_limit` is the seconds that a whole iteration may be expected to take.
pub fn all(rig: &Rig, quiet: &Problem, noisy: &Problem, time_limit: f64) -> Result<Timing> {
    let Case { rows, inputs, width, hidden_knots, last_knots, chains } = noisy.case;
    let timer = Timer { rig, case: noisy.case, time_limit };
    let device = rig.load(&noisy.data)?;
    let target = Target::new(&noisy.model, &device, rows);
    let deep = network(target, &noisy.state)?;
    let shallow = network(target, &shallow(&noisy.state))?;
    let gram = timer.seconds(|| device.sums(rows, &vec![&shallow; chains]).map(drop))?;
    let composition = timer.seconds(|| device.misfit(rows, &vec![&deep; chains]).map(drop))?;
    let single = timer.sampling(noisy, &device)?;
    drop(device);
    let extended = (COMPOSITIONS_PER_GRADIENT * composition < time_limit)
        .then(|| timer.sampling(quiet, &rig.load(&quiet.data)?))
        .transpose()?;
    Ok(Timing {
        device: rig.kind().to_owned(),
        name: rig.name.clone(),
        software: rig.software,
        n: rows,
        d: inputs,
        width,
        knots: [hidden_knots, last_knots],
        chains,
        arithmetic: rig.arithmetic(),
        gradients_per_second: chains as f64 / single.gradient.seconds,
        ceiling_gflops: rig.ceiling / 1e9,
        gram: timer.speed(operations(Pass::Sums, &shallow), gram),
        composition: timer.speed(operations(Pass::Misfit, &deep), composition),
        gradient: single.gradient,
        wide_gradient: extended.as_ref().map(|extended| extended.gradient),
        iteration: single.iteration.map(|(speed, _)| speed),
        wide_iteration: extended.as_ref().and_then(|extended| Some(extended.iteration?.0)),
        iteration_gradients: single.iteration.map(|(_, gradients)| gradients),
        gradient_error: single.gradient_error,
        wide_gradient_error: extended.map(|extended| extended.gradient_error),
        energy_error: single.energy_error,
    })
}
