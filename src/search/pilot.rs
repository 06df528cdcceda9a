//! A short fit of the shallow model to a subset of the rows. It shows which inputs matter, and in which directions.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::context::{Context, first_rows};
use super::screen::screen;
use crate::clock::Deadline;
use crate::compute::load;
use crate::data::{Points, Rows};
use crate::density::{DIFFERENCE_STEP, Expansion, Factored, Target};
use crate::error::Result;
use crate::knots;
use crate::model::{ACTIVE_BANDWIDTH, Jitter, Likelihood, Model, Prior, Shape, State};
use crate::random::{Purpose, stream};
use crate::sampler::chain::no_start;
use crate::sampler::warmup::Warmup;
use crate::sampler::warmup::schedule::Window;
use crate::stats::variance;

/// An input that the screen finds starts with this bandwidth over its standard deviation: a skewed input has most of
/// its rows in a small part of its range.
const SCREENED_BANDWIDTH: f64 = 0.4;
const MIN_INPUT_SD: f64 = 0.05;
/// The other inputs start with this bandwidth over the number of inputs.
const UNSCREENED_BANDWIDTH: f64 = 0.3;
/// σ starts at this share of the response's standard deviation.
const NOISE_SHARE: f64 = 0.5;
const MIN_NOISE_SD: f64 = 1e-3;
/// Directions are sought among this many inputs at most, those with the largest bandwidths.
const MAX_INPUTS: usize = 64;

pub struct Pilot {
    fit: Factored,
    pub model: Model,
    pub state: State,
    pub bandwidths: Vec<f64>,
    pub noise_sd: f64,
    /// The active subspace: unit vectors over the inputs, each with the mean square of the fit's slope along it. Steepest first.
    pub directions: Vec<(f64, Vec<f64>)>,
}

impl Pilot {
    /// The fitted function, without its clip.
    pub fn values(&self, points: &Points) -> Vec<f64> {
        self.fit.last().kernel.gram(points).times(&self.fit.network.last().nodes[0].weights)
    }

    /// The number of inputs that the fit clearly depends on.
    pub fn active(&self) -> usize {
        self.bandwidths.iter().filter(|&&bandwidth| bandwidth > ACTIVE_BANDWIDTH).count()
    }

    /// How much each input should count in spreading the knots. None is ignored, as the pilot may have missed it.
    pub fn knot_weights(&self) -> Vec<f64> {
        let floor = 0.1 / (self.bandwidths.len() as f64).sqrt();
        self.bandwidths.iter().map(|bandwidth| bandwidth.clamp(floor, 1.0)).collect()
    }

    /// Fits the pilot under `model`'s priors.
    pub fn fit(
        model: &Model,
        data: &Arc<Rows>,
        Context { spec, card, .. }: Context,
        in_time: impl Fn() -> bool,
    ) -> Result<Self> {
        let (d, tuning, seed) = (data.x.dim(), &spec.tuning, spec.model_seed);
        let start = |(j, found): (usize, bool)| match found {
            true => SCREENED_BANDWIDTH / variance(&data.x.column(j)).sqrt().max(MIN_INPUT_SD),
            false => UNSCREENED_BANDWIDTH / d as f64,
        };
        let bandwidths: Vec<f64> = match model.prior {
            Prior::Oracle => model.oracle.clone(),
            _ => screen(data).into_iter().enumerate().map(start).collect(),
        };
        let knots = knots::farthest_points(&data.x, &bandwidths, tuning.search.pilot_knots);
        let mut state =
            State::zeros(Shape { inputs: d, widths: Vec::new(), hidden_knots: 0, last_knots: knots.len() / d });
        let mut model = Model { knots, ..model.with_inflated_tau(d) };
        let last = state.shape.last();
        model.likelihood.start(&mut state, (NOISE_SHARE * variance(&data.y).sqrt()).max(MIN_NOISE_SD));
        state.values[last.bandwidths.clone()].iter_mut().zip(&bandwidths).for_each(|(t, a)| *t = a.ln());
        let mut data = data.clone();
        let mut device = load(card, &data);
        let window = Window { iterations: tuning.search.pilot_iterations, inflated_tau: true, restart: false };
        let phases = window.phases(&tuning.schedule, data.y.len());
        let starts = vec![(state, stream(seed, Purpose::Pilot, 0))];
        let mut warmup =
            Warmup::new(Target { tuning, ..Target::of(&model, &*device, &data) }, &data, starts, &phases, None)?;
        let mut lengths = stream(seed, Purpose::Pilot, 1);
        for phase in phases.into_iter().take_while(|_| in_time()) {
            let states = warmup.states();
            if let Some(rows) = phase.update.and_then(|_| Expansion::revised(&mut model, &[&states[0]], &data)) {
                data = Arc::new(rows);
                device = load(card, &data);
                warmup.replace_data(Target { tuning, ..Target::of(&model, &*device, &data) }, &data, &states)?;
            }
            warmup.step(Target { tuning, ..Target::of(&model, &*device, &data) }, phase, None, &mut lengths)?;
        }
        let state = warmup.states().remove(0);
        let fit = Factored::at_knots(&model, &state).ok_or_else(no_start)?;
        let bandwidths = state.bandwidths(&last);
        let noise_sd = model.noise_sd(&state);
        let pilot = Self { fit, model, state, bandwidths, noise_sd, directions: Vec::new() };
        Ok(Self { directions: directions(&pilot, &data.x).unwrap_or_default(), ..pilot })
    }
}

/// The pilot of a search, on its first rows.
pub fn pilot(context @ Context { spec, space, clock, .. }: Context, data: &Rows) -> Result<Pilot> {
    let tuning = &spec.tuning;
    let first = Arc::new(data.prefix(first_rows(&tuning.search, &data.y), 1.0));
    let in_time = || !clock.past(Deadline::Shallow) && !clock.stopped();
    // Without noise, a chain that starts far from the posterior could hardly move.
    let noisy =
        Model { likelihood: Likelihood::Gaussian { known_sd: None }, jitter: Jitter::USUAL, ..space.model.clone() };
    Pilot::fit(if space.model.interpolates() { &noisy } else { &space.model }, &first, context, in_time)
}

/// The active subspace: the eigenvectors of the mean of ∇f ∇fᵀ over the points.
fn directions(pilot: &Pilot, points: &Points) -> Option<Vec<(f64, Vec<f64>)>> {
    let fit = |points: &Points| pilot.values(points);
    let mut inputs: Vec<usize> = (0..points.dim()).collect();
    inputs.sort_by(|&a, &b| pilot.bandwidths[b].total_cmp(&pilot.bandwidths[a]));
    inputs.truncate(MAX_INPUTS);
    let values = fit(points);
    let mut shifted = points.clone();
    let mut slopes = DMatrix::zeros(points.count(), inputs.len());
    for (column, &j) in inputs.iter().enumerate() {
        shifted.set_column(j, points.column(j).iter().map(|x| x + DIFFERENCE_STEP));
        fit(&shifted)
            .iter()
            .enumerate()
            .for_each(|(i, nudged)| slopes[(i, column)] = (nudged - values[i]) / DIFFERENCE_STEP);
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
