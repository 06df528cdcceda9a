//! Lets the rows that a search leaves out choose between ways to take the response.
//!
//! Each rival's law is first put around the left-out means that the search already has, which costs next to nothing. The one
//! that gains most there gets a search of its own, and is taken if its own left-out rows bear that out.

use rayon::prelude::*;

use super::Response;
use super::noise::varying_noise;
use crate::data::{ColumnMap, RESPONSE_REACH, Responses, Rows, Transform};
use crate::error::Result;
use crate::local::{Coordinates, Index, Spread};
use crate::model::{Family, Likelihood};
use crate::options::{self, Local, Noise};
use crate::posterior::{LeftOutRow, NEGLIGIBLE, size_varies};
use crate::progress::{Deadline, Event, Progress};
use crate::search::{Context, Found, SearchSpace, beats, begin, pilot};
use crate::stats::{correlation, mean, quantile, rms, sd, variance};

/// With fewer rows, `auto` tries no rival.
const MIN_ROWS: usize = 30;
/// A left-out mean of a positive response is raised to at least one of these shares of the response's mean.
const FLOORS: [f64; 4] = [0.01, 0.03, 0.1, 0.3];
/// A rival that scales the response otherwise would have better means too, so varying noise must gain this many times as much.
const RESCALING_FACTOR: f64 = 2.0;

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Counts,
    Logarithm,
    HeavyTails,
    VaryingNoise,
}

/// A way to take the response, and what its search found.
struct Contender {
    response: Response,
    found: Found,
    rows: Vec<LeftOutRow>,
}

struct Contest<'a> {
    context: Context<'a>,
    data: &'a Rows,
    responses: &'a Responses,
}

/// `data` holds the rows under the `first` response.
pub fn choose_response(
    context: Context,
    data: &Rows,
    responses: &Responses,
    first: &Response,
    observer: &mut dyn FnMut(Event),
) -> Result<(Response, Found)> {
    let contest = Contest { context, data, responses };
    observer(Event::Progress(Progress::of_search(0)));
    let maps_cut_short = context.clock.past(Deadline::Maps);
    let mut best = contest.first_contender(first, observer)?;
    let mut tried = Vec::new();
    while !context.clock.past(Deadline::Shallow) && !context.clock.stopped() {
        let Some((change, response)) = contest.rival(&best, &tried)? else { break };
        tried.push(change);
        let mut rival = contest.search(response, best.found.iterations, observer)?;
        best.found.iterations = rival.found.iterations;
        let Some(gain) = contest.gain(&rival, &best, change) else { break };
        let why = rival.reason(gain, &best.response);
        let earlier = Some(best.response.model.reason)
            .filter(|reason| !reason.is_empty() && best.response.map.transform == rival.response.map.transform);
        rival.response.model.reason = earlier.into_iter().chain([why]).collect::<Vec<_>>().join(", and ");
        best = rival;
    }
    if context.options.noise == Noise::Varying {
        best.response = contest.with_varying_noise(&best)?.0;
        let again = contest.search(best.response.clone(), best.found.iterations, observer)?;
        if !again.found.cut_short {
            best = again;
        }
    }
    if best.response.model.varying.is_some() {
        // Where the noise is small, the errors of a fit that did not know that are mostly its own.
        best.response = contest.with_varying_noise(&best)?.0;
    }
    if best.response.family == Some(Family::NegativeBinomial) && context.options.likelihood == options::Likelihood::Auto
    {
        contest.try_poisson(&mut best);
    }
    if best.response.model.reason.is_empty() && !contest.open(&best.response).is_empty() {
        best.response.model.reason = "left-out rows gain by no other choice".to_owned();
    }

    best.found.cut_short |= maps_cut_short;
    Ok((best.response, best.found))
}

impl Change {
    fn rescales(self) -> bool {
        matches!(self, Self::Counts | Self::Logarithm)
    }
}

impl Contender {
    fn reason(&self, gain: f64, over: &Response) -> String {
        format!("{} left-out rows gain {gain:.0} nats over {}", self.rows.len(), over.name())
    }
}

impl Response {
    fn name(&self) -> &'static str {
        match (self.family, &self.model.varying) {
            _ if self.map.transform == Transform::Log => "the logarithm",
            (None, None) => "Gaussian noise of one size",
            (None, Some(_)) => "Gaussian noise",
            (Some(_), _) => "Student-t noise of one size",
        }
    }
}

