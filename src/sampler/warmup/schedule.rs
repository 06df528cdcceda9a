//! What each iteration of warm-up does.
//!
//! The chains go through growing subsets of the rows to all of them. The rules go by a time that runs from 0 to 1. On a
//! large table it runs fast through the large subsets, so that warm-up's cost hardly grows with the rows.

use crate::options::tuning::ScheduleOptions;

/// What one iteration of warm-up does.
#[derive(Clone, Copy, Debug)]
pub struct IterationPlan {
    pub rows: usize,
    /// Whether the moves follow a coreset of those rows, with no correction.
    pub compressed: bool,
    /// Whether that coreset is first built anew, from the latest states.
    pub rebuild: bool,
    /// Whether the target has the larger τ of the search.
    pub inflated_tau: bool,
    pub birth_death: bool,
    /// If the curvature is evaluated: the weight that earlier evaluations keep.
    pub update: Option<f64>,
    /// Whether the gradients along the trajectories count toward the mass matrix.
    pub note_gradients: bool,
    /// Whether the parameterisation may still change, and the joint moves be dropped.
    pub tentative: bool,
    /// The Robbins–Monro gain of the log step size.
    pub gain: f64,
    /// Whether the mass matrix is final.
    pub step_only: bool,
    /// Whether stuck chains are restarted after the iteration.
    pub restart: bool,
}

/// A short adaptation window of the search for the model. Nothing is averaged or final, and the widths stay.
#[derive(Clone, Copy)]
pub struct Window {
    pub iterations: usize,
    pub inflated_tau: bool,
    /// Whether it ends by restarting stuck chains.
    pub restart: bool,
}

impl Window {
    pub fn phases(self, options: &ScheduleOptions, rows: usize) -> Vec<IterationPlan> {
        let [gain, ..] = options.gains;
        let phase = |age: usize| IterationPlan {
            rows,
            compressed: false,
            rebuild: false,
            inflated_tau: self.inflated_tau,
            birth_death: false,
            update: (age % options.update_interval == options.update_interval / 2).then_some(options.forgetting),
            note_gradients: false,
            tentative: true,
            gain,
            step_only: false,
            restart: self.restart && age + 1 == self.iterations,
        };
        (0..self.iterations).map(phase).collect()
    }
}

/// Each stage's rows, and the share of the iterations that are over when it ends. Each subset is four times the one
/// before. A subset is no cheaper unless it has many more rows than knots.
/// Under compression every stage is cheap.
fn stages(options: &ScheduleOptions, first: usize, rows: usize, knots: usize, compressed: bool) -> Vec<(usize, f64)> {
    let cheap_rows = if compressed { rows } else { options.cheap_rows };
    let sizes = (0..).map(|stage| first << (2 * stage)).take_while(|size| 2 * size <= rows);
    let subsets: Vec<usize> = sizes.filter(|&size| size > knots && 2 * knots <= rows).collect();
    let cut = |share: f64, size: usize, min: f64| (share * (cheap_rows as f64 / size as f64).min(1.0)).max(min);
    let last = if subsets.is_empty() { 1.0 } else { cut(1.0 - options.all_rows_from, rows, options.min_final_share) };
    let even = options.all_rows_from / subsets.len() as f64;
    let mut shares: Vec<f64> = subsets.iter().map(|&size| cut(even, size, options.min_subset_share)).collect();
    // What the expensive stages give up goes to the first.
    let spare = 1.0 - last - shares.iter().sum::<f64>();
    shares.first_mut().into_iter().for_each(|first| *first += spare);
    let ends = shares.iter().scan(0.0, |end, share| Some(*end + share).inspect(|sum| *end = *sum));
    subsets.into_iter().zip(ends).chain([(rows, 1.0)]).collect()
}

