//! Predictions from one member's draws.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::draw::PreparedDraw;
use super::gaps::{Completed, HotDeck};
use super::gpu::OnCard;
use super::law::Law;
use super::path::Residual;
use super::response::ResponseLaw;
use super::thinning::{Thinning, least_draws};
use super::{CACHED_NUMBERS, FAR_DRAWS, HELD};
use crate::compute::Discount;
use crate::data::TILE;
use crate::density::Factored;
use crate::error::Result;
use crate::local::Process;
use crate::model::NOISE;
use crate::posterior::loo::nystrom_share;
use crate::posterior::{factored, few_draws, local_process, thinned};
use crate::stats::{mean, variance};
use crate::store::{Member, Record};

/// Rows whose completions are held at once.
const COMPLETED_ROWS: usize = 256;
/// The Nyström variance to first order comes from this many times fewer draws than thinning keeps at least.
const NYSTROM_THINNING: usize = 12;

pub struct MemberPredictor {
    pub member: Arc<Member>,
    /// Its weight, which is also its share of the caches and of the work.
    share: f64,
    /// The draws that it uses, and those for rows far from the data.
    pub draws: Draws,
    pub far: Draws,
    /// Whether those are all, each with a Nyström residual of its own.
    pub all_draws: bool,
    /// The draws that give the Nyström variance to first order.
    pub few: Vec<Factored>,
    /// Room for some draws by their indices, once they are prepared.
    cache: BTreeMap<usize, OnceLock<Arc<PreparedDraw>>>,
    pub discount: Discount,
    pub local: Option<LocalPredictor>,
    /// Made when a row first lacks an input.
    hot_deck: OnceLock<HotDeck>,
    /// Where the draws are evaluated, if not on the CPU.
    pub card: Option<OnCard>,
}

/// A training row's residual under each of some draws.
pub type RowResiduals = Arc<[f32]>;

pub struct LocalPredictor {
    pub process: Process,
    /// Room for the first training rows' residuals under the predictor's draws.
    pub cache: Vec<OnceLock<RowResiduals>>,
}

