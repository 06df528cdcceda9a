//! What the search may choose from, and what it chose.

use super::response::Response;
use crate::data::{RESPONSE_REACH, Rows, Scaling};
use crate::error::Result;
use crate::knots::{self, Bounds};
use crate::model::{Likelihood, Model, Shape, Span, State};
use crate::options::{Knots, Size, Spec, Tau};
use crate::setting::Setting;
use crate::stats::sd;

/// The fewest automatic knots, for the hidden nodes and for the last.
const MIN_KNOTS: [usize; 2] = [40, 40];

/// The models that the options allow for a table.
#[derive(Clone)]
pub struct SearchSpace {
    /// The priors. The knots are still to be chosen.
    pub model: Model,
    /// For each depth, the smallest shape that the search may end with.
    pub shapes: Vec<Shape>,
    pub chooses_width: bool,
    knots: Knots,
    /// The most automatic knots, for the hidden nodes and for the last. At depth 0 the last has twice as many.
    max_knots: [usize; 2],
    rows: usize,
    /// The distinct rows, or at least as many as there may be knots.
    distinct: usize,
}

/// The least τ for responses `y` of two levels. A few rare events cannot show that an input is idle, so the usual τ alone would switch
/// all the inputs off, and give narrow intervals around a constant. It fades with more events.
fn rare_event_tau(y: &[f64], inputs: usize, spec: &Spec) -> f64 {
    let rules = spec.tuning.rare;
    let like_first = y.iter().filter(|&&own| own == y[0]).count();
    let events = like_first.min(y.len() - like_first) as f64;
    let tau = (rules.inputs / inputs as f64).min(rules.tau) * (rules.events / events).min(1.0).powi(4);
    if events < rules.share * y.len() as f64 { tau } else { 0.0 }
}

impl SearchSpace {
    /// A `likelihood` takes the place of the Gaussian that the options mean.
    pub fn new(spec: &Spec, scaling: &Scaling, data: &Rows, likelihood: Option<Likelihood>) -> Result<Self> {
        let rows = data.y.len();
        let names: Vec<String> = scaling.inputs.iter().map(|input| input.name.clone()).collect();
        // A known noise is that of a row without a weight.
        let unit = scaling.response.unit * scaling.response_model.given_variance(None).sqrt();
        let mut setting = Setting::new(spec, &names, rows, unit)?;
        setting.model.likelihood = likelihood.unwrap_or(setting.model.likelihood);
        if spec.tau == Tau::Auto && !spec.is_plain() && scaling.response_model.event.is_some() {
            setting.model.tau[0] = setting.model.tau[0].max(rare_event_tau(&data.y, names.len(), spec));
        }
        if spec.depth == Size::Auto {
            setting.depth.low = 0;
        }
        // Further layers take the width of the first.
        let is_one_depth =
            spec.depth == Size::Auto || (setting.depth.low == setting.depth.high && setting.depth.low > 0);
        let chooses_width =
            spec.width == Size::Auto && is_one_depth && (setting.depth.high < 2 || !setting.model.interpolates());
        if chooses_width {
            setting.width = Span { low: 1, high: 1 };
        }
        let max_knots = spec.tuning.search.most_knots(rows);
        let max = match spec.knots {
            _ if setting.model.interpolates() => rows,
            Knots::Fixed(hidden, last) => hidden.max(last),
            Knots::All => rows,
            _ => 2 * max_knots[1],
        };
        let distinct = knots::distinct(&data.x, max).len();
        let space = Self {
            model: setting.model.clone(),
            shapes: Vec::new(),
            chooses_width,
            knots: spec.knots,
            max_knots,
            rows,
            distinct,
        };
        let [hidden, last] = space.knot_bounds(setting.depth.high);
        Ok(Self { shapes: setting.shapes(hidden.min, last.min), ..space })
    }

    /// The bounds on the knots of the hidden nodes, and on those of the last.
    pub fn knot_bounds(&self, depth: usize) -> [Bounds; 2] {
        let (min, max) = match self.knots {
            Knots::Fixed(_, last) if depth == 0 => ([last; 2], [last; 2]),
            Knots::Fixed(hidden, last) => ([hidden, last], [hidden, last]),
            Knots::All => ([self.rows; 2], [self.rows; 2]),
            _ if self.model.interpolates() => ([self.max_knots[0], self.rows], [self.max_knots[0], self.rows]),
            _ => (MIN_KNOTS, [self.max_knots[0], self.max_knots[1] * if depth == 0 { 2 } else { 1 }]),
        };
        let max = max.map(|max| max.min(self.distinct));
        [0, 1].map(|kind| Bounds { min: min[kind].min(max[kind]), max: max[kind] })
    }
}

/// The model that the search chose, and where its chains start.
#[derive(Clone)]
pub struct Choice {
    pub model: Model,
    pub reach: f64,
    /// For each depth that is left, states to start from.
    pub starts: Vec<Vec<State>>,
    /// The rows that they were fitted to.
    pub rows: usize,
    /// The least σ among them.
    pub noise_sd: f64,
    /// Whether the time limit shortened the search.
    pub cut_short: bool,
    /// Whether a fit that goes on with more effort or time should search again.
    pub provisional: bool,
    /// How the response is taken. Format 1 does not say, and has only the Gaussian.
    pub response: Option<Response>,
    /// If the starts are an earlier fit's draws: the rows that the table had when the model was searched for.
    pub searched_rows: Option<usize>,
}

impl Choice {
    /// That of a deep part which is a constant, for these rows under this `response`. It takes no search.
    pub fn constant(spec: &Spec, space: &SearchSpace, data: &Rows, response: Response) -> Self {
        const LEAST_SD: f64 = 1e-3;
        let mut state = State::zeros(space.shapes[0].clone());
        let model = Model { knots: data.x.rows(1), ..space.model.clone() };
        model.likelihood.start(&mut state, sd(&data.y).clamp(LEAST_SD, 1.0));
        let last = state.shape.last();
        state.values[last.bandwidths].fill(model.tau[0].ln());
        Self {
            reach: spec.reach.unwrap_or(RESPONSE_REACH),
            rows: data.y.len(),
            noise_sd: model.noise_sd(&state),
            starts: vec![vec![state]],
            cut_short: false,
            provisional: false,
            response: Some(response),
            searched_rows: None,
            model,
        }
    }
}
