//! Times devices on a gradient of a fit's own size.

use std::time::Instant;

use super::{Device, Network, Precision, made_up};
use crate::data::Rows;
use crate::error::Result;
use crate::model::Shape;

/// The first rows timed. They grow eightfold until they are all, or a pass takes `LONG` seconds.
const FIRST_ROWS: usize = 2048;
const LONG: f64 = 0.03;

/// What a fit spends its time on.
#[derive(Clone, Copy)]
pub enum Work {
    Forces(Precision),
    /// As in the exact model, whose forces need no pass over the rows.
    PreciseKernels,
}

pub struct Race {
    work: Work,
    network: Network,
    chains: usize,
    rows: usize,
}

impl Race {
    pub fn new(data: &Rows, shape: &Shape, chains: usize, work: Work) -> Self {
        let mut network = made_up::network(shape);
        if let Work::Forces(precision) = work {
            network.shortcuts.precision = precision;
        }
        Self { work, network, chains, rows: data.y.len() }
    }

    /// The time of every chain's pass over all the rows, extended along a line from two smaller ones.
    pub fn seconds(&self, device: &dyn Device) -> Result<f64> {
        let networks = vec![&self.network; self.chains];
        let once = |rows: usize| -> Result<f64> {
            let began = Instant::now();
            match self.work {
                Work::Forces(_) => {
                    drop(device.collapsed_backward(rows, &networks, &|_, sums| Some(made_up::seed(sums, rows)))?)
                }
                Work::PreciseKernels => drop(device.misfit(rows, &networks)?),
            }
            Ok(began.elapsed().as_secs_f64())
        };
        let (mut before, mut rows) = ((0, 0.0), self.rows.min(FIRST_ROWS));
        loop {
            // The first pass of a size may compile shaders and make buffers.
            let seconds = once(rows)?.min(once(rows)?);
            if rows == self.rows || seconds > LONG {
                let slope = (seconds - before.1).max(0.0) / (rows - before.0) as f64;
                return Ok(seconds + slope * (self.rows - rows) as f64);
            }
            (before, rows) = ((rows, seconds), self.rows.min(8 * rows));
        }
    }
}
