//! A response without noise: whether a table has one, and where the chains that interpolate it start.
//!
//! `--noise auto` looks for a lack of noise only with enough rows for each active input, few inputs, no time, a
//! response that has no far value and is not all whole numbers, and no flag that sets the knots or the noise.
//! Coordinate ascent on the exact marginal likelihood picks τ among 1/√n, 1/(d√n) and 1/(d²√n). A hidden layer stays if
//! Laplace's approximation to the evidence gains. It gets a larger nugget, since a smaller one rings at a jump. The
//! jitter is so small that such a fit runs on the CPU.

use rayon::prelude::*;

use super::architecture::Search;
use super::candidate::Candidate;
use super::context::Context;
use super::marginal::{GRID_ROWS, Marginal, Mode};
use super::response::Response;
use crate::data::{RESPONSE_REACH, Responses, Rows};

use crate::error::Result;
use crate::model::{BandwidthPrior, Model, Observation};
use crate::options::{self, Scale, Spec, Tau};

use crate::sampler::warmup::schedule::Window;

/// A mode that is so much lower than the other gets no second start.
const HOPELESS_NATS: f64 = 10.0;

/// The bounds on a factor of responses that have this `reach`.
fn factors(spec: &Spec, reach: f64) -> [f64; 2] {
    let is_open = spec.scale == Scale::Auto && spec.reach.is_none();
    if is_open { [spec.tuning.search.min_reach / reach, spec.tuning.interpolation.max_reach / reach] } else { [1.0; 2] }
}

/// The shallow model of the first `rows` without noise, with a constant mean within the responses' range.
fn shallow<'a>(spec: &Spec, data: &'a Rows, rows: usize) -> Marginal<'a> {
    let reach = spec.reach.unwrap_or(RESPONSE_REACH);
    Marginal {
        x: &data.x,
        y: &data.y[..rows],
        prior: BandwidthPrior::Horseshoe(1.0 / (data.x.dim() as f64 * (rows as f64).sqrt())),
        factors: factors(spec, reach),
        centres: [-reach, reach],
        nugget: spec.tuning.interpolation.nuggets[0] * reach / 2.0,
        is_noisy: false,
    }
}

/// For a model that interpolates: the `response` centred on the shallow model's constant mean. A positive
/// response may go over to its logarithm.
pub fn centred(context: Context, data: &Rows, responses: &Responses, response: Response) -> Response {
    let Context { spec, .. } = context;
    let tuning = &spec.tuning;
    if spec.scale != Scale::Auto || spec.plain {
        return response;
    }
    let fit = |mut response: Response| {
        let (rows, _) = response.rows(data.x.clone(), responses);
        let marginal = shallow(spec, &rows, rows.y.len());
        let mode = marginal.climb(&marginal.dense());
        let jacobian: f64 = responses.y.iter().map(|&y| response.map.slope(y).ln()).sum();
        response.map.centre += response.map.unit * mode.centre;
        (response, mode.log_density + jacobian)
    };
    let may_log = spec.transform == options::Transform::Auto
        && responses.linear.is_none()
        && responses.y.iter().all(|&y| y > 0.0);
    let log = may_log.then(|| response.under(Observation::Lognormal, responses, spec));
    match rayon::join(|| fit(response), || log.map(fit)) {
        ((_, own), Some((log, better))) if better > own + tuning.interpolation.nats => log,
        ((response, _), _) => response,
    }
}

