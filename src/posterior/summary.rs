//! The figures that describe a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::activity::{active_errors, active_priors};
use super::caveats::caveats;
use super::correlations::{Correlations, StandIn};
use super::linear::{LinearEffect, trends_and_spreads};
use super::predict::Thinning;
use super::stability::members_agree_on_importance;
use super::warnings::warnings;
use super::{
    ClassSummary, DepthEvidence, MemberSummary, Mixing, NoiseMixing, architecture, chains_move, importance_is_steady,
};
use crate::data::{ColumnMap, Transform, spans};
use crate::error::{Result, refuse};
use crate::options::{self, Effort, Likelihood};
use crate::sampler::sweep::MoveCounts;
use crate::stats::{mean, quantile};
use crate::store::{Interaction, Member, Outlier, Run, Stop, Structure, Validation};
use crate::warning::{Warning, WarningKind};

/// One input's part in the fit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InputSummary {
    /// The column's name.
    pub name: String,
    /// Its levels, if it is a category.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<String>,
    /// The monotone map that a number x goes through before it is scaled, unless that is linear: asinh((x − origin) / width).
    /// These are the origin and the width.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asinh: Option<[f64; 2]>,
    /// The periods of the cycles that were found along it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub periods: Vec<f64>,
    /// The posterior mean of its total-effect Sobol index, relative to Var f + σ².
    pub importance: f64,
    /// Its central 95% interval.
    pub importance_interval: [f64; 2],
    /// The posterior probability that this index exceeds the threshold.
    pub active: f64,
    /// The Monte Carlo standard error of that: between the chains, or between an ensemble's members.
    pub active_error: f64,
    /// The same probability under the prior, to about a fifth of itself. `None` under the oracle prior.
    pub active_prior: Option<f64>,
    /// The part of its importance that it has alone, without interactions. Only the most important inputs have this.
    pub main_effect: Option<f64>,
    /// Its trend, or the spread between its levels, if some member has a linear part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub linear: Option<LinearEffect>,
    /// The inputs that say nearly the same, if it or they are important. How importance is split among those is arbitrary.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stand_ins: Vec<StandIn>,
}

/// The importance of several inputs, when all of them change together.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GroupSummary {
    /// The name that the group was given.
    pub name: String,
    /// Its inputs.
    pub inputs: Vec<String>,
    /// The posterior mean of their total-effect Sobol index, relative to Var f + σ².
    pub importance: f64,
    /// Its central 95% interval.
    pub importance_interval: [f64; 2],
    /// The posterior probability that this index exceeds the threshold.
    pub active: f64,
}

/// How the compressed likelihood served a run.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Compression {
    /// The weighted rows that the moves followed.
    pub rows: usize,
    /// The share of their iterations that all the rows accepted.
    pub acceptance: f64,
}

