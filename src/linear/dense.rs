//! The Gaussian posterior of a design's coefficients, and its blocks' variances by MacKay's (1992) fixed point of the marginal likelihood.

use std::collections::BTreeMap;

use faer::{Mat, MatRef};

use super::intercepts::Posterior;
use super::terms::{Block, Design};
use super::{Noise, VARIANCES};
use crate::error::{Error, Result};
use crate::linalg::{Cholesky, cross_product, dot, product, times};
use crate::model::normal;
use crate::random::Stream;
use crate::stats::mean;

/// The most columns of the covariance's root. Beyond that it is a random projection, which gives a standard deviation to about 9%.
const ROOT_COLUMNS: usize = 64;
/// A step of the level that is larger than so many standard deviations is a jump, and gets a variance of its own.
const JUMP: f64 = 3.0;
const CONSTANT_VARIANCE: f64 = 1e4;
/// The share by which the precision's diagonal is raised. Without noise, columns that add up to the constant would make it singular.
const RIDGE: f64 = 1e-12;

pub struct Dense {
    design: Mat<f64>,
    blocks: Vec<Block>,
    /// With more slopes than rows: their columns X, and the factor L of XXᵀ, whose columns take their place.
    wide: Option<(Mat<f64>, Cholesky)>,
    /// The prior variance of each block, and of each coefficient.
    pub variances: BTreeMap<Block, f64>,
    priors: Vec<f64>,
    /// The prior probability that a slope is not 0.
    inclusion: f64,
    /// The design as it is fitted, and its cross product.
    whitened: Mat<f64>,
    gram: Mat<f64>,
    mean: Vec<f64>,
    /// W, for the posterior covariance WᵀW.
    whitener: Mat<f64>,
    /// The effective number of parameters.
    pub freedom: f64,
}

fn singular() -> Error {
    Error::Numerical("the linear part's equations cannot be solved".into())
}

/// Gives some `values` of the first rows errors that are independent and of one size.
pub fn whiten(values: &mut [f64], weights: &[f64], intercepts: Option<&Posterior>) {
    intercepts.into_iter().for_each(|own| own.demean(values, weights));
    values.iter_mut().zip(weights).for_each(|(value, weight)| *value *= weight.sqrt());
}

impl Dense {
    /// The variances start at shares of the responses' `spread`.
    pub fn new(design: &Design, spread: f64) -> Result<Self> {
        let mut blocks: Vec<Block> = design.columns.iter().map(|column| column.0).collect();
        let (all, slopes) = (design.matrix(), blocks.partition_point(|&block| block == Block::Slopes));
        let (rows, mut wide) = (all.nrows(), None);
        let design = if slopes > rows {
            let x = all.subcols(0, slopes).to_owned();
            let factor = Cholesky::new(cross_product(x.transpose()), 1e-9 * slopes as f64).ok_or_else(singular)?;
            blocks.drain(rows..slopes);
            let value =
                |i: usize, k: usize| if k < rows { factor.lower()[(i, k)] } else { all[(i, k + slopes - rows)] };
            let design = Mat::from_fn(rows, blocks.len(), value);
            wide = Some((x, factor));
            design
        } else {
            all.to_owned()
        };
        let first = |block: Block| match block {
            Block::Constant => CONSTANT_VARIANCE,
            Block::Slopes => spread / slopes as f64,
            Block::Levels(_) | Block::Trend | Block::Season(_) => spread,
            Block::Steps | Block::SeasonTrends(_) | Block::SeasonSteps(_) => 0.06 * spread,
            Block::Bends => 0.25 * spread,
        };
        Ok(Self {
            variances: blocks.iter().map(|&block| (block, first(block))).collect(),
            priors: blocks.iter().map(|&block| first(block)).collect(),
            inclusion: 0.5,
            whitened: Mat::new(),
            gram: Mat::new(),
            mean: Vec::new(),
            whitener: Mat::new(),
            freedom: 0.0,
            design,
            blocks,
            wide,
        })
    }

