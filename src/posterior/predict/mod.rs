//! Predictions at new rows.

mod deep;
mod draw;
pub mod effects;
mod gaps;
mod gaussian;
mod gpu;
mod law;
mod local;
mod path;
mod response;
mod score;
mod slopes;
mod thinning;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub use gaussian::Gaussian;
pub use score::Score;
pub use slopes::Slope;
pub use thinning::Thinning;

use super::loo::nystrom_share;
use super::{factored, few_draws, thinned};
use crate::compute::Discount;
use crate::compute::gpu::Card;
use crate::data::{ColumnMap, TILE};
use crate::density::Factored;
use crate::error::{Result, refuse};
use crate::local::Process;
use crate::memory;
use crate::model::NOISE;
use crate::stats::{mean, variance};
use crate::store::{Record, Run};
use draw::PreparedDraw;
use gaps::{Completed, HotDeck};
use law::Law;
use local::LocalPredictor;
use path::Residual;
use response::ResponseLaw;

/// The numbers that the cache of prepared draws may hold.
const CACHED_NUMBERS: usize = 32 << 20;
/// Values of f held at once, over draws and rows.
const HELD: usize = 4 << 20;
/// Rows whose completions are held at once.
const COMPLETED_ROWS: usize = 256;
/// Draws whose gradients, or whose residuals at the neighbours, are held at once.
const BATCH: usize = 32;
/// The Nyström variance to first order comes from this many times fewer draws than thinning keeps at least.
const NYSTROM_THINNING: usize = 12;
/// The evenly spaced draws for rows far from the data, of which the probes say little.
const FAR_DRAWS: usize = 400;
/// The most joint draws, unless the run has more.
const MAX_DRAWS: usize = 100_000;

/// The posterior at one row, in the user's units. f stands for the expected response, such as a probability or a rate. It
/// includes the local component, if the run has one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The mean of f, which is also that of a new observation.
    pub mean: f64,
    /// The standard deviation of f.
    pub sd: f64,
    /// The lower end of the central credible interval for f.
    pub lower: f64,
    /// Its upper end.
    pub upper: f64,
    /// The standard deviation of a new observation.
    pub y_sd: f64,
    /// The lower end of the central interval for a new observation.
    pub y_lower: f64,
    /// Its upper end.
    pub y_upper: f64,
    /// The first input that lies beyond its training range by more than a fifth of that range's length, if any does.
    /// The prediction then rests more on the prior than on the data.
    pub far_input: Option<usize>,
    /// The first input that lies between the only two values which it has in the training rows, if any does. The data
    /// then say nothing of a curve between them.
    pub between_input: Option<usize>,
}

/// Predicts from a run. A row's result does not depend on the rows that come with it. It keeps the draws' Cholesky
/// factors, and their residuals at the training rows that it meets, up to 256 MB of each, so later calls are quicker than the first.
pub struct Predictor<'a> {
    run: RunRef<'a>,
    level: f64,
    /// The draws that it uses, and those for rows far from the data.
    draws: Draws,
    far: Draws,
    /// Whether those are all, each with a Nyström residual of its own.
    all_draws: bool,
    /// The draws that give the Nyström variance to first order.
    few: Vec<Factored>,
    /// Room for some draws by their indices, once they are prepared.
    cache: BTreeMap<usize, OnceLock<Arc<PreparedDraw>>>,
    discount: Discount,
    local: Option<LocalPredictor>,
    /// Made when a row first lacks an input.
    hot_deck: OnceLock<HotDeck>,
    /// Where [`Self::predict`] runs, and whether the CPU may take over if it fails.
    card: Option<(AssertUnwindSafe<Card>, bool)>,
}

/// Some of a run's draws, and σ or the dispersion in each.
struct Draws {
    indices: Vec<usize>,
    noise_sds: Vec<f64>,
}

impl Draws {
    fn new(run: &Run, indices: Vec<usize>) -> Self {
        Self { noise_sds: indices.iter().map(|&draw| run.states[draw].values[NOISE].exp()).collect(), indices }
    }
}

enum RunRef<'a> {
    Borrowed(&'a Run),
    Shared(Arc<Run>),
}

impl RunRef<'_> {
    fn get(&self) -> &Run {
        match self {
            Self::Borrowed(run) => run,
            Self::Shared(run) => run,
        }
    }
}

impl fmt::Debug for Predictor<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Predictor")
            .field("level", &self.level)
            .field("draws", &self.draws.indices.len())
            .finish_non_exhaustive()
    }
}

