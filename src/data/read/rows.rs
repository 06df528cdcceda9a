//! Streams the rows to predict.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::dates::{self, Date};
use super::sheet::Sheet;
use super::totals::{TOTALS, ends_with_totals};
use super::values::Values;
use super::{Column, Format, cell, listed, shortened};
use crate::data::{Auxiliary, Scaling, Transform, Variable};
use crate::error::{Result, refuse};
use crate::memory;

/// The copies that a simulation makes of its rows.
const SIMULATION_COPIES: f64 = 3.0;
const HINT: &str = ". Correct it, or pass --na if it marks a missing value";

/// Where some rows are.
pub enum Source<'a> {
    File(&'a Path),
    Columns(Vec<(String, Column)>),
}

/// Reads a run's inputs from a file, a block of rows at a time. [`Run::reader`](crate::Run::reader) opens one.
pub struct RowReader {
    sheet: Sheet,
    parser: Values,
    /// Each with its place, unless the run ignores it and the file lacks it.
    inputs: Vec<(Variable, Option<usize>)>,
    /// The index of the response among those, and whether it may hold words for true and false besides numbers.
    response: Option<(usize, bool)>,
    given_column: Option<GivenColumn>,
    /// Its values in the rows of the last block.
    given: Vec<f64>,
    /// The places of the columns that are carried through, and their cells in those rows.
    kept_columns: Vec<usize>,
    kept: Vec<String>,
    /// If levels that no training row had are kept: by input, each with its place among those.
    new_levels: Option<Vec<HashMap<String, usize>>>,
    /// The rows so far: those of each kind of `Lack`, and all.
    lacks: [Tally; 3],
    rows: usize,
}

/// What a row may lack.
#[derive(Clone, Copy)]
enum Lack {
    Input,
    KnownLevel,
    /// Its response or its exposure.
    Essential,
}

#[derive(Default)]
struct Tally {
    rows: usize,
    /// The place of the first such cell, and the index of the last such row.
    first: Option<String>,
    last: Option<usize>,
}

/// The column that predictions depend on besides the inputs.
#[derive(Clone, Copy)]
struct GivenColumn {
    place: usize,
    may_be_negative: bool,
    /// What an empty cell counts as, if not as a missing value.
    usual: Option<f64>,
}

impl std::fmt::Debug for RowReader {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("RowReader").field("file", &self.sheet.name).finish_non_exhaustive()
    }
}

impl RowReader {
    /// For a run of this `scaling`. The `response`, if it is to be read, follows the inputs.
    pub(crate) fn open(
        source: Source,
        format: &Format,
        scaling: &Scaling,
        response: bool,
        keep: &[String],
    ) -> Result<Self> {
        let Scaling { variables, header, response_model, .. } = scaling;
        let target = Variable { levels: response_model.levels.clone(), ..Variable::numeric(&scaling.response.name) };
        let has_truths = target.levels.is_empty() && scaling.response.range == Some([0.0, 1.0]);
        let inputs: Vec<Variable> = variables.iter().cloned().chain(response.then_some(target)).collect();
        let names: Vec<String> = inputs.iter().map(|input| input.name.clone()).collect();
        let ignored = [scaling.ignored(), vec![false]].concat();
        let needed: Vec<String> =
            names.iter().zip(&ignored).filter(|(_, ignored)| !**ignored).map(|(name, _)| name.clone()).collect();
        let mut sheet = named(source, format, &needed, &names, header)?;
        adopt_capitals(&mut sheet, &Vec::from_iter(response_model.given().cloned()));
        let mut given = None;
        if let Some(name) = response_model.given() {
            if sheet.header.contains(name) {
                given = sheet.find(std::slice::from_ref(name), "")?.pop();
            } else {
                let usual = match response_model.columns {
                    Auxiliary { offset: Some(_), .. } => "an exposure of 1",
                    Auxiliary { noise: Some(_), .. } => "the training rows' root mean square noise",
                    _ if scaling.response.transform == Transform::Log => "the training rows' mean weight",
                    _ => "a weight of 1",
                };
                sheet.notes.push(format!("there is no column {name:?}, so each row is predicted with {usual}"));
            }
        }
        let given = given.map(|place| GivenColumn {
            place,
            may_be_negative: response_model.logarithmic_offset,
            usual: response_model.precision_from.map(|[_, usual]| usual),
        });
        let present: HashSet<&String> = sheet.header.iter().collect();
        let is_read: Vec<bool> = inputs
            .iter()
            .zip(ignored)
            .map(|(input, ignored)| !input.identifier && (!ignored || present.contains(&input.name)))
            .collect();
        let reader = Self::new(sheet, format, inputs.into_iter().zip(is_read).collect(), given, keep)?;
        Ok(Self { response: response.then_some((variables.len(), has_truths)), ..reader })
    }

