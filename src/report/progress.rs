//! How an experiment has gone: the best response against the number of runs.

use maud::{Markup, html};

use super::plot::{ACCENT, Axis, FADED, INK, Mark, Plot, Point};
use crate::error::Result;
use crate::store::Run;
use crate::suggest::FEW_ROWS;

pub fn section(run: &Run) -> Result<Markup> {
    let is_series = run.stack.as_ref().is_some_and(|stack| stack.time.is_some());
    let is_number = run.scaling().response_model.event.is_none() && !is_series && run.rows() <= FEW_ROWS;
    let table = is_number.then(|| run.held_table()).flatten().map(|own| own.0).filter(|own| !own.has_outputs());
    let Some(table) = table else { return Ok(html! {}) };
    let points: Vec<Point> =
        (0..table.rows()).map(|row| ((table.place(row) + 1) as f64, table.response(row))).collect();
    let so_far = |better: fn(f64, f64) -> f64| {
        let step = |best: &mut f64, &(run, y): &Point| {
            let before = std::mem::replace(best, better(*best, y));
            Some([(run, before), (run, *best)])
        };
        points.iter().scan(points[0].1, step).flatten().collect()
    };
    let plot = Plot {
        description: format!("the least and the greatest {} so far, against the number of runs", table.target),
        size: (656, 250),
        x: Axis::around("runs", points.iter().map(|point| point.0)),
        y: Axis::around(&table.target, points.iter().map(|point| point.1)),
        marks: vec![
            Mark::Dots(points.clone(), FADED, 2.5),
            Mark::Line(so_far(f64::max), ACCENT, 1.5),
            Mark::Line(so_far(f64::min), INK, 1.5),
        ],
    };
    let caption = "The responses in the table's order, with the greatest and the least so far. If the rows are an experiment's runs, a line \
                   that has long been flat says that more runs gain little.";
    Ok(super::section("The best so far", caption, &[plot.html()?]))
}
