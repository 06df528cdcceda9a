//! Judges the local component on rows that its parameters were learnt without.

use std::ops::Range;

use crate::fit::postprocess::Fitted;
use crate::local::{Forecast, Parameters, Training};
use crate::options::Local;
use crate::posterior::LooPrediction;
use crate::random::{Purpose, stream};
use crate::search::beats;
use crate::stats::mean;

pub struct CrossFit<'a> {
    pub fitted: &'a Fitted<'a>,
    /// The deep fit's predictions of the checked rows.
    pub deep: &'a [LooPrediction],
    /// The rows that parameters may be learnt on. The last of them are the checked ones.
    pub trained: Range<usize>,
    pub checked: Range<usize>,
}

pub fn with_local(deep: &[LooPrediction], forecasts: &[Forecast]) -> Vec<LooPrediction> {
    deep.iter().zip(forecasts).map(|(row, forecast)| row.with_local(forecast)).collect()
}

fn densities(rows: &[LooPrediction]) -> Vec<f64> {
    rows.iter().map(|row| row.log_density).collect()
}

impl CrossFit<'_> {
    /// The parameters, and the checked rows' predictions. `None` if the component is not to be taken.
    ///
    /// Without near neighbours r cannot be told from noise. So it stays only if it predicts clearly better than the local
    /// scale and the tails do alone.
    pub fn choose(&self, training: &Training) -> Option<(Parameters, Vec<Forecast>)> {
        let (mut parameters, mut forecasts) = self.judge(training)?;
        let mut training = training.clone();
        let whole = with_local(self.deep, &forecasts);
        let closeness = |rows: &[LooPrediction]| rows.iter().map(|row| -row.error.powi(2)).collect::<Vec<_>>();
        if !self.beats(&closeness(&whole), &closeness(self.deep)) {
            let simpler = Training { noise_only: true, scales: parameters.covariance.scales.clone(), ..training };
            let enough =
                |(_, own): &(_, Vec<_>)| !self.beats(&densities(&whole), &densities(&with_local(self.deep, own)));
            if let Some(judged) = self.judge(&simpler).filter(enough) {
                (parameters, forecasts) = judged;
                training = simpler;
            }
        }
        Some((if self.parts() == 1 { parameters } else { self.learn(&training, 0..0) }, forecasts))
    }

    /// A small table's halves take turns.
    fn parts(&self) -> usize {
        if self.trained.len() >= 2 * self.checked.len() { 1 } else { 2 }
    }

    fn learn(&self, training: &Training, unseen: Range<usize>) -> Parameters {
        let rng = &mut stream(self.fitted.options.model_seed, Purpose::Local, 0);
        training.fit(self.trained.clone(), unseen, rng, &|| self.fitted.has_time())
    }

    fn beats(&self, scores: &[f64], others: &[f64]) -> bool {
        let blocks = self.fitted.blocks.map(|blocks| &blocks.of_rows[self.checked.clone()]);
        beats(scores, others, blocks, self.fitted.target.tuning.local.gain_errors)
    }

    /// The last part's parameters, and the checked rows' predictions. Under `auto`, `None` unless those gain.
    fn judge(&self, training: &Training) -> Option<(Parameters, Vec<Forecast>)> {
        let end = |part: usize| self.checked.start + self.checked.len() * part / self.parts();
        let before = densities(self.deep);
        let mut forecasts = Vec::new();
        let mut learnt = None;
        for part in 1..=self.parts() {
            let rows = end(part - 1)..end(part);
            forecasts.extend(training.forecasts(learnt.insert(self.learn(training, rows.clone())), rows)?);
            let after = densities(&with_local(self.deep, &forecasts));
            let gain = mean(&after) - mean(&before[..after.len()]);
            let clear = || gain > training.options.min_gain && self.beats(&after, &before);
            if !(self.fitted.options.local == Local::Yes || (gain > 0.0 && (part < self.parts() || clear()))) {
                return None;
            }
        }
        learnt.zip(Some(forecasts))
    }
}
