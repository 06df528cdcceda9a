//! The values that each input may take in a suggestion.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::constraint::Constraint;
use crate::data::{Variable, Zone, date_readings, listed, spans, truth};
use crate::error::{Result, refuse};
use crate::model::normal;
use crate::random::Stream;
use crate::stats::distinct;
use crate::store::Run;

/// A training value this close to a whole number, as a share of its range, is one. It has been through the input's map.
const WHOLE: f64 = 1e-9;
/// The most probable that a step changes any one input.
const MAX_CHANGED: f64 = 0.7;
/// A row satisfies a constraint that it misses by this share of its terms, which is their rounding.
const ROUNDING: f64 = 1e-12;
/// The most sweeps of projections onto the constraints.
const SWEEPS: usize = 300;
/// After so many, a step onto an inequality overshoots by this factor (Motzkin and Schoenberg, 1954).
const EXACT_SWEEPS: usize = 10;
const RELAXATION: f64 = 1.3;
/// One sweep in so many is extrapolated. Those between bring the row back to the constraints.
const EXTRAPOLATED: usize = 3;

#[derive(Clone)]
enum Values {
    Between {
        low: f64,
        high: f64,
        whole: bool,
    },
    /// In rising order.
    Among(Vec<f64>),
}

pub struct Domain {
    inputs: Vec<Values>,
    names: Vec<String>,
    /// The probability that a step changes each.
    changed: Vec<f64>,
    pub constraints: Vec<Constraint>,
}

impl Values {
    /// The value below which this share of them lie.
    fn quantile(&self, share: f64) -> f64 {
        match *self {
            Self::Between { low, high, whole: false } => (low * (1.0 - share) + high * share).clamp(low, high),
            Self::Between { low, high, whole: true } => (low + share * (high - low + 1.0)).floor().min(high),
            Self::Among(ref values) => values[((share * values.len() as f64) as usize).min(values.len() - 1)],
        }
    }

    fn nearest(&self, value: f64) -> f64 {
        match *self {
            Self::Between { low, high, whole } => if whole { value.round() } else { value }.max(low).min(high) + 0.0,
            Self::Among(ref values) => values
                .iter()
                .fold(values[0], |best, &own| if (own - value).abs() < (best - value).abs() { own } else { best }),
        }
    }

    fn range(&self) -> [f64; 2] {
        [f64::MIN, f64::MAX].map(|far| match self {
            Self::Between { .. } => self.nearest(far),
            Self::Among(values) => values[if far < 0.0 { 0 } else { values.len() - 1 }],
        })
    }

    /// A time that names no zone is in the training rows' `zone`.
    fn of_bounds(self, variable: &Variable, zone: Option<Zone>, text: &str) -> Result<Self> {
        let name = &variable.name;
        let Self::Between { whole, .. } = self else {
            let level = |word: &str| {
                let index = if variable.boolean {
                    truth(word).map(usize::from)
                } else {
                    variable.levels.iter().position(|level| level == word)
                };
                let levels = if variable.boolean { "true, false".to_owned() } else { listed(&variable.levels) };
                index.map_or_else(
                    || refuse!("--bounds: {name:?} has no level {word:?}; join some of {levels} with |"),
                    |index| Ok(index as f64),
                )
            };
            return Ok(Self::Among(distinct(&text.split('|').map(str::trim).map(level).collect::<Result<Vec<_>>>()?)));
        };
        let value = |text: &str| match date_readings(text) {
            _ if !variable.date => text.parse().ok().filter(|value: &f64| value.is_finite()),
            [first, second] => {
                let moment =
                    first.or(second).filter(|_| first.zip(second).is_none_or(|(first, second)| first == second));
                match (moment.filter(|moment| !moment.short_year)?, zone) {
                    (moment, Some(zone)) if moment.offset.is_none() => zone.utc(moment.days()),
                    (moment, _) => Some(moment.days()),
                }
            }
        };
        if let Some(values) =
            text.split('|').map(|own| value(own.trim())).collect::<Option<Vec<f64>>>().filter(|own| own.len() > 1)
        {
            return Ok(Self::Among(distinct(&values)));
        }
        let (low, high) = text.split_once("..").unwrap_or((text, text));
        let example = if variable.date { "2024-01-01..2024-12-31" } else { "-1..2.5" };
        let Some(((low, has_point), high)) =
            value(low.trim()).zip(Some(low.contains('.') || high.contains('.'))).zip(value(high.trim()))
        else {
            refuse!("--bounds: {name:?} takes one value or two, as in {example}, or a list joined by |, not {text:?}")
        };
        if low > high {
            refuse!("--bounds: {name:?} needs the smaller value first, not {text:?}");
        }
        Ok(Self::Between { low, high, whole: whole && !has_point && low.fract() == 0.0 && high.fract() == 0.0 })
    }
}

fn is_settled(constraint: &Constraint, row: &[f64]) -> bool {
    constraint.holds(row, if constraint.is_equality { ROUNDING / 100.0 } else { 0.0 })
}

