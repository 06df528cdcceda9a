//! Warm-up: growing subsets of the rows, the metrics and the step sizes. All adaptation happens here.

use rayon::prelude::*;

use super::chain::{Chain, Outcome};
use super::curvature::Curvature;
use super::ensemble::{Ensemble, Moves, Tally};
use super::hamiltonian::Dynamics;
use crate::data::Points;
use crate::error::Result;
use crate::model::State;
use crate::random::Stream;
use crate::target::{Mode, Target};

/// The first subset's size. Each later one is four times larger.
pub const FIRST_ROWS: usize = 1000;
/// Shares of warm-up: until `ALL_ROWS` it uses subsets, from `AVERAGE` it averages the metric, from `FREEZE` it tunes
/// only the step size.
const ALL_ROWS: f64 = 0.55;
const AVERAGE: f64 = 0.6;
const FREEZE: f64 = 0.85;
/// Iterations between two evaluations of the curvature.
const REFRESH: usize = 5;
const FIRST_STEP: f64 = 0.05;
const STEP_RANGE: (f64, f64) = (1e-4, 1.0);
const ACCEPTANCE: f64 = 0.75;
/// Joint moves join in when the last clip binds in more than this share of a chain's recent trajectories.
const CLIP_SHARE: f64 = 0.15;

/// How many rows each warm-up iteration uses.
pub fn schedule(rows: usize, iterations: usize) -> Vec<usize> {
    let subsets: Vec<usize> = (0..).map(|stage| FIRST_ROWS << (2 * stage)).take_while(|size| 2 * size <= rows).collect();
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
    let first = Target { rows: sizes.first().copied().unwrap_or(target.rows), ..target };
    let chains = Chain::start_fitted(first, starts)?;
    let (clip_shares, tallies) = (vec![0.0; chains.len()], vec![Tally::default(); chains.len()]);
    let ensemble = Ensemble { chains, moves: Vec::new(), tallies, lengths };
    let mut warmup = Warmup { target: first, x, ensemble, tuners: Vec::new(), clip_shares };
    warmup.add_mode(Mode::Collapsed);
    for (iteration, &rows) in sizes.iter().enumerate() {
        let share = iteration as f64 / iterations as f64;
        let grown = warmup.use_rows(rows)?;
        if grown || (share < FREEZE && iteration % REFRESH == REFRESH - 1) {
            warmup.refresh(share >= AVERAGE && !grown);
            warmup.follow_clip(share < AVERAGE);
        }
        let outcomes = warmup.ensemble.iterate(warmup.target)?;
        warmup.tune(&outcomes, share);
        if iteration % 20 == 0 && crate::knob("TRACE", 0.0) > 0.0 {
            let e = &warmup.ensemble;
            eprintln!("{iteration} rows {rows} modes {} {}", e.moves.len(), e.chains.iter().zip(&e.moves[0].dynamics).map(|(c, d)| format!("[ll {:.0} sd {:.4} eps {:.3}]", c.density.likelihood, c.state.noise_sd(), d.step)).collect::<String>());
        }
        report(rows);
    }
    warmup.use_rows(target.rows)?;
    Ok(warmup.finish())
}

impl Warmup<'_> {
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

    /// Moves to a subset of `rows` rows, and tells whether that is a change.
    fn use_rows(&mut self, rows: usize) -> Result<bool> {
        if rows == self.target.rows {
            return Ok(false);
        }
        self.target.rows = rows;
        let starts = self.ensemble.chains.drain(..).map(|chain| (chain.state, chain.rng)).collect();
        self.ensemble.chains = Chain::start_fitted(self.target, starts)?;
        Ok(true)
    }

    fn refresh(&mut self, average: bool) {
        for (moves, tuners) in self.ensemble.moves.iter_mut().zip(&mut self.tuners) {
            (tuners, &mut moves.dynamics, &self.ensemble.chains).into_par_iter().for_each(|(tuner, dynamics, chain)| {
                if !average {
                    tuner.curvature = Curvature::new(&chain.state, moves.mode);
                }
                tuner.curvature.add(self.target, self.x, &chain.state);
                dynamics.metric = tuner.curvature.metric(self.target, &chain.state);
            });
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
        let gain = if share < AVERAGE { 0.5 } else if share < FREEZE { 0.3 } else { 0.15 };
        for ((moves, tuners), outcomes) in self.ensemble.moves.iter_mut().zip(&mut self.tuners).zip(outcomes) {
            for ((dynamics, tuner), outcome) in moves.dynamics.iter_mut().zip(tuners).zip(outcomes) {
                tuner.log_step += gain * (outcome.tunable - crate::knob("ACC", ACCEPTANCE));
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

    fn finish(mut self) -> Ensemble {
        for (moves, tuners) in self.ensemble.moves.iter_mut().zip(&self.tuners) {
            for (dynamics, tuner) in moves.dynamics.iter_mut().zip(tuners) {
                if !tuner.late_steps.is_empty() {
                    dynamics.step = crate::linalg::mean(&tuner.late_steps).exp();
                }
            }
        }
        self.ensemble.tallies.fill(Tally::default());
        self.ensemble
    }
}
