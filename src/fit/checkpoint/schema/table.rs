//! The part of a checkpoint that holds the training table, or says where it is.

use std::path::PathBuf;
use std::sync::Arc;

use crate::store::schema::Variable;
use crate::store::stored::{stored, stored_newtype};
use crate::{Format, Selection};

stored! {
    struct Origin for crate::data::Origin {
        path: Option<PathBuf> => path,
        format: Format => format,
        selection: Selection => selection,
    }

    struct Table for crate::Table {
        variables: Vec<Variable> => variables,
        target: String => target,
        levels: Vec<String> => levels,
        truths: Vec<String> => truths,
        auxiliary: Auxiliary => auxiliary,
        values: Vec<f64> => values,
        header: Vec<String> => header,
        dropped: Vec<usize> => dropped,
        blocks: Option<Blocks> => blocks,
        key: Option<(Variable, Vec<f64>)> => key,
        ..crate::Table::empty()
    }

    struct Auxiliary for crate::data::Auxiliary<(String, Vec<f64>)> {
        weights: Option<(String, Vec<f64>)> => weights,
        noise: Option<(String, Vec<f64>)> => noise,
        offset: Option<(String, Vec<f64>)> => offset,
    }

    struct Blocks for crate::data::Blocks {
        name: String => name,
        of_rows: Vec<u8> => of_rows,
    }
}

stored_newtype!(HeldTable(Table) for Arc<crate::Table>, |table| Table::store(table), |table| Arc::new(table.restore()));
