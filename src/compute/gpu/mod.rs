//! The passes on a GPU. The rows stay on the device; each phase of a pass is one round trip for a group of chains.
//!
//! shaders/common.wgsl defines quad, chunk, slab, band, page, plane and slot.
//!
//! A leapfrog step takes two round trips, or three under a likelihood that is not Gaussian, and their size does not
//! grow with the rows. Many chains move in two groups, so that one group's Cholesky work overlaps the other's passes.
//! Neither the tiles nor the other chains change any bit of a chain's sums.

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

use std::sync::Arc;

pub use adapter::{Adapter, adapters, unusable_adapters};
pub use card::Card;
pub use checks::Check;
use layout::Budget;
use pages::Page;
use pipelines::Pipelines;
use shaders::RealKind;
use submission::SubmissionSize;
pub use tuning::Rates;

use crate::compute::Network;
use crate::data::{Observed, Rows};
use crate::error::{Error, Result};

/// Each invocation loops over all inputs at least once, within the iterations that every driver allows.
const MAX_INPUTS: usize = 60_000;

/// A card with rows on it. Clones share the rows.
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
    /// The size of a submission in each arithmetic.
    submission_sizes: [Arc<SubmissionSize>; RealKind::ALL.len()],
    /// The arithmetic of the passes that shape proposals, for each precision; and that of the precise passes.
    gradients: [RealKind; 3],
    precise: RealKind,
    /// Whether it compares an arithmetic's passes with the CPU's before their first use.
    tests_first: bool,
    /// The networks of its pass, if those stay on the card.
    resident: Option<Arc<Vec<Network>>>,
}

impl Gpu {
    /// Its gradients are all in float32.
    fn new(pipelines: Arc<Pipelines>, precise: RealKind, data: &Rows, budget: Budget) -> Result<Self> {
        let inputs = data.x.dim();
        if inputs > MAX_INPUTS {
            return Err(Error::Device(format!("the GPU takes at most {MAX_INPUTS} inputs")));
        }
        Ok(Self {
            pages: Arc::new(pages::upload(&pipelines.context, data, budget.binding_bytes)?),
            submission_sizes: pipelines.context.submission_sizes.clone(),
            pipelines,
            budget,
            inputs,
            max_weight: pages::max_weight(data),
            columns: pages::columns(data),
            link_unit: data.observed.as_ref().map(Observed::unit),
            gradients: [RealKind::Single; 3],
            precise,
            tests_first: false,
            resident: None,
        })
    }
}
