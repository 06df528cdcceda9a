//! Picks the rows and the weights that give a coreset the curvature of the whole likelihood.
//!
//! A row's chance is in proportion to its leverage, and its weight is one over that. Independent picks would leave an error
//! that falls as one over the root of their number. So the rows come in groups whose chances add up to one, and from each
//! the row is taken that leaves the least error so far: herding (Chen, Welling and Smola, 2010).

use std::ops::Range;

use faer::Mat;
use rayon::prelude::*;

use super::Report;
use super::tangent::{Tangent, precision};
use crate::data::Rows;
use crate::density::{Factored, Target};
use crate::error::Result;
use crate::linalg::{Cholesky, add_scaled, blocked, dot, product};
use crate::model::State;
use crate::sampler::chain::no_start;

/// The rows of a task, and the tasks whose results are held at once.
const CHUNK: usize = 512;
const WAVE: usize = 16;
/// The share of the chances that is spread evenly, for the directions that the anchors do not show.
const EVEN_SHARE: f64 = 0.2;
/// A row with at least this chance is always taken, as it is.
const CERTAIN: f64 = 0.5;
/// About the most rows of a group that are tried.
const CANDIDATES: f64 = 32.0;

struct Candidate {
    row: usize,
    chance: f64,
    /// The chances of the rows that were passed over for it, and its own.
    share: f64,
    /// At each anchor, its row of the Jacobian in units of the posterior's sds, over the root of its chance.
    directions: Vec<Vec<f64>>,
}

/// The likelihood near one anchor.
struct Linearised<'a> {
    tangent: Tangent<'a>,
    data: &'a Rows,
    variance: f64,
}

impl Linearised<'_> {
    /// Some rows of the Jacobian, in units of their noise.
    fn jacobian(&self, rows: &Range<usize>) -> Mat<f64> {
        let scale = |i: usize| (self.data.weight(rows.start + i) / self.variance).sqrt();
        self.tangent.jacobian(&self.data.x.range(rows.clone()), scale)
    }

    /// The factor of the posterior precision, given these chunks of rows.
    fn precision(&self, chunks: &[Range<usize>]) -> Result<Cholesky> {
        let zeros = || Mat::zeros(self.tangent.size(), self.tangent.size());
        let part = |chunks: &[Range<usize>]| {
            let mut sum = zeros();
            chunks.iter().for_each(|rows| blocked::add_product(sum.as_mut(), self.jacobian(rows).transpose()));
            sum
        };
        let parts: Vec<Mat<f64>> = chunks.par_chunks(chunks.len().div_ceil(WAVE)).map(part).collect();
        precision(parts.into_iter().fold(zeros(), |sum, part| sum + part).as_ref())
    }
}

/// About `size` of the first `n` rows, for the curvature of all the target's at the `anchors`.
pub fn select(target: Target, data: &Rows, n: usize, anchors: &[&State], size: usize, report: Report) -> Result<Rows> {
    let share = n as f64 / target.rows as f64;
    let chunks: Vec<Range<usize>> = (0..n).step_by(CHUNK).map(|first| first..n.min(first + CHUNK)).collect();
    let factored = anchors.iter().map(|anchor| Factored::at_knots(target.model, anchor));
    let factored: Vec<Factored> = factored.collect::<Option<_>>().ok_or_else(no_start)?;
    let mut fits = Vec::new();
    for (factored, anchor) in factored.iter().zip(anchors) {
        let variance = share * target.model.tempered_variance(anchor);
        let fit = Linearised { tangent: Tangent::new(factored), data, variance };
        let precision = fit.precision(&chunks)?;
        fits.push((fit, precision));
        report()?;
    }

    let balances: Vec<Balance> = fits.iter().map(|(_, precision)| Balance::new(precision)).collect();
    let leverages: f64 = balances.iter().map(|balance| balance.goal.diagonal().column_vector().sum()).sum();
    let chance =
        |leverage: f64| size as f64 * ((1.0 - EVEN_SHARE) * leverage / leverages.max(1.0) + EVEN_SHARE / n as f64);
    let of_chunk = |rows: &Range<usize>| {
        let at_anchor = |(fit, precision): &(Linearised, Cholesky)| {
            let mut directions = fit.jacobian(rows);
            precision.solve_lower_in_place(directions.as_mut().transpose_mut());
            directions
        };
        candidates(rows.clone(), &fits.iter().map(at_anchor).collect::<Vec<_>>(), chance)
    };
    let mut herd = Herd { balances, passed: 0, rows: n, group: Vec::new(), due: 0.0, picks: Vec::new() };
    for wave in chunks.chunks(WAVE) {
        wave.par_iter().flat_map_iter(of_chunk).collect::<Vec<_>>().into_iter().for_each(|each| herd.add(each));
        report()?;
    }
    if herd.due > 0.5 || herd.picks.is_empty() {
        herd.pick();
    }
    let (rows, weights): (Vec<usize>, _) =
        herd.picks.into_iter().map(|(row, chance)| (row, data.weight(row) / (share * chance))).unzip();
    Ok(Rows { weights: Some(weights), ..data.select(&rows) })
}

