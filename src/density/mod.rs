//! The log density and its gradient for a batch of chains: the device's passes, joined by Cholesky work.

mod all_knots;
mod backward;
mod conditional;
mod derivatives;
mod factored;
mod last_node;
mod non_centred;
mod nystrom;
mod pseudo_observations;
mod shortcuts;
#[cfg(test)]
mod tests;

use std::sync::Mutex;

use rayon::prelude::*;

pub use all_knots::Pooled;
pub use conditional::Conditional;
use conditional::Direct;
pub use derivatives::{Forward, NodeAt};
pub use factored::{Factored, FactoredNode, Job};
use last_node::{LastNode, Scored};
pub use non_centred::GaussianSite;
pub use nystrom::Sensitivity;
pub use pseudo_observations::Expansion;
pub use shortcuts::{likely_precision, node_slopes, without_inactive};

use crate::compute::{Adjoint, Cotangent, Device, Network, Precision, Shortcuts, Sums};
use crate::data::{Observed, Rows};
use crate::error::Result;
use crate::model::{Model, NOISE, Observations, State};
use crate::options::Tuning;

/// The step of the finite differences that give slopes in float64.
pub const DIFFERENCE_STEP: f64 = 1e-5;

/// From this many knots on, a Gram matrix is worth a round trip to the device.
const MANY_KNOTS: usize = 512;

/// How a move treats the last node's v.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Integrated out as if that node had no clip, and drawn afresh with every proposal. With observed responses it is
    /// non-centred instead.
    Collapsed,
    /// A parameter like the others. Slower to mix, unless the clip binds.
    Joint,
}

/// The posterior that the sampler aims at, and the means to evaluate it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub model: &'a Model,
    pub device: &'a dyn Device,
    /// The passes sum over this many of the device's first rows.
    pub rows: usize,
    /// The rows of the likelihood, which those stand for.
    pub observations: Observations,
    /// The device's rows, if they have weights, as a coreset and pseudo-observations do.
    pub weighted: Option<&'a Rows>,
    /// The responses pooled by knot, where the knots are those rows up to repeats.
    pub exact: Option<&'a Pooled>,
    /// Whether the last node's conditional is as precise as the density. A proposal does not need that.
    pub precise: bool,
    pub tuning: &'a Tuning,
}

/// What is known of a state before its precise density.
pub struct Evaluated {
    pub factored: Factored,
    /// The conditional of the last node's v, in the collapsed scheme.
    pub conditional: Option<Conditional>,
}

/// The gradient of a scheme's log density.
pub struct Gradient {
    pub values: Vec<f64>,
    /// The state's evaluation, if it came as a by-product.
    pub evaluated: Option<Evaluated>,
}

/// The precise log density of a state, up to a constant.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Density {
    pub prior: f64,
    pub likelihood: f64,
    /// How much of the log likelihood is owed to the last clip.
    pub clip: f64,
}

impl Density {
    pub fn total(self) -> f64 {
        self.prior + self.likelihood
    }
}

/// The last node's conditional, and the parts of a collapsed gradient that no pass gives.
type Collapsed = (Conditional, (Direct, Option<LastNode>));

/// In every batch, `None` stands for a state that could not be evaluated.
pub type Batch<T> = Vec<Option<T>>;

/// Runs a pass on the networks that exist, and puts its results in their places.
fn on_present<T>(
    networks: Vec<Option<&Network>>,
    pass: impl FnOnce(&[&Network], &[usize]) -> Result<Vec<T>>,
) -> Result<Batch<T>> {
    let places: Vec<usize> = (0..networks.len()).filter(|&chain| networks[chain].is_some()).collect();
    let present: Vec<&Network> = networks.iter().flatten().copied().collect();
    let mut results = if present.is_empty() { Vec::new() } else { pass(&present, &places)? }.into_iter();
    Ok(networks.iter().map(|network| network.and_then(|_| results.next())).collect())
}

