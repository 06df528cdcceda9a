//! The prior of a depth or a width.

use std::fmt;
use std::ops::RangeInclusive;

use rand::{Rng, RngExt};

/// P(k) ∝ 2⁻ᵏ from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub low: usize,
    pub high: usize,
}

impl Span {
    /// log P(k + 1)/P(k)
    pub const LOG_ODDS: f64 = -std::f64::consts::LN_2;

    pub fn values(self) -> RangeInclusive<usize> {
        self.low..=self.high
    }

    pub fn log_probability(self, value: usize) -> f64 {
        let log_odds = |value: usize| (value - self.low) as f64 * Self::LOG_ODDS;
        log_odds(value) - self.values().map(|value| log_odds(value).exp()).sum::<f64>().ln()
    }

    pub fn draw(self, rng: &mut impl Rng) -> usize {
        // A geometric count, wrapped round the span, keeps its odds.
        let count = (0..).take_while(|_| rng.random::<bool>()).count();
        self.low + count % (self.high - self.low + 1)
    }
}

/// As a flag spells it.
impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { low, high } = self;
        if low == high { write!(formatter, "{low}") } else { write!(formatter, "{low}..{high}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_is_half_as_likely_as_the_one_before() {
        let (rng, mut counts) = (&mut crate::testing::rng(0), [0.0f64; 5]);
        (0..70_000).for_each(|_| counts[Span { low: 2, high: 4 }.draw(rng)] += 1.0);
        for (count, expected) in counts.into_iter().zip([0.0, 0.0, 40_000.0, 20_000.0, 10_000.0f64]) {
            assert!((count - expected).abs() <= 4.0 * expected.sqrt(), "{counts:?}");
        }
    }
}
