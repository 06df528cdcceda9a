//! Whether another seed would repeat the predictions and the importance, which asks less than convergence does.

use super::Summary;
use crate::model::{Model, NOISE, State};
use crate::sampler::groups::Groups;
use crate::sampler::sweep::MoveCounts;
use crate::stats::{mean, quantile, variance};
use crate::store::Run;

/// A lone chain's error comes from the means of this many batches.
const BATCHES: usize = 4;
/// The importances are steady if their Monte Carlo errors add up to at most this, or to at most this share of their sum.
const IMPORTANCE_ERROR: f64 = 0.02;
const IMPORTANCE_SHARE: f64 = 0.25;
/// An input takes turns with others if it is inactive in some draws of every group, and has an index above this in some draw.
const TURN_INDEX: f64 = 0.05;
/// The largest Monte Carlo standard error of an input's probability of being active.
pub const ACTIVE_ERROR: f64 = 0.1;
/// The least share of its trajectories that a group accepts, and their least number.
pub const MIN_ACCEPTED: f64 = 0.1;
const MIN_TRAJECTORIES: usize = 4;
/// Within a chain, log σ moves by at least this share of the sd that the rows alone would leave it.
const MIN_NOISE_MOVEMENT: f64 = 0.2;

impl Groups<'_> {
    /// The `values` of the draws of these `indices`, by group. A lone chain's are cut into batches.
    fn split(self, values: &[f64], indices: impl Iterator<Item = usize>) -> Vec<Vec<f64>> {
        let mut groups = vec![Vec::new(); self.count];
        indices.zip(values).for_each(|(index, &value)| groups[self.of(index)].push(value));
        groups.retain(|group| !group.is_empty());
        if groups.len() > 1 { groups } else { values.chunks(values.len().div_ceil(BATCHES)).map(Vec::from).collect() }
    }

    /// The variance between the groups' means, and their number.
    fn between(self, values: &[f64], indices: impl Iterator<Item = usize>) -> (f64, f64) {
        let means: Vec<f64> = self.split(values, indices).iter().map(|group| mean(group)).collect();
        (variance(&means), means.len() as f64)
    }

    /// The standard error of an input's probability of being active, given its Sobol `indices` in some `draws`.
    pub fn active_error(self, indices: impl Iterator<Item = f64>, draws: &[usize], threshold: f64) -> f64 {
        let active: Vec<f64> = indices.map(|index| f64::from(index > threshold)).collect();
        let (between, count) = self.between(&active, draws.iter().copied());
        // One draw says nothing, and no probability is less sure than this.
        (between / count).sqrt().min(0.5)
    }

    /// The standard error of the mean of some whole iterations' values.
    pub fn standard_error(self, values: &[f64]) -> f64 {
        let (between, count) = self.between(values, 0..);
        (between / count).sqrt()
    }

    /// Nested R-hat (Margossian and others, 2024). The variance within a superchain is that between its chains plus that within them.
    pub fn nested_rhat(self, values: &[f64]) -> f64 {
        let of_chain = |chain: usize| values[chain..].iter().step_by(self.chains).copied().collect::<Vec<_>>();
        let chains: Vec<Vec<f64>> = (0..self.chains).map(of_chain).collect();
        let [means, variances] = [mean, variance]
            .map(|figure| self.split(&chains.iter().map(|chain| figure(chain)).collect::<Vec<_>>(), 0..));
        let within: Vec<f64> = means.iter().zip(&variances).map(|(means, own)| variance(means) + mean(own)).collect();
        (1.0 + self.between(values, 0..).0 / mean(&within)).sqrt()
    }
}

/// The median of those figures that are numbers. A probe that the clip holds has none.
pub fn median(figures: impl Iterator<Item = f64>) -> Option<f64> {
    let mut figures: Vec<f64> = figures.filter(|figure| figure.is_finite()).collect();
    (!figures.is_empty()).then(|| quantile(&mut figures, 0.5))
}

/// Whether the groups share out the importance alike, given the Sobol `indices` of some `draws`.
///
/// The errors of inputs that take turns add in quadrature. Their plain sum would grow with the number of near copies,
/// however well the chains mix.
pub fn importance_is_steady(indices: &[Vec<f64>], draws: &[usize], groups: Groups) -> bool {
    let (mut errors, mut squares, mut total) = (0.0, 0.0, 0.0);
    for variable in 0..indices[0].len() {
        let values: Vec<f64> = indices.iter().map(|draw| draw[variable]).collect();
        let (between, count) = groups.between(&values, draws.iter().copied());
        let rests = |group: &Vec<f64>| group.iter().any(|&index| index <= Summary::ACTIVE_THRESHOLD);
        if values.iter().any(|&index| index > TURN_INDEX)
            && groups.split(&values, draws.iter().copied()).iter().all(rests)
        {
            squares += between / count;
        } else {
            errors += (between / count).sqrt();
        }
        total += mean(&values);
    }
    errors + f64::sqrt(squares) <= IMPORTANCE_ERROR.max(IMPORTANCE_SHARE * total)
}

/// The mean of some independent estimates under their weights, and its standard error.
pub fn pooled(estimates: impl Iterator<Item = (f64, f64)> + Clone) -> [f64; 2] {
    let centre: f64 = estimates.clone().map(|(weight, own)| weight * own).sum();
    let concentration: f64 = estimates.clone().map(|(weight, _)| weight * weight).sum();
    let squares: f64 = estimates.map(|(weight, own)| (weight * (own - centre)).powi(2)).sum();
    [centre, (squares / (1.0 - concentration)).sqrt()]
}

