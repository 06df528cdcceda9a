//! A running mean of a chain's curvature, from which warm-up builds its metric.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::chain::Chain;
use super::gauss_newton::gauss_newton;
use super::guides::{Guides, carried};
use super::metric::Metric;
use crate::data::Points;
use crate::linalg::{Cholesky, product};
use crate::model::{Model, NOISE, Prior, Shape};
use crate::target::{Guide, Mode, Target};

/// A collapsed last node is taken with this many knots at most.
const LAST_KNOTS: usize = 512;
/// Each node's largest bandwidths are dense in the metric, this many at most.
pub const DENSE_BANDWIDTHS: usize = 32;
/// A bandwidth above this is worth a place in the dense part.
pub const AWAKE: f64 = 0.05;

/// The most that the forces' outer products count for in the metric.
const FELT_SHARE: f64 = 0.5;
/// The least of their weight that they keep under guides, where they change little with the rows.
const FELT_KEPT: f64 = 0.8;

/// Masses that the prior, and what Gauss–Newton leaves out, add to the diagonal.
const WHITENED_MASS: f64 = 1.0;
const BANDWIDTH_MASS: f64 = 0.7;
/// A frozen input's log A has a density like exp(t − c·e²ᵗ), whose mean curvature is 2 whatever c is.
const FROZEN_MASS: f64 = 2.0;

/// A running mean of one chain's curvature, over the frame of its seating. An empty seat adds nothing to it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Curvature {
    mode: Mode,
    /// The frame's values that the matrix covers, in increasing order.
    dense: Vec<usize>,
    frozen: Vec<usize>,
    /// At the power `alpha`. It is taken to be proportional to the power.
    sum: Sum,
    alpha: f64,
    weight: f64,
    /// Where the moves are guided: the guides, and the sum of the curvatures in their coordinates.
    guided: Option<(Guides, Sum)>,
    /// The sum of the outer products of the forces along trajectories, less the prior's masses; and their number.
    felt: (Sum, f64),
}

