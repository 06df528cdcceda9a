//! How a training table was read, so that later rows are read alike. The serialised names are part of a run's format.
//!
//! What a new file says itself comes first, the schema settles what that file leaves open, and a contradiction is an
//! error. A number such as 7.500 takes the training file's decimal mark only under the same separator, and if its size
//! then suits the column. Two-digit years take the century nearest to the training dates. A time without a zone takes
//! the training rows' zone, which is an error if they had several offsets and no zone's name.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::read::{clock_text, date_text};
use super::zone::Zone;
use super::{Decimal, Separator};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// `None` unless the table was delimited text.
    pub separator: Option<Separator>,
    /// The mark that was given, or that its numbers showed.
    pub decimal: Option<Decimal>,
    /// The encoding's name, unless it was UTF-8.
    pub encoding: Option<String>,
    /// The words of `--na`.
    pub missing: Option<Vec<String>>,
    /// The columns of numbers, by name.
    pub numbers: BTreeMap<String, Numbers>,
    /// The columns of dates or times, by name.
    pub dates: BTreeMap<String, Dates>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Numbers {
    pub unit: Unit,
    /// The largest absolute value, which shows when a later number is on another scale.
    pub largest: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    #[default]
    Bare,
    Percent,
    Currency(char),
    /// A duration that says its own unit, such as `1:02:03` or a typed one.
    Seconds,
    /// A duration such as `25:03`, which is taken as minutes and seconds.
    MinutesAndSeconds,
    /// Durations of both of those kinds.
    Durations,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dates {
    /// `None` if the times did not say.
    pub zone: Option<Zone>,
    /// Whether they were times of day without a date.
    pub of_day: bool,
    /// Whether their century was inferred from years of two digits.
    pub short_years: bool,
    /// The first and the last, in days since 1970.
    pub range: [f64; 2],
}

/// What the reading of some rows has to agree with.
#[derive(Clone, Copy)]
pub enum Precedent<'a> {
    /// Nothing: they are the first.
    None,
    Run(&'a Schema),
    /// A run that stores no schema. Its durations were not converted, and its years of two digits were from 1970 to 2069.
    Unrecorded,
}

impl<'a> Precedent<'a> {
    pub fn of(schema: Option<&'a Schema>) -> Self {
        schema.map_or(Self::Unrecorded, Self::Run)
    }

    pub fn schema(self) -> Option<&'a Schema> {
        if let Self::Run(schema) = self { Some(schema) } else { None }
    }

    pub fn is_unrecorded(self) -> bool {
        matches!(self, Self::Unrecorded)
    }
}

impl Numbers {
    pub fn new(unit: Unit, values: impl Iterator<Item = f64>) -> Self {
        Self { unit, largest: values.map(f64::abs).fold(0.0, f64::max) }
    }
}

impl Unit {
    pub fn is_duration(self) -> bool {
        matches!(self, Self::Seconds | Self::MinutesAndSeconds | Self::Durations)
    }

    /// The unit of a column that has cells of both, if it may.
    pub fn joined(self, other: Self) -> Option<Self> {
        if self == other { Some(self) } else { (self.is_duration() && other.is_duration()).then_some(Self::Durations) }
    }
}

/// What a column of this unit holds, for a message.
impl fmt::Display for Unit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bare => formatter.write_str("numbers with no unit"),
            Self::Percent => formatter.write_str("numbers with the unit %"),
            Self::Currency(sign) => write!(formatter, "numbers with the unit {sign}"),
            Self::Seconds | Self::Durations => formatter.write_str("durations such as 1:02:03"),
            Self::MinutesAndSeconds => formatter.write_str("durations such as 25:03"),
        }
    }
}

impl Dates {
    /// A moment as this column would spell it, in ISO's way.
    pub fn text(&self, days: f64) -> String {
        let offset = self.zone.and_then(|zone| match zone {
            Zone::UTC => None,
            zone => Some(zone.offset(days).unwrap_or(0)),
        });
        if self.of_day && offset.is_none() { clock_text((86_400.0 * days).round()) } else { date_text(days, offset) }
    }
}

impl Schema {
    /// Without the columns that are not `kept`.
    pub fn only(&self, kept: impl Fn(&str) -> bool) -> Self {
        let mut schema = self.clone();
        schema.numbers.retain(|name, _| kept(name));
        schema.dates.retain(|name, _| kept(name));
        schema
    }

    /// The sizes and ranges of a table that was put together from `parts`, with their spelling. The first that has a column counts.
    pub fn spelt_as(self, parts: [&Self; 2]) -> Self {
        let Self { mut numbers, mut dates, .. } = self;
        for part in parts.into_iter().rev() {
            for (name, own) in &mut numbers {
                own.unit = part.numbers.get(name).map_or(own.unit, |spelt| spelt.unit);
            }
            for (name, own) in &mut dates {
                *own = Dates { range: own.range, ..*part.dates.get(name).unwrap_or(own) };
            }
        }
        Self { numbers, dates, ..parts[0].only(|_| false) }
    }
}
