//! The options' limits, and which of them rule each other out.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use super::{
    Compress, Device, Knots, Likelihood, Linear, Local, MAX_DEPTH, MAX_KNOTS, MIN_DRAWS, Members, Noise, Options,
    Scale, Tau,
};
use crate::error::Error;
use crate::model::{Family, Prior, Span, Support};

const MAX_WIDTH: usize = 256;
const MAX_CHAINS: usize = 4096;
const MAX_MEMBERS: usize = 64;
const MAX_BUDGET: usize = 1000;
const MAX_THREADS: usize = 1024;
const MAX_ITERATIONS: usize = 10_000_000;

/// Why [`Options`] are refused. It names them as their fields, and displays with the command line's flags.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OptionError {
    /// A value is beyond its limits.
    #[error("{} must be {allowed}, not {found}", Flag(option))]
    #[non_exhaustive]
    OutOfRange {
        /// The field.
        option: &'static str,
        /// Its limits, such as `from 1 to 4096`.
        allowed: String,
        /// Its value.
        found: String,
    },
    /// Two options do not go together.
    #[error("{message}")]
    #[non_exhaustive]
    Conflict {
        /// The fields.
        options: [&'static str; 2],
        /// What the command line says of it.
        message: String,
    },
}

impl From<OptionError> for Error {
    fn from(error: OptionError) -> Self {
        Self::Input(error.to_string())
    }
}

struct Flag<'a>(&'a str);

impl Display for Flag<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "--{}", self.0.replace('_', "-"))
    }
}

type Checked = Result<(), OptionError>;

fn require(holds: bool, option: &'static str, allowed: impl Display, found: impl Display) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(OptionError::OutOfRange { option, allowed: allowed.to_string(), found: found.to_string() })
    }
}

fn positive(option: &'static str, value: f64) -> Checked {
    require(value > 0.0 && value.is_finite(), option, "a finite number above 0", value)
}

fn within<T: PartialOrd + Display>(option: &'static str, value: Option<T>, range: RangeInclusive<T>) -> Checked {
    let allowed = format!("from {} to {}", range.start(), range.end());
    value.map_or(Ok(()), |value| require(range.contains(&value), option, allowed, value))
}

