//! Warm-up: growing subsets of the rows, the metrics and the step sizes. All adaptation happens here.

use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::chain::{Chain, Outcome};
use super::dynamics::Dynamics;
use super::ensemble::{MODES, Member, Pace, Tally, iterate};
use super::laggards::laggards;
use super::parked::Parked;
use super::schedule::Phase;
use crate::data::Rows;
use crate::error::Result;
use crate::linalg::{mean, quantile, variance};
use crate::model::{Jitter, Model, State};
use crate::random::Stream;
use crate::target::{Mode, Target};

/// In nats: data tell much if the chains fit them this much better than a constant does.
const TELLING: f64 = 40.0;
/// Joint moves join in when the last clip binds in more than this share of a chain's recent trajectories.
const CLIP_SHARE: f64 = 0.15;
/// With more knots than this at the last node they cost many collapsed moves, so they wait for that larger share.
const DEAR_JOINT: (usize, f64) = (1000, 0.6);
/// So few rows do not hold f away from the clip. A chain then strays there too seldom for warm-up to see, and only
/// joint moves bring it back soon.
const FEW_ROWS: usize = 16;

/// Chains of one depth on their way to being tuned.
#[derive(Serialize, Deserialize)]
pub struct Warmup<D = Arc<Rows>, M = Member> {
    data: D,
    members: Vec<M>,
    guided: bool,
    /// What the members' densities are of.
    aim: Aim,
    /// The log steps since the metric froze, by mode and chain.
    late_steps: Vec<Vec<Vec<f64>>>,
    /// For each chain, the share of recent trajectories in which the last clip bound.
    clip_shares: Vec<f64>,
    /// Each chain's log likelihoods on the current rows.
    likelihoods: Vec<Vec<f64>>,
    /// How often a chain went on from another's state.
    pub restarts: usize,
}

/// What changes about the target in warm-up: its rows, τ and jitter.
type Aim = (usize, [f64; 2], Jitter);

fn aim(target: Target) -> Aim {
    (target.rows, target.model.tau, target.model.jitter)
}

/// The target of a phase.
fn narrowed<'a>(whole: Target<'a>, lenient: &'a Model, Phase { rows, lenient: is_lenient, .. }: Phase) -> Target<'a> {
    let model = if is_lenient { lenient } else { whole.model };
    Target { model, rows, exact: whole.exact.filter(|_| rows == whole.rows), ..whole }
}

pub type ParkedWarmup = Warmup<(), Parked>;

impl<D, M> Warmup<D, M> {
    fn with<E, N>(&self, data: E, members: Vec<N>) -> Warmup<E, N> {
        let Self { guided, aim, restarts, .. } = *self;
        let (late_steps, clip_shares, likelihoods) =
            (self.late_steps.clone(), self.clip_shares.clone(), self.likelihoods.clone());
        Warmup { data, members, guided, aim, late_steps, clip_shares, likelihoods, restarts }
    }
}

impl ParkedWarmup {
    pub fn wake(mut self, whole: Target, data: &Arc<Rows>) -> Result<Warmup> {
        let (rows, model) = (self.aim.0, Model { tau: self.aim.1, ..whole.model.clone() });
        let target = Target { model: &model, rows, exact: whole.exact.filter(|_| rows == whole.rows), ..whole };
        let members = Parked::wake(std::mem::take(&mut self.members), target)?;
        Ok(self.with(data.clone(), members))
    }
}

impl Warmup {
    /// Starts chains for the first of the `phases`, with a guess at their log step if there is one.
    pub fn new(
        whole: Target,
        data: &Arc<Rows>,
        starts: Vec<(State, Stream)>,
        phases: &[Phase],
        log_step: Option<f64>,
    ) -> Result<Self> {
        let lenient = whole.model.lenient(data.x.dim());
        let first = phases.first().map_or(whole, |&phase| narrowed(whole, &lenient, phase));
        let member = |chain| Member { chain, dynamics: Vec::new(), tally: Tally::default() };
        let members: Vec<Member> = Chain::start_fitted(first, starts)?.into_iter().map(member).collect();
        let (clip_shares, likelihoods) = (vec![0.0; members.len()], vec![Vec::new(); members.len()]);
        let (data, late_steps) = (data.clone(), Vec::new());
        let mut warmup =
            Self { data, members, guided: false, aim: aim(first), late_steps, clip_shares, likelihoods, restarts: 0 };
        warmup.follow_information(first);
        warmup.add_mode(first, Mode::Collapsed)?;
        if let Some(log_step) = log_step {
            warmup.members.iter_mut().for_each(|member| member.dynamics[0].log_step = log_step);
        }
        Ok(warmup)
    }

