//! Predictions from one member's draws.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::deep::column;
use super::draw::PreparedDraw;
use super::gaps::DONORS;
use super::gpu::OnCard;
use super::hot_deck::Filled;
use super::law::Law;
use super::path::Residual;
use super::response::ResponseLaw;
use super::thinning::{MIN_DRAWS, Thinning, least_draws, stratified};
use super::{CACHED_NUMBERS, FAR_DRAWS, HELD};
use crate::compute::Discount;
use crate::data::{Points, TILE, Transform};
use crate::density::Factored;
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::local::{Process, Tails};
use crate::model::NOISE;
use crate::posterior::loo::nystrom_share;
use crate::posterior::{factored, local_process, thinned};
use crate::random::{Purpose, stream};
use crate::stats::{mean, variance};
use crate::store::{Member, Record};

/// The Nyström variance to first order comes from this many times fewer draws than thinning keeps at least.
const NYSTROM_THINNING: usize = 12;

/// What the laws are asked for. Where only their means are, they may lack any spread that those do not depend on.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// With a turn between 0 and 1 they are one member's means, whose average over evenly spaced turns is the mixture's.
    Means(Option<f64>),
    All,
}

impl Wanted {
    pub fn turn(self) -> Option<f64> {
        if let Self::Means(turn) = self { turn } else { None }
    }
}

/// What draws of new observations need besides the rows.
#[derive(Clone, Copy)]
pub struct Noisy<'a> {
    /// Each row's weight, known noise or exposure, or nothing.
    pub given: &'a [f64],
    /// The index of the first row, which seeds the noise.
    pub first_row: usize,
}

pub struct MemberPredictor {
    pub member: Arc<Member>,
    /// Its place among the run's members.
    pub place: usize,
    /// The donors that it takes for a row with gaps.
    pub donors: usize,
    /// The draws that it uses, and those for rows far from the data.
    pub draws: Draws,
    pub far: Draws,
    /// Whether those are all, each with a Nyström residual of its own.
    pub all_draws: bool,
    /// The draws that give the Nyström variance to first order, with their weights.
    pub few: Vec<(f64, Factored)>,
    /// Room for some draws by their indices, once they are prepared.
    cache: BTreeMap<usize, OnceLock<Arc<PreparedDraw>>>,
    pub discount: Discount,
    pub local: Option<LocalPredictor>,
    /// By input, once a row has needed them: the standard deviation that f gains for each unit beyond its limits.
    pub slope_doubts: OnceLock<Vec<f64>>,
    /// Where the draws are evaluated, if not on the CPU.
    pub card: Option<OnCard>,
}

/// A training row's residual under each of some draws.
pub type RowResiduals = Arc<[f32]>;

pub struct LocalPredictor {
    pub process: Process,
    pub tails: Tails,
    /// Room for the first training rows' residuals under the predictor's draws.
    pub cache: Vec<OnceLock<RowResiduals>>,
}

impl LocalPredictor {
    /// It keeps the residuals of up to `cached` training rows.
    pub fn new(member: &Member, cached: usize) -> Result<Option<Self>> {
        let cached = member.record.rows.min(cached);
        Ok(local_process(member)?.map(|process| Self {
            tails: Tails::new(process.component.parameters.spread),
            process,
            cache: vec![OnceLock::new(); cached],
        }))
    }
}

/// Some of a member's draws, and σ or the dispersion in each.
pub struct Draws {
    pub indices: Vec<usize>,
    pub noise_sds: Vec<f64>,
}

impl Draws {
    fn new(member: &Member, indices: Vec<usize>) -> Self {
        Self { noise_sds: indices.iter().map(|&draw| member.states[draw].values[NOISE].exp()).collect(), indices }
    }
}

