//! The time zone in which a column's times were written.

use std::fmt;

use chrono::{DateTime, FixedOffset, Offset, TimeZone};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

pub const MICROSECONDS_A_DAY: f64 = 86_400e6;

/// Stored as its name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Zone {
    /// Seconds ahead of UTC.
    Fixed(i32),
    Named(Tz),
    /// Several offsets, or a name that is not known.
    Unknown,
}

pub fn days(microseconds: i128) -> f64 {
    microseconds as f64 / MICROSECONDS_A_DAY
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// From an offset such as `+09:00`, or a name such as `Asia/Tokyo`.
    pub fn new(name: &str) -> Self {
        match (name.parse::<FixedOffset>(), name.parse()) {
            (Ok(offset), _) => Self::Fixed(offset.local_minus_utc()),
            (_, Ok(Tz::UTC | Tz::Etc__UTC)) => Self::UTC,
            (_, Ok(zone)) => Self::Named(zone),
            _ => Self::Unknown,
        }
    }

    /// The seconds ahead of UTC at a moment, in days since 1970.
    pub fn offset(self, utc: f64) -> Option<i32> {
        match self {
            Self::Fixed(seconds) => Some(seconds),
            Self::Named(zone) => {
                let moment = DateTime::from_timestamp((utc * MICROSECONDS_A_DAY / 1e6).round() as i64, 0)?;
                Some(zone.offset_from_utc_datetime(&moment.naive_utc()).fix().local_minus_utc())
            }
            Self::Unknown => None,
        }
    }

    /// The moment at which the zone's clocks show a `local` time.
    pub fn utc(self, local: f64) -> Option<f64> {
        let less = |offset: i32| match offset {
            0 => local,
            _ => days((local * MICROSECONDS_A_DAY).round() as i128 - 1_000_000 * i128::from(offset)),
        };
        // The first offset may be that of the other side of a change of the clocks.
        self.offset(less(self.offset(local)?)).map(less)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Fixed(seconds) if let Some(offset) = FixedOffset::east_opt(seconds) => offset.fmt(formatter),
            Self::Named(zone) => formatter.write_str(zone.name()),
            _ => formatter.write_str("unknown"),
        }
    }
}

impl From<String> for Zone {
    fn from(name: String) -> Self {
        Self::new(&name)
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}
