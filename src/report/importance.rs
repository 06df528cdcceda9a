//! Each input's importance, with its interval.

use maud::{Markup, html};

use super::Ranked;
use super::plot::{ACCENT, Axis, FADED, Mark, Plot, faint};
use crate::error::Result;
use crate::posterior::Summary;
use crate::text::counted;

/// The bounds on the inputs in the plot. The table has them all.
const MIN_PLOTTED: usize = 10;
const MAX_PLOTTED: usize = 30;
/// The inactive inputs that the plot shows after the active ones.
const RUNNERS_UP: usize = 3;
const MAX_PAIRS: usize = 5;

pub fn section(summary: &Summary, ranked: &Ranked, threshold: f64) -> Result<Markup> {
    let all: Vec<_> = ranked.active.iter().chain(&ranked.inactive).map(|&input| &summary.inputs[input]).collect();
    let shown = &all[..(ranked.active.len() + RUNNERS_UP).clamp(MIN_PLOTTED, MAX_PLOTTED).min(all.len())];
    let mut marks = Vec::new();
    for (place, input) in shown.iter().rev().enumerate() {
        let y = place as f64;
        let colour = if input.active > 0.5 { ACCENT } else { FADED };
        marks.push(Mark::Cell([(0.0, y - 0.32), (input.importance, y + 0.32)], faint(colour, 0.25)));
        marks.extend(input.main_effect.map(|main| Mark::Cell([(0.0, y - 0.32), (main, y + 0.32)], faint(colour, 0.3))));
        marks.push(Mark::Line(input.importance_interval.map(|x| (x, y)).into(), colour, 2.0));
        marks.push(Mark::Dots(vec![(input.importance, y)], colour, 3.5));
    }
    let max = shown.iter().map(|input| input.importance_interval[1].max(input.importance)).fold(0.01, f64::max);
    let plot = Plot {
        description: "the importance of the inputs".into(),
        size: (990, 60 + 22 * shown.len() as u32),
        x: Axis::exactly("importance", [0.0, 1.03 * max]),
        y: Axis::named("", shown.iter().rev().map(|input| input.name.clone()).collect()),
        marks,
    };
    let part = if shown.len() < all.len() {
        format!(" These are the top {} of {}.", shown.len(), counted(all.len(), "input"))
    } else {
        String::new()
    };
    let caption = format!(
        "Each input's total effect and its 95% interval: how much the prediction changes when that input alone is taken from \
         another row, beside the response's variance. The stronger part of a bar is its main effect, and the rest comes with other \
         inputs. Among correlated inputs a total effect can exceed 1. Grey ones are probably below {threshold}.{part}"
    );
    let table = html! {
        details {
            summary { "The figures of every input" }
            table {
                tr { th { "input" } th { "importance" } th { "95% interval" } th { "P(active)" } th { "its error" } th { "its prior" } th { "main effect" } th { "stand-ins" } }
                @for input in &all {
                    @let [low, high] = input.importance_interval;
                    tr {
                        td { (input.name) }
                        td { (format!("{:.4}", input.importance)) }
                        td { (format!("{low:.4} to {high:.4}")) }
                        td { (format!("{:.2}", input.active)) }
                        td { (format!("{:.2}", input.active_error)) }
                        td { @if let Some(prior) = input.active_prior { (format!("{prior:.4}")) } }
                        td { @if let Some(main) = input.main_effect { (format!("{main:.4}")) } }
                        td { (input.stand_ins.iter().map(|other| other.name.as_str()).collect::<Vec<_>>().join(", ")) }
                    }
                }
            }
        }
    };
    let groups = summary
        .groups
        .iter()
        .map(|group| (format!("{} ({}), as a group", group.name, group.inputs.join(", ")), group.importance));
    let pairs = summary
        .interactions
        .iter()
        .take(MAX_PAIRS)
        .map(|pair| (format!("the interaction of {}", pair.inputs.join(" and ")), pair.importance));
    let together: Vec<_> = groups.chain(pairs).collect();
    let together = html! {
        @if !together.is_empty() {
            table {
                tr { th { "inputs together" } th { "importance" } }
                @for (name, importance) in together { tr { td { (name) } td { (format!("{importance:.4}")) } } }
            }
        }
    };
    Ok(super::section("Which inputs matter", &caption, &[plot.html()?, together, table]))
}
