//! The Gauss–Newton curvature of the log likelihood at one state.
//!
//! With J the Jacobian of the fitted values it is JᵀJ/s² in the joint scheme, and Jᵀ(I − Φ(ΦᵀΦ + s²I)⁻¹Φᵀ)J/s² in the collapsed
//! scheme, where the last node makes up for whatever lies in the span of its features.

use faer::Mat;

use crate::compute::{Layer, Network, Node};
use crate::data::Points;
use crate::density::{DIFFERENCE_STEP, Factored, FactoredNode, Scheme, Target};
use crate::linalg::{Cholesky, product};
use crate::model::{Slot, State, clip};

/// J is taken on this many rows at most.
pub const JACOBIAN_ROWS: usize = 4096;
/// The step of the finite difference in a log bandwidth. It is larger than the usual one, since a GPU has fewer digits.
const BANDWIDTH_STEP: f64 = 1e-4;

/// J/s in the state's values `dense`, with each row times the root of its weight; and the state at the knots and the rows.
pub fn jacobian(
    target: Target,
    scheme: Scheme,
    x: &Points,
    state: &State,
    dense: &[usize],
) -> Option<(Mat<f64>, Factored)> {
    let knots = target.model.knot_points(&state.shape);
    let rows = target.rows.min(JACOBIAN_ROWS);
    let x = target.weighted.map_or(x, |data| &data.x);
    let factored = Factored::new(target.model, state, knots.followed_by(x, rows))?;
    let roots: Vec<f64> = (0..rows).map(|row| target.weighted.map_or(1.0, |data| data.weight(row).sqrt())).collect();
    // A subsample stands for all the rows by having less noise.
    let variance = target.model.tempered_variance(state) * rows as f64 / target.rows as f64;
    let fit = Linearisation::new(target, scheme, state, &factored);
    let mut jacobian = Mat::zeros(rows, dense.len());
    for slot in state.shape.slots() {
        let node = factored.node(&slot);
        let values = node.values(state.whitened(&slot));
        let features = node.features();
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
            let nudged: Vec<f64> =
                values.iter().zip(slopes).map(|(value, slope)| value + DIFFERENCE_STEP * slope).collect();
            let change = fit.change(&slot, &values, &nudged)?;
            let changes = change[knots.count()..].iter().zip(&roots);
            for (entry, (change, root)) in jacobian.col_as_slice_mut(column).iter_mut().zip(changes) {
                *entry = root * change / (DIFFERENCE_STEP * variance.sqrt());
            }
        }
    }
    Some((jacobian, factored))
}

/// The Gauss–Newton matrix in the state's values `dense`. `x` holds the table's rows.
pub fn gauss_newton(target: Target, scheme: Scheme, x: &Points, state: &State, dense: &[usize]) -> Option<Mat<f64>> {
    let (jacobian, factored) = jacobian(target, scheme, x, state, dense)?;
    let rows = jacobian.nrows();
    let knots = factored.outputs().count() - rows;
    let variance = target.model.tempered_variance(state) * rows as f64 / target.rows as f64;
    let root = |row: usize| target.weighted.map_or(1.0, |data| data.weight(row).sqrt());
    let mut curvature = product(jacobian.transpose(), jacobian.as_ref());
    if scheme == Scheme::Collapsed {
        let features = factored.last().features();
        let features = Mat::from_fn(rows, features.dim(), |row, k| root(row) * features.at(knots + row, k));
        let features = features.as_ref();
        let mut absorbed = product(features.transpose(), jacobian.as_ref());
        Cholesky::new(product(features.transpose(), features), variance)?.solve_lower_in_place(absorbed.as_mut());
        curvature -= product(absorbed.transpose(), absorbed.as_ref());
    }
    Some(curvature)
}

/// How the fitted values follow a change in one node.
struct Linearisation<'a> {
    target: Target<'a>,
    scheme: Scheme,
    state: &'a State,
    factored: &'a Factored,
    /// In the collapsed scheme, the last node's derivative in each of its inputs, at every point.
    slopes: Vec<Vec<f64>>,
}

