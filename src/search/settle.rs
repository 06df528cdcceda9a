//! The search that starts from an earlier fit's chains.

use super::architecture::{Found, Search, finish};
use super::candidate::Candidate;
use super::choice::Choice;
use super::context::{Context, first_rows};
use super::pilot::Pilot;
use super::response::Response;
use super::warm::{Role, Warm};
use crate::data::Rows;
use crate::error::Result;
use crate::model::{Likelihood, Model};
use crate::options::Size;
use crate::progress::Event;

/// A deep fit that interpolates meets its new rows with this σ, as a share of half the response's range.
const LOOSE_NOISE: f64 = 0.03;

impl Warm {
    /// The choice that the chains lead to on the `data`, which are under that `response` and its `likelihood`.
    pub fn carry_on(
        &self,
        context: Context,
        data: &Rows,
        response: Response,
        likelihood: Option<Likelihood>,
        observer: &mut dyn FnMut(Event),
    ) -> Result<Choice> {
        let Context { spec, space, .. } = context;
        let tuning = &spec.tuning;
        let model = Model { likelihood: likelihood.unwrap_or(space.model.likelihood), ..space.model.clone() };
        if self.role == Role::TakesIn {
            let candidate = self.candidate(context, data, model.likelihood, self.unit / response.map.unit)?;
            return Ok(Choice {
                reach: candidate.reach,
                rows: candidate.rows(),
                noise_sd: candidate.noise_sd(),
                model: candidate.model,
                starts: vec![candidate.states],
                cut_short: false,
                provisional: false,
                response: Some(response),
                searched_rows: Some(self.searched_rows),
            });
        }
        let first = data.prefix(first_rows(&tuning.search, &data.y), 1.0);
        let screened = Pilot::fit(&model, &first.into(), context, || false)?;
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
    /// The `warm` chains after an epoch on the new rows. `ratio` is as in [`Warm::candidate`].
    pub(super) fn settled(&mut self, warm: &Warm, likelihood: Likelihood, ratio: f64) -> Result<Candidate> {
        let mut candidate = warm.candidate(self.context, self.data, likelihood, ratio)?;
        self.revise_knots(&mut candidate, None)?;
        if self.context.spec.depth == Size::Fixed(2) && candidate.shape().depth() == 1 {
            candidate.deepen()?;
        }
        let is_deep = candidate.shape().depth() > 0;
        match self.interpolates() {
            true if is_deep => candidate.set_noise(LOOSE_NOISE * candidate.reach, false),
            true => self.climb(&mut candidate)?,
            false => {}
        }
        self.epoch(&mut candidate, false)?;
        // A member that grows has not finished its search.
        for _ in (1..self.tuning.epochs).filter(|_| self.context.spec.is_short()) {
            self.revise_knots(&mut candidate, None)?;
            self.epoch(&mut candidate, false)?;
        }
        if self.interpolates() && is_deep {
            self.anneal(&mut candidate)?;
        }
        Ok(candidate)
    }
}
