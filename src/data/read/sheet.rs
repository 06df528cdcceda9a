//! A table's header and rows, whatever they come from.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use encoding_rs::{Encoding, UTF_8};

use super::layout::{self, after_lines};
use super::source::{self, Source, Stream, Text, UNCALCULATED, Workbook, unreadable};
use super::text::{Record, Records};
use super::typed::{Column, Role, Typed, in_memory};
use super::{Format, Separator, cell, listed, parquet};
use crate::data::{Precedent, Zone};
use crate::error::{Result, refuse};
use crate::memory;

const MOST_COLUMNS: usize = 100_000;
/// The layout is found from at least this many bytes, and at least `SAMPLE_LINES`.
const SAMPLE_BYTES: usize = 1 << 18;
const SAMPLE_LINES: usize = 20;
/// The memory that finding the layout takes, for each byte of the sample and for each separator in it.
const LAYOUT_BYTES_A_BYTE: usize = 8;
const LAYOUT_BYTES_A_CELL: usize = 48;
/// The most rows, cells and bytes that are read ahead to tell the columns' types.
const AHEAD_ROWS: usize = 1000;
const AHEAD_CELLS: usize = 1 << 20;
const AHEAD_BYTES: usize = 64 << 20;

/// What a file says of a column, besides its cells.
#[derive(Clone, Copy, PartialEq)]
pub enum ColumnType {
    /// Dates or times. They are in UTC if they come from a zone.
    Times(Option<Zone>),
    /// Durations, with the count that makes a second.
    Duration(f64),
    /// A workbook's fractions that it shows as percentages.
    Percent,
    Other,
}

enum Body {
    Text(Box<Records<Stream>>),
    Typed(Typed),
}

pub struct Sheet {
    pub name: String,
    /// Without one in the file: column1, column2, …
    pub header: Vec<String>,
    pub has_header: bool,
    /// `None` unless it is delimited text.
    pub separator: Option<Separator>,
    types: Vec<ColumnType>,
    /// What was made of the file, for its user to check.
    pub notes: Vec<String>,
    /// Whether a row of empty cells is a row whose values are all missing. Otherwise it is skipped.
    pub keeps_blanks: bool,
    /// Those that were skipped.
    pub blanks: usize,
    /// The rows to come, as far as they have been read.
    pub ahead: VecDeque<Record>,
    /// The current row.
    pub record: Record,
    body: Body,
    /// The text's encoding, once a byte has shown it.
    encoding: Arc<OnceLock<&'static Encoding>>,
    /// The line after the last row that was read.
    next_line: u64,
    /// The rows of empty cells after the last other one.
    last_blanks: usize,
}

impl Sheet {
    /// `wanted` are columns that the file should have. Call [`select`](Self::select) before the first row.
    pub fn open(path: &Path, format: &Format, wanted: &[String], precedent: Precedent) -> Result<Self> {
        let name = source::name(path);
        let usual = precedent.schema().and_then(|schema| Encoding::for_label(schema.encoding.as_ref()?.as_bytes()));
        match source::open(path, format, usual)? {
            Source::Workbook(Workbook { csv, percentages, mut notes }) => {
                let format = Format { separator: Some(Separator::Comma), decimal: None, ..format.clone() };
                let mut sheet = Self::of_text(Text::new(Box::new(Cursor::new(csv))), &format, wanted, name)?;
                sheet.notes.append(&mut notes);
                let types = percentages
                    .iter()
                    .map(|&is_percent| if is_percent { ColumnType::Percent } else { ColumnType::Other });
                Ok(Self { separator: None, types: types.collect(), ..sheet })
            }
            Source::Text(text) => Self::of_text(text, format, wanted, name),
            Source::Parquet(file) => Self::of_typed(parquet::open(file, &name)?, name),
        }
    }

    pub fn of_columns(columns: Vec<(String, Column)>) -> Result<Self> {
        let (header, columns) = columns.into_iter().unzip();
        Self::of_typed(in_memory(header, columns)?, "the table".to_owned())
    }

    fn of_typed(typed: Typed, name: String) -> Result<Self> {
        Ok(Self { types: typed.types.clone(), ..Self::new(name, typed.header.clone(), Body::Typed(typed))? })
    }

    fn new(name: String, header: Vec<String>, body: Body) -> Result<Self> {
        if header.len() > MOST_COLUMNS {
            refuse!("{name} has {} columns, and the limit is {MOST_COLUMNS}", header.len());
        }
        Ok(Self {
            name,
            header,
            has_header: true,
            separator: None,
            types: Vec::new(),
            notes: Vec::new(),
            keeps_blanks: false,
            blanks: 0,
            ahead: VecDeque::new(),
            record: Record::default(),
            body,
            encoding: Arc::default(),
            next_line: 1,
            last_blanks: 0,
        })
    }

