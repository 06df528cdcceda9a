//! A benchmark's times as a plot.

use plotters::style::text_anchor::HPos;

use super::plot::{ACCENT, Axis, INK, Mark, Plot, Point};
use crate::bench::{FitTiming, Timing};
use crate::error::Result;

/// The pixels of the plot, and the part of its width that is left free for the lines' names.
const SIZE: (u32, u32) = (720, 420);
const ROOM_FOR_NAMES: f64 = 0.45;

/// One time, on one device, of one kind of work.
struct Time<'a> {
    device: &'a str,
    work: &'a str,
    rows: usize,
    seconds: f64,
}

impl Timing {
    /// An SVG file of a gradient's seconds against the rows, on each device, at the first timing's other sizes.
    pub fn plot(timings: &[Self]) -> Result<String> {
        let alike = timings.iter().filter(|own| (own.d, own.chains) == (timings[0].d, timings[0].chains));
        let times = alike.flat_map(|own| {
            let time = move |work, speed: Option<crate::Speed>| {
                Some(Time { device: kind(&own.device, own.software), work, rows: own.n, seconds: speed?.seconds })
            };
            [time("quiet", own.wide_gradient), time("noisy", Some(own.gradient))].into_iter().flatten()
        });
        plot("Seconds for a gradient of all the chains", &times.collect::<Vec<_>>())
    }
}

impl FitTiming {
    /// An SVG file of a whole fit's seconds against the rows, on each device.
    pub fn plot(timings: &[Self]) -> Result<String> {
        let times = timings.iter().map(|own| Time {
            device: kind(&own.device, own.software),
            work: &own.table,
            rows: own.n,
            seconds: own.total_seconds,
        });
        plot("Seconds for a whole fit", &times.collect::<Vec<_>>())
    }
}

fn kind(device: &str, software: bool) -> &'static str {
    match (device, software) {
        (_, true) => "Software adapter",
        ("gpu", _) => "GPU",
        _ => "CPU",
    }
}

fn plot(title: &str, times: &[Time]) -> Result<String> {
    let point = |time: &Time| ((time.rows as f64).log10(), time.seconds.log10());
    let mut lines: Vec<_> = times.iter().map(|time| (time.device, time.work)).collect();
    lines.sort_unstable();
    lines.dedup();
    let marks = lines.into_iter().flat_map(|line @ (device, work)| {
        let mut points: Vec<Point> = times.iter().filter(|time| (time.device, time.work) == line).map(point).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let colour = if device == "CPU" { INK } else { ACCENT };
        let name = Mark::Text(points[points.len() - 1], format!("\u{2003}{device}, {work}"), HPos::Left, colour);
        [Mark::Line(points.clone(), colour, 1.5), Mark::Dots(points, colour, 3.0), name]
    });
    let mut x = Axis::decades("Rows", times.iter().map(|time| point(time).0));
    x.range[1] += ROOM_FOR_NAMES * (x.range[1] - x.range[0]);
    let y = Axis::decades(title, times.iter().map(|time| point(time).1));
    Plot { description: title.to_owned(), size: SIZE, x, y, marks: marks.collect() }.file()
}
