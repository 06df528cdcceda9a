//! Streams the numbers of a CSV file.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Chain, Read};
use std::path::Path;

use crate::error::{Error, Result, refuse};

/// Follows every file. It ends the last record, and is a blank line itself unless an open quote swallows it.
const TAIL: &[u8] = b"\n\t \t\n";

/// Reads chosen columns of a comma-separated UTF-8 file with a header, a block of rows at a time.
#[derive(Debug)]
pub struct RowReader {
    csv: csv::Reader<Chain<File, &'static [u8]>>,
    record: csv::ByteRecord,
    file: String,
    header: Vec<String>,
    chosen: Vec<usize>,
}

impl RowReader {
    /// Opens `path` to read the columns called `names`, in that order. Other columns may hold anything.
    pub fn open(path: impl AsRef<Path>, names: &[String]) -> Result<Self> {
        let mut reader = Self::with_header(path.as_ref())?;
        reader.choose(names)?;
        Ok(reader)
    }

    /// Opens `path` to read all of its columns, and gives their names.
    pub(crate) fn every_column(path: &Path) -> Result<(Vec<String>, Self)> {
        let mut reader = Self::with_header(path)?;
        reader.check_named()?;
        let names = reader.header.clone();
        reader.choose(&names)?;
        Ok((names, reader))
    }

    /// Refuses a first line that looks like data. A data frame without names writes 0, 1, 2, …, but so few as 0, 1, 2
    /// could well be data.
    pub(super) fn check_named(&self) -> Result<()> {
        let names = &self.header;
        let counts = names.len() > 3 && names.iter().enumerate().all(|(index, name)| *name == index.to_string());
        if !counts && names.iter().all(|name| name.parse::<f64>().is_ok()) {
            refuse!("{} holds only numbers; the first line must name the columns", self.place());
        }
        Ok(())
    }

    pub(super) fn with_header(path: &Path) -> Result<Self> {
        let file = path.display().to_string();
        let source = File::open(path).map_err(|error| Error::Input(format!("cannot read {file}: {error}")))?;
        // With every record ended by one LF, the reader's line count is exact whatever the line endings are.
        let csv = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .terminator(csv::Terminator::Any(b'\n'))
            .from_reader(source.chain(TAIL));
        let mut reader = Self { csv, record: csv::ByteRecord::new(), file, header: Vec::new(), chosen: Vec::new() };
        if !reader.advance()? {
            refuse!("{} is empty", reader.file);
        }
        reader.header = reader.parse_header()?;
        Ok(reader)
    }

    fn parse_header(&self) -> Result<Vec<String>> {
        let place = self.place();
        let mut names = Vec::new();
        for field in &self.record {
            match std::str::from_utf8(field.trim_ascii()) {
                Ok(name) if name.contains('\r') && !name.contains('\n') => {
                    refuse!("{place}: lines end with a bare carriage return; save the file with LF or CRLF endings")
                }
                Ok(name) if !name.contains('\0') => names.push(name.to_owned()),
                _ => refuse!("{place}: the header is not UTF-8 text; save the file as \"CSV UTF-8\""),
            }
        }
        Ok(names)
    }

    pub(super) fn header(&self) -> &[String] {
        &self.header
    }

    /// What to check when the header is not the expected one.
    pub(super) fn hint(&self) -> String {
        const SHOWN: usize = 8;
        if let [only] = self.header.as_slice() {
            return format!("its first line, {only:?}, must name the columns, separated by commas");
        }
        let more = if self.header.len() > SHOWN { ", …" } else { "" };
        format!("its columns are {}{more}", self.header[..self.header.len().min(SHOWN)].join(", "))
    }

    pub(super) fn choose(&mut self, names: &[String]) -> Result<()> {
        let mut seen = HashSet::new();
        let repeated: HashSet<_> = self.header.iter().filter(|name| !seen.insert(*name)).collect();
        for name in names {
            let Some(column) = self.header.iter().position(|other| other == name) else {
                refuse!("{} has no column {name:?}; {}", self.file, self.hint());
            };
            if name.is_empty() {
                refuse!("{}: column {} has no name; name it or remove it", self.file, column + 1);
            }
            if repeated.contains(name) {
                refuse!("{}: more than one column is called {name:?}", self.file);
            }
            self.chosen.push(column);
        }
        Ok(())
    }

    /// The chosen values of the next `rows` rows at most, row after row. Empty at the end of the file.
    pub fn read(&mut self, rows: usize) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        for _ in 0..rows {
            let due = self.csv.position().line();
            if !self.advance()? {
                break;
            }
            // With one column a blank line is a missing value, and skipping it would shift every later row.
            if self.header.len() == 1 && self.line() > due {
                refuse!("{}, line {due}, column {:?}: the value is missing", self.file, self.header[0]);
            }
            if self.record.len() != self.header.len() {
                refuse!("{}: {} fields, but the header has {}", self.place(), self.record.len(), self.header.len());
            }
            for &column in &self.chosen {
                values.push(self.number(column)?);
            }
        }
        Ok(values)
    }

    fn number(&self, column: usize) -> Result<f64> {
        let field = self.record[column].trim_ascii();
        let cause = match std::str::from_utf8(field).map(str::parse::<f64>) {
            Ok(Ok(value)) if value.is_finite() => return Ok(value),
            _ if field.is_empty() => "the value is missing".to_owned(),
            _ => {
                let shown: String = String::from_utf8_lossy(field).chars().take(40).collect();
                format!("{shown:?} is not a finite number, written like -1234.5 or 1.2e-3")
            }
        };
        refuse!("{}, column {:?}: {cause}", self.place(), self.header[column])
    }

    /// Moves to the next record that is not a blank line.
    fn advance(&mut self) -> Result<bool> {
        loop {
            match self.csv.read_byte_record(&mut self.record) {
                Err(error) => refuse!("cannot read {}: {error}", self.file),
                Ok(true) if self.record.len() == 1 && self.record[0].trim_ascii().is_empty() => {}
                Ok(true) if self.record.as_slice().ends_with(TAIL) => {
                    refuse!("{}, line {}: a quote is never closed", self.file, self.line() + 1)
                }
                Ok(more) => return Ok(more),
            }
        }
    }

    /// The line on which the current record starts.
    fn line(&self) -> u64 {
        let inner = self.record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.csv.position().line().saturating_sub(1 + inner)
    }

    pub(super) fn place(&self) -> String {
        format!("{}, line {}", self.file, self.line())
    }
}
