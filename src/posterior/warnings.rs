//! Reasons to doubt a fit, each with what to try.

use super::Summary;
use super::advice::Change;
use super::chain_warnings::{of_chains, parts};
use crate::model::Support;
use crate::options::Effort;
use crate::store::{Member, Outlier, Outliers, Pattern, PatternKind, Round, Run, Stop, Validation};
use crate::text::{decimals, shown, significant};
use crate::warning::{Warning, WarningKind};

/// The largest Nyström standard deviation of f, as a share of σ.
const MAX_NYSTROM: f64 = 0.5;
/// An error below this share of the response's standard deviation does not matter.
const NEGLIGIBLE: f64 = 0.01;
/// Errors are far from Gaussian beyond this skewness or excess kurtosis, if that is also `CHANCE` standard errors.
const MAX_SKEWNESS: f64 = 1.0;
const MAX_KURTOSIS: f64 = 3.0;
const CHANCE: f64 = 5.0;
/// The largest error of one row, in predicted standard deviations.
const OUTLIER: f64 = 6.0;
/// Under Student-t errors it must also be one that so small a share of tables would have.
const HEAVY_OUTLIER: f64 = 0.05;
/// The most that the coverage may be off, besides three standard errors.
const COVERAGE: f64 = 0.03;
/// The most further columns that a warning names.
const MAX_NAMED: usize = 5;

/// `leaks` are the inputs that all but equal the response.
pub fn warnings(summary: &Summary, run: &Run, leaks: &[(usize, f64)]) -> Vec<Warning> {
    let member = run.leader();
    let mut all = vec![unfinished(run), time_limit(summary, member), quick(summary, member)];
    // An ensemble's members are short, and it is judged by its held-out rows.
    if !summary.stacked {
        all.extend(of_chains(summary, member));
        all.push(member.record.validation.as_ref().and_then(|own| knots(summary, own, member)));
    }
    if let Some(validation) = &summary.validation {
        // A member's own left-out rows are all of a small table, and say more about single rows than a fold does.
        let of_own = |member: &Member| errors(member.record.validation.as_ref()?, member);
        let worst = |member: &Member| member.record.validation.as_ref().map(|own| own.worst_row);
        let agree = run.members.iter().all(|(_, own)| worst(own) == worst(member) && of_own(own).is_some());
        let shape = match summary.stacked {
            true => far_row(validation, summary).or(of_own(member).filter(|_| agree && member.record.local.is_some())),
            false => of_own(member),
        };
        all.extend([skill(validation, summary), shape, coverage(validation, summary, member)]);
        let patterns =
            run.judged().into_iter().flat_map(|stack| &stack.figures.patterns).chain(&member.record.patterns);
        let count = matters(validation) && !summary.noise_free;
        all.extend(patterns.map(|found| pattern(found, summary, member).filter(|_| count)));
    }
    all.extend([outliers(member), outlying_responses(summary)]);
    all.extend(
        leaks.iter().take(MAX_NAMED).map(|&(input, correlation)| Some(leak(&summary.inputs[input].name, correlation))),
    );
    all.into_iter().flatten().collect()
}

fn unfinished(run: &Run) -> Option<Warning> {
    let text = "the fit has not finished, and has yet to learn from some of the rows. Go on with `dhgp resume`";
    run.ensemble().filter(|stack| stack.round != Round::Done).map(|_| WarningKind::Unfinished.with(text))
}

fn time_limit(summary: &Summary, member: &Member) -> Option<Warning> {
    let cut = match (summary.warmup_cut, summary.stopped == Some(Stop::Time)) {
        (true, _) | (_, true) if summary.stacked => "the fit",
        (true, true) => "warm-up and the draws",
        (true, false) => "warm-up",
        (false, true) => "the draws, or what follows them,",
        (false, false) => return None,
    };
    let consequence = match summary.warmup_cut {
        _ if !summary.stable => "so the result is provisional",
        true => "so a longer fit may find a better model",
        false => "but the result is stable",
    };
    Some(WarningKind::TimeLimit.with(format!(
        "--max-time cut {cut} short, {consequence}.{} Allow more time for a closer fit",
        subset(summary, member)
    )))
}

fn subset(Summary { rows, sampled_rows, .. }: &Summary, member: &Member) -> String {
    let known = member.record.local.as_ref().map(|local| local.subset.map_or("all".into(), |rows| rows.to_string()));
    let all = known.map_or(String::new(), |known| format!(", and the fine detail from {known} of them"));
    if sampled_rows < rows {
        format!(" The overall shape was learnt from {sampled_rows} of the {rows} rows{all}.")
    } else {
        String::new()
    }
}