#[derive(Clone, Serialize, Deserialize)]
struct Sum(#[serde(with = "crate::linalg::stored")] Mat<f64>);

impl Sum {
    fn zeros(size: usize) -> Self {
        Self(Mat::zeros(size, size))
    }
}

/// Those of the frame's `values` that a chain has now: their positions in that list, and in the chain's state.
fn present(values: &[usize], chain: &Chain) -> (Vec<usize>, Vec<usize>) {
    let places = chain.seating.places(&chain.state.shape);
    values.iter().enumerate().filter_map(|(row, value)| Some((row, places.binary_search(value).ok()?))).unzip()
}

fn add_at(Sum(sum): &mut Sum, rows: &[usize], part: &Mat<f64>) {
    for (l, &column) in rows.iter().enumerate() {
        rows.iter().enumerate().for_each(|(k, &row)| sum[(row, column)] += part[(k, l)]);
    }
}

fn masses(shape: &Shape) -> Vec<f64> {
    let mut masses = vec![WHITENED_MASS; shape.parameters()];
    shape.slots().for_each(|slot| masses[slot.bandwidths].fill(BANDWIDTH_MASS));
    masses
}

impl Curvature {
    /// An empty mean, over the values that matter where the chain stands.
    pub fn new(model: &Model, chain: &Chain, mode: Mode, guided: bool) -> Self {
        let state = chain.seating.framed(&chain.state);
        let (mut dense, mut frozen) = (Vec::new(), Vec::new());
        for slot in state.shape.slots() {
            let mut bandwidths: Vec<usize> = slot.bandwidths.filter(|_| model.prior != Prior::Oracle).collect();
            bandwidths.sort_by(|&a, &b| state.values[b].total_cmp(&state.values[a]));
            frozen.extend(bandwidths.drain(DENSE_BANDWIDTHS.min(bandwidths.len())..));
            dense.extend(bandwidths);
            if mode == Mode::Joint || slot.layer < state.shape.depth() {
                dense.extend(slot.whitened);
            }
        }
        dense.sort_unstable();
        let sum = Sum::zeros(dense.len());
        let guided = (guided && state.shape.depth() > 0).then(|| (Guides::new(&state.shape), sum.clone()));
        Self { mode, felt: (sum.clone(), 0.0), sum, dense, frozen, alpha: model.alpha, weight: 0.0, guided }
    }

    /// Leaves a mean over no values.
    pub fn clear(&mut self) {
        (self.dense, self.frozen, self.guided) = Default::default();
        (self.sum, self.felt) = (Sum::zeros(0), (Sum::zeros(0), 0.0));
    }

    /// From now on the metric is for the state's own values.
    pub fn drop_guides(&mut self) {
        if self.guided.take().is_some() {
            self.felt = (Sum::zeros(self.dense.len()), 0.0);
        }
    }

    /// For the chain's present seating.
    pub fn guides(&self, chain: &Chain) -> Vec<Guide> {
        self.guided.as_ref().map_or(Vec::new(), |(guides, _)| guides.seated(chain))
    }

    /// Lets the mean so far count for only `kept` of its weight. Starts anew if an input outside the dense part woke.
    pub fn fade(&mut self, model: &Model, kept: f64, chain: &Chain) {
        let (fresh, state) =
            (Self::new(model, chain, self.mode, self.guided.is_some()), chain.seating.framed(&chain.state));
        if self.frozen.iter().any(|index| state.values[*index] > AWAKE.ln() && fresh.dense.contains(index)) {
            *self = fresh;
        }
        self.sum.0 *= faer::Scale(kept);
        self.weight *= kept;
        let felt = if self.guided.is_some() { kept.max(FELT_KEPT) } else { kept };
        self.felt = (Sum(&self.felt.0.0 * faer::Scale(felt)), self.felt.1 * felt);
        if let Some((guides, sum)) = &mut self.guided {
            guides.fade(kept);
            sum.0 *= faer::Scale(kept);
        }
    }

    /// Adds the curvature where the chain stands, unless it cannot be evaluated there. `x` holds the target's rows,
    /// and `force` is the gradient there.
    pub fn add(&mut self, target: Target, x: &Points, chain: &Chain, force: &[f64]) {
        let ((rows, dense), mut state) = (present(&self.dense, chain), chain.state.clone());
        if self.mode == Mode::Collapsed {
            // L is triangular, so the first knots with the first of v give nearly the same function.
            state.shape.last_knots = state.shape.last_knots.min(LAST_KNOTS);
            state.values.truncate(state.shape.parameters());
        }
        let Some(curvature) = gauss_newton(target, self.mode, x, &state, &dense).filter(|at| at.is_all_finite()) else {
            return;
        };
        if let Some((guides, sum)) = &mut self.guided {
            guides.add(chain, &dense, &curvature, force);
            let carried = carried(target, chain, &guides.seated(chain), &dense, &curvature);
            let Some(carried) = carried.filter(|at| at.is_all_finite()) else { return };
            add_at(sum, &rows, &carried);
        }
        add_at(&mut self.sum, &rows, &curvature);
        self.weight += 1.0;
    }

    /// Adds the forces along one of the chain's trajectories. Their mean outer product is the mean curvature too, and
    /// it shows what a few Gauss–Newton matrices miss: the walls where a clip lets go or a frozen input starts to tell.
    pub fn feel(&mut self, chain: &Chain, forces: &[Vec<f64>]) {
        let ((rows, dense), masses) = (present(&self.dense, chain), masses(&chain.state.shape));
        let forces = Mat::from_fn(dense.len(), forces.len(), |k, point| forces[point][dense[k]]);
        let mut outer = product(forces.as_ref(), forces.transpose());
        dense.iter().enumerate().for_each(|(k, &index)| outer[(k, k)] -= forces.ncols() as f64 * masses[index]);
        add_at(&mut self.felt.0, &rows, &outer);
        self.felt.1 += forces.ncols() as f64;
    }

    /// The metric for the mean so far. Of the chain it reads only the shape and the seating.
    pub fn metric(&self, target: Target, chain: &Chain) -> Metric {
        let ((rows, dense), masses) = (present(&self.dense, chain), masses(&chain.state.shape));
        let Sum(sum) = self.guided.as_ref().map_or(&self.sum, |(_, sum)| sum);
        // The forces' mean is noisy until there are many more of them than values.
        let (felt, points) = (&self.felt.0.0, self.felt.1);
        let share = FELT_SHARE * points / (points + 2.0 * self.dense.len() as f64 + 1.0);
        let power = target.model.alpha / self.alpha;
        let scales = [power * (1.0 - share) / self.weight.max(1e-30), power * share / points.max(1e-30)];
        let entry = |k: usize, l: usize| scales[0] * sum[(rows[k], rows[l])] + scales[1] * felt[(rows[k], rows[l])];
        let mut matrix = Mat::from_fn(rows.len(), rows.len(), entry);
        dense.iter().enumerate().for_each(|(i, &index)| matrix[(i, i)] += masses[index]);
        let frozen = present(&self.frozen, chain).1;
        let mut diagonal: Vec<_> = frozen.into_iter().map(|index| (index, FROZEN_MASS.sqrt())).collect();
        if target.model.noise.is_none() {
            diagonal.push((NOISE, (1.0 + 2.0 * target.model.alpha * target.rows as f64).sqrt()));
        }
        match Cholesky::new(matrix.clone(), 0.0) {
            Some(factor) => Metric { dense, factor, diagonal },
            None => {
                let masses = dense.iter().enumerate();
                diagonal.extend(masses.map(|(i, &index)| (index, matrix[(i, i)].max(BANDWIDTH_MASS).sqrt())));
                Metric { dense: Vec::new(), factor: Cholesky::empty(), diagonal }
            }
        }
    }
}
