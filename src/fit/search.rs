//! Settles what `auto` leaves open about the model, and finds the chains' starts. docs/defaults.md gives the rules.

use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::budget::{Clock, Due};
use super::event::{Event, Progress, Stage};
use super::plan::Plan;
use super::scout::Scout;
use super::shortlist::Shortlist;
use crate::compute::gpu::Card;
use crate::data::{Points, RESPONSE_REACH, Rows};
use crate::error::{Error, Result};
use crate::linalg::{mean, variance};
use crate::model::{Jitter, Model, Prior, Shape, State};
use crate::options::{Knots, Options, Scale, Size};
use crate::random::{Purpose, stream};
use crate::sampler::{Bounds, Goal, Picked, Pilot, Round, knots, no_start, pivot, start};

/// Depths are compared on this many rows at most. The chosen ones go on to four times as many, up to the second number.
const ROWS: (usize, usize) = (2000, 16_000);
/// The chains and the spells of a shallow scout, and of a deep one. A spell has `ROUNDS` rounds and ends in a revision.
const EFFORT: [(usize, usize); 2] = [(2, 4), (4, 4)];
const ROUNDS: usize = 3;
/// A round has this share of the iterations of `--warmup`.
const ROUND_SHARE: usize = 25;
/// A scout's first knots and its most, for the hidden nodes and for the last.
const KNOTS: [[usize; 2]; 2] = [[48, 64], [64, 128]];
/// Up to this many knots are pivoted, from a pool of so many rows. More are only spread out.
const PIVOTED: (usize, usize) = (512, 2000);
/// The most nodes that an automatic width starts with.
const WIDEST: usize = 8;
/// The least reach. The last node's amplitude is then five times the response's range.
const LEAST_REACH: f64 = 0.1;
/// The standard errors by which a hidden layer has to predict better, and a further node.
const PROOF: (f64, f64) = (2.0, 1.0);

/// What the search settled.
#[derive(Clone, Serialize, Deserialize)]
pub struct Choice {
    pub model: Model,
    pub reach: f64,
    /// For each depth that is left, states to start from.
    pub starts: Vec<Vec<State>>,
    /// The rows that they were fitted to.
    pub rows: usize,
    pub noise_sd: f64,
    /// It ran out of time.
    pub hurried: bool,
}

struct Search<'a> {
    options: &'a Options,
    plan: &'a Plan,
    /// With the response at `reach`.
    data: &'a Rows,
    reach: f64,
    /// Distinct rows.
    pool: Points,
    pilot: Pilot,
    card: Option<&'a Card>,
    clock: Clock<'a>,
    due: Due,
    hurried: bool,
    iterations: usize,
    observer: &'a mut dyn FnMut(Event),
}

/// The left-over variance of f that is small enough, as a share of σ². A posterior's own variance is some hundred times
/// σ²/n, so this falls with the rows.
fn allowance(rows: usize) -> f64 {
    (30.0 / rows as f64).min(0.1)
}

/// The rows that depths are compared on. A response that is nearly always the same needs more, to vary at all.
fn first_rows(y: &[f64]) -> usize {
    const CHANGES: usize = 20;
    let varied = y.windows(2).enumerate().filter(|(_, pair)| pair[0] != pair[1]).nth(CHANGES);
    varied.map_or(y.len(), |(row, _)| row).clamp(ROWS.0, ROWS.1).min(y.len())
}

pub fn search(
    options: &Options,
    plan: &Plan,
    data: &Rows,
    card: Option<&Card>,
    clock: Clock,
    observer: &mut dyn FnMut(Event),
) -> Result<Choice> {
    observer(Event::Progress(Progress { stage: Stage::Start, iteration: 0, fraction: 0.0 }));
    let (rows, first) = (data.y.len(), first_rows(&data.y));
    let mut search = Search::new(options, plan, data, card, clock, observer)?;
    let shortlist = Shortlist::new(&search.pilot.bandwidths, search.pilot.awake());
    let mut scouts = match shortlist.filter(|_| options.prior != Prior::Oracle) {
        None => search.scouts()?,
        Some(shortlist) => {
            let part = shortlist.rows(data, first);
            let mut narrow = Search::new(options, plan, &part, card, clock, search.observer)?;
            let mut scouts = narrow.scouts()?;
            (search.iterations, search.hurried) = (narrow.iterations, narrow.hurried);
            for (scout, _) in &mut scouts {
                let frozen = scout.model.tau[0].min(1.0 / data.x.dim() as f64).ln() - 1.0;
                scout.model = shortlist.whole_model(&scout.model, &data.x, first);
                scout.states.iter_mut().for_each(|state| *state = shortlist.whole_state(state, data.x.dim(), frozen));
                scout.widen(data.prefix(first, scout.reach / search.reach))?;
            }
            scouts
        }
    };
    let better =
        |best: usize, rival: usize| if beats(&scouts[rival].1, &scouts[best].1, PROOF.0) { rival } else { best };
    let best = (1..scouts.len()).fold(0, better);
    let reach = scouts[best].0.reach;
    if options.depth == Size::Auto {
        scouts = vec![scouts.swap_remove(best)];
    }
    search.due = Due::Search;
    let mut scouts: Vec<Scout> = scouts.into_iter().map(|(scout, _)| scout).collect();
    for scout in &mut scouts {
        scout.rescale(reach)?;
        scout.release()?;
        search.climb(scout)?;
    }
    if clock.stopped() {
        return Err(Error::Stopped);
    }
    let bounds = plan.knot_bounds(scouts[scouts.len() - 1].states[0].shape.depth());
    search.reknot(&mut scouts, bounds, rows)?;
    Ok(Choice {
        model: scouts[0].model.clone(),
        reach,
        rows: scouts[0].rows(),
        noise_sd: scouts.iter().map(Scout::noise_sd).fold(f64::INFINITY, f64::min),
        starts: scouts.into_iter().map(|scout| scout.states).collect(),
        hurried: search.hurried,
    })
}

