//! The map of one column between the user's units and the model's.

use std::f64::consts::{LN_2, TAU};

/// A value is far from a range if it lies beyond it by more than this share of its length.
const MARGIN: f64 = 0.2;
/// A value lies between an input's only two if it is further than this share of their distance from both.
const BETWEEN: f64 = 0.05;

/// A range with its margins.
pub fn widened([low, high]: [f64; 2]) -> [f64; 2] {
    let margin = MARGIN * high - MARGIN * low;
    [low - margin, high + margin]
}

/// What is done to a value before it is centred and scaled.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Transform {
    #[default]
    Identity,
    /// asinh((x − origin) / width): linear within about `width` of the origin, and logarithmic beyond.
    Asinh { origin: f64, width: f64 },
    /// sin(2πx / period)
    Sine { period: f64 },
    /// cos(2πx / period)
    Cosine { period: f64 },
    /// log x, of a response or of its mean.
    Log,
    /// log(x / (1 − x)), of a probability.
    Logit,
}

impl Transform {
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Asinh { origin, width } => match (value - origin) / width {
                ratio if ratio.abs() > 1e150 => {
                    ((value / 2.0 - origin / 2.0).abs().ln() + 2.0 * LN_2 - width.ln()).copysign(ratio)
                }
                ratio => ratio.asinh(),
            },
            Self::Sine { period } => (TAU * (value % period) / period).sin(),
            Self::Cosine { period } => (TAU * (value % period) / period).cos(),
            Self::Log => value.ln(),
            Self::Logit => (value / (1.0 - value)).ln(),
        }
    }

    fn slope(self, value: f64) -> f64 {
        match self {
            Self::Identity => 1.0,
            Self::Asinh { origin, width } => 1.0 / width.hypot(value - origin),
            Self::Sine { period } => TAU / period * Self::Cosine { period }.apply(value),
            Self::Cosine { period } => -TAU / period * Self::Sine { period }.apply(value),
            Self::Log => 1.0 / value,
            Self::Logit => 1.0 / (value * (1.0 - value)),
        }
    }
}

/// A column's name, and its map: the transformed value is centre + unit · model value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnMap {
    pub name: String,
    pub transform: Transform,
    pub centre: f64,
    /// Zero for a constant input, which is then ignored at prediction too.
    pub unit: f64,
    /// The least and the greatest training value, in the user's units.
    pub range: Option<[f64; 2]>,
    /// The same without the outliers, if the column has any. That range then maps onto [-1, 1], and a model value u beyond it
    /// becomes ±(1 + ln |u|), so that it neither squeezes the other rows nor costs them precision.
    pub bulk: Option<[f64; 2]>,
    /// Whether the training rows have only the two ends of the range.
    pub two_valued: bool,
    /// If the input is ranked: some model values from −1 to 1, each with the value that replaces it. Straight lines join them.
    pub ranks: Vec<[f64; 2]>,
}

impl ColumnMap {
    /// Takes the numbers as they are.
    pub fn identity(name: &str, range: [f64; 2]) -> Self {
        Self { name: name.to_owned(), unit: 1.0, range: Some(range), ..Self::default() }
    }

    /// Spreads some training `values` about evenly over [-1, 1].
    pub fn rank(&mut self, values: &[f64]) {
        const PIECES: usize = 16;
        let inner = values.iter().map(|&value| self.scaled(value)).filter(|scaled| scaled.abs() < 1.0 + 1e-9);
        let mut sorted: Vec<f64> = inner.map(|scaled| scaled.clamp(-1.0, 1.0)).chain([-1.0, 1.0]).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let rank = |at: f64| (sorted.partition_point(|&x| x < at) + sorted.partition_point(|&x| x <= at)) as f64;
        let mut knots: Vec<f64> = (0..=PIECES).map(|piece| sorted[piece * (sorted.len() - 1) / PIECES]).collect();
        knots.dedup_by(|a, b| *a - *b < 1e-9);
        let [low, high] = [knots[0], knots[knots.len() - 1]].map(rank);
        self.ranks = knots.into_iter().map(|at| [at, 2.0 * (rank(at) - low) / (high - low) - 1.0]).collect();
    }

    /// A value's image under the ranks and the slope there, `from` the model values (0) or back from the ranks (1).
    fn ranked(&self, value: f64, from: usize) -> [f64; 2] {
        if self.ranks.len() < 2 || value.abs() > 1.0 {
            return [value, 1.0];
        }
        let next = self.ranks.partition_point(|knot| knot[from] <= value).clamp(1, self.ranks.len() - 1);
        let [a, b] = [self.ranks[next - 1], self.ranks[next]];
        let slope = (b[1 - from] - a[1 - from]) / (b[from] - a[from]);
        [a[1 - from] + slope * (value - a[from]), slope]
    }

    /// Maps the range, less any outliers, onto [-1, 1].
    pub fn normalise(&mut self) {
        if let Some([low, high]) = self.bulk.or(self.range).map(|ends| ends.map(|end| self.transform.apply(end))) {
            // Halving first keeps the widest ranges finite.
            self.centre = low / 2.0 + high / 2.0;
            self.unit = high / 2.0 - low / 2.0;
        }
    }

