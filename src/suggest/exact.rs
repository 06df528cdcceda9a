//! An exact Gaussian process with a constant mean and log-normal priors, for a few rows.
//!
//! Its bandwidths' prior shrinks with the root of the inputs' number (Hvarfner and others, 2024), and switches no input off. f is
//! integrated out, and the hyperparameters are drawn by elliptical slice sampling (Murray, Adams and MacKay, 2010).

use std::f64::consts::TAU;

use faer::Mat;
use rand::RngExt;
use rayon::prelude::*;

use super::variance::factor;
use crate::data::Points;
use crate::error::Result;
use crate::linalg::{Cholesky, add_scaled, cross_product, dot, product, times};
use crate::model::normal;
use crate::posterior::Gaussian;
use crate::random::{Purpose, Stream, stream};
use crate::stats::{mean, sd};

/// The median and the logarithm's sd: of a bandwidth times the root of the inputs' number, and of f's and the noise's sds over the responses'.
const BANDWIDTH: [f64; 2] = [1.4, 1.0];
const AMPLITUDE: [f64; 2] = [1.0, 1.0];
const NOISE: [f64; 2] = [0.1, 1.5];
/// The chains, the states that each keeps, and its iterations before the first of those and before each one.
const CHAINS: usize = 4;
const KEPT: usize = 4;
const ITERATIONS: [usize; 2] = [100, 25];
/// The most proposals of an iteration, after which the chain stays.
const SHRINKS: usize = 40;
/// What is added to the diagonal of the correlations.
const JITTER: f64 = 1e-8;

pub struct Exact {
    rows: Points,
    states: Vec<State>,
    seed: u64,
}

/// f given one draw of the hyperparameters, in the responses' units.
struct State {
    bandwidths: Vec<f64>,
    centre: f64,
    amplitude: f64,
    noise: f64,
    /// Of the rows' correlations.
    factor: Cholesky,
    /// The posterior of f's whitened values at the rows: the factor of its precision, and its mean times that factor's transpose.
    precision: Cholesky,
    shift: Vec<f64>,
}

/// The rows, their standardised responses, and any known sd of the noise on that scale.
struct Data<'a> {
    rows: &'a Points,
    y: Vec<f64>,
    noise: Option<f64>,
}

/// The squared-exponential kernel, by row of `a` and row of `b`.
fn correlations(a: &Points, b: &Points, bandwidths: &[f64]) -> Mat<f64> {
    let [a, b] = [a, b].map(|own| Mat::from_fn(own.count(), own.dim(), |i, j| own.at(i, j) * bandwidths[j]));
    let [of_a, of_b] = [&a, &b].map(|own| Vec::from_iter(own.row_iter().map(|row| row.squared_norm_l2())));
    let products = product(a.as_ref(), b.transpose());
    Mat::from_fn(a.nrows(), b.nrows(), |i, j| (2.0 * products[(i, j)] - of_a[i] - of_b[j]).min(0.0).exp())
}

impl Data<'_> {
    /// The bandwidths, f's sd and the noise's, from their standard scores under the prior.
    fn parameters(&self, scores: &[f64]) -> (Vec<f64>, f64, f64) {
        let (d, of) = (self.rows.dim(), |[median, spread]: [f64; 2], score: f64| median * (spread * score).exp());
        let bandwidths = scores[..d].iter().map(|&score| of(BANDWIDTH, score) / (d as f64).sqrt()).collect();
        (bandwidths, of(AMPLITUDE, scores[d]), self.noise.unwrap_or(of(NOISE, scores[d + 1])))
    }

    /// The log likelihood up to a constant, with a flat prior on the mean, and that mean's estimate.
    fn evidence(&self, scores: &[f64]) -> Option<[f64; 2]> {
        let (bandwidths, amplitude, noise) = self.parameters(scores);
        let factor =
            Cholesky::new(correlations(self.rows, self.rows, &bandwidths), (noise / amplitude).powi(2) + JITTER)?;
        let [y, ones] = [&self.y, &vec![1.0; self.y.len()]].map(|own| factor.solve_lower(own));
        let centre = dot(&y, &ones) / dot(&ones, &ones);
        let squares = (dot(&y, &y) - centre * dot(&y, &ones)) / amplitude.powi(2);
        let volume =
            factor.half_log_determinant() + (y.len() - 1) as f64 * amplitude.ln() + 0.5 * dot(&ones, &ones).ln();
        Some([-0.5 * squares - volume, centre])
    }

    /// One iteration, from some `scores` that have this `evidence`.
    fn slice(&self, scores: &mut Vec<f64>, evidence: &mut [f64; 2], rng: &mut Stream) {
        let other = Vec::from_iter(scores.iter().map(|_| normal(rng)));
        let (level, mut angle) = (evidence[0] + rng.random::<f64>().ln(), TAU * rng.random::<f64>());
        let mut bracket = [angle - TAU, angle];
        for _ in 0..SHRINKS {
            let new =
                Vec::from_iter(scores.iter().zip(&other).map(|(own, other)| own * angle.cos() + other * angle.sin()));
            if let Some(found) = self.evidence(&new).filter(|found| found[0] > level) {
                (*scores, *evidence) = (new, found);
                return;
            }
            bracket[usize::from(angle > 0.0)] = angle;
            angle = bracket[0] + rng.random::<f64>() * (bracket[1] - bracket[0]);
        }
    }

    /// `offset` and `unit` undo the responses' standardisation.
    fn state(&self, scores: &[f64], centre: f64, [offset, unit]: [f64; 2]) -> Result<State> {
        let (bandwidths, amplitude, noise) = self.parameters(scores);
        let own = factor(correlations(self.rows, self.rows, &bandwidths), JITTER)?;
        let design = own.lower() * faer::Scale(amplitude / noise);
        let precision = factor(cross_product(design.as_ref()), 1.0)?;
        let residuals = Vec::from_iter(self.y.iter().map(|y| (y - centre) / noise));
        let shift = precision.solve_lower(&times(design.transpose(), &residuals));
        let [centre, amplitude, noise] = [offset + unit * centre, unit * amplitude, unit * noise];
        Ok(State { bandwidths, centre, amplitude, noise, factor: own, precision, shift })
    }
}

