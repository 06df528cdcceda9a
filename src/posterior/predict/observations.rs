//! The law of each of some rows' responses given one draw: the likelihood, without its power α and without any local component.

use rand::RngExt;
use rayon::prelude::*;

use super::law::Law;
use super::predictive::RowLaw;
use super::response::ResponseLaw;
use crate::data::Points;
use crate::model::{NOISE, State};
use crate::random::Stream;
use crate::store::Record;

#[derive(Debug)]
pub struct RowLaws {
    record: Record,
    pub points: Points,
    /// Each row's weight, known noise or exposure, or nothing.
    given: Vec<f64>,
}

impl RowLaws {
    pub fn new(record: &Record, points: Points, given: Vec<f64>) -> Self {
        Self { record: Record { local: None, ..record.clone() }, points, given }
    }

    /// The mean of any linear part at each row.
    pub fn linear_means(&self) -> Vec<f64> {
        self.record.linear_means(&self.points)
    }

    /// Some figure of each row under a `state`, whose `f` there is given.
    fn map(&self, state: &State, f: &[f64], of: impl Fn(usize, ResponseLaw) -> f64 + Sync) -> Vec<f64> {
        let model = &self.record.scaling.response_model;
        let noise_sd = [state.values[NOISE].exp()];
        let row = |row: usize| {
            let given = self.given.get(row).copied();
            // A law takes its variance over at least two values.
            let mut law = Law::Mixture { values: vec![f[row]; 2], noise_sds: noise_sd[..].into(), gaussian: None };
            law.scale_noise(self.record.noise_share() * model.variance(&self.points, row, given));
            of(row, ResponseLaw::new(&self.record, law, model.offset(given)))
        };
        (0..f.len()).into_par_iter().map(row).collect()
    }

    /// The expected responses.
    pub fn means(&self, state: &State, f: &[f64]) -> Vec<f64> {
        self.map(state, f, |_, law| law.moments[0])
    }

    /// The log densities of the responses `y`, in their units, or their log probabilities.
    pub fn log_densities(&self, state: &State, f: &[f64], y: &[f64]) -> Vec<f64> {
        self.map(state, f, |row, law| law.log_density(y[row]))
    }

    /// A new response for each row.
    pub fn replicates(&self, state: &State, f: &[f64], rng: &mut Stream) -> Vec<f64> {
        let levels: Vec<f64> = f.iter().map(|_| rng.sample(rand_distr::Open01)).collect();
        self.map(state, f, |row, law| law.quantile(levels[row]))
    }
}
