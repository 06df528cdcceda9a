//! Gives one column of a training table its type, and reads its cells.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::date_column::DateReader;
use super::duration::duration;
use super::identifiers::{self, Verdict};
use super::sheet::{ColumnType, Sheet};
use super::values::Values;
use super::{Column, DateOrder, Format, cell, dates, listed, shortened};
use crate::data::{Numbers, Precedent, Schema, Unit, Variable};
use crate::error::{Result, refuse};
use crate::memory;

/// The most levels of a category: now, and in the table of a run of format 1 or 2.
pub const MOST_LEVELS: [usize; 2] = [250_000, 10_000];
const MOST_CLASSES: usize = 100;
/// Words and numbers together are levels if so many different words have letters. Or if the numbers are few and neither kind
/// is a stray, as in 0, 1, 2, 3+.
const MANY_WORDS: usize = 10;
const FEW_NUMBERS: usize = 12;
const STRAY_CELLS: usize = 2;
/// The texts that are kept of a column with too many for a category.
const EXAMPLES: usize = 100;
/// The memory that a level takes: its text is copied a few times, and has a place in a hash map.
const LEVEL_COPIES: usize = 4;
const LEVEL_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// An input that no flag names, which may be left out.
    Input,
    /// One that `--inputs` names.
    Named,
    /// One that `--categorical` names.
    Category,
    Response,
    /// A response that `--categorical` names.
    Classes,
    /// Read for `--validate-by`, so it may hold any texts.
    Key,
}

impl Part {
    pub fn is_response(self) -> bool {
        matches!(self, Self::Response | Self::Classes)
    }
}

enum Kind {
    /// No cell has had a value yet.
    Empty,
    Numbers,
    /// Numbers, of which some are written as 25:03 or 1:02:03.
    Durations,
    Dates,
    /// Each text has a code, in the order of their first rows.
    Texts(HashMap<String, usize>),
    /// More texts than a category may have, such as these.
    Identifiers(Vec<String>),
}

pub struct ColumnReader {
    pub place: usize,
    pub part: Part,
    pub most_levels: usize,
    kind: Kind,
    dates: DateReader,
    is_unrecorded: bool,
    /// The message about the first number among words.
    doubt: Option<String>,
}

fn is_number(text: &str) -> bool {
    cell::readings(text) != [None; 2]
}

/// Whether different texts, each in so many cells, are levels although some are numbers.
fn are_levels<'a>(texts: impl Iterator<Item = (&'a str, usize)>) -> bool {
    let (numbers, words): (Vec<_>, Vec<_>) = texts.partition(|(text, _)| is_number(text));
    let is_stray = |texts: &[(&str, usize)]| texts.iter().map(|(_, cells)| cells).sum::<usize>() <= STRAY_CELLS;
    words.iter().filter(|(text, _)| text.contains(char::is_alphabetic)).count() >= MANY_WORDS
        || numbers.len() <= FEW_NUMBERS && !is_stray(&numbers) && !is_stray(&words)
}

impl ColumnReader {
    pub fn new(sheet: &Sheet, place: usize, part: Part, format: &Format, precedent: Precedent) -> Self {
        let (dates, is_unrecorded) = (DateReader::new(format, precedent), precedent.is_unrecorded());
        let mut column =
            Self { place, part, kind: Kind::Empty, dates, is_unrecorded, most_levels: MOST_LEVELS[0], doubt: None };
        let typed_text = sheet.ahead.front().is_some_and(|row| row.is_typed_text(place));
        let present = sheet.sample(place).filter(|text| !cell::is_missing(text, true, format.missing.as_deref()));
        let sample: Vec<_> = present.collect();
        column.kind = match part {
            Part::Category | Part::Classes => Kind::Texts(HashMap::new()),
            _ if matches!(sheet.column_type(place), ColumnType::Times(_)) => Kind::Dates,
            _ if sheet.typed().is_some() && !typed_text => Kind::Numbers,
            _ => column.kind_of(sheet, &sample),
        };
        column
    }

    /// Takes its cells as texts, whatever they look like.
    pub fn of_texts(self) -> Self {
        Self { kind: Kind::Texts(HashMap::new()), ..self }
    }

