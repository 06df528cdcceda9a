//! From a file to numbers. docs/tables.md gives the rules.
//!
//! `source` gives a file's bytes, `text` and `parquet` its records, `layout` finds the table among them, and `sheet` serves
//! its rows. `cell` and `values` give those a meaning, for `training` and for the `rows` to predict.

mod cell;
mod format;
mod layout;
mod parquet;
mod rows;
mod sheet;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod training;
mod values;

pub use format::{Decimal, Format, Selection, Separator};
pub use rows::RowReader;
pub use training::read_table;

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
