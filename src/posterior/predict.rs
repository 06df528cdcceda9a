//! Predictions at new rows.

use rayon::prelude::*;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::held_out::credible_share;
use super::{thinned, unusable_draw};
use crate::data::{Points, TILE};
use crate::error::{Result, refuse};
use crate::linalg::{mean, quantile, variance};
use crate::model::{clip, normal};
use crate::random::{Purpose, stream};
use crate::store::Run;
use crate::target::Factored;

/// A prediction uses at least this many draws where the run has them, and more while they are cheap: up to
/// `WORK` multiplications a row.
const FEWEST_DRAWS: usize = 1000;
const WORK: usize = 20_000_000;
/// Values of f held at once, over draws and rows.
const HELD: usize = 4 << 20;

/// The posterior at one row, in the user's units.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The mean of f, which is also that of a new observation.
    pub mean: f64,
    /// The standard deviation of f.
    pub sd: f64,
    /// The lower end of the central credible interval for f.
    pub lower: f64,
    /// Its upper end.
    pub upper: f64,
    /// The standard deviation of a new observation.
    pub y_sd: f64,
    /// The lower end of the central interval for a new observation.
    pub y_lower: f64,
    /// Its upper end.
    pub y_upper: f64,
    /// The first input that lies beyond its training range by more than a fifth of that range's length, if any does.
    /// The prediction then rests more on the prior than on the data.
    pub far_input: Option<usize>,
}

/// Predicts from a run. A row's result does not depend on the rows that come with it.
#[derive(Debug)]
pub struct Predictor<'a> {
    run: &'a Run,
    level: f64,
    /// Indices of the run's draws.
    draws: Vec<usize>,
    noise_sds: Vec<f64>,
    /// Of the left-over variance near the data.
    share: f64,
}

impl<'a> Predictor<'a> {
    /// A predictor whose intervals hold the probability `level`.
    pub fn new(run: &'a Run, level: f64) -> Result<Self> {
        if !(level > 0.0 && level < 1.0) {
            refuse!("--level must lie between 0 and 1, such as 0.95, not {level}");
        }
        let cost = |shape: &crate::model::Shape| -> usize {
            shape.slots().map(|slot| slot.whitened.len() * (slot.whitened.len() + slot.bandwidths.len())).sum()
        };
        let dearest = run.states.iter().map(|state| cost(&state.shape)).max().unwrap_or(1);
        let draws = thinned(run.states.len(), run.record.chains, FEWEST_DRAWS.max(WORK / dearest));
        let noise_sds = draws.iter().map(|&draw| run.states[draw].noise_sd()).collect();
        let share = run.record.validation.as_ref().map_or(1.0, |seen| credible_share(seen.rmse, seen.left_over_sd));
        Ok(Self { run, level, draws, noise_sds, share })
    }

    /// The number of rows that one call handles most efficiently.
    pub fn block_rows(&self) -> usize {
        (HELD / self.draws.len().max(self.run.record.scaling.inputs.len())).min(4096).next_multiple_of(TILE).max(TILE)
    }

    /// Predicts at `x`, which lists the inputs row after row in the order of [`Run::inputs`]. A category's value is
    /// an index into its [levels](Run::levels), and true and false are 1 and 0.
    pub fn predict(&self, x: &[f64]) -> Result<Vec<Prediction>> {
        let scaling = &self.run.record.scaling;
        let d = scaling.variables.len();
        if !x.len().is_multiple_of(d) {
            refuse!("{} values do not make rows of {d} inputs", x.len());
        }
        if let Some(at) = (0..x.len()).find(|&at| !scaling.variables[at % d].admits(x[at])) {
            let wanted = if x[at].is_finite() { "the index of a level" } else { "a finite number" };
            refuse!("row {}, column {:?}: {} is not {wanted}", at / d + 1, scaling.variables[at % d].name, x[at]);
        }
        let mut predictions = Vec::with_capacity(x.len() / d);
        for block in x.chunks(self.block_rows() * d) {
            let points = scaling.points(block);
            let values: Vec<_> = self.draws.par_iter().map(|&draw| self.draw(draw, &points)).collect::<Result<_>>()?;
            let describe =
                |(row, far): (usize, _)| self.describe(far, values.iter().map(|draw: &Vec<f64>| draw[row]).collect());
            predictions.par_extend(scaling.far_inputs(block).into_par_iter().enumerate().map(describe));
        }
        Ok(predictions)
    }

