//! A table's header and rows, whatever file they come from.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use super::layout::{self, after_lines};
use super::parquet::Parquet;
use super::source::{self, Source, Stream, unreadable};
use super::text::{Record, Records};
use super::{Format, Separator, cell, listed};
use crate::error::{Result, refuse};

const MOST_COLUMNS: usize = 100_000;
/// The layout is found from at least so many bytes and lines.
const SAMPLE: (usize, usize) = (1 << 18, 20);
/// The rows that are read ahead to tell the columns' types, and the most cells in them.
const AHEAD: (usize, usize) = (1000, 1 << 20);

enum Body {
    Text(Box<Records<Stream>>),
    Parquet(Box<Parquet>),
}

pub struct Sheet {
    pub name: String,
    /// Without one in the file: column1, column2, …
    pub header: Vec<String>,
    pub has_header: bool,
    /// `None` for Parquet.
    pub separator: Option<Separator>,
    /// What was made of the file, for its user to check.
    pub notes: Vec<String>,
    /// Rows of nothing but separators that were skipped between other rows.
    pub blanks: usize,
    /// The rows to come, as far as they have been read.
    pub ahead: VecDeque<Record>,
    pub record: Record,
    body: Body,
    /// The line after the last row that was read, and a row that waits behind blank lines.
    due: (u64, Option<Record>),
}

impl Sheet {
    pub fn open(path: &Path, format: &Format, wanted: &[String]) -> Result<Self> {
        let name = source::name(path);
        let mut sheet = match source::open(path, format.encoding.as_deref())? {
            Source::Text(stream) => Self::of_text(stream, format, wanted, name)?,
            Source::Parquet(file) => {
                let (parquet, header) = Parquet::open(file, &name)?;
                Self::new(name, header, Body::Parquet(Box::new(parquet)))
            }
        };
        if sheet.header.len() > MOST_COLUMNS {
            refuse!("{} has {} columns, and the limit is {MOST_COLUMNS}", sheet.name, sheet.header.len());
        }
        let mut record = Record::default();
        while sheet.ahead.len() < AHEAD.0.min(AHEAD.1 / sheet.header.len().max(1)) && sheet.fetch(&mut record)? {
            sheet.ahead.push_back(record.clone());
        }
        if sheet.has_row_names() {
            sheet.header.insert(0, String::new());
        }
        Ok(sheet)
    }

    fn new(name: String, header: Vec<String>, body: Body) -> Self {
        let (notes, ahead, record) = Default::default();
        Self { name, header, has_header: true, separator: None, notes, blanks: 0, ahead, record, body, due: (0, None) }
    }

    fn of_text(stream: Stream, format: &Format, wanted: &[String], name: String) -> Result<Self> {
        let (mut stream, mut sample, mut lines) = (BufReader::with_capacity(1 << 16, stream), Vec::new(), 0);
        while (sample.len() < SAMPLE.0 || lines < SAMPLE.1.saturating_add(format.skip.unwrap_or(0)))
            && stream.read_until(b'\n', &mut sample).map_err(unreadable(&name))? > 0
        {
            lines += 1;
        }
        if sample.contains(&0) {
            refuse!("{name} is not text. If it is UTF-16 without a byte-order mark, pass --encoding utf-16le");
        }
        let layout = layout::find(&sample, format, wanted, &name)?;
        let rest = Cursor::new(after_lines(&sample, layout.line as usize - 1).to_vec()).chain(stream);
        let (mut records, mut first) =
            (Records::new(Box::new(rest) as Stream, layout.separator, layout.line - 1), Record::default());
        records.next(&mut first, &name)?;
        let mut header = layout::names(&first);
        if !layout.header {
            header = (1..=header.len()).map(|column| format!("column{column}")).collect();
        } else if layout.separator == Separator::Space && header.first().is_some_and(|name| name == "#") {
            header.remove(0);
        }
        let mut sheet = Self::new(name, header, Body::Text(Box::new(records)));
        (sheet.has_header, sheet.separator, sheet.due.0) = (layout.header, Some(layout.separator), layout.line + 1);
        if layout.titles > 0 {
            sheet.notes.push(format!("the table starts on line {}; --skip sets that", layout.line));
        }
        if !layout.header {
            sheet.ahead.push_back(first);
            if format.header.is_none() {
                sheet.notes.push(format!("line {} is read as a row, not as names; --header sets that", layout.line));
            }
        }
        Ok(sheet)
    }

