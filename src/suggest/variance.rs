//! The criteria of `learn` and `contour`. They take the mixture over the draws as one Gaussian process with the same two moments,
//! whose variance after further runs does not depend on their responses.

use std::f64::consts::SQRT_2;

use faer::Mat;
use rayon::prelude::*;
use statrs::function::erf::erfc;

use crate::error::{Error, Result};
use crate::linalg::{Cholesky, dot, product};
use crate::posterior::Gaussian;

/// Ridges that make up for rounding in a covariance matrix, in the order that they are tried.
const RIDGES: [f64; 3] = [1e-11, 1e-8, 1e-5];
/// The draws whose residuals' covariances are summed by one thread. The sum's order must not depend on their number.
const GROUP: usize = 8;

pub struct Variance {
    /// At the rows that will be run.
    taken: Vec<Gaussian>,
    factor: Cholesky,
    noise: f64,
    aim: Aim,
}

enum Aim {
    /// The mean variance at reference points (Cohn, 1996). With their loadings on the rows that will be run.
    Integrated(Vec<Gaussian>, Mat<f64>),
    /// The entropy of the side of this level that f lies on, times its standard deviation.
    Near(f64),
}

pub fn factor(covariance: Mat<f64>, noise: f64) -> Result<Cholesky> {
    let factor = RIDGES.into_iter().find_map(|ridge| Cholesky::new(covariance.clone(), noise + ridge));
    factor.ok_or_else(|| Error::Numerical("the covariance of the pending rows cannot be factored".into()))
}

fn mean_at(draws: &[Gaussian], of: impl Fn(&Gaussian) -> f64) -> f64 {
    draws.iter().map(of).sum::<f64>() / draws.len() as f64
}

/// By draw and point, the means less their mean, over the root of the number of draws.
fn deviations(draws: &[Gaussian]) -> Mat<f64> {
    let centres: Vec<f64> = (0..draws[0].means.len()).map(|i| mean_at(draws, |draw| draw.means[i])).collect();
    Mat::from_fn(draws.len(), centres.len(), |draw, i| {
        (draws[draw].means[i] - centres[i]) / (draws.len() as f64).sqrt()
    })
}

/// The mixture's covariance: that of the draws' means, and the mean of theirs.
fn covariance(a: &[Gaussian], b: &[Gaussian]) -> Mat<f64> {
    let group = |(a, b): (&[Gaussian], &[Gaussian])| {
        a.iter().zip(b).map(|(a, b)| a.covariance(b)).reduce(|sum, more| sum + more)
    };
    let within: Vec<Mat<f64>> = a.par_chunks(GROUP).zip(b.par_chunks(GROUP)).filter_map(group).collect();
    let between = product(deviations(a).transpose(), deviations(b).as_ref());
    within.into_iter().fold(between, |sum, part| sum + part * faer::Scale(1.0 / a.len() as f64))
}

impl Variance {
    pub fn near(level: f64, taken: Vec<Gaussian>, noise: f64) -> Result<Self> {
        Ok(Self { factor: factor(covariance(&taken, &taken), noise)?, taken, noise, aim: Aim::Near(level) })
    }

    pub fn integrated(reference: Vec<Gaussian>, taken: Vec<Gaussian>, noise: f64) -> Result<Self> {
        let given = Self::near(0.0, taken, noise)?;
        let loadings = given.loadings(&reference);
        Ok(Self { aim: Aim::Integrated(reference, loadings), ..given })
    }

    /// By row that will be run and point: what the row's standardised innovation adds to f at the point.
    fn loadings(&self, at: &[Gaussian]) -> Mat<f64> {
        let mut loadings = covariance(&self.taken, at);
        self.factor.solve_lower_in_place(loadings.as_mut());
        loadings
    }

    pub fn logs(&self, at: &[Gaussian]) -> Vec<f64> {
        let (loadings, between) = (self.loadings(at), deviations(at));
        let squares = |matrix: &Mat<f64>, i: usize| dot(matrix.col_as_slice(i), matrix.col_as_slice(i));
        let variance = |i: usize| {
            (mean_at(at, |draw| draw.variances[i]) + squares(&between, i) - squares(&loadings, i)).max(RIDGES[0])
        };
        let points = 0..at[0].means.len();
        match &self.aim {
            Aim::Integrated(reference, theirs) => {
                let left = covariance(reference, at) - product(theirs.transpose(), loadings.as_ref());
                points.map(|i| (squares(&left, i) / left.nrows() as f64 / (variance(i) + self.noise)).ln()).collect()
            }
            Aim::Near(level) => {
                let point = |i: usize| {
                    let sd = variance(i).sqrt();
                    let z = (mean_at(at, |draw| draw.means[i]) - level).abs() / sd;
                    let beyond = erfc(z / SQRT_2) / 2.0;
                    let entropy = -beyond * beyond.ln() - (1.0 - beyond) * (-beyond).ln_1p();
                    sd.ln() + if entropy.is_normal() { entropy.ln() } else { -0.5 * z * z }
                };
                points.map(point).collect()
            }
        }
    }
}
