//! A member whose draws are complete, as the steps after them see it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::clock::{Clock, Deadline};
use crate::data::{Rows, Scaling};
use crate::density::Target;
use crate::error::Result;
use crate::linear::LinearPart;
use crate::local::Component;
use crate::model::State;
use crate::options::Spec;
use crate::posterior::{LooPrediction, held_out, leave_one_out, thinned};

/// Work under a time limit first takes this many draws, or one of each chain.
const FIRST_DRAWS: usize = 2;
/// Cross-validation is on the last of the shuffled rows, this many at most. The search leaned on the first.
pub const CHECKED_ROWS: usize = 2000;
/// The run keeps the inputs of as many of those rows as make this many values.
pub const KEPT_VALUES: usize = 500_000;

#[derive(Clone, Copy)]
pub struct Fitted<'a> {
    pub target: Target<'a>,
    pub spec: &'a Spec,
    /// The number of the table's rows.
    pub rows: usize,
    /// Those that are worked on: all, or the last. Rows are counted from the first of these.
    pub data: &'a Arc<Rows>,
    pub scaling: &'a Scaling,
    /// A local component whose parameters stay as they are.
    pub kept_local: Option<&'a Component>,
    pub linear: Option<&'a LinearPart>,
    /// The draws: iteration after iteration, with the chains innermost.
    pub states: &'a [State],
    pub chains: usize,
    pub clock: Clock<'a>,
    /// Whether held-out rows check the fit, and whether the table's rows come in blocks.
    pub has_folds: bool,
    pub has_blocks: bool,
}

impl Fitted<'_> {
    pub fn thinned(&self, count: usize) -> Vec<&State> {
        thinned(self.states.len(), self.chains, count).into_iter().map(|draw| &self.states[draw]).collect()
    }

    /// How many of the rows the fit has seen. They come first.
    pub fn seen(&self) -> usize {
        (self.target.rows + self.data.y.len()).saturating_sub(self.rows)
    }

    /// Predicts some training rows as if the fit had not seen them.
    pub fn left_out(&self, rows: Range<usize>, states: &[&State], capped: bool) -> Result<Vec<LooPrediction>> {
        let Self { target, data, .. } = *self;
        let (seen, unseen): (Vec<usize>, Vec<usize>) = rows.clone().partition(|&row| row < self.seen());
        let mut all = Vec::new();
        if !seen.is_empty() {
            all = leave_one_out(target, data, rows.start..rows.start + seen.len(), states, capped)?;
        }
        if !unseen.is_empty() {
            all.extend(held_out(target.model, &data.select(&unseen), states, capped)?);
        }
        Ok(all)
    }

    /// Does some work on about `count` draws. Under a time limit it tries a few first, and takes as many as there is
    /// time for. It returns the number that it took.
    pub fn on_draws<T>(&self, count: usize, seconds: f64, work: impl Fn(usize) -> Result<T>) -> Result<(T, usize)> {
        let first = FIRST_DRAWS.max(self.chains);
        if seconds.is_infinite() || count <= first {
            return Ok((work(count)?, count));
        }
        let began = Instant::now();
        let trial = work(first)?;
        let affordable = (first as f64 * (seconds / began.elapsed().as_secs_f64() - 1.0)) as usize;
        if affordable <= first { Ok((trial, first)) } else { Ok((work(count.min(affordable))?, count.min(affordable))) }
    }

    pub fn has_time(&self) -> bool {
        !self.clock.past(Deadline::End) && !self.clock.stopped()
    }
}
