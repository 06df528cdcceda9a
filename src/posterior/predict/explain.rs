//! Each input's share of a prediction: interventional Shapley values of the mean (Lundberg and Lee, 2017) against the training rows.
//!
//! A walk changes a background row into the explained row one input at a time, in a random order and in its reverse (Mitchell and
//! others, 2022). That is exact for interactions of two inputs. The training rows' own shares average to 0, and serve as a control
//! variate, which makes the result exact for an additive mean however few the background rows are.

use faer::Mat;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::Predictor;
use super::thinning::herded;
use crate::data::sources;
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::random::{Purpose, stream};
use crate::stats::{mean, sd};
use crate::store::Run;

/// The means that one explained row may take, and the bounds on its background rows.
const ROW_EVALUATIONS: usize = 2560;
const BACKGROUND_ROWS: [usize; 2] = [8, 256];
/// The means that the control variate may take, and the bounds on its walks.
const CONTROL_EVALUATIONS: usize = 1 << 17;
const CONTROL_WALKS: [usize; 2] = [128, 2048];
/// The training rows that show what each background row adds to a walk, whichever row is explained.
const PARTNERS: usize = 4;
/// The least important inputs move together, as long as their importance adds up to no more than this.
const NEGLIGIBLE: f64 = 1e-4;
/// The background matches the training rows' means and covariances in this many of the model's inputs.
const MATCHED_INPUTS: usize = 12;
/// The most cells that are predicted at once.
const BATCH_CELLS: usize = 1 << 20;

/// Why one row got its prediction, in the response's units or as a class's probability.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Explanation {
    /// The mean prediction over the training rows, or over up to 2,000 random ones.
    pub base: f64,
    /// Each input's Shapley value. With `base` they add up to the row's [`mean`](crate::Prediction::mean).
    pub shares: Vec<f64>,
    /// Each share's sampling error, as a standard error. It leaves out the posterior's own doubt.
    pub errors: Vec<f64>,
}

/// A walk's changes of the mean are listed by player, and within a player by class.
pub(super) struct Explainer {
    rough: Predictor<'static>,
    /// The inputs that move together. Only the last player may have more than one.
    players: Vec<Vec<usize>>,
    /// By input: its player, and its part of that player's share.
    parts: Vec<(usize, f64)>,
    /// Each background row, with its order of the players.
    background: Vec<(Vec<f64>, Vec<usize>)>,
    /// By background row: the mean changes on its walks to the training rows.
    controls: Vec<Vec<f64>>,
    /// By class.
    base: Vec<f64>,
}

impl Predictor<'_> {
    /// Explains the prediction of each row. A row has one explanation, or one for each of three or more [classes](Run::classes).
    /// `x` and `given` are as in [`predict_given`](Self::predict_given). An exposure scales a row's `base` along with its shares.
    ///
    /// ```
    /// # let run = dhgp::Run::open("tests/fixtures/format-1/run")?;
    /// # let x = vec![0.5; run.inputs().len()];
    /// let predictor = dhgp::Predictor::new(&run, 0.95)?;
    /// let why = &predictor.explain(&x, &[])?[0][0];
    /// assert!((why.base + why.shares.iter().sum::<f64>() - predictor.predict(&x)?[0].mean).abs() < 1e-9);
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn explain(&self, x: &[f64], given: &[f64]) -> Result<Vec<Vec<Explanation>>> {
        let means = self.expected(x)?;
        let at_given = (!given.is_empty()).then(|| self.means(x, given)).transpose()?;
        if x.is_empty() {
            return Ok(Vec::new());
        }
        let explainer = match self.explainer.get() {
            Some(known) => known,
            None => {
                let new = Box::new(Explainer::new(self)?);
                self.explainer.get_or_init(|| new)
            }
        };
        let rows = x.chunks(explainer.parts.len()).zip(means.chunks(explainer.base.len()));
        let explained = |(index, (row, means)): (usize, (&[f64], &[f64]))| {
            let scale = at_given.as_ref().map(|all| all[index] / means[0]).filter(|own| own.is_finite());
            explainer.explain(row, means, scale.unwrap_or(1.0))
        };
        rows.enumerate().map(explained).collect()
    }

    /// Each row's mean, or its classes' probabilities.
    fn expected(&self, x: &[f64]) -> Result<Vec<f64>> {
        if self.run().classes().is_some() { Ok(self.probabilities(x)?.concat()) } else { self.means(x, &[]) }
    }
}