    /// R writes row names with no field above them.
    fn has_row_names(&self) -> bool {
        let (width, mut seen) = (self.header.len(), HashSet::new());
        let label = |text: &str| text.parse::<u64>().is_ok() || cell::readings(text) == [None; 2];
        self.ahead.iter().any(|row| row.fields.get(width).is_some_and(|last| !cell::text(last).is_empty()))
            && self.ahead.iter().all(|row| {
                row.fields.len() == width + 1 && label(&cell::text(&row.fields[0])) && seen.insert(&row.fields[0])
            })
    }

    fn fetch(&mut self, record: &mut Record) -> Result<bool> {
        let records = match &mut self.body {
            Body::Parquet(parquet) => return parquet.next(record, &self.name),
            Body::Text(records) => records,
        };
        if let Some(waiting) = self.due.1.take() {
            *record = waiting;
        } else {
            let mut blanks = 0;
            loop {
                match records.next(record, &self.name)? {
                    false => return Ok(false),
                    true if record.is_blank() => blanks += usize::from(record.fields.len() > 1),
                    true => break self.blanks += blanks,
                }
            }
        }
        // With one column a blank line is a missing value, and skipping it would shift every later row.
        if self.header.len() == 1 && record.line > self.due.0 {
            self.due.1 = Some(std::mem::replace(record, Record { fields: [""][..].into(), line: self.due.0 }));
        }
        self.due.0 = record.line + 1;
        Ok(true)
    }

    /// Moves to the next row, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        let mut record = self.ahead.pop_front();
        if record.is_none() {
            let mut spent = std::mem::take(&mut self.record);
            record = self.fetch(&mut spent)?.then_some(spent);
        }
        let Some(record) = record else { return Ok(false) };
        self.record = record;
        let (fields, width) = (&self.record.fields, self.header.len());
        let named = || self.header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if fields.len() != width
            && (fields.len() < named() || fields.iter().skip(width).any(|field| !cell::text(field).is_empty()))
        {
            refuse!("{}: {} fields, but the table has {width} columns", self.place(), fields.len());
        }
        Ok(true)
    }

    /// Whether a column holds the row names that R or pandas wrote.
    pub fn holds_labels(&self, column: usize) -> bool {
        let name = &self.header[column];
        (column == 0 && ["", "...1"].contains(&name.as_str()))
            || name == "Unnamed: 0"
            || matches!(&self.body, Body::Parquet(parquet) if parquet.labels.contains(name))
    }

    /// The cells of a column in the rows that were read ahead.
    pub fn sample(&self, column: usize) -> impl Iterator<Item = Cow<'_, str>> {
        self.ahead.iter().filter_map(move |row| row.fields.get(column)).map(cell::text)
    }

    pub fn field(&self, column: usize) -> &[u8] {
        self.record.fields.get(column).unwrap_or_default()
    }

    /// The columns of these names. `flag` is where the names come from.
    pub fn find(&self, names: &[String], flag: &str) -> Result<Vec<usize>> {
        let mut places = HashMap::new();
        for (column, name) in self.header.iter().enumerate() {
            places.entry(name.as_str()).and_modify(|place| *place = None).or_insert(Some(column));
        }
        let place = |name: &String| match places.get(name.as_str()) {
            Some(Some(column)) => Ok(*column),
            Some(None) => refuse!("{}: more than one column is called {name:?}", self.name),
            None => refuse!("{flag}{} has no column {name:?}; its columns are {}", self.name, listed(&self.header)),
        };
        names.iter().map(place).collect()
    }

    pub fn place(&self) -> String {
        self.place_of(self.record.line)
    }

    pub fn place_of(&self, line: u64) -> String {
        format!("{}, {} {line}", self.name, if self.separator.is_some() { "line" } else { "row" })
    }

    /// The place of a cell in the current row.
    pub fn cell(&self, column: usize) -> String {
        format!("{}, column {:?}", self.place(), self.header[column])
    }
}
