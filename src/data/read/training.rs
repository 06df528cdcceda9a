//! Reads a training table: chooses its columns and its rows.

use std::path::Path;

use super::auxiliary::{AuxiliaryReader, Cells};
use super::column::{ColumnReader, MOST_LEVELS, Part};
use super::date_column::agreed;
use super::sheet::Sheet;
use super::totals::{TOTALS, ends_with_totals};
use super::typed::Column;
use super::values::Values;
use super::{Format, Missing, Selection, cell};
use crate::data::failed::{FailedRow, MOST_FAILED, add_column};
use crate::data::table::{FIT_COPIES, MOST_ROWS};
use crate::data::{Blocks, LeftOut, Numbers, Precedent, Table, Variable};
use crate::error::{Error, Result, refuse};
use crate::memory;

/// A table while it is read.
struct Draft {
    sheet: Sheet,
    /// The inputs, the responses, and any key.
    columns: Vec<ColumnReader>,
    auxiliary: AuxiliaryReader,
    parser: Values,
    /// The columns of `--validate-by`. The first is the key.
    space: Vec<String>,
    /// The inputs that are left out, and that more rows could bring back.
    left_out: Vec<LeftOut>,
    /// Row after row, with NaN for a missing one.
    values: Vec<f64>,
    /// Whether each of the file's rows is among those.
    kept: Vec<bool>,
}

pub fn read_table(path: &Path, format: &Format, selection: &Selection, precedent: Precedent) -> Result<Table> {
    let named: Vec<String> = selection.target.iter().chain(&selection.inputs).cloned().collect();
    // A lone name could also be a word of the title.
    read(
        Sheet::open(path, format, if named.len() > 1 { &named } else { &[] }, precedent)?,
        format,
        selection,
        precedent,
    )
}

pub fn read_columns(
    columns: Vec<(String, Column)>,
    format: &Format,
    selection: &Selection,
    precedent: Precedent,
) -> Result<Table> {
    read(Sheet::of_columns(columns)?, format, selection, precedent)
}

fn read(sheet: Sheet, format: &Format, selection: &Selection, precedent: Precedent) -> Result<Table> {
    let missing = selection.missing;
    let mut draft = Draft::new(sheet, format, selection, precedent)?;
    draft.read_rows(missing)?;
    draft.drop_totals();
    let failed = draft.failed_rows();
    draft.drop_rows_that_lack(true)?;
    draft.leave_out_columns()?;
    if missing == Missing::Drop {
        draft.drop_rows_that_lack(false)?;
    }
    let mut table = draft.finish()?;
    if let Some(name) = &selection.time {
        match table.variables.iter_mut().find(|variable| variable.name == *name) {
            Some(variable) if variable.is_numeric() => (variable.time, variable.identifier) = (true, false),
            Some(_) => refuse!("--time: column {name:?} holds neither numbers nor dates"),
            None => refuse!("--time names {name:?}, which is not among the inputs"),
        }
    }
    let schema = table.schema.filter(|_| !precedent.is_unrecorded());
    Ok(Table { schema, failed, logarithmic_offset: selection.log_offset.is_some(), ..table })
}