impl Exact {
    /// `noise` is its sd, if that is known.
    pub fn fit(rows: Points, y: &[f64], noise: Option<f64>, seed: u64) -> Result<Self> {
        let (offset, unit) = (mean(y), Some(sd(y)).filter(|own| own.is_normal()).unwrap_or(1.0));
        let y = y.iter().map(|y| (y - offset) / unit).collect();
        let data = Data { rows: &rows, y, noise: noise.map(|own| (own / unit).max(JITTER.sqrt())) };
        let chain = |chain: usize| {
            let rng = &mut stream(seed, Purpose::Exact, chain);
            let (mut scores, mut evidence) = (vec![0.0; rows.dim() + 2], [f64::NEG_INFINITY, 0.0]);
            (0..ITERATIONS[0]).for_each(|_| data.slice(&mut scores, &mut evidence, rng));
            let keep = |_| {
                (0..ITERATIONS[1]).for_each(|_| data.slice(&mut scores, &mut evidence, rng));
                data.state(&scores, evidence[1], [offset, unit])
            };
            Vec::from_iter((0..KEPT).map(keep))
        };
        let states = (0..CHAINS).into_par_iter().flat_map_iter(chain).collect::<Result<_>>()?;
        Ok(Self { rows, states, seed })
    }

    /// The noise's variance.
    pub fn noise(&self) -> f64 {
        mean(&Vec::from_iter(self.states.iter().map(|state| state.noise))).powi(2)
    }

    /// So many draws of f at the rows, each as the process that is left at the `points`. A draw is the same in every call.
    pub fn gaussians(&self, count: usize, points: &Points) -> Vec<Gaussian> {
        let of_state = |(index, state): (usize, &State)| {
            let mut features = correlations(&self.rows, points, &state.bandwidths);
            state.factor.solve_lower_in_place(features.as_mut());
            let draw = move |draw: usize| {
                let (rng, mut whitened) = (&mut stream(self.seed, Purpose::Exact, CHAINS + draw), state.shift.clone());
                add_scaled(&mut whitened, 1.0, &Vec::from_iter(state.shift.iter().map(|_| normal(rng))));
                let values = times(features.transpose(), &state.precision.solve_upper(&whitened));
                let means = values.iter().map(|value| state.centre + state.amplitude * value).collect();
                Gaussian::new(means, state.amplitude, &state.bandwidths, points, features.transpose().to_owned())
            };
            Vec::from_iter((index..count).step_by(self.states.len()).map(draw))
        };
        self.states.par_iter().take(count).enumerate().flat_map_iter(of_state).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suggest::belief::moments;
    use crate::testing::rng;

    #[test]
    fn it_finds_the_noise_and_covers_the_function_and_doubts_what_lies_far_away() {
        let (rng, f) = (&mut rng(0), |x: f64| 100.0 + 10.0 * (3.0 * x).sin());
        let rows = Points::from_fn(60, 2, |_, _| rng.random_range(-1.0..1.0));
        let y = Vec::from_iter(rows.column(0).into_iter().map(|x| f(x) + normal(rng)));
        let exact = Exact::fit(rows, &y, None, 0).unwrap();
        // Three standard errors of an sd from 60 rows.
        assert!((exact.noise().sqrt() - 1.0).abs() < 0.3, "{}", exact.noise());
        let places = [-0.8, -0.3, 0.0, 0.5, 0.9, 5.0];
        let draws = exact.gaussians(64, &Points::from_fn(6, 2, |i, j| [places[i], 0.0][j]));
        for (point, x) in places.into_iter().enumerate() {
            let [mean, sd] = moments(&draws, point);
            assert!((mean - f(x)).abs() < 3.0 * sd && (sd < 1.0) == (x < 1.0), "{x}: {mean} ± {sd}");
        }
    }
}
