//! Predictions with the local component: under each draw, f plus the kriged residuals of the neighbours.

use rayon::prelude::*;

use super::law::Law;
use super::{BATCH, Predictor};
use crate::data::Points;
use crate::density::{Factored, Sensitivity};
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::local::{Block, Process};
use crate::model::normal;
use crate::posterior::{few_draws, local_process};
use crate::random::{Purpose, stream};
use crate::stats::{mean, variance};
use crate::store::Run;

pub struct LocalPredictor {
    pub process: Process,
    /// The draws that give the variance of extrapolation.
    few: Vec<Factored>,
}

/// f + r at some points.
struct Kriged<'a> {
    block: Block<'a>,
    /// Its mean given each draw, by draw and point.
    values: Vec<Vec<f64>>,
    /// The local scale at each point.
    factors: Vec<f64>,
    /// The variance that each has for lying away from the training rows.
    extrapolation: Vec<f64>,
}

impl LocalPredictor {
    pub fn new(run: &Run) -> Result<Option<Self>> {
        local_process(run)?.map(|process| Ok(Self { process, few: few_draws(run)? })).transpose()
    }

    pub fn laws(&self, predictor: &Predictor, points: &Points) -> Result<Vec<Law<'static>>> {
        let Kriged { block, values, factors, extrapolation } = self.krige(predictor, &predictor.draws, points)?;
        let parameters = &self.process.component.parameters;
        let law = |row: usize| {
            let values: Vec<f64> = values.iter().map(|draw| draw[row]).collect();
            Law::Local {
                mean: mean(&values),
                variance: variance(&values) + factors[row] * block.variance(row) + extrapolation[row],
                noise: factors[row] * parameters.covariance.nugget,
                spread: parameters.spread,
            }
        };
        Ok((0..points.count()).map(law).collect())
    }

    /// Joint draws, by draw and point. All points share one score for their extrapolation.
    pub fn draws(&self, predictor: &Predictor, draws: &[usize], points: &Points) -> Result<Vec<Vec<f64>>> {
        let Kriged { block, mut values, factors, extrapolation } = self.krige(predictor, draws, points)?;
        (&mut values, draws).into_par_iter().for_each(|(values, &draw)| {
            let rng = &mut stream(predictor.run().record.seed, Purpose::Paths, draw);
            let scale = self.process.component.parameters.spread.draw_scale(rng);
            let shared = normal(rng);
            for (row, deviation) in block.deviations(rng).into_iter().enumerate() {
                values[row] += scale * (factors[row].sqrt() * deviation + extrapolation[row].sqrt() * shared);
            }
        });
        Ok(values)
    }

    fn krige(&self, predictor: &Predictor, draws: &[usize], points: &Points) -> Result<Kriged<'_>> {
        let held = predictor.run().record.scaling.held(points);
        let block = self.process.block(&held)?;
        let of_draw = |&draw: &usize| {
            let draw = predictor.prepared(draw)?;
            let residuals = block.residuals(|x| draw.compose(x));
            let mut values: Vec<f64> =
                draw.compose(&held).into_iter().map(|f| self.process.component.shrunk(f)).collect();
            add_scaled(&mut values, 1.0, &block.means(&residuals));
            Ok((values, residuals))
        };
        let mut values = Vec::with_capacity(draws.len());
        let mut residuals = vec![0.0; block.rows.y.len()];
        for batch in draws.chunks(BATCH) {
            for (own_values, own) in batch.par_iter().map(of_draw).collect::<Result<Vec<_>>>()? {
                values.push(own_values);
                add_scaled(&mut residuals, 1.0 / draws.len() as f64, &own);
            }
        }
        Ok(Kriged {
            values,
            factors: block.factors(&residuals),
            extrapolation: self.extrapolation(points, &held),
            block,
        })
    }

    /// The Nyström variance beyond that of the training rows, and the square of what holding far inputs changes.
    fn extrapolation(&self, points: &Points, held: &Points) -> Vec<f64> {
        let of_draw = |draw: &Factored| {
            let nystrom = Sensitivity::new(draw, points).nystrom_variance(draw);
            let both = draw.compose(0, points).into_iter().zip(draw.compose(0, held));
            // The clip bounds the variance of f, which the first-order formula does not know.
            both.zip(nystrom).map(|((free, held), nystrom)| [nystrom.min(1.0), (free - held).powi(2)]).collect()
        };
        let all: Vec<Vec<[f64; 2]>> = self.few.par_iter().map(of_draw).collect();
        let average = |row: usize, part: usize| all.iter().map(|draw| draw[row][part]).sum::<f64>() / all.len() as f64;
        let excess = |row: usize| (average(row, 0) - self.process.component.max_nystrom).max(0.0) + average(row, 1);
        (0..points.count()).map(excess).collect()
    }
}
