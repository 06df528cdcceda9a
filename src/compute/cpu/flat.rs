//! A node whose bandwidths are all so small that 2^(−t) is 1 − t ln 2. Its sum over the knots is then a quadratic in
//! the row, which costs as much as a single knot.

use std::f64::consts::LN_2;

use super::kernel::{Kernel, narrowed};
use super::real::Real;
use super::simd;
use crate::compute::{KERNEL_SLOPE, Node};
use crate::data::Line;
use crate::linalg::{add_scaled, dot};

pub struct Flat<T> {
    /// The knots along the kernel's scaled inputs. The weights are large and cancel, so this stays in float64.
    centres: Vec<Vec<f64>>,
    /// Σ u; and Σ u z and Σ u z² along each input.
    total: f64,
    first: Vec<f64>,
    second: Vec<f64>,
    offset: T,
    slopes: Vec<T>,
}

/// Sums over the rows of the node's adjoint: alone, and times each scaled input and its square.
#[derive(Default)]
pub struct Powers {
    total: f64,
    by_input: Vec<[f64; 2]>,
}

impl Powers {
    pub fn add<T: Real>(&mut self, scaled: &[Line<T>], pull: &Line<T>) {
        self.total += pull.0.iter().map(|pull| pull.to_f64()).sum::<f64>();
        self.by_input.resize(scaled.len(), [0.0; 2]);
        simd::powers(scaled, pull, &mut self.by_input);
    }
}

impl<T: Real> Flat<T> {
    pub fn new(kernel: &Kernel<T>, centres: &[f64], weights: &[f64]) -> Self {
        let along = |input: &simd::Input<T>| {
            let centres = centres[input.index..].iter().step_by(centres.len() / weights.len());
            centres.map(|z| (z - input.middle.to_f64()) * input.scale.to_f64()).collect::<Vec<_>>()
        };
        let (centres, total): (Vec<_>, f64) = (kernel.inputs.iter().map(along).collect(), weights.iter().sum());
        let first: Vec<f64> = centres.iter().map(|z| dot(z, weights)).collect();
        let second: Vec<f64> = centres.iter().map(|z| z.iter().zip(weights).map(|(z, u)| u * z * z).sum()).collect();
        let offset = T::of(total - LN_2 * second.iter().sum::<f64>());
        let slopes = narrowed(&first.iter().map(|first| 2.0 * LN_2 * first).collect::<Vec<_>>());
        Self { centres, total, first, second, offset, slopes }
    }

    pub fn values(&self, scaled: &[Line<T>], out: &mut Line<T>) {
        simd::quadratic(scaled, self.offset, &self.slopes, T::of(-LN_2 * self.total), out);
    }

    /// Adds the derivatives in the log bandwidths and the weights.
    pub fn pull(&self, kernel: &Kernel<T>, powers: Powers, into: &mut Node) {
        let common = powers.total - LN_2 * powers.by_input.iter().map(|[_, square]| square).sum::<f64>();
        into.weights.iter_mut().for_each(|weight| *weight += common);
        for (j, (input, [linear, square])) in kernel.inputs.iter().zip(powers.by_input).enumerate() {
            let moment = self.total * square - 2.0 * self.first[j] * linear + self.second[j] * powers.total;
            into.bandwidths[input.index] += KERNEL_SLOPE * moment;
            let terms: Vec<f64> = self.centres[j].iter().map(|z| z * (z * powers.total - 2.0 * linear)).collect();
            add_scaled(&mut into.weights, -LN_2, &terms);
        }
    }
}