/// Whether the rows' scores are better than the `others` by so many standard errors.
fn beats(scores: &[f64], others: &[f64], errors: f64) -> bool {
    let gains: Vec<f64> = scores.iter().zip(others).map(|(score, other)| score - other).collect();
    mean(&gains) > errors * (variance(&gains) / gains.len() as f64).sqrt()
}

impl<'a> Search<'a> {
    fn new(
        options: &'a Options,
        plan: &'a Plan,
        data: &'a Rows,
        card: Option<&'a Card>,
        clock: Clock<'a>,
        observer: &'a mut dyn FnMut(Event),
    ) -> Result<Self> {
        let distinct = knots::distinct(&data.x, PIVOTED.1);
        let pool = Points::from_fn(distinct.len(), data.x.dim(), |i, j| data.x.at(distinct[i], j));
        let first = Arc::new(data.prefix(first_rows(&data.y), 1.0));
        let pilot = Pilot::fit(&plan.setting.model, &first, options.model_seed, || {
            !clock.past(Due::Shallow) && !clock.stopped()
        })?;
        let (reach, hurried) = (options.reach.unwrap_or(RESPONSE_REACH), clock.past(Due::Shallow));
        Ok(Self {
            options,
            plan,
            data,
            reach,
            pool,
            pilot,
            card,
            clock,
            due: Due::Search,
            hurried,
            iterations: 0,
            observer,
        })
    }

    fn scouts(&mut self) -> Result<Vec<(Scout, Vec<f64>)>> {
        self.plan.shapes.iter().map(|shape| self.scout(shape)).collect()
    }

    /// A scout after its spells, and its rows' scores if it has rivals.
    fn scout(&mut self, widest: &Shape) -> Result<(Scout, Vec<f64>)> {
        let (depth, rows, seed) = (widest.depth(), first_rows(&self.data.y), self.options.model_seed);
        self.due = if depth == 0 && self.plan.shapes.len() > 1 { Due::Shallow } else { Due::Search };
        let ((chains, spells), bounds) = (EFFORT[depth.min(1)], self.bounds(depth));
        let [hidden_knots, last_knots] = [0, 1].map(|kind| KNOTS[usize::from(depth == 0)][kind].min(bounds[kind].most));
        let mut shape = Shape { inputs: self.data.x.dim(), hidden_knots, last_knots, ..widest.clone() };
        // Spare nodes help to find the structure, so a layer of a given width starts wide too.
        let pruning = self.plan.chooses_width && depth == 1;
        let given = widest.widths.first().filter(|_| depth == 1 && !pruning && self.plan.setting.model.width.is_none());
        if pruning || given.is_some() {
            shape.widths[0] = shape.widths[0].max((self.pilot.awake() + 1).clamp(2, WIDEST));
        }
        let knots = knots::choose(&self.pool, &self.pilot.knot_weights(), hidden_knots.max(last_knots));
        let (model, pilot) = (Model { knots, ..self.plan.setting.model.clone() }, &self.pilot);
        let rng = |index: usize| stream(seed, Purpose::Search, depth * (EFFORT[1].0 + 1) + index);
        let states = (0..chains).into_par_iter().map(|chain| start(&model, &shape, pilot, &mut rng(chain))).collect();
        let mut scout =
            Scout::new(model, self.reach, self.data.prefix(rows, 1.0), states, self.card.cloned(), rng(chains))?;
        for spell in 0..spells {
            self.spell(&mut scout, 2 * spell < spells)?;
            let late = self.late();
            while given.is_some_and(|&width| scout.states[0].shape.widths[0] > width) && (spell > 0 || late) {
                scout = scout.narrower()?.ok_or_else(no_start)?;
            }
            if late {
                break;
            }
            if pruning {
                scout.prune(usize::from(spell == 0))?;
            }
            self.reknot(std::slice::from_mut(&mut scout), bounds, rows)?;
        }
        if self.plan.shapes.len() == 1 && !pruning {
            return Ok((scout, Vec::new()));
        }
        let scores = self.score(&mut scout)?;
        if pruning { self.narrow(scout, scores) } else { Ok((scout, scores)) }
    }

