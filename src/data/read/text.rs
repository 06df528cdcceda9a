//! The records of delimited text.

use std::io::{Chain, Read};

use csv::ByteRecord;

use super::source::unreadable;
use super::{Separator, cell};
use crate::error::{Result, refuse};

/// Follows every text. It ends the last record, and is a blank line itself unless an open quote swallows it.
const TAIL: &[u8] = b"\n\t \t\n";

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub fields: ByteRecord,
    /// The line on which it starts, from 1.
    pub line: u64,
}

impl Record {
    pub fn is_blank(&self) -> bool {
        self.fields.iter().all(|field| cell::text(field).is_empty())
    }
}

pub struct Records<R> {
    csv: csv::Reader<Chain<R, &'static [u8]>>,
    separator: Separator,
    /// The lines that came before the text.
    skipped: u64,
}

impl<R: Read> Records<R> {
    /// The text's lines end in LF.
    pub fn new(text: R, separator: Separator, skipped: u64) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).buffer_capacity(1 << 16);
        builder.delimiter(separator.byte()).terminator(csv::Terminator::Any(b'\n'));
        Self { csv: builder.from_reader(text.chain(TAIL)), separator, skipped }
    }

    /// False at the end of the file called `name`.
    pub fn next(&mut self, record: &mut Record, name: &str) -> Result<bool> {
        if !self.csv.read_byte_record(&mut record.fields).map_err(unreadable(name))? {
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
