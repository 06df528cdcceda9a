//! The words of `dhgp summary`, and the figures behind its `--details`.

use maud::{Markup, html};

use crate::posterior::{Part, Summary};
use crate::text::{figure, sentence};

pub fn section(summary: &Summary, parts: &[Part]) -> Markup {
    html! {
        section.verdict.doubtful[!summary.warnings.is_empty()] {
            @for Part { heading, table, sentences } in parts {
                h2 { (heading) }
                @if let Some((header, rows)) = table.split_first() {
                    table.words {
                        tr { @for cell in header { th { (cell) } } }
                        @for row in rows { tr { @for cell in row { td { (cell) } } } }
                    }
                }
                @for own in sentences { p { (own) } }
            }
        }
    }
}

/// The table of an ensemble's members.
pub fn members(summary: &Summary) -> Markup {
    let caption = "The prediction is a mixture of independent fits, weighted by how well they predict held-out rows. The \
                   network and the chains below are those of the first.";
    let table = html! {
        table {
            tr { th { "member" } th { "weight" } th { "held-out RMSE" } }
            @for member in &summary.members {
                tr {
                    td { (member.recipe) }
                    td.weight { meter value=(format!("{:.2}", member.weight)) {} (format!(" {:.2}", member.weight)) }
                    td { (member.rmse.map(figure).unwrap_or_default()) }
                }
            }
        }
    };
    html! { @if summary.stacked { (super::section("The members", caption, &[table])) } }
}

/// The verdict, and every warning in full.
pub fn details(summary: &Summary) -> Markup {
    let doubts = summary.warnings.iter().map(ToString::to_string).chain(summary.caveats.clone());
    html! {
        section {
            h2 { "The sampler's verdict" }
            p { (summary.verdict) }
            p { (if summary.stacked { "The leading member's" } else { "The" }) " model of the response is " (summary.response_model) "." }
            ul { @for doubt in doubts { li { (sentence(&doubt)) } } }
        }
    }
}
