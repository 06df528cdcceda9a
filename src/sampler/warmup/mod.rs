//! Warm-up: growing subsets of the rows, the mass matrices and the step sizes. All adaptation happens here.
//!
//! The mass matrix is a running mean of the Gauss–Newton curvature, blended with the covariance of the gradients along
//! the trajectories, which shows walls that the curvature at a few states misses. The step size follows Robbins–Monro,
//! toward a lower acceptance rate the shorter the step, and ends between the chain's own and the chains' median.

mod restart;
pub mod schedule;

use std::sync::Arc;

use rayon::prelude::*;

use super::adapt::HmcParameters;
use super::chain::Chain;
use super::groups::Groups;
use super::partners::Partners;
use super::reassign::reassign;
use super::snapshot::ChainSnapshot;
use super::sweep::{HmcInfo, SCHEMES, SweepOptions, TunedChain, sweep};
use crate::data::Rows;
use crate::density::{Scheme, Target};
use crate::error::Result;
use crate::model::{Jitter, Likelihood, Model, State};
use crate::random::Stream;
use crate::stats::{mean, quantile, variance};
use schedule::IterationPlan;

/// The weight of the latest trajectory in the running share of those in which the last clip bound.
const CLIP_SMOOTHING: f64 = 0.05;
/// Joint moves are dropped again once that share is this many times below the one that adds them.
const CLIP_HYSTERESIS: f64 = 3.0;

/// Chains of one depth on their way to being tuned.
pub struct Warmup {
    data: Arc<Rows>,
    chains: Vec<TunedChain>,
    pub history: History,
}

/// A `Warmup` for a checkpoint.
pub struct WarmupSnapshot {
    pub chains: Vec<ChainSnapshot>,
    pub history: History,
}

/// What warm-up remembers of its iterations, besides each chain's HMC parameters.
#[derive(Clone)]
pub struct History {
    pub non_centred: bool,
    /// The rows, τ and jitter of the target that the chains' densities are of.
    pub target: (usize, [f64; 2], Jitter),
    /// The log steps since the mass matrix became final, by scheme and chain.
    pub late_steps: Vec<Vec<Vec<f64>>>,
    /// For each chain, the share of recent trajectories in which the last clip bound.
    pub clip_shares: Vec<f64>,
    /// Each chain's log likelihoods on the current rows.
    pub likelihoods: Vec<Vec<f64>>,
    /// How often a chain went on from another's state.
    pub restarts: usize,
}

/// What changes about the target in warm-up.
fn signature(target: Target) -> (usize, [f64; 2], Jitter) {
    (target.observations.count, target.model.tau, target.model.jitter)
}

/// The target of a phase. `inflated` is the model with the larger τ.
fn phase_target<'a>(whole: Target<'a>, inflated: &'a Model, phase: IterationPlan) -> Target<'a> {
    Target { model: if phase.inflated_tau { inflated } else { whole.model }, ..whole.subset(phase.rows) }
}

impl WarmupSnapshot {
    pub fn restore(self, whole: Target, data: &Arc<Rows>) -> Result<Warmup> {
        let (rows, tau, _) = self.history.target;
        let model = Model { tau, ..whole.model.clone() };
        let chains = ChainSnapshot::restore(self.chains, Target { model: &model, ..whole.subset(rows) })?;
        Ok(Warmup { data: data.clone(), chains, history: self.history })
    }
}

