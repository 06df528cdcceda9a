//! When the draws are enough. It looks at the kept draws alone, so a resumed fit stops where an unbroken one does.
//!
//! Where chains mix, the ESS grows with the draws and R-hat² − 1 falls as one over them. That forecast says whether
//! convergence is out of reach, and gives the progress bar its time. f is the same whichever copy of an input is
//! active, so once inputs have exchanged roles the draws also wait for the chains to agree on which are active.

use rayon::prelude::*;

use super::checkpoint::Draws;
use super::plan::Plan;
use crate::density::Target;
use crate::error::{Error, Result};
use crate::options::MIN_DRAWS;
use crate::posterior::{ACTIVE_ERROR, Importance, Mixing, chains_move, importance_is_steady, thinned};
use crate::random::{Purpose, stream};
use crate::sampler::groups::Groups;
use crate::sampler::sweep::MoveCounts;
use crate::store::Stop;

/// Convergence is checked every so many draws. Stability is too, and every `EARLY_EVERY` among the first `EARLY_DRAWS`.
const CHECK_EVERY: usize = 50;
const EARLY_EVERY: usize = 10;
const EARLY_DRAWS: usize = 100;
/// Convergence is out of reach if it is forecast to take this many times the cap. The forecast is rough.
const OUT_OF_REACH: f64 = 1.5;
/// The Monte Carlo error to stop at. It leaves a margin, since predictions thin the draws.
const MC_ERROR: f64 = 0.8 * Mixing::MC_ERROR;
/// The draws whose importance shows whether that is steady.
const IMPORTANCE_DRAWS: usize = 32;
/// The draws wait for the chains to agree on which inputs are active, but only up to this many times the effective sample
/// size that convergence needs.
const PATIENCE: f64 = 4.0;

pub struct Stopping<'a> {
    pub target: Target<'a>,
    pub plan: &'a Plan,
    pub groups: Groups<'a>,
    pub importance: &'a Importance,
}

pub enum Next {
    Stop(Stop),
    /// With the work that is likely left, if there is a new forecast.
    GoOn(Option<f64>),
}

impl Stopping<'_> {
    /// `spent` is the work that the draws have taken, and `late` says that their time is up.
    pub fn next(&self, kept: &Draws, counts: &[MoveCounts], spent: f64, late: bool) -> Result<Next> {
        let plan = self.plan;
        let draws = kept.states.len() / plan.length.chains;
        if draws < MIN_DRAWS {
            return Ok(Next::GoOn(None));
        }
        let next = match plan.until_converged {
            true => self.judge(kept, counts, spent, late)?,
            false if draws >= plan.draws => Next::Stop(Stop::Draws),
            false => Next::GoOn(Some(spent * (plan.draws as f64 / draws as f64 - 1.0))),
        };
        Ok(if late && matches!(next, Next::GoOn(_)) { Next::Stop(Stop::Time) } else { next })
    }

    fn judge(&self, kept: &Draws, counts: &[MoveCounts], spent: f64, late: bool) -> Result<Next> {
        let plan = self.plan;
        let chains = plan.length.chains;
        let short = self.groups.are_superchains();
        let draws = kept.states.len() / chains;
        let enough = draws >= plan.min_draws();
        let capped = draws >= plan.draws || (enough && spent >= plan.length.sampling_work);
        let usual = capped || late || draws.is_multiple_of(CHECK_EVERY);
        let every = if short { MIN_DRAWS } else { EARLY_EVERY };
        if !(usual || (enough && draws < EARLY_DRAWS && draws.is_multiple_of(every))) {
            // Joint moves make the draws dearer than planned, and the first forecast from the mixing is yet to come.
            let least = spent * (plan.min_draws() as f64 / draws as f64 - 1.0);
            return Ok(Next::GoOn((!enough).then(|| least.max(plan.likely_sampling_work() - spent))));
        }
        let mixing = Mixing::of(&kept.at_probes, self.groups);
        let needed = spent * mixing.draws_to_converge();
        let cap = plan.sampling_work();
        let may_settle = self.target.tuning.length.unconverged_share.is_some();
        // The first forecasts are the roughest, and compressed draws are cheap beside the warm-up that they follow.
        let has_tried = plan.sweeps.is_none() || spent >= plan.unconverged_work();
        let gives_up = may_settle && has_tried && needed > OUT_OF_REACH * cap;
        // Without any work to spend, the draws end here whether they are stable or not.
        let has_work = self.target.tuning.length.work > 0.0;
        let settles = enough && has_work && (gives_up || mixing.superchains_agree());
        let is_patient = !capped && !late && mixing.ess_median < PATIENCE * Mixing::ESS_MEDIAN;
        let waits = || Ok::<_, Error>(is_patient && self.inputs_are_unsettled(kept, counts)?);
        Ok(match () {
            _ if usual && mixing.converged() && !waits()? => Next::Stop(Stop::Converged),
            _ if Mixing::in_different_modes(&kept.at_probes, chains) => Next::Stop(Stop::Modes),
            _ if settles && self.is_stable(kept, counts, &mixing)? => Next::Stop(Stop::Stable),
            _ if capped || (enough && gives_up && spent >= plan.unconverged_work()) => Next::Stop(Stop::Cap),
            _ => {
                // Where chains sit in different modes the forecast grows with the draws, until the fit gives up.
                let end = if may_settle && needed > cap { plan.unconverged_work() } else { needed.min(cap) };
                Next::GoOn(Some((end - spent).max(plan.work_of_draws(every))))
            }
        })
    }

    /// Whether the deep fit is stable.
    fn is_stable(&self, kept: &Draws, counts: &[MoveCounts], mixing: &Mixing) -> Result<bool> {
        let Self { target, groups, .. } = *self;
        if mixing.mc_error > MC_ERROR || !chains_move(target.model, target.rows, &kept.states, counts, groups) {
            return Ok(false);
        }
        let (indices, draws) = self.measure(kept, IMPORTANCE_DRAWS)?;
        Ok(importance_is_steady(&indices, &draws, groups) && !self.inputs_are_unsettled(kept, counts)?)
    }

    /// Whether inputs exchange their roles, and the chains differ yet on how often one is active. f does not show that.
    fn inputs_are_unsettled(&self, kept: &Draws, counts: &[MoveCounts]) -> Result<bool> {
        if counts.iter().all(|counts| counts.accepted_exchanges == 0) {
            return Ok(false);
        }
        let (indices, draws) = self.measure(kept, self.target.tuning.length.importance_draws)?;
        let error = |input: usize| {
            self.groups.active_error(indices.iter().map(|draw| draw[input]), &draws, crate::Summary::ACTIVE_THRESHOLD)
        };
        Ok((0..indices[0].len()).any(|input| error(input) > ACTIVE_ERROR))
    }

    /// The Sobol indices of about `count` draws, and which draws those are.
    fn measure(&self, kept: &Draws, count: usize) -> Result<(Vec<Vec<f64>>, Vec<usize>)> {
        let Self { target, plan, importance, .. } = *self;
        let draws = thinned(kept.states.len(), plan.length.chains, count);
        let indices = draws.par_iter().map(|&draw| {
            importance.of(target.model, &kept.states[draw], &mut stream(plan.seed, Purpose::Importance, draw))
        });
        Ok((indices.collect::<Result<_>>()?, draws))
    }
}
