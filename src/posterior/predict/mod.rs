//! Predictions at new rows, from the mixture of a run's members.

mod added;
mod beyond;
mod classes;
mod crps;
mod deep;
mod draw;
pub mod effects;
mod explain;
mod gaps;
mod gaussian;
mod gpu;
mod herding;
mod hidden;
mod hot_deck;
mod hurdle;
mod joint;
mod law;
mod local;
mod member;
mod observations;
mod path;
mod predictive;
mod response;
mod score;
mod slopes;
mod thinning;

use std::fmt;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub use classes::ClassScore;
pub use explain::Explanation;
pub use gaussian::Gaussian;
pub use hidden::{Hidden, NodeValue};
pub use hurdle::Gates;
pub(super) use member::Wanted;
pub use observations::RowLaws;
pub(super) use path::with_first_residuals;
pub use score::Score;
pub use slopes::Slope;
pub use thinning::Thinning;

use crate::data::ColumnMap;
use crate::error::{Result, refuse};
use crate::store::{Hurdle, Run};
use beyond::Beyond;
use explain::Explainer;
use gpu::{OnCard, Undecided};
use hot_deck::{Filled, HotDeck};
use hurdle::HurdleLaw;
use member::MemberPredictor;
use predictive::{Predictive, RowLaw};
use response::ResponseLaw;

/// The numbers that the caches of prepared draws may hold.
const CACHED_NUMBERS: usize = 32 << 20;
/// Values of f held at once, over draws and rows.
const HELD: usize = 4 << 20;
/// Draws whose gradients, or whose residuals at the neighbours, are held at once.
const BATCH: usize = 32;
/// The evenly spaced draws for rows far from the data, of which the probes say little.
const FAR_DRAWS: usize = 400;
/// Each member of a rough predictor takes the draws that one of this weight usually does.
const ROUGH_WEIGHT: f64 = 0.3;

/// The posterior at one row, in the user's units. f stands for the expected response, such as a probability or a rate. It
/// includes the local component and the linear part, if the run has those.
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
    /// Each with its weight. The leading member is first.
    members: Vec<(f64, MemberPredictor)>,
    /// Their weights for later rows, and for far ones.
    beyond_weights: [Vec<f64>; 2],
    hot_deck: OnceLock<HotDeck>,
    hidden: OnceLock<Hidden>,
    explainer: OnceLock<Box<Explainer>>,
    undecided: Option<Undecided>,
    /// If the run has several outputs, one for each.
    outputs: Vec<Predictor<'a>>,
    /// If it has a hurdle, one for each stage.
    stages: Vec<Predictor<'a>>,
}

/// A predictor's laws at a block of rows, by member and row.
struct BlockLaws<'a> {
    predictor: &'a Predictor<'a>,
    beyond: Vec<Beyond>,
    turn: Option<f64>,
    laws: Vec<Vec<ResponseLaw<'a>>>,
}

impl BlockLaws<'_> {
    /// Those of a row, with weights that add up to `total`.
    fn parts(&self, row: usize, total: f64) -> impl Iterator<Item = (f64, &dyn RowLaw)> {
        let part = move |(place, weight): (usize, f64)| (total * weight, &self.laws[place][row] as &dyn RowLaw);
        self.predictor.weights_at(self.beyond[row], self.turn).map(part)
    }
}

/// How many of the run's draws a predictor takes.
#[derive(Clone, Copy, PartialEq)]
enum DrawCount {
    Rough,
    Usual,
    All,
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
        let draws: usize = self.members.iter().map(|(_, member)| member.draws.indices.len()).sum();
        formatter.debug_struct("Predictor").field("level", &self.level).field("draws", &draws).finish_non_exhaustive()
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
        Self::of(RunRef::Shared(run.into()), level, DrawCount::Usual)
    }

    /// A predictor from a few draws, for averages over many rows.
    pub(crate) fn rough(run: &Run) -> Result<Self> {
        Self::of(RunRef::Shared(Arc::new(run.clone())), 0.95, DrawCount::Rough)
    }
}

impl<'a> Predictor<'a> {
    /// A predictor whose intervals hold the probability `level`. It thins the draws to as many as keep its means within a
    /// few hundredths of `y_sd` of those from all of them.
    pub fn new(run: &'a Run, level: f64) -> Result<Self> {
        Self::of(RunRef::Borrowed(run), level, DrawCount::Usual)
    }