impl MemberPredictor {
    /// It thins the draws unless `all_draws` is set. Its weight is its `share` of the caches and of the work.
    pub fn new(member: Arc<Member>, place: usize, share: f64, all_draws: bool) -> Result<Self> {
        let Record { chains, validation, model, .. } = &member.record;
        let draws = if all_draws { (0..member.states.len()).collect() } else { Thinning::of(&member, share).draws };
        let donors = draws.len().max((share * MIN_DRAWS as f64) as usize).min(DONORS);
        let far = thinned(member.states.len(), *chains, FAR_DRAWS.max(least_draws(member.states.len())));
        let largest = member.states.iter().map(|state| PreparedDraw::size(&state.shape)).max().unwrap_or(1);
        let room = (share * CACHED_NUMBERS as f64) as usize;
        let few = ((share * least_draws(member.states.len()) as f64) as usize).div_ceil(NYSTROM_THINNING);
        Ok(Self {
            local: LocalPredictor::new(&member, 2 * room / draws.len())?,
            all_draws,
            few: stratified(&member, few.max(1))?,
            cache: draws.iter().chain(&far).take(room / largest).map(|&draw| (draw, OnceLock::new())).collect(),
            draws: Draws::new(&member, draws),
            far: Draws::new(&member, far),
            discount: Discount {
                jitter: model.jitter,
                of_jitter: validation.as_ref().map_or(0.0, |seen| seen.discounted),
                share: validation.as_ref().map_or(1.0, |seen| {
                    seen.inflation.unwrap_or(nystrom_share(seen.on_scale_of_f()[0], seen.open_sd()))
                }),
            },
            slope_doubts: OnceLock::new(),
            card: None,
            place,
            donors,
            member,
        })
    }

    /// The member's draw of this index, from the cache if that has room for it. Past the last, the draws start again.
    pub(super) fn prepared(&self, draw: usize) -> Result<Arc<PreparedDraw>> {
        let draw = draw % self.member.states.len();
        let room = self.cache.get(&draw);
        if let Some(known) = room.and_then(OnceLock::get) {
            return Ok(known.clone());
        }
        let prepared = Arc::new(PreparedDraw::new(factored(&self.member, draw)?));
        Ok(room.map_or(&prepared, |room| room.get_or_init(|| prepared.clone())).clone())
    }

    /// The number of rows that one call handles most efficiently.
    pub fn block_rows(&self) -> usize {
        let most = if self.local.is_some() { Process::BLOCK_ROWS } else { 4096 };
        (HELD / self.draws.indices.len().max(self.member.record.scaling.inputs.len()))
            .min(most)
            .next_multiple_of(TILE)
            .max(TILE)
    }

    /// So many joint draws at a block of rows, by row and draw: of f, or of new observations if they are `noisy`.
    pub fn joint_draws(&self, filled: &Filled, count: usize, noisy: Option<Noisy>) -> Result<Vec<Vec<f64>>> {
        let record @ Record { scaling, chains, .. } = &self.member.record;
        let total = self.member.states.len();
        // An index past the member's draws stands for one of those with another random stream.
        let rest = count % total;
        let spaced = thinned(total, *chains, rest);
        let last_round = (0..rest).map(|draw| count - rest + spaced[draw * spaced.len() / rest]);
        let draws: &Vec<usize> = &(0..count - rest).chain(last_round).collect();
        let points = scaling.points(&filled.typical);
        let mut values = self.paths_of(draws, &points)?;
        self.complete_draws(filled, draws, &mut values)?;
        let laws = noisy.map(|noisy| self.laws(filled, noisy.given, Wanted::All)).transpose()?;
        let row = |row: usize| {
            let f = column(&values, row);
            let shift = record.response_shift(mean(&f), variance(&f).sqrt());
            if let Some((laws, noisy)) = laws.as_ref().zip(noisy) {
                let rng = &mut stream(record.seed ^ self.place as u64, Purpose::Observations, noisy.first_row + row);
                return f.into_iter().map(|f| laws[row].observe(f + shift, rng)).collect();
            }
            let share = scaling.response_model.variance(&points, row, None) / scaling.response_model.usual_variance();
            let noise = |draw: usize| share * record.usual_noise(&self.member.states[draw % total]);
            f.into_iter().zip(draws).map(|(f, &draw)| record.expected(f + shift, noise(draw))).collect()
        };
        Ok((0..points.count()).into_par_iter().map(row).collect())
    }