impl Warmup {
    /// Starts chains for the first of the `phases`, with a guess at their log step if there is one.
    pub fn new(
        whole: Target,
        data: &Arc<Rows>,
        starts: Vec<(State, Stream)>,
        phases: &[IterationPlan],
        log_step: Option<f64>,
    ) -> Result<Self> {
        let inflated = whole.model.with_inflated_tau(data.x.dim());
        let first = phases.first().map_or(whole, |&phase| phase_target(whole, &inflated, phase));
        let history = History {
            non_centred: false,
            target: signature(first),
            late_steps: Vec::new(),
            clip_shares: vec![0.0; starts.len()],
            likelihoods: vec![Vec::new(); starts.len()],
            restarts: 0,
        };
        let chains = Chain::start_fitted(first, starts)?.into_iter().map(|chain| TunedChain::new(chain, Vec::new()));
        let mut warmup = Self { data: data.clone(), chains: chains.collect(), history };
        warmup.choose_parameterisation(first);
        warmup.add_scheme(first, Scheme::Collapsed)?;
        if let Some(log_step) = log_step {
            warmup.chains.iter_mut().for_each(|tuned| tuned.hmc[0].log_step = log_step);
        }
        Ok(warmup)
    }

    /// One iteration, with exchanges and splits if it has the `partners`. Returns the chains that it restarted.
    pub fn step(
        &mut self,
        whole: Target,
        phase: IterationPlan,
        partners: Option<&Partners>,
        lengths: &mut Stream,
    ) -> Result<Vec<usize>> {
        let inflated = whole.model.with_inflated_tau(self.data.x.dim());
        let target = phase_target(whole, &inflated, phase);
        if let Some(retention) = if self.retarget(target)? { Some(0.0) } else { phase.update } {
            if phase.tentative {
                self.choose_parameterisation(target);
            }
            (0..self.history.late_steps.len()).try_for_each(|scheme| self.update(target, scheme, retention))?;
            self.choose_schemes(target, phase.tentative)?;
        }
        let options = SweepOptions {
            birth_death: phase.birth_death,
            partners,
            note_gradients: phase.note_gradients,
            ..SweepOptions::new(target)
        };
        let chains = &mut self.chains.iter_mut().collect::<Vec<_>>();
        let infos = sweep(target, chains, options, lengths)?;
        if let Some(partners) = partners {
            reassign(target, partners, chains, target.tuning.exchange.rounds)?;
        }
        self.learn(target, &infos, phase);
        Ok(if phase.restart { self.restart_stuck_chains(target) } else { Vec::new() })
    }

    pub fn snapshot(&self) -> WarmupSnapshot {
        WarmupSnapshot { chains: self.chains.iter().map(ChainSnapshot::new).collect(), history: self.history.clone() }
    }

    pub fn states(&self) -> Vec<State> {
        self.chains.iter().map(|tuned| tuned.chain.state.clone()).collect()
    }

    /// The chains' mean log step size in the collapsed scheme.
    pub fn log_step(&self) -> f64 {
        mean(&self.chains.iter().map(|tuned| tuned.hmc[0].log_step).collect::<Vec<_>>())
    }

    /// Goes on with other responses, from states of the same shapes as the chains', and with the same HMC parameters.
    pub fn replace_data(&mut self, whole: Target, data: &Arc<Rows>, states: &[State]) -> Result<()> {
        let (_, tau, _) = self.history.target;
        let model = Model { tau, ..whole.model.clone() };
        self.data = data.clone();
        self.history.likelihoods.iter_mut().for_each(Vec::clear);
        self.start_at(Target { model: &model, ..whole }, states.to_vec())
    }

    /// Goes on under another form of the same posterior: a new coreset, or none.
    pub fn evaluate_again(&mut self, target: Target) -> Result<()> {
        if signature(target) == self.history.target { self.start_at(target, self.states()) } else { Ok(()) }
    }

    fn start_at(&mut self, target: Target, states: Vec<State>) -> Result<()> {
        let starts = states.into_iter().zip(self.chains.iter().map(|tuned| tuned.chain.rng.clone()));
        let chains = Chain::start_fitted(target, starts.collect())?;
        for (tuned, mut chain) in self.chains.iter_mut().zip(chains) {
            chain.mask = tuned.chain.mask.clone();
            tuned.chain = chain;
        }
        Ok(())
    }

    fn add_scheme(&mut self, target: Target, scheme: Scheme) -> Result<()> {
        for TunedChain { chain, hmc, .. } in &mut self.chains {
            hmc.push(HmcParameters::new(target, chain, scheme, self.history.non_centred));
        }
        self.history.late_steps.push(vec![Vec::new(); self.chains.len()]);
        self.update(target, self.history.late_steps.len() - 1, 1.0)
    }

