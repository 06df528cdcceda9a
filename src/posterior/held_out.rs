//! What the held-out rows say of a run's mixture.

use std::f64::consts::GOLDEN_RATIO;
use std::sync::Arc;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::loo::{CENTRAL, CheckedRow};
use super::stacking::{log_density, mixed, rmse, weights};
use super::{Predictor, median, patterns};
use crate::error::Result;
use crate::model::Observation;
use crate::options::Recipe;
use crate::stats::{saturated, sd};
use crate::store::{Figures, Forecast, HeldOut, Hurdle, LooCheck, Member, Record, Run, Stack, Validation};

/// The weights that predict a held-out row come from the rows in the other parts of so many.
const PARTS: usize = 4;
/// A probability is taken as no nearer than this to 0 or 1.
const TAIL: f64 = 1e-15;
/// The rows at which the members' predictions are compared.
const COMPARED_ROWS: usize = 64;

impl Forecast {
    /// The probability integral transform of the held-out row of this index. The rows are shuffled, so its share of a tie is
    /// as good as a random number.
    fn pit(&self, row: usize) -> f64 {
        self.cdfs[0] + (self.cdfs[1] - self.cdfs[0]) * ((row + 1) as f64 * GOLDEN_RATIO).fract()
    }
}

fn checked_rows(rows: &[HeldOut], forecasts: &[Forecast]) -> Vec<CheckedRow> {
    let checked =
        |(index, (&HeldOut { place, y, weight, cluster, .. }, own)): (usize, (&HeldOut, &Forecast))| CheckedRow {
            place,
            cluster,
            weight,
            observed: y,
            predicted: own.mean,
            error: y - own.mean,
            log_density: own.log_density,
            score: Normal::standard().inverse_cdf(own.pit(index).clamp(TAIL, 1.0 - TAIL)),
            covered: own.cdfs[1] >= *CENTRAL.start() && own.cdfs[0] <= *CENTRAL.end(),
        };
    rows.iter().zip(forecasts).enumerate().map(checked).collect()
}

/// The figures of a `run` that has this `stack`. `inputs` are those of the first held-out rows.
pub fn figures(run: &Run, stack: &Stack, inputs: Vec<f64>) -> Result<Figures> {
    let Stack { rows, entries, .. } = stack;
    let of_part = |part: usize| weights(rows, entries, |row| row % PARTS != part || rows.len() < PARTS);
    let by_part: Vec<Vec<f64>> = (0..PARTS).map(of_part).collect();
    let forecast = |row: usize| {
        mixed(by_part[row % PARTS].iter().zip(entries).map(move |(&weight, own)| (weight, own.forecasts[row])))
    };
    let forecasts: Vec<Forecast> = (0..rows.len()).map(forecast).collect();
    let (checked, scaling) = (checked_rows(rows, &forecasts), run.scaling());
    let event = scaling.response_model.event.map(|event| event.predicted[1]);
    let ahead = stack.ahead_forecasts().filter(|own| own.len() > 1);
    let ahead = ahead.map(|own| Box::new(Validation::new(&checked_rows(&stack.later_rows, &own), event)));
    let own = Validation { ahead, ..Validation::new(&checked, event) };
    let is_lognormal = run.leader().record.observation() == Observation::Lognormal;
    let points = scaling.points(&inputs);
    let scores: Vec<f64> = checked.iter().take(points.count()).map(|row| row.score).collect();
    // The errors of a whole block go together, which would pass for signal.
    let are_independent = run.leader().record.validated_by.is_none();
    let compared = &inputs[..inputs.len().min(COMPARED_ROWS * scaling.variables.len())];
    Ok(Figures {
        validation: Some(Validation { link_scale: of_logarithms(&checked).filter(|_| is_lognormal), ..own }),
        patterns: patterns(&points, scaling, &scores, &|| are_independent),
        mc_error: if stack.is_ensemble && run.weighted().len() > 1 {
            spread_between_members(run, compared)?
        } else {
            None
        },
        forecasts,
        inputs,
    })
}

/// The standard deviations of the errors and of the responses, in logarithms, if those exist.
fn of_logarithms(rows: &[CheckedRow]) -> Option<[f64; 2]> {
    let logs = |row: &CheckedRow| (row.observed.ln() - row.predicted.ln(), row.observed.ln());
    let (errors, responses): (Vec<f64>, Vec<f64>) = rows.iter().map(logs).unzip();
    Some([sd(&errors), sd(&responses)]).filter(|sds| sds.iter().all(|sd| sd.is_finite()))
}

