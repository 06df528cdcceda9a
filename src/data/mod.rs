//! Tables in, and their scaling.

mod points;
mod reader;
mod scaling;
mod table;

pub use points::{Line, Points, Rows, TILE, row_key};
pub use reader::RowReader;
pub use scaling::{Column, RESPONSE_REACH, Scaling};
pub use table::Table;
