//! Predicts rows that lack an input, by hot-deck multiple imputation: each draw has one donor fill the gaps.

use std::f64::consts::GOLDEN_RATIO;

use rayon::prelude::*;

use super::deep::{column, widened};
use super::hot_deck::{Filled, Gaps};
use super::law::Law;
use super::member::{MemberPredictor, Wanted};
use crate::data::{Points, spans};
use crate::error::Result;
use crate::local::GAUSSIAN;
use crate::random::{Purpose, stream};
use crate::stats::{self, mean, normal_scores};

/// The most donors that a member takes for a row.
pub const DONORS: usize = 64;
/// The mixture over fewer is too uneven, and only its moments are kept.
const MIXED_DONORS: usize = 32;
/// The values of f that each adds to that mixture: with one draw, and with all.
const PARTS: [usize; 2] = [4, 8];

impl MemberPredictor {
    /// The model's inputs at those of the rows `x` that have these `gaps`.
    fn points_of<'g>(&self, x: &[f64], gaps: impl Iterator<Item = &'g Gaps<'g>>) -> Points {
        let scaling = &self.member.record.scaling;
        let d = scaling.variables.len();
        scaling.points(&Vec::from_iter(gaps.flat_map(|gaps| &x[gaps.row * d..][..d]).copied()))
    }

    /// The `central` points of some rows with gaps, each filled by a donor from one of so many `strata`. The members take
    /// different ones from each stratum.
    fn completed(&self, central: &Points, gaps: &[Gaps], stratum: usize, strata: usize) -> Points {
        let scaling = &self.member.record.scaling;
        let share = (stratum as f64 + (0.5 + self.place as f64 * GOLDEN_RATIO).fract()) / strata as f64;
        let (mut points, spans) = (central.clone(), spans(&scaling.variables));
        for (point, gaps) in gaps.iter().enumerate() {
            for (variable, value) in gaps.completion(share) {
                for (j, value) in spans[variable].clone().zip(scaling.variables[variable].expand(value)) {
                    points.set(point, j, scaling.inputs[j].to_model(value));
                }
            }
        }
        points
    }

    /// Takes the `laws` of the central rows to those of the rows with their gaps. Each draw adds what its donor changes.
    pub(super) fn complete_laws<'a>(&'a self, filled: &Filled, wanted: Wanted, laws: &mut [Law<'a>]) -> Result<()> {
        let Filled { typical, central, gaps } = filled;
        if gaps.is_empty() {
            return Ok(());
        }
        if self.all_draws {
            return gaps
                .iter()
                .try_for_each(|gaps| self.mixed_over_donors(typical, gaps).map(|law| laws[gaps.row] = law));
        }
        let (scaling, all) = (&self.member.record.scaling, &self.draws.indices);
        let count = self.donors;
        let draws: Vec<usize> = (0..count).map(|index| all[index * all.len() / count]).collect();
        let central = self.points_of(central, gaps.iter());
        let held = scaling.held(&central);
        let before = self.means(&draws, &central)?;
        let noise = |points: &Points, point| {
            scaling.response_model.varying.as_ref().map_or(1.0, |noise| noise.at(points, point))
        };
        let change = |stratum: usize| {
            let points = self.completed(&central, gaps, stratum, count);
            let (after, points) = (self.means(&draws[stratum..=stratum], &points)?.remove(0), scaling.held(&points));
            let of =
                |point: usize| (after[point] - before[stratum][point], noise(&points, point) / noise(&held, point));
            Ok((0..gaps.len()).map(of).unzip())
        };
        let (changes, noises): (Vec<Vec<f64>>, Vec<Vec<f64>>) =
            (0..count).into_par_iter().map(change).collect::<Result<_>>()?;
        let learnt = self.points_of(typical, gaps.iter().filter(|gaps| gaps.has_mean));
        let mut learnt = if learnt.count() > 0 { self.scaled_laws(&learnt, wanted)? } else { Vec::new() }.into_iter();
        let tails = self.local.as_ref().map_or(&*GAUSSIAN, |local| &local.tails);
        let scores = normal_scores(PARTS[0] * count, &mut stream(0, Purpose::Nystrom, 0));
        for (point, gaps) in gaps.iter().enumerate() {
            let ([centre, variance, noise], changes) = (laws[gaps.row].moments(), column(&changes, point));
            let learnt = gaps.has_mean.then(|| learnt.next()).flatten();
            let centre = learnt.map_or(centre, |law| law.moments()[0] - mean(&changes));
            let noises: Vec<f64> = noises.iter().map(|ratios| noise * ratios[point]).collect();
            laws[gaps.row] = if count < MIXED_DONORS {
                let variance = variance + stats::variance(&changes);
                Law::Local { mean: centre + mean(&changes), variance, noise: mean(&noises), tails }
            } else {
                let values = widened(changes.repeat(PARTS[0]), variance, &scores, f64::INFINITY);
                let noise_sds = noises.into_iter().map(f64::sqrt).collect();
                Law::Mixture {
                    values: values.into_iter().map(|value| centre + value).collect(),
                    noise_sds,
                    gaussian: None,
                }
            };
        }
        Ok(())
    }

    /// What that approximates: the mixture of the whole laws at a row's completions. The rows are `typical` elsewhere.
    fn mixed_over_donors(&self, typical: &[f64], gaps: &Gaps) -> Result<Law<'static>> {
        let (scaling, count) = (&self.member.record.scaling, gaps.donors().min(DONORS));
        let d = scaling.variables.len();
        let mut x = typical[gaps.row * d..][..d].repeat(1 + count);
        for (index, row) in x.chunks_mut(d).skip(1).enumerate() {
            gaps.completion((index as f64 + 0.5) / count as f64).for_each(|(j, value)| row[j] = value);
        }
        let laws = self.scaled_laws(&scaling.points(&x), Wanted::All)?;
        let some_parts = |(index, law): (usize, &Law)| {
            let all = law.parts();
            let stride = (all.len() / PARTS[1]).max(1);
            let some: [_; PARTS[1]] = std::array::from_fn(|part| all[(part * stride + index % stride) % all.len()]);
            // So few draws would add their Monte Carlo error to the mean.
            let error = mean(&some.map(|(f, _)| f)) - law.moments()[0];
            some.map(|(f, sd)| (f - error, sd))
        };
        let (values, noise_sds): (Vec<f64>, Vec<f64>) = laws[1..].iter().enumerate().flat_map(some_parts).unzip();
        let shift = if gaps.has_mean { laws[0].moments()[0] - mean(&values) } else { 0.0 };
        let mut law = Law::Mixture { values, noise_sds: noise_sds.into(), gaussian: None };
        law.shift(shift);
        Ok(law)
    }

    /// Gives the gaps their part in the joint `values` of the typical rows, by draw and row.
    pub(super) fn complete_draws(&self, filled: &Filled, draws: &[usize], values: &mut [Vec<f64>]) -> Result<()> {
        let Filled { central, gaps, .. } = filled;
        if gaps.is_empty() {
            return Ok(());
        }
        let means = |values: &[Vec<f64>]| Vec::from_iter(gaps.iter().map(|gaps| mean(&column(values, gaps.row))));
        let (learnt, central) = (means(values), self.points_of(central, gaps.iter()));
        let strata = self.donors;
        // The donors are sorted, and the draws of one chain should not get only the low ones.
        let stratum_of = |place: usize| (((place as f64 + 0.5) * GOLDEN_RATIO).fract() * strata as f64) as usize;
        for stratum in 0..strata {
            let (places, own): (Vec<usize>, Vec<usize>) =
                draws.iter().enumerate().filter(|&(place, _)| stratum_of(place) == stratum).unzip();
            if !own.is_empty() {
                for (place, path) in
                    places.into_iter().zip(self.paths_of(&own, &self.completed(&central, gaps, stratum, strata))?)
                {
                    gaps.iter().zip(path).for_each(|(gaps, value)| values[place][gaps.row] = value);
                }
            }
        }
        for ((gaps, learnt), own) in gaps.iter().zip(learnt).zip(means(values)).filter(|((gaps, _), _)| gaps.has_mean) {
            values.iter_mut().for_each(|draw| draw[gaps.row] += learnt - own);
        }
        Ok(())
    }
}
