//! Maps between the user's units and the model's.

use serde::{Deserialize, Serialize};

use super::{Points, Rows, Table};

/// The response's range maps onto ± this, which leaves f room below the clip at ±1.
const RESPONSE_REACH: f64 = 0.8;

/// A column's name, and its map: user value = centre + unit · model value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub centre: f64,
    /// Zero for a constant input, which is then ignored at prediction too.
    pub unit: f64,
}

impl Column {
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
        let column = |name: &String| Column { name: name.clone(), centre: 0.0, unit: 1.0 };
        Self { inputs: table.inputs.iter().map(column).collect(), response: column(&table.target) }
    }

    /// Maps each input's range onto [-1, 1], and the response's into the inside of it.
    pub fn from_ranges(table: &Table) -> Self {
        let mut ranges = vec![(f64::INFINITY, f64::NEG_INFINITY); table.inputs.len() + 1];
        for row in 0..table.rows() {
            for ((low, high), &value) in ranges.iter_mut().zip(table.row(row)) {
                (*low, *high) = (low.min(value), high.max(value));
            }
        }
        let mut scaling = Self::identity(table);
        for (column, (low, high)) in scaling.inputs.iter_mut().chain([&mut scaling.response]).zip(ranges) {
            // Halving first keeps the widest ranges finite.
            (column.centre, column.unit) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
        }
        scaling.response.unit /= RESPONSE_REACH;
        scaling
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
