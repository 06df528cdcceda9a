//! Predictions with the local component: under each draw, f plus the kriged residuals of the neighbours.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::HELD;
use super::deep::column;
use super::law::Law;
use super::member::{LocalPredictor, MemberPredictor, RowResiduals};
use crate::data::Points;
use crate::density::Factored;
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::local::Block;
use crate::model::normal;
use crate::random::{Purpose, stream};
use crate::stats::{mean, variance};

impl LocalPredictor {
    pub fn laws(&self, predictor: &MemberPredictor, points: &Points) -> Result<Vec<Law<'_>>> {
        let held = predictor.member.record.scaling.held(points);
        let block = self.process.block(&held)?;
        let (values, residuals) = self.krige(predictor, &predictor.draws.indices, &held, Some(&block))?;
        let (factors, extrapolation) = (block.factors(&residuals), self.extrapolation(predictor, points, &held));
        let law = |row: usize| {
            let values = column(&values, row);
            Law::Local {
                mean: mean(&values),
                variance: variance(&values) + factors[row] * block.variance(row) + extrapolation[row],
                noise: factors[row] * self.process.component.parameters.covariance.nugget,
                tails: &self.tails,
            }
        };
        Ok((0..points.count()).into_par_iter().map(law).collect())
    }

    /// The mean of f + r by draw and point, at points whose far inputs are `held`.
    pub fn means(&self, predictor: &MemberPredictor, draws: &[usize], held: &Points) -> Result<Vec<Vec<f64>>> {
        Ok(self.krige(predictor, draws, held, self.kriged_block(held)?.as_ref())?.0)
    }

    /// Joint draws, by draw and point. All points share one score for their extrapolation.
    pub fn draws(&self, predictor: &MemberPredictor, draws: &[usize], points: &Points) -> Result<Vec<Vec<f64>>> {
        let held = predictor.member.record.scaling.held(points);
        let block = self.kriged_block(&held)?;
        let (mut values, residuals) = self.krige(predictor, draws, &held, block.as_ref())?;
        let factors = block.as_ref().map_or(Vec::new(), |block| block.factors(&residuals));
        let sds: Vec<f64> = self.extrapolation(predictor, points, &held).into_iter().map(f64::sqrt).collect();
        values.par_iter_mut().zip(draws).for_each(|(values, &draw)| {
            let rng = &mut stream(predictor.member.record.seed, Purpose::Paths, draw);
            let scale = self.tails.spread.draw_scale(rng);
            add_scaled(values, scale * normal(rng), &sds);
            let deviations = block.iter().flat_map(|block| block.deviations(rng)).zip(&factors);
            values.iter_mut().zip(deviations).for_each(|(value, (own, factor))| *value += scale * factor.sqrt() * own);
        });
        Ok(values)
    }

    /// The points with their neighbours, unless r is 0.
    fn kriged_block(&self, held: &Points) -> Result<Option<Block<'_>>> {
        (!self.process.component.is_noise_only()).then(|| self.process.block(held)).transpose()
    }

    /// The mean of f + r by draw and point, and the mean residuals of the block's rows.
    fn krige(
        &self,
        predictor: &MemberPredictor,
        draws: &[usize],
        held: &Points,
        block: Option<&Block>,
    ) -> Result<(Vec<Vec<f64>>, Vec<f64>)> {
        // Past the member's last draw they start again.
        let index = |draw: &usize| draw % predictor.member.states.len();
        let distinct = Vec::from_iter(BTreeSet::from_iter(draws.iter().map(index)));
        let mut values = self.shrunk(predictor, &distinct, held)?;
        let mut means = Vec::new();
        if let Some(block) = block {
            let is_kept = |draw| predictor.draws.indices.binary_search(draw).is_ok();
            let among = if distinct.iter().all(is_kept) { &predictor.draws.indices } else { &distinct };
            let residuals = self.residuals(predictor, among, block)?;
            means.extend(
                residuals.iter().map(|row| row.iter().map(|&own| f64::from(own)).sum::<f64>() / among.len() as f64),
            );
            let at = |point: usize| {
                let mut r = vec![0.0; among.len()];
                for (row, weight) in block.weights(point).filter(|&(_, weight)| weight != 0.0) {
                    r.iter_mut().zip(&*residuals[row]).for_each(|(r, &own)| *r += weight * f64::from(own));
                }
                r
            };
            let r: Vec<Vec<f64>> = (0..held.count()).into_par_iter().map(at).collect();
            for (values, draw) in values.iter_mut().zip(&distinct) {
                add_scaled(values, 1.0, &column(&r, among.partition_point(|other| other < draw)));
            }
        }
        let of_draw = |draw: &usize| values[distinct.partition_point(|&other| other < index(draw))].clone();
        Ok((draws.iter().map(of_draw).collect(), means))
    }

    /// The part of f that stays beside r, by draw and point.
    fn shrunk(&self, predictor: &MemberPredictor, draws: &[usize], points: &Points) -> Result<Vec<Vec<f64>>> {
        let mut f = match draws == predictor.draws.indices && !predictor.all_draws {
            true => predictor.on_device(points)?,
            false => predictor.composed(draws, points)?,
        };
        f.iter_mut().flatten().for_each(|f| *f = self.process.component.shrunk(*f));
        Ok(f)
    }

    /// The residuals of each of a block's rows.
    fn residuals(&self, predictor: &MemberPredictor, draws: &[usize], block: &Block) -> Result<Vec<RowResiduals>> {
        let cache = if draws == predictor.draws.indices { &self.cache[..] } else { &[] };
        let mut all: Vec<_> =
            block.indices.iter().map(|&row| cache.get(row).and_then(OnceLock::get).cloned()).collect();
        let missing: Vec<usize> = (0..all.len()).filter(|&row| all[row].is_none()).collect();
        for part in missing.chunks(HELD.div_ceil(draws.len())) {
            let (rows, indices) = (&self.process.rows, Vec::from_iter(part.iter().map(|&row| block.indices[row])));
            let f = self.shrunk(predictor, draws, &rows.x.select(&indices))?;
            for (place, &row) in part.iter().enumerate() {
                let own: RowResiduals = f.iter().map(|draw| (rows.y[indices[place]] - draw[place]) as f32).collect();
                all[row] =
                    Some(cache.get(block.indices[row]).map_or(&own, |room| room.get_or_init(|| own.clone())).clone());
            }
        }
        Ok(all.into_iter().flatten().collect())
    }

    /// The Nyström variance beyond that of the training rows, and the square of what holding far inputs changes.
    fn extrapolation(&self, predictor: &MemberPredictor, points: &Points, held: &Points) -> Vec<f64> {
        let usual = self.process.component.max_nystrom;
        let mut all: Vec<f64> = predictor.nystrom_variances(points).iter().map(|own| own.beyond(usual)).collect();
        let change = |draw: &Factored| draw.compose(0, points).into_iter().zip(draw.compose(0, held));
        for (weight, draw) in predictor.few.iter().filter(|_| points != held) {
            for (variance, (free, held)) in all.iter_mut().zip(change(draw)) {
                *variance += weight * (free - held).powi(2);
            }
        }
        all
    }
}
