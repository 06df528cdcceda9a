//! The Gauss–Newton curvature of the log likelihood at one state.
//!
//! With J the Jacobian of the fitted values it is JᵀJ/s² in the joint scheme, and Jᵀ(I − Φ(ΦᵀΦ + s²I)⁻¹Φᵀ)J/s² in the collapsed
//! scheme, where the last node makes up for whatever lies in the span of its features.

use std::ops::Range;

use faer::Mat;
use rayon::prelude::*;

use crate::data::Points;
use crate::density::{Factored, Scheme, Target};
use crate::linalg::{Cholesky, add_scaled, blocked, by_columns, cross_product, product};
use crate::model::{Jitter, Slot, State};

/// J is taken on this many rows at most.
pub const JACOBIAN_ROWS: usize = 4096;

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
    // A subsample stands for all the rows by having less noise.
    let variance = target.model.tempered_variance(state) * rows as f64 / target.rows as f64;
    let scale = |row: usize| (target.weighted.map_or(1.0, |data| data.weight(row)) / variance).sqrt();
    let scales: Vec<f64> = (0..rows).map(scale).collect();
    let fit = Linearisation::new(target.model.jitter, scheme, state, &factored);
    let mut jacobian = Mat::zeros(rows, dense.len());
    // A slot takes its columns in the order of its values: the bandwidths first.
    let mut columns: Vec<_> = dense.iter().zip(jacobian.col_iter_mut()).collect();
    let own_columns = |slot: Slot| {
        let mut among = |own: &Range<usize>| -> (Vec<usize>, Vec<_>) {
            columns
                .extract_if(.., |(index, _)| own.contains(index))
                .map(|(index, column)| (index - own.start, column))
                .unzip()
        };
        ([&slot.bandwidths, &slot.whitened].map(&mut among), slot)
    };
    let tasks: Vec<_> = state.shape.slots().map(own_columns).collect();
    tasks.into_par_iter().for_each(|([(inputs, first), (whitened, others)], slot)| {
        let changes = fit.changes(&slot, fit.slopes(&slot, &inputs, &whitened));
        for (own, column) in first.into_iter().chain(others).enumerate() {
            let changes = changes.col_as_slice(own)[knots.count()..].iter().zip(&scales);
            column.iter_mut().zip(changes).for_each(|(entry, (own, scale))| *entry = own * scale);
        }
    });
    Some((jacobian, factored))
}

/// The Gauss–Newton matrix in the state's values `dense`. `x` holds the table's rows.
pub fn gauss_newton(target: Target, scheme: Scheme, x: &Points, state: &State, dense: &[usize]) -> Option<Mat<f64>> {
    let (jacobian, factored) = jacobian(target, scheme, x, state, dense)?;
    let rows = jacobian.nrows();
    let knots = factored.outputs().count() - rows;
    let variance = target.model.tempered_variance(state) * rows as f64 / target.rows as f64;
    let root = |row: usize| target.weighted.map_or(1.0, |data| data.weight(row).sqrt());
    let mut curvature = cross_product(jacobian.as_ref());
    if scheme == Scheme::Collapsed {
        let mut features = factored.last().features().matrix(knots + rows);
        scale_rows(&mut features, &Vec::from_iter((0..knots + rows).map(|row| root(row.saturating_sub(knots)))));
        let features = features.subrows(knots, rows);
        let mut absorbed = blocked::product(features.transpose(), jacobian.as_ref());
        Cholesky::new(cross_product(features), variance)?.solve_lower_in_place(absorbed.as_mut());
        curvature -= cross_product(absorbed.as_ref());
    }
    Some(curvature)
}

fn scale_rows(matrix: &mut Mat<f64>, scales: &[f64]) {
    for column in 0..matrix.ncols() {
        matrix.col_as_slice_mut(column).iter_mut().zip(scales).for_each(|(entry, scale)| *entry *= scale);
    }
}

/// How the fitted values follow the parameters. Its matrices have a row for each knot, and then for each of the rows.
struct Linearisation<'a> {
    jitter: Jitter,
    scheme: Scheme,
    state: &'a State,
    factored: &'a Factored,
    /// By layer after the first, and by node: its derivatives in its inputs.
    input_slopes: Vec<Vec<Points>>,
}