/// In the collapsed scheme, gives whiteners to the networks that a pass over the rows is `needed` for.
fn add_whiteners(scheme: Scheme, factored: &mut Batch<Factored>, needed: impl Fn(usize) -> bool + Sync) {
    let ready = |(index, factored): (usize, &mut Option<Factored>)| {
        if let Some(factored) = factored.as_mut().filter(|_| scheme == Scheme::Collapsed && needed(index)) {
            factored.add_whitener();
        }
    };
    factored.par_iter_mut().enumerate().for_each(ready);
}

fn networks(factored: &Batch<Factored>, needed: impl Fn(usize) -> bool) -> Vec<Option<&Network>> {
    let factored = factored.iter().enumerate();
    factored.map(|(index, factored)| Some(&factored.as_ref().filter(|_| needed(index))?.network)).collect()
}

impl<'a> Target<'a> {
    /// The posterior given the device's first `rows`.
    pub fn new(model: &'a Model, device: &'a dyn Device, rows: usize) -> Self {
        let observations = Observations::all(rows);
        Self {
            model,
            device,
            rows,
            observations,
            weighted: None,
            exact: None,
            precise: false,
            tuning: &Tuning::DEFAULT,
        }
    }

    /// The posterior given all the `data` that the device holds.
    pub fn of(model: &'a Model, device: &'a dyn Device, data: &'a Rows) -> Self {
        Self { weighted: data.weights.as_ref().and(Some(data)), ..Self::new(model, device, data.y.len()) }
    }

