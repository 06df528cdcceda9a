//! PSIS-LOO: predicts training rows as if each had been left out, without fitting again.
//!
//! Given all but the last node's v, leaving a row out has a closed form. The rest of a draw is reweighted by
//! Pareto-smoothed importance sampling. With s² = σ²/α, leverage h = φᵀP⁻¹φ/s² and residual r = y − φᵀμ, f at the
//! left-out row is N(y − r/(1 − h), s²h/(1 − h)), and the draw's weight is σ^(α−1) / N(r/(1 − h); 0, s²/(1 − h)).
//!
//! That ignores the last clip. Where it binds, whole draws are reweighted instead: h is 0, and r is from their own f.
//!
//! Under another likelihood the same is done with the pseudo-observations. That gives a Gaussian for f at the left-out row, over which the
//! likelihood is then integrated.

mod linearised;
mod observed;
mod psis;
mod validation;

use std::ops::{Range, RangeInclusive};

use rayon::prelude::*;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::{at_knots, unusable_draw};
use crate::data::Rows;
use crate::density::{Evaluated, Factored, Job, Scheme, Sensitivity, Target};
use crate::error::Result;
use crate::linalg::times;
use crate::local::Forecast;
use crate::model::{Model, State, clip};
use crate::stats::mean;
pub use linearised::{calibrate, log_evidence};
pub use observed::LinearPredictor;
use psis::{reliable_shape, smoothed};
pub use validation::{CheckedRow, auc};

/// The probabilities within a 95% interval.
pub const CENTRAL: RangeInclusive<f64> = 0.025..=0.975;
/// Draws that share a pass over the rows.
const BATCH: usize = 4;
/// With this many rows for each of the last node's knots, a row hardly moves v. Importance weights alone then leave it out,
/// which saves a pass over the rows for each draw.
const ROWS_PER_KNOT: usize = 500;
/// The last clip binds if it holds f in more than this share of the draws at some row.
const CLIPPED: f64 = 0.5;

/// One row under the posterior of the others, on the model's scale; but a response under a link is as it is.
#[derive(Clone, Copy, Debug)]
pub struct LooPrediction {
    pub observed: f64,
    /// The response less its predicted mean.
    pub error: f64,
    /// The standard deviation of a new observation.
    pub sd: f64,
    /// The probability integral transform: the probability of a smaller response, and a random part of that of an equal one.
    pub pit: f64,
    /// The error in standard deviations; unless the likelihood is Gaussian, the normal quantile of `pit` (Dunn and Smyth, 1996).
    pub score: f64,
    /// Whether the response lies within its 95% interval.
    pub covered: bool,
    /// The law of η, unless the likelihood is Gaussian.
    pub predictor: Option<LinearPredictor>,
    pub log_density: f64,
    /// The variance of f as the knots carry it.
    pub f_variance: f64,
    /// The Nyström variance of f.
    pub nystrom: f64,
    /// The part of that which is the jitter's.
    pub jitter: f64,
    /// Whether the Pareto shape of the weights is small enough.
    pub reliable: bool,
}

impl LooPrediction {
    /// The same row with the local component.
    pub fn with_local(self, forecast: &Forecast) -> Self {
        let Forecast { error, variance, spread, .. } = *forecast;
        let sd = variance.sqrt();
        let pit = spread.cdf(error / sd);
        Self {
            error,
            sd,
            pit,
            score: error / sd,
            covered: CENTRAL.contains(&pit),
            log_density: -spread.loss(error, variance).value,
            ..self
        }
    }
}

/// One row under one draw.
struct Term {
    log_weight: f64,
    error: f64,
    variance: f64,
    f_variance: f64,
    nystrom: f64,
    jitter: f64,
}

/// The share of the Nyström variance that the data allow. What the knots really miss is part of the left-out rows'
/// errors, so it is no larger than those.
pub fn nystrom_share(rmse: f64, left_over_sd: f64) -> f64 {
    if left_over_sd > rmse { (rmse / left_over_sd).powi(2) } else { 1.0 }
}

