//! Warm-up: growing subsets of the rows, the metrics and the step sizes. All adaptation happens here.

use rayon::prelude::*;

use super::chain::{Chain, Outcome};
use super::dynamics::Dynamics;
use super::ensemble::{Member, Pace, Tally, iterate};
use crate::data::Points;
use crate::error::Result;
use crate::linalg::{mean, quantile, variance};
use crate::model::State;
use crate::random::Stream;
use crate::target::{Mode, Target};

/// The first subset's size. Each later one is four times larger.
pub const FIRST_ROWS: usize = 1000;
/// Shares of warm-up: until `LENIENT` it runs under a larger τ and with every node, until `ALL_ROWS` on subsets, from
/// `AVERAGE` it averages the metric, and from `FREEZE` it tunes only the step size.
const LENIENT: f64 = 0.3;
const ALL_ROWS: f64 = 0.55;
const AVERAGE: f64 = 0.6;
const FREEZE: f64 = 0.85;
/// Shares of warm-up at which chains that are stuck in a poor mode are restarted.
const RESTARTS: [f64; 3] = [0.2, 0.35, 0.5];
/// Chains are compared over this many iterations, and a laggard lies this many standard deviations behind the best.
const COMPARED: usize = 12;
const LAG: f64 = 3.0;
/// Iterations between two evaluations of the curvature.
const REFRESH: usize = 5;
/// The weight that earlier evaluations keep at each new one, until averaging starts. A metric from one state alone
/// is too light in the directions that stiffen nearby, and forces a short step.
const FADE: f64 = 0.8;
/// Joint moves join in when the last clip binds in more than this share of a chain's recent trajectories.
const CLIP_SHARE: f64 = 0.15;
/// With more knots than this at the last node they cost many collapsed moves, so they wait for that larger share.
const DEAR_JOINT: (usize, f64) = (1000, 0.6);

/// How many rows each warm-up iteration uses. A subset is no cheaper unless it has many more rows than knots.
pub fn schedule(rows: usize, knots: usize, iterations: usize) -> Vec<usize> {
    let subsets: Vec<usize> = (0..)
        .map(|stage| FIRST_ROWS << (2 * stage))
        .take_while(|size| 2 * size <= rows)
        .filter(|&size| size > knots && 2 * knots <= rows)
        .collect();
    let size = |iteration: usize| {
        // The first subset finds the structure, so it gets as long as the others together.
        let share = iteration as f64 / (ALL_ROWS * iterations as f64);
        let stage = if share < 0.5 { 0 } else { 1 + ((2.0 * share - 1.0) * (subsets.len() as f64 - 1.0)) as usize };
        if share >= 1.0 || subsets.is_empty() { rows } else { subsets[stage.min(subsets.len() - 1)] }
    };
    (0..iterations).map(size).collect()
}

struct Warmup<'a> {
    target: Target<'a>,
    x: &'a Points,
    members: Vec<Member>,
    /// The log steps since the metric froze, by mode and chain.
    late_steps: Vec<Vec<Vec<f64>>>,
    /// For each chain, the share of recent trajectories in which the last clip bound.
    clip_shares: Vec<f64>,
    /// Each chain's log likelihoods on the current rows.
    likelihoods: Vec<Vec<f64>>,
}

/// Starts chains at `starts` and tunes them for `iterations` iterations. `x` holds the target's rows.
/// `report` hears of each iteration, with the number of rows that it used.
pub fn warm_up(
    target: Target,
    x: &Points,
    starts: Vec<(State, Stream)>,
    lengths: &mut Stream,
    iterations: usize,
    report: &mut dyn FnMut(usize),
) -> Result<Vec<Member>> {
    let sizes = schedule(target.rows, target.model.knots.len() / x.dim(), iterations);
    let lenient = target.model.lenient(x.dim());
    let on = |model, rows| Target { model, rows, exact: target.exact.filter(|_| rows == target.rows), ..target };
    let first = on(&lenient, sizes.first().copied().unwrap_or(target.rows));
    let member = |chain| Member { chain, dynamics: Vec::new(), tally: Tally::default() };
    let members: Vec<Member> = Chain::start_fitted(first, starts)?.into_iter().map(member).collect();
    let (clip_shares, likelihoods) = (vec![0.0; members.len()], vec![Vec::new(); members.len()]);
    let mut warmup = Warmup { target: first, x, members, late_steps: Vec::new(), clip_shares, likelihoods };
    warmup.add_mode(Mode::Collapsed);
    for (iteration, &rows) in sizes.iter().enumerate() {
        let share = iteration as f64 / iterations as f64;
        // A weak input may show only once there are more rows, so every subset runs under the larger τ.
        let model = if share < LENIENT || rows < target.rows { &lenient } else { target.model };
        let changed = warmup.aim_at(on(model, rows))?;
        if changed || (share < FREEZE && iteration % REFRESH == REFRESH - 1) {
            let kept = if share < AVERAGE { FADE } else { 1.0 };
            warmup.refresh(if changed { 0.0 } else { kept });
            warmup.follow_clip(share < AVERAGE);
        }
        let pace = Pace { resizing: share >= LENIENT, ..Pace::USUAL };
        let outcomes = iterate(warmup.target, &mut warmup.members.iter_mut().collect::<Vec<_>>(), pace, lengths)?;
        warmup.tune(&outcomes, share);
        if RESTARTS.iter().any(|at| (at * iterations as f64) as usize == iteration) {
            warmup.restart_laggards();
        }
        report(rows);
    }
    warmup.aim_at(target)?;
    Ok(warmup.finish())
}

