//! Maps between the user's units and the model's.

use std::ops::Range;

use super::{Points, Rows, Table, Variable, spans};

/// Unless asked otherwise, the response's range maps onto ± this at most, which leaves f room below the clip at ±1.
pub const RESPONSE_REACH: f64 = 0.8;

/// A column's name, and its map: user value = centre + unit · model value.
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnMap {
    pub name: String,
    pub centre: f64,
    /// Zero for a constant input, which is then ignored at prediction too.
    pub unit: f64,
    /// The least and the greatest training value, in the user's units.
    pub range: Option<[f64; 2]>,
}

impl ColumnMap {
    pub fn is_constant(&self) -> bool {
        self.range.is_some_and(|[low, high]| low == high)
    }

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

#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    /// One for each of the model's inputs.
    pub inputs: Vec<ColumnMap>,
    pub response: ColumnMap,
    /// The columns that those come from.
    pub variables: Vec<Variable>,
    /// All the columns of the training file, if there was one.
    pub header: Vec<String>,
}

impl Scaling {
    /// Takes the numbers as they are.
    pub fn identity(table: &Table) -> Self {
        let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; table.inputs.len() + 1];
        for row in 0..table.rows() {
            for ([low, high], &value) in ranges.iter_mut().zip(table.row(row)) {
                *low = low.min(value);
                *high = high.max(value);
            }
        }
        let column =
            |(name, &range): (&String, _)| ColumnMap { name: name.clone(), centre: 0.0, unit: 1.0, range: Some(range) };
        let response = column((&table.target, &ranges[table.inputs.len()]));
        Self {
            inputs: table.inputs.iter().zip(&ranges).map(column).collect(),
            response,
            variables: table.variables.clone(),
            header: table.header.clone(),
        }
    }

    /// Maps each input's range onto [-1, 1], and the response's onto ± `reach`.
    pub fn onto(mut self, reach: f64) -> Self {
        for column in self.inputs.iter_mut().chain([&mut self.response]) {
            if let Some([low, high]) = column.range {
                // Halving first keeps the widest ranges finite.
                column.centre = low / 2.0 + high / 2.0;
                column.unit = high / 2.0 - low / 2.0;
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

    /// The variables' new values, listed row after row, as the model's inputs.
    pub fn points(&self, x: &[f64]) -> Points {
        // Far enough for every kernel to vanish, near enough for squares to stay finite.
        const FARTHEST: f64 = 1e100;
        let expanded =
            x.iter().zip(self.variables.iter().cycle()).flat_map(|(&value, variable)| variable.expand(value));
        let scaled = expanded
            .zip(self.inputs.iter().cycle())
            .map(|(value, column)| column.to_model(value).clamp(-FARTHEST, FARTHEST));
        Points::from_rows(&scaled.collect::<Vec<_>>(), self.inputs.len())
    }

    /// The reverse of `points`, for one row. A category takes its nearest level.
    pub fn user_row(&self, row: &[f64]) -> Vec<f64> {
        let value = |(variable, span): (&Variable, Range<usize>)| {
            let value = |j: usize| self.inputs[j].to_user(row[j]);
            match span.len() {
                1 if variable.is_numeric() => value(span.start),
                1 => value(span.start).round(),
                _ => span.clone().max_by(|&a, &b| value(a).total_cmp(&value(b))).map_or(0, |j| j - span.start) as f64,
            }
        };
        self.variables.iter().zip(spans(&self.variables)).map(value).collect()
    }

    /// For each row of the variables' values, the first that lies far outside its training range.
    pub fn far_inputs(&self, x: &[f64]) -> Vec<Option<usize>> {
        let spans = spans(&self.variables);
        let far = |row: &[f64]| {
            spans.iter().zip(row).position(|(span, &value)| span.len() == 1 && self.inputs[span.start].is_far(value))
        };
        x.chunks(spans.len()).map(far).collect()
    }
}
