//! Reads a training table: chooses its columns, and gives each a type.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::auxiliary::{AuxiliaryReader, Cells};
use super::sheet::Sheet;
use super::typed::{self, Column};
use super::values::Values;
use super::{Format, Selection, cell, listed, shortened};
use crate::data::table::{FIT_COPIES, MOST_ROWS};
use crate::data::{Blocks, Table, Variable};
use crate::error::{Error, Result, refuse};
use crate::memory;

/// The most levels of a text column that is a category unasked.
const MOST_LEVELS: usize = 50;
/// The most levels of a column that `--categorical` names.
const MOST_FORCED_LEVELS: usize = 1000;
/// The memory that a level takes: its text is copied a few times, and has a place in a hash map.
const LEVEL_COPIES: usize = 4;
const LEVEL_BYTES: usize = 128;
/// The names, or their last words, of columns that count the rows.
const COUNTERS: [&str; 7] = ["id", "index", "idx", "row", "rownames", "no", "#"];

/// Reads the cells of one column.
struct ColumnReader {
    place: usize,
    /// Named by `--categorical`.
    forced: bool,
    response: bool,
    /// Read for `--validate-by`, so it may hold any texts.
    key: bool,
    /// `None` for numbers. Otherwise each text has a code, in the order of their first rows.
    codes: Option<HashMap<String, usize>>,
    missing: usize,
}

pub fn read_table(path: &Path, format: &Format, selection: &Selection) -> Result<Table> {
    let named: Vec<String> = selection.target.iter().chain(&selection.inputs).cloned().collect();
    // A lone name could also be a word of the title.
    read(Sheet::open(path, format, if named.len() > 1 { &named } else { &[] })?, format, selection)
}

pub fn read_columns(header: Vec<String>, columns: Vec<Column>, selection: &Selection) -> Result<Table> {
    read(Sheet::of_typed(typed::in_memory(header, columns)?, "the table".to_owned())?, &Format::default(), selection)
}