/// Each input's largest importance in any output.
fn importances(run: &Run) -> Vec<f64> {
    let mut all = vec![0.0; run.inputs().len()];
    for leaf in run.leaves() {
        let mut own = vec![0.0; all.len()];
        leaf.members.iter().for_each(|(weight, member)| add_scaled(&mut own, *weight, &member.mean_importance()));
        all.iter_mut().zip(own).for_each(|(most, own)| *most = own.max(*most));
    }
    all
}

/// The indices of `count` of the run's training rows, herded to have the moments of all.
fn representative(run: &Run, importances: &[f64], count: usize) -> Vec<usize> {
    let (points, sources) = (run.leader().some_rows(), sources(&run.scaling().variables));
    let mut inputs = Vec::from_iter(0..points.dim());
    inputs.sort_by(|&a, &b| importances[sources[b].0].total_cmp(&importances[sources[a].0]));
    let scaled = |values: Vec<f64>, size: f64| {
        let (centre, unit) = (mean(&values), sd(&values).max(1e-12));
        Vec::from_iter(values.iter().map(|value| size * (value - centre) / unit))
    };
    let size = |j: usize| importances[sources[j].0].sqrt();
    let inputs =
        Vec::from_iter(inputs.into_iter().take(MATCHED_INPUTS).map(|j| (j, scaled(points.column(j), size(j)))));
    let pairs = inputs.iter().enumerate().flat_map(|(place, a)| inputs[place..].iter().map(move |b| (a, b)));
    let products =
        pairs.map(|(a, b)| scaled(a.1.iter().zip(&b.1).map(|(a, b)| a * b).collect(), size(a.0) * size(b.0)));
    let features = Vec::from_iter(products.chain(inputs.iter().map(|own| own.1.clone())));
    herded(&Mat::from_fn(points.count(), features.len(), |i, j| features[j][i]), count.min(points.count()))
}

impl Explainer {
    fn new(predictor: &Predictor) -> Result<Self> {
        let (run, rng) = (predictor.run(), &mut stream(0, Purpose::Explanations, 0));
        let importances = importances(run);
        let mut inputs = Vec::from_iter(0..importances.len());
        inputs.sort_by(|&a, &b| importances[b].total_cmp(&importances[a]));
        let tail = |first: usize| inputs[first..].iter().map(|&j| importances[j]).sum::<f64>();
        let (alone, rest) = inputs.split_at((0..inputs.len()).take_while(|&first| tail(first) > NEGLIGIBLE).count());
        let players = alone.chunks(1).chain([rest]).filter(|own| !own.is_empty());
        let players: Vec<Vec<usize>> = players.map(Vec::from).collect();
        let claim = |j: usize| if run.scaling().variables[j].identifier { 0.0 } else { importances[j] + 1e-12 };
        let mut parts = vec![(0, 0.0); inputs.len()];
        for (player, own) in players.iter().enumerate() {
            let total = own.iter().map(|&j| claim(j)).sum::<f64>().max(f64::MIN_POSITIVE);
            own.iter().for_each(|&j| parts[j] = (player, claim(j) / total));
        }

        let (rows, steps) = (run.leader().user_rows(), 2 * players.len());
        let count = (ROW_EVALUATIONS / steps).clamp(BACKGROUND_ROWS[0], BACKGROUND_ROWS[1]);
        let with_order = |row: usize| {
            let mut order = Vec::from_iter(0..players.len());
            order.shuffle(rng);
            (rows[row].clone(), order)
        };
        let chosen = representative(run, &importances, count);
        // The rows of a small table each take several orders.
        let background = Vec::from_iter(chosen.repeat(count / chosen.len()).into_iter().map(with_order));
        let walks = (CONTROL_EVALUATIONS / steps).clamp(CONTROL_WALKS[0], CONTROL_WALKS[1]);
        let rows = &rows[..rows.len().min(walks)];
        let means = predictor.expected(&rows.concat())?;
        let base = averaged(means.chunks(means.len() / rows.len()));
        let mut own = Self { rough: Predictor::rough(run)?, players, parts, background, controls: Vec::new(), base };

        let starts = 0..own.background.len();
        let partners =
            starts.clone().flat_map(|start| rows.iter().cycle().take(PARTNERS).map(move |row| (start, &row[..])));
        let changes = own.walk(&Vec::from_iter(partners))?;
        own.controls = changes.chunks(PARTNERS).map(|some| averaged(some.iter().map(Vec::as_slice))).collect();
        let all = rows.iter().cycle().take(walks / rows.len() * rows.len());
        let left = own.controlled(&Vec::from_iter(all.map(|row| (rng.random_range(starts.clone()), &row[..]))))?;
        let offsets = averaged(left.iter().map(Vec::as_slice));
        own.controls.iter_mut().for_each(|control| add_scaled(control, 1.0, &offsets));
        Ok(own)
    }

