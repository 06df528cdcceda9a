//! The passes over the rows, for a batch of chains. The CPU and the GPU offer the same ones.
//!
//! [`Device::misfit`], [`Device::values`] and [`Device::grams`] are precise. The others only shape proposals, so they run
//! in float32 unless the noise is faint or the rows are many.
//! A chain's result depends on its network and the rows alone: not on the batch, nor on the number of threads.
//!
//! Gram matrices hold the deficit k − 1 in place of k. A smooth node has every k near 1, and large weights that
//! cancel; float32 would round away the very differences that make its function.

mod compare;
pub mod cpu;
mod exponential;
mod fallback;
pub mod gpu;
pub mod meter;
mod network;
pub mod operations;
pub mod race;
mod routed;
pub mod synthetic;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use faer::Mat;

use exponential::{DOUBLE_POLYNOMIAL, KERNEL_SLOPE, SINGLE_POLYNOMIAL};
pub use fallback::Fallback;
pub use network::{Discount, Layer, Network, Node, Nystrom, Precision, Shortcuts};
pub use routed::Routed;

use crate::data::{Points, Rows};
use crate::error::Result;

/// Asks for k_A(points, Z), where the knots Z are the first points.
#[derive(Clone, Copy)]
pub struct GramRequest<'a> {
    pub points: &'a Points,
    pub knots: usize,
    pub bandwidths: &'a [f64],
}

/// A chain's sums over the rows, with Φ = k(H, Z) L⁻ᵀ the last node's features.
#[derive(Clone, Debug)]
pub struct Sums {
    /// ΦᵀΦ; the lower triangle is filled.
    pub cross: Mat<f64>,
    /// Φᵀy
    pub response: Vec<f64>,
}

/// What starts the collapsed backward pass. The adjoint of k(H, Z) is (y − Φμ) wᵀ − Φ Gᵀ.
#[derive(Clone, Debug)]
pub struct Cotangent {
    /// μ
    pub mean: Vec<f64>,
    /// w
    pub weights: Vec<f64>,
    /// G
    pub spread: Mat<f64>,
}

/// Turns the sums of the chains at some places of the batch into their cotangents, or gives some of those chains up.
pub type CotangentFn<'a> = dyn Fn(&[usize], &[Sums]) -> Vec<Option<Cotangent>> + Sync + 'a;

/// What a backward pass sums over the rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Adjoint {
    /// Derivatives in the knots' positions (not in the first layer), the log bandwidths and the weights.
    pub layers: Vec<Layer>,
    /// The sum of squared residuals, or the deviance.
    pub squares: f64,
    /// With the deviance: the derivative in the likelihood's parameter.
    pub parameter: f64,
}

impl Adjoint {
    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        self.layers.iter_mut().zip(&other.layers).for_each(|(layer, other)| layer.add_scaled(factor, other));
        self.squares += factor * other.squares;
        self.parameter += factor * other.parameter;
    }
}

/// Sums of squared residuals. For observed responses both are the deviance: −2 times the terms of the log likelihood that
/// depend on f, with the clip.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Misfit {
    pub clipped: f64,
    /// The sum without Ψ on the last node.
    pub unclipped: f64,
}

/// Holds the training rows. Each pass covers the first `rows` of them, and each of its sums has the rows' weights.
pub trait Device: Sync {
    /// How many of so many chains should share their batches. Groups run free of each other.
    fn group_size(&self, chains: usize) -> usize {
        chains
    }

    /// Why the passes have moved to another device, which rounds differently. They move at most once.
    fn failure(&self) -> Option<&str> {
        None
    }

    /// Gram matrices to be factored. They need no rows.
    fn grams(&self, orders: &[GramRequest]) -> Result<Vec<cpu::Gram>>;

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>>;

    /// The sums, then the backward pass from the cotangent that they give.
    fn collapsed_backward(
        &self,
        rows: usize,
        networks: &[&Network],
        cotangents_of: &CotangentFn,
    ) -> Result<Vec<Option<Adjoint>>>;

    /// The derivatives of −½ Σ (yᵢ − f(xᵢ))², or of −½ the deviance, with every clip.
    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>>;

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>>;

    /// The last node's value at each row, before its clip.
    fn values(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Vec<f64>>>;
}

/// Puts the rows on the `card`. The CPU stands in if there is none, and from the moment that the card fails.
pub fn load(card: Option<&gpu::Card>, data: &Arc<Rows>) -> Box<dyn Device> {
    match card.and_then(|card| card.device(data).ok()) {
        Some(gpu) => Box::new(Fallback::new(gpu, Routed::cpu(data))),
        None => Box::new(Routed::cpu(data)),
    }
}

/// Both devices evaluate the kernel as 2^(−Σ δⱼ²), with δⱼ the difference along input j times this scale.
fn kernel_scale(bandwidth: f64) -> f64 {
    // Any larger bandwidth gives the same kernel on data within [-1, 1], and could overflow float32.
    const MAX_BANDWIDTH: f64 = 1e18;
    bandwidth.min(MAX_BANDWIDTH) * std::f64::consts::LOG2_E.sqrt()
}
