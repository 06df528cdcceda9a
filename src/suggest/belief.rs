//! What a search for an optimum believes of a response, and of where runs fail.
//!
//! On a dozen rows the horseshoe switches inputs off and is then sure of itself. So an exact Gaussian process joins the run's members.

use super::exact::Exact;
use super::on_scale_of_f;
use crate::data::{Table, Transform};
use crate::error::Result;
use crate::options::{Noise, Options, Tau};
use crate::posterior::{Gaussian, Predictor, thinned};
use crate::stats::{distinct, mean, mixture_moments};
use crate::store::{Member, Run};

/// The most rows of an experiment, and its most inputs.
pub const FEW_ROWS: usize = 200;
const MOST_INPUTS: usize = 100;
/// The exact process's share of the draws. Expected improvement follows the most doubtful draws, so the run's few still count. They
/// find the inputs that matter among many idle ones.
const EXACT_SHARE: f64 = 0.875;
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
    doubt: Option<Doubt>,
}

/// An exact process of the response, or of its logarithm, with its share of the draws.
struct Doubt {
    exact: Exact,
    is_logarithm: bool,
    share: f64,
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
        Ok(Self { predictor: Predictor::owning(run, 0.95)?, draws, noise, doubt: None })
    }

    /// That of a `run` with an exact process of its `table`, unless the rows are many or its options leave no doubt.
    pub fn with_doubt(run: &Run, table: &Table, asked: &Options) -> Result<Self> {
        let (record, own) = (&run.leader().record, Self::of(run.clone())?);
        let is_open = !asked.is_plain() && !asked.is_noise_free() && asked.tau == Tau::Auto;
        let is_small = table.rows() <= FEW_ROWS && record.scaling.inputs.len() <= MOST_INPUTS;
        // The process knows nothing of weights, exposures and events.
        let is_number = table.auxiliary.listed().next().is_none() && record.scaling.response_model.event.is_none();
        if !(is_open && is_small && is_number) {
            return Ok(own);
        }
        let (mut y, unit) = (table.column(table.variables.len()), record.scaling.response.unit);
        let is_logarithm = record.scaling.response.transform == Transform::Log && !record.model.likelihood.has_link();
        let is_logarithm = is_logarithm && y.iter().all(|&y| y > 0.0);
        y.iter_mut().for_each(|y| *y = if is_logarithm { y.ln() } else { *y / unit });
        let known = if let Noise::Known(sd) = asked.noise
            && !is_logarithm
        {
            Some(sd / unit)
        } else {
            None
        };
        let exact = Exact::fit(record.scaling.points(&table.inputs_of(0..table.rows())), &y, known, asked.seed)?;
        let noise = exact.noise() * if is_logarithm { (mean(&y).exp() / unit).powi(2) } else { 1.0 };
        Ok(Self { noise, doubt: Some(Doubt { exact, is_logarithm, share: EXACT_SHARE }), ..own })
    }

    /// That of a regression on 1 for some rows that `worked` and 0 for some that `failed`, and the mean of those responses.
    pub fn of_failures(run: &Run, worked: &[f64], failed: &[f64]) -> Result<(Self, f64)> {
        let d = run.scaling().variables.len();
        let [worked, failed] = [worked, failed].map(|all| {
            Vec::from_iter(all.chunks(d).step_by((all.len() / d).div_ceil(FEW_ROWS / 2)).flatten().copied())
        });
        let y = [vec![1.0; worked.len() / d], vec![0.0; failed.len() / d]].concat();
        let exact = Exact::fit(run.scaling().points(&[worked, failed].concat()), &y, None, 0)?;
        let doubt = Some(Doubt { exact, is_logarithm: false, share: 1.0 });
        Ok((Self { draws: DRAWS[0], doubt, ..Self::of(run.clone())? }, mean(&y)))
    }

    /// Whether its Gaussians are on the scale of f. Otherwise they are of the expected response, in the run's unit.
    fn is_on_scale_of_f(&self) -> bool {
        self.doubt.is_none() && self.predictor.run().members.len() == 1
    }

    /// About so many draws at the rows `x`.
    pub fn gaussians(&self, count: usize, x: &[f64]) -> Result<Vec<Gaussian>> {
        let Some(Doubt { exact, is_logarithm, share }) = &self.doubt else {
            return self.predictor.gaussians(count, x, self.is_on_scale_of_f());
        };
        let scaling = self.predictor.run().scaling();
        let mut all = exact.gaussians((share * count as f64).round() as usize, &scaling.points(x));
        for own in all.iter_mut().filter(|_| *is_logarithm) {
            own.linearise(|f| [f.exp() / scaling.response.unit; 2]);
        }
        if all.len() < count {
            all.extend(self.predictor.gaussians(count - all.len(), x, false)?);
        }
        Ok(all)
    }

    /// The mean and the standard deviation of the expected response at a `row`.
    pub fn expected(&self, row: &[f64]) -> Result<[f64; 2]> {
        if self.doubt.is_none() {
            return Ok(self.predictor.predict(row)?.first().map_or([f64::NAN; 2], |own| [own.mean, own.sd]));
        }
        Ok(moments(&self.gaussians(self.draws, row)?, 0).map(|own| own * self.predictor.run().scaling().response.unit))
    }

    /// An expected response on the scale of its Gaussians.
    pub fn on_scale(&self, level: f64) -> Result<f64> {
        let run = self.predictor.run();
        match self.is_on_scale_of_f() {
            true => on_scale_of_f(&run.leader().record, level, self.noise),
            false => on_scale_of_f(&run.leader().record, level, 0.0).map(|_| level / run.scaling().response.unit),
        }
    }
}

/// The mean and the standard deviation of f at a point, over some draws.
pub fn moments(draws: &[Gaussian], point: usize) -> [f64; 2] {
    mixture_moments(draws.iter().map(|own| (1.0 / draws.len() as f64, own.means[point], own.variances[point].sqrt())))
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
