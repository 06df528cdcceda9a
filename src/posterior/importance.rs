//! Each input's total-effect Sobol index, measured on the composed function.
//!
//! Bandwidths cannot tell importance: those of an inactive node are mere draws from the prior.

use std::collections::HashSet;
use std::ops::Range;

use rand::RngExt;

use super::at_knots;
use super::predict::with_first_residuals;
use crate::compute::Layer;
use crate::compute::cpu::Kernel;
use crate::data::{ColumnMap, Line, Points, Scaling, TILE, row_key, spans};
use crate::density::Factored;
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::local::Component;
use crate::model::{Model, State};
use crate::random::Stream;
use crate::sampler::partners::Partners;
use crate::stats::{mean, variance};

/// The indices are taken over this many of the shuffled training rows at most.
const POPULATION: usize = 8192;
/// Among more inputs than this, a draw's indices are measured with only the `MEASURED` of the largest bandwidths, and the others' are 0.
pub const MOST_MEASURED: usize = 8192;
const MEASURED: usize = 2048;
/// Where the first layer's residuals count, they do for so many inputs: those of the largest bandwidths, which bound them.
const WITH_RESIDUALS: usize = 16;

/// A draw's f at any points.
type Function<'a> = &'a dyn Fn(&Points) -> Vec<f64>;
/// The least and the most pairs of rows that measure the local component's part in one variable.
const PAIRS_EACH: [usize; 2] = [64, 2048];

/// Estimates ½ E (f(x) − f(x′))² / (Var f + σ²), Jansen's form of the index, where x is a training row and x′ is x
/// with one input taken from another training row.
pub struct Importance {
    rows: Points,
    /// The inputs of each variable.
    spans: Vec<Range<usize>>,
    /// For each input, the running sum of the probabilities with which the rows give the replacement. Half of the
    /// probability follows the squared distance from the mean, so that every estimate sees a column's rare values.
    cumulative: Vec<Vec<f64>>,
    /// By variable: whether it or the response is constant. Its index is then 0, not rounding or the prior's whim.
    void: Vec<bool>,
    /// By variable: whether it counts as a number, and not by indicators of its levels.
    numeric: Vec<bool>,
}

impl Importance {
    pub fn new(x: &Points, scaling: &Scaling) -> Self {
        let spans = spans(&scaling.variables);
        let void = |span: &Range<usize>| {
            scaling.response.is_constant() || scaling.inputs[span.clone()].iter().all(ColumnMap::is_constant)
        };
        let numeric = scaling.variables.iter().map(|variable| !variable.has_indicators()).collect();
        Self { void: spans.iter().map(void).collect(), numeric, ..Self::over(x, &spans) }
    }

    fn over(x: &Points, spans: &[Range<usize>]) -> Self {
        let rows = x.prefix(x.count().min(POPULATION));
        let column = |j: usize| {
            let values = rows.column(j);
            let centre = mean(&values);
            let spread = variance(&values);
            let odds =
                values.iter().map(|value| 1.0 + if spread > 0.0 { (value - centre).powi(2) / spread } else { 0.0 });
            let total = odds.clone().sum::<f64>();
            let mut sum = 0.0;
            let accumulate = |odds: f64| {
                sum += odds / total;
                sum
            };
            odds.map(accumulate).collect()
        };
        Self {
            cumulative: (0..rows.dim()).map(column).collect(),
            rows,
            spans: spans.to_vec(),
            void: vec![false; spans.len()],
            numeric: vec![true; spans.len()],
        }
    }

