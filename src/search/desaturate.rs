//! Takes hidden nodes out of a clip that they do not need. The search alone does this: it keeps no distribution.
//!
//! While the fit is still poor the clip costs little, and a node grows until its extremes are cut off. Once the rest has
//! adapted to that, the chain stays there for thousands of iterations, though the states with the whole node inside the
//! clip have more mass: there its level and its scale are free.

use crate::density::{Factored, Job, Scheme, Target};
use crate::error::Result;
use crate::linalg::{add_scaled, times};
use crate::model::{Slot, State};

/// A desaturated node's values at the knots go this far from zero.
const EXTENT: f64 = 0.5;

/// The state with each node of its last hidden layer desaturated, unless that costs its fit too much.
pub fn desaturated(target: Target, state: &State) -> Result<State> {
    let mut kept = state.clone();
    for slot in state.shape.last_hidden_slots() {
        let Some(rival) = Factored::at_knots(target.model, &kept).and_then(|at| shrunk(&kept, &at, &slot)) else {
            continue;
        };
        let evaluated = target.evaluate(Scheme::Collapsed, &[&kept, &rival].map(|state| Job::new(state, None)))?;
        let fits: Vec<f64> = evaluated.into_iter().filter_map(|at| Some(at?.conditional?.log_evidence())).collect();
        if matches!(fits[..], [before, after] if before - after < target.tuning.search.desaturate_nats) {
            kept = rival;
        }
    }
    Ok(kept)
}

/// The state with a node centred and shrunk, and the last node as much more sensitive to it. `None` if its clip does not bind.
fn shrunk(state: &State, factored: &Factored, slot: &Slot) -> Option<State> {
    let node = factored.node(slot);
    let values = times(node.factor.lower(), state.whitened(slot));
    let (low, high) = values.iter().fold((f64::MAX, f64::MIN), |(low, high), &at| (low.min(at), high.max(at)));
    let factor = ((high - low) / (2.0 * EXTENT)).max(1.0);
    let mut shrunk = state.clone();
    add_scaled(&mut shrunk.values[slot.whitened.clone()], -(high + low) / 2.0, &node.constant());
    shrunk.values[slot.whitened.clone()].iter_mut().for_each(|value| *value /= factor);
    shrunk.values[state.shape.last().bandwidths.start + slot.node] += factor.ln();
    (low < -1.0 || high > 1.0).then_some(shrunk)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::compute::Routed;
    use crate::data::Rows;
    use crate::model::NOISE;
    use crate::testing::{model, rng, rows, shape};

    #[test]
    fn a_node_is_desaturated_unless_the_response_shows_its_clip() {
        let (x, shape) = (rows(400, 1, &mut rng(0)).x.clone(), shape(1, &[1], 12, 12));
        for (limit, expected) in [(f64::INFINITY, true), (1.0, false)] {
            let y = x.column(0).iter().map(|x| 0.2 * (3.0 * x).clamp(-limit, limit)).collect();
            let data = Arc::new(Rows::new(x.clone(), y));
            let (model, device, slot) = (model(&data, &shape), Routed::cpu(&data), shape.slot(0, 0));
            // The node is 3x.
            let mut state = State::zeros(shape.clone());
            state.values[NOISE] = 0.01f64.ln();
            let factored = Factored::at_knots(&model, &state).unwrap();
            let values: Vec<f64> = model.knots[..12].iter().map(|x| 3.0 * x).collect();
            state.values[slot.whitened.clone()].copy_from_slice(&factored.node(&slot).factor.solve_lower(&values));

            let freed = desaturated(Target::new(&model, &device, 400), &state).unwrap();
            let values = times(factored.node(&slot).factor.lower(), freed.whitened(&slot));
            assert_eq!(values.iter().all(|value| value.abs() < 1.0), expected, "{values:?}");
        }
    }
}