/// Moves a row onto one constraint, as far as the `ranges` allow. Returns the step's squared length in their units.
fn project_once(
    constraint: &Constraint,
    row: &mut [f64],
    ranges: &[[f64; 2]],
    fixed: &[usize],
    relaxation: f64,
) -> f64 {
    if is_settled(constraint, row) {
        return 0.0;
    }
    let [excess, size] = constraint.excess(row);
    // It aims just inside an inequality, so that rounding leaves it there.
    let excess = if constraint.is_equality { excess } else { relaxation * excess + ROUNDING / 10.0 * size };
    let is_free =
        |&(j, own): &(usize, f64)| !fixed.contains(&j) && row[j] != ranges[j][usize::from(own * excess < 0.0)];
    let free = Vec::from_iter(constraint.terms().filter(is_free).map(|(j, own)| (j, own, ranges[j])));
    let length = free.iter().map(|(_, own, [low, high])| own * (high - low)).fold(0.0, f64::hypot);
    let moved = |(j, own, [low, high]): (usize, f64, [f64; 2])| {
        let before = row[j];
        row[j] = (before - excess / length * (own * (high - low) / length) * (high - low)).clamp(low, high);
        ((row[j] - before) / (high - low).max(f64::MIN_POSITIVE)).powi(2)
    };
    free.into_iter().filter(|_| length.is_normal()).map(moved).sum()
}

impl Domain {
    pub fn new(run: &Run, bounds: &[(String, String)]) -> Result<Self> {
        let scaling = run.scaling();
        let names = run.inputs();
        let rows = run.leader().user_rows();
        let usual = |(j, (variable, span)): (usize, (&Variable, std::ops::Range<usize>))| {
            let map = &scaling.inputs[span.start];
            let [low, high] = map.bulk.or(map.range).unwrap_or([-1.0, 1.0].map(|end| map.to_user(end)));
            let is_whole =
                |value: f64| value.is_nan() || (value - value.round()).abs() <= WHOLE * (high - low).min(1e6);
            let levels = variable.levels.iter().zip(0..).filter(|(level, _)| *level != Variable::MISSING);
            match variable {
                Variable { identifier: true, .. } => Values::Among(vec![f64::NAN]),
                Variable { boolean: true, .. } => Values::Among(vec![0.0, 1.0]),
                _ if !variable.is_numeric() => Values::Among(levels.map(|(_, index)| f64::from(index)).collect()),
                _ => Values::Between {
                    low,
                    high,
                    whole: low.fract() == 0.0 && high.fract() == 0.0 && rows.iter().all(|row| is_whole(row[j])),
                },
            }
        };
        let mut inputs: Vec<Values> =
            scaling.variables.iter().zip(spans(&scaling.variables)).enumerate().map(usual).collect();
        for (index, (name, text)) in bounds.iter().enumerate() {
            let Some(j) = names.iter().position(|input| input == name) else {
                refuse!("--bounds: no input is called {name:?}; the inputs are {}", listed(&names))
            };
            if bounds[..index].iter().any(|(earlier, _)| earlier == name) {
                refuse!("--bounds names {name:?} twice");
            }
            inputs[j] = inputs[j].clone().of_bounds(&scaling.variables[j], scaling.zone(name), text)?;
        }
        let changed = run
            .leader()
            .mean_importance()
            .iter()
            .map(|index| (2.0 * index.sqrt()).max(1.0 / names.len() as f64).min(MAX_CHANGED))
            .collect();
        Ok(Self { inputs, names, changed, constraints: Vec::new() })
    }

    pub fn dim(&self) -> usize {
        self.inputs.len()
    }

    pub fn note(&self) -> Option<String> {
        let is_whole = |values: &Values| matches!(values, Values::Between { low, high, whole: true } if low < high);
        let names: Vec<_> = self
            .names
            .iter()
            .zip(&self.inputs)
            .filter(|(_, values)| is_whole(values))
            .map(|(name, _)| format!("{name:?}"))
            .collect();
        (!names.is_empty())
            .then(|| format!("whole numbers only, unless their --bounds have a decimal point: {}", listed(&names)))
    }

    pub fn satisfies(&self, row: &[f64]) -> bool {
        self.constraints.iter().all(|own| own.holds(row, ROUNDING))
    }

    /// Moves a row toward the constraints. It rounds its discrete inputs one by one, and each time moves the others again. It may fail.
    fn repair(&self, row: &mut [f64], rng: &mut Stream) {
        if self.satisfies(row) {
            return;
        }
        let is_discrete = |&j: &usize| !matches!(self.inputs[j], Values::Between { whole: false, .. });
        let takes_part = |&j: &usize| self.constraints.iter().any(|own| own.coefficients[j] != 0.0);
        let mut discrete: Vec<usize> = (0..self.dim()).filter(is_discrete).filter(takes_part).collect();
        discrete.shuffle(rng);
        for (count, &j) in discrete.iter().enumerate() {
            self.project(row, &discrete[..count]);
            row[j] = self.inputs[j].nearest(row[j]);
        }
        self.project(row, &discrete);
    }

