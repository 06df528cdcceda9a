//! The posterior of the depth and the widths.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::store::Member;

/// What annealing found for one depth. Figures are in nats, relative to the best depth's estimate.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DepthEvidence {
    /// The log evidence: the logarithm of the prior's mean of the tempered likelihood.
    pub log_evidence: f64,
    /// Its Monte Carlo error.
    pub error: f64,
    /// The estimates from the forward runs alone, which tends to be low, and from the reverse runs alone, which tends to be high.
    pub bracket: [f64; 2],
    /// The temperatures of each run of annealing.
    pub rungs: usize,
    /// The runs in each direction.
    pub walks: usize,
    /// Whether the two directions' weights overlap. If not, the log evidence may lie anywhere in the bracket.
    pub overlap: bool,
}

/// Each value's share of a list.
fn shares(values: impl Iterator<Item = usize>) -> BTreeMap<usize, f64> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0.0) += 1.0);
    let total: f64 = counts.values().sum();
    counts.into_iter().map(|(value, count)| (value, count / total)).collect()
}

/// The probability of each depth, and its Monte Carlo error.
pub fn depths(member: &Member) -> (BTreeMap<usize, f64>, BTreeMap<usize, f64>) {
    match member.record.depths.as_slice() {
        [] => [1.0, 0.0].map(|value| BTreeMap::from([(member.states[0].shape.depth(), value)])).into(),
        weights => weights.iter().map(|at| ((at.depth, at.probability), (at.depth, at.error))).unzip(),
    }
}

pub fn evidences(member: &Member) -> BTreeMap<usize, DepthEvidence> {
    let weights = member.record.depths.iter();
    let best = weights.clone().map(|weight| weight.evidence.estimate).fold(f64::NEG_INFINITY, f64::max);
    let described = weights.map(
        |&crate::sampler::evidence::DepthProbability {
             depth, evidence, temperatures: rungs, particles: walks, ..
         }| {
            let log_evidence = evidence.estimate - best;
            let bracket = [evidence.lower - best, evidence.upper - best];
            (
                depth,
                DepthEvidence { log_evidence, error: evidence.error, bracket, rungs, walks, overlap: evidence.overlap },
            )
        },
    );
    described.collect()
}

/// For each depth above 0 among the draws, and each of its hidden layers, the share of each width, if sampled.
pub fn widths(member: &Member) -> BTreeMap<usize, Vec<BTreeMap<usize, f64>>> {
    let shapes = || member.states.iter().map(|state| &state.shape);
    let layers = |depth: usize| {
        let layer = |layer| shares(shapes().filter(|shape| shape.depth() == depth).map(|shape| shape.nodes(layer)));
        (depth, (0..depth).map(layer).collect())
    };
    shares(shapes().map(|shape| shape.depth()))
        .into_keys()
        .filter(|&depth| depth > 0 && member.record.model.width.is_some())
        .map(layers)
        .collect()
}
