//! An earlier fit's model and chains, carried over to a table that has more rows.

use super::candidate::Candidate;
use super::choice::Choice;
use super::context::{Context, first_rows};
use super::response::Response;
use crate::data::{ColumnMap, RESPONSE_REACH, Responses, Rows, Scaling};
use crate::error::Result;
use crate::local::Component;
use crate::model::{Likelihood, Model, NOISE, State};
use crate::options::Spec;
use crate::random::{Purpose, stream};
use crate::store::Member;

/// What the old chains are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// They are one more candidate in a new search.
    Competes,
    /// They settle on the new rows, and get new knots and a new reach.
    Settles,
    /// They keep their model, and the new rows only join its likelihood and its neighbours.
    TakesIn,
}

/// All but `unit` is on the new table's scale of the inputs.
pub struct Warm {
    pub scaling: Scaling,
    pub role: Role,
    /// The local component, if that is to keep its parameters.
    local: Option<Component>,
    model: Model,
    states: Vec<State>,
    response: Response,
    /// The old fit's unit of the response, and its reach.
    pub(super) unit: f64,
    reach: f64,
    /// The rows that its search ended on, and those that its table had then.
    rows: usize,
    pub(super) searched_rows: usize,
}

impl Warm {
    /// The `scaling` differs from the run's in its inputs' centres and units alone. The kernel is stationary, so with
    /// knots and bandwidths that follow those, every draw stays the same function.
    pub fn new(member: &Member, choice: Option<&Choice>, scaling: Scaling, chains: usize, role: Role) -> Self {
        let record = &member.record;
        let maps: Vec<(&ColumnMap, &ColumnMap)> = record.scaling.inputs.iter().zip(&scaling.inputs).collect();
        let stretch = |j: usize| if maps[j].0.unit == 0.0 { 1.0 } else { maps[j].1.unit / maps[j].0.unit };
        let moved = |j: usize, z: f64| {
            let (old, new) = maps[j];
            if old.unit == 0.0 { z } else { z / stretch(j) + (old.centre - new.centre) / new.unit }
        };
        let mut model = record.model.clone();
        model.knots.iter_mut().zip((0..maps.len()).cycle()).for_each(|(z, j)| *z = moved(j, *z));
        let mut states: Vec<State> = member.states.iter().rev().take(chains.min(record.chains)).cloned().collect();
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
        let mut local = record.local.clone().filter(|_| role == Role::TakesIn);
        if let Some(Component { inputs, parameters, .. }) = &mut local {
            parameters.covariance.scales.iter_mut().zip(inputs).for_each(|(scale, j)| *scale *= stretch(*j));
        }
        Self {
            model,
            states,
            unit: response.map.unit,
            response,
            reach: record.reach.or(choice.map(|choice| choice.reach)).unwrap_or(RESPONSE_REACH),
            rows: choice.map_or(0, |choice| choice.rows),
            searched_rows: choice.and_then(|choice| choice.searched_rows).unwrap_or(record.rows),
            scaling,
            role,
            local,
        }
    }

    /// The local component that it keeps, for a response of this `unit`.
    pub fn local(&self, unit: f64) -> Option<Component> {
        let mut local = self.local.clone()?;
        let covariance = &mut local.parameters.covariance;
        covariance
            .variances
            .iter_mut()
            .chain([&mut covariance.nugget])
            .for_each(|each| *each *= (self.unit / unit).powi(2));
        Some(local)
    }

    /// The old way to take the response, unless the new `responses` or their `first` choice rule it out.
    pub fn response(&self, first: &Response, responses: &Responses, spec: &Spec) -> Option<Response> {
        first.like(&self.response, responses, spec)
    }

    /// Its chains on the new rows. Their f is on the scale of those once it is multiplied by `ratio`.
    pub(super) fn candidate(
        &self,
        context: Context,
        data: &Rows,
        mut likelihood: Likelihood,
        ratio: f64,
    ) -> Result<Candidate> {
        let Context { spec, space, .. } = context;
        let tuning = &spec.tuning;
        let share = self.reach / spec.reach.unwrap_or(RESPONSE_REACH);
        likelihood.rescale(&mut [], share);
        let mut states = self.states.clone();
        for state in &mut states {
            let shift = if likelihood.has_link() { 0.0 } else { (ratio * share).ln() };
            state.values[NOISE] = likelihood.known_sd().map_or(state.values[NOISE] + shift, f64::ln);
            state.values[state.shape.last().whitened].iter_mut().for_each(|value| *value *= ratio * share);
        }
        let model =
            Model { likelihood, knots: self.model.knots.clone(), jitter: self.model.jitter, ..space.model.clone() };
        let count = if self.role == Role::TakesIn { context.rows.min(tuning.search.max_rows) } else { self.rows };
        let rows = || data.prefix(count.max(first_rows(&tuning.search, &data.y)), share);
        let rng = stream(spec.model_seed, Purpose::Update, 0);
        let mut candidate = Candidate::new(model, self.reach, rows(), states, context.card.cloned(), *tuning, rng);
        candidate.replace_rows(rows())?;
        Ok(candidate)
    }
}