impl Predictor<'static> {
    /// As [`new`](Self::new), for a predictor that owns or shares its run.
    ///
    /// ```
    /// let predictor = dhgp::Predictor::owning(dhgp::Run::open("tests/fixtures/format-1/run")?, 0.95)?;
    /// let x = vec![0.0; predictor.run().inputs().len()];
    /// let rows = std::thread::spawn(move || predictor.predict(&x)).join().unwrap()?;
    /// assert_eq!(rows.len(), 1);
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn owning(run: impl Into<Arc<Run>>, level: f64) -> Result<Self> {
        let run = run.into();
        let draws = Thinning::of(&run).draws;
        Self::with_draws(RunRef::Shared(run), level, draws)
    }
}

impl<'a> Predictor<'a> {
    /// A predictor whose intervals hold the probability `level`. It thins the draws to as many as keep its means within a
    /// few hundredths of `y_sd` of those from all of them.
    pub fn new(run: &'a Run, level: f64) -> Result<Self> {
        Self::with_draws(RunRef::Borrowed(run), level, Thinning::of(run).draws)
    }

    /// The same predictor with all the run's draws, and with no first-order step unless the run has the local component.
    /// It is many times slower.
    pub fn with_all_draws(self) -> Result<Self> {
        let draws = (0..self.run().states.len()).collect();
        Ok(Self { all_draws: true, card: self.card, ..Self::with_draws(self.run, self.level, draws)? })
    }

    fn with_draws(held: RunRef<'a>, level: f64, draws: Vec<usize>) -> Result<Self> {
        if !(level > 0.0 && level < 1.0) {
            refuse!("--level must lie between 0 and 1, such as 0.95, not {level}");
        }
        let run = held.get();
        let Record { chains, validation, .. } = &run.record;
        let far = thinned(run.states.len(), *chains, FAR_DRAWS);
        let largest = run.states.iter().map(|state| PreparedDraw::size(&state.shape)).max().unwrap_or(1);
        Ok(Self {
            local: LocalPredictor::new(run, draws.len())?,
            hot_deck: OnceLock::new(),
            level,
            all_draws: false,
            few: few_draws(run, thinning::least_draws(run.states.len()) / NYSTROM_THINNING)?,
            cache: draws
                .iter()
                .chain(&far)
                .take(CACHED_NUMBERS / largest)
                .map(|&draw| (draw, OnceLock::new()))
                .collect(),
            draws: Draws::new(run, draws),
            far: Draws::new(run, far),
            discount: Discount {
                jitter: run.record.model.jitter,
                of_jitter: validation.as_ref().map_or(0.0, |seen| seen.discounted),
                share: validation.as_ref().map_or(1.0, |seen| {
                    seen.inflation.unwrap_or(nystrom_share(seen.on_scale_of_f()[0], seen.open_sd()))
                }),
            },
            card: None,
            run: held,
        })
    }

    /// The run that it predicts from.
    pub fn run(&self) -> &Run {
        self.run.get()
    }

    /// The run's draw of this index, from the cache if that has room for it. Past the last, the draws start again.
    fn prepared(&self, draw: usize) -> Result<Arc<PreparedDraw>> {
        let draw = draw % self.run().states.len();
        let room = self.cache.get(&draw);
        if let Some(known) = room.and_then(OnceLock::get) {
            return Ok(known.clone());
        }
        let prepared = Arc::new(PreparedDraw::new(factored(self.run(), draw)?));
        Ok(room.map_or(&prepared, |room| room.get_or_init(|| prepared.clone())).clone())
    }

    /// The number of rows that one call handles most efficiently.
    pub fn block_rows(&self) -> usize {
        let most = if self.local.is_some() { Process::BLOCK_ROWS } else { 4096 };
        (HELD / self.draws.indices.len().max(self.run().record.scaling.inputs.len()))
            .min(most)
            .next_multiple_of(TILE)
            .max(TILE)
    }

    /// Predicts at `x`, which lists the inputs row after row in the order of [`Run::inputs`]. A category's value is
    /// an index into its [levels](Run::levels), true and false are 1 and 0, and a [date](Run::is_date) counts days. NaN stands for
    /// a value that is not known, and the prediction then allows for what it may be.
    pub fn predict(&self, x: &[f64]) -> Result<Vec<Prediction>> {
        self.predict_given(x, &[])
    }