    /// The kind that most of some cells are of. Typed text is no number, unless it is the response.
    fn kind_of(&self, sheet: &Sheet, sample: &[Cow<str>]) -> Kind {
        let mut counts = HashMap::new();
        sample.iter().for_each(|text| *counts.entry(&**text).or_insert(0) += 1);
        let cells = |holds: &dyn Fn(&str) -> bool| {
            counts.iter().filter(|(text, _)| holds(text)).map(|(_, cells)| cells).sum::<usize>()
        };
        let numbers = cells(&is_number);
        let is_date =
            |text: &str| dates::readings(text) != [None; 2] && !(self.is_unrecorded && dates::period(text).is_some());
        // A text such as "2 days" is more likely a level.
        let is_duration = |text: &str| duration(text).is_some() && text.contains([':', 'T']);
        let are_durations = || 2 * cells(&is_duration) > sample.len();
        let some_are_no_time_of_day = || cells(&|text| is_duration(text) && !is_date(text)) > 0;
        let is_mixed = || numbers < sample.len() && are_levels(counts.iter().map(|(&text, &cells)| (text, cells)));
        match self.part {
            _ if sample.is_empty() => Kind::Empty,
            Part::Response if 2 * numbers >= sample.len() => Kind::Numbers,
            Part::Response if are_durations() && counts.len() > 2 => Kind::Durations,
            Part::Response => Kind::Texts(HashMap::new()),
            _ if 2 * numbers >= sample.len() && sheet.typed().is_none() && !is_mixed() => Kind::Numbers,
            _ if !self.is_unrecorded && are_durations() && some_are_no_time_of_day() => Kind::Durations,
            _ if 2 * cells(&is_date) > sample.len() => Kind::Dates,
            _ => Kind::Texts(HashMap::new()),
        }
    }

    pub fn may_hold_numbers(&self) -> bool {
        matches!(self.kind, Kind::Empty | Kind::Numbers)
    }

    pub fn holds_texts(&self) -> bool {
        matches!(self.kind, Kind::Texts(_))
    }

    /// The number or the code in the current row, which is to be the `index`th of the values. `level_bytes` counts the memory of
    /// all columns' levels.
    pub fn value(
        &mut self,
        sheet: &Sheet,
        parser: &mut Values,
        index: usize,
        level_bytes: &mut usize,
    ) -> Result<Option<f64>> {
        if matches!(self.kind, Kind::Empty) {
            let text = sheet.text(self.place)?;
            if parser.is_missing(&text, sheet.typed().is_none()) {
                return Ok(None);
            }
            self.kind = self.kind_of(sheet, &[text]);
        }
        match self.kind {
            Kind::Empty | Kind::Identifiers(_) => Ok(Some(0.0)),
            Kind::Durations => {
                parser.allow_durations(self.place);
                parser.number(sheet, self.place, " or a duration. Correct it, or pass --na if it marks a missing value")
            }
            Kind::Numbers if self.part == Part::Response => {
                parser.number(sheet, self.place, ". Correct it, or pass --na if it marks a missing value")
            }
            Kind::Numbers => parser.number(
                sheet,
                self.place,
                ". Correct it; or pass --na if it marks a missing value, or --categorical if the column is a category",
            ),
            Kind::Dates => self.dates.read(sheet, self.place, parser, Some(index)),
            Kind::Texts(_) => self.code(sheet, parser, level_bytes),
        }
    }

    fn code(&mut self, sheet: &Sheet, parser: &Values, level_bytes: &mut usize) -> Result<Option<f64>> {
        let Kind::Texts(codes) = &mut self.kind else { return Ok(None) };
        let text = sheet.text(self.place)?;
        if let Some(&code) = codes.get(&*text) {
            return Ok(Some(code as f64));
        }
        if parser.is_missing(&text, false) {
            return Ok(None);
        }
        let cell = || sheet.cell(self.place);
        if self.doubt.is_none() && sheet.typed().is_none() && is_number(&text) {
            self.doubt = Some(format!("{}: {:?} is a number among words", cell(), shortened(&text)));
        }
        match (self.part, &self.doubt) {
            (Part::Response, Some(doubt)) => {
                refuse!(
                    "{doubt}. Correct it, or pass --categorical if the response has classes; --target chooses the column"
                )
            }
            (Part::Response | Part::Classes, _) if codes.len() == MOST_CLASSES => refuse!(
                "{}: the response has more than {MOST_CLASSES} classes. Is it an identifier? --target chooses the column",
                cell()
            ),
            (Part::Input, _) if codes.len() == self.most_levels => {
                let mut some: Vec<String> =
                    codes.drain().filter(|&(_, code)| code < EXAMPLES).map(|(text, _)| text).collect();
                some.sort_unstable();
                self.kind = Kind::Identifiers(some);
                return Ok(Some(0.0));
            }
            (Part::Named | Part::Category, _) if codes.len() == self.most_levels => {
                refuse!("{}: a category may have {} levels at most", cell(), self.most_levels)
            }
            _ => {}
        }
        let more = LEVEL_COPIES * text.len() + LEVEL_BYTES;
        memory::check_growth(&sheet.name, *level_bytes, *level_bytes + more)?;
        *level_bytes += more;
        codes.insert(text.into_owned(), codes.len());
        Ok(Some(codes.len() as f64 - 1.0))
    }

    pub fn date_order(&self) -> Option<DateOrder> {
        self.dates.order
    }

