//! The probability of each depth, by bidirectional Monte Carlo.
//!
//! Rounds of annealing run forward from the prior and in reverse from the tuned chains, until the probabilities are known
//! well enough or the budget is spent.

pub mod ais;
pub mod bennett;

use std::time::Instant;

use rand::SeedableRng;

use super::adapt::HmcParameters;
use super::sweep::{SweepOptions, TunedChain, sweep};
use crate::density::Target;
use crate::error::{Error, Result};
use crate::model::{ACTIVE_BANDWIDTH, Model, Span};
use crate::random::Stream;
use ais::{anneal, forward_particles, powers, reference_powers};
use bennett::{Evidence, LogWeights, probabilities};

/// The fewest particles of one depth in a round.
const MIN_PARTICLES: usize = 4;
/// The most, while their matrices together have no more than `MAX_ENTRIES`.
const MAX_PARTICLES: usize = 64;
const MAX_ENTRIES: usize = 1 << 22;
/// The particles that an estimate of the Monte Carlo error needs.
const TRUSTED_PARTICLES: usize = 16;
/// The sweeps of a tuned chain between two copies of it that start reverse runs.
const THINNING: usize = 2;

/// How much annealing to do.
#[derive(Clone, Copy)]
pub struct AisBudget {
    /// A Monte Carlo error of the probabilities that is small enough.
    pub error: f64,
    /// The temperatures that one depth's particles may pass, all together.
    pub temperatures: usize,
    /// The temperatures of the longest run.
    pub longest: usize,
    /// After the first round, none begins later than this.
    pub deadline: Option<Instant>,
}

/// The posterior probability of one depth.
#[derive(Clone, Debug)]
pub struct DepthProbability {
    pub depth: usize,
    pub probability: f64,
    /// The probability's Monte Carlo standard error.
    pub error: f64,
    pub evidence: Evidence,
    /// The temperatures that each particle passes.
    pub temperatures: usize,
    /// The particles in each direction.
    pub particles: usize,
}

struct Annealer<'a> {
    target: Target<'a>,
    /// The tuned chains, by depth.
    chains: &'a mut [Vec<TunedChain>],
    /// The particles' HMC parameters, by depth and chain.
    hmc: Vec<Vec<Vec<HmcParameters>>>,
    /// By depth.
    log_weights: Vec<LogWeights>,
    /// The inputs that are active in some chain.
    active: Vec<usize>,
    rng: Stream,
    report: &'a mut dyn FnMut(usize) -> Result<()>,
}

/// The particles that each depth has in each direction. A round has more only while they are small.
pub fn min_particles(chains: usize) -> usize {
    chains.clamp(MIN_PARTICLES, MAX_PARTICLES)
}

