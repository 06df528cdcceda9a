//! The choices that a fit takes.

mod check;
mod effort;
mod likelihood;
mod recipe;
mod spec;
mod spelling;
pub mod tuning;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::{Prior, Span};
pub use check::OptionError;
pub use effort::Effort;
pub use likelihood::Likelihood;
pub use recipe::{LinearRole, LocalPart, MemberSize, Recipe, ResponseKind};
pub use spec::Spec;
pub use tuning::Tuning;

pub const MAX_DEPTH: usize = 16;
pub const MAX_KNOTS: usize = 4000;
/// The iterations of warm-up, unless they are given or too expensive.
pub const USUAL_WARMUP: usize = 250;
/// R-hat needs two draws in each half of a chain.
pub const MIN_DRAWS: usize = 4;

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

/// How many training rows serve as knots, the inducing points. No node gets more knots than there are distinct rows.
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
    /// Unknown, and sampled. Unless the fit is [plain](Options::plain), it varies with the inputs if held-out rows gain by
    /// that, and is 0 if a small table shows none.
    #[default]
    Auto,
    /// Known, in the response's units. The noise is then Gaussian. At 0 the fit interpolates a table that is small enough.
    Known(f64),
    /// Unknown, and the same at all inputs.
    Constant,
    /// Unknown, and a smooth function of the inputs.
    Varying,
}

/// What the response goes through before the fit. Results are in its own units either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Transform {
    /// The logarithm of a positive, skewed response, or the log odds of a share, if held-out rows gain by it, and the fit is not [plain](Options::plain).
    #[default]
    Auto,
    /// Nothing.
    None,
    /// Its logarithm.
    Log,
    /// The log odds of a share between 0 and 1.
    Logit,
}

impl Transform {
    /// Whether it asks for another scale than the response's own.
    pub(crate) fn rescales(self) -> bool {
        matches!(self, Self::Log | Self::Logit)
    }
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

/// Whether a fit has the local component: a nearest-neighbour process for the fine structure that the deep one leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Local {
    /// If held-out rows gain by it, and the fit is not [plain](Options::plain).
    #[default]
    Auto,
    /// Always.
    Yes,
    /// Never.
    No,
}

/// Whether a fit has the linear part: slopes that go on beyond the training rows, random intercepts, and terms in time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Linear {
    /// If held-out rows gain by it, and the fit is not [plain](Options::plain).
    #[default]
    Auto,
    /// In every member.
    Yes,
    /// Never.
    No,
}

/// Whether the moves follow a compressed likelihood, a few thousand weighted rows, and are then accepted or rejected on
/// all the rows. The posterior is the same either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Compress {
    /// On a large table, if that gives more effective draws for the work.
    #[default]
    Auto,
    /// Always. It needs a single depth.
    Yes,
    /// Never.
    No,
}

/// How many independent fits a run may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Members {
    /// As many as held-out rows gain by. One if the fit is [plain](Options::plain), has a range of depths or widths, or is given
    /// [`like`](Options::like), [`chains`](Options::chains), [`warmup`](Options::warmup) or [`draws`](Options::draws).
    #[default]
    Auto,
    /// At most this many. With 1 the run is one posterior, sampled until it converges.
    AtMost(usize),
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

/// What a fit changes about the model that it takes from [another run](Options::like). All else stays, such as the reach and the knots.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Changes {
    /// The power of the likelihood.
    pub alpha: Option<f64>,
    /// The scale of the bandwidths' prior.
    pub tau: Option<Tau>,
    /// That prior.
    pub prior: Option<Prior>,
}

