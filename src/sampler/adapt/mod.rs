//! One chain's HMC parameters in one scheme, and their adaptation.

pub mod curvature;
pub mod gauss_newton;
pub mod sites;

use super::chain::{Chain, Outcome};
use super::mass_matrix::MassMatrix;
use super::roles::Pair;
use crate::data::Points;
use crate::density::{GaussianSite, Scheme, Target};
use crate::linalg::dot;
use crate::options::tuning::AdaptOptions;
use curvature::Curvature;

#[derive(Clone)]
pub struct HmcParameters {
    /// What the mass matrix and the sites are built from.
    pub curvature: Curvature,
    /// The mass matrix for the chain's present mask.
    pub mass_matrix: MassMatrix,
    /// One for each node of the last hidden layer if the moves are non-centred, and otherwise none.
    pub sites: Vec<GaussianSite>,
    pub log_step: f64,
}

impl HmcParameters {
    /// Parameters with the prior's curvature alone, until they are updated.
    pub fn new(target: Target, chain: &Chain, scheme: Scheme, non_centred: bool) -> Self {
        let curvature = Curvature::new(target.model, chain, scheme, non_centred);
        Self {
            mass_matrix: curvature.mass_matrix(target, chain),
            sites: curvature.sites(target, chain),
            curvature,
            log_step: target.tuning.adapt.first_step.ln(),
        }
    }

    /// Drops what only a change of the mass matrix needs.
    pub fn forget_curvature(&mut self) {
        self.curvature.clear();
    }

    /// Goes over to moving the whitened values themselves. The step size has to be adapted again.
    pub fn drop_sites(&mut self, target: Target, chain: &Chain) {
        self.curvature.drop_sites();
        self.refit(target, chain);
    }

    /// Follows a change in the chain's mask or in α. This is no adaptation: it does not look at the state's values.
    pub fn refit(&mut self, target: Target, chain: &Chain) {
        self.mass_matrix = self.curvature.mass_matrix(target, chain);
        self.sites = self.curvature.sites(target, chain);
    }

    /// Follows an exchange: the two bandwidths also exchange their positions in the mass matrix, so each role keeps its mass.
    pub(super) fn exchange(&mut self, chain: &Chain, pair: Pair) {
        fn swap<'a>(places: impl Iterator<Item = &'a mut usize>, [first, second]: [usize; 2]) {
            places.filter(|place| [first, second].contains(place)).for_each(|place| *place = first + second - *place);
        }
        let in_state = pair.places(&chain.state);
        let MassMatrix { dense, diagonal, .. } = &mut self.mass_matrix;
        swap(dense.iter_mut().chain(diagonal.iter_mut().map(|(place, _)| place)), in_state);
        let saturated = chain.mask.places(&chain.state.shape);
        let Curvature { dense, inactive, .. } = &mut self.curvature;
        swap(dense.iter_mut().chain(inactive), in_state.map(|place| saturated[place]));
    }

    /// Adds the curvature at the chain's state to the mass matrix, in which earlier states keep the share `retention` of their weight.
    pub fn update(&mut self, target: Target, x: &Points, chain: &Chain, gradient: &[f64], retention: f64) {
        if retention < 1.0 {
            self.curvature.discount(target, retention, chain);
        }
        self.curvature.add(target, x, chain, gradient);
        self.refit(target, chain);
    }

    /// Notes a trajectory's gradients for the next update. One that diverges counts up to its first long gradient.
    pub fn note_gradients(&mut self, target: Target, chain: &Chain, mut gradients: Vec<Vec<f64>>) {
        let size = self.mass_matrix.size();
        let limit = target.tuning.adapt.max_gradient_ratio * (size as f64).sqrt();
        let length = |gradient: &Vec<f64>| {
            let mut whitened = vec![0.0; size];
            self.mass_matrix.kick(&mut whitened, 1.0, gradient);
            dot(&whitened, &whitened).sqrt()
        };
        if let Some((index, length)) = gradients.iter().map(length).enumerate().find(|(_, length)| *length > limit) {
            gradients.truncate(index + 1);
            gradients[index].iter_mut().for_each(|value| *value *= limit / length);
        }
        self.curvature.add_gradients(chain, &gradients);
    }

    /// A Robbins–Monro update of the log step size.
    pub fn adapt_step(&mut self, options: &AdaptOptions, outcome: &Outcome, gain: f64) {
        let place = (self.log_step - options.short_step.ln()) / (options.long_step / options.short_step).ln();
        let goal = options.short_acceptance + place.clamp(0.0, 1.0) * (options.acceptance - options.short_acceptance);
        self.log_step += gain * ((-outcome.energy_error).exp().min(1.0) - goal);
        self.log_step = self.log_step.clamp(options.min_step.ln(), options.max_step.ln());
    }
}
