//! Learns a chain's Gaussian sites in warm-up, and carries its curvature over to their non-centred coordinates.

use faer::{Mat, MatRef, Scale};
use rayon::prelude::*;

use crate::density::{DIFFERENCE_STEP, Factored, FactoredNode, GaussianSite, Job, Target};
use crate::linalg::{Cholesky, add_scaled, blocked, product, row_sums, times};
use crate::model::{Shape, Slot};
use crate::options::tuning::AdaptOptions;
use crate::sampler::chain::Chain;
use crate::stats::mean;

/// One node's sums, over states, of quadratic expansions of the log likelihood.
#[derive(Clone)]
pub struct SiteSums {
    /// The sums of the expansions in B·W less its mean, and of those in W.
    pub expansions: [GaussianSite; 2],
    /// The sum of the shares of the knots that were clipped.
    pub clipped: f64,
    /// The sum of log B.
    pub log_bandwidth: f64,
    /// The number of states, after discounting.
    pub weight: f64,
}

/// The sums for each position of the last hidden layer's mask.
#[derive(Clone)]
pub struct SiteEstimator(pub Vec<SiteSums>);

/// The positions of the last hidden layer's nodes in the mask.
fn positions(chain: &Chain) -> Vec<usize> {
    chain.mask.positions(chain.depth() - 1, true)
}

fn scaled(site: &GaussianSite, factor: f64) -> GaussianSite {
    GaussianSite {
        precision: &site.precision * Scale(factor),
        precision_mean: site.precision_mean.iter().map(|value| value * factor).collect(),
        bandwidth_bounds: site.bandwidth_bounds,
    }
}

/// The expansion in W around a node's `whitened` values, given its `block` of the curvature and its part of the `gradient`.
fn expansion(factor: &Cholesky, whitened: &[f64], block: MatRef<f64>, gradient: &[f64]) -> GaussianSite {
    // The gradient includes the prior's −v.
    let mut linear = times(block, whitened);
    add_scaled(&mut linear, 1.0, gradient);
    add_scaled(&mut linear, 1.0, whitened);
    let inverse = factor.inverse_lower();
    let precision = product(inverse.transpose(), product(block, inverse.as_ref()).as_ref());
    GaussianSite {
        precision: (&precision + precision.transpose()) * Scale(0.5),
        precision_mean: times(inverse.transpose(), &linear),
        bandwidth_bounds: (1.0, 1.0),
    }
}

/// An expansion in W, rewritten in B·W less its mean, where W's mean is `level`. It leaves the level free: a few rows
/// at the clip would tie the site to that long after the chain has moved on.
fn in_scaled_values(site: &GaussianSite, bandwidth: f64, level: f64) -> GaussianSite {
    let mut linear = site.precision_mean.clone();
    let m = linear.len();
    let rows = row_sums(site.precision.as_ref());
    add_scaled(&mut linear, -level, &rows);
    let all = mean(&rows);
    let centre = mean(&linear);
    GaussianSite {
        precision: Mat::from_fn(m, m, |k, l| {
            (site.precision[(k, l)] + (all - rows[k] - rows[l]) / m as f64) / (bandwidth * bandwidth)
        }),
        precision_mean: linear.iter().map(|value| (value - centre) / bandwidth).collect(),
        bandwidth_bounds: (0.0, f64::INFINITY),
    }
}

impl SiteEstimator {
    pub fn new(saturated: &Shape) -> Self {
        let expansions = [(); 2].map(|()| GaussianSite::flat(saturated.hidden_knots));
        let empty = SiteSums { expansions, clipped: 0.0, log_bandwidth: 0.0, weight: 0.0 };
        Self(vec![empty; saturated.last_hidden_slots().count()])
    }

    /// Lets the sums so far count for only the share `retention` of their weight.
    pub fn discount(&mut self, retention: f64) {
        for SiteSums { expansions, clipped, log_bandwidth, weight } in &mut self.0 {
            *expansions = expansions.each_ref().map(|sum| scaled(sum, retention));
            [clipped, log_bandwidth, weight].into_iter().for_each(|sum| *sum *= retention);
        }
    }

    /// Adds the expansions at the chain's state. `curvature` covers its values `dense`, and `gradient` all of them.
    pub fn add(&mut self, chain: &Chain, dense: &[usize], curvature: &Mat<f64>, gradient: &[f64]) {
        for (slot, position) in chain.state.shape.last_hidden_slots().zip(positions(chain)) {
            let first = dense.partition_point(|&index| index < slot.whitened.start);
            let m = slot.whitened.len();
            let factor = &chain.factored.node(&slot).factor;
            let whitened = chain.state.whitened(&slot);
            let bandwidth = chain.state.last_bandwidth(slot.node);
            let values = times(factor.lower(), whitened);
            let own = expansion(factor, whitened, curvature.submatrix(first, first, m, m), &gradient[slot.whitened]);
            let both = [in_scaled_values(&own, bandwidth, mean(&values)), own];
            if both.iter().all(|site| site.precision.is_all_finite()) {
                let sums = &mut self.0[position];
                for (sum, site) in sums.expansions.iter_mut().zip(both) {
                    sum.precision += site.precision;
                    add_scaled(&mut sum.precision_mean, 1.0, &site.precision_mean);
                }
                // A node that is clipped throughout has no scale.
                sums.clipped += (values.iter().filter(|value| value.abs() > 1.0).count() % m) as f64 / m as f64;
                sums.log_bandwidth += bandwidth.ln();
                sums.weight += 1.0;
            }
        }
    }

