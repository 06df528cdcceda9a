//! The typed columns of a Parquet file. Only those in use are decoded.

use std::fs::File;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::{ColumnDescPtr, Type};
use polars_arrow_format::ipc::planus::ReadAsRoot;
use polars_arrow_format::ipc::{FieldRef, MessageHeaderRef, MessageRef, TimeUnit, TypeRef};

use super::sheet::ColumnType;
use super::source::{LONGEST_ROW, unreadable};
use super::text::Record;
use super::typed::{Decoder, Role, Typed, widened};
use crate::data::zone::{self, Zone};
use crate::error::{Result, refuse};
use crate::memory;

/// The decoder panics when it prints a date more than about this many days from 1970.
const FARTHEST_DAYS: u64 = 90_000_000;
/// The cells that are decoded at once, a column at a time; but no fewer than `MIN_BATCH` rows.
const BATCH_CELLS: usize = 1 << 13;
const MIN_BATCH: usize = 32;
const MILLISECONDS_A_DAY: i64 = 86_400_000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    /// Text, or true and false.
    Words,
    /// Dates or times of day.
    Time,
    /// What it is instead, for a message.
    Unusable(&'static str),
}

struct Parquet {
    name: String,
    file: SerializedFileReader<File>,
    columns: Vec<(Kind, Role)>,
    /// The leaves of the schema that are in use, and their readers in the current row group. The mutex only makes those `Sync`.
    leaves: Vec<usize>,
    readers: Mutex<Vec<ColumnReader>>,
    /// The row groups that have been begun, and the rows of the last that are not decoded yet.
    groups: usize,
    left: usize,
    /// The decoded cells by leaf, and the rows among them that are still to come.
    batch: Vec<Vec<Field>>,
    rows: Range<usize>,
}

type Decoded<T> = std::result::Result<T, ParquetError>;

/// A column's next `count` cells.
fn cells<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    count: usize,
    convert: impl Fn(T::T) -> Decoded<Field>,
) -> Decoded<Vec<Field>> {
    let (mut levels, mut values) = (Vec::with_capacity(count), Vec::with_capacity(count));
    if reader.read_records(count, Some(&mut levels), None, &mut values)?.0 != count {
        return Err(ParquetError::General("a column has fewer rows than its row group".into()));
    }
    let (mut values, mut cells) = (values.into_iter(), Vec::with_capacity(count));
    for row in 0..count {
        // A column that may have no gaps has no levels.
        let value = (levels.get(row) != Some(&0)).then(|| values.next()).flatten();
        cells.push(value.map_or(Ok(Field::Null), &convert)?);
    }
    Ok(cells)
}

fn fields(reader: &mut ColumnReader, column: &ColumnDescPtr, count: usize) -> Decoded<Vec<Field>> {
    let has_words = kind(column.self_type()) == Kind::Words;
    let bytes = |value| if has_words { Ok(Field::Bytes(value)) } else { Field::convert_byte_array(column, value) };
    match reader {
        ColumnReader::BoolColumnReader(own) => cells(own, count, |value| Ok(Field::Bool(value))),
        ColumnReader::Int32ColumnReader(own) => cells(own, count, |value| Ok(Field::convert_int32(column, value))),
        ColumnReader::Int64ColumnReader(own) => cells(own, count, |value| Ok(Field::convert_int64(column, value))),
        ColumnReader::Int96ColumnReader(own) => cells(own, count, |value| Ok(Field::convert_int96(column, value))),
        ColumnReader::FloatColumnReader(own) => cells(own, count, |value| Ok(Field::Float(value))),
        ColumnReader::DoubleColumnReader(own) => cells(own, count, |value| Ok(Field::Double(value))),
        ColumnReader::ByteArrayColumnReader(own) => cells(own, count, bytes),
        ColumnReader::FixedLenByteArrayColumnReader(own) => cells(own, count, |value| bytes(value.into())),
    }
}

impl Parquet {
    /// Decodes the next rows, if there are any.
    fn refill(&mut self) -> Result<()> {
        let Self { name, file, leaves, readers, groups, left, batch, rows, .. } = self;
        let readers = readers.get_mut().unwrap_or_else(PoisonError::into_inner);
        guarded(name, || {
            while *left == 0 && *groups < file.num_row_groups() {
                let group = file.get_row_group(*groups)?;
                *readers = leaves.iter().map(|&leaf| group.get_column_reader(leaf)).collect::<Decoded<_>>()?;
                (*groups, *left) = (*groups + 1, group.metadata().num_rows().try_into()?);
            }
            let count = (BATCH_CELLS / leaves.len().max(1)).max(MIN_BATCH).min(*left);
            let schema = file.metadata().file_metadata().schema_descr();
            let columns =
                readers.iter_mut().zip(&*leaves).map(|(reader, &leaf)| fields(reader, &schema.column(leaf), count));
            *batch = columns.collect::<Decoded<_>>()?;
            (*left, *rows) = (*left - count, 0..count);
            Ok(())
        })
    }
}

