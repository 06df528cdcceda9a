//! Compares depths and widths on the first rows, and takes the best on to more.
//!
//! The hidden layer starts with one node more than there are active inputs. Nodes that hardly add to the collapsed
//! likelihood are pruned. A layer that is then narrow may well converge, so it gets a longer search, with longer
//! trajectories and more knots. If it predicts no worse than the shallow model, backward elimination goes on until the
//! wider model predicts left-out rows better. On a large table that is tried again on the largest subset, because a
//! spare node can keep the chains apart.
//!
//! Under `--depth 2` or more the search is still for one layer. Each further layer is as wide, and starts by passing
//! the layer before it on. A range of depths, and a fit without noise, start each depth from the pilot.

use rayon::prelude::*;

use super::candidate::Candidate;
use super::choice::Choice;
use super::context::{Context, first_rows};
use super::init;
use super::pilot::{Pilot, pilot};
use super::response::Response;
use super::shortlist::Shortlist;
use super::warm::Warm;
use crate::clock::Deadline;
use crate::data::{Points, RESPONSE_REACH, Rows};
use crate::density::Expansion;
use crate::error::{Error, Result};
use crate::knots;
use crate::model::{Model, Prior, Shape, State};
use crate::options::tuning::SearchOptions;
use crate::options::{Effort, Scale, Size};
use crate::posterior::LooPrediction;
use crate::progress::{Event, Progress};
use crate::random::{Purpose, stream};
use crate::sampler::chain::no_start;
use crate::sampler::warmup::schedule::Window;
use crate::stats::is_clear;

/// The distinct rows that pivoted knots come from.
pub const POOL: usize = 2000;

/// A candidate, and each row's prediction when it is left out. Those are empty if nothing is compared.
pub(super) struct Validated {
    pub candidate: Candidate,
    pub left_out: Vec<LooPrediction>,
    /// What a candidate that interpolates is compared by instead: left-out densities then have tails too heavy to tell.
    evidence: Option<f64>,
}

impl Validated {
    /// Its chains have random streams of their own.
    pub fn copy(&mut self) -> Self {
        let candidate = self.candidate.with_states(self.candidate.states.clone());
        Self { candidate, left_out: self.left_out.clone(), evidence: self.evidence }
    }

    pub fn densities(&self) -> Vec<f64> {
        self.evidence.map_or_else(|| self.candidate.densities(&self.left_out), |evidence| vec![evidence])
    }
}

/// What the search has found on its first rows.
pub struct Found {
    /// A candidate for each depth that is left.
    pub candidates: Vec<Candidate>,
    /// The best one's reach, and its predictions of left-out rows if those were needed.
    pub reach: f64,
    pub left_out: Vec<LooPrediction>,
    pub pilot: Pilot,
    pub cut_short: bool,
    pub iterations: usize,
}

pub struct Search<'a> {
    pub context: Context<'a>,
    pub tuning: &'a SearchOptions,
    pub data: &'a Rows,
    /// The reach of `data`'s response.
    pub reach: f64,
    /// The distinct rows that knots come from.
    pub pool: Points,
    pub pilot: Pilot,
    pub deadline: Deadline,
    pub cut_short: bool,
    /// The iterations so far, for the observer.
    pub iterations: usize,
    pub observer: &'a mut dyn FnMut(Event),
}

pub fn least_noise_sd(candidates: &[Candidate]) -> f64 {
    candidates.iter().map(Candidate::noise_sd).fold(f64::INFINITY, f64::min)
}

/// Compares the depths and the widths on the first rows.
pub fn begin(
    context: Context,
    data: &Rows,
    pilot: Pilot,
    leaves_out: bool,
    rival: Option<&Warm>,
    observer: &mut dyn FnMut(Event),
) -> Result<Found> {
    let spec = context.spec;
    let mut search = Search::new(context, data, pilot, 0, observer);
    let mut all = search.shortlisted_candidates(rival)?;
    let better = |best: usize, rival: usize| {
        if search.is_worth_a_layer(&all[rival].densities(), &all[best].densities()) { rival } else { best }
    };
    let best = (1..all.len()).fold(0, better);
    let Validated { candidate, left_out, .. } = &mut all[best];
    let reach = candidate.reach;
    let left_out = match left_out.is_empty() && leaves_out {
        true => candidate.leave_one_out(&candidate.states)?,
        false => std::mem::take(left_out),
    };
    if spec.depth == Size::Auto {
        all = vec![all.swap_remove(best)];
    }
    let candidates = all.into_iter().map(|each| each.candidate).collect();
    let Search { pilot, cut_short, iterations, .. } = search;
    Ok(Found { candidates, reach, left_out, pilot, cut_short, iterations })
}

