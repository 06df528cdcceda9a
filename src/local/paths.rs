//! Joint draws of r around its mean, by Matheron's rule: a draw from the prior, less its own kriging prediction.
//!
//! The prior draw is made of random Fourier features. Its randomness is seeded by the draw and by the training rows, never
//! by the new ones, so those can be streamed.

use std::f64::consts::TAU;

use rand::RngExt;

use super::process::Block;
use crate::compute::cpu::waves;
use crate::linalg::{add_scaled, dot};
use crate::model::normal;
use crate::random::{Purpose, Stream, stream};

/// The random frequencies of one draw.
const WAVES: usize = 32;

impl Block<'_> {
    /// One draw at each point, before the local scale. Each is Gaussian with the kriging variance; their correlations are
    /// those of the features.
    pub fn deviations(&self, rng: &mut Stream) -> Vec<f64> {
        let covariance = &self.process.component.parameters.covariance;
        let count = self.krigings.len();
        if self.process.component.is_noise_only() {
            return vec![0.0; count];
        }
        // In turns, axis after axis.
        let mut frequencies = vec![[0.0; WAVES]; covariance.scales.len()];
        for wave in 0..WAVES {
            // A Matérn kernel's spectrum is a Student-t law, with twice its smoothness as the degrees of freedom.
            let pick = rng.random::<f64>() * covariance.at(0.0);
            let kernel = (1..3).filter(|&kernels| covariance.variances[..kernels].iter().sum::<f64>() < pick).count();
            let radius = (0..=2 * kernel).map(|_| normal(rng).powi(2)).sum::<f64>().sqrt();
            for (along, scale) in frequencies.iter_mut().zip(&covariance.scales) {
                along[wave] = scale * normal(rng) / (TAU * radius);
            }
        }
        let amplitudes: Vec<f64> = (0..2 * WAVES).map(|_| normal(rng)).collect();
        let features = |point: &[f64]| {
            let (mut turns, mut features) = ([0.0; WAVES], [0.0; 2 * WAVES]);
            point.iter().zip(&frequencies).for_each(|(&value, along)| add_scaled(&mut turns, value, along));
            let (cosines, sines) = features.split_at_mut(WAVES);
            waves(&turns, cosines, sines);
            features
        };
        let known: Vec<_> = self.indices.iter().map(|&row| features(self.process.coordinates.row(row))).collect();
        let seed = rng.random();
        let noise = |&row: &usize| {
            (covariance.nugget / self.process.rows.weight(row)).sqrt() * normal(&mut stream(seed, Purpose::Local, row))
        };
        let of_noise = self.means(&self.indices.iter().map(noise).collect::<Vec<_>>());
        let deviation = |point: usize| {
            let mut unexplained = features(self.coordinates.row(point));
            self.weights(point).for_each(|(row, weight)| add_scaled(&mut unexplained, -weight, &known[row]));
            let variance = (self.variance(point) - self.krigings[point].neighbours_noise()).max(0.0);
            let squares = dot(&unexplained, &unexplained).max(f64::MIN_POSITIVE);
            of_noise[point] + dot(&amplitudes, &unexplained) * (variance / squares).sqrt()
        };
        (0..count).map(deviation).collect()
    }
}