    /// The same predictor with all the run's draws, and with no first-order step unless the run has the local component.
    /// It is many times slower.
    pub fn with_all_draws(self) -> Result<Self> {
        let mut all = Self::of(self.run, self.level, DrawCount::All)?;
        all.members
            .iter_mut()
            .zip(self.members)
            .for_each(|((_, new), (_, old))| new.card = old.card.map(OnCard::emptied));
        let [outputs, stages] =
            [self.outputs, self.stages].map(|own| own.into_iter().map(Self::with_all_draws).collect::<Result<_>>());
        Ok(Self { undecided: self.undecided, outputs: outputs?, stages: stages?, ..all })
    }

    /// The same predictor, with all that it has kept, for intervals that hold another probability.
    pub fn with_level(mut self, level: f64) -> Result<Self> {
        if !(level > 0.0 && level < 1.0) {
            refuse!("--level must lie between 0 and 1, such as 0.95, not {level}");
        }
        self.each(&mut |own| {
            own.level = level;
            Ok(())
        })?;
        Ok(self)
    }

    /// Changes itself, and then each predictor within it.
    fn each(&mut self, change: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        change(self)?;
        self.outputs.iter_mut().chain(&mut self.stages).try_for_each(|own| own.each(change))
    }

    fn of(run: RunRef<'a>, level: f64, count: DrawCount) -> Result<Self> {
        let beyond_weights = run.get().beyond_weights();
        let members = run.get().members.par_iter().enumerate().map(|(place, (weight, member))| {
            let own = if count == DrawCount::Rough { ROUGH_WEIGHT } else { weight.max(beyond_weights[0][place]) };
            Ok((*weight, MemberPredictor::new(member.clone(), place, own, count == DrawCount::All)?))
        });
        let members = members.collect::<Result<_>>()?;
        let of = |own: &Arc<Run>| Self::of(RunRef::Shared(own.clone()), level, count);
        let outputs = run.get().several().iter().flat_map(|joint| &joint.outputs).map(of).collect::<Result<_>>()?;
        let stages = run.get().hurdle().and(run.get().joint.as_ref()).into_iter().flat_map(|joint| &joint.outputs[1..]);
        let stages = stages.map(of).collect::<Result<_>>()?;
        Self {
            members,
            outputs,
            stages,
            beyond_weights,
            level,
            run,
            hot_deck: OnceLock::new(),
            hidden: OnceLock::new(),
            explainer: OnceLock::new(),
            undecided: None,
        }
        .with_level(level)
    }

    /// The run that it predicts from.
    pub fn run(&self) -> &Run {
        self.run.get()
    }

    /// Those of the run's [outputs](Run::outputs). If it has any, all but [`probabilities`](Self::probabilities) and
    /// [`score_classes`](Self::score_classes) is asked of them.
    pub fn outputs(&self) -> &[Self] {
        &self.outputs
    }

    pub(crate) fn level(&self) -> f64 {
        self.level
    }

    fn leader(&self) -> &MemberPredictor {
        &self.members[0].1
    }

    /// The number of rows that one call handles most efficiently.
    pub fn block_rows(&self) -> usize {
        let own = self.members.iter().map(|(_, member)| member.block_rows());
        own.chain(self.outputs.iter().chain(&self.stages).map(Self::block_rows)).min().unwrap_or(1)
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
        Ok(self.predict_with(x, given, &[], &[])?.into_iter().map(|(row, _)| row).collect())
    }

    /// The same, each with more figures of a new observation: its `quantiles`, and then its probability of being `above` some values.
    ///
    /// ```
    /// # let run = dhgp::Run::open("tests/fixtures/format-1/run")?;
    /// # let x = vec![0.0; run.inputs().len()];
    /// let predictor = dhgp::Predictor::new(&run, 0.95)?;
    /// let upper = predictor.predict_with(&x, &[], &[0.9], &[])?[0].1[0];
    /// assert!((predictor.predict_with(&x, &[], &[], &[upper])?[0].1[0] - 0.1).abs() < 1e-3);
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn predict_with(
        &self,
        x: &[f64],
        given: &[f64],
        quantiles: &[f64],
        above: &[f64],
    ) -> Result<Vec<(Prediction, Vec<f64>)>> {
        if let Some(bad) = quantiles.iter().find(|&&own| !(own > 0.0 && own < 1.0)) {
            refuse!("--quantiles must lie between 0 and 1, such as 0.1,0.9, not {bad}");
        }
        if let Some(bad) = above.iter().find(|own| !own.is_finite()) {
            refuse!("--above must be a finite number, not {bad}");
        }
        let d = self.run().scaling().variables.len();
        self.map_laws(x, given, Wanted::All, |row, law| {
            let chances = above.iter().map(|&y| (1.0 - law.cdf(y)).max(0.0));
            (
                self.describe(&x[row * d..][..d], law),
                quantiles.iter().map(|&at| law.quantile(at)).chain(chances).collect(),
            )
        })
    }