/// What a run found, and how far to trust it. It serialises to the output of `dhgp summary --json`.
///
/// In an ensemble, the fields about one model or its chains describe the leading member, the one of most weight.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// One sentence on what can be trusted.
    pub verdict: String,
    /// The fit's effort, if the run says.
    pub effort: Option<Effort>,
    /// Whether the run is a stacked ensemble, and not one posterior.
    pub stacked: bool,
    /// Its members, in falling order of weight, and then any hurdle.
    pub members: Vec<MemberSummary>,
    /// Training rows.
    pub rows: usize,
    /// The rows that the deep fit saw: a random part of a large table under a quick effort or a short time limit.
    pub sampled_rows: usize,
    /// The response's name.
    pub target: String,
    /// The likelihood; never `Auto`.
    pub likelihood: Likelihood,
    /// The response's transform; never `Auto`.
    pub transform: options::Transform,
    /// Whether the noise varies with the inputs.
    pub varying_noise: bool,
    /// Whether the response is taken to have no noise. σ is then a nugget, or on a large table what the knots miss.
    pub noise_free: bool,
    /// For a response of two levels, the one that counts.
    pub event: Option<String>,
    /// One line on what was chosen for the response, and why.
    pub response_model: String,
    /// Under Student-t noise, how many responses are more than six times σ from the fit.
    pub outlier_count: usize,
    /// The farthest of those, up to a hundred.
    pub outliers: Vec<Outlier>,
    /// The inputs, in the table's order.
    pub inputs: Vec<InputSummary>,
    /// The groups that the fit was given.
    pub groups: Vec<GroupSummary>,
    /// The strongest interactions among the most important inputs, in falling order.
    pub interactions: Vec<Interaction>,
    /// Which inputs feed which live node: the most frequent structures, in falling order.
    pub structures: Vec<Structure>,
    /// The posterior probability of each depth.
    pub depth: BTreeMap<usize, f64>,
    /// The Monte Carlo standard error of each of those.
    pub depth_error: BTreeMap<usize, f64>,
    /// What they rest on; empty if the depth was fixed.
    pub depth_evidence: BTreeMap<usize, DepthEvidence>,
    /// Given each depth above 0 that has draws: for each hidden layer, the probability of each width. Empty if the
    /// width was fixed.
    pub widths: BTreeMap<usize, Vec<BTreeMap<usize, f64>>>,
    /// Whether the run has the local component.
    pub local: bool,
    /// The share of the response's variance that it explains on left-out rows, beyond the deep fit.
    pub local_share: Option<f64>,
    /// The posterior mean of σ, in the response's units. With the local component, the part of σ that it leaves. Where
    /// the noise depends on f or on the inputs, it is the root mean variance of y given f.
    pub noise_sd: f64,
    /// Its central 95% interval.
    pub noise_interval: [f64; 2],
    /// The figures of held-out rows, or of leave-one-out if the fit had no folds.
    pub validation: Option<Validation>,
    /// Whether those are of held-out rows.
    pub held_out: bool,
    /// The columns by which it held out whole subjects, spans or blocks, if it did not hold out single rows.
    pub validated_by: Option<String>,
    /// Why the fit kept no more draws, if the run says.
    pub stopped: Option<Stop>,
    /// Whether the time limit shortened the search for the model or warm-up.
    pub warmup_cut: bool,
    /// How often warm-up moved a chain from a poorer mode to the best chain's.
    pub restarts: usize,
    /// Whether the median R-hat is at most 1.01, the worst at most 1.05, and the median ESS at least 400. It is false
    /// also for a fit that [misses structure](WarningKind::MissedStructure) and explains under half of the variance.
    pub converged: bool,
    /// Whether another seed would nearly repeat the predictions and the importance: `predictions.mc_error` is at most 0.25,
    /// the chains share out the importance alike, and all of them move. An ensemble's members take the place of the chains,
    /// so another seed includes the search.
    pub stable: bool,
    /// R-hat, ESS and the Monte Carlo error of f at the probe rows.
    pub predictions: Mixing,
    /// R-hat and ESS of σ, unless that was given or the likelihood has none.
    pub noise_mixing: Option<NoiseMixing>,
    /// The number of chains.
    pub chains: usize,
    /// Warm-up iterations of each chain.
    pub warmup: usize,
    /// Kept draws of each chain.
    pub draws: usize,
    /// The share of Hamiltonian proposals accepted after warm-up.
    pub acceptance: f64,
    /// The compressed likelihood, if the draws took one.
    pub compression: Option<Compression>,
    /// Gradients taken after warm-up, over all chains.
    pub gradients: usize,
    /// Proposals after warm-up that were rejected because their density or gradient was not a number.
    pub failed_proposals: usize,
    /// Trajectories after warm-up whose energy error was above 1000, or not a number. `None` for a run of format 1.
    pub divergences: Option<usize>,
    /// Seconds spent on the kept draws.
    pub sampling_seconds: f64,
    /// Seconds that the whole fit took.
    pub seconds: f64,
    /// What ran the passes over the rows.
    pub device: String,
    /// The `--arithmetic` that a GPU took: `f64` or `f32`.
    pub arithmetic: Option<String>,
    /// The `--budget` that the fit was given, or that its GPU earned.
    pub budget: usize,
    /// The flags of `dhgp fit` that give this model, with every `auto` resolved.
    pub flags: String,
    /// What else its figures should be read with.
    pub caveats: Vec<String>,
    /// Reasons to doubt the fit, each with what to try.
    pub warnings: Vec<Warning>,
    /// For three or more classes: which they are, and how well they are predicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classes: Option<ClassSummary>,
    /// The summaries of the run's [outputs](Run::outputs). Where it has any, `inputs` has their mean importance, there is no
    /// `validation`, and the fields about one model, its noise or its chains describe the first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Summary>,
    /// The summaries of the stages of a hurdle that has weight. `inputs` describes the fit of the whole response beside it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hurdle: Vec<Summary>,
}

