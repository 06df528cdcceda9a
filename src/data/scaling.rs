//! Maps between the user's units and the model's.

use rayon::prelude::*;

use super::column_map::widened;
use super::{
    ColumnMap, Points, ResponseModel, Rows, Schema, Table, Transform, Variable, Zone, date_text, sources, spans,
};
use crate::tasks::per_task;

/// Unless asked otherwise, the response's range maps onto ± this at most, which leaves f room below the clip at ±1.
pub const RESPONSE_REACH: f64 = 0.8;

#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    /// One for each of the model's inputs.
    pub inputs: Vec<ColumnMap>,
    pub response: ColumnMap,
    pub response_model: ResponseModel,
    /// The columns that those come from.
    pub variables: Vec<Variable>,
    /// All the columns of the training file, if there was one.
    pub header: Vec<String>,
    /// How those that the model has were read. Runs of earlier versions do not say.
    pub schema: Option<Schema>,
    /// Whether a prediction holds each input within its [limits](ColumnMap::limits), and a doubtful mean likewise.
    pub holds_far_inputs: bool,
    /// Whether its doubt also grows with the distance beyond those limits.
    pub doubts_far_inputs: bool,
}

/// The range of some values, and whether any lies inside it.
#[derive(Clone, Copy)]
struct Extent {
    range: [f64; 2],
    has_inner: bool,
}

impl Extent {
    const EMPTY: Self = Self { range: [f64::INFINITY, f64::NEG_INFINITY], has_inner: false };

    fn add(&mut self, value: f64) {
        let [low, high] = self.range;
        self.has_inner |= (low < high) & (value != low) & (value != high);
        self.range = [if value < low { value } else { low }, if value > high { value } else { high }];
    }

    fn joined((mut own, other): (Self, Self)) -> Self {
        other.range.into_iter().filter(|_| other.range[0] <= other.range[1]).for_each(|end| own.add(end));
        Self { has_inner: own.has_inner | other.has_inner, ..own }
    }

    fn is_two_valued(self) -> bool {
        self.range[0] < self.range[1] && !self.has_inner
    }
}

impl Scaling {
    /// Takes the numbers of the table's `variables` as they are.
    pub fn identity(table: &Table, variables: Vec<Variable>) -> Self {
        let sources = sources(&variables);
        let values = |row: usize| {
            let row = table.row(row);
            sources.iter().map(|&(j, input)| variables[j].input(row[j], input)).chain([row[variables.len()]])
        };
        let none = || vec![Extent::EMPTY; sources.len() + 1];
        let with_row = |mut extents: Vec<Extent>, row: usize| {
            extents.iter_mut().zip(values(row)).for_each(|(extent, value)| extent.add(value));
            extents
        };
        let joined = |extents: Vec<Extent>, others| extents.into_iter().zip(others).map(Extent::joined).collect();
        let rows = (0..table.rows()).into_par_iter().with_min_len(per_task(sources.len()));
        let extents = rows.fold(none, with_row).reduce(none, joined);
        let column = |(j, &(variable, _)): (usize, &(usize, usize))| ColumnMap {
            two_valued: extents[j].is_two_valued() && !variables[variable].identifier,
            ..ColumnMap::identity(
                &variables[variable].name,
                match &variables[variable] {
                    Variable { identifier: true, .. } => [0.0; 2],
                    // Intercepts come on the model's scale.
                    Variable { encoding, .. } if !encoding.is_empty() => [-1.0, 1.0],
                    _ => extents[j].range,
                },
            )
        };
        Self {
            inputs: sources.iter().enumerate().map(column).collect(),
            response: ColumnMap::identity(&table.target, extents[sources.len()].range),
            response_model: ResponseModel::default(),
            schema: table.schema_of(&variables),
            variables,
            header: table.header.clone(),
            holds_far_inputs: false,
            doubts_far_inputs: false,
        }
    }

    /// The variable along which later rows will be predicted.
    pub fn time(&self) -> Option<usize> {
        super::variable::time_among(&self.variables, self.schema.as_ref())
    }

    /// Whether it sees a category by its levels' mean responses. No fit can go on with those, which only format 2 has.
    pub fn has_target_encoding(&self) -> bool {
        !self.doubts_far_inputs && self.variables.iter().any(|variable| !variable.encoding.is_empty())
    }

    /// Whether its variables make its inputs, as those of a damaged run may not.
    pub fn is_whole(&self) -> bool {
        self.variables.iter().all(Variable::is_whole)
            && self.variables.iter().map(Variable::width).fold(0, usize::saturating_add) == self.inputs.len()
    }

    /// Maps each input's range onto [-1, 1], and the response's onto ± `reach`.
    pub fn onto(mut self, reach: f64) -> Self {
        self.inputs.iter_mut().chain([&mut self.response]).for_each(ColumnMap::normalise);
        self.response.unit /= reach;
        self
    }

    /// Gives a numeric variable two more inputs.
    pub fn add_cycle(&mut self, variable: usize, period: f64) {
        let end = spans(&self.variables)[variable].end;
        let map = ColumnMap { range: None, ..ColumnMap::identity(&self.variables[variable].name, [0.0; 2]) };
        let maps = [Transform::Sine { period }, Transform::Cosine { period }];
        self.inputs.splice(end..end, maps.map(|transform| ColumnMap { transform, ..map.clone() }));
        self.variables[variable].cycles += 1;
    }

