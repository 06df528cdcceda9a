//! The measurements of one device on one problem.

use std::time::Instant;

use rayon::prelude::*;

use super::fixture::Fixture;
use super::machine::{is_busy, processor};
use super::problem::{Case, Problem};
use super::rig::Rig;
use super::{Speed, Timing};
use crate::compute::operations::Pass;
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

/// The times of `work`. The first call may compile shaders and make buffers, so it counts only where it is long.
fn times(enough: f64, mut work: impl FnMut() -> Result<()>) -> Result<Vec<f64>> {
    let mut once = || {
        let began = Instant::now();
        work().map(|()| began.elapsed().as_secs_f64())
    };
    let first = once()?;
    let mut times = Vec::new();
    while first < 4.0 * enough && times.len() < MAX_REPEATS && times.iter().sum::<f64>() < enough {
        times.push(once()?);
    }
    Ok(if times.is_empty() { vec![first] } else { times })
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
    fn times(&self, work: impl FnMut() -> Result<()>) -> Result<Vec<f64>> {
        times((self.time_limit * SHARE_OF_LIMIT).clamp(MIN_SECONDS, MAX_SECONDS), work)
    }

    fn speed(&self, row_operations: u64, mut times: Vec<f64>) -> Speed {
        let [low, seconds, high] = [0.25, 0.5, 0.75].map(|share| quantile(&mut times, share));
        let rate = row_operations as f64 * (self.case.rows * self.case.chains) as f64 / seconds;
        let (repeats, spread) = (times.len(), (times.len() > 1).then(|| (high - low) / seconds));
        Speed { seconds, gflops: rate / 1e9, share: rate / self.rig.ceiling, repeats, spread, speedup: None }
    }

    fn sampling(&self, problem: &Problem, device: &dyn Device) -> Result<Sampling> {
        let Case { rows, chains, .. } = self.case;
        let target = Target::new(&problem.model, device, rows);
        let (mut gap, energy) = problem.answers(target)?;
        add_scaled(&mut gap, -1.0, &problem.gradient);
        let deep = network(target, &problem.state)?;
        let count = |pass: Pass| deep.operations(pass);

        let starts = (0..chains).map(|chain| (problem.state.clone(), stream(0, Purpose::Bench, 1 + chain))).collect();
        let fixture = Fixture::new(target, &problem.data.x, starts)?;
        let jobs = fixture.jobs();
        // As along a trajectory, where the groups of chains run free of each other.
        let groups = jobs.par_chunks(device.group_size(chains));
        let gradient =
            self.times(|| groups.clone().try_for_each(|jobs| target.gradients(Scheme::Collapsed, jobs).map(drop)))?;
        let gradient = self.speed(count(Pass::CollapsedBackward), gradient);

        let mut gradients = 0;
        let iterate = || fixture.iterate(target).map(|taken| gradients = taken);
        let iteration =
            (GRADIENTS_PER_ITERATION * gradient.seconds < self.time_limit).then(|| self.times(iterate)).transpose()?;
        // Two bandwidth moves each take the sums, and every move ends in the precise pass.
        let work = gradients as u64 * count(Pass::CollapsedBackward) + 2 * count(Pass::Sums) + 3 * count(Pass::Misfit);
        Ok(Sampling {
            gradient,
            iteration: iteration.map(|times| (self.speed(work, times), gradients)),
            gradient_error: (dot(&gap, &gap) / dot(&problem.gradient, &problem.gradient)).sqrt(),
            energy_error: (energy - problem.energy).abs(),
        })
    }
}

/// Takes every measurement. `time_limit` is the seconds that a whole iteration may be expected to take.
pub fn all(rig: &Rig, quiet: &Problem, noisy: &Problem, time_limit: f64) -> Result<Timing> {
    let Case { rows, inputs, width, hidden_knots, last_knots, chains } = noisy.case;
    let timer = Timer { rig, case: noisy.case, time_limit };
    let was_busy = rig.was_busy || is_busy();
    let device = rig.load(&noisy.data)?;
    let target = Target::new(&noisy.model, &*device, rows);
    let deep = network(target, &noisy.state)?;
    let shallow = network(target, &shallow(&noisy.state))?;
    let gram = timer.times(|| device.sums(rows, &vec![&shallow; chains]).map(drop))?;
    let composition = timer.times(|| device.misfit(rows, &vec![&deep; chains]).map(drop))?;
    let composition = timer.speed(deep.operations(Pass::Misfit), composition);
    let single = timer.sampling(noisy, &*device)?;
    drop(device);
    let extended = (COMPOSITIONS_PER_GRADIENT * composition.seconds < time_limit)
        .then(|| timer.sampling(quiet, &*rig.load(&quiet.data)?))
        .transpose()?;
    Ok(Timing {
        device: rig.kind().to_owned(),
        name: rig.name.clone(),
        processor: processor(),
        busy: was_busy || is_busy(),
        software: rig.software,
        n: rows,
        d: inputs,
        width,
        knots: [hidden_knots, last_knots],
        chains,
        arithmetic: rig.arithmetic(),
        gradients_per_second: chains as f64 / single.gradient.seconds,
        ceiling_gflops: rig.ceiling / 1e9,
        gram: timer.speed(shallow.operations(Pass::Sums), gram),
        composition,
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
