//! The tables of a response's outputs: one for each of several responses, for each of three or more classes, or for each stage of a hurdle.

use super::{Blocks, Folds, Table, Variable, occupied_ends};
use crate::stats::distinct;

/// A class of fewer rows gets no output.
pub const MIN_CLASS_ROWS: usize = 3;

/// The name of the output that tells one class of a response from the rest.
pub fn class_output(response: &str, class: &str) -> String {
    format!("{response} = {class}")
}

impl Table {
    pub(crate) fn has_outputs(&self) -> bool {
        !self.other_responses.is_empty() || self.levels.len() > 2
    }

    /// Each response and its values. One of truths has its words for them as its levels.
    pub(super) fn response_columns(&self) -> Vec<(Variable, Vec<f64>)> {
        let levels = [&self.levels[..], &self.truths].concat();
        let first = Variable { levels, boolean: !self.truths.is_empty(), ..Variable::numeric(&self.target) };
        [vec![(first, self.column(self.variables.len()))], self.other_responses.clone()].concat()
    }

    /// The rows of each class, if it has one response and that has classes.
    pub(crate) fn class_counts(&self) -> Option<Vec<usize>> {
        let mut counts = (self.other_responses.is_empty() && self.has_outputs()).then(|| vec![0; self.levels.len()])?;
        (0..self.rows()).for_each(|row| counts[self.response(row) as usize] += 1);
        Some(counts)
    }

    /// The table of the rows that have the response of this index.
    pub(crate) fn of_response(&self, index: usize) -> Self {
        let (Variable { name, levels, boolean, .. }, y) = self.response_columns().swap_remove(index);
        let rows: Vec<usize> = (0..y.len()).filter(|&row| !y[row].is_nan()).collect();
        let (truths, levels) = if boolean { (levels, Vec::new()) } else { (Vec::new(), levels) };
        Self { levels, truths, ..self.answered(&rows, name, |row| y[row]) }
    }

    /// The table whose response says whether a row is of this class.
    pub(crate) fn of_class(&self, class: usize) -> Self {
        let (rows, name) = (Vec::from_iter(0..self.rows()), class_output(&self.target, &self.levels[class]));
        let own = self.answered(&rows, name, |row| f64::from(self.response(row) == class as f64));
        Self { levels: Vec::new(), ..own }
    }

    /// The values that a hurdle would set apart. The response's weights, noise or exposures would mean another thing in each stage.
    pub(crate) fn ends(&self) -> Vec<f64> {
        let is_number = !self.has_outputs() && self.auxiliary.listed().next().is_none();
        if is_number { occupied_ends(&self.column(self.variables.len())) } else { Vec::new() }
    }

    /// The rows that reach this stage of a hurdle, and their table. For each of the `ends` a stage says whether a row lies at
    /// it, and passes on the others. The last stage has their response.
    pub(crate) fn of_stage(&self, ends: &[f64], stage: usize) -> (Vec<usize>, Self) {
        let rows: Vec<usize> = (0..self.rows()).filter(|&row| !ends[..stage].contains(&self.response(row))).collect();
        let (name, y) = (&self.target, |row: usize| self.response(row));
        let table = match ends[stage..] {
            [end, ..] => self.answered(&rows, format!("{name} = {end}"), |row| f64::from(y(row) == end)),
            [] if ends == [0.0] => self.answered(&rows, format!("{name} > 0"), y),
            [] => self.answered(&rows, format!("0 < {name} < 1"), y),
        };
        let folds = self.shared_folds(ends).of_rows(&rows);
        (rows, Self { folds: Some(folds), ..table })
    }

    /// The folds of all its classes, or of all the stages of a hurdle with these `ends`.
    pub(crate) fn shared_folds(&self, ends: &[f64]) -> Folds {
        let class = |y: f64| (self.levels.len() > 2).then_some(y as usize);
        Folds::with_strata(self, |y| class(y).or(ends.iter().position(|&end| end == y)))
    }

    /// The table of the output of this name, if there is one.
    pub(crate) fn output_named(&self, name: &str) -> Option<Self> {
        if self.class_counts().is_some() {
            return self
                .levels
                .iter()
                .position(|own| class_output(&self.target, own) == name)
                .map(|own| self.of_class(own));
        }
        let ends = self.ends();
        if !ends.is_empty() {
            return (0..=ends.len()).map(|stage| self.of_stage(&ends, stage).1).find(|own| own.target == name);
        }
        let mut all = (0..=self.other_responses.len()).filter(|_| self.has_outputs()).map(|own| self.of_response(own));
        all.find_map(|own| if own.target == name { Some(own) } else { own.output_named(name) })
    }

    /// Some of its `rows`, with another response.
    fn answered(&self, rows: &[usize], target: String, y: impl Fn(usize) -> f64) -> Self {
        let mut table = Self { target, origin: self.origin.clone(), ..self.select(rows) };
        let cells = table.values.iter_mut().skip(self.variables.len()).step_by(self.variables.len() + 1);
        cells.zip(rows).for_each(|(cell, &row)| *cell = y(row));
        // The blocks are numbered anew, so that no fold is empty.
        table.blocks = self.blocks.as_ref().map(|Blocks { name, of_rows }| {
            let own: Vec<f64> = rows.iter().map(|&row| of_rows[row].into()).collect();
            let left = distinct(&own);
            Blocks {
                name: name.clone(),
                of_rows: own.iter().map(|own| left.partition_point(|block| block < own) as u8).collect(),
            }
        });
        table
    }
}