/// Takes what was `found` on to more rows, and chooses the knots. `data` holds the rows under the chosen `response`.
pub fn finish(
    context: Context,
    data: &Rows,
    response: Response,
    found: Found,
    observer: &mut dyn FnMut(Event),
) -> Result<Choice> {
    let Found { mut candidates, reach, pilot, cut_short, iterations, .. } = found;
    let mut search = Search { cut_short, ..Search::new(context, data, pilot, iterations, observer) };
    for candidate in &mut candidates {
        candidate.rescale(reach)?;
        candidate.desaturate()?;
        search.grow_subset(candidate)?;
    }
    if context.rows > search.tuning.second_elimination_rows {
        candidates = candidates.into_iter().map(|each| search.eliminate_again(each)).collect::<Result<_>>()?;
    }
    if context.clock.stopped() {
        return Err(Error::Stopped);
    }
    let bounds = context.space.knot_bounds(candidates[candidates.len() - 1].shape().depth());
    search.choose_knots(&mut candidates, bounds, context.rows)?;
    Ok(Choice {
        model: candidates[0].model.clone(),
        reach,
        rows: candidates[0].rows(),
        noise_sd: least_noise_sd(&candidates),
        starts: candidates.into_iter().map(|candidate| candidate.states).collect(),
        cut_short: search.cut_short,
        provisional: search.cut_short || context.spec.effort == Effort::Quick,
        response: Some(response),
        searched_rows: None,
    })
}

impl<'a> Search<'a> {
    pub fn new(
        context: Context<'a>,
        data: &'a Rows,
        pilot: Pilot,
        iterations: usize,
        observer: &'a mut dyn FnMut(Event),
    ) -> Self {
        let distinct = knots::distinct(&data.x, POOL);
        Self {
            context,
            tuning: &context.spec.tuning.search,
            data,
            reach: context.spec.reach.unwrap_or(RESPONSE_REACH),
            pool: Points::from_fn(distinct.len(), data.x.dim(), |i, j| data.x.at(distinct[i], j)),
            pilot,
            deadline: Deadline::Search,
            cut_short: context.clock.past(Deadline::Shallow),
            iterations,
            observer,
        }
    }

    /// A candidate of each depth. Among many inputs they are fitted to a shortlist, and then given the rest back.
    fn shortlisted_candidates(&mut self, rival: Option<&Warm>) -> Result<Vec<Validated>> {
        let shortlist = Shortlist::new(&self.pilot.bandwidths, self.pilot.active() + self.tuning.runners_up);
        let Some(shortlist) = shortlist.filter(|_| self.context.spec.prior != Prior::Oracle && !self.interpolates())
        else {
            return self.candidates(rival);
        };
        let rows = first_rows(self.tuning, &self.data.y);
        let d = self.data.x.dim();
        let part = shortlist.rows(self.data, rows);
        let mut narrow = Search::new(self.context, &part, pilot(self.context, &part)?, self.iterations, self.observer);
        let mut candidates = narrow.candidates(None)?;
        self.iterations = narrow.iterations;
        self.cut_short = narrow.cut_short;
        for Validated { candidate, .. } in &mut candidates {
            let inactive = candidate.model.tau[0].min(1.0 / d as f64).ln() - 1.0;
            candidate.model = shortlist.whole_model(&candidate.model, &self.data.x, rows);
            candidate.states.iter_mut().for_each(|state| *state = shortlist.whole_state(state, d, inactive));
            candidate.replace_rows(self.data.prefix(rows, candidate.reach / self.reach))?;
        }
        Ok(candidates)
    }