    pub fn columns(&self) -> usize {
        self.blocks.len()
    }

    /// Takes the rows' `weights`, and integrates out the `intercepts` of a category.
    pub fn weigh(&mut self, weights: &[f64], intercepts: Option<&Posterior>) {
        self.whitened = self.design.clone();
        (0..self.columns()).for_each(|k| whiten(self.whitened.col_as_slice_mut(k), weights, intercepts));
        self.gram = cross_product(self.whitened.as_ref());
    }

    /// Fits some `values` that are whitened likewise, after so many `updates` of the variances. Other
    /// terms have taken `spent` degrees of freedom of these rows.
    pub fn fit(&mut self, values: &[f64], noise: &mut Noise, spent: f64, updates: usize) -> Result<()> {
        let (sums, squares) = (times(self.whitened.transpose(), values), dot(values, values));
        for update in 0..=updates {
            let mut precision = &self.gram * faer::Scale(1.0 / noise.variance);
            (0..sums.len()).for_each(|k| precision[(k, k)] = (1.0 + RIDGE) * precision[(k, k)] + 1.0 / self.priors[k]);
            let factor = Cholesky::new(precision, 0.0).ok_or_else(singular)?;
            self.mean = factor.solve_upper(&factor.solve_lower(&sums));
            self.mean.iter_mut().for_each(|mean| *mean /= noise.variance);
            self.whitener = factor.inverse_lower();
            let variances: Vec<f64> = self.whitener.col_iter().map(|column| column.squared_norm_l2()).collect();
            self.freedom = variances.iter().zip(&self.priors).map(|(own, prior)| 1.0 - own / prior).sum();
            if update < updates {
                let fitted = dot(&self.mean, &times(self.gram.as_ref(), &self.mean)) - 2.0 * dot(&self.mean, &sums);
                noise.update(squares + fitted, values.len() as f64 - self.freedom - spent);
                self.update_priors(&variances);
            }
        }
        Ok(())
    }

    /// From the coefficients' posterior `variances`.
    fn update_priors(&mut self, variances: &[f64]) {
        for (block, old) in self.variances.clone().into_iter().filter(|(block, _)| *block != Block::Constant) {
            let own: Vec<usize> = (0..self.columns()).filter(|&k| self.blocks[k] == block).collect();
            if block == Block::Slopes && self.wide.is_none() {
                self.update_slopes(&variances[..own.len()], old);
                continue;
            }
            let squares: f64 = own.iter().map(|&k| self.mean[k].powi(2) * old / self.priors[k]).sum();
            let freedom: f64 = own.iter().map(|&k| 1.0 - variances[k] / self.priors[k]).sum();
            // One coefficient cannot show that its variance is 0, so the trend's is at least that of its own estimate.
            let least = if block == Block::Trend { variances[own[0]] / freedom.max(1e-9) } else { 0.0 };
            let new = (squares / freedom.max(1e-9)).max(least).clamp(VARIANCES[0], VARIANCES[1]);
            self.variances.insert(block, new);
            for k in own {
                let jump = (self.mean[k].powi(2) + variances[k]) / (JUMP * JUMP);
                self.priors[k] = if block == Block::Steps { new.max(jump) } else { new };
            }
        }
    }

