//! The passes on a GPU. The rows stay on the device; each phase of a pass is one round trip for a group of chains.

mod adapter;
mod card;
mod checks;
mod context;
mod grams;
mod lane;
mod layout;
mod pace;
mod pack;
mod pages;
mod passes;
mod peak;
mod pipelines;
mod program;
mod shaders;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod translation;
mod tuning;
mod unpack;

use std::sync::{Arc, Mutex, PoisonError};

pub use adapter::{Adapter, adapters, unusable_adapters};
pub use card::Card;
pub use checks::Check;
use lane::Lane;
use layout::{Budget, cost};
use pace::Pace;
use pages::Page;
use pipelines::Pipelines;
use shaders::Real;
pub use tuning::Rates;

use crate::data::Rows;
use crate::error::{Error, Result};

/// Each invocation loops over all inputs at least once, within the iterations that every driver allows.
const MAX_INPUTS: usize = 60_000;
/// In float32 operations a second: below that of any integrated GPU.
const SLOWEST: f64 = 2e10;

/// Clones share the rows and the buffers.
#[derive(Clone)]
pub struct Gpu {
    pipelines: Arc<Pipelines>,
    budget: Budget,
    inputs: usize,
    pages: Arc<Vec<Page>>,
    /// The idle ones. There are as many as there have been groups in flight at once.
    lanes: Arc<Mutex<Vec<Lane>>>,
    /// By arithmetic.
    paces: Arc<[Pace; Real::ALL.len()]>,
    /// The arithmetic of the passes that shape proposals, and that of the precise ones.
    gradients: Real,
    precise: Real,
}

impl Gpu {
    fn new(pipelines: Arc<Pipelines>, precise: Real, data: &Rows, budget: Budget) -> Result<Self> {
        let inputs = data.x.dim();
        if inputs > MAX_INPUTS {
            return Err(Error::Device(format!("the GPU takes at most {MAX_INPUTS} inputs")));
        }
        let pages = Arc::new(pages::upload(&pipelines.context, data, budget.binding_bytes)?);
        let paces = Arc::new(Real::ALL.map(|real| Pace::new(SLOWEST / cost(real) as f64)));
        Ok(Self { pipelines, budget, inputs, pages, lanes: Arc::default(), paces, gradients: Real::Single, precise })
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