    /// Projects it onto each constraint in turn (Agmon, 1954), within the inputs' ranges and in their units. The `fixed` inputs stay.
    /// Nearly parallel constraints would take thousands of sweeps, so a sweep's move may be extrapolated (Gearhart and Koshy, 1989).
    fn project(&self, row: &mut [f64], fixed: &[usize]) {
        let ranges = Vec::from_iter(self.inputs.iter().map(Values::range));
        for sweep in 0..SWEEPS {
            let (start, mut path) = (row.to_vec(), 0.0);
            let relaxation = if sweep < EXACT_SWEEPS { 1.0 } else { RELAXATION };
            self.constraints.iter().for_each(|own| path += project_once(own, row, &ranges, fixed, relaxation));
            let moved = Vec::from_iter((0..row.len()).filter(|&j| row[j].total_cmp(&start[j]).is_ne()));
            if moved.is_empty() || self.constraints.iter().all(|own| is_settled(own, row)) {
                return;
            }
            let distance: f64 =
                moved.iter().map(|&j| ((row[j] - start[j]) / (ranges[j][1] - ranges[j][0])).powi(2)).sum();
            let factor = (path + distance) / (2.0 * distance);
            for j in moved.into_iter().filter(|_| factor.is_finite() && sweep % EXTRAPOLATED == EXTRAPOLATED - 1) {
                row[j] = (start[j] + factor * (row[j] - start[j])).clamp(ranges[j][0], ranges[j][1]);
            }
        }
    }

    /// A Latin hypercube of so many rows, moved toward the constraints.
    pub fn spread(&self, count: usize, rng: &mut Stream) -> Vec<f64> {
        let mut rows = vec![0.0; count * self.dim()];
        let mut strata: Vec<usize> = (0..count).collect();
        for (j, values) in self.inputs.iter().enumerate() {
            strata.shuffle(rng);
            let cells = rows[j..].iter_mut().step_by(self.dim()).zip(&strata);
            cells.for_each(|(cell, &stratum)| {
                *cell = values.quantile((stratum as f64 + rng.random::<f64>()) / count as f64)
            });
        }
        rows.chunks_mut(self.dim()).for_each(|row| self.repair(row, rng));
        rows
    }

    /// The nearest rows that are allowed.
    pub fn clamped(&self, rows: &[f64]) -> Vec<f64> {
        rows.iter().zip(self.inputs.iter().cycle()).map(|(&value, values)| values.nearest(value)).collect()
    }

    /// A row that differs in some inputs, more often the important ones, by about this share of their ranges.
    pub fn step(&self, row: &[f64], size: f64, rng: &mut Stream) -> Vec<f64> {
        let places: Vec<usize> = (0..self.dim()).collect();
        let certain = places.choose_weighted(rng, |&j| self.changed[j]).map_or(0, |&j| j);
        let value = |j: usize| match self.inputs[j] {
            _ if j != certain && !rng.random_bool(self.changed[j]) => row[j],
            Values::Between { low, high, whole } => {
                let length = size * high - size * low;
                self.inputs[j].nearest(row[j] + normal(rng) * if whole { length.max(1.0) } else { length })
            }
            Values::Among(_) if j != certain && !rng.random_bool(size.min(1.0)) => row[j],
            Values::Among(_) => self.inputs[j].quantile(rng.random()),
        };
        let mut row: Vec<f64> = (0..self.dim()).map(value).collect();
        self.repair(&mut row, rng);
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::rng;

    /// Each set of constraints is built around a row of the domain, so something satisfies it.
    #[test]
    fn random_constraints_are_met_within_the_bounds_by_some_rows_and_by_most_where_all_inputs_are_continuous() {
        for seed in 0..200 {
            let rng = &mut rng(seed);
            let d = rng.random_range(3..7);
            let values = |j: usize| match (j, seed % 2) {
                (0, 1) => Values::Between { low: 1.0, high: 6.0, whole: true },
                (1, 1) => Values::Among(vec![1.0, 2.0, 5.0]),
                _ => Values::Between { low: -1.0, high: 10f64.powi(j as i32 % 3), whole: false },
            };
            let inputs: Vec<Values> = (0..d).map(values).collect();
            let mut domain = Domain { inputs, names: Vec::new(), changed: vec![0.5; d], constraints: Vec::new() };
            let inside = domain.spread(1, rng);
            for index in 0..rng.random_range(1..4) {
                let coefficients: Vec<f64> = (0..d).map(|_| f64::from(rng.random_range(-2..4))).collect();
                let is_equality = index == 0 && rng.random_bool(0.5);
                let bound = crate::linalg::dot(&coefficients, &inside) + if is_equality { 0.0 } else { 0.5 };
                domain.constraints.push(Constraint { text: String::new(), coefficients, bound, is_equality });
            }
            let rows = [domain.spread(200, rng), domain.step(&inside, 0.1, rng)].concat();
            assert_eq!(domain.clamped(&rows), rows, "{seed}");
            let met = rows.chunks(d).filter(|row| domain.satisfies(row)).count();
            assert!(met > if seed % 2 == 0 { 100 } else { 0 }, "{seed}: {met}");
        }
    }
}
