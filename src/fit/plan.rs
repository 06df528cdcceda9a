//! The bounds on a fit's model before the search, and its length after it. Refuses what cannot be run.

use serde::{Deserialize, Serialize};

use super::Event;
use super::budget::{ITERATION, allowed_work, earned_budget, gradient_work};
use super::search::Choice;
use crate::compute::gpu::Rates;
use crate::data::{Rows, Scaling, Table};
use crate::error::Result;
use crate::memory;
use crate::model::{Jitter, Prior, Shape, Slot, Span};
use crate::options::{Knots, Noise, Options, Scale, Size};
use crate::sampler::{Bounds, DENSE_BANDWIDTHS, Effort, JACOBIAN_ROWS, Phase, fewest_walkers, knots, schedule};
use crate::setting::Setting;

/// The usual number of chains, and that of a fit whose warm-up would otherwise take all its work.
const CHAINS: (usize, usize) = (4, 2);
/// The most iterations of warm-up, the fewest, and the fewest on all rows.
const WARMUP: (usize, usize, usize) = (250, 60, 12);
/// The share of the work that warm-up may take.
const WARMUP_SHARE: f64 = 0.45;
/// Without `--draws`, a fit stops here even if it has not converged and has work to spare.
const MOST_DRAWS: usize = 4000;
/// However dear they are, the cap on work leaves each chain this many.
pub const FEWEST_CAPPED: usize = 20;
/// The draws that the ladder reckons with when their number is open.
const LIKELY_DRAWS: usize = 400;
/// The fewest automatic knots, for the hidden nodes and for the last.
const FEWEST_KNOTS: [usize; 2] = [40, 40];

/// The most automatic knots, likewise. They fall as the rows rise, since the work of a row grows as their square.
fn most_knots(rows: usize, depth: usize) -> [usize; 2] {
    let [hidden, last] = if rows <= 30_000 { [96, 192] } else { [64, 128] };
    [hidden, if depth == 0 { 2 * last } else { last }]
}

/// What the defaults made of a fit's length. A resumed fit keeps it, whatever the rules have become.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Length {
    pub chains: usize,
    warmup: usize,
    spare_work: f64,
}

pub struct Plan {
    pub setting: Setting,
    /// The widest shape of each depth. Before the search, the least that it may come to.
    pub shapes: Vec<Shape>,
    pub chooses_width: bool,
    knots: Knots,
    /// The distinct rows, or at least as many as there may be knots.
    distinct: usize,
    pub rows: usize,
    /// The rows that the chains' starts were fitted to, and their σ.
    searched: usize,
    pub noise_sd: f64,
    pub seed: u64,
    pub chains: usize,
    pub warmup: usize,
    /// Draws of each chain; a cap if `until_converged`.
    pub draws: usize,
    pub until_converged: bool,
    /// What warm-up leaves for the draws.
    pub spare_work: f64,
    /// The factor on each chain's cap on work.
    budget: f64,
}

impl Plan {
    pub fn new(options: &Options, table: &Table, scaling: &Scaling, data: &Rows) -> Result<Self> {
        let rows = data.y.len();
        let mut setting = Setting::new(options, &table.inputs, rows, scaling.response.unit)?;
        if options.depth == Size::Auto {
            setting.depth.low = 0;
        }
        let one_layer = options.depth == Size::Auto || setting.depth == Span { low: 1, high: 1 };
        let chooses_width = options.width == Size::Auto && one_layer;
        if chooses_width {
            setting.width = Span { low: 1, high: 1 };
        }
        let most = match options.knots {
            Knots::Fixed(hidden, last) => hidden.max(last),
            Knots::All => rows,
            _ => most_knots(rows, 0)[1],
        };
        let mut plan = Self {
            shapes: setting.shapes(0, 0),
            setting,
            chooses_width,
            knots: options.knots,
            distinct: knots::distinct(&data.x, most).len(),
            rows,
            searched: rows,
            noise_sd: 1.0,
            seed: options.seed,
            chains: options.chains.unwrap_or(CHAINS.0),
            warmup: options.warmup.unwrap_or(WARMUP.0),
            draws: options.draws.unwrap_or(MOST_DRAWS),
            until_converged: options.draws.is_none(),
            spare_work: 0.0,
            budget: 1.0,
        };
        let [hidden, last] = plan.knot_bounds(plan.setting.depth.high);
        plan.shapes = plan.setting.shapes(hidden.least, last.least);
        // What the search may still avoid is checked after it.
        let certain = if options.depth == Size::Auto { 1 } else { plan.shapes.len() };
        plan.check_memory(&plan.shapes[..certain], options.draws.unwrap_or(FEWEST_CAPPED))?;
        Ok(plan)
    }

