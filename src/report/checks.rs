//! The left-out rows: predicted against observed, and how often the intervals hold.

use maud::Markup;
use statrs::distribution::{Binomial, DiscreteCDF};

use super::plot::{ACCENT, Axis, FADED, Mark, Plot, faint};
use super::text::counted;
use crate::error::Result;
use crate::posterior::Summary;
use crate::store::{LooCheck, Run};

const TITLE: &str = "How well it predicts";
const SIZE: (u32, u32) = (490, 400);

pub fn section(run: &Run, summary: &Summary) -> Result<Markup> {
    let checks = &run.excerpt.checks;
    let response = &run.record.scaling.response;
    if checks.is_empty() {
        return Ok(super::section(TITLE, "This run keeps no left-out rows. Fit again to see them.", &[]));
    }
    let points: Vec<_> =
        checks.iter().map(|check| (response.to_user(check.observed), response.to_user(check.predicted))).collect();
    let x = Axis::around(&format!("observed {}", summary.target), points.iter().flat_map(|&(x, y)| [x, y]));
    let marks =
        vec![Mark::Line(x.range.map(|end| (end, end)).into(), FADED, 1.0), Mark::Dots(points, faint(ACCENT, 0.4), 2.0)];
    let y = Axis { title: "predicted".into(), ..x.clone() };
    let scatter = Plot { description: "predicted against observed".into(), size: SIZE, x, y, marks };
    let caption = format!(
        "{}, each predicted as if it had been left out of the fit. The second plot is the calibration: a curve below the \
         grey band, which allows for chance, means intervals that are too narrow, and one above it too wide.",
        counted(checks.len(), "training row")
    );
    Ok(super::section(TITLE, &caption, &[scatter.html()?, calibration(checks).html()?]))
}

fn calibration(checks: &[LooCheck]) -> Plot {
    let n = checks.len() as f64;
    let levels = || (0..=100).map(f64::from);
    let held = |level: f64| checks.iter().filter(|check| 200.0 * (check.pit - 0.5).abs() <= level).count() as f64;
    let chance = |level: f64| match Binomial::new(level / 100.0, checks.len() as u64) {
        Ok(count) if 0.0 < level && level < 100.0 => {
            [0.025, 0.975].map(|tail| 100.0 * count.inverse_cdf(tail) as f64 / n)
        }
        _ => [level; 2],
    };
    Plot {
        description: "the calibration of the intervals".into(),
        size: SIZE,
        x: Axis::exactly("probability of the interval, %", [0.0, 100.0]),
        y: Axis::exactly("rows within it, %", [0.0, 100.0]),
        marks: vec![
            Mark::Band(levels().map(|level| (level, chance(level))).collect(), faint(FADED, 0.3)),
            Mark::Line(levels().map(|level| (level, 100.0 * held(level) / n)).collect(), ACCENT, 1.5),
        ],
    }
}
