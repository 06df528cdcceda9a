//! Backward elimination of hidden nodes.

use super::architecture::{Search, Validated};
use super::candidate::Candidate;
use crate::error::Result;

impl Search<'_> {
    /// Nodes often share work that fewer could do, and the chains then differ in how. So nodes go
    /// while the others make up for them.
    pub(super) fn eliminate_nodes(&mut self, mut best: Validated) -> Result<Validated> {
        while self.may_narrow(&best.candidate) && !self.late() {
            let Some(mut rival) = best.candidate.narrower()? else { break };
            self.epoch(&mut rival, true)?;
            self.revise_knots(&mut rival, None)?;
            let rival = self.cross_validate(rival)?;
            if self.beats(&best.densities(), &rival.densities(), self.tuning.width_errors) || self.late() {
                break;
            }
            best = rival;
        }
        Ok(best)
    }

    pub(super) fn may_narrow(&self, candidate: &Candidate) -> bool {
        let has_spare = matches!(candidate.shape().widths[..], [width] if width > self.tuning.min_width);
        self.context.space.chooses_width && has_spare && !candidate.is_wide()
    }

    /// The same on a larger subset. On a large table the chains would put a spare node into its clip, each in
    /// its own way, and never agree.
    pub(super) fn eliminate_again(&mut self, candidate: Candidate) -> Result<Candidate> {
        if !self.may_narrow(&candidate) || self.late() {
            return Ok(candidate);
        }
        let validated = self.cross_validate(candidate)?;
        Ok(self.eliminate_nodes(validated)?.candidate)
    }
}
