//! Fixed rows at which f is followed from draw to draw. Unlike a node's parameters, f does not depend on labels.

use rand::RngExt;

use crate::data::Points;
use crate::random::{Purpose, stream};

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
}