/// Whether the shallow model is clearly more probable without noise than with it. The two are compared at their modes, and
/// without tempering, which keeps σ away from 0.
pub fn shows_no_noise(spec: &Spec, data: &Rows) -> bool {
    let holds = |rows: usize| {
        let exact = shallow(spec, data, rows);
        let noisy = Marginal { is_noisy: true, ..exact };
        let (without, with) = rayon::join(|| exact.climb(&exact.dense()), || noisy.climb(&noisy.dense()));
        if without.log_density < with.log_density - HOPELESS_NATS {
            return false;
        }
        // Each also starts from the other's inputs.
        let again = |of: Marginal, own: &Mode, other: &Mode| {
            std::cmp::max_by(own.clone(), of.climb(&other.logs[..data.x.dim()]), |a, b| {
                a.log_density.total_cmp(&b.log_density)
            })
        };
        let (without, with) = rayon::join(|| again(exact, &without, &with), || again(noisy, &with, &without));
        let rules = spec.tuning.interpolation;
        without.log_density > with.log_density + rules.nats && rows >= rules.rows_per_input * (without.active() + 1)
    };
    let rows = data.y.len();
    holds(rows.min(GRID_ROWS)) && (rows <= GRID_ROWS || holds(rows))
}

impl Search<'_> {
    /// Lowers a deep candidate's σ to the nugget in even steps of its logarithm, so that its hidden layer takes up the misfit. The
    /// layer finds its structure before that, with σ sampled.
    pub(super) fn anneal(&mut self, candidate: &mut Candidate) -> Result<()> {
        let rules = self.context.spec.tuning.interpolation;
        let nugget = rules.nuggets[1] * candidate.reach;
        let ratio = (candidate.noise_sd() / nugget).max(1.0);
        for step in (1..rules.annealing_windows).rev() {
            candidate.set_noise(nugget * ratio.powf(step as f64 / rules.annealing_windows as f64), true);
            self.window(
                candidate,
                Window { iterations: self.context.spec.search_window(), inflated_tau: false, restart: false },
            )?;
        }
        candidate.set_noise(nugget, true);
        self.epoch(candidate, false)
    }

    /// Makes a shallow candidate's σ the nugget, and takes each chain to a mode of its bandwidths. That also chooses τ and the reach.
    pub(super) fn climb(&self, candidate: &mut Candidate) -> Result<()> {
        let Context { spec, .. } = self.context;
        let tuning = &spec.tuning;
        let nugget = tuning.interpolation.nuggets[0] * candidate.reach;
        candidate.set_noise(nugget, true);
        let Rows { x, y, .. } = candidate.data();
        let tau = |power: f64| (x.dim() as f64).powf(-power) / (y.len() as f64).sqrt();
        let mut taus = if spec.tau == Tau::Auto {
            tuning.interpolation.tau_powers.map(tau).to_vec()
        } else {
            vec![candidate.model.tau[0]]
        };
        taus.dedup();
        let under = |&tau: &f64| {
            let prior = Model { tau: [tau; 2], ..candidate.model.clone() }.bandwidth_prior(0)?;
            let marginal = Marginal {
                x,
                y,
                prior,
                factors: factors(spec, candidate.reach),
                centres: [0.0; 2],
                nugget,
                is_noisy: false,
            };
            let own = candidate.states.iter().map(|state| state.values[state.shape.last().bandwidths].to_vec());
            let starts: Vec<Vec<f64>> = own.chain([marginal.dense()]).collect();
            let modes: Vec<Mode> = starts.par_iter().map(|start| marginal.climb(start)).collect();
            Some((tau, modes.iter().max_by(|a, b| a.log_density.total_cmp(&b.log_density))?.clone(), modes))
        };
        let all: Vec<_> = taus.par_iter().filter_map(under).collect();
        let Some((tau, best, modes)) = all.into_iter().max_by(|a, b| a.1.log_density.total_cmp(&b.1.log_density))
        else {
            return Ok(());
        };
        let d = x.dim();
        for (state, mode) in candidate.states.iter_mut().zip(&modes) {
            // A mode that is lower by a few nats may still be the heavier.
            let mode = if mode.log_density < best.log_density - self.tuning.depth_nats { &best } else { mode };
            state.values[state.shape.last().bandwidths].copy_from_slice(&mode.logs[..d]);
        }
        candidate.model.tau[0] = tau;
        candidate.rescale(if best.factor == 1.0 {
            candidate.reach
        } else {
            (100.0 * best.factor * candidate.reach).round() / 100.0
        })
    }
}
