//! What one chain carries from move to move, and the Metropolis–Hastings step that every move ends in.

use std::sync::Arc;

use rand::RngExt;

use super::mask::InclusionMask;
use super::reference::Reference;
use crate::compute::Device;
use crate::density::{Batch, Density, Evaluated, Factored, GaussianSite, Job, Scheme, Target};
use crate::error::{Error, Result};
use crate::model::{Model, State};
use crate::random::Stream;

/// In nats. A smaller effect of the last clip hardly lowers the acceptance rate.
const NOTICEABLE_CLIP: f64 = 0.1;

#[derive(Clone)]
pub struct Chain {
    pub state: State,
    pub mask: InclusionMask,
    /// The state at the knots. A move reuses the nodes that it leaves alone.
    pub factored: Arc<Factored>,
    /// The state's log density. Its prior includes the reference's part.
    pub density: Density,
    /// Where a forward run of annealing began, if not at the prior.
    pub reference: Option<Arc<Reference>>,
    /// log q(v | the rest) of the last node, once a collapsed move has needed it.
    pub log_conditional: Option<f64>,
    /// The last v's standard scores under q, if they were noted with that. Otherwise it is empty.
    pub scores: Vec<f64>,
    /// Whether the passes had moved to another device when `log_conditional` was noted.
    after_failure: bool,
    pub rng: Stream,
}

/// A proposed state. In the collapsed scheme its last v is still to be drawn.
pub struct Proposal<'a> {
    pub state: State,
    /// Unless this is empty, `state` is non-centred under these sites. The accept step adds the log Jacobian at the proposal.
    pub sites: &'a [GaussianSite],
    /// The proposed mask, if it differs from the chain's.
    pub mask: Option<InclusionMask>,
    /// The state's evaluation, if the move has it at hand.
    pub evaluated: Option<Evaluated>,
    /// The last node's standard scores, if the move has changed them.
    pub scores: Option<Vec<f64>>,
    /// The move's own part of the log acceptance ratio: all but the densities.
    pub log_ratio: f64,
    /// Whether it is rejected whatever its ratio. Its reverse must then be too.
    pub vetoed: bool,
}

impl Proposal<'_> {
    pub fn new(state: State, log_ratio: f64) -> Self {
        Self { state, sites: &[], mask: None, evaluated: None, scores: None, log_ratio, vetoed: false }
    }
}

/// How one move of one chain went.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub accepted: bool,
    /// Whether the proposal could not be evaluated, and was rejected for that.
    pub failed: bool,
    /// The acceptance probability.
    pub probability: f64,
    /// Minus the log acceptance ratio; infinite if the proposal failed. In the collapsed scheme it leaves out the last
    /// clip's part, which no step size can mend.
    pub energy_error: f64,
    /// Minus the scheme's log density before the move.
    pub potential: f64,
    /// Whether the last clip changed the likelihood, before or after the move.
    pub clip_binds: bool,
}

impl Chain {
    /// Chains at the given states, with their nodes in the first positions of their masks.
    pub fn start(target: Target, starts: Vec<(State, Stream)>) -> Result<Vec<Self>> {
        let jobs: Vec<_> = starts.iter().map(|(state, _)| Job::new(state, None)).collect();
        let evaluated = target.evaluate(Scheme::Joint, &jobs)?;
        let points: Vec<_> = (starts.iter().zip(&evaluated))
            .map(|((state, _), evaluated)| Some((state, &evaluated.as_ref()?.factored.network)))
            .collect();
        let densities = target.densities(&points)?;
        let chains = starts.into_iter().zip(evaluated).zip(densities).map(|(((state, rng), evaluated), density)| {
            Some(Self {
                mask: InclusionMask::first(target.model, &state.shape),
                state,
                factored: Arc::new(evaluated?.factored),
                density: density?,
                reference: None,
                log_conditional: None,
                scores: Vec::new(),
                after_failure: false,
                rng,
            })
        });
        chains.collect::<Option<_>>().ok_or_else(no_start)
    }

