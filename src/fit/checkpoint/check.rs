//! Whether a checkpoint's parts fit each other. Its checksum only shows that it is as it was written.

use super::{Checkpoint, Reached};
use crate::data::{Scaling, Table};
use crate::model::State;
use crate::sampler::snapshot::ChainSnapshot;

fn is_whole(table: &Table) -> bool {
    let (rows, columns) = (table.rows(), table.variables.len() + 1);
    let may_lack = !table.other_responses.is_empty();
    let is_response = |levels: usize, y: f64| {
        if y.is_nan() { may_lack } else { y.is_finite() && (levels == 0 || (y as usize) < levels) }
    };
    let admits = |row: &[f64]| {
        is_response(table.levels.len(), row[columns - 1])
            && table.variables.iter().zip(row).all(|(variable, &value)| variable.admits(value))
    };
    columns > 1
        && rows > 1
        && table.values.len() == rows * columns
        && table.variables.iter().all(|variable| variable.is_whole() && variable.cycles == 0)
        && table.values.chunks(columns).all(admits)
        && table.auxiliary.listed().all(|(_, (_, values))| values.len() == rows)
        && table.blocks.iter().all(|blocks| blocks.of_rows.len() == rows)
        && table
            .other_responses
            .iter()
            .all(|(own, values)| values.len() == rows && values.iter().all(|&y| is_response(own.levels.len(), y)))
        && table.key.iter().all(|(_, values)| values.len() == rows)
        && table.dropped.is_sorted_by(|a, b| a < b)
}

impl Checkpoint {
    /// The first part that does not fit the rest.
    pub(super) fn misfit(&self) -> Option<&'static str> {
        let knots = self.choice.as_ref().map_or(0, |choice| choice.model.knots.len());
        let inputs = self.scaling.as_ref().map(|scaling| scaling.inputs.len());
        let fits = |State { shape, values }: &State| {
            shape.fits(inputs.unwrap_or(shape.inputs), knots) && values.len() == shape.parameters()
        };
        let all_fit = |chains: &[ChainSnapshot]| {
            let has_mask = |ChainSnapshot { state, mask, .. }: &ChainSnapshot| {
                mask.0.iter().map(|layer| layer.iter().filter(|&&taken| taken).count()).eq(state
                    .shape
                    .widths
                    .iter()
                    .copied())
            };
            !chains.is_empty() && chains.iter().all(|chain| fits(&chain.state) && has_mask(chain))
        };
        let mut starts = self.choice.iter().map(|choice| &choice.starts);
        let parts = [
            ("table", self.table.as_deref().is_none_or(is_whole)),
            ("scaling", self.scaling.as_ref().is_none_or(Scaling::is_whole)),
            (
                "choice",
                starts.all(|all| !all.is_empty() && all.iter().all(|own| !own.is_empty() && own.iter().all(fits))),
            ),
            ("stack", self.stack.iter().zip(&self.scaling).all(|(stack, own)| stack.is_whole(own.variables.len()))),
            ("length", self.length.is_none_or(|length| length.chains > 0)),
            (
                "reached",
                match &self.reached {
                    Reached::Start => true,
                    Reached::Warmup(warming) => warming.warmups.iter().all(|warmup| all_fit(&warmup.chains)),
                    Reached::Sampling(tuned, draws) => {
                        tuned.mixture.chains.iter().all(|chains| all_fit(chains)) && draws.states.iter().all(fits)
                    }
                },
            ),
        ];
        parts.into_iter().find(|(_, holds)| !holds).map(|(part, _)| part)
    }
}