    /// Gives its dates among all the `values` their order and their century. `other` is the order of the other columns.
    pub fn settle_dates(&mut self, sheet: &Sheet, values: &mut [f64], other: Option<DateOrder>) -> Result<()> {
        if !matches!(self.kind, Kind::Dates) {
            return Ok(());
        }
        self.dates.settle(values, other, &format!("{}, column {:?}", sheet.name, sheet.header[self.place]))
    }

    /// Records in a `schema` how these cells were written.
    pub fn record(
        &self,
        schema: &mut Schema,
        sheet: &mut Sheet,
        parser: &Values,
        cells: impl Iterator<Item = f64> + Clone,
    ) {
        let name = sheet.header[self.place].clone();
        let unit = parser.unit(self.place);
        match self.kind {
            Kind::Dates => {
                let spelling = self.dates.spelling(cells);
                let [first, last] = spelling.range.map(|end| spelling.text(end));
                sheet.notes.push(format!("column {name:?} holds dates or times, from {first} to {last}"));
                schema.dates.insert(name, spelling);
            }
            Kind::Numbers | Kind::Durations => {
                let parts = if unit == Unit::Seconds { "" } else { "; two parts are minutes and seconds" };
                sheet.notes.extend(
                    unit.is_duration()
                        .then(|| format!("column {name:?} holds durations, which count in seconds{parts}")),
                );
                schema.numbers.insert(name, Numbers::new(unit, cells));
            }
            _ => {}
        }
    }

    /// These cells as a typed column, unless they have too many texts to be a category.
    pub fn typed(&self, cells: impl Iterator<Item = f64>) -> Option<Column> {
        Some(match &self.kind {
            Kind::Identifiers(_) => return None,
            Kind::Dates => Column::Dates(cells.collect()),
            Kind::Texts(codes) => {
                let texts: HashMap<usize, &String> = codes.iter().map(|(text, &code)| (code, text)).collect();
                Column::Text(cells.map(|code| (!code.is_nan()).then(|| texts[&(code as usize)].clone())).collect())
            }
            Kind::Empty | Kind::Numbers | Kind::Durations => Column::Numbers(cells.collect()),
        })
    }

    /// The texts that these cells have, sorted, each with its code and its number of cells.
    fn levels(&self, cells: impl Iterator<Item = f64>) -> Vec<(&String, usize, usize)> {
        let Kind::Texts(codes) = &self.kind else { return Vec::new() };
        let mut counts = vec![0; codes.len()];
        cells.filter(|code| !code.is_nan()).for_each(|code| counts[code as usize] += 1);
        let mut levels: Vec<_> =
            codes.iter().map(|(text, &code)| (text, code, counts[code])).filter(|level| level.2 > 0).collect();
        levels.sort_unstable();
        levels
    }

    /// Why an input with these cells is left out, if it is.
    pub fn flaw(&self, sheet: &Sheet, cells: impl Iterator<Item = f64> + Clone) -> Result<Option<String>> {
        let present = cells.clone().filter(|value| !value.is_nan()).count();
        let levels = self.levels(cells);
        let remedy = "Leave it out with --ignore, or pass --categorical if it is a category";
        if let Some(doubt) = self.doubt.as_ref().filter(|_| self.holds_texts() && self.part != Part::Category)
            && !are_levels(levels.iter().map(|&(text, _, cells)| (text.as_str(), cells)))
        {
            refuse!("{doubt}. Correct the column. {remedy}");
        }
        // A note may be kept with a model, so it quotes none of them.
        let identifiers =
            |count: String| Some(format!("looks like an identifier or free text, with {count} different texts"));
        let texts: Vec<&str> = levels.iter().map(|(text, ..)| text.as_str()).collect();
        let is_varied =
            identifiers::is_varied(texts.len(), present) && !texts.iter().all(|text| cell::boolean(text).is_some());
        let texts =
            if let Kind::Identifiers(some) = &self.kind { some.iter().map(String::as_str).collect() } else { texts };
        let is_unused = self.part != Part::Category && (is_varied || matches!(self.kind, Kind::Identifiers(_)));
        if let Some((what, example, cure)) = identifiers::unread(&texts).filter(|_| is_unused && !self.is_unrecorded) {
            let (name, example) = (&sheet.header[self.place], shortened(example));
            refuse!("{}: column {name:?} holds {what}, such as {example:?}; {cure}. Or l{}", sheet.name, &remedy[1..]);
        }
        Ok(match &self.kind {
            _ if present == 0 => Some("is empty".to_owned()),
            Kind::Identifiers(_) => identifiers(format!("over {}", self.most_levels)),
            _ if self.part == Part::Input && is_varied => identifiers(levels.len().to_string()),
            _ => None,
        })
    }

