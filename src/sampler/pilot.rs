//! A short fit of the shallow model to a subset of the rows. It shows which inputs matter, and in which directions.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::chain::no_start;
use super::curvature::AWAKE;
use super::knots;
use super::schedule::Round;
use super::screen::screen;
use super::warmup::Warmup;
use crate::compute::Routed;
use crate::data::{Points, Rows};
use crate::error::Result;
use crate::linalg::variance;
use crate::model::{Model, NOISE, Prior, Shape, State};
use crate::random::{Purpose, stream};
use crate::target::{Factored, Target};

const KNOTS: usize = 128;
const ITERATIONS: usize = 40;
/// Directions are sought among this many inputs at most, those with the largest bandwidths.
const MOST_INPUTS: usize = 64;

pub struct Pilot {
    fit: Factored,
    pub bandwidths: Vec<f64>,
    pub noise_sd: f64,
    /// Unit vectors over the inputs, each with the mean square of the fit's slope along it. Steepest first.
    pub directions: Vec<(f64, Vec<f64>)>,
}

impl Pilot {
    /// The fitted function, without its clip.
    pub fn values(&self, points: &Points) -> Vec<f64> {
        self.fit.last().kernel.gram(points).times(&self.fit.network.last().nodes[0].weights)
    }

    /// The number of inputs that the fit clearly depends on.
    pub fn awake(&self) -> usize {
        self.bandwidths.iter().filter(|&&bandwidth| bandwidth > AWAKE).count()
    }

    /// How much each input should count in spreading the knots. None is ignored, as the pilot may have missed it.
    pub fn knot_weights(&self) -> Vec<f64> {
        let floor = 0.1 / (self.bandwidths.len() as f64).sqrt();
        self.bandwidths.iter().map(|bandwidth| bandwidth.clamp(floor, 1.0)).collect()
    }

    /// `model` gives the priors; its knots are not used. One chain on so few rows is too little work for a GPU, and
    /// running it on the CPU gives a seed the same knots, and so the same model, on every device.
    pub fn fit(model: &Model, data: &Arc<Rows>, seed: u64, in_time: impl Fn() -> bool) -> Result<Self> {
        let (d, rows) = (data.x.dim(), data.y.len());
        // A skewed input has most of its rows in a small part of its range.
        let (frozen, start) = (0.3 / d as f64, |j: usize| 0.4 / variance(&data.x.column(j)).sqrt().max(0.05));
        let bandwidths: Vec<f64> = match model.prior {
            Prior::Oracle => model.oracle.clone(),
            _ => screen(data).iter().enumerate().map(|(j, &awake)| if awake { start(j) } else { frozen }).collect(),
        };
        let model = Model { knots: knots::choose(&data.x, &bandwidths, KNOTS), ..model.lenient(d) };
        let shape = Shape { inputs: d, widths: Vec::new(), hidden_knots: 0, last_knots: model.knots.len() / d };
        let (last, mut state) = (shape.last(), State::zeros(shape));
        state.values[NOISE] = model.noise.unwrap_or((0.5 * variance(&data.y[..rows]).sqrt()).max(1e-3)).ln();
        state.values[last.bandwidths.clone()].iter_mut().zip(&bandwidths).for_each(|(t, a)| *t = a.ln());

        let (starts, mut lengths) = (vec![(state, stream(seed, Purpose::Pilot, 0))], stream(seed, Purpose::Pilot, 1));
        let device = Routed::cpu(data);
        let target = Target::new(&model, &device, rows);
        let phases = Round { iterations: ITERATIONS, lenient: true, restart: false }.phases(rows);
        let mut warmup = Warmup::new(target, data, starts, &phases, None)?;
        phases.into_iter().take_while(|_| in_time()).try_for_each(|phase| warmup.step(target, phase, &mut lengths))?;
        let state = warmup.states().remove(0);
        let fit = Factored::at_knots(&model, &state).ok_or_else(no_start)?;
        let (bandwidths, noise_sd) = (state.bandwidths(&last), state.noise_sd());
        let pilot = Self { fit, bandwidths, noise_sd, directions: Vec::new() };
        Ok(Self { directions: directions(&pilot, &data.x).unwrap_or_default(), ..pilot })
    }
}

/// The eigenvectors of the mean of ∇f ∇fᵀ over the points.
fn directions(pilot: &Pilot, points: &Points) -> Option<Vec<(f64, Vec<f64>)>> {
    const NUDGE: f64 = 1e-5;
    let fit = |points: &Points| pilot.values(points);
    let mut inputs: Vec<usize> = (0..points.dim()).collect();
    inputs.sort_by(|&a, &b| pilot.bandwidths[b].total_cmp(&pilot.bandwidths[a]));
    inputs.truncate(MOST_INPUTS);
    let (values, mut shifted) = (fit(points), points.clone());
    let mut slopes = DMatrix::zeros(points.count(), inputs.len());
    for (column, &j) in inputs.iter().enumerate() {
        shifted.set_column(j, points.column(j).iter().map(|x| x + NUDGE));
        fit(&shifted).iter().enumerate().for_each(|(i, nudged)| slopes[(i, column)] = (nudged - values[i]) / NUDGE);
        shifted.set_column(j, points.column(j));
    }
    let eigen = (slopes.tr_mul(&slopes) / points.count() as f64).try_symmetric_eigen(1e-12, 10_000)?;
    let direction = |index: usize| {
        let mut direction = vec![0.0; points.dim()];
        inputs.iter().zip(eigen.eigenvectors.column(index).iter()).for_each(|(&j, &weight)| direction[j] = weight);
        (eigen.eigenvalues[index].max(0.0), direction)
    };
    let mut directions: Vec<_> = (0..inputs.len()).map(direction).collect();
    directions.sort_by(|a, b| b.0.total_cmp(&a.0));
    Some(directions)
}