    /// A tile of replacements for each of some `inputs`, one from each stratum of its probabilities; and their weights.
    fn replacements(&self, inputs: &[usize], rng: &mut Stream) -> (Points, Points) {
        let n = self.rows.count();
        let mut weights = Points::zeros(TILE, inputs.len());
        let lines = weights.lines_mut();
        let values = Points::from_fn(TILE, inputs.len(), |i, j| {
            let cumulative = &self.cumulative[inputs[j]];
            let level = (i as f64 + rng.random::<f64>()) / TILE as f64;
            let row = cumulative.partition_point(|&sum| sum < level).min(n - 1);
            let probability = cumulative[row] - row.checked_sub(1).map_or(0.0, |before| cumulative[before]);
            lines[j].0[i] = 1.0 / (n as f64 * probability);
            self.rows.at(row, inputs[j])
        });
        (values, weights)
    }

    /// The first training rows that the indices are taken over.
    pub fn rows(&self) -> usize {
        self.rows.count()
    }

    /// Every variable's index under one draw.
    pub fn of(&self, model: &Model, state: &State, rng: &mut Stream) -> Result<Vec<f64>> {
        let factored = at_knots(model, state)?;
        Ok(self.given(&factored, model.noise_sd(state), &factored.compose(0, &self.rows), rng))
    }

    /// Every variable's index under one draw, given its `f` at those rows.
    pub fn given(&self, factored: &Factored, noise_sd: f64, f: &[f64], rng: &mut Stream) -> Vec<f64> {
        let n = self.rows.count();
        let d = self.rows.dim();
        // The cost grows with rows × inputs, and every draw sees other rows.
        let tiles = if d <= 100 { 8 } else { 3 };
        let mut effects = vec![0.0; d];
        let (inputs, narrowed) = measured(&factored.network.layers[0]);
        for _ in 0..tiles {
            let picks: Vec<usize> = (0..TILE).map(|_| rng.random_range(0..n)).collect();
            let rows = Points::from_fn(TILE, inputs.len(), |i, j| self.rows.at(picks[i], inputs[j]));
            let (others, weights) = self.replacements(&inputs, rng);
            // Tile j holds the first layer's outputs with input j swapped.
            let mut outputs = Points::zeros(inputs.len() * TILE, factored.nodes[0].len());
            for (index, (node, parameters)) in
                factored.nodes[0].iter().zip(&factored.network.layers[0].nodes).enumerate()
            {
                let kernel = narrowed.get(index).unwrap_or(&node.kernel);
                let swapped = kernel.swapped_tile(rows.tile(0), others.tile(0), &parameters.weights);
                swapped.iter().enumerate().for_each(|(j, line)| {
                    outputs.tile_mut(j)[index] = Line(line.0.map(|value| factored.network.layers[0].clip(value)))
                });
            }
            let base = match narrowed.is_empty() {
                true => picks.iter().map(|&row| f[row]).collect(),
                false => factored.compose(1, &factored.network.layers[0].apply(narrowed.iter(), &rows)),
            };
            for (j, swapped) in factored.compose(1, &outputs).chunks(TILE).enumerate() {
                effects[inputs[j]] +=
                    (0..TILE).map(|i| 0.5 * weights.at(i, j) * (swapped[i] - base[i]).powi(2)).sum::<f64>();
            }
        }
        let total = variance(f) * (n - 1) as f64 / n as f64 + noise_sd.powi(2);
        let first = &factored.network.layers[0];
        let path =
            self.are_knots_of(first).then(|| (with_first_residuals(factored, rng), largest(first, WITH_RESIDUALS)));
        let carried = |points: &Points| factored.compose(0, points);
        let effect = |(span, &numeric): (&Range<usize>, &bool)| {
            let path = path.as_ref().filter(|(_, inputs)| inputs.iter().any(|input| span.contains(input)));
            let at: Function = path.map_or(&carried, |(path, _)| path);
            match span.len() {
                1 if path.is_none() => effects[span.start] / (tiles * TILE) as f64,
                1 => self.single_effect(at, f, span.start, tiles, rng),
                _ if numeric => self.cyclic_effect(at, f, span, tiles * TILE, rng),
                _ => self.joint_effect(at, f, span, tiles * TILE, rng),
            }
        };
        let effects = self.spans.iter().zip(&self.numeric).map(effect).zip(&self.void);
        effects.map(|(effect, &void)| if void { 0.0 } else { effect / total }).collect()
    }

