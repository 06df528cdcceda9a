//! Each input's share of a prediction: interventional Shapley values of the mean (Lundberg and Lee, 2017) against the training rows.
//!
//! A walk changes a background row into the explained row one input at a time, in a random order and in its reverse (Mitchell and
//! others, 2022). That is exact for interactions of two inputs. The training rows' own shares average to 0, and serve as a control
//! variate, which makes the result exact for an additive mean however few the background rows are. Each background row takes a few draws
//! of one member, and the rows, their orders and their partners are herded.

use faer::Mat;
use rand::seq::SliceRandom;

use super::herding::{herded, paired};
use super::{Predictor, Wanted};
use crate::data::sources;
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::random::{Purpose, Stream, stream};
use crate::stats::{mean, rms, saturated, sd};
use crate::store::Run;

/// The means that one explained row may take, and the bounds on its background rows.
const ROW_EVALUATIONS: usize = 2560;
const BACKGROUND_ROWS: [usize; 2] = [TURNS, 256];
/// The means that the control variate may take, and the bounds on its walks.
const CONTROL_EVALUATIONS: usize = 1 << 17;
const CONTROL_WALKS: [usize; 2] = [128, 4096];
/// The training rows that show what each background row adds to a walk, whichever row is explained.
const PARTNERS: usize = 4;
/// The least important inputs move together, as long as their importance adds up to no more than this.
const NEGLIGIBLE: f64 = 1e-4;
/// The background matches the training rows' means and covariances in this many of the model's inputs.
const MATCHED_INPUTS: usize = 12;
/// The orders are picked from this many, so that each of three important players is equally often between the other two.
const CANDIDATE_ORDERS: usize = 1024;
/// The members take this many turns, by their weights.
const TURNS: usize = 16;
/// The largest mean, in units of the training rows' means. It leaves room for sums.
const MAX_MEAN: f64 = 1e300;
/// The most rows that are explained at once, and the most cells that are predicted at once.
const BLOCK_ROWS: usize = 32;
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
    /// The unit of `controls` and `base`, in which no sum overflows.
    unit: f64,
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
        let means = self.expected(x, None)?;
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
        let (d, classes, starts) = (explainer.parts.len(), explainer.base.len(), explainer.background.len());
        let mut all = Vec::new();
        for block in x.chunks(BLOCK_ROWS * d) {
            let pairs = block.chunks(d).flat_map(|row| (0..starts).map(move |start| (start, row)));
            for walks in explainer.controlled(&Vec::from_iter(pairs))?.chunks(starts) {
                let means = &means[all.len() * classes..][..classes];
                let scale = at_given.as_ref().map(|own| own[all.len()] / means[0]).filter(|own| own.is_finite());
                all.push(explainer.explain(walks, means, scale.unwrap_or(1.0)));
            }
        }
        Ok(all)
    }

    /// Each row's mean, by the member whose `turn` it is or by all. Classes' probabilities are no mean over members, and take all.
    fn expected(&self, x: &[f64], turn: Option<f64>) -> Result<Vec<f64>> {
        match self.run().classes() {
            Some(_) => Ok(self.probabilities(x)?.concat()),
            None => self.map_laws(x, &[], Wanted::Means(turn), |_, law| law.moments[0]),
        }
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

/// The training rows' values of the most important inputs, centred, and each with the variance of its importance.
fn matched_inputs(run: &Run, importances: &[f64]) -> Vec<Vec<f64>> {
    let (points, sources) = (run.leader().some_rows(), sources(&run.scaling().variables));
    let importance = |j: usize| importances[sources[j].0];
    let mut inputs = Vec::from_iter(0..points.dim());
    inputs.sort_by(|&a, &b| importance(b).total_cmp(&importance(a)));
    inputs.into_iter().take(MATCHED_INPUTS).map(|j| scaled(&points.column(j), importance(j).sqrt())).collect()
}

fn scaled(values: &[f64], size: f64) -> Vec<f64> {
    let (centre, unit) = (mean(values), sd(values).max(1e-12));
    values.iter().map(|value| size * (value - centre) / unit).collect()
}

/// The indices of `count` rows of the matched `inputs`, herded to have the moments of all.
fn representative(inputs: &[Vec<f64>], count: usize) -> Vec<usize> {
    let pairs = inputs.iter().enumerate().flat_map(|(place, a)| inputs[place..].iter().map(move |b| (a, b)));
    let products = pairs.map(|(a, b)| scaled(&Vec::from_iter(a.iter().zip(b).map(|(a, b)| a * b)), sd(a) * sd(b)));
    let (features, rows) = (Vec::from_iter(products.chain(inputs.iter().cloned())), inputs[0].len());
    herded(&Mat::from_fn(rows, features.len(), |i, j| features[j][i]), count.min(rows))
}

/// For each background row, an order of players that have these falling `importances`.
fn orders(importances: &[f64], features: &Mat<f64>, rng: &mut Stream) -> Vec<Vec<usize>> {
    let shuffled = |_| {
        let mut places = Vec::from_iter(0..importances.len());
        places.shuffle(rng);
        places
    };
    let places = Vec::from_iter((0..CANDIDATE_ORDERS).map(shuffled));
    let top = importances.len().min(MATCHED_INPUTS);
    let triples = (0..top).flat_map(|b| (0..top).flat_map(move |a| (0..a).map(move |c| [a, b, c])));
    let triples = Vec::from_iter(triples.filter(|[a, b, c]| a != b && b != c));
    let between = Mat::from_fn(places.len(), triples.len(), |order, triple| {
        let [a, b, c] = triples[triple].map(|player| places[order][player]);
        let least = triples[triple].iter().map(|&player| importances[player]).fold(f64::MAX, f64::min);
        least.sqrt() * (f64::from((a < b) == (b < c)) - 1.0 / 3.0)
    });
    let order = |index: usize| {
        let mut own = Vec::from_iter(0..importances.len());
        own.sort_by_key(|&player| places[index][player]);
        own
    };
    paired(features, &between).into_iter().map(order).collect()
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
        let count = (ROW_EVALUATIONS / steps).clamp(BACKGROUND_ROWS[0], BACKGROUND_ROWS[1]).next_multiple_of(TURNS);
        let matched = matched_inputs(run, &importances);
        // The rows of a small table each take several orders.
        let chosen = representative(&matched, count);
        let mut starts = chosen.repeat(count / chosen.len());
        starts.extend(representative(&matched, count - starts.len()));
        let features_of = |rows: &[usize]| Mat::from_fn(rows.len(), matched.len(), |i, j| matched[j][rows[i]]);
        let features = features_of(&starts);
        let orders = orders(&Vec::from_iter(players.iter().map(|own| importances[own[0]])), &features, rng);
        let background = Vec::from_iter(starts.into_iter().map(|row| rows[row].clone()).zip(orders));
        let walks = (CONTROL_EVALUATIONS / steps).clamp(CONTROL_WALKS[0], CONTROL_WALKS[1]);
        let rows = &rows[..rows.len().min(walks)];
        let means = predictor.expected(&rows.concat(), None)?;
        let (unit, classes) = (rms(&means).max(1.0), means.len() / rows.len());
        let (rough, base) = (Predictor::rough(run)?, averaged(in_units(&means, unit).chunks(classes)));
        let mut own = Self { rough, players, parts, background, controls: Vec::new(), base, unit };

        let partners =
            (0..count).flat_map(|start| rows.iter().cycle().take(PARTNERS).map(move |row| (start, &row[..])));
        let changes = own.walk(&Vec::from_iter(partners))?;
        own.controls = changes.chunks(PARTNERS).map(|some| averaged(some.iter().map(Vec::as_slice))).collect();
        let ends = Vec::from_iter(0..rows.len()).repeat(walks / rows.len());
        let starts = paired(&features_of(&ends), &features);
        let left = own.controlled(&Vec::from_iter(starts.into_iter().zip(ends.iter().map(|&end| &rows[end][..]))))?;
        let offsets = averaged(left.iter().map(Vec::as_slice));
        own.controls.iter_mut().for_each(|control| add_scaled(control, 1.0, &offsets));
        Ok(own)
    }

    /// The changes of the mean on the way from each background row to its row, averaged over its order and the reverse.
    fn walk(&self, pairs: &[(usize, &[f64])]) -> Result<Vec<Vec<f64>>> {
        let (count, classes) = (self.players.len(), self.base.len());
        let mut all = vec![vec![0.0; count * classes]; pairs.len()];
        for turn in 0..TURNS {
            let own = Vec::from_iter((0..pairs.len()).filter(|&pair| pairs[pair].0 % TURNS == turn));
            for batch in own.chunks((BATCH_CELLS / (2 * count * self.parts.len())).max(1)) {
                let x = Vec::from_iter(batch.iter().flat_map(|&pair| self.round_trip(pairs[pair])));
                let means = self.rough.expected(&x, Some((turn as f64 + 0.5) / TURNS as f64))?;
                for (&pair, means) in batch.iter().zip(in_units(&means, self.unit).chunks(2 * count * classes)) {
                    let at = |step: usize| &means[step % (2 * count) * classes..][..classes];
                    for (step, &player) in self.background[pairs[pair].0].1.iter().cycle().take(2 * count).enumerate() {
                        let (own, half) =
                            (&mut all[pair][player * classes..][..classes], if step < count { 0.5 } else { -0.5 });
                        add_scaled(own, half, at(step + 1));
                        add_scaled(own, -half, at(step));
                    }
                }
            }
        }
        Ok(all)
    }

    /// The rows on the way from a background row to the `end` and back. Going back in the same order retraces the reverse order's walk.
    fn round_trip(&self, (start, end): (usize, &[f64])) -> Vec<f64> {
        let (start, order) = &self.background[start];
        let (mut row, mut x) = (start.clone(), Vec::new());
        for (source, &player) in [end, start].into_iter().flat_map(|own| order.iter().map(move |at| (own, at))) {
            x.extend(&row);
            self.players[player].iter().for_each(|&j| row[j] = source[j]);
        }
        x
    }

    /// Those changes less their background rows' controls.
    fn controlled(&self, pairs: &[(usize, &[f64])]) -> Result<Vec<Vec<f64>>> {
        let mut all = self.walk(pairs)?;
        all.iter_mut().zip(pairs).for_each(|(own, &(start, _))| add_scaled(own, -1.0, &self.controls[start]));
        Ok(all)
    }

    /// From a row's controlled `walks`. `means` are the row's from all the predictor's draws. What the walks' few draws miss of them is shared out by size.
    fn explain(&self, walks: &[Vec<f64>], means: &[f64], scale: f64) -> Vec<Explanation> {
        let shown = |value: f64| saturated(scale * value * self.unit);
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
                (*share, *error) = (shown(*share + more), shown(error.hypot(more)));
            }
            Explanation { base: shown(base), shares, errors }
        };
        self.base.iter().zip(&in_units(means, self.unit)).enumerate().map(of_class).collect()
    }
}

fn in_units(means: &[f64], unit: f64) -> Vec<f64> {
    means.iter().map(|mean| (mean / unit).clamp(-MAX_MEAN, MAX_MEAN)).collect()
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
