//! Finds the table in the first lines of a text: its separator, where it starts, and whether it has a header.

use std::collections::HashSet;

use super::text::{Record, Records};
use super::{Format, Separator, cell};
use crate::error::{Result, refuse};

/// The most lines that are looked at.
const LINES: usize = 1000;

pub struct Layout {
    pub separator: Separator,
    /// The line of the header, or of the first row; from 1.
    pub line: u64,
    pub header: bool,
    /// The lines above it that hold anything.
    pub titles: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Empty,
    Missing,
    Number,
    Word,
}

struct Line {
    number: u64,
    cells: Vec<String>,
    kinds: Vec<Kind>,
}

impl Line {
    fn count(&self, kind: Kind) -> usize {
        self.kinds.iter().filter(|&&other| other == kind).count()
    }

    fn filled(&self) -> usize {
        self.kinds.len() - self.count(Kind::Empty)
    }

    fn is_comment(&self) -> bool {
        self.cells[0].starts_with('#') && self.kinds[0] == Kind::Word
    }
}

/// The text under one separator.
struct Split {
    separator: Separator,
    /// Those that are not blank.
    lines: Vec<Line>,
}

/// A header's names. NumPy writes them as a comment.
pub fn names(record: &Record) -> Vec<String> {
    let mut names: Vec<String> = record.fields.iter().map(|field| cell::text(field).into_owned()).collect();
    if let Some(name) = names.first().and_then(|first| first.strip_prefix("# ")).filter(|name| !name.starts_with("of "))
    {
        names[0] = name.trim().to_owned();
    }
    names
}

impl Split {
    fn new(sample: &[u8], separator: Separator, format: &Format) -> Self {
        let skip = format.skip.unwrap_or(0);
        let mut records = Records::new(after_lines(sample, skip), separator, skip as u64);
        let mut record = Record::default();
        let kind = |text: &String| match text {
            _ if text.is_empty() => Kind::Empty,
            _ if cell::is_missing(text, true, format.missing.as_deref()) => Kind::Missing,
            _ if cell::readings(text).iter().any(Option::is_some) => Kind::Number,
            _ => Kind::Word,
        };
        let mut lines = Vec::new();
        // An error comes up again when the rows are read.
        while lines.len() < LINES && records.next(&mut record, "").unwrap_or(false) {
            if !record.is_blank() {
                let cells: Vec<String> = record.fields.iter().map(|field| cell::text(field).into_owned()).collect();
                lines.push(Line { number: record.line, kinds: cells.iter().map(kind).collect(), cells });
            }
        }
        Self { separator, lines }
    }

    /// Lines that are most likely rows.
    fn body(&self) -> &[Line] {
        &self.lines[self.lines.len() / 2..]
    }

    /// The usual number of fields, and the share of the rows that have it.
    fn width(&self) -> (usize, f64) {
        let body = self.body();
        let count = |line: &Line| body.iter().filter(|other| other.cells.len() == line.cells.len()).count();
        let usual = body.iter().rev().max_by_key(|line| count(line));
        usual.map_or((0, 0.0), |line| (line.cells.len(), count(line) as f64 / body.len() as f64))
    }

    fn is_plausible(&self) -> bool {
        let (width, share) = self.width();
        width > 1 && share >= 0.5 && self.body().iter().any(|line| line.count(Kind::Number) > 0)
    }

    /// Whether most rows have a word with another's separator in it, or a cell that ends in one.
    fn is_muddled(&self, others: &[&Self]) -> bool {
        let marks: Vec<char> = others
            .iter()
            .filter(|other| other.separator != self.separator)
            .map(|other| other.separator.byte().into())
            .collect();
        // Between tabs, a space is at home in a text such as "plot 7".
        let prose = |cell: &str| {
            self.separator == Separator::Tab && cell.split_whitespace().any(|part| cell::readings(part) == [None; 2])
        };
        let foreign = |cell: &str| marks.iter().any(|&mark| cell.contains(mark) && !(mark == ' ' && prose(cell)));
        let muddled = |line: &&Line| {
            let mut cells = line.cells.iter().zip(&line.kinds);
            cells.any(|(cell, &kind)| cell.ends_with(&marks[..]) || (kind == Kind::Word && foreign(cell)))
        };
        2 * self.body().iter().filter(muddled).count() > self.body().len()
    }

    /// Whether a line has a word in a column of numbers.
    fn names_columns(&self, line: &Line) -> bool {
        let count = |j: usize, kind: Kind| {
            self.body().iter().filter(|row| row.number != line.number && row.kinds.get(j) == Some(&kind)).count()
        };
        (0..line.kinds.len()).any(|j| line.kinds[j] == Kind::Word && count(j, Kind::Number) > count(j, Kind::Word))
    }

    /// The first line that names all of the `wanted` columns. If those are numbers, a row could do so by chance.
    fn naming(&self, wanted: &[String]) -> Option<usize> {
        let numbers = wanted.iter().all(|name| cell::readings(name) != [None; 2]);
        let searched =
            if numbers && !self.lines.is_empty() { self.start("").map_or(0, |start| start + 1) } else { LINES };
        self.lines.iter().take(searched).position(|line| {
            let first = line.cells[0].strip_prefix("# ").map(str::trim);
            let names: HashSet<&str> = line.cells.iter().map(String::as_str).chain(first).collect();
            !wanted.is_empty() && wanted.iter().all(|name| names.contains(name.as_str()))
        })
    }

