//! Tests of the transitions and of annealing, and what they share: small worlds, single moves, and planted faults.

mod batches;
mod evidence;
mod invariance;
mod likelihoods;
mod precision;
mod reassignment;
mod surrogate;

use std::cell::OnceCell;
use std::sync::Arc;

use super::adapt::HmcParameters;
use super::chain::{Chain, Outcome, accept_or_reject};
use super::moves::{bandwidth, birth_death, hmc, level_shift};
use super::partners::Partners;
use super::reassign::{self, Reassignment};
use crate::compute::cpu::Gram;
use crate::compute::{Adjoint, CotangentFn, Device, GramRequest, Misfit, Network, Routed, Sums};
use crate::data::{Points, Rows};
use crate::density::{Scheme, Target};
use crate::error::Result;
use crate::model::{Jitter, Likelihood, Model, Prior, Shape, Span, State};
use crate::random::Stream;
use crate::testing::{model, rows, shape};

const ROWS: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Move {
    Hmc(Scheme),
    Bandwidth(Scheme),
    LevelShift(Scheme),
    BirthDeath(Scheme),
    Reassign(Reassignment, Scheme),
}

/// The moves between correlated inputs. They do nothing in a world without those.
const REASSIGNMENTS: [Move; 4] = [
    Move::Reassign(Reassignment::Exchange, Scheme::Collapsed),
    Move::Reassign(Reassignment::Split, Scheme::Joint),
    Move::Reassign(Reassignment::Exchange, Scheme::Joint),
    Move::Reassign(Reassignment::Split, Scheme::Collapsed),
];

const EVERY_MOVE: [Move; 8] = [
    Move::LevelShift(Scheme::Joint),
    Move::Hmc(Scheme::Collapsed),
    Move::BirthDeath(Scheme::Joint),
    Move::Bandwidth(Scheme::Joint),
    Move::BirthDeath(Scheme::Collapsed),
    Move::Bandwidth(Scheme::Collapsed),
    Move::LevelShift(Scheme::Collapsed),
    Move::Hmc(Scheme::Joint),
];

/// A mistake that a sampler could have.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// A change of variables without its Jacobian.
    DroppedJacobian,
    /// The likelihood is not tempered.
    WrongAlpha,
    /// The accept step leaves out the last node's clip.
    IgnoredClip,
}

const EVERY_FAULT: [Fault; 3] = [Fault::DroppedJacobian, Fault::WrongAlpha, Fault::IgnoredClip];

/// A model for seven rows.
#[derive(Clone, Debug)]
struct World {
    /// The widest.
    shape: Shape,
    width: Option<Span>,
    prior: Prior,
    /// With a known σ, tempering is the same as more noise. With an unknown one α is 1.
    noise: Option<f64>,
    /// The rows after these repeat earlier ones.
    distinct: usize,
    /// Whether the later inputs are copies of the first, each negated, smaller and noisier than the one before.
    correlated: bool,
    /// τ of the first layer.
    tau: f64,
    jitter: Jitter,
}

impl World {
    fn new(inputs: usize, widths: &[usize], knots: [usize; 2], noise: Option<f64>) -> Self {
        let shape = shape(inputs, widths, knots[0], knots[1]);
        Self {
            shape,
            width: None,
            prior: Prior::Horseshoe,
            noise,
            distinct: ROWS,
            correlated: false,
            tau: 0.5,
            jitter: Jitter::USUAL,
        }
    }

    /// With widths from 1 up to those of the shape.
    fn resizable(self) -> Self {
        Self { width: Some(Span { low: 1, high: self.shape.widths[0] }), ..self }
    }

    /// With correlated inputs, and a τ under which some have a role even in so few rows.
    fn correlated(self) -> Self {
        Self { correlated: true, tau: 2.0, ..self }
    }

    /// Random inputs, and the model whose knots are the first of them.
    fn design(&self, rng: &mut Stream) -> (Points, Model) {
        let mut data = rows(ROWS, self.shape.inputs, rng);
        if self.correlated {
            let copy = |i, j: usize| (-0.6f64).powi(j as i32) * (data.x.at(i, 0) + 0.25 * j as f64 * data.x.at(i, j));
            data = Arc::new(Rows::new(Points::from_fn(ROWS, self.shape.inputs, copy), Vec::new()));
        }
        let oracle = if self.prior == Prior::Oracle { vec![1.2; self.shape.inputs] } else { Vec::new() };
        let Self { noise, width, prior, .. } = *self;
        let alpha = if noise.is_some() { 0.5 } else { 1.0 };
        let x = Points::from_fn(ROWS, self.shape.inputs, |i, j| data.x.at(i % self.distinct, j));
        (
            x,
            Model {
                alpha,
                likelihood: Likelihood::Gaussian { known_sd: noise },
                width,
                prior,
                oracle,
                tau: [self.tau, 1.0],
                jitter: self.jitter,
                ..model(&data, &self.shape)
            },
        )
    }

    fn draw(&self, model: &Model, rng: &mut Stream) -> State {
        model.draw(&model.draw_widths(&self.shape, rng), rng)
    }
}

