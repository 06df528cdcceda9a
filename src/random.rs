//! Independent random streams from one seed.

use rand::SeedableRng;
use rand::rand_core::Rng as _;
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// A generator whose sequence is fixed across platforms and versions.
pub type Stream = Xoshiro256PlusPlus;

/// What a stream is for. The numbers are part of what a seed means.
#[derive(Clone, Copy)]
pub enum Purpose {
    RowOrder = 0,
    Pilot = 1,
    Chain = 2,
    Trajectories = 3,
    Probes = 4,
    Importance = 5,
    Nystrom = 6,
    Evidence = 7,
    Depths = 8,
    SimulatedRows = 9,
    SimulatedPath = 10,
    Bench = 11,
    Search = 12,
    Paths = 13,
    Local = 14,
    Folds = 15,
    Effects = 16,
    Update = 17,
    Suggest = 18,
    Fantasies = 19,
    Members = 20,
    Stacking = 21,
    Replicates = 22,
    Prior = 23,
    Linear = 24,
    FarInputs = 25,
    Observations = 26,
    Explanations = 27,
    Exact = 28,
}

/// The `index`th stream for a purpose.
pub fn stream(seed: u64, purpose: Purpose, index: usize) -> Stream {
    let mix = |key: u64, word: u64| SplitMix64::seed_from_u64(key).next_u64() ^ word;
    Stream::seed_from_u64(mix(mix(seed, purpose as u64), index as u64))
}
