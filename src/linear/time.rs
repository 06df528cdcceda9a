//! Time as terms of the linear part: a basic structural model (Harvey, 1989), with its random walks on knots. The serialised forms
//! are part of the run's format.

use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

use super::terms::{Block, Design};
use crate::data::{ColumnMap, Points, Scaling, spans};
use crate::stats::{distinct, quantile};

/// The most steps of the level, of the trend, and of a season's effects.
const STEPS: [usize; 3] = [160, 24, 4];
/// The most effects within a cycle that is not the calendar's.
const MAX_PHASES: f64 = 24.0;
const YEAR: f64 = 365.2425;
/// A time comes back from the model's scale to within less than this share of a day.
const ROUNDING: f64 = 1e-6;
/// The farthest that a time counts from the last one, in lengths of the training range.
const FARTHEST: f64 = 1e6;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Season {
    /// So many effects, joined by straight lines.
    Cycle {
        period: f64,
        phases: usize,
    },
    Weekday,
    /// Within a month they are `joined` like that, or else constant.
    Month {
        joined: bool,
    },
    /// Neither, the first day of a month, and the last.
    MonthEnds,
}

impl Season {
    fn phases(self) -> usize {
        match self {
            Self::Cycle { phases, .. } => phases,
            Self::Weekday => 7,
            Self::Month { .. } => 12,
            Self::MonthEnds => 3,
        }
    }

    /// Where a time lies among the effects, from 0.
    fn phase(self, time: f64) -> f64 {
        let day = (time + ROUNDING).floor();
        let date = || NaiveDate::from_epoch_days(day as i32).unwrap_or_default();
        match self {
            Self::Cycle { period, phases } => (time / period).rem_euclid(1.0) * phases as f64,
            Self::Weekday => day.rem_euclid(7.0),
            Self::Month { joined } => {
                let date = date();
                let within = (f64::from(date.day0()) + time - day) / f64::from(date.num_days_in_month());
                f64::from(date.month0()) + if joined { within } else { 0.0 }
            }
            Self::MonthEnds => match date() {
                date if date.day() == u32::from(date.num_days_in_month()) => 2.0,
                date => f64::from(date.day() == 1),
            },
        }
    }

    /// Those of the calendar that days this `gap` apart show, over so long a `span`.
    fn of_calendar(gap: f64, span: f64) -> Vec<Self> {
        let all = [
            (Self::cycle(1.0, gap), gap <= 0.5 + ROUNDING && span >= 2.0),
            (Self::Weekday, gap < 3.5 && span >= 14.0),
            (Self::Month { joined: gap < 27.0 }, gap < 0.51 * YEAR && span >= 1.5 * YEAR),
            (Self::MonthEnds, gap < 3.5 && span >= 0.25 * YEAR),
        ];
        all.into_iter().filter_map(|(season, shows)| shows.then_some(season)).collect()
    }

    fn cycle(period: f64, gap: f64) -> Self {
        Self::Cycle { period, phases: (period / gap).round().clamp(2.0, MAX_PHASES) as usize }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Time {
    /// The model's input that has it.
    pub input: usize,
    /// The last training time, and the length of their range. The knots count from that time, and in that length.
    pub last: f64,
    pub span: f64,
    /// In the order of `STEPS`.
    knots: [Vec<f64>; 3],
    seasons: Vec<Season>,
}

impl Time {
    /// The terms of this `variable` at the training points `x`, unless those have too few times.
    pub fn new(scaling: &Scaling, variable: usize, x: &Points) -> Option<Self> {
        let inputs = spans(&scaling.variables).swap_remove(variable);
        let map = &scaling.inputs[inputs.start];
        let [first, last] = map.bulk.or(map.range)?;
        let times = distinct(&x.column(inputs.start)).into_iter().filter(|x| x.abs() < 1.0 + ROUNDING);
        let times: Vec<f64> = times.map(|x| map.to_user(x)).collect();
        let span = Some(last - first).filter(|span| span.is_normal() && times.len() > 2)?;
        let gap = quantile(&mut times.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>(), 0.25);
        let seasons = match scaling.variables[variable].date {
            true => Season::of_calendar(gap, span),
            false => {
                let periods = scaling.inputs[inputs.clone()].iter().filter_map(ColumnMap::period).step_by(2);
                periods.map(|period| Season::cycle(period, gap)).collect()
            }
        };
        // The knots lie closest at the end, where a forecast starts.
        let knots = STEPS.map(|most| {
            let (gaps, steps) = (times.len() - 1, most.min(times.len() - 1));
            let back = |knot: usize| knot + ((gaps - steps) as f64 * (knot as f64 / steps as f64).powi(3)) as usize;
            let mut own: Vec<f64> = (0..=steps).rev().map(|knot| (times[gaps - back(knot)] - last) / span).collect();
            own.dedup();
            own
        });
        Some(Self { input: inputs.start, last, span, knots, seasons })
    }

    /// The points' times, in the user's units.
    pub fn values(&self, maps: &[ColumnMap], points: &Points) -> Vec<f64> {
        points.column(self.input).into_iter().map(|x| maps[self.input].to_user(x)).collect()
    }

    fn scaled(&self, time: f64) -> f64 {
        ((time - self.last) / self.span).clamp(-FARTHEST, FARTHEST)
    }

    /// How far a time lies beyond the knots, where the random walks go on unseen.
    pub fn beyond(&self, time: f64) -> f64 {
        let (knots, time) = (&self.knots[0], self.scaled(time));
        knots.first().zip(knots.last()).map_or(0.0, |(first, last)| (time - last).max(first - time).max(0.0))
    }

    /// Each step of a walk is scaled by the root of its length, so that all have one variance.
    pub fn push_columns(&self, times: &[f64], design: &mut Design) {
        let scaled: Vec<f64> = times.iter().map(|&time| self.scaled(time)).collect();
        let ramp = |ends: &[f64]| {
            let (start, length, root) = (ends[0], ends[1] - ends[0], (ends[1] - ends[0]).sqrt());
            scaled.iter().map(move |time| (time - start).max(0.0).min(length) / root)
        };
        let [steps, bends, season_steps] = &self.knots;
        design.push(Block::Trend, self.input, scaled.iter().map(|time| 2.0 * time + 1.0));
        steps.windows(2).for_each(|ends| design.push(Block::Steps, self.input, ramp(ends)));
        for ends in bends.windows(2) {
            let root = (ends[1] - ends[0]).sqrt();
            design.push(Block::Bends, self.input, scaled.iter().map(|time| (time - ends[0]).max(0.0) * root));
        }
        for (index, season) in self.seasons.iter().enumerate() {
            let (phases, count) = (Vec::from_iter(times.iter().map(|&time| season.phase(time))), season.phases());
            for effect in (0..count).map(|effect| effect as f64) {
                let share =
                    |phase: &f64| (1.0 - (phase - effect).abs().min((phase - effect - count as f64).abs())).max(0.0);
                let shares: Vec<f64> = phases.iter().map(share).collect();
                design.push(Block::Season(index), self.input, shares.iter().copied());
                let trend = scaled.iter().zip(&shares).map(|(time, share)| (2.0 * time + 1.0) * share);
                design.push(Block::SeasonTrends(index), self.input, trend);
                for ends in season_steps.windows(2).filter(|_| !matches!(season, Season::MonthEnds)) {
                    let values = ramp(ends).zip(&shares).map(|(ramp, share)| ramp * share);
                    design.push(Block::SeasonSteps(index), self.input, values);
                }
            }
        }
    }
}
