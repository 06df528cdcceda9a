//! The choices that a fit takes, and their limits.

mod spelling;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Result, refuse};
use crate::model::{Prior, Span};

pub const MOST_DEPTH: usize = 16;
const MOST_WIDTH: usize = 256;
pub const MOST_KNOTS: usize = 4000;
const MOST_CHAINS: usize = 4096;
const MOST_BUDGET: usize = 1000;
const MOST_THREADS: usize = 1024;
const MOST_ITERATIONS: usize = 10_000_000;
/// R-hat needs two draws in each half of a chain.
pub const FEWEST_DRAWS: usize = 4;

/// A depth or a width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Size {
    /// Chosen from the data.
    #[default]
    Auto,
    /// This value.
    Fixed(usize),
    /// Sampled, from the first value to the second, both included. Each is a priori half as likely as the one before.
    Range(usize, usize),
}

/// How many training rows serve as knots. No node gets more knots than there are distinct rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Knots {
    /// Chosen from the data.
    #[default]
    Auto,
    /// Every distinct row: the model without approximation, at a cost cubic in the rows.
    All,
    /// This many for each hidden node, and this many for the last node.
    Fixed(usize, usize),
}

/// The scale τ of the bandwidths' prior.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Tau {
    /// Chosen from the data.
    #[default]
    Auto,
    /// 1/(d²√n) in the first layer and 1 in later ones.
    Vanishing,
    /// This in the first layer, and this in later ones.
    Fixed(f64, f64),
}

/// The noise's standard deviation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Noise {
    /// Unknown, and sampled.
    #[default]
    Auto,
    /// Known, in the response's units.
    Known(f64),
}

/// How the table's numbers reach the model's range of [-1, 1].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Scale {
    /// Each column is mapped there, and results are mapped back.
    #[default]
    Auto,
    /// The numbers are taken as they are.
    None,
}

/// What runs the passes over the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Device {
    /// Whichever is faster in a short trial; never a software adapter.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The best adapter, even a software one.
    Gpu,
}

/// How a GPU's shaders get more precision than float32 has. The CPU always takes float64 for that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Arithmetic {
    /// Whichever is faster in a short trial, which is remembered.
    #[default]
    Auto,
    /// float64, which suits cards for computing.
    F64,
    /// Two float32 for each number. No shader uses float64, which suits cards for games and is all that Metal has.
    F32,
}

/// The choices of [`fit`](crate::fit). Start from `Options::default()` and set what you need.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Options {
    /// The number of hidden layers.
    pub depth: Size,
    /// The number of nodes in each hidden layer.
    pub width: Size,
    /// The number of knots.
    pub knots: Knots,
    /// The bandwidths' prior.
    pub prior: Prior,
    /// Its scale.
    pub tau: Tau,
    /// For the oracle prior: the names of the inputs that f depends on.
    pub active: Vec<String>,
    /// For the oracle prior: the smoothness β of f.
    pub smoothness: Option<f64>,
    /// What a rough node adds to the diagonal of its knots' Gram matrix; chosen from the rows and the noise if `None`.
    pub jitter: Option<f64>,
    /// The power of the likelihood, above 0 and at most 1.
    pub alpha: f64,
    /// The noise.
    pub noise: Noise,
    /// The scaling of the columns.
    pub scale: Scale,
    /// Under [`Scale::Auto`], the response's range maps onto ± this; chosen from the data if `None`.
    pub reach: Option<f64>,
    /// The number of chains; chosen for you if `None`.
    pub chains: Option<usize>,
    /// Warm-up iterations of each chain; chosen for you if `None`.
    pub warmup: Option<usize>,
    /// Kept draws of each chain. With `None` the fit runs until it has converged, up to a cap.
    pub draws: Option<usize>,
    /// How many times the usual cap on work the fit may take. If `None`, 1, or up to 16 on a card that is so much faster
    /// than eight cores. From 4 on, part of it buys more chains unless `chains` or `draws` is set.
    pub budget: Option<usize>,
    /// About how long the fit may take. It is shortened to suit, so its draws then depend on the machine.
    pub max_time: Option<Duration>,
    /// The seed of the chains, and of a [`Simulator`](crate::Simulator).
    pub seed: u64,
    /// The seed of the search for the model. Runs can be [merged](crate::Run::merge) if they differ in `seed` alone.
    pub model_seed: u64,
    /// A run of the same table to take the model from, with all that `auto` chose. The options above `chains` are then
    /// ignored, and so is `model_seed`.
    #[serde(skip)]
    pub like: Option<PathBuf>,
    /// The time between two checkpoints of a [`RunFolder`](crate::RunFolder). If `None`, 15 seconds, or more where that
    /// would slow the fit.
    pub checkpoint_every: Option<Duration>,
    /// Once this is set, the fit ends after its current iteration, with [`Error::Stopped`](crate::Error::Stopped).
    #[serde(skip)]
    pub stop: Option<Arc<AtomicBool>>,
    /// CPU threads; one for each core if `None`. The draws do not depend on it.
    pub threads: Option<usize>,
    /// The device.
    pub device: Device,
    /// Which GPU: its number in [`adapters`](crate::adapters), from 0, or a part of its name. The first if `None`.
    pub adapter: Option<String>,
    /// Its arithmetic.
    pub arithmetic: Arithmetic,
    /// With [`Device::Gpu`], runs the search's passes there too. The model then depends on the card and its arithmetic.
    pub gpu_search: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            depth: Size::Auto,
            width: Size::Auto,
            knots: Knots::Auto,
            prior: Prior::Horseshoe,
            tau: Tau::Auto,
            active: Vec::new(),
            smoothness: None,
            jitter: None,
            alpha: 0.9,
            noise: Noise::Auto,
            scale: Scale::Auto,
            reach: None,
            chains: None,
            warmup: None,
            draws: None,
            budget: None,
            max_time: None,
            seed: 0,
            model_seed: 1,
            like: None,
            checkpoint_every: None,
            stop: None,
            threads: None,
            device: Device::Auto,
            adapter: None,
            arithmetic: Arithmetic::Auto,
            gpu_search: false,
        }
    }
}

