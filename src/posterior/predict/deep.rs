//! The predictive laws of a member without the local component.
//!
//! Near the training rows f is the function that the knots carry, and its Nyström variance is added to first order. Away
//! from them each node's residual is drawn, in antithetic pairs, and goes through the later layers.

use rayon::prelude::*;

use super::draw::PreparedDraw;
use super::law::Law;
use super::member::{Draws, MemberPredictor};
use super::path::{Residual, path};
use crate::compute::Discount;
use crate::compute::meter::InPass;
use crate::data::Points;
use crate::density::Sensitivity;
use crate::error::Result;
use crate::linalg::{add_scaled, dot};
use crate::random::{Purpose, stream};
use crate::stats::{mean, normal_scores, variance};

/// A row is away if its Nyström standard deviation is over this many times that of the training rows, and over this share
/// of the response's.
const AWAY_RATIO: f64 = 3.0;
const AWAY_SHARE: f64 = 0.1;
/// Such a row is far if that is over this share of the response's too, or if one of its inputs is held.
const FAR_SHARE: f64 = 0.5;
/// With fewer draws their own quantiles are too noisy, and f's interval is a Gaussian's.
const QUANTILE_DRAWS: usize = 400;

pub(super) struct NystromVariance {
    pub all: f64,
    /// What the discount of the jitter's part leaves.
    pub open: f64,
    without_jitter: f64,
}

impl NystromVariance {
    /// What counts beside a local component, which takes the place of the `usual` variance and of all the jitter's. That part
    /// differs between draws, and may be many times the noise.
    pub fn beyond(&self, usual: f64) -> f64 {
        (self.all - usual).min(self.without_jitter).max(0.0)
    }
}

impl Draws {
    /// From f by draw and point.
    fn mixtures(&self, values: &[Vec<f64>]) -> Vec<Law<'_>> {
        let law = |row: usize| Law::Mixture {
            values: column(values, row),
            noise_sds: self.noise_sds[..].into(),
            gaussian: None,
        };
        (0..values[0].len()).into_par_iter().map(law).collect()
    }
}

impl MemberPredictor {
    pub(super) fn deep_laws(&self, points: &Points) -> Result<Vec<Law<'_>>> {
        if self.all_draws {
            return Ok(self.draws.mixtures(&self.with_far_inputs_held(points, |points| self.on_device(points))?));
        }
        let scaling = &self.member.record.scaling;
        let seen = self.member.record.validation.as_ref();
        let nystrom = self.nystrom_variances(points);
        let held = scaling.held(points);
        let is_within = |share: f64, row: usize| {
            let limit = seen.map_or(0.0, |seen| (AWAY_RATIO * seen.left_over_sd).max(share * seen.on_scale_of_f()[1]));
            nystrom[row].all.sqrt() * scaling.response.unit < limit && is_same(points, &held, row)
        };
        let (near, others): (Vec<usize>, Vec<usize>) = (0..points.count()).partition(|&row| is_within(AWAY_SHARE, row));
        let (away, far): (Vec<usize>, Vec<usize>) = others.into_iter().partition(|&row| is_within(FAR_SHARE, row));

