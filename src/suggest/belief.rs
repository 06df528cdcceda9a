//! What a search for an optimum believes of a response, and of where runs fail.
//!
//! On a dozen rows the horseshoe switches inputs off and is then sure of itself. So shallow fits under a flat prior join the run's members.

use super::on_scale_of_f;
use crate::data::Table;
use crate::error::{Error, Result};
use crate::fit::fit;
use crate::options::{Device, Effort, Knots, Likelihood, Noise, Options, Size, Tau, Transform};
use crate::posterior::{Gaussian, Predictor, thinned};
use crate::stats::{distinct, mean, mixture_moments};
use crate::store::{Member, Run};

/// The most rows of an experiment, and its most inputs.
pub const FEW_ROWS: usize = 200;
const MOST_INPUTS: usize = 100;
/// The most knots of a shallow fit, and its chains, warm-up iterations and draws.
const KNOTS: usize = 96;
const LENGTH: [usize; 3] = [2, 40, 24];
/// The reach of each shallow fit: one that expects responses far beyond those seen, and one by the data. Each weighs as much as the run.
const REACHES: [Option<f64>; 2] = [Some(0.2), None];
/// The draws that a criterion averages over. Where f's variance lies between the draws, as it does with noise, it takes more.
const DRAWS: [usize; 2] = [32, 128];
/// The worst response is a penalty if it lies beyond the others by this many times their range: once, or more often.
const PENALTY_GAPS: [f64; 2] = [10.0, 3.0];

/// A posterior of one response.
pub struct Belief {
    pub predictor: Predictor<'static>,
    pub draws: usize,
    /// The noise's variance on the scale of its Gaussians.
    pub noise: f64,
}

impl Belief {
    pub fn of(run: Run) -> Result<Self> {
        let leader @ Member { record, states, .. } = run.leader();
        let draws = DRAWS[usize::from(run.members.iter().any(|(_, own)| !own.record.model.interpolates()))];
        let noise_of = |&draw: &usize| match record.model.likelihood.has_link() {
            true => record.model.noise_sd(&states[draw]).powi(2),
            false => record.usual_noise(&states[draw]),
        };
        let noise = match run.members.len() {
            1 => mean(&Vec::from_iter(thinned(leader.states.len(), record.chains, draws).iter().map(noise_of))),
            _ => (mean(&run.pooled(Member::noise_sds)) / record.scaling.response.unit).powi(2),
        };
        Ok(Self { predictor: Predictor::owning(run, 0.95)?, draws, noise })
    }

    /// That of a `run` with the shallow fits of its `table`, unless the rows are many or its options leave no doubt.
    pub fn with_doubt(run: &Run, table: &Table, asked: &Options) -> Result<Self> {
        let record = &run.leader().record;
        let is_open = !asked.is_plain() && !asked.is_noise_free() && asked.tau == Tau::Auto;
        if !is_open || table.rows() > FEW_ROWS || record.scaling.inputs.len() > MOST_INPUTS {
            return Self::of(run.clone());
        }
        let is_event = record.scaling.response_model.event.is_some();
        let like = Options {
            likelihood: if is_event { Likelihood::Bernoulli } else { Likelihood::of(record.model.likelihood.family()) },
            transform: Transform::of(&record.scaling, &record.model),
            noise: if matches!(asked.noise, Noise::Known(_)) { asked.noise } else { Noise::Auto },
            ..asked.clone()
        };
        let mut members = run.members.clone();
        for reach in REACHES {
            match shallow(table, &like, reach) {
                Ok(fitted) => members.push((1.0, fitted.members[0].1.clone())),
                Err(Error::Input(_) | Error::Numerical(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let total: f64 = members.iter().map(|own| own.0).sum();
        Self::of(Run::of(members.into_iter().map(|(weight, member)| (weight / total, member)).collect(), None))
    }

    /// That of a regression on 1 for the runs that worked and 0 for the others, which a `table` has.
    pub fn of_failures(table: &Table, asked: &Options) -> Result<Self> {
        let like = Options { likelihood: Likelihood::Gaussian, stop: asked.stop.clone(), ..Options::default() };
        Self::of(shallow(table, &like, None)?)
    }

    pub fn gaussians(&self, x: &[f64]) -> Result<Vec<Gaussian>> {
        self.predictor.gaussians(self.draws, x)
    }

    /// An expected response on the scale of its Gaussians.
    pub fn on_scale(&self, level: f64) -> Result<f64> {
        let run = self.predictor.run();
        match run.members.len() {
            1 => on_scale_of_f(&run.leader().record, level, self.noise),
            _ => on_scale_of_f(&run.leader().record, level, 0.0).map(|_| level / run.scaling().response.unit),
        }
    }
}

/// The mean and the standard deviation of f at a point, over some draws.
pub fn moments(draws: &[Gaussian], point: usize) -> [f64; 2] {
    mixture_moments(draws.iter().map(|own| (1.0 / draws.len() as f64, own.means[point], own.variances[point].sqrt())))
}

/// A short fit of the paper's model without a hidden layer, with the response and the seeds that some options have.
fn shallow(table: &Table, like: &Options, reach: Option<f64>) -> Result<Run> {
    let inputs: usize = table.variables.iter().map(|own| own.width()).sum();
    let [chains, warmup, draws] = LENGTH.map(Some);
    let Options { likelihood, transform, noise, event, alpha, seed, model_seed, stop, .. } = like.clone();
    let knots = table.rows().min(KNOTS);
    let options = Options {
        plain: true,
        depth: Size::Fixed(0),
        knots: Knots::Fixed(knots, knots),
        tau: Tau::Fixed(1.0 / inputs as f64, 1.0),
        effort: Effort::Quick,
        device: Device::Cpu,
        threads: Some(rayon::current_num_threads()),
        likelihood,
        transform,
        noise,
        event,
        alpha,
        seed,
        model_seed,
        stop,
        reach,
        chains,
        warmup,
        draws,
        ..Options::default()
    };
    fit(&Table { blocks: None, ..table.clone() }, &options, drop)
}

/// The responses that were typed in place of a result: those far beyond the others on the side that the `sign` calls bad.
pub fn penalties(y: &[f64], sign: f64) -> Vec<f64> {
    let (mut losses, mut found) = (distinct(&Vec::from_iter(y.iter().map(|y| -sign * y))), Vec::new());
    while let [least, _, .., next, worst] = losses[..] {
        let is_repeated = y.iter().filter(|&&y| y == -sign * worst).count() > 1;
        if worst - next <= PENALTY_GAPS[usize::from(is_repeated)] * (next - least) {
            break;
        }
        found.extend(losses.pop().map(|worst| -sign * worst));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_penalty_lies_far_out_on_the_bad_side() {
        let y = [1.0, 4.0, 2.0, 999.0, 3.0, 1e9, 999.0];
        assert_eq!((penalties(&y, -1.0), penalties(&y, 1.0)), (vec![1e9, 999.0], vec![]));
        assert_eq!(penalties(&[1.0, 4.0, 2.0, -1e6], 1.0), [-1e6]);
        assert!(penalties(&[1.0, 4.0, 2.0, 20.0], -1.0).is_empty() && penalties(&[0.0, 0.0, 1.0], -1.0).is_empty());
    }
}