impl Options {
    /// Refuses values that no table could make sense of. [`fit`](crate::fit) does this too.
    pub fn check(&self) -> Result<()> {
        if !(self.alpha > 0.0 && self.alpha <= 1.0) {
            refuse!("--alpha must be above 0 and at most 1, not {}", self.alpha);
        }
        if let Tau::Fixed(first, later) = self.tau {
            positive("--tau", first)?;
            positive("--tau", later)?;
        }
        if let Noise::Known(sd) = self.noise {
            positive("--noise", sd)?;
        }
        if let Some(jitter) = self.jitter.filter(|jitter| !(1e-9..=1e-2).contains(jitter)) {
            refuse!("--jitter must be from 1e-9 to 0.01, not {jitter}");
        }
        match self.reach {
            Some(_) if self.scale == Scale::None => {
                refuse!("--reach scales the response, which --scale none rules out")
            }
            Some(reach) if !(0.001..=1.0).contains(&reach) => refuse!("--reach must be from 0.001 to 1, not {reach}"),
            _ => {}
        }
        if self.max_time.is_some_and(|time| time.is_zero()) {
            refuse!("--max-time must be above 0");
        }
        self.check_oracle()?;
        if self.adapter.is_some() && self.device == Device::Cpu {
            refuse!("--adapter picks a GPU, which --device cpu rules out; drop one of the two");
        }
        if self.gpu_search && self.device != Device::Gpu {
            refuse!("--gpu-search needs --device gpu, so that no trial of speed decides the model");
        }
        if let Knots::Fixed(hidden, last) = self.knots {
            within("--knots", Some(hidden), 1, MOST_KNOTS)?;
            within("--knots", Some(last), 1, MOST_KNOTS)?;
        }
        for (flag, size, least, most) in
            [("--depth", self.depth, 0, MOST_DEPTH), ("--width", self.width, 1, MOST_WIDTH)]
        {
            let Span { low, high } = size.or(least);
            if low > high {
                refuse!("{flag} {low}..{high} is empty; put the smaller value first");
            }
            within(flag, Some(low), least, most)?;
            within(flag, Some(high), least, most)?;
        }
        within("--chains", self.chains, 1, MOST_CHAINS)?;
        within("--budget", self.budget, 1, MOST_BUDGET)?;
        within("--warmup", self.warmup, 0, MOST_ITERATIONS)?;
        within("--draws", self.draws, FEWEST_DRAWS, MOST_ITERATIONS)?;
        within("--threads", self.threads, 1, MOST_THREADS)
    }

    /// These choices of how to sample, for another fit's model.
    pub(crate) fn with_model_of(&self, other: Self) -> Self {
        Self {
            chains: self.chains,
            warmup: self.warmup,
            draws: self.draws,
            budget: self.budget,
            max_time: self.max_time,
            seed: self.seed,
            checkpoint_every: self.checkpoint_every,
            stop: self.stop.clone(),
            threads: self.threads,
            device: self.device,
            adapter: self.adapter.clone(),
            arithmetic: self.arithmetic,
            gpu_search: false,
            ..other
        }
    }

    fn check_oracle(&self) -> Result<()> {
        match (self.prior, self.active.as_slice(), self.smoothness) {
            (Prior::Oracle, _, _) if self.depth.or(0).high > 0 => {
                refuse!("--prior oracle is for the shallow model; use --depth 0")
            }
            (Prior::Oracle, [_, ..], Some(smoothness)) => positive("--smoothness", smoothness),
            (Prior::Oracle, _, _) => refuse!("--prior oracle needs --active COLUMNS and --smoothness BETA"),
            (_, [], None) => Ok(()),
            _ => refuse!("--active and --smoothness belong to --prior oracle, not to --prior {}", self.prior),
        }
    }
}

fn positive(flag: &str, value: f64) -> Result<()> {
    if !(value > 0.0 && value.is_finite()) {
        refuse!("{flag} must be a finite number above 0, not {value}");
    }
    Ok(())
}

fn within(flag: &str, value: Option<usize>, least: usize, most: usize) -> Result<()> {
    match value {
        Some(value) if value < least || value > most => refuse!("{flag} must be from {least} to {most}, not {value}"),
        _ => Ok(()),
    }
}

impl Size {
    pub(crate) fn or(self, auto: usize) -> Span {
        match self {
            Self::Auto => Span { low: auto, high: auto },
            Self::Fixed(value) => Span { low: value, high: value },
            Self::Range(low, high) => Span { low, high },
        }
    }
}
