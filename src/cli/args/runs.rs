//! The flags of the commands that write a run.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, Args};
use dhgp::{
    Arithmetic, Compress, Device, Effort, Likelihood, Linear, Local, Members, Options, Run, Scale, Selection, Transform,
};

use super::prior::Model;
use super::table::{Columns, File};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Fit {
    /// The table: CSV or other delimited text, gzipped or not, Parquet or a workbook; - for standard input
    pub train: PathBuf,
    /// Folder to save the run in
    #[arg(long, value_name = "RUN", default_value = "run")]
    pub out: PathBuf,
    /// Replace a run that is already there
    #[arg(long)]
    pub overwrite: bool,

    #[command(flatten)]
    pub columns: Columns,
    /// The response's distribution; `auto` goes by its type and by held-out rows
    #[arg(
        long,
        value_name = Likelihood::NAMES,
        default_value_t,
        help_heading = "Response"
    )]
    likelihood: Likelihood,
    /// Fit the logarithm of a positive, skewed response, or the log odds of a share; results stay in its own units
    #[arg(long, value_name = "auto|none|log|logit", default_value_t, help_heading = "Response")]
    transform: Transform,
    /// Of two levels, the one whose probability is predicted [default: true, or the later in sorted order]
    #[arg(long, value_name = "LEVEL", help_heading = "Response")]
    event: Option<String>,
    #[command(flatten)]
    pub file: File,
    #[command(flatten)]
    model: Model,
    /// Power of the likelihood, above 0 and at most 1 [default: 0.9]
    #[arg(long, value_name = "A", help_heading = "Model")]
    alpha: Option<f64>,
    /// Map the columns into [-1, 1], or take them as they are
    #[arg(long, value_name = "auto|none", default_value_t, help_heading = "Model")]
    scale: Scale,
    /// Map the response's range onto ±R; a smaller R suits a smoother response [default: from 0.1 to 0.8, by the data]
    #[arg(long, value_name = "R", help_heading = "Model")]
    reach: Option<f64>,
    /// The paper's model alone: Gaussian noise of one size, linear maps, and no linear part or local component
    #[arg(long, help_heading = "Model")]
    plain: bool,
    /// Add a nearest-neighbour process for fine structure; `auto` does if held-out rows gain
    #[arg(long, value_name = "auto|yes|no", default_value_t, help_heading = "Model")]
    local: Local,
    /// Add slopes that go on, random intercepts and terms in time; `auto` does if held-out rows gain
    #[arg(long, value_name = "auto|yes|no", default_value_t, help_heading = "Model")]
    linear: Linear,
    /// Seed of the search for the model and the knots
    #[arg(long, value_name = "S", default_value_t = Options::default().model_seed, help_heading = "Model")]
    model_seed: u64,
    /// Take the model from a run of the same table, and skip the search; --alpha, --tau and --prior then change that alone
    #[arg(long, value_name = "RUN", conflicts_with_all = MODEL_FLAGS, help_heading = "Model")]
    like: Option<PathBuf>,

    /// How hard to try: `quick` for a first look, `thorough` for several times the usual work
    #[arg(long, value_name = "quick|normal|thorough", default_value_t, help_heading = "Effort")]
    effort: Effort,
    /// The most independent fits to stack; 1 gives one posterior, as --chains, --warmup and --draws do without this flag
    #[arg(long, value_name = "auto|N", default_value = "auto", help_heading = "Effort")]
    members: Members,
    /// Move on a few thousand weighted rows, and accept on all; `auto` does where that is faster. The posterior is the same
    #[arg(long, value_name = "auto|yes|no", default_value_t, help_heading = "Sampler")]
    compress: Compress,
    /// Independent chains; 32 or more may be short [default: 4; 2 if quick or very dear, more with a large --budget]
    #[arg(long, value_name = "C", help_heading = "Sampler")]
    chains: Option<usize>,
    /// Warm-up iterations of each chain [default: 250, or fewer where they are dear]
    #[arg(long, value_name = "N", help_heading = "Sampler")]
    warmup: Option<usize>,
    /// Kept draws of each chain [default: until converged or stable, or to a cap on the work]
    #[arg(long, value_name = "N", help_heading = "Sampler")]
    draws: Option<usize>,
    /// Allow B times the usual work, for larger members or more draws [default: 1, or up to 16 on a fast GPU]
    #[arg(long, value_name = "B", help_heading = "Effort")]
    budget: Option<usize>,
    /// Shorten the fit to end in about this time, such as 90s, 10m or 2h
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = "Effort")]
    max_time: Option<Duration>,
    /// Seed of the chains, and of an ensemble's searches
    #[arg(long, value_name = "S", default_value_t = Options::default().seed, help_heading = "Effort")]
    seed: u64,
    /// Time between two checkpoints [default: 15s, or more where they are slow]
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = "Effort")]
    checkpoint_every: Option<Duration>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T", help_heading = "Device")]
    pub threads: Option<usize>,
    /// Overrides tuning parameters, for the benchmarks. It may change in any release.
    #[arg(long, value_name = "JSON", hide = true)]
    pub tuning: Option<String>,
    /// Where to compute; `auto` picks the faster, and only `gpu` accepts a software adapter
    #[arg(long, value_name = "auto|cpu|gpu", default_value_t, help_heading = "Device")]
    device: Device,
    /// Which GPU: its number in `dhgp devices`, or a part of its name [default: the first]
    #[arg(long, value_name = "NUMBER|NAME", help_heading = "Device")]
    adapter: Option<String>,
    /// With f32 no shader uses float64; `auto` takes the faster on this GPU
    #[arg(long, value_name = "auto|f64|f32", default_value_t, help_heading = "Device")]
    arithmetic: Arithmetic,
    /// With --device gpu, run the search of one posterior there too; the model then depends on the card
    #[arg(long, conflicts_with = "like", help_heading = "Device")]
    gpu_search: bool,
    /// Log the progress every 30 seconds, where standard error is not a terminal
    #[arg(long, help_heading = "Effort")]
    pub progress: bool,
}