/// The median over the rows `x` of the mixture mean's standard error, as a share of its `sd`. The members count as independent
/// estimates of one mean.
fn spread_between_members(run: &Run, x: &[f64]) -> Result<Option<f64>> {
    let concentration: f64 = run.weights().iter().map(|weight| weight * weight).sum();
    let predictor = Predictor::new(run, 0.95)?;
    let shares = predictor.map_laws(&predictor.typical(x), &[], super::predict::Wanted::All, |_, law| {
        let [mean, sd, _] = law.moments;
        let squares: f64 = law.means().map(|(weight, own)| (weight * (own - mean) / sd).powi(2)).sum();
        (squares / (1.0 - concentration)).sqrt()
    })?;
    Ok(median(shares.into_iter()))
}

/// One of the independent fits that a run stacks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MemberSummary {
    /// Its share of the mixture. That comes from held-out rows, and is no posterior probability.
    pub weight: f64,
    /// Its share for rows after the last time, if the table has a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight_ahead: Option<f64>,
    /// Its kind, in a few words.
    pub recipe: String,
    /// The flags of `dhgp fit` that come nearest to its model.
    pub flags: String,
    /// The root mean square error of its recipe's members on the rows that they had not seen.
    pub rmse: Option<f64>,
    /// Their mean log density there.
    pub log_density: Option<f64>,
}

impl MemberSummary {
    pub(super) fn of(run: &Run) -> Vec<Self> {
        let [ahead, _] = run.beyond_weights();
        let has_ahead = ahead.iter().any(|&weight| weight > 0.0);
        let rest = 1.0 - run.hurdle().map_or(0.0, Hurdle::weight);
        let member = |((weight, member), ahead): (&(f64, Arc<Member>), f64)| {
            let Record { validation, recipe, scaling, flags, .. } = &member.record;
            let of_stack = |stack: &Stack| {
                let forecasts = &stack.entry(*recipe).forecasts;
                (rmse(&stack.rows, forecasts), log_density(&stack.rows, forecasts))
            };
            let (rmse, log_density) =
                run.stack.as_ref().map(of_stack).or(validation.as_ref().map(|own| (own.rmse, own.log_density))).unzip();
            let ranks = scaling.inputs.iter().any(|map| !map.ranks.is_empty());
            let recipe = Recipe { ranks, ..recipe.unwrap_or_default() }.to_string();
            Self {
                weight: rest * weight,
                weight_ahead: has_ahead.then_some(rest * ahead),
                recipe,
                flags: flags.clone(),
                rmse,
                log_density,
            }
        };
        let hurdle = run.hurdle().map(|Hurdle { stack: Stack { rows, entries, .. }, .. }| Self {
            weight: entries[1].weight,
            weight_ahead: has_ahead.then_some(entries[1].weight),
            recipe: format!("a hurdle: {}", Vec::from_iter(run.parts()[1..].iter().map(|own| own.target())).join(", ")),
            flags: String::new(),
            rmse: Some(rmse(rows, &entries[1].forecasts)),
            log_density: Some(log_density(rows, &entries[1].forecasts)),
        });
        run.members.iter().zip(ahead).map(member).chain(hurdle).collect()
    }
}

/// Some rows that were predicted without being seen, in the user's units; but an event counts as 1.
pub struct Checks {
    pub checks: Vec<LooCheck>,
    /// The inputs of the first of them.
    pub rows: Vec<Vec<f64>>,
}

impl Run {
    /// The figures of its held-out rows, or without folds of its left-out ones. Those of the knots are the leading member's.
    pub(super) fn validation(&self) -> Option<Validation> {
        let own = self.leader().record.validation.clone();
        let Some(stack) = self.judged() else { return own };
        let Validation { left_over_sd, jitter_sd, discounted, .. } = own.unwrap_or_default();
        Some(Validation { left_over_sd, jitter_sd, discounted, ..stack.figures.validation.clone()? })
    }

    /// Its held-out rows, or without folds its left-out ones.
    pub(crate) fn checks(&self) -> Checks {
        const MAX_ROWS: usize = 2000;
        let record = &self.leader().record;
        let Some(Stack { rows, figures, .. }) = self.judged() else {
            let in_units = |value: f64| match record.model.likelihood.has_link() {
                true => value,
                false => saturated(record.scaling.response.to_user(value)),
            };
            let check = |own: &LooCheck| LooCheck {
                observed: in_units(own.observed),
                predicted: in_units(own.predicted),
                ..*own
            };
            return Checks {
                checks: self.leader().excerpt.checks.iter().map(check).collect(),
                rows: self.leader().user_rows(),
            };
        };
        let [none, event] = [0.0, 1.0].map(|probability| record.of_probability(probability));
        let check = |(index, (row, own)): (usize, (&HeldOut, &Forecast))| {
            let [observed, predicted] = [row.y, own.mean].map(|value| (value - none) / (event - none));
            LooCheck { observed, predicted, pit: own.pit(index) }
        };
        Checks {
            checks: rows.iter().zip(&figures.forecasts).enumerate().take(MAX_ROWS).map(check).collect(),
            rows: figures.inputs.chunks(record.scaling.variables.len()).map(Vec::from).collect(),
        }
    }
}
