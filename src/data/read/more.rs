//! Adds rows to a table. They are read by the types of its columns, and then all the rows go through the rules for a table.

use super::{Column, Format, RowReader, Selection, Source};
use crate::data::{Origin, Table, Variable};
use crate::error::{Error, Result};

impl Table {
    /// Every column that a fit reads, with its values.
    fn columns(&self) -> Vec<(Variable, Vec<f64>)> {
        let response = Variable {
            levels: self.levels.clone(),
            boolean: !self.truths.is_empty(),
            ..Variable::numeric(&self.target)
        };
        let all = self.variables.iter().cloned().chain([response]).enumerate();
        let mut columns: Vec<_> = all.map(|(j, variable)| (variable, self.column(j))).collect();
        let auxiliary = self.auxiliary.listed().map(|(_, (name, values))| (Variable::numeric(name), values.clone()));
        for other in auxiliary.chain(self.key.clone()) {
            if columns.iter().all(|(variable, _)| variable.name != other.0.name) {
                columns.push(other);
            }
        }
        columns
    }

    /// This table, which came from the `origin`, and `more` rows.
    pub(crate) fn followed_by(&self, more: Source, format: &Format, origin: &Origin) -> Result<Self> {
        let (mut variables, old): (Vec<Variable>, Vec<Vec<f64>>) = self.columns().into_iter().unzip();
        let format = Format { missing: format.missing.clone().or(origin.format.missing.clone()), ..format.clone() };
        let (new, mut notes) = RowReader::growing(more, &format, &mut variables, &self.header)?;
        let column = |(j, (variable, mut values)): (usize, (&Variable, Vec<f64>))| {
            let last = values.iter().copied().fold(f64::NAN, f64::max);
            let cell = |(value, row): (&f64, u32)| {
                if variable.identifier && value.is_nan() { last + f64::from(row) } else { *value }
            };
            values.extend(new[j..].iter().step_by(variables.len()).zip(1..).map(cell));
            let words = if variable.name == self.target && variable.boolean { &self.truths } else { &variable.levels };
            (variable.name.clone(), typed(variable, words, values))
        };
        let columns = variables.iter().zip(old).enumerate().map(column).collect();
        let names = |holds: fn(&Variable) -> bool| {
            self.variables.iter().filter(|each| holds(each)).map(|each| each.name.clone()).collect()
        };
        let selection = Selection {
            target: Some(self.target.clone()),
            inputs: names(|_| true),
            categorical: names(|variable| !variable.levels.is_empty()),
            ignore: Vec::new(),
            ..origin.selection.clone()
        };
        let counted = |error| Error::Input(format!("{error} (rows count from the first of the run's {})", self.rows()));
        let mut table = Self::of_columns(columns, &Format::default(), &selection).map_err(counted)?;
        table
            .variables
            .iter_mut()
            .zip(&self.variables)
            .for_each(|(new, old)| (new.identifier, new.date_order) = (old.identifier, old.date_order));
        table.origin.iter_mut().for_each(|origin| origin.format.missing = format.missing.clone());
        notes.extend(table.notes.iter().filter(|note| note.contains("left out")).cloned());
        Ok(Self { header: self.header.clone(), notes, ..table })
    }
}

/// A column of texts has indices into its `words` as its values.
fn typed(variable: &Variable, words: &[String], values: Vec<f64>) -> Column {
    let known = values.iter().map(|&value| (!value.is_nan()).then_some(value as usize));
    if !words.is_empty() {
        Column::Text(known.map(|index| words.get(index?).filter(|&word| word != Variable::MISSING).cloned()).collect())
    } else if variable.boolean {
        Column::Booleans(known.map(|truth| Some(truth? == 1)).collect())
    } else if variable.date {
        Column::Dates(values)
    } else {
        Column::Numbers(values)
    }
}