        let mut laws: Vec<(usize, Law)> = Vec::new();
        if !near.is_empty() {
            let values = self.on_device(&points.select(&near))?;
            let bound = self.member.record.model.last_bound();
            let scores = normal_scores(values.len(), &mut stream(0, Purpose::Nystrom, 0));
            let noise_sds = &self.draws.noise_sds[..];
            laws.par_extend(near.par_iter().enumerate().map(|(place, &row)| {
                let own = column(&values, place);
                let Discount { share, .. } = self.discount;
                let open = nystrom[row].open;
                // An inflation holds for the variance between the draws too.
                let more = if share > 1.0 {
                    self.discount.factor(open) * (open + variance(&own)) - variance(&own)
                } else {
                    share * open
                };
                let values = widened(own, more, &scores, bound);
                (
                    row,
                    Law::Mixture {
                        gaussian: (values.len() < QUANTILE_DRAWS).then_some(bound),
                        values,
                        noise_sds: noise_sds.into(),
                    },
                )
            }));
        }
        for (rows, draws) in [(away, &self.draws), (far, &self.far)].into_iter().filter(|(rows, _)| !rows.is_empty()) {
            let pairs = |points: &Points| self.paths(&draws.indices, points, Residual::Antithetic);
            let values = self.with_far_inputs_held(&points.select(&rows), pairs)?;
            laws.extend(rows.into_iter().zip(draws.mixtures(&values)));
        }
        laws.sort_unstable_by_key(|&(row, _)| row);
        Ok(laws.into_iter().map(|(_, law)| law).collect())
    }

    /// At each point the Nyström variance of f, to first order. The clip bounds it, which that formula does not know.
    pub(super) fn nystrom_variances(&self, points: &Points) -> Vec<NystromVariance> {
        let Discount { jitter, of_jitter, .. } = self.discount;
        let of_draw = |draw| Sensitivity::new(draw, points).nystrom_parts(draw, |bandwidths| jitter.at(bandwidths));
        let draws: Vec<Vec<[f64; 2]>> = self.few.par_iter().map(|(_, draw)| of_draw(draw)).collect();
        let less = |share: f64, row: usize| {
            draws
                .iter()
                .zip(&self.few)
                .map(|(draw, (weight, _))| weight * (draw[row][0] - share * draw[row][1]).min(1.0))
                .sum()
        };
        (0..points.count())
            .map(|row| NystromVariance {
                all: less(0.0, row),
                open: less(of_jitter, row),
                without_jitter: less(1.0, row),
            })
            .collect()
    }

    /// What [`Self::on_device`] gives, of some draws and on the CPU.
    pub(super) fn on_cpu(&self, draws: &[usize], points: &Points) -> Result<Vec<Vec<f64>>> {
        if self.all_draws { self.paths(draws, points, Residual::Shared) } else { self.composed(draws, points) }
    }

    /// f by draw and point, as the knots carry it.
    pub(super) fn composed(&self, draws: &[usize], points: &Points) -> Result<Vec<Vec<f64>>> {
        let compose = |draw: &PreparedDraw| {
            let _timed = InPass::begin();
            draw.compose(points)
        };
        draws.par_iter().map(|&draw| self.prepared(draw).map(|draw| compose(&draw))).collect()
    }

    /// f by draw and point. The second halves of antithetic pairs follow all the first.
    pub(super) fn paths(&self, draws: &[usize], points: &Points, residual: Residual) -> Result<Vec<Vec<f64>>> {
        let purpose = if matches!(residual, Residual::Joint) { Purpose::Paths } else { Purpose::Nystrom };
        let draw = |&draw: &usize| {
            let rng = &mut stream(self.member.record.seed, purpose, draw);
            Ok(path(&*self.prepared(draw)?, points, self.discount, residual, rng))
        };
        let mut paths: Vec<Vec<f64>> = draws.par_iter().map(draw).collect::<Result<_>>()?;
        if matches!(residual, Residual::Antithetic) {
            let seconds: Vec<_> = paths.iter_mut().map(|path| path.split_off(points.count())).collect();
            paths.extend(seconds);
        }
        Ok(paths)
    }

    /// f by draw and point, with the far inputs held at their limits. What holding them changes becomes doubt: it is
    /// added to half of the draws and taken from the others.
    pub(super) fn with_far_inputs_held(
        &self,
        points: &Points,
        paths: impl Fn(&Points) -> Result<Vec<Vec<f64>>>,
    ) -> Result<Vec<Vec<f64>>> {
        let held = self.member.record.scaling.held(points);
        let mut values = paths(&held)?;
        let far: Vec<usize> = (0..points.count()).filter(|&row| !is_same(points, &held, row)).collect();
        if far.is_empty() {
            return Ok(values);
        }
        for (draw, (values, free)) in values.iter_mut().zip(paths(&points.select(&far))?).enumerate() {
            // The Thue–Morse sequence is balanced within each chain, whatever their number.
            let sign = if draw.count_ones() % 2 == 0 { 1.0 } else { -1.0 };
            far.iter().zip(free).for_each(|(&row, free)| values[row] += sign * (free - values[row]));
        }
        Ok(values)
    }
}

fn is_same(points: &Points, others: &Points, row: usize) -> bool {
    (0..points.dim()).all(|j| points.at(row, j) == others.at(row, j))
}

pub(super) fn column(values: &[Vec<f64>], row: usize) -> Vec<f64> {
    values.iter().map(|draw| draw[row]).collect()
}

/// The values with so much more variance and the same mean, but for the clip. The centred `scores` give its shape.
pub(super) fn widened(mut values: Vec<f64>, variance: f64, scores: &[f64], bound: f64) -> Vec<f64> {
    // A small residual does not take a draw off the clip.
    let variance = variance * values.iter().filter(|value| value.abs() < bound).count() as f64 / values.len() as f64;
    let centre = mean(&values);
    let deviations: Vec<f64> = values.iter().map(|value| value - centre).collect();
    let mut scores = scores.to_vec();
    let slope = dot(&scores, &deviations) / dot(&deviations, &deviations).max(1e-300);
    add_scaled(&mut scores, -slope, &deviations);
    let size = (variance * (values.len() - 1) as f64 / dot(&scores, &scores).max(1e-300)).sqrt();
    add_scaled(&mut values, size, &scores);
    values.into_iter().map(|value| value.clamp(-bound, bound)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widening_adds_its_variance_exactly_and_keeps_the_mean() {
        let values = vec![0.1, 0.3, -0.2, 0.15, 0.0, 0.2];
        let scores = normal_scores(6, &mut stream(0, Purpose::Nystrom, 0));
        let wider = widened(values.clone(), 0.01, &scores, 1.0);
        assert!(
            (mean(&wider) - mean(&values)).abs() < 1e-12 && (variance(&wider) - variance(&values) - 0.01).abs() < 1e-12
        );
        assert_eq!(widened(vec![1.0; 6], 0.01, &scores, 1.0), [1.0; 6]);
    }
}
