//! How a member takes the response: its likelihood, its transform and its kind of noise.
//!
//! Under a link, η = centre + unit · f, and f is clipped. For yes or no the centre is the whole table's log odds, with
//! a wide range on each side. For counts the range is that of log((y + ½)/exposure), extended downward if there are
//! zeros. Poisson stays unless the negative binomial gains on left-out rows. Under Student-t noise the scale leaves out
//! far responses, so that a typo squeezes nothing. `--noise SD` and `--noise-column` mean Gaussian noise on the
//! response itself. fit/recipes.rs says which ways are tried.

mod first;
mod noise;
mod search;

pub use first::first_response;
pub use search::search_with;

use crate::data::{ColumnMap, Link, Observed, Points, RESPONSE_REACH, ResponseModel, Responses, Rows, Transform, bulk};
use crate::density::Expansion;
use crate::model::{Family, Likelihood, Observation, Support};
use crate::options::{Scale, Spec};
use crate::stats::{quantile, variance};

/// The log odds may differ from the whole table's by this much more than those differ from even odds.
const LOG_ODDS: f64 = 5.0;
/// Where some counts are 0, a rate may be lower than the whole table's by this power of e.
const LOG_RATES: f64 = 4.0;
/// Student-t noise takes a response as no farther out than this on the model's scale, which keeps its square within float32.
const FARTHEST: f64 = 1e6;
/// What a linear part leaves counts as at least this share of the response's range.
const LEAST_RESIDUAL: f64 = 1e-7;
/// The least σ that Student-t noise starts with.
const MIN_SCALE: f64 = 1e-3;

/// One way to take the response.
#[derive(Clone)]
pub struct Response {
    /// `None` for the Gaussian.
    pub family: Option<Family>,
    /// For the reach that the search starts with. Under a link it is the map of the expected response.
    pub map: ColumnMap,
    pub model: ResponseModel,
}

fn range_of(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| [low.min(value), high.max(value)])
}

impl Response {
    pub fn observation(&self) -> Observation {
        Observation::of(self.family, &self.map, &self.model)
    }

    /// The same response under another `observation`, with a map that suits that.
    pub fn under(&self, observation: Observation, responses: &Responses, spec: &Spec) -> Self {
        let (family, transform, y) = (observation.family(), observation.transform(), &responses.y);
        let range = match observation.support() {
            Support::Real if observation.is_robust() => bulk(y),
            Support::Real => range_of(y.iter().copied()),
            Support::Binary => [0.0, 1.0],
            Support::Counts => {
                let [low, high] = range_of((0..y.len()).map(|row| (y[row] + 0.5) / self.exposure(responses, row)));
                let least = self.mean_rate(responses) * (-LOG_RATES).exp();
                [if y.contains(&0.0) { low.min(least) } else { low }, high]
            }
        };
        let mut map = ColumnMap { transform, ..ColumnMap::identity(&self.map.name, range) };
        if spec.scale == Scale::Auto {
            if transform == Transform::Logit && family.is_some() {
                map.centre = transform.apply(self.mean_rate(responses));
                map.unit = LOG_ODDS + map.centre.abs();
            } else {
                map.normalise();
            }
            map.unit /= spec.reach.unwrap_or(RESPONSE_REACH);
        }
        let mut model = self.model.clone();
        if family.is_some_and(Family::has_link) {
            model.precision_from = None;
        } else if model.columns.weights.is_some() {
            // Under a logarithm the mean depends on the noise, which may be vast at the weight 1.
            model.precision_from =
                model.precision_from.map(|[mean, _]| [mean, if transform == Transform::Identity { 1.0 } else { mean }]);
        }
        Self { family, map, model }
    }

    /// The same response, with a map that suits what any linear part leaves of it.
    pub fn around_linear(mut self, responses: &Responses, spec: &Spec) -> Self {
        let Some(linear) = &responses.linear else { return self };
        let observation = self.observation();
        self.map.unit = match self.family.map(Family::support) {
            Some(Support::Binary) => LOG_ODDS,
            Some(Support::Counts) => LOG_RATES,
            None | Some(Support::Real) => {
                self.map.normalise();
                let residual =
                    |(row, own): (usize, &f64)| self.map.to_model(self.count(responses, row)) - own / self.map.unit;
                let residuals: Vec<f64> = linear.iter().enumerate().map(residual).collect();
                let [low, high] =
                    if observation.is_robust() { bulk(&residuals) } else { range_of(residuals.into_iter()) };
                self.map.unit * high.max(-low).max(LEAST_RESIDUAL)
            }
        } / spec.reach.unwrap_or(RESPONSE_REACH);
        self.map.centre *= f64::from(!self.family.is_some_and(Family::has_link));
        self
    }