/// The probability of each depth that there are `chains` for.
/// `report` hears of each temperature, with the number of particles at it.
pub fn weigh_depths(
    target: Target,
    chains: &mut [Vec<TunedChain>],
    budget: AisBudget,
    mut rng: Stream,
    report: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<Vec<DepthProbability>> {
    let options = &target.tuning.evidence;
    let in_time = || budget.deadline.is_none_or(|deadline| Instant::now() < deadline);
    let min = min_particles(chains[0].len());
    let max = (MAX_ENTRIES / max_entries(target.model, chains)).clamp(min, MAX_PARTICLES);
    let mut open: Vec<usize> = (0..chains.len()).collect();
    let mut annealer = Annealer {
        target,
        hmc: chains.iter().map(|chains| without_sites(target, chains, &mut rng)).collect::<Result<_>>()?,
        log_weights: vec![LogWeights::default(); chains.len()],
        active: active_inputs(chains),
        chains,
        rng,
        report,
    };
    annealer.round(&open, options.first_temperatures, false, min)?;
    open = annealer.contenders(&open)?;
    let gap = open.iter().map(|&depth| annealer.log_weights[depth].gap()).fold(options.easy_gap, f64::max);
    let needed = (options.first_temperatures as f64 * gap / options.easy_gap).ceil();
    if needed <= options.max_temperatures as f64 {
        // The first round chose the temperatures, so its runs do not count.
        let temperatures = needed as usize + 1;
        let mut done = 0;
        while open.len() > 1 && in_time() {
            let affordable = (budget.temperatures / (2 * temperatures)).saturating_sub(done).max(min);
            let particles = done.clamp(min, max).min(affordable);
            annealer.round(&open, temperatures, false, particles)?;
            open = annealer.contenders(&open)?;
            done += particles;
            let known =
                done >= TRUSTED_PARTICLES && annealer.probabilities()?.iter().all(|each| each.error <= budget.error);
            if known || 2 * temperatures * done >= budget.temperatures {
                break;
            }
        }
    }
    for temperatures in [budget.longest / 4, budget.longest] {
        let evidences = annealer.evidences()?;
        let apart: Vec<usize> = open.iter().copied().filter(|&depth| !evidences[depth].overlap).collect();
        if open.len() > 1 && !apart.is_empty() && in_time() {
            annealer.round(&apart, temperatures, options.reference, min)?;
            open = annealer.contenders(&open)?;
        }
    }
    annealer.probabilities()
}

/// The sweep that a particle makes at each temperature.
fn particle_sweep(target: Target) -> SweepOptions<'static> {
    let options = &target.tuning.evidence;
    SweepOptions {
        integration_time: options.integration_time,
        max_steps: options.max_steps,
        ..SweepOptions::new(target)
    }
}

/// The chains' HMC parameters without their sites, which suit the posterior at the full α alone.
fn without_sites(target: Target, chains: &[TunedChain], rng: &mut Stream) -> Result<Vec<Vec<HmcParameters>>> {
    let mut copies = chains.to_vec();
    for TunedChain { chain, hmc, .. } in &mut copies {
        chain.rng = Stream::from_rng(rng);
        hmc.iter_mut().for_each(|hmc| hmc.drop_sites(target, chain));
    }
    for iteration in (0..target.tuning.evidence.step_iterations).filter(|_| !chains[0].hmc[0].sites.is_empty()) {
        let infos = sweep(target, &mut copies.iter_mut().collect::<Vec<_>>(), particle_sweep(target), rng)?;
        for (hmc, info) in copies.iter_mut().flat_map(|copy| &mut copy.hmc).zip(infos.concat()) {
            hmc.adapt_step(&target.tuning.adapt, &info.outcome, 2.0 / (iteration + 3) as f64);
        }
    }
    Ok(copies.into_iter().map(|copy| copy.hmc).collect())
}

/// The inputs that are active in some first-layer node of some chain. Forward runs would be slow to find them among many.
fn active_inputs(chains: &[Vec<TunedChain>]) -> Vec<usize> {
    let nodes = || chains.iter().flatten().flat_map(|tuned| &tuned.chain.factored.network.layers[0].nodes);
    let inputs = 0..chains[0][0].chain.state.shape.inputs;
    inputs.filter(|&j| nodes().any(|node| node.bandwidths[j] > ACTIVE_BANDWIDTH)).collect()
}

/// About the entries of the largest particle's matrices.
fn max_entries(model: &Model, chains: &[Vec<TunedChain>]) -> usize {
    let size = |tuned: &TunedChain| tuned.chain.mask.saturate(&tuned.chain.state).values.len();
    chains.iter().flatten().map(size).max().unwrap_or(1).pow(2) + model.knots.len()
}

