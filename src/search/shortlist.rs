//! Among many inputs, the few that the search for the architecture looks at. The fit itself has them all.

use std::collections::HashMap;

use crate::data::{Points, Rows, row_key};
use crate::model::{Model, Shape, State};

/// The chosen inputs, in increasing order.
pub struct Shortlist(Vec<usize>);

impl Shortlist {
    /// The `count` inputs of the largest `bandwidths`. `None` unless that leaves out most of them.
    pub fn new(bandwidths: &[f64], count: usize) -> Option<Self> {
        let mut columns: Vec<usize> = (0..bandwidths.len()).collect();
        columns.sort_by(|&a, &b| bandwidths[b].total_cmp(&bandwidths[a]));
        columns.truncate(count);
        columns.sort_unstable();
        (2 * columns.len() < bandwidths.len()).then_some(Self(columns))
    }

    pub fn rows(&self, data: &Rows, count: usize) -> Rows {
        Rows { x: Points::from_fn(count, self.0.len(), |i, j| data.x.at(i, self.0[j])), ..data.prefix(count, 1.0) }
    }

    /// The model with its knots as whole rows of `x`, among whose first `count` they are.
    pub fn whole_model(&self, model: &Model, x: &Points, count: usize) -> Model {
        let rows: HashMap<_, _> = (0..count).map(|i| (row_key(self.0.iter().map(|&j| x.at(i, j))), i)).collect();
        let knots = model.knots.chunks(self.0.len()).map(|knot| rows[&row_key(knot.iter().copied())]);
        Model { knots: knots.flat_map(|i| (0..x.dim()).map(move |j| x.at(i, j))).collect(), ..model.clone() }
    }

    /// The state on all the `inputs`, with the log bandwidth `inactive` on those that were left out.
    pub fn whole_state(&self, state: &State, inputs: usize, inactive: f64) -> State {
        let mut values = state.values[..state.shape.slot(0, 0).bandwidths.start].to_vec();
        for slot in state.shape.slots() {
            let own = &state.values[slot.bandwidths.clone()];
            match slot.layer {
                0 => values.extend((0..inputs).map(|j| self.0.binary_search(&j).map_or(inactive, |place| own[place]))),
                _ => values.extend(own),
            }
            values.extend(state.whitened(&slot));
        }
        State { shape: Shape { inputs, ..state.shape.clone() }, values }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, model, plain, rng, rows, shape};

    #[test]
    fn a_state_keeps_its_function_when_the_other_inputs_come_back_inactive() {
        let (whole, bandwidths) =
            (rows(30, 50, &mut rng(0)), (0..50).map(|j| f64::from(j * 7 % 50)).collect::<Vec<_>>());
        assert!(Shortlist::new(&bandwidths, 26).is_none());
        let shortlist = Shortlist::new(&bandwidths, 18).unwrap();
        assert!(shortlist.0.len() == 18 && shortlist.0.iter().all(|&j| bandwidths[j] >= 32.0));
        let (part, shape) = (shortlist.rows(&whole, 30), shape(18, &[2], 5, 6));
        let model = model(&part, &shape);
        let state = model.draw(&shape, &mut rng(1));
        let (all, restored) = (shortlist.whole_model(&model, &whole.x, 30), shortlist.whole_state(&state, 50, -40.0));
        let expected = plain::function(&model, &state, &part.x.rows(30));
        assert_close("f", &plain::function(&all, &restored, &whole.x.rows(30)), &expected, 1e-9, 1.0);
    }
}
