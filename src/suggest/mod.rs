//! Sequential design: the rows to run next. docs/experiment.md gives the criteria.

mod belief;
mod constraint;
mod domain;
mod exact;
mod improvement;
mod problem;
mod search;
mod variance;

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::data::listed;
use crate::error::{Error, Result, refuse};
use crate::posterior::{Gaussian, Prediction, Predictor};
use crate::random::{Purpose, Stream, stream};
use crate::store::{Record, Run};
use crate::text::{shown, significant};
pub(crate) use belief::FEW_ROWS;
use belief::moments;
use domain::Domain;
use improvement::Improvement;
use problem::{Problem, Replicates};
use variance::Variance;

/// Many candidates are first valued from this many times fewer, or than the run has, but from at least so many.
const ROUGH_THINNING: usize = 8;
const MIN_ROUGH_DRAWS: usize = 4;
/// What a row loses that has been run and may give the same response again. Such rows keep their order.
const LAST_RESORT_NATS: f64 = 1e9;
/// The most rows that may be asked for, with the pending ones.
const MAX_ROWS: usize = 256;
/// The points over which `learn` averages the variance.
const REFERENCE_POINTS: usize = 256;
/// If none of so many rows can be moved onto the constraints, nothing counts as satisfying them.
const FEASIBILITY_ROWS: usize = 1024;
/// Rows that differ by less than this in every input count as the same. An input's training range is 2 long.
const SAME: f64 = 1e-4;

/// What further rows are for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Goal {
    /// The least expected response.
    #[default]
    Min,
    /// The greatest.
    Max,
    /// The whole function.
    Learn,
    /// Where the expected response has this value.
    Contour(f64),
}

impl FromStr for Goal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.strip_prefix("contour=").map(str::parse)) {
            ("min", _) => Ok(Self::Min),
            ("max", _) => Ok(Self::Max),
            ("learn", _) => Ok(Self::Learn),
            (_, Some(Ok(level))) => Ok(Self::Contour(level)),
            _ => refuse!("expected min, max, learn or contour=LEVEL"),
        }
    }
}

/// What [`Predictor::suggest`] is asked for. Rows are listed as [`Predictor::predict`] takes them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// What the rows are for.
    pub goal: Goal,
    /// Which of the run's [outputs](Run::output), if it has several.
    pub target: Option<String>,
    /// Inputs' names, each with `LO..HI`, one value, or a list as in `a|b` or `1|2|5`. Any other input keeps to its training range or
    /// its levels. One whose training values are whole numbers stays so, unless its bounds have a decimal point.
    pub bounds: Vec<(String, String)>,
    /// Linear constraints on the inputs, as in `a+2*b<=10` or `a+b=1`, and bounds on expected responses, as in `cost<=5`.
    pub subject_to: Vec<String>,
    /// The only rows that may be suggested, in place of `bounds`.
    pub candidates: Option<Vec<f64>>,
    /// Rows that are being run already.
    pub pending: Vec<f64>,
    /// The seed of the search.
    pub seed: u64,
    /// Once this is set, the search ends after its current row, with [`Error::Stopped`].
    pub stop: Option<Arc<AtomicBool>>,
}

impl Request {
    /// Which of a run's inputs the search keeps to whole numbers, if any.
    pub fn note(&self, run: &Run) -> Option<String> {
        Domain::new(run, &self.bounds).ok().filter(|_| self.candidates.is_none())?.note()
    }
}

/// A row to run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suggestion {
    /// Its inputs, as [`Predictor::predict`] takes them.
    pub inputs: Vec<f64>,
    /// Its index among the candidates, if there are any.
    pub candidate: Option<usize>,
    /// The goal's criterion, given the pending rows and the suggestions before it.
    pub acquisition: f64,
    /// The posterior there, given the training rows alone.
    pub prediction: Prediction,
}

/// The rows to run next, and what the search has found besides.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Advice {
    /// The most useful first.
    pub suggestions: Vec<Suggestion>,
    /// For an optimum, the inputs of the training row whose expected response is best, among those that probably satisfy the constraints.
    pub best: Option<Vec<f64>>,
    /// For its user: that row, the runs that failed, the odds of keeping to bounds on responses, and the request's [note](Request::note).
    pub notes: Vec<String>,
}