    /// These `columns` of some rows, row after row, and the notes. A new level follows its column's known ones. An identifier
    /// that is not there is NaN. The rows of a file without names have the columns of the `header`.
    pub(super) fn growing(
        source: Source,
        format: &Format,
        columns: &mut [Variable],
        header: &[String],
    ) -> Result<(Vec<f64>, Vec<String>)> {
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        let needed: Vec<String> =
            columns.iter().filter(|column| !column.identifier).map(|column| column.name.clone()).collect();
        let sheet = named(source, format, &needed, &names, header)?;
        let read = columns
            .iter()
            .map(|column| (column.clone(), !column.identifier || sheet.header.contains(&column.name)))
            .collect();
        let mut reader = Self {
            new_levels: Some(vec![Default::default(); columns.len()]),
            ..Self::new(sheet, format, read, None, &[])?
        };
        let values = reader.read(usize::MAX)?;
        for (column, new) in columns.iter_mut().zip(reader.new_levels.into_iter().flatten()) {
            let mut new: Vec<_> = new.into_iter().collect();
            new.sort_unstable_by_key(|&(_, place)| place);
            column.levels.extend(new.into_iter().map(|(level, _)| level));
        }
        if values.is_empty() {
            refuse!("{} has no rows", reader.sheet.name);
        }
        Ok((values, reader.sheet.named_notes()))
    }

    /// The names of all of a file's columns, and their numbers, row after row.
    pub(crate) fn every_column(path: &Path) -> Result<(Vec<String>, Vec<f64>)> {
        let sheet = Sheet::open(path, &Format::default(), &[])?;
        if let Some(column) = sheet.header.iter().position(String::is_empty) {
            refuse!("{}: column {} has no name; name it or remove it", sheet.name, column + 1);
        }
        let inputs = sheet.header.iter().map(|name| (Variable::numeric(name), true)).collect();
        let mut reader = Self::new(sheet, &Format::default(), inputs, None, &[])?;
        let values = reader.read(usize::MAX)?;
        memory::check(&reader.sheet.name, SIMULATION_COPIES * values.len() as f64, "use fewer rows or columns")?;
        match &reader.lacks[Lack::Input as usize].first {
            Some(place) => refuse!("{place}: the value is missing"),
            None => Ok((reader.sheet.header, values)),
        }
    }

    /// `inputs` says of each whether it is read.
    fn new(
        mut sheet: Sheet,
        format: &Format,
        inputs: Vec<(Variable, bool)>,
        given_column: Option<GivenColumn>,
        keep: &[String],
    ) -> Result<Self> {
        let names: Vec<String> =
            inputs.iter().filter(|(_, is_read)| *is_read).map(|(input, _)| input.name.clone()).collect();
        let mut places = sheet.find(&names, "")?.into_iter();
        let mut inputs: Vec<_> =
            inputs.into_iter().map(|(input, is_read)| (input, is_read.then(|| places.next()).flatten())).collect();
        let kept_columns = sheet.find(keep, "--keep: ")?;
        let those = |kind: fn(&Variable) -> bool, more: &[usize]| -> Vec<usize> {
            inputs
                .iter()
                .filter(|(input, _)| kind(input))
                .filter_map(|&(_, place)| place)
                .chain(more.iter().copied())
                .collect()
        };
        let given = given_column.map(|column| column.place);
        sheet.select(
            &those(|_| true, &[given.as_slice(), &kept_columns].concat()),
            &those(|input| !input.is_numeric(), &kept_columns),
        )?;
        let parser =
            Values::new(&sheet, &those(|input| input.levels.is_empty() && !input.date, given.as_slice()), format);
        for (input, place) in inputs.iter_mut().filter(|(input, _)| input.date) {
            let shown = || sheet.sample((*place)?).find_map(|text| dates::needed_order(&text));
            input.date_order = format.dates.or_else(shown).or(input.date_order);
        }
        Ok(Self {
            sheet,
            parser,
            inputs,
            response: None,
            given_column,
            given: Vec::new(),
            kept_columns,
            kept: Vec::new(),
            new_levels: None,
            lacks: Default::default(),
            rows: 0,
        })
    }

