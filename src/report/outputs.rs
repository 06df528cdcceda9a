//! The sections of a run of several outputs: what holds for all, and then each one's own.

use maud::{Markup, html};

use super::{effects, importance, overview, ranked, reasons};
use crate::error::Result;
use crate::posterior::{Overview, Summary};
use crate::store::Run;

pub fn sections(run: &Run, summary: &Summary, threshold: f64) -> Result<Markup> {
    Ok(html! {
        @if summary.classes.is_some() {
            (overview::section(summary, &Overview::new(run, summary, None)?.responses[0].1))
            (importance::section(summary, &ranked(summary), threshold)?)
            (reasons::section(run)?)
        }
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
