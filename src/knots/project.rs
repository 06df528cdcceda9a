//! Carries a state over to other knots. The search alone does this: it keeps f, but no distribution.

use crate::density::{Factored, FactoredNode};
use crate::model::{Likelihood, Model, Shape, State};

/// The state under `new`'s knots and jitter, of which the hidden nodes and the last use `counts`. Each node keeps its
/// bandwidths, and its values at the new knots. `None` if a node cannot be factored.
pub fn project(old: &Model, state: &State, new: &Model, counts: [usize; 2]) -> Option<State> {
    let shape = Shape { hidden_knots: counts[0], last_knots: counts[1], ..state.shape.clone() };
    let factored = Factored::at_knots(old, state)?;
    let mut moved = State::zeros(shape.clone());
    moved.values[Likelihood::PARAMETERS].copy_from_slice(&state.values[Likelihood::PARAMETERS]);
    let mut inputs = new.knot_points(&shape);
    for layer in 0..=shape.depth() {
        let knots = inputs.prefix(shape.knots(layer));
        let centres = inputs.rows(shape.knots(layer));
        for (from, to) in state.shape.layer_slots(layer).zip(shape.layer_slots(layer)) {
            let weights = &factored.network.layers[layer].nodes[from.node].weights;
            let values = factored.node(&from).kernel.apply(&knots, weights);
            let node = FactoredNode::new(&knots, &centres, &state.bandwidths(&from), new.jitter)?;
            moved.values[to.whitened].copy_from_slice(&node.factor.solve_lower(&values));
            moved.values[to.bandwidths].copy_from_slice(&state.values[from.bandwidths]);
        }
        inputs = factored.apply(layer, &inputs);
    }
    Some(moved)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, plain, problem, shape};

    #[test]
    fn more_knots_keep_the_function() {
        let (data, old, state) = problem(150, &shape(2, &[2, 2], 8, 10), 0);
        let rows = data.x.rows(150);
        let new = Model { knots: rows[100..].to_vec(), ..old.clone() };
        let moved = project(&old, &state, &new, [80, 100]).unwrap();
        // The jitter blurs a node by about its square root.
        assert_close("f", &plain::function(&new, &moved, &rows), &plain::function(&old, &state, &rows), 1e-2, 1.0);
    }
}