    /// The same, `given` each row's weight, known noise or exposure, if the fit had such a column. With none, a row has the
    /// weight 1 (the mean weight under a logarithm), the training rows' root mean square noise, or the exposure 1.
    pub fn predict_given(&self, x: &[f64], given: &[f64]) -> Result<Vec<Prediction>> {
        let mut predictions = Vec::new();
        for (block, given) in self.blocks(x)?.zip(self.given_blocks(x, given)?) {
            let rows = block.par_chunks(self.run().record.scaling.variables.len());
            predictions.par_extend(rows.zip(&self.laws(block, given)?).map(|(row, law)| self.describe(row, law)));
        }
        Ok(predictions)
    }

    /// Joint posterior draws of f at `x`, by row and draw. They are `count` of the run's draws, evenly spaced over all
    /// its chains. A draw is the same function in every call with the same `count`. A count has the exposure 1.
    ///
    /// A `count` above the run's draws goes through those again, and each time draws anew what the knots leave open, or the
    /// local component. Every function is then a draw from the posterior, but near the training rows many are nearly alike.
    ///
    /// ```
    /// # let run = dhgp::Run::open("tests/fixtures/format-1/run")?;
    /// # let (here, there) = (vec![0.0; run.inputs().len()], vec![0.5; run.inputs().len()]);
    /// let f = dhgp::Predictor::new(&run, 0.95)?.draws(&[here, there].concat(), 8)?;
    /// let differences: Vec<f64> = f[1].iter().zip(&f[0]).map(|(there, here)| there - here).collect();
    /// assert_eq!(differences.len(), 8);
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn draws(&self, x: &[f64], count: usize) -> Result<Vec<Vec<f64>>> {
        let record @ Record { scaling, chains, .. } = &self.run().record;
        let total = self.run().states.len();
        if !(1..=total.max(MAX_DRAWS)).contains(&count) {
            refuse!("--draws must be from 1 to {}, not {count}", total.max(MAX_DRAWS));
        }
        let values = (x.len() / scaling.variables.len()) as f64 * count as f64;
        memory::check("drawing the functions", values, "ask for fewer --draws or rows")?;
        // An index past the run's draws stands for one of those with another random stream.
        let rest = count % total;
        let spaced = thinned(total, *chains, rest);
        let last_round = (0..rest).map(|draw| count - rest + spaced[draw * spaced.len() / rest]);
        let draws: &Vec<usize> = &(0..count - rest).chain(last_round).collect();
        let mut rows = Vec::new();
        let most = (HELD / count).max(1) * scaling.variables.len();
        let whole = |block: &[f64]| -> Result<Vec<Vec<f64>>> {
            let points = scaling.points(block);
            let values = match &self.local {
                Some(local) => local.draws(self, draws, &points)?,
                None => self.with_far_inputs_held(&points, |points| self.paths(draws, points, Residual::Joint))?,
            };
            let row = |row: usize| {
                let f: Vec<f64> = values.iter().map(|draw| draw[row]).collect();
                let shift = scaling.response_shift(mean(&f), variance(&f).sqrt());
                let share =
                    scaling.response_model.variance(&points, row, None) / scaling.response_model.usual_variance();
                let noise = |draw: usize| share * record.usual_noise(&self.run().states[draw % total]);
                f.into_iter().zip(draws).map(|(f, &draw)| record.expected(f + shift, noise(draw))).collect()
            };
            Ok((0..values[0].len()).map(row).collect())
        };
        for block in self.blocks(x)?.flat_map(|block| block.chunks(most)) {
            let Some(completed) = self.completed(block) else {
                rows.extend(whole(block)?);
                continue;
            };
            for completed in completed {
                let all = completed
                    .x
                    .chunks(most.min(self.block_rows() * scaling.variables.len()))
                    .map(whole)
                    .collect::<Result<Vec<_>>>()?
                    .concat();
                rows.extend(completed.rows.iter().map(|row| row.draws(&all)));
            }
        }
        Ok(rows)
    }

