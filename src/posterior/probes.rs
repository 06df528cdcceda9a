//! Fixed rows at which f is followed from draw to draw. Unlike a node's parameters, f does not depend on labels.

use rand::RngExt;
use rayon::prelude::*;

use super::{compose, unusable_draw};
use crate::data::Points;
use crate::error::Result;
use crate::model::{Model, State};
use crate::random::{Purpose, stream};
use crate::target::Factored;

const COUNT: usize = 64;

pub struct Probes(pub Points);

impl Probes {
    /// The last of the shuffled training rows. With too few of those, also points between two random rows.
    pub fn choose(x: &Points, seed: u64) -> Self {
        let (n, mut rng) = (x.count(), stream(seed, Purpose::Probes, 0));
        let mut blend = |index: usize| match n.checked_sub(index + 1) {
            Some(row) => (row, row, 0.0),
            None => (rng.random_range(0..n), rng.random_range(0..n), rng.random()),
        };
        let blends: Vec<(usize, usize, f64)> = (0..COUNT).map(&mut blend).collect();
        Self(Points::from_fn(COUNT, x.dim(), |i, j| {
            let (first, second, share) = blends[i];
            (1.0 - share) * x.at(first, j) + share * x.at(second, j)
        }))
    }

    /// f at the probes, for each state.
    pub fn values(&self, model: &Model, states: &[&State]) -> Result<Vec<Vec<f64>>> {
        let at = |state: &&State| Ok(compose(&Factored::at_knots(model, state).ok_or_else(unusable_draw)?, 0, &self.0));
        states.par_iter().map(at).collect()
    }
}