    /// Up to `rows` more rows, one after another, as [`Predictor::predict`](crate::Predictor::predict) takes them. NaN stands for
    /// a missing value or a new level. Empty at the end of the file.
    pub fn read(&mut self, rows: usize) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        self.given.clear();
        self.kept.clear();
        for _ in 0..rows {
            if !self.sheet.advance()? {
                break;
            }
            let bytes = size_of_val(&values[..]);
            memory::check_growth(&self.sheet.name, bytes, bytes + self.inputs.len() * size_of::<f64>())?;
            for input in 0..self.inputs.len() {
                values.push(self.inputs[input].1.map_or(Ok(f64::NAN), |place| self.value(input, place))?);
            }
            if let Some(GivenColumn { place, may_be_negative, usual }) = self.given_column {
                let value = match self.parser.number(&self.sheet, place, HINT)?.or(usual) {
                    Some(value) if value < 0.0 && !may_be_negative => {
                        refuse!("{}: {value} is negative", self.sheet.cell(place))
                    }
                    Some(value) => value,
                    None => self.count(Lack::Essential, place),
                };
                self.given.push(value);
            }
            for &place in &self.kept_columns {
                self.kept.push(self.sheet.text(place)?.into_owned());
            }
            self.rows += 1;
        }
        let width = self.inputs.len();
        let is_whole = rows == usize::MAX && values.len() == self.rows * width;
        if self.response.is_some_and(|(response, _)| is_whole && ends_with_totals(&values, width, response)) {
            values.truncate(values.len() - width);
            self.given.truncate(self.rows - 1);
            self.sheet.notes.push(TOTALS.to_owned());
        }
        Ok(values)
    }

    /// For each row of the last [`read`](Self::read), its weight, known noise or exposure, as
    /// [`Predictor::predict_given`](crate::Predictor::predict_given) takes them, but with NaN for a missing exposure. Empty unless
    /// the run's predictions depend on such a column, and the file has it.
    pub fn given(&self) -> &[f64] {
        &self.given
    }

    /// For those rows, one after another, the texts of the columns that [`Run::reader_keeping`](crate::Run::reader_keeping) named.
    pub fn kept(&self) -> &[String] {
        &self.kept
    }

    /// Counts the current row for what it lacks in a column. Returns NaN.
    fn count(&mut self, lack: Lack, place: usize) -> f64 {
        let tally = &mut self.lacks[lack as usize];
        tally.rows += usize::from(tally.last.replace(self.rows) != Some(self.rows));
        tally.first.get_or_insert_with(|| self.sheet.cell(place));
        f64::NAN
    }

    fn value(&mut self, input: usize, place: usize) -> Result<f64> {
        let Self { sheet, parser, new_levels, .. } = self;
        let variable = &mut self.inputs[input].0;
        let response = self.response.filter(|&(index, _)| index == input);
        let truth = |text: &str| cell::boolean(text).map(|truth| f64::from(u8::from(truth)));
        let value = if variable.date {
            match dates::read(sheet, place, parser, &mut variable.date_order)? {
                Date::Missing => None,
                Date::Known(days) => Some(days),
                Date::Ambiguous(both) => refuse!("{}", dates::ambiguity(sheet, place, both)),
            }
        } else if variable.is_numeric() {
            let word = if matches!(response, Some((_, true))) { truth(&sheet.text(place)?) } else { None };
            word.map_or_else(|| parser.number(sheet, place, HINT), |truth| Ok(Some(truth)))?
        } else {
            let text = sheet.text(place)?;
            let known = match variable.boolean {
                true => truth(&text).or(number(&text).filter(|value| [0.0, 1.0].contains(value))),
                false => level(&variable.levels, &text, sheet.record.is_typed_text(place)),
            };
            let refusal = |what: &str| refuse!("{}: {:?} is {what}", sheet.cell(place), shortened(&text));
            match known {
                Some(_) => known,
                None if parser.is_missing(&text, variable.boolean) => level(&variable.levels, Variable::MISSING, true),
                None if variable.boolean => return refusal("neither true nor false"),
                None if let Some(new) = new_levels => {
                    let count = new[input].len();
                    Some((variable.levels.len() + *new[input].entry(text.into_owned()).or_insert(count)) as f64)
                }
                None if response.is_some() => {
                    return refusal(&format!("neither of the response's levels, {}", listed(&variable.levels)));
                }
                None => {
                    let rare = variable.pooled.first().map(|&level| level as f64);
                    let unknown = self.count(Lack::KnownLevel, place);
                    return Ok(rare.unwrap_or(unknown));
                }
            }
        };
        Ok(value.unwrap_or_else(|| self.count(if response.is_some() { Lack::Essential } else { Lack::Input }, place)))
    }

    /// What was made of the file so far, for its user to check.
    pub fn notes(&self) -> Vec<String> {
        let Self { sheet: Sheet { name, blanks, .. }, rows, .. } = self;
        let blanks = (*blanks > 0).then(|| format!("{name}: {blanks} rows hold only separators, and are skipped"));
        let fates = [
            "lack an input, and their predictions allow for what it may be",
            "have a level that no training row had, which counts as a rare or an unknown one",
            if self.response.is_some() {
                "lack their response or exposure, and are left out"
            } else {
                "lack their exposure, and have empty results"
            },
        ];
        let note = |(tally, fate): (&Tally, &str)| {
            Some(format!("{} of {rows} rows {fate}; the first is in {}", tally.rows, tally.first.as_ref()?))
        };
        self.sheet
            .named_notes()
            .into_iter()
            .chain(blanks)
            .chain(self.lacks.iter().zip(fates).filter_map(note))
            .collect()
    }
}