    /// Chains at the given states, but with the last v drawn from its conditional given the target's rows. That of
    /// pseudo-observations may be poor, so a chain then keeps its own v if that is more probable.
    pub fn start_fitted(target: Target, mut starts: Vec<(State, Stream)>) -> Result<Vec<Self>> {
        let kept = target.observed().map(|_| Self::start(target, starts.clone())).transpose()?;
        let jobs: Vec<_> = starts.iter().map(|(state, _)| Job::new(state, None)).collect();
        let evaluated = target.evaluate(Scheme::Collapsed, &jobs)?;
        for ((state, rng), evaluated) in starts.iter_mut().zip(evaluated) {
            if let Some(conditional) = evaluated.and_then(|evaluated| evaluated.conditional) {
                state.values[state.shape.last().whitened].copy_from_slice(&conditional.draw(rng));
            }
        }
        let mut chains = Self::start(target, starts)?;
        for (chain, kept) in chains.iter_mut().zip(kept.into_iter().flatten()) {
            if kept.density.total() > chain.density.total() {
                *chain = Self { rng: chain.rng.clone(), ..kept };
            }
        }
        Ok(chains)
    }

    /// Evaluates the last node's conditional for each of the chains.
    pub fn note_conditionals(target: Target, chains: &mut [&mut Self]) -> Result<()> {
        let evaluated =
            target.evaluate(Scheme::Collapsed, &chains.iter().map(|chain| chain.job()).collect::<Vec<_>>())?;
        chains.iter_mut().zip(&evaluated).for_each(|(chain, evaluated)| chain.note_conditional(evaluated.as_ref()));
        Ok(())
    }

