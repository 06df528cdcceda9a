//! The records of delimited text.

use std::io::{Chain, Read, Take};

use csv::ByteRecord;

use super::source::{LONGEST_ROW, unreadable};
use super::{Separator, cell};
use crate::error::{Result, refuse};

/// Follows every text. It ends the last record, and is a blank line itself unless an open quote swallows it.
const TAIL: &[u8] = b"\n\x1a\x1a\n";
const BUFFER_BYTES: usize = 1 << 16;

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub fields: ByteRecord,
    /// For typed columns: the number in each cell, or `None` where the column holds none. Empty for delimited text.
    pub numbers: Vec<Option<f64>>,
    /// The line on which the record starts, or a typed table's row; from 1.
    pub line: u64,
    /// The rows just above it whose cells are all empty.
    pub blanks_above: usize,
}

impl Record {
    pub fn is_blank(&self) -> bool {
        self.fields.iter().all(|field| cell::text(field).is_empty())
    }

    /// The line breaks within its quotes.
    pub fn inner_lines(&self) -> u64 {
        memchr::memchr_iter(b'\n', self.fields.as_slice()).count() as u64
    }

    /// Whether the lines that its quotes join would each be a row like itself, as they are between two ditto marks.
    fn swallows_rows(&self, separator: u8) -> bool {
        let is_number = |field: &[u8]| cell::readings(&cell::text(field)) != [None; 2];
        let numeric: Vec<usize> = (0..self.fields.len()).filter(|&column| is_number(&self.fields[column])).collect();
        // A separator in another field's quotes parts nothing.
        let field = |field: &[u8]| -> Vec<u8> {
            field.iter().copied().filter(|&byte| byte != separator || field.contains(&b'\n')).collect()
        };
        let text = self.fields.iter().map(field).collect::<Vec<_>>().join(&separator);
        let lines: Vec<&[u8]> =
            text.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).collect();
        let is_row = |line: &[u8]| {
            let cells: Vec<&[u8]> = line.split(|&byte| byte == separator).collect();
            let fits = |cell: &[u8]| is_number(cell) || cell::is_missing(&cell::text(cell), true, None);
            cells.len() == self.fields.len()
                && numeric.iter().all(|&column| fits(cells[column]))
                && (!numeric.is_empty()
                    || cells.iter().any(|cell| is_number(cell))
                    || (cells.len() > 1 && lines.len() > 2))
        };
        let rows = lines.iter().filter(|line| is_row(line)).count();
        rows > 1 && 2 * rows > lines.len()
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
        let inner = record.inner_lines();
        record.line = self.skipped + self.csv.position().line().saturating_sub(1 + inner);
        if record.fields.as_slice().ends_with(TAIL) {
            refuse!("{name}, line {}: a quote is never closed", record.line + 1);
        }
        if inner > 0 && record.swallows_rows(self.separator.byte()) {
            refuse!(
                "{name}, line {}: a quote opens here and closes on line {}, which would join those rows into one. Remove it, or \
                 write it as \"\"\"\"",
                record.line,
                record.line + inner
            );
        }
        if self.separator == Separator::Space {
            let parts = record.fields.iter().flat_map(|field| field.split(|&byte| byte == b'\t'));
            record.fields = parts.filter(|part| !part.is_empty()).collect();
        }
        Ok(true)
    }
}