    /// The responses whose deviance the passes take, if they do.
    pub fn observed(&self) -> Option<&'a Observed> {
        self.weighted?.observed.as_ref()
    }

    /// Whether the last node keeps its standard scores in a scheme's moves, and trajectories move those.
    pub fn keeps_scores(&self, scheme: Scheme) -> bool {
        scheme == Scheme::Collapsed && self.observed().is_some()
    }

    /// The part of the log likelihood that the deviance leaves out, and its derivative in the parameter.
    pub fn normalisers(&self, state: &State) -> Option<[f64; 2]> {
        Some(self.model.likelihood.conditioned(state)?.normalisers(self.observed()?, self.rows))
    }

    /// The same posterior given only the first `rows`.
    pub fn subset(self, rows: usize) -> Self {
        if rows == self.observations.count {
            self
        } else {
            Self { tuning: self.tuning, weighted: self.weighted, ..Self::new(self.model, self.device, rows) }
        }
    }

    /// n, the number of rows in the likelihood.
    pub fn n(&self) -> f64 {
        self.observations.count as f64
    }

    /// The tempered log likelihood, from a pass's sum of squared residuals or deviance.
    pub fn log_likelihood(&self, state: &State, squares: f64) -> f64 {
        match self.normalisers(state) {
            Some([rest, _]) => self.model.alpha * (rest - 0.5 * squares),
            None => self.model.likelihood.log_density(state, self.model.alpha, self.observations, squares),
        }
    }

    /// The pooled responses, if the formulas of the exact model can stand in for the collapsed passes at this state.
    fn pooled(&self, state: &State) -> Option<&Pooled> {
        let variance = self.model.tempered_variance(state);
        let jitter = self.model.jitter.full;
        self.exact.filter(|pooled| {
            !self.precise && pooled.knots() == state.shape.last_knots && pooled.suits(variance, jitter)
        })
    }

    fn factor(&self, jobs: &[Job]) -> Result<Batch<Factored>> {
        let many = |job: &Job| self.model.knots.len() >= MANY_KNOTS * job.state.shape.inputs;
        let on_device = self.exact.is_some() || jobs.first().is_some_and(many);
        let mut batch = Factored::batch(self.model, jobs, on_device.then_some(self.device))?;
        for (factored, job) in batch.iter_mut().zip(jobs) {
            if let Some(Factored { network, .. }) = factored {
                network.shortcuts = match self.precise {
                    true => Shortcuts { precision: Precision::Extended, ..Shortcuts::default() },
                    false => shortcuts::allowed(*self, job.state, network),
                };
            }
        }
        Ok(batch)
    }

    /// Evaluates states without their gradients.
    pub fn evaluate(&self, scheme: Scheme, jobs: &[Job]) -> Result<Batch<Evaluated>> {
        let mut factored = self.factor(jobs)?;
        if scheme == Scheme::Joint {
            return Ok(factored
                .into_iter()
                .map(|factored| Some(Evaluated { factored: factored?, conditional: None }))
                .collect());
        }

        let distinct = |job: &Job| self.pooled(job.state).filter(|pooled| pooled.knots() == self.rows);
        let needed = |index: usize| distinct(&jobs[index]).is_none();
        add_whiteners(scheme, &mut factored, needed);
        let networks = networks(&factored, needed);
        let sums = on_present(networks, |networks, _| self.device.sums(self.rows, networks))?;
        let results = (factored, sums, jobs).into_par_iter().map(|(factored, sums, job)| {
            let factored = factored?;
            let jitter = self.model.jitter.at(&factored.network.last().nodes[0].bandwidths);
            let sums = sums.or_else(|| Some(distinct(job)?.sums(factored.last(), jitter)))?;
            let variance = self.model.tempered_variance(job.state);
            let conditional = if self.precise {
                Conditional::new(&sums, variance)
            } else {
                Conditional::for_proposal(&sums, variance)
            }?;
            Some(Evaluated { factored, conditional: Some(conditional) })
        });
        Ok(results.collect())
    }

    /// The gradients of the log density, in the coordinates of each job.
    pub fn gradients(&self, scheme: Scheme, jobs: &[Job]) -> Result<Batch<Gradient>> {
        let pooled = |job: &Job| self.pooled(job.state).filter(|_| scheme == Scheme::Collapsed);
        let jobs: Vec<Job> = jobs.iter().map(|job| Job { gram_only: pooled(job).is_some(), ..*job }).collect();
        let sparse: Vec<_> = jobs.iter().map(|job| shortcuts::without_inactive(*self, job.state)).collect();
        let rough =
            jobs.iter().zip(&sparse).map(|(job, sparse)| Job { state: sparse.as_ref().unwrap_or(job.state), ..*job });
        let mut factored = self.factor(&rough.collect::<Vec<_>>())?;
        let collapsed: Vec<_> = jobs.iter().map(|_| Mutex::new(None)).collect();
        add_whiteners(scheme, &mut factored, |index| !jobs[index].gram_only);
        let networks = networks(&factored, |index| !jobs[index].gram_only);
        let adjoints = on_present(networks, |networks, places| match scheme {
            Scheme::Joint => Ok(self.device.joint_backward(self.rows, networks)?.into_iter().map(Some).collect()),
            Scheme::Collapsed => self.device.collapsed_backward(self.rows, networks, &|own, sums| {
                let chains: Vec<_> =
                    own.iter().map(|&index| (&jobs[places[index]], factored[places[index]].as_ref())).collect();
                let note = |(&index, parts): (&usize, Option<(Cotangent, Collapsed)>)| {
                    let (cotangent, rest) = parts?;
                    *collapsed[places[index]].lock().ok()? = Some(rest);
                    Some(cotangent)
                };
                own.iter().zip(self.collapse(&chains, sums)).map(note).collect()
            }),
        })?;
        let results = (factored, adjoints, collapsed, &jobs, &sparse).into_par_iter().map(
            |(factored, adjoint, last, job, sparse)| {
                let factored = factored?;
                let gradient = if let Some(pooled) = pooled(job) {
                    let (adjoint, direct) = pooled.derivatives(&factored, self.model.tempered_variance(job.state))?;
                    Gradient {
                        values: self.assemble(job.state, &factored, adjoint, Some((direct, None))),
                        evaluated: None,
                    }
                } else {
                    let (conditional, direct) = last.into_inner().ok()?.unzip();
                    let values = self.assemble(job.state, &factored, adjoint??, direct);
                    Gradient { values, evaluated: sparse.is_none().then_some(Evaluated { factored, conditional }) }
                };
                gradient.values.iter().all(|value| value.is_finite()).then_some(gradient)
            },
        );
        Ok(results.collect())
    }

    /// What some chains' `sums` give: the cotangent of each one's backward pass, and the rest of its gradient. With
    /// observed responses that takes a joint backward pass, which they share.
    fn collapse(&self, chains: &[(&Job, Option<&Factored>)], sums: &[Sums]) -> Batch<(Cotangent, Collapsed)> {
        let begin = |(&(job, factored), sums): (&(&Job, Option<&Factored>), _)| {
            let conditional = Conditional::for_proposal(sums, self.model.tempered_variance(job.state))?;
            let factored = factored?;
            Some((self.observed().map(|_| Scored::new(job, factored, &conditional)), conditional))
        };
        let begun: Batch<_> = (chains, sums).into_par_iter().map(begin).collect();
        let networks = begun.iter().map(|own| Some(&own.as_ref()?.0.as_ref()?.network)).collect();
        // A device that fails here fails again in the accept step, which reports it.
        let joints = on_present(networks, |networks, _| self.device.joint_backward(self.rows, networks));
        let joints = joints.unwrap_or_else(|_| vec![None; chains.len()]);
        let finish =
            |(&(_, factored), begun, joint): (&(&Job, Option<&Factored>), Option<(_, Conditional)>, Option<_>)| {
                let (factored, (scored, conditional)) = (factored?, begun?);
                let (cotangent, direct, last) = if let Some(scored) = scored {
                    let (cotangent, direct, last) =
                        last_node::derivatives(self.model.alpha, scored, joint?, factored, &conditional);
                    (cotangent, direct, Some(last))
                } else {
                    let (cotangent, direct) = conditional.derivatives(factored.network.whitener.as_ref());
                    (cotangent, direct, None)
                };
                Some((cotangent, (conditional, (direct, last))))
            };
        (chains, begun, joints).into_par_iter().map(finish).collect()
    }

    /// One state's gradient, from the sums of its backward pass.
    fn assemble(
        &self,
        state: &State,
        factored: &Factored,
        mut adjoint: Adjoint,
        collapsed: Option<(Direct, Option<LastNode>)>,
    ) -> Vec<f64> {
        let Model { likelihood, alpha, .. } = *self.model;
        let mut gradient = self.model.log_prior(&factored.to_whitened(state).0).1;
        let (direct, last) = collapsed.unzip();
        let (joint, scores) = last.flatten().map(|last| (last.joint, last.scores)).unzip();
        if direct.is_some() {
            let slopes = &mut gradient[state.shape.last().whitened];
            match scores {
                Some(scores) => slopes.copy_from_slice(&scores),
                None => slopes.fill(0.0),
            }
        }
        let slope = if let Some([_, rest]) = self.normalisers(state) {
            let joint = joint.unwrap_or_else(|| std::mem::replace(&mut adjoint, factored.network.zero_adjoint()));
            // The backward pass divides by s², which a deviance has no need of.
            adjoint.add_scaled(self.model.noise_sd(state).powi(2), &joint);
            alpha * (joint.parameter + rest)
        } else {
            let integrated = direct.as_ref().map_or(0.0, |direct| direct.effective_parameters);
            likelihood.slope(state, alpha, self.observations, adjoint.squares, integrated)
        };
        if !likelihood.sampled().is_empty() {
            gradient[NOISE] += slope;
        }
        backward::add_gradient(self.model, state, factored, &adjoint, direct.map(|direct| direct.gram), &mut gradient);
        gradient
    }

    /// The precise densities of states, each given with its network.
    pub fn densities(&self, points: &[Option<(&State, &Network)>]) -> Result<Batch<Density>> {
        let networks = points.iter().map(|point| point.map(|(_, network)| network)).collect();
        let misfits = on_present(networks, |networks, _| self.device.misfit(self.rows, networks))?;
        let densities = points.iter().zip(misfits).map(|(point, misfit)| {
            let state = (*point)?.0;
            let misfit = misfit?;
            let likelihood =
                self.log_likelihood(state, if self.model.interpolates() { misfit.unclipped } else { misfit.clipped });
            let clip = likelihood - self.log_likelihood(state, misfit.unclipped);
            let density = Density { prior: self.model.log_prior(state).0, likelihood, clip };
            (density.total().is_finite() && clip.is_finite()).then_some(density)
        });
        Ok(densities.collect())
    }
}