impl LocalPredictor {
    /// It keeps the residuals of up to `cached` training rows.
    pub fn new(member: &Member, cached: usize) -> Result<Option<Self>> {
        let cached = member.record.rows.min(cached);
        Ok(local_process(member)?.map(|process| Self { process, cache: vec![OnceLock::new(); cached] }))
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
    /// It thins the draws unless `all_draws` is set.
    pub fn new(member: Arc<Member>, share: f64, all_draws: bool) -> Result<Self> {
        let Record { chains, validation, model, .. } = &member.record;
        let draws = if all_draws { (0..member.states.len()).collect() } else { Thinning::of(&member).draws };
        let far = thinned(member.states.len(), *chains, FAR_DRAWS);
        let largest = member.states.iter().map(|state| PreparedDraw::size(&state.shape)).max().unwrap_or(1);
        let room = (share * CACHED_NUMBERS as f64) as usize;
        let few = ((share * least_draws(member.states.len()) as f64) as usize).div_ceil(NYSTROM_THINNING);
        Ok(Self {
            local: LocalPredictor::new(&member, 2 * room / draws.len())?,
            hot_deck: OnceLock::new(),
            all_draws,
            few: few_draws(&member, few.max(1))?,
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
            card: None,
            share,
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

    /// So many joint draws of f at a block of rows, by row and draw.
    pub fn joint_draws(&self, x: &[f64], count: usize) -> Result<Vec<Vec<f64>>> {
        let record @ Record { scaling, chains, .. } = &self.member.record;
        let total = self.member.states.len();
        // An index past the member's draws stands for one of those with another random stream.
        let rest = count % total;
        let spaced = thinned(total, *chains, rest);
        let last_round = (0..rest).map(|draw| count - rest + spaced[draw * spaced.len() / rest]);
        let draws: &Vec<usize> = &(0..count - rest).chain(last_round).collect();
        let mut rows = Vec::new();
        let most = (HELD / count).max(1) * scaling.variables.len();
        let whole = |block: &[f64]| -> Result<Vec<Vec<f64>>> {
            let points = scaling.points(block);
            let values = match &self.local {
                Some(local) => local.draws(self, draws, &points)?,
                None => self.with_far_inputs_held(&points, |points| self.paths(draws, points, Residual::Joint))?,
            };
            let row = |row: usize| {
                let f: Vec<f64> = values.iter().map(|draw| draw[row]).collect();
                let shift = scaling.response_shift(mean(&f), variance(&f).sqrt());
                let share =
                    scaling.response_model.variance(&points, row, None) / scaling.response_model.usual_variance();
                let noise = |draw: usize| share * record.usual_noise(&self.member.states[draw % total]);
                f.into_iter().zip(draws).map(|(f, &draw)| record.expected(f + shift, noise(draw))).collect()
            };
            Ok((0..values[0].len()).map(row).collect())
        };
        for block in x.chunks(most) {
            let Some(completed) = self.completed(block) else {
                rows.extend(whole(block)?);
                continue;
            };
            for completed in completed {
                let all = completed
                    .x
                    .chunks(most.min(self.block_rows() * scaling.variables.len()))
                    .map(whole)
                    .collect::<Result<Vec<_>>>()?
                    .concat();
                rows.extend(completed.rows.iter().map(|row| row.draws(&all)));
            }
        }
        Ok(rows)
    }

    /// Some rows with their gaps filled, a few at a time, unless they have none.
    fn completed<'x>(&'x self, x: &'x [f64]) -> Option<impl Iterator<Item = Completed>> {
        let scaling = &self.member.record.scaling;
        let has_gaps =
            x.iter().zip(scaling.ignored().iter().cycle()).any(|(value, ignored)| value.is_nan() && !ignored);
        let hot_deck = has_gaps.then(|| self.hot_deck.get_or_init(|| HotDeck::new(&self.member, self.share)))?;
        Some(x.chunks(COMPLETED_ROWS * scaling.variables.len()).map(|x| hot_deck.complete(scaling, x)))
    }

    /// The rows with typical values where the model needs any.
    pub fn typical(&self, x: &[f64]) -> Vec<f64> {
        let d = self.member.record.scaling.variables.len();
        let typical =
            |Completed { x, rows }| rows.iter().flat_map(|row| &x[row.first * d..][..d]).copied().collect::<Vec<_>>();
        self.completed(x).map_or_else(|| x.to_vec(), |completed| completed.flat_map(typical).collect())
    }

    /// The predictive laws at some rows, of which there are no more than a block's.
    pub fn laws(&self, x: &[f64], given: &[f64]) -> Result<Vec<ResponseLaw<'_>>> {
        let record = &self.member.record;
        let model = &record.scaling.response_model;
        let mut laws = Vec::new();
        match self.completed(x) {
            None => laws = self.scaled_laws(x)?,
            Some(all) => {
                for Completed { x, rows } in all {
                    let blocks = x.chunks(self.block_rows() * record.scaling.variables.len());
                    let mut all =
                        blocks.map(|x| self.scaled_laws(x)).collect::<Result<Vec<_>>>()?.into_iter().flatten();
                    laws.extend(rows.iter().filter_map(|row| row.law(&mut all)));
                }
            }
        }
        let laws = laws.into_par_iter().enumerate().map(|(row, mut law)| {
            let given = given.get(row).copied();
            law.scale_noise(model.given_variance(given));
            ResponseLaw::new(record, law, model.offset(given))
        });
        Ok(laws.collect())
    }

    /// Those on the model's scale, at rows without gaps and before their weights.
    fn scaled_laws(&self, x: &[f64]) -> Result<Vec<Law<'_>>> {
        let scaling = &self.member.record.scaling;
        let points = scaling.points(x);
        let mut laws = match &self.local {
            Some(local) => local.laws(self, &points)?,
            None => self.deep_laws(&points)?,
        };
        let varying = scaling.response_model.varying.as_ref().map(|noise| (noise, scaling.held(&points)));
        laws.par_iter_mut().enumerate().for_each(|(row, law)| {
            let [mean, variance, _] = law.moments();
            law.shift(scaling.response_shift(mean, variance.sqrt()));
            law.scale_noise(varying.as_ref().map_or(1.0, |(noise, held)| noise.at(held, row)));
        });
        Ok(laws)
    }
}