    fn candidates(&mut self, rival: Option<&Warm>) -> Result<Vec<Validated>> {
        let mut all: Vec<Validated> = Vec::new();
        for shape in &self.context.space.shapes {
            let shallower = all.last().filter(|_| self.context.spec.depth == Size::Auto);
            let shallower = shallower.map(Validated::densities);
            all.push(self.of_depth(shape, shallower.as_deref(), rival.is_some())?);
        }
        if let Some(warm) = rival {
            let rival = self.settled(warm, self.context.space.model.likelihood, 1.0)?;
            let rival = self.cross_validate(rival)?;
            let depth = rival.candidate.shape().depth();
            if let Some(own) =
                all.iter_mut().find(|own| own.candidate.shape().depth() == depth && own.evidence < rival.evidence)
            {
                *own = rival;
            }
        }
        Ok(all)
    }

    pub fn interpolates(&self) -> bool {
        self.context.space.model.interpolates()
    }

    pub(super) fn is_worth_a_layer(&self, deeper: &[f64], shallower: &[f64]) -> bool {
        let gain = deeper.iter().sum::<f64>() - shallower.iter().sum::<f64>();
        self.beats(deeper, shallower, self.tuning.depth_errors) && gain > self.tuning.depth_nats
    }

    /// A candidate of the given shape's depth, after its epochs. `shallower` has the densities that it must beat.
    pub(super) fn candidate(
        &mut self,
        widest: &Shape,
        shallower: Option<&[f64]>,
        has_rival: bool,
    ) -> Result<Validated> {
        let space = self.context.space;
        let depth = widest.depth();
        self.deadline = if depth == 0 && space.shapes.len() > 1 { Deadline::Shallow } else { Deadline::Search };
        let pruning = space.chooses_width && depth == 1;
        let given_width = widest.widths.first().filter(|_| depth == 1 && !pruning && space.model.width.is_none());
        // Spare nodes help to find the structure, so a layer of a given width starts wide too.
        let mut candidate = self.start(widest, pruning || given_width.is_some());
        if self.interpolates() && depth == 0 {
            self.climb(&mut candidate)?;
        }
        // Without noise, what a node carries may be small and still be needed.
        let pruning = pruning && !self.interpolates();
        let narrow_epochs = if depth > 0 { self.tuning.narrow_epochs } else { 0 };
        for epoch in 0..self.tuning.epochs + narrow_epochs {
            if epoch >= self.tuning.epochs && candidate.is_wide() {
                break;
            }
            self.epoch(&mut candidate, 2 * epoch < self.tuning.epochs)?;
            let late = self.late();
            while given_width.is_some_and(|&width| candidate.shape().widths[0] > width) && (epoch > 0 || late) {
                candidate = candidate.narrower()?.ok_or_else(no_start)?;
            }
            if late {
                break;
            }
            if pruning {
                candidate.prune(usize::from(epoch == 0))?;
            }
            self.revise_knots(&mut candidate, None)?;
        }
        if depth > 0 && self.interpolates() {
            self.anneal(&mut candidate)?;
        }
        if space.shapes.len() == 1 && !(pruning && self.may_narrow(&candidate)) && !has_rival {
            return Ok(Validated { candidate, left_out: Vec::new(), evidence: None });
        }
        let validated = self.cross_validate(candidate)?;
        let promising = shallower.is_none_or(|shallower| self.beats(&validated.densities(), shallower, 0.0));
        if pruning && promising { self.eliminate_nodes(validated) } else { Ok(validated) }
    }

    /// A candidate at its first states.
    pub(super) fn start(&self, widest: &Shape, with_spare_nodes: bool) -> Candidate {
        let Context { spec, space, card, .. } = self.context;
        let depth = widest.depth();
        let (chains, knots) = match depth {
            0 => (self.tuning.shallow_chains, self.tuning.max_knots),
            _ => (self.tuning.deep_chains, self.tuning.first_knots),
        };
        let [hidden_knots, last_knots] = self.knot_bounds(depth, knots).map(|bounds| bounds.max);
        let mut shape = Shape { inputs: self.data.x.dim(), hidden_knots, last_knots, ..widest.clone() };
        if with_spare_nodes {
            shape.widths[0] = shape.widths[0].max((self.pilot.active() + 1).clamp(2, self.tuning.max_width));
        }
        let knots = knots::farthest_points(&self.pool, &self.pilot.knot_weights(), hidden_knots.max(last_knots));
        let first = self.data.prefix(first_rows(self.tuning, &self.data.y), 1.0);
        let mut of_pilot = self.pilot.model.clone();
        let data = Expansion::revised(&mut of_pilot, &[&self.pilot.state], &first).unwrap_or(first);
        let model = Model { knots, likelihood: of_pilot.likelihood, ..space.model.clone() };
        let streams = self.tuning.deep_chains + 1;
        let rng = |index: usize| stream(spec.model_seed, Purpose::Search, depth * streams + index);
        let pilot = &self.pilot;
        let states =
            (0..chains).into_par_iter().map(|chain| init::start(&model, &shape, pilot, &mut rng(chain))).collect();
        Candidate::new(model, self.reach, data, states, card.cloned(), self.context.spec.tuning, rng(chains))
    }

