//! Picks knots that suit given states, by a pivoted Cholesky factorisation of all their nodes at once.
//!
//! Each knot is the one among a few candidates that takes most off the Nyström variance of f, summed over a pool of
//! rows. Candidates are drawn in proportion to that variance.

use faer::Mat;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rayon::prelude::*;

use crate::compute::cpu::Kernel;
use crate::data::Points;
use crate::density::{Factored, Sensitivity};
use crate::linalg::{add_scaled, product};
use crate::model::{Model, State};
use crate::random::Stream;
use crate::stats::{mean, variance};

/// The rows that are tried for each knot.
const CANDIDATES: usize = 4;
/// The vector kernels take knots in groups of this many.
const GROUP: usize = 8;
/// There are this many times the knots that the states need, as the chains will come to rougher ones.
const MARGIN: f64 = 1.2;
/// In nats. An input that is worth less to a node counts as inactive: no number of knots could span hundreds of those.
const MIN_INPUT_NATS: f64 = 5.0;

/// How many knots a kind of node may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: usize,
    pub max: usize,
}

/// What the knots are to achieve.
#[derive(Clone, Copy)]
pub struct Goal {
    /// The bounds for the hidden nodes, and for the last.
    pub bounds: [Bounds; 2],
    /// The Nyström variance of f that is small enough, as a share of σ².
    pub allowance: f64,
    /// The rows that the states were fitted to.
    pub rows: usize,
}

/// Knots, and how many of them the hidden nodes and the last use.
pub struct Picked {
    pub knots: Vec<f64>,
    pub counts: [usize; 2],
}

/// The growing factor of one node of one state, on the pool.
struct NodeFactor {
    /// 0 for a hidden node, 1 for the last.
    kind: usize,
    inputs: Points,
    bandwidths: Vec<f64>,
    jitter: f64,
    /// What a unit of Nyström variance at each row adds to the mean share of σ². Half is spread over the rows, since
    /// the chains will come to be steep in other places.
    weights: Vec<f64>,
    factor: Mat<f64>,
    /// The Nyström variance at each row.
    left: Vec<f64>,
}

impl NodeFactor {
    /// The column that each candidate would add to the factor, which has `done` so far.
    fn columns(&self, done: usize, candidates: &[usize]) -> Vec<Vec<f64>> {
        let known = self.factor.subcols(0, done);
        let taken = product(known, Mat::from_fn(done, candidates.len(), |k, c| known[(candidates[c], k)]).as_ref());
        let column = |(index, &row): (usize, &usize)| {
            let centre: Vec<f64> = (0..self.inputs.dim()).map(|j| self.inputs.at(row, j)).collect();
            let mut column = Kernel::<f64>::new(&centre, &self.bandwidths).apply(&self.inputs, &[1.0]);
            add_scaled(&mut column, -1.0, taken.col_as_slice(index));
            let root = (self.left[row] + self.jitter).sqrt();
            column.into_iter().map(|entry| entry / root).collect()
        };
        candidates.iter().enumerate().map(column).collect()
    }

    /// The Nyström variance, less the jitter's. No number of knots removes that.
    fn removable(&self) -> f64 {
        self.left.iter().zip(&self.weights).map(|(left, weight)| weight * (left - self.jitter).max(0.0)).sum()
    }

    fn gain(&self, column: &[f64]) -> f64 {
        column.iter().zip(&self.weights).map(|(entry, weight)| weight * entry * entry).sum()
    }

    fn take(&mut self, done: usize, column: &[f64]) {
        self.factor.col_as_slice_mut(done).copy_from_slice(column);
        self.left.iter_mut().zip(column).for_each(|(left, entry)| *left = (*left - entry * entry).max(0.0));
    }
}

fn parts(model: &Model, state: &State, pool: &Points, goal: Goal, share: f64) -> Option<Vec<NodeFactor>> {
    let factored = Factored::at_knots(model, state)?;
    let n = pool.count();
    let sensitivity = Sensitivity::new(&factored, pool);
    let noise = model.noise_sd(state).powi(2);
    let mut parts = Vec::new();
    for slot in state.shape.slots() {
        let inputs = &sensitivity.inputs[slot.layer];
        let weights = &sensitivity.weights[slot.layer][slot.node];
        let all = state.bandwidths(&slot);
        let usual = mean(weights);
        let gain = goal.rows as f64 * usual / noise;
        let worth = |j: usize| gain * all[j].powi(2) * variance(&inputs.column(j));
        let mut active: Vec<usize> = (0..all.len()).filter(|&j| worth(j) > MIN_INPUT_NATS).collect();
        if active.is_empty() {
            active.extend((0..all.len()).max_by(|&a, &b| all[a].total_cmp(&all[b])));
        }
        let kind = usize::from(slot.layer == state.shape.depth());
        parts.push(NodeFactor {
            kind,
            inputs: Points::from_fn(n, active.len(), |i, j| inputs.at(i, active[j])),
            bandwidths: active.iter().map(|&j| all[j]).collect(),
            jitter: model.jitter.at(&all),
            weights: weights.iter().map(|weight| share * weight.midpoint(usual) / (noise * n as f64)).collect(),
            factor: Mat::zeros(n, goal.bounds[kind].max),
            left: vec![1.0; n],
        });
    }
    Some(parts)
}