    fn score(&mut self, scout: &mut Scout) -> Result<Vec<f64>> {
        let mut states = self.round(scout, Round { iterations: 2 * self.length(), lenient: false, restart: false })?;
        states.drain(..states.len() / 4);
        scout.scores(if states.is_empty() { &scout.states } else { &states })
    }

    /// Nodes often share work that fewer could do, and the chains then differ in how. So nodes go while the others make
    /// up for them. Two stay: a single node that does the work of two has to contort itself, and is overconfident.
    fn narrow(&mut self, mut scout: Scout, mut scores: Vec<f64>) -> Result<(Scout, Vec<f64>)> {
        while scout.states[0].shape.widths[0] > 2 && !self.late() {
            let Some(mut rival) = scout.narrower()? else { break };
            self.spell(&mut rival, true)?;
            let rows = rival.rows();
            self.reknot(std::slice::from_mut(&mut rival), self.bounds(1), rows)?;
            let theirs = self.score(&mut rival)?;
            if beats(&scores, &theirs, PROOF.1) || self.late() {
                break;
            }
            (scout, scores) = (rival, theirs);
        }
        Ok((scout, scores))
    }

    /// More rows show finer features, and weaker inputs.
    fn climb(&mut self, scout: &mut Scout) -> Result<()> {
        let (depth, most) = (scout.states[0].shape.depth(), self.data.y.len().min(ROWS.1));
        while 3 * scout.rows() <= 2 * most && !self.late() {
            let rows = if 6 * scout.rows() > most { most } else { 4 * scout.rows() };
            self.reknot(std::slice::from_mut(scout), self.bounds(depth), rows)?;
            scout.widen(self.data.prefix(rows, scout.reach / self.reach))?;
            self.round(scout, Round { iterations: self.length(), lenient: true, restart: false })?;
            self.round(scout, Round { iterations: self.length(), lenient: false, restart: true })?;
        }
        Ok(())
    }

    fn late(&mut self) -> bool {
        let late = self.clock.past(self.due) || self.clock.stopped();
        self.hurried |= late;
        late
    }

    fn length(&self) -> usize {
        self.plan.warmup.div_ceil(ROUND_SHARE)
    }

    fn spell(&mut self, scout: &mut Scout, lenient: bool) -> Result<()> {
        for round in 1..=ROUNDS {
            self.round(scout, Round { iterations: self.length(), lenient, restart: round == ROUNDS })?;
            if self.options.scale == Scale::Auto && self.options.reach.is_none() {
                let reach = (100.0 * scout.suited_reach()?).round() / 100.0;
                scout.rescale(reach.clamp(LEAST_REACH, RESPONSE_REACH))?;
            }
        }
        Ok(())
    }

    fn round(&mut self, scout: &mut Scout, round: Round) -> Result<Vec<State>> {
        if self.late() {
            return Ok(Vec::new());
        }
        scout.run(round, &mut || {
            self.iterations += 1;
            (self.observer)(Event::Progress(Progress {
                stage: Stage::Start,
                iteration: self.iterations,
                fraction: 0.0,
            }));
            !self.late()
        })
    }

    /// A scout makes do with fewer knots than the fit may get.
    fn bounds(&self, depth: usize) -> [Bounds; 2] {
        let mut bounds = self.plan.knot_bounds(depth);
        for (Bounds { least, most }, cap) in bounds.iter_mut().zip(KNOTS[1]) {
            let cap = cap.min(self.pool.count());
            (*least, *most) = (cap.min(*least), cap.min(*most));
        }
        bounds
    }

    /// Gives the scouts common knots and a jitter that suit so many rows.
    fn reknot(&self, scouts: &mut [Scout], bounds: [Bounds; 2], rows: usize) -> Result<()> {
        let (most, mut rng) = (bounds[0].most.max(bounds[1].most), rand::SeedableRng::from_rng(&mut scouts[0].rng));
        let Picked { knots, counts } = if most > PIVOTED.0 {
            let knots = knots::choose(&self.data.x, &self.pilot.knot_weights(), most);
            Picked { knots, counts: bounds.map(|bounds| bounds.most) }
        } else {
            let states = scouts.iter().flat_map(|scout| scout.states.iter().map(|state| (&scout.model, state)));
            let goal = Goal { bounds, allowance: allowance(rows), rows: scouts[0].rows() };
            pivot(&states.collect::<Vec<_>>(), &self.pool, goal, &mut rng).ok_or_else(no_start)?
        };
        let mut model = Model { knots, ..scouts[0].model.clone() };
        if self.options.jitter.is_none() && self.options.knots != Knots::All {
            model.jitter = Jitter::for_rows(rows, scouts.iter().map(Scout::noise_sd).fold(f64::INFINITY, f64::min));
        }
        scouts.iter_mut().try_for_each(|scout| scout.adopt(model.clone(), counts))
    }
}
