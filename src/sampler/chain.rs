//! What one chain carries from move to move, and the accept step that every move ends in.

use rand::RngExt;

use crate::error::{Error, Result};
use crate::model::State;
use crate::random::Stream;
use crate::target::{Batch, Density, Evaluated, Mode, Target};

#[derive(Clone)]
pub struct Chain {
    pub state: State,
    pub density: Density,
    /// log q(v | the rest) of the last node, once a collapsed move has needed it.
    log_conditional: Option<f64>,
    pub rng: Stream,
}

/// A candidate state. In collapsed mode its last v is still to be drawn.
pub struct Proposal {
    pub state: State,
    pub evaluated: Evaluated,
    /// The move's own part of the log acceptance ratio: all but the densities.
    pub log_ratio: f64,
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

pub fn states(chains: &[Chain]) -> Vec<&State> {
    chains.iter().map(|chain| &chain.state).collect()
}

impl Chain {
    /// Chains at the given states.
    pub fn start(target: Target, starts: Vec<(State, Stream)>) -> Result<Vec<Self>> {
        let evaluated = target.evaluate(Mode::Joint, &starts.iter().map(|(state, _)| state).collect::<Vec<_>>())?;
        let points: Vec<_> = (starts.iter().zip(&evaluated))
            .map(|((state, _), evaluated)| Some((state, &evaluated.as_ref()?.factored.network)))
            .collect();
        let densities = target.densities(&points)?;
        let chain = |((state, rng), density): (_, Option<Density>)| {
            Some(Self { state, density: density?, log_conditional: None, rng })
        };
        starts.into_iter().zip(densities).map(chain).collect::<Option<_>>().ok_or_else(no_start)
    }

    /// Chains at the given states, but with the last v drawn from its conditional given the target's rows.
    pub fn start_fitted(target: Target, mut starts: Vec<(State, Stream)>) -> Result<Vec<Self>> {
        let evaluated = target.evaluate(Mode::Collapsed, &starts.iter().map(|(state, _)| state).collect::<Vec<_>>())?;
        for ((state, rng), evaluated) in starts.iter_mut().zip(evaluated) {
            if let Some(conditional) = evaluated.and_then(|evaluated| evaluated.conditional) {
                state.values[state.shape.last().whitened].copy_from_slice(&conditional.draw(rng));
            }
        }
        Self::start(target, starts)
    }

    /// Notes the last v's conditional density from an evaluation of the chain's current state.
    pub fn remember(&mut self, evaluated: Option<&Evaluated>) {
        let whitened = self.state.whitened(&self.state.shape.last());
        self.log_conditional = evaluated.and_then(|at| Some(at.conditional.as_ref()?.log_density(whitened)));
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
    chains: &mut [Chain],
    mut proposals: Batch<Proposal>,
) -> Result<Vec<Outcome>> {
    let mut log_conditionals = vec![None; chains.len()];
    if mode == Mode::Collapsed {
        let mut unknown: Vec<_> = chains.iter_mut().filter(|chain| chain.log_conditional.is_none()).collect();
        let evaluated = target.evaluate(mode, &unknown.iter().map(|chain| &chain.state).collect::<Vec<_>>())?;
        unknown.iter_mut().zip(&evaluated).for_each(|(chain, evaluated)| chain.remember(evaluated.as_ref()));
        for ((chain, proposal), density) in chains.iter_mut().zip(&mut proposals).zip(&mut log_conditionals) {
            *density = proposal.as_mut().and_then(|proposal| complete(proposal, &mut chain.rng));
        }
    }
    let points: Vec<_> = (proposals.iter())
        .map(|proposal| proposal.as_ref().map(|proposal| (&proposal.state, &proposal.evaluated.factored.network)))
        .collect();
    let densities = target.densities(&points)?;
    let moves = chains.iter_mut().zip(proposals).zip(densities).zip(log_conditionals);
    let outcomes = moves.map(|(((chain, proposal), density), log_conditional)| {
        decide(mode, chain, proposal, density, log_conditional)
            .unwrap_or(Outcome { failed: true, ..Outcome::default() })
    });
    Ok(outcomes.collect())
}

/// Draws a collapsed proposal's last v, and returns its log density.
fn complete(proposal: &mut Proposal, rng: &mut Stream) -> Option<f64> {
    let conditional = proposal.evaluated.conditional.as_ref()?;
    let whitened = conditional.draw(rng);
    proposal.evaluated.factored.set_last(&whitened);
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
        (chain.state, chain.density, chain.log_conditional) = (proposal.state, density, log_conditional);
    }
    Some(outcome)
}
