//! Chains as a checkpoint holds them: without what follows from their states and the rows.

use serde::{Deserialize, Serialize};

use super::chain::Chain;
use super::dynamics::Dynamics;
use super::ensemble::{Member, Tally};
use super::seating::Seating;
use crate::error::Result;
use crate::model::State;
use crate::random::Stream;
use crate::target::Target;

#[derive(Clone, Serialize, Deserialize)]
pub struct Parked {
    state: State,
    seating: Seating,
    rng: Stream,
    log_density: f64,
    log_conditional: Option<f64>,
    pub dynamics: Vec<Dynamics>,
    tally: Tally,
}

impl Parked {
    pub fn new(Member { chain, dynamics, tally }: &Member) -> Self {
        Self {
            state: chain.state.clone(),
            seating: chain.seating.clone(),
            rng: chain.rng.clone(),
            log_density: chain.density.total(),
            log_conditional: chain.log_conditional,
            dynamics: dynamics.clone(),
            tally: *tally,
        }
    }

    pub fn wake(parked: Vec<Self>, target: Target) -> Result<Vec<Member>> {
        let chains = Chain::start(target, parked.iter().map(|each| (each.state.clone(), each.rng.clone())).collect())?;
        let member = |(parked, mut chain): (Self, Chain)| {
            // A device that rounds differently has a q of its own.
            chain.log_conditional = parked.log_conditional.filter(|_| chain.density.total() == parked.log_density);
            chain.seating = parked.seating;
            Member { chain, dynamics: parked.dynamics, tally: parked.tally }
        };
        Ok(parked.into_iter().zip(chains).map(member).collect())
    }
}
