//! Predictions of a hurdle: each gate gives the probability of its end, and passes the rest on. The stages are independent fits.

use std::f64::consts::SQRT_2;

use super::predictive::{Predictive, RowLaw};
use super::{Predictor, Slope};
use crate::error::Result;
use crate::stats::mixture_moments;
use crate::store::{Forecast, Hurdle};

/// No gate is surer than this.
const LEAST_PROBABILITY: f64 = 1e-12;

/// What the gates make of one row.
pub struct Gates {
    /// The least and the greatest response. What the last stage puts beyond them lies at them.
    bounds: [Option<f64>; 2],
    /// The probability that a gate sends the row to each of those, and that none does.
    chances: [f64; 2],
    rest: f64,
}

impl Gates {
    /// From each gate's probability of its end.
    pub fn new(ends: &[f64], probabilities: impl Iterator<Item = f64>) -> Self {
        let mut gates = Self { bounds: [Some(0.0), ends.contains(&1.0).then_some(1.0)], chances: [0.0; 2], rest: 1.0 };
        for (&end, own) in ends.iter().zip(probabilities) {
            let own = own.clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY);
            gates.chances[end as usize] = gates.rest * own;
            gates.rest *= 1.0 - own;
        }
        gates
    }

    /// The probability of a response of at most `y`, given that under the last stage.
    fn cdf(&self, y: f64, last: f64) -> f64 {
        match self.bounds[1] {
            _ if y < 0.0 => 0.0,
            Some(high) if y >= high => 1.0,
            _ => self.chances[0] + self.rest * last,
        }
    }

    /// The forecast of a response `y`, given that of the `last` stage.
    pub fn forecast(&self, y: f64, last: Forecast) -> Forecast {
        let cdfs = [self.cdf(y.next_down(), last.cdfs[0]), self.cdf(y, last.cdfs[1])];
        let is_end = self.bounds.contains(&Some(y));
        let log_density = if is_end { (cdfs[1] - cdfs[0]).ln() } else { self.rest.ln() + last.log_density };
        Forecast { mean: self.chances[1] + self.rest * last.mean, log_density: log_density.max(f64::MIN), cdfs }
    }
}

/// The mean and the standard deviation of a product, from those of its independent factors.
fn product([a, a_sd]: [f64; 2], [b, b_sd]: [f64; 2]) -> [f64; 2] {
    [a * b, (a_sd * b).hypot(b_sd * a.hypot(a_sd))]
}

/// Likewise those of q · end + (1 − q) · m.
fn gated(end: f64, [q, q_sd]: [f64; 2], [m, m_sd]: [f64; 2]) -> [f64; 2] {
    [q * end + (1.0 - q) * m, product([1.0 - q, q_sd], [m - end, m_sd])[1]]
}

/// A hurdle's law at one row.
pub struct HurdleLaw<'a> {
    ends: &'a [f64],
    /// The gates' laws, and then that of the responses between the ends.
    stages: Vec<Predictive<'a>>,
    gates: Gates,
}

impl<'a> HurdleLaw<'a> {
    pub fn new(ends: &'a [f64], stages: Vec<Predictive<'a>>) -> Self {
        Self { ends, gates: Gates::new(ends, stages.iter().map(|own| own.moments[0])), stages }
    }

    fn last(&self) -> &Predictive<'a> {
        &self.stages[self.ends.len()]
    }

    fn bounded(&self, y: f64) -> f64 {
        y.clamp(0.0, self.gates.bounds[1].unwrap_or(f64::MAX))
    }
}

