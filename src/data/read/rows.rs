//! Streams the rows to predict.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::sheet::Sheet;
use super::values::Values;
use super::{Format, cell, listed, shortened};
use crate::data::{Auxiliary, Scaling, Transform, Variable};
use crate::error::{Result, refuse};
use crate::memory;

/// The copies that a simulation makes of its rows.
const SIMULATION_COPIES: f64 = 3.0;

/// Reads a run's inputs from a file, a block of rows at a time. [`Run::reader`](crate::Run::reader) opens one.
pub struct RowReader {
    sheet: Sheet,
    parser: Values,
    /// The inputs, with their places in the file.
    inputs: Vec<(Variable, usize)>,
    unseen_is_missing: bool,
    /// A numeric input that may also hold words for true and false.
    truths: Option<usize>,
    given_column: Option<GivenColumn>,
    /// Its values in the rows of the last block.
    given: Vec<f64>,
    /// Where the first value was missing.
    first_gap: Option<String>,
    /// The rows so far that lack a value.
    gaps: usize,
    /// All rows so far.
    rows: usize,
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
    pub(crate) fn open(path: &Path, format: &Format, scaling: &Scaling, response: bool) -> Result<Self> {
        let Scaling { variables, header, response_model, .. } = scaling;
        let target = Variable { levels: response_model.levels.clone(), ..Variable::numeric(&scaling.response.name) };
        let has_truths = response && target.levels.is_empty() && scaling.response.range == Some([0.0, 1.0]);
        let inputs: Vec<Variable> = variables.iter().cloned().chain(response.then_some(target)).collect();
        let names: Vec<String> = inputs.iter().map(|input| input.name.clone()).collect();
        let mut sheet = Sheet::open(path, format, &names)?;
        if !sheet.has_header {
            let Some(order) = [&names[..], header].into_iter().find(|order| order.len() == sheet.header.len()) else {
                refuse!(
                    "{} has no header, and {} columns. It needs names, or the run's {} inputs in their order: {}",
                    sheet.name,
                    sheet.header.len(),
                    names.len(),
                    listed(&names)
                );
            };
            sheet.header = order.to_vec();
            sheet.notes.push(format!("its columns are taken to be {}", listed(order)));
        }
        adopt_capitals(&mut sheet, &names.iter().chain(response_model.given()).cloned().collect::<Vec<_>>());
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
        let reader = Self::new(sheet, format, inputs, given)?;
        Ok(Self { truths: has_truths.then_some(variables.len()), ..reader })
    }

    /// The names of all of a file's columns, and their numbers, row after row.
    pub(crate) fn every_column(path: &Path) -> Result<(Vec<String>, Vec<f64>)> {
        let sheet = Sheet::open(path, &Format::default(), &[])?;
        if let Some(column) = sheet.header.iter().position(String::is_empty) {
            refuse!("{}: column {} has no name; name it or remove it", sheet.name, column + 1);
        }
        let inputs = sheet.header.iter().map(|name| Variable::numeric(name)).collect();
        let mut reader = Self::new(sheet, &Format::default(), inputs, None)?;
        let values = reader.read(usize::MAX)?;
        memory::check(&reader.sheet.name, SIMULATION_COPIES * values.len() as f64, "use fewer rows or columns")?;
        match reader.first_gap {
            Some(place) => refuse!("{place}: the value is missing"),
            None => Ok((reader.sheet.header, values)),
        }
    }

    fn new(
        mut sheet: Sheet,
        format: &Format,
        inputs: Vec<Variable>,
        given_column: Option<GivenColumn>,
    ) -> Result<Self> {
        let places = sheet.find(&inputs.iter().map(|input| input.name.clone()).collect::<Vec<_>>(), "")?;
        let inputs: Vec<_> = inputs.into_iter().zip(places.iter().copied()).collect();
        let those = |kind: fn(&Variable) -> bool| -> Vec<usize> {
            inputs.iter().filter(|(input, _)| kind(input)).map(|&(_, place)| place).collect()
        };
        let and_given =
            |places: Vec<usize>| places.into_iter().chain(given_column.map(|column| column.place)).collect::<Vec<_>>();
        sheet.select(&and_given(places), &those(|input| !input.is_numeric()))?;
        let parser = Values::new(&sheet, &and_given(those(|input| input.levels.is_empty())), format);
        Ok(Self {
            sheet,
            parser,
            inputs,
            unseen_is_missing: false,
            truths: None,
            given_column,
            given: Vec::new(),
            first_gap: None,
            gaps: 0,
            rows: 0,
        })
    }

