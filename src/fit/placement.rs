//! Where the members of a round run, and how many at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use rayon::prelude::*;

use super::device::{Offer, Verdict};
use super::plan::sampled_rows;
use super::work::{gpu_budget, likely_shape};
use crate::clock::Clock;
use crate::compute::gpu::Rates;
use crate::compute::race::{Race, Work};
use crate::compute::{Precision, synthetic};
use crate::error::Result;
use crate::options::Spec;
use crate::progress::Event;
use crate::threads::with_threads;

/// The most numbers that the members which run at once may hold together, for each thread. Larger ones take turns, and
/// share out their passes instead.
const VALUES_FOR_A_THREAD: usize = 4 << 20;
/// The members that share a card for each thread. About half of them wait for it at any time.
const MEMBERS_FOR_A_THREAD: usize = 2;
/// The most that share it. Each has buffers of its own there.
const MAX_ON_A_CARD: usize = 16;
/// The most numbers in the rows that the devices are raced on.
const RACED_VALUES: usize = 1 << 20;
/// σ on the model's scale, for a table that is fitted closely.
const LITTLE_NOISE: f64 = 0.02;

/// What a member is given.
#[derive(Clone)]
pub struct Place<'a> {
    pub clock: Clock<'a>,
    pub offer: Offer,
    /// Whether its search runs on the card too, if it has that.
    pub searches_on_card: bool,
}

/// The members of a round.
pub struct Crowd<'a> {
    pub members: usize,
    /// That of the largest.
    pub spec: &'a Spec,
    /// The size of each one's table.
    pub rows: usize,
    pub inputs: usize,
}

impl Crowd<'_> {
    /// The budget that a card of these `rates` earns. The noise is not known yet, so it reckons with little.
    pub fn budget(&self, rates: Rates) -> usize {
        let &Self { spec, rows, inputs, .. } = self;
        let shape = likely_shape(spec, rows, inputs, spec.tuning.search.most_knots(rows));
        gpu_budget(&shape, sampled_rows(spec, rows), LITTLE_NOISE, rates)
    }
}

impl<'a> Place<'a> {
    /// Settles an `offer` that is optional, by racing the devices on the passes of all the members at once: those of
    /// their searches, and if the card loses there, those of their draws.
    pub fn new(offer: &Offer, crowd: &Crowd, clock: Clock<'a>, observer: &mut dyn FnMut(Event)) -> Result<Self> {
        let Offer::Optional(candidates) = offer else {
            return Ok(Self { clock, offer: offer.clone(), searches_on_card: true });
        };
        let &Crowd { members, spec, rows: table, inputs } = crowd;
        let (search, sampled) = (&spec.tuning.search, sampled_rows(spec, table));
        let chains = spec.chains.unwrap_or(spec.tuning.length.chains);
        let data = Arc::new(synthetic::rows(sampled.min(RACED_VALUES.div_ceil(inputs)), inputs));
        let stages = [(search.first_rows, search.max_knots, true), (sampled, search.most_knots(table), false)];
        for (rows, knots, searches_on_card) in stages {
            let shape = likely_shape(spec, table, inputs, knots);
            let race = Race::new(rows.min(data.y.len()), &shape, chains, Work::Gradients(Precision::Single))
                .of_members(members);
            if let Verdict::Gpu(_, card) = candidates.contest(&data, |device| race.seconds(device), clock, observer)? {
                return Ok(Self { clock, offer: Offer::Chosen(*card), searches_on_card });
            }
        }
        Ok(Self { clock, offer: Offer::None("too little work for the GPU to help: "), searches_on_card: false })
    }

    /// Does the `work` of each member within this `share` of the time that is left, and gives each its own clock.
    pub fn each<T: Send>(
        &self,
        crowd: &Crowd,
        share: f64,
        work: impl Fn(usize, Self) -> Result<T> + Sync,
    ) -> Vec<Result<T>> {
        let (threads, members) = (rayon::current_num_threads(), crowd.members);
        let most = self.offer.card().map_or(threads, |_| (threads * MEMBERS_FOR_A_THREAD).min(MAX_ON_A_CARD));
        let at_once = most.min(threads * VALUES_FOR_A_THREAD / (crowd.rows * crowd.inputs)).min(members).max(1);
        let part = self.clock.part(share / members.div_ceil(at_once).max(1) as f64);
        let own = |index| work(index, Self { clock: Clock { began: Instant::now(), ..part }, ..self.clone() });
        if at_once > 1 && (self.offer.card().is_some() || at_once < threads.min(members)) {
            return on_threads_of_their_own(members, at_once, own);
        }
        // Under a time limit no member may wait behind another that its thread has taken up meanwhile.
        let wave = if part.limit.is_some() || at_once == 1 { at_once } else { members };
        let indices: Vec<usize> = (0..members).collect();
        indices
            .chunks(wave)
            .flat_map(|wave| wave.par_iter().copied().with_max_len(1).map(own).collect::<Vec<_>>())
            .collect()
    }
}

/// A thread of a shared pool that waits for a card could not be lent to another member, and nothing would keep such a pool from
/// taking up more members than the memory allows. So each gets a pool of its own.
fn on_threads_of_their_own<T: Send>(
    members: usize,
    at_once: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    let threads = rayon::current_num_threads().div_ceil(at_once);
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let take_turns = || {
        for index in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&index| index < members)
        {
            let result = with_threads(Some(threads), || work(index));
            results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
        }
    };
    std::thread::scope(|scope| (0..at_once).for_each(|_| drop(scope.spawn(take_turns))));
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::{MemberSize, Recipe};

    #[test]
    fn a_fast_card_earns_rows_for_the_members_of_a_large_table() {
        let medium = Spec::default().of_recipe(Recipe { size: Some(MemberSize::Medium), ..Recipe::default() });
        let earned = |rows: usize, rate: f64| {
            Crowd { members: 8, spec: &medium, rows, inputs: 20 }.budget(Rates { single: rate, wide: rate })
        };
        assert_eq!([earned(200, 1e14), earned(10_000_000, 1e11), earned(10_000_000, 1e14)], [1, 1, 16]);
        let rows = |budget: usize| sampled_rows(&medium.with(|own| own.budget = Some(budget)), 8_000_000) / 1000;
        assert_eq!([1, 4, 16].map(rows), [1011, 4047, 8000]);
    }
}
