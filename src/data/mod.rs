//! Tables in, and their scaling.

mod blocks;
mod column_map;
mod litter;
mod observed;
mod origin;
mod points;
mod read;
mod response;
mod rows;
mod scaling;
mod table;
mod variable;

pub use blocks::Blocks;
pub use column_map::{ColumnMap, Transform};
pub use litter::is_litter;
pub use observed::{Link, Observed};
pub use origin::Origin;
pub use points::{Line, Points, TILE, row_key};
pub use read::{Column, Decimal, Format, RowReader, Selection, Separator, truth};
pub use response::{Auxiliary, Event, ResponseModel, Responses, VaryingNoise};
pub use rows::Rows;
pub use scaling::{RESPONSE_REACH, Scaling};
pub use table::Table;
pub use variable::{Variable, spans};