    /// One iteration.
    pub fn step(&mut self, whole: Target, phase: Phase, lengths: &mut Stream) -> Result<()> {
        let lenient = whole.model.lenient(self.data.x.dim());
        let target = narrowed(whole, &lenient, phase);
        if let Some(kept) = if self.aim_at(target)? { Some(0.0) } else { phase.refresh } {
            if phase.tentative {
                self.follow_information(target);
            }
            (0..self.late_steps.len()).try_for_each(|mode| self.refresh(target, mode, kept))?;
            self.follow_clip(target, phase.tentative)?;
        }
        let pace = Pace { resizing: phase.resizing, feeling: phase.feeling, ..Pace::USUAL };
        let outcomes = iterate(target, &mut self.members.iter_mut().collect::<Vec<_>>(), pace, lengths)?;
        self.tune(&outcomes, phase);
        if phase.restart {
            self.restart_laggards();
        }
        Ok(())
    }

    pub fn park(&self) -> ParkedWarmup {
        self.with((), self.members.iter().map(Parked::new).collect())
    }

    pub fn states(&self) -> Vec<State> {
        self.members.iter().map(|member| member.chain.state.clone()).collect()
    }

    /// The mean over the chains, for the collapsed moves.
    pub fn log_step(&self) -> f64 {
        mean(&self.members.iter().map(|member| member.dynamics[0].log_step).collect::<Vec<_>>())
    }

    /// Goes on with other responses, from states of the same shapes as the chains', and with the same tuning.
    pub fn restate(&mut self, whole: Target, data: &Arc<Rows>, states: &[State]) -> Result<()> {
        let model = Model { tau: self.aim.1, ..whole.model.clone() };
        self.data = data.clone();
        self.likelihoods.iter_mut().for_each(Vec::clear);
        self.start_at(Target { model: &model, ..whole }, states.to_vec())
    }

    fn start_at(&mut self, target: Target, states: Vec<State>) -> Result<()> {
        let starts = states.into_iter().zip(self.members.iter().map(|member| member.chain.rng.clone()));
        let chains = Chain::start_fitted(target, starts.collect())?;
        for (member, mut chain) in self.members.iter_mut().zip(chains) {
            chain.seating = member.chain.seating.clone();
            member.chain = chain;
        }
        Ok(())
    }

    fn add_mode(&mut self, target: Target, mode: Mode) -> Result<()> {
        self.members
            .iter_mut()
            .for_each(|member| member.dynamics.push(Dynamics::new(target, &member.chain, mode, self.guided)));
        self.late_steps.push(vec![Vec::new(); self.members.len()]);
        self.refresh(target, self.late_steps.len() - 1, 1.0)
    }

    /// Moves on to a target, and tells whether that is a change.
    fn aim_at(&mut self, target: Target) -> Result<bool> {
        let before = std::mem::replace(&mut self.aim, aim(target));
        if before == self.aim {
            return Ok(false);
        }
        if target.rows != before.0 {
            self.likelihoods.iter_mut().for_each(Vec::clear);
        }
        self.start_at(target, self.states())?;
        Ok(true)
    }

    fn refresh(&mut self, target: Target, mode: usize, kept: f64) -> Result<()> {
        let jobs: Vec<_> = self.members.iter().map(|member| member.chain.job()).collect();
        let forces = target.forces(MODES[mode], &jobs)?;
        self.members.par_iter_mut().zip(forces).for_each(|(Member { chain, dynamics, .. }, force)| {
            if let Some(force) = force {
                dynamics[mode].refresh(target, &self.data.x, chain, &force.gradient, kept);
            }
        });
        Ok(())
    }

