//! Compares runs of one table by the rows that each has predicted without seeing them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::caveats::MAX_UNRELIABLE;
use crate::error::{Result, refuse};
use crate::stats::{mean, saturated, standard_error};
use crate::store::{HeldOut, LeftOut, Run};

/// With fewer rows in common there is no standard error to speak of.
const MIN_ROWS: usize = 5;

/// How some runs predict the same rows. It serialises to the output of `dhgp compare --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The rows that all of them have predicted.
    pub rows: usize,
    /// The best first.
    pub runs: Vec<Compared>,
    /// What the figures should be read with.
    pub notes: Vec<String>,
}

/// One run of a [`Comparison`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Compared {
    /// The name that it was given.
    pub name: String,
    /// The mean log density of the rows' responses, in their units.
    pub log_density: f64,
    /// That less the best run's.
    pub difference: f64,
    /// The standard error of the difference, from the pairs of rows. Copies of a row and the rows of a block count as one.
    pub difference_error: f64,
    /// Whether the rows were held out of whole fits. Otherwise the figures are those of leave-one-out.
    pub held_out: bool,
}

/// Rows by their places, each with its cluster.
type Rows = BTreeMap<usize, (LeftOut, usize)>;

/// Those that a run has predicted without seeing them, and whether they were held out.
///
/// The members that chose one posterior's recipe are not that posterior, so it goes by its own left-out rows. Those say nothing
/// about new blocks, however.
fn unseen(name: &str, run: &Run) -> Result<(Rows, bool)> {
    let leader = run.leader();
    if let Some(classes) = run.joined_classes() {
        let rows = classes.held_out.iter().map(|&(HeldOut { place, y, weight, cluster, .. }, (log_density, _))| {
            (place, (LeftOut { place, y, weight, log_density }, cluster))
        });
        return Ok((rows.collect(), true));
    }
    run.check_one_output()?;
    if let Some(stack) = run.judged().filter(|stack| stack.is_ensemble || leader.record.validated_by.is_some()) {
        let forecasts = if stack.is_ensemble { &stack.figures.forecasts } else { &stack.entries[0].forecasts };
        let rows = stack.rows.iter().zip(forecasts).map(|(row, own)| {
            let left_out = LeftOut { place: row.place, y: row.y, weight: row.weight, log_density: own.log_density };
            (row.place, (left_out, row.cluster))
        });
        return Ok((rows.collect(), true));
    }
    if leader.excerpt.left_out.is_empty() {
        refuse!(
            "{name} is from a version that did not keep each row's density; `dhgp fit --like {name}` gives a run that does"
        );
    }
    Ok((leader.excerpt.left_out.iter().map(|&row| (row.place, (row, row.place))).collect(), false))
}

fn has_probabilities(run: &Run, held_out: bool) -> bool {
    let is_rounded = held_out && run.stack.as_ref().is_some_and(|stack| stack.has_counts);
    is_rounded || run.leader().record.model.likelihood.has_link() || run.scaling().response_model.event.is_some()
}

impl Comparison {
    /// Compares some named `runs` of the same responses. They may differ in their inputs.
    pub fn new(runs: &[(&str, &Run)]) -> Result<Self> {
        let [(first_name, first), _, ..] = runs else { refuse!("a comparison needs at least two runs") };
        let all: Vec<_> = runs.iter().map(|(name, run)| unseen(name, run)).collect::<Result<_>>()?;
        let places: Vec<usize> =
            all[0].0.keys().copied().filter(|place| all.iter().all(|(own, _)| own.contains_key(place))).collect();
        for ((name, run), (own, held_out)) in runs.iter().zip(&all) {
            let (record, other) = (&run.leader().record, &first.leader().record);
            let differs =
                |place| own[place].0.y != all[0].0[place].0.y || own[place].0.weight != all[0].0[place].0.weight;
            if record.validated_by != other.validated_by {
                refuse!(
                    "{first_name} and {name} did not hold out the same blocks; that takes the same --validate-by, and no --like with a change"
                );
            }
            if has_probabilities(run, *held_out) != has_probabilities(first, all[0].1) {
                refuse!(
                    "one of {first_name} and {name} gives whole numbers a probability and the other a density; give both one kind of --likelihood"
                );
            }
            if places.iter().any(differs) {
                refuse!("{first_name} and {name} were fitted to different responses or weights");
            }
        }
        if places.len() < MIN_ROWS {
            refuse!(
                "the runs have predicted only {} rows in common; `dhgp score` compares them on a test table",
                places.len()
            );
        }
        let usual = mean(&places.iter().map(|place| all[0].0[place].0.weight).collect::<Vec<_>>());
        let densities = |run: usize| -> Vec<f64> {
            places
                .iter()
                .map(|place| all[run].0[place].0)
                .map(|row| saturated(row.weight / usual * row.log_density))
                .collect()
        };
        let mut order: Vec<usize> = (0..runs.len()).collect();
        order.sort_by(|&a, &b| mean(&densities(b)).total_cmp(&mean(&densities(a))));
        let (best, clusters) = (densities(order[0]), &all.iter().find(|(_, held_out)| *held_out).unwrap_or(&all[0]).0);
        let compared = |run: usize| {
            let gaps: Vec<f64> = densities(run).iter().zip(&best).map(|(own, best)| saturated(own - best)).collect();
            Compared {
                name: runs[run].0.to_owned(),
                log_density: mean(&densities(run)),
                difference: mean(&gaps),
                difference_error: standard_error(&gaps, places.iter().map(|place| clusters[place].1)).min(f64::MAX),
                held_out: all[run].1,
            }
        };
        let unreliable = runs.iter().zip(&all).filter_map(|((name, run), (_, held_out))| {
            let share = run.leader().record.validation.as_ref().filter(|_| !held_out)?.unreliable;
            let text = format!("the figure of {name} is optimistic: {:.0}% of its rows need more draws", 100.0 * share);
            (share > MAX_UNRELIABLE).then_some(text)
        });
        let mixed = "held-out rows were predicted from fewer rows than left-out ones, which counts against an ensemble";
        let mixed = all.iter().any(|(_, held_out)| *held_out != all[0].1).then(|| mixed.to_owned());
        let notes = mixed.into_iter().chain(unreliable).collect();
        Ok(Self { rows: places.len(), runs: order.into_iter().map(compared).collect(), notes })
    }
}
