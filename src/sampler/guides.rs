//! Learns a chain's guides in warm-up, and carries its curvature over to their coordinates.

use faer::{Mat, MatRef, Scale};
use serde::{Deserialize, Serialize};

use super::chain::Chain;
use super::gauss_newton::NUDGE;
use crate::linalg::{Cholesky, add_scaled, mean, product, row_sums, times};
use crate::model::Shape;
use crate::target::{Factored, Guide, Job, Target};

/// Times √rows, on a node's first v, which is its level. That means nothing to f until the node meets its clip or leaves
/// it, which is a wall; a level that moves slowly seldom runs into it.
const LEVEL_MASS: f64 = 1.0;

/// A node's scale counts as set by its clip if that binds at more than this share of the knots.
const CLIPPED: f64 = 0.15;

/// A guide follows B up to this many times what warm-up saw, or 1. Far beyond that the likelihood is no longer near
/// quadratic, and the guide would hold a chain there.
const REACH: f64 = 10.0;

/// Sums over states of quadratic expansions of the log likelihood.
#[derive(Clone, Serialize, Deserialize)]
struct Seat {
    /// In B·W less its mean, and in W.
    sums: [Guide; 2],
    /// Of the shares of the knots that were clipped, and of log B.
    clipped: f64,
    log_link: f64,
    weight: f64,
}

/// For each seat of the last hidden layer.
#[derive(Clone, Serialize, Deserialize)]
pub struct Guides(Vec<Seat>);

fn seats(chain: &Chain) -> Vec<usize> {
    chain.seating.seats(chain.state.shape.depth() - 1, true)
}

fn scaled(Guide { precision, pull, links }: &Guide, factor: f64) -> Guide {
    Guide { precision: precision * Scale(factor), pull: pull.iter().map(|pull| pull * factor).collect(), links: *links }
}

/// The expansion in W around a node's `whitened` values, given its `block` of the curvature and its part of the `force`.
fn expansion(factor: &Cholesky, whitened: &[f64], block: MatRef<f64>, force: &[f64]) -> Guide {
    // The force includes the prior's −v.
    let mut pull = times(block, whitened);
    add_scaled(&mut pull, 1.0, force);
    add_scaled(&mut pull, 1.0, whitened);
    let back = factor.inverse();
    let precision = product(back.transpose(), product(block, back.as_ref()).as_ref());
    Guide {
        precision: (&precision + precision.transpose()) * Scale(0.5),
        pull: times(back.transpose(), &pull),
        links: (1.0, 1.0),
    }
}

/// The same in B·W less its mean, where W's mean is `level`. It leaves the level free: a few rows at the clip would tie
/// the guide to that long after the chain has moved on.
fn linked(Guide { precision, pull, .. }: &Guide, link: f64, level: f64) -> Guide {
    let (m, rows, mut pull) = (pull.len(), row_sums(precision.as_ref()), pull.clone());
    add_scaled(&mut pull, -level, &rows);
    let (all, centre) = (mean(&rows), mean(&pull));
    Guide {
        precision: Mat::from_fn(m, m, |k, l| {
            (precision[(k, l)] + (all - rows[k] - rows[l]) / m as f64) / (link * link)
        }),
        pull: pull.iter().map(|pull| (pull - centre) / link).collect(),
        links: (0.0, f64::INFINITY),
    }
}

impl Guides {
    pub fn new(frame: &Shape) -> Self {
        let sums = [(); 2].map(|()| Guide::flat(frame.hidden_knots));
        Self(vec![Seat { sums, clipped: 0.0, log_link: 0.0, weight: 0.0 }; frame.last_hidden_slots().count()])
    }

    pub fn fade(&mut self, kept: f64) {
        for Seat { sums, clipped, log_link, weight } in &mut self.0 {
            *sums = sums.each_ref().map(|sum| scaled(sum, kept));
            [clipped, log_link, weight].into_iter().for_each(|sum| *sum *= kept);
        }
    }

    /// Adds the expansions at the chain's state. `curvature` covers its values `dense`, and `force` all of them.
    pub fn add(&mut self, chain: &Chain, dense: &[usize], curvature: &Mat<f64>, force: &[f64]) {
        for (slot, seat) in chain.state.shape.last_hidden_slots().zip(seats(chain)) {
            let (first, m) = (dense.partition_point(|&index| index < slot.whitened.start), slot.whitened.len());
            let (factor, whitened) = (&chain.factored.node(&slot).factor, chain.state.whitened(&slot));
            let own =
                expansion(factor, whitened, curvature.submatrix(first, first, m, m), &force[slot.whitened.clone()]);
            let (values, seat) = (times(factor.lower(), whitened), &mut self.0[seat]);
            let both = [linked(&own, chain.state.link(slot.node), mean(&values)), own];
            if both.iter().all(|guide| guide.precision.is_all_finite()) {
                for (sum, guide) in seat.sums.iter_mut().zip(both) {
                    sum.precision += guide.precision;
                    add_scaled(&mut sum.pull, 1.0, &guide.pull);
                }
                // A node that is clipped throughout has no scale.
                seat.clipped += (values.iter().filter(|value| value.abs() > 1.0).count() % m) as f64 / m as f64;
                seat.log_link += chain.state.link(slot.node).ln();
                seat.weight += 1.0;
            }
        }
    }

    /// The means, for the nodes that the chain has now.
    pub fn seated(&self, chain: &Chain) -> Vec<Guide> {
        let mean = |Seat { sums: [linked, own], clipped, log_link, weight }: &Seat| {
            let (share, most) = (1.0 / weight.max(1e-30), |log: f64| (REACH * log.exp()).max(1.0));
            match clipped * share > CLIPPED {
                true => scaled(own, share),
                false => Guide { links: (0.0, most(log_link * share)), ..scaled(linked, share) },
            }
        };
        seats(chain).into_iter().map(|seat| mean(&self.0[seat])).collect()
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
    let (model, shape, scored) = (target.model, &chain.state.shape, chain.factored.scored(&chain.state, guides).0);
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
