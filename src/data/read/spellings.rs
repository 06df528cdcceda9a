//! Property tests: a random table, written in a random spelling, reads back as itself.

use std::io::Write;

use chrono::{DateTime, FixedOffset};
use encoding_rs::{UTF_8, WINDOWS_1252};
use rand::RngExt;
use rand::seq::IndexedRandom;
use tempfile::NamedTempFile;

use super::*;
use crate::data::{Scaling, Table};
use crate::random::Stream;
use crate::testing::rng;

const ROWS: usize = 40;
const TABLES: u64 = 300;
const NAMES: [&str; 9] = ["größe", "any size", "price", "day", "when", "wait", "kind", "on", "y"];
const LEVELS: [&str; 4] = ["grün", "a, b", "say \"when\"", "two\nlines"];
const DAY_FORMATS: [&str; 9] =
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%y", "%-d %B %Y", "%d-%b-%y", "%b %-d, %Y"];

/// For each of `NAMES`, a number or a gap: cents, days or seconds where the column holds those.
type Row = [Option<f64>; 9];

fn rows(rng: &mut Stream) -> Vec<Row> {
    let row = |index: usize| {
        let mut whole = |low: i64, high: i64| rng.random_range(low..high) as f64;
        let mut row = [
            whole(-9999, 9999) / 100.0,
            whole(-999, 999) * 10f64.powi(whole(-300, 298) as i32),
            whole(1, 2_000_000),
            // From 1950 to 2019.
            whole(-7305, 18_262),
            whole(1_700_000_000, 1_730_000_000),
            whole(0, 400_000),
            (index % 4) as f64,
            whole(0, 2),
            whole(-9999, 9999) / 8.0,
        ]
        .map(Some);
        if index > 4 && rng.random_bool(0.3) {
            row[rng.random_range(0..8)] = None;
        }
        row
    };
    (0..ROWS).map(row).collect()
}

fn typed(rows: &[Row]) -> Table {
    let cells = |j: usize| rows.iter().map(move |row| row[j]);
    let numbers = |j: usize, unit: f64| cells(j).map(|cell| cell.unwrap_or(f64::NAN) / unit).collect();
    let columns = [
        Column::Numbers(numbers(0, 1.0)),
        Column::Numbers(numbers(1, 1.0)),
        Column::Numbers(numbers(2, 100.0)),
        Column::Dates(numbers(3, 1.0)),
        Column::Dates(numbers(4, 86_400.0)),
        Column::Durations(numbers(5, 1.0)),
        Column::Text(cells(6).map(|level| Some(LEVELS[level? as usize].to_owned())).collect()),
        Column::Booleans(cells(7).map(|truth| Some(truth? == 1.0)).collect()),
        Column::Numbers(numbers(8, 1.0)),
    ];
    Table::from_columns(NAMES.into_iter().zip(columns), &Selection::default()).unwrap()
}