/// The share of the jitter's part of the Nyström variance that counts for nothing. What the jitter blurs is as smooth as what
/// the knots carry, so many rows pin it down as well: it counts for no more than f's own variance.
fn discounted_share(rows: &[LooPrediction]) -> f64 {
    let sum = |of: fn(&LooPrediction) -> f64| rows.iter().map(of).sum::<f64>();
    (sum(|row| row.jitter - row.f_variance) / sum(|row| row.jitter)).max(0.0)
}

/// Predicts some `rows` of the target's, which `data` holds. With `capped`, their intervals have only the allowed share of the
/// Nyström variance, as predictions do. Without, a model pays in full for too few knots.
pub fn leave_one_out(
    target: Target,
    data: &Rows,
    rows: Range<usize>,
    states: &[&State],
    capped: bool,
) -> Result<Vec<LooPrediction>> {
    let target = Target { precise: true, ..target };
    if target.model.interpolates() {
        return Ok(linearised::leave_one_out(target, data, states)?[rows].to_vec());
    }
    let rows = &data.select(&rows.collect::<Vec<_>>());
    let fit = |state: &&State| Some(Factored::at_knots(target.model, state)?.compose(0, &rows.x));
    let fits: Vec<_> = states.par_iter().map(fit).collect::<Option<_>>().ok_or_else(unusable_draw)?;
    let clipped = |row: usize| fits.iter().filter(|f| f[row].abs() == 1.0).count() as f64 > CLIPPED * fits.len() as f64;
    let under = |scheme: Scheme| -> Result<Vec<Vec<Term>>> {
        let mut draws = Vec::new();
        let size = target.model.batch(BATCH);
        for (states, fits) in states.chunks(size).zip(fits.chunks(size)) {
            let jobs: Vec<_> = states.iter().map(|state| Job::new(state, None)).collect();
            let batch = (states, fits, target.evaluate(scheme, &jobs)?).into_par_iter();
            draws.par_extend(batch.filter_map(|(state, f, at)| Some(terms(target.model, state, at?, rows, f))));
        }
        Ok(draws)
    };
    let is_large = target.rows >= ROWS_PER_KNOT * states[0].shape.last_knots;
    let mut draws = if is_large || (0..rows.y.len()).any(clipped) { Vec::new() } else { under(Scheme::Collapsed)? };
    // Rounding can leave a draw without a conditional.
    if 2 * draws.len() < states.len() {
        draws = under(Scheme::Joint)?;
    }
    Ok(observed::integrated(target.model, states, rows, pool_rows(draws, &rows.y, capped)))
}

/// Predicts `rows` that the fit of these `states` has not seen.
pub fn held_out(model: &Model, rows: &Rows, states: &[&State], capped: bool) -> Result<Vec<LooPrediction>> {
    let draw = |state: &&State| {
        let factored = at_knots(model, state)?;
        let f = factored.compose(0, &rows.x);
        let terms = terms(model, state, Evaluated { factored, conditional: None }, rows, &f);
        Ok(terms.into_iter().map(|term| Term { log_weight: 0.0, ..term }).collect())
    };
    let pooled = pool_rows(states.par_iter().map(draw).collect::<Result<_>>()?, &rows.y, capped);
    Ok(observed::integrated(
        model,
        states,
        rows,
        pooled.into_iter().map(|row| LooPrediction { reliable: true, ..row }).collect(),
    ))
}

/// From the terms by draw and row.
fn pool_rows(mut draws: Vec<Vec<Term>>, y: &[f64], capped: bool) -> Vec<LooPrediction> {
    let pooled = |draws: &[Vec<Term>]| -> Vec<LooPrediction> {
        let rows = (0..draws.first().map_or(0, Vec::len)).into_par_iter();
        rows.map(|row| pool(y[row], &draws.iter().map(|draw| &draw[row]).collect::<Vec<_>>())).collect()
    };
    let rows = pooled(&draws);
    let discounted = discounted_share(&rows);
    let open = mean(&rows.iter().map(|row| row.nystrom - discounted * row.jitter).collect::<Vec<_>>());
    let share = nystrom_share(mean(&rows.iter().map(|row| row.error.powi(2)).collect::<Vec<_>>()).sqrt(), open.sqrt());
    if !capped || (share == 1.0 && discounted == 0.0) {
        return rows;
    }
    for term in draws.iter_mut().flatten() {
        term.variance -= (1.0 - share) * term.nystrom + share * discounted * term.jitter;
    }
    pooled(&draws)
}