/// Opens rows that have the `needed` columns among those of these `names`. Without names of their own they have all of those, or the `header`'s.
fn named(source: Source, format: &Format, needed: &[String], names: &[String], header: &[String]) -> Result<Sheet> {
    let mut sheet = match source {
        Source::File(path) => Sheet::open(path, format, needed)?,
        Source::Columns(columns) => Sheet::of_columns(columns)?,
    };
    if !sheet.has_header {
        let Some(order) = [names, header].into_iter().find(|order| order.len() == sheet.header.len()) else {
            refuse!(
                "{} has no header, and {} columns. It needs names, or the run's {} inputs in their order: {}",
                sheet.name,
                sheet.header.len(),
                names.len(),
                listed(names)
            );
        };
        sheet.header = order.to_vec();
        sheet.notes.push(format!("its columns are taken to be {}", listed(order)));
    }
    adopt_capitals(&mut sheet, names);
    Ok(sheet)
}

fn number(text: &str) -> Option<f64> {
    cell::readings(text).into_iter().flatten().next().map(|number| number.value)
}

/// The index of a text among the sorted `levels`, or of the only one that differs in its capitals or by the apostrophe that keeps
/// it a text in a spreadsheet. Unless it is `typed`, also of
/// the only one of the same number, as 3.0 is of the code 3.
fn level(levels: &[String], text: &str, typed: bool) -> Option<f64> {
    let alike = || {
        let code = number(text).filter(|_| !typed);
        let is_alike = |level: &String| {
            level.eq_ignore_ascii_case(text.strip_prefix('\'').unwrap_or(text))
                || code.is_some() && number(level) == code
        };
        let mut alike = (0..levels.len()).filter(|&level| is_alike(&levels[level]));
        alike.next().filter(|_| alike.next().is_none())
    };
    levels.binary_search_by(|level| level.as_str().cmp(text)).ok().or_else(alike).map(|level| level as f64)
}

/// An input that no column is called exactly takes the only spare one whose name differs in its capitals.
fn adopt_capitals(sheet: &mut Sheet, names: &[String]) {
    let present: HashSet<_> = sheet.header.iter().cloned().collect();
    let wanted: HashSet<_> = names.iter().collect();
    let mut spare = HashMap::<_, Vec<usize>>::new();
    for (place, name) in sheet.header.iter().enumerate().filter(|(_, name)| !wanted.contains(name)) {
        spare.entry(name.to_lowercase()).or_default().push(place);
    }
    for name in names.iter().filter(|name| !present.contains(*name)) {
        if let Some(&[place]) = spare.remove(&name.to_lowercase()).as_deref() {
            sheet.notes.push(format!("column {:?} is taken to be {name:?}", sheet.header[place]));
            sheet.header[place] = name.clone();
        }
    }
}
