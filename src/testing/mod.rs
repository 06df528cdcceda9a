//! What the unit tests share: made-up problems, and plain float64 implementations to hold the fast ones against.

pub mod plain;
mod watched;

use std::sync::Arc;

use faer::Mat;
use rand::{RngExt, SeedableRng};

pub use watched::Watched;

use crate::compute::{Layer, Network, Node};
use crate::data::{Points, Rows};
use crate::model::{Jitter, Likelihood, Model, NOISE, Prior, Shape, State, normal};
use crate::random::Stream;

pub fn rng(seed: u64) -> Stream {
    Stream::seed_from_u64(seed)
}

pub fn shape(inputs: usize, widths: &[usize], hidden_knots: usize, last_knots: usize) -> Shape {
    Shape { inputs, widths: widths.to_vec(), hidden_knots, last_knots }
}

pub fn rows(n: usize, d: usize, rng: &mut Stream) -> Arc<Rows> {
    let x = Points::from_fn(n, d, |_, _| rng.random_range(-1.0..1.0));
    let y = (0..n).map(|i| 0.8 * (2.0 * x.at(i, 0)).sin() + 0.2 * normal(rng)).collect();
    Arc::new(Rows::new(x, y))
}

/// A model whose knots are the first rows.
pub fn model(data: &Rows, shape: &Shape) -> Model {
    let knots = data.x.rows(shape.hidden_knots.max(shape.last_knots));
    Model {
        alpha: 0.7,
        likelihood: Likelihood::Gaussian { known_sd: None },
        prior: Prior::Horseshoe,
        tau: [0.5, 1.0],
        oracle: Vec::new(),
        width: None,
        jitter: Jitter::USUAL,
        knots,
    }
}

/// A network with weights of order one, so that rounding stays near the precision of the pass, and large enough for
/// the clips to bind at some rows. The first layer's knots are rows, where there are enough.
/// `bandwidth` gives each bandwidth from the layer's number of inputs.
pub fn network(data: &Rows, shape: &Shape, rng: &mut Stream, bandwidth: impl Fn(&mut Stream, usize) -> f64) -> Network {
    let layers = (0..=shape.depth()).map(|layer| {
        let (d, m) = (shape.fan_in(layer), shape.knots(layer));
        let centres = match layer == 0 && m <= data.y.len() {
            true => data.x.rows(m),
            false => (0..m * d).map(|_| rng.random_range(-1.0..1.0)).collect(),
        };
        let nodes = (0..shape.nodes(layer)).map(|_| Node {
            bandwidths: (0..d).map(|_| bandwidth(rng, d)).collect(),
            weights: (0..m).map(|_| 1.5 * normal(rng) / (m as f64).sqrt()).collect(),
        });
        Layer { bound: 1.0, centres, nodes: nodes.collect() }
    });
    let (layers, m) = (layers.collect(), shape.last_knots);
    Network {
        layers,
        shortcuts: Default::default(),
        likelihood: None,
        whitener: Mat::from_fn(m, m, |k, l| if l <= k { normal(rng) / (m as f64).sqrt() } else { 0.0 }),
    }
}

/// A bandwidth under which the kernel neither vanishes nor is flat.
pub fn moderate(rng: &mut Stream, inputs: usize) -> f64 {
    rng.random_range(0.5..2.0) / (inputs as f64).sqrt()
}

/// Asserts that two lists agree to within `tolerance` times the size of the expected one (or `floor` if it is less).
#[track_caller]
pub fn assert_close(what: &str, got: &[f64], expected: &[f64], tolerance: f64, floor: f64) {
    assert_eq!(got.len(), expected.len(), "{what}");
    let size = expected.iter().fold(floor, |size, value| size.max(value.abs()));
    for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!((got - expected).abs() <= tolerance * size, "{what}[{index}]: {got} against {expected}, of {size}");
    }
}

/// Rows, their model, and a state with moderate bandwidths.
pub fn problem(n: usize, shape: &Shape, seed: u64) -> (Arc<Rows>, Model, State) {
    let rng = &mut rng(seed);
    let data = rows(n, shape.inputs, rng);
    let model = model(&data, shape);
    let mut state = model.draw(shape, rng);
    state.values[NOISE] = rng.random_range(0.2..0.4f64).ln();
    for slot in shape.slots() {
        state.values[slot.bandwidths].fill_with(|| moderate(rng, shape.fan_in(slot.layer)).ln());
    }
    (data, model, state)
}

/// Like a draw for a composition: two nodes of three inputs each, every other bandwidth near `inactive`, and a response
/// that is its f plus noise.
pub fn fitted(n: usize, d: usize, inactive: f64) -> (Arc<Rows>, Model, State) {
    let ((data, model, mut state), rng) = (problem(n, &shape(d, &[4], 48, 64), 23), &mut rng(24));
    let model = Model { tau: [inactive, 1.0], ..model };
    state.values[NOISE] = 0.08f64.ln();
    for slot in state.shape.clone().layer_slots(0) {
        state.values[slot.bandwidths.clone()].fill_with(|| inactive.ln() + normal(rng));
        if slot.node < 2 {
            state.values[slot.bandwidths][3 * slot.node..][..3].copy_from_slice(&[0.8, 0.3, 0.2].map(f64::ln));
        }
        state.values[slot.whitened.start] = 0.0;
    }
    state.values[state.shape.last().bandwidths].copy_from_slice(&[1.0, 3.0, 0.1, 0.1].map(f64::ln));
    state.values[state.shape.last().whitened].iter_mut().for_each(|value| *value *= 0.4);
    let y = plain::long_function(&model, &state, &data.x).into_iter().map(|f| f + 0.08 * normal(rng)).collect();
    (Arc::new(Rows::new(data.x.clone(), y)), model, state)
}

/// The allocator of the program.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
