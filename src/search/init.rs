//! Warm starting states: from the pilot, from single inputs, or from a state with one layer less.

use faer::Mat;

use super::pilot::Pilot;
use crate::data::Points;
use crate::density::{Factored, FactoredNode};
use crate::linalg::{Cholesky, add_scaled, dot, product, times};
use crate::model::{Model, NOISE, Shape, Slot, State, clip, normal};
use crate::random::Stream;
use crate::stats::{mean, variance};

/// The standard deviation of a hidden node over the knots. It keeps the rows clear of the clip.
const SPREAD: f64 = 0.35;
/// The noise of the regression that makes a hidden node follow its goal.
const GOAL_NOISE: f64 = 0.02;
/// How much the chains' starts differ, in log bandwidths and in the mixing of directions.
const SCATTER: f64 = 0.2;
/// The node that follows the pilot's fit has this share of the pilot's bandwidths.
const PILOT_NODE_SHARE: f64 = 0.5;
/// A node that follows a direction has this bandwidth along it, on top of a floor.
const DIRECTION_BANDWIDTH: f64 = 0.5;
/// That floor in the first layer, as a share of the pilot's bandwidth.
const FIRST_LAYER_FLOOR: f64 = 0.35;
/// That floor in later layers.
const LATER_FLOOR: f64 = 0.1;
/// The last node's bandwidth on the steepest hidden node. On the others it is at least `MIN_STEEPNESS` times that.
const LAST_BANDWIDTH: f64 = 1.5;
const MIN_STEEPNESS: f64 = 0.1;
/// A node that is linear in one input has this bandwidth, over the number of inputs, on those that no such node has.
const OTHER_BANDWIDTH: f64 = 0.2;
/// A node that passes another on has this sd, and these bandwidths times their sds: on that node, and on the others.
const PASSING_SPREAD: f64 = 0.25;
const PASSING_BANDWIDTHS: [f64; 2] = [0.25, 0.1];
/// A node of a smaller sd is as good as constant.
const LEAST_SD: f64 = 1e-4;

/// One chain's start: hidden nodes that follow the pilot's directions, and one that follows its fit. The last node's v is left at zero, for the sampler to draw.
pub fn start(model: &Model, shape: &Shape, pilot: &Pilot, rng: &mut Stream) -> State {
    let mut state = State::zeros(shape.clone());
    model.likelihood.start(&mut state, pilot.noise_sd);
    if model.likelihood.family().is_some() {
        state.values[NOISE] = pilot.state.values[NOISE];
    }
    let mut inputs = model.knot_points(shape);
    for layer in 0..shape.depth() {
        let mut outputs = Points::zeros(inputs.count(), shape.nodes(layer));
        for slot in shape.layer_slots(layer) {
            let (bandwidths, goal) = goal_of(shape, &slot, pilot, &inputs, rng);
            set_bandwidths(&mut state, &slot, &bandwidths, rng);
            if let Some((whitened, values)) = regress(model, &state, &slot, &inputs, &goal, rng) {
                state.values[slot.whitened].copy_from_slice(&whitened);
                outputs.set_column(slot.node, values.into_iter().map(clip));
            }
        }
        inputs = outputs;
    }
    let bandwidths = match shape.widths.last() {
        None => pilot.bandwidths.clone(),
        Some(&width) => (0..width).map(|node| last_bandwidth(pilot, node)).collect(),
    };
    set_bandwidths(&mut state, &shape.last(), &bandwidths, rng);
    model.fix_bandwidths(&mut state);
    state
}

/// A start of depth 1 with the `kept` nodes of an `old` state, and a node that is linear in each of the `fresh` inputs. Unlike the
/// pilot's directions those fold nothing together, so each can still bend into any inner function.
pub fn renewed(model: &Model, old: &State, kept: &[usize], fresh: &[usize], rng: &mut Stream) -> State {
    let shape = Shape { widths: vec![kept.len() + fresh.len()], ..old.shape.clone() };
    let mut state = State::zeros(shape.clone());
    state.values[NOISE] = old.values[NOISE];
    let knots = model.knot_points(&shape);
    for slot in shape.layer_slots(0) {
        let link = shape.last().bandwidths.start + slot.node;
        if let Some(&node) = kept.get(slot.node) {
            let from = old.shape.slot(0, node);
            let values = &old.values[from.bandwidths.start..from.whitened.end];
            state.values[slot.bandwidths.start..slot.whitened.end].copy_from_slice(values);
            state.values[link] = old.last_bandwidth(node).ln();
            continue;
        }
        let own = fresh[slot.node - kept.len()];
        let floor =
            |j: usize| if fresh.contains(&j) { FIRST_LAYER_FLOOR } else { OTHER_BANDWIDTH / shape.inputs as f64 };
        let bandwidths: Vec<f64> =
            (0..shape.inputs).map(|j| floor(j) + DIRECTION_BANDWIDTH * f64::from(j == own)).collect();
        set_bandwidths(&mut state, &slot, &bandwidths, rng);
        if let Some((whitened, _)) = regress(model, &state, &slot, &knots, &knots.column(own), rng) {
            state.values[slot.whitened].copy_from_slice(&whitened);
        }
        state.values[link] = LAST_BANDWIDTH.ln() + SCATTER * normal(rng);
    }
    state
}

