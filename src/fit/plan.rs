//! A fit's length: its chains, its warm-up and the work that its draws may take.

use super::fitted::CHECKED_ROWS;
use super::footprint::check_memory;
use super::work::{
    UNCOUNTED_GRADIENTS, all_knots, allowed_work, anchor_work, gpu_budget, gradient_work, herding_work,
    iteration_gradients, precise_pass_work, search_work,
};
use crate::compute::gpu::Rates;
use crate::error::Result;
use crate::model::Shape;
use crate::options::{Compress, Knots, MIN_DRAWS, Spec, Tuning, USUAL_WARMUP};
use crate::progress::{Event, Stage};
use crate::sampler::evidence::AisBudget;
use crate::sampler::groups::Groups;
use crate::sampler::sweep::MoveCounts;
use crate::sampler::warmup::schedule::{IterationPlan, schedule};
use crate::search::Choice;

/// The chains of a fit whose warm-up would otherwise take all its work.
const MIN_CHAINS: usize = 2;
/// Without `--draws`, a fit stops here even if it has not converged and has work to spare.
const MAX_DRAWS: usize = 4000;
/// The draws that are reckoned with when their number is open.
const LIKELY_DRAWS: usize = 400;
/// A time limit should leave room for this many iterations on all the sampled rows.
pub const TIMED_ITERATIONS: f64 = 24.0;
/// Under compression also for so many coresets, and for so many iterations on them.
const TIMED_BUILDS: f64 = 4.0;
const TIMED_COMPRESSED_ITERATIONS: f64 = 72.0;
/// About the work of measuring a draw's importance and cross-validating it, in gradients on `CHECKED_ROWS`.
const MEASURING_GRADIENTS: f64 = 8.0;
/// About the work of learning the local component, for each row of a minibatch.
const KRIGING_WORK: f64 = 8e6;
/// About what the joint pass makes of a gradient's work, under a likelihood that is not Gaussian.
const NON_GAUSSIAN_WORK: f64 = 1.6;
/// About the work of a particle at one temperature, in iterations of a chain.
pub const TEMPERATURE_WORK: f64 = 0.4;

/// What the defaults made of a fit's length. A resumed fit keeps it, whatever the rules have become.
#[derive(Clone, Copy)]
pub struct Length {
    pub chains: usize,
    pub warmup: usize,
    /// The work that warm-up leaves for the draws.
    pub sampling_work: f64,
    /// The first rows, which the deep fit sees, if those are not all.
    pub subset: Option<usize>,
    /// About the rows of the coreset, if the likelihood is compressed.
    pub coreset: Option<usize>,
}

#[derive(Clone)]
pub struct Plan {
    /// The widest shape of each depth.
    pub shapes: Vec<Shape>,
    /// The rows that the deep fit sees.
    pub rows: usize,
    /// The rows that the chains' starts were fitted to.
    start_rows: usize,
    /// σ at those starts.
    pub noise_sd: f64,
    /// The work of a gradient on the rows, beside a Gaussian likelihood's.
    gradient_share: f64,
    tuning: Tuning,
    pub seed: u64,
    pub length: Length,
    /// Draws of each chain; a cap if `until_converged`.
    pub draws: usize,
    pub until_converged: bool,
    /// Whether the chains start from an earlier fit's draws. They then get a share of the work.
    is_warm: bool,
    /// The sweeps of a draw under the coreset, if there is one. The end of warm-up settles them.
    pub sweeps: Option<usize>,
}

/// The rows of a table that the effort lets the deep fit see.
pub fn sampled_rows(spec: &Spec, rows: usize) -> usize {
    let subset = spec.tuning.length.subset.filter(|_| spec.knots != Knots::All && !spec.interpolates(rows));
    subset.map_or(rows, |subset| rows.min(subset.saturating_mul(rows).isqrt()))
}