    /// Joint draws on the model's scale, by draw and point.
    pub(super) fn paths_of(&self, draws: &[usize], points: &Points) -> Result<Vec<Vec<f64>>> {
        let mut values = match &self.local {
            Some(local) => local.draws(self, draws, points)?,
            None => self.with_far_inputs_held(points, |points| self.paths(draws, points, Residual::Joint))?,
        };
        self.add_to_paths(points, draws, values.iter_mut());
        Ok(values)
    }

    /// The mean of f given each of some draws, by draw and point.
    pub(super) fn means(&self, draws: &[usize], points: &Points) -> Result<Vec<Vec<f64>>> {
        let (held, linear) = (&self.member.record.scaling.held(points), self.member.record.linear_means(points));
        let mut all =
            self.local.as_ref().map_or_else(|| self.composed(draws, held), |local| local.means(self, draws, held))?;
        all.iter_mut().for_each(|values| add_scaled(values, 1.0, &linear));
        Ok(all)
    }

    /// The predictive laws at some rows, of which there are no more than a block's.
    pub fn laws(&self, filled: &Filled, given: &[f64], wanted: Wanted) -> Result<Vec<ResponseLaw<'_>>> {
        let record = &self.member.record;
        let model = &record.scaling.response_model;
        let mut laws = self.scaled_laws(&record.scaling.points(&filled.central), wanted)?;
        self.complete_laws(filled, wanted, &mut laws)?;
        let laws = laws.into_par_iter().enumerate().map(|(row, mut law)| {
            let given = given.get(row).copied();
            law.scale_noise(model.given_variance(given));
            ResponseLaw::new(record, law, model.offset(given))
        });
        Ok(laws.collect())
    }

    /// Those on the model's scale, at rows without gaps and before their weights.
    pub(super) fn scaled_laws(&self, points: &Points, wanted: Wanted) -> Result<Vec<Law<'_>>> {
        let mut laws = self.sampled_laws(points, wanted)?;
        self.add_to_laws(points, wanted, &mut laws);
        Ok(laws)
    }

    /// The same of the deep part and the local component alone.
    fn sampled_laws(&self, points: &Points, wanted: Wanted) -> Result<Vec<Law<'_>>> {
        let record @ Record { scaling, .. } = &self.member.record;
        // The spread moves a mean only under a transform, or where that mean is wild.
        if let Some(local) = &self.local
            && wanted != Wanted::All
            && scaling.response.transform == Transform::Identity
        {
            let values = local.means(self, &self.draws.indices, &scaling.held(points))?;
            let means: Vec<f64> = (0..points.count()).map(|row| mean(&column(&values, row))).collect();
            if means.iter().all(|&mean| record.response_shift(mean, 1.0) == 0.0) {
                return Ok(means
                    .into_iter()
                    .map(|mean| Law::Local { mean, variance: 0.0, noise: 0.0, tails: &local.tails })
                    .collect());
            }
        }
        let mut laws = match &self.local {
            Some(local) => local.laws(self, points)?,
            None => self.deep_laws(points)?,
        };
        let varying = scaling.response_model.varying.as_ref().map(|noise| (noise, scaling.held(points)));
        laws.par_iter_mut().enumerate().for_each(|(row, law)| {
            let [mean, variance, _] = law.moments();
            law.shift(record.response_shift(mean, variance.sqrt()));
            law.scale_noise(varying.as_ref().map_or(1.0, |(noise, held)| noise.at(held, row)));
        });
        Ok(laws)
    }
}
