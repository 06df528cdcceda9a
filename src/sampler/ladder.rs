//! Decides how much annealing each depth gets: rounds of walks up from the prior and down from the tuned chains, until
//! the depths' probabilities are known well enough or the effort is spent.

use std::time::Instant;

use rand::SeedableRng;

use super::anneal::{anchored_powers, powers, risers, walk};
use super::curvature::AWAKE;
use super::dynamics::Dynamics;
use super::ensemble::{Member, Pace, iterate};
use super::evidence::{Evidence, Walks, Weight, probabilities};
use crate::error::{Error, Result};
use crate::model::{Model, Span};
use crate::random::Stream;
use crate::target::Target;

/// The rungs of the first round, which shows how hard the problem is.
const FIRST_RUNGS: usize = 32;
/// In nats: the gap at which walks overlap enough for more of them to help more than longer ones.
const EASY_GAP: f64 = 4.0;
/// Walks from the prior go on if a ladder of at most this many rungs would reach that gap.
const MOST_RUNGS: usize = 256;
/// A depth is hopeless when its bracket ends this many nats below the start of another's.
const HOPELESS: f64 = 10.0;
/// Walkers of one depth in a round: at least, and at most while their metrics have no more entries than `ENTRIES`.
const WALKERS: (usize, usize) = (4, 64);
const ENTRIES: usize = 1 << 22;

const WALKING: Pace = Pace { trajectory: 1.5, most_steps: 10.0, ..Pace::USUAL };
/// Iterations that tune the walkers' step size.
const TUNING: usize = 24;

/// How much to spend.
#[derive(Clone, Copy)]
pub struct Effort {
    /// A Monte Carlo error of the probabilities that is small enough.
    pub error: f64,
    /// The rungs that one depth's walkers may pass, all together, between the prior and the posterior.
    pub rungs: usize,
    /// The length of the longer anchored ladder.
    pub longest: usize,
    /// After the first round, none begins later than this.
    pub deadline: Option<Instant>,
}

struct Ladder<'a> {
    target: Target<'a>,
    /// The tuned chains, by depth.
    members: &'a mut [Vec<Member>],
    /// The walkers' tuning, by depth and chain.
    plain: Vec<Vec<Vec<Dynamics>>>,
    walks: Vec<Walks>,
    favoured: Vec<usize>,
    rng: Stream,
    report: &'a mut dyn FnMut(usize) -> Result<()>,
}

/// The walkers that each depth has in each direction. A round has more only while they are small.
pub fn fewest_walkers(chains: usize) -> usize {
    chains.clamp(WALKERS.0, WALKERS.1)
}