    /// The changes of the mean on the way from each background row to its row, averaged over its order and the reverse.
    fn walk(&self, pairs: &[(usize, &[f64])]) -> Result<Vec<Vec<f64>>> {
        let (count, classes) = (self.players.len(), self.base.len());
        // A round trip. The way back restores the players in the same order, which is the reverse walk taken backwards.
        let mut all = Vec::new();
        for batch in pairs.chunks((BATCH_CELLS / (2 * count * self.parts.len())).max(1)) {
            let mut x = Vec::new();
            for &(start, end) in batch {
                let (start, order) = &self.background[start];
                let mut row = start.clone();
                for (source, &player) in [end, start].into_iter().flat_map(|own| order.iter().map(move |at| (own, at)))
                {
                    x.extend(&row);
                    self.players[player].iter().for_each(|&j| row[j] = source[j]);
                }
            }
            for (&(start, _), means) in batch.iter().zip(self.rough.expected(&x)?.chunks(2 * count * classes)) {
                let mut changes = vec![0.0; count * classes];
                for (step, &player) in self.background[start].1.iter().cycle().take(2 * count).enumerate() {
                    let at = |step: usize| &means[step % (2 * count) * classes..][..classes];
                    let (own, half) =
                        (&mut changes[player * classes..][..classes], if step < count { 0.5 } else { -0.5 });
                    add_scaled(own, half, at(step + 1));
                    add_scaled(own, -half, at(step));
                }
                all.push(changes);
            }
        }
        Ok(all)
    }

    /// Those changes less their background rows' controls.
    fn controlled(&self, pairs: &[(usize, &[f64])]) -> Result<Vec<Vec<f64>>> {
        let mut all = self.walk(pairs)?;
        all.iter_mut().zip(pairs).for_each(|(own, &(start, _))| add_scaled(own, -1.0, &self.controls[start]));
        Ok(all)
    }

    /// `means` are the row's from all the predictor's draws. What the walks' few draws miss of them is shared out by size.
    fn explain(&self, row: &[f64], means: &[f64], scale: f64) -> Result<Vec<Explanation>> {
        let walks = self.controlled(&Vec::from_iter((0..self.background.len()).map(|start| (start, row))))?;
        let of_class = |(class, (&base, whole)): (usize, (&f64, &f64))| {
            let of_input = |&(player, part): &(usize, f64)| {
                let changes = Vec::from_iter(walks.iter().map(|own| own[player * means.len() + class]));
                (part * mean(&changes), part * sd(&changes) / (changes.len() as f64).sqrt())
            };
            let (mut shares, mut errors): (Vec<f64>, Vec<f64>) = self.parts.iter().map(of_input).unzip();
            let missed = whole - base - shares.iter().sum::<f64>();
            let sizes = Vec::from_iter(shares.iter().zip(&self.parts).map(|(own, part)| own.abs() + 1e-300 * part.1));
            let total = sizes.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            for ((share, error), size) in shares.iter_mut().zip(&mut errors).zip(sizes) {
                let more = missed * (size / total);
                (*share, *error) = (scale * (*share + more), scale * error.hypot(more));
            }
            Explanation { base: scale * base, shares, errors }
        };
        Ok(self.base.iter().zip(means).enumerate().map(of_class).collect())
    }
}

/// The mean of some vectors of one length.
fn averaged<'a>(all: impl ExactSizeIterator<Item = &'a [f64]>) -> Vec<f64> {
    let (weight, mut sum) = (1.0 / all.len() as f64, Vec::new());
    for own in all {
        sum.resize(own.len(), 0.0);
        add_scaled(&mut sum, weight, own);
    }
    sum
}