/// The phases of a whole warm-up, for chains that start from a fit to the `first` rows. With a `coreset` of so many rows,
/// the last stage is compressed, and so is every subset that is a few times as large.
pub fn schedule(
    options: &ScheduleOptions,
    first: usize,
    rows: usize,
    knots: usize,
    coreset: Option<usize>,
    iterations: usize,
) -> Vec<IterationPlan> {
    let stages = stages(options, first, rows, knots, coreset.is_some());
    // However few the iterations, the last is on all rows.
    let end = |share: f64| {
        ((share * iterations as f64).ceil() as usize).min(iterations.saturating_sub(usize::from(share < 1.0)))
    };
    let on_subsets = stages.iter().rev().nth(1).map(|&(_, share)| end(share));
    let split = options.all_rows_from;
    let time = |iteration: usize| match on_subsets {
        None => iteration as f64 / iterations as f64,
        Some(early) if iteration < early => split * iteration as f64 / early as f64,
        Some(early) => split + (1.0 - split) * (iteration - early) as f64 / (iterations - early) as f64,
    };
    let long = iterations - on_subsets.unwrap_or(0) >= options.late_restart_iterations;
    let last_restart = if long { Some(options.late_restart) } else { on_subsets.map(|_| options.last_restart) };
    let [early_gain, middle_gain, late_gain] = options.gains;
    let mut phases = Vec::with_capacity(iterations);
    for (size, share) in stages {
        let first = phases.len();
        let length = end(share).saturating_sub(first);
        let compressed = coreset.is_some_and(|coreset| size == rows || size >= options.compressed_ratio * coreset);
        let expensive = size > options.cheap_rows && !compressed;
        let interval =
            options.update_interval.min(if expensive { length.div_ceil(options.brief_updates) } else { usize::MAX });
        phases.extend((0..length).map(|age| {
            let now = time(first + age)..time(first + age + 1);
            let tentative = now.start < options.average_from;
            let step_only = now.start >= options.step_only_from;
            let retention = if tentative { options.forgetting } else { 1.0 };
            let gain = if step_only { late_gain } else { middle_gain };
            let restart = last_restart.iter().chain([&options.first_restart]).any(|at| now.contains(at));
            let is_due = (0..).map(|round| options.first_rebuild << (2 * round)).find(|&due| due >= age) == Some(age);
            IterationPlan {
                rows: size,
                compressed,
                rebuild: compressed && (age == 0 || (is_due && 3 * age <= 2 * length)),
                inflated_tau: false,
                birth_death: true,
                update: (!step_only && age % interval == interval - 1).then_some(retention),
                note_gradients: now.start >= options.gradients_from && !step_only && age >= options.transient,
                tentative,
                gain: if tentative || expensive { early_gain } else { gain },
                step_only,
                restart: restart || (size < rows && age + 1 == length),
            }
        }));
    }
    phases
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(rows: usize, knots: usize, iterations: usize) -> Vec<usize> {
        schedule(&ScheduleOptions::DEFAULT, rows.min(16_000), rows, knots, None, iterations)
            .iter()
            .map(|phase| phase.rows)
            .collect()
    }

    #[test]
    fn subsets_grow_and_the_mass_matrix_is_averaged_on_all_rows() {
        let phases = schedule(&ScheduleOptions::DEFAULT, 16_000, 1_000_000, 128, None, 400);
        assert!(phases.iter().all(|phase| phase.tentative || (phase.rows == 1_000_000 && !phase.inflated_tau)));
        assert!(phases.iter().any(|phase| phase.update == Some(1.0)) && phases[399].step_only);
        let mut all = sizes(1_000_000, 128, 400);
        assert!(all.is_sorted());
        all.dedup();
        assert_eq!(all, [16_000, 64_000, 256_000, 1_000_000]);
        assert_eq!(sizes(1999, 128, 3), [1999; 3]);
        assert_eq!(sizes(3000, 3000, 3), [3000; 3]);
    }

    #[test]
    fn every_length_of_warm_up_is_kept_and_ends_on_all_rows() {
        for (rows, iterations) in
            [10, 2000, 9000, 40_000, 30_000_000].into_iter().flat_map(|rows| (0..50).map(move |count| (rows, count)))
        {
            let sizes = sizes(rows, 64, iterations);
            assert!(sizes.len() == iterations && sizes.last().is_none_or(|&last| last == rows), "{rows}, {iterations}");
        }
    }

    #[test]
    fn fifty_times_the_rows_cost_less_than_five_times_the_warm_up() {
        let [small, large] = [20_000, 1_000_000].map(|rows| sizes(rows, 128, 400).iter().sum::<usize>());
        assert!(large < 5 * small, "{large} against {small}");
    }
}