impl Plan {
    /// The plan for the model that the search chose, on so many of a `table`'s rows. A resumed fit gives its `length`.
    pub fn new(spec: &Spec, table: usize, rows: usize, choice: &Choice, length: Option<Length>) -> Result<Self> {
        let rows = length.map_or(rows.max(choice.rows), |length| length.subset.unwrap_or(table));
        let subset = (rows < table).then_some(rows);
        let mut plan = Self {
            shapes: choice.starts.iter().map(|states| states[0].shape.clone()).collect(),
            rows,
            start_rows: choice.rows,
            noise_sd: choice.noise_sd,
            gradient_share: if choice.model.likelihood.family().is_some() { NON_GAUSSIAN_WORK } else { 1.0 },
            tuning: spec.tuning,
            seed: spec.seed,
            length: length.unwrap_or(Length { chains: 0, warmup: 0, sampling_work: 0.0, subset, coreset: None }),
            draws: spec.draws.unwrap_or(MAX_DRAWS),
            until_converged: spec.draws.is_none(),
            is_warm: choice.searched_rows.is_some(),
            sweeps: length.and_then(|length| length.coreset).map(|_| 1),
        };
        if length.is_none() {
            let is_short = spec.warmup.unwrap_or(plan.tuning.length.min_warmup) < plan.tuning.compress.min_warmup;
            let may_try = spec.compress == Compress::Yes || !(is_short || spec.knots == Knots::All);
            plan.length.coreset = plan.coreset(spec.compress, rows).filter(|_| may_try);
            plan.sweeps = plan.length.coreset.map(|_| 1);
            plan.choose_length(spec);
        }
        let draws = plan.sampling_work() / plan.work_of_draws(1);
        check_memory(spec, rows, plan.length.chains, &plan.shapes, draws as usize).map(|()| plan)
    }

    /// The size of a coreset that is worth its cost beside so many rows.
    fn useful_coreset(&self, rows: usize) -> usize {
        let rules = self.tuning.compress;
        (rules.rows_per_knot * all_knots(self.deepest())).max(rows / rules.rows_per_row).min(rules.max_rows)
    }

    /// About the size of the coreset for so many of the rows.
    pub fn coreset_rows(&self, rows: usize) -> usize {
        self.useful_coreset(rows).min(self.length.coreset.unwrap_or(rows))
    }

    /// The size of the coreset that a fit to so many rows tries, if it does.
    fn coreset(&self, choice: Compress, rows: usize) -> Option<usize> {
        let rules = self.tuning.compress;
        let size = self.useful_coreset(rows);
        match choice {
            Compress::Yes => Some(size.min(rows / 2).max(1)),
            Compress::Auto => (self.shapes.len() == 1 && rows >= rules.min_ratio * size).then_some(size),
            Compress::No => None,
        }
    }

    fn choose_length(&mut self, spec: &Spec) {
        let rules = self.tuning.length;
        // A budget of 4 doubles the chains and each one's work, and one of 16 does so again. A short member has spent it on rows.
        let budget = spec.budget.filter(|_| !spec.is_short()).unwrap_or(1);
        let more_chains = if spec.chains.or(spec.draws).is_none() { 1 << budget.ilog(4).min(2) } else { 1 };
        let part = if self.is_warm { self.tuning.update.share } else { 1.0 };
        let likely = |plan: &Self| match plan.is_warm {
            true => {
                search_work(spec, plan.rows, plan.deepest().inputs)
                    + plan.iteration_work(plan.rows) * (USUAL_WARMUP + LIKELY_DRAWS) as f64
            }
            false => f64::INFINITY,
        };
        // More chains than usual, or more depths than one, get as much more work.
        let allowed = |plan: &Self| {
            let chains = (plan.length.chains as f64 / rules.chains as f64).max(1.0);
            budget as f64 / more_chains as f64
                * part
                * (rules.work * allowed_work(plan.rows, plan.length.coreset.is_some())).min(likely(plan))
                * plan.shapes.len() as f64
                * chains
        };
        self.length.chains = spec.chains.unwrap_or(rules.chains * more_chains);
        let narrow = self.tuning.search.is_narrow(self.deepest());
        let share = if narrow { rules.narrow_warmup_share } else { rules.warmup_share };
        let short_enough = |&iterations: &usize| {
            let phases = self.phases(iterations);
            self.work(&phases) <= share * allowed(self)
                || phases.iter().filter(|phase| phase.rows == self.rows).count() <= rules.min_warmup_on_all_rows
        };
        let usual = (rules.min_warmup..=(part * USUAL_WARMUP as f64) as usize)
            .rev()
            .step_by(2)
            .find(short_enough)
            .unwrap_or(rules.min_warmup);
        if spec.chains.is_none() && !self.is_warm && self.work(&self.phases(usual)) > allowed(self) {
            self.length.chains = MIN_CHAINS * more_chains;
        }
        self.length.warmup = spec.warmup.unwrap_or(usual);
        // A longer warm-up than usual takes nothing from the draws.
        self.length.sampling_work = allowed(self) - self.work(&self.phases(usual)) - self.settling_work();
    }

