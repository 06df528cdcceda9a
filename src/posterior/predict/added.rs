//! What is added to a member's deep part and local component: its linear part, and the doubt about inputs far beyond their range.
//!
//! The deep part holds a far input a little beyond its range, and adds what that changes to the spread. Its mean is
//! moved back toward the response's range by at most its own sd.

use rayon::prelude::*;

use super::law::Law;
use super::member::{MemberPredictor, Wanted};
use crate::data::{Points, Transform, spans};
use crate::linalg::add_scaled;
use crate::model::normal;
use crate::random::{Purpose, stream};
use crate::stats::variance;

/// Far beyond its range, an input's slope is doubted by this share of its typical size: in a member that levels off, whose interval
/// then holds the line, and in one that follows the line.
const SLOPE_DOUBT: [f64; 2] = [0.6, 0.2];
/// The largest standard deviation of that doubt, on the scale of a logarithm or of log odds.
const MAX_LINK_SD: f64 = 1.0;
/// An input counts as having at least this variance, of the 1/3 that an even one has.
const LEAST_VARIANCE: f64 = 0.01;
/// The step along the time that gives a slope, on the model's scale.
const STEP: f64 = 1e-7;

impl MemberPredictor {
    /// Each input's doubt. Its typical slope is that of a line with its importance.
    fn slope_doubts(&self) -> &[f64] {
        self.slope_doubts.get_or_init(|| {
            let (record, rows) = (&self.member.record, self.member.some_rows());
            let (scaling, linear) = (&record.scaling, record.added_linear());
            let sd = record.validation.as_ref().map_or(0.0, |seen| seen.on_scale_of_f()[1] / scaling.response.unit);
            let mut all = vec![0.0; scaling.inputs.len()];
            for (span, index) in spans(&scaling.variables).into_iter().zip(self.member.mean_importance()) {
                let slope = sd * (index / variance(&rows.column(span.start)).max(LEAST_VARIANCE)).sqrt();
                all[span.start] = SLOPE_DOUBT[usize::from(linear.is_some())] * slope;
            }
            // The walks have the doubt about later times.
            linear.and_then(|own| own.time_input()).into_iter().for_each(|time| all[time] = 0.0);
            all
        })
    }

    /// The standard deviation that far inputs add at each point, and the shift that keeps the expected response where it is.
    fn far_doubts(&self, points: &Points) -> Option<[Vec<f64>; 2]> {
        let scaling = &self.member.record.scaling;
        let held = scaling.doubts_far_inputs.then(|| scaling.held(points)).filter(|held| held != points)?;
        let (doubts, map) = (self.slope_doubts(), &scaling.response);
        let most = if map.transform == Transform::Identity { 1e100 } else { MAX_LINK_SD / map.unit };
        let sd = |row: usize| {
            let parts =
                doubts.iter().enumerate().map(|(j, doubt)| (doubt * (points.at(row, j) - held.at(row, j))).powi(2));
            parts.sum::<f64>().sqrt().min(most)
        };
        let sds: Vec<f64> = (0..points.count()).map(sd).collect();
        let shift = |sd: &f64| if map.transform == Transform::Log { -0.5 * map.unit * sd * sd } else { 0.0 };
        let shifts = sds.iter().map(shift).collect();
        Some([sds, shifts])
    }

    /// Adds both to the `laws` at some points.
    pub(super) fn add_to_laws(&self, points: &Points, wanted: Wanted, laws: &mut [Law]) {
        let record = &self.member.record;
        let needs_spread = wanted == Wanted::All || record.scaling.response.transform != Transform::Identity;
        if let Some(linear) = &record.linear {
            let maps = &record.scaling.inputs;
            let variances = if needs_spread { linear.variances(maps, points) } else { vec![0.0; laws.len()] };
            (&mut *laws, linear.means(maps, points), variances).into_par_iter().for_each(|(law, mean, variance)| {
                law.add(mean, variance);
                law.scale_noise(linear.noise_share);
            });
        }
        if let Some([sds, shifts]) = needs_spread.then(|| self.far_doubts(points)).flatten() {
            laws.iter_mut().zip(sds).zip(shifts).for_each(|((law, sd), shift)| law.add(shift, sd * sd));
        }
    }

    /// Adds both to joint `values` by draw and point. All the points share one score for their far inputs.
    pub(super) fn add_to_paths<'a>(
        &self,
        points: &Points,
        draws: &[usize],
        values: impl Iterator<Item = &'a mut Vec<f64>>,
    ) {
        let record = &self.member.record;
        let paths = record.linear.as_ref().map(|own| own.paths(&record.scaling.inputs, points, record.seed, draws));
        let far = self.far_doubts(points);
        for (place, (values, &draw)) in values.zip(draws).enumerate() {
            paths.iter().for_each(|paths| add_scaled(values, 1.0, &paths[place]));
            if let Some([sds, shifts]) = &far {
                add_scaled(values, normal(&mut stream(record.seed, Purpose::FarInputs, draw)), sds);
                add_scaled(values, 1.0, shifts);
            }
        }
    }

    /// The mean and the standard deviation of the linear part's slope along a variable, at each of the rows `x`, which are these `points`.
    pub(super) fn linear_slopes(
        &self,
        x: &[f64],
        points: &Points,
        variable: usize,
        span: std::ops::Range<usize>,
    ) -> Vec<[f64; 2]> {
        let scaling = &self.member.record.scaling;
        let (own, mut all) = (&scaling.variables[variable], vec![[0.0; 2]; points.count()]);
        let Some(linear) = self.member.record.added_linear().filter(|_| own.is_numeric()) else { return all };
        for input in span.clone().filter(|input| !own.marks_gaps(input - span.start)) {
            let slopes = if linear.time_input() == Some(input) {
                let later = points.clone().map(|j, value| if j == input { value + STEP } else { value });
                linear
                    .changes(&scaling.inputs, points, &later)
                    .into_iter()
                    .map(|own| own.map(|own| own / STEP))
                    .collect()
            } else {
                vec![linear.slope(input).unwrap_or_default(); all.len()]
            };
            let values = x[variable..].iter().step_by(scaling.variables.len());
            for ((sum, [mean, sd]), &value) in all.iter_mut().zip(slopes).zip(values).filter(|own| !own.1.is_nan()) {
                let speed = scaling.inputs[input].slope(value);
                *sum = [sum[0] + speed * mean, f64::hypot(sum[1], speed * sd)];
            }
        }
        all
    }
}
