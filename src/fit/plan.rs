//! Settles a fit's knots and length from the table's size, and refuses what cannot be run.

use crate::data::{Rows, Scaling, Table};
use crate::error::Result;
use crate::memory;
use crate::model::{Jitter, Prior, Shape, Slot};
use crate::options::{Knots, Noise, Options};
use crate::sampler::{DENSE_BANDWIDTHS, Effort, JACOBIAN_ROWS, fewest_walkers, knots};
use crate::setting::Setting;

const CHAINS: usize = 4;
const WARMUP: usize = 400;
/// Without `--draws`, a fit stops here even if it has not converged.
const DRAW_CAP: usize = 2000;

pub struct Plan {
    pub setting: Setting,
    /// The widest shape of each depth.
    pub shapes: Vec<Shape>,
    pub chains: usize,
    pub warmup: usize,
    /// Draws of each chain; a cap if `until_converged`.
    pub draws: usize,
    pub until_converged: bool,
}

impl Plan {
    pub fn new(options: &Options, table: &Table, scaling: &Scaling, data: &Rows) -> Result<Self> {
        let n = data.y.len();
        let setting = Setting::new(options, &table.inputs, n, scaling.response.unit)?;
        let (hidden, last) = match options.knots {
            Knots::Auto if n > 2000 => (64, 128),
            Knots::Auto => (48, if setting.depth.low == 0 { 128 } else { 64 }),
            Knots::All => (n, n),
            Knots::Fixed(hidden, last) => (hidden, last),
        };
        let distinct = knots::distinct(&data.x, hidden.max(last)).len();
        let plan = Self {
            shapes: setting.shapes(hidden.min(distinct), last.min(distinct)),
            setting,
            chains: options.chains.unwrap_or(CHAINS),
            warmup: options.warmup.unwrap_or(WARMUP),
            draws: options.draws.unwrap_or(DRAW_CAP),
            until_converged: options.draws.is_none(),
        };
        plan.check_memory(n, options.knots)?;
        Ok(plan)
    }

    pub fn deepest(&self) -> &Shape {
        &self.shapes[self.shapes.len() - 1]
    }

    /// The number of knots that the largest node has.
    pub fn knots(&self) -> usize {
        self.deepest().knots(0).max(self.deepest().last_knots)
    }

    /// The depths' probabilities should be about as precise as the draws, at no more than about the cost of the rest.
    pub fn ladder(&self) -> Effort {
        let draws = if self.until_converged { WARMUP } else { self.draws };
        Effort {
            error: (1.0 / ((self.chains * draws) as f64).sqrt()).max(0.01),
            rungs: 2 * self.chains * (self.warmup + draws),
            longest: self.warmup.max(128),
        }
    }

    fn check_memory(&self, rows: usize, knots: Knots) -> Result<()> {
        // Gram matrices and factors of three states, the metrics, and the Jacobians.
        let chain = |shape: &Shape| {
            let total = |size: fn(Slot) -> f64| shape.slots().map(size).sum::<f64>();
            let squares = total(|slot| (slot.whitened.len() as f64).powi(2));
            let dense = total(|slot| (slot.whitened.len() + slot.bandwidths.len().min(DENSE_BANDWIDTHS)) as f64);
            9.0 * squares + 10.0 * dense * dense + 2.0 * rows.min(JACOBIAN_ROWS) as f64 * dense
        };
        // The ladder's walkers come on top of the chains.
        let held = if self.shapes.len() > 1 { self.chains + 2 * fewest_walkers(self.chains) } else { self.chains };
        let working = held as f64 * self.shapes.iter().map(chain).sum::<f64>();
        let kept = 2.0 * self.chains as f64 * self.draws as f64 * (self.deepest().parameters() + 64) as f64;
        let remedy = match knots {
            _ if kept > working => "lower --draws or --chains",
            Knots::All => "replace --knots all by --knots auto or a number, or lower --chains",
            _ => "lower --knots, --width or --chains",
        };
        memory::check("this fit", working + kept, remedy)
    }

    /// The flags that give this model again.
    pub fn flags(&self, options: &Options, jitter: Jitter) -> String {
        let (Setting { model, depth, width, .. }, shape) = (&self.setting, self.deepest());
        let knots = match options.knots {
            Knots::All => "all".to_owned(),
            _ if depth.high == 0 => shape.last_knots.to_string(),
            _ => format!("{},{}", shape.hidden_knots, shape.last_knots),
        };
        let width = if depth.high == 0 { String::new() } else { format!(" --width {width}") };
        let scale = match (model.prior, options.smoothness) {
            (Prior::Oracle, Some(beta)) => format!("--active {} --smoothness {beta}", options.active.join(",")),
            _ => format!("--tau {},{}", model.tau[0], model.tau[1]),
        };
        let noise = match options.noise {
            Noise::Auto => "auto".to_owned(),
            Noise::Known(sd) => sd.to_string(),
        };
        let jitter = if jitter == Jitter::USUAL && options.jitter.is_none() {
            String::new()
        } else {
            format!(" --jitter {:e}", jitter.full)
        };
        format!(
            "--depth {depth}{width} --knots {knots} --prior {} {scale} --alpha {} --noise {noise}{jitter} --scale {} --seed {}",
            model.prior, model.alpha, options.scale, options.seed
        )
    }
}
