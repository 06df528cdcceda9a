//! The Gauss–Newton curvature of the log likelihood at one state.
//!
//! With J the Jacobian of the fitted values it is JᵀJ/s² in joint mode, and Jᵀ(I − Φ(ΦᵀΦ + s²I)⁻¹Φᵀ)J/s² in collapsed
//! mode, where the last node makes up for whatever lies in the span of its features.

use faer::Mat;

use crate::compute::{Layer, Network, Node};
use crate::data::Points;
use crate::linalg::{Cholesky, product};
use crate::model::{Slot, State, clip};
use crate::target::{Factored, FactoredNode, Mode, Target};

/// J is taken on this many rows at most.
pub const JACOBIAN_ROWS: usize = 4096;
/// The step of the finite differences that give J.
pub const NUDGE: f64 = 1e-5;
/// That of a log bandwidth, which is larger since a GPU has fewer digits.
const BANDWIDTH_NUDGE: f64 = 1e-4;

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
        let own = |(_, index): &(usize, usize)| (slot.bandwidths.start..slot.whitened.end).contains(index);
        let places: Vec<(usize, usize)> = dense.iter().copied().enumerate().filter(own).collect();
        let bandwidths = places.iter().filter(|(_, index)| slot.bandwidths.contains(index));
        let inputs: Vec<usize> = bandwidths.map(|(_, index)| index - slot.bandwidths.start).collect();
        let mut by_bandwidth = fit.bandwidth_slopes(&slot, &inputs, rows)?.into_iter();
        for (column, index) in places {
            let slopes = match index.checked_sub(slot.whitened.start) {
                Some(k) => features.column(k),
                None => by_bandwidth.next()?,
            };
            let nudged: Vec<f64> = values.iter().zip(slopes).map(|(value, slope)| value + NUDGE * slope).collect();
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

    /// The derivatives of a node's unclipped values in the log bandwidths of `inputs`, at the knots and then at the
    /// rows. In the first layer, which has most of the bandwidths, the device takes the rows.
    fn bandwidth_slopes(&self, slot: &Slot, inputs: &[usize], rows: usize) -> Option<Vec<Vec<f64>>> {
        let (flow, centres) = (&self.factored.flow[slot.layer], &self.factored.network.layers[slot.layer].centres);
        let on_device = if slot.layer == 0 && !inputs.is_empty() { rows } else { 0 };
        let points = flow.prefix(flow.count() - on_device);
        let variant = |nudged: Option<usize>| {
            let mut bandwidths = self.state.bandwidths(slot);
            nudged.into_iter().for_each(|input| bandwidths[input] *= BANDWIDTH_NUDGE.exp());
            let node = FactoredNode::new(&points, centres, &bandwidths, self.target.model.jitter)?;
            let weights = node.factor.solve_transposed(self.state.whitened(slot));
            let values = node.gram.times(&weights);
            let layers = vec![Layer { centres: centres.clone(), nodes: vec![Node { bandwidths, weights }] }];
            Some((values, Network { layers, whitener: Mat::new(), shortcuts: Default::default() }))
        };
        let variants = inputs.iter().copied().map(Some).chain([None]).map(variant);
        let (mut values, networks): (Vec<Vec<f64>>, Vec<Network>) = variants.collect::<Option<_>>()?;
        if on_device > 0 {
            let at_rows = self.target.device.values(rows, &networks.iter().collect::<Vec<_>>()).ok()?;
            values.iter_mut().zip(at_rows).for_each(|(values, at_rows)| values.extend(at_rows));
        }
        let base = values.pop()?;
        let slopes =
            |nudged: Vec<f64>| nudged.iter().zip(&base).map(|(new, old)| (new - old) / BANDWIDTH_NUDGE).collect();
        Some(values.into_iter().map(slopes).collect())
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