fn read(mut sheet: Sheet, format: &Format, selection: &Selection) -> Result<Table> {
    let key = sheet.find(selection.validate_by.as_slice(), "--validate-by: ")?.pop();
    let mut auxiliary = AuxiliaryReader::new(&sheet, selection)?;
    let mut places = choose(&mut sheet, selection, key, &auxiliary.places())?;
    let mut forced = sheet.find(&selection.categorical, "--categorical: ")?;
    forced.extend(key.filter(|key| sheet.typed().is_some_and(|typed| typed.times.contains(key))));
    let response = places[places.len() - 1];
    if key == Some(response) {
        refuse!("--validate-by names {:?}, which is the response; choose another --target", sheet.header[response]);
    }
    if forced.contains(&response) {
        refuse!("--categorical names the response, which must be a number or have two levels");
    }
    auxiliary.check_apart(&sheet, response)?;
    if let Some(typed) = sheet.typed().filter(|_| !selection.drop_missing) {
        let numbers = (1.0 + FIT_COPIES) * typed.rows as f64 * places.len() as f64;
        memory::check(&sheet.name, numbers, "use fewer rows or columns")?;
    }
    sheet.select(&[&places, key.as_slice(), &auxiliary.places()].concat(), &forced)?;
    let column = |&place: &usize| ColumnReader::new(&sheet, place, forced.contains(&place), place == response, format);
    let key = key.map(|place| ColumnReader { key: true, ..column(&place) });
    let mut note = None;
    if let Some(key) = key.as_ref().filter(|key| selection.inputs.is_empty() && places.contains(&key.place)) {
        let name = &sheet.header[key.place];
        match key.codes {
            Some(_) if places.len() == 2 => {
                refuse!("{} has no input besides {name:?}, which --validate-by names", sheet.name)
            }
            Some(_) => places.retain(|&place| place != key.place),
            None => note = Some(format!("column {name:?} is also an input; if it only names subjects, --ignore it")),
        }
    }
    let mut columns: Vec<_> = places.iter().map(column).chain(key).collect();
    sheet.notes.extend(note);
    let numeric: Vec<usize> = columns
        .iter()
        .filter(|column| column.codes.is_none())
        .map(|column| column.place)
        .chain(auxiliary.places())
        .collect();
    let mut parser = Values::new(&sheet, &numeric, format);

    let mut values = Vec::new();
    let mut dropped = Vec::new();
    let mut rows = 0;
    let mut first_gap = None;
    let mut level_bytes = 0;
    while sheet.advance()? {
        let start = values.len();
        memory::check_growth(&sheet.name, start * size_of::<f64>(), (start + columns.len()) * size_of::<f64>())?;
        match auxiliary.cells(&sheet, &mut parser)? {
            Cells::Weightless => auxiliary.weightless += 1,
            Cells::Missing(place) if !selection.drop_missing => return Err(missing(&sheet, place)),
            Cells::Missing(_) => {}
            Cells::Numbers(numbers) => {
                for column in &mut columns {
                    match column.value(&sheet, &mut parser, &mut level_bytes)? {
                        Some(value) => values.push(value),
                        None if selection.drop_missing => column.missing += 1,
                        None => return Err(missing(&sheet, column.place)),
                    }
                }
                auxiliary.keep(if values.len() == start + columns.len() { &numbers } else { &[] });
            }
        }
        if values.len() < start + columns.len() {
            values.truncate(start);
            let bytes = size_of_val(&dropped[..]);
            memory::check_growth(&sheet.name, bytes, bytes + size_of::<usize>())?;
            dropped.push(rows);
            first_gap = first_gap.or(Some(sheet.record.line));
        }
        rows += 1;
        if rows > MOST_ROWS {
            refuse!("{} has more rows than the limit of {MOST_ROWS}", sheet.name);
        }
    }
    let count = dropped.len() - auxiliary.weightless;
    if auxiliary.weightless > 0 {
        if rows < auxiliary.weightless + 2 {
            refuse!(
                "{}: {} of {rows} rows have the weight 0; a fit needs at least 2 others",
                sheet.name,
                auxiliary.weightless
            );
        }
        sheet.notes.push(format!("{} of {rows} rows have the weight 0, and are left out", auxiliary.weightless));
    }
    if let Some((line, worst)) = first_gap.zip(columns.iter().max_by_key(|column| column.missing)).filter(|_| count > 0)
    {
        let name = &sheet.header[worst.place];
        let note = format!(
            "{count} of {rows} rows lack a value and are left out, {} of them in column {name:?}",
            worst.missing
        );
        if rows < count + 2 {
            refuse!("{}: {note}; a fit needs at least 2 rows", sheet.place_of(line));
        }
        sheet.notes.push(note);
    }
    let blocks = columns.pop_if(|column| column.key).map(|key| key.blocks(&sheet, &mut values, places.len() + 1));
    let mut variables = Vec::new();
    for (index, column) in columns.into_iter().enumerate() {
        variables.push(column.finish(&mut sheet, values.get_mut(index..).unwrap_or_default(), places.len())?);
    }
    let (target, levels) = variables.pop().map(|variable| (variable.name, variable.levels)).unwrap_or_default();
    let auxiliary = auxiliary.finish(&sheet);
    let table =
        Table::of(variables, target, values).map_err(|error| Error::Input(format!("{}: {error}", sheet.name)))?;
    Ok(Table {
        notes: sheet.named_notes(),
        header: sheet.header,
        dropped,
        blocks: blocks.transpose()?,
        levels,
        auxiliary,
        ..table
    })
}

fn missing(sheet: &Sheet, place: usize) -> Error {
    let text = cell::text(sheet.field(place));
    let word = if text.is_empty() { String::new() } else { format!(" ({text:?}; --na sets the words for that)") };
    Error::Input(format!(
        "{}: the value is missing{word}. Pass --drop-missing to leave out such rows, or --ignore to leave out the column",
        sheet.cell(place)
    ))
}

