//! The records of a Parquet file, spelt as text so that one set of rules gives them their meaning.

use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::basic::LogicalType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::record::reader::RowIter;

use super::source::unreadable;
use super::text::Record;
use crate::error::Result;

pub struct Parquet {
    rows: RowIter<'static>,
    count: u64,
    /// By column: whether it holds times. Those in nanoseconds arrive as bare integers.
    times: Vec<bool>,
    /// The columns that pandas wrote for a data frame's index.
    pub labels: Vec<String>,
}

/// The decoder panics on some kinds of damage.
fn guarded<T>(name: &str, read: impl FnOnce() -> std::result::Result<T, ParquetError>) -> Result<T> {
    let damaged = |_| Err(ParquetError::General("the file is damaged, or holds a type that is not supported".into()));
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(damaged).map_err(unreadable(name))
}

fn index_columns(pandas: &str) -> Option<Vec<String>> {
    let pandas: serde_json::Value = serde_json::from_str(pandas).ok()?;
    Some(pandas["index_columns"].as_array()?.iter().filter_map(|name| Some(name.as_str()?.trim().to_owned())).collect())
}

impl Parquet {
    /// With the columns' names.
    pub fn open(file: File, name: &str) -> Result<(Self, Vec<String>)> {
        guarded(name, || {
            let reader = SerializedFileReader::new(file)?;
            let metadata = reader.metadata().file_metadata();
            let fields = metadata.schema().get_fields();
            let names = fields.iter().map(|field| field.name().trim().to_owned()).collect();
            let kinds = fields.iter().map(|field| field.get_basic_info().logical_type_ref());
            let times =
                kinds.map(|kind| matches!(kind, Some(LogicalType::Time(_) | LogicalType::Timestamp(_)))).collect();
            let pandas = metadata.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "pandas");
            let labels = pandas.and_then(|entry| index_columns(entry.value.as_ref()?)).unwrap_or_default();
            Ok((Self { rows: reader.into_iter(), count: 0, times, labels }, names))
        })
    }

    pub fn next(&mut self, record: &mut Record, name: &str) -> Result<bool> {
        guarded(name, || {
            let Some(row) = self.rows.next().transpose()? else { return Ok(false) };
            let mut text = Vec::new();
            record.fields.clear();
            for ((_, field), &time) in row.get_column_iter().zip(&self.times) {
                text.clear();
                match field {
                    Field::Null => {}
                    Field::Long(nanoseconds) if time => write!(text, "{}", Field::TimestampMicros(nanoseconds / 1000))?,
                    Field::Str(string) => text.extend(string.as_bytes()),
                    Field::Bytes(bytes) => text.extend(bytes.data()),
                    Field::Double(value) => write!(text, "{value}")?,
                    Field::Float(value) => write!(text, "{value}")?,
                    other => write!(text, "{other}")?,
                }
                record.fields.push_field(&text);
            }
            self.count += 1;
            record.line = self.count;
            Ok(true)
        })
    }
}