    /// Takes up guides once the data tell much. Where they tell little, the posterior has mass where the likelihood is
    /// flat, and a guide would hold a chain there.
    fn follow_information(&mut self, target: Target) {
        let (rows, spread) = (target.rows as f64, variance(&self.data.y[..target.rows]));
        let constant = -target.model.alpha * rows * 0.5 * (spread.ln() + 1.0);
        let best = self.members.iter().map(|member| member.chain.density.likelihood).fold(f64::MIN, f64::max);
        // A few rows can be fitted closely by any function.
        if !self.guided && (best - constant).min(rows / 2.0) > TELLING {
            self.guided = true;
            for Member { chain, dynamics, .. } in
                self.members.iter_mut().filter(|member| member.chain.state.shape.depth() > 0)
            {
                for (dynamics, mode) in dynamics.iter_mut().zip(MODES) {
                    let log_step = std::mem::replace(dynamics, Dynamics::new(target, chain, mode, true)).log_step;
                    dynamics.log_step = log_step;
                }
            }
        }
    }

    /// Adds the joint moves if the last clip binds, or may. With `may_drop`, takes them away again once it has stopped.
    fn follow_clip(&mut self, target: Target, may_drop: bool) -> Result<()> {
        let worst = self.clip_shares.iter().copied().fold(f64::from(u8::from(target.rows <= FEW_ROWS)), f64::max);
        let share = if self.members[0].chain.state.shape.last_knots > DEAR_JOINT.0 { DEAR_JOINT.1 } else { CLIP_SHARE };
        if self.late_steps.len() == 1 && worst > share {
            self.add_mode(target, Mode::Joint)?;
        } else if may_drop && worst < share / 3.0 {
            self.late_steps.truncate(1);
            self.members.iter_mut().for_each(|member| member.dynamics.truncate(1));
        }
        Ok(())
    }

    /// Steers each step size, and notes how each chain is doing.
    fn tune(&mut self, outcomes: &[Vec<Outcome>], phase: Phase) {
        for (chain, (member, outcomes)) in self.members.iter_mut().zip(outcomes).enumerate() {
            for ((dynamics, outcome), late) in member.dynamics.iter_mut().zip(outcomes).zip(&mut self.late_steps) {
                dynamics.steer(outcome, phase.gain);
                if phase.frozen {
                    late[chain].push(dynamics.log_step);
                }
            }
            self.clip_shares[chain] += 0.05 * (f64::from(u8::from(outcomes[0].clip_bound)) - self.clip_shares[chain]);
            self.likelihoods[chain].push(member.chain.density.likelihood);
        }
    }

    /// Moves each chain that fits worse than the best to the best one's state. It keeps its own random stream.
    fn restart_laggards(&mut self) {
        let (best, laggards) = laggards(&self.likelihoods);
        self.restarts += laggards.len();
        for chain in laggards {
            let rng = self.members[chain].chain.rng.clone();
            self.members[chain] = self.members[best].clone();
            self.members[chain].chain.rng = rng;
            self.likelihoods[chain] = self.likelihoods[best].clone();
        }
    }

    /// Fixes each step size halfway between the chain's own and the chains' median: a chain's last few iterations
    /// may have been in an unusually stiff or easy place.
    pub fn finish(mut self, target: Target) -> Result<Vec<Member>> {
        self.aim_at(target)?;
        for (mode, late) in self.late_steps.iter().enumerate() {
            let own = |(member, late): (&Member, &Vec<f64>)| {
                if late.is_empty() { member.dynamics[mode].log_step } else { mean(late) }
            };
            let own: Vec<f64> = self.members.iter().zip(late).map(own).collect();
            let median = quantile(&mut own.clone(), 0.5);
            self.members
                .iter_mut()
                .zip(own)
                .for_each(|(member, own)| member.dynamics[mode].log_step = (own + median) / 2.0);
        }
        Ok(self.members)
    }
}
