//! Maps between the user's units and the model's.

use serde::{Deserialize, Serialize};

use super::{Points, Rows, Table};

/// Unless asked otherwise, the response's range maps onto ± this at most, which leaves f room below the clip at ±1.
pub const RESPONSE_REACH: f64 = 0.8;

/// A column's name, and its map: user value = centre + unit · model value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub centre: f64,
    /// Zero for a constant input, which is then ignored at prediction too.
    pub unit: f64,
    /// The least and the greatest training value, in the user's units.
    #[serde(default)]
    pub range: Option<[f64; 2]>,
}

impl Column {
    /// Whether a value lies beyond the training range by more than a fifth of its length.
    pub fn is_far(&self, value: f64) -> bool {
        let [low, high] = self.range.unwrap_or([-1.0, 1.0].map(|end| self.to_user(end)));
        let margin = high / 5.0 - low / 5.0;
        value < low - margin || value > high + margin
    }

    pub fn to_model(&self, value: f64) -> f64 {
        if self.unit == 0.0 { 0.0 } else { (value - self.centre) / self.unit }
    }

    pub fn to_user(&self, value: f64) -> f64 {
        self.centre + self.unit * value
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaling {
    pub inputs: Vec<Column>,
    pub response: Column,
}

impl Scaling {
    /// Takes the numbers as they are.
    pub fn identity(table: &Table) -> Self {
        let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; table.inputs.len() + 1];
        for row in 0..table.rows() {
            for ([low, high], &value) in ranges.iter_mut().zip(table.row(row)) {
                (*low, *high) = (low.min(value), high.max(value));
            }
        }
        let column =
            |(name, &range): (&String, _)| Column { name: name.clone(), centre: 0.0, unit: 1.0, range: Some(range) };
        let response = column((&table.target, &ranges[table.inputs.len()]));
        Self { inputs: table.inputs.iter().zip(&ranges).map(column).collect(), response }
    }

    /// Maps each input's range onto [-1, 1], and the response's onto ± `reach`.
    pub fn onto(mut self, reach: f64) -> Self {
        for column in self.inputs.iter_mut().chain([&mut self.response]) {
            if let Some([low, high]) = column.range {
                // Halving first keeps the widest ranges finite.
                (column.centre, column.unit) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
            }
        }
        self.response.unit /= reach;
        self
    }

    /// The table's rows on the model's scale, in the given order.
    pub fn rows(&self, table: &Table, order: &[usize]) -> Rows {
        let d = self.inputs.len();
        Rows {
            x: Points::from_fn(order.len(), d, |i, j| self.inputs[j].to_model(table.row(order[i])[j])),
            y: order.iter().map(|&row| self.response.to_model(table.row(row)[d])).collect(),
        }
    }

    /// New inputs, listed row after row, on the model's scale.
    pub fn points(&self, x: &[f64]) -> Points {
        // Far enough for every kernel to vanish, near enough for squares to stay finite.
        const FARTHEST: f64 = 1e100;
        let d = self.inputs.len();
        Points::from_fn(x.len() / d, d, |i, j| self.inputs[j].to_model(x[i * d + j]).clamp(-FARTHEST, FARTHEST))
    }
}
