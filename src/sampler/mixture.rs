//! The reported chains. Each holds one tuned chain for every depth, and at each iteration moves and reports one of
//! them, picked by the depths' probabilities. So all reported draws have the same weight, and a depth costs in
//! proportion to its probability.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::chain::Chain;
use super::dynamics::Dynamics;
use super::ensemble::{Member, Pace, Tally, iterate};
use super::parked::Parked;
use crate::error::Result;
use crate::random::Stream;
use crate::target::Target;

#[derive(Serialize, Deserialize)]
pub struct Mixture<M = Member> {
    /// By depth and chain.
    pub(super) members: Vec<Vec<M>>,
    probabilities: Vec<f64>,
    /// Each reported chain's, which its members add to.
    pub tallies: Vec<Tally>,
    lengths: Stream,
    picks: Stream,
}

pub type ParkedMixture = Mixture<Parked>;

impl<M> Mixture<M> {
    fn with<N>(&self, members: Vec<Vec<N>>) -> Mixture<N> {
        let (probabilities, tallies) = (self.probabilities.clone(), self.tallies.clone());
        Mixture { members, probabilities, tallies, lengths: self.lengths.clone(), picks: self.picks.clone() }
    }
}

impl ParkedMixture {
    pub fn wake(mut self, target: Target) -> Result<Mixture> {
        let members = self.members.drain(..).map(|parked| Parked::wake(parked, target)).collect::<Result<_>>()?;
        Ok(self.with(members))
    }
}

impl Mixture {
    pub fn new(members: Vec<Vec<Member>>, probabilities: Vec<f64>, lengths: Stream, picks: Stream) -> Self {
        Self { tallies: vec![Tally::default(); members[0].len()], members, probabilities, lengths, picks }
    }

    pub fn park(&self, target: Target) -> ParkedMixture {
        let park = |member| {
            let mut parked = Parked::new(member);
            // Only births and deaths change a metric after warm-up.
            parked.dynamics.iter_mut().filter(|_| target.model.width.is_none()).for_each(Dynamics::fix);
            parked
        };
        self.with(self.members.iter().map(|members| members.iter().map(park).collect()).collect())
    }

    /// The next draw of every reported chain.
    pub fn iterate(&mut self, target: Target) -> Result<Vec<&Chain>> {
        let picks: Vec<usize> = (0..self.tallies.len()).map(|_| self.pick()).collect();
        let mut picked: Vec<(usize, &mut Member)> = Vec::new();
        for (depth, members) in self.members.iter_mut().enumerate() {
            picked.extend(members.iter_mut().enumerate().filter(|&(chain, _)| picks[chain] == depth));
        }
        picked.sort_by_key(|&(chain, _)| chain);
        let mut picked: Vec<&mut Member> = picked.into_iter().map(|(_, member)| member).collect();
        picked.iter_mut().zip(&self.tallies).for_each(|(member, tally)| member.tally = *tally);
        iterate(target, &mut picked, Pace::USUAL, &mut self.lengths)?;
        self.tallies = picked.iter().map(|member| member.tally).collect();
        Ok(picked.into_iter().map(|member| &member.chain).collect())
    }

    fn pick(&mut self) -> usize {
        let mut level: f64 = self.picks.random();
        let passed = |probability: &f64| {
            level -= probability;
            level < 0.0
        };
        // Rounding can leave the sum a hair below one.
        let last = self.probabilities.iter().rposition(|&probability| probability > 0.0).unwrap_or(0);
        self.probabilities.iter().position(passed).unwrap_or(last)
    }
}