fn interval(values: &mut [f64]) -> [f64; 2] {
    [0.025, 0.975].map(|probability| quantile(values, probability))
}

/// Those of the first member that has any, unless such members have too little weight to speak for the run.
fn outlying_responses(run: &Run) -> (usize, Vec<Outlier>) {
    const LEAST_WEIGHT: f64 = 0.25;
    let mut robust = run.members.iter().filter(|(_, member)| member.record.outlying_responses.0 > 0);
    let counts = robust.clone().map(|(weight, _)| weight).sum::<f64>() >= LEAST_WEIGHT;
    robust.next().filter(|_| counts).map(|(_, member)| member.record.outlying_responses.clone()).unwrap_or_default()
}

impl Summary {
    /// The usual threshold above which a Sobol index counts as active.
    pub const ACTIVE_THRESHOLD: f64 = 0.005;

    /// Summarises a run. An input is active in a draw when its Sobol index exceeds `threshold`.
    pub fn new(run: &Run, threshold: f64) -> Result<Self> {
        if !(0.0..1.0).contains(&threshold) {
            refuse!("--active-threshold must be at least 0 and below 1, not {threshold}");
        }
        if let Some(joint) = run.several() {
            return Self::of_outputs(run, joint, threshold);
        }
        let leader = run.leader();
        let record = &leader.record;
        let spans = spans(&record.scaling.variables);
        let Correlations { stand_ins, leaks } = Correlations::of(run);
        let describe = |mut indices: Vec<f64>| {
            let active = indices.iter().filter(|&&index| index > threshold).count() as f64 / indices.len() as f64;
            (mean(&indices), interval(&mut indices), active)
        };
        let pooled = run.pooled(|member| member.importance.iter().collect());
        let group = |(name, inputs, indices): (String, Vec<String>, Vec<f64>)| {
            let (importance, importance_interval, active) = describe(indices);
            GroupSummary { name, inputs, importance, importance_interval, active }
        };
        let (active_errors, active_priors) = (active_errors(run, threshold), active_priors(run, threshold));
        let linear = trends_and_spreads(run);
        let input = |(j, column): (usize, &crate::data::Variable)| {
            let (importance, importance_interval, active) =
                describe(pooled.iter().map(|draw| draw[j].to_f64()).collect());
            let maps = &record.scaling.inputs[spans[j].clone()];
            InputSummary {
                asinh: if let Transform::Asinh { origin, width } = maps[0].transform {
                    Some([origin, width])
                } else {
                    None
                },
                periods: maps.iter().filter_map(ColumnMap::period).step_by(2).collect(),
                name: column.name.clone(),
                levels: column.levels.clone(),
                importance,
                importance_interval,
                active,
                active_error: active_errors[j],
                active_prior: active_priors.as_ref().map(|priors| priors[j]),
                main_effect: record
                    .effects
                    .main_shares
                    .iter()
                    .find(|share| share.0 == j)
                    .map(|share| share.1 * importance),
                linear: linear[j],
                stand_ins: stand_ins[j].clone(),
            }
        };
        let (depth, depth_error) = architecture::depths(leader);
        let mut noise = run.pooled(Member::noise_sds);
        let total = |count: fn(&MoveCounts) -> usize| record.counts.iter().map(count).sum::<usize>();
        let groups = record.groups();
        let share = record.local.as_ref().and_then(|local| local.error_share).unwrap_or(1.0);
        let mut predictions = Mixing::of(&leader.probes, groups);
        predictions.mc_error = share * predictions.mc_error.hypot(Thinning::of(leader, 1.0).error);
        let sampled_rows = record.subset.unwrap_or(record.rows);
        let indices: Vec<Vec<f64>> =
            leader.importance.iter().map(|draw| draw.iter().map(|index| index.to_f64()).collect()).collect();
        let between = run.ensemble().and_then(|stack| stack.figures.mc_error);
        predictions.mc_error = between.unwrap_or(predictions.mc_error);
        let stable = predictions.mc_error <= Mixing::MC_ERROR
            && match run.ensemble() {
                Some(_) => between.is_some() && members_agree_on_importance(run),
                None => {
                    importance_is_steady(&indices, &record.importance_draws, groups)
                        && chains_move(&record.model, sampled_rows, &leader.states, &record.counts, groups)
                }
            };
        let (outlier_count, outliers) = outlying_responses(run);
        let local_share = |(weight, member): &(f64, Arc<Member>)| Some(weight * member.record.local.as_ref()?.share);
        let stages = run.parts().into_iter().skip(1).filter(|_| run.hurdle().is_some());
        let mut summary = Self {
            verdict: String::new(),
            effort: record.effort,
            stacked: run.ensemble().is_some(),
            members: MemberSummary::of(run),
            stable,
            rows: record.rows,
            sampled_rows,
            target: record.scaling.response.name.clone(),
            likelihood: Likelihood::of(record.model.likelihood.family()),
            transform: options::Transform::of(&record.scaling, &record.model),
            varying_noise: record.scaling.response_model.varying.is_some(),
            noise_free: record.scaling.response_model.noise_free,
            event: record.event(),
            response_model: record.response_line(),
            outlier_count,
            outliers,
            inputs: record.scaling.variables.iter().enumerate().map(input).collect(),
            groups: record.effects.groups.iter().filter(|group| !group.2.is_empty()).cloned().map(group).collect(),
            interactions: record.effects.interactions.clone(),
            structures: record.structures.clone(),
            depth,
            depth_error,
            depth_evidence: architecture::evidences(leader),
            widths: architecture::widths(leader),
            noise_mixing: NoiseMixing::of(&leader.noise_sds(), record.chains)
                .filter(|_| !record.model.likelihood.sampled().is_empty()),
            noise_sd: mean(&noise),
            noise_interval: interval(&mut noise),
            local: run.members.iter().any(|(_, member)| member.record.local.is_some()),
            local_share: run.members.iter().filter_map(local_share).reduce(|sum, share| sum + share),
            held_out: run.stack.is_some(),
            validation: run.validation(),
            validated_by: record.validated_by.clone(),
            stopped: record.stopped,
            restarts: record.restarts,
            warmup_cut: record.warmup_cut,
            converged: predictions.converged(),
            predictions,
            chains: record.chains,
            warmup: record.warmup,
            draws: leader.draws(),
            acceptance: total(|counts| counts.accepted_trajectories) as f64
                / total(|counts| counts.trajectories).max(1) as f64,
            compression: record.coreset.map(|rows| Compression {
                rows,
                acceptance: total(|counts| counts.accepted_corrections) as f64
                    / total(|counts| counts.corrections).max(1) as f64,
            }),
            gradients: total(|counts| counts.gradients),
            failed_proposals: total(|counts| counts.failed),
            divergences: leader
                .stats
                .iter()
                .filter(|stats| stats.has_energy())
                .map(|stats| stats.divergences as usize)
                .reduce(usize::saturating_add),
            sampling_seconds: record.sampling_seconds,
            seconds: run.leaves().iter().map(|own| own.leader().record.seconds).sum(),
            device: record.device.clone(),
            arithmetic: record.arithmetic.clone(),
            budget: record.budget.unwrap_or(1),
            flags: record.flags.clone(),
            caveats: Vec::new(),
            warnings: Vec::new(),
            classes: None,
            outputs: Vec::new(),
            hurdle: stages.map(|own| Self::new(own, threshold)).collect::<Result<_>>()?,
        };
        summary.warnings = warnings(&summary, run, &leaks);
        summary.converged &= !summary.takes_signal_for_noise();
        summary.caveats = caveats(&summary, run);
        summary.verdict = summary.sentence();
        Ok(summary)
    }