/// A systematic sample of some rows, which are in random order, from their `directions` at each anchor.
fn candidates(rows: Range<usize>, directions: &[Mat<f64>], chance: impl Fn(f64) -> f64) -> Vec<Candidate> {
    let mut leverages = vec![0.0; rows.len()];
    for column in directions.iter().flat_map(|at| (0..at.ncols()).map(|k| at.col_as_slice(k))) {
        leverages.iter_mut().zip(column).for_each(|(sum, entry)| *sum += entry * entry);
    }
    let mut share = 0.0;
    let candidate = |(index, row): (usize, usize)| {
        let chance = Some(chance(leverages[index])).filter(|&chance| chance < CERTAIN).unwrap_or(1.0);
        share += if chance < 1.0 { chance } else { 0.0 };
        let direction = |at: &Mat<f64>| at.row(index).iter().map(|entry| entry / chance.sqrt()).collect();
        (chance == 1.0 || share * CANDIDATES >= 1.0 || row + 1 == rows.end).then(|| Candidate {
            row,
            chance,
            share: std::mem::take(&mut share),
            directions: directions.iter().map(direction).collect(),
        })
    };
    rows.clone().enumerate().filter_map(candidate).collect()
}

/// Curvatures at one anchor, in units of the posterior's sds.
struct Balance {
    /// That of all the rows.
    goal: Mat<f64>,
    /// That of the picks, less the goal's share for the rows that have been passed.
    error: Mat<f64>,
}

impl Balance {
    fn new(precision: &Cholesky) -> Self {
        let root = precision.inverse_lower();
        let size = root.nrows();
        let goal = Mat::<f64>::identity(size, size) - product(root.as_ref(), root.transpose());
        Self { goal, error: Mat::zeros(size, size) }
    }

    /// Passes a `share` of the rows. Returns what each direction would then add to the error's squared Frobenius norm.
    fn costs(&mut self, share: f64, directions: &[&[f64]]) -> Vec<f64> {
        let size = self.goal.nrows();
        (0..size).for_each(|k| add_scaled(self.error.col_as_slice_mut(k), -share, self.goal.col_as_slice(k)));
        let pulls =
            product(self.error.as_ref(), Mat::from_fn(size, directions.len(), |k, i| directions[i][k]).as_ref());
        let cost = |(i, own): (usize, &&[f64])| 2.0 * dot(own, pulls.col_as_slice(i)) + dot(own, own).powi(2);
        directions.iter().enumerate().map(cost).collect()
    }

    fn add(&mut self, direction: &[f64]) {
        direction
            .iter()
            .enumerate()
            .for_each(|(k, &entry)| add_scaled(self.error.col_as_slice_mut(k), entry, direction));
    }
}

struct Herd {
    balances: Vec<Balance>,
    passed: usize,
    rows: usize,
    group: Vec<Candidate>,
    /// The chances that no pick has made up for yet.
    due: f64,
    /// Each row that was taken, with its chance.
    picks: Vec<(usize, f64)>,
}

impl Herd {
    fn add(&mut self, candidate: Candidate) {
        self.due += candidate.share;
        if candidate.chance == 1.0 {
            self.take(&candidate);
        } else {
            self.group.push(candidate);
        }
        if self.due >= 1.0 {
            self.pick();
        }
    }

    /// Takes the best row of the group.
    fn pick(&mut self) {
        let group = std::mem::take(&mut self.group);
        let Some(last) = group.last() else { return };
        let share = (last.row + 1 - self.passed) as f64 / self.rows as f64;
        self.passed = last.row + 1;
        let at_anchor = |(anchor, balance): (usize, &mut Balance)| {
            balance.costs(share, &group.iter().map(|each| &each.directions[anchor][..]).collect::<Vec<_>>())
        };
        let costs: Vec<Vec<f64>> = self.balances.par_iter_mut().enumerate().map(at_anchor).collect();
        let total = |index: usize| costs.iter().map(|costs| costs[index]).sum::<f64>();
        self.take(&group[(0..group.len()).min_by(|&a, &b| total(a).total_cmp(&total(b))).unwrap_or(0)]);
        self.due -= 1.0;
    }

    fn take(&mut self, Candidate { row, chance, directions, .. }: &Candidate) {
        self.balances.par_iter_mut().zip(directions).for_each(|(balance, direction)| balance.add(direction));
        self.picks.push((*row, *chance));
    }
}