    /// The first line that is about as full as the rows. A title is shorter, or stands apart from the header.
    fn start(&self, name: &str) -> Result<usize> {
        let width = self.width().0;
        let mut filled: Vec<_> = self.body().iter().map(Line::filled).collect();
        filled.sort_unstable();
        let least = filled[filled.len() / 2].saturating_sub(1).max(width.min(2));
        let full = |line: &Line| {
            let fields = line.kinds.iter().rposition(|&kind| kind != Kind::Empty).map_or(0, |last| last + 1);
            let row = line.cells.len() == width && line.count(Kind::Number) > 0 && !self.names_columns(line);
            row || (line.filled() >= least && fields <= width + usize::from(line.cells[0] == "#"))
        };
        let heading = |line: &Line| line.count(Kind::Number) == 0 && self.names_columns(line);
        let mut candidates = self.lines.iter().enumerate().filter(|(_, line)| full(line)).peekable();
        while let Some((index, line)) = candidates.next() {
            let Some(&(_, next)) = candidates.peek().filter(|(_, next)| heading(next)) else { return Ok(index) };
            if !line.is_comment() && line.filled() >= next.filled() && next.number == line.number + 1 {
                refuse!(
                    "{name}: lines {} and {} both look like the header. If the first is a title, pass --skip {0}; if the \
                     second holds units, remove it",
                    line.number,
                    next.number
                );
            }
        }
        Ok(0)
    }

    fn has_header(&self, start: usize, name: &str) -> Result<bool> {
        let line = &self.lines[start];
        let rows = &self.lines[start + 1..];
        if line.count(Kind::Number) == 0 && line.count(Kind::Word) > 0 || self.names_columns(line) {
            return Ok(true);
        }
        let whole = |line: &Line| {
            let numbers = line.cells.iter().zip(&line.kinds).filter(|(_, kind)| **kind == Kind::Number);
            numbers.map(|(cell, _)| cell.parse::<u64>().ok()).collect::<Option<Vec<_>>>()
        };
        let Some(numbers) = whole(line).filter(|numbers| numbers.is_sorted_by(|a, b| a < b)) else { return Ok(false) };
        // A data frame without names writes 0, 1, 2, …
        let counts = numbers.iter().copied().eq(0..numbers.len() as u64);
        match (numbers.len(), counts, rows.iter().any(|row| whole(row).is_none())) {
            (3.., true, true) => Ok(true),
            (3.., true, false) | (3.., false, true) | (2, true, true) if !rows.is_empty() => refuse!(
                "{name}, line {}: these numbers could name the columns or be the first row; pass --header yes or --header no",
                line.number
            ),
            _ => Ok(false),
        }
    }

    /// Whether the rows under the header at `start` begin with R's row names: quoted, or counted and then a space.
    fn has_row_names(&self, start: usize, sample: &[u8]) -> bool {
        let rows = &self.lines[start + 1..];
        let quoted = |row: &Line| after_lines(sample, row.number as usize - 1).starts_with(b"\"");
        let counted = |(row, count): (&Line, usize)| row.cells[0] == count.to_string();
        rows.iter().all(|row| row.cells.len() == 2)
            && (rows.first().is_some_and(quoted)
                || (self.separator == Separator::Space && rows.iter().zip(1..).all(counted)))
    }
}

pub fn after_lines(text: &[u8], lines: usize) -> &[u8] {
    let Some(last) = lines.checked_sub(1) else { return text };
    memchr::memchr_iter(b'\n', text).nth(last).map_or(&[], |end| &text[end + 1..])
}

/// `sample` holds whole lines from the start of the file called `name`. `wanted` are columns that it should have.
pub fn find(sample: &[u8], format: &Format, wanted: &[String], name: &str) -> Result<Layout> {
    let separators = Separator::ALL.into_iter().filter(|&each| format.separator.is_none_or(|given| given == each));
    let splits: Vec<Split> = separators.map(|separator| Split::new(sample, separator, format)).collect();
    let plausible: Vec<&Split> = splits.iter().filter(|split| split.is_plausible()).collect();
    let best = plausible.iter().copied().min_by_key(|split| (split.is_muddled(&plausible), split.width().1 < 0.9));
    let widest =
        splits.iter().rev().filter(|split| split.separator != Separator::Space).max_by_key(|split| split.width().0);
    let split = best.or(widest).unwrap_or(&splits[0]);
    if split.lines.is_empty() {
        let unclosed = after_lines(sample, format.skip.unwrap_or(0)).contains(&b'"');
        refuse!(
            "{name} {}",
            if unclosed {
                "has no whole line; a quote is never closed"
            } else if format.skip.is_some() {
                "has nothing after the lines of --skip"
            } else {
                "is empty"
            }
        );
    }
    let layout = |split: &Split, start: usize, header| Layout {
        separator: split.separator,
        line: split.lines[start].number,
        header,
        titles: start,
    };
    let named = [split].into_iter().chain(&splits).find_map(|split| Some((split, split.naming(wanted)?)));
    if let Some((split, start)) =
        named.filter(|&(_, start)| format.header != Some(false) && (format.skip.is_none() || start == 0))
    {
        // Under a lone name, a comma is part of the number.
        let lone =
            split.lines[start].cells.len() == 1 && format.separator.is_none() && !split.has_row_names(start, sample);
        return Ok(Layout {
            separator: if lone { Separator::Tab } else { split.separator },
            ..layout(split, start, true)
        });
    }
    let start = if format.skip.is_some() { 0 } else { split.start(name)? };
    let header = format.header.map_or_else(|| split.has_header(start, name), Ok)?;
    if let Some(line) =
        split.lines[..start].iter().rfind(|line| !line.is_comment()).filter(|_| !header && format.header.is_none())
    {
        refuse!(
            "{name}, line {}: {} fields, but the rows below have {}. If it is a title and there is no header, pass --header \
             no; otherwise check the header and --separator",
            line.number,
            line.cells.len(),
            split.width().0
        );
    }
    Ok(layout(split, start, header))
}