impl Draft {
    fn new(mut sheet: Sheet, format: &Format, selection: &Selection, precedent: Precedent) -> Result<Self> {
        // A column that has the very name wins over a list.
        let list = |name: &String| match sheet.header.contains(name) {
            true => vec![name.clone()],
            false => name.split(',').map(|name| name.trim().to_owned()).collect(),
        };
        let space: Vec<String> = selection.validate_by.iter().flat_map(list).collect();
        let key = sheet.find(&space, "--validate-by: ")?.first().copied();
        let auxiliary = AuxiliaryReader::new(&sheet, selection)?;
        let targets: Vec<String> = selection.target.iter().flat_map(list).collect();
        let (mut places, responses) = choose(&mut sheet, selection, &targets, key, &auxiliary.places())?;
        places.extend(&responses);
        let forced = sheet.find(&selection.categorical, "--categorical: ")?;
        let time = sheet.find(selection.time.as_slice(), "--time: ")?.pop();
        if let Some(key) = key.filter(|key| responses.contains(key)) {
            refuse!("--validate-by names {:?}, which is the response; choose another --target", sheet.header[key]);
        }
        if responses.len() > 1 && selection.noise_column.is_some() {
            refuse!("--noise-column is in one response's units, and --target names several");
        }
        responses.iter().try_for_each(|&response| auxiliary.check_apart(&sheet, response))?;
        if let Some(typed) = sheet.typed() {
            let numbers = (1.0 + FIT_COPIES) * typed.rows as f64 * places.len() as f64;
            memory::check(&sheet.name, numbers, "use fewer rows or columns")?;
        }
        sheet.select(&[&places, key.as_slice(), &auxiliary.places()].concat(), &forced)?;
        let unnamed = selection.inputs.is_empty();
        let column = |place: usize, part: Part| {
            ColumnReader::new(
                &sheet,
                place,
                match forced.contains(&place) {
                    true if part == Part::Response => Part::Classes,
                    true => Part::Category,
                    false => part,
                },
                format,
                precedent,
            )
        };
        let mut key = key.map(|place| column(place, Part::Key));
        let mut note = None;
        if let Some(key) = &mut key {
            key.part = Part::Key;
            let name = &sheet.header[key.place];
            match key.holds_texts() {
                _ if !unnamed || !places.contains(&key.place) => {}
                true if places.len() == responses.len() + 1 => {
                    refuse!("{} has no input besides {name:?}, which --validate-by names", sheet.name)
                }
                true => places.retain(|&place| place != key.place),
                false if space.len() > 1 => {}
                false => {
                    note = Some(format!("column {name:?} is also an input; if it only names subjects, --ignore it"))
                }
            }
        }
        let input = |place: usize| if unnamed && Some(place) != time { Part::Input } else { Part::Named };
        let mut columns: Vec<ColumnReader> = places
            .iter()
            .map(|&place| column(place, if responses.contains(&place) { Part::Response } else { input(place) }))
            .chain(key)
            .collect();
        columns.iter_mut().for_each(|column| column.most_levels = MOST_LEVELS[usize::from(selection.has_few_levels)]);
        sheet.notes.extend(note);
        let numeric = columns.iter().filter(|column| column.may_hold_numbers()).map(|column| column.place);
        let parser = Values::new(&sheet, &numeric.chain(auxiliary.places()).collect::<Vec<_>>(), format, precedent);
        Ok(Self {
            sheet,
            columns,
            auxiliary,
            parser,
            space,
            left_out: Vec::new(),
            values: Vec::new(),
            kept: Vec::new(),
        })
    }

    fn read_rows(&mut self, missing: Missing) -> Result<()> {
        let Self { sheet, columns, auxiliary, parser, values, kept, .. } = self;
        let mut level_bytes = 0;
        values.reserve_exact(sheet.typed().map_or(0, |typed| typed.rows * columns.len()));
        let mut weightless = 0;
        while sheet.advance()? {
            let bytes = size_of_val(&values[..]) + kept.len();
            memory::check_growth(&sheet.name, bytes, bytes + columns.len() * size_of::<f64>() + 1)?;
            let cells = auxiliary.cells(sheet, parser)?;
            kept.push(matches!(cells, Cells::Numbers(_)));
            match cells {
                Cells::Weightless => weightless += 1,
                Cells::Missing(place) if missing != Missing::Drop => {
                    return Err(lacking(sheet, place, "--missing drop"));
                }
                Cells::Missing(_) => {}
                Cells::Numbers(numbers) => {
                    auxiliary.keep(&numbers);
                    for column in columns.iter_mut() {
                        let value = column.value(sheet, parser, values.len(), &mut level_bytes)?;
                        match (value, missing, column.part) {
                            (None, Missing::Auto | Missing::Error, Part::Key) => {
                                return Err(lacking(sheet, column.place, "--missing drop"));
                            }
                            (None, Missing::Error, _) => {
                                return Err(lacking(sheet, column.place, "--missing auto or --missing drop"));
                            }
                            _ => values.push(value.unwrap_or(f64::NAN)),
                        }
                    }
                }
            }
            if kept.len() > MOST_ROWS {
                refuse!("{} has more rows than the limit of {MOST_ROWS}", sheet.name);
            }
        }
        let order = agreed(columns.iter().filter_map(ColumnReader::date_order));
        columns.iter_mut().try_for_each(|column| column.settle_dates(sheet, values, order))?;
        let others = kept.iter().filter(|&&kept| !kept).count() - weightless;
        self.count_left_out(weightless, "have the weight 0", "")?;
        self.count_left_out(others, "lack a weight, a noise or an exposure", "")
    }

