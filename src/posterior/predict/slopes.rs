//! The gradient of f in its inputs.
//!
//! For the most important inputs, a slope's sd includes the Nyström variance of each node's slope. It leaves out how a
//! hidden residual moves the later layers' slopes.

use std::ops::Range;

use rayon::prelude::*;

use super::deep::NystromVariance;
use super::draw::PreparedDraw;
use super::member::MemberPredictor;
use super::{BATCH, HELD, Predictor};
use crate::data::{Points, TILE, Transform, Variable, spans};
use crate::density::{Forward, Sensitivity};
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::model::{Observation, State};
use crate::stats::{mixture_moments, saturated};

/// The slopes of this many variables, the most important ones, get their Nyström variance. It is next to nothing along an
/// inactive input.
const NYSTROM_VARIABLES: usize = 32;
/// The most that one draw's slope of the link may exceed another's by, which keeps the squares finite.
const MAX_LINK_RATIO: f64 = 1e120;

/// The posterior of one partial derivative of f at one row, in the response's units per unit of the input.
///
/// The mean is that of the function that the knots carry, with any local component and linear part. `sd` also holds the Nyström variance
/// of the nodes' own slopes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Slope {
    /// Its mean.
    pub mean: f64,
    /// Its standard deviation.
    pub sd: f64,
}

impl Predictor<'_> {
    /// The gradient of f at `x`, by row and input. A category or a boolean has no slope. In a row with gaps it is
    /// taken at typical values of those.
    pub fn gradients(&self, x: &[f64]) -> Result<Vec<Vec<Option<Slope>>>> {
        let scaling = self.run().scaling();
        let most = (HELD / (BATCH * scaling.inputs.len())).max(TILE) * scaling.variables.len();
        let mut rows = Vec::new();
        for block in self.blocks(x)?.flat_map(|block| block.chunks(most)) {
            let typical = self.typical(block);
            let slopes = self.members.iter().map(|(_, own)| own.slopes(&typical)).collect::<Result<Vec<_>>>()?;
            let beyond = self.beyond(&typical);
            let mixed = |variable: usize, row: usize| {
                let parts =
                    self.weights_at(beyond[row], None).map(|(place, weight)| (weight, slopes[place][variable][row]));
                let parts = parts.map(|(weight, own)| (weight, own.mean, own.sd));
                let [mean, sd] = mixture_moments(parts);
                scaling.variables[variable].is_numeric().then_some(Slope { mean, sd })
            };
            let d = scaling.variables.len();
            rows.extend((0..block.len() / d).map(|row| (0..d).map(|variable| mixed(variable, row)).collect()));
        }
        self.with_hurdle_slopes(rows, x)
    }
}