impl<'a> Warmup<'a> {
    fn add_mode(&mut self, mode: Mode) {
        self.members.par_iter_mut().for_each(|member| {
            member.dynamics.push(Dynamics::new(self.target, self.x, &member.chain, mode));
        });
        self.late_steps.push(vec![Vec::new(); self.members.len()]);
    }

    /// Moves on to other rows or another τ, and tells whether that is a change.
    fn aim_at(&mut self, target: Target<'a>) -> Result<bool> {
        if (target.rows, target.model.tau) == (self.target.rows, self.target.model.tau) {
            return Ok(false);
        }
        if target.rows != self.target.rows {
            self.likelihoods.iter_mut().for_each(Vec::clear);
        }
        self.target = target;
        let starts = self.members.iter().map(|Member { chain, .. }| (chain.state.clone(), chain.rng.clone())).collect();
        let chains = Chain::start_fitted(target, starts)?;
        for (member, mut chain) in self.members.iter_mut().zip(chains) {
            chain.seating = member.chain.seating.clone();
            member.chain = chain;
        }
        Ok(true)
    }

    fn refresh(&mut self, kept: f64) {
        self.members.par_iter_mut().for_each(|Member { chain, dynamics, .. }| {
            dynamics.iter_mut().for_each(|dynamics| dynamics.refresh(self.target, self.x, chain, kept));
        });
    }

    /// Adds the joint moves if the last clip binds. With `may_drop`, takes them away again once it has stopped.
    fn follow_clip(&mut self, may_drop: bool) {
        let worst = self.clip_shares.iter().copied().fold(0.0, f64::max);
        let share = if self.members[0].chain.state.shape.last_knots > DEAR_JOINT.0 { DEAR_JOINT.1 } else { CLIP_SHARE };
        if self.late_steps.len() == 1 && worst > share {
            self.add_mode(Mode::Joint);
        } else if may_drop && worst < share / 3.0 {
            self.late_steps.truncate(1);
            self.members.iter_mut().for_each(|member| member.dynamics.truncate(1));
        }
    }

    /// Steers each step size, with a gain that falls as warm-up goes on, and notes how each chain is doing.
    fn tune(&mut self, outcomes: &[Vec<Outcome>], share: f64) {
        let gain = if share < AVERAGE {
            0.5
        } else if share < FREEZE {
            0.3
        } else {
            0.15
        };
        for (chain, (member, outcomes)) in self.members.iter_mut().zip(outcomes).enumerate() {
            for ((dynamics, outcome), late) in member.dynamics.iter_mut().zip(outcomes).zip(&mut self.late_steps) {
                dynamics.steer(outcome, gain);
                if share >= FREEZE {
                    late[chain].push(dynamics.log_step);
                }
            }
            self.clip_shares[chain] += 0.05 * (f64::from(u8::from(outcomes[0].clip_bound)) - self.clip_shares[chain]);
            self.likelihoods[chain].push(member.chain.density.likelihood);
        }
    }

    /// Moves each chain that fits far worse than the best to the best one's state. It keeps its own random stream.
    fn restart_laggards(&mut self) {
        let Some(first) = self.likelihoods[0].len().checked_sub(COMPARED) else { return };
        let levels: Vec<f64> = self.likelihoods.iter().map(|seen| mean(&seen[first..])).collect();
        let mut spreads: Vec<f64> = self.likelihoods.iter().map(|seen| variance(&seen[first..]).sqrt()).collect();
        let best = (0..levels.len()).fold(0, |best, chain| if levels[chain] > levels[best] { chain } else { best });
        let least = levels[best] - LAG * quantile(&mut spreads, 0.5).max(1.0);
        for chain in (0..levels.len()).filter(|&chain| levels[chain] < least) {
            let rng = self.members[chain].chain.rng.clone();
            self.members[chain] = self.members[best].clone();
            self.members[chain].chain.rng = rng;
            self.likelihoods[chain] = self.likelihoods[best].clone();
        }
    }

    /// Fixes each step size halfway between the chain's own and the chains' median: a chain's last few iterations
    /// may have been in an unusually stiff or easy place.
    fn finish(mut self) -> Vec<Member> {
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
        self.members
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subsets_grow_and_the_metric_is_averaged_on_all_rows() {
        let mut sizes = schedule(1_000_000, 128, 400);
        assert!(sizes.is_sorted() && sizes[(AVERAGE * 400.0) as usize - 1] == 1_000_000);
        sizes.dedup();
        assert_eq!(sizes, [1000, 4000, 16_000, 64_000, 256_000, 1_000_000]);
        assert_eq!(schedule(1999, 128, 3), [1999; 3]);
        assert_eq!(schedule(3000, 3000, 3), [3000; 3]);
    }
}
