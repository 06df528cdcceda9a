//! The figures that describe a run.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{DepthEvidence, Mixing, architecture};
use crate::error::{Result, refuse};
use crate::linalg::{mean, quantile};
use crate::sampler::Tally;
use crate::store::Run;

/// A depth's probability with a larger Monte Carlo error gets a warning.
const UNSETTLED: f64 = 0.1;

/// One input's part in the fit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InputSummary {
    /// The column's name.
    pub name: String,
    /// The posterior mean of its total-effect Sobol index, relative to Var f + σ².
    pub importance: f64,
    /// The posterior probability that this index exceeds the threshold.
    pub active: f64,
}

/// What a run found, and how far to trust it. It serialises to the output of `dhgp summary --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Training rows.
    pub rows: usize,
    /// The response's name.
    pub target: String,
    /// The inputs, in the table's order.
    pub inputs: Vec<InputSummary>,
    /// The posterior probability of each depth.
    pub depth: BTreeMap<usize, f64>,
    /// The Monte Carlo standard error of each of those.
    pub depth_error: BTreeMap<usize, f64>,
    /// What they rest on; empty if the depth was fixed.
    pub depth_evidence: BTreeMap<usize, DepthEvidence>,
    /// Given each depth above 0 that has draws: for each hidden layer, the probability of each width. Empty if the
    /// width was fixed.
    pub widths: BTreeMap<usize, Vec<BTreeMap<usize, f64>>>,
    /// The posterior mean of σ, in the response's units.
    pub noise_sd: f64,
    /// Its central 95% interval.
    pub noise_interval: [f64; 2],
    /// Whether the median R-hat is at most 1.01, the worst at most 1.05, and the median ESS at least 400.
    pub converged: bool,
    /// R-hat and ESS of f at the probe rows.
    pub predictions: Mixing,
    /// The number of chains.
    pub chains: usize,
    /// Warm-up iterations of each chain.
    pub warmup: usize,
    /// Kept draws of each chain.
    pub draws: usize,
    /// The share of Hamiltonian proposals accepted after warm-up.
    pub acceptance: f64,
    /// Gradients taken after warm-up, over all chains.
    pub gradients: usize,
    /// Proposals after warm-up that were rejected because their density or force was not a number.
    pub failed_proposals: usize,
    /// Seconds spent on the kept draws.
    pub sampling_seconds: f64,
    /// Seconds that the whole fit took.
    pub seconds: f64,
    /// What ran the passes over the rows.
    pub device: String,
    /// The flags of `dhgp fit` that give this model, with every `auto` resolved.
    pub flags: String,
    /// Reasons to doubt the fit, each with what to try.
    pub warnings: Vec<String>,
}

impl Summary {
    /// The usual threshold above which a Sobol index counts as active.
    pub const ACTIVE_THRESHOLD: f64 = 0.005;

    /// Summarises a run. An input is active in a draw when its Sobol index exceeds `threshold`.
    pub fn new(run: &Run, threshold: f64) -> Result<Self> {
        if !(0.0..1.0).contains(&threshold) {
            refuse!("--active-threshold must be at least 0 and below 1, not {threshold}");
        }
        let record = &run.record;
        let input = |(j, column): (usize, &crate::data::Column)| {
            let indices: Vec<f64> = run.importance.iter().map(|draw| draw[j].to_f64()).collect();
            let active = indices.iter().filter(|&&index| index > threshold).count() as f64 / indices.len() as f64;
            InputSummary { name: column.name.clone(), importance: mean(&indices), active }
        };
        let (depth, depth_error) = architecture::depths(run);
        let mut noise: Vec<f64> =
            run.states.iter().map(|state| record.scaling.response.unit * state.noise_sd()).collect();
        let total = |count: fn(&Tally) -> usize| record.tallies.iter().map(count).sum::<usize>();
        let predictions = Mixing::of(&run.probes, record.chains);
        let mut summary = Self {
            rows: record.rows,
            target: record.scaling.response.name.clone(),
            inputs: record.scaling.inputs.iter().enumerate().map(input).collect(),
            depth,
            depth_error,
            depth_evidence: architecture::evidences(run),
            widths: architecture::widths(run),
            noise_sd: mean(&noise),
            noise_interval: [0.025, 0.975].map(|probability| quantile(&mut noise, probability)),
            converged: predictions.converged(),
            predictions,
            chains: record.chains,
            warmup: record.warmup,
            draws: run.states.len() / record.chains,
            acceptance: total(|tally| tally.accepted_trajectories) as f64
                / total(|tally| tally.trajectories).max(1) as f64,
            gradients: total(|tally| tally.gradients),
            failed_proposals: total(|tally| tally.failed),
            sampling_seconds: record.sampling_seconds,
            seconds: record.seconds,
            device: record.device.clone(),
            flags: record.flags.clone(),
            warnings: Vec::new(),
        };
        summary.warnings = summary.doubts(&record.tallies);
        Ok(summary)
    }

    fn doubts(&self, tallies: &[Tally]) -> Vec<String> {
        let (mixing, mut warnings) = (self.predictions, Vec::new());
        if !mixing.chains_agree() {
            warnings.push(format!(
                "the chains disagree: R-hat has a median of {:.3} and a worst of {:.3}, against {} and {}. Intervals and \
                 importance may be off. Try --warmup {} --draws {}",
                mixing.rhat_median,
                mixing.rhat_max,
                Mixing::RHAT_MEDIAN,
                Mixing::RHAT_MAX,
                (2 * self.warmup).max(300),
                (2 * self.draws).max(500),
            ));
        } else if !self.converged {
            let needed = (1.5 * self.draws as f64 * Mixing::ESS_MEDIAN / mixing.ess_median).ceil();
            warnings.push(format!(
                "too few effective draws: a median of {:.0}, against {}. Try --draws {needed}",
                mixing.ess_median,
                Mixing::ESS_MEDIAN
            ));
        }
        let unsettled = self.depth_error.iter().filter(|(_, error)| **error > UNSETTLED);
        if let [most @ .., last] = unsettled.map(|(depth, _)| depth.to_string()).collect::<Vec<_>>().as_slice() {
            let depths = if most.is_empty() {
                format!("depth {last}")
            } else {
                format!("depths {} and {last}", most.join(", "))
            };
            warnings.push(format!(
                "the evidence is too uncertain to settle the probability of {depths}; predictions average over that \
                 doubt. A longer --warmup also lengthens the ladder of α"
            ));
        }
        for (chain, tally) in tallies.iter().enumerate() {
            if tally.accepted_trajectories < tally.trajectories / 10 {
                let (accepted, tried) = (tally.accepted_trajectories, tally.trajectories);
                warnings.push(format!(
                    "chain {} accepted {accepted} of {tried} trajectories. Try a longer --warmup",
                    chain + 1
                ));
            }
        }
        let proposals: usize = tallies.iter().map(|tally| tally.trajectories + tally.jumps + tally.resizes).sum();
        if self.failed_proposals > proposals / 20 {
            warnings.push(format!(
                "{} of {proposals} proposals were not numbers and were rejected. If the response has no noise, try a \
                 small --noise",
                self.failed_proposals
            ));
        }
        warnings
    }
}