fn quick(summary: &Summary, member: &Member) -> Option<Warning> {
    (summary.effort == Some(Effort::Quick)).then(|| {
        WarningKind::QuickFit.with(format!(
            "a quick fit has a small model and short chains.{} For a closer fit, run `dhgp resume`{} with --effort normal",
            subset(summary, member),
            parts(member),
        ))
    })
}

fn knots(summary: &Summary, validation: &Validation, member: &Member) -> Option<Warning> {
    // The local component takes the place of what the knots leave open.
    if summary.local || member.record.model.interpolates() {
        return None;
    }
    // No number of knots removes what the jitter leaves.
    let jitter = 2.0 * member.record.model.jitter.full.sqrt() * member.record.scaling.response.unit;
    let open = validation.open_sd();
    // The summary's noise is that of the weight 1, which may be far from any row's.
    let model = &member.record.scaling.response_model;
    let of_rows =
        summary.noise_sd / if model.columns.weights.is_some() { model.given_variance(None).sqrt() } else { 1.0 };
    let noise_sd = validation.link_scale.map_or(of_rows, |[rmse, _]| rmse);
    (open > (MAX_NYSTROM * noise_sd).max(NEGLIGIBLE * validation.on_scale_of_f()[1]).max(jitter)).then(|| {
        WarningKind::FewKnots.with(format!(
            "too few knots: at the training rows they leave f open by {} times the noise, which blurs the fit and \
             widens its intervals{}",
            decimals(open / noise_sd, 2),
            member.advice(". Try", &[Change::MoreKnots])
        ))
    })
}

fn skill(validation: &Validation, summary: &Summary) -> Option<Warning> {
    let Validation { r2, r2_error, rows, .. } = *validation;
    let [r2_text, error_text] = [r2, r2_error].map(|figure| decimals(figure, 3));
    let by_chance = CHANCE / (rows as f64 + CHANCE * CHANCE).sqrt();
    let message = match summary.r2_of_logarithm().filter(|&r2| r2 > by_chance) {
        Some(of_logarithm) => format!(
            "the fit predicts the response's logarithm, with a cross-validated R² of {of_logarithm:.3}. In the response's \
             own units the largest rows decide, and they do not show that its mean beats a constant: R² is {r2_text} ± {error_text}"
        ),
        None if r2 > by_chance.min(0.5) => format!(
            "too few rows decide to show that the fit predicts better than a constant: its cross-validated R² is {r2_text} \
             ± {error_text}"
        ),
        None => format!(
            "the fit predicts no better than a constant: its cross-validated R² is {r2_text} ± {error_text}. Check --target, \
             and whether the inputs can tell anything about it"
        ),
    };
    (r2 <= 2.0 * r2_error).then(|| WarningKind::NoSkill.with(message))
}

/// An error next to nothing may have any shape.
fn matters(validation: &Validation) -> bool {
    validation.rmse > NEGLIGIBLE * validation.response_sd
}

/// Held-out rows' scores are normal quantiles under the predictive law itself, whatever its shape.
fn far_row(validation: &Validation, summary: &Summary) -> Option<Warning> {
    let Validation { worst_row, worst_score, .. } = *validation;
    let is_named = summary.outliers.iter().any(|outlier| outlier.row == worst_row);
    (worst_score.abs() > OUTLIER && matters(validation) && !is_named && summary.validated_by.is_none()).then(|| {
        WarningKind::OutlyingResponse
            .with(format!("row {worst_row} has a response that a fit without it all but rules out. Check that row"))
    })
}