fn terms(model: &Model, state: &State, evaluated: Evaluated, rows: &Rows, f: &[f64]) -> Vec<Term> {
    let Rows { x: points, y, .. } = rows;
    let factored = evaluated.factored;
    let noise_sd = model.noise_sd(state);

    let sensitivity = Sensitivity::new(&factored, points);
    let mut means = f.to_vec();
    let mut spreads = vec![0.0; y.len()];
    if let Some(conditional) = evaluated.conditional {
        let mut features = sensitivity.last_features(&factored).matrix(points.count()).transpose().to_owned();
        means = times(features.transpose(), &conditional.mean);
        conditional.precision.solve_lower_in_place(features.as_mut());
        spreads = features.col_iter().map(|column| column.squared_norm_l2()).collect();
    }
    let term = |(row, [nystrom, jitter]): (usize, [f64; 2])| {
        let tempered = model.tempered_variance(state) / rows.weight(row);
        let kept = (1.0 - spreads[row] / tempered).max(1e-12);
        let error = (y[row] - means[row]) / kept;
        let total = tempered / kept;
        Term {
            log_weight: (model.alpha - 1.0) * noise_sd.ln() + 0.5 * (total.ln() + error * error / total),
            error: y[row] - clip(y[row] - error),
            variance: total - tempered + noise_sd * noise_sd / rows.weight(row) + nystrom,
            f_variance: total - tempered,
            nystrom,
            jitter,
        }
    };
    sensitivity
        .nystrom_parts(&factored, |bandwidths| model.jitter.at(bandwidths))
        .into_iter()
        .enumerate()
        .map(term)
        .collect()
}