    /// One draw of f at each point. Each node adds what its knots leave open, of variance 1 − ‖L⁻¹k(Z, x)‖².
    /// That noise is seeded by the draw and the node, never by the row.
    fn draw(&self, draw: usize, points: &Points) -> Result<Vec<f64>> {
        let factored = Factored::at_knots(&self.run.record.model, &self.run.states[draw]).ok_or_else(unusable_draw)?;
        let mut rng = stream(self.run.record.seed, Purpose::LeftOver, draw);
        let mut outputs = None;
        for (nodes, layer) in factored.nodes.iter().zip(&factored.network.layers) {
            let inputs = outputs.as_ref().unwrap_or(points);
            let mut next = Points::zeros(inputs.count(), nodes.len());
            for (index, (node, parameters)) in nodes.iter().zip(&layer.nodes).enumerate() {
                let (gram, noise) = (node.kernel.gram(inputs), normal(&mut rng));
                let explained = gram.whitened(node.factor.inverse().as_ref()).squared_lengths();
                let values = gram.times(&parameters.weights).into_iter().zip(explained);
                next.set_column(index, values.map(|(mean, known)| clip(mean + noise * self.left_over(known).sqrt())));
            }
            outputs = Some(next);
        }
        Ok(outputs.as_ref().unwrap_or(points).column(0))
    }

    /// Far from the knots, where nothing is `known`, the data put no limit on it.
    fn left_over(&self, known: f64) -> f64 {
        let open = (1.0 - known).max(0.0);
        open * (self.share + (1.0 - self.share) * open)
    }

    fn describe(&self, far_input: Option<usize>, mut values: Vec<f64>) -> Prediction {
        let response = &self.run.record.scaling.response;
        let (mean, spread) = (mean(&values), variance(&values));
        let noise = self.noise_sds.iter().map(|sd| sd * sd).sum::<f64>() / values.len() as f64;
        let (y_sd, tail) = ((spread + noise).sqrt(), (1.0 - self.level) / 2.0);
        let guess = Normal::standard().inverse_cdf(tail) * y_sd;
        let y_lower = lower_quantile(&values, 1.0, &self.noise_sds, tail, mean + guess, y_sd);
        let y_upper = -lower_quantile(&values, -1.0, &self.noise_sds, tail, -mean + guess, y_sd);
        Prediction {
            mean: response.to_user(mean),
            sd: response.unit * spread.sqrt(),
            lower: response.to_user(quantile(&mut values, tail)),
            upper: response.to_user(quantile(&mut values, 1.0 - tail)),
            y_sd: response.unit * y_sd,
            y_lower: response.to_user(y_lower),
            y_upper: response.to_user(y_upper),
            far_input,
        }
    }
}

/// A quantile of the even mixture of N(sign · meanᵢ, sdᵢ²), whose own standard deviation is `spread`.
/// Newton's method from `guess`, with bisection wherever that would leave the bracket.
fn lower_quantile(means: &[f64], sign: f64, sds: &[f64], probability: f64, guess: f64, spread: f64) -> f64 {
    let (normal, mut at) = (Normal::standard(), guess);
    // The mixture's quantile lies among those of its parts.
    let score = normal.inverse_cdf(probability);
    let parts = means.iter().zip(sds).map(|(mean, sd)| sign * mean + score * sd);
    let (mut low, mut high) = parts.fold((at, at), |(low, high), part| (low.min(part), high.max(part)));
    for _ in 0..100 {
        let (mut excess, mut slope) = (-probability * means.len() as f64, 0.0);
        for (mean, sd) in means.iter().zip(sds) {
            excess += normal.cdf((at - sign * mean) / sd);
            slope += normal.pdf((at - sign * mean) / sd) / sd;
        }
        *(if excess < 0.0 { &mut low } else { &mut high }) = at;
        let newton = at - excess / slope;
        let next = if (low..=high).contains(&newton) { newton } else { (low + high) / 2.0 };
        if (next - at).abs() < 1e-4 * spread {
            return next;
        }
        at = next;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mixture_quantiles_hold_their_probability_also_across_a_gap() {
        let (means, sds) = ([-3.0, -2.9, 0.0, 4.0, 4.5], [0.01, 0.1, 0.05, 2.0, 0.01]);
        for (probability, sign) in [(0.025, 1.0), (0.025, -1.0), (0.3, 1.0), (0.45, 1.0), (1e-6, -1.0)] {
            let at = lower_quantile(&means, sign, &sds, probability, 2.0, 0.01);
            let below: Vec<f64> = (0..5).map(|i| Normal::new(sign * means[i], sds[i]).unwrap().cdf(at)).collect();
            assert!((mean(&below) / probability - 1.0).abs() < 1e-3, "{probability}: {at}");
        }
    }
}
