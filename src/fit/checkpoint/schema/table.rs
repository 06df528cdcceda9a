//! The part of a checkpoint that holds the training table, or says where it is.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::{self, Schema};
use crate::store::schema::Variable;
use crate::store::stored::{Stored, stored, stored_newtype};
use crate::{Format, Missing};

stored! {
    struct Origin for data::Origin {
        path: Option<PathBuf> => path,
        format: Format => format,
        selection: Selection => selection,
        #[serde(default)]
        added: Vec<(Option<PathBuf>, Format)> => added,
        #[serde(default = "before_schemas")]
        unrecorded: bool => is_unrecorded,
    }

    struct Table for data::Table {
        variables: Vec<Variable> => variables,
        target: String => target,
        levels: Vec<String> => levels,
        truths: Vec<String> => truths,
        #[serde(default)]
        other_responses: Vec<(Variable, Vec<f64>)> => other_responses,
        auxiliary: Auxiliary => auxiliary,
        values: Vec<f64> => values,
        header: Vec<String> => header,
        dropped: Vec<usize> => dropped,
        #[serde(default)]
        failed: Vec<data::FailedRow> => failed,
        blocks: Option<Blocks> => blocks,
        key: Option<(Variable, Vec<f64>)> => key,
        #[serde(default)]
        logarithmic_offset: bool => logarithmic_offset,
        #[serde(default)]
        left_out: Vec<LeftOut> => left_out,
        schema: Option<Schema> => schema,
        ..data::Table::empty()
    }

    struct Auxiliary for data::Auxiliary<(String, Vec<f64>)> {
        weights: Option<(String, Vec<f64>)> => weights,
        noise: Option<(String, Vec<f64>)> => noise,
        offset: Option<(String, Vec<f64>)> => offset,
    }

    struct Blocks for data::Blocks {
        name: String => name,
        of_rows: Vec<u8> => of_rows,
    }
}

fn before_schemas() -> bool {
    true
}

stored_newtype!(
    HeldTable(Table) for Arc<data::Table>,
    |table| Table::store(&table.withheld()),
    |table| Arc::new(table.restore())
);
stored_newtype!(
    /// A column's name, and whether it is empty.
    LeftOut((String, bool)) for data::LeftOut,
    |column| (column.name.clone(), column.is_empty()),
    |(name, is_empty)| data::LeftOut { name, texts: is_empty.then(Vec::new) }
);

#[derive(Serialize, Deserialize)]
pub struct Selection {
    #[serde(flatten)]
    selection: data::Selection,
    /// How earlier versions could also say [`Missing::Drop`].
    #[serde(default, skip_serializing)]
    drop_missing: bool,
    #[serde(default)]
    many_levels: bool,
}

impl Stored for Selection {
    type Live = data::Selection;

    fn store(live: &Self::Live) -> Self {
        Self { selection: live.clone(), drop_missing: false, many_levels: !live.has_few_levels }
    }

    fn restore(self) -> Self::Live {
        let missing = if self.drop_missing { Missing::Drop } else { self.selection.missing };
        data::Selection { missing, has_few_levels: !self.many_levels, ..self.selection }
    }
}
