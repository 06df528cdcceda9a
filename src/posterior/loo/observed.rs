//! Turns the left-out predictions of pseudo-observations into those of the observed responses.

use std::f64::consts::GOLDEN_RATIO;

use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

use super::{CENTRAL, LooPrediction};
use crate::data::Rows;
use crate::model::{Conditioned, Mixture, Model, NOISE, State, clip};

/// A probability is taken as no nearer than this to 0 or 1.
const TAIL: f64 = 1e-12;

/// η = offset + unit · Ψ(f), with a Gaussian f.
#[derive(Clone, Copy, Debug)]
pub struct LinearPredictor {
    offset: f64,
    unit: f64,
    /// The mean of f, and its standard deviation.
    pub mean: f64,
    sd: f64,
}

impl LinearPredictor {
    pub fn law(self, family: Conditioned) -> Mixture {
        Mixture::gaussian(family, |score| self.offset + self.unit * clip(self.mean + score * self.sd))
    }
}

/// The `predictions` of some `rows` as they are, if those have no observed responses.
pub fn integrated(
    model: &Model,
    states: &[&State],
    rows: &Rows,
    predictions: Vec<LooPrediction>,
) -> Vec<LooPrediction> {
    let Some((family, observed)) = model.likelihood.family().zip(rows.observed.as_ref()) else { return predictions };
    let parameter = states.iter().map(|state| state.values[NOISE]).sum::<f64>() / states.len() as f64;
    let working = model.noise_sd(states[0]).powi(2);
    let of_row = |(row, pseudo): (usize, LooPrediction)| {
        let predictor = LinearPredictor {
            offset: observed.predictor(row, 0.0),
            unit: observed.unit(),
            mean: pseudo.observed - pseudo.error,
            sd: (pseudo.sd * pseudo.sd - working / rows.weight(row)).max(0.0).sqrt(),
        };
        let law = predictor.law(family.in_row(parameter, observed.weight(row)));
        let y = observed.y[row];
        let [mean, variance, noise] = law.moments();
        let up_to = law.cdf(y);
        let below = if family.has_link() { law.cdf(y - 1.0) } else { up_to };
        // The rows are shuffled, so this is as good as a random number.
        let pit = below + (up_to - below) * ((row + 1) as f64 * GOLDEN_RATIO).fract();
        LooPrediction {
            observed: y,
            error: y - mean,
            sd: (variance + noise).sqrt(),
            pit,
            score: if pit.is_nan() { 0.0 } else { Normal::standard().inverse_cdf(pit.clamp(TAIL, 1.0 - TAIL)) },
            covered: up_to >= *CENTRAL.start() && below <= *CENTRAL.end(),
            log_density: law.log_density(y),
            predictor: Some(predictor),
            ..pseudo
        }
    };
    predictions.into_par_iter().enumerate().map(of_row).collect()
}
