//! A running mean of a chain's curvature, from which warm-up builds its mass matrix.

use faer::{Mat, Scale};

use super::gauss_newton::gauss_newton;
use super::sites::{SiteEstimator, non_centred_curvature};
use crate::data::Points;
use crate::density::{GaussianSite, Scheme, Target, without_inactive};
use crate::linalg::{Cholesky, product};
use crate::model::{ACTIVE_BANDWIDTH, Model, Prior, Shape};
use crate::sampler::chain::Chain;
use crate::sampler::mass_matrix::MassMatrix;

/// A collapsed last node is taken with this many knots at most.
const MAX_LAST_KNOTS: usize = 512;
/// Each node's largest bandwidths are in the dense part of the mass matrix, this many at most.
pub const DENSE_BANDWIDTHS: usize = 32;

/// The mass that the prior gives a whitened value.
const WHITENED_MASS: f64 = 1.0;
/// The mass that the prior, and what Gauss–Newton leaves out, give a log bandwidth.
const BANDWIDTH_MASS: f64 = 0.7;
/// An inactive input's log A has a density like exp(t − c·e²ᵗ), whose mean curvature is 2 whatever c is.
const INACTIVE_MASS: f64 = 2.0;

/// A running mean of one chain's curvature, over the saturated space. An excluded node adds nothing to it.
#[derive(Clone)]
pub struct Curvature {
    pub scheme: Scheme,
    /// The values that the matrices cover, in increasing order but for exchanges among a node's bandwidths.
    pub dense: Vec<usize>,
    /// The bandwidths that they do not cover.
    pub inactive: Vec<usize>,
    /// The sum of the Gauss–Newton matrices.
    pub sum: Mat<f64>,
    /// The α of those matrices. They are taken to be proportional to it.
    pub alpha: f64,
    /// The number of matrices in the sum, after discounting.
    pub weight: f64,
    /// If the moves are non-centred: the sites, and the sum of the matrices in those coordinates.
    pub non_centred: Option<(SiteEstimator, Mat<f64>)>,
    /// The sum of the gradients' outer products along trajectories, less the prior's masses; and their number.
    pub gradient_products: (Mat<f64>, f64),
}

/// Those of the saturated space's `values` that a chain has now: their positions in that list, and in the chain's state.
fn included(values: &[usize], chain: &Chain) -> (Vec<usize>, Vec<usize>) {
    let places = chain.mask.places(&chain.state.shape);
    values.iter().enumerate().filter_map(|(row, value)| Some((row, places.binary_search(value).ok()?))).unzip()
}

fn add_at(sum: &mut Mat<f64>, rows: &[usize], part: &Mat<f64>) {
    for (l, &column) in rows.iter().enumerate() {
        rows.iter().enumerate().for_each(|(k, &row)| sum[(row, column)] += part[(k, l)]);
    }
}

fn prior_masses(shape: &Shape) -> Vec<f64> {
    let mut masses = vec![WHITENED_MASS; shape.parameters()];
    shape.slots().for_each(|slot| masses[slot.bandwidths].fill(BANDWIDTH_MASS));
    masses
}

impl Curvature {
    /// An empty mean, over the values that matter where the chain stands.
    pub fn new(model: &Model, chain: &Chain, scheme: Scheme, non_centred: bool) -> Self {
        let state = chain.mask.saturate(&chain.state);
        let mut dense = Vec::new();
        let mut inactive = Vec::new();
        for slot in state.shape.slots() {
            let mut bandwidths: Vec<usize> = slot.bandwidths.filter(|_| model.prior != Prior::Oracle).collect();
            bandwidths.sort_by(|&a, &b| state.values[b].total_cmp(&state.values[a]));
            inactive.extend(bandwidths.drain(DENSE_BANDWIDTHS.min(bandwidths.len())..));
            dense.extend(bandwidths);
            if scheme == Scheme::Joint || slot.layer < state.shape.depth() {
                dense.extend(slot.whitened);
            }
        }
        dense.sort_unstable();
        let sum = Mat::zeros(dense.len(), dense.len());
        let non_centred = (non_centred && chain.depth() > 0).then(|| (SiteEstimator::new(&state.shape), sum.clone()));
        Self {
            scheme,
            gradient_products: (sum.clone(), 0.0),
            sum,
            dense,
            inactive,
            alpha: model.alpha,
            weight: 0.0,
            non_centred,
        }
    }

    /// Leaves a mean over no values.
    pub fn clear(&mut self) {
        self.dense.clear();
        self.inactive.clear();
        self.non_centred = None;
        self.sum = Mat::new();
        self.gradient_products = (Mat::new(), 0.0);
    }

    /// From now on the mass matrix is for the whitened values themselves.
    pub fn drop_sites(&mut self) {
        if self.non_centred.take().is_some() {
            self.gradient_products = (Mat::zeros(self.dense.len(), self.dense.len()), 0.0);
        }
    }

    /// The sites for the chain's present mask.
    pub fn sites(&self, target: Target, chain: &Chain) -> Vec<GaussianSite> {
        self.non_centred.as_ref().map_or(Vec::new(), |(estimator, _)| estimator.sites(&target.tuning.adapt, chain))
    }