/// The probability of each depth that `members` has chains for.
/// `report` hears of each rung, with the number of walkers on it.
pub fn weigh_depths(
    target: Target,
    members: &mut [Vec<Member>],
    effort: Effort,
    mut rng: Stream,
    report: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<Vec<Weight>> {
    let (favoured, walks) = (awake_inputs(members), vec![Walks::default(); members.len()]);
    let (fewest, entries) = (fewest_walkers(members[0].len()), most_entries(target.model, members));
    let mut open: Vec<usize> = (0..members.len()).collect();
    let plain = members.iter().map(|members| unguided(target, members, &mut rng)).collect::<Result<_>>()?;
    let in_time = || effort.deadline.is_none_or(|deadline| Instant::now() < deadline);
    let mut ladder = Ladder { target, members, plain, walks, favoured, rng, report };
    ladder.round(&open, FIRST_RUNGS, false, fewest)?;
    open = ladder.contenders(&open)?;
    let gap = open.iter().map(|&depth| ladder.walks[depth].gap()).fold(EASY_GAP, f64::max);
    let rungs = (FIRST_RUNGS as f64 * gap / EASY_GAP).ceil();
    if rungs <= MOST_RUNGS as f64 {
        // The first round chose the ladder, so its walks do not count.
        let (rungs, most, mut done) = (rungs as usize + 1, (ENTRIES / entries).clamp(fewest, WALKERS.1), 0);
        while open.len() > 1 && in_time() {
            let walkers = done.clamp(fewest, most).min((effort.rungs / (2 * rungs)).saturating_sub(done).max(fewest));
            ladder.round(&open, rungs, false, walkers)?;
            (open, done) = (ladder.contenders(&open)?, done + walkers);
            let known = done >= 4 * WALKERS.0 && ladder.weights()?.iter().all(|weight| weight.error <= effort.error);
            if known || 2 * rungs * done >= effort.rungs {
                break;
            }
        }
    }
    for rungs in [effort.longest / 4, effort.longest] {
        let evidences = ladder.evidences()?;
        let apart: Vec<usize> = open.iter().copied().filter(|&depth| !evidences[depth].overlap).collect();
        if open.len() > 1 && !apart.is_empty() && in_time() {
            ladder.round(&apart, rungs, true, fewest)?;
            open = ladder.contenders(&open)?;
        }
    }
    ladder.weights()
}

/// The members' tuning without its guides, which suit the posterior at the full α alone.
fn unguided(target: Target, members: &[Member], rng: &mut Stream) -> Result<Vec<Vec<Dynamics>>> {
    let mut copies = members.to_vec();
    for Member { chain, dynamics, .. } in &mut copies {
        chain.rng = Stream::from_rng(rng);
        dynamics.iter_mut().for_each(|dynamics| dynamics.drop_guides(target, chain));
    }
    for iteration in (0..TUNING).filter(|_| !members[0].dynamics[0].guides.is_empty()) {
        let outcomes = iterate(target, &mut copies.iter_mut().collect::<Vec<_>>(), WALKING, rng)?;
        let steered = copies.iter_mut().flat_map(|copy| &mut copy.dynamics).zip(outcomes.concat());
        steered.for_each(|(dynamics, outcome)| dynamics.steer(&outcome, 2.0 / (iteration + 3) as f64));
    }
    Ok(copies.into_iter().map(|copy| copy.dynamics).collect())
}

/// The inputs that some first-layer node of some chain has awake. Walks up would be slow to find them among many.
fn awake_inputs(members: &[Vec<Member>]) -> Vec<usize> {
    let nodes = || members.iter().flatten().flat_map(|member| &member.chain.factored.network.layers[0].nodes);
    let inputs = 0..members[0][0].chain.state.shape.inputs;
    inputs.filter(|&j| nodes().any(|node| node.bandwidths[j] > AWAKE)).collect()
}

/// About the entries of the largest walker's matrices.
fn most_entries(model: &Model, members: &[Vec<Member>]) -> usize {
    let size = |member: &Member| member.chain.seating.framed(&member.chain.state).values.len();
    members.iter().flatten().map(size).max().unwrap_or(1).pow(2) + model.knots.len()
}

impl Ladder<'_> {
    /// `walkers` walks each way for each open depth. They replace that depth's walks on another ladder.
    fn round(&mut self, open: &[usize], rungs: usize, anchored: bool, walkers: usize) -> Result<()> {
        let mut falling = self.fallers(open, walkers)?;
        let mut rising = risers(self.target, falling.clone(), anchored, &mut self.rng)?;
        let pace = Pace { favoured: &self.favoured, ..WALKING };
        let mut report = || (self.report)(open.len() * walkers);
        let mut powers = powers(self.target, rungs);
        let upward = if anchored { anchored_powers(self.target, rungs) } else { powers.clone() };
        let up = walk(self.target, &mut rising, &upward, pace, &mut self.rng, &mut report)?;
        powers.reverse();
        let down = walk(self.target, &mut falling, &powers, pace, &mut self.rng, &mut report)?;
        for ((&depth, up), down) in open.iter().zip(up.chunks(walkers)).zip(down.chunks(walkers)) {
            let walks = &mut self.walks[depth];
            if anchored || walks.rungs != rungs {
                let anchored = walks.evidence().filter(|_| anchored).map(|earlier| earlier.lower);
                *walks = Walks { rungs, anchored, chains: self.members[depth].len(), ..Walks::default() };
            }
            walks.up.extend(up);
            walks.down.extend(down.iter().map(|weight| -weight));
        }
        Ok(())
    }

    /// Copies of the tuned chains, which move on between one copy and the next.
    fn fallers(&mut self, open: &[usize], walkers: usize) -> Result<Vec<Member>> {
        const APART: usize = 2;
        let mut copies = vec![Vec::new(); self.members.len()];
        while copies[open[0]].len() < walkers {
            let groups = self.members.iter_mut().enumerate().filter(|(depth, _)| open.contains(depth));
            let mut moving: Vec<&mut Member> = groups.flat_map(|(_, members)| members).collect();
            for _ in 0..APART {
                iterate(self.target, &mut moving, Pace::USUAL, &mut self.rng)?;
            }
            for &depth in open {
                let copy = |(member, dynamics): (&Member, &Vec<Dynamics>)| {
                    let mut copy =
                        Member { chain: member.chain.clone(), dynamics: dynamics.clone(), tally: member.tally };
                    copy.dynamics.iter_mut().for_each(|dynamics| dynamics.refit(self.target, &member.chain));
                    copy
                };
                copies[depth].extend(self.members[depth].iter().zip(&self.plain[depth]).map(copy));
            }
        }
        let mut fallers: Vec<Member> = copies.into_iter().flat_map(|copies| copies.into_iter().take(walkers)).collect();
        fallers.iter_mut().for_each(|faller| faller.chain.rng = Stream::from_rng(&mut self.rng));
        Ok(fallers)
    }

    fn depths(&self) -> Vec<usize> {
        self.members.iter().map(|members| members[0].chain.state.shape.depth()).collect()
    }

    fn evidences(&self) -> Result<Vec<Evidence>> {
        self.walks.iter().map(Walks::evidence).collect::<Option<_>>().ok_or_else(|| {
            Error::Numerical("no walk along the ladder of α had a finite weight; give --depth a single value".into())
        })
    }

    /// Those of the open depths that are not hopeless.
    fn contenders(&self, open: &[usize]) -> Result<Vec<usize>> {
        let (depths, evidences) = (self.depths(), self.evidences()?);
        let bracket = |index: usize| {
            let (Evidence { lower, upper, .. }, prior) = (evidences[index], depths[index] as f64 * Span::LOG_ODDS);
            (prior + lower.min(upper), prior + lower.max(upper))
        };
        let best = open.iter().map(|&index| bracket(index).0).fold(f64::NEG_INFINITY, f64::max);
        Ok(open.iter().copied().filter(|&index| bracket(index).1 > best - HOPELESS).collect())
    }

    fn weights(&mut self) -> Result<Vec<Weight>> {
        let (depths, evidences) = (self.depths(), self.evidences()?);
        let weight = |(index, (probability, error)): (usize, (f64, f64))| {
            let Walks { ref up, rungs, .. } = self.walks[index];
            let (depth, evidence) = (depths[index], evidences[index]);
            Weight { depth, probability, error, evidence, rungs, walks: up.len() }
        };
        Ok(probabilities(&depths, &evidences, &mut self.rng).into_iter().enumerate().map(weight).collect())
    }
}
