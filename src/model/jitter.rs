//! What is added to the diagonal of a knots × knots Gram matrix. It is part of the model, the same on every device.

use crate::linalg::dot;

/// floor + full · s/(1 + s), with s = Σ Aⱼ².
///
/// A smooth node varies by only about √s, and the next layer may magnify that at will. A fixed jitter would blur such
/// a node; this one stays the same small share of its variance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jitter {
    /// What a rough node gets.
    pub full: f64,
    /// Keeps the Cholesky factorisation clear of float64's rounding.
    pub floor: f64,
}

impl Jitter {
    pub const USUAL: Self = Self { full: 1e-6, floor: 1e-10 };

    /// The usual jitter, or on many rows the least under which float32 gradients are good; but no more than a small share of the
    /// noise variance. More than 2e-5 gains nothing: the posterior makes up for it with steeper later layers, which
    /// magnify the rounding again. Less than 1e-8 would magnify that of paired floats too much.
    ///
    /// Where float32 is out of reach anyway it is not raised: so many rows show the features that it would blur.
    pub fn for_rows(rows: usize, noise_sd: f64) -> Self {
        const MAX_AMPLIFICATION: f64 = 2e11;
        const HOPELESS_AMPLIFICATION: f64 = 1e12;
        const MANY_ROWS: usize = 2000;
        const MAX_NOISE_SHARE: f64 = 0.03;
        let choices = [1e-8, 1e-7, 1e-6, 2e-6, 5e-6, 1e-5, 2e-5].map(|full| Self { full, ..Self::USUAL });
        let harmless =
            &choices[..choices.partition_point(|jitter| jitter.full <= MAX_NOISE_SHARE * noise_sd.powi(2)).max(1)];
        let good = |jitter: &&Self| {
            jitter.full >= Self::USUAL.full
                && (rows < MANY_ROWS || jitter.amplification(rows, noise_sd) <= MAX_AMPLIFICATION)
        };
        let largest = harmless[harmless.len() - 1];
        if largest.full > Self::USUAL.full && largest.amplification(rows, noise_sd) > HOPELESS_AMPLIFICATION {
            return Self::USUAL;
        }
        *harmless.iter().find(good).unwrap_or(&largest)
    }

    /// The variance of float32's error in a gradient grows as this: each row's rounding is magnified by up to 1/√jitter,
    /// and weighed by its residual over σ².
    pub fn amplification(self, rows: usize, noise_sd: f64) -> f64 {
        rows as f64 / (noise_sd.powi(2) * self.full)
    }

    pub fn at(self, bandwidths: &[f64]) -> f64 {
        self.floor + self.full / (1.0 + 1.0 / dot(bandwidths, bandwidths))
    }

    /// The derivatives of the jitter in the log bandwidths.
    pub fn slopes(self, bandwidths: &[f64]) -> Vec<f64> {
        let spread = 1.0 + dot(bandwidths, bandwidths);
        bandwidths.iter().map(|bandwidth| 2.0 * self.full * (bandwidth / spread).powi(2)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_with_the_rows_while_that_saves_float32_and_stays_small_beside_the_noise() {
        let sizes =
            [(500, 0.1), (10_000, 0.08), (50_000, 0.07), (1_000_000, 0.07), (1_000_000, 1e-4), (1_000_000, 0.5)];
        assert_eq!(sizes.map(|(rows, sd)| Jitter::for_rows(rows, sd).full), [1e-6, 1e-5, 2e-5, 1e-6, 1e-8, 2e-5]);
    }
}