    /// Moves on to a target, and tells whether that is a change.
    fn retarget(&mut self, target: Target) -> Result<bool> {
        let before @ (rows, ..) = std::mem::replace(&mut self.history.target, signature(target));
        if before == self.history.target {
            return Ok(false);
        }
        if target.observations.count != rows {
            self.history.likelihoods.iter_mut().for_each(Vec::clear);
        }
        self.start_at(target, self.states())?;
        Ok(true)
    }

    /// Updates the mass matrices and the sites of the scheme of this index.
    fn update(&mut self, target: Target, scheme: usize, retention: f64) -> Result<()> {
        let jobs: Vec<_> = self.chains.iter().map(|tuned| tuned.chain.job()).collect();
        let gradients = target.gradients(SCHEMES[scheme], &jobs)?;
        self.chains.par_iter_mut().zip(gradients).for_each(|(TunedChain { chain, hmc, .. }, gradient)| {
            if let Some(gradient) = gradient {
                hmc[scheme].update(target, &self.data.x, chain, &gradient.values, retention);
            }
        });
        Ok(())
    }

    /// Goes over to non-centred moves once the data are informative. Where they are not, the posterior has mass where
    /// the likelihood is flat, and a site would hold a chain there.
    fn choose_parameterisation(&mut self, target: Target) {
        // A few rows can be fitted closely by any function.
        let information = self.gain_over_a_constant(target).min(target.n() / 2.0);
        if !self.history.non_centred && information > target.tuning.adapt.non_centring_nats {
            self.history.non_centred = true;
            for TunedChain { chain, hmc, .. } in self.chains.iter_mut().filter(|tuned| tuned.chain.depth() > 0) {
                for (hmc, scheme) in hmc.iter_mut().zip(SCHEMES) {
                    *hmc = HmcParameters { log_step: hmc.log_step, ..HmcParameters::new(target, chain, scheme, true) };
                }
            }
        }
    }

    /// About the nats by which the best chain's log likelihood exceeds that of a constant f.
    fn gain_over_a_constant(&self, target: Target) -> f64 {
        const ROWS: usize = 512;
        let Model { alpha, likelihood, .. } = *target.model;
        let gain = |TunedChain { chain, .. }: &TunedChain| match likelihood {
            Likelihood::Gaussian { .. } => {
                let spread = variance(&self.data.y[..target.observations.count]);
                chain.density.likelihood + alpha * target.n() * 0.5 * (spread.ln() + 1.0)
            }
            Likelihood::NonGaussian { working_sd, .. } => {
                let f = chain.factored.compose(0, &self.data.x.prefix(self.data.y.len().min(ROWS)));
                alpha * target.n() * 0.5 * (variance(&f) / (working_sd * working_sd)).ln_1p()
            }
        };
        self.chains.iter().map(gain).fold(f64::MIN, f64::max)
    }

    /// Adds the joint moves if the last clip binds, or may. With `may_drop`, takes them away again once it has stopped.
    fn choose_schemes(&mut self, target: Target, may_drop: bool) -> Result<()> {
        let options = &target.tuning.adapt;
        let few_rows = target.observations.count <= options.joint_rows;
        let worst = self.history.clip_shares.iter().copied().fold(f64::from(u8::from(few_rows)), f64::max);
        let expensive = self.chains[0].chain.state.shape.last_knots > options.expensive_joint_knots;
        let share = if expensive { options.expensive_joint_share } else { options.joint_share };
        if self.history.late_steps.len() == 1 && worst > share {
            self.add_scheme(target, Scheme::Joint)?;
        } else if may_drop && worst < share / CLIP_HYSTERESIS {
            self.history.late_steps.truncate(1);
            self.chains.iter_mut().for_each(|tuned| tuned.hmc.truncate(1));
        }
        Ok(())
    }

