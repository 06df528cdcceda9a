//! Tests of the transitions and the ladder, and what they share: small worlds, single moves, and planted faults.

mod batches;
mod invariance;
mod ladder;
mod precision;
mod shortcuts;

use std::sync::Arc;

use super::chain::{Chain, Outcome, settle};
use super::dynamics::Dynamics;
use super::{hamiltonian, jump, resize, shift};
use crate::compute::cpu::{Cpu, Gram};
use crate::compute::{Adjoint, Device, GramOrder, Misfit, Network, Seeder, Sums};
use crate::data::{Points, Rows};
use crate::error::Result;
use crate::model::{Model, Prior, Shape, Span, State};
use crate::random::Stream;
use crate::target::{Mode, Target};
use crate::testing::{model, rows, shape};

const ROWS: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Move {
    Hamiltonian(Mode),
    Jump(Mode),
    Shift(Mode),
    Resize(Mode),
}

const EVERY_MOVE: [Move; 6] = [
    Move::Hamiltonian(Mode::Collapsed),
    Move::Resize(Mode::Joint),
    Move::Jump(Mode::Joint),
    Move::Resize(Mode::Collapsed),
    Move::Jump(Mode::Collapsed),
    Move::Hamiltonian(Mode::Joint),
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
}

impl World {
    fn new(inputs: usize, widths: &[usize], knots: [usize; 2], noise: Option<f64>) -> Self {
        let shape = shape(inputs, widths, knots[0], knots[1]);
        Self { shape, width: None, prior: Prior::Horseshoe, noise, distinct: ROWS }
    }

    /// With widths from 1 up to those of the shape.
    fn resizable(self) -> Self {
        Self { width: Some(Span { low: 1, high: self.shape.widths[0] }), ..self }
    }

    /// Random inputs, and the model whose knots are the first of them.
    fn design(&self, rng: &mut Stream) -> (Points, Model) {
        let data = rows(ROWS, self.shape.inputs, rng);
        let oracle = if self.prior == Prior::Oracle { vec![1.2; self.shape.inputs] } else { Vec::new() };
        let Self { noise, width, prior, .. } = *self;
        let alpha = if noise.is_some() { 0.5 } else { 1.0 };
        let x = Points::from_fn(ROWS, self.shape.inputs, |i, j| data.x.at(i % self.distinct, j));
        (x, Model { alpha, noise, width, prior, oracle, ..model(&data, &self.shape) })
    }

    fn draw(&self, model: &Model, rng: &mut Stream) -> State {
        model.draw(&model.draw_widths(&self.shape, rng), rng)
    }
}

/// The model and the device that a sampler with this fault works with.
fn spoilt(fault: Option<Fault>, model: &Model, data: &Arc<Rows>) -> (Model, Box<dyn Device>) {
    let alpha = if fault == Some(Fault::WrongAlpha) { 1.0 } else { model.alpha };
    let cpu = Cpu::<f32>::new(data.clone());
    let device: Box<dyn Device> =
        if fault == Some(Fault::IgnoredClip) { Box::new(Unclipped(cpu)) } else { Box::new(cpu) };
    (Model { alpha, ..model.clone() }, device)
}

struct Unclipped(Cpu);

impl Device for Unclipped {
    fn values(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Vec<f64>>> {
        self.0.values(rows, networks)
    }

    fn grams(&self, orders: &[GramOrder]) -> Result<Vec<Gram>> {
        self.0.grams(orders)
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        self.0.sums(rows, networks)
    }

    fn collapsed_backward(&self, rows: usize, networks: &[&Network], seeder: &Seeder) -> Result<Vec<Option<Adjoint>>> {
        self.0.collapsed_backward(rows, networks, seeder)
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        self.0.joint_backward(rows, networks)
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        let misfits = self.0.misfit(rows, networks)?.into_iter();
        Ok(misfits.map(|misfit| Misfit { clipped: misfit.unclipped, ..misfit }).collect())
    }
}

/// Tuned at a chain of its own, since a metric taken where the moving chain stands would not be valid.
fn tuned(target: Target, x: &Points, mode: Mode, elsewhere: &Chain, chain: &Chain) -> Dynamics {
    let mut dynamics = Dynamics::new(target, elsewhere, mode, true);
    if let Some(force) = target.forces(mode, &[elsewhere.job()]).unwrap().remove(0) {
        dynamics.refresh(target, x, elsewhere, &force.gradient, 1.0);
    }
    dynamics.log_step = 0.4f64.ln();
    dynamics.refit(target, chain);
    dynamics
}

/// One move of every chain, tuned at the chain of its depth in `elsewhere`.
/// With `drop_jacobian`, the density of A stands where that of log A belongs, and a shift passes for symmetric.
fn apply(
    step: Move,
    target: Target,
    x: &Points,
    chains: &mut [Chain],
    elsewhere: &[Chain],
    drop_jacobian: bool,
) -> Vec<Outcome> {
    let mut chains: Vec<&mut Chain> = chains.iter_mut().collect();
    let (Move::Hamiltonian(mode) | Move::Jump(mode) | Move::Shift(mode) | Move::Resize(mode)) = step;
    let depth = |chain: &Chain| chain.state.shape.depth();
    let peer = |chain: &Chain| elsewhere.iter().find(|other| depth(other) == depth(chain)).unwrap();
    let tuning = chains.iter().filter(|_| !matches!(step, Move::Shift(_) | Move::Resize(_)));
    let dynamics: Vec<_> = tuning.map(|chain| tuned(target, x, mode, peer(chain), chain)).collect();
    let mut proposals: Vec<_> = match step {
        Move::Jump(_) => chains
            .iter_mut()
            .zip(&dynamics)
            .map(|(chain, own)| jump::propose(target.model, &[0], &own.guides, chain))
            .collect(),
        Move::Shift(_) => chains.iter_mut().map(|chain| shift::propose(chain)).collect(),
        Move::Resize(_) => chains.iter_mut().map(|chain| resize::propose(target.model, chain)).collect(),
        Move::Hamiltonian(_) => {
            let (dynamics, steps): (Vec<_>, Vec<_>) =
                dynamics.iter().zip(&chains).map(|(own, chain)| (own, 5 - depth(chain))).unzip();
            hamiltonian::propose(target, mode, &mut chains, &dynamics, &steps, &mut |_, _| {}).unwrap()
        }
    };
    let jacobian = |state: &State| state.shape.slots().flat_map(|slot| &state.values[slot.bandwidths]).sum::<f64>();
    for (proposal, chain) in proposals.iter_mut().zip(&chains).filter(|_| drop_jacobian) {
        if let Some(proposal) = proposal {
            if matches!(step, Move::Shift(_)) {
                proposal.log_ratio = 0.0;
            }
            proposal.log_ratio -= jacobian(&proposal.state) - jacobian(&chain.state);
        }
    }
    settle(target, mode, &mut chains, proposals).unwrap()
}