/// Leaves all but the flags that most fits need out of `fit -h`.
pub fn hide_rare(flag: Arg) -> Arg {
    const COMMON: [&str; 13] = [
        "train",
        "out",
        "overwrite",
        "target",
        "ignore",
        "categorical",
        "time",
        "validate_by",
        "weights",
        "plain",
        "effort",
        "max_time",
        "device",
    ];
    let is_rare = !COMMON.contains(&flag.get_id().as_str());
    flag.hide_short_help(is_rare)
}

const MODEL_FLAGS: [&str; 16] = [
    "likelihood",
    "transform",
    "event",
    "depth",
    "width",
    "knots",
    "active",
    "smoothness",
    "noise",
    "jitter",
    "scale",
    "reach",
    "plain",
    "local",
    "linear",
    "model_seed",
];

/// A bare number counts seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or("expected a time such as 90s, 10m or 1h30m")
}

impl Fit {
    pub fn options(&self) -> dhgp::Result<Options> {
        let mut options = self.model.options();
        options.alpha = self.alpha.unwrap_or(options.alpha);
        options.changes.alpha = self.alpha;
        options.likelihood = self.likelihood;
        options.transform = self.transform;
        options.event = self.event.clone();
        options.scale = self.scale;
        options.reach = self.reach;
        options.plain = self.plain;
        options.local = self.local;
        options.linear = self.linear;
        options.effort = self.effort;
        options.members = self.members;
        options.compress = self.compress;
        options.chains = self.chains;
        options.warmup = self.warmup;
        options.draws = self.draws;
        options.seed = self.seed;
        options.threads = self.threads;
        options.device = self.device;
        options.adapter = self.adapter.clone();
        options.max_time = self.max_time;
        options.arithmetic = self.arithmetic;
        options.gpu_search = self.gpu_search;
        options.budget = self.budget;
        options.model_seed = self.model_seed;
        options.like = self.like.clone();
        options.checkpoint_every = self.checkpoint_every;
        options.groups = self.columns.group.clone();
        self.tuning.as_deref().map_or(Ok(()), |json| options.set_tuning(json))?;
        options.validate()?;
        Ok(options)
    }

    pub fn selection(&self) -> dhgp::Result<Selection> {
        let mut selection = self.columns.selection();
        if let Some(like) = &self.like {
            Run::open(like)?.complete(&mut selection);
        }
        Ok(selection)
    }
}

#[derive(Args)]
pub struct Resume {
    /// A folder that `dhgp fit` wrote to
    pub run: PathBuf,
    /// Kept draws of each chain in the end, those so far included [default: as the fit was asked for]
    #[arg(long, value_name = "N")]
    draws: Option<usize>,
    /// Go on with more effort; the run stays usable meanwhile [default: the fit's]
    #[arg(long, value_name = "quick|normal|thorough")]
    effort: Option<Effort>,
    /// End in about this time from now
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_time: Option<Duration>,
    /// The training table, if it has moved or came from standard input
    #[arg(long, value_name = "FILE")]
    train: Option<PathBuf>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "T")]
    pub threads: Option<usize>,
    /// Go on on another device [default: the fit's]
    #[arg(long, value_name = "auto|cpu|gpu")]
    device: Option<Device>,
    /// Log the progress every 30 seconds, where standard error is not a terminal
    #[arg(long)]
    pub progress: bool,
}

impl Resume {
    pub fn settings(&self) -> dhgp::Resume {
        let mut resume = dhgp::Resume::default();
        resume.draws = self.draws;
        resume.effort = self.effort;
        resume.max_time = self.max_time;
        resume.train = self.train.clone();
        resume.threads = self.threads;
        resume.device = self.device;
        resume
    }
}

#[derive(Args)]
pub struct Merge {
    /// Ensembles of one table, or runs of one model of it, each with its own --seed
    #[arg(value_name = "RUN", required = true)]
    pub runs: Vec<PathBuf>,
    /// Folder to save the pooled run in
    #[arg(long, value_name = "RUN")]
    pub out: PathBuf,
    /// Replace a run that is already there
    #[arg(long)]
    pub overwrite: bool,
}