/// The model and the device that a sampler with this fault works with.
fn spoilt(fault: Option<Fault>, model: &Model, data: &Arc<Rows>) -> (Model, Box<dyn Device>) {
    let alpha = if fault == Some(Fault::WrongAlpha) { 1.0 } else { model.alpha };
    let cpu = Routed::cpu(data);
    let device: Box<dyn Device> =
        if fault == Some(Fault::IgnoredClip) { Box::new(Unclipped(cpu)) } else { Box::new(cpu) };
    (Model { alpha, ..model.clone() }, device)
}

struct Unclipped(Routed);

impl Device for Unclipped {
    fn values(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Vec<f64>>> {
        self.0.values(rows, networks)
    }

    fn grams(&self, requests: &[GramRequest]) -> Result<Vec<Gram>> {
        self.0.grams(requests)
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        self.0.sums(rows, networks)
    }

    fn collapsed_backward(
        &self,
        rows: usize,
        networks: &[&Network],
        cotangent_of: &CotangentFn,
    ) -> Result<Vec<Option<Adjoint>>> {
        self.0.collapsed_backward(rows, networks, cotangent_of)
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        self.0.joint_backward(rows, networks)
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        let misfits = self.0.misfit(rows, networks)?.into_iter();
        Ok(misfits.map(|misfit| Misfit { clipped: misfit.unclipped, ..misfit }).collect())
    }
}

/// A chain to tune at, since a mass matrix taken where the moving chain stands would not be valid.
struct Elsewhere {
    chain: Chain,
    /// By scheme, once they are needed.
    hmc: [OnceCell<HmcParameters>; 2],
}

impl Elsewhere {
    fn new(chain: Chain) -> Self {
        Self { chain, hmc: Default::default() }
    }

    /// HMC parameters for the `moving` chain.
    fn tuned(&self, target: Target, x: &Points, scheme: Scheme, moving: &Chain) -> HmcParameters {
        let mut hmc = HmcParameters::clone(self.hmc[scheme as usize].get_or_init(|| {
            let mut hmc = HmcParameters::new(target, &self.chain, scheme, true);
            if let Some(gradient) = target.gradients(scheme, &[self.chain.job()]).unwrap().remove(0) {
                hmc.update(target, x, &self.chain, &gradient.values, 1.0);
            }
            HmcParameters { log_step: 0.4f64.ln(), ..hmc }
        }));
        hmc.refit(target, moving);
        hmc
    }
}

/// One move of every chain, tuned at the chain of its depth in `elsewhere`.
/// With `drop_jacobian`, the density of A stands where that of log A belongs, and the level shift's own ratio is left out.
fn apply(
    step: Move,
    target: Target,
    x: &Points,
    chains: &mut [Chain],
    elsewhere: &[Elsewhere],
    drop_jacobian: bool,
) -> Vec<Outcome> {
    let mut chains: Vec<&mut Chain> = chains.iter_mut().collect();
    let (Move::Hmc(scheme)
    | Move::Bandwidth(scheme)
    | Move::LevelShift(scheme)
    | Move::BirthDeath(scheme)
    | Move::Reassign(_, scheme)) = step;
    let depth = |chain: &Chain| chain.state.shape.depth();
    let peer = |chain: &Chain| elsewhere.iter().find(|other| depth(&other.chain) == depth(chain)).unwrap();
    let tuning = chains.iter().filter(|_| !matches!(step, Move::LevelShift(_) | Move::BirthDeath(_)));
    let hmc: Vec<_> = tuning.map(|chain| peer(chain).tuned(target, x, scheme, chain)).collect();
    let mut proposals: Vec<_> = match step {
        Move::Bandwidth(_) => chains
            .iter_mut()
            .zip(&hmc)
            .map(|(chain, own)| bandwidth::propose(target.model, &[0], &own.sites, chain))
            .collect(),
        Move::LevelShift(_) => chains.iter_mut().map(|chain| level_shift::propose(chain)).collect(),
        Move::BirthDeath(_) => chains.iter_mut().map(|chain| birth_death::propose(target.model, chain)).collect(),
        Move::Reassign(kind, _) => {
            let partners = Partners::new(x);
            let own = chains.iter_mut().zip(&hmc);
            own.map(|(chain, own)| Some(reassign::propose(target, &partners, kind, &own.sites, chain)?.0)).collect()
        }
        Move::Hmc(_) => {
            let (hmc, steps): (Vec<_>, Vec<_>) =
                hmc.iter().zip(&chains).map(|(own, chain)| (own, 5 - depth(chain))).unzip();
            hmc::propose(target, scheme, &mut chains, &hmc, &steps, false).unwrap().ends
        }
    };
    let jacobian = |state: &State| state.shape.slots().flat_map(|slot| &state.values[slot.bandwidths]).sum::<f64>();
    for (proposal, chain) in proposals.iter_mut().zip(&chains).filter(|_| drop_jacobian) {
        if let Some(proposal) = proposal {
            if matches!(step, Move::LevelShift(_)) {
                proposal.log_ratio = 0.0;
            }
            proposal.log_ratio -= jacobian(&proposal.state) - jacobian(&chain.state);
        }
    }
    accept_or_reject(target, scheme, &mut chains, proposals).unwrap()
}
