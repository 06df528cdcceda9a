//! How a response follows from f.

use super::{Family, Support};
use crate::data::{ColumnMap, ResponseModel, Transform};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    /// With Gaussian noise.
    Gaussian,
    /// With Gaussian noise on its logarithm.
    Lognormal,
    /// With Gaussian noise on its log odds.
    LogitNormal,
    /// With Gaussian noise on a yes or no as 1 or 0, so that f is the event's probability.
    Labels,
    Family(Family),
}

impl Observation {
    /// That of a likelihood's `family`, or of the Gaussian, under the response's `map`.
    pub fn of(family: Option<Family>, map: &ColumnMap, model: &ResponseModel) -> Self {
        match family {
            Some(family) => Self::Family(family),
            None if model.event.is_some() => Self::Labels,
            None if map.transform == Transform::Log => Self::Lognormal,
            None if map.transform == Transform::Logit => Self::LogitNormal,
            None => Self::Gaussian,
        }
    }

    pub fn family(self) -> Option<Family> {
        if let Self::Family(family) = self { Some(family) } else { None }
    }

    pub fn support(self) -> Support {
        match self {
            Self::Gaussian | Self::Lognormal | Self::LogitNormal => Support::Real,
            Self::Labels => Support::Binary,
            Self::Family(family) => family.support(),
        }
    }

    /// What takes the response, or under a link its mean, to the scale of f.
    pub fn transform(self) -> Transform {
        match (self, self.support()) {
            (Self::Lognormal, _) | (_, Support::Counts) => Transform::Log,
            (Self::LogitNormal, _) | (Self::Family(_), Support::Binary) => Transform::Logit,
            _ => Transform::Identity,
        }
    }

    /// Whether it is noise around f that gives far responses little say.
    pub fn is_robust(self) -> bool {
        self.family().is_some_and(|family| !family.has_link())
    }

    /// Whether a response can be `y`. Which two numbers stand for yes and no is the table's matter.
    pub fn admits(self, y: f64) -> bool {
        match self.support() {
            Support::Counts => y >= 0.0 && y.fract() == 0.0,
            _ if self == Self::LogitNormal => 0.0 < y && y < 1.0,
            Support::Real | Support::Binary => self != Self::Lognormal || y > 0.0,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Gaussian => "Gaussian noise",
            Self::Lognormal => "Gaussian noise on the logarithm",
            Self::LogitNormal => "Gaussian noise on the log odds",
            Self::Labels => "Gaussian noise on 0 and 1",
            Self::Family(family) => family.facts().description,
        }
    }
}
