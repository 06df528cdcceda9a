//! The sections of a run of several outputs: what holds for all, and then each one's own.

use maud::{Markup, html};

use super::verdict::sentence;
use super::{effects, importance, ranked};
use crate::error::Result;
use crate::posterior::Summary;
use crate::store::Run;

pub fn sections(run: &Run, summary: &Summary, threshold: f64) -> Result<Markup> {
    let scores = summary.classes.as_ref().and_then(|classes| classes.held_out.zip(classes.constant));
    Ok(html! {
        section.verdict.doubtful[!summary.warnings.is_empty()] {
            h2 { (summary.verdict) }
            @if let Some((own, constant)) = scores {
                p {
                    (format!(
                        "It names the right class for {:.0}% of {} held-out rows, and a constant for {:.0}%. Their mean log probability is {:.3}, and {:.3} under the constant.",
                        100.0 * own.accuracy, own.rows, 100.0 * constant.accuracy, own.log_density, constant.log_density
                    ))
                }
            }
            ul { @for warning in &summary.warnings { li { (sentence(&warning.to_string())) } } }
        }
        @if summary.classes.is_some() { (importance::section(summary, &ranked(summary), threshold)?) }
        @for (output, own) in run.outputs().into_iter().zip(&summary.outputs) {
            details open[summary.classes.is_none()] {
                summary { b { (own.target) } }
                @if summary.classes.is_some() {
                    (importance::section(own, &ranked(own), threshold)?)
                    (effects::section(output, own, &ranked(own))?)
                } @else {
                    (output.sections(own, threshold, None)?)
                }
            }
        }
    })
}