/// The decoder panics on some kinds of damage.
fn guarded<T>(name: &str, read: impl FnOnce() -> Decoded<T>) -> Result<T> {
    let damaged = |_| Err(ParquetError::General("the file is damaged, or holds a type that is not supported".into()));
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(damaged).map_err(unreadable(name))
}

fn index_columns(pandas: &str) -> Option<Vec<String>> {
    let pandas: serde_json::Value = serde_json::from_str(pandas).ok()?;
    Some(pandas["index_columns"].as_array()?.iter().filter_map(|name| Some(name.as_str()?.trim().to_owned())).collect())
}

/// The types that only Arrow's schema records: a duration's unit and a time's zone. Parquet itself has a bare integer, and UTC.
fn arrow_types(schema: &str) -> Option<Vec<Option<ColumnType>>> {
    let bytes = BASE64_STANDARD.decode(schema).ok()?;
    // A marker and the message's length come first.
    let message = bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(4..)?;
    let MessageHeaderRef::Schema(schema) = MessageRef::read_as_root(message).ok()?.header().ok()?? else { return None };
    let column_type = |field: FieldRef| match field.type_().ok()?? {
        TypeRef::Duration(duration) => Some(ColumnType::Duration(match duration.unit().ok()? {
            TimeUnit::Second => 1.0,
            TimeUnit::Millisecond => 1e3,
            TimeUnit::Microsecond => 1e6,
            TimeUnit::Nanosecond => 1e9,
        })),
        TypeRef::Timestamp(time) => Some(ColumnType::Times(time.timezone().ok()?.map(Zone::new))),
        _ => None,
    };
    Some(schema.fields().ok()??.iter().map(|field| column_type(field.ok()?)).collect())
}

fn column_type(field: &Type, arrow: Option<ColumnType>) -> ColumnType {
    match (kind(field), arrow, field.get_basic_info().logical_type_ref()) {
        (Kind::Number, Some(ColumnType::Duration(ticks)), _) => ColumnType::Duration(ticks),
        (Kind::Time, Some(ColumnType::Times(zone)), _) => ColumnType::Times(zone),
        (Kind::Time, _, Some(LogicalType::Timestamp(time))) if time.is_adjusted_to_u_t_c => {
            ColumnType::Times(Some(Zone::UTC))
        }
        (Kind::Time, ..) => ColumnType::Times(None),
        _ => ColumnType::Other,
    }
}

pub fn open(file: File, name: &str) -> Result<Typed> {
    let reader = guarded(name, || SerializedFileReader::new(file))?;
    let metadata = reader.metadata().file_metadata();
    let entry = |key: &str| metadata.key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.as_deref();
    let mut arrow = guarded(name, || Ok(entry("ARROW:schema").and_then(arrow_types)))?.into_iter().flatten();
    Ok(Typed {
        header: metadata.schema().get_fields().iter().map(|field| field.name().trim().to_owned()).collect(),
        labels: entry("pandas").and_then(index_columns).unwrap_or_default(),
        types: metadata.schema().get_fields().iter().map(|field| column_type(field, arrow.next().flatten())).collect(),
        unusable: (metadata.schema().get_fields().iter().enumerate())
            .filter_map(
                |(place, field)| if let Kind::Unusable(what) = kind(field) { Some((place, what)) } else { None },
            )
            .collect(),
        rows: metadata.num_rows().try_into().unwrap_or(0),
        decoder: Box::new(Parquet {
            name: name.to_owned(),
            file: reader,
            columns: Vec::new(),
            leaves: Vec::new(),
            readers: Mutex::default(),
            groups: 0,
            left: 0,
            batch: Vec::new(),
            rows: 0..0,
        }),
    })
}

fn kind(field: &Type) -> Kind {
    use ConvertedType::{DATE, DECIMAL, INTERVAL, TIME_MICROS, TIME_MILLIS, TIMESTAMP_MICROS, TIMESTAMP_MILLIS};
    let info = field.get_basic_info();
    if field.is_group() || (info.has_repetition() && info.repetition() == Repetition::REPEATED) {
        return Kind::Unusable("lists, maps or structs");
    }
    match (field.get_physical_type(), info.converted_type(), info.logical_type_ref()) {
        (_, INTERVAL, _) => Kind::Unusable("intervals of time"),
        (Physical::INT96, ..)
        | (_, DATE | TIME_MILLIS | TIME_MICROS | TIMESTAMP_MILLIS | TIMESTAMP_MICROS, _)
        | (.., Some(LogicalType::Time(_) | LogicalType::Timestamp(_))) => Kind::Time,
        (_, DECIMAL, _) | (.., Some(LogicalType::Float16)) => Kind::Number,
        (Physical::BOOLEAN | Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY, ..) => Kind::Words,
        _ => Kind::Number,
    }
}