/// Whether an ensemble's members share out the importance alike.
pub fn members_agree_on_importance(run: &Run) -> bool {
    let all: Vec<(f64, Vec<f64>)> =
        run.weighted().iter().map(|(weight, own)| (*weight, own.mean_importance())).collect();
    let (mut errors, mut total) = (0.0, 0.0);
    for variable in 0..all[0].1.len() {
        let [own, error] = pooled(all.iter().map(|(weight, own)| (*weight, own[variable])));
        errors += error;
        total += own;
    }
    errors <= IMPORTANCE_ERROR.max(IMPORTANCE_SHARE * total)
}

/// Whether every group accepts trajectories, and those get somewhere. Chains that stand still agree for no good reason.
pub fn chains_move(model: &Model, rows: usize, states: &[State], counts: &[MoveCounts], groups: Groups) -> bool {
    let chains = groups.chains;
    let least_sd = MIN_NOISE_MOVEMENT / (1.0 + model.likelihood.information() * model.alpha * rows as f64).sqrt();
    let noise_variance = |chain: usize| {
        variance(&states[chain..].iter().step_by(chains).map(|state| state.values[NOISE]).collect::<Vec<_>>())
    };
    (0..groups.count).all(|group| {
        let members = || (0..chains).filter(move |&chain| groups.of(chain) == group);
        let accepted: usize = members().map(|chain| counts[chain].accepted_trajectories).sum();
        let trajectories: usize = members().map(|chain| counts[chain].trajectories).sum();
        let noise_sd = mean(&members().map(noise_variance).collect::<Vec<_>>()).sqrt();
        accepted >= MIN_TRAJECTORIES.max((MIN_ACCEPTED * trajectories as f64) as usize)
            && (model.likelihood.sampled().is_empty() || noise_sd >= least_sd)
    })
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::model::normal;
    use crate::random::Stream;
    use crate::testing::rng;

    #[test]
    fn the_standard_error_is_the_spread_of_the_mean_also_where_chains_keep_apart() {
        let rng = &mut rng(0);
        for chains in [4, 40] {
            let groups = Groups::new(chains);
            let mut run = || {
                let offsets: Vec<f64> = (0..groups.count).map(|_| normal(rng)).collect();
                let values: Vec<f64> = (0..10 * chains).map(|draw| offsets[groups.of(draw)] + normal(rng)).collect();
                (mean(&values), groups.standard_error(&values).powi(2))
            };
            let (means, squares): (Vec<f64>, Vec<f64>) = (0..2000).map(|_| run()).unzip();
            // Four standard errors of that ratio.
            assert!((mean(&squares) / variance(&means) - 1.0).abs() < 0.15, "{chains} chains");
        }
    }

    #[test]
    fn nested_rhat_passes_short_chains_that_have_forgotten_their_start() {
        let rng = &mut rng(0);
        let groups = Groups::new(4000);
        // Each chain hardly moves, so its split R-hat would be far above 1.
        let places: Vec<f64> = (0..4000).map(|_| normal(rng)).collect();
        let mut nested = |memory: f64| {
            let value = |draw: usize| places[draw % 4000] + memory * groups.of(draw) as f64 + 0.1 * normal(rng);
            groups.nested_rhat(&(0..16_000).map(value).collect::<Vec<_>>())
        };
        // The starts 0, 1, 2 and 3 have a variance of 5/3.
        assert!(nested(0.0) < 1.01 && (nested(1.0) - (1.0 + 5.0 / 3.0 / 1.01f64).sqrt()).abs() < 0.05);
    }

    #[test]
    fn copies_that_take_turns_are_steady_and_copies_that_the_chains_keep_to_are_not() {
        let (rng, draws, groups) = (&mut rng(0), (0..200).collect::<Vec<_>>(), Groups::new(4));
        let mut judge = |holder: fn(usize, &mut Stream) -> usize| {
            let of_holder = |holder: usize| (0..50).map(|copy| if copy == holder { 0.8 } else { 0.0 }).collect();
            let indices: Vec<Vec<f64>> = draws.iter().map(|&draw| of_holder(holder(draw, rng))).collect();
            let is_sure = groups.active_error(indices.iter().map(|draw| draw[0]), &draws, Summary::ACTIVE_THRESHOLD)
                <= ACTIVE_ERROR;
            (importance_is_steady(&indices, &draws, groups), is_sure)
        };
        assert_eq!(
            [judge(|_, rng| rng.random_range(0..50)), judge(|draw, _| draw % 4)],
            [(true, true), (false, false)]
        );
    }

    #[test]
    fn importance_is_steady_unless_the_chains_credit_different_inputs() {
        let steady = |of_chain: [[f64; 2]; 2]| {
            importance_is_steady(
                &of_chain.repeat(3).iter().map(|draw| draw.to_vec()).collect::<Vec<_>>(),
                &[0, 1, 2, 3, 4, 5],
                Groups::new(2),
            )
        };
        assert!(steady([[0.8, 0.1], [0.6, 0.2]]) && !steady([[0.8, 0.1], [0.5, 0.4]]));
    }
}