    /// The budget that a GPU of these rates earns, if the memory allows it.
    pub fn earned_budget(
        &self,
        spec: &Spec,
        table: usize,
        choice: &Choice,
        rates: Rates,
        observer: &mut dyn FnMut(Event),
    ) -> Option<usize> {
        let budget = gpu_budget(self.deepest(), self.rows, self.noise_sd, rates);
        let plan = Self::new(&spec.with(|own| own.budget = Some(budget)), table, self.rows, choice, None).ok()?;
        (budget > 1 && self.until_converged && spec.knots != Knots::All).then(|| {
            observer(Event::Note(format!(
                "the GPU's speed buys --budget {budget}, with {} chains",
                plan.length.chains
            )));
            budget
        })
    }

    /// The work of a usable fit to so many rows, without compression.
    pub fn least_work(&self, rows: usize) -> f64 {
        TIMED_ITERATIONS * self.iteration_work(rows)
    }

    /// The most of its rows on which this much work is enough for a usable fit.
    pub fn affordable_rows(&self, work: f64) -> usize {
        let within = |needed: &dyn Fn(usize) -> f64| {
            let [none, all] = [0, self.rows].map(needed);
            if work >= all { self.rows } else { (self.rows as f64 * (work - none) / (all - none)) as usize }
        };
        let plain = within(&|rows| self.least_work(rows));
        let passes = |rows: usize| self.length.chains as f64 * precise_pass_work(self.deepest(), rows);
        let compressed = within(&|rows| {
            TIMED_BUILDS * self.build_work(rows, self.tuning.compress.anchors[0])
                + TIMED_COMPRESSED_ITERATIONS * self.compressed_iteration_work()
                + TIMED_ITERATIONS * passes(rows)
        });
        let compresses = self.length.coreset.and(self.coreset(Compress::Auto, compressed)).is_some();
        if compresses { plain.max(compressed) } else { plain }
    }

    /// The draws that the cap on work leaves each chain. Among many chains, fewer make as many in all.
    pub fn min_draws(&self) -> usize {
        if Groups::new(self.length.chains).are_superchains() { MIN_DRAWS } else { self.tuning.length.min_draws }
    }

    /// The phases of a warm-up of so many iterations.
    pub fn phases(&self, iterations: usize) -> Vec<IterationPlan> {
        let knots = self.deepest().knots(0).max(self.deepest().last_knots);
        let coreset = self.length.coreset.map(|_| self.coreset_rows(0));
        schedule(&self.tuning.schedule, self.start_rows, self.rows, knots, coreset, iterations)
    }

    /// About the work of one iteration of all the chains of all the depths.
    pub fn iteration_work(&self, rows: usize) -> f64 {
        let gradients: f64 = self.shapes.iter().map(|shape| gradient_work(shape, rows, self.noise_sd)).sum();
        iteration_gradients(self.tuning.moves.max_steps) * self.length.chains as f64 * self.gradient_share * gradients
    }

    /// The same on the coreset, whose rows have less noise than the table's.
    fn compressed_iteration_work(&self) -> f64 {
        let rows = self.length.coreset.unwrap_or(self.rows);
        let gradient = gradient_work(self.deepest(), rows, self.noise_sd * (rows as f64 / self.rows as f64).sqrt());
        iteration_gradients(self.tuning.moves.max_steps) * self.length.chains as f64 * gradient
    }

    /// The work of the pass over all the rows that accepts or rejects every chain's sweeps.
    pub fn correction_work(&self) -> f64 {
        self.length.chains as f64 * precise_pass_work(self.deepest(), self.rows)
    }

    /// About the work of an iteration of so many sweeps on the coreset, with that pass.
    pub fn corrected_iteration_work(&self, sweeps: usize) -> f64 {
        sweeps as f64 * self.compressed_iteration_work() + self.correction_work()
    }

    /// About the work of building a coreset for so many rows from so many anchors.
    pub fn build_work(&self, rows: usize, anchors: usize) -> f64 {
        let rules = self.tuning.compress;
        rules.herded(anchors) as f64 * herding_work(self.deepest(), rules.pool(rows, anchors))
            + anchors as f64 * anchor_work(self.deepest(), rows, self.coreset_rows(rows))
    }

    /// The corrected iterations of each chain that end a compressed warm-up.
    pub fn trial_iterations(&self) -> usize {
        self.tuning.compress.trial_iterations.div_ceil(self.length.chains)
    }

    /// The work of the final coreset and of those iterations.
    fn settling_work(&self) -> f64 {
        let build = self.build_work(self.rows, self.tuning.compress.anchors[1]);
        self.length.coreset.map_or(0.0, |_| build + self.trial_iterations() as f64 * self.corrected_iteration_work(1))
    }