impl<'a> Linearisation<'a> {
    fn new(jitter: Jitter, scheme: Scheme, state: &'a State, factored: &'a Factored) -> Self {
        let of_layer =
            |layer| (0..state.shape.nodes(layer)).map(|node| factored.node_at(layer, node).input_slopes()).collect();
        Self { jitter, scheme, state, factored, input_slopes: (1..=state.shape.depth()).map(of_layer).collect() }
    }

    fn points(&self) -> usize {
        self.factored.outputs().count()
    }

    /// R, whose row c is Σᵣ vᵣ L⁻¹ᵣ over r ≥ c, with the first term halved. A change dK in a node's Gram matrix moves
    /// u = L⁻ᵀv by −L⁻ᵀ diag(R dK L⁻ᵀ), so it moves the node's values by −Φ times that diagonal.
    fn running_sums(&self, slot: &Slot) -> Mat<f64> {
        let (whitener, whitened) = (self.factored.node(slot).whitener(), self.state.whitened(slot));
        by_columns(whitened.len(), |k, column| {
            let mut later = 0.0;
            for (row, entry) in column.iter_mut().enumerate().rev() {
                let term = whitened[row] * whitener[(row, k)];
                *entry = later + 0.5 * term;
                later += term;
            }
        })
    }

    /// The derivatives of a node's unclipped values in the log bandwidths of some `inputs`, and then in some of its `whitened` values.
    fn slopes(&self, slot: &Slot, inputs: &[usize], whitened: &[usize]) -> Mat<f64> {
        let (node, at) = (self.factored.node(slot), self.factored.node_at(slot.layer, slot.node));
        let (m, bandwidths) = (at.layer.knots(), &at.layer.nodes[slot.node].bandwidths);
        let (square, sums, jitters) = (node.gram.square(), self.running_sums(slot), self.jitter.slopes(bandwidths));
        let mut diagonals = Mat::zeros(m, inputs.len());
        for (column, &j) in inputs.iter().enumerate() {
            let places: Vec<f64> = (0..m).map(|k| bandwidths[j] * at.points.at(k, j)).collect();
            let change = by_columns(m, |k, change| {
                for ((change, place), entry) in change.iter_mut().zip(&places).zip(square.col_as_slice(k)) {
                    *change = -2.0 * (place - places[k]).powi(2) * entry;
                }
                change[k] = jitters[j];
            });
            let left = product(sums.as_ref(), change.as_ref());
            for k in 0..m {
                let terms = left.col_as_slice(k).iter().zip(node.whitener().col(k).iter());
                diagonals
                    .col_as_slice_mut(column)
                    .iter_mut()
                    .zip(terms)
                    .skip(k)
                    .for_each(|(sum, (a, b))| *sum += a * b);
            }
        }
        let features = node.features().matrix(self.points());
        let mut slopes = Mat::zeros(self.points(), inputs.len() + whitened.len());
        let mut of_bandwidths = slopes.subcols_mut(0, inputs.len());
        of_bandwidths.copy_from(at.bandwidth_slopes(inputs).matrix(self.points()));
        of_bandwidths -= product(features.as_ref(), diagonals.as_ref());
        for (column, &k) in (inputs.len()..).zip(whitened) {
            slopes.col_as_slice_mut(column).copy_from_slice(features.col_as_slice(k));
        }
        slopes
    }

    /// The derivatives of a node's unclipped values in where each of its knots lies along an `input`.
    fn knot_slopes(&self, slot: &Slot, input: usize) -> Mat<f64> {
        let (node, at) = (self.factored.node(slot), self.factored.node_at(slot.layer, slot.node));
        let (of_kernel, sums, m) = (at.knot_slopes(input), self.running_sums(slot), at.layer.knots());
        let [of_whitener, of_sums] =
            [node.whitener(), sums.as_ref()].map(|left| product(left, of_kernel.subrows(0, m)));
        let diagonals =
            Mat::from_fn(m, m, |c, k| -sums[(c, k)] * of_whitener[(c, k)] - of_sums[(c, k)] * node.whitener()[(c, k)]);
        let mut slopes = product(node.features().matrix(self.points()).as_ref(), diagonals.as_ref());
        for (k, &weight) in at.layer.nodes[slot.node].weights.iter().enumerate() {
            add_scaled(slopes.col_as_slice_mut(k), weight, of_kernel.col_as_slice(k));
        }
        slopes
    }