    /// Takes a level that no training row had as a missing value, instead of as an error.
    pub fn allow_unseen(&mut self) {
        self.unseen_is_missing = true;
    }

    /// The next `rows` rows at most, as [`Predictor::predict`](crate::Predictor::predict) takes them, but with NaN for
    /// a missing value. Empty at the end of the file.
    pub fn read(&mut self, rows: usize) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        self.given.clear();
        for _ in 0..rows {
            if !self.sheet.advance()? {
                break;
            }
            let bytes = size_of_val(&values[..]);
            memory::check_growth(&self.sheet.name, bytes, bytes + self.inputs.len() * size_of::<f64>())?;
            let mut whole = true;
            for input in 0..self.inputs.len() {
                let value = self.value(input)?;
                if value.is_none() {
                    self.first_gap.get_or_insert_with(|| self.sheet.cell(self.inputs[input].1));
                    whole = false;
                }
                values.push(value.unwrap_or(f64::NAN));
            }
            if let Some(GivenColumn { place, may_be_negative, usual }) = self.given_column {
                let value = self
                    .parser
                    .number(&self.sheet, place, ". Correct it, or pass --na if it marks a missing value")?
                    .or(usual);
                match value {
                    Some(value) if value < 0.0 && !may_be_negative => {
                        refuse!("{}: {value} is negative", self.sheet.cell(place))
                    }
                    Some(_) => {}
                    None => {
                        self.first_gap.get_or_insert_with(|| self.sheet.cell(place));
                        whole = false;
                    }
                }
                self.given.push(value.unwrap_or(f64::NAN));
            }
            self.gaps += usize::from(!whole);
            self.rows += 1;
        }
        Ok(values)
    }

    /// For each row of the last [`read`](Self::read), its weight, known noise or exposure, as
    /// [`Predictor::predict_given`](crate::Predictor::predict_given) takes them, but with NaN for a missing exposure. Empty unless
    /// the run's predictions depend on such a column, and the file has it.
    pub fn given(&self) -> &[f64] {
        &self.given
    }

    fn value(&mut self, input: usize) -> Result<Option<f64>> {
        let (Variable { levels, boolean, .. }, place) = &self.inputs[input];
        if self.truths == Some(input)
            && let Some(truth) = cell::boolean(&self.sheet.text(*place)?)
        {
            return Ok(Some(u8::from(truth).into()));
        }
        if levels.is_empty() && !boolean {
            return self.parser.number(&self.sheet, *place, ". Correct it, or pass --na if it marks a missing value");
        }
        let text = self.sheet.text(*place)?;
        let number = |text: &str| cell::readings(text).into_iter().flatten().next().map(|number| number.value);
        let level = if *boolean {
            cell::boolean(&text)
                .map(usize::from)
                .or_else(|| [0.0, 1.0].iter().position(|&truth| number(&text) == Some(truth)))
        } else {
            // A program may write the code 3 as 3.0, but a typed text is as it is.
            let same_code = || {
                let code = number(&text).filter(|_| !self.sheet.record.is_typed_text(*place))?;
                let mut same = (0..levels.len()).filter(|&level| number(&levels[level]) == Some(code));
                same.next().filter(|_| same.next().is_none())
            };
            levels.binary_search_by(|level| level.as_str().cmp(&text)).ok().or_else(same_code)
        };
        let cell = || self.sheet.cell(*place);
        let shown = || shortened(&text);
        match level {
            Some(level) => Ok(Some(level as f64)),
            None if self.parser.is_missing(&text, *boolean) => Ok(None),
            None if *boolean => refuse!("{}: {:?} is neither true nor false", cell(), shown()),
            None if self.unseen_is_missing => Ok(None),
            None => refuse!(
                "{}: no training row has the level {:?}, only {}. Pass --allow-unseen to leave such rows' results empty",
                cell(),
                shown(),
                listed(levels)
            ),
        }
    }

    /// What was made of the file so far, for its user to check.
    pub fn notes(&self) -> Vec<String> {
        let Self { sheet: Sheet { name, blanks, .. }, gaps, rows, .. } = self;
        let blanks = (*blanks > 0).then(|| format!("{name}: {blanks} rows hold only separators, and are skipped"));
        let gaps = self
            .first_gap
            .as_ref()
            .map(|place| format!("{gaps} of {rows} rows lack a value and have empty results; the first is in {place}"));
        self.sheet.named_notes().into_iter().chain(blanks).chain(gaps).collect()
    }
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