fn pool(observed: f64, terms: &[&Term]) -> LooPrediction {
    let (weights, shape) = smoothed(&terms.iter().map(|term| term.log_weight).collect::<Vec<_>>());
    let average =
        |value: &dyn Fn(&Term) -> f64| terms.iter().zip(&weights).map(|(term, w)| w * value(term)).sum::<f64>();
    let normal = Normal::standard();
    let error = average(&|term| term.error);
    let density = average(&|term| normal.pdf(term.error / term.variance.sqrt()) / term.variance.sqrt());
    let sd = average(&|term| term.variance + (term.error - error).powi(2)).sqrt();
    let pit = average(&|term| normal.cdf(term.error / term.variance.sqrt()));
    LooPrediction {
        observed,
        error,
        sd,
        pit,
        score: error / sd,
        covered: CENTRAL.contains(&pit),
        predictor: None,
        log_density: density.max(f64::MIN_POSITIVE).ln(),
        f_variance: average(&|term| term.f_variance + (term.error - error).powi(2)),
        nystrom: mean(&terms.iter().map(|term| term.nystrom).collect::<Vec<_>>()),
        jitter: mean(&terms.iter().map(|term| term.jitter).collect::<Vec<_>>()),
        reliable: shape <= reliable_shape(terms.len()),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::compute::Routed;
    use crate::data::Points;
    use crate::linalg::dot;
    use crate::model::NOISE;
    use crate::testing::{problem, shape};

    #[test]
    fn rows_on_the_clip_are_predicted_by_the_clipped_function() {
        let (data, model, mut state) = problem(200, &shape(1, &[], 0, 6), 3);
        state.values[state.shape.last().whitened].iter_mut().for_each(|value| *value *= 30.0);
        let data = Arc::new(Rows::new(data.x.clone(), crate::testing::plain::long_function(&model, &state, &data.x)));
        let rows =
            leave_one_out(Target::new(&model, &Routed::cpu(&data), 200), &data, 100..200, &[&state], false).unwrap();
        assert!(data.y.iter().any(|y| y.abs() == 1.0) && rows.iter().all(|row| row.error.abs() < 1e-6), "{rows:?}");
    }

    /// The gradients of this fit take float32.
    #[test]
    fn it_takes_none_of_the_shortcuts_of_a_proposal() {
        let (data, model, state) = crate::testing::fitted(1000, 20, 3e-5);
        let rows = |device: &dyn crate::compute::Device| {
            leave_one_out(Target::new(&model, device, 1000), &data, 0..200, &[&state], false).unwrap()
        };
        let plain = crate::testing::Watched::new(crate::compute::cpu::Cpu::<f64>::new(data.clone()), |network| {
            network.shortcuts = Default::default();
        });
        for (got, expected) in rows(&Routed::cpu(&data)).iter().zip(rows(&plain)) {
            assert!((got.error - expected.error).abs() < 1e-9 * expected.sd, "{got:?} against {expected:?}");
        }
    }

    /// With σ on a grid and all else fixed, both posteriors are sums that can be done in full.
    #[test]
    fn it_matches_a_fit_without_the_row() {
        const ROWS: usize = 12;
        let (data, model, state) = problem(ROWS, &shape(1, &[], 0, 6), 3);
        let at = |step: i32| {
            let mut state = state.clone();
            state.values[state.shape.last().whitened].fill(0.0);
            state.values[NOISE] = -3.0 + 0.02 * f64::from(step);
            state
        };
        let grid: Vec<State> = (0..170).map(at).collect();
        // Each point's probability, and the mean and variance of a new observation at the first row.
        let posterior = |skipped: usize| {
            let x = Points::from_rows(&data.x.rows(ROWS)[skipped..], 1);
            let rows = Arc::new(Rows::new(x, data.y[skipped..].to_vec()));
            let (device, jobs) = (Routed::cpu(&rows), grid.iter().map(|at| Job::new(at, None)).collect::<Vec<_>>());
            let evaluated = Target::new(&model, &device, rows.y.len()).evaluate(Scheme::Collapsed, &jobs).unwrap();
            let point = |(state, evaluated): (&State, Option<Evaluated>)| {
                let Evaluated { factored, conditional } = evaluated.unwrap();
                let (conditional, first) = (conditional.unwrap(), factored.last().features().rows(1));
                let flat = Target::new(&model, &device, rows.y.len()).log_likelihood(state, dot(&rows.y, &rows.y));
                let spread = conditional.precision.solve_lower(&first);
                let variance = dot(&spread, &spread) + model.noise_sd(state).powi(2);
                ((flat + conditional.log_evidence()).exp(), dot(&first, &conditional.mean), variance)
            };
            let points: Vec<_> = grid.iter().zip(evaluated).map(point).collect();
            let total: f64 = points.iter().map(|point| point.0).sum();
            points.into_iter().map(|(odds, mean, variance)| (odds / total, mean, variance)).collect::<Vec<_>>()
        };
        let (mut draws, mut sum) = (Vec::new(), 0.0);
        for (state, (probability, ..)) in grid.iter().zip(posterior(0)) {
            sum += probability;
            draws.resize((4000.0 * sum).round() as usize, state);
        }
        let got = leave_one_out(Target::new(&model, &Routed::cpu(&data), ROWS), &data, 0..1, &draws, false).unwrap()[0];

        let (without, y) = (posterior(1), data.y[0]);
        let expected = |value: &dyn Fn(Normal, f64) -> f64| -> f64 {
            without
                .iter()
                .map(|&(p, mean, variance)| p * value(Normal::new(mean, variance.sqrt()).unwrap(), mean))
                .sum()
        };
        let gaps = [
            got.error - expected(&|_, mean| y - mean),
            got.pit - expected(&|normal, _| normal.cdf(y)),
            got.log_density - expected(&|normal, _| normal.pdf(y)).ln(),
        ];
        assert!(got.reliable && gaps.iter().all(|gap| gap.abs() < 2e-3), "{gaps:?}");
    }
}