    fn misses_structure(&self) -> bool {
        self.warnings.iter().any(|warning| warning.kind == WarningKind::MissedStructure)
    }

    /// Chains that miss structure and explain little have agreed on a minor mode.
    fn takes_signal_for_noise(&self) -> bool {
        const EXPLAINED: f64 = 0.5;
        self.misses_structure() && self.validation.as_ref().is_some_and(|checked| checked.r2 < EXPLAINED)
    }

    /// With Gaussian noise on the logarithm, the left-out rows' R² on that scale. The one in the response's units may
    /// rest on the few largest responses.
    pub fn r2_of_logarithm(&self) -> Option<f64> {
        let [rmse, sd] = self.validation.as_ref()?.link_scale.filter(|_| self.likelihood == Likelihood::Gaussian)?;
        Some(1.0 - (rmse / sd).powi(2)).filter(|r2| r2.is_finite())
    }

    /// What its [`validation`](Self::validation) calls its rows: `held-out` or `left-out`.
    pub fn unseen(&self) -> &'static str {
        if self.held_out { "held-out" } else { "left-out" }
    }

    pub(super) fn sentence(&self) -> String {
        let of_mixing = [WarningKind::ChainsDisagree, WarningKind::FewEffectiveDraws, WarningKind::QuickFit];
        let others = self.warnings.iter().any(|warning| !of_mixing.contains(&warning.kind));
        let advice = if others { "; read the warnings" } else { "" };
        match (self.stable, self.converged) {
            _ if self.effort == Some(Effort::Quick) => {
                format!(
                    "This is a quick fit: go by its {} error, and take its importance as rough{advice}.",
                    self.unseen()
                )
            }
            _ if self.misses_structure() => {
                "The fit misses structure that neighbouring rows show, so an input or a node may be missing; read the warnings.".to_owned()
            }
            (true, _) if self.stacked && others => "The stacked members agree, but read the warnings.".to_owned(),
            (true, _) if self.stacked && !self.caveats.is_empty() => {
                "The stacked members agree, but read the caveats.".to_owned()
            }
            (true, _) if self.stacked => "The stacked members agree, and the fit passed every check.".to_owned(),
            (false, _) if self.stacked && self.members.get(1).is_none_or(|second| second.weight == 0.0) => {
                format!(
                    "One member took all the weight: go by its held-out error, since another seed may find another model{advice}."
                )
            }
            (false, _) if self.stacked => {
                format!(
                    "The stacked members differ: go by the held-out error, and take the importance as rough{advice}."
                )
            }
            (true, true) if others => "The fit converged, but read the warnings before you rely on it.".to_owned(),
            (true, true) if !self.caveats.is_empty() => "The fit converged, but read its caveats.".to_owned(),
            (true, true) => {
                "The fit converged, and its checks show no fault in the one model that it searched for.".to_owned()
            }
            (true, false) => {
                format!("Predictions and importance are stable, though the fit has not converged{advice}.")
            }
            _ if self.predictions.mc_error <= Mixing::MC_ERROR => {
                "The predictions' Monte Carlo error is small, but the fit is not stable, so treat it as provisional."
                    .to_owned()
            }
            _ => "The fit is not stable, so treat its predictions, intervals and importance as provisional.".to_owned(),
        }
    }
}
