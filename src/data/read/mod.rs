//! From a file to numbers. docs/tables.md gives the rules.
//!
//! `source` gives a file's bytes, `text` its records, and `layout` finds the table among them. `typed` gives the records of
//! columns in memory and of `parquet`. `sheet` serves the rows of either kind. `cell` and `values` give those a meaning,
//! for `training` and for the `rows` to predict.

mod auxiliary;
mod cell;
mod format;
mod layout;
#[cfg(feature = "parquet")]
mod parquet;
mod rows;
mod sheet;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod training;
mod typed;
mod values;

#[cfg(not(feature = "parquet"))]
mod parquet {
    pub fn open(_: std::fs::File, name: &str) -> crate::error::Result<super::typed::Typed> {
        crate::error::refuse!("{name} is a Parquet file, and dhgp was built without its feature `parquet`")
    }
}

pub use cell::boolean as truth;
pub use format::{Decimal, Format, Selection, Separator};
pub use rows::RowReader;
pub use training::{read_columns, read_table};
pub use typed::Column;

/// The first few of some names, for a message.
fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<String> =
        names.iter().take(SHOWN).map(|name| shortened(name.as_ref()).replace(char::is_control, " ")).collect();
    shown.join(", ") + if names.len() > SHOWN { ", …" } else { "" }
}

fn shortened(text: &str) -> String {
    text.chars().take(40).collect()
}
