//! Keeps draws until a reason to stop comes up.

use rayon::prelude::*;

use super::budget::{BESIDES, Clock, Due, ITERATION};
use super::event::{Meter, Stage};
use super::plan::{FEWEST_CAPPED, Plan};
use crate::error::Result;
use crate::model::State;
use crate::posterior::{Mixing, Probes};
use crate::sampler::Mixture;
use crate::store::{FEWEST_DRAWS, Stop};
use crate::target::Target;

/// Convergence is checked every so many draws.
const CHECK_EVERY: usize = 50;

pub struct Draws {
    pub states: Vec<State>,
    /// f at the probes, for each state.
    pub at_probes: Vec<Vec<f64>>,
    pub stop: Stop,
}

pub fn sample(
    target: Target,
    mixture: &mut Mixture,
    plan: &Plan,
    probes: &Probes,
    clock: Clock,
    meter: &mut Meter,
) -> Result<Draws> {
    meter.begin(Stage::Sampling);
    let (mut states, mut at_probes, mut spent) = (Vec::new(), Vec::new(), 0.0);
    let gradient = plan.iteration_work(target.rows) / (ITERATION * (plan.chains * plan.shapes.len()) as f64);
    let stop = loop {
        let chains = mixture.iterate(target)?;
        at_probes.par_extend(chains.par_iter().map(|chain| chain.factored.compose(0, &probes.0)));
        states.extend(chains.iter().map(|chain| chain.state.clone()));
        let (draws, gradients) = (states.len() / plan.chains, mixture.tallies.iter().map(|tally| tally.gradients));
        let before =
            std::mem::replace(&mut spent, gradient * (gradients.sum::<usize>() as f64 + BESIDES * states.len() as f64));
        let least = plan.sampling_work() / plan.draws as f64;
        meter.iterated(if plan.until_converged { least.max(spent - before) } else { least });

        let capped = draws == plan.draws || (draws >= FEWEST_CAPPED && spent >= plan.spare_work);
        let late = draws >= FEWEST_DRAWS && clock.past(Due::Draws);
        let looks = plan.until_converged && (capped || late || draws % CHECK_EVERY == 0);
        match plan.until_converged {
            true if looks && Mixing::of(&at_probes, plan.chains).converged() => break Stop::Converged,
            true if looks && Mixing::settled_apart(&at_probes, plan.chains) => break Stop::Modes,
            true if capped => break Stop::Cap,
            false if draws == plan.draws => break Stop::Draws,
            _ if late => break Stop::Time,
            _ => {}
        }
    };
    Ok(Draws { states, at_probes, stop })
}
