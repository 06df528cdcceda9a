//! Functions and data sets drawn from the prior.

use std::path::Path;

use rand::RngExt;
use rand::seq::SliceRandom;
use serde::Serialize;

use crate::data::{Format, Points, RowReader};
use crate::density::Factored;
use crate::error::{Error, Result, refuse};
use crate::knots;
use crate::linalg::add_scaled;
use crate::memory;
use crate::model::{Model, NOISE, Prior, Shape, Span, normal};
use crate::options::{Changes, Knots, Noise, Options, Size, Spec};
use crate::posterior::{Predictor, RowLaws};
use crate::random::{Purpose, stream};
use crate::setting::{Setting, usual_width};
use crate::store::{Record, Run};

/// `Knots::Auto` makes every row a knot, up to this many.
const AUTO_KNOTS: usize = 2000;

/// Draws from the prior at fixed rows, on the model's scale.
///
/// With `Knots::All` it is the very prior that [`fit`](crate::fit) has under the same options and `Scale::None`.
/// `Knots::Auto` means the same up to 2,000 distinct rows. Fewer knots than that are not those that a fit would pick.
///
/// ```
/// use dhgp::{Noise, Options, Simulator, Size, Tau};
///
/// let mut options = Options::default();
/// (options.depth, options.tau, options.noise) = (Size::Range(0, 2), Tau::Fixed(1.0, 1.0), Noise::Known(0.1));
/// let draw = Simulator::uniform(50, 3, &options)?.draws(1)?.remove(0);
/// assert!(draw.widths.len() <= 2 && draw.f.iter().all(|f| f.abs() <= 1.0));
/// # Ok::<(), dhgp::Error>(())
/// ```
#[derive(Debug)]
pub struct Simulator {
    inputs: Vec<String>,
    x: Points,
    setting: Setting,
    /// The widest shape of each depth.
    shapes: Vec<Shape>,
    seed: u64,
    /// For the prior of a run: the rows in the user's units, and their responses' laws.
    like: Option<(Vec<f64>, RowLaws)>,
}

/// One draw from the prior. It serialises to an entry of the file that `dhgp simulate --truth` writes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Simulated {
    /// The number of nodes in each hidden layer; as many as the depth.
    pub widths: Vec<usize>,
    /// σ on the model's scale, or the parameter that a run's likelihood has in its place.
    pub noise_sd: f64,
    /// By layer, node and input.
    pub bandwidths: Vec<Vec<Vec<f64>>>,
    /// The function at each row. For the prior of a run it is the expected response.
    pub f: Vec<f64>,
    /// The function plus noise of standard deviation σ, whatever α is.
    #[serde(skip)]
    pub y: Vec<f64>,
}

impl Simulator {
    /// At `rows` points that are uniform on [-1, 1] in each of the inputs x1, x2, …, sorted by x1.
    pub fn uniform(rows: usize, inputs: usize, options: &Options) -> Result<Self> {
        if rows == 0 || inputs == 0 {
            refuse!("--rows and --inputs must be at least 1");
        }
        memory::check(
            "this simulation",
            4.0 * (rows as f64 + 64.0) * (inputs as f64 + 2.0),
            "lower --rows or --inputs",
        )?;
        let mut rng = stream(options.seed, Purpose::SimulatedRows, 0);
        let mut x = Points::from_fn(rows, inputs, |_, _| rng.random_range(-1.0..1.0));
        let mut first = x.column(0);
        first.sort_unstable_by(f64::total_cmp);
        x.set_column(0, first);
        Self::at((1..=inputs).map(|j| format!("x{j}")).collect(), x, options)
    }

    /// At the rows of a CSV file, all of whose columns are inputs. The numbers are taken as they are.
    pub fn read(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let (inputs, values) = RowReader::every_column(path.as_ref())?;
        let x = Points::from_rows(&values, inputs.len());
        if x.count() == 0 {
            refuse!("{} has no rows", path.as_ref().display());
        }
        if let Some(j) = (0..x.dim()).find(|&j| x.column(j).iter().any(|value| value.abs() > 1e6)) {
            refuse!(
                "{}: column {:?} goes beyond ±1e6, but the prior is for inputs near [-1, 1]",
                path.as_ref().display(),
                inputs[j]
            );
        }
        Self::at(inputs, x, options)
    }

    fn at(inputs: Vec<String>, x: Points, options: &Options) -> Result<Self> {
        options.validate()?;
        if options.likelihood.family().is_some() || options.noise == Noise::Varying || options.transform.rescales() {
            refuse!(
                "a simulation draws from the paper's model, whose noise is Gaussian and of one size; --noise takes auto or a number"
            );
        }
        if options.is_noise_free() {
            refuse!("--noise must be above 0 in a simulation; --paths draws functions without noise");
        }
        let setting = Setting::new(&Spec::new(options.clone(), None), &inputs, x.count(), 1.0)?;
        Self::of(inputs, x, setting, options)
    }

