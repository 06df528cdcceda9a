//! What goes beside an input's probability of being active: its Monte Carlo error, and what it was before any response was seen.
//!
//! The prior treats the model's inputs alike, so one estimate serves them all, from importance-weighted draws with a
//! few knots. A category counts once for each of its indicators.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;
use rayon::prelude::*;

use crate::data::{Points, TILE, spans};
use crate::density::Factored;
use crate::model::{Jitter, Model, Shape};
use crate::random::{Purpose, stream};
use crate::stats::{dealt, mean, variance};
use crate::store::{Member, Run};

/// The draws from the prior, and the knots and the pairs of rows that each is measured with.
const DRAWS: usize = 512;
const KNOTS: usize = 12;
const PAIRS: usize = TILE / 2;
/// The bandwidths of at most so many other inputs are drawn, and pooled in so many columns. They only add to f's variance.
const MOST_OTHERS: usize = 256;
const COLUMNS: usize = 7;
/// An active input is rare under the prior. So in this share of the draws one node has a bandwidth on it that is log-uniform
/// over this range, which an importance weight makes up for.
const RAISED_SHARE: f64 = 0.8;
const RAISED: [f64; 2] = [0.02, 10.0];

/// The standard error of each variable's probability of being active: between an ensemble's members, or else between the chains.
pub fn active_errors(run: &Run, threshold: f64) -> Vec<f64> {
    let indices = |member: &Member, j: usize| member.importance.iter().map(|draw| draw[j].to_f64()).collect::<Vec<_>>();
    let error = |j: usize| match run.weighted() {
        [(_, only)] => {
            only.record.groups().active_error(indices(only, j).into_iter(), &only.record.importance_draws, threshold)
        }
        members => {
            let share = |member: &Member| {
                mean(&indices(member, j).into_iter().map(|index| f64::from(index > threshold)).collect::<Vec<_>>())
            };
            super::stability::pooled(members.iter().map(|(weight, member)| (*weight, share(member))))[1]
        }
    };
    (0..run.scaling().variables.len()).map(error).collect()
}

/// Each variable's prior probability of being active, given the architecture. The prior treats the model's inputs alike, so
/// it is measured once for all of them. `None` under the oracle prior, which does not.
pub fn active_priors(run: &Run, threshold: f64) -> Option<Vec<f64>> {
    let of_member = |(_, member): &(f64, Arc<Member>)| {
        let used = member.record.scaling.inputs.iter().enumerate().filter(|(_, map)| map.unit != 0.0);
        (
            used.map(|(j, _)| j).collect::<Vec<_>>(),
            member.some_rows(),
            Model { knots: Vec::new(), ..member.record.model.clone() },
        )
    };
    let members: Vec<_> = run.members.iter().map(of_member).collect();
    let draw = |(draw, owner): (usize, usize)| {
        let (states, (inputs, rows, model)) = (&run.members[owner].1.states, &members[owner]);
        weighted_hit(model, &states[draw * states.len() / DRAWS].shape, rows, inputs, threshold, draw)
    };
    let hits: Option<Vec<f64>> = dealt(&run.weights(), DRAWS).into_par_iter().enumerate().map(draw).collect();
    let (each, scaling) = (mean(&hits?).min(1.0), run.scaling());
    let used = |span: Range<usize>| scaling.inputs[span].iter().filter(|map| map.unit != 0.0).count();
    Some(spans(&scaling.variables).into_iter().map(|span| 1.0 - (1.0 - each).powi(used(span) as i32)).collect())
}

/// The importance weight of one draw from the prior if one of the `inputs` is active in it, and otherwise 0.
fn weighted_hit(
    model: &Model,
    shape: &Shape,
    rows: &Points,
    inputs: &[usize],
    threshold: f64,
    draw: usize,
) -> Option<f64> {
    let prior = model.bandwidth_prior(0)?;
    if inputs.is_empty() {
        return Some(0.0);
    }
    let rng = &mut stream(0, Purpose::Prior, draw);
    let first = rng.random_range(0..inputs.len());
    let picks: Vec<usize> = (0..PAIRS).map(|_| rng.random_range(0..rows.count())).collect();
    let d = inputs.len().min(1 + COLUMNS);
    // The second half repeats the first, but for the first input.
    let x = Points::from_fn(2 * PAIRS, d, |i, j| {
        rows.at(picks[(i + usize::from(j == 0 && i >= PAIRS)) % PAIRS], inputs[(first + j) % inputs.len()])
    });
    let model = Model { knots: x.rows(KNOTS), jitter: Jitter::USUAL, ..model.clone() };
    let shape = Shape { inputs: d, hidden_knots: KNOTS, last_knots: KNOTS, ..shape.clone() };
    let mut state = model.draw(&shape, rng);
    for slot in shape.layer_slots(0) {
        for other in d..inputs.len().min(MOST_OTHERS) {
            let t = &mut state.values[slot.bandwidths.start + 1 + other % COLUMNS];
            *t = t.exp().hypot(prior.draw(rng).exp()).ln();
        }
    }
    let [low, high] = RAISED.map(f64::ln);
    if rng.random_bool(RAISED_SHARE) {
        state.values[shape.slot(0, rng.random_range(0..shape.nodes(0))).bandwidths.start] = rng.random_range(low..high);
    }
    let ratio = |t: f64| if (low..high).contains(&t) { (-prior.log_density(t).0).exp() / (high - low) } else { 0.0 };
    let ratios: Vec<f64> = shape.layer_slots(0).map(|slot| ratio(state.values[slot.bandwidths.start])).collect();
    let Some(f) = Factored::at_knots(&model, &state).map(|function| function.compose(0, &x)) else { return Some(0.0) };
    let effect = mean(&(0..PAIRS).map(|i| 0.5 * (f[i] - f[PAIRS + i]).powi(2)).collect::<Vec<_>>());
    let is_active = effect > threshold * (variance(&f[..PAIRS]) + model.noise_sd(&state).powi(2));
    Some(f64::from(is_active) / (1.0 - RAISED_SHARE + RAISED_SHARE * mean(&ratios)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Scaling, Table};
    use crate::posterior::Importance;
    use crate::testing::{model, rng, rows, shape};

    #[test]
    fn the_prior_probability_is_that_of_plain_draws_under_the_usual_measure() {
        let data = rows(40, 3, &mut rng(0));
        let table = Table::new(&["a", "b", "c"], &data.x.rows(40), "y", &data.y).unwrap();
        let estimator = Importance::new(&data.x, &Scaling::identity(&table, table.variables.clone()));
        for (widths, tau) in [(&[][..], 0.02), (&[2], 0.1)] {
            let shape = shape(3, widths, 24, 24);
            let model = Model { tau: [tau, 1.0], ..model(&data, &shape) };
            let rng = &mut rng(1);
            let indices = (0..1500).flat_map(|_| estimator.of(&model, &model.draw(&shape, rng), rng).unwrap());
            let expected = mean(&indices.map(|index| f64::from(index > 0.005)).collect::<Vec<_>>());
            let hit = |draw: usize| weighted_hit(&model, &shape, &data.x, &[0, 1, 2], 0.005, draw).unwrap();
            let got = mean(&(0..8000).map(hit).collect::<Vec<_>>());
            // Either has a standard error of about 5%.
            assert!((0.02..0.5).contains(&expected) && (got / expected - 1.0).abs() < 0.25, "{got} against {expected}");
        }
    }
}
