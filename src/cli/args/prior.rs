//! The flags that `fit` and `simulate` share.

use clap::Args;
use dhgp::{Knots, Noise, Options, Prior, Size, Tau};

// The flags that say what the prior is. A doc comment here would replace the commands' own help.
#[derive(Args)]
pub struct Model {
    /// Hidden layers; a range is sampled
    #[arg(long, value_name = "auto|Q|LO..HI", default_value = "auto", help_heading = "Model")]
    depth: Size,
    /// Nodes in each hidden layer; a range is sampled. Unused at depth 0
    #[arg(long, value_name = "auto|W|LO..HI", default_value = "auto", help_heading = "Model")]
    width: Size,
    /// Rows that carry each node; `all` is the exact model, for small tables
    #[arg(long, value_name = "auto|all|M|HIDDEN,LAST", default_value = "auto", help_heading = "Model")]
    knots: Knots,
    /// Prior of the bandwidths [default: horseshoe]
    #[arg(long, value_name = "horseshoe|exponential|oracle", help_heading = "Model")]
    prior: Option<Prior>,
    /// Scale of that prior: in every layer, or in the first and in the later ones [default: auto]
    #[arg(long, value_name = "auto|vanishing|T|T0,T", help_heading = "Model")]
    tau: Option<Tau>,
    /// For the oracle prior: the inputs that f depends on, separated by commas
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Model")]
    active: Vec<String>,
    /// For the oracle prior: the smoothness of f
    #[arg(long, value_name = "BETA", help_heading = "Model")]
    smoothness: Option<f64>,
    /// The noise: of one unknown size, varying with the inputs, or of this standard deviation; 0 for a simulator
    #[arg(long, value_name = "auto|constant|varying|SD", default_value = "auto", help_heading = "Model")]
    noise: Noise,
    /// Added to the diagonal of the knots' Gram matrices [default: from 1e-8 to 2e-5, by the rows and the noise]
    #[arg(long, value_name = "J", help_heading = "Model")]
    jitter: Option<f64>,
}

impl Model {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.depth = self.depth;
        options.width = self.width;
        options.knots = self.knots;
        options.prior = self.prior.unwrap_or_default();
        options.tau = self.tau.unwrap_or_default();
        (options.changes.prior, options.changes.tau) = (self.prior, self.tau);
        options.noise = self.noise;
        options.active = self.active.clone();
        options.smoothness = self.smoothness;
        options.jitter = self.jitter;
        options
    }
}