    /// The prior of a run's leading member, without any local component and around the mean of any linear part, in the user's units. It is at the rows of a file, or else at
    /// the training rows that the run keeps. Of the `options` only the seed, the knots and the [changes](Options::changes) count.
    pub fn like(run: &Run, at: Option<&Path>, options: &Options) -> Result<Self> {
        options.validate()?;
        run.check_one_output()?;
        let leader = run.leader();
        let Record { scaling, model, rows, .. } = &leader.record;
        let (values, given) = match at {
            None => (leader.user_rows().concat(), Vec::new()),
            Some(path) => {
                let mut reader = run.reader(path, &Format::default())?;
                let values = reader.read(usize::MAX)?;
                if values.is_empty() || reader.given().iter().any(|value| value.is_nan()) {
                    refuse!("{} has no rows, or lacks a weight, a noise or an exposure", path.display());
                }
                (values, reader.given().to_vec())
            }
        };
        let x = scaling.points(&Predictor::new(run, 0.95)?.typical(&values));
        let Changes { tau, prior, .. } = options.changes;
        if prior.is_some_and(|new| new != model.prior && [new, model.prior].contains(&Prior::Oracle)) {
            refuse!("--like cannot go over to the oracle prior or from it");
        }
        let own = Model {
            prior: prior.unwrap_or(model.prior),
            tau: tau.map_or(model.tau, |tau| tau.values(x.dim(), *rows)),
            ..model.clone()
        };
        // A depth of little posterior probability may have no draw.
        let depths = || leader.record.depths.iter().map(|own| own.depth).chain([leader.states[0].shape.depth()]);
        let depth = Span { low: depths().min().unwrap_or(0), high: depths().max().unwrap_or(0) };
        let widest = leader.states.iter().flat_map(|state| state.shape.widths.iter().copied()).max();
        let width = model.width.unwrap_or(Size::Auto.or(widest.unwrap_or(usual_width(x.dim()))));
        let like = Some((values, RowLaws::new(&leader.record, x.clone(), given)));
        let setting = Setting { model: own, inputs: x.dim(), depth, width };
        Ok(Self { like, ..Self::of(run.inputs(), x, setting, options)? })
    }

    fn of(inputs: Vec<String>, x: Points, mut setting: Setting, options: &Options) -> Result<Self> {
        let (hidden, last) = match options.knots {
            Knots::Auto => (AUTO_KNOTS, AUTO_KNOTS),
            Knots::All => (x.count(), x.count()),
            Knots::Fixed(hidden, last) => (hidden, last),
        };
        let count = knots::distinct(&x, hidden.max(last)).len();
        let shapes = setting.shapes(hidden.min(count), last.min(count));
        let nodes = shapes[shapes.len() - 1].slots().map(|slot| 3.0 * slot.whitened.len() as f64 * count as f64);
        memory::check("this simulation", nodes.sum(), "give --knots a smaller number")?;
        setting.model.knots = knots::farthest_points(&shuffled(&x, options.seed), &vec![1.0; x.dim()], count);
        Ok(Self { inputs, x, setting, shapes, seed: options.seed, like: None })
    }

    /// Whether every distinct row is a knot. If not, a rough function fades toward zero between the knots.
    pub fn is_exact(&self) -> bool {
        let min_knots = self.shapes[self.shapes.len() - 1].slots().map(|slot| slot.whitened.len()).min().unwrap_or(0);
        knots::distinct(&self.x, min_knots + 1).len() == min_knots
    }

    /// The names of the inputs.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// The inputs, row after row.
    pub fn x(&self) -> Vec<f64> {
        self.like.as_ref().map_or_else(|| self.x.rows(self.x.count()), |(values, _)| values.clone())
    }

    /// Independent draws, each with its own architecture. A larger `count` gives the same first ones.
    pub fn draws(&self, count: usize) -> Result<Vec<Simulated>> {
        let each = 2 * self.x.count() + self.shapes[self.shapes.len() - 1].parameters();
        memory::check("this simulation", count as f64 * each as f64, "lower --paths or --rows")?;
        (0..count).map(|index| self.draw(index)).collect()
    }

    fn draw(&self, index: usize) -> Result<Simulated> {
        let Setting { model, depth, .. } = &self.setting;
        let rng = &mut stream(self.seed, Purpose::SimulatedPath, index);
        let shape = model.draw_widths(&self.shapes[depth.draw(rng) - depth.low], rng);
        let state = model.draw(&shape, rng);
        let factored = Factored::at_knots(model, &state).ok_or_else(|| {
            Error::Numerical("a Gram matrix of the draw cannot be factored; try another --tau".into())
        })?;
        let mut f = factored.compose(0, &self.x);
        self.like.iter().for_each(|(_, laws)| add_scaled(&mut f, 1.0, &laws.linear_means()));
        let noise_sd = model.likelihood.known_sd().unwrap_or(state.values[NOISE].exp());
        let layer = |layer: usize| shape.layer_slots(layer).map(|slot| state.bandwidths(&slot)).collect();
        let (y, f) = match &self.like {
            Some((_, laws)) => (laws.replicates(&state, &f, rng), laws.means(&state, &f)),
            None => (f.iter().map(|f| f + noise_sd * normal(rng)).collect(), f),
        };
        Ok(Simulated { noise_sd, bandwidths: (0..=shape.depth()).map(layer).collect(), y, f, widths: shape.widths })
    }
}

/// Knots are picked among the first rows, so those must be a random subset.
fn shuffled(x: &Points, seed: u64) -> Points {
    let mut order: Vec<usize> = (0..x.count()).collect();
    order.shuffle(&mut stream(seed, Purpose::RowOrder, 0));
    Points::from_fn(x.count(), x.dim(), |i, j| x.at(order[i], j))
}
