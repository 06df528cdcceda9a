//! The mass matrix of the Hamiltonian move.

use crate::linalg::{Cholesky, times};

/// M = C Cᵀ: dense on some of a state's values, diagonal on others. Values in neither set do not move.
///
/// Momenta are kept whitened, so they are standard normal and the kinetic energy is half their squared length.
#[derive(Clone, Debug)]
pub struct MassMatrix {
    /// The places in a state that the dense part covers.
    pub dense: Vec<usize>,
    /// C of the dense part.
    pub factor: Cholesky,
    /// The places of the diagonal part, with the square roots of their masses.
    pub diagonal: Vec<(usize, f64)>,
}

impl MassMatrix {
    /// The number of values that move.
    pub fn size(&self) -> usize {
        self.dense.len() + self.diagonal.len()
    }

    /// The values that move, in the momenta's order.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.dense.iter().copied().chain(self.diagonal.iter().map(|&(index, _)| index))
    }

    /// The entry of M's diagonal for a place in the state; 0 if that value does not move.
    pub fn mass(&self, place: usize) -> f64 {
        match self.dense.iter().position(|&index| index == place) {
            Some(row) => (0..=row).map(|column| self.factor.lower()[(row, column)].powi(2)).sum(),
            None => self.diagonal.iter().find(|&&(index, _)| index == place).map_or(0.0, |(_, root)| root * root),
        }
    }

    /// ½ log |M|
    pub fn half_log_determinant(&self) -> f64 {
        self.factor.half_log_determinant() + self.diagonal.iter().map(|(_, root)| root.ln()).sum::<f64>()
    }

    /// Cᵀ gaps and M gaps, in the momenta's order.
    pub fn scores(&self, gaps: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let dense: Vec<f64> = self.dense.iter().map(|&index| gaps[index]).collect();
        let mut scores = times(self.factor.lower().transpose(), &dense);
        let mut slopes = times(self.factor.lower(), &scores);
        scores.extend(self.diagonal.iter().map(|&(index, root)| root * gaps[index]));
        slopes.extend(self.diagonal.iter().map(|&(index, root)| root * root * gaps[index]));
        (scores, slopes)
    }

    /// momentum += step · C⁻¹ gradient
    pub fn kick(&self, momentum: &mut [f64], step: f64, gradient: &[f64]) {
        let dense = self.factor.solve_lower(&self.dense.iter().map(|&index| gradient[index]).collect::<Vec<_>>());
        let diagonal = self.diagonal.iter().map(|&(index, root)| gradient[index] / root);
        for (momentum, change) in momentum.iter_mut().zip(dense.into_iter().chain(diagonal)) {
            *momentum += step * change;
        }
    }

    /// values += step · C⁻ᵀ momentum
    pub fn drift(&self, values: &mut [f64], step: f64, momentum: &[f64]) {
        let (dense, diagonal) = momentum.split_at(self.dense.len());
        for (&index, velocity) in self.dense.iter().zip(self.factor.solve_upper(dense)) {
            values[index] += step * velocity;
        }
        for (&(index, root), momentum) in self.diagonal.iter().zip(diagonal) {
            values[index] += step * momentum / root;
        }
    }
}
