//! Sequential design: the rows to run next. docs/simulators.md gives the criteria.

mod domain;
mod improvement;
mod search;
mod variance;

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::data::Points;
use crate::error::{Error, Result, refuse};
use crate::posterior::{Gaussian, Prediction, Predictor, thinned};

use crate::random::{Purpose, stream};
use crate::stats::mean;
use crate::store::{Member, Record, Run};
use domain::Domain;
use improvement::Improvement;
use variance::Variance;

/// The draws that a criterion averages over. Where f's variance lies between the draws, as it does with noise, it takes more.
const DRAWS: [usize; 2] = [32, 128];
/// Many candidates are first valued from this many times fewer, or than the run has, but from at least so many.
const ROUGH_THINNING: usize = 8;
const MIN_ROUGH_DRAWS: usize = 4;
/// The most rows that may be asked for, with the pending ones.
const MAX_ROWS: usize = 256;
/// The points over which `learn` averages the variance.
const REFERENCE_POINTS: usize = 256;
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
    /// Inputs' names, each with `LO..HI`, one value, or levels as in `a|b`. Any other input keeps to its training range or
    /// its levels. One whose training values are whole numbers stays so, unless its bounds have a decimal point.
    pub bounds: Vec<(String, String)>,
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
        let run = self.run();
        run.check_one_output()?;
        let leader = run.leader();
        let record @ Record { scaling, model, .. } = &leader.record;
        let d = scaling.variables.len();
        let mut taken = self.filled(&request.pending)?;
        if count == 0 || count.saturating_add(taken.len() / d) > MAX_ROWS {
            refuse!(
                "--count must be at least 1, and at most {MAX_ROWS} with the pending rows, not {count} with {}",
                taken.len() / d
            );
        }
        if request.candidates.is_some() && !request.bounds.is_empty() {
            refuse!("--candidates and --bounds both say where to search; drop one of the two");
        }
        let candidates = request.candidates.as_deref().map(|rows| self.filled(rows)).transpose()?;
        let domain = Domain::new(run, &request.bounds)?;
        let rng = &mut stream(request.seed, Purpose::Suggest, record.rows);
        let draws = DRAWS[usize::from(!model.interpolates())];
        let known = leader.some_rows();
        let reference = match &candidates {
            _ if request.goal != Goal::Learn => Vec::new(),
            Some(rows) => search::some(rows, d, REFERENCE_POINTS, rng),
            None => domain.spread(REFERENCE_POINTS, rng),
        };
        let noise_of =
            |state| if model.likelihood.has_link() { model.noise_sd(state).powi(2) } else { record.usual_noise(state) };
        let own = thinned(leader.states.len(), record.chains, draws);
        let noise = match run.members.len() {
            1 => mean(&own.iter().map(|&draw| noise_of(&leader.states[draw])).collect::<Vec<_>>()),
            _ => (mean(&run.pooled(Member::noise_sds)) / scaling.response.unit).powi(2),
        };
        let on_scale = |level: f64| match run.members.len() {
            1 => on_scale_of_f(record, level, noise),
            _ => on_scale_of_f(record, level, 0.0).map(|_| level / scaling.response.unit),
        };
        let training_rows = leader.user_rows().concat();
        let trained = self.gaussians(draws, &training_rows)?;
        let mut suggestions: Vec<Suggestion> = Vec::new();
        while suggestions.len() < count {
            if request.stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed)) {
                return Err(Error::Stopped);
            }
            let criterion = |draws: usize, trained: &[Gaussian]| -> Result<Criterion> {
                let taken = self.gaussians(draws, &taken)?;
                Ok(match request.goal {
                    Goal::Min => Criterion::Improvement(Improvement::new(-1.0, trained, taken, request.seed)?),
                    Goal::Max => Criterion::Improvement(Improvement::new(1.0, trained, taken, request.seed)?),
                    Goal::Learn => {
                        Criterion::Variance(Variance::integrated(self.gaussians(draws, &reference)?, taken, noise)?)
                    }
                    Goal::Contour(level) => Criterion::Variance(Variance::near(on_scale(level)?, taken, noise)?),
                })
            };
            // With noise a row is worth running again, but a candidate stands for one run.
            let spent = match scaling.response_model.noise_free {
                true => [known.rows(known.count()), rows_of(&scaling.points(&taken))].concat(),
                false if candidates.is_some() => rows_of(&scaling.points(&taken)),
                false => Vec::new(),
            };
            let valued = |criterion: &Criterion, draws: usize, rows: &[f64]| -> Result<Vec<f64>> {
                let points = rows_of(&scaling.points(rows));
                let is_spent = |point: &[f64]| {
                    spent.chunks(point.len()).any(|row| row.iter().zip(point).all(|(a, b)| (a - b).abs() < SAME))
                };
                let logs = criterion.logs(&self.gaussians(draws, rows)?).into_iter().zip(points.chunks(known.dim()));
                Ok(logs
                    .map(|(log, point)| if is_spent(point) { f64::NEG_INFINITY } else { log.max(f64::MIN) })
                    .collect())
            };
            let whole = criterion(draws, &trained)?;
            let values = |rows: &[f64]| valued(&whole, draws, rows);
            let best = match &candidates {
                Some(rows) if search::needs_shortlist(rows.len() / d) => {
                    let few = (draws.min(run.all_draws()) / ROUGH_THINNING).max(MIN_ROUGH_DRAWS);
                    let rough = criterion(few, &self.gaussians(few, &training_rows)?)?;
                    search::among(rows, d, &search::shortlist(rows, d, |rows| valued(&rough, few, rows))?, values)?
                }
                Some(rows) => search::among(rows, d, &Vec::from_iter(0..rows.len() / d), values)?,
                None => search::within(
                    &domain,
                    &domain.clamped(&training_rows),
                    &promise(request.goal, &trained),
                    values,
                    rng,
                )?,
            };
            let Some(search::Best { row, candidate, value }) = best else { break };
            let power = if request.goal == Goal::Learn { 2 } else { 1 };
            let acquisition = value.exp() * scaling.response.unit.powi(power);
            taken.extend(&row);
            let inputs =
                request.candidates.as_ref().zip(candidate).map_or(row, |(rows, index)| rows[index * d..][..d].to_vec());
            suggestions.push(Suggestion { prediction: self.predict(&inputs)?[0], inputs, candidate, acquisition });
        }
        if suggestions.is_empty() {
            refuse!("there is nothing to suggest: each row that may be is a training row or a pending one");
        }
        Ok(suggestions)
    }

    /// Some rows, checked and with typical values in their gaps.
    fn filled(&self, rows: &[f64]) -> Result<Vec<f64>> {
        Ok(self.blocks(rows)?.flat_map(|block| self.typical(block)).collect())
    }
}

fn rows_of(points: &Points) -> Vec<f64> {
    points.rows(points.count())
}

/// For each training row, how promising its neighbourhood is. Empty if that does not matter.
fn promise(goal: Goal, trained: &[Gaussian]) -> Vec<f64> {
    let sign = match goal {
        Goal::Min => -1.0,
        Goal::Max => 1.0,
        Goal::Learn | Goal::Contour(_) => return Vec::new(),
    };
    (0..trained[0].means.len()).map(|row| trained.iter().map(|draw| sign * draw.means[row]).sum()).collect()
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