/// The `old` state with one more hidden layer before its last node, which passes the one before it on. So the last node can
/// fit as before. `None` if a node cannot be factored.
pub fn deepened(model: &Model, old: &State) -> Option<State> {
    let depth = old.shape.depth();
    let width = *old.shape.widths.last()?;
    let shape = Shape { widths: [&old.shape.widths[..], &[width]].concat(), ..old.shape.clone() };
    let mut state = State::zeros(shape.clone());
    let kept = ..old.shape.last().bandwidths.start;
    state.values[kept].copy_from_slice(&old.values[kept]);
    let inputs = Factored::at_knots(model, old)?.activations.swap_remove(depth);
    let sds: Vec<f64> = (0..width).map(|node| variance(&inputs.column(node)).sqrt().max(LEAST_SD)).collect();
    let knots = inputs.prefix(shape.hidden_knots);
    for slot in shape.layer_slots(depth) {
        let bandwidths: Vec<f64> =
            (0..width).map(|j| PASSING_BANDWIDTHS[usize::from(j != slot.node)] / sds[j]).collect();
        state.values[slot.bandwidths.clone()].iter_mut().zip(&bandwidths).for_each(|(t, own)| *t = own.ln());
        let (own, factor) = (knots.column(slot.node), PASSING_SPREAD / sds[slot.node]);
        let goal: Vec<f64> = own.iter().map(|value| factor * (value - mean(&own))).collect();
        let node = FactoredNode::new(&knots, &knots.rows(knots.count()), &bandwidths, model.jitter)?;
        state.values[slot.whitened].copy_from_slice(&node.factor.solve_lower(&goal));
        state.values[shape.last().bandwidths.start + slot.node] = (old.last_bandwidth(slot.node) / factor).ln();
    }
    Some(state)
}

/// A hidden node's bandwidths, and the values that it should follow.
fn goal_of(shape: &Shape, slot: &Slot, pilot: &Pilot, inputs: &Points, rng: &mut Stream) -> (Vec<f64>, Vec<f64>) {
    // No linear node can start on an even function or a pure interaction, and the chains that have to bend one into
    // it often end in a poor mode. The pilot's fit holds those parts.
    if slot.layer == 0 && slot.node > 0 && slot.node + 1 == shape.nodes(0) {
        return (pilot.bandwidths.iter().map(|bandwidth| PILOT_NODE_SHARE * bandwidth).collect(), pilot.values(inputs));
    }
    let direction = direction(shape, slot, pilot, rng);
    // Small bandwidths make a node nearly linear. Inputs that matter anywhere stay active in every node.
    let floor = |j: usize| if slot.layer == 0 { FIRST_LAYER_FLOOR * pilot.bandwidths[j].min(1.0) } else { LATER_FLOOR };
    let bandwidths = (0..inputs.dim()).map(|j| floor(j) + DIRECTION_BANDWIDTH * direction[j].abs()).collect();
    (bandwidths, inputs.rows(inputs.count()).chunks(inputs.dim()).map(|x| dot(x, &direction)).collect())
}

fn set_bandwidths(state: &mut State, slot: &Slot, bandwidths: &[f64], rng: &mut Stream) {
    for (t, bandwidth) in state.values[slot.bandwidths.clone()].iter_mut().zip(bandwidths) {
        *t = bandwidth.max(f64::MIN_POSITIVE).ln() + SCATTER * normal(rng);
    }
}

/// The last node starts more sensitive to the hidden nodes along which the pilot is steeper.
fn last_bandwidth(pilot: &Pilot, node: usize) -> f64 {
    let steepness = |node: usize| pilot.directions.get(node).map_or(0.0, |direction| direction.0);
    LAST_BANDWIDTH * (steepness(node) / steepness(0).max(f64::MIN_POSITIVE)).sqrt().max(MIN_STEEPNESS)
}

/// The direction that a node follows: in the first layer one of the pilot's directions, with a little of the others; later, one node of the layer before.
fn direction(shape: &Shape, slot: &Slot, pilot: &Pilot, rng: &mut Stream) -> Vec<f64> {
    let mut direction = vec![0.0; shape.fan_in(slot.layer)];
    if slot.layer > 0 || pilot.directions.is_empty() {
        direction[slot.node % shape.fan_in(slot.layer)] = 1.0;
        return direction;
    }
    let steepest = pilot.directions[0].0.max(f64::MIN_POSITIVE);
    for (index, (steepness, unit)) in pilot.directions.iter().enumerate() {
        let own = f64::from(u8::from(index == slot.node % pilot.directions.len()));
        add_scaled(&mut direction, own + SCATTER * (steepness / steepest).sqrt() * normal(rng), unit);
    }
    direction
}

/// A draw of a node's v given that it roughly follows `goal`, once standardised; and the node's values then.
fn regress(
    model: &Model,
    state: &State,
    slot: &Slot,
    inputs: &Points,
    goal: &[f64],
    rng: &mut Stream,
) -> Option<(Vec<f64>, Vec<f64>)> {
    let centres = inputs.rows(slot.whitened.len());
    let node = FactoredNode::new(inputs, &centres, &state.bandwidths(slot), model.jitter)?;
    let centre = mean(goal);
    let sd = variance(goal).sqrt();
    let goal: Vec<f64> =
        goal.iter().map(|x| if sd > 0.0 { SPREAD * (x - centre) / sd / GOAL_NOISE } else { 0.0 }).collect();
    let features: Mat<f64> = node.features().matrix(inputs.count()) * faer::Scale(1.0 / GOAL_NOISE);
    let precision = Cholesky::new(product(features.transpose(), features.as_ref()), 1.0)?;
    let mut half = precision.solve_lower(&times(features.transpose(), &goal));
    half.iter_mut().for_each(|value| *value += normal(rng));
    let whitened = precision.solve_upper(&half);
    let values = node.values(&whitened);
    Some((whitened, values))
}