    /// The table's rows on the model's scale, in the given order.
    pub fn rows(&self, table: &Table, order: &[usize]) -> Rows {
        let sources = sources(&self.variables);
        let input = |i: usize, j: usize| {
            let (variable, input) = sources[j];
            self.inputs[j].to_model(self.variables[variable].input(table.row(order[i])[variable], input))
        };
        Rows::new(
            Points::par_from_fn(order.len(), sources.len(), input),
            order.iter().map(|&row| self.response.to_model(table.row(row)[self.variables.len()])).collect(),
        )
    }

    /// A value of the variable of this name, as its user would write it.
    pub fn shown(&self, name: &str, value: f64) -> String {
        match self.schema.as_ref().and_then(|schema| schema.dates.get(name)) {
            Some(dates) => dates.text(value),
            None if self.variables.iter().any(|variable| variable.date && variable.name == name) => {
                date_text(value, None)
            }
            None => crate::text::shown(value),
        }
    }

    /// The zone of a variable's training rows, if they named one.
    pub fn zone(&self, name: &str) -> Option<Zone> {
        self.schema.as_ref()?.dates.get(name)?.zone
    }

    /// By variable, whether the model ignores it, as a constant or an identifier.
    pub fn ignored(&self) -> Vec<bool> {
        spans(&self.variables).into_iter().map(|span| self.inputs[span].iter().all(|map| map.unit == 0.0)).collect()
    }

    /// The variables' new values, listed row after row, as the model's inputs.
    pub fn points(&self, x: &[f64]) -> Points {
        let (d, sources) = (self.variables.len(), sources(&self.variables));
        Points::from_fn(x.len() / d, sources.len(), |i, j| {
            let (variable, input) = sources[j];
            self.inputs[j].to_model(self.variables[variable].input(x[i * d + variable], input))
        })
    }

    /// The points with their far inputs held, if this scaling does that.
    pub fn held(&self, points: &Points) -> Points {
        let limits: Vec<[f64; 2]> = self.inputs.iter().map(|map| self.limits(map)).collect();
        points.clone().map(|j, value| value.max(limits[j][0]).min(limits[j][1]))
    }

    /// The reverse of `points`, by row. A category takes its nearest level.
    pub fn user_rows(&self, points: &Points) -> Vec<Vec<f64>> {
        let mut rows = vec![Vec::with_capacity(self.variables.len()); points.count()];
        for (variable, span) in self.variables.iter().zip(spans(&self.variables)) {
            let order = variable.encoded_order();
            for (i, row) in rows.iter_mut().enumerate() {
                row.push(
                    variable.value(&order, |input| {
                        self.inputs[span.start + input].to_user(points.at(i, span.start + input))
                    }),
                );
            }
        }
        rows
    }

    /// The first of a row's values that is no category's, and is `unusual` for its column.
    pub fn first_input(&self, row: &[f64], unusual: fn(&ColumnMap, f64) -> bool) -> Option<usize> {
        let mut end = 0;
        self.variables.iter().zip(row).position(|(variable, &value)| {
            let first = end;
            end += variable.width();
            variable.levels.is_empty() && !variable.identifier && !value.is_nan() && unusual(&self.inputs[first], value)
        })
    }

    /// How fast each of the model's inputs moves with its variable, at these values of the variables. A held or missing one does not.
    pub fn velocities(&self, x: &[f64]) -> Points {
        let sources = sources(&self.variables);
        Points::from_fn(x.len() / self.variables.len(), sources.len(), |i, j| {
            let (variable, input) = sources[j];
            let value = x[i * self.variables.len() + variable];
            let map = &self.inputs[j];
            let [low, high] = self.limits(map);
            let moves = self.variables[variable].is_numeric() && !self.variables[variable].marks_gaps(input);
            if moves && (low..=high).contains(&map.to_model(value)) { map.slope(value) } else { 0.0 }
        })
    }

    /// The values of f past which it is far from every response, if this scaling holds it. A probability has no such limits.
    pub fn response_limits(&self) -> Option<[f64; 2]> {
        let range =
            self.response.range.filter(|_| self.holds_far_inputs && self.response.transform != Transform::Logit)?;
        Some(widened(range.map(|end| self.response.to_model(end))))
    }

    /// What brings a wild mean of f back toward the response's range: at most its standard deviation. On the model's scale.
    pub fn response_shift(&self, mean: f64, sd: f64) -> f64 {
        let Some([low, high]) = self.response_limits().filter(|_| sd > 0.0) else { return 0.0 };
        (mean.max(low).min(high) - mean).clamp(-sd, sd)
    }

    fn limits(&self, map: &ColumnMap) -> [f64; 2] {
        if self.holds_far_inputs { map.limits() } else { [f64::MIN, f64::MAX] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_value_counts_wherever_it_stands_in_a_long_table() {
        const ROWS: usize = 40_000;
        let row = |i: usize| {
            let half = f64::from(i >= ROWS / 2);
            [half, if i == ROWS - 1 { 0.5 } else { half }, if i == 0 { -3.0 } else { (i % 2) as f64 }, 7.0]
        };
        let (x, y): (Vec<_>, Vec<_>) = (0..ROWS).map(|i| (row(i), i as f64)).unzip();
        let table = Table::new(&["a", "b", "c", "d"], x.as_flattened(), "y", &y).unwrap();
        let scaling = Scaling::identity(&table, table.variables.clone());
        let found: Vec<_> = scaling.inputs.iter().map(|map| (map.two_valued, map.range.unwrap())).collect();
        assert_eq!(found, [(true, [0.0, 1.0]), (false, [0.0, 1.0]), (false, [-3.0, 1.0]), (false, [7.0, 7.0])]);
        let order: Vec<usize> = (0..ROWS - 5).rev().collect();
        let expected: Vec<f64> = order.iter().map(|&i| x[i][2]).collect();
        assert!(scaling.rows(&table, &order).x.column(2) == expected);
    }
}