/// The most that the rows' log densities add up to, over a spread of e⁻⁵ to e³.
fn best_total(count: usize, density: impl Fn(usize, f64) -> f64) -> f64 {
    let total = |log: f64| (0..count).map(|row| density(row, log)).sum::<f64>();
    let best = |around: f64, step: f64| {
        let logs = (-8..=8).map(|index| around + step * f64::from(index));
        logs.map(|log| (total(log), log)).fold((f64::MIN, around), |best, own| if own.0 > best.0 { own } else { best })
    };
    best(best(-1.0, 0.5).1, 0.04).0
}

fn gaussian(error: f64, log_sd: f64) -> f64 {
    -Spread::GAUSSIAN.loss(error / log_sd.exp(), 1.0).value - log_sd
}

impl Contest<'_> {
    fn contender(&self, response: Response, found: Found) -> Contender {
        let unit = response.map.unit * self.context.options.reach.unwrap_or(RESPONSE_REACH) / found.reach;
        let map = ColumnMap { unit, ..response.map.clone() };
        let has_link = response.family.is_some_and(Family::has_link);
        let rows = found.left_out.iter().map(|row| LeftOutRow::new(row, &map, has_link)).collect();
        Contender { response, found, rows }
    }

    /// Gaussian noise would take a long search on counts and skewed amounts, whose noise grows with them. So if the pilot
    /// points to those they go first, and stay if Gaussian noise around their left-out means is clearly worse.
    fn first_contender(&self, first: &Response, observer: &mut dyn FnMut(Event)) -> Result<Contender> {
        let mut pilot = pilot(self.context, self.data)?;
        let mut iterations = 0;
        if first.family.is_none() && self.open(first).into_iter().any(Change::rescales) {
            let piloted = self.contender(first.clone(), Found::of_pilot(self.context, self.data, pilot)?);
            let rival = self.rival(&piloted, &[Change::VaryingNoise])?;
            if let Some((_, response)) = rival.filter(|(change, _)| change.rescales() && !self.clustering(&piloted)[0])
            {
                let mut rival = self.search(response, 0, observer)?;
                let errors: Vec<f64> =
                    rival.rows.iter().zip(&self.responses.y).map(|(row, y)| y - row.predicted).collect();
                let log_sd = rms(&errors).ln();
                let gain =
                    rival.rows.iter().zip(errors).map(|(row, error)| row.log_density - gaussian(error, log_sd)).sum();

                if gain > self.least_gain(&rival) {
                    rival.response.model.reason = rival.reason(gain, first);
                    return Ok(rival);
                }
                iterations = rival.found.iterations;
            }
            pilot = piloted.found.pilot;
        }
        Ok(self.contender(first.clone(), begin(self.context, self.data, pilot, iterations, observer)?))
    }

    fn search(&self, response: Response, iterations: usize, observer: &mut dyn FnMut(Event)) -> Result<Contender> {
        let rows = self.data.y.len().min(self.context.tuning.search.max_rows);
        let (data, likelihood) = response.rows(self.data.x.prefix(rows), self.responses);
        let mut space: SearchSpace = self.context.space.clone();
        space.model.likelihood = likelihood.unwrap_or(Likelihood::Gaussian { known_sd: None });
        let context = Context { space: &space, ..self.context };
        let found = begin(context, &data, pilot(context, &data)?, iterations, observer)?;
        Ok(self.contender(response, found))
    }

    /// The changes that the options and the response's type leave open.
    fn open(&self, Response { family, map, model }: &Response) -> Vec<Change> {
        let Context { options, tuning, .. } = self.context;
        let Responses { y, auxiliary, .. } = self.responses;

        let is_known = auxiliary.noise.is_some() || matches!(options.noise, Noise::Known(_));
        if options.is_plain() || is_known || y.len() < MIN_ROWS || family.is_some_and(Family::has_link) {
            return Vec::new();
        }
        let is_open = options.likelihood == options::Likelihood::Auto;
        if map.transform == Transform::Log {
            // A few outliers also gain by a logarithm, but it does not cure them.
            return Vec::from_iter(
                (is_open && options.transform == options::Transform::Auto).then_some(Change::HeavyTails),
            );
        }
        // Under a link, weights are numbers of repeats.
        let are_counts =
            y.iter().chain(auxiliary.weights.iter().flatten()).all(|y| *y >= 0.0 && y.fract() == 0.0 && *y < 1e15)
                && quantile(&mut y.clone(), 0.5) <= tuning.response.max_median_count;
        let [centre, sd] = [mean(y), sd(y)];
        let skewness = y.iter().map(|y| ((y - centre) / sd).powi(3)).sum::<f64>() / y.len() as f64;
        let may_rescale = model.varying.is_none();
        let all = [
            (
                Change::Counts,
                may_rescale && is_open && are_counts && options.noise == Noise::Auto && options.local != Local::Yes,
            ),
            (
                Change::Logarithm,
                may_rescale
                    && options.transform == options::Transform::Auto
                    && (is_open || family.is_none())
                    && y.iter().all(|&y| y > 0.0)
                    && skewness > tuning.response.skewness,
            ),
            (Change::HeavyTails, is_open && family.is_none()),
            (Change::VaryingNoise, options.noise == Noise::Auto && model.varying.is_none()),
        ];
        all.into_iter().filter(|&(_, is_open)| is_open).map(|(change, _)| change).collect()
    }

    fn least_gain(&self, contender: &Contender) -> f64 {
        let rules = self.context.tuning.response;
        rules.trial_nats + rules.trial_row_nats * contender.rows.len() as f64
    }

    /// The untried change that gains most around the `best` one's left-out means, if it gains enough. Misfit says nothing of the
    /// noise: it is the local component's to explain. Nor do errors next to nothing.
    fn rival(&self, best: &Contender, tried: &[Change]) -> Result<Option<(Change, Response)>> {
        let least = self.least_gain(best);
        let mut rivals = Vec::new();
        let errors: Vec<f64> = best.found.left_out.iter().map(|row| row.error).collect();
        let observed: Vec<f64> = best.found.left_out.iter().map(|row| row.observed).collect();
        let is_negligible = variance(&errors) < NEGLIGIBLE.powi(2) * variance(&observed);
        let open = self.open(&best.response).into_iter().filter(|change| !tried.contains(change));
        for change in open.filter(|change| change.rescales() || !is_negligible) {
            let Some((response, gain)) = self.changed(best, change)?.filter(|(_, gain)| *gain > least) else {
                continue;
            };
            rivals.push((gain, change, response));
        }
        // Whole numbers that gain as counts are counts.
        let has_counts = rivals.iter().any(|rival| rival.1 == Change::Counts);
        rivals.retain(|rival| !(has_counts && rival.1 == Change::Logarithm));

        let has_scale = rivals.iter().any(|rival| rival.1.rescales());
        let merit = |&(gain, change, _): &(f64, Change, _)| {
            if has_scale && change == Change::VaryingNoise { gain / RESCALING_FACTOR } else { gain }
        };
        let Some((_, change, response)) = rivals.into_iter().max_by(|a, b| merit(a).total_cmp(&merit(b))) else {
            return Ok(None);
        };
        let is_misfit = !change.rescales() && self.context.options.local != Local::No && {
            let [errors, sizes] = self.clustering(best);
            errors || sizes && change == Change::HeavyTails
        };
        Ok((!is_misfit).then_some((change, response)))
    }

    /// Whether the rows share their standardised errors with their nearest neighbours under the pilot's bandwidths, by Moran's I;
    /// and whether they share those errors' sizes.
    fn clustering(&self, Contender { found, .. }: &Contender) -> [bool; 2] {
        let n = found.left_out.len();
        let points = Coordinates { dim: self.data.x.dim(), values: self.data.x.rows(n) };
        let index = Index::new(&points, &found.pilot.bandwidths, 0..n);
        let nearest =
            |row: usize| index.nearest(points.row(row), 2).into_iter().find(|&other| other != row).unwrap_or(row);
        let neighbours: Vec<usize> = (0..n).into_par_iter().map(nearest).collect();
        [|score| score, f64::abs].map(|of: fn(f64) -> f64| {
            let own: Vec<f64> = found.left_out.iter().map(|row| of(row.error / row.sd)).collect();
            let theirs: Vec<f64> = neighbours.iter().map(|&other| own[other]).collect();

            correlation(&own, &theirs) > self.context.tuning.response.misfit.max(3.0 / (n as f64).sqrt())
        })
    }

    /// The `best` response with a change, and the nats that this gains around its left-out means.
    fn changed(&self, best: &Contender, change: Change) -> Result<Option<(Response, f64)>> {
        let Contender { response, rows, found } = best;
        let n = rows.len();
        let y = &self.responses.y[..n];
        let under = |family, transform| response.under(family, transform, self.responses, self.context.options);
        // The search's own standard deviations may all be too wide or too narrow.
        let standardised = |density: &dyn Fn(f64, f64) -> f64| {
            best_total(n, |row, log| {
                density(found.left_out[row].error / found.left_out[row].sd, log) - rows[row].sd.ln()
            })
        };
        let mut own = standardised(&gaussian);
        if response.map.transform == Transform::Identity {
            own = own.max(rows.iter().map(|row| row.log_density).sum());
        }
        let floored = |density: &dyn Fn(f64, f64, f64) -> f64| {
            let total =
                |floor: f64| best_total(n, |row, log| density(y[row], rows[row].predicted.max(floor).ln(), log));
            FLOORS.into_iter().map(|share| total(share * mean(y))).fold(f64::MIN, f64::max)
        };
        Ok(Some(match change {
            Change::Counts => {
                let total = floored(&|y, predictor, log| Family::NegativeBinomial.given(log).log_density(y, predictor));
                (
                    under(Some(Family::NegativeBinomial), Transform::Log),
                    total - rows.iter().map(LeftOutRow::log_probability).sum::<f64>(),
                )
            }
            Change::Logarithm => {
                let density = |y: f64, predictor: f64, log: f64| {
                    gaussian(y.ln() - predictor + 0.5 * (2.0 * log).exp(), log) - y.ln()
                };
                (under(None, Transform::Log), floored(&density) - own)
            }
            Change::HeavyTails => {
                let total = standardised(&|score, log| Family::Student.given(log).log_density(score, 0.0));
                (under(Some(Family::Student), Transform::Identity), total - own)
            }
            Change::VaryingNoise => {
                let scores: Vec<f64> = rows.iter().map(|row| row.score).collect();
                if !size_varies(&self.data.x.prefix(n), &scores) {
                    return Ok(None);
                }
                self.with_varying_noise(best)?
            }
        }))
    }

    fn with_varying_noise(&self, Contender { response, found, .. }: &Contender) -> Result<(Response, f64)> {
        let weight = |row: usize| self.responses.auxiliary.weights.as_ref().map(|weights| weights[row]);
        let error = |row: usize| found.left_out[row].error / response.model.given_variance(weight(row)).sqrt();
        let errors: Vec<f64> = (0..found.left_out.len()).map(error).collect();
        let (noise, gain) = varying_noise(self.context, &self.data.x.prefix(errors.len()), &errors)?;
        let mut response = response.clone();
        response.model.varying = Some(noise);
        Ok((response, gain))
    }

    /// The nats that a `rival`'s left-out rows gain, unless it loses. A law that gives up on the hard rows can gain by that
    /// and still predict worse.
    fn gain(&self, rival: &Contender, best: &Contender, change: Change) -> Option<f64> {
        let n = rival.rows.len().min(best.rows.len());
        let density = |row: &LeftOutRow| {
            if change == Change::Counts && !row.is_discrete { row.log_probability() } else { row.log_density }
        };
        let [after, before] = [rival, best].map(|each| each.rows[..n].iter().map(density).sum::<f64>());
        let unit = rms(&self.responses.y[..n]);
        let closeness = |each: &Contender| -> Vec<f64> {
            each.rows[..n].iter().zip(&self.responses.y).map(|(row, y)| -((y - row.predicted) / unit).powi(2)).collect()
        };
        let rules = self.context.tuning.response;
        let [own, others] = [rival, best].map(closeness);
        let blocks = self.context.blocks.map(|blocks| &blocks.of_rows[..]);
        let is_worse = !change.rescales()
            && mean(&own) / mean(&others) > rules.error_ratio.powi(2)
            && beats(&others, &own, blocks, rules.errors);

        (after > before && !is_worse && !rival.found.cut_short).then_some(after - before)
    }

    /// Goes over to Poisson if that predicts the left-out rows about as well, around the same f.
    fn try_poisson(&self, best: &mut Contender) {
        let poisson = Family::Poisson.given(0.0);
        let rows = best.found.left_out.iter();
        let loss: f64 =
            rows.filter_map(|row| Some(row.log_density - row.predictor?.law(poisson).log_density(row.observed))).sum();
        let is_poisson = loss < self.context.tuning.response.dispersion_nats;
        let verb = if is_poisson { "vary no more" } else { "vary more" };
        best.response.model.reason += &format!(", and the counts {verb} than Poisson's do");
        if is_poisson {
            best.response.family = Some(Family::Poisson);
            best.found.change_family(Family::Poisson);
        }
    }
}