/// Knots from the `pool` of distinct rows, which is no smaller than any bound. `None` if a state cannot be evaluated.
pub fn pivoted(states: &[(&Model, &State)], pool: &Points, goal: Goal, rng: &mut Stream) -> Option<Picked> {
    let of_state = |(model, state): &(&Model, &State)| parts(model, state, pool, goal, 1.0 / states.len() as f64);
    let mut parts: Vec<NodeFactor> =
        states.par_iter().map(of_state).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
    let mut counts = goal.bounds.map(|bounds| bounds.max);
    let mut rows = Vec::new();
    loop {
        for (kind, (count, bounds)) in counts.iter_mut().zip(goal.bounds).enumerate() {
            let own = parts.iter().filter(|part| part.kind == kind);
            if own.map(NodeFactor::removable).sum::<f64>() <= goal.allowance / 2.0 {
                let enough = ((MARGIN * rows.len() as f64) as usize).next_multiple_of(GROUP);
                *count = enough.max(bounds.min).min(*count);
            }
        }
        parts.retain(|part| rows.len() < counts[part.kind]);
        if parts.is_empty() {
            break;
        }
        let candidates = candidates(&parts, &rows, rng)?;
        let columns: Vec<_> = parts.par_iter().map(|part| part.columns(rows.len(), &candidates)).collect();
        let gain = |c: usize| parts.iter().zip(&columns).map(|(part, columns)| part.gain(&columns[c])).sum::<f64>();
        let best = (0..candidates.len()).map(|c| (gain(c), c)).max_by(|a, b| a.0.total_cmp(&b.0))?.1;
        parts.iter_mut().zip(&columns).for_each(|(part, columns)| part.take(rows.len(), &columns[best]));
        rows.push(candidates[best]);
    }
    let knots = rows.iter().flat_map(|&row| (0..pool.dim()).map(move |j| pool.at(row, j))).collect();
    Some(Picked { knots, counts: counts.map(|count| count.min(rows.len())) })
}

/// The row with the most Nyström variance, and others drawn in proportion to theirs.
fn candidates(parts: &[NodeFactor], taken: &[usize], rng: &mut Stream) -> Option<Vec<usize>> {
    let merit = |row: usize| parts.iter().map(|part| part.weights[row] * part.left[row]).sum::<f64>().max(1e-100);
    let mut merits: Vec<f64> = (0..parts[0].left.len()).map(merit).collect();
    taken.iter().for_each(|&row| merits[row] = 0.0);
    let worst = (0..merits.len()).max_by(|&a, &b| merits[a].total_cmp(&merits[b]))?;
    Some(WeightedIndex::new(merits).ok()?.sample_iter(rng).take(CANDIDATES - 1).chain([worst]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::knots::project;
    use crate::model::NOISE;
    use crate::testing::{problem, rng, shape};

    /// The counts picked for a shallow node, and the Nyström variance over σ² under them and under as many random rows.
    fn picked(bandwidths: [f64; 3], noise_sd: f64) -> (usize, f64, f64) {
        let (data, model, mut state) = problem(600, &shape(3, &[], 0, 16), 0);
        state.values[NOISE] = noise_sd.ln();
        state.values[state.shape.last().bandwidths].copy_from_slice(&bandwidths.map(f64::ln));
        let goal = Goal { bounds: [Bounds { min: 8, max: 200 }; 2], allowance: 0.05, rows: 600 };
        let Picked { knots, counts } = pivoted(&[(&model, &state)], &data.x, goal, &mut rng(1)).unwrap();
        let [pivoted, random] = [knots, data.x.rows(counts[1])].map(|knots| {
            let new = Model { knots, ..model.clone() };
            let factored = Factored::at_knots(&new, &project(&model, &state, &new, counts).unwrap()).unwrap();
            mean(&Sensitivity::new(&factored, &data.x).nystrom_variance(&factored)) / noise_sd.powi(2)
        });
        (counts[1], pivoted, random)
    }

    #[test]
    fn knots_grow_with_roughness_and_with_precision_until_the_nystrom_variance_is_small() {
        let cases = [([1.0, 1.0, 1e-9], 0.1), ([2.5, 2.5, 1e-9], 0.1), ([2.5, 2.5, 1e-9], 0.02)];
        let results = cases.map(|(bandwidths, noise_sd)| picked(bandwidths, noise_sd));
        assert!(results.is_sorted_by(|a, b| a.0 < b.0), "{results:?}");
        assert!(results.iter().all(|&(_, pivoted, random)| pivoted < 0.05 && pivoted < random / 2.0), "{results:?}");
    }

    #[test]
    fn they_stop_at_the_cap() {
        let (count, nystrom, _) = picked([9.0; 3], 0.1);
        assert!(count == 200 && nystrom > 1.0);
    }
}
