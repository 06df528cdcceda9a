//! Gaussian pseudo-observations for a likelihood that is not Gaussian, as in iteratively reweighted least squares.
//!
//! Each row's log likelihood is replaced by the quadratic in f that has its mean slope and curvature over some states.

use rayon::prelude::*;

use super::Factored;
use crate::data::{Observed, Rows};
use crate::model::{Family, Likelihood, Model, NOISE, State};
use crate::stats::mean;

/// The rows of a task.
const CHUNK: usize = 1024;
/// No weight is below this share of their mean.
const MIN_SHARE: f64 = 1e-6;
/// The information about the parameter is taken on this many rows, by a difference of this step.
const INFORMATION_ROWS: usize = 4096;
const STEP: f64 = 0.01;

/// The quadratics of all the rows.
pub struct Expansion {
    /// By row: the f that it is taken at, and its slope and curvature there.
    rows: Vec<[f64; 3]>,
    /// One row's information about the likelihood's parameter.
    pub information: f64,
}

impl Expansion {
    /// Over the `states`. `None` if the rows have no observed responses, or no state can be evaluated.
    pub fn new(model: &Model, states: &[&State], data: &Rows) -> Option<Self> {
        let (family, observed) = model.likelihood.family().zip(data.observed.as_ref())?;
        let fit = |state: &&State| Some((Factored::at_knots(model, state)?, state.values[NOISE]));
        let fits: Vec<(Factored, f64)> = states.par_iter().filter_map(fit).collect();
        let share = 1.0 / fits.len() as f64;
        let mut rows = vec![[0.0; 3]; data.y.len()];
        let chunk = |(index, sums): (usize, &mut [[f64; 3]])| {
            let first = index * CHUNK;
            let x = data.x.range(first..first + sums.len());
            let mut information = 0.0;
            for (factored, parameter) in &fits {
                let likelihood = family.given(*parameter);
                for ((row, f), sums) in (first..).zip(factored.compose(0, &x)).zip(&mut *sums) {
                    let terms = likelihood.at(observed, row, f);
                    sums.iter_mut().zip([f, terms.slope, terms.curvature]).for_each(|(sum, own)| *sum += share * own);
                    if row < INFORMATION_ROWS && family.has_parameter() {
                        information += share * information_of(family, *parameter, observed, row, f);
                    }
                }
            }
            information
        };
        let parts: Vec<f64> = rows.par_chunks_mut(CHUNK).enumerate().map(chunk).collect();
        let information = (parts.iter().sum::<f64>() / rows.len().min(INFORMATION_ROWS) as f64).max(0.0);
        let all = Self { rows, information };
        all.mean_curvature().is_normal().then_some(all)
    }

    /// A copy of the rows with pseudo-observations over the `states`. The model gets their working noise.
    pub fn revised(model: &mut Model, states: &[&State], data: &Rows) -> Option<Rows> {
        let expansion = Self::new(model, states, data)?;
        model.likelihood = expansion.likelihood(model.likelihood.family()?);
        let mut rows = data.prefix(data.y.len(), 1.0);
        expansion.apply(model.likelihood, &mut rows);
        Some(rows)
    }

    /// Around a guess at each row's f, before there is any state.
    pub fn around(guesses: &[f64], family: Family, parameter: f64, observed: &Observed) -> Self {
        let likelihood = family.given(parameter);
        let row = |(row, &f): (usize, &f64)| {
            let terms = likelihood.at(observed, row, f);
            [f, terms.slope, terms.curvature]
        };
        Self { rows: guesses.iter().enumerate().map(row).collect(), information: 1.0 }
    }

    fn mean_curvature(&self) -> f64 {
        mean(&self.rows.iter().map(|row| row[2]).collect::<Vec<_>>())
    }

    /// The likelihood under which the pseudo-observations' weights have a mean of 1.
    pub fn likelihood(&self, family: Family) -> Likelihood {
        Likelihood::NonGaussian { family, working_sd: self.mean_curvature().powf(-0.5), information: self.information }
    }

    /// Gives the rows their pseudo-observations and weights, for the working noise of the `likelihood`.
    pub fn apply(&self, likelihood: Likelihood, data: &mut Rows) {
        let Likelihood::NonGaussian { working_sd, .. } = likelihood else { return };
        let least = MIN_SHARE * self.mean_curvature();
        data.y = self.rows.iter().map(|[f, slope, curvature]| f + slope / curvature.max(least)).collect();
        data.weights = Some(self.rows.iter().map(|row| row[2].max(least) * working_sd * working_sd).collect());
    }
}

/// Minus the second derivative of a row's log likelihood in the parameter.
fn information_of(family: Family, parameter: f64, observed: &Observed, row: usize, f: f64) -> f64 {
    let [below, above] = [parameter - STEP, parameter + STEP].map(|parameter| {
        let likelihood = family.given(parameter);
        likelihood.at(observed, row, f).parameter + observed.weight(row) * likelihood.normaliser(observed.y[row])[1]
    });
    (below - above) / (2.0 * STEP)
}
