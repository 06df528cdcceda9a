//! The Gauss–Newton curvature of the log likelihood at one state.
//!
//! With J the Jacobian of the fitted values it is JᵀJ/s² in joint mode, and Jᵀ(I − Φ(ΦᵀΦ + s²I)⁻¹Φᵀ)J/s² in collapsed
//! mode, where the last node makes up for whatever lies in the span of its features.

use faer::Mat;

use crate::data::Points;
use crate::linalg::{Cholesky, product};
use crate::model::{Slot, State, clip};
use crate::target::{Factored, FactoredNode, Mode, Target};

/// J is taken on this many rows at most.
pub const JACOBIAN_ROWS: usize = 4096;
/// The step of the finite differences that give J.
pub const NUDGE: f64 = 1e-5;

/// The curvature in the state's values `dense`.
pub fn gauss_newton(target: Target, mode: Mode, x: &Points, state: &State, dense: &[usize]) -> Option<Mat<f64>> {
    let (knots, rows) = (target.model.knot_points(&state.shape), target.rows.min(JACOBIAN_ROWS));
    let factored = Factored::new(target.model, state, knots.followed_by(x, rows))?;
    // A subsample stands for all the rows by having less noise.
    let variance = target.model.tempered_variance(state) * rows as f64 / target.rows as f64;
    let fit = Fit::new(target, mode, state, &factored);
    let mut jacobian = Mat::zeros(rows, dense.len());
    for slot in state.shape.slots() {
        let node = factored.node(&slot);
        let (values, features) = (node.values(state.whitened(&slot)), node.features());
        let places = dense.iter().enumerate();
        for (column, &index) in places.filter(|(_, index)| (slot.bandwidths.start..slot.whitened.end).contains(index)) {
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
    if mode == Mode::Collapsed {
        let features = factored.last().features().matrix(knots.count() + rows);
        // Shifting a node of the last hidden layer changes nothing, so those directions come at next to no cost.
        const FREE: f64 = 100.0;
        let (m, first) = (features.ncols(), knots.count());
        let entry = |i: usize, k: usize| match k.checked_sub(m) {
            None => features[(first + i, k)],
            Some(j) => FREE * fit.slopes[j][first + i] / state.link(j),
        };
        let features = Mat::from_fn(rows, m + fit.slopes.len(), entry);
        let features = features.as_ref();
        let mut absorbed = product(features.transpose(), jacobian.as_ref());
        Cholesky::new(product(features.transpose(), features), variance)?.solve_in_place(absorbed.as_mut());
        curvature -= product(absorbed.transpose(), absorbed.as_ref());
    }
    Some(curvature)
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