    fn rows(&self) -> usize {
        self.values.len() / self.columns.len()
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = f64> + Clone {
        self.values.iter().skip(column).step_by(self.columns.len()).copied()
    }

    fn count_left_out(&mut self, count: usize, cause: &str, detail: &str) -> Result<()> {
        let note = format!("{count} of {} rows {cause} and are left out{detail}", self.kept.len());
        if count > 0 && self.rows() < 2 {
            refuse!("{}: {note}; a fit needs at least 2 rows", self.sheet.name);
        }
        self.sheet.notes.extend((count > 0).then_some(note));
        Ok(())
    }

    fn drop_totals(&mut self) {
        let width = self.columns.len();
        let response = self.columns.iter().position(|column| column.part.is_response());
        if self.kept.last() == Some(&true)
            && response.is_some_and(|response| ends_with_totals(&self.values, width, response))
        {
            let stays: Vec<bool> = (1..=self.rows()).map(|row| row < self.rows()).collect();
            retain_rows(&mut self.values, &stays);
            retain_rows(&mut self.auxiliary.values, &stays);
            self.kept.pop();
            self.sheet.notes.push(TOTALS.to_owned());
        }
    }

    /// The last rows that lack all the responses.
    fn failed_rows(&self) -> Vec<FailedRow> {
        let lacks =
            |row: &&[f64]| row.iter().zip(&self.columns).all(|(value, own)| value.is_nan() || !own.part.is_response());
        let last: Vec<&[f64]> = self.values.rchunks(self.columns.len()).filter(lacks).take(MOST_FAILED).collect();
        let mut rows = vec![FailedRow::new(); last.len()];
        for (index, own) in self.columns.iter().enumerate().filter(|_| !last.is_empty()) {
            let column = own.typed(last.iter().rev().map(|row| row[index]));
            column.into_iter().for_each(|column| add_column(&mut rows, &self.sheet.header[own.place], column));
        }
        rows
    }

    /// Leaves out the rows that lack all the `responses`, or else those that lack any value.
    fn drop_rows_that_lack(&mut self, responses: bool) -> Result<()> {
        let width = self.columns.len();
        let needed: Vec<usize> =
            (0..width).filter(|&column| !responses || self.columns[column].part.is_response()).collect();
        let gaps = needed.iter().map(|&column| (self.cells(column).filter(|value| value.is_nan()).count(), column));
        let Some((most @ 1.., worst)) = gaps.max() else { return Ok(()) };
        let least = if responses { 1 } else { needed.len() };
        let known = |row: &[f64]| needed.iter().filter(|&&column| !row[column].is_nan()).count();
        let stays: Vec<bool> = self.values.chunks(width).map(|row| known(row) >= least).collect();
        retain_rows(&mut self.values, &stays);
        retain_rows(&mut self.auxiliary.values, &stays);
        for column in &mut self.left_out {
            if let Some(texts) = &mut column.texts {
                retain_rows(texts, &stays);
            }
        }
        self.kept.iter_mut().filter(|kept| **kept).zip(&stays).for_each(|(kept, stays)| *kept = *stays);
        let name = &self.sheet.header[self.columns[worst].place];
        if responses && needed.len() > 1 && most + 2 > stays.len() {
            refuse!("{}: fewer than 2 rows have the response {name:?}", self.sheet.name);
        }
        match responses {
            true if needed.len() > 1 => self.count_left_out(stays.len() - self.rows(), "lack every response", ""),
            true => self.count_left_out(most, &format!("lack the response {name:?}"), ""),
            false => self.count_left_out(
                stays.len() - self.rows(),
                "lack a value",
                &format!(", {most} of them in column {name:?}"),
            ),
        }
    }

    /// Leaves out the inputs that are empty, identifiers or free text.
    fn leave_out_columns(&mut self) -> Result<()> {
        let mut stays = vec![true; self.columns.len()];
        let mut left_out = Vec::new();
        let mut notes = Vec::new();
        let is_input = |column: &ColumnReader| !column.part.is_response() && column.part != Part::Key;
        for (index, column) in self.columns.iter().enumerate().filter(|(_, column)| is_input(column) && self.rows() > 1)
        {
            if let Some(flaw) = column.flaw(&self.sheet, self.cells(index))? {
                let name = self.sheet.header[column.place].clone();
                notes.push(format!("column {name:?} {flaw}, and is left out"));
                let is_empty = self.cells(index).all(f64::is_nan);
                match column.typed(self.cells(index)) {
                    _ if is_empty => left_out.push(LeftOut { name, texts: Some(Vec::new()) }),
                    Some(Column::Text(texts)) => left_out.push(LeftOut { name, texts: Some(texts) }),
                    _ => {}
                }
                stays[index] = false;
            }
        }
        self.left_out = left_out;
        self.retain_columns(&stays);
        if !self.columns.iter().any(is_input) {
            refuse!("{} has no input left: {}", self.sheet.name, notes.join("; "));
        }
        self.sheet.notes.extend(notes);
        Ok(())
    }

    fn retain_columns(&mut self, stays: &[bool]) {
        let mut stays = stays.iter().copied().cycle();
        self.columns.retain(|_| stays.next() == Some(true));
        self.values.retain(|_| stays.next() == Some(true));
    }

    fn finish(mut self) -> Result<Table> {
        let last = self.columns.len() - 1;
        let mut schema = self.parser.schema(&self.sheet);
        for (index, column) in self.columns.iter().enumerate() {
            let is_repeat = index == last && self.columns[..last].iter().any(|other| other.place == column.place);
            if !is_repeat && self.rows() > 0 {
                let cells = self.values.iter().skip(index).step_by(last + 1).copied();
                column.record(&mut schema, &mut self.sheet, &self.parser, cells);
            }
        }
        let places = self.auxiliary.places();
        let mut key = None;
        if self.columns[last].part == Part::Key {
            key = Some(self.columns[last].key(&self.sheet, self.cells(last).collect()));
            self.retain_columns(&(0..=last).map(|column| column < last).collect::<Vec<_>>());
        }
        let Self { mut sheet, columns, auxiliary, parser, space, left_out, mut values, kept } = self;
        let stride = columns.len();
        let width = 1 + columns.iter().take_while(|column| !column.part.is_response()).count();
        let mut variables = Vec::new();
        for (index, column) in columns.into_iter().enumerate() {
            variables.push(column.finish(&mut sheet, values.get_mut(index..).unwrap_or_default(), stride)?);
        }
        let other = |(index, own)| (own, values.iter().skip(index).step_by(stride).copied().collect());
        let other_responses: Vec<_> = (width..).zip(variables.split_off(width)).map(other).collect();
        if width < stride {
            let mut columns = (0..stride).cycle();
            values.retain(|_| columns.next() < Some(width));
        }
        let Variable { name: target, levels, boolean, .. } = variables.pop().unwrap_or_default();
        let (truths, levels) = if boolean { (levels, Vec::new()) } else { (Vec::new(), levels) };
        let auxiliary = auxiliary.finish(&sheet);
        for (place, (_, (name, values))) in places.into_iter().zip(auxiliary.listed()) {
            schema.numbers.insert(name.clone(), Numbers::new(parser.unit(place), values.iter().copied()));
        }
        let mut table =
            Table::of(variables, target, values).map_err(|error| Error::Input(format!("{}: {error}", sheet.name)))?;
        sheet.notes.append(&mut table.notes);
        Ok(Table {
            notes: sheet.named_notes(),
            header: sheet.header,
            dropped: (0..kept.len()).filter(|&row| !kept[row]).collect(),
            blocks: key.as_ref().map(|(_, values)| Blocks::of(&table, &space, values)).transpose()?,
            key,
            levels,
            truths,
            other_responses,
            auxiliary,
            left_out,
            schema: Some(schema),
            ..table
        })
    }
}

/// `values` lists the rows one after another.
fn retain_rows<T>(values: &mut Vec<T>, stays: &[bool]) {
    let width = values.len() / stays.len();
    let mut stays = stays.iter().flat_map(|&stays| std::iter::repeat_n(stays, width));
    values.retain(|_| stays.next() == Some(true));
}

fn lacking(sheet: &Sheet, place: usize, remedy: &str) -> Error {
    let text = cell::text(sheet.field(place));
    let word = if text.is_empty() { String::new() } else { format!(" ({text:?}; --na sets the words for that)") };
    Error::Input(format!("{}: the value is missing{word}. Fill it in, or pass {remedy}", sheet.cell(place)))
}

/// The places of the inputs, and those of the responses. The column at `key` is no response unless it is among the `names`, and the
/// `auxiliary` ones are neither.
fn choose(
    sheet: &mut Sheet,
    selection: &Selection,
    names: &[String],
    key: Option<usize>,
    auxiliary: &[usize],
) -> Result<(Vec<usize>, Vec<usize>)> {
    let mut places = sheet.find(&selection.inputs, "--inputs: ")?;
    let mut targets = sheet.find(names, "--target: ")?;
    if let Some(twice) = (1..names.len()).find(|&index| targets[..index].contains(&targets[index])) {
        refuse!("--target names {:?} twice", names[twice]);
    }
    if let Some(name) = selection.ignore.iter().find(|name| !sheet.header.contains(name)) {
        refuse!("--ignore: {} has no column {name:?}; {}", sheet.name, sheet.columns());
    }
    if let Some(name) = selection.ignore.iter().find(|&name| selection.inputs.contains(name) || names.contains(name)) {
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
            _ if labels && !targets.contains(&place) => {
                sheet.notes.extend(all.then(|| format!("column {} holds row names, and is left out", place + 1)));
            }
            "" if all => {
                refuse!("{}: column {} has no name; name it, remove it, or choose --inputs", sheet.name, place + 1)
            }
            _ => usable.push(place),
        }
    }
    targets.extend(usable.iter().copied().rfind(|&place| Some(place) != key).filter(|_| names.is_empty()));
    if all {
        places = usable.into_iter().filter(|place| !targets.contains(place)).collect();
        for (place, what) in sheet.typed().map_or(Vec::new(), |typed| typed.unusable.clone()) {
            if let Some(index) = places.iter().position(|&other| other == place) {
                sheet
                    .notes
                    .push(format!("column {:?} holds {what}, and is left out", sheet.header[places.remove(index)]));
            }
        }
    }
    if targets.is_empty() || places.is_empty() {
        let hint = if sheet.typed().is_some() { "" } else { ". If they are not split right, pass --separator" };
        refuse!("{} needs an input column and a response column; {}{hint}", sheet.name, sheet.columns());
    }
    if let Some(&target) = targets.iter().find(|target| places.contains(target)) {
        refuse!("--inputs names {:?}, which is the response; choose another --target", sheet.header[target]);
    }
    places.sort_unstable();
    places.dedup();
    // A name that two columns have is refused.
    sheet.find(&places.iter().chain(&targets).map(|&place| sheet.header[place].clone()).collect::<Vec<_>>(), "")?;
    Ok((places, targets))
}