    /// For the hidden nodes, and for the last.
    pub fn knot_bounds(&self, depth: usize) -> [Bounds; 2] {
        let (least, most) = match self.knots {
            Knots::Fixed(_, last) if depth == 0 => ([last; 2], [last; 2]),
            Knots::Fixed(hidden, last) => ([hidden, last], [hidden, last]),
            Knots::All => ([self.rows; 2], [self.rows; 2]),
            _ => (FEWEST_KNOTS, most_knots(self.rows, depth)),
        };
        [0, 1].map(|kind| Bounds { least: least[kind].min(self.distinct), most: most[kind].min(self.distinct) })
    }

    /// Takes on what the search found, and settles the chains and the warm-up to suit its cost.
    pub fn adopt(&mut self, options: &Options, choice: &Choice, settled: Option<Length>) -> Result<Length> {
        self.shapes = choice.starts.iter().map(|states| states[0].shape.clone()).collect();
        (self.setting.model, self.searched, self.noise_sd) = (choice.model.clone(), choice.rows, choice.noise_sd);
        self.setting.depth = Span { low: self.shapes[0].depth(), high: self.deepest().depth() };
        if let (true, Some(&width)) = (self.chooses_width, self.deepest().widths.first()) {
            self.setting.width = Span { low: width, high: width };
        }
        // A budget of 4 doubles the chains and each one's work, and one of 16 does so again.
        let budget = options.budget.unwrap_or(1);
        let more_chains = if options.chains.or(options.draws).is_none() { 1 << budget.ilog(4).min(2) } else { 1 };
        self.chains = options.chains.unwrap_or(CHAINS.0 * more_chains);
        self.budget = budget as f64 / more_chains as f64;
        let short_enough = |&iterations: &usize| {
            let phases = self.phases(iterations);
            self.work(&phases) <= WARMUP_SHARE * self.allowed_work()
                || phases.iter().filter(|phase| phase.rows == self.rows).count() <= WARMUP.2
        };
        let usual = (WARMUP.1..=WARMUP.0).rev().step_by(10).find(short_enough).unwrap_or(WARMUP.1);
        if options.chains.is_none() && self.work(&self.phases(usual)) > self.allowed_work() {
            self.chains = CHAINS.1 * more_chains;
        }
        // A longer warm-up than usual takes nothing from the draws.
        self.spare_work = self.allowed_work() - self.work(&self.phases(usual));
        let length = settled.unwrap_or(Length {
            chains: self.chains,
            warmup: options.warmup.unwrap_or(usual),
            spare_work: self.spare_work,
        });
        Length { chains: self.chains, warmup: self.warmup, spare_work: self.spare_work } = length;
        let draws = self.sampling_work() / self.iteration_work(self.rows) * self.shapes.len() as f64;
        self.check_memory(&self.shapes, draws as usize).map(|()| length)
    }

    /// Settles the length again, with the budget that a card of these rates earns if the memory allows it.
    pub fn afford(
        &mut self,
        options: &mut Options,
        choice: &Choice,
        rates: Rates,
        observer: &mut dyn FnMut(Event),
    ) -> Result<Length> {
        let budget = earned_budget(self.deepest(), self.rows, self.noise_sd, rates);
        if budget > 1 && self.until_converged && options.knots != Knots::All {
            options.budget = Some(budget);
            if let Ok(length) = self.adopt(options, choice, None) {
                observer(Event::Note(format!("the GPU's speed buys --budget {budget}, with {} chains", self.chains)));
                return Ok(length);
            }
            options.budget = None;
        }
        self.adopt(options, choice, None)
    }