    /// Lets the mean so far count for only the share `retention` of its weight. Starts anew if an input outside the dense part has
    /// become active.
    pub fn discount(&mut self, target: Target, retention: f64, chain: &Chain) {
        let fresh = Self::new(target.model, chain, self.scheme, self.non_centred.is_some());
        let state = chain.mask.saturate(&chain.state);
        if self.inactive.iter().any(|index| state.values[*index] > ACTIVE_BANDWIDTH.ln() && fresh.dense.contains(index))
        {
            *self = fresh;
        }
        self.sum *= Scale(retention);
        self.weight *= retention;
        let memory =
            if self.non_centred.is_some() { retention.max(target.tuning.adapt.gradient_memory) } else { retention };
        let (products, count) = &mut self.gradient_products;
        *products *= Scale(memory);
        *count *= memory;
        if let Some((estimator, sum)) = &mut self.non_centred {
            estimator.discount(retention);
            *sum *= Scale(retention);
        }
    }

    /// Adds the curvature where the chain stands, unless it cannot be evaluated there. `x` holds the target's rows,
    /// and `gradient` is the log density's there.
    pub fn add(&mut self, target: Target, x: &Points, chain: &Chain, gradient: &[f64]) {
        let (rows, dense) = included(&self.dense, chain);
        // Inputs that the gradients skip would only slow the Gram matrices.
        let mut state = without_inactive(target, &chain.state).unwrap_or_else(|| chain.state.clone());
        dense.iter().for_each(|&index| state.values[index] = chain.state.values[index]);
        if self.scheme == Scheme::Collapsed {
            // L is triangular, so the first knots with the first of v give nearly the same function.
            state.shape.last_knots = state.shape.last_knots.min(MAX_LAST_KNOTS);
            state.values.truncate(state.shape.parameters());
        }
        let Some(curvature) = gauss_newton(target, self.scheme, x, &state, &dense).filter(|at| at.is_all_finite())
        else {
            return;
        };
        if let Some((estimator, sum)) = &mut self.non_centred {
            estimator.add(chain, &dense, &curvature, gradient);
            let sites = estimator.sites(&target.tuning.adapt, chain);
            let transformed = non_centred_curvature(target, chain, &sites, &dense, &curvature);
            let Some(transformed) = transformed.filter(|at| at.is_all_finite()) else { return };
            add_at(sum, &rows, &transformed);
        }
        add_at(&mut self.sum, &rows, &curvature);
        self.weight += 1.0;
    }

    /// Adds the gradients along one of the chain's trajectories. Their covariance is the mean curvature too, and it shows
    /// what a few Gauss–Newton matrices miss: the walls where a clip lets go or an inactive input starts to matter.
    pub fn add_gradients(&mut self, chain: &Chain, gradients: &[Vec<f64>]) {
        let (rows, dense) = included(&self.dense, chain);
        let masses = prior_masses(&chain.state.shape);
        let added = gradients.len() as f64;
        let gradients = Mat::from_fn(dense.len(), gradients.len(), |k, point| gradients[point][dense[k]]);
        let mut outer = product(gradients.as_ref(), gradients.transpose());
        dense.iter().enumerate().for_each(|(k, &index)| outer[(k, k)] -= added * masses[index]);
        let (products, count) = &mut self.gradient_products;
        add_at(products, &rows, &outer);
        *count += added;
    }

    /// The mass matrix for the mean so far. Of the chain it reads only the shape and the mask.
    pub fn mass_matrix(&self, target: Target, chain: &Chain) -> MassMatrix {
        let Model { alpha, likelihood, .. } = *target.model;
        let (rows, dense) = included(&self.dense, chain);
        let masses = prior_masses(&chain.state.shape);
        let sum = self.non_centred.as_ref().map_or(&self.sum, |(_, sum)| sum);
        let (products, count) = &self.gradient_products;
        // The gradients' covariance is noisy until there are many more of them than values.
        let share = target.tuning.adapt.gradient_share * count / (count + 2.0 * self.dense.len() as f64 + 1.0);
        let power = alpha / self.alpha;
        let scales = [power * (1.0 - share) / self.weight.max(1e-30), power * share / count.max(1e-30)];
        let entry = |k: usize, l: usize| scales[0] * sum[(rows[k], rows[l])] + scales[1] * products[(rows[k], rows[l])];
        let mut matrix = Mat::from_fn(rows.len(), rows.len(), entry);
        dense.iter().enumerate().for_each(|(i, &index)| matrix[(i, i)] += masses[index]);

        let (_, inactive) = included(&self.inactive, chain);
        let mut diagonal: Vec<_> = inactive.into_iter().map(|index| (index, INACTIVE_MASS.sqrt())).collect();
        let likelihood_mass = 1.0 + likelihood.information() * alpha * target.n();
        diagonal.extend(likelihood.sampled().map(|index| (index, likelihood_mass.sqrt())));
        if self.scheme == Scheme::Collapsed && likelihood.family().is_some() {
            diagonal.extend(chain.state.shape.last().whitened.map(|index| (index, WHITENED_MASS.sqrt())));
        }
        match Cholesky::new(matrix.clone(), 0.0) {
            Some(factor) => MassMatrix { dense, factor, diagonal },
            None => {
                let places = dense.iter().enumerate();
                diagonal.extend(places.map(|(i, &index)| (index, matrix[(i, i)].max(BANDWIDTH_MASS).sqrt())));
                MassMatrix { dense: Vec::new(), factor: Cholesky::empty(), diagonal }
            }
        }
    }
}
