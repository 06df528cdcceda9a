//! Which shortcuts the forces take at a state. Each rule looks at the position alone, so the force stays a function of
//! it, and none touches the density that decides acceptance.
//!
//! The rules weigh a shortcut's change in f, over all the rows, against the noise. A change whose sum of squares is
//! e · σ²/α costs a trajectory about e nats.

use std::f64::consts::SQRT_2;

use super::Target;
use crate::compute::{Network, Precision, Shortcuts};
use crate::linalg::dot;
use crate::model::{Jitter, State};

/// float32 blurs f by up to about 1e-3, which a σ below this no longer hides.
const FAINT_NOISE: f64 = 0.01;
/// At this strain, float32's error in a force has a squared length of about 1 under the metric, as measured on fits of
/// 4,000 to 100,000 rows. Much more gets no trajectory accepted.
const MOST_STRAIN: f64 = 4e12;
/// Split floats divide float32's error by this at least, and so bear as much fainter a noise, and its square in strain.
const SPLIT_GAIN: f64 = 300.0;
/// Unwhitened sums put an error of about 1e-15 times the last node's strain into its precision, whose prior part is 1.
const UNWHITENED_STRAIN: f64 = 5e13;
/// The nats that all the skipped inputs may cost together, and that one flat node may.
const SKIPPED_NATS: f64 = 0.03;
const FLAT_NATS: f64 = 0.003;
/// The root mean square of float16's rounding error, relative to an input's reach.
const HALF_ROUNDING: f64 = 1e-4;
/// Rounding the inputs acts like more noise in y, the same at every state. Its sd may be this share of σ.
const HALF_NOISE: f64 = 0.02;
/// With fewer inputs than this, skipping some saves less than the accept step then has to make up.
const MANY_INPUTS: usize = 32;
/// As a log bandwidth, exactly zero.
const SKIPPED: f64 = -1000.0;

/// For each node of a layer, the root mean square slope of f in its value, under the prior of the later v.
fn gains(state: &State, layer: usize) -> Vec<f64> {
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

/// `Jitter::strain`, summed over the nodes. One counts by its gain, and a smooth one less, as its deficits are small.
fn strain(target: Target, state: &State) -> f64 {
    let layer = |layer: usize| {
        let nodes = state.shape.layer_slots(layer).map(|slot| state.bandwidths(&slot)).zip(gains(state, layer));
        nodes.map(|(bandwidths, gain)| gain * gain / (1.0 + 1.0 / dot(&bandwidths, &bandwidths))).sum::<f64>()
    };
    let hidden: f64 = (0..state.shape.depth()).map(layer).sum();
    // The last node's rounding also spoils its conditional, which counts for more.
    (hidden / 2.0 + 2.0) * target.model.jitter.strain(target.rows, state.noise_sd())
}

/// The nats that a change in f of this root mean square costs.
fn nats(target: Target, state: &State, change: f64) -> f64 {
    target.rows as f64 * change * change / target.model.tempered_variance(state)
}

/// Each input's largest size among the knots.
fn reaches(centres: &[f64], inputs: usize) -> Vec<f64> {
    let mut reaches = vec![1.0f64; inputs];
    for centre in centres.chunks_exact(inputs) {
        reaches.iter_mut().zip(centre).for_each(|(reach, z)| *reach = reach.max(z.abs()));
    }
    reaches
}

/// That of a fit's forces, for nodes of the usual gains.
pub fn likely_precision(rows: usize, noise_sd: f64) -> Precision {
    const GAINS: f64 = 20.0;
    let strain = GAINS * Jitter::for_rows(rows, noise_sd).strain(rows, noise_sd);
    needed(noise_sd, strain)
}

fn needed(noise_sd: f64, strain: f64) -> Precision {
    let bears = |gain: f64| !(noise_sd * gain < FAINT_NOISE || strain > MOST_STRAIN * gain * gain);
    match (bears(1.0), bears(SPLIT_GAIN)) {
        (true, _) => Precision::Single,
        (false, true) => Precision::Split,
        (false, false) => Precision::Wide,
    }
}

/// What the passes may do with a state's network.
pub fn allowed(target: Target, state: &State, network: &Network) -> Shortcuts {
    let first = &network.layers[0];
    let (gains, reaches) = (gains(state, 0), reaches(&first.centres, first.inputs()));
    let spread = |bandwidths: &[f64]| bandwidths.iter().zip(&reaches).map(|(a, reach)| (a * reach).powi(2)).sum();
    let spreads: Vec<f64> = first.nodes.iter().map(|node| spread(&node.bandwidths)).collect();
    let slope = SQRT_2 * dot(&spreads, &gains.iter().map(|gain| gain * gain).collect::<Vec<_>>()).sqrt();
    let halves_do = slope * HALF_ROUNDING < HALF_NOISE * state.noise_sd() && reaches.iter().all(|&reach| reach <= 1.0);
    let precision = match needed(state.noise_sd(), strain(target, state)) {
        Precision::Single if halves_do => Precision::HalfRows,
        precision => precision,
    };
    // A smooth node has less than the full jitter.
    let own = Jitter { full: target.model.jitter.at(&network.last().nodes[0].bandwidths), ..target.model.jitter };
    let unwhitened = precision.is_wide() && own.strain(target.rows, state.noise_sd()) < UNWHITENED_STRAIN;
    // A node with Σ A² = s has second-order terms of about the size s.
    let flat = spreads
        .iter()
        .zip(gains)
        .map(|(&spread, gain)| spread < 0.01 && nats(target, state, gain * spread) < FLAT_NATS);
    Shortcuts { precision, unwhitened, flat: flat.filter(|_| state.shape.depth() > 0).collect() }
}

/// The state with its least telling first-layer bandwidths at zero, unless that would leave more than half of them.
/// Its factors cannot serve the accept step, so a small saving is none.
pub fn thinned(target: Target, state: &State) -> Option<State> {
    let (d, mut costs) = (state.shape.inputs, Vec::new());
    if d < MANY_INPUTS {
        return None;
    }
    let reaches = reaches(&target.model.knots, d);
    for (slot, gain) in state.shape.layer_slots(0).zip(gains(state, 0)) {
        // A node's slope along an input has the variance 2A², and an input spread over [-1, 1] has a third.
        let cost = |(a, reach): (f64, &f64)| nats(target, state, gain * a * reach) * 2.0 / 3.0;
        costs.extend(state.bandwidths(&slot).into_iter().zip(&reaches).map(cost).zip(slot.bandwidths));
    }
    costs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let totals = costs.iter().scan(0.0, |total, (cost, _)| Some(*total + cost).inspect(|sum| *total = *sum));
    let skipped = totals.take_while(|&total| total < SKIPPED_NATS).count();
    (2 * skipped > costs.len()).then(|| {
        let mut thinned = state.clone();
        costs[..skipped].iter().for_each(|&(_, index)| thinned.values[index] = SKIPPED);
        thinned
    })
}