    pub fn phases(&self, iterations: usize) -> Vec<Phase> {
        schedule(self.searched, self.rows, self.deepest().knots(0).max(self.deepest().last_knots), iterations)
    }

    /// About that of one iteration of all the chains of all the depths.
    pub fn iteration_work(&self, rows: usize) -> f64 {
        let gradients: f64 = self.shapes.iter().map(|shape| gradient_work(shape, rows, self.noise_sd)).sum();
        ITERATION * self.chains as f64 * gradients
    }

    pub fn work(&self, phases: &[Phase]) -> f64 {
        phases.iter().map(|phase| self.iteration_work(phase.rows)).sum()
    }

    /// More chains than usual, or more depths than one, get as much more.
    fn allowed_work(&self) -> f64 {
        self.budget
            * allowed_work(self.rows)
            * self.shapes.len() as f64
            * (self.chains as f64 / CHAINS.0 as f64).max(1.0)
    }

    /// About that of the draws, unless they converge first.
    pub fn sampling_work(&self) -> f64 {
        let iteration = self.iteration_work(self.rows) / self.shapes.len() as f64;
        let draws = if self.until_converged { self.spare_work / iteration } else { f64::INFINITY };
        iteration * draws.max(FEWEST_CAPPED as f64).min(self.draws as f64)
    }

    pub fn deepest(&self) -> &Shape {
        &self.shapes[self.shapes.len() - 1]
    }

    /// The depths' probabilities should be about as precise as the draws, at no more than about the cost of the rest.
    pub fn ladder(&self) -> Effort {
        let draws = if self.until_converged { LIKELY_DRAWS } else { self.draws };
        Effort {
            error: (1.0 / ((self.chains * draws) as f64).sqrt()).max(0.01),
            rungs: 2 * self.chains * (self.warmup + draws),
            longest: self.warmup.max(128),
            deadline: None,
        }
    }

    fn check_memory(&self, shapes: &[Shape], draws: usize) -> Result<()> {
        // Gram matrices and factors of three states, the metrics, and the Jacobians.
        let chain = |shape: &Shape| {
            let total = |size: fn(Slot) -> f64| shape.slots().map(size).sum::<f64>();
            let squares = total(|slot| (slot.whitened.len() as f64).powi(2));
            let dense = total(|slot| (slot.whitened.len() + slot.bandwidths.len().min(DENSE_BANDWIDTHS)) as f64);
            9.0 * squares + 10.0 * dense * dense + 2.0 * self.rows.min(JACOBIAN_ROWS) as f64 * dense
        };
        // The ladder's walkers come on top of the chains.
        let held = if shapes.len() > 1 { self.chains + 2 * fewest_walkers(self.chains) } else { self.chains };
        let working = held as f64 * shapes.iter().map(chain).sum::<f64>();
        let kept = 2.0 * self.chains as f64 * draws as f64 * (shapes[shapes.len() - 1].parameters() + 64) as f64;
        let remedy = match self.knots {
            _ if kept > working => "lower --draws or --chains",
            Knots::All => "replace --knots all by --knots auto or a number, or lower --chains",
            _ => "lower --knots, --width or --chains",
        };
        memory::check("this fit", working + kept, remedy)
    }

    /// The flags that repeat every choice. Which rows are the knots follows the search, which they shorten.
    pub fn flags(&self, options: &Options, reach: f64) -> String {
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
        let reach = if options.scale == Scale::Auto { format!(" --reach {reach}") } else { String::new() };
        let jitter = if model.jitter == Jitter::USUAL && options.jitter.is_none() {
            String::new()
        } else {
            format!(" --jitter {:e}", model.jitter.full)
        };
        format!(
            "--depth {depth}{width} --knots {knots} --prior {} {scale} --alpha {} --noise {noise}{jitter} --scale {}{reach} --model-seed {} --seed {}",
            model.prior, model.alpha, options.scale, options.model_seed, options.seed
        )
    }
}