    /// Whether every row is a knot of the `first` layer. Its nodes are then whole Gaussian processes, and their Nyström residuals
    /// are what the rows leave open. With fewer knots they are also what the likelihood ignores, which the rows would rule out.
    fn are_knots_of(&self, first: &Layer) -> bool {
        let d = first.inputs();
        let knots: HashSet<_> = first.centres.chunks(d).map(|knot| row_key(knot.iter().copied())).collect();
        (0..self.rows()).all(|row| knots.contains(&row_key((0..d).map(|j| self.rows.at(row, j)))))
    }

    /// The effect of one input.
    fn single_effect(&self, at: Function, f: &[f64], input: usize, tiles: usize, rng: &mut Stream) -> f64 {
        let picks: Vec<usize> = (0..tiles * TILE).map(|_| rng.random_range(0..self.rows())).collect();
        let (others, weights): (Vec<_>, Vec<_>) = (0..tiles).map(|_| self.replacements(&[input], rng)).unzip();
        let swapped = Points::from_fn(picks.len(), self.rows.dim(), |i, j| match j == input {
            true => others[i / TILE].at(i % TILE, 0),
            false => self.rows.at(picks[i], j),
        });
        let square = |(i, g): (usize, f64)| 0.5 * weights[i / TILE].at(i % TILE, 0) * (g - f[picks[i]]).powi(2);
        at(&swapped).into_iter().enumerate().map(square).sum::<f64>() / picks.len() as f64
    }

    /// A function that adds the local component's part to a draw's indices, if there is one.
    ///
    /// The component is a point estimate, whose metric shares out copies of an input at will. So their part goes to
    /// those of them that the draw itself uses.
    pub fn with_local(&self, local: Option<&Component>) -> impl Fn(Vec<f64>) -> Vec<f64> + use<> {
        let parts = local.map(|local| (local.parameters.deep_weight.powi(2), self.with_copies(&local.importance)));
        move |deep| match &parts {
            Some((scale, parts)) => shared_out(&deep, *scale, parts),
            None => deep,
        }
    }

    /// Each variable's part that is not zero, with that variable and its copies: those that differ from it by less than one
    /// row's share of its variance.
    fn with_copies(&self, parts: &[f64]) -> Vec<(f64, Vec<usize>)> {
        let partners = Partners::new(&self.rows);
        let variable = |input: usize| self.spans.partition_point(|span| span.end <= input);
        let copies = |own: usize| {
            let list = partners.of(self.spans[own].start);
            let close = list.iter().filter(|partner| partner.unexplained * (self.rows() as f64) < 1.0);
            let is_alike = |&other: &usize| self.numeric[own] && self.numeric[other];
            let mut all: Vec<usize> =
                close.map(|partner| variable(partner.input)).filter(is_alike).chain([own]).collect();
            all.sort_unstable();
            all.dedup();
            all
        };
        parts.iter().enumerate().filter(|(_, part)| **part != 0.0).map(|(own, &part)| (part, copies(own))).collect()
    }

    /// The effect of a number with its cycles' inputs and the indicator of its gaps, which change together.
    fn cyclic_effect(&self, at: Function, f: &[f64], span: &Range<usize>, pairs: usize, rng: &mut Stream) -> f64 {
        let picks: Vec<usize> = (0..pairs).map(|_| rng.random_range(0..self.rows.count())).collect();
        let swapped = at(&swapped(&self.rows, &picks, span, rng));
        mean(&swapped.iter().zip(picks).map(|(g, pick)| 0.5 * (g - f[pick]).powi(2)).collect::<Vec<_>>())
    }

