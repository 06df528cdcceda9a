//! The changes to a fit that are open: those that its run does not have already, and that `fit` would not refuse.

use crate::model::{Family, Observation};
use crate::options::MAX_KNOTS;
use crate::store::Member;

#[derive(Clone, Copy)]
pub enum Change {
    /// No hidden layer.
    Shallow,
    NoNoise,
    Logarithm,
    HeavyTails,
    VaryingNoise,
    /// From no noise, or from a given size, to a size that is sampled.
    SampledNoise,
    NegativeBinomial,
    Local,
    MoreKnots,
}

impl Member {
    /// The flags that make a change, if it is open.
    pub(super) fn flags_for(&self, change: Change) -> Option<String> {
        let record = &self.record;
        let (map, model) = (&record.scaling.response, &record.scaling.response_model);
        let family = record.model.likelihood.family();
        let has_link = record.model.likelihood.has_link();
        let is_log = record.observation() == Observation::Lognormal;
        let is_known = record.model.likelihood.known_sd().is_some() || model.noise_free;
        let is_usual = family.is_none() && !is_known;
        let (is_open, flags) = match change {
            Change::Shallow => (self.states.iter().any(|state| state.shape.depth() > 0), "--depth 0"),
            Change::NoNoise => (is_usual && !model.has_precisions(), "--noise 0"),
            Change::Logarithm => {
                let is_positive = map.range.is_some_and(|[low, _]| low > 0.0);
                (is_usual && !is_log && is_positive, "--transform log")
            }
            Change::HeavyTails if is_log => (is_usual, "--likelihood student --transform none"),
            Change::HeavyTails => (is_usual, "--likelihood student"),
            Change::VaryingNoise => (!has_link && !is_known && model.varying.is_none(), "--noise varying"),
            Change::SampledNoise => (is_known && model.columns.noise.is_none(), "--noise constant"),
            Change::NegativeBinomial => (family == Some(Family::Poisson), "--likelihood negative-binomial"),
            Change::Local => (!has_link && !model.noise_free && record.local.is_none(), "--local yes"),
            Change::MoreKnots => return self.more_knots(),
        };
        is_open.then(|| flags.to_owned())
    }

    fn more_knots(&self) -> Option<String> {
        let shape = self.states.iter().map(|state| &state.shape).max_by_key(|shape| shape.depth())?;
        let now = [shape.knots(0), shape.last_knots];
        let more @ [hidden, last] = now.map(|knots| (2 * knots).min(self.record.rows).min(MAX_KNOTS).max(knots));
        (more != now)
            .then(|| if shape.depth() == 0 { format!("--knots {last}") } else { format!("--knots {hidden},{last}") })
    }

    /// The flags of those `changes` that are open, between a `lead` and the text's end. Empty if none is.
    pub(super) fn advice(&self, lead: &str, changes: &[Change]) -> String {
        let open: Vec<String> = changes.iter().filter_map(|&change| self.flags_for(change)).collect();
        if open.is_empty() { String::new() } else { format!("{lead} {}", open.join(" or ")) }
    }
}
