//! Warnings that a program can tell apart.

use std::fmt;

/// A reason to doubt a result. It displays as the command line words it, with what to try, and is serialised as that text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// What it is about. A [`Summary`](crate::Summary) holds the figures behind each kind.
    pub kind: WarningKind,
    message: String,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarningKind {
    /// A GPU failed, or is faulty.
    Device,
    /// The response is the same in every row.
    ConstantResponse,
    /// A column that was not to be scaled lies far outside [-1, 1].
    Unscaled,
    /// The time limit shortened the fit.
    TimeLimit,
    /// R-hat of f is too large.
    ChainsDisagree,
    /// The effective sample size of f is too small.
    FewEffectiveDraws,
    /// R-hat of σ is too large.
    NoiseMixing,
    /// A depth's probability has a large Monte Carlo error.
    UncertainDepth,
    /// A chain accepted few trajectories.
    LowAcceptance,
    /// Many trajectories diverged.
    Divergences,
    /// Many proposals were not numbers.
    FailedProposals,
    /// The Nyström variance is large beside the noise.
    FewKnots,
    /// The fit predicts no better than a constant.
    NoSkill,
    /// The left-out rows' errors are far from Gaussian.
    NonGaussianErrors,
    /// Too few left-out rows lie within their intervals.
    NarrowIntervals,
    /// An input has a lone far value.
    OutlyingInput,
    /// The left-out rows' errors hold more signal along an input.
    ResidualSignal,
    /// Their size changes along an input.
    VaryingNoise,
    /// The fit's effort was quick.
    QuickFit,
    /// Some responses are far from the fit, which gives them little weight.
    OutlyingResponse,
    /// An input all but equals the response.
    Leakage,
    /// The chains disagree on which of some correlated inputs is active.
    UncertainInputs,
    /// The ensemble was stopped between two rounds.
    Unfinished,
    /// The errors of neighbouring rows go together.
    MissedStructure,
}

impl WarningKind {
    pub(crate) fn with(self, message: impl Into<String>) -> Warning {
        Warning { kind: self, message: message.into() }
    }
}

impl serde::Serialize for Warning {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.message)
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