    fn of_text(text: Text, format: &Format, wanted: &[String], name: String) -> Result<Self> {
        let encoding = text.encoding.clone();
        let mut stream = BufReader::with_capacity(1 << 16, text);
        let sample = sample(&mut stream, SAMPLE_LINES.saturating_add(format.skip.unwrap_or(0)), &name)?;
        if sample.contains(&0) {
            refuse!("{name} is not text. If it is UTF-16 without a byte-order mark, pass --encoding utf-16le");
        }
        let layout = layout::find(&sample, format, wanted, &name)?;
        let rest = Cursor::new(after_lines(&sample, layout.line as usize - 1).to_vec()).chain(stream);
        let mut records = Records::new(Box::new(rest) as Stream, layout.separator, layout.line - 1);
        let mut first = Record::default();
        records.next(&mut first, &name)?;
        let mut header = layout::names(&first);
        if !layout.header {
            header = (1..=header.len()).map(|column| format!("column{column}")).collect();
        } else if layout.separator == Separator::Space && header.first().is_some_and(|name| name == "#") {
            header.remove(0);
        }
        let mut sheet = Self {
            has_header: layout.header,
            separator: Some(layout.separator),
            encoding,
            next_line: layout.line + 1 + first.inner_lines(),
            ..Self::new(name, header, Body::Text(Box::new(records)))?
        };
        if layout.titles > 0 {
            sheet.notes.push(format!("the table starts on line {}; --skip sets that", layout.line));
        }
        if layout.header {
            sheet.check_decoded(first.fields.as_slice(), || sheet.place_of(layout.line))?;
        } else {
            sheet.ahead.push_back(first);
            if format.header.is_none() {
                sheet.notes.push(format!("line {} is read as a row, not as names; --header sets that", layout.line));
            }
        }
        sheet.read_ahead()?;
        if sheet.has_row_names() {
            sheet.header.insert(0, String::new());
        }
        Ok(sheet)
    }

    /// Names the columns that are `used`, and those of them that hold `levels`. No other typed column is decoded.
    pub fn select(&mut self, used: &[usize], levels: &[usize]) -> Result<()> {
        let Body::Typed(typed) = &mut self.body else { return Ok(()) };
        let mut roles = vec![Role::Unused; self.header.len()];
        let levels: HashSet<_> = levels.iter().collect();
        used.iter().for_each(|place| roles[*place] = if levels.contains(place) { Role::Levels } else { Role::Values });
        typed.decoder.select(roles)?;
        self.read_ahead()
    }

    fn read_ahead(&mut self) -> Result<()> {
        let rows = AHEAD_ROWS.min(AHEAD_CELLS / self.header.len().max(1));
        let mut record = Record::default();
        let mut bytes = 0;
        while self.ahead.len() < rows && bytes < AHEAD_BYTES && self.fetch(&mut record)? {
            bytes += record.fields.as_slice().len() + record.fields.len() * size_of::<usize>();
            self.ahead.push_back(std::mem::take(&mut record));
        }
        Ok(())
    }

    /// R writes row names with no field above them.
    fn has_row_names(&self) -> bool {
        let width = self.header.len();
        let mut seen = HashSet::new();
        let label = |text: &str| text.parse::<u64>().is_ok() || cell::readings(text) == [None; 2];
        self.ahead.iter().any(|row| row.fields.get(width).is_some_and(|last| !cell::text(last).is_empty()))
            && self.ahead.iter().all(|row| {
                row.fields.len() == width + 1 && label(&cell::text(&row.fields[0])) && seen.insert(&row.fields[0])
            })
    }

    /// The next row that holds anything.
    fn fetch(&mut self, record: &mut Record) -> Result<bool> {
        match &mut self.body {
            Body::Typed(typed) => {
                record.fields.clear();
                record.numbers.clear();
                record.line = self.next_line;
                let found = typed.decoder.decode(record.line as usize - 1, record)?;
                self.next_line += u64::from(found);
                Ok(found)
            }
            Body::Text(records) => {
                let is_lone = self.header.len() == 1;
                let mut blanks = 0;
                while records.next(record, &self.name)? {
                    // With one column, any blank line between rows is a row. After the last, only one that is written as "" is.
                    let lines = record.line.saturating_sub(self.next_line) as usize;
                    if !record.is_blank() {
                        record.blanks_above = if is_lone { lines } else { blanks };
                        self.next_line = record.line + 1 + record.inner_lines();
                        return Ok(true);
                    } else if is_lone && record.fields.len() == 1 && record.fields.as_slice().is_empty() {
                        blanks = lines + 1;
                    } else if !is_lone && record.fields.len() > 1 {
                        blanks += 1;
                    }
                }
                self.last_blanks += blanks;
                Ok(false)
            }
        }
    }