impl RowLaw for HurdleLaw<'_> {
    fn moments(&self) -> [f64; 3] {
        let ([mean, sd, y_sd], Gates { chances, rest, .. }) = (self.last().moments, &self.gates);
        let through =
            |so_far, (&end, gate): (&f64, &Predictive)| gated(end, [gate.moments[0], gate.moments[1]], so_far);
        let [whole, sd] = self.ends.iter().zip(&self.stages).rev().fold([self.bounded(mean), sd], through);
        let [_, y_sd] =
            mixture_moments([(chances[0], 0.0, 0.0), (chances[1], 1.0, 0.0), (*rest, mean, y_sd)].into_iter());
        [whole, sd, y_sd]
    }

    /// On each side the stages' distances to their own intervals' ends add in quadrature (Zou and Donner, 2008).
    fn interval(&self, level: f64) -> [f64; 2] {
        let through = |(m, own): (f64, [f64; 2]), (&end, gate): (&f64, &Predictive)| {
            let (q, gate) = (gate.moments[0], gate.interval(level));
            let mean = q * end + (1.0 - q) * m;
            let distance = |side: usize| {
                let of_gate = gate[if end > m { side } else { 1 - side }];
                ((1.0 - q) * (own[side] - m)).hypot((of_gate - q) * (end - m))
            };
            (mean, [mean - distance(0), mean + distance(1)])
        };
        let last = (self.bounded(self.last().moments[0]), self.last().interval(level));
        self.ends.iter().zip(&self.stages).rev().fold(last, through).1.map(|end| self.bounded(end))
    }

    fn cdf(&self, y: f64) -> f64 {
        self.gates.cdf(y, self.last().cdf(y))
    }

    fn log_density(&self, y: f64) -> f64 {
        self.gates.forecast(y, self.last().forecast(y)).log_density
    }

    fn bounds(&self) -> [Option<f64>; 2] {
        [Some(0.0), self.gates.bounds[1].or(self.last().bounds()[1])]
    }

    fn is_discrete(&self) -> bool {
        self.last().is_discrete
    }

    fn rules_out(&self, y: f64) -> bool {
        !self.ends.contains(&y) && (self.bounded(y) != y || self.last().rules_out(y))
    }
}

impl Predictor<'_> {
    /// Some joint draws of the run's own members, of which a hurdle takes over its share. `of_stage` gives a stage's draws of the same
    /// kind, so a gate's are probabilities for f and events for new observations.
    pub(super) fn with_hurdle_draws(
        &self,
        mut rows: Vec<Vec<f64>>,
        of_stage: impl Fn(usize, &Self) -> Result<Vec<Vec<f64>>>,
    ) -> Result<Vec<Vec<f64>>> {
        let Some(hurdle @ Hurdle { ends, .. }) = self.run().hurdle() else { return Ok(rows) };
        let stages = self.stages.iter().enumerate().map(|(stage, own)| of_stage(stage, own));
        let stages = stages.collect::<Result<Vec<_>>>()?;
        let most = if ends.contains(&1.0) { 1.0 } else { f64::MAX };
        for (row, own) in rows.iter_mut().enumerate() {
            for draw in (0..own.len()).filter(|&draw| ((draw as f64 + 0.5) * SQRT_2).fract() < hurdle.weight()) {
                let through = |m, (&end, gate): (&f64, &Vec<Vec<f64>>)| gated(end, [gate[row][draw], 0.0], [m, 0.0])[0];
                let last = stages[ends.len()][row][draw].clamp(0.0, most);
                own[draw] = ends.iter().zip(&stages).rev().fold(last, through);
            }
        }
        Ok(rows)
    }

    /// The slopes of the run's own members at `x`, mixed with a hurdle's. Their spread takes a stage's value and slope as independent.
    pub(super) fn with_hurdle_slopes(
        &self,
        mut rows: Vec<Vec<Option<Slope>>>,
        x: &[f64],
    ) -> Result<Vec<Vec<Option<Slope>>>> {
        let Some(hurdle @ Hurdle { ends, .. }) = self.run().hurdle() else { return Ok(rows) };
        let stages = self.stages.iter().map(|own| Ok((own.predict(x)?, own.gradients(x)?)));
        let stages = stages.collect::<Result<Vec<_>>>()?;
        for (row, own) in rows.iter_mut().enumerate() {
            for (input, own) in own.iter_mut().enumerate().filter_map(|(input, own)| Some((input, own.as_mut()?))) {
                let of = |stage: usize| {
                    let (at, slope) = (stages[stage].0[row], stages[stage].1[row][input]);
                    [[at.mean, at.sd], slope.map_or([0.0; 2], |slope| [slope.mean, slope.sd])]
                };
                let through = |[m, m_slope]: [[f64; 2]; 2], (stage, &end): (usize, &f64)| {
                    let [q, q_slope] = of(stage);
                    let [passed, of_gate] =
                        [product([1.0 - q[0], q[1]], m_slope), product([end - m[0], m[1]], q_slope)];
                    [gated(end, q, m), [passed[0] + of_gate[0], passed[1].hypot(of_gate[1])]]
                };
                let [_, [mean, sd]] = ends.iter().enumerate().rev().fold(of(ends.len()), through);
                let parts = [(1.0 - hurdle.weight(), own.mean, own.sd), (hurdle.weight(), mean, sd)];
                [own.mean, own.sd] = mixture_moments(parts.into_iter());
            }
        }
        Ok(rows)
    }
}
