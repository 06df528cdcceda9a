//! Tables in, and their scaling.

mod blocks;
mod bounds;
mod bulk;
mod column_map;
mod failed;
mod folds;
mod levels;
mod litter;
mod observed;
mod origin;
mod outputs;
mod points;
mod read;
mod response;
mod rows;
mod scaling;
mod schema;
mod table;
mod variable;
mod zone;

pub use blocks::{Blocks, subject_note};
pub use bounds::{bounds, occupied_ends};
pub use bulk::bulk;
pub use column_map::{ColumnMap, Transform};
pub use failed::FailedRow;
pub use folds::{Folds, first_copies, some_rows};
pub use levels::condensed;
pub use litter::is_litter;
pub use observed::{Link, Observed};
pub use origin::Origin;
pub use outputs::{MIN_CLASS_ROWS, class_output};
pub use points::{Line, Points, TILE, row_key};
pub use read::{
    Column, DateOrder, Decimal, Format, Missing, RowReader, Selection, Separator, Source, date_readings, date_text,
    listed, truth,
};
pub use response::{Auxiliary, Event, ResponseModel, Responses, VaryingNoise};
pub use rows::Rows;
pub use scaling::{RESPONSE_REACH, Scaling};
pub use schema::{Dates, Numbers, Precedent, Schema, Unit};
pub use table::{FIT_COPIES, LeftOut, Table};
pub use variable::{Variable, sources, spans};
pub use zone::Zone;