impl<'a> Linearisation<'a> {
    fn new(target: Target<'a>, scheme: Scheme, state: &'a State, factored: &'a Factored) -> Self {
        let depth = state.shape.depth();
        let last = factored.last();
        let inputs = &factored.activations[depth];
        let weights = &factored.network.last().nodes[0].weights;
        let values = last.gram.times(weights);
        let slope = |j: usize| {
            let mut shifted = inputs.clone();
            shifted.set_column(j, inputs.column(j).iter().map(|value| value + DIFFERENCE_STEP));
            let nudged = last.kernel.gram(&shifted).times(weights);
            nudged.iter().zip(&values).map(|(nudged, value)| (nudged - value) / DIFFERENCE_STEP).collect()
        };
        let needed = if scheme == Scheme::Collapsed && depth > 0 { inputs.dim() } else { 0 };
        Self { target, scheme, state, factored, slopes: (0..needed).map(slope).collect() }
    }

    /// The derivatives of a node's unclipped values in the log bandwidths of `inputs`, at the knots and then at the
    /// rows. In the first layer, which has most of the bandwidths, the device takes the rows.
    fn bandwidth_slopes(&self, slot: &Slot, inputs: &[usize], rows: usize) -> Option<Vec<Vec<f64>>> {
        let flow = &self.factored.activations[slot.layer];
        let centres = &self.factored.network.layers[slot.layer].centres;
        let on_device = if slot.layer == 0 && !inputs.is_empty() { rows } else { 0 };
        let points = flow.prefix(flow.count() - on_device);
        let variant = |nudged: Option<usize>| {
            let mut bandwidths = self.state.bandwidths(slot);
            nudged.into_iter().for_each(|input| bandwidths[input] *= BANDWIDTH_STEP.exp());
            let node = FactoredNode::new(&points, centres, &bandwidths, self.target.model.jitter)?;
            let weights = node.factor.solve_upper(self.state.whitened(slot));
            let values = node.gram.times(&weights);
            let layers =
                vec![Layer { bound: 1.0, centres: centres.clone(), nodes: vec![Node { bandwidths, weights }] }];
            Some((values, Network::new(layers)))
        };
        let variants: Vec<Option<usize>> = inputs.iter().copied().map(Some).chain([None]).collect();
        let mut values = Vec::new();
        for batch in variants.chunks(self.target.model.batch(variants.len())) {
            let (mut own, networks): (Vec<Vec<f64>>, Vec<Network>) =
                batch.iter().copied().map(variant).collect::<Option<_>>()?;
            if on_device > 0 {
                let at_rows = self.target.device.values(rows, &networks.iter().collect::<Vec<_>>()).ok()?;
                own.iter_mut().zip(at_rows).for_each(|(values, at_rows)| values.extend(at_rows));
            }
            values.append(&mut own);
        }
        let base = values.pop()?;
        let slopes =
            |nudged: Vec<f64>| nudged.iter().zip(&base).map(|(new, old)| (new - old) / BANDWIDTH_STEP).collect();
        Some(values.into_iter().map(slopes).collect())
    }

    /// The change in the fit when a node's unclipped values go from `values` to `nudged`.
    fn change(&self, slot: &Slot, values: &[f64], nudged: &[f64]) -> Option<Vec<f64>> {
        let depth = self.state.shape.depth();
        if self.scheme == Scheme::Collapsed && slot.layer == depth {
            return Some(nudged.iter().zip(values).map(|(nudged, value)| nudged - value).collect());
        }
        let mut outputs = self.factored.activations[slot.layer + 1].clone();
        outputs.set_column(slot.node, nudged.iter().copied().map(clip));
        // A collapsed last node follows its knots by itself, so only the rows' own positions count there.
        let end = if self.scheme == Scheme::Collapsed { depth } else { depth + 1 };
        let later = Factored::from_layer(self.target.model, self.state, slot.layer + 1, outputs, end)?;
        let new = later.outputs();
        let old = &self.factored.activations[end];
        let change = |i: usize| match self.scheme {
            Scheme::Joint => new.at(i, 0) - old.at(i, 0),
            Scheme::Collapsed => (0..new.dim()).map(|j| self.slopes[j][i] * (new.at(i, j) - old.at(i, j))).sum(),
        };
        Some((0..new.count()).map(change).collect())
    }
}
