//! From a file to numbers. docs/tables.md gives the rules.
//!
//! `source` gives a file's bytes, or a `workbook`'s as text, `text` its records, and `layout` finds the table among them. `typed` gives the records of
//! columns in memory and of `parquet`. `sheet` serves the rows of either kind. `cell`, `dates` and `duration` know the spellings.
//! `values` and `date_column` choose among them, for each `column` of a `training` table and for the `rows` to predict. `more` adds rows to a table.

mod auxiliary;
mod cell;
mod century;
mod column;
mod date_column;
mod dates;
mod duration;
mod format;
mod identifiers;
mod layout;
mod levels;
mod more;
mod new_header;
mod overlap;
#[cfg(feature = "parquet")]
mod parquet;
mod rows;
mod sheet;
mod source;
#[cfg(test)]
mod spellings;
#[cfg(test)]
mod tests;
mod text;
mod totals;
mod training;
mod typed;
mod values;
#[cfg(feature = "workbook")]
mod workbook;

#[cfg(not(feature = "parquet"))]
mod parquet {
    pub fn open(_: std::fs::File, name: &str) -> crate::error::Result<super::typed::Typed> {
        crate::error::refuse!("{name} is a Parquet file, and dhgp was built without its feature `parquet`")
    }
}

#[cfg(not(feature = "workbook"))]
mod workbook {
    pub fn as_csv(_: &[u8], _: Option<&str>, name: &str) -> crate::error::Result<super::source::Workbook> {
        crate::error::refuse!("{name} is an archive or a workbook, and dhgp was built without its feature `workbook`")
    }
}

pub use cell::boolean as truth;
pub use dates::{date_text, readings as date_readings};
pub use duration::clock_text;
pub use format::{DateOrder, Decimal, Format, Missing, Selection, Separator};
pub use rows::{RowReader, Source};
pub use training::{read_columns, read_table};
pub use typed::Column;

/// The first few of some names, for a message.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<String> =
        names.iter().take(SHOWN).map(|name| shortened(name.as_ref()).replace(char::is_control, " ")).collect();
    shown.join(", ") + if names.len() > SHOWN { ", …" } else { "" }
}

fn shortened(text: &str) -> String {
    text.chars().take(40).collect()
}
