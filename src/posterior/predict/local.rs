//! Predictions with the local component: under each draw, f plus the kriged residuals of the neighbours.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::HELD;
use super::law::Law;
use super::member::{LocalPredictor, MemberPredictor, RowResiduals};
use crate::data::Points;
use crate::density::Factored;
use crate::error::Result;
use crate::local::Block;
use crate::model::normal;
use crate::random::{Purpose, stream};
use crate::stats::{mean, variance};

/// f + r at some points.
struct Kriged<'a> {
    block: Block<'a>,
    /// Its mean given each draw, by point and draw.
    values: Vec<Vec<f64>>,
    /// The local scale at each point.
    factors: Vec<f64>,
    /// The variance that each has for lying away from the training rows.
    extrapolation: Vec<f64>,
}

impl LocalPredictor {
    pub fn laws(&self, predictor: &MemberPredictor, points: &Points) -> Result<Vec<Law<'static>>> {
        let Kriged { block, values, factors, extrapolation } =
            self.krige(predictor, &predictor.draws.indices, points)?;
        let parameters = &self.process.component.parameters;
        let law = |row: usize| Law::Local {
            mean: mean(&values[row]),
            variance: variance(&values[row]) + factors[row] * block.variance(row) + extrapolation[row],
            noise: factors[row] * parameters.covariance.nugget,
            spread: parameters.spread,
        };
        Ok((0..points.count()).map(law).collect())
    }

    /// Joint draws, by draw and point. All points share one score for their extrapolation.
    pub fn draws(&self, predictor: &MemberPredictor, draws: &[usize], points: &Points) -> Result<Vec<Vec<f64>>> {
        let Kriged { block, values, factors, extrapolation } = self.krige(predictor, draws, points)?;
        let of_draw = |(place, &draw): (usize, &usize)| {
            let rng = &mut stream(predictor.member.record.seed, Purpose::Paths, draw);
            let scale = self.process.component.parameters.spread.draw_scale(rng);
            let shared = normal(rng);
            let value = |(row, deviation): (usize, f64)| {
                values[row][place] + scale * (factors[row].sqrt() * deviation + extrapolation[row].sqrt() * shared)
            };
            block.deviations(rng).into_iter().enumerate().map(value).collect()
        };
        Ok(draws.par_iter().enumerate().map(of_draw).collect())
    }

    fn krige(&self, predictor: &MemberPredictor, draws: &[usize], points: &Points) -> Result<Kriged<'_>> {
        let held = predictor.member.record.scaling.held(points);
        let block = self.process.block(&held)?;
        let residuals = self.residuals(predictor, draws, &block)?;
        let f = self.shrunk(predictor, draws, &held)?;
        let at = |point: usize| {
            let mut values: Vec<f64> = f.iter().map(|draw| draw[point]).collect();
            for (row, weight) in block.weights(point) {
                values.iter_mut().zip(&*residuals[row]).for_each(|(value, &own)| *value += weight * f64::from(own));
            }
            values
        };
        let mean = |row: &RowResiduals| row.iter().map(|&own| f64::from(own)).sum::<f64>() / draws.len() as f64;
        Ok(Kriged {
            values: (0..points.count()).into_par_iter().map(at).collect(),
            factors: block.factors(&residuals.par_iter().map(mean).collect::<Vec<_>>()),
            extrapolation: self.extrapolation(predictor, points, &held),
            block,
        })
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
            let f = self.shrunk(predictor, draws, &block.rows.x.select(part))?;
            for (place, &row) in part.iter().enumerate() {
                let own: RowResiduals = f.iter().map(|draw| (block.rows.y[row] - draw[place]) as f32).collect();
                all[row] =
                    Some(cache.get(block.indices[row]).map_or(&own, |room| room.get_or_init(|| own.clone())).clone());
            }
        }
        Ok(all.into_iter().flatten().collect())
    }

    /// The Nyström variance beyond that of the training rows, and the square of what holding far inputs changes.
    fn extrapolation(&self, predictor: &MemberPredictor, points: &Points, held: &Points) -> Vec<f64> {
        let usual = self.process.component.max_nystrom;
        let mut all: Vec<f64> =
            predictor.nystrom_variances(points).iter().map(|own| (own.all - usual).max(0.0)).collect();
        let change = |draw: &Factored| draw.compose(0, points).into_iter().zip(draw.compose(0, held));
        for draw in predictor.few.iter().filter(|_| points != held) {
            for (variance, (free, held)) in all.iter_mut().zip(change(draw)) {
                *variance += (free - held).powi(2) / predictor.few.len() as f64;
            }
        }
        all
    }
}
