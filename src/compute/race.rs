//! Times a device on the passes of a whole iteration, at a fit's own size.

use std::time::Instant;

use rayon::prelude::*;

use super::operations::Pass;
use super::{Device, Network, Precision, synthetic};
use crate::error::Result;
use crate::model::Shape;

/// About the gradients of an iteration, and its accept steps.
const GRADIENTS: f64 = 24.0;
const ACCEPT_STEPS: f64 = 4.0;
/// The first rows timed. They grow by `GROWTH` until they are all, or an iteration takes `MAX_SECONDS`.
const FIRST_ROWS: usize = 2048;
const GROWTH: usize = 8;
const MAX_SECONDS: f64 = 1.0;

/// What a fit's gradients spend their time on.
#[derive(Clone, Copy)]
pub enum Work {
    Gradients(Precision),
    /// Precise kernels alone, as in the exact model, whose gradients need no pass over the rows.
    PreciseKernels,
}

pub struct Race {
    work: Work,
    network: Network,
    chains: usize,
    /// The members that each have so many chains. They share no batch.
    members: usize,
    rows: usize,
    /// The rows of the coreset that the moves follow, if they do.
    coreset: Option<usize>,
}

impl Race {
    pub fn new(rows: usize, shape: &Shape, chains: usize, work: Work) -> Self {
        let mut network = synthetic::network(shape);
        if let Work::Gradients(precision) = work {
            network.shortcuts.precision = precision;
            network.shortcuts.unwhitened = true;
        }
        Self { work, network, chains, members: 1, rows, coreset: None }
    }

    pub fn compressed(self, coreset: Option<usize>) -> Self {
        Self { coreset, ..self }
    }

    pub fn of_members(self, members: usize) -> Self {
        Self { members, ..self }
    }

    /// The time of every chain's iteration.
    pub fn seconds(&self, device: &dyn Device) -> Result<f64> {
        let moves = extended(self.coreset.unwrap_or(self.rows), |rows| self.iteration(device, rows))?;
        let correction = self.coreset.map(|_| extended(self.rows, |rows| self.accept_step(device, rows)));
        Ok(moves + correction.transpose()?.unwrap_or(0.0))
    }

    /// The gradients' operations for each second of a whole iteration.
    pub fn rate(&self, device: &dyn Device) -> Result<f64> {
        let row = GRADIENTS * self.network.operations(Pass::CollapsedBackward) as f64;
        Ok(row * (self.rows * self.chains) as f64 / self.seconds(device)?)
    }

    /// Fails if the device cannot take chains of this shape.
    pub fn dry_run(&self, device: &dyn Device) -> Result<()> {
        self.gradient(device, 1, &[&self.network])
    }

    /// An iteration's seconds, from one gradient, in the groups that the sampler would form, and one accept step.
    fn iteration(&self, device: &dyn Device, rows: usize) -> Result<f64> {
        let networks = vec![&self.network; self.chains];
        let groups = networks.par_chunks(device.group_size(self.chains));
        let gradient = self.of_all(|| groups.clone().try_for_each(|group| self.gradient(device, rows, group)))?;
        Ok(GRADIENTS * gradient + ACCEPT_STEPS * self.accept_step(device, rows)?)
    }

    fn accept_step(&self, device: &dyn Device, rows: usize) -> Result<f64> {
        self.of_all(|| device.misfit(rows, &vec![&self.network; self.chains]).map(drop))
    }

    /// The seconds until every member has done the `work`.
    fn of_all(&self, work: impl Fn() -> Result<()> + Sync) -> Result<f64> {
        let began = Instant::now();
        (0..self.members).into_par_iter().try_for_each(|_| work()).map(|()| began.elapsed().as_secs_f64())
    }

    fn gradient(&self, device: &dyn Device, rows: usize, networks: &[&Network]) -> Result<()> {
        match self.work {
            Work::Gradients(_) => device.collapsed_backward(rows, networks, &synthetic::cotangents(rows)).map(drop),
            Work::PreciseKernels => device.misfit(rows, networks).map(drop),
        }
    }
}

/// The seconds for `all` the rows, extended along a line from those that `time` gives for two smaller numbers.
fn extended(all: usize, time: impl Fn(usize) -> Result<f64>) -> Result<f64> {
    let (mut rows_before, mut seconds_before) = (0, 0.0);
    let mut rows = all.min(FIRST_ROWS);
    loop {
        // The first pass of a size may compile shaders and make buffers.
        let seconds = time(rows)?.min(time(rows)?);
        if rows == all || seconds > MAX_SECONDS {
            let slope = (seconds - seconds_before).max(0.0) / (rows - rows_before) as f64;
            return Ok(seconds + slope * (all - rows) as f64);
        }
        (rows_before, seconds_before) = (rows, seconds);
        rows = all.min(GROWTH * rows);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use super::*;
    use crate::compute::Routed;
    use crate::compute::cpu::Cpu;
    use crate::testing::{Watched, shape};

    #[test]
    fn a_slow_accept_step_counts() {
        const PAUSE: Duration = Duration::from_millis(20);
        let data = Arc::new(synthetic::rows(10, 2));
        let slow = Watched::new(Cpu::<f64>::new(data.clone()), |_| std::thread::sleep(PAUSE));
        let race = Race::new(10, &shape(2, &[2], 4, 4), 1, Work::Gradients(Precision::Single));
        let seconds = race.seconds(&Routed::new(Cpu::<f32>::new(data), slow)).unwrap();
        assert!(seconds >= ACCEPT_STEPS * PAUSE.as_secs_f64(), "{seconds}");
    }

    #[test]
    fn each_member_makes_passes_of_its_own() {
        let passes = |members: usize| {
            let count = AtomicUsize::new(0);
            let cpu = Cpu::<f64>::new(Arc::new(synthetic::rows(10, 2)));
            let device = Watched::new(cpu, |_| _ = count.fetch_add(1, Ordering::Relaxed));
            let race = Race::new(10, &shape(2, &[2], 4, 4), 1, Work::Gradients(Precision::Single));
            race.of_members(members).seconds(&device).unwrap();
            count.load(Ordering::Relaxed)
        };
        assert!(passes(1) > 0 && passes(5) == 5 * passes(1));
    }
}