    pub fn is_constant(&self) -> bool {
        self.range.is_some_and(|[low, high]| low == high)
    }

    pub fn period(&self) -> Option<f64> {
        match self.transform {
            Transform::Sine { period } | Transform::Cosine { period } => Some(period),
            Transform::Identity | Transform::Asinh { .. } | Transform::Log | Transform::Logit => None,
        }
    }

    pub fn is_outlier(&self, value: f64) -> bool {
        self.bulk.is_some_and(|[low, high]| value < low || value > high)
    }

    /// Whether a value lies far beyond the training values, outliers aside.
    pub fn is_far(&self, value: f64) -> bool {
        let range = self.bulk.or(self.range).unwrap_or([-1.0, 1.0].map(|end| self.to_user(end)));
        let [low, high] = widened(range.map(|end| self.transform.apply(end)));
        !(low..=high).contains(&self.transform.apply(value))
    }

    /// Whether a value lies between the only two that the training rows have.
    pub fn is_between(&self, value: f64) -> bool {
        self.range.filter(|_| self.two_valued).is_some_and(|[low, high]| {
            let margin = BETWEEN * high - BETWEEN * low;
            low + margin < value && value < high - margin
        })
    }

    /// The model values past which a value is far from every training value.
    pub fn limits(&self) -> [f64; 2] {
        let may_pass_one = self.bulk.is_some() || !self.ranks.is_empty();
        let [low, high] =
            self.range.filter(|_| may_pass_one).map_or([-1.0, 1.0], |ends| ends.map(|end| self.to_model(end)));
        [low - 2.0 * MARGIN, high + 2.0 * MARGIN]
    }

    /// The model value before outliers are drawn in.
    fn scaled(&self, value: f64) -> f64 {
        // Far enough for every kernel to vanish, near enough for squares to stay finite.
        const FARTHEST: f64 = 1e100;
        if self.unit == 0.0 {
            return 0.0;
        }
        ((self.transform.apply(value) - self.centre) / self.unit).clamp(-FARTHEST, FARTHEST)
    }

    fn draws_in(&self, scaled: f64) -> bool {
        self.bulk.is_some() && scaled.abs() > 1.0
    }

    pub fn to_model(&self, value: f64) -> f64 {
        let scaled = self.scaled(value);
        if self.draws_in(scaled) { (1.0 + scaled.abs().ln()).copysign(scaled) } else { self.ranked(scaled, 0)[0] }
    }

    /// The derivative of [`Self::to_model`].
    pub fn slope(&self, value: f64) -> f64 {
        let scaled = self.scaled(value);
        let inner = if self.unit == 0.0 { 0.0 } else { self.transform.slope(value) / self.unit };
        if self.draws_in(scaled) { inner / scaled.abs() } else { inner * self.ranked(scaled, 0)[1] }
    }

    /// The logarithm of that for a response, whose unit and value may both be near the floats' limits.
    pub fn log_slope(&self, value: f64) -> f64 {
        -self.unit.ln()
            - match self.transform {
                Transform::Log => value.ln(),
                Transform::Logit => value.ln() + (-value).ln_1p(),
                _ => 0.0,
            }
    }

    /// The reverse of [`Self::to_model`], for a monotone transform.
    pub fn to_user(&self, value: f64) -> f64 {
        let scaled =
            if self.draws_in(value) { (value.abs() - 1.0).exp().copysign(value) } else { self.ranked(value, 1)[0] };
        let transformed = self.centre + self.unit * scaled;
        match self.transform {
            // sinh may overflow where its product with the width does not.
            Transform::Asinh { origin, width } if transformed.abs() > 300.0 => {
                origin + (transformed.abs() + width.ln() - LN_2).exp().copysign(transformed)
            }
            Transform::Asinh { origin, width } => origin + width * transformed.sinh(),
            Transform::Log => transformed.exp(),
            Transform::Logit => 1.0 / (1.0 + (-transformed).exp()),
            _ => transformed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slopes_are_the_maps_derivatives_and_monotone_maps_can_be_undone() {
        let transforms = [
            Transform::Identity,
            Transform::Asinh { origin: 1.0, width: 0.1 },
            Transform::Sine { period: 7.0 },
            Transform::Cosine { period: 7.0 },
        ];
        for (transform, bulk) in transforms.into_iter().flat_map(|each| [(each, None), (each, Some([2.0, 30.0]))]) {
            let mut map = ColumnMap { transform, bulk, ..ColumnMap::identity("x", [-9999.0, 30.0]) };
            if map.period().is_none() {
                map.normalise();
                if bulk.is_some() {
                    map.rank(&[2.0, 2.5, 3.0, 3.0, 3.0, 4.0, 9.0, 30.0]);
                }
            }
            for value in [-9999.0, -3.0, 1.2, 17.0, 500.0] {
                let expected = (map.to_model(value + 1e-5) - map.to_model(value - 1e-5)) / 2e-5;
                assert!((map.slope(value) / expected - 1.0).abs() < 1e-5, "{map:?} at {value}");
                assert!(map.period().is_some() || (map.to_user(map.to_model(value)) / value - 1.0).abs() < 1e-9);
            }
        }
    }
}