    /// The effect of a category's indicators, which change together. Every estimate sees its rare levels.
    fn joint_effect(&self, at: Function, f: &[f64], span: &Range<usize>, pairs: usize, rng: &mut Stream) -> f64 {
        let n = self.rows.count();
        let levels = span.len();
        let donors: Vec<Vec<usize>> =
            span.clone().map(|j| (0..n).filter(|&i| self.rows.at(i, j) > 0.0).collect()).collect();
        let picks: Vec<usize> = (0..pairs.next_multiple_of(levels)).map(|_| rng.random_range(0..n)).collect();
        let donor = |i: usize| donors[i % levels].first().copied().unwrap_or(0);
        let swapped = Points::from_fn(picks.len(), self.rows.dim(), |i, j| {
            self.rows.at(if span.contains(&j) { donor(i) } else { picks[i] }, j)
        });
        let weight = |i: usize| (levels * donors[i % levels].len()) as f64 / n as f64;
        let squares = at(&swapped).into_iter().enumerate().map(|(i, g)| 0.5 * weight(i) * (g - f[picks[i]]).powi(2));
        squares.sum::<f64>() / picks.len() as f64
    }
}

/// At most so many of a layer's inputs, with the largest bandwidths.
fn largest(layer: &Layer, most: usize) -> Vec<usize> {
    let mut inputs: Vec<usize> = (0..layer.inputs()).collect();
    let bandwidth = |j: usize| layer.nodes.iter().map(|node| node.bandwidths[j]).fold(0.0, f64::max);
    if inputs.len() > most {
        inputs.select_nth_unstable_by(most, |&a, &b| bandwidth(b).total_cmp(&bandwidth(a)));
        inputs.truncate(most);
    }
    inputs
}

/// The inputs whose indices are measured under a `first` layer. If those are not all, also its nodes' kernels on them alone.
fn measured(first: &Layer) -> (Vec<usize>, Vec<Kernel<f64>>) {
    if first.inputs() <= MOST_MEASURED {
        return ((0..first.inputs()).collect(), Vec::new());
    }
    let inputs = largest(first, MEASURED);
    let along = |values: &[f64]| inputs.iter().map(|&j| values[j]).collect::<Vec<_>>();
    let centres: Vec<f64> = first.centres.chunks(first.inputs()).flat_map(along).collect();
    let kernels = first.nodes.iter().map(|node| Kernel::new(&centres, &along(&node.bandwidths))).collect();
    (inputs, kernels)
}

/// The `deep` indices times `scale`, with each of the `parts` shared out among its variables in proportion to those indices.
fn shared_out(deep: &[f64], scale: f64, parts: &[(f64, Vec<usize>)]) -> Vec<f64> {
    let mut indices: Vec<f64> = deep.iter().map(|index| scale * index).collect();
    for (part, variables) in parts {
        let total: f64 = variables.iter().map(|&variable| deep[variable]).sum();
        for &variable in variables {
            indices[variable] += part * if total > 0.0 { deep[variable] / total } else { 1.0 / variables.len() as f64 };
        }
    }
    indices.into_iter().map(|index| index.max(0.0)).collect()
}

/// The `picks` of the rows, each with the inputs of `span` from a random row.
fn swapped(rows: &Points, picks: &[usize], span: &Range<usize>, rng: &mut Stream) -> Points {
    let donors: Vec<usize> = picks.iter().map(|_| rng.random_range(0..rows.count())).collect();
    Points::from_fn(picks.len(), rows.dim(), |i, j| rows.at(if span.contains(&j) { donors[i] } else { picks[i] }, j))
}

