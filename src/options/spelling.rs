//! How the options are spelt on the command line.

use std::fmt;
use std::str::FromStr;

use super::{
    Arithmetic, Compress, Device, Effort, Knots, Likelihood, Linear, Local, Members, Noise, Scale, Size, Spec, Tau,
    Transform,
};
use crate::data::{DateOrder, Decimal, Missing, Scaling, Separator};
use crate::error::{Error, Result, refuse};
use crate::model::{Jitter, Model, Observation, Prior, Shape, Span, families};

fn expected<T>(forms: &str) -> Result<T> {
    refuse!("expected {forms}")
}

/// Two values around `separator`, or one value twice.
fn pair<T: FromStr>(text: &str, separator: &str) -> Option<(T, T)> {
    let (first, second) = text.split_once(separator).unwrap_or((text, text));
    Some((first.trim().parse().ok()?, second.trim().parse().ok()?))
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, pair(text, "..")) {
            ("auto", _) => Ok(Self::Auto),
            (_, Some((low, high))) if low == high => Ok(Self::Fixed(low)),
            (_, Some((low, high))) if low < high => Ok(Self::Range(low, high)),
            _ => expected("auto, a whole number, or a range from low to high as in 1..3"),
        }
    }
}

impl FromStr for Members {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.parse()) {
            ("auto", _) => Ok(Self::Auto),
            (_, Ok(members)) => Ok(Self::AtMost(members)),
            _ => expected("auto or a whole number"),
        }
    }
}

impl FromStr for Knots {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, pair(text, ",")) {
            ("auto", _) => Ok(Self::Auto),
            ("all", _) => Ok(Self::All),
            (_, Some((hidden, last))) => Ok(Self::Fixed(hidden, last)),
            _ => expected("auto, all, a whole number, or two as in 48,64"),
        }
    }
}

impl FromStr for Tau {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, pair(text, ",")) {
            ("auto", _) => Ok(Self::Auto),
            ("vanishing", _) => Ok(Self::Vanishing),
            (_, Some((first, later))) => Ok(Self::Fixed(first, later)),
            _ => expected("auto, vanishing, a number, or two as in 0.01,1"),
        }
    }
}

impl FromStr for Noise {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.parse()) {
            ("auto", _) => Ok(Self::Auto),
            ("constant", _) => Ok(Self::Constant),
            ("varying", _) => Ok(Self::Varying),
            (_, Ok(sd)) => Ok(Self::Known(sd)),
            _ => expected("auto, constant, varying or a standard deviation"),
        }
    }
}

/// Parses and prints an enum whose variants are single words.
macro_rules! words {
    ($name:ident: $($word:literal => $variant:ident),*) => {
        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text {
                    $($word => Ok($name::$variant),)*
                    _ => expected(&[$($word),*].join(" or ")),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str(match self { $($name::$variant => $word),* })
            }
        }
    };
}

words!(Prior: "horseshoe" => Horseshoe, "exponential" => Exponential, "oracle" => Oracle);
words!(Decimal: "point" => Point, "comma" => Comma);
words!(DateOrder: "day-first" => DayFirst, "month-first" => MonthFirst);
words!(Missing: "auto" => Auto, "error" => Error, "drop" => Drop);
words!(Separator: "comma" => Comma, "semicolon" => Semicolon, "tab" => Tab, "space" => Space, "pipe" => Pipe);
words!(Scale: "auto" => Auto, "none" => None);
macro_rules! likelihood_words {
    ($($(#[$doc:meta])* $variant:ident = $number:literal, $word:literal, $file:ident;)*) => {
        words!(Likelihood: "auto" => Auto, "gaussian" => Gaussian $(, $word => $variant)*);
    };
}
families!(likelihood_words);
words!(Transform: "auto" => Auto, "none" => None, "log" => Log, "logit" => Logit);
words!(Compress: "auto" => Auto, "yes" => Yes, "no" => No);
words!(Linear: "auto" => Auto, "yes" => Yes, "no" => No);
words!(Local: "auto" => Auto, "yes" => Yes, "no" => No);
words!(Effort: "quick" => Quick, "normal" => Normal, "thorough" => Thorough);
words!(Device: "auto" => Auto, "cpu" => Cpu, "gpu" => Gpu);
words!(Arithmetic: "auto" => Auto, "f64" => F64, "f32" => F32);

impl Transform {
    /// The one that a fit took.
    pub(crate) fn of(scaling: &Scaling, model: &Model) -> Self {
        let observation = Observation::of(model.likelihood.family(), &scaling.response, &scaling.response_model);
        match observation {
            Observation::Lognormal => Self::Log,
            Observation::LogitNormal => Self::Logit,
            _ => Self::None,
        }
    }
}

impl Spec {
    /// The flags that repeat every choice of its fit. `deepest` is its largest shape.
    pub(crate) fn resolved_flags(
        &self,
        model: &Model,
        scaling: &Scaling,
        depth: Span,
        deepest: &Shape,
        reach: f64,
    ) -> String {
        let mut flags = vec![format!("--depth {depth}")];
        if let Some(&width) = deepest.widths.first() {
            flags.push(format!("--width {}", model.width.unwrap_or(Span { low: width, high: width })));
        }
        flags.push(match self.knots {
            Knots::All => "--knots all".to_owned(),
            _ if depth.high == 0 => format!("--knots {}", deepest.last_knots),
            _ => format!("--knots {},{}", deepest.hidden_knots, deepest.last_knots),
        });
        flags.push(format!("--prior {}", model.prior));
        flags.push(match (model.prior, self.smoothness) {
            (Prior::Oracle, Some(beta)) => format!("--active {} --smoothness {beta}", self.active.join(",")),
            _ => format!("--tau {},{}", model.tau[0], model.tau[1]),
        });
        flags.push(format!("--alpha {}", model.alpha));
        flags.push(match self.noise {
            Noise::Known(sd) => format!("--noise {sd}"),
            _ if scaling.response_model.varying.is_some() => "--noise varying".to_owned(),
            _ if self.is_plain() || model.likelihood.has_link() => "--noise auto".to_owned(),
            _ => "--noise constant".to_owned(),
        });
        if (model.jitter != Jitter::USUAL && !model.interpolates()) || self.jitter.is_some() {
            flags.push(format!("--jitter {:e}", model.jitter.full));
        }
        flags.push(format!("--scale {}", self.scale));
        if self.scale == Scale::Auto {
            flags.push(format!("--reach {reach}"));
        }
        flags.push(format!("--model-seed {} --seed {}", self.model_seed, self.seed));
        flags.extend(self.plain.then(|| "--plain".to_owned()));
        if self.local == Local::Yes || !self.is_plain() {
            flags.push(format!("--local {}", self.local));
        }
        flags.extend((self.linear == Linear::Yes).then(|| "--linear yes".to_owned()));
        let is_labels = self.response_kind() == super::ResponseKind::Labels;
        let likelihood = Likelihood::of(model.likelihood.family());
        let transform = Transform::of(scaling, model);
        // Naming the likelihood would turn predictions in the response's units into probabilities.
        let in_units = scaling.response_model.event.is_some_and(|event| event.predicted != [0.0, 1.0]);
        if !(in_units || (self.is_plain() && likelihood == Likelihood::Gaussian)) {
            flags.push(format!("--likelihood {likelihood}"));
        }
        if transform.rescales() || !(self.is_plain() || model.likelihood.has_link()) {
            flags.push(format!("--transform {transform}"));
        }
        flags.extend(self.event.iter().filter(|_| !is_labels).map(|event| format!("--event={event:?}")));
        flags.join(" ")
    }
}
