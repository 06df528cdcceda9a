//! What each iteration of warm-up does.
//!
//! The chains climb through subsets of the rows to all of them. The rules go by a clock that runs from 0 to 1. On a
//! large table it runs fast through the large subsets, so that warm-up's cost hardly grows with the rows.

/// Up to this many rows, a stage has its full share of the iterations. Past it the share falls as the rows rise.
const CHEAP_ROWS: usize = 16_000;
/// The least shares of the iterations that a subset gets, and that all the rows get.
const LEAST_SHARES: (f64, f64) = (0.025, 0.04);

/// Times on the clock. Until `ALL_ROWS` the chains see subsets. From `FEEL` the forces count toward the metric, from
/// `AVERAGE` it no longer fades, and from `FREEZE` only the step size is tuned.
const FEEL: f64 = 0.1;
const ALL_ROWS: f64 = 0.25;
const AVERAGE: f64 = 0.33;
const FREEZE: f64 = 0.78;
/// When chains that are stuck in a poor mode are restarted. More rows show more faults, so that also happens at the end
/// of every subset, and then once on all rows.
const RESTART: f64 = 0.2;
const LAST_RESTART: f64 = 0.5;
/// With so many iterations on all rows, finer differences show, and it happens at this time instead.
const FINE_RESTART: (usize, f64) = (100, 0.7);

/// The most iterations between two evaluations of the curvature. A brief stage has up to `REFRESHES` of them.
const REFRESH: usize = 5;
const REFRESHES: usize = 12;
/// The weight that earlier evaluations keep at each new one, until averaging starts. A metric from one state alone
/// is too light in the directions that stiffen nearby, and forces a short step.
const FADE: f64 = 0.8;
/// For this many iterations on new rows, the forces mostly show how far the chains are from their new posterior.
const SETTLING: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Phase {
    pub rows: usize,
    /// Under the larger τ.
    pub lenient: bool,
    pub resizing: bool,
    /// Where the curvature is evaluated: the weight that earlier evaluations keep.
    pub refresh: Option<f64>,
    /// The forces along the trajectories count toward the metric.
    pub feeling: bool,
    /// The joint moves may still be dropped.
    pub tentative: bool,
    /// Of the step size's steering.
    pub gain: f64,
    /// The metric is final.
    pub frozen: bool,
    pub restart: bool,
}

/// A few iterations of the search for the model. Nothing is averaged or frozen, and the widths stay.
#[derive(Clone, Copy)]
pub struct Round {
    pub iterations: usize,
    pub lenient: bool,
    /// It ends by restarting laggards.
    pub restart: bool,
}

impl Round {
    pub fn phases(self, rows: usize) -> Vec<Phase> {
        let phase = |age: usize| Phase {
            rows,
            lenient: self.lenient,
            resizing: false,
            refresh: (age % REFRESH == REFRESH / 2).then_some(FADE),
            feeling: false,
            tentative: true,
            gain: 0.5,
            frozen: false,
            restart: self.restart && age + 1 == self.iterations,
        };
        (0..self.iterations).map(phase).collect()
    }
}

/// Each stage's rows, and the share of the iterations that are over when it ends. Each subset is four times the one
/// before. A subset is no cheaper unless it has many more rows than knots.
fn stages(first: usize, rows: usize, knots: usize) -> Vec<(usize, f64)> {
    let sizes = (0..).map(|stage| first << (2 * stage)).take_while(|size| 2 * size <= rows);
    let subsets: Vec<usize> = sizes.filter(|&size| size > knots && 2 * knots <= rows).collect();
    let cut = |share: f64, size: usize, least: f64| (share * (CHEAP_ROWS as f64 / size as f64).min(1.0)).max(least);
    let last = if subsets.is_empty() { 1.0 } else { cut(1.0 - ALL_ROWS, rows, LEAST_SHARES.1) };
    let even = ALL_ROWS / subsets.len() as f64;
    let mut shares: Vec<f64> = subsets.iter().map(|&size| cut(even, size, LEAST_SHARES.0)).collect();
    // What the dear stages give up goes to the first.
    let spare = 1.0 - last - shares.iter().sum::<f64>();
    shares.first_mut().into_iter().for_each(|first| *first += spare);
    let ends = shares.iter().scan(0.0, |end, share| Some(*end + share).inspect(|sum| *end = *sum));
    subsets.into_iter().zip(ends).chain([(rows, 1.0)]).collect()
}

/// For chains that start from a fit to the `first` rows.
pub fn schedule(first: usize, rows: usize, knots: usize, iterations: usize) -> Vec<Phase> {
    let stages = stages(first, rows, knots);
    // However few the iterations, the last is on all rows.
    let end = |share: f64| {
        ((share * iterations as f64).ceil() as usize).min(iterations.saturating_sub(usize::from(share < 1.0)))
    };
    let climbed = stages.iter().rev().nth(1).map(|&(_, share)| end(share));
    let clock = |iteration: usize| match climbed {
        None => iteration as f64 / iterations as f64,
        Some(climbed) if iteration < climbed => ALL_ROWS * iteration as f64 / climbed as f64,
        Some(climbed) => ALL_ROWS + (1.0 - ALL_ROWS) * (iteration - climbed) as f64 / (iterations - climbed) as f64,
    };
    let fine = iterations - climbed.unwrap_or(0) >= FINE_RESTART.0;
    let last_restart = if fine { Some(FINE_RESTART.1) } else { climbed.map(|_| LAST_RESTART) };
    let mut phases = Vec::with_capacity(iterations);
    for (size, share) in stages {
        let (first, length) = (phases.len(), end(share).saturating_sub(phases.len()));
        let interval = if size > CHEAP_ROWS { length.div_ceil(REFRESHES).min(REFRESH) } else { REFRESH };
        phases.extend((0..length).map(|age| {
            let (now, next) = (clock(first + age), clock(first + age + 1));
            let (fading, frozen) = (now < AVERAGE, now >= FREEZE);
            Phase {
                rows: size,
                lenient: false,
                resizing: true,
                refresh: (!frozen && age % interval == interval - 1).then_some(if fading { FADE } else { 1.0 }),
                feeling: now >= FEEL && !frozen && age >= SETTLING,
                tentative: fading,
                gain: if fading || size > CHEAP_ROWS {
                    0.5
                } else if frozen {
                    0.15
                } else {
                    0.3
                },
                frozen,
                restart: last_restart.into_iter().chain([RESTART]).any(|at| (now..next).contains(&at))
                    || (size < rows && age + 1 == length),
            }
        }));
    }
    phases
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(rows: usize, knots: usize, iterations: usize) -> Vec<usize> {
        schedule(rows.min(16_000), rows, knots, iterations).iter().map(|phase| phase.rows).collect()
    }

    #[test]
    fn subsets_grow_and_the_metric_is_averaged_on_all_rows() {
        let phases = schedule(16_000, 1_000_000, 128, 400);
        assert!(phases.iter().all(|phase| phase.tentative || (phase.rows == 1_000_000 && !phase.lenient)));
        assert!(phases.iter().any(|phase| phase.refresh == Some(1.0)) && phases[399].frozen);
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
