//! How well a run predicts rows that it has not seen, beside a linear model and a constant.

use std::collections::HashSet;

use super::{Part, name, named};
use crate::model::Observation;
use crate::options::Likelihood;
use crate::posterior::stacking::{log_density, rmse};
use crate::posterior::{ClassScore, Summary};
use crate::stats::mean;
use crate::store::{Run, Validation};
use crate::text::{counted, decimals, figure};

pub fn part(run: &Run, summary: &Summary) -> Part {
    let heading = |rows: usize| {
        let by = summary.validated_by.as_ref().map_or(String::new(), |own| format!(", held out by {}", name(own)));
        format!("How well it predicts {}, by cross-validation{by}", counted(rows, "row"))
    };
    let unchecked = || Part {
        heading: "How well it predicts".into(),
        sentences: vec!["No rows were held out; `dhgp score` measures the error on a test table.".into()],
        ..Part::default()
    };
    if let Some(classes) = &summary.classes {
        let Some((own, constant)) = classes.held_out.zip(classes.constant) else { return unchecked() };
        let row = |label: &str, score: ClassScore| {
            vec![label.into(), percent(score.accuracy), decimals(-score.log_density, 3), String::new()]
        };
        let table = vec![texts(["", "right", "log loss", ""]), row("this fit", own), row("a constant", constant)];
        return Part { heading: heading(own.rows), table, sentences: Vec::new() };
    }
    let Some(checked) = &summary.validation else { return unchecked() };
    Part { heading: heading(checked.rows), table: table(run, summary, checked), sentences: noise(run, summary) }
}

fn texts<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).into()
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The errors: as a log loss for yes or no, and otherwise as a root mean square.
fn table(run: &Run, summary: &Summary, checked: &Validation) -> Vec<Vec<String>> {
    let is_event = summary.event.is_some();
    let error = |rmse: f64, log_density: f64| if is_event { decimals(-log_density, 3) } else { figure(rmse) };
    let row = |label: &str, own: &Validation, remark: String| {
        let second = if is_event { own.auc } else { Some(own.r2) };
        let second = second.map(|own| decimals(own, 3)).unwrap_or_default();
        vec![label.into(), error(own.rmse, own.log_density), second, remark]
    };
    // Without noise the intervals were widened until they held these very rows.
    let coverage = |own: &Validation| match is_event || own.inflation.is_some() {
        true => String::new(),
        false => format!("{:.0}% lie within their 95% interval", 100.0 * own.coverage),
    };
    let header = if is_event { ["", "log loss", "AUC", ""] } else { ["", "RMSE", "R²", ""] };
    let mut all = vec![texts(header), row("this fit", checked, coverage(checked))];
    if let Some((whole, line)) = run.stack.as_ref().and_then(|own| Some((own, own.line?))) {
        let seen: HashSet<usize> = whole.rows.iter().skip(line.first).take(line.rows).map(|own| own.row).collect();
        let stack = run.judged().unwrap_or(whole);
        let pairs = stack.rows.iter().copied().zip(stack.figures.forecasts.iter().copied());
        let (rows, own): (Vec<_>, Vec<_>) = pairs.filter(|own| seen.contains(&own.0.row)).unzip();
        let (count, own) = (line.rows, error(rmse(&rows, &own), log_density(&rows, &own)));
        let part = (count < checked.rows && !rows.is_empty())
            .then(|| format!("on {count} of the rows, where this fit has {own}"));
        all.push(texts(["a linear model", &error(line.rmse, line.log_density), "", &part.unwrap_or_default()]));
    }
    let share = mean(&Vec::from_iter(run.checks().checks.iter().map(|own| own.observed)));
    let entropy: f64 = [share, 1.0 - share].iter().filter(|&&own| own > 0.0).map(|own| -own * own.ln()).sum();
    all.push(texts(["a constant", &error(checked.response_sd, -entropy), "", ""]));
    if let Some(own) = checked.ahead.as_deref() {
        let remark = [format!("on {} forecast from earlier ones", counted(own.rows, "row")), coverage(own)];
        all.push(row("this fit, ahead", own, remark.join("; ").trim_end_matches("; ").into()));
    }
    all
}

/// What kind of response the fit takes it for.
fn noise(run: &Run, summary: &Summary) -> Vec<String> {
    let (record, target) = (&run.leader().record, name(&summary.target));
    if let Some(event) = &summary.event {
        return vec![format!("It predicts the probability that {target} is {:?}.", name(event))];
    }
    let varying = record.scaling.response_model.varying.iter().flat_map(|own| &own.inputs);
    let mut varying = Vec::from_iter(varying.map(|&(j, _)| &record.scaling.inputs[j].name));
    varying.sort();
    varying.dedup();
    let shape = match record.observation() {
        _ if !varying.is_empty() => format!(", and varies with {}", named(varying, 4)),
        _ if summary.likelihood == Likelihood::Student => ", with occasional far larger errors".into(),
        Observation::Lognormal => format!(", and grows in proportion to {target}"),
        Observation::Family(_) => ", and is that of counts".into(),
        _ => String::new(),
    };
    let noise = match summary.noise_free {
        true => format!(
            "It takes {target} to have no noise, as a simulator's output has none. If it is measured, pass --noise constant."
        ),
        false => format!("The noise that no input explains has an sd of about {}{shape}.", figure(summary.noise_sd)),
    };
    let stages = summary.hurdle.iter().filter(|own| own.event.is_some()).map(|own| &own.target);
    let hurdle =
        (!summary.hurdle.is_empty()).then(|| format!("The chance of {} has a fit of its own.", named(stages, 2)));
    [noise].into_iter().chain(hurdle).collect()
}
