//! Joint draws of r around its mean, by Matheron's rule: a draw from the prior, less its own kriging prediction.
//!
//! The prior draw is made of random Fourier features. Its randomness is seeded by the draw and by the training rows, never
//! by the new ones, so those can be streamed.

use rand::RngExt;

use super::process::Block;
use crate::linalg::dot;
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
        let mut sums = vec![0.0; count];
        let mut squares = vec![0.0; count];
        for _ in 0..WAVES {
            // A Matérn kernel's spectrum is a Student-t law, with twice its smoothness as the degrees of freedom.
            let pick = rng.random::<f64>() * covariance.at(0.0);
            let kernel = (1..3).filter(|&kernels| covariance.variances[..kernels].iter().sum::<f64>() < pick).count();
            let radius = (0..=2 * kernel).map(|_| normal(rng).powi(2)).sum::<f64>().sqrt();
            let frequency: Vec<f64> = covariance.scales.iter().map(|scale| scale * normal(rng) / radius).collect();
            let phase = |&row: &usize| dot(&frequency, self.process.coordinates.row(row));
            let phases: Vec<f64> = self.indices.iter().map(phase).collect();
            for feature in [f64::cos, f64::sin] {
                let explained = self.means(&phases.iter().copied().map(feature).collect::<Vec<_>>());
                let amplitude = normal(rng);
                for point in 0..count {
                    let unexplained = feature(dot(&frequency, self.coordinates.row(point))) - explained[point];
                    sums[point] += amplitude * unexplained;
                    squares[point] += unexplained * unexplained;
                }
            }
        }
        let seed = rng.random();
        let noise = |(place, &row): (usize, &usize)| {
            (covariance.nugget / self.rows.weight(place)).sqrt() * normal(&mut stream(seed, Purpose::Local, row))
        };
        let of_noise = self.means(&self.indices.iter().enumerate().map(noise).collect::<Vec<_>>());
        let deviation = |point: usize| {
            let variance = (self.variance(point) - self.krigings[point].neighbours_noise()).max(0.0);
            of_noise[point] + sums[point] * (variance / squares[point].max(f64::MIN_POSITIVE)).sqrt()
        };
        (0..count).map(deviation).collect()
    }
}
