//! Streams the rows to predict.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::date_column::{DateReader, agreed, shown_order};
use super::levels::Aliases;
use super::new_header::{adopt_names, named};
use super::sheet::Sheet;
use super::totals::{TOTALS, ends_with_totals};
use super::values::Values;
use super::{Column, Format, cell, listed, shortened};
use crate::data::{Auxiliary, Precedent, Scaling, Transform, Variable};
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
    pub(super) sheet: Sheet,
    pub(super) parser: Values,
    /// For each input.
    aliases: Vec<Aliases>,
    /// By the index of their input.
    dates: HashMap<usize, DateReader>,
    /// The training file's encoding, unless a name or a level among the first rows shows that this file's is read rightly.
    unproven_encoding: Option<Option<String>>,
    /// Each with its place, unless the run ignores it and the file lacks it.
    inputs: Vec<(Variable, Option<usize>)>,
    /// The index of each response among those, and whether it may hold words for true and false besides numbers.
    responses: Vec<(usize, bool)>,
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
    /// For a run whose outputs have these `scalings`. Any `responses` that are to be read follow the inputs.
    pub(crate) fn open(
        source: Source,
        format: &Format,
        scalings: &[&Scaling],
        responses: Vec<(Variable, bool)>,
        keep: &[String],
    ) -> Result<Self> {
        let with_given = scalings.iter().find(|own| own.response_model.given().is_some());
        let scaling @ Scaling { variables, header, response_model, .. } = *with_given.unwrap_or(&scalings[0]);
        let (targets, has_truths): (Vec<Variable>, Vec<bool>) = responses.into_iter().unzip();
        let mut inputs = [variables.clone(), targets].concat();
        let mut ignored: Vec<bool> = (0..inputs.len()).map(|input| input < variables.len()).collect();
        for own in scalings {
            ignored.iter_mut().zip(own.ignored()).for_each(|(by_all, by_own)| *by_all &= by_own);
            // A new level is read as one that is rare in every output.
            for (input, own) in inputs.iter_mut().zip(&own.variables) {
                input.pooled.retain(|level| own.pooled.binary_search(level).is_ok());
            }
        }
        let names: Vec<String> = inputs.iter().map(|input| input.name.clone()).collect();
        let needed: Vec<String> =
            names.iter().zip(&ignored).filter(|(_, ignored)| !**ignored).map(|(name, _)| name.clone()).collect();
        let precedent = Precedent::of(scaling.schema.as_ref());
        let mut sheet = named(source, format, precedent, &needed, &names, header)?;
        adopt_names(&mut sheet, &Vec::from_iter(response_model.given().cloned()));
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
        // Where the inputs are all that a row has, a data frame writes one that lacks them all as bare separators.
        let known: HashSet<&String> = names.iter().chain(response_model.given()).collect();
        sheet.keeps_blanks = has_truths.is_empty() && sheet.header.iter().all(|name| known.contains(name));
        let reader = Self::new(sheet, format, precedent, inputs.into_iter().zip(is_read).collect(), given, keep, &[])?;
        Ok(Self { responses: (variables.len()..).zip(has_truths).collect(), ..reader })
    }

    /// For more rows of a table: its `columns`, each with whether it is read. A new level follows its column's known ones. `others` are
    /// the places of columns that the caller reads.
    pub(super) fn growing(
        sheet: Sheet,
        format: &Format,
        precedent: Precedent,
        columns: Vec<(Variable, bool)>,
        others: &[usize],
    ) -> Result<Self> {
        let new_levels = Some(vec![Default::default(); columns.len()]);
        Ok(Self { new_levels, ..Self::new(sheet, format, precedent, columns, None, &[], others)? })
    }

    /// The columns of such a reader, with their new levels.
    pub(super) fn grown(&mut self) -> Vec<Variable> {
        let grown = |((variable, _), new): (&(Variable, _), HashMap<String, usize>)| {
            let mut new: Vec<_> = new.into_iter().collect();
            new.sort_unstable_by_key(|&(_, place)| place);
            let levels = variable.levels.iter().cloned().chain(new.into_iter().map(|(level, _)| level)).collect();
            Variable { levels, ..variable.clone() }
        };
        self.inputs.iter().zip(self.new_levels.take().into_iter().flatten()).map(grown).collect()
    }

    /// The names of all of a file's columns, and their numbers, row after row.
    pub(crate) fn every_column(path: &Path) -> Result<(Vec<String>, Vec<f64>)> {
        let sheet = Sheet::open(path, &Format::default(), &[], Precedent::None)?;
        if let Some(column) = sheet.header.iter().position(String::is_empty) {
            refuse!("{}: column {} has no name; name it or remove it", sheet.name, column + 1);
        }
        let inputs = sheet.header.iter().map(|name| (Variable::numeric(name), true)).collect();
        let mut reader = Self::new(sheet, &Format::default(), Precedent::None, inputs, None, &[], &[])?;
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
        precedent: Precedent,
        inputs: Vec<(Variable, bool)>,
        given_column: Option<GivenColumn>,
        keep: &[String],
        others: &[usize],
    ) -> Result<Self> {
        let names: Vec<String> =
            inputs.iter().filter(|(_, is_read)| *is_read).map(|(input, _)| input.name.clone()).collect();
        let mut places = sheet.find(&names, "")?.into_iter();
        let inputs: Vec<_> =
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
        let others = [given.as_slice(), others].concat();
        sheet.select(
            &those(|_| true, &[&others[..], &kept_columns].concat()),
            &those(|input| !input.is_numeric(), &kept_columns),
        )?;
        let numeric = those(|input| input.levels.is_empty() && !input.date, &others);
        let parser = Values::new(&sheet, &numeric, format, precedent);
        let dated = || {
            inputs.iter().enumerate().filter_map(|(j, (input, place))| Some((j, input, place.filter(|_| input.date)?)))
        };
        // One column speaks for the others, unless the training file's had different orders.
        let orders = || dated().filter_map(|(_, input, _)| input.date_order);
        let is_uniform = orders().next().is_none() || agreed(orders()).is_some();
        let of_file =
            (is_uniform && dated().next().is_some()).then(|| shown_order(&sheet, 0..sheet.header.len())).flatten();
        let reader = |(j, input, place): (usize, &Variable, usize)| {
            let shown = shown_order(&sheet, [place].into_iter()).or(of_file);
            (j, DateReader::of(input, shown, format, precedent))
        };
        let dates = dated().map(reader).collect();
        let is_known = |(input, place): &(Variable, Option<usize>)| {
            let mut foreign = place.iter().flat_map(|&place| sheet.sample(place)).filter(|text| !text.is_ascii());
            (place.is_some() && !input.name.is_ascii())
                || foreign.any(|text| input.levels.iter().any(|level| *level == text))
        };
        let unproven_encoding = (precedent.schema())
            .filter(|_| format.encoding.is_none() && sheet.separator.is_some() && !inputs.iter().any(is_known))
            .map(|schema| schema.encoding.clone());
        Ok(Self {
            sheet,
            parser,
            aliases: inputs.iter().map(|_| Aliases::default()).collect(),
            dates,
            unproven_encoding,
            inputs,
            responses: Vec::new(),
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
            if !self.read_row(&mut values)? {
                break;
            }
        }
        let width = self.inputs.len();
        let is_whole = rows == usize::MAX && values.len() == self.rows * width;
        if self.responses.first().is_some_and(|&(response, _)| is_whole && ends_with_totals(&values, width, response)) {
            values.truncate(values.len() - width);
            self.given.truncate(self.rows - 1);
            self.sheet.notes.push(TOTALS.to_owned());
        }
        Ok(values)
    }

    /// Adds the next row to some `values`, if there is one.
    pub(super) fn read_row(&mut self, values: &mut Vec<f64>) -> Result<bool> {
        if !self.sheet.advance()? {
            return Ok(false);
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
        Ok(true)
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
        let Self { sheet, parser, dates, aliases, new_levels, unproven_encoding, .. } = self;
        let variable = &self.inputs[input].0;
        let response = self.responses.iter().copied().find(|&(index, _)| index == input);
        let truth = |text: &str| cell::boolean(text).map(|truth| f64::from(u8::from(truth)));
        let value = if variable.date
            && let Some(dates) = dates.get_mut(&input)
        {
            dates.read(sheet, place, parser, None)?
        } else if variable.is_numeric() {
            let word = if matches!(response, Some((_, true))) { truth(&sheet.text(place)?) } else { None };
            word.map_or_else(|| parser.number(sheet, place, HINT), |truth| Ok(Some(truth)))?
        } else {
            let text = sheet.text(place)?;
            let known = match variable.boolean {
                true => truth(&text).or(cell::first_number(&text).filter(|value| [0.0, 1.0].contains(value))),
                false => aliases[input].find(&variable.levels, &text, sheet.record.is_typed_text(place)),
            };
            let refusal = |what: &str| refuse!("{}: {:?} is {what}", sheet.cell(place), shortened(&text));
            match known {
                Some(_) => known,
                None if !text.is_ascii()
                    && unproven_encoding.as_ref().is_some_and(|known| known.as_deref() != sheet.other_encoding())
                    && !variable.levels.iter().all(|level| level.is_ascii()) =>
                {
                    return refusal(
                        "no level of the run, whose table had another encoding; pass --encoding to say which this file has",
                    );
                }
                None if parser.is_missing(&text, variable.boolean) => {
                    aliases[input].find(&variable.levels, Variable::MISSING, true)
                }
                None if variable.boolean => return refusal("neither true nor false"),
                None if let Some(new) = new_levels => {
                    let count = new[input].len();
                    Some((variable.levels.len() + *new[input].entry(text.into_owned()).or_insert(count)) as f64)
                }
                None if response.is_some() => {
                    return refusal(&format!(
                        "{} of the response's levels, {}",
                        if variable.levels.len() > 2 { "none" } else { "neither" },
                        listed(&variable.levels)
                    ));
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
            match self.responses.len() {
                0 => "lack their exposure, and have empty results",
                1 => "lack their response or exposure, and are left out",
                _ => "lack a response or their exposure, and count only for the responses that they have",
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