fn conflict(options: [&'static str; 2], message: impl Into<String>) -> Checked {
    Err(OptionError::Conflict { options, message: message.into() })
}

impl Options {
    /// Refuses values that no table could make sense of. [`fit`](crate::fit) does this too.
    ///
    /// ```
    /// let mut options = dhgp::Options::default();
    /// options.chains = Some(0);
    /// assert!(matches!(options.validate(), Err(dhgp::OptionError::OutOfRange { option: "chains", .. })));
    /// ```
    pub fn validate(&self) -> Result<(), OptionError> {
        require(self.alpha > 0.0 && self.alpha <= 1.0, "alpha", "above 0 and at most 1", self.alpha)?;
        if let Tau::Fixed(first, later) = self.tau {
            positive("tau", first)?;
            positive("tau", later)?;
        }
        if let Noise::Known(sd) = self.noise {
            require(sd >= 0.0 && sd.is_finite(), "noise", "0 or a finite number above 0", sd)?;
        }
        within("jitter", self.jitter, 1e-9..=1e-2)?;
        within(
            "reach",
            self.reach,
            0.001..=if self.is_noise_free() { self.effort.tuning().interpolation.max_reach } else { 1.0 },
        )?;
        require(self.max_time.is_none_or(|time| !time.is_zero()), "max_time", "above 0", 0)?;
        if let Knots::Fixed(hidden, last) = self.knots {
            within("knots", Some(hidden), 1..=MAX_KNOTS)?;
            within("knots", Some(last), 1..=MAX_KNOTS)?;
        }
        for (option, size, range) in [("depth", self.depth, 0..=MAX_DEPTH), ("width", self.width, 1..=MAX_WIDTH)] {
            let Span { low, high } = size.or(*range.start());
            require(low <= high, option, "a range with the smaller value first", format!("{low}..{high}"))?;
            within(option, Some(low), range.clone())?;
            within(option, Some(high), range)?;
        }
        if let Members::AtMost(members) = self.members {
            within("members", Some(members), 1..=MAX_MEMBERS)?;
        }
        within("chains", self.chains, 1..=MAX_CHAINS)?;
        within("budget", self.budget, 1..=MAX_BUDGET)?;
        within("warmup", self.warmup, 0..=MAX_ITERATIONS)?;
        within("draws", self.draws, MIN_DRAWS..=MAX_ITERATIONS)?;
        within("threads", self.threads, 1..=MAX_THREADS)?;
        self.check_response()?;
        self.check_conflicts()
    }

    fn check_response(&self) -> Checked {
        let Self { likelihood, noise, transform, .. } = *self;
        let has_event = self.event.is_some();
        let is_binary = likelihood.family().is_some_and(|family| family.support() == Support::Binary);
        if has_event && likelihood != Likelihood::Auto && !is_binary {
            return conflict(
                ["event", "likelihood"],
                format!("--event is for a response of two levels, not for --likelihood {likelihood}"),
            );
        }
        let (cause, flag, family) = match has_event {
            true => ("event", "--event".to_owned(), Some(Family::Bernoulli)),
            false => ("likelihood", format!("--likelihood {likelihood}"), likelihood.family()),
        };
        let has_link = family.is_some_and(Family::has_link);
        match noise {
            Noise::Known(_) if family.is_some() => {
                conflict(["noise", cause], format!("--noise SD means Gaussian noise, which {flag} rules out"))
            }
            Noise::Known(sd) if sd > 0.0 && transform.rescales() => conflict(
                ["noise", "transform"],
                format!("--noise SD is in the response's units, so it does not go with --transform {transform}"),
            ),
            Noise::Varying if has_link => conflict(
                ["noise", cause],
                format!("--noise varying does not go with {flag}, whose variance follows from its mean"),
            ),
            _ if family.is_some() && transform.rescales() => conflict(
                ["transform", cause],
                format!("--transform {transform} takes Gaussian noise, so it does not go with {flag}"),
            ),
            _ if likelihood.family().is_some_and(Family::has_link) && self.local == Local::Yes => conflict(
                ["local", cause],
                format!("--local yes is for a continuous response, so it does not go with {flag}"),
            ),
            _ => Ok(()),
        }
    }

    fn check_conflicts(&self) -> Checked {
        if self.reach.is_some() && self.scale == Scale::None {
            return conflict(["reach", "scale"], "--reach scales the response, which --scale none rules out");
        }
        if self.linear == Linear::Yes && self.scale == Scale::None {
            return conflict(
                ["linear", "scale"],
                "--linear yes scales what it leaves of the response, which --scale none rules out",
            );
        }
        if matches!(self.members, Members::AtMost(2..)) && self.is_one_posterior() {
            return conflict(
                ["members", if self.like.is_some() { "like" } else { "plain" }],
                "--like, a range of depths or widths, --plain and the flags that imply it give one posterior, so --members must be 1 or auto",
            );
        }
        if self.adapter.is_some() && self.device == Device::Cpu {
            return conflict(
                ["adapter", "device"],
                "--adapter picks a GPU, which --device cpu rules out; drop one of the two",
            );
        }
        if self.gpu_search && self.device != Device::Gpu {
            return conflict(
                ["gpu_search", "device"],
                "--gpu-search needs --device gpu, so that no trial of speed decides the model",
            );
        }
        if self.compress == Compress::Yes && self.depth.or(0).low < self.depth.or(0).high {
            return conflict(["compress", "depth"], "--compress yes needs a single --depth, not a range");
        }
        let culprit = if self.active.is_empty() == (self.prior == Prior::Oracle) { "active" } else { "smoothness" };
        match (self.prior, self.active.as_slice(), self.smoothness) {
            (Prior::Oracle, _, _) if self.depth.or(0).high > 0 => {
                conflict(["prior", "depth"], "--prior oracle is for the shallow model; use --depth 0")
            }
            (Prior::Oracle, [_, ..], Some(smoothness)) => positive("smoothness", smoothness),
            (Prior::Oracle, _, _) => {
                conflict(["prior", culprit], "--prior oracle needs --active COLUMNS and --smoothness BETA")
            }
            (_, [], None) => Ok(()),
            (prior, _, _) => conflict(
                [culprit, "prior"],
                format!("--active and --smoothness belong to --prior oracle, not to --prior {prior}"),
            ),
        }
    }
}