/// The places of the inputs, and then of the response. That is not the column at `key` unless it is named, and the
/// `auxiliary` ones are neither.
fn choose(sheet: &mut Sheet, selection: &Selection, key: Option<usize>, auxiliary: &[usize]) -> Result<Vec<usize>> {
    let mut places = sheet.find(&selection.inputs, "--inputs: ")?;
    let target = sheet.find(selection.target.as_slice(), "--target: ")?.pop();
    if let Some(name) = selection.ignore.iter().find(|name| !sheet.header.contains(name)) {
        refuse!("--ignore: {} has no column {name:?}; {}", sheet.name, sheet.columns());
    }
    if let Some(name) =
        selection.ignore.iter().find(|&name| selection.inputs.contains(name) || selection.target.as_ref() == Some(name))
    {
        refuse!("--ignore names {name:?}, which is also chosen");
    }
    let all = places.is_empty();
    let mut usable = Vec::new();
    for (place, name) in sheet.header.iter().enumerate().filter(|(_, name)| !selection.ignore.contains(name)) {
        let labels = sheet.holds_labels(place) || name.starts_with("__index_level_");
        match name.as_str() {
            _ if (name.is_empty() || !sheet.has_header)
                && !sheet.ahead.is_empty()
                && sheet.sample(place).all(|text| text.is_empty()) => {}
            _ if auxiliary.contains(&place) => {}
            _ if labels && target != Some(place) => {
                sheet.notes.extend(all.then(|| format!("column {} holds row names, and is left out", place + 1)));
            }
            "" if all => {
                refuse!("{}: column {} has no name; name it, remove it, or choose --inputs", sheet.name, place + 1)
            }
            _ => usable.push(place),
        }
    }
    let target = target.or(usable.iter().copied().rfind(|&place| Some(place) != key));
    if all {
        places = usable.into_iter().filter(|&place| Some(place) != target).collect();
    }
    let Some(target) = target.filter(|_| !places.is_empty()) else {
        let hint = if sheet.typed().is_some() { "" } else { ". If they are not split right, pass --separator" };
        refuse!("{} needs an input column and a response column; {}{hint}", sheet.name, sheet.columns());
    };
    if places.contains(&target) {
        refuse!("--inputs names {:?}, which is the response; choose another --target", sheet.header[target]);
    }
    places.sort_unstable();
    places.dedup();
    places.push(target);
    sheet.find(&places.iter().map(|&place| sheet.header[place].clone()).collect::<Vec<_>>(), "")
}

/// The end of a message about a response of more than two texts.
fn too_many_levels<'a>(levels: impl Iterator<Item = &'a String>) -> String {
    let mut levels: Vec<&String> = levels.collect();
    levels.sort();
    format!(
        "the response is not a number, and has more than two levels: {}. It may have two; --target chooses the column",
        listed(&levels)
    )
}

impl ColumnReader {
    /// A column holds numbers, unless most of its first cells are words or it is an input of typed text.
    fn new(sheet: &Sheet, place: usize, forced: bool, response: bool, format: &Format) -> Self {
        let present = sheet.sample(place).filter(|text| !cell::is_missing(text, true, format.missing.as_deref()));
        let lead: isize = present.map(|text| if cell::readings(&text) == [None; 2] { 1 } else { -1 }).sum();
        let text = !response && sheet.ahead.front().is_some_and(|row| row.is_typed_text(place));
        Self { place, forced, response, key: false, codes: (forced || text || lead > 0).then(HashMap::new), missing: 0 }
    }

    /// The number or the code in the current row. `level_bytes` counts the memory of all columns' levels.
    fn value(&mut self, sheet: &Sheet, parser: &mut Values, level_bytes: &mut usize) -> Result<Option<f64>> {
        let Some(codes) = &mut self.codes else {
            let hint =
                ". Correct it; or pass --na if it marks a missing value, or --categorical if the column is a category";
            return parser.number(
                sheet,
                self.place,
                if self.response { ". Correct it, or pass --na if it marks a missing value" } else { hint },
            );
        };
        let text = sheet.text(self.place)?;
        if let Some(&code) = codes.get(&*text) {
            return Ok(Some(code as f64));
        }
        if parser.is_missing(&text, false) {
            return Ok(None);
        }
        let cell = sheet.cell(self.place);
        let shown = shortened(&text);
        let number = cell::readings(&text) != [None; 2];
        let remedy = "Leave it out with --ignore, or pass --categorical if it is a category";
        match self.forced {
            _ if self.key => {}
            _ if self.response && number && sheet.typed().is_none() => {
                refuse!(
                    "{cell}: {shown:?} is a number among words. A response holds numbers or two levels; --target chooses the column"
                )
            }
            _ if self.response && codes.len() == MOST_LEVELS => refuse!("{cell}: {}", too_many_levels(codes.keys())),
            _ if self.response => {}
            true if codes.len() == MOST_FORCED_LEVELS => {
                refuse!("{cell}: a category may have {MOST_FORCED_LEVELS} levels at most")
            }
            true => {}
            false if number && sheet.typed().is_none() => {
                refuse!("{cell}: {shown:?} is a number among words. Correct the column. {remedy}")
            }
            false if !number && cell::is_date(&text) => refuse!(
                "{cell}: {shown:?} looks like a date or a time, which counts only as a number, such as of days. {remedy}"
            ),
            false if codes.len() < MOST_LEVELS => {}
            false if number || text.starts_with(|c: char| c.is_ascii_digit()) => refuse!(
                "{cell}: {shown:?} is text, not a number, and the column has too many values for a category. {remedy}"
            ),
            false => refuse!(
                "{cell}: with more than {MOST_LEVELS} different texts, the column looks like an identifier. {remedy}"
            ),
        }
        let more = LEVEL_COPIES * text.len() + LEVEL_BYTES;
        memory::check_growth(&sheet.name, *level_bytes, *level_bytes + more)?;
        *level_bytes += more;
        codes.insert(text.into_owned(), codes.len());
        Ok(Some(codes.len() as f64 - 1.0))
    }

