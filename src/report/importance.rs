//! Each input's importance, with its interval.

use maud::{Markup, html};

use super::Ranked;
use super::plot::{ACCENT, Axis, FADED, Mark, Plot, faint};
use super::text::counted;
use crate::error::Result;
use crate::posterior::Summary;

/// The bounds on the inputs in the plot. The table has them all.
const MIN_PLOTTED: usize = 10;
const MAX_PLOTTED: usize = 30;
/// The inactive inputs that the plot shows after the active ones.
const RUNNERS_UP: usize = 3;

pub fn section(summary: &Summary, ranked: &Ranked, threshold: f64) -> Result<Markup> {
    let all: Vec<_> = ranked.active.iter().chain(&ranked.inactive).map(|&input| &summary.inputs[input]).collect();
    let shown = &all[..(ranked.active.len() + RUNNERS_UP).clamp(MIN_PLOTTED, MAX_PLOTTED).min(all.len())];
    let mut marks = Vec::new();
    for (place, input) in shown.iter().rev().enumerate() {
        let y = place as f64;
        let colour = if input.active > 0.5 { ACCENT } else { FADED };
        marks.push(Mark::Cell([(0.0, y - 0.32), (input.importance, y + 0.32)], faint(colour, 0.25)));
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
        "The share of the variance that involves each input, alone or with others, and its 95% interval. Grey ones are \
         probably below {threshold}.{part}"
    );
    let table = html! {
        details {
            summary { "The figures of every input" }
            table {
                tr { th { "input" } th { "importance" } th { "95% interval" } th { "P(active)" } }
                @for input in &all {
                    @let [low, high] = input.importance_interval;
                    tr {
                        td { (input.name) }
                        td { (format!("{:.4}", input.importance)) }
                        td { (format!("{low:.4} to {high:.4}")) }
                        td { (format!("{:.2}", input.active)) }
                    }
                }
            }
        }
    };
    Ok(super::section("Which inputs matter", &caption, &[plot.html()?, table]))
}
