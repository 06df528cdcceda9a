//! Which of a run's draws a prediction uses.

use crate::posterior::{median, thinned};
use crate::stats::{mean, variance};
use crate::store::Run;

/// The fewest draws, where the run has them. They give f's sd to about 7%.
const MIN_DRAWS: usize = 100;
/// What thinning may add to a mean's error, in standard deviations of a new observation.
const MEAN_ERROR: f64 = 0.016;

/// As many evenly spaced draws as keep the mean close to that of all of them, at a typical probe row.
pub fn predicting_draws(run: &Run) -> Vec<usize> {
    let record = &run.record;
    let noise = mean(&run.states.iter().map(|state| record.model.noise_sd(state).powi(2)).collect::<Vec<_>>());
    let at = |probe: usize| variance(&run.probes.iter().map(|draw| draw[probe]).collect::<Vec<_>>());
    let share = median((0..run.probes[0].len()).map(at).map(|own| own / (own + noise))).unwrap_or(0.0);
    let needed = MIN_DRAWS.max((share / (MEAN_ERROR * MEAN_ERROR)) as usize);
    thinned(run.states.len(), record.chains, needed)
}
