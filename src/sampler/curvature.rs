//! The Gauss–Newton curvature of the log density, from which warm-up builds each chain's metric.
//!
//! With J the Jacobian of the fitted values it is JᵀJ/s² in joint mode, and Jᵀ(I − Φ(ΦᵀΦ + s²I)⁻¹Φᵀ)J/s² in collapsed
//! mode, where the last node makes up for whatever lies in the span of its features.

use faer::Mat;

use super::chain::Chain;
use super::metric::Metric;
use crate::data::Points;
use crate::linalg::{Cholesky, product};
use crate::model::{Model, NOISE, Prior, Slot, State, clip};
use crate::target::{Factored, FactoredNode, Mode, Target};

/// J is taken on this many rows at most.
pub const JACOBIAN_ROWS: usize = 4096;
/// A collapsed last node is taken with this many knots at most.
const LAST_KNOTS: usize = 512;
/// Each node's largest bandwidths are dense in the metric, this many at most.
pub const DENSE_BANDWIDTHS: usize = 32;
/// A bandwidth above this is worth a place in the dense part.
pub const AWAKE: f64 = 0.05;
/// The step of the finite differences that give J.
const NUDGE: f64 = 1e-5;

/// Masses that the prior, and what Gauss–Newton leaves out, add to the diagonal.
const WHITENED_MASS: f64 = 1.0;
const BANDWIDTH_MASS: f64 = 0.7;
/// A frozen input's log A has a density like exp(t − c·e²ᵗ), whose mean curvature is 2 whatever c is.
const FROZEN_MASS: f64 = 2.0;

/// A running mean of one chain's curvature, over the frame of its seating. An empty seat adds nothing to it.
#[derive(Clone)]
pub struct Curvature {
    mode: Mode,
    /// The frame's values that the matrix covers, in increasing order.
    dense: Vec<usize>,
    frozen: Vec<usize>,
    /// At the power `alpha`. It is taken to be proportional to the power.
    sum: Mat<f64>,
    alpha: f64,
    weight: f64,
}

/// Those of the frame's `values` that a chain has now: their positions in that list, and in the chain's state.
fn present(values: &[usize], chain: &Chain) -> (Vec<usize>, Vec<usize>) {
    let places = chain.seating.places(&chain.state.shape);
    values.iter().enumerate().filter_map(|(row, value)| Some((row, places.binary_search(value).ok()?))).unzip()
}

impl Curvature {
    /// An empty mean, over the values that matter where the chain stands.
    pub fn new(model: &Model, chain: &Chain, mode: Mode) -> Self {
        let state = chain.seating.framed(&chain.state);
        let (mut dense, mut frozen) = (Vec::new(), Vec::new());
        for slot in state.shape.slots() {
            let mut bandwidths: Vec<usize> = slot.bandwidths.filter(|_| model.prior != Prior::Oracle).collect();
            bandwidths.sort_by(|&a, &b| state.values[b].total_cmp(&state.values[a]));
            frozen.extend(bandwidths.drain(DENSE_BANDWIDTHS.min(bandwidths.len())..));
            dense.extend(bandwidths);
            if mode == Mode::Joint || slot.layer < state.shape.depth() {
                dense.extend(slot.whitened);
            }
        }
        dense.sort_unstable();
        Self { mode, sum: Mat::zeros(dense.len(), dense.len()), dense, frozen, alpha: model.alpha, weight: 0.0 }
    }

    /// Lets the mean so far count for only `kept` of its weight. Starts anew if an input outside the dense part woke.
    pub fn fade(&mut self, model: &Model, kept: f64, chain: &Chain) {
        let (fresh, state) = (Self::new(model, chain, self.mode), chain.seating.framed(&chain.state));
        if self.frozen.iter().any(|index| state.values[*index] > AWAKE.ln() && fresh.dense.contains(index)) {
            *self = fresh;
        }
        self.sum *= faer::Scale(kept);
        self.weight *= kept;
    }

    /// Adds the curvature where the chain stands, unless it cannot be evaluated there. `x` holds the target's rows.
    pub fn add(&mut self, target: Target, x: &Points, chain: &Chain) {
        let ((rows, dense), mut state) = (present(&self.dense, chain), chain.state.clone());
        if self.mode == Mode::Collapsed {
            // L is triangular, so the first knots with the first of v give nearly the same function.
            state.shape.last_knots = state.shape.last_knots.min(LAST_KNOTS);
            state.values.truncate(state.shape.parameters());
        }
        if let Some(curvature) = self.at(target, x, &state, &dense).filter(|curvature| curvature.is_all_finite()) {
            let scale = self.alpha / target.model.alpha;
            for (l, &column) in rows.iter().enumerate() {
                rows.iter().enumerate().for_each(|(k, &row)| self.sum[(row, column)] += scale * curvature[(k, l)]);
            }
            self.weight += 1.0;
        }
    }

    /// The metric for the mean so far. Of the chain it reads only the shape and the seating.
    pub fn metric(&self, target: Target, chain: &Chain) -> Metric {
        let (shape, (rows, dense)) = (&chain.state.shape, present(&self.dense, chain));
        let mut masses = vec![WHITENED_MASS; shape.parameters()];
        shape.slots().for_each(|slot| masses[slot.bandwidths].fill(BANDWIDTH_MASS));
        let scale = target.model.alpha / self.alpha / self.weight.max(1e-30);
        let mut matrix = Mat::from_fn(rows.len(), rows.len(), |k, l| scale * self.sum[(rows[k], rows[l])]);
        dense.iter().enumerate().for_each(|(i, &index)| matrix[(i, i)] += masses[index]);
        let frozen = present(&self.frozen, chain).1;
        let mut diagonal: Vec<_> = frozen.into_iter().map(|index| (index, FROZEN_MASS.sqrt())).collect();
        if target.model.noise.is_none() {
            diagonal.push((NOISE, (1.0 + 2.0 * target.model.alpha * target.rows as f64).sqrt()));
        }
        match Cholesky::new(matrix.clone(), 0.0) {
            Some(factor) => Metric { dense, factor, diagonal },
            None => {
                let masses = dense.iter().enumerate();
                diagonal.extend(masses.map(|(i, &index)| (index, matrix[(i, i)].max(BANDWIDTH_MASS).sqrt())));
                Metric { dense: Vec::new(), factor: Cholesky::empty(), diagonal }
            }
        }
    }

