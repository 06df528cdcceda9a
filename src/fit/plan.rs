//! Settles every `auto` from the table's size, and refuses what cannot be run.

use crate::data::{Rows, Scaling};
use crate::error::{Result, refuse};
use crate::model::{Jitter, Model, Shape, Slot};
use crate::options::{Knots, MOST_KNOTS, Noise, Options, Tau};
use crate::sampler::{DENSE_BANDWIDTHS, JACOBIAN_ROWS, knots};

const CHAINS: usize = 4;
const WARMUP: usize = 400;
/// Without `--draws`, a fit stops here even if it has not converged.
const DRAW_CAP: usize = 2000;

pub struct Plan {
    pub shape: Shape,
    /// Its knots are still to be chosen.
    pub model: Model,
    pub chains: usize,
    pub warmup: usize,
    /// Draws of each chain; a cap if `until_converged`.
    pub draws: usize,
    pub until_converged: bool,
}

impl Plan {
    pub fn new(options: &Options, scaling: &Scaling, data: &Rows) -> Result<Self> {
        let (n, d) = (data.y.len(), data.x.dim());
        let vanishing = 1.0 / ((d * d) as f64 * (n as f64).sqrt());
        let tau = match options.tau {
            Tau::Auto => [1.0 / (d as f64 * (n as f64).sqrt()), 1.0],
            Tau::Vanishing => [vanishing, 1.0],
            Tau::Fixed(first, later) => [first, later],
        };
        let noise = match options.noise {
            Noise::Auto => None,
            Noise::Known(sd) if !(1e-9..1e9).contains(&(sd / scaling.response.unit)) => {
                refuse!(
                    "--noise {sd:e} is out of all proportion to the response's range; give it in the response's units"
                )
            }
            Noise::Known(sd) => Some(sd / scaling.response.unit),
        };
        let plan = Self {
            shape: shape(options, data)?,
            model: Model {
                alpha: options.alpha,
                noise,
                prior: options.prior,
                tau,
                jitter: Jitter::USUAL,
                knots: Vec::new(),
            },
            chains: options.chains.unwrap_or(CHAINS),
            warmup: options.warmup.unwrap_or(WARMUP),
            draws: options.draws.unwrap_or(DRAW_CAP),
            until_converged: options.draws.is_none(),
        };
        plan.check_memory(n)?;
        Ok(plan)
    }

    /// Refuses a fit whose largest arrays alone exceed the machine's memory.
    fn check_memory(&self, rows: usize) -> Result<()> {
        let Ok(mut system) = sysinfo::System::new() else { return Ok(()) };
        system.refresh_memory();
        let limit = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as f64;
        let total = |size: fn(Slot) -> usize| self.shape.slots().map(size).sum::<usize>() as f64;
        let squares = total(|slot| slot.whitened.len().pow(2));
        let dense = total(|slot| slot.whitened.len() + slot.bandwidths.len().min(DENSE_BANDWIDTHS));
        // Per chain: Gram matrices and factors of two states, the metrics and Jacobians, and the kept draws twice.
        let jacobians = 2.0 * rows.min(JACOBIAN_ROWS) as f64 * dense;
        let working = 8.0 * self.chains as f64 * (6.0 * squares + 6.0 * dense * dense + jacobians);
        let kept = 16.0 * self.chains as f64 * self.draws as f64 * (self.shape.parameters() + 64) as f64;
        if limit > 0.0 && working + kept > limit {
            let flags = if working > kept { "--knots, --width or --chains" } else { "--draws or --chains" };
            let gibibytes = |bytes: f64| bytes / f64::from(1 << 30);
            let (needed, limit) = (gibibytes(working + kept), gibibytes(limit));
            refuse!(
                "this fit needs about {needed:.1} GiB of memory, and the machine has {limit:.1} GiB; lower {flags}"
            );
        }
        Ok(())
    }

    /// The flags that give this model again.
    pub fn flags(&self, options: &Options) -> String {
        let (shape, model) = (&self.shape, &self.model);
        let sizes = match shape.widths.first() {
            Some(width) => format!("--width {width} --knots {},{}", shape.hidden_knots, shape.last_knots),
            None => format!("--knots {}", shape.last_knots),
        };
        let noise = match options.noise {
            Noise::Auto => "auto".to_owned(),
            Noise::Known(sd) => sd.to_string(),
        };
        let ([first, later], depth) = (model.tau, shape.depth());
        format!(
            "--depth {depth} {sizes} --prior {} --tau {first},{later} --alpha {} --noise {noise} --scale {} --seed {}",
            model.prior, model.alpha, options.scale, options.seed
        )
    }
}

fn shape(options: &Options, data: &Rows) -> Result<Shape> {
    let (n, d) = (data.y.len(), data.x.dim());
    let depth = options.depth.fixed().unwrap_or(1);
    let width = options.width.fixed().unwrap_or(d.clamp(2, 4));
    let distinct = knots::distinct(&data.x, MOST_KNOTS + 1).len();
    let (hidden, last) = match options.knots {
        Knots::Auto if n > 2000 => (64, 128),
        Knots::Auto => (48, if depth == 0 { 128 } else { 64 }),
        Knots::All if distinct > MOST_KNOTS => {
            refuse!("--knots all takes at most {MOST_KNOTS} distinct rows, and the table has more; try --knots auto")
        }
        Knots::All => (distinct, distinct),
        Knots::Fixed(hidden, last) => (hidden, last),
    };
    Ok(Shape {
        inputs: d,
        widths: vec![width; depth],
        hidden_knots: hidden.min(distinct),
        last_knots: last.min(distinct),
    })
}
