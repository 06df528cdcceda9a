//! The table that a run was fitted to: from the run itself, from where it was, or from the user.

use std::path::Path;
use std::sync::Arc;

use super::checkpoint::Checkpoint;
use crate::data::{Format, Missing, Origin, Selection, Source, Table, Variable};
use crate::error::{Result, refuse};
use crate::options::Options;
use crate::store::Run;

impl Run {
    /// The table that it was fitted to. A run that does not hold its rows reads them from `train`, or from where they were.
    pub fn table(&self, train: Option<&Path>) -> Result<Table> {
        self.table_from(train.map(Source::File))
    }

    /// The table that it holds, if any, with the options that were asked for.
    pub(crate) fn held_table(&self) -> Option<(Arc<Table>, Options)> {
        let checkpoint = Checkpoint::of(self, "the run").ok()?;
        let asked = checkpoint.whole.as_ref().map_or(checkpoint.request(), |whole| whole.asked.clone());
        Some((checkpoint.table?, Options { previous: None, ..Options::clone(&asked) }))
    }

    pub(crate) fn table_from(&self, train: Option<Source>) -> Result<Table> {
        if self.last_checkpoint.is_some() {
            return self.own_table(&Checkpoint::of(self, "the run")?, train, None);
        }
        if self.several().is_some() {
            refuse!(
                "a merged run of several outputs cannot read its table again; use one of the runs that it came from"
            );
        }
        // A merged run knows only its columns.
        let record = &self.leader().record;
        let categories = record.scaling.variables.iter().filter(|variable| !variable.levels.is_empty());
        let has_gaps = record
            .scaling
            .variables
            .iter()
            .any(|own| own.imputed.is_some() || own.levels.iter().any(|level| level == Variable::MISSING));
        let mut selection = Selection {
            target: Some(record.scaling.response.name.clone()),
            inputs: self.inputs(),
            categorical: categories.map(|variable| variable.name.clone()).collect(),
            validate_by: record.validated_by.clone(),
            // The run has a value for the gaps unless it left their rows out.
            missing: if has_gaps { Missing::Auto } else { Missing::Drop },
            ..Selection::default()
        };
        self.complete(&mut selection);
        let origin = Some(Origin::new(&Format::default(), &selection));
        let checkpoint =
            Checkpoint { origin, fingerprint: record.fingerprint.unwrap_or_default(), ..Checkpoint::default() };
        self.own_table(&checkpoint, train, None)
    }

    /// The run's rows, if possible with the columns that it does not hold. A file of `more` rows may have grown since, and begin with them.
    pub(super) fn own_table(
        &self,
        checkpoint: &Checkpoint,
        train: Option<Source>,
        more: Option<(&Source, &Format)>,
    ) -> Result<Table> {
        let origin = checkpoint.origin.clone().unwrap_or_default();
        let held = checkpoint.table.as_deref();
        let own = |mut table: Table| {
            if table.rows() > self.rows() {
                table = table.first(self.rows())?;
            }
            for variable in &mut table.variables {
                variable.identifier =
                    self.scaling().variables.iter().any(|own| own.identifier && own.name == variable.name);
            }
            let is_own = match held {
                Some(held) => held.withheld().fingerprint() == table.withheld().fingerprint(),
                None => table.fingerprint() == checkpoint.fingerprint,
            };
            if !is_own {
                refuse!("the run was fitted to another table; pass the original with --train");
            }
            Ok(table)
        };
        match (train, held) {
            (Some(train), _) => return own(origin.read(train)?),
            (None, Some(held)) if !held.is_withheld() => return Ok(held.clone()),
            _ => {}
        }
        let found = origin.read_again().and_then(own).or_else(|error| match more {
            Some((&Source::File(path), format)) if path.is_file() => {
                let format =
                    Format { missing: format.missing.clone().or(origin.format.missing.clone()), ..format.clone() };
                Origin { format, ..origin.clone() }.read(Source::File(path)).and_then(own).map_err(|_| error)
            }
            _ => Err(error),
        });
        match (found, held) {
            (Err(_), Some(held)) if held.lacks_key() && more.is_some() => {
                refuse!(
                    "the run does not hold the column of --validate-by, which is no input; pass its table with --train"
                )
            }
            (Err(_), Some(held)) => Ok(held.clone()),
            (found, _) => found,
        }
    }
}
