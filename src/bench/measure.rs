//! The measurements of one device on one problem.

use std::time::Instant;

use rayon::prelude::*;

use super::problem::{Case, Problem};
use super::rig::Rig;
use super::{Speed, Timing};
use crate::compute::operations::{Pass, operations};
use crate::compute::{Device, Network};
use crate::error::Result;
use crate::linalg::{add_scaled, dot, quantile};
use crate::model::{Shape, State};
use crate::random::{Purpose, stream};
use crate::sampler::{Rehearsal, no_start};
use crate::target::{Job, Mode, Target};

/// A measurement is repeated until it has taken this many seconds, in a sweep and where there is time.
const ENOUGH: (f64, f64) = (0.25, 2.0);
const MOST_REPEATS: usize = 200;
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
    let (first, mut times) = (once()?, Vec::new());
    while first < 4.0 * enough && times.len() < MOST_REPEATS && times.iter().sum::<f64>() < enough {
        times.push(once()?);
    }
    Ok(if times.is_empty() { first } else { quantile(&mut times, 0.5) })
}

/// A state's network, ready for every pass.
fn network(target: Target, state: &State) -> Result<Network> {
    let few = Target { rows: 1, ..target };
    Ok(few.evaluate(Mode::Collapsed, &[Job::new(state, None)])?.remove(0).ok_or_else(no_start)?.factored.network)
}

/// The shallow model with the first hidden node's bandwidths.
fn shallow(state: &State) -> State {
    let mut shallow = State::zeros(Shape { widths: Vec::new(), ..state.shape.clone() });
    let bandwidths = state.shape.slot(0, 0).bandwidths;
    shallow.values[..bandwidths.end].copy_from_slice(&state.values[..bandwidths.end]);
    shallow
}

/// `patience` is the seconds that a whole iteration may be expected to take.
pub fn all(rig: &Rig, problem: &Problem, patience: f64) -> Result<Timing> {
    let (Case { rows, inputs, width, knots, chains }, device) = (problem.case, rig.load(&problem.data)?);
    let (target, enough) = (Target::new(&problem.model, &device, rows), (patience / 16.0).clamp(ENOUGH.0, ENOUGH.1));
    let (mut gradient_gap, energy) = problem.answers(target)?;
    add_scaled(&mut gradient_gap, -1.0, &problem.gradient);

    let (deep, shallow) = (network(target, &problem.state)?, network(target, &shallow(&problem.state))?);
    let speed = |row_operations: u64, seconds: f64| {
        let rate = row_operations as f64 * (rows * chains) as f64 / seconds;
        Speed { seconds, gflops: rate / 1e9, share: rate / rig.ceiling }
    };
    let count = |pass: Pass| operations(pass, &deep);
    let gram = seconds(enough, || device.sums(rows, &vec![&shallow; chains]).map(drop))?;
    let composition = seconds(enough, || device.misfit(rows, &vec![&deep; chains]).map(drop))?;

    let starts = (0..chains).map(|chain| (problem.state.clone(), stream(0, Purpose::Bench, 1 + chain))).collect();
    let rehearsal = Rehearsal::new(target, &problem.data.x, starts)?;
    let jobs = rehearsal.jobs();
    // As along a trajectory, where the groups of chains run free of each other.
    let groups = jobs.par_chunks(target.group_size(chains));
    let time = |target: Target| {
        seconds(enough, || groups.clone().try_for_each(|jobs| target.forces(Mode::Collapsed, jobs).map(drop)))
    };
    let (gradient, strained) = (time(target)?, problem.strained());
    let wide_gradient =
        (WIDE * composition < patience).then(|| time(Target { model: &strained, ..target })).transpose()?;

    let mut iteration_gradients = None;
    let iterate = || rehearsal.iterate(target).map(|gradients| iteration_gradients = Some(gradients));
    let iteration = (ITERATION * gradient < patience).then(|| seconds(enough, iterate)).transpose()?;
    // Two jumps each take the sums, and every move ends in the precise pass.
    let iteration = iteration.zip(iteration_gradients).map(|(seconds, gradients)| {
        speed(
            gradients as u64 * count(Pass::CollapsedBackward) + 2 * count(Pass::Sums) + 3 * count(Pass::Misfit),
            seconds,
        )
    });
    Ok(Timing {
        device: rig.kind().to_owned(),
        name: rig.name.clone(),
        software: rig.software,
        n: rows,
        d: inputs,
        width,
        knots: knots.into(),
        chains,
        gradients_per_second: chains as f64 / gradient,
        ceiling_gflops: rig.ceiling / 1e9,
        gram: speed(operations(Pass::Sums, &shallow), gram),
        composition: speed(count(Pass::Misfit), composition),
        gradient: speed(count(Pass::CollapsedBackward), gradient),
        wide_gradient: wide_gradient.map(|seconds| speed(count(Pass::CollapsedBackward), seconds)),
        iteration,
        iteration_gradients,
        gradient_error: (dot(&gradient_gap, &gradient_gap) / dot(&problem.gradient, &problem.gradient)).sqrt(),
        energy_error: (energy - problem.energy).abs(),
    })
}
