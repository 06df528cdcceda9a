//! Why a few telling rows got their predictions.

use maud::{Markup, html};

use super::plot::{ACCENT, Axis, INK, Mark, OPPOSITE, Plot};
use crate::error::Result;
use crate::posterior::{Explanation, Predictor};
use crate::stats::saturated;
use crate::store::Run;
use crate::text::{figure, shortened};

/// The training rows among which the telling ones are sought.
const ROWS: usize = 256;
/// The most bars in a plot. The last then stands for all the other inputs.
const MAX_BARS: usize = 8;

pub fn section(run: &Run) -> Result<Markup> {
    if run.inputs().len() < 2 {
        return Ok(html! {});
    }
    let (predictor, mut rows) = (Predictor::new(run, 0.95)?, run.leader().user_rows());
    rows.truncate(ROWS);
    let mut plots = Vec::new();
    if let Some(classes) = run.classes() {
        let all = predictor.probabilities(&rows.concat())?;
        for (class, name) in classes.iter().enumerate().take(3) {
            let row = (0..rows.len()).max_by(|&a, &b| all[a][class].total_cmp(&all[b][class])).unwrap_or(0);
            let why = &predictor.explain(&rows[row], &[])?[0][class];
            plots.push(bars(run, &rows[row], why, &format!("P({})", shortened(name, 12))).html()?);
        }
    } else {
        let (means, mut order) = (predictor.means(&rows.concat(), &[])?, Vec::from_iter(0..rows.len()));
        order.sort_by(|&a, &b| means[a].total_cmp(&means[b]));
        for (label, place) in [("low", 0), ("typical", rows.len() / 2), ("high", rows.len() - 1)] {
            let row = &rows[order[place]];
            plots.push(bars(run, row, &predictor.explain(row, &[])?[0][0], label).html()?);
        }
    }
    let caption = "How far each input's value moves the prediction of some training rows from that of the average row, as Shapley \
                   values. The flag --explain-out of dhgp predict gives them for any row.";
    Ok(super::section("Why these predictions", caption, &plots))
}

fn bars(run: &Run, row: &[f64], Explanation { base, shares, .. }: &Explanation, label: &str) -> Plot {
    let names = run.inputs();
    let mut inputs = Vec::from_iter(0..shares.len());
    inputs.sort_by(|&a, &b| shares[b].abs().total_cmp(&shares[a].abs()));
    let (shown, others) = inputs.split_at(if inputs.len() > MAX_BARS { MAX_BARS - 1 } else { inputs.len() });
    let value = |j: usize| match row[j] {
        own if own.is_nan() => "?".to_owned(),
        own if run.is_date(j) => run.text(j, own.round()),
        own if run.is_numeric(j) => figure(own),
        own => run.text(j, own),
    };
    let named = shown.iter().map(|&j| (format!("{} = {}", shortened(&names[j], 11), value(j)), shares[j]));
    let rest =
        (!others.is_empty()).then(|| ("the other inputs".into(), saturated(others.iter().map(|&j| shares[j]).sum())));
    let (names, lengths): (Vec<String>, Vec<f64>) = named.chain(rest).rev().unzip();
    let bar = |(place, &length): (usize, &f64)| {
        let y = place as f64;
        Mark::Cell([(0.0, y - 0.35), (length, y + 0.35)], if length < 0.0 { OPPOSITE } else { ACCENT })
    };
    let zero = Mark::Line(vec![(0.0, -0.5), (0.0, names.len() as f64 - 0.5)], INK, 1.0);
    let mean = shares.iter().fold(*base, |sum, share| saturated(sum + share));
    let title = format!("{label}: {}, from {}", figure(mean), figure(*base));
    Plot {
        description: format!("the inputs' shares of a prediction, {title}"),
        size: (490, 70 + 22 * names.len() as u32),
        x: Axis::around(&title, lengths.iter().copied().chain([0.0])),
        marks: lengths.iter().enumerate().map(bar).chain([zero]).collect(),
        y: Axis::named("", names),
    }
}