    /// The [`mean`](Prediction::mean) of each of those predictions, without the work that the rest takes.
    ///
    /// ```
    /// # let run = dhgp::Run::open("tests/fixtures/format-1/run")?;
    /// # let x = vec![0.0; run.inputs().len()];
    /// let predictor = dhgp::Predictor::new(&run, 0.95)?;
    /// assert!((predictor.means(&x, &[])?[0] - predictor.predict(&x)?[0].mean).abs() < 1e-12);
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn means(&self, x: &[f64], given: &[f64]) -> Result<Vec<f64>> {
        self.map_laws(x, given, Wanted::Means(None), |_, law| law.moments[0])
    }

    /// One row's [`far_input`](Prediction::far_input) and [`between_input`](Prediction::between_input).
    pub fn unusual_inputs(&self, row: &[f64]) -> [Option<usize>; 2] {
        [ColumnMap::is_far, ColumnMap::is_between].map(|unusual| self.run().scaling().first_input(row, unusual))
    }

    /// Some figures of each row, from its index and its predictive law.
    pub(super) fn map_laws<T: Send>(
        &self,
        x: &[f64],
        given: &[f64],
        wanted: Wanted,
        of: impl Fn(usize, &Predictive) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (mut all, hurdle) = (Vec::new(), self.run().hurdle());
        let share = hurdle.map_or(0.0, Hurdle::weight);
        for (block, given) in self.blocks(x)?.zip(self.given_blocks(x, given)?) {
            let own = (share < 1.0).then(|| self.block_laws(block, given, wanted)).transpose()?;
            let stages = self.stages.iter().map(|stage| stage.block_laws(block, &[], wanted));
            let (stages, first) = (stages.collect::<Result<Vec<_>>>()?, all.len());
            all.par_extend((0..block.len() / self.run().scaling().variables.len()).into_par_iter().map(|row| {
                let stages = stages.iter().map(|stage| Predictive::new(stage.parts(row, 1.0).collect()));
                let gated = hurdle.map(|hurdle| HurdleLaw::new(&hurdle.ends, stages.collect()));
                let gated = gated.iter().map(|law| (share, law as &dyn RowLaw));
                let own = own.iter().flat_map(|own| own.parts(row, 1.0 - share));
                of(first + row, &Predictive::new(gated.chain(own).collect()))
            }));
        }
        Ok(all)
    }

    fn block_laws(&self, block: &[f64], given: &[f64], wanted: Wanted) -> Result<BlockLaws<'_>> {
        let filled = Filled::new(self.run(), &self.hot_deck, block);
        let (beyond, mut is_needed) = (self.beyond(&filled.typical), vec![false; self.members.len()]);
        beyond
            .iter()
            .flat_map(|&own| self.weights_at(own, wanted.turn()))
            .for_each(|(place, _)| is_needed[place] = true);
        let laws = self.members.iter().zip(is_needed).map(|((_, member), is_needed)| match is_needed {
            true => member.laws(&filled, given, wanted),
            false => Ok(Vec::new()),
        });
        Ok(BlockLaws { predictor: self, beyond, turn: wanted.turn(), laws: laws.collect::<Result<_>>()? })
    }

    /// The rows, checked and in blocks.
    pub(crate) fn blocks<'x>(&self, x: &'x [f64]) -> Result<std::slice::Chunks<'x, f64>> {
        self.run().check_one_output()?;
        let variables = &self.run().scaling().variables;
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
        let scaling = &self.run().scaling();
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

    /// The rows with typical values where the model needs any.
    pub(crate) fn typical(&self, x: &[f64]) -> Vec<f64> {
        Filled::new(self.run(), &self.hot_deck, x).typical.into_owned()
    }

    /// `x` is the row's inputs.
    fn describe(&self, x: &[f64], law: &Predictive) -> Prediction {
        let [far_input, between_input] = self.unusual_inputs(x);
        let [mean, sd, y_sd] = law.moments;
        let [lower, upper] = law.interval(self.level);
        let [y_lower, y_upper] = law.y_interval(self.level, self.leader().all_draws);
        Prediction { mean, sd, lower, upper, y_sd, y_lower, y_upper, far_input, between_input }
    }
}
