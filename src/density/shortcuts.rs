//! Which shortcuts the gradients take at a state. Each rule looks at the position alone, so the gradient stays a function of
//! it, and none touches the density that decides acceptance.
//!
//! The rules weigh a shortcut's change in f, over all the rows, against the noise. A change whose sum of squares is
//! e · σ²/α costs a trajectory about e nats.
//!
//! float32 gives out on large tables because L⁻¹ magnifies each row's rounding by up to one over the root of the
//! jitter, and the rows' errors add up as √n. The limits were measured with the CPU's float32. WGSL allows a card a few
//! more units of rounding, which would cost only acceptance.

use super::Target;
use crate::compute::{Network, Precision, Shortcuts};
use crate::linalg::dot;
use crate::model::{Jitter, State};

/// float32 blurs f by up to about 1e-3, which a σ below this no longer hides.
const FAINT_NOISE: f64 = 0.01;
/// At this amplification of rounding, float32's error in a gradient has a squared length of about 1 under the mass
/// matrix, as measured on fits of 4,000 to 100,000 rows. Much more gets no trajectory accepted.
const MAX_AMPLIFICATION: f64 = 4e12;
/// Split floats divide float32's error by this at least. So σ may be this many times smaller, and the amplification
/// larger by its square.
const SPLIT_ERROR_RATIO: f64 = 300.0;
/// Unwhitened sums put an error of about 1e-15 times the last node's amplification into its precision matrix, whose
/// prior part is 1.
const UNWHITENED_AMPLIFICATION: f64 = 5e13;
/// With fewer inputs than this, skipping some saves less than the accept step then has to make up.
const MANY_INPUTS: usize = 32;
/// The log bandwidth of a skipped input. Its exponential is exactly zero.
const SKIPPED: f64 = -1000.0;

/// For each node of a layer, the root mean square slope of f in its value, under the prior of the later v.
pub fn node_slopes(state: &State, layer: usize) -> Vec<f64> {
    let mut squares = vec![1.0];
    for later in (layer + 1..=state.shape.depth()).rev() {
        let mut below = vec![0.0; state.shape.fan_in(later)];
        for (slot, square) in state.shape.layer_slots(later).zip(squares) {
            below.iter_mut().zip(state.bandwidths(&slot)).for_each(|(sum, a)| *sum += 2.0 * a * a * square);
        }
        squares = below;
    }
    squares.into_iter().map(f64::sqrt).collect()
}

/// `Jitter::amplification`, summed over the nodes. Each is weighted by f's squared slope in it, and a smooth one less, as
/// its k − 1 is small.
fn amplification(target: Target, state: &State) -> f64 {
    let layer = |layer: usize| {
        let nodes = state.shape.layer_slots(layer).map(|slot| state.bandwidths(&slot)).zip(node_slopes(state, layer));
        nodes.map(|(bandwidths, slope)| slope * slope / (1.0 + 1.0 / dot(&bandwidths, &bandwidths))).sum::<f64>()
    };
    let hidden: f64 = (0..state.shape.depth()).map(layer).sum();
    // The last node's rounding also spoils its conditional, which counts for more.
    (hidden / 2.0 + 2.0) * target.model.jitter.amplification(target.observations.count, target.model.noise_sd(state))
}

/// The nats that a change in f of this root mean square costs.
fn nats(target: Target, state: &State, change: f64) -> f64 {
    target.n() * change * change / target.model.tempered_variance(state)
}

/// Each input's largest size among the knots.
fn extents(centres: &[f64], inputs: usize) -> Vec<f64> {
    let mut extents = vec![1.0f64; inputs];
    for centre in centres.chunks_exact(inputs) {
        extents.iter_mut().zip(centre).for_each(|(extent, z)| *extent = extent.max(z.abs()));
    }
    extents
}

/// The precision that a fit's gradients are likely to need, with nodes of the usual slopes.
pub fn likely_precision(rows: usize, noise_sd: f64) -> Precision {
    const USUAL_SQUARED_SLOPES: f64 = 20.0;
    let amplification = USUAL_SQUARED_SLOPES * Jitter::for_rows(rows, noise_sd).amplification(rows, noise_sd);
    needed(noise_sd, amplification)
}

/// The least precision that bears this noise and this amplification of rounding.
fn needed(noise_sd: f64, amplification: f64) -> Precision {
    let bears = |ratio: f64| !(noise_sd * ratio < FAINT_NOISE || amplification > MAX_AMPLIFICATION * ratio * ratio);
    match (bears(1.0), bears(SPLIT_ERROR_RATIO)) {
        (true, _) => Precision::Single,
        (false, true) => Precision::Split,
        (false, false) => Precision::Extended,
    }
}

/// What the passes may do with a state's network.
pub fn allowed(target: Target, state: &State, network: &Network) -> Shortcuts {
    // A row that stands for many has less noise to hide its rounding.
    let row_noise = target.model.noise_sd(state) * (target.rows as f64 / target.n()).sqrt();
    let precision = needed(row_noise, amplification(target, state));
    // A smooth node has less than the full jitter.
    let own = Jitter { full: target.model.jitter.at(&network.last().nodes[0].bandwidths), ..target.model.jitter };
    let unwhitened = precision.exceeds_f32()
        && own.amplification(target.observations.count, target.model.noise_sd(state)) < UNWHITENED_AMPLIFICATION;
    Shortcuts { precision, unwhitened }
}

/// The state with its least influential first-layer bandwidths at zero, unless that would leave more than half of them.
/// The accept step then has to factor again, so skipping few inputs does not pay.
pub fn without_inactive(target: Target, state: &State) -> Option<State> {
    let d = state.shape.inputs;
    let mut costs = Vec::new();
    if d < MANY_INPUTS {
        return None;
    }
    let extents = extents(&target.model.knots, d);
    for (slot, slope) in state.shape.layer_slots(0).zip(node_slopes(state, 0)) {
        // A node's slope along an input has the variance 2A², and an input spread over [-1, 1] has a third.
        let cost = |(a, extent): (f64, &f64)| nats(target, state, slope * a * extent) * 2.0 / 3.0;
        costs.extend(state.bandwidths(&slot).into_iter().zip(&extents).map(cost).zip(slot.bandwidths));
    }
    costs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let totals = costs.iter().scan(0.0, |total, (cost, _)| Some(*total + cost).inspect(|sum| *total = *sum));
    let skipped = totals.take_while(|&total| total < target.tuning.shortcuts.skipped_nats).count();
    (2 * skipped > costs.len()).then(|| {
        let mut sparse = state.clone();
        costs[..skipped].iter().for_each(|&(_, index)| sparse.values[index] = SKIPPED);
        sparse
    })
}