#[derive(Debug)]
struct Spelling {
    separator: u8,
    decimal: &'static str,
    grouper: &'static str,
    currency: [&'static str; 2],
    day: &'static str,
    offset: i32,
    duration: usize,
    truths: [&'static str; 2],
    gap: &'static str,
    quotes_all: bool,
    title: &'static str,
    line_end: &'static str,
    encoding: usize,
    gzip: bool,
}

impl Spelling {
    fn new(rng: &mut Stream) -> Self {
        let (decimal, grouper) =
            *[(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " ")].choose(rng).unwrap();
        Self {
            separator: *b",;\t|".choose(rng).unwrap(),
            decimal,
            grouper,
            currency: *[["", ""], ["€", ""], ["", " €"]].choose(rng).unwrap(),
            day: DAY_FORMATS.choose(rng).unwrap(),
            offset: *[0, 9 * 3600, -12_600].choose(rng).unwrap(),
            duration: rng.random_range(0..3),
            truths: *[["false", "true"], ["No", "Yes"], ["F", "T"]].choose(rng).unwrap(),
            gap: ["", "NA", "#N/A", "null"].choose(rng).unwrap(),
            quotes_all: rng.random_bool(0.3),
            title: ["", "Trial 7\n\n", "# made by a script\n"].choose(rng).unwrap(),
            line_end: ["\n", "\r\n", "\r"].choose(rng).unwrap(),
            encoding: rng.random_range(0..4),
            gzip: rng.random_bool(0.2),
        }
    }

    fn cell(&self, column: usize, value: f64) -> String {
        let whole = value as i64;
        let at = |seconds: i64| DateTime::from_timestamp(seconds, 0).unwrap();
        let clock = |hours: i64| format!("{hours:02}:{:02}:{:02}", whole / 60 % 60, whole % 60);
        match column {
            1 => format!("{value:e}").replace('.', self.decimal),
            2 => {
                let units = match whole / 100_000 {
                    0 => (whole / 100).to_string(),
                    thousands => format!("{thousands}{}{:03}", self.grouper, whole / 100 % 1000),
                };
                format!("{}{units}{}{:02}{}", self.currency[0], self.decimal, whole % 100, self.currency[1])
            }
            3 => at(86_400 * whole).format(self.day).to_string(),
            4 => at(whole).with_timezone(&FixedOffset::east_opt(self.offset).unwrap()).format("%FT%T%:z").to_string(),
            5 if self.duration == 0 => clock(whole / 3600),
            5 if self.duration == 1 => format!("{} days {}", whole / 86_400, clock(whole / 3600 % 24)),
            5 => format!("PT{whole}S"),
            6 => LEVELS[whole as usize].to_owned(),
            7 => self.truths[whole as usize].to_owned(),
            _ => value.to_string().replace('.', self.decimal),
        }
    }

    fn write(&self, rows: &[Row]) -> NamedTempFile {
        let style = if self.quotes_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        let mut csv = csv::WriterBuilder::new().delimiter(self.separator).quote_style(style).from_writer(Vec::new());
        csv.write_record(NAMES).unwrap();
        for row in rows {
            let cell =
                |(column, cell): (usize, &Option<f64>)| cell.map_or(self.gap.into(), |value| self.cell(column, value));
            csv.write_record(row.iter().enumerate().map(cell)).unwrap();
        }
        let text =
            [self.title, str::from_utf8(&csv.into_inner().unwrap()).unwrap()].concat().replace('\n', self.line_end);
        let marked = format!("\u{feff}{text}");
        let bytes: Vec<u8> = match self.encoding {
            0 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            1 => marked.into(),
            other => [UTF_8, WINDOWS_1252][other - 2].encode(&text).0.into(),
        };
        let mut file = NamedTempFile::new().unwrap();
        match self.gzip {
            true => flate2::write::GzEncoder::new(&mut file, flate2::Compression::fast()).write_all(&bytes),
            false => file.write_all(&bytes),
        }
        .unwrap();
        file
    }
}

/// NaN equals itself in this.
fn shown(values: &[f64]) -> String {
    format!("{:?}", values.iter().map(|value| value + 0.0).collect::<Vec<_>>())
}

fn read(file: &NamedTempFile, spelling: &Spelling) -> Table {
    Table::read(file.path(), &Format::default(), &Selection::default())
        .unwrap_or_else(|error| panic!("{spelling:?}: {error}"))
}

#[test]
fn a_table_reads_back_as_itself_in_any_spelling() {
    for seed in 0..TABLES {
        let rng = &mut rng(seed);
        let (rows, spelling) = (rows(rng), Spelling::new(rng));
        let (table, expected) = (read(&spelling.write(&rows), &spelling), typed(&rows));
        assert_eq!(shown(&table.values), shown(&expected.values), "{seed}: {spelling:?}");
        assert_eq!(table.fingerprint(), expected.fingerprint(), "{seed}: {spelling:?}");
    }
}

#[test]
fn new_rows_read_alike_in_another_spelling_and_a_lone_one_in_the_same() {
    for seed in 0..TABLES {
        let rng = &mut rng(seed);
        let (rows, own, other) = (rows(rng), Spelling::new(rng), Spelling::new(rng));
        let table = read(&own.write(&rows), &own);
        let scaling = Scaling::identity(&table, table.variables.clone());
        for (count, spelling) in [(ROWS, &other), (1, &own)] {
            let file = spelling.write(&rows[..count]);
            let values = RowReader::open(
                Source::File(file.path()),
                &Format::default(),
                &[&scaling],
                vec![(crate::data::Variable::numeric("y"), false)],
                &[],
            )
            .and_then(|mut reader| reader.read(ROWS))
            .unwrap_or_else(|error| panic!("{seed}: {own:?}, then {spelling:?}: {error}"));
            assert_eq!(
                shown(&values),
                shown(&table.values[..count * NAMES.len()]),
                "{seed}: {own:?}, then {spelling:?}"
            );
        }
    }
}

#[test]
fn more_rows_or_the_grown_file_in_another_spelling_give_the_whole_table() {
    for seed in 0..TABLES {
        let rng = &mut rng(seed);
        let (rows, own, other) = ([rows(rng), rows(rng)].concat(), Spelling::new(rng), Spelling::new(rng));
        let table = read(&own.write(&rows[..ROWS]), &own);
        let file = other.write(&rows[if rng.random() { ROWS } else { 0 }..]);
        let grown = (table.followed_by(Source::File(file.path()), &Format::default()))
            .unwrap_or_else(|error| panic!("{seed}: {own:?}, then {other:?}: {error}"));
        assert_eq!(shown(&grown.values), shown(&typed(&rows).values), "{seed}: {own:?}, then {other:?}");
    }
}
