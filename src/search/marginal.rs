//! Coordinate ascent on an exact Gaussian process's marginal likelihood, times the prior of its log bandwidths.
//!
//! With next to no noise that posterior is too steep for a chain to find from afar, and its modes differ in their active inputs.

use faer::Mat;

use crate::data::Points;
use crate::linalg::{Cholesky, add_scaled, dot};
use crate::model::{BandwidthPrior, Likelihood};

/// What a pass over the whole range tries for each logarithm, from inactive to rough.
const GRID: [f64; 9] = [-12.0, -9.0, -6.5, -4.5, -3.0, -2.0, -1.0, 0.0, 1.0];
/// The steps of the passes that follow those. Each also moves all the active bandwidths together.
const STEPS: [f64; 4] = [0.7, 0.5, 0.25, 0.1];
const MAX_GRID_PASSES: usize = 3;
/// Passes over the whole range see this many rows at most.
pub const GRID_ROWS: usize = 100;
/// A pass tries as many of the largest bandwidths as make this many times the cube of the rows, but `MIN_TRIED` at least.
const PASS_WORK: f64 = 2e8;
const MIN_TRIED: usize = 12;
/// A log bandwidth above this counts as active.
const ACTIVE: f64 = -4.0;

#[derive(Clone, Copy)]
pub struct Marginal<'a> {
    pub x: &'a Points,
    pub y: &'a [f64],
    pub prior: BandwidthPrior,
    /// The least and the greatest factor that the responses may be scaled by.
    pub factors: [f64; 2],
    /// The same for the constant that is taken from them first.
    pub centres: [f64; 2],
    /// σ, or its least value if it `is_noisy`.
    pub nugget: f64,
    pub is_noisy: bool,
}

#[derive(Clone)]
pub struct Mode {
    /// The log bandwidths, and then log σ.
    pub logs: Vec<f64>,
    /// The best constant and factor of the responses.
    pub centre: f64,
    pub factor: f64,
    pub log_density: f64,
}

/// A mode so far, with its rows' weighted squared distances.
struct Ascent<'a> {
    of: Marginal<'a>,
    columns: Vec<Vec<f64>>,
    distances: Mat<f64>,
    mode: Mode,
}

impl Mode {
    /// The number of active inputs.
    pub fn active(&self) -> usize {
        self.logs[..self.logs.len() - 1].iter().filter(|&&log| log > ACTIVE).count()
    }
}

impl Marginal<'_> {
    /// A start at which every input is active.
    pub fn dense(&self) -> Vec<f64> {
        vec![(1.5 / (self.x.dim() as f64).sqrt()).ln(); self.x.dim()]
    }

    /// The mode that these log bandwidths lead to.
    pub fn climb(self, bandwidths: &[f64]) -> Mode {
        let noise = if self.is_noisy { GRID[4] } else { self.nugget.ln() };
        let mut ascent = Ascent::new(self, GRID_ROWS, [bandwidths, &[noise]].concat());
        for _ in 0..MAX_GRID_PASSES {
            ascent.scale(STEPS[0]);
            let before = ascent.mode.log_density;
            ascent.pass(|now| GRID.into_iter().chain([now - STEPS[1], now + STEPS[1]]).collect());
            if ascent.mode.log_density < before + 1.0 {
                break;
            }
        }
        let mut ascent = Ascent::new(self, usize::MAX, ascent.mode.logs);
        for step in STEPS {
            ascent.scale(step);
            ascent.pass(|now| vec![now - step, now + step]);
        }
        ascent.mode
    }
}

impl<'a> Ascent<'a> {
    fn new(of: Marginal<'a>, most_rows: usize, logs: Vec<f64>) -> Self {
        let n = of.y.len().min(most_rows);
        let of = Marginal { y: &of.y[..n], ..of };
        let columns = (0..of.x.dim()).map(|j| of.x.column(j)).collect();
        let mode = Mode {
            logs: vec![f64::NEG_INFINITY; logs.len()],
            centre: 0.0,
            factor: 1.0,
            log_density: f64::NEG_INFINITY,
        };
        let mut ascent = Self { of, columns, distances: Mat::zeros(n, n), mode };
        (ascent.distances, ascent.mode) = ascent.at(logs);
        ascent
    }