    /// Takes the last of every `stride` values, which are this column's, out of the `values`. Texts count in sorted order.
    fn blocks(self, sheet: &Sheet, values: &mut Vec<f64>, stride: usize) -> Result<Blocks> {
        let mut keys: Vec<f64> = values.iter().skip(stride - 1).step_by(stride).copied().collect();
        let mut places = (1..=stride).cycle();
        values.retain(|_| places.next() != Some(stride));
        if let Some(codes) = self.codes {
            let mut texts: Vec<_> = codes.into_iter().collect();
            texts.sort_unstable();
            let mut ranks = vec![0.0; texts.len()];
            texts.iter().enumerate().for_each(|(rank, &(_, code))| ranks[code] = rank as f64);
            keys.iter_mut().for_each(|key| *key = ranks[*key as usize]);
        }
        Blocks::new(&sheet.header[self.place], &keys)
    }

    /// Gives the column's cells their final values, which do not depend on the order of the rows. They are the first of
    /// `values`, and every `stride`th after it.
    fn finish(self, sheet: &mut Sheet, values: &mut [f64], stride: usize) -> Result<Variable> {
        let cells = || values.iter().step_by(stride);
        let name = &sheet.header[self.place];
        let mut variable = Variable::numeric(name);
        let Some(codes) = self.codes else {
            let last_word = name.rsplit([' ', '_', '.']).next().unwrap_or_default().to_lowercase();
            if !self.response && COUNTERS.contains(&last_word.as_str()) && cells().all(|value| value.fract() == 0.0) {
                sheet.notes.push(format!("column {name:?} is taken as a number; if it is an identifier, --ignore it"));
            }
            return Ok(variable);
        };
        // A level may have occurred only in rows that were left out.
        let mut used = vec![false; codes.len()];
        cells().for_each(|&code| used[code as usize] = true);
        let mut levels: Vec<(&String, usize)> =
            codes.iter().map(|(text, &code)| (text, code)).filter(|&(_, code)| used[code]).collect();
        levels.sort();
        let truths: Option<Vec<bool>> = levels.iter().map(|(text, _)| cell::boolean(text)).collect();
        // Two letters that both mean false, such as F and N, stand for something else.
        let spellings: HashSet<String> = levels.iter().map(|(text, _)| text.to_lowercase()).collect();
        let truths = truths.filter(|truths| {
            self.response || (!self.forced && spellings.len() == truths.iter().collect::<HashSet<_>>().len())
        });
        let mut finals = vec![0.0; codes.len()];
        for (index, &(_, code)) in levels.iter().enumerate() {
            finals[code] = truths.as_ref().map_or(index, |truths| truths[index].into()) as f64;
        }
        variable.boolean = truths.is_some();
        if !variable.boolean {
            variable.levels = levels.into_iter().map(|(text, _)| text.clone()).collect();
            let count = variable.levels.len();
            let shown = listed(&variable.levels);
            if self.response && count == 1 {
                refuse!(
                    "{}: the response {name:?} has only one level, {shown}, so there is nothing to predict; --target chooses the column",
                    sheet.name
                );
            }
            if !self.forced && !self.response && count > (cells().len() / 2).max(2) {
                refuse!(
                    "{}: with {count} different texts in {} rows, such as {shown}, column {name:?} looks like an identifier. \
                     Leave it out with --ignore, or pass --categorical if it is a category",
                    sheet.name,
                    cells().len()
                );
            }
            let mut seen = HashMap::new();
            let alike =
                variable.levels.iter().find_map(|level| Some((seen.insert(cell::folded(level), level)?, level)));
            if let Some((first, second)) = alike.filter(|_| !self.forced) {
                let other = if self.response { "" } else { ", or pass --categorical if they are two levels" };
                refuse!("{}: column {name:?} has both {first:?} and {second:?}. Spell them alike{other}", sheet.name);
            }
            match self.response {
                true if count > 2 => {
                    refuse!("{}, column {name:?}: {}", sheet.name, too_many_levels(variable.levels.iter()))
                }
                true => {}
                false => sheet.notes.push(format!("column {name:?} is a category of {count} levels: {shown}")),
            }
        }
        values.iter_mut().step_by(stride).for_each(|cell| *cell = finals[*cell as usize]);
        Ok(variable)
    }
}
