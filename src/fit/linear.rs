//! Gives a member its linear part, and its categories of many levels their intercepts. Both follow from its rows and its chains' starts,
//! so no checkpoint holds them.
//!
//! The part is fitted before the search, and once more to what the deep part leaves. The chains then see its
//! leave-one-out residuals, or under a link an offset. The deep fit takes the part's own doubt for noise, so
//! predictions take that doubt out of σ again.

use super::prepare::Prepared;
use crate::data::{ColumnMap, RESPONSE_REACH, spans};
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::linear::{Fit, Problem};
use crate::model::{Family, State};
use crate::options::{Linear, LinearRole, Noise, Spec};
use crate::posterior::at_knots;
use crate::search::{Choice, Response};

/// The chains' starts whose mean stands for the deep part.
const STARTS: usize = 2;
/// A far response counts as no farther out than this many times half the range of the others.
const FARTHEST: f64 = 1e6;
const ROUNDING: f64 = 1e-9;

impl Prepared {
    /// Fits it before the search, if there is any to fit, under the way to take the `response` that the member will have.
    pub fn begin_linear(&mut self, response: Response, spec: &Spec) -> Result<()> {
        if (spec.linear == Linear::Yes || !self.categories.is_empty()) && !response.map.is_constant() {
            self.fit_linear(&response, vec![0.0; self.responses.y.len()], spec)?;
            self.adopt(response.around_linear(&self.responses, spec));
        }
        Ok(())
    }

    /// Fits it once more, to what the deep part of a `choice` leaves.
    pub fn refit_linear(&mut self, choice: &Choice, spec: &Spec) -> Result<()> {
        if self.responses.linear.is_none() || spec.linear_role() == LinearRole::Alone || choice.model.interpolates() {
            return Ok(());
        }
        let (response, mut deep) = (self.response.clone(), vec![0.0; self.responses.y.len()]);
        let starts: Vec<&State> = choice.starts.iter().rev().flatten().take(STARTS).collect();
        let unit = response.map.unit / own_map(&response).unit * spec.reach.unwrap_or(RESPONSE_REACH) / choice.reach;
        for state in &starts {
            add_scaled(
                &mut deep,
                unit / starts.len() as f64,
                &at_knots(&choice.model, state)?.compose(0, &self.data.x),
            );
        }
        self.fit_linear(&response, deep, spec)?;
        self.adopt(response);
        Ok(())
    }

    fn fit_linear(&mut self, response: &Response, deep: Vec<f64>, spec: &Spec) -> Result<()> {
        let Self { scaling, data, responses, categories, .. } = &*self;
        let (map, model, rows) = (own_map(response), &response.model, 0..deep.len());
        let has_link = response.family.is_some_and(Family::has_link);
        let given = responses.auxiliary.weights.as_ref().or(responses.auxiliary.noise.as_ref());
        let weight = |row: usize| match given.map(|values| values[row]) {
            given if has_link => given.unwrap_or(1.0),
            given => 1.0 / model.given_variance(given),
        };
        let y = rows.clone().map(|row| response.count(responses, row));
        // A mistyped date would alone fix the trend at its end.
        let (mut x, mut weights) = (data.x.clone(), Vec::from_iter(rows.clone().map(weight)));
        let time = scaling.time().map(|time| spans(&scaling.variables)[time].start);
        if let Some(input) = time.filter(|&input| scaling.inputs[input].bulk.is_some()) {
            for row in rows.clone().filter(|&row| data.x.at(row, input).abs() > 1.0 + ROUNDING) {
                x.set(row, input, 0.0);
                weights[row] *= ROUNDING;
            }
        }
        let problem = Problem {
            x: &x,
            scaling,
            categories,
            family: response.family,
            y: y.map(|y| if has_link { y } else { map.to_model(y).clamp(-FARTHEST, FARTHEST) }).collect(),
            weights,
            exposures: rows.map(|row| response.exposure(responses, row).ln()).collect(),
            deep,
            is_added: spec.linear == Linear::Yes,
            is_in_sample: responses.auxiliary.noise.is_some() || matches!(spec.noise, Noise::Known(_)),
        };
        let Fit { part, values, encodings } = problem.fit(spec.model_seed)?;
        // Points that are shared would be copied below.
        drop(problem);
        drop(x);
        for (category, [of_levels, of_rows]) in self.categories.iter().zip(encodings) {
            self.scaling.variables[category.variable].encoding = of_levels;
            self.data.x.set_column(category.input, of_rows);
        }
        self.responses.linear = part.is_added().then(|| values.into_iter().map(|own| map.unit * own).collect());
        self.linear = Some((part, map.unit));
        Ok(())
    }
}

/// The linear part's own scale: that of a link, or else one on which the responses fill [-1, 1].
fn own_map(response: &Response) -> ColumnMap {
    let mut map = ColumnMap { unit: 1.0, ..response.map.clone() };
    if !response.family.is_some_and(Family::has_link) {
        map.normalise();
    }
    map
}