/// A goal's criterion, given some rows that will be run.
enum Criterion {
    Improvement(Improvement),
    Variance(Variance),
}

impl Criterion {
    /// Its logarithm at each point.
    fn logs(&self, at: &[Gaussian]) -> Vec<f64> {
        match self {
            Self::Improvement(improvement) => improvement.logs(at),
            Self::Variance(variance) => variance.logs(at),
        }
    }
}

impl Predictor<'_> {
    /// The `count` rows to run next, the most useful first. There are fewer only if the bounds or the candidates leave no more.
    /// Show its user the request's [note](Request::note).
    ///
    /// ```
    /// use dhgp::{Noise, Options, Predictor, Request, Table};
    ///
    /// let x = [0.0, 0.2, 0.45, 0.6, 0.8, 1.0];
    /// let table = Table::new(&["x"], &x, "y", &x.map(|x| (x - 0.3f64).powi(2)))?;
    /// let mut options = Options::default();
    /// options.noise = Noise::Known(0.0);
    /// let run = dhgp::fit(&table, &options, |_| {})?;
    /// let next = Predictor::new(&run, 0.95)?.suggest(&Request::default(), 1)?;
    /// assert!((next[0].inputs[0] - 0.3).abs() < 0.03);
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn suggest(&self, request: &Request, count: usize) -> Result<Vec<Suggestion>> {
        Ok(self.advise(request, count)?.suggestions)
    }

    /// The same, with the best row so far.
    pub fn advise(&self, request: &Request, count: usize) -> Result<Advice> {
        let d = self.run().scaling().variables.len();
        let pending = request.pending.len() / d;
        if count == 0 || count.saturating_add(pending) > MAX_ROWS {
            refuse!(
                "--count must be at least 1, and at most {MAX_ROWS} with the pending rows, not {count} with {pending}"
            );
        }
        if request.candidates.is_some() && !request.bounds.is_empty() {
            refuse!("--candidates and --bounds both say where to search; drop one of the two");
        }
        let problem = &Problem::new(self.run(), request)?;
        let (belief, own) = (&problem.belief, Predictor::new(&problem.run, 0.95)?.with_level(self.level())?);
        let mut taken = own.filled(&request.pending)?;
        let candidates = request.candidates.as_deref().map(|rows| own.filled(rows)).transpose()?;
        let rng = &mut stream(request.seed, Purpose::Suggest, problem.run.leader().record.rows);
        check_feasible(&problem.domain, candidates.as_deref(), rng)?;
        let reference = match &candidates {
            _ if request.goal != Goal::Learn => Vec::new(),
            Some(rows) => search::some(rows, d, REFERENCE_POINTS, rng),
            None => problem.domain.spread(REFERENCE_POINTS, rng),
        };
        let trained = belief.gaussians(belief.draws, &problem.trained)?;
        let search = Search { problem, request, candidates, reference, trained };
        let mut suggestions: Vec<Suggestion> = Vec::new();
        while suggestions.len() < count {
            if request.stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed)) {
                return Err(Error::Stopped);
            }
            let Some(search::Best { row, candidate, value }) = search.next(&taken, rng)? else { break };
            let power = if request.goal == Goal::Learn { 2 } else { 1 };
            let acquisition = value.exp() * problem.run.scaling().response.unit.powi(power);
            taken.extend(&row);
            let inputs =
                request.candidates.as_ref().zip(candidate).map_or(row, |(rows, index)| rows[index * d..][..d].to_vec());
            suggestions.push(Suggestion { prediction: own.predict(&inputs)?[0], inputs, candidate, acquisition });
        }
        if suggestions.is_empty() {
            refuse!("there is nothing to suggest: each row that may be is a training row or a pending one");
        }
        let (best, note) = search.best_so_far()?.unzip();
        let chances = problem.chances(&taken[request.pending.len()..])?;
        let notes = request.note(&problem.run).into_iter().chain(problem.notes.clone()).chain(chances).chain(note);
        Ok(Advice { suggestions, best, notes: notes.collect() })
    }

    /// Some rows, checked and with typical values in their gaps.
    fn filled(&self, rows: &[f64]) -> Result<Vec<f64>> {
        Ok(self.blocks(rows)?.flat_map(|block| self.typical(block)).collect())
    }
}

