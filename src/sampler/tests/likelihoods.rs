//! The moves leave the posterior invariant under every likelihood, whatever the pseudo-observations are. See `invariance`.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::{Distribution, Gamma, Poisson, StudentT};
use rayon::prelude::*;

use super::invariance::{DRIFT, largest_drift};
use super::{EVERY_MOVE, Elsewhere, Move, REASSIGNMENTS, ROWS, World, apply};
use crate::compute::{Network, Routed};
use crate::data::{Link, Observed, Rows};
use crate::density::{Expansion, Scheme, Target};
use crate::model::{Family, Model, NOISE, State};
use crate::random::Stream;
use crate::sampler::chain::Chain;
use crate::testing::{Watched, plain, rng};

const REPLICATES: u64 = 2000;
const UNIT: f64 = 2.5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The accept step takes the pseudo-observations for the responses.
    PseudoObservations,
    /// The terms that depend on f have another value of the parameter than the rest; or, without one, are not tempered.
    Inconsistent,
}

fn draw(family: Family, predictor: f64, parameter: f64, weight: f64, rng: &mut Stream) -> f64 {
    let poisson = |mean: f64, rng: &mut Stream| Poisson::new(mean).map_or(0.0, |law| law.sample(rng));
    match family {
        Family::Student => predictor + parameter.exp() / weight.sqrt() * StudentT::new(4.0).unwrap().sample(rng),
        Family::Bernoulli => f64::from(u8::from(rng.random_bool(1.0 / (1.0 + (-predictor).exp())))),
        Family::Poisson => poisson(predictor.exp(), rng),
        Family::NegativeBinomial => {
            let variance = (2.0 * parameter).exp() + 1e-6;
            poisson(predictor.exp() * Gamma::new(1.0 / variance, variance).unwrap().sample(rng), rng)
        }
    }
}

fn statistics(family: Family, model: &Model, state: &State, data: &Rows) -> Vec<f64> {
    let observed = data.observed.as_ref().unwrap();
    let f = plain::function(model, state, &data.x.rows(ROWS));
    let likelihood = family.given(state.values[NOISE]);
    let over_rows = |term: &dyn Fn(usize) -> f64| (0..ROWS).map(term).sum::<f64>();
    let mut statistics = vec![
        over_rows(&|row| likelihood.log_density(observed.y[row], observed.predictor(row, f[row])).max(-12.0)),
        over_rows(&|row| f[row] * (observed.y[row] - 0.5).tanh()),
        over_rows(&|row| f[row] * f[row]),
        state.values[NOISE].atan(),
        state.shape.widths[0] as f64,
    ];
    for slot in [state.shape.slot(0, 0), state.shape.last()] {
        statistics.push(state.values[slot.bandwidths.clone()].iter().map(|t| t.atan()).sum());
        statistics.push(state.whitened(&slot).iter().map(|v| v * v).sum());
    }
    statistics
}

/// The largest drift of a statistic in standard errors, and the share of the moves that were accepted.
fn drift(family: Family, moves: &[Move], fault: Option<Fault>) -> (f64, f64) {
    let world = World::new(2, &[2], [3, 4], None).resizable();
    let world = if matches!(moves[0], Move::Reassign(..)) { world.correlated() } else { world };
    let replicate = |seed: u64| {
        let rng = &mut rng(seed);
        let (x, gaussian) = world.design(rng);
        let state = world.draw(&gaussian, rng);
        let elsewhere = gaussian.draw(&world.shape, rng);
        // Under a link, a weight of 2 undoes a power of a half.
        let alpha = if family.has_link() { 0.5 } else { 1.0 };
        let weights: Vec<f64> =
            (0..ROWS).map(|_| if family.has_link() { 2.0 } else { rng.random_range(0.5..2.0) }).collect();
        let link = family.has_link().then(|| Link { unit: UNIT, offsets: (0..ROWS).map(|_| rng.random()).collect() });
        let mut observed = Observed::new(Vec::new(), Some(weights), link);
        for (row, f) in plain::function(&gaussian, &state, &x.rows(ROWS)).into_iter().enumerate() {
            observed.y.push(draw(family, observed.predictor(row, f), state.values[NOISE], observed.weight(row), rng));
        }
        let expansion = Expansion::around(&[0.0; ROWS], family, 0.0, &observed);
        let untempered = fault == Some(Fault::Inconsistent) && !family.has_parameter();
        let model =
            Model { alpha: if untempered { 1.0 } else { alpha }, likelihood: expansion.likelihood(family), ..gaussian };
        let mut data = Rows { observed: Some(observed), ..Rows::new(x, Vec::new()) };
        expansion.apply(model.likelihood, &mut data);
        let data = Arc::new(data);
        let device = Watched::new(Routed::cpu(&data), |network: &mut Network| match fault {
            Some(Fault::PseudoObservations) => network.likelihood = None,
            Some(Fault::Inconsistent) => network.likelihood = Some(family.given(0.0)),
            None => {}
        });
        let target = Target::of(&model, &device, &data);
        let before = statistics(family, &model, &state, &data);
        let [elsewhere, mut chain] =
            [elsewhere, state].map(|state| Chain::start(target, vec![(state, rng.clone())]).unwrap().remove(0));
        chain.mask.shuffle(&mut chain.rng);
        let elsewhere = [Elsewhere::new(elsewhere)];
        let chains = std::slice::from_mut(&mut chain);
        let outcomes =
            moves.iter().filter(|&&step| apply(step, target, &data.x, chains, &elsewhere, false)[0].accepted);
        let accepted = outcomes.count() as f64 / moves.len() as f64;
        let after = statistics(family, &model, &chain.state, &data);
        (after.iter().zip(before).map(|(after, before)| after - before).collect(), accepted)
    };
    largest_drift((0..REPLICATES).into_par_iter().map(replicate).collect())
}

const TRAJECTORIES: [Move; 5] = [Move::Hmc(Scheme::Collapsed); 5];

#[test]
fn the_moves_are_invariant_under_every_likelihood() {
    for family in Family::ALL {
        for moves in [&TRAJECTORIES[..], &EVERY_MOVE] {
            let (drift, accepted) = drift(family, moves, None);
            assert!(
                drift < DRIFT && accepted > 0.2,
                "{family:?} drifts by {drift} under {moves:?}, and accepts {accepted}"
            );
        }
    }
}

#[test]
fn exchanges_and_splits_are_invariant_under_every_likelihood() {
    for family in Family::ALL {
        let (drift, accepted) = drift(family, &REASSIGNMENTS.repeat(4), None);
        assert!(drift < DRIFT && accepted > 0.05, "{family:?} drifts by {drift}, and accepts {accepted}");
    }
}

#[test]
fn a_fault_in_any_likelihood_shows() {
    for family in Family::ALL {
        for fault in [Fault::PseudoObservations, Fault::Inconsistent] {
            let (drift, _) = drift(family, &TRAJECTORIES, Some(fault));
            assert!(drift > DRIFT, "{fault:?} under {family:?} drifts by only {drift}");
        }
    }
}
