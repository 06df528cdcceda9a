//! The search under one way to take the response, and what its left-out rows settle about that way.

use std::sync::Arc;

use super::Response;
use super::noise::varying_noise;
use crate::clock::Deadline;
use crate::compute::load;
use crate::data::{Responses, Rows};
use crate::density::Target;
use crate::error::Result;
use crate::model::{Family, Likelihood};
use crate::options::{self, Noise};
use crate::posterior::{LooPrediction, leave_one_out};
use crate::progress::{Event, Progress};
use crate::search::architecture::{Found, begin};
use crate::search::choice::SearchSpace;
use crate::search::context::{Context, first_rows};
use crate::search::pilot::pilot;
use crate::search::warm::Warm;

/// `data` holds the rows under the `first` response. The result has the shape of any varying noise, and says whether
/// counts are Poisson's.
pub fn search_with(
    context: Context,
    data: &Rows,
    responses: &Responses,
    first: &Response,
    rival: Option<&Warm>,
    observer: &mut dyn FnMut(Event),
) -> Result<(Response, Found)> {
    observer(Event::Progress(Progress::of_search(0)));
    let maps_cut_short = context.clock.past(Deadline::Maps);
    let mut response = first.clone();
    let may_be_poisson =
        first.family == Some(Family::NegativeBinomial) && context.spec.likelihood == options::Likelihood::Auto;
    let mut found = match context.spec.noise {
        Noise::Varying => with_varying_noise(context, data, responses, &mut response, observer)?,
        _ => begin(context, data, pilot(context, data)?, may_be_poisson, rival, observer)?,
    };
    if may_be_poisson {
        try_poisson(context, &mut response, &mut found);
    }
    found.cut_short |= maps_cut_short;
    Ok((response, found))
}

/// The pilot's left-out errors give the noise a first shape, and those of the search under that shape give the last. Where
/// the noise is small, the errors of a fit that does not know that are mostly its own.
fn with_varying_noise(
    context: Context,
    data: &Rows,
    responses: &Responses,
    response: &mut Response,
    observer: &mut dyn FnMut(Event),
) -> Result<Found> {
    let reshape = |response: &mut Response, left_out: &[LooPrediction]| {
        let weight = |row: usize| responses.auxiliary.weights.as_ref().map(|weights| weights[row]);
        let error = |row: usize| left_out[row].error / response.model.given_variance(weight(row)).sqrt();
        let errors: Vec<f64> = (0..left_out.len()).map(error).collect();
        varying_noise(context, &data.x.prefix(errors.len()), &errors).map(|noise| response.model.varying = Some(noise))
    };
    let even = pilot(context, data)?;
    let first = Arc::new(data.prefix(first_rows(&context.spec.tuning.search, &data.y), 1.0));
    let device = load(context.card, &first);
    let target = Target { tuning: &context.spec.tuning, ..Target::of(&even.model, &*device, &first) };
    reshape(response, &leave_one_out(target, &first, 0..first.y.len(), &[&even.state], false)?)?;

    let (data, likelihood) =
        response.rows(data.x.prefix(data.y.len().min(context.spec.tuning.search.max_rows)), responses);
    let mut space: SearchSpace = context.space.clone();
    space.model.likelihood = likelihood.unwrap_or(Likelihood::Gaussian { known_sd: None });
    let context = Context { space: &space, ..context };
    let found = begin(context, &data, pilot(context, &data)?, true, None, observer)?;
    reshape(response, &found.left_out)?;
    Ok(found)
}

/// Goes over to Poisson if that predicts the left-out rows about as well, around the same f.
fn try_poisson(context: Context, response: &mut Response, found: &mut Found) {
    let poisson = Family::Poisson.given(0.0);
    let loss = |row: &LooPrediction| Some(row.log_density - row.predictor?.law(poisson).log_density(row.observed));
    let is_poisson = found.left_out.iter().filter_map(loss).sum::<f64>() < context.spec.tuning.search.dispersion_nats;
    let verb = if is_poisson { "vary no more" } else { "vary more" };
    response.model.reason += &format!(", and the counts {verb} than Poisson's do");
    if is_poisson {
        response.family = Some(Family::Poisson);
        found.candidates.iter_mut().for_each(|candidate| candidate.change_family(Family::Poisson));
    }
}
