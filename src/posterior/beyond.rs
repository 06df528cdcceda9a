//! The recipes' weights for rows after the last time, and for rows beyond an input's range. Weights that were won between the
//! training rows say nothing of those.

use super::stacking::{gains, mixed, mixture, rmse, weights};
use crate::options::LinearRole;
use crate::store::{Entry, Forecast, HeldOut, Stack};

/// The standard errors by which the mixture has to beat the linear part, to show that the response does not follow that.
const LINE_ERRORS: f64 = 2.0;

/// The index of the entry of least error among those that are a linear part alone.
pub fn best_line(rows: &[HeldOut], entries: &[Entry]) -> Option<usize> {
    let lines = (0..entries.len()).filter(|&index| entries[index].recipe.linear == LinearRole::Alone);
    lines.min_by(|&a, &b| rmse(rows, &entries[a].forecasts).total_cmp(&rmse(rows, &entries[b].forecasts)))
}

impl Stack {
    /// Gives the entries both kinds of weight, once they have their usual ones.
    pub fn weigh_beyond(&mut self) {
        let Self { rows, entries, is_linear, .. } = self;
        let line = best_line(rows, entries);
        *is_linear =
            line.map_or(*is_linear, |line| !gains(rows, &mixture(entries), &entries[line].forecasts, LINE_ERRORS));
        let is_linear = *is_linear;
        // A recipe that levels off does so by its prior. So a sound line goes on, and one that is not has no say.
        let counts = |role: LinearRole| if is_linear { role != LinearRole::None } else { role != LinearRole::Alone };
        let mut far: Vec<f64> =
            self.entries.iter().map(|own| own.weight * f64::from(counts(own.recipe.linear))).collect();
        if let Some(line) = line.filter(|_| is_linear && far.iter().all(|&weight| weight == 0.0)) {
            far[line] = 1.0;
        }
        let (total, ahead) = (far.iter().sum::<f64>().max(f64::MIN_POSITIVE), self.ahead_weights(|_| true));
        for (index, entry) in self.entries.iter_mut().enumerate() {
            entry.beyond = [ahead[index], far[index] / total];
        }
    }

    /// From the spans of the origins that are `counted`. Each counts relative to its least error, so that a span which no recipe
    /// could foresee does not decide.
    fn ahead_weights(&self, counted: impl Fn(usize) -> bool + Sync) -> Vec<f64> {
        let tried = || self.entries.iter().filter(|entry| !entry.ahead.is_empty());
        let entries: Vec<Entry> = tried().map(|own| Entry { forecasts: own.ahead.clone(), ..own.clone() }).collect();
        let (mut all, mut rows, mut first) = (vec![0.0; self.entries.len()], self.later_rows.clone(), 0);
        if entries.is_empty() {
            return all;
        }
        let least = |span: &[HeldOut], first: usize| {
            entries
                .iter()
                .map(|own| rmse(span, &own.ahead[first..][..span.len()]))
                .fold(f64::MAX, f64::min)
                .max(f64::MIN_POSITIVE)
        };
        let unit = least(&rows, 0);
        for span in rows.chunk_by_mut(|a, b| a.cluster == b.cluster) {
            let factor = (unit / least(span, first)).powi(2).clamp(1e-6, 1e6) / span.len() as f64;
            span.iter_mut().for_each(|row| row.weight *= factor);
            first += span.len();
        }
        let mixture_of = |takes: &dyn Fn(&Entry) -> bool| {
            let mut own: Vec<Entry> = entries.iter().filter(|own| takes(own)).cloned().collect();
            let shares =
                if own.is_empty() { Vec::new() } else { weights(&rows, &own, |row| counted(rows[row].cluster)) };
            own.iter_mut().zip(shares).for_each(|(entry, weight)| entry.weight = weight);
            own
        };
        let (any, linear) = (mixture_of(&|_| true), mixture_of(&|own| own.recipe.linear != LinearRole::None));
        // A recipe that levels off wins a span in which the trend has paused. So it has to win clearly, over the spans or else over the rows.
        let unit = |(index, row): (usize, &HeldOut)| HeldOut {
            cluster: if rows[rows.len() - 1].cluster > 0 { row.cluster } else { index },
            ..*row
        };
        let units: Vec<HeldOut> = rows.iter().enumerate().map(unit).collect();
        let needs_all = linear.is_empty() || gains(&units, &mixture(&any), &mixture(&linear), LINE_ERRORS);
        for own in if needs_all { any } else { linear } {
            self.entries
                .iter()
                .position(|entry| entry.recipe == own.recipe)
                .into_iter()
                .for_each(|index| all[index] = own.weight);
        }
        all
    }

    /// The mixture's prediction of each later row, under the weights of the other origins if there are any.
    pub(super) fn ahead_forecasts(&self) -> Option<Vec<Forecast>> {
        let last = self.later_rows.last().filter(|_| self.entries.iter().any(|own| !own.ahead.is_empty()))?.cluster;
        let by_origin: Vec<_> = (0..=last).map(|origin| self.ahead_weights(|own| own != origin || last == 0)).collect();
        let forecast = |(index, row): (usize, &HeldOut)| {
            let parts = by_origin[row.cluster].iter().zip(&self.entries).filter(|(weight, _)| **weight > 0.0);
            mixed(parts.map(move |(&weight, own)| (weight, own.ahead[index])))
        };
        Some(self.later_rows.iter().enumerate().map(forecast).collect())
    }
}
