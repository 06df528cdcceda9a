//! Reasons to doubt a fit, each with what to try.

use super::{Mixing, Summary};
use crate::options::MOST_KNOTS;
use crate::sampler::Tally;
use crate::store::{Run, Stop, Validation};

/// A depth's probability with a larger Monte Carlo error gets a warning.
const UNSETTLED: f64 = 0.1;
/// Knots are too few if they leave f a standard deviation above these shares of both σ and the response's.
const LEFT_OVER: (f64, f64) = (0.5, 0.01);
/// Errors are far from Gaussian beyond this skewness or excess kurtosis, if that is also `CHANCE` standard errors.
const SHAPE: (f64, f64) = (1.0, 3.0);
const CHANCE: f64 = 5.0;
/// In predicted standard deviations.
const OUTLIER: f64 = 6.0;
/// The most that the coverage may be off, besides three standard errors.
const COVERAGE: f64 = 0.03;

pub fn doubts(summary: &Summary, run: &Run) -> Vec<String> {
    let mut doubts: Vec<_> = [haste(summary), mixing(summary, run), depths(summary)].into_iter().flatten().collect();
    doubts.extend(moves(summary, &run.record.tallies));
    if let Some(validation) = &summary.validation {
        let checks = [knots(summary, validation, run), skill(validation), errors(validation), coverage(validation)];
        doubts.extend(checks.into_iter().flatten());
    }
    doubts
}

fn haste(summary: &Summary) -> Option<String> {
    let cut = match (summary.warmup_cut, summary.stopped == Some(Stop::Time)) {
        (true, true) => "warm-up and the draws",
        (true, false) => "warm-up",
        (false, true) => "the draws",
        (false, false) => return None,
    };
    Some(format!("--max-time cut {cut} short, so the result is provisional. Allow more time"))
}

fn mixing(summary: &Summary, run: &Run) -> Option<String> {
    let mixing = summary.predictions;
    if summary.stopped == Some(Stop::Modes) && !mixing.chains_agree() {
        return Some(format!(
            "the chains disagree: they found different ways to compose f, and do not move between them. R-hat has a \
             median of {:.3} and a worst of {:.3}. Predictions pool those ways, in shares that are arbitrary. More \
             --chains make the shares steadier, and --depth 0 has one way only",
            mixing.rhat_median, mixing.rhat_max,
        ));
    }
    if !mixing.chains_agree() {
        return Some(format!(
            "the chains disagree: R-hat has a median of {:.3} and a worst of {:.3}, against {} and {}. Intervals and \
             importance may be off. Try --warmup {} --draws {}",
            mixing.rhat_median,
            mixing.rhat_max,
            Mixing::RHAT_MEDIAN,
            Mixing::RHAT_MAX,
            (2 * summary.warmup).max(300),
            (2 * summary.draws).max(500),
        ));
    }
    let (found, wanted) = (mixing.ess_median, Mixing::ESS_MEDIAN);
    let parts = if run.record.merged_seeds.is_empty() { "" } else { " on the runs that were merged," };
    let needed = (1.5 * summary.draws as f64 * wanted / found).ceil();
    (!summary.converged).then(|| {
        format!(
            "too few effective draws: a median of {found:.0}, against {wanted}. Try `dhgp resume`{parts} with --draws {needed}"
        )
    })
}

fn depths(summary: &Summary) -> Option<String> {
    let unsettled = summary.depth_error.iter().filter(|(_, error)| **error > UNSETTLED);
    let depths = match unsettled.map(|(depth, _)| depth.to_string()).collect::<Vec<_>>().as_slice() {
        [] => return None,
        [only] => format!("depth {only}"),
        [most @ .., last] => format!("depths {} and {last}", most.join(", ")),
    };
    Some(format!(
        "the evidence is too uncertain to settle the probability of {depths}; predictions average over that doubt. A \
         longer --warmup also lengthens the ladder of α"
    ))
}

fn moves(summary: &Summary, tallies: &[Tally]) -> Vec<String> {
    let stuck = (1..).zip(tallies).filter(|(_, tally)| tally.accepted_trajectories < tally.trajectories / 10);
    let describe = |(chain, tally): (usize, &Tally)| {
        let (accepted, tried) = (tally.accepted_trajectories, tally.trajectories);
        format!("chain {chain} accepted {accepted} of {tried} trajectories. Try a longer --warmup")
    };
    let mut doubts: Vec<String> = stuck.map(describe).collect();
    let proposals: usize = tallies.iter().map(|tally| tally.trajectories + tally.jumps + tally.resizes).sum();
    if summary.failed_proposals > proposals / 20 {
        doubts.push(format!(
            "{} of {proposals} proposals were not numbers and were rejected. If the response has no noise, try a small \
             --noise",
            summary.failed_proposals
        ));
    }
    doubts
}

fn knots(summary: &Summary, validation: &Validation, run: &Run) -> Option<String> {
    let shape = run.states.iter().map(|state| &state.shape).max_by_key(|shape| shape.depth())?;
    let [hidden, last] = [shape.knots(0), shape.last_knots].map(|knots| (2 * knots).min(summary.rows).min(MOST_KNOTS));
    let more = if shape.depth() == 0 { last.to_string() } else { format!("{hidden},{last}") };
    // No number of knots removes what the jitter leaves.
    let jitter = 2.0 * run.record.model.jitter.full.sqrt() * run.record.scaling.response.unit;
    (validation.left_over_sd > (LEFT_OVER.0 * summary.noise_sd).max(LEFT_OVER.1 * validation.response_sd).max(jitter)).then(|| {
        format!(
            "too few knots: at the training rows they leave f open by {:.2} times the noise, which blurs the fit and \
             widens its intervals. Try --knots {more}",
            validation.left_over_sd / summary.noise_sd
        )
    })
}

fn skill(validation: &Validation) -> Option<String> {
    (validation.r2 <= 2.0 * validation.r2_error).then(|| {
        format!(
            "the fit predicts no better than a constant: its cross-validated R² is {:.3} ± {:.3}. Check --target, and \
             whether the inputs can tell anything about it",
            validation.r2, validation.r2_error
        )
    })
}

fn errors(validation: &Validation) -> Option<String> {
    let Validation { skewness, excess_kurtosis, worst_row, worst_score, .. } = *validation;
    let beyond =
        |value: f64, least: f64, spread: f64| value > least.max(CHANCE * (spread / validation.rows as f64).sqrt());
    let far = beyond(skewness.abs(), SHAPE.0, 6.0) || beyond(excess_kurtosis, SHAPE.1, 24.0);
    // An error next to nothing may have any shape.
    let matters = validation.rmse > LEFT_OVER.1 * validation.response_sd;
    (matters && (far || worst_score.abs() > OUTLIER)).then(|| {
        format!(
            "the errors are far from Gaussian, with a skewness of {skewness:.1} and an excess kurtosis of \
             {excess_kurtosis:.1}; row {worst_row} is {:.1} standard deviations off. Check that row, or transform the \
             response, for example by a logarithm",
            worst_score.abs()
        )
    })
}

fn coverage(validation: &Validation) -> Option<String> {
    let least = 0.95 - COVERAGE - 3.0 * (0.95 * 0.05 / validation.rows as f64).sqrt();
    (validation.coverage < least).then(|| {
        format!(
            "the intervals are too narrow: {:.0}% of the left-out rows lie within their 95% interval. If --noise is \
             given, raise it; otherwise try more --draws",
            100.0 * validation.coverage
        )
    })
}
