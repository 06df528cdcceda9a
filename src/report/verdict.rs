//! What the fit found and how far to trust it, in plain words.

use maud::{Markup, html};

use super::Ranked;
use super::text::{counted, figure, tick};
use crate::posterior::Summary;

/// The most active inputs that the verdict names.
const MAX_NAMED: usize = 8;
/// An inactive input is in doubt if it has at least this probability of being active.
const IN_DOUBT: f64 = 0.05;

pub fn section(summary: &Summary, ranked: &Ranked, threshold: f64) -> Markup {
    html! {
        section.verdict.doubtful[!summary.warnings.is_empty()] {
            h2 { (summary.verdict) }
            p { (inputs(summary, ranked, threshold)) }
            @for (name, effect) in ranked.active.iter().take(MAX_NAMED).filter_map(|&j| Some((&summary.inputs[j].name, summary.inputs[j].linear?))) {
                p { "In the linear part, " b { (name) } " " (effect) "." }
            }
            p { (skill(summary)) }
            @if let Some(ahead) = summary.validation.as_ref().and_then(|own| own.ahead.as_ref()) {
                p { "Ahead in time it is typically off by " (figure(ahead.rmse)) (format!(", and {:.0}% of those rows lie within their 95% interval.", 100.0 * ahead.coverage)) }
            }
            p { (if summary.stacked { "The leading member's" } else { "The" }) " model of the response is " (summary.response_model) "." }
            ul { @for warning in summary.warnings.iter().map(ToString::to_string).chain(summary.caveats.clone()) { li { (sentence(&warning)) } } }
        }
    }
}

/// The table of an ensemble's members.
pub fn members(summary: &Summary) -> Markup {
    let caption = "The prediction is a mixture of independent fits, weighted by how well they predict held-out rows. The \
                   network and the chains below are those of the first.";
    let table = html! {
        table {
            tr { td { "member" } td { "weight" } td { "held-out RMSE" } }
            @for member in &summary.members {
                tr { td { (member.recipe) } td { (format!("{:.2}", member.weight)) } td { (member.rmse.map(figure).unwrap_or_default()) } }
            }
        }
    };
    html! { @if summary.stacked { (super::section("The members", caption, &[table])) } }
}

fn inputs(summary: &Summary, Ranked { active, inactive }: &Ranked, threshold: f64) -> Markup {
    let unsure = inactive.iter().filter(|&&input| summary.inputs[input].active >= IN_DOUBT).count();
    html! {
        @if active.is_empty() {
            "No input clearly affects " (summary.target) "."
        } @else {
            (summary.target) " depends on "
            @for (place, &input) in active.iter().take(MAX_NAMED).enumerate() {
                @if place > 0 { (if place + 1 == active.len() { " and " } else { ", " }) }
                b { (summary.inputs[input].name) }
            }
            @if active.len() > MAX_NAMED { " and " (active.len() - MAX_NAMED) " more" }
            "."
        }
        @if unsure > 0 { " The data leave " (counted(unsure, "input")) " in doubt." }
        @if inactive.len() > unsure && !active.is_empty() {
            " For " (counted(inactive.len() - unsure, "other input")) ", any effect is below " (tick(100.0 * threshold, 0.01)) "% of the variance"
            @if inactive.iter().any(|&input| !summary.inputs[input].stand_ins.is_empty()) { ", though some could stand in for one that matters" }
            "."
        }
    }
}

fn skill(summary: &Summary) -> String {
    let local = summary.local_share.map_or(String::new(), |share| {
        format!(
            " The local component, which follows the nearest training rows, carries {:.1}% of the variance.",
            100.0 * share
        )
    });
    let noise = match summary.event {
        Some(_) => String::new(),
        None if summary.noise_free => format!("The fit may miss a training row by about {}.", figure(summary.noise_sd)),
        None => format!("The noise has a standard deviation of about {}.{local}", figure(summary.noise_sd)),
    };
    let whole = summary.validated_by.as_ref().map_or(String::new(), |name| format!(" by {name}"));
    let unseen = summary.unseen();
    let Some(checked) = &summary.validation else { return noise };
    if let Some(auc) = checked.auc {
        return format!(
            "On {unseen} rows{whole}, it ranks an event above another row {:.0}% of the time (AUC).",
            100.0 * auc
        );
    }
    let percent = |r2: f64| match 100.0 * r2 {
        ..0.05 => "none".to_owned(),
        99.95.. => "over 99.9%".to_owned(),
        share => format!("{share:.1}%"),
    };
    let share = percent(checked.r2);
    let of_logarithm =
        summary.r2_of_logarithm().map_or(String::new(), |r2| format!(" ({} of the logarithm's)", percent(r2)));
    let coverage = match checked.inflation {
        Some(_) => "its intervals are scaled to hold them".to_owned(),
        None => format!("{:.0}% of them lie within their 95% interval", 100.0 * checked.coverage),
    };
    format!(
        "On {unseen} rows{whole}, it explains {share} of the variance{of_logarithm} and is typically off by {}; \
         {coverage}. {noise}",
        figure(checked.rmse)
    )
}

pub fn sentence(warning: &str) -> String {
    let mut letters = warning.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}