    /// The curvature in the state's values `dense`.
    fn at(&self, target: Target, x: &Points, state: &State, dense: &[usize]) -> Option<Mat<f64>> {
        let (knots, rows) = (target.model.knot_points(&state.shape), target.rows.min(JACOBIAN_ROWS));
        let factored = Factored::new(target.model, state, knots.followed_by(x, rows))?;
        // A subsample stands for all the rows by having less noise.
        let variance = target.model.tempered_variance(state) * rows as f64 / target.rows as f64;
        let fit = Fit::new(target, self.mode, state, &factored);
        let mut jacobian = Mat::zeros(rows, dense.len());
        for slot in state.shape.slots() {
            let node = factored.node(&slot);
            let (values, features) = (node.values(state.whitened(&slot)), node.features());
            let places = dense.iter().enumerate();
            for (column, &index) in
                places.filter(|(_, index)| (slot.bandwidths.start..slot.whitened.end).contains(index))
            {
                let nudged = match index.checked_sub(slot.whitened.start) {
                    Some(k) => values.iter().enumerate().map(|(i, value)| value + NUDGE * features.at(i, k)).collect(),
                    None => fit.with_nudged_bandwidth(&slot, index - slot.bandwidths.start)?,
                };
                let change = fit.change(&slot, &values, &nudged)?;
                for (entry, change) in jacobian.col_as_slice_mut(column).iter_mut().zip(&change[knots.count()..]) {
                    *entry = change / (NUDGE * variance.sqrt());
                }
            }
        }
        let mut curvature = product(jacobian.transpose(), jacobian.as_ref());
        if self.mode == Mode::Collapsed {
            let features = factored.last().features().matrix(knots.count() + rows);
            let features = features.subrows(knots.count(), rows);
            let mut absorbed = product(features.transpose(), jacobian.as_ref());
            Cholesky::new(product(features.transpose(), features), variance)?.solve_in_place(absorbed.as_mut());
            curvature -= product(absorbed.transpose(), absorbed.as_ref());
        }
        Some(curvature)
    }
}

/// How the fitted values follow a change in one node.
struct Fit<'a> {
    target: Target<'a>,
    mode: Mode,
    state: &'a State,
    factored: &'a Factored,
    /// In collapsed mode, the last node's derivative in each of its inputs, at every point.
    slopes: Vec<Vec<f64>>,
}

impl<'a> Fit<'a> {
    fn new(target: Target<'a>, mode: Mode, state: &'a State, factored: &'a Factored) -> Self {
        let (depth, last) = (state.shape.depth(), factored.last());
        let (inputs, weights) = (&factored.flow[depth], &factored.network.last().nodes[0].weights);
        let values = last.gram.times(weights);
        let slope = |j: usize| {
            let mut shifted = inputs.clone();
            shifted.set_column(j, inputs.column(j).iter().map(|value| value + NUDGE));
            let nudged = last.kernel.gram(&shifted).times(weights);
            nudged.iter().zip(&values).map(|(nudged, value)| (nudged - value) / NUDGE).collect()
        };
        let needed = if mode == Mode::Collapsed && depth > 0 { inputs.dim() } else { 0 };
        Self { target, mode, state, factored, slopes: (0..needed).map(slope).collect() }
    }

    fn with_nudged_bandwidth(&self, slot: &Slot, input: usize) -> Option<Vec<f64>> {
        let mut bandwidths = self.state.bandwidths(slot);
        bandwidths[input] *= NUDGE.exp();
        let (points, centres) = (&self.factored.flow[slot.layer], &self.factored.network.layers[slot.layer].centres);
        let node = FactoredNode::new(points, centres, &bandwidths, self.target.model.jitter)?;
        Some(node.values(self.state.whitened(slot)))
    }

    /// The change in the fit when a node's unclipped values go from `values` to `nudged`.
    fn change(&self, slot: &Slot, values: &[f64], nudged: &[f64]) -> Option<Vec<f64>> {
        let depth = self.state.shape.depth();
        if self.mode == Mode::Collapsed && slot.layer == depth {
            return Some(nudged.iter().zip(values).map(|(nudged, value)| nudged - value).collect());
        }
        let mut outputs = self.factored.flow[slot.layer + 1].clone();
        outputs.set_column(slot.node, nudged.iter().copied().map(clip));
        // A collapsed last node follows its knots by itself, so only the rows' own positions count there.
        let end = if self.mode == Mode::Collapsed { depth } else { depth + 1 };
        let later = Factored::from_layer(self.target.model, self.state, slot.layer + 1, outputs, end)?;
        let (new, old) = (later.outputs(), &self.factored.flow[end]);
        let change = |i: usize| match self.mode {
            Mode::Joint => new.at(i, 0) - old.at(i, 0),
            Mode::Collapsed => (0..new.dim()).map(|j| self.slopes[j][i] * (new.at(i, j) - old.at(i, j))).sum(),
        };
        Some((0..new.count()).map(change).collect())
    }
}
