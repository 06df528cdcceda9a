//! What one chain carries from move to move, and the accept step that every move ends in.

use std::sync::Arc;

use rand::RngExt;

use super::anchor::Anchor;
use super::seating::Seating;
use crate::compute::Device;
use crate::error::{Error, Result};
use crate::model::{Model, State};
use crate::random::Stream;
use crate::target::{Batch, Density, Evaluated, Factored, Guide, Job, Mode, Target};

#[derive(Clone)]
pub struct Chain {
    pub state: State,
    pub seating: Seating,
    /// The state at the knots. A move reuses the nodes that it leaves alone.
    pub factored: Arc<Factored>,
    /// Its prior includes the anchor's tilt.
    pub density: Density,
    /// Only on an anchored walk up the ladder of α.
    pub anchor: Option<Arc<Anchor>>,
    /// log q(v | the rest) of the last node, once a collapsed move has needed it.
    pub log_conditional: Option<f64>,
    /// Whether the passes had moved to another device when that was noted.
    after_failure: bool,
    pub rng: Stream,
}

/// A candidate state. In collapsed mode its last v is still to be drawn.
pub struct Proposal<'a> {
    pub state: State,
    /// If there are any, `state` holds scores under them. The accept step adds the log Jacobian at the proposal.
    pub guides: &'a [Guide],
    /// If it differs from the chain's.
    pub seating: Option<Seating>,
    /// If the move has it at hand.
    pub evaluated: Option<Evaluated>,
    /// The move's own part of the log acceptance ratio: all but the densities.
    pub log_ratio: f64,
}

impl Proposal<'_> {
    pub fn new(state: State, log_ratio: f64) -> Self {
        Self { state, guides: &[], seating: None, evaluated: None, log_ratio }
    }
}

/// How one move of one chain went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub accepted: bool,
    /// The proposal could not be evaluated, and was rejected.
    pub failed: bool,
    /// The acceptance probability, leaving out what no step size can mend: the last clip, in collapsed mode.
    pub tunable: f64,
    /// The last clip changed the likelihood, before or after the move.
    pub clip_bound: bool,
}

impl Chain {
    /// Chains at the given states, with their nodes in the first seats.
    pub fn start(target: Target, starts: Vec<(State, Stream)>) -> Result<Vec<Self>> {
        let jobs: Vec<_> = starts.iter().map(|(state, _)| Job::new(state, None)).collect();
        let evaluated = target.evaluate(Mode::Joint, &jobs)?;
        let points: Vec<_> = (starts.iter().zip(&evaluated))
            .map(|((state, _), evaluated)| Some((state, &evaluated.as_ref()?.factored.network)))
            .collect();
        let densities = target.densities(&points)?;
        let chain = |(((state, rng), evaluated), density): (((State, _), Option<Evaluated>), Option<Density>)| {
            let (seating, factored) = (Seating::first(target.model, &state.shape), Arc::new(evaluated?.factored));
            let (density, after_failure) = (density?, false);
            Some(Self { state, seating, factored, density, anchor: None, log_conditional: None, after_failure, rng })
        };
        starts.into_iter().zip(evaluated).zip(densities).map(chain).collect::<Option<_>>().ok_or_else(no_start)
    }

    /// Chains at the given states, but with the last v drawn from its conditional given the target's rows.
    pub fn start_fitted(target: Target, mut starts: Vec<(State, Stream)>) -> Result<Vec<Self>> {
        let jobs: Vec<_> = starts.iter().map(|(state, _)| Job::new(state, None)).collect();
        let evaluated = target.evaluate(Mode::Collapsed, &jobs)?;
        for ((state, rng), evaluated) in starts.iter_mut().zip(evaluated) {
            if let Some(conditional) = evaluated.and_then(|evaluated| evaluated.conditional) {
                state.values[state.shape.last().whitened].copy_from_slice(&conditional.draw(rng));
            }
        }
        Self::start(target, starts)
    }

    /// The chain's own state, with every factor known.
    pub fn job(&self) -> Job<'_> {
        Job::new(&self.state, Some(&self.factored))
    }

    /// Notes the last v's conditional density from an evaluation of the chain's current state, if that has one.
    pub fn remember(&mut self, evaluated: Option<&Evaluated>) {
        if let Some(conditional) = evaluated.and_then(|at| at.conditional.as_ref()) {
            self.log_conditional = Some(conditional.log_density(self.state.whitened(&self.state.shape.last())));
        }
    }

    /// Forgets the conditional density if another device gave it. Each rounds its way to a q of its own.
    pub fn follow(&mut self, device: &dyn Device) {
        if device.failure().is_some() && !self.after_failure {
            (self.log_conditional, self.after_failure) = (None, true);
        }
    }

    /// A state's density as this chain sees it.
    pub fn tilted(&self, model: &Model, state: &State, mut density: Density) -> Density {
        if let Some(anchor) = &self.anchor {
            density.prior += anchor.tilt(model, state).0;
        }
        density
    }

    pub fn move_to(&mut self, state: State, factored: Factored, density: Density, log_conditional: Option<f64>) {
        (self.state, self.factored) = (state, Arc::new(factored));
        (self.density, self.log_conditional) = (density, log_conditional);
    }
}