impl Tau {
    /// Its values in the first layer and in later ones, for a model of so many `inputs` and `rows`.
    pub(crate) fn values(self, inputs: usize, rows: usize) -> [f64; 2] {
        let (d, root) = (inputs as f64, (rows as f64).sqrt());
        match self {
            Self::Auto => [1.0 / (d * root), 1.0],
            Self::Vanishing => [1.0 / (d * d * root), 1.0],
            Self::Fixed(first, later) => [first, later],
        }
    }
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
    /// The scale of the bandwidths' prior.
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
    /// The likelihood.
    pub likelihood: Likelihood,
    /// The response's transform.
    pub transform: Transform,
    /// Of a response's two levels, the one whose probability is predicted. If `None` or empty: true, or the later in sorted order.
    pub event: Option<String>,
    /// Names for sets of inputs, each of which also gets one importance.
    pub groups: Vec<(String, Vec<String>)>,
    /// The scaling of the columns.
    pub scale: Scale,
    /// Under [`Scale::Auto`], the response's range maps onto ± this; chosen from the data if `None`.
    pub reach: Option<f64>,
    /// The paper's model alone: `auto` chooses no extension, though an option that names one still gets it.
    /// [`Scale::None`], [`Knots::All`] and the oracle prior imply it.
    pub plain: bool,
    /// The local component.
    pub local: Local,
    /// The linear part.
    pub linear: Linear,
    /// How much work the fit does.
    pub effort: Effort,
    /// The members of its ensemble.
    pub members: Members,
    /// The compressed likelihood.
    pub compress: Compress,
    /// The number of chains; chosen for you if `None`. From 32 on they run as four superchains, and may be short.
    pub chains: Option<usize>,
    /// Warm-up iterations of each chain; chosen for you if `None`.
    pub warmup: Option<usize>,
    /// Kept draws of each chain. With `None` the [`effort`](Self::effort) decides.
    pub draws: Option<usize>,
    /// How many times the usual cap on work the fit may take. If `None`, 1, or up to 16 on a card that is so much faster
    /// than eight cores. An ensemble spends it on larger members and more. One posterior spends it on draws, and from 4
    /// on also on chains unless `chains` or `draws` is set.
    pub budget: Option<usize>,
    /// About how long the fit may take. It is shortened to suit, so its draws then depend on the machine.
    pub max_time: Option<Duration>,
    /// The seed of the chains, and of a [`Simulator`](crate::Simulator).
    pub seed: u64,
    /// The seed of the search for the model. Runs can be [merged](crate::Run::merge) if they differ in `seed` alone.
    pub model_seed: u64,
    /// A run of the same table to take the model from, with all that `auto` chose. The options above `effort` are then
    /// ignored, and so is `model_seed`.
    #[serde(skip)]
    pub like: Option<PathBuf>,
    /// What is to differ from that run.
    #[serde(skip)]
    pub changes: Changes,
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
    /// The GPU's arithmetic.
    pub arithmetic: Arithmetic,
    /// With [`Device::Gpu`], runs the search of one posterior there too, as an ensemble's always does. The model then depends on the card and its arithmetic.
    pub gpu_search: bool,
    /// What takes the place of the effort's tuning parameters.
    #[serde(skip)]
    pub(crate) other_tuning: Option<Tuning>,
    /// The run that an update starts from, as bytes.
    #[serde(skip)]
    pub(crate) previous: Option<Arc<[u8]>>,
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
            likelihood: Likelihood::Auto,
            transform: Transform::Auto,
            event: None,
            groups: Vec::new(),
            scale: Scale::Auto,
            reach: None,
            plain: false,
            local: Local::Auto,
            linear: Linear::Auto,
            effort: Effort::Normal,
            members: Members::Auto,
            compress: Compress::Auto,
            chains: None,
            warmup: None,
            draws: None,
            budget: None,
            max_time: None,
            seed: 0,
            model_seed: 1,
            like: None,
            changes: Changes::default(),
            checkpoint_every: None,
            stop: None,
            threads: None,
            device: Device::Auto,
            adapter: None,
            arithmetic: Arithmetic::Auto,
            gpu_search: false,
            other_tuning: None,
            previous: None,
        }
    }
}

impl Options {
    /// Overrides the effort's tuning parameters by a JSON object. It is for the benchmarks, and no part of the stable API.
    #[doc(hidden)]
    pub fn set_tuning(&mut self, json: &str) -> Result<()> {
        self.other_tuning =
            Some(self.effort.tuning_with(json).map_err(|error| Error::Input(format!("--tuning: {error}")))?);
        Ok(())
    }

    pub(crate) fn is_noise_free(&self) -> bool {
        self.noise == Noise::Known(0.0)
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.plain || self.scale == Scale::None || self.knots == Knots::All || self.prior == Prior::Oracle
    }

    /// Whether the run is to be one posterior with its chains, and no ensemble.
    pub(crate) fn is_one_posterior(&self) -> bool {
        let has_length = self.chains.or(self.warmup).or(self.draws).is_some();
        let is_lone = self.members == Members::AtMost(1) || self.members == Members::Auto && has_length;
        let has_range = [self.depth, self.width].iter().any(|size| matches!(size, Size::Range(..)));
        is_lone || has_range || self.is_plain() || self.like.is_some()
    }
}

impl Size {
    /// The values that it allows, with `auto` in place of `Auto`.
    pub(crate) fn or(self, auto: usize) -> Span {
        match self {
            Self::Auto => Span { low: auto, high: auto },
            Self::Fixed(value) => Span { low: value, high: value },
            Self::Range(low, high) => Span { low, high },
        }
    }
}