/// Refuses constraints that no candidate satisfies, or no row within the bounds.
fn check_feasible(domain: &Domain, candidates: Option<&[f64]>, rng: &mut Stream) -> Result<()> {
    if domain.constraints.is_empty() {
        return Ok(());
    }
    let spread = if candidates.is_none() { domain.spread(FEASIBILITY_ROWS, rng) } else { Vec::new() };
    if !candidates.unwrap_or(&spread).chunks(domain.dim()).any(|row| domain.satisfies(row)) {
        let mut texts = Vec::from_iter(domain.constraints.iter().map(|own| format!("{:?}", own.text)));
        texts.dedup();
        let rows = if candidates.is_some() { "candidate" } else { "row within --bounds or the training ranges" };
        refuse!("--subject-to: no {rows} satisfies {}", texts.join(" and "));
    }
    Ok(())
}

/// What stays the same while a batch is picked.
struct Search<'a> {
    problem: &'a Problem,
    request: &'a Request,
    candidates: Option<Vec<f64>>,
    /// The rows over which `learn` averages.
    reference: Vec<f64>,
    /// The draws at the rows that have a result.
    trained: Vec<Gaussian>,
}

impl Search<'_> {
    /// The criterion from so many draws, given the rows that are `taken`.
    fn criterion(&self, draws: usize, taken: &[f64]) -> Result<Criterion> {
        let Problem { belief, trained: rows, .. } = self.problem;
        let at = |rows: &[f64]| belief.gaussians(draws, rows);
        Ok(match (self.request.goal, self.request.goal.sign()) {
            (_, Some(sign)) => {
                let fewer = (draws != belief.draws).then(|| at(rows)).transpose()?;
                let (trained, eligible) =
                    (fewer.as_ref().unwrap_or(&self.trained), self.problem.eligible(&[taken, rows].concat())?);
                Criterion::Improvement(Improvement::new(sign, trained, at(taken)?, &eligible, self.request.seed)?)
            }
            (Goal::Contour(level), _) => {
                Criterion::Variance(Variance::near(belief.on_scale(level)?, at(taken)?, belief.noise)?)
            }
            _ => Criterion::Variance(Variance::integrated(at(&self.reference)?, at(taken)?, belief.noise)?),
        })
    }

    /// What values some rows by the logarithm of that criterion: −∞ for one that may not be suggested.
    fn valuer(&self, draws: usize, taken: &[f64]) -> Result<impl Fn(&[f64]) -> Result<Vec<f64>>> {
        let problem @ Problem { run, belief, domain, .. } = self.problem;
        let points = |rows: &[f64]| problem.points(rows);
        let (criterion, width) = (self.criterion(draws, taken)?, run.scaling().inputs.len());
        let [trained, failed, taken] = [&problem.trained, &problem.failed, taken].map(points);
        Ok(move |rows: &[f64]| {
            let (at, feasible) = (belief.gaussians(draws, rows)?, problem.log_feasible(rows)?);
            let (logs, points) = (criterion.logs(&at), points(rows));
            let value = |(index, (row, point)): (usize, (&[f64], &[f64]))| {
                let is_in = |rows: &[f64]| {
                    rows.chunks(width).any(|own| own.iter().zip(point).all(|(a, b)| (a - b).abs() < SAME))
                };
                let (is_taken, log) = (is_in(&taken), (logs[index] + feasible[index]).max(f64::MIN));
                // With noise a row may be worth running again, but a candidate stands for one run.
                match is_taken || is_in(&trained) {
                    _ if !domain.satisfies(row) || is_in(&failed) || is_taken && self.candidates.is_some() => {
                        f64::NEG_INFINITY
                    }
                    true if problem.replicates == Replicates::Agree => f64::NEG_INFINITY,
                    true if problem.replicates == Replicates::Unknown && self.candidates.is_none() => {
                        (log - LAST_RESORT_NATS).max(f64::MIN)
                    }
                    // A replicate resolves only a share of what is not known there (Huang and others, 2006).
                    true if self.request.goal.sign().is_some() => {
                        let share = (1.0 + moments(&at, index)[1].powi(2) / belief.noise).sqrt().recip();
                        (log + (-share).ln_1p()).max(f64::MIN)
                    }
                    _ => log,
                }
            };
            Ok(rows.chunks(domain.dim()).zip(points.chunks(width)).enumerate().map(value).collect())
        })
    }

    /// The row to run after those that are `taken`.
    fn next(&self, taken: &[f64], rng: &mut Stream) -> Result<Option<search::Best>> {
        let Problem { run, belief, domain, trained, .. } = self.problem;
        let (d, values) = (domain.dim(), self.valuer(belief.draws, taken)?);
        match &self.candidates {
            Some(rows) if search::needs_shortlist(rows.len() / d) => {
                let few = (belief.draws.min(run.all_draws()) / ROUGH_THINNING).max(MIN_ROUGH_DRAWS);
                search::among(rows, d, &search::shortlist(rows, d, self.valuer(few, taken)?)?, values)
            }
            Some(rows) => search::among(rows, d, &Vec::from_iter(0..rows.len() / d), values),
            None => search::within(domain, &domain.clamped(trained), &self.promise()?, values, rng),
        }
    }

    /// For each training row, how promising its neighbourhood is. Empty if that does not matter.
    fn promise(&self) -> Result<Vec<f64>> {
        let Some(sign) = self.request.goal.sign() else { return Ok(Vec::new()) };
        let of_row =
            |(row, is_eligible)| if is_eligible { sign * moments(&self.trained, row)[0] } else { f64::NEG_INFINITY };
        Ok(self.problem.eligible(&self.problem.trained)?.into_iter().enumerate().map(of_row).collect())
    }

    /// The most promising of them, and a note that names it.
    fn best_so_far(&self) -> Result<Option<(Vec<f64>, String)>> {
        let Problem { run, belief, trained, numbers, domain, .. } = self.problem;
        let Some(best) = search::highest(&self.promise()?, 1).pop() else { return Ok(None) };
        let row = &trained[best * domain.dim()..][..domain.dim()];
        let inputs = run.scaling().variables.iter().enumerate().filter(|(_, own)| !own.identifier);
        let cells = listed(&Vec::from_iter(inputs.map(|(j, own)| format!("{}={}", own.name, run.text(j, row[j])))));
        let number = numbers.get(best).map_or(String::new(), |number| format!("row {number}, "));
        let [mean, sd] = belief.expected(row)?.map(|own| shown(significant(own)));
        let among = if self.request.subject_to.is_empty() { "" } else { "within the constraints, " };
        Ok(Some((
            row.to_vec(),
            format!("{among}by the model the best row so far is {number}with {mean} ± {sd}: {cells}"),
        )))
    }
}

/// The f at which the expected response has this `level`.
fn on_scale_of_f(record: &Record, level: f64, noise: f64) -> Result<f64> {
    const FARTHEST: f64 = 100.0;
    // Beside a linear part, the responses lie far outside [-1, 1].
    let map = &record.scaling.response;
    let ends = map.range.into_iter().flatten().map(|end| map.to_model(end).abs()).filter(|end| end.is_finite());
    let bracket = [-FARTHEST, FARTHEST].map(|far| far * ends.clone().fold(1.0, f64::max));
    let [low, high] = bracket.map(|f| record.expected(f, noise));
    if !(low < level && level < high) {
        refuse!("--goal: the contour's level {level} lies far from every response");
    }
    let halved = |[low, high]: [f64; 2], _| {
        if record.expected((low + high) / 2.0, noise) < level {
            [(low + high) / 2.0, high]
        } else {
            [low, (low + high) / 2.0]
        }
    };
    Ok((0..f64::MANTISSA_DIGITS).fold(bracket, halved)[0])
}
