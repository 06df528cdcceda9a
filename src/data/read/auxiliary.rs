//! Reads a training table's weights, known noise and exposures.

use super::Selection;
use super::sheet::Sheet;
use super::values::Values;
use crate::data::Auxiliary;
use crate::error::{Result, refuse};

pub struct AuxiliaryReader {
    places: Auxiliary<usize>,
    /// Row after row, a value for each of the columns.
    pub values: Vec<f64>,
}

/// What one row holds in those columns.
pub enum Cells {
    Numbers(Vec<f64>),
    /// The place of a column that lacks its value.
    Missing(usize),
    Weightless,
}

impl AuxiliaryReader {
    pub fn new(sheet: &Sheet, selection: &Selection) -> Result<Self> {
        let find = |name: &Option<String>, flag: &str| sheet.find(name.as_slice(), flag).map(|mut places| places.pop());
        let places = Auxiliary {
            weights: find(&selection.weights, "--weights: ")?,
            noise: find(&selection.noise_column, "--noise-column: ")?,
            offset: find(&selection.offset, "--offset: ")?.or(find(&selection.log_offset, "--log-offset: ")?),
        };
        if selection.offset.is_some() && selection.log_offset.is_some() {
            refuse!("--offset and --log-offset both give the exposures; pass one of the two");
        }
        if places.noise.is_some() && places.weights.or(places.offset).is_some() {
            refuse!("--noise-column gives each row's Gaussian noise, so it does not go with --weights or --offset");
        }
        Ok(Self { places, values: Vec::new() })
    }

    pub fn places(&self) -> Vec<usize> {
        self.places.listed().map(|(_, &place)| place).collect()
    }

    pub fn check_apart(&self, sheet: &Sheet, response: usize) -> Result<()> {
        match self.places.listed().find(|&(_, &place)| place == response) {
            Some((flag, _)) => {
                refuse!("{flag} names {:?}, which is the response; choose another --target", sheet.header[response])
            }
            None => Ok(()),
        }
    }

    pub fn cells(&self, sheet: &Sheet, parser: &mut Values) -> Result<Cells> {
        let mut numbers = Vec::new();
        for (flag, &place) in self.places.listed() {
            let Some(value) = parser.number(sheet, place, &format!(", which {flag} needs"))? else {
                return Ok(Cells::Missing(place));
            };
            match flag {
                "--weights" if value < 0.0 => refuse!("{}: the weight {value} is negative", sheet.cell(place)),
                "--weights" if value == 0.0 => return Ok(Cells::Weightless),
                "--noise-column" if value <= 0.0 => {
                    refuse!("{}: the noise's standard deviation must be above 0, not {value}", sheet.cell(place))
                }
                _ => numbers.push(value),
            }
        }
        Ok(Cells::Numbers(numbers))
    }

    pub fn keep(&mut self, numbers: &[f64]) {
        self.values.extend(numbers);
    }

    /// Each column's name and values.
    pub fn finish(self, sheet: &Sheet) -> Auxiliary<(String, Vec<f64>)> {
        let stride = self.places().len();
        let mut index = 0;
        self.places.map(|&place| {
            index += 1;
            (sheet.header[place].clone(), self.values.iter().skip(index - 1).step_by(stride).copied().collect())
        })
    }
}