/// What the mean of `r` adds to each variable's total effect, by the same pairs of `rows` with it and without. `draws` give
/// the mean of f, and the variables share the `pairs`.
pub fn local_importance(
    component: &Component,
    r: impl Fn(&Points) -> Result<Vec<f64>>,
    draws: &[Factored],
    rows: &Points,
    spans: &[Range<usize>],
    pairs: usize,
    rng: &mut Stream,
) -> Result<Vec<f64>> {
    let pairs = (pairs / spans.len()).clamp(PAIRS_EACH[0], PAIRS_EACH[1]).min(rows.count().pow(2));
    let picks: Vec<usize> = (0..pairs).map(|pair| pair % rows.count()).collect();
    let weight = component.parameters.deep_weight;
    let at = |points: &Points| -> Result<[Vec<f64>; 2]> {
        let mut f = vec![0.0; pairs];
        draws.iter().for_each(|draw| add_scaled(&mut f, weight / draws.len() as f64, &draw.compose(0, points)));
        Ok([f, r(points)?])
    };
    let [f, r] = at(&rows.select(&picks))?;
    let added = |span: &Range<usize>| {
        if !component.inputs.iter().any(|input| span.contains(input)) {
            return Ok(0.0);
        }
        let [other_f, other_r] = at(&swapped(rows, &picks, span, rng))?;
        let added = |i: usize| (other_r[i] - r[i]) * (other_f[i] - f[i] + 0.5 * (other_r[i] - r[i]));
        Ok((0..pairs).map(added).sum::<f64>() / pairs as f64)
    };
    spans.iter().map(added).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Rows;
    use crate::testing::{model, plain, rng, rows, shape};

    #[test]
    fn matches_the_definition_summed_over_all_pairs_of_rows() {
        let (n, shape, rng) = (40, shape(3, &[2], 8, 9), &mut rng(0));
        let data = rows(n, 3, rng);
        let model = model(&data, &shape);
        let mut state = model.draw(&shape, rng);
        state.values[crate::model::NOISE] = 0.2f64.ln();
        // The third input is inactive in both hidden nodes.
        shape.layer_slots(0).for_each(|slot| state.values[slot.bandwidths].copy_from_slice(&[0.0, -0.7, -30.0]));
        state.values[shape.last().bandwidths].fill(0.0);

        let f = plain::function(&model, &state, &data.x.rows(n));
        let total = variance(&f) * (n - 1) as f64 / n as f64 + 0.04;
        let estimates: Vec<_> =
            (0..200).map(|_| Importance::over(&data.x, &[0..1, 1..2, 2..3]).of(&model, &state, rng).unwrap()).collect();
        for j in 0..3 {
            let pairs = Points::from_fn(n * n, 3, |pair, k| data.x.at(if k == j { pair % n } else { pair / n }, k));
            let swapped = plain::function(&model, &state, &pairs.rows(n * n));
            let squares: Vec<f64> =
                swapped.iter().enumerate().map(|(pair, g)| 0.5 * (g - f[pair / n]).powi(2)).collect();
            let (expected, got) =
                (mean(&squares) / total, estimates.iter().map(|indices| indices[j]).collect::<Vec<_>>());
            assert!((mean(&got) - expected).abs() < 4.0 * (variance(&got) / 200.0).sqrt() + 1e-12, "input {j}");
            assert_eq!(expected > 0.01, j < 2, "input {j}: {expected}");
        }
    }

    /// The rows lie on a line, so they say nothing about f beside it.
    #[test]
    fn where_every_row_is_a_knot_the_index_holds_what_the_rows_leave_open() {
        let (n, shape, rng) = (6, shape(2, &[], 0, 6), &mut rng(0));
        let x = Points::from_fn(n, 2, |i, _| 0.4 * i as f64 - 1.0);
        let model = model(&Rows::new(x.clone(), Vec::new()), &shape);
        let mut state = State::zeros(shape.clone());
        state.values[crate::model::NOISE] = 0.1f64.ln();
        state.values[shape.last().bandwidths].fill(0.2f64.ln());
        // The knots carry f = 0, so half of the mean Nyström variance is all of the effect.
        let pairs = Points::from_fn(n * n, 2, |pair, j| x.at(if j == 0 { pair % n } else { pair / n }, j));
        let factored = at_knots(&model, &state).unwrap();
        let (kernel, inverse) = (&factored.last().kernel, factored.last().factor.inverse_lower());
        let expected = 0.5 * (1.0 - mean(&kernel.gram(&pairs).whitened(inverse.as_ref()).squared_lengths())) / 0.01;
        let estimator = Importance::over(&x, &[0..1, 1..2]);
        let got: Vec<f64> = (0..1000).map(|_| estimator.of(&model, &state, rng).unwrap()[0]).collect();
        let error = (variance(&got) / 1000.0).sqrt();
        assert!((mean(&got) - expected).abs() < 4.0 * error && expected > 16.0 * error, "{}, {expected}", mean(&got));
    }

    #[test]
    fn among_very_many_inputs_the_indices_are_those_of_the_few_that_matter() {
        let d = MOST_MEASURED + 1;
        let [wide, few] = [d, 2].map(|inputs| {
            let all = rows(40, d, &mut rng(0));
            let data = Rows::new(Points::from_fn(40, inputs, |i, j| all.x.at(i, d - inputs + j)), all.y.clone());
            let shape = shape(inputs, &[], 0, 10);
            let mut state = State::zeros(shape.clone());
            let last = shape.last();
            // As under the usual τ.
            state.values[last.bandwidths.clone()].fill(-(d as f64).ln());
            state.values[last.bandwidths.end - 2..last.bandwidths.end].copy_from_slice(&[0.0, -1.0]);
            state.values[last.whitened].iter_mut().enumerate().for_each(|(k, v)| *v = 0.3 * (k as f64).cos());
            let estimator = Importance::over(&data.x, &(0..inputs).map(|j| j..j + 1).collect::<Vec<_>>());
            let model = model(&data, &shape);
            let draws: Vec<_> = (0..20).map(|seed| estimator.of(&model, &state, &mut rng(seed)).unwrap()).collect();
            [2, 1].map(|back| draws.iter().map(|indices| indices[inputs - back]).collect::<Vec<_>>())
        });
        for (wide, few) in wide.iter().zip(&few) {
            let error = ((variance(wide) + variance(few)) / 20.0).sqrt();
            assert!((mean(wide) - mean(few)).abs() < 4.0 * error && mean(few) > 8.0 * error, "{wide:?}, {few:?}");
        }
    }

    #[test]
    fn the_local_part_of_copies_goes_to_the_one_that_a_draw_uses() {
        let free = &rows(200, 2, &mut rng(0)).x;
        let x = Points::from_fn(200, 3, |i, j| [free.at(i, 0), -free.at(i, 0), free.at(i, 0) + 0.3 * free.at(i, 1)][j]);
        let parts = Importance::over(&x, &[0..1, 1..2, 2..3]).with_copies(&[0.25, 0.125, 0.0625]);
        assert_eq!(shared_out(&[0.0, 0.5, 0.0], 0.5, &parts), [0.0, 0.625, 0.0625]);
    }

    #[test]
    fn every_estimate_sees_a_rare_indicator() {
        let (shape, rng) = (shape(1, &[], 0, 2), &mut rng(1));
        let x = Points::from_fn(2000, 1, |i, _| if i == 1 { 1.0 } else { -1.0 });
        let model = model(&crate::data::Rows::new(x.clone(), Vec::new()), &shape);
        // f is 0 but for 0.9 in one row, and σ is 0.02: the index is about a half.
        let state = State { shape, values: vec![0.02f64.ln(), 2.0, 0.0, 0.9] };
        let estimates: Vec<f64> = (0..400)
            .map(|_| Importance::over(&x, std::slice::from_ref(&(0..1))).of(&model, &state, rng).unwrap()[0])
            .collect();
        let spread = 0.81 * 1999.0 / 4e6;
        assert!(estimates.iter().all(|&index| index > 0.2));
        assert!((mean(&estimates) - spread / (spread + 4e-4)).abs() < 4.0 * (variance(&estimates) / 400.0).sqrt());
    }
}
