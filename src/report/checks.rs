//! The left-out rows: predicted against observed, and how often the intervals hold.

use maud::{Markup, html};
use statrs::distribution::{Binomial, DiscreteCDF};

use super::plot::{ACCENT, Axis, FADED, Mark, Plot, faint};
use crate::error::Result;
use crate::posterior::{Score, Summary};
use crate::store::{LooCheck, Run};
use crate::text::{counted, decimals, figure};

const TITLE: &str = "Predictions against the truth";
const SIZE: (u32, u32) = (490, 400);
/// The fewest rows in a group of like probability, and the most groups.
const MIN_GROUP: usize = 20;
const MAX_GROUPS: usize = 10;

pub fn section(run: &Run, summary: &Summary) -> Result<Markup> {
    let unseen =
        if summary.held_out { "by fits that had not seen it" } else { "as if it had been left out of the fit" };
    let checks = &run.checks().checks;
    if checks.is_empty() {
        return Ok(super::section(TITLE, "This run keeps no left-out rows. Fit again to see them.", &[]));
    }
    if let Some(event) = &summary.event {
        let auc = summary.validation.as_ref().and_then(|checked| checked.auc);
        let caption = format!(
            "{}, each predicted {unseen}. The first plot is the calibration: rows of like probability \
        are grouped, and a dot outside the grey band, which allows for chance, means probabilities that are off. The second is the \
        ROC curve{}.",
            counted(checks.len(), "training row"),
            auc.map_or(String::new(), |auc| format!(", with an area (AUC) of {auc:.3}"))
        );
        let mut sorted = checks.clone();
        sorted.sort_by(|a, b| b.predicted.total_cmp(&a.predicted));
        return Ok(super::section(TITLE, &caption, &[reliability(&sorted, event).html()?, roc(&sorted).html()?]));
    }
    let points: Vec<_> = checks.iter().map(|check| (check.observed, check.predicted)).collect();
    let x = Axis::around(&format!("observed {}", summary.target), points.iter().flat_map(|&(x, y)| [x, y]));
    let marks =
        vec![Mark::Line(x.range.map(|end| (end, end)).into(), FADED, 1.0), Mark::Dots(points, faint(ACCENT, 0.4), 2.0)];
    let y = Axis { title: "predicted".into(), ..x.clone() };
    let scatter = Plot { description: "predicted against observed".into(), size: SIZE, x, y, marks };
    let caption = format!(
        "{}, each predicted {unseen}. The second plot is the calibration: a curve below the \
         grey band, which allows for chance, means intervals that are too narrow, and one above it too wide.",
        counted(checks.len(), "training row")
    );
    Ok(super::section(TITLE, &caption, &[scatter.html()?, calibration(checks).html()?]))
}

pub fn test_scores(name: &str, score: &Score) -> Markup {
    let figures = [
        ("root mean square error", figure(score.rmse)),
        ("mean absolute error", figure(score.mae)),
        ("mean log density", decimals(score.log_density, 3)),
        ("CRPS", figure(score.crps)),
        (&format!("within their {:.0}% interval", 100.0 * score.level), format!("{:.1}%", 100.0 * score.coverage)),
    ];
    let table = html! {
        table { @for (label, value) in figures.into_iter().chain(score.auc.map(|auc| ("AUC", format!("{auc:.3}")))) { tr { td { (label) } td { (value) } } } }
    };
    super::section("On the test table", &format!("{} of {name}.", counted(score.rows, "row")), &[table])
}

/// The central 95% of the share of so many trials that succeed.
fn chance(probability: f64, trials: usize) -> [f64; 2] {
    match Binomial::new(probability, trials as u64) {
        Ok(count) if 0.0 < probability && probability < 1.0 => {
            [0.025, 0.975].map(|tail| count.inverse_cdf(tail) as f64 / trials as f64)
        }
        _ => [probability; 2],
    }
}

/// The share of events against their predicted probability, in equally full groups of the `sorted` rows.
fn reliability(sorted: &[LooCheck], event: &str) -> Plot {
    let groups = (sorted.len() / MIN_GROUP).clamp(1, MAX_GROUPS);
    let group = |index: usize| &sorted[index * sorted.len() / groups..(index + 1) * sorted.len() / groups];
    let share =
        |index: usize, of: fn(&LooCheck) -> f64| group(index).iter().map(of).sum::<f64>() / group(index).len() as f64;
    let points: Vec<_> =
        (0..groups).map(|index| (share(index, |row| row.predicted), share(index, |row| row.observed))).collect();
    let band: Vec<_> = points.iter().enumerate().map(|(index, &(x, _))| (x, chance(x, group(index).len()))).collect();
    let x = Axis::around(
        &format!("predicted probability of {event}"),
        points.iter().map(|point| point.1).chain(band.iter().flat_map(|at| at.1)),
    );
    let marks = vec![
        Mark::Band(band, faint(FADED, 0.3)),
        Mark::Line(x.range.map(|end| (end, end)).into(), FADED, 1.0),
        Mark::Dots(points, ACCENT, 3.5),
    ];
    let y = Axis { title: "observed share".into(), ..x.clone() };
    Plot { description: "the calibration of the probabilities".into(), size: SIZE, x, y, marks }
}

fn roc(sorted: &[LooCheck]) -> Plot {
    let events: f64 = sorted.iter().map(|row| row.observed).sum();
    let mut points = vec![(0.0, 0.0)];
    for row in sorted {
        let (x, y) = points[points.len() - 1];
        points.push((
            x + (1.0 - row.observed) / (sorted.len() as f64 - events).max(1.0),
            y + row.observed / events.max(1.0),
        ));
    }
    Plot {
        description: "the ROC curve".into(),
        size: SIZE,
        x: Axis::around("false positive rate", [0.0, 1.0]),
        y: Axis::around("true positive rate", [0.0, 1.0]),
        marks: vec![Mark::Line(vec![(0.0, 0.0), (1.0, 1.0)], FADED, 1.0), Mark::Line(points, ACCENT, 1.5)],
    }
}

fn calibration(checks: &[LooCheck]) -> Plot {
    let n = checks.len() as f64;
    let levels = || (0..=100).map(f64::from);
    let held = |level: f64| checks.iter().filter(|check| 200.0 * (check.pit - 0.5).abs() <= level).count() as f64;
    let chance = |level: f64| chance(level / 100.0, checks.len()).map(|share| 100.0 * share);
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