fn errors(validation: &Validation, member: &Member) -> Option<Warning> {
    let observation = member.record.observation();
    match observation.support() {
        Support::Real if observation.is_robust() || member.record.scaling.response_model.noise_free => return None,
        Support::Real => {}
        Support::Binary => return None,
        Support::Counts => {
            let other = member.advice(", or try", &[Change::NegativeBinomial]);
            return (validation.worst_score.abs() > OUTLIER).then(|| {
                WarningKind::OutlyingResponse.with(format!(
                    "row {} has a count that the fit all but rules out. Check that row{other}",
                    validation.worst_row
                ))
            });
        }
    }
    let spread = member.record.local.as_ref().map(|local| local.parameters.spread);
    if let Some(spread) = spread.filter(|spread| spread.freedom.is_some()) {
        let Validation { rows, worst_row, worst_score, .. } = *validation;
        let far = worst_score.abs() > OUTLIER.max(-spread.quantile(HEAVY_OUTLIER / 2.0 / rows as f64));
        return (far && matters(validation)).then(|| {
            WarningKind::NonGaussianErrors.with(format!(
                "row {worst_row} is {:.1} standard deviations off, which even heavy tails do not explain. Check that row",
                worst_score.abs()
            ))
        });
    }
    let Validation { skewness, excess_kurtosis, worst_row, worst_score, .. } = *validation;
    let beyond =
        |value: f64, least: f64, spread: f64| value > least.max(CHANCE * (spread / validation.rows as f64).sqrt());
    let far = beyond(skewness.abs(), MAX_SKEWNESS, 6.0) || beyond(excess_kurtosis, MAX_KURTOSIS, 24.0);
    (matters(validation) && (far || worst_score.abs() > OUTLIER)).then(|| {
        WarningKind::NonGaussianErrors.with(format!(
            "the errors are far from Gaussian, with a skewness of {skewness:.1} and an excess kurtosis of \
             {excess_kurtosis:.1}; row {worst_row} is {:.1} standard deviations off. Check that row{}",
            worst_score.abs(),
            member.advice(", or try", &[Change::HeavyTails, Change::Logarithm])
        ))
    })
}

fn coverage(validation: &Validation, summary: &Summary, member: &Member) -> Option<Warning> {
    let least = 0.95 - COVERAGE - 3.0 * (0.95 * 0.05 / validation.rows as f64).sqrt();
    let model = &member.record.scaling.response_model;
    let remedy = match member.advice("Try", &[Change::NegativeBinomial, Change::SampledNoise]) {
        _ if model.noise_free => {
            member.advice("If the response jumps or has noise after all, try", &[Change::SampledNoise])
        }
        _ if let Some(name) = &model.columns.noise => format!("The noise may be larger than {name:?} says"),
        none if none.is_empty() && summary.stacked => "Widen them with a larger --level".to_owned(),
        none if none.is_empty() => "Try more --draws".to_owned(),
        advice => advice,
    };
    (validation.coverage < least).then(|| {
        WarningKind::NarrowIntervals.with(format!(
            "the intervals are too narrow: {:.0}% of the {} rows lie within their 95% interval. {remedy}",
            100.0 * validation.coverage,
            summary.unseen()
        ))
    })
}

fn outlying_responses(Summary { outliers, outlier_count, .. }: &Summary) -> Option<Warning> {
    let name = |Outlier { row, value, expected }: &Outlier| {
        format!("row {row} has {} where the fit expects {}", shown(*value), shown(significant(*expected)))
    };
    let named: Vec<String> = outliers.iter().take(MAX_NAMED).map(name).collect();
    let more = match outlier_count - named.len() {
        0 => String::new(),
        more if outliers.len() == *outlier_count => format!("; `dhgp summary --json` lists the other {more}"),
        more => format!("; `dhgp summary --json` lists {} of the {more} others", outliers.len() - named.len()),
    };
    (!named.is_empty()).then(|| {
        WarningKind::OutlyingResponse.with(format!(
            "the fit gives little weight to outliers: {}{more}. Check them; if they are real, pass --likelihood gaussian",
            named.join("; ")
        ))
    })
}

fn pattern(&Pattern { input, kind, strength }: &Pattern, summary: &Summary, member: &Member) -> Option<Warning> {
    let name = &summary.inputs.get(input)?.name;
    let signal = |what: String, remedy: &str| {
        WarningKind::ResidualSignal.with(format!(
            "the fit misses {what} along {name:?}, which explains {:.0}% of the {} rows' squared errors{remedy}",
            100.0 * strength,
            summary.unseen()
        ))
    };
    let remedy =
        member.advice(". Try", &[Change::NegativeBinomial, Change::VaryingNoise, Change::Logarithm, Change::Local]);
    Some(match kind {
        PatternKind::Signal => signal("some signal".into(), &member.advice(". Try", &[Change::MoreKnots, Change::Local])),
        PatternKind::Cycle { period } => {
            signal(format!("a cycle of period {}", shown(significant(period))), ". Add the place within that cycle as an input")
        }
        PatternKind::Neighbours => WarningKind::MissedStructure.with(format!(
            "neighbouring rows explain {:.0}% of the left-out rows' squared errors, so the fit misses some structure, perhaps a \
             composition that its search has not found. Try another --model-seed{}",
            100.0 * strength,
            member.advice(", or", &[Change::MoreKnots, Change::Local])
        )),
        PatternKind::Size => WarningKind::VaryingNoise.with(format!(
            "the size of the errors changes along {name:?}, {strength:.1}-fold, so the intervals are too wide in one part of \
             its range and too narrow in another{remedy}"
        )),
    })
}