    /// The rows, checked and in blocks.
    pub(crate) fn blocks<'x>(&self, x: &'x [f64]) -> Result<std::slice::Chunks<'x, f64>> {
        let variables = &self.run().record.scaling.variables;
        let d = variables.len();
        if !x.len().is_multiple_of(d) {
            refuse!("{} values do not make rows of {d} inputs", x.len());
        }
        if let Some(at) = (0..x.len()).find(|&at| !variables[at % d].admits(x[at])) {
            let wanted = if x[at].is_finite() { "the index of a level" } else { "a finite number" };
            refuse!("row {}, column {:?}: {} is not {wanted}", at / d + 1, variables[at % d].name, x[at]);
        }
        Ok(x.chunks(self.block_rows() * d))
    }

    /// What is `given` for the rows `x`, checked and in the same blocks.
    fn given_blocks<'g>(&self, x: &[f64], given: &'g [f64]) -> Result<impl Iterator<Item = &'g [f64]>> {
        let scaling = &self.run().record.scaling;
        let rows = x.len() / scaling.variables.len();
        if !given.is_empty() {
            let Some(name) = scaling.response_model.given() else {
                refuse!("the run's predictions depend on no weights, known noise or exposures")
            };
            if given.len() != rows {
                refuse!("there are {} values of {name:?} for {rows} rows", given.len());
            }
            let is_bad =
                |value: &f64| !value.is_finite() || (*value < 0.0 && !scaling.response_model.logarithmic_offset);
            if let Some(row) = given.iter().position(is_bad) {
                refuse!("row {}, column {name:?}: {} is negative or not finite", row + 1, given[row]);
            }
        }
        Ok(given.chunks(self.block_rows()).chain(std::iter::repeat(&[][..])))
    }

    /// Some rows with their gaps filled, a few at a time, unless they have none.
    fn completed<'x>(&'x self, x: &'x [f64]) -> Option<impl Iterator<Item = Completed>> {
        let scaling = &self.run().record.scaling;
        let has_gaps =
            x.iter().zip(scaling.ignored().iter().cycle()).any(|(value, ignored)| value.is_nan() && !ignored);
        let hot_deck = has_gaps.then(|| self.hot_deck.get_or_init(|| HotDeck::new(self.run())))?;
        Some(x.chunks(COMPLETED_ROWS * scaling.variables.len()).map(|x| hot_deck.complete(scaling, x)))
    }

    /// The rows with typical values where the model needs any.
    pub(crate) fn typical(&self, x: &[f64]) -> Vec<f64> {
        let d = self.run().record.scaling.variables.len();
        let typical =
            |Completed { x, rows }| rows.iter().flat_map(|row| &x[row.first * d..][..d]).copied().collect::<Vec<_>>();
        self.completed(x).map_or_else(|| x.to_vec(), |completed| completed.flat_map(typical).collect())
    }

    /// The predictive laws at some rows, of which there are no more than a block's.
    fn laws(&self, x: &[f64], given: &[f64]) -> Result<Vec<ResponseLaw<'_>>> {
        let record = &self.run().record;
        let model = &record.scaling.response_model;
        let mut laws = Vec::new();
        match self.completed(x) {
            None => laws = self.scaled_laws(x)?,
            Some(all) => {
                for Completed { x, rows } in all {
                    let blocks = x.chunks(self.block_rows() * record.scaling.variables.len());
                    let mut all =
                        blocks.map(|x| self.scaled_laws(x)).collect::<Result<Vec<_>>>()?.into_iter().flatten();
                    laws.extend(rows.iter().filter_map(|row| row.law(&mut all)));
                }
            }
        }
        let laws = laws.into_par_iter().enumerate().map(|(row, mut law)| {
            let given = given.get(row).copied();
            law.scale_noise(model.given_variance(given));
            ResponseLaw::new(record, law, model.offset(given))
        });
        Ok(laws.collect())
    }

    /// Those on the model's scale, at rows without gaps and before their weights.
    fn scaled_laws(&self, x: &[f64]) -> Result<Vec<Law<'_>>> {
        let scaling = &self.run().record.scaling;
        let points = scaling.points(x);
        let mut laws = match &self.local {
            Some(local) => local.laws(self, &points)?,
            None => self.deep_laws(&points)?,
        };
        let varying = scaling.response_model.varying.as_ref().map(|noise| (noise, scaling.held(&points)));
        laws.par_iter_mut().enumerate().for_each(|(row, law)| {
            let [mean, variance, _] = law.moments();
            law.shift(scaling.response_shift(mean, variance.sqrt()));
            law.scale_noise(varying.as_ref().map_or(1.0, |(noise, held)| noise.at(held, row)));
        });
        Ok(laws)
    }

    /// `x` is the row's inputs.
    fn describe(&self, x: &[f64], law: &ResponseLaw) -> Prediction {
        let scaling = &self.run().record.scaling;
        let [mean, sd, y_sd] = law.moments();
        let [lower, upper] = law.interval(self.level);
        let [y_lower, y_upper] = law.y_interval(self.level, self.all_draws);
        Prediction {
            mean,
            sd,
            lower,
            upper,
            y_sd,
            y_lower,
            y_upper,
            far_input: scaling.first_input(x, ColumnMap::is_far),
            between_input: scaling.first_input(x, ColumnMap::is_between),
        }
    }
}