    /// Moves to the next row, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        if self.ahead.is_empty() {
            let mut spent = std::mem::take(&mut self.record);
            if self.fetch(&mut spent)? {
                self.ahead.push_back(spent);
            }
        }
        // Several rows of separators at the end are a spreadsheet's padding.
        let is_padding = self.ahead.is_empty() && self.header.len() > 1 && self.last_blanks > 1;
        let (blanks, line) = match self.ahead.front_mut() {
            Some(next) => (&mut next.blanks_above, next.line),
            None => (&mut self.last_blanks, 0),
        };
        if *blanks > 0 && !is_padding && (self.keeps_blanks || self.header.len() == 1) {
            let line = if line == 0 { self.next_line } else { line - *blanks as u64 };
            self.next_line = self.next_line.max(line + 1);
            *blanks -= 1;
            self.record = Record { fields: vec![""; self.header.len()].into(), line, ..Record::default() };
            return Ok(true);
        }
        self.blanks += std::mem::take(blanks);
        let Some(record) = self.ahead.pop_front() else { return Ok(false) };
        self.record = record;
        let fields = &self.record.fields;
        let width = self.header.len();
        let named = || self.header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if fields.len() != width
            && (fields.len() < named() || fields.iter().skip(width).any(|field| !cell::text(field).is_empty()))
        {
            refuse!("{}: {} fields, but the table has {width} columns", self.place(), fields.len());
        }
        Ok(true)
    }

    /// The table, if its columns are typed.
    pub fn typed(&self) -> Option<&Typed> {
        if let Body::Typed(typed) = &self.body { Some(typed) } else { None }
    }

    pub fn column_type(&self, column: usize) -> ColumnType {
        self.types.get(column).copied().unwrap_or(ColumnType::Other)
    }

    /// Whether a column holds the row names that R or pandas wrote.
    pub fn holds_labels(&self, column: usize) -> bool {
        let name = &self.header[column];
        (column == 0 && ["", "...1"].contains(&name.as_str()))
            || name == "Unnamed: 0"
            || self.typed().is_some_and(|typed| typed.labels.contains(name))
    }

    /// The cells of a column in the rows that were read ahead.
    pub fn sample(&self, column: usize) -> impl Iterator<Item = Cow<'_, str>> {
        self.ahead.iter().filter_map(move |row| row.fields.get(column)).map(cell::text)
    }

    /// The bytes of a cell in the current row.
    pub fn field(&self, column: usize) -> &[u8] {
        self.record.fields.get(column).unwrap_or_default()
    }

    /// The text of a cell in the current row.
    pub fn text(&self, column: usize) -> Result<Cow<'_, str>> {
        self.check_decoded(self.field(column), || self.cell(column))?;
        Ok(cell::text(self.field(column)))
    }

    /// The encoding, unless it is UTF-8.
    pub fn other_encoding(&self) -> Option<&'static str> {
        self.encoding.get().filter(|&&encoding| encoding != UTF_8).map(|encoding| encoding.name())
    }

    /// Refuses a formula without its result, and bytes that are not valid in the text's encoding. A decoder has put U+FFFD in their place.
    fn check_decoded(&self, bytes: &[u8], place: impl Fn() -> String) -> Result<()> {
        if bytes.is_ascii() {
            return Ok(());
        }
        if memchr::memmem::find(bytes, UNCALCULATED.as_bytes()).is_some() {
            refuse!(
                "{}: the workbook holds formulas, but not their results. Open it in a spreadsheet program, recalculate it and save it",
                place()
            );
        }
        let other = self.other_encoding();
        if str::from_utf8(bytes).is_ok_and(|text| other.is_none() || !text.contains(char::REPLACEMENT_CHARACTER)) {
            return Ok(());
        }
        let remedy = if self.typed().is_some() { "" } else { "; save the file in one encoding, or pass --encoding" };
        refuse!("{}: the text is not valid {}{remedy}", place(), other.unwrap_or(UTF_8.name()))
    }

    fn encoding_note(&self) -> Option<String> {
        self.other_encoding().map(|name| format!("the text is not UTF-8, and is read as {name}; --encoding sets that"))
    }

    /// What was made of the file so far, under its name.
    pub fn named_notes(&self) -> Vec<String> {
        self.encoding_note().iter().chain(&self.notes).map(|note| format!("{}: {note}", self.name)).collect()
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
            None => refuse!("{flag}{} has no column {name:?}; {}", self.name, self.columns()),
        };
        names.iter().map(place).collect()
    }

    /// The columns' names, for a message about them.
    pub fn columns(&self) -> String {
        let encoding = self.encoding_note().map(|note| format!(" ({note})")).unwrap_or_default();
        format!("its columns are {}{encoding}", listed(&self.header))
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

/// At least the first `lines` of the file called `name`, to find its layout from.
fn sample(stream: &mut impl BufRead, lines: usize, name: &str) -> Result<Vec<u8>> {
    let mut sample = Vec::new();
    let mut needed = 0;
    for line in 0.. {
        let start = sample.len();
        if start >= SAMPLE_BYTES && line >= lines
            || stream.read_until(b'\n', &mut sample).map_err(unreadable(name))? == 0
        {
            break;
        }
        let cells = sample[start..].iter().filter(|&&byte| Separator::ALL.iter().any(|each| each.byte() == byte));
        let more = LAYOUT_BYTES_A_BYTE * (sample.len() - start) + LAYOUT_BYTES_A_CELL * cells.count();
        memory::check_growth(name, needed, needed + more)?;
        needed += more;
    }
    Ok(sample)
}
