//! The left-out rows' errors, against the fit and against the active inputs.

use maud::{Markup, html};

use super::Ranked;
use super::plot::{ACCENT, Axis, FADED, INK, Mark, Plot, Point, faint};
use crate::error::Result;
use crate::posterior::{Checks, Summary};
use crate::stats::{mean, saturated};
use crate::store::Run;

const MAX_INPUTS: usize = 5;
const MAX_DOTS: usize = 500;
/// The line joins the means of up to so many equally full bins, of at least so many rows.
const BINS: usize = 12;
const MIN_BIN_ROWS: usize = 10;

pub fn section(run: &Run, summary: &Summary, ranked: &Ranked) -> Result<Markup> {
    let Checks { checks, rows } = run.checks();
    if checks.is_empty() {
        return Ok(html! {});
    }
    let errors: Vec<f64> = checks.iter().map(|check| saturated(check.observed - check.predicted)).collect();
    let y = Axis::around("observed − predicted", errors.iter().copied());
    let against = |title: &str, dates: bool, places: Vec<f64>| {
        let points: Vec<Point> =
            places.into_iter().zip(errors.iter().copied()).filter(|point| !point.0.is_nan()).collect();
        let x = Axis { dates, ..Axis::around(title, points.iter().map(|point| point.0)) };
        let marks = vec![
            Mark::Line(x.range.map(|end| (end, 0.0)).into(), FADED, 1.0),
            Mark::Dots(points.iter().copied().take(MAX_DOTS).collect(), faint(ACCENT, 0.35), 1.8),
            Mark::Line(binned(points), INK, 1.5),
        ];
        Plot { description: format!("the errors against {title}"), size: (323, 250), x, y: y.clone(), marks }.html()
    };
    let mut plots = vec![against(
        &format!("predicted {}", summary.target),
        false,
        checks.iter().map(|check| check.predicted).collect(),
    )?];
    for &input in ranked.active.iter().filter(|&&input| run.is_numeric(input)).take(MAX_INPUTS) {
        plots.push(against(
            &summary.inputs[input].name,
            run.is_date(input),
            rows.iter().map(|row| row[input]).collect(),
        )?);
    }
    // Under a link the noise varies with the mean anyway.
    let funnel = if summary.event.is_some() || run.leader().record.model.likelihood.has_link() {
        ""
    } else {
        ", and a funnel is noise that varies"
    };
    let caption = &format!(
        "The {} rows' errors, with their running mean. A line that strays from 0 is signal that the fit has missed{funnel}.",
        summary.unseen()
    );
    Ok(super::section("What is left over", caption, &plots))
}

fn binned(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let bins = (points.len() / MIN_BIN_ROWS).min(BINS);
    let centre = |bin: usize| {
        let (x, y): (Vec<f64>, Vec<f64>) =
            points[bin * points.len() / bins..(bin + 1) * points.len() / bins].iter().copied().unzip();
        (mean(&x), mean(&y))
    };
    (0..bins).map(centre).collect()
}
