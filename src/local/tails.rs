//! The errors' cdf from a table, by cubic Hermite interpolation. A row's interval takes hundreds of its values.

use std::sync::LazyLock;

use super::Spread;

/// The table's steps, which are even in |z| / (1 + |z|) for the standard score z.
const STEPS: f64 = 1024.0;
/// Smaller probabilities are worked out exactly.
const LEAST: f64 = 1e-7;

pub static GAUSSIAN: LazyLock<Tails> = LazyLock::new(|| Tails::new(Spread::GAUSSIAN));

pub struct Tails {
    pub spread: Spread,
    /// For each step, the coefficients of the probability of a larger score.
    cubics: Vec<[f64; 4]>,
}

fn score_at(place: f64) -> f64 {
    place / (STEPS - place)
}

impl Tails {
    pub fn new(spread: Spread) -> Self {
        let node = |step: usize| {
            let score = score_at(step as f64);
            [spread.cdf(-score), -(-spread.loss(score, 1.0).value).exp() * (1.0 + score).powi(2) / STEPS]
        };
        let nodes: Vec<[f64; 2]> = (0..STEPS as usize).map(node).take_while(|&[tail, _]| tail > LEAST).collect();
        let cubic = |ends: &[[f64; 2]]| {
            let ([value, slope], [next, next_slope]) = (ends[0], ends[1]);
            [value, slope, 3.0 * (next - value) - 2.0 * slope - next_slope, 2.0 * (value - next) + slope + next_slope]
        };
        Self { spread, cubics: nodes.windows(2).map(cubic).collect() }
    }

    /// The probability of an error below so many standard deviations.
    pub fn cdf(&self, score: f64) -> f64 {
        let place = STEPS - STEPS / (1.0 + score.abs());
        let Some([a, b, c, d]) = self.cubics.get(place as usize) else { return self.spread.cdf(score) };
        let part = place - (place as usize) as f64;
        let tail = a + part * (b + part * (c + part * d));
        if score < 0.0 { tail } else { 1.0 - tail }
    }

    /// The reverse of that, for a probability of up to a half.
    pub fn quantile(&self, probability: f64) -> f64 {
        let step = self.cubics.partition_point(|cubic| cubic[0] >= probability).max(1) - 1;
        if step + 1 >= self.cubics.len() {
            return self.spread.quantile(probability);
        }
        let [a, b, c, d] = self.cubics[step];
        let newton = |part: f64, _| {
            part - (a - probability + part * (b + part * (c + part * d))) / (b + part * (2.0 * c + 3.0 * part * d))
        };
        -score_at(step as f64 + (0..3).fold(0.0, newton))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_keeps_five_digits_of_a_tail_and_can_be_reversed() {
        for freedom in [None, Some(2.5), Some(4.3), Some(60.0)] {
            let spread = Spread { freedom, ..Spread::GAUSSIAN };
            let tails = Tails::new(spread);
            for score in (0..400).map(|step| (f64::from(step) / 150.0).sinh()) {
                let expected = spread.cdf(-score);
                assert!((tails.cdf(-score) / expected - 1.0).abs() < 1e-5, "{freedom:?} at {score}");
                assert!((tails.cdf(score) + expected - 1.0).abs() < 1e-9, "{freedom:?} at {score}");
                assert!((tails.quantile(expected) + score).abs() < 1e-4, "{freedom:?} at {score}");
            }
            assert_eq!([f64::NEG_INFINITY, f64::INFINITY].map(|score| tails.cdf(score)), [0.0, 1.0]);
        }
    }
}