    /// Predicts each row when it is left out, from some more iterations.
    pub(super) fn cross_validate(&mut self, mut candidate: Candidate) -> Result<Validated> {
        let iterations = self.context.spec.search_window();
        let mut states =
            self.window(&mut candidate, Window { iterations: 2 * iterations, inflated_tau: false, restart: false })?;
        states.drain(..states.len() / 4);
        let states = if states.is_empty() { &candidate.states } else { &states };
        Ok(match self.interpolates() {
            true => Validated { evidence: Some(candidate.log_evidence(states)?), left_out: Vec::new(), candidate },
            false => Validated { left_out: candidate.leave_one_out(states)?, evidence: None, candidate },
        })
    }

    /// Takes a candidate on to more rows, which show finer features and weaker inputs. Each subset is four times the one
    /// before, or the last if that is less than half as large again.
    fn grow_subset(&mut self, candidate: &mut Candidate) -> Result<()> {
        let max = self.data.y.len().min(self.tuning.max_rows);
        let iterations = self.context.spec.search_window();
        while self.tuning.grows && 3 * candidate.rows() <= 2 * max && !self.late() {
            let rows = if 6 * candidate.rows() > max { max } else { 4 * candidate.rows() };
            self.revise_knots(candidate, Some(rows))?;
            candidate.replace_rows(self.data.prefix(rows, candidate.reach / self.reach))?;
            self.window(candidate, Window { iterations, inflated_tau: true, restart: false })?;
            self.window(candidate, Window { iterations, inflated_tau: false, restart: true })?;
        }
        Ok(())
    }

    /// Whether the search has to end. If so, it counts as cut short.
    pub(super) fn late(&mut self) -> bool {
        let late = self.context.clock.past(self.deadline) || self.context.clock.stopped();
        self.cut_short |= late;
        late
    }

    /// Runs an epoch: a few adaptation windows, with the reach revised after each, and then a restart of stuck chains.
    pub fn epoch(&mut self, candidate: &mut Candidate, inflated_tau: bool) -> Result<()> {
        let is_free = self.interpolates() && candidate.shape().depth() == 0;
        let max = if is_free { self.context.spec.tuning.interpolation.max_reach } else { RESPONSE_REACH };
        for window in 1..=self.tuning.windows {
            let restart = window == self.tuning.windows;
            self.window(candidate, Window { iterations: self.context.spec.search_window(), inflated_tau, restart })?;
            if self.context.spec.scale == Scale::Auto && self.context.spec.reach.is_none() {
                let reach = (100.0 * candidate.updated_reach()?).round() / 100.0;
                candidate.rescale(reach.clamp(self.tuning.min_reach, max))?;
            }
        }
        Ok(())
    }

    /// Runs a window, and returns the states after each of its iterations.
    pub fn window(&mut self, candidate: &mut Candidate, mut window: Window) -> Result<Vec<State>> {
        window.inflated_tau &= !self.interpolates() || candidate.model.likelihood.known_sd().is_none();
        if self.late() {
            return Ok(Vec::new());
        }
        candidate.run(window, &mut || self.go_on())
    }

    /// Reports an iteration, and says whether there is time for more.
    fn go_on(&mut self) -> bool {
        self.iterations += 1;
        (self.observer)(Event::Progress(Progress::of_search(self.iterations)));
        !self.late()
    }

    pub(super) fn beats(&self, densities: &[f64], others: &[f64], errors: f64) -> bool {
        if self.interpolates() {
            return densities > others;
        }
        let gains: Vec<f64> = densities.iter().zip(others).map(|(density, other)| density - other).collect();
        is_clear(&gains, 0.., errors)
    }
}
