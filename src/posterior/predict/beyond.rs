//! The members' weights at each row: their usual ones, unless it lies after the last time or beyond an input's range.

use super::Predictor;
use crate::data::{Variable, spans};
use crate::store::{Entry, Run};

/// A row has only the weights for far rows once the line has gone on by this share of the response's standard deviation.
const FAR_SHARE: f64 = 0.1;

/// Which other weights a row has, by their place in [`Entry::beyond`], and their share in it.
#[derive(Clone, Copy, Default)]
pub struct Beyond {
    pub kind: usize,
    pub share: f64,
}

impl Run {
    /// Whether it is an ensemble with a time, and a `row` lies after the last one.
    pub(crate) fn is_later(&self, row: &[f64]) -> bool {
        let scaling = self.scaling();
        self.ensemble().and_then(|stack| stack.time).is_some_and(|time| {
            let map = &scaling.inputs[scaling.variables[..time].iter().map(Variable::width).sum::<usize>()];
            map.bulk.or(map.range).is_some_and(|[_, last]| row[time] > last)
        })
    }

    /// The members' weights of each kind. All are 0 if it has none of that.
    pub(crate) fn beyond_weights(&self) -> [Vec<f64>; 2] {
        let of = |kind: usize, entry: &Entry| {
            let alike = self.members.iter().filter(|(_, own)| own.record.recipe == Some(entry.recipe)).count();
            entry.beyond[kind] / alike.max(1) as f64
        };
        let entries =
            || self.members.iter().map(|(_, own)| self.ensemble().map(|stack| stack.entry(own.record.recipe)));
        [0, 1].map(|kind| entries().map(|entry| entry.map_or(0.0, |entry| of(kind, entry))).collect())
    }
}

impl Predictor<'_> {
    /// For each of the rows `x`, which have typical values in their gaps.
    pub(super) fn beyond(&self, x: &[f64]) -> Vec<Beyond> {
        let (run, scaling) = (self.run(), self.run().scaling());
        let d = scaling.variables.len();
        let has = |kind: usize| self.beyond_weights[kind].iter().any(|&weight| weight > 0.0);
        let mut all = vec![Beyond::default(); x.len() / d];
        let line = run.members.iter().find_map(|(_, own)| Some((&own.record.scaling, own.record.added_linear()?)));
        if let Some((scaling, line)) = line.filter(|_| has(1)) {
            let mut sums = vec![0.0; all.len()];
            for (j, span) in
                spans(&scaling.variables).into_iter().enumerate().filter(|own| scaling.variables[own.0].is_numeric())
            {
                let map = &scaling.inputs[span.start];
                let Some(([slope, _], [low, high])) = line.slope(span.start).zip(map.range) else { continue };
                for (sum, &value) in
                    sums.iter_mut().zip(x[j..].iter().step_by(d)).filter(|own| *own.1 < low || *own.1 > high)
                {
                    *sum += slope * (map.to_model(value) - map.to_model(value.clamp(low, high)));
                }
            }
            let share = |sum: f64| (sum.abs() / (FAR_SHARE * line.response_sd())).min(1.0);
            all = sums.into_iter().map(|sum| Beyond { kind: 1, share: share(sum) }).collect();
        }
        let later = all.iter_mut().zip(x.chunks(d)).filter(|(_, row)| has(0) && run.is_later(row));
        later.for_each(|(own, _)| *own = Beyond { kind: 0, share: 1.0 });
        all
    }

    /// The places and weights of the members that have any weight at a row. A `turn` between 0 and 1 gives all the weight to the
    /// member at that quantile of the weights.
    pub(super) fn weights_at(
        &self,
        Beyond { kind, share }: Beyond,
        turn: Option<f64>,
    ) -> impl Iterator<Item = (usize, f64)> + Clone {
        let both = self.members.iter().zip(&self.beyond_weights[kind]);
        let weights = both.map(move |((usual, _), other)| (1.0 - share) * usual + share * other);
        let dealt = weights.scan(0.0, move |sum, weight| {
            let before = std::mem::replace(sum, *sum + weight);
            Some(turn.map_or(weight, |turn| f64::from((before..*sum).contains(&turn))))
        });
        dealt.enumerate().filter(|own| own.1 > 0.0)
    }
}