    /// A key with these cells, and its values. Texts count in sorted order.
    pub fn key(&self, sheet: &Sheet, mut keys: Vec<f64>) -> (Variable, Vec<f64>) {
        let levels = self.levels(keys.iter().copied());
        let ranks: HashMap<usize, usize> = levels.iter().map(|level| level.1).zip(0..).collect();
        if self.holds_texts() {
            keys.iter_mut().for_each(|key| *key = ranks[&(*key as usize)] as f64);
        }
        let levels = levels.into_iter().map(|level| level.0.clone()).collect();
        let date = matches!(self.kind, Kind::Dates);
        (Variable { levels, date, date_order: self.dates.order, ..Variable::numeric(&sheet.header[self.place]) }, keys)
    }

    /// Gives the column's cells their final values, which do not depend on the order of the rows. They are the first of
    /// `values`, and every `stride`th after it. A response of truths has its words for them as levels.
    pub fn finish(self, sheet: &mut Sheet, values: &mut [f64], stride: usize) -> Result<Variable> {
        let cells = || values.iter().step_by(stride).copied();
        let name = &sheet.header[self.place];
        let mut variable = Variable::numeric(name);
        let is_response = self.part.is_response();
        if matches!(self.kind, Kind::Dates) {
            if is_response {
                refuse!("{}: the response {name:?} holds dates or times; --target chooses the column", sheet.name);
            }
            return Ok(Variable { date: true, date_order: self.dates.order, ..variable });
        }
        let Kind::Texts(codes) = &self.kind else {
            let verdict = if self.part == Part::Input { identifiers::judge(name, cells()) } else { Verdict::Input };
            let note = format!("column {name:?} is taken as a number; if it is an identifier, --ignore it");
            sheet.notes.extend((verdict == Verdict::Doubtful).then_some(note));
            return Ok(Variable { identifier: verdict == Verdict::Identifier, ..variable });
        };
        let levels = self.levels(cells());
        let truths: Option<Vec<bool>> = levels.iter().map(|(text, ..)| cell::boolean(text)).collect();
        // Two letters that both mean false, such as F and N, stand for something else.
        let spellings: HashSet<String> = levels.iter().map(|(text, ..)| text.to_lowercase()).collect();
        let is_forced = matches!(self.part, Part::Category | Part::Classes);
        let truths = truths.filter(|truths| {
            self.part == Part::Response
                || (!is_forced && spellings.len() == truths.iter().collect::<HashSet<_>>().len())
        });
        variable.boolean = truths.is_some();
        if !variable.boolean {
            let gap = (!is_response && cells().any(f64::is_nan)).then(|| Variable::MISSING.to_owned());
            variable.levels = levels.iter().map(|&(text, ..)| text.clone()).chain(gap).collect();
            variable.levels.sort_unstable();
            variable.levels.dedup();
            self.check_levels(sheet, &variable)?;
            let (count, names) = (variable.levels.len(), listed(&variable.levels));
            sheet.notes.extend(match is_response {
                true => (count > 2).then(|| format!("the response {name:?} has {count} classes: {names}")),
                false => Some(format!("column {name:?} is a category of {count} levels: {names}")),
            });
        }
        let index = |text: &str| {
            variable.levels.binary_search_by(|level| level.as_str().cmp(text)).map_or(f64::NAN, |at| at as f64)
        };
        let mut finals = vec![0.0; codes.len()];
        for (place, &(text, code, _)) in levels.iter().enumerate() {
            finals[code] = truths.as_ref().map_or_else(|| index(text), |truths| u8::from(truths[place]).into());
        }
        let gap = if is_response { f64::NAN } else { index(Variable::MISSING) };
        values
            .iter_mut()
            .step_by(stride)
            .for_each(|cell| *cell = if cell.is_nan() { gap } else { finals[*cell as usize] });
        if let Some(truths) = truths.filter(|_| is_response) {
            let word = |truth: bool| Some(levels[truths.iter().position(|&each| each == truth)?].0.clone());
            variable.levels = [false, true].into_iter().filter_map(word).collect();
        }
        Ok(variable)
    }

    fn check_levels(&self, sheet: &Sheet, Variable { name, levels, .. }: &Variable) -> Result<()> {
        let is_response = self.part.is_response();
        let mut seen = HashMap::new();
        let alike = levels.iter().find_map(|level| Some((seen.insert(cell::folded(level), level)?, level)));
        if let Some((first, second)) = alike.filter(|_| !matches!(self.part, Part::Category | Part::Classes)) {
            let other = if is_response { "" } else { ", or pass --categorical if they are two levels" };
            refuse!("{}: column {name:?} has both {first:?} and {second:?}. Spell them alike{other}", sheet.name);
        }
        match &levels[..] {
            [only] if is_response => refuse!(
                "{}: the response {name:?} has only one level, {only}, so there is nothing to predict; --target chooses the column",
                sheet.name
            ),
            _ => Ok(()),
        }
    }
}
