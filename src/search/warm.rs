//! An earlier fit's model and chains, carried over to a table that has more rows.

use super::candidate::Candidate;
use super::pilot::Pilot;
use super::{Choice, Context, Found, Response, Search, finish, first_rows};
use crate::data::{ColumnMap, Responses, Rows, Scaling};
use crate::error::Result;
use crate::model::{Likelihood, Model, NOISE, State};
use crate::options::Options;
use crate::progress::Event;
use crate::random::{Purpose, stream};
use crate::store::Run;

/// A deep fit that interpolates meets its new rows with this σ, as a share of half the response's range.
const LOOSE_NOISE: f64 = 0.03;

/// All but `unit` is on the new table's scale of the inputs.
pub struct Warm {
    pub scaling: Scaling,
    /// Whether its chains are only one more candidate in a new search.
    pub competes: bool,
    model: Model,
    states: Vec<State>,
    response: Response,
    /// The old fit's unit of the response, and its reach.
    unit: f64,
    reach: f64,
    /// The rows that its search ended on, and those that its table had then.
    rows: usize,
    searched_rows: usize,
}

impl Warm {
    /// The `scaling` differs from the run's in its inputs' centres and units alone. The kernel is stationary, so with
    /// knots and bandwidths that follow those, every draw stays the same function.
    pub fn new(run: &Run, choice: &Choice, scaling: Scaling, chains: usize) -> Self {
        let record = &run.record;
        let maps: Vec<(&ColumnMap, &ColumnMap)> = record.scaling.inputs.iter().zip(&scaling.inputs).collect();
        let stretch = |j: usize| if maps[j].0.unit == 0.0 { 1.0 } else { maps[j].1.unit / maps[j].0.unit };
        let moved = |j: usize, z: f64| {
            let (old, new) = maps[j];
            if old.unit == 0.0 { z } else { z / stretch(j) + (old.centre - new.centre) / new.unit }
        };
        let mut model = record.model.clone();
        model.knots.iter_mut().zip((0..maps.len()).cycle()).for_each(|(z, j)| *z = moved(j, *z));
        let mut states: Vec<State> = run.states.iter().rev().take(chains.min(record.chains)).cloned().collect();
        for state in &mut states {
            for slot in state.shape.clone().layer_slots(0) {
                state.values[slot.bandwidths].iter_mut().enumerate().for_each(|(j, t)| *t += stretch(j).ln());
            }
        }
        let mut response = Response {
            family: model.likelihood.family(),
            map: record.scaling.response.clone(),
            model: record.scaling.response_model.clone(),
        };
        if let Some(noise) = &mut response.model.varying {
            noise.knots.iter_mut().zip(noise.inputs.iter().cycle()).for_each(|(z, &(j, _))| *z = moved(j, *z));
            noise.inputs.iter_mut().for_each(|(j, bandwidth)| *bandwidth *= stretch(*j));
        }
        let searched_rows = choice.searched_rows.unwrap_or(record.rows);
        Self {
            model,
            states,
            unit: response.map.unit,
            response,
            reach: choice.reach,
            rows: choice.rows,
            searched_rows,
            scaling,
            competes: false,
        }
    }

    pub fn competing(self) -> Self {
        Self { competes: true, ..self }
    }

    /// The old way to take the response, unless the new `responses` or their `first` choice rule it out.
    pub fn response(&self, first: &Response, responses: &Responses, options: &Options) -> Option<Response> {
        first.like(&self.response, responses, options)
    }

    /// The choice that the chains lead to on the `data`, which are under that `response` and its `likelihood`.
    pub fn carry_on(
        &self,
        context: Context,
        data: &Rows,
        response: Response,
        likelihood: Option<Likelihood>,
        observer: &mut dyn FnMut(Event),
    ) -> Result<Choice> {
        let Context { options, tuning, space, .. } = context;
        let first = data.prefix(first_rows(&tuning.search, &data.y), 1.0);
        let model = Model { likelihood: likelihood.unwrap_or(space.model.likelihood), ..space.model.clone() };
        let screened = Pilot::fit(&model, &first.into(), tuning, options.model_seed, || false)?;
        let mut search = Search::new(context, data, screened, 0, observer);
        let candidate = search.settled(self, model.likelihood, self.unit / response.map.unit)?;
        let Search { pilot, cut_short, iterations, .. } = search;
        let found = Found {
            reach: candidate.reach,
            candidates: vec![candidate],
            left_out: Vec::new(),
            pilot,
            cut_short,
            iterations,
        };
        Ok(Choice { searched_rows: Some(self.searched_rows), ..finish(context, data, response, found, observer)? })
    }
}

impl Search<'_> {
    /// The `warm` chains after an epoch on the new rows. Their f is on the scale of those once it is multiplied by `ratio`.
    pub(super) fn settled(&mut self, warm: &Warm, mut likelihood: Likelihood, ratio: f64) -> Result<Candidate> {
        let Context { options, tuning, space, .. } = self.context;
        let share = warm.reach / self.reach;
        likelihood.rescale(&mut [], share);
        let mut states = warm.states.clone();
        for state in &mut states {
            let shift = if likelihood.has_link() { 0.0 } else { (ratio * share).ln() };
            state.values[NOISE] = likelihood.known_sd().map_or(state.values[NOISE] + shift, f64::ln);
            state.values[state.shape.last().whitened].iter_mut().for_each(|value| *value *= ratio * share);
        }
        let model =
            Model { likelihood, knots: warm.model.knots.clone(), jitter: warm.model.jitter, ..space.model.clone() };
        let rows = || self.data.prefix(warm.rows.max(first_rows(self.tuning, &self.data.y)), share);
        let rng = stream(options.model_seed, Purpose::Update, 0);
        let mut candidate = Candidate::new(model, warm.reach, rows(), states, None, *tuning, rng)?;
        candidate.replace_rows(rows())?;
        self.revise_knots(&mut candidate, None)?;
        let is_deep = candidate.shape().depth() > 0;
        match self.interpolates() {
            true if is_deep => candidate.set_noise(LOOSE_NOISE * candidate.reach, false),
            true => self.climb(&mut candidate)?,
            false => {}
        }
        self.epoch(&mut candidate, false)?;
        if self.interpolates() && is_deep {
            self.anneal(&mut candidate)?;
        }
        Ok(candidate)
    }
}
