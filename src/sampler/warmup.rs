//! Warm-up: growing subsets of the rows, the metrics and the step sizes. All adaptation happens here.

use rayon::prelude::*;

use super::chain::{Chain, Outcome};
use super::curvature::Curvature;
use super::ensemble::{Ensemble, Moves, Tally};
use super::hamiltonian::Dynamics;
use crate::data::Points;
use crate::error::Result;
use crate::linalg::{mean, quantile, variance};
use crate::model::State;
use crate::random::Stream;
use crate::target::{Mode, Target};

/// The first subset's size. Each later one is four times larger.
pub const FIRST_ROWS: usize = 1000;
/// Shares of warm-up: until `LENIENT` it runs under a larger τ, until `ALL_ROWS` on subsets, from `AVERAGE` it averages
/// the metric, and from `FREEZE` it tunes only the step size.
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
const FIRST_STEP: f64 = 0.05;
const STEP_RANGE: (f64, f64) = (1e-4, 1.0);
const ACCEPTANCE: f64 = 0.75;
/// Joint moves join in when the last clip binds in more than this share of a chain's recent trajectories.
const CLIP_SHARE: f64 = 0.15;

/// How many rows each warm-up iteration uses.
pub fn schedule(rows: usize, iterations: usize) -> Vec<usize> {
    let subsets: Vec<usize> =
        (0..).map(|stage| FIRST_ROWS << (2 * stage)).take_while(|size| 2 * size <= rows).collect();
    let size = |iteration: usize| {
        // The first subset finds the structure, so it gets as long as the others together.
        let share = iteration as f64 / (ALL_ROWS * iterations as f64);
        let stage = if share < 0.5 { 0 } else { 1 + ((2.0 * share - 1.0) * (subsets.len() as f64 - 1.0)) as usize };
        if share >= 1.0 || subsets.is_empty() { rows } else { subsets[stage.min(subsets.len() - 1)] }
    };
    (0..iterations).map(size).collect()
}

/// One chain's adaptation in one mode.
#[derive(Clone)]
struct Tuner {
    curvature: Curvature,
    log_step: f64,
    /// The log steps since the metric froze.
    late_steps: Vec<f64>,
}