    /// This first choice taken as an `earlier` fit took its own responses, unless it or these rule that out.
    pub fn like(&self, earlier: &Self, responses: &Responses, spec: &Spec) -> Option<Self> {
        let (own, kept) = (self.observation(), earlier.observation());
        let agrees = match kept.support() {
            Support::Real => own == kept || own.family().is_none(),
            Support::Binary => own == kept,
            Support::Counts => own.support() == Support::Counts || own.family().is_none(),
        };
        (agrees && responses.y.iter().all(|&y| kept.admits(y))).then(|| {
            let mut response = if own == kept { self.clone() } else { self.under(kept, responses, spec) };
            response.model.varying = earlier.model.varying.clone();
            response.model.reason = earlier.model.reason.clone();
            response
        })
    }

    pub fn exposure(&self, responses: &Responses, row: usize) -> f64 {
        self.model.offset(responses.auxiliary.offset.as_ref().map(|offsets| offsets[row])).exp()
    }

    /// A row's response, or whether it is an event.
    pub fn count(&self, responses: &Responses, row: usize) -> f64 {
        self.model.event.map_or(responses.y[row], |event| f64::from(u8::from(responses.y[row] == event.codes[1])))
    }

    /// The whole table's counts for each unit of exposure.
    fn mean_rate(&self, responses: &Responses) -> f64 {
        let weight = |row: usize| responses.auxiliary.weights.as_ref().map_or(1.0, |weights| weights[row]);
        let total = |of: &dyn Fn(usize) -> f64| (0..responses.y.len()).map(|row| weight(row) * of(row)).sum::<f64>();
        total(&|row| self.count(responses, row)) / total(&|row| self.exposure(responses, row))
    }

    /// The rows at `x`, which are the first of the `responses`; and their likelihood, unless that is the options' Gaussian.
    pub fn rows(&self, x: Points, responses: &Responses) -> (Rows, Option<Likelihood>) {
        let n = x.count();
        let given = responses.auxiliary.weights.as_ref().or(responses.auxiliary.noise.as_ref());

        let precision = |row: usize| 1.0 / self.model.variance(&x, row, given.map(|values| values[row]));
        let precisions = self.model.has_precisions().then(|| (0..n).map(precision).collect());
        let linear = |row: usize| responses.linear.as_ref().map_or(0.0, |values| values[row]);
        let scaled = (0..n).map(|row| self.map.to_model(self.count(responses, row)) - linear(row) / self.map.unit);
        let Some(family) = self.family else {
            let known = self.model.precision_from.filter(|_| responses.auxiliary.noise.is_some());
            let likelihood = known.map(|[sd, _]| Likelihood::Gaussian { known_sd: Some(sd / self.map.unit) });
            return (Rows { weights: precisions, ..Rows::new(x, scaled.collect()) }, likelihood);
        };
        let (observed, guesses, parameter) = if family.has_link() {
            let y: Vec<f64> = (0..n).map(|row| self.count(responses, row)).collect();
            let rate = self.mean_rate(responses);
            let guess =
                |row: usize| self.map.to_model((y[row] / self.exposure(responses, row) + rate) / 2.0).clamp(-1.0, 1.0);
            let guesses = if responses.linear.is_some() { vec![0.0; n] } else { (0..n).map(guess).collect() };
            let offsets =
                (0..n).map(|row| self.map.centre + self.exposure(responses, row).ln() + linear(row)).collect();
            let link = Some(Link { unit: self.map.unit, offsets });
            (Observed::new(y, given.map(|weights| weights[..n].to_vec()), link), guesses, Likelihood::FIRST_DISPERSION)
        } else {
            let y: Vec<f64> = scaled.map(|y| y.clamp(-FARTHEST, FARTHEST)).collect();
            let centre = quantile(&mut y.clone(), 0.5).clamp(-1.0, 1.0);
            let guesses: Vec<f64> = y.iter().map(|&y| if y.abs() > 1.0 { centre } else { y }).collect();
            let scale = (variance(&guesses).sqrt() / 2.0).max(MIN_SCALE);
            (Observed::new(y, precisions, None), guesses, scale)
        };
        let expansion = Expansion::around(&guesses, family, parameter.ln(), &observed);
        let likelihood = expansion.likelihood(family);
        let mut data = Rows { observed: Some(observed), ..Rows::new(x, Vec::new()) };
        expansion.apply(likelihood, &mut data);
        (data, Some(likelihood))
    }
}