    /// The changes in the fit, from those in a node's unclipped `values`.
    fn changes(&self, slot: &Slot, values: Mat<f64>) -> Mat<f64> {
        let shape = &self.state.shape;
        // A collapsed last node has no clip, and follows its knots by itself.
        let is_collapsed = |slot: &Slot| self.scheme == Scheme::Collapsed && slot.layer == shape.depth();
        let clipped = |slot: &Slot, mut changes: Mat<f64>| {
            let outputs = self.factored.activations[slot.layer + 1].column(slot.node).into_iter();
            scale_rows(
                &mut changes,
                &Vec::from_iter(outputs.map(|own| f64::from(is_collapsed(slot) || own.abs() < 1.0))),
            );
            (slot.node, changes)
        };
        let mut moved = vec![clipped(slot, values)];
        for layer in slot.layer + 1..=shape.depth() {
            let follow = |slot: Slot| {
                let through = |(input, changes): &(usize, Mat<f64>)| {
                    let mut own = changes.clone();
                    scale_rows(&mut own, &self.input_slopes[layer - 1][slot.node].column(*input));
                    if !is_collapsed(&slot) {
                        own +=
                            product(self.knot_slopes(&slot, *input).as_ref(), changes.subrows(0, shape.knots(layer)));
                    }
                    own
                };
                clipped(&slot, moved[1..].iter().map(through).fold(through(&moved[0]), |sum, own| sum + own))
            };
            moved = shape.layer_slots(layer).map(follow).collect();
        }
        moved.swap_remove(0).1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Routed;
    use crate::model::NOISE;
    use crate::testing::{assert_close, problem, shape};

    /// Collapsed, the last node's knots and weights stay as they are while a hidden node moves.
    #[test]
    fn the_jacobian_matches_finite_differences_in_both_schemes() {
        const STEP: f64 = 1e-6;
        for (widths, scheme) in
            [&[][..], &[2], &[3, 2]].into_iter().flat_map(|own| [(own, Scheme::Joint), (own, Scheme::Collapsed)])
        {
            let (data, mut model, mut state) = problem(70, &shape(3, widths, 8, 9), 1);
            model.jitter.full = 1e-3;
            let last = state.shape.last();
            state.values[last.whitened.clone()].iter_mut().for_each(|value| *value *= 0.3);
            let device = Routed::cpu(&data);
            let end = if scheme == Scheme::Joint { last.whitened.end } else { last.whitened.start };
            let dense: Vec<usize> = (NOISE + 1..end).collect();
            let (got, base) = jacobian(Target::new(&model, &device, 70), scheme, &data.x, &state, &dense).unwrap();
            for (column, &index) in dense.iter().enumerate() {
                let [up, down] = [STEP, -STEP].map(|step| {
                    let mut moved = state.clone();
                    moved.values[index] += step;
                    let moved = Factored::at_knots(&model, &moved).unwrap();
                    let hidden = &moved.forward(&data.x).activations[last.layer];
                    let own = if scheme == Scheme::Collapsed && index < last.bandwidths.start { &base } else { &moved };
                    let values = own.last().kernel.apply(hidden, &own.network.last().nodes[0].weights);
                    let bound = if scheme == Scheme::Joint { 1.0 } else { f64::INFINITY };
                    Vec::from_iter(values.into_iter().map(|value| value.clamp(-bound, bound)))
                });
                let unit = 2.0 * STEP * model.tempered_variance(&state).sqrt();
                let expected: Vec<f64> = up.iter().zip(down).map(|(up, down)| (up - down) / unit).collect();
                assert_close(
                    &format!("{widths:?}, {scheme:?}, {index}"),
                    got.col_as_slice(column),
                    &expected,
                    1e-5,
                    1.0,
                );
            }
        }
    }
}
