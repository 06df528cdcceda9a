//! The passes on a GPU. The rows stay on the device; each phase of a pass is one round trip for a group of chains.
//!
//! shaders/common.wgsl defines quad, chunk, slab, band, page, plane and slot.

mod adapter;
mod card;
mod checks;
mod context;
mod grams;
mod layout;
mod pack;
mod pages;
mod passes;
mod peak;
mod pipelines;
mod program;
mod shaders;
mod submission;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod translation;
mod tuning;
mod unpack;
mod workspace;

use std::sync::{Arc, Mutex, PoisonError};

pub use adapter::{Adapter, adapters, unusable_adapters};
pub use card::Card;
pub use checks::Check;
use layout::{Budget, cost};
use pages::Page;
use pipelines::Pipelines;
use shaders::RealKind;
use submission::SubmissionSize;
pub use tuning::Rates;
use workspace::GpuWorkspace;

use crate::data::{Observed, Rows};
use crate::error::{Error, Result};

/// Each invocation loops over all inputs at least once, within the iterations that every driver allows.
const MAX_INPUTS: usize = 60_000;
/// The rate that is assumed until one is measured, in float32 operations a second: below any integrated GPU's.
const MIN_RATE: f64 = 2e10;

/// A card with rows on it. Clones share the rows and the buffers.
#[derive(Clone)]
pub struct Gpu {
    pipelines: Arc<Pipelines>,
    budget: Budget,
    inputs: usize,
    /// The columns of a page.
    columns: usize,
    pages: Arc<Vec<Page>>,
    /// The largest of the rows' weights, if they have any.
    max_weight: Option<f64>,
    /// The unit of the observed responses' link, if the rows have such responses.
    link_unit: Option<f64>,
    /// The idle workspaces. There are as many as there have been groups in flight at once.
    workspaces: Arc<Mutex<Vec<GpuWorkspace>>>,
    /// The size of a submission in each arithmetic.
    submission_sizes: Arc<[SubmissionSize; RealKind::ALL.len()]>,
    /// The arithmetic of the passes that shape proposals, and that of the precise ones.
    gradients: RealKind,
    precise: RealKind,
}

impl Gpu {
    fn new(pipelines: Arc<Pipelines>, precise: RealKind, data: &Rows, budget: Budget) -> Result<Self> {
        let inputs = data.x.dim();
        if inputs > MAX_INPUTS {
            return Err(Error::Device(format!("the GPU takes at most {MAX_INPUTS} inputs")));
        }
        let pages = Arc::new(pages::upload(&pipelines.context, data, budget.binding_bytes)?);
        let submission_sizes = Arc::new(RealKind::ALL.map(|real| SubmissionSize::new(MIN_RATE / cost(real) as f64)));
        Ok(Self {
            pipelines,
            budget,
            inputs,
            pages,
            max_weight: pages::max_weight(data),
            columns: pages::columns(data),
            link_unit: data.observed.as_ref().map(Observed::unit),
            workspaces: Arc::default(),
            submission_sizes,
            gradients: RealKind::Single,
            precise,
        })
    }

    /// Lends out an idle workspace. One that failed is not taken back.
    fn with_workspace<T>(&self, work: impl FnOnce(&mut GpuWorkspace) -> Result<T>) -> Result<T> {
        let idle = || self.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        let mut workspace = idle().pop().unwrap_or_default();
        let result = work(&mut workspace)?;
        idle().push(workspace);
        Ok(result)
    }
}
