//! What the whole search works with.

use super::choice::SearchSpace;
use crate::clock::Clock;
use crate::compute::gpu::Card;
use crate::options::Spec;
use crate::options::tuning::SearchOptions;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub spec: &'a Spec,
    pub space: &'a SearchSpace,
    /// How many of the first rows the fit will see.
    pub rows: usize,
    /// The GPU that runs the passes, if the CPU does not.
    pub card: Option<&'a Card>,
    pub clock: Clock<'a>,
}

/// The rows that depths are compared on. A response that is nearly always the same needs more, to vary at all.
pub fn first_rows(tuning: &SearchOptions, y: &[f64]) -> usize {
    const CHANGES: usize = 20;
    let varied = y.windows(2).enumerate().filter(|(_, pair)| pair[0] != pair[1]).nth(CHANGES);
    varied.map_or(y.len(), |(row, _)| row).clamp(tuning.first_rows, tuning.max_rows).min(y.len())
}