impl MemberPredictor {
    /// The slopes by variable and row.
    fn slopes(&self, x: &[f64]) -> Result<Vec<Vec<Slope>>> {
        let scaling = &self.member.record.scaling;
        let free = scaling.points(x);
        let (points, linear) = (scaling.held(&free), self.member.record.linear_means(&free));
        let n = points.count();
        let spans = spans(&scaling.variables);
        // The work is on the model's scale, at unit speed, so that no square leaves the floats' range.
        let velocities = scaling.velocities(x);
        let speed = |i: usize, span: &Range<usize>| span.clone().map(|j| velocities.at(i, j)).fold(0.0, f64::hypot);
        let direction = |i: usize, j: usize, span: &Range<usize>| {
            if span.contains(&j) && velocities.at(i, j) != 0.0 { velocities.at(i, j) / speed(i, span) } else { 0.0 }
        };
        let process = self.local.as_ref().map(|local| &local.process).filter(|own| !own.component.is_noise_only());
        let block = process.map(|process| process.block(&points)).transpose()?;
        // r has the most important inputs as coordinates, and next to no slope along any other.
        let is_coordinate =
            |span: &Range<usize>| process.is_some_and(|own| own.component.inputs.iter().any(|j| span.contains(j)));
        let derivative = |(span, variable): (&Range<usize>, &Variable)| {
            let block = block.as_ref().filter(|_| variable.is_numeric() && is_coordinate(span))?;
            Some(block.derivatives(&points, &Points::from_fn(n, points.dim(), |i, j| direction(i, j, span))))
        };
        let derivatives: Vec<_> = spans.iter().zip(&scaling.variables).map(derivative).collect();
        let weight = self.member.record.local.as_ref().map_or(1.0, |local| local.parameters.deep_weight);
        let noise_slopes: Vec<Vec<f64>> =
            spans.iter().map(|span| self.noise_slopes(&points, |i, j| direction(i, j, span))).collect();
        let with_links = |draw: usize| -> Result<_> {
            let (state, draw) = (&self.member.states[draw], self.prepared(draw)?);
            let residuals = block.as_ref().map_or(Vec::new(), |block| block.residuals(|x| draw.compose(x)));
            let links =
                self.link_slopes(&draw, state, &points, &linear, block.as_ref().map(|block| block.means(&residuals)));
            Ok((state, draw, residuals, links))
        };
        // A link's slope may have any size too, so at each point it counts in units of the first draw's.
        let (.., first) = with_links(self.draws.indices[0])?;
        let units: Vec<f64> = first.iter().map(|link| if link.is_normal() { link.abs() } else { 1.0 }).collect();
        let of_draw = |&draw: &usize| {
            let (state, draw, residuals, links) = with_links(draw)?;
            let gradient = gradient(&draw, &points);
            let factors: Vec<f64> = links
                .iter()
                .zip(&units)
                .map(|(link, unit)| (link / unit).clamp(-MAX_LINK_RATIO, MAX_LINK_RATIO))
                .collect();
            let slope = |at: usize| {
                let (variable, i) = (at / n, at % n);
                let span = &spans[variable];
                let both = block.as_ref().zip(derivatives[variable].as_ref());
                let local = both.map_or(0.0, |(block, own)| block.weighted(i, &own[i].0, &residuals));
                let of_noise =
                    noise_slopes[variable].get(i).map_or(0.0, |slope| slope * self.member.record.usual_noise(state));
                factors[i]
                    * (weight * span.clone().map(|j| gradient.at(i, j) * direction(i, j, span)).sum::<f64>()
                        + local
                        + of_noise)
            };
            Ok(((0..spans.len() * n).map(slope).collect::<Vec<f64>>(), residuals, factors))
        };
        let count = self.draws.indices.len() as f64;
        let mut sums = vec![[0.0; 2]; spans.len() * n];
        let mut residuals = vec![0.0; block.as_ref().map_or(0, |block| block.indices.len())];
        let (mut mean_links, mut squared_links) = (vec![0.0; n], vec![0.0; n]);
        for batch in self.draws.indices.chunks(BATCH) {
            for (slopes, own, links) in batch.par_iter().map(of_draw).collect::<Result<Vec<_>>>()? {
                add_scaled(&mut residuals, 1.0 / count, &own);
                add_scaled(&mut mean_links, 1.0 / count, &links);
                squared_links.iter_mut().zip(links).for_each(|(sum, link)| *sum += link * link / count);
                for ([sum, squares], slope) in sums.iter_mut().zip(slopes) {
                    *sum += slope;
                    *squares += slope * slope;
                }
            }
        }
        let factors = block.as_ref().map_or(Vec::new(), |block| block.factors(&residuals));
        let nystrom = self.nystrom_slopes(&points, |variable| {
            Points::from_fn(n, points.dim(), |i, j| direction(i, j, &spans[variable]))
        });
        let lines: Vec<_> = spans
            .iter()
            .enumerate()
            .map(|(variable, span)| self.linear_slopes(x, &free, variable, span.clone()))
            .collect();
        let slope = |variable: usize, i: usize| {
            let [sum, squares] = sums[variable * n + i];
            let local = derivatives[variable].as_ref().map_or(0.0, |derivatives| factors[i] * derivatives[i].1);
            let variance = (squares - sum * sum / count).max(0.0) / (count - 1.0)
                + squared_links[i] * (local + nystrom[variable][i]);
            let scale = saturated(units[i] * speed(i, &spans[variable]) * scaling.response.unit);
            let [line, line_sd] =
                lines[variable][i].map(|own| saturated(own * scaling.response.unit * units[i] * mean_links[i]));
            Slope {
                mean: saturated(scale * (sum / count) + line),
                sd: saturated((scale * variance.sqrt()).hypot(line_sd)),
            }
        };
        Ok((0..spans.len()).map(|variable| (0..n).map(|i| slope(variable, i)).collect()).collect())
    }

