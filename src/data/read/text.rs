//! The records of delimited text.

use std::io::{Chain, Read, Take};

use csv::ByteRecord;

use super::source::{LONGEST_ROW, unreadable};
use super::{Separator, cell};
use crate::error::{Result, refuse};

/// Follows every text. It ends the last record, and is a blank line itself unless an open quote swallows it.
const TAIL: &[u8] = b"\n\t \t\n";
const BUFFER_BYTES: usize = 1 << 16;

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub fields: ByteRecord,
    /// For typed columns: the number in each cell, or `None` where the column holds none. Empty for delimited text.
    pub numbers: Vec<Option<f64>>,
    /// The line on which the record starts, or a typed table's row; from 1.
    pub line: u64,
}

impl Record {
    pub fn is_blank(&self) -> bool {
        self.fields.iter().all(|field| cell::text(field).is_empty())
    }

    /// Whether a column is typed, and holds text or booleans.
    pub fn is_typed_text(&self, column: usize) -> bool {
        self.numbers.get(column) == Some(&None)
    }
}

pub struct Records<R> {
    csv: csv::Reader<Take<Chain<R, &'static [u8]>>>,
    separator: Separator,
    /// The lines that came before the text.
    skipped: u64,
}

impl<R: Read> Records<R> {
    /// The text's lines end in LF.
    pub fn new(text: R, separator: Separator, skipped: u64) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).buffer_capacity(BUFFER_BYTES);
        builder.delimiter(separator.byte()).terminator(csv::Terminator::Any(b'\n'));
        Self { csv: builder.from_reader(text.chain(TAIL).take(0)), separator, skipped }
    }

    /// False at the end of the file called `name`.
    pub fn next(&mut self, record: &mut Record, name: &str) -> Result<bool> {
        // An open quote would gather the rest of the file. An endless line fails sooner, in its source.
        self.csv.get_mut().set_limit((LONGEST_ROW + 4 * BUFFER_BYTES) as u64);
        let line = self.skipped + self.csv.position().line();
        let found = self.csv.read_byte_record(&mut record.fields).map_err(unreadable(name))?;
        if self.csv.get_ref().limit() == 0 {
            let limit = LONGEST_ROW >> 20;
            refuse!("{name}, line {line}: the row is longer than the limit of {limit} MiB, or a quote is never closed");
        } else if !found {
            return Ok(false);
        }
        let inner = memchr::memchr_iter(b'\n', record.fields.as_slice()).count() as u64;
        record.line = self.skipped + self.csv.position().line().saturating_sub(1 + inner);
        if record.fields.as_slice().ends_with(TAIL) {
            refuse!("{name}, line {}: a quote is never closed", record.line + 1);
        }
        if self.separator == Separator::Space {
            let parts = record.fields.iter().flat_map(|field| field.split(|&byte| byte == b'\t'));
            record.fields = parts.filter(|part| !part.is_empty()).collect();
        }
        Ok(true)
    }
}