    /// The chain's own state, with every factor known.
    pub fn job(&self) -> Job<'_> {
        Job::new(&self.state, Some(&self.factored))
    }

    pub fn depth(&self) -> usize {
        self.state.shape.depth()
    }

    /// Notes the last v's conditional density from an evaluation of the chain's current state, if that has one.
    pub fn note_conditional(&mut self, evaluated: Option<&Evaluated>) {
        if let Some(conditional) = evaluated.and_then(|at| at.conditional.as_ref()) {
            let whitened = self.state.whitened(&self.state.shape.last());
            self.log_conditional = Some(conditional.log_density(whitened));
            self.scores = conditional.scores(whitened);
        }
    }

    /// Forgets the conditional density if another device gave it. Each rounds its way to a q of its own.
    pub fn follow_device(&mut self, device: &dyn Device) {
        if device.failure().is_some() && !self.after_failure {
            self.log_conditional = None;
            self.after_failure = true;
        }
    }

    /// A state's density with the part of the chain's reference, if it has one.
    pub fn with_reference(&self, model: &Model, state: &State, mut density: Density) -> Density {
        if let Some(reference) = &self.reference {
            density.prior += reference.log_factor(model, state).0;
        }
        density
    }

    pub fn move_to(&mut self, state: State, factored: Factored, density: Density, log_conditional: Option<f64>) {
        self.state = state;
        self.factored = Arc::new(factored);
        self.density = density;
        self.log_conditional = log_conditional;
        self.scores.clear();
    }

    /// Minus the log density that a scheme's trajectories follow.
    fn potential(&self, scheme: Scheme) -> f64 {
        match scheme {
            Scheme::Collapsed => self.log_conditional.unwrap_or(f64::NAN) + self.density.clip - self.density.total(),
            Scheme::Joint => -self.density.total(),
        }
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
///
/// With observed responses v′ keeps the standard scores that v has under q. The Jacobian of that map is the ratio of the two
/// q, so the ratio is the same.
pub fn accept_or_reject(
    target: Target,
    scheme: Scheme,
    chains: &mut [&mut Chain],
    mut proposals: Batch<Proposal>,
) -> Result<Vec<Outcome>> {
    evaluate(target, scheme, chains, &mut proposals)?;
    let mut log_conditionals = vec![None; chains.len()];
    if scheme == Scheme::Collapsed {
        let keeps = target.keeps_scores(scheme);
        let is_unknown = |chain: &&mut Chain| chain.log_conditional.is_none() || (keeps && chain.scores.is_empty());
        Chain::note_conditionals(
            target,
            &mut chains.iter_mut().map(|chain| &mut **chain).filter(is_unknown).collect::<Vec<_>>(),
        )?;
        for ((chain, proposal), density) in chains.iter_mut().zip(&mut proposals).zip(&mut log_conditionals) {
            *density = proposal.as_mut().and_then(|proposal| {
                if keeps && proposal.scores.is_none() {
                    proposal.scores = Some(Some(chain.scores.clone()).filter(|scores| !scores.is_empty())?);
                }
                complete(proposal, &mut chain.rng)
            });
        }
    }
    let points: Vec<_> = (proposals.iter().map(Option::as_ref))
        .map(|proposal| Some((&proposal?.state, &proposal?.evaluated.as_ref()?.factored.network)))
        .collect();
    let densities = target.densities(&points)?;
    let moves = chains.iter_mut().zip(proposals).zip(densities).zip(log_conditionals);
    let outcomes = moves.map(|(((chain, proposal), density), log_conditional)| {
        let decided = proposal.zip(density).and_then(|(proposal, density)| {
            let density = chain.with_reference(target.model, &proposal.state, density);
            decide(scheme, chain, proposal, density, log_conditional)
        });
        decided.unwrap_or(Outcome {
            accepted: false,
            failed: true,
            probability: 0.0,
            energy_error: f64::INFINITY,
            potential: chain.potential(scheme),
            clip_binds: false,
        })
    });
    Ok(outcomes.collect())
}

/// Evaluates the proposals that lack an evaluation, and takes the non-centred ones back to whitened values.
fn evaluate(target: Target, scheme: Scheme, chains: &[&mut Chain], proposals: &mut Batch<Proposal>) -> Result<()> {
    let mut pending: Vec<_> = (proposals.iter_mut().zip(chains))
        .filter_map(|(proposal, chain)| Some((proposal.as_mut().filter(|new| new.evaluated.is_none())?, chain)))
        .collect();
    let jobs: Vec<_> =
        pending.iter().map(|(new, chain)| Job::new(&new.state, Some(&chain.factored)).non_centred(new.sites)).collect();
    let evaluated = target.evaluate(scheme, &jobs)?;
    pending.iter_mut().zip(evaluated).for_each(|((proposal, _), evaluated)| proposal.evaluated = evaluated);
    for proposal in proposals.iter_mut().flatten() {
        if let Some(Evaluated { factored, .. }) = &proposal.evaluated {
            let (state, log_jacobian) = factored.to_whitened(&proposal.state);
            proposal.state = state;
            proposal.log_ratio += log_jacobian;
        }
    }
    Ok(())
}

/// Gives a collapsed proposal its last v: a draw, unless it has scores. Returns its log density.
fn complete(proposal: &mut Proposal, rng: &mut Stream) -> Option<f64> {
    let Evaluated { factored, conditional } = proposal.evaluated.as_mut()?;
    let conditional = conditional.as_ref()?;
    let whitened =
        proposal.scores.as_ref().map_or_else(|| conditional.draw(rng), |scores| conditional.at_scores(scores));
    factored.set_last(&whitened);
    proposal.state.values[proposal.state.shape.last().whitened].copy_from_slice(&whitened);
    Some(conditional.log_density(&whitened))
}

/// One chain's Metropolis–Hastings decision. `None` where any part of the ratio is missing or not a number.
fn decide(
    scheme: Scheme,
    chain: &mut Chain,
    proposal: Proposal,
    density: Density,
    log_conditional: Option<f64>,
) -> Option<Outcome> {
    let mut log_ratio = proposal.log_ratio + density.total() - chain.density.total();
    let mut clip_part = 0.0;
    if scheme == Scheme::Collapsed {
        log_ratio += chain.log_conditional? - log_conditional?;
        clip_part = density.clip - chain.density.clip;
    }
    if log_ratio.is_nan() {
        return None;
    }
    let probability = if proposal.vetoed { 0.0 } else { log_ratio.exp().min(1.0) };
    let outcome = Outcome {
        accepted: chain.rng.random::<f64>() < probability,
        failed: false,
        probability,
        energy_error: clip_part - log_ratio,
        potential: chain.potential(scheme),
        clip_binds: density.clip.abs().max(chain.density.clip.abs()) > NOTICEABLE_CLIP,
    };
    if outcome.accepted {
        chain.move_to(proposal.state, proposal.evaluated?.factored, density, log_conditional);
        chain.scores = proposal.scores.unwrap_or_default();
        if let Some(mask) = proposal.mask {
            chain.mask = mask;
        }
    }
    Some(outcome)
}
