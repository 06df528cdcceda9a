//! Reasons to doubt the chains of one posterior, each with what to try.

use super::advice::Change;
use super::stability::{ACTIVE_ERROR, MIN_ACCEPTED};
use super::{Mixing, Summary};
use crate::options::Effort;
use crate::sampler::sweep::MoveCounts;
use crate::store::{Member, Stop};
use crate::warning::{Warning, WarningKind};

/// The largest Monte Carlo error of a depth's probability.
const MAX_DEPTH_ERROR: f64 = 0.1;
/// The largest share of the trajectories that diverge.
const MAX_DIVERGENT: f64 = 0.01;
/// The largest share of the proposals that are not numbers.
const MAX_FAILED: f64 = 0.05;

pub fn of_chains(summary: &Summary, member: &Member) -> Vec<Option<Warning>> {
    let counts = &member.record.counts;
    // The warning of a quick fit takes the place of that about mixing.
    let mixing = mixing(summary, member).filter(|_| summary.effort != Some(Effort::Quick));
    let mut all = vec![mixing, noise_mixing(summary, member), depths(summary), uncertain_inputs(summary, member)];
    all.extend((1..).zip(counts).map(acceptance));
    all.extend([divergences(summary, counts), failures(summary, member)]);
    all
}

/// A merged run cannot be resumed itself.
pub fn parts(member: &Member) -> &'static str {
    if member.record.merged_seeds.is_empty() { "" } else { " on the runs that were merged," }
}

pub fn mixing(summary: &Summary, member: &Member) -> Option<Warning> {
    let mixing = summary.predictions;
    if mixing.superchains_agree() && summary.stable {
        return None;
    }
    if summary.stopped == Some(Stop::Modes) && !mixing.chains_agree() {
        let shallow = member.flags_for(Change::Shallow);
        return Some(WarningKind::ChainsDisagree.with(format!(
            "the chains disagree: they found different ways to {} f, and do not move between them. R-hat has a \
             median of {:.3} and a worst of {:.3}. Predictions pool those ways, in shares that are arbitrary. More \
             --chains make the shares steadier{}",
            if shallow.is_some() { "compose" } else { "fit" },
            mixing.rhat_median,
            mixing.rhat_max,
            shallow.map_or(String::new(), |flags| format!(", and {flags} has one way only")),
        )));
    }
    if !mixing.chains_agree() {
        let doubt =
            if summary.stable { "The intervals' ends are approximate" } else { "Intervals and importance may be off" };
        let remedy = match summary.stopped {
            Some(Stop::Cap | Stop::Stable) if summary.effort == Some(Effort::Normal) => "--effort thorough".to_owned(),
            _ => format!("--warmup {} --draws {}", (2 * summary.warmup).max(300), (2 * summary.draws).max(500)),
        };
        return Some(WarningKind::ChainsDisagree.with(format!(
            "the chains disagree: R-hat has a median of {:.3} and a worst of {:.3}, which should be below {} and {}. {doubt}. Try a new fit with {remedy}",
            mixing.rhat_median,
            mixing.rhat_max,
            Mixing::RHAT_MEDIAN,
            Mixing::RHAT_MAX,
        )));
    }
    let found = mixing.ess_median;
    let wanted = Mixing::ESS_MEDIAN;
    let parts = parts(member);
    let needed = (1.5 * summary.draws as f64 * wanted / found).ceil();
    (!summary.converged).then(|| {
        WarningKind::FewEffectiveDraws.with(format!(
            "too few effective draws: a median of {found:.0}, against {wanted}. Try `dhgp resume`{parts} with --draws {needed}"
        ))
    })
}

fn depths(summary: &Summary) -> Option<Warning> {
    let unsettled = summary.depth_error.iter().filter(|(_, error)| **error > MAX_DEPTH_ERROR);
    let depths = match unsettled.map(|(depth, _)| depth.to_string()).collect::<Vec<_>>().as_slice() {
        [] => return None,
        [only] => format!("depth {only}"),
        [most @ .., last] => format!("depths {} and {last}", most.join(", ")),
    };
    Some(WarningKind::UncertainDepth.with(format!(
        "the evidence is too uncertain to settle the probability of {depths}; predictions average over that doubt. A \
         longer --warmup also lengthens the annealing"
    )))
}

fn uncertain_inputs(summary: &Summary, member: &Member) -> Option<Warning> {
    let error = |input: usize| {
        let indices = member.importance.iter().map(|draw| draw[input].to_f64());
        member.record.groups().active_error(indices, &member.record.importance_draws, Summary::ACTIVE_THRESHOLD)
    };
    let correlated = summary.inputs.iter().enumerate().filter(|(_, input)| !input.stand_ins.is_empty());
    let (error, name) = correlated.map(|(j, input)| (error(j), &input.name)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (error > ACTIVE_ERROR && summary.effort != Some(Effort::Quick)).then(|| {
        WarningKind::UncertainInputs.with(format!(
            "the chains disagree on whether {name:?} or an input much like it is active: that probability has a standard \
             error of {error:.2}. Try more --chains or --draws, or measure those inputs together with --group"
        ))
    })
}

fn noise_mixing(summary: &Summary, member: &Member) -> Option<Warning> {
    // Where the chains disagree about f, that warning says it all.
    let rhat = summary.noise_mixing.filter(|_| summary.predictions.chains_agree())?.rhat;
    (rhat > Mixing::RHAT_MAX).then(|| {
        WarningKind::NoiseMixing.with(format!(
            "the chains disagree about the noise: its R-hat is {rhat:.3}, against {}. The intervals for new \
             observations may be off. Try `dhgp resume`{} with --draws {}",
            Mixing::RHAT_MAX,
            parts(member),
            2 * summary.draws
        ))
    })
}

fn acceptance((chain, counts): (usize, &MoveCounts)) -> Option<Warning> {
    let MoveCounts { accepted_trajectories: accepted, trajectories, .. } = *counts;
    let remedy = if counts.corrections > 0 { "a longer --warmup, or --compress no" } else { "a longer --warmup" };
    (accepted < (MIN_ACCEPTED * trajectories as f64) as usize).then(|| {
        WarningKind::LowAcceptance
            .with(format!("chain {chain} accepted {accepted} of {trajectories} trajectories. Try {remedy}"))
    })
}

fn divergences(summary: &Summary, counts: &[MoveCounts]) -> Option<Warning> {
    let trajectories: usize = counts.iter().map(|counts| counts.trajectories).sum();
    let divergences = summary.divergences?;
    (divergences as f64 > MAX_DIVERGENT * trajectories as f64).then(|| {
        WarningKind::Divergences.with(format!(
            "{divergences} of {trajectories} trajectories diverged and were rejected, so the chains may have missed a \
             narrow part of the posterior. Try a longer --warmup"
        ))
    })
}

fn failures(summary: &Summary, member: &Member) -> Option<Warning> {
    let proposals: usize = member.record.counts.iter().map(MoveCounts::proposals).sum();
    (summary.failed_proposals as f64 > MAX_FAILED * proposals as f64).then(|| {
        WarningKind::FailedProposals.with(format!(
            "{} of {proposals} proposals were not numbers and were rejected. Try a longer --warmup{}",
            summary.failed_proposals,
            member.advice(", or if the response has no noise,", &[Change::NoNoise])
        ))
    })
}