    fn at(&self, logs: Vec<f64>) -> (Mat<f64>, Mode) {
        let Marginal { y, prior, factors, centres, is_noisy, .. } = self.of;
        let n = y.len();
        let mut distances = self.distances.clone();
        for ((column, new), old) in
            self.columns.iter().zip(&logs).zip(&self.mode.logs).filter(|((_, new), old)| new != old)
        {
            let change = (2.0 * new).exp() - (2.0 * old).exp();
            for l in 0..n {
                let below = distances.col_as_slice_mut(l).iter_mut().zip(column).skip(l);
                below.for_each(|(distance, x)| *distance += change * (x - column[l]).powi(2));
            }
        }
        let (bandwidths, noise) = (&logs[..self.columns.len()], logs[self.columns.len()]);
        let ((noise_prior, _), constant) = Likelihood::log_prior(noise);
        let log_prior = bandwidths.iter().map(|&t| prior.log_density(t).0).sum::<f64>()
            + if is_noisy { noise_prior + constant } else { 0.0 };
        let gram = Mat::from_fn(n, n, |k, l| if k < l { 0.0 } else { (-distances[(k, l)]).exp() });
        let fit = Cholesky::new(gram, (2.0 * noise).exp()).map(|factor| {
            let (mut whitened, ones) = (factor.solve_lower(y), factor.solve_lower(&vec![1.0; n]));
            let centre = (dot(&whitened, &ones) / dot(&ones, &ones)).max(centres[0]).min(centres[1]);
            add_scaled(&mut whitened, -centre, &ones);
            let squares = dot(&whitened, &whitened);
            let scale = (n as f64 / squares).sqrt().max(factors[0]).min(factors[1]);
            (centre, scale, n as f64 * scale.ln() - 0.5 * scale * scale * squares - factor.half_log_determinant())
        });
        let (centre, factor, log_likelihood) = fit.unwrap_or((0.0, 1.0, f64::NEG_INFINITY));
        (distances, Mode { logs, centre, factor, log_density: log_likelihood + log_prior })
    }

    /// Moves there if that is higher.
    fn attempt(&mut self, logs: Vec<f64>) -> bool {
        let (distances, mode) = self.at(logs);
        let is_higher = mode.log_density > self.mode.log_density;
        if is_higher {
            (self.distances, self.mode) = (distances, mode);
        }
        is_higher
    }

    /// Moves the active bandwidths together, as far as that gains.
    fn scale(&mut self, step: f64) {
        let d = self.columns.len();
        let moved = |logs: &[f64], step: f64| {
            (0..=d).map(|j| logs[j] + if j < d && logs[j] > ACTIVE { step } else { 0.0 }).collect()
        };
        while [step, -step].into_iter().any(|step| self.attempt(moved(&self.mode.logs, step))) {}
    }

    /// Tries some `values` for each coordinate, given its own.
    fn pass(&mut self, values: impl Fn(f64) -> Vec<f64>) {
        let d = self.columns.len();
        let mut order: Vec<usize> = (0..d).collect();
        order.sort_by(|&a, &b| self.mode.logs[b].total_cmp(&self.mode.logs[a]));
        order.truncate(((PASS_WORK / (self.of.y.len() as f64).powi(3)) as usize).max(MIN_TRIED));
        for j in order.into_iter().chain(self.of.is_noisy.then_some(d)) {
            for value in values(self.mode.logs[j]) {
                let mut logs = self.mode.logs.clone();
                logs[j] = if j == d { value.max(self.of.nugget.ln()) } else { value };
                self.attempt(logs);
            }
        }
    }
}
