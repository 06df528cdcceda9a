//! The passes on a GPU. The rows stay on the device; each phase of a pass is one round trip for a group of chains.

mod adapter;
mod context;
mod grams;
mod lane;
mod layout;
mod pace;
mod pages;
mod passes;
mod peak;
mod pipelines;
mod precision;
mod program;
mod shaders;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod transfer;
mod tuning;

use std::sync::{Arc, Mutex, PoisonError};

pub use adapter::{Adapter, adapters};
use context::Context;
use lane::Lane;
use layout::{Budget, WIDE_COST};
use pace::Pace;
use pages::Page;
use pipelines::Pipelines;
use shaders::{Arithmetic, Tiles};

use super::Routed;
use super::cpu::Cpu;
use crate::data::Rows;
use crate::error::{Error, Result};

/// Each invocation loops over all inputs at least once, within the iterations that every driver allows.
const MOST_INPUTS: usize = 60_000;
/// In float32 operations a second: below that of any integrated GPU.
const SLOWEST: f64 = 2e10;

/// An adapter that has been opened, tested and tuned. It holds no rows yet.
pub struct Card {
    pipelines: Arc<Pipelines>,
    /// Whether its wide arithmetic passed the precision test.
    pub precise: bool,
}

impl Card {
    /// With the first wide arithmetic that passes the precision test.
    pub fn open(adapter: &Adapter) -> Result<Self> {
        let tested = |wide| -> Result<Self> {
            let context = Arc::new(Context::new(adapter, wide == Arithmetic::Double)?);
            let pipelines = Pipelines::new(context, wide, Tiles::USUAL);
            Ok(Self { precise: precision::holds(&pipelines)?, pipelines })
        };
        let card = match adapter.float64.then(|| tested(Arithmetic::Double)) {
            Some(Ok(card)) if card.precise => card,
            _ => tested(Arithmetic::Paired)?,
        };
        // What is fast on a software adapter says nothing, and the trial would take it minutes.
        if adapter.software {
            return Ok(card);
        }
        match tuning::tuned(adapter, &card.pipelines) {
            Ok(pipelines) => Ok(Self { pipelines, ..card }),
            // Tiles that the driver could not take have spoilt the device, but the usual ones may still work.
            Err(_) => tested(card.pipelines.wide),
        }
    }

    /// Uploads the rows. The CPU takes the wide passes if the card failed the precision test.
    pub fn load(&self, data: &Arc<Rows>) -> Result<Routed> {
        let gpu = Gpu::new(self.pipelines.clone(), data, Budget::default())?;
        Ok(match self.precise {
            true => Routed::new(gpu.clone(), Gpu { wide_forces: true, ..gpu }),
            false => Routed::new(gpu, Cpu::<f64>::new(data.clone())),
        })
    }
}

/// Clones share the rows and the buffers.
#[derive(Clone)]
pub struct Gpu {
    pipelines: Arc<Pipelines>,
    budget: Budget,
    inputs: usize,
    pages: Arc<Vec<Page>>,
    /// The idle ones. There are as many as there have been groups in flight at once.
    lanes: Arc<Mutex<Vec<Lane>>>,
    /// In float32, then wide.
    paces: Arc<[Pace; 2]>,
    /// Every pass is as precise as the accept step's.
    wide_forces: bool,
}

impl Gpu {
    fn new(pipelines: Arc<Pipelines>, data: &Rows, budget: Budget) -> Result<Self> {
        let inputs = data.x.dim();
        if inputs > MOST_INPUTS {
            return Err(Error::Device(format!("the GPU takes at most {MOST_INPUTS} inputs")));
        }
        let pages = Arc::new(pages::upload(&pipelines.context, data, budget.binding_bytes)?);
        let paces = Arc::new([SLOWEST, SLOWEST / WIDE_COST as f64].map(Pace::new));
        Ok(Self { pipelines, budget, inputs, pages, lanes: Arc::default(), paces, wide_forces: false })
    }

    /// Lends out an idle lane. One that failed is not taken back.
    fn on_lane<T>(&self, work: impl FnOnce(&mut Lane) -> Result<T>) -> Result<T> {
        let idle = || self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        let mut lane = idle().pop().unwrap_or_default();
        let result = work(&mut lane)?;
        idle().push(lane);
        Ok(result)
    }
}