    /// A slope has a spike-and-slab prior. As in expectation propagation, a Gaussian takes its place that gives the same posterior
    /// mean, given what the rows and the other priors say of that slope.
    fn update_slopes(&mut self, variances: &[f64], slab: f64) {
        let (mut included, mut squares, mut freedom) = (0.0, 0.0, 0.0);
        for (k, variance) in variances.iter().enumerate() {
            let (signal, score) = (slab * (1.0 / variance - 1.0 / self.priors[k]).max(0.0), self.mean[k] / variance);
            let slope = score * slab / (1.0 + signal);
            let odds_against = (1.0 / self.inclusion - 1.0) * (1.0 + signal).sqrt() * (-0.5 * score * slope).exp();
            let probability = 1.0 / (1.0 + odds_against);
            let matched = probability * slab / (1.0 + signal * (1.0 - probability));
            // Correlated slopes would otherwise all leave at once, and all come back.
            self.priors[k] = (self.priors[k] * matched).sqrt().max(1e-9 * slab / (1.0 + signal));
            included += probability;
            squares += probability * slope * slope;
            freedom += probability * signal / (1.0 + signal);
        }
        self.inclusion = (included + 1.0) / (variances.len() + 2) as f64;
        self.variances.insert(Block::Slopes, (squares / f64::max(freedom, 1e-9)).clamp(VARIANCES[0], VARIANCES[1]));
    }

    /// Some columns of coefficients as those of the design that it was given.
    fn expanded(&self, own: MatRef<f64>) -> Mat<f64> {
        let Some((x, factor)) = &self.wide else { return own.to_owned() };
        let (top, rest) = own.split_at_row(x.nrows());
        let mut top = top.to_owned();
        factor.lower().transpose().solve_upper_triangular_in_place(top.as_mut());
        let slopes = product(x.transpose(), top.as_ref());
        let value = |k: usize, j: usize| k.checked_sub(x.ncols()).map_or_else(|| slopes[(k, j)], |k| rest[(k, j)]);
        Mat::from_fn(x.ncols() + rest.nrows(), own.ncols(), value)
    }

    pub fn coefficients(&self) -> Vec<f64> {
        self.expanded(MatRef::from_column_major_slice(&self.mean, self.columns(), 1)).col_as_slice(0).to_vec()
    }

    /// R, for the posterior covariance RRᵀ, column after column.
    pub fn root(&self, rng: &mut Stream) -> Vec<f64> {
        let mut scores =
            |rows: usize| Mat::from_fn(rows, ROOT_COLUMNS, |_, _| normal(rng) / (ROOT_COLUMNS as f64).sqrt());
        let mut root = match self.columns() <= ROOT_COLUMNS && self.wide.is_none() {
            true => self.whitener.transpose().to_owned(),
            false => product(self.whitener.transpose(), scores(self.columns()).as_ref()),
        };
        if let Some((x, factor)) = &self.wide {
            // The prior holds in the directions that no row has. The part of its draws that the rows do have is taken out again.
            let prior = scores(x.ncols()) * faer::Scale(self.variances[&Block::Slopes].sqrt());
            let mut seen = product(x.as_ref(), prior.as_ref());
            factor.solve_lower_in_place(seen.as_mut());
            let mut top = root.subrows_mut(0, x.nrows());
            top -= seen;
            root = self.expanded(root.as_ref());
            let mut slopes = root.subrows_mut(0, x.ncols());
            slopes += prior;
        }
        root.col_iter().flat_map(|column| column.iter().copied()).collect()
    }

    /// The posterior variance of the fit at each of its rows.
    pub fn row_variances(&self) -> Vec<f64> {
        let whitened = product(self.whitener.as_ref(), self.design.transpose());
        whitened.col_iter().map(|column| column.squared_norm_l2()).collect()
    }

    /// The variance that the walks of the level and the seasons gain in a unit of time, jumps included, and that of the trend.
    pub fn walks(&self) -> [f64; 2] {
        let steps = self.priors.iter().zip(&self.blocks).filter(|own| *own.1 == Block::Steps).map(|own| *own.0);
        let seasons = self.variances.iter().filter(|own| matches!(own.0, Block::SeasonSteps(_))).map(|own| own.1);
        let level = || mean(&steps.collect::<Vec<_>>()) + seasons.sum::<f64>();
        self.variances.get(&Block::Bends).map_or([0.0; 2], |&bends| [level(), bends])
    }
}