pub fn no_start() -> Error {
    Error::Numerical("the posterior density is not finite at the starting point; check the data's scale".into())
}

/// Accepts or rejects each chain's proposal.
///
/// A collapsed proposal θ → θ′ is completed by v′ ~ q(· | θ′), and the pair is accepted with the ratio of
/// p(θ, v)/q(v | θ), where p is the precise, clipped posterior. Without a clip and without rounding that is the ratio
/// of the marginal posteriors of θ. With them it is still a valid Metropolis–Hastings step.
pub fn settle(
    target: Target,
    mode: Mode,
    chains: &mut [&mut Chain],
    mut proposals: Batch<Proposal>,
) -> Result<Vec<Outcome>> {
    let mut bare: Vec<_> = (proposals.iter_mut().zip(&*chains))
        .filter_map(|(proposal, chain)| Some((proposal.as_mut().filter(|new| new.evaluated.is_none())?, chain)))
        .collect();
    let jobs: Vec<_> =
        bare.iter().map(|(new, chain)| Job::new(&new.state, Some(&chain.factored)).guided(new.guides)).collect();
    let evaluated = target.evaluate(mode, &jobs)?;
    bare.iter_mut().zip(evaluated).for_each(|((proposal, _), evaluated)| proposal.evaluated = evaluated);
    for proposal in proposals.iter_mut().flatten() {
        if let Some(Evaluated { factored, .. }) = &proposal.evaluated {
            let (state, log_jacobian) = factored.unguided(&proposal.state);
            (proposal.state, proposal.log_ratio) = (state, proposal.log_ratio + log_jacobian);
        }
    }

    let mut log_conditionals = vec![None; chains.len()];
    if mode == Mode::Collapsed {
        let mut unknown: Vec<_> = chains.iter_mut().filter(|chain| chain.log_conditional.is_none()).collect();
        let evaluated = target.evaluate(mode, &unknown.iter().map(|chain| chain.job()).collect::<Vec<_>>())?;
        unknown.iter_mut().zip(&evaluated).for_each(|(chain, evaluated)| chain.remember(evaluated.as_ref()));
        for ((chain, proposal), density) in chains.iter_mut().zip(&mut proposals).zip(&mut log_conditionals) {
            *density = proposal.as_mut().and_then(|proposal| complete(proposal, &mut chain.rng));
        }
    }
    let points: Vec<_> = (proposals.iter().map(Option::as_ref))
        .map(|proposal| Some((&proposal?.state, &proposal?.evaluated.as_ref()?.factored.network)))
        .collect();
    let densities = target.densities(&points)?;
    let moves = chains.iter_mut().zip(proposals).zip(densities).zip(log_conditionals);
    let outcomes = moves.map(|(((chain, proposal), density), log_conditional)| {
        let density =
            density.zip(proposal.as_ref()).map(|(density, new)| chain.tilted(target.model, &new.state, density));
        decide(mode, chain, proposal, density, log_conditional)
            .unwrap_or(Outcome { failed: true, ..Outcome::default() })
    });
    Ok(outcomes.collect())
}

/// Draws a collapsed proposal's last v, and returns its log density.
fn complete(proposal: &mut Proposal, rng: &mut Stream) -> Option<f64> {
    let Evaluated { factored, conditional } = proposal.evaluated.as_mut()?;
    let conditional = conditional.as_ref()?;
    let whitened = conditional.draw(rng);
    factored.set_last(&whitened);
    proposal.state.values[proposal.state.shape.last().whitened].copy_from_slice(&whitened);
    Some(conditional.log_density(&whitened))
}

/// `None` where any part of the ratio is missing or not a number.
fn decide(
    mode: Mode,
    chain: &mut Chain,
    proposal: Option<Proposal>,
    density: Option<Density>,
    log_conditional: Option<f64>,
) -> Option<Outcome> {
    /// In nats. A smaller effect of the clip hardly lowers the acceptance rate.
    const NOTICEABLE: f64 = 0.1;
    let (proposal, density) = (proposal?, density?);
    let mut log_ratio = proposal.log_ratio + density.total() - chain.density.total();
    let mut untunable = 0.0;
    if mode == Mode::Collapsed {
        log_ratio += chain.log_conditional? - log_conditional?;
        untunable = density.clip - chain.density.clip;
    }
    if log_ratio.is_nan() {
        return None;
    }
    let outcome = Outcome {
        accepted: chain.rng.random::<f64>() < log_ratio.exp(),
        failed: false,
        tunable: (log_ratio - untunable).exp().min(1.0),
        clip_bound: density.clip.abs().max(chain.density.clip.abs()) > NOTICEABLE,
    };
    if outcome.accepted {
        chain.move_to(proposal.state, proposal.evaluated?.factored, density, log_conditional);
        if let Some(seating) = proposal.seating {
            chain.seating = seating;
        }
    }
    Some(outcome)
}