    /// The mean site of each node that the chain has now.
    pub fn sites(&self, options: &AdaptOptions, chain: &Chain) -> Vec<GaussianSite> {
        let site = |position: usize| {
            let SiteSums { expansions: [in_scaled, in_own], clipped, log_bandwidth, weight } = &self.0[position];
            let share = 1.0 / weight.max(1e-30);
            if clipped * share > options.clipped_share {
                return scaled(in_own, share);
            }
            let largest = (options.site_range * (log_bandwidth * share).exp()).max(1.0);
            GaussianSite { bandwidth_bounds: (0.0, largest), ..scaled(in_scaled, share) }
        };
        positions(chain).into_iter().map(site).collect()
    }
}

/// The likelihood's `curvature` H in the state's values `dense`, carried over to the non-centred coordinates. With T the
/// Jacobian of the values in those, and D the curvature of the non-centred nodes' prior, it is Tᵀ(H + D)T − D.
pub fn non_centred_curvature(
    target: Target,
    chain: &Chain,
    sites: &[GaussianSite],
    dense: &[usize],
    curvature: &Mat<f64>,
) -> Option<Mat<f64>> {
    let shape = &chain.state.shape;
    let (non_centred, _) = chain.factored.to_non_centred(&chain.state, sites);
    let base = Factored::hidden(target.model, Job::new(&non_centred, Some(&chain.factored)).non_centred(sites))?;
    let (centre, _) = base.to_whitened(&non_centred);
    let mut jacobian = Mat::identity(dense.len(), dense.len());
    let mut rows = Vec::new();
    let mut levels = Vec::new();
    for (slot, map) in shape.last_hidden_slots().zip(&base.non_centred) {
        let first = dense.partition_point(|&index| index < slot.whitened.start);
        let m = slot.whitened.len();
        jacobian.submatrix_mut(first, first, m, m).copy_from(map.jacobian());
        rows.extend(first..first + m);
        levels.push(first);
    }
    let mut prior = Mat::zeros(dense.len(), dense.len());
    rows.iter().for_each(|&row| prior[(row, row)] = 1.0);
    let layer = shape.depth() - 1;
    let first_own = shape.slot(layer, 0).bandwidths.start;
    // The map follows the node's own bandwidths, the last node's on it, and whatever moves its knots.
    let of_node = |(slot, site): (Slot, &GaussianSite)| {
        let outgoing = shape.last().bandwidths.start + slot.node;
        let moves_map = |(_, index): &(usize, &usize)| {
            **index < first_own || **index == outgoing || slot.bandwidths.contains(index)
        };
        let of_column = |(column, &index): (usize, &usize)| {
            let mut nudged = non_centred.clone();
            nudged.values[index] += DIFFERENCE_STEP;
            let before = Factored::from_layer(target.model, &nudged, 0, base.activations[0].clone(), layer)?;
            let knots = before.outputs().prefix(slot.whitened.len());
            let node =
                FactoredNode::new(&knots, &knots.rows(knots.count()), &nudged.bandwidths(&slot), target.model.jitter)?;
            let mut moved = site.at(&node.factor, nudged.last_bandwidth(slot.node)).whitened(nudged.whitened(&slot));
            add_scaled(&mut moved, -1.0, centre.whitened(&slot));
            Some((column, moved))
        };
        dense.iter().enumerate().filter(moves_map).map(of_column).collect::<Option<Vec<_>>>()
    };
    let nodes: Vec<_> = shape.last_hidden_slots().zip(sites).collect();
    for (changes, &first) in nodes.into_par_iter().map(of_node).collect::<Vec<_>>().into_iter().zip(&levels) {
        for (column, change) in changes? {
            (first..).zip(change).for_each(|(row, change)| jacobian[(row, column)] = change / DIFFERENCE_STEP);
        }
    }
    let weighted = blocked::product((curvature + &prior).as_ref(), jacobian.as_ref());
    let mut transformed = blocked::product(jacobian.transpose(), weighted.as_ref()) - prior;
    // A node's first v is its level.
    for level in levels {
        transformed[(level, level)] +=
            target.tuning.adapt.level_mass * target.n().sqrt() * jacobian[(level, level)].powi(2);
    }
    Some(transformed)
}
