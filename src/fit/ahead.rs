//! Holds out a table's last spans of time, from rolling origins (Tashman, 2000).

use super::placement::Place;
use super::trials::Trials;
use crate::data::{Table, some_rows};
use crate::error::{Error, Result};
use crate::options::{MemberSize, Recipe};
use crate::store::Stack;

/// Each span has one in so many of the different times.
const SPANS: usize = 10;
/// The spans that are held out: of a table of up to so many rows, and of a longer one.
const ORIGINS: [usize; 2] = [3, 1];
const SHORT_ROWS: usize = 2000;
/// The most rows of a span that are predicted.
const MAX_ROWS: usize = 1000;

/// For each origin: the rows up to it, and some in the span after it.
fn origins(table: &Table, time: usize) -> Vec<[Vec<usize>; 2]> {
    let (values, times) = (table.column(time), table.usual_times(time));
    let end = |spans: usize| times[times.len() - 1 - spans * (times.len() / SPANS)];
    let origin = |spans: usize| {
        let (later, seen): (Vec<usize>, _) = (0..values.len()).partition(|&row| values[row] > end(spans + 1));
        let span: Vec<usize> = later.into_iter().filter(|&row| values[row] <= end(spans)).collect();
        [seen, some_rows(span, MAX_ROWS, spans)]
    };
    (0..ORIGINS[usize::from(table.rows() > SHORT_ROWS)]).filter(|_| times.len() >= SPANS).map(origin).collect()
}

/// Has each of the `stack`'s recipes predict those spans, at the small size and within this `share` of the time.
pub fn predict_later_rows(trials: &Trials, stack: &mut Stack, share: f64) -> Result<()> {
    let origins = stack.time.map_or(Vec::new(), |time| origins(trials.table, time));
    let lesser = |recipe: Recipe| Recipe { size: Some(MemberSize::Small), searches_further: false, ..recipe };
    let tasks: Vec<_> =
        stack.entries.iter().flat_map(|entry| origins.iter().map(|own| (lesser(entry.recipe), own))).collect();
    let trial = |index, &(recipe, rows): &(Recipe, &[Vec<usize>; 2]), place: Place| {
        trials.trial_ahead(recipe, rows, stack.fitted + index, place)
    };
    let mut results = trials.each(&tasks, (Some(MemberSize::Small), true), share, trial)?.into_iter();
    stack.fitted += tasks.len();
    for entry in &mut stack.entries {
        let own: Vec<_> = results.by_ref().take(origins.len()).collect();
        entry.ahead = match own.into_iter().collect::<Result<Vec<_>>>() {
            Err(Error::Input(_) | Error::Numerical(_)) => Vec::new(),
            by_origin => by_origin?.concat(),
        };
    }
    let rows = origins.iter().enumerate().flat_map(|(origin, [_, span])| span.iter().map(move |&row| (row, origin)));
    stack.later_rows = rows.map(|(row, origin)| trials.held_out_row(row, origin)).collect();
    Ok(())
}