fn leak(name: &str, correlation: f64) -> Warning {
    WarningKind::Leakage.with(format!(
        "the input {name:?} all but equals the response, with a rank correlation of {correlation:.3}. If it is not known before \
         the response is, --ignore it"
    ))
}

fn outliers(member: &Member) -> Option<Warning> {
    let all = &member.record.outliers;
    let scaling = &member.record.scaling;
    let is_date = |name: &str| scaling.variables.iter().any(|variable| variable.date && variable.name == name);
    let shown = |name: &str, value: f64| if is_date(name) { scaling.shown(name, value) } else { shown(value) };
    let Outliers { name, count, row, value, bulk } = all.first()?;
    let value = shown(name, *value);
    let [low, high] = bulk.map(|end| shown(name, if is_date(name) { end } else { significant(end) }));
    let more = if *count > 1 { format!(", like {} more of its rows", count - 1) } else { String::new() };
    let others = all[1..]
        .iter()
        .map(|other| format!("; row {} has {} in column {:?}", other.row, shown(&other.name, other.value), other.name));
    Some(WarningKind::OutlyingInput.with(format!(
        "row {row} has {value} in column {name:?}, far from its other values of {low} to {high}{more}{}. The fit sets such rows \
         apart. If that is a code for a missing value, pass --na {value}",
        others.take(MAX_NAMED).collect::<String>()
    )))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Table;
    use crate::options::{Knots, Options, Size};
    use crate::posterior::chain_warnings::mixing;
    use crate::testing::{rng, rows};

    fn shallow(knots: Knots) -> Run {
        let data = rows(20, 2, &mut rng(0));
        let table = Table::new(&["a", "b"], &data.x.rows(20), "y", &data.y).unwrap();
        let options = Options { depth: Size::Fixed(0), knots, warmup: Some(10), draws: Some(8), ..Options::default() };
        crate::fit(&table, &options, |_| {}).unwrap()
    }

    #[test]
    fn advice_names_nothing_that_the_run_has_already() {
        let deep = Run::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2/extended/run")).unwrap();
        let advice = |mut run: Run| {
            let member = run.leader_mut();
            member.record.stopped = Some(Stop::Modes);
            member.record.effort = Some(Effort::Normal);
            let chains = member.record.chains;
            member.probes.iter_mut().step_by(chains).flatten().for_each(|f| *f += 1.0);
            let summary = Summary::new(&run, 0.005).unwrap();
            let signal = Pattern { input: 0, kind: PatternKind::Signal, strength: 0.5 };
            let text = format!(
                "{} {}",
                mixing(&summary, run.leader()).unwrap(),
                pattern(&signal, &summary, run.leader()).unwrap()
            );
            ["--chains", "--depth 0", "--knots", "--local yes"].map(|flag| text.contains(flag))
        };
        assert_eq!(advice(deep), [true, true, true, false]);
        assert_eq!(advice(shallow(Knots::Fixed(8, 8))), [true, false, true, true]);
        assert_eq!(advice(shallow(Knots::All)), [true, false, false, true]);
    }

    #[test]
    fn a_fit_with_any_divergence_has_not_passed_every_check() {
        let mut run = shallow(Knots::All);
        run.leader_mut().record.counts.iter_mut().for_each(|counts| (counts.trajectories, counts.failed) = (1000, 0));
        run.leader_mut().record.validation = None;
        run.leader_mut().stats.iter_mut().for_each(|stats| stats.divergences = 0.0);
        let verdict = |run: &Run| {
            let summary = Summary::new(run, 0.005).unwrap();
            assert!(summary.warnings.iter().all(|warning| warning.kind != WarningKind::Divergences));
            let summary = Summary { stable: true, converged: true, warnings: Vec::new(), ..summary };
            (summary.sentence().contains("show no fault"), summary.caveats.concat().contains("21 of the traj"))
        };
        assert_eq!(verdict(&run), (true, false));
        run.leader_mut().stats[..21].iter_mut().for_each(|stats| stats.divergences = 1.0);
        assert_eq!(verdict(&run), (false, true));
    }
}
