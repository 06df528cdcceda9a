//! A series, and its forecast with a band.

use maud::{Markup, html};

use super::plot::{ACCENT, Axis, INK, Mark, Plot, faint};
use crate::error::Result;
use crate::posterior::{Checks, Predictor};
use crate::stats::{distinct, quantile};
use crate::store::Run;

/// The forecast goes on for this share of the times that are shown, in at most `MAX_STEPS` of the series' own steps.
const AHEAD: f64 = 0.25;
const MAX_STEPS: usize = 100;

pub fn section(run: &Run) -> Result<Markup> {
    let Some(time) = run.stack.as_ref().and_then(|stack| stack.time) else { return Ok(html! {}) };
    let mut rows: Vec<(Vec<f64>, f64)> = match run.held_table().filter(|own| !own.0.has_outputs()) {
        Some((table, _)) => (0..table.rows()).map(|row| (table.inputs_of(row..row + 1), table.response(row))).collect(),
        None => {
            let Checks { checks, rows } = run.checks();
            rows.into_iter()
                .zip(checks)
                .map(|(row, own)| (row, run.leader().record.of_probability(own.observed)))
                .collect()
        }
    };
    let name = &run.inputs()[time];
    let map = run.scaling().inputs.iter().find(|own| own.name == *name);
    let Some([first, last]) = map.and_then(|own| own.bulk.or(own.range)) else { return Ok(html! {}) };
    rows.retain(|own| (first..=last).contains(&own.0[time]));
    rows.sort_by(|a, b| a.0[time].total_cmp(&b.0[time]));
    let times = distinct(&Vec::from_iter(rows.iter().map(|own| own.0[time])));
    let mut gaps = Vec::from_iter(times.windows(2).map(|own| own[1] - own[0]));
    let Some((latest, _)) = rows.last().filter(|_| !gaps.is_empty()) else { return Ok(html! {}) };
    // Months and years differ in length, so an even series steps by its mean gap.
    let (median, even) = (quantile(&mut gaps, 0.5), (last - first) / gaps.len() as f64);
    let step = if (even / median - 1.0).abs() < 0.03 { even } else { median };
    let count = ((AHEAD * (last - first) / step) as usize).clamp(2, MAX_STEPS);
    let later = Vec::from_iter((1..=count).map(|index| last + index as f64 * step));
    let x = later.iter().flat_map(|&own| [&latest[..time], &[own], &latest[time + 1..]].concat());
    let predictions = Predictor::new(run, 0.95)?.predict(&Vec::from_iter(x))?;
    let shown = last - count as f64 * step / AHEAD - step;
    let data = Vec::from_iter(rows.iter().map(|(row, y)| (row[time], *y)).filter(|own| own.0 >= shown));
    let ahead = || later.iter().copied().zip(&predictions);
    let ends = predictions.iter().flat_map(|own| [own.y_lower, own.y_upper]);
    let plot = Plot {
        description: "the series and its forecast".into(),
        size: (990, 360),
        x: Axis { dates: run.is_date(time), ..Axis::around(name, data.iter().map(|own| own.0).chain(later.clone())) },
        y: Axis::around(run.target(), data.iter().map(|own| own.1).chain(ends)),
        marks: vec![
            Mark::Band(ahead().map(|(x, own)| (x, [own.y_lower, own.y_upper])).collect(), faint(ACCENT, 0.2)),
            Mark::Line(ahead().map(|(x, own)| (x, own.mean)).collect(), ACCENT, 1.5),
            Mark::Line(if times.len() == rows.len() { data.clone() } else { Vec::new() }, faint(INK, 0.3), 1.0),
            Mark::Dots(data, faint(INK, 0.5), 2.0),
        ],
    };
    let others = if latest.len() > 1 { " The other inputs stay as they are in the latest row." } else { "" };
    let caption =
        format!("The training rows, and the forecast with the band that holds 95% of new observations.{others}");
    Ok(super::section("The forecast", &caption, &[plot.html()?]))
}