    /// At each point, the expected response's slope in f under one draw, over the map's unit. `linear` has the linear part there, and `local` r.
    fn link_slopes(
        &self,
        draw: &PreparedDraw,
        state: &State,
        points: &Points,
        linear: &[f64],
        local: Option<Vec<f64>>,
    ) -> Vec<f64> {
        let record = &self.member.record;
        let model = &record.scaling.response_model;
        if record.scaling.response.transform == Transform::Identity && record.observation() != Observation::Labels {
            return vec![1.0; points.count()];
        }
        let slope = |(i, f): (usize, f64)| {
            let f = record.local.as_ref().zip(local.as_ref()).map_or(f, |(component, r)| component.shrunk(f) + r[i]);
            record.expected_slope(
                f + linear[i],
                record.usual_noise(state) * model.variance(points, i, None) / model.usual_variance(),
            )
        };
        draw.compose(points).into_iter().enumerate().map(slope).collect()
    }

    /// Under a logarithm, noise that varies moves the mean as a slope of f would. These are such slopes along a `direction`,
    /// for a usual noise of 1.
    fn noise_slopes(&self, points: &Points, direction: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        const STEP: f64 = 1e-5;
        let scaling = &self.member.record.scaling;
        let varying = scaling.response_model.varying.as_ref();
        let Some(noise) = varying.filter(|_| scaling.response.transform == Transform::Log) else { return Vec::new() };
        let moved =
            |by: f64| Points::from_fn(points.count(), points.dim(), |i, j| points.at(i, j) + by * direction(i, j));
        let [up, down] = [STEP, -STEP].map(moved);
        let slope = |i: usize| (noise.at(&up, i) - noise.at(&down, i)) / (2.0 * STEP);
        (0..points.count()).map(|i| 0.5 * scaling.response.unit * slope(i) / noise.mean).collect()
    }

    /// By variable and point, the Nyström variance of the slope at each variable's `velocities`. As much of it counts as
    /// does of f's own.
    fn nystrom_slopes(&self, points: &Points, velocities: impl Fn(usize) -> Points + Sync) -> Vec<Vec<f64>> {
        let member = &self.member;
        let counted = |own @ NystromVariance { all, open, .. }| match &member.record.local {
            Some(local) => (own.beyond(local.max_nystrom) / all).max(0.0),
            None => self.discount.factor(open) * if open < all { open / all } else { 1.0 },
        };
        let shares: Vec<f64> = self.nystrom_variances(points).into_iter().map(counted).collect();
        let importance = |variable: usize| member.importance.iter().map(|draw| draw[variable].to_f64()).sum::<f64>();
        let mut ranked: Vec<(f64, usize)> =
            (0..member.record.scaling.variables.len()).map(|j| (importance(j), j)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let sensitivities: Vec<_> = self.few.par_iter().map(|(_, draw)| Sensitivity::new(draw, points)).collect();
        let mut all = vec![vec![0.0; points.count()]; ranked.len()];
        for &(_, variable) in
            ranked.iter().filter(|&&(_, j)| member.record.scaling.variables[j].is_numeric()).take(NYSTROM_VARIABLES)
        {
            let velocities = velocities(variable);
            let of_draws =
                (&sensitivities, &self.few).into_par_iter().map(|(at, (_, draw))| at.slope_variance(draw, &velocities));
            for (own, (weight, _)) in of_draws.collect::<Vec<_>>().iter().zip(&self.few) {
                add_scaled(&mut all[variable], *weight, own);
            }
            all[variable].iter_mut().zip(&shares).for_each(|(variance, share)| *variance *= share);
        }
        all
    }
}

/// One draw's gradient in the model's inputs.
fn gradient(draw: &PreparedDraw, points: &Points) -> Points {
    Forward::new(&draw.network, |layer, node| &draw.nodes[layer][node].0, points)
        .slopes(&draw.network, 0)
        .swap_remove(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, plain, problem, shape};

    #[test]
    fn it_matches_finite_differences_at_every_depth() {
        for widths in [&[][..], &[2], &[3, 2]] {
            let (data, model, mut state) = problem(70, &shape(3, widths, 8, 9), 1);
            state.values[state.shape.last().whitened].iter_mut().for_each(|value| *value *= 0.3);
            let got =
                gradient(&PreparedDraw::new(crate::density::Factored::at_knots(&model, &state).unwrap()), &data.x);
            for j in 0..3 {
                let [up, down] = [1e-6, -1e-6].map(|step| {
                    let moved = Points::from_fn(70, 3, |i, k| data.x.at(i, k) + if k == j { step } else { 0.0 });
                    plain::function(&model, &state, &moved.rows(70))
                });
                let expected: Vec<f64> = up.iter().zip(down).map(|(up, down)| (up - down) / 2e-6).collect();
                assert!(expected.iter().any(|slope| slope.abs() > 1e-4), "{widths:?}");
                assert_close("slopes", &got.column(j), &expected, 1e-5, 1e-2);
            }
        }
    }
}