    /// Adapts each step size to a sweep's outcomes, and notes how each chain is doing.
    fn learn(&mut self, target: Target, infos: &[Vec<HmcInfo>], phase: IterationPlan) {
        let History { late_steps, clip_shares, likelihoods, .. } = &mut self.history;
        for (index, (tuned, infos)) in self.chains.iter_mut().zip(infos).enumerate() {
            for ((hmc, info), late) in tuned.hmc.iter_mut().zip(infos).zip(&mut *late_steps) {
                hmc.adapt_step(&target.tuning.adapt, &info.outcome, phase.gain);
                if phase.step_only {
                    late[index].push(hmc.log_step);
                }
            }
            clip_shares[index] +=
                CLIP_SMOOTHING * (f64::from(u8::from(infos[0].outcome.clip_binds)) - clip_shares[index]);
            likelihoods[index].push(tuned.chain.density.likelihood);
        }
    }

    /// Moves each chain that fits clearly worse than the best to the best one's state. It keeps its own random stream.
    /// Superchains stay independent of each other.
    fn restart_stuck_chains(&mut self, target: Target) -> Vec<usize> {
        let mut restarted = Vec::new();
        let History { likelihoods, restarts, .. } = &mut self.history;
        let groups = Groups::new(self.chains.len());
        let count = if groups.are_superchains() { groups.count } else { 1 };
        for group in 0..count {
            let own: Vec<_> = likelihoods[group..].iter().step_by(count).cloned().collect();
            let (best, stuck) = restart::stuck_chains(&target.tuning.adapt, &own);
            *restarts += stuck.len();
            for index in stuck.into_iter().map(|member| group + member * count) {
                let rng = self.chains[index].chain.rng.clone();
                self.chains[index] = self.chains[group + best * count].clone();
                self.chains[index].chain.rng = rng;
                likelihoods[index].clone_from(&own[best]);
                restarted.push(index);
            }
        }
        restarted
    }

    /// Fixes each step size halfway between the chain's own and the chains' median: a chain's last few iterations
    /// may have been in an unusually stiff or easy place.
    pub fn finish(mut self, target: Target) -> Result<Vec<TunedChain>> {
        self.retarget(target)?;
        let options = &target.tuning.schedule;
        let iterations = self.history.likelihoods[0].len().max(1) as f64;
        let margin = if target.rows > options.cheap_rows { options.brief_margin / iterations } else { 0.0 };
        for (scheme, late) in self.history.late_steps.iter().enumerate() {
            let pairs = self.chains.iter().zip(late);
            let own: Vec<f64> = pairs
                .map(|(tuned, late)| if late.is_empty() { tuned.hmc[scheme].log_step } else { mean(late) })
                .collect();
            let median = quantile(&mut own.clone(), 0.5);
            self.chains
                .iter_mut()
                .zip(own)
                .for_each(|(tuned, own)| tuned.hmc[scheme].log_step = (own + median) / 2.0 - margin);
        }
        Ok(self.chains)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Routed;
    use crate::testing::{plain, problem, rng, shape};

    #[test]
    fn the_chains_see_a_subset_first_and_all_the_rows_in_the_end() {
        let (data, model, state) = problem(400, &shape(1, &[], 0, 6), 0);
        let device = Routed::cpu(&data);
        let target = Target::new(&model, &device, 400);
        let phases = schedule::schedule(&target.tuning.schedule, 100, 400, 6, None, 8);
        let mut warmup = Warmup::new(target, &data, vec![(state, rng(1))], &phases, None).unwrap();
        for (phase, rows) in phases.into_iter().zip([100, 100, 400, 400, 400, 400, 400, 400]) {
            warmup.step(target, phase, None, &mut rng(2)).unwrap();
            let chain = &warmup.chains[0].chain;
            let expected = plain::log_likelihood(&model, &chain.state, &data.prefix(rows, 1.0));
            assert!((chain.density.likelihood - expected).abs() < 1e-6, "{phase:?}");
        }
    }
}