fn number(field: &Field) -> f64 {
    match *field {
        Field::Byte(value) => value.into(),
        Field::Short(value) => value.into(),
        Field::Int(value) => value.into(),
        Field::Long(value) => value as f64,
        Field::UByte(value) => value.into(),
        Field::UShort(value) => value.into(),
        Field::UInt(value) => value.into(),
        Field::ULong(value) => value as f64,
        Field::Float16(value) => widened(value.into()),
        Field::Float(value) => widened(value),
        Field::Double(value) => value,
        // Its digits give the nearest float64, which dividing by a power of ten may miss.
        Field::Decimal(_) => field.to_string().parse().unwrap_or(f64::NAN),
        _ => f64::NAN,
    }
}

fn days(field: &Field) -> f64 {
    match *field {
        Field::Date(days) => days.into(),
        Field::TimeMillis(time) => zone::days(1000 * i128::from(time)),
        Field::TimestampMillis(time) => zone::days(1000 * i128::from(time)),
        Field::TimeMicros(time) | Field::TimestampMicros(time) => zone::days(time.into()),
        // Nanoseconds arrive as bare integers.
        Field::Long(time) => zone::days(time.div_euclid(1000).into()),
        _ => f64::NAN,
    }
}

/// A date or a time as a category's level.
fn time_level(field: &Field) -> String {
    let too_far = |days: i64| days.unsigned_abs() > FARTHEST_DAYS;
    match *field {
        Field::Long(nanoseconds) => Field::TimestampMicros(nanoseconds / 1000).to_string(),
        Field::Date(days) if too_far(days.into()) => days.to_string(),
        Field::TimestampMillis(time) if too_far(time / MILLISECONDS_A_DAY) => time.to_string(),
        Field::TimestampMicros(time) if too_far(time / 1000 / MILLISECONDS_A_DAY) => time.to_string(),
        _ => field.to_string(),
    }
}

impl Decoder for Parquet {
    fn select(&mut self, roles: Vec<Role>) -> Result<()> {
        if !self.columns.is_empty() {
            return Ok(());
        }
        let schema = self.file.metadata().file_metadata().schema_descr_ptr();
        for (field, &role) in schema.root_schema().get_fields().iter().zip(&roles) {
            let column = || format!("{}: column {:?}", self.name, field.name());
            match (kind(field), role) {
                (_, Role::Unused) => {}
                (Kind::Unusable(what), _) => refuse!(
                    "{} holds {what}. Turn it into columns of numbers or text, or choose other columns",
                    column()
                ),
                _ => {}
            }
            self.columns.push((kind(field), role));
        }
        self.leaves =
            (0..schema.num_columns()).filter(|&leaf| roles[schema.get_column_root_idx(leaf)] != Role::Unused).collect();
        // A row group's column may be one page, which is held packed and unpacked.
        let largest = self.file.metadata().row_groups().iter().map(|group| {
            let chunks = self.leaves.iter().filter_map(|&leaf| group.columns().get(leaf));
            chunks.map(|chunk| chunk.compressed_size() as f64 + 2.0 * chunk.uncompressed_size() as f64).sum()
        });
        let numbers = largest.fold(0.0, f64::max) / size_of::<f64>() as f64;
        memory::check(&format!("a row group of {}", self.name), numbers, "write the file in smaller row groups")
    }

    fn decode(&mut self, row: usize, record: &mut Record) -> Result<bool> {
        if self.rows.is_empty() {
            self.refill()?;
        }
        let Some(place) = self.rows.next() else { return Ok(false) };
        let mut fields = self.batch.iter().map(|cells| &cells[place]);
        for &(kind, role) in &self.columns {
            let field = (role != Role::Unused).then(|| fields.next()).flatten().unwrap_or(&Field::Null);
            let text = match field {
                Field::Bytes(bytes) => bytes.data(),
                _ => &[],
            };
            if record.fields.as_slice().len() + text.len() > LONGEST_ROW {
                refuse!("{}, row {}: it is longer than the limit of {} MiB", self.name, row + 1, LONGEST_ROW >> 20);
            }
            match (kind, field) {
                // A float64 would lose the last digits of a long integer, and the zeros of a decimal.
                (Kind::Number, Field::Long(_) | Field::ULong(_) | Field::Decimal(_) | Field::Float16(_))
                    if role == Role::Levels && !number(field).is_nan() =>
                {
                    record.push(Some(number(field)), field.to_string().as_bytes());
                }
                (Kind::Number, _) => record.push_number(number(field), role),
                (_, &Field::Bool(value)) => record.push_boolean(value),
                (Kind::Time, field) if role == Role::Levels && *field != Field::Null => {
                    record.push(Some(days(field)), time_level(field).as_bytes())
                }
                (Kind::Time, field) => record.push(Some(days(field)), b""),
                _ => record.push(None, text),
            }
        }
        Ok(true)
    }
}