impl Annealer<'_> {
    /// Runs so many `particles` each way for each open depth. They replace that depth's runs on other temperatures.
    fn round(&mut self, open: &[usize], temperatures: usize, from_reference: bool, particles: usize) -> Result<()> {
        let mut reverse = self.reverse_particles(open, particles)?;
        let mut forward = forward_particles(self.target, reverse.clone(), from_reference, &mut self.rng)?;
        let options = SweepOptions { favoured: &self.active, ..particle_sweep(self.target) };
        let mut report = || (self.report)(open.len() * particles);
        let mut powers = powers(self.target, temperatures);
        let rising = if from_reference { reference_powers(self.target, temperatures) } else { powers.clone() };
        let forward = anneal(self.target, &mut forward, &rising, options, &mut self.rng, &mut report)?;
        powers.reverse();
        let reverse = anneal(self.target, &mut reverse, &powers, options, &mut self.rng, &mut report)?;
        for ((&depth, forward), reverse) in open.iter().zip(forward.chunks(particles)).zip(reverse.chunks(particles)) {
            let weights = &mut self.log_weights[depth];
            if from_reference || weights.temperatures != temperatures {
                let earlier_lower = weights.evidence().filter(|_| from_reference).map(|earlier| earlier.lower);
                *weights = LogWeights {
                    temperatures,
                    earlier_lower,
                    chains: self.chains[depth].len(),
                    ..LogWeights::default()
                };
            }
            weights.forward.extend(forward);
            weights.reverse.extend(reverse.iter().map(|weight| -weight));
        }
        Ok(())
    }

    /// Copies of the tuned chains, which move on between one copy and the next.
    fn reverse_particles(&mut self, open: &[usize], count: usize) -> Result<Vec<TunedChain>> {
        let mut copies = vec![Vec::new(); self.chains.len()];
        while copies[open[0]].len() < count {
            let groups = self.chains.iter_mut().enumerate().filter(|(depth, _)| open.contains(depth));
            let mut moving: Vec<&mut TunedChain> = groups.flat_map(|(_, chains)| chains).collect();
            for _ in 0..THINNING {
                sweep(self.target, &mut moving, SweepOptions::new(self.target), &mut self.rng)?;
            }
            for &depth in open {
                for (tuned, hmc) in self.chains[depth].iter().zip(&self.hmc[depth]) {
                    let mut copy = TunedChain::new(tuned.chain.clone(), hmc.clone());
                    copy.refit(self.target);
                    copies[depth].push(copy);
                }
            }
        }
        let mut particles: Vec<_> = copies.into_iter().flat_map(|copies| copies.into_iter().take(count)).collect();
        particles.iter_mut().for_each(|particle| particle.chain.rng = Stream::from_rng(&mut self.rng));
        Ok(particles)
    }

    fn depths(&self) -> Vec<usize> {
        self.chains.iter().map(|chains| chains[0].chain.depth()).collect()
    }

    fn evidences(&self) -> Result<Vec<Evidence>> {
        self.log_weights.iter().map(LogWeights::evidence).collect::<Option<_>>().ok_or_else(|| {
            Error::Numerical("no run of annealing had a finite weight; give --depth a single value".into())
        })
    }

    /// Those of the open depths that may still have some probability.
    fn contenders(&self, open: &[usize]) -> Result<Vec<usize>> {
        let depths = self.depths();
        let evidences = self.evidences()?;
        let prior = |index: usize| depths[index] as f64 * Span::LOG_ODDS;
        let lower = |index: usize| prior(index) + evidences[index].lower.min(evidences[index].upper);
        let upper = |index: usize| prior(index) + evidences[index].lower.max(evidences[index].upper);
        let best = open.iter().copied().map(lower).fold(f64::NEG_INFINITY, f64::max);
        Ok(open
            .iter()
            .copied()
            .filter(|&index| upper(index) > best - self.target.tuning.evidence.hopeless_nats)
            .collect())
    }

    fn probabilities(&mut self) -> Result<Vec<DepthProbability>> {
        let depths = self.depths();
        let evidences = self.evidences()?;
        let found = probabilities(&depths, &evidences, &mut self.rng).into_iter().enumerate();
        let described = found.map(|(index, (probability, error))| DepthProbability {
            depth: depths[index],
            probability,
            error,
            evidence: evidences[index],
            temperatures: self.log_weights[index].temperatures,
            particles: self.log_weights[index].forward.len(),
        });
        Ok(described.collect())
    }
}
