//! The compressed likelihood: a few weighted rows with made-up responses, whose log likelihood is nearly that of all the
//! rows wherever the posterior has mass. It only shapes proposals, so a poor one costs acceptance and nothing else.
//!
//! It is fitted to anchors, which are states that the chains have visited. `herding` matches the curvature there, and
//! `responses` the gradient. The sum of squares that it lacks is kept as a constant, so σ has its posterior too.
//!
//! Its curvature is Gauss–Newton's, which leaves out the sum of the residuals times f's second derivatives. That sum
//! grows as the root of the rows for noise, but as the rows do for a pattern. This is the likely reason why chains can
//! stall where the deep fit leaves a pattern.

mod herding;
mod responses;
mod tangent;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::compute::gpu::Card;
use crate::compute::{self, Device};
use crate::data::Rows;
use crate::density::{Expansion, Target};
use crate::error::Result;
use crate::model::{Observations, State};

/// The anchors that pseudo-observations are taken over.
const EXPANDED: usize = 8;

#[derive(Clone)]
pub struct Coreset {
    pub rows: Arc<Rows>,
    /// The rows that it stands for, and the part of their sum of squares that it leaves out.
    pub observations: Observations,
}

/// Is called every few seconds, and may end the work with an error.
pub type Report<'a> = &'a mut dyn FnMut() -> Result<()>;

impl Coreset {
    /// About `size` of the target's rows, fitted to the `anchors`: states like those that the chains will visit.
    pub fn new(target: Target, data: &Rows, anchors: &[&State], size: usize, report: Report) -> Result<Self> {
        let options = &target.tuning.compress;
        let few = spaced(anchors, options.herded(anchors.len()));
        let size_of_pool = options.pool(target.rows, anchors.len());
        // Pseudo-observations from the anchors have more nearly the curvature there than the table's own.
        let mut pool = data.observed.as_ref().map(|_| data.prefix(size_of_pool, 1.0));
        let expansion = pool.as_ref().and_then(|pool| Expansion::new(target.model, &spaced(anchors, EXPANDED), pool));
        pool.iter_mut().zip(&expansion).for_each(|(pool, expansion)| expansion.apply(target.model.likelihood, pool));
        let rows = herding::select(target, pool.as_ref().unwrap_or(data), size_of_pool, &few, size, report)?;
        let information = expansion.map_or(0.0, |expansion| expansion.information);
        responses::fit(target, Rows { observed: None, ..rows }, anchors, information, report)
    }

    /// Puts it on the card, or on the CPU if there is none or the card has been lost.
    pub fn load(&self, card: Option<&Card>) -> LoadedCoreset {
        LoadedCoreset { coreset: self.clone(), device: compute::load(card, &self.rows) }
    }
}

pub struct LoadedCoreset {
    pub coreset: Coreset,
    device: Box<dyn Device>,
}

impl LoadedCoreset {
    /// The posterior under it, with the model of the `whole` one.
    pub fn target<'a>(&'a self, whole: Target<'a>) -> Target<'a> {
        let Coreset { rows, observations } = &self.coreset;
        Target { observations: *observations, tuning: whole.tuning, ..Target::of(whole.model, &*self.device, rows) }
    }
}

/// At most so many of the `states`, from all over the list and ending in the last. The golden ratio spreads them over the
/// chains, which an even stride might not.
pub fn spaced<'a>(states: &[&'a State], most: usize) -> Vec<&'a State> {
    let count = most.min(states.len());
    let place = |pick: usize| {
        let [first, end] = [pick, pick + 1].map(|pick| pick * states.len() / count);
        end - 1 - (((count - 1 - pick) as f64 * std::f64::consts::GOLDEN_RATIO).fract() * (end - first) as f64) as usize
    };
    (0..count).map(|pick| states[place(pick)]).collect()
}