struct Warmup<'a> {
    target: Target<'a>,
    x: &'a Points,
    ensemble: Ensemble,
    /// By mode and chain, as the ensemble's moves.
    tuners: Vec<Vec<Tuner>>,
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
    lengths: Stream,
    iterations: usize,
    report: &mut dyn FnMut(usize),
) -> Result<Ensemble> {
    let sizes = schedule(target.rows, iterations);
    let lenient = target.model.lenient(x.dim());
    let first = Target { model: &lenient, rows: sizes.first().copied().unwrap_or(target.rows), ..target };
    let chains = Chain::start_fitted(first, starts)?;
    let count = chains.len();
    let ensemble = Ensemble { chains, moves: Vec::new(), tallies: vec![Tally::default(); count], lengths };
    let (clip_shares, likelihoods) = (vec![0.0; count], vec![Vec::new(); count]);
    let mut warmup = Warmup { target: first, x, ensemble, tuners: Vec::new(), clip_shares, likelihoods };
    warmup.add_mode(Mode::Collapsed);
    for (iteration, &rows) in sizes.iter().enumerate() {
        let share = iteration as f64 / iterations as f64;
        // A weak input may show only once there are more rows, so every subset runs under the larger τ.
        let model = if share < LENIENT || rows < target.rows { &lenient } else { target.model };
        let changed = warmup.aim_at(Target { model, rows, ..target })?;
        if changed || (share < FREEZE && iteration % REFRESH == REFRESH - 1) {
            let kept = if share < AVERAGE { FADE } else { 1.0 };
            warmup.refresh(if changed { 0.0 } else { kept });
            warmup.follow_clip(share < AVERAGE);
        }
        let outcomes = warmup.ensemble.iterate(warmup.target)?;
        warmup.tune(&outcomes, share);
        warmup.record();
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
        let start = |chain: &Chain| {
            let mut curvature = Curvature::new(&chain.state, mode);
            curvature.add(self.target, self.x, &chain.state);
            let dynamics = Dynamics { metric: curvature.metric(self.target, &chain.state), step: FIRST_STEP };
            (Tuner { curvature, log_step: FIRST_STEP.ln(), late_steps: Vec::new() }, dynamics)
        };
        let (tuners, dynamics) = self.ensemble.chains.par_iter().map(start).unzip();
        self.tuners.push(tuners);
        self.ensemble.moves.push(Moves { mode, dynamics });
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
        let starts = self.ensemble.chains.drain(..).map(|chain| (chain.state, chain.rng)).collect();
        self.ensemble.chains = Chain::start_fitted(self.target, starts)?;
        Ok(true)
    }

    /// Adds the curvature at each chain's state to its metric, in which earlier states keep `kept` of their weight.
    fn refresh(&mut self, kept: f64) {
        for (moves, tuners) in self.ensemble.moves.iter_mut().zip(&mut self.tuners) {
            (tuners, &mut moves.dynamics, &self.ensemble.chains).into_par_iter().for_each(
                |(tuner, dynamics, chain)| {
                    if kept < 1.0 {
                        tuner.curvature.fade(kept, &chain.state);
                    }
                    tuner.curvature.add(self.target, self.x, &chain.state);
                    dynamics.metric = tuner.curvature.metric(self.target, &chain.state);
                },
            );
        }
    }

    /// Adds the joint moves if the last clip binds. With `may_drop`, takes them away again once it has stopped.
    fn follow_clip(&mut self, may_drop: bool) {
        let worst = self.clip_shares.iter().copied().fold(0.0, f64::max);
        if self.tuners.len() == 1 && worst > CLIP_SHARE {
            self.add_mode(Mode::Joint);
        } else if may_drop && worst < CLIP_SHARE / 3.0 {
            self.tuners.truncate(1);
            self.ensemble.moves.truncate(1);
        }
    }

    /// A Robbins–Monro step on each log step size, with a gain that falls as warm-up goes on.
    fn tune(&mut self, outcomes: &[Vec<Outcome>], share: f64) {
        let gain = if share < AVERAGE {
            0.5
        } else if share < FREEZE {
            0.3
        } else {
            0.15
        };
        for ((moves, tuners), outcomes) in self.ensemble.moves.iter_mut().zip(&mut self.tuners).zip(outcomes) {
            for ((dynamics, tuner), outcome) in moves.dynamics.iter_mut().zip(tuners).zip(outcomes) {
                tuner.log_step += gain * (outcome.tunable - ACCEPTANCE);
                tuner.log_step = tuner.log_step.clamp(STEP_RANGE.0.ln(), STEP_RANGE.1.ln());
                dynamics.step = tuner.log_step.exp();
                if share >= FREEZE {
                    tuner.late_steps.push(tuner.log_step);
                }
            }
        }
        for (recent, outcome) in self.clip_shares.iter_mut().zip(&outcomes[0]) {
            *recent += 0.05 * (f64::from(u8::from(outcome.clip_bound)) - *recent);
        }
    }

    fn record(&mut self) {
        self.likelihoods
            .iter_mut()
            .zip(&self.ensemble.chains)
            .for_each(|(seen, chain)| seen.push(chain.density.likelihood));
    }

    /// Moves each chain that fits far worse than the best to the best one's state. It keeps its own random stream.
    fn restart_laggards(&mut self) {
        let Some(first) = self.likelihoods[0].len().checked_sub(COMPARED) else { return };
        let levels: Vec<f64> = self.likelihoods.iter().map(|seen| mean(&seen[first..])).collect();
        let mut spreads: Vec<f64> = self.likelihoods.iter().map(|seen| variance(&seen[first..]).sqrt()).collect();
        let best = (0..levels.len()).fold(0, |best, chain| if levels[chain] > levels[best] { chain } else { best });
        let least = levels[best] - LAG * quantile(&mut spreads, 0.5).max(1.0);
        for chain in (0..levels.len()).filter(|&chain| levels[chain] < least) {
            let chains = &mut self.ensemble.chains;
            let rng = chains[chain].rng.clone();
            chains[chain] = chains[best].clone();
            chains[chain].rng = rng;
            for (moves, tuners) in self.ensemble.moves.iter_mut().zip(&mut self.tuners) {
                (moves.dynamics[chain], tuners[chain]) = (moves.dynamics[best].clone(), tuners[best].clone());
            }
            self.likelihoods[chain] = self.likelihoods[best].clone();
        }
    }

    /// Fixes each step size halfway between the chain's own and the chains' median: a chain's last few iterations
    /// may have been in an unusually stiff or easy place.
    fn finish(mut self) -> Ensemble {
        for (moves, tuners) in self.ensemble.moves.iter_mut().zip(&self.tuners) {
            let own =
                |tuner: &Tuner| if tuner.late_steps.is_empty() { tuner.log_step } else { mean(&tuner.late_steps) };
            let median = quantile(&mut tuners.iter().map(own).collect::<Vec<_>>(), 0.5);
            for (dynamics, tuner) in moves.dynamics.iter_mut().zip(tuners) {
                dynamics.step = ((own(tuner) + median) / 2.0).exp();
            }
        }
        self.ensemble.tallies.fill(Tally::default());
        self.ensemble
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subsets_grow_and_the_metric_is_averaged_on_all_rows() {
        let mut sizes = schedule(1_000_000, 400);
        assert!(sizes.is_sorted() && sizes[(AVERAGE * 400.0) as usize - 1] == 1_000_000);
        sizes.dedup();
        assert_eq!(sizes, [1000, 4000, 16_000, 64_000, 256_000, 1_000_000]);
        assert_eq!(schedule(1999, 3), [1999; 3]);
    }
}
