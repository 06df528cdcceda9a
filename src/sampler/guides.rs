//! Learns a chain's guides in warm-up, and carries its curvature over to their coordinates.

use faer::{Mat, MatRef, Scale};

use super::chain::Chain;
use super::gauss_newton::NUDGE;
use crate::linalg::{add_scaled, mean, product, row_sums, times};
use crate::model::{Shape, Slot};
use crate::target::{Factored, Guide, Job, Target};

/// Times √rows, on a node's first v, which is its level. That means nothing to f until the node meets its clip or leaves
/// it, which is a wall; a level that moves slowly seldom runs into it.
const LEVEL_MASS: f64 = 1.0;

/// For each seat of the last hidden layer: a sum of quadratic expansions of the log likelihood, and their weight.
#[derive(Clone)]
pub struct Guides(Vec<(Guide, f64)>);

fn seats(chain: &Chain) -> Vec<usize> {
    chain.seating.seats(chain.state.shape.depth() - 1, true)
}

/// a += factor · b
fn add_guide(a: &mut Guide, factor: f64, b: &Guide) {
    a.precision += &b.precision * Scale(factor);
    add_scaled(&mut a.pull, factor, &b.pull);
    add_scaled(&mut a.shift, factor, &b.shift);
}

fn scaled(guide: &Guide, factor: f64) -> Guide {
    let mut scaled = Guide::flat(guide.pull.len());
    add_guide(&mut scaled, factor, guide);
    scaled
}

/// The guide that expands the likelihood around the chain's state, given the node's `block` of the curvature in v and
/// its part of the `force`.
fn expansion(chain: &Chain, slot: &Slot, block: MatRef<f64>, force: &[f64]) -> Guide {
    let (factor, link, whitened) =
        (&chain.factored.node(slot).factor, chain.state.link(slot.node), chain.state.whitened(slot));
    // The force includes the prior's −v.
    let mut pull = times(block, whitened);
    add_scaled(&mut pull, 1.0, force);
    add_scaled(&mut pull, 1.0, whitened);
    let (back, m) = (factor.inverse() * Scale(1.0 / link), whitened.len());
    let precision = product(back.transpose(), product(block, back.as_ref()).as_ref());
    let (precision, mut pull) = ((&precision + precision.transpose()) * Scale(0.5), times(back.transpose(), &pull));

    let (values, rows) = (times(factor.lower(), whitened), row_sums(precision.as_ref()));
    let sides: Vec<f64> = values.iter().filter(|value| value.abs() > 1.0).map(|value| value.signum()).collect();
    // The expansion is measured from the clip that binds. With none, it is measured from g's mean and leaves the level
    // free, or rounding and a few rows would tie that down.
    let origin = if sides.is_empty() { mean(&values) } else { mean(&sides) };
    add_scaled(&mut pull, -link * origin, &rows);
    if !sides.is_empty() {
        return Guide { precision, pull, shift: rows.iter().map(|row| origin * row).collect() };
    }
    let (all, centre) = (mean(&rows), mean(&pull));
    Guide {
        precision: Mat::from_fn(m, m, |k, l| precision[(k, l)] + (all - rows[k] - rows[l]) / m as f64),
        pull: pull.iter().map(|pull| pull - centre).collect(),
        shift: vec![0.0; m],
    }
}

impl Guides {
    pub fn new(frame: &Shape) -> Self {
        Self(frame.last_hidden_slots().map(|slot| (Guide::flat(slot.whitened.len()), 0.0)).collect())
    }

    pub fn fade(&mut self, kept: f64) {
        self.0.iter_mut().for_each(|(sum, weight)| (*sum, *weight) = (scaled(sum, kept), *weight * kept));
    }

    /// Adds the expansion at the chain's state. `curvature` covers its values `dense`, and `force` all of them.
    pub fn add(&mut self, chain: &Chain, dense: &[usize], curvature: &Mat<f64>, force: &[f64]) {
        for (slot, seat) in chain.state.shape.last_hidden_slots().zip(seats(chain)) {
            let (first, m) = (dense.partition_point(|&index| index < slot.whitened.start), slot.whitened.len());
            let own = expansion(chain, &slot, curvature.submatrix(first, first, m, m), &force[slot.whitened.clone()]);
            if own.precision.is_all_finite() {
                add_guide(&mut self.0[seat].0, 1.0, &own);
                self.0[seat].1 += 1.0;
            }
        }
    }

    /// The means, for the nodes that the chain has now.
    pub fn seated(&self, chain: &Chain) -> Vec<Guide> {
        seats(chain).into_iter().map(|seat| scaled(&self.0[seat].0, 1.0 / self.0[seat].1.max(1e-30))).collect()
    }
}

/// The likelihood's `curvature` H in the state's values `dense`, carried over to the guides' coordinates. With T the
/// Jacobian of the values in those, and D the curvature of the guided v's prior, it is Tᵀ(H + D)T − D.
pub fn carried(
    target: Target,
    chain: &Chain,
    guides: &[Guide],
    dense: &[usize],
    curvature: &Mat<f64>,
) -> Option<Mat<f64>> {
    let (model, shape, scored) = (target.model, &chain.state.shape, chain.factored.scored(&chain.state, guides)?.0);
    let hidden = |state| Factored::hidden(model, Job::new(state, Some(&chain.factored)).guided(guides));
    let base = hidden(&scored)?;
    let centre = base.unguided(&scored).0;
    let (mut jacobian, mut prior) = (Mat::identity(dense.len(), dense.len()), Mat::zeros(dense.len(), dense.len()));
    let (mut rows, mut levels) = (Vec::new(), Vec::new());
    for (slot, guided) in shape.last_hidden_slots().zip(&base.guided) {
        let (first, m) = (dense.partition_point(|&index| index < slot.whitened.start), slot.whitened.len());
        jacobian.submatrix_mut(first, first, m, m).copy_from(guided.jacobian());
        rows.extend(first..first + m);
        levels.push(first);
    }
    rows.iter().for_each(|&row| prior[(row, row)] = 1.0);
    let moves_guided =
        |(column, index): &(usize, &usize)| !rows.contains(column) && **index < shape.last().whitened.start;
    for (column, &index) in dense.iter().enumerate().filter(moves_guided) {
        let mut nudged = scored.clone();
        nudged.values[index] += NUDGE;
        let moved = Factored::hidden(model, Job::new(&nudged, Some(&base)).guided(guides))?.unguided(&nudged).0;
        for &row in &rows {
            jacobian[(row, column)] = (moved.values[dense[row]] - centre.values[dense[row]]) / NUDGE;
        }
    }
    let mut carried =
        product(jacobian.transpose(), product((curvature + &prior).as_ref(), jacobian.as_ref()).as_ref()) - prior;
    for level in levels {
        carried[(level, level)] += LEVEL_MASS * (target.rows as f64).sqrt() * jacobian[(level, level)].powi(2);
    }
    Some(carried)
}