    /// About the work of some phases of warm-up.
    pub fn work(&self, phases: &[IterationPlan]) -> f64 {
        let work = |phase: &IterationPlan| match phase.compressed {
            false => self.iteration_work(phase.rows),
            true if phase.rebuild => {
                self.compressed_iteration_work() + self.build_work(phase.rows, self.tuning.compress.anchors[0])
            }
            true => self.compressed_iteration_work(),
        };
        phases.iter().map(work).sum()
    }

    /// The work of some draws of all the chains, which have these `counts`.
    pub fn work_taken(&self, draws: usize, counts: &[MoveCounts]) -> f64 {
        let (sweep, correction) = match self.sweeps {
            Some(_) => (self.compressed_iteration_work(), self.correction_work()),
            None => (self.work_of_draws(1), 0.0),
        };
        let gradients: usize = counts.iter().map(|counts| counts.gradients).sum();
        let sweeps = draws * self.length.chains * self.sweeps.unwrap_or(1);
        let planned = iteration_gradients(self.tuning.moves.max_steps) * self.length.chains as f64;
        sweep / planned * (gradients as f64 + UNCOUNTED_GRADIENTS * sweeps as f64) + draws as f64 * correction
    }

    /// About the work of the draws, unless they converge first.
    pub fn sampling_work(&self) -> f64 {
        let iteration = self.work_of_draws(1);
        let draws = if self.until_converged { self.length.sampling_work / iteration } else { f64::INFINITY };
        iteration * draws.max(self.min_draws() as f64).min(self.draws as f64)
    }

    /// The work after which the draws end if convergence is out of reach.
    pub fn unconverged_work(&self) -> f64 {
        let share = self.tuning.length.unconverged_share.unwrap_or(1.0);
        let all = self.work(&self.phases(self.length.warmup.min(USUAL_WARMUP))) + self.length.sampling_work;
        (share * all).max(self.work_of_draws(self.min_draws())).min(self.sampling_work())
    }

    pub fn work_of_draws(&self, draws: usize) -> f64 {
        let iteration =
            self.sweeps.map_or(self.iteration_work(self.rows), |sweeps| self.corrected_iteration_work(sweeps));
        draws as f64 * iteration / self.shapes.len() as f64
    }

    /// The work that the draws are likely to take, before any has been made.
    pub fn likely_sampling_work(&self) -> f64 {
        let open = self.unconverged_work().min(self.work_of_draws(LIKELY_DRAWS));
        if self.until_converged { open } else { self.sampling_work() }
    }

    /// The expected work of each stage, for the progress bar. That of annealing is a guess.
    pub fn stages(&self, spec: &Spec) -> Vec<(Stage, f64)> {
        let budget = self.annealing();
        let temperatures = (3 * budget.longest).max(budget.temperatures / self.length.chains);
        let annealing = if self.shapes.len() > 1 { TEMPERATURE_WORK * temperatures as f64 } else { 0.0 };
        let Tuning { length, local, .. } = self.tuning;
        let draws = self.length.chains as f64 * self.likely_sampling_work() / self.work_of_draws(1);
        let gradient = gradient_work(self.deepest(), self.rows.min(CHECKED_ROWS), self.noise_sd);
        let krigings = if spec.tries_local(self.rows) { local.rounds * local.steps * local.batch } else { 0 };
        let measuring = MEASURING_GRADIENTS * gradient * draws.min(length.measured_draws as f64);
        vec![
            (Stage::Warmup, self.work(&self.phases(self.length.warmup)) + self.settling_work()),
            (Stage::Depth, annealing * self.iteration_work(self.rows)),
            (Stage::Sampling, self.likely_sampling_work()),
            (Stage::Importance, measuring + KRIGING_WORK * krigings as f64),
        ]
    }

    pub fn deepest(&self) -> &Shape {
        &self.shapes[self.shapes.len() - 1]
    }

    /// The budget that makes the depths' probabilities about as precise as the draws, at about the cost of the rest.
    pub fn annealing(&self) -> AisBudget {
        const MIN_ERROR: f64 = 0.01;
        const MIN_LONGEST: usize = 128;
        let Length { chains, warmup, .. } = self.length;
        let draws = if self.until_converged { LIKELY_DRAWS } else { self.draws };
        AisBudget {
            error: (1.0 / ((chains * draws) as f64).sqrt()).max(MIN_ERROR),
            temperatures: 2 * chains * (warmup + draws),
            longest: warmup.max(MIN_LONGEST),
            deadline: None,
        }
    }
}
