//! The further search for a composition: many starts from single inputs, nodes that start afresh, and more hidden layers.
//!
//! A pilot sees little of a hard composition, so the starts that follow it often end in noise. And a chain that has folded an
//! inner function onto itself never unfolds it.
//!
//! A plain fit that is not quick searches further, and so does a member that leaves structure behind. First, chains
//! start with a linear node in each of several inputs, and successive halving by σ leaves one. The search ends unless
//! that fit is far ahead of the pilot. Then rivals of the best fit each lose one node, for linear nodes in that node's
//! two main inputs, until left-out rows stop gaining. Last, a second layer is tried on a narrow first layer.

use rand::seq::SliceRandom;

use super::architecture::{Search, Validated};
use super::candidate::Candidate;
use super::init::renewed;
use crate::error::{Error, Result};
use crate::model::{ACTIVE_BANDWIDTH, Likelihood, Shape, State};
use crate::options::tuning::ComposeOptions;
use crate::options::{Effort, Size};
use crate::stats::{rms, variance};

/// The indices of some `values`, the largest first.
fn falling(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    order
}

impl Validated {
    /// The left-out rows' root mean square error, on a scale that does not depend on the reach.
    fn error(&self) -> f64 {
        rms(&self.left_out.iter().map(|row| row.error).collect::<Vec<_>>()) / self.candidate.reach
    }
}

impl Search<'_> {
    fn rules(&self) -> ComposeOptions {
        self.context.spec.tuning.compose
    }

    /// The candidate for a shape's depth. `shallower` has the densities that it must beat.
    pub(super) fn of_depth(&mut self, shape: &Shape, shallower: Option<&[f64]>, has_rival: bool) -> Result<Validated> {
        let (spec, space) = (self.context.spec, self.context.space);
        let is_fixed = matches!(spec.depth, Size::Fixed(_)) && space.model.width.is_none();
        if shape.depth() == 0 || self.interpolates() || !(is_fixed || spec.depth == Size::Auto) {
            return self.candidate(shape, shallower, has_rival);
        }
        let single = &Shape { widths: shape.widths[..1].to_vec(), ..shape.clone() };
        // No ensemble averages out the luck of a plain fit's search. Chains are ranked by their σ.
        let goes_further = ((spec.is_plain() && !spec.is_short())
            || spec.recipe.is_some_and(|recipe| recipe.searches_further))
            && spec.effort != Effort::Quick
            && space.chooses_width
            && space.model.likelihood == Likelihood::Gaussian { known_sd: None }
            && self.data.y.len() >= self.rules().min_rows;
        let mut best = match goes_further {
            false => self.candidate(single, shallower, has_rival)?,
            // Other members of its ensemble have had the usual starts.
            true if spec.is_short() => self.composed(single, None)?,
            true => self.candidate(single, shallower, true).and_then(|usual| self.composed(single, Some(usual)))?,
        };
        while best.candidate.shape().depth() < shape.depth() {
            best.candidate.deepen()?;
            self.epoch(&mut best.candidate, false)?;
            best = self.developed(best.candidate, self.tuning.epochs.saturating_sub(1))?;
        }
        if goes_further && spec.depth == Size::Auto { self.with_second_layer(best) } else { Ok(best) }
    }

    /// Whether a fit with this `error`, over the reach, is so far ahead of the pilot that the table holds a composition.
    fn is_composition(&self, error: f64) -> bool {
        error < self.rules().noise_share * self.pilot.noise_sd / self.reach
    }

    /// The `usual` candidate, unless other starts or fresh nodes lead to a better one.
    fn composed(&mut self, shape: &Shape, mut usual: Option<Validated>) -> Result<Validated> {
        let rules = self.rules();
        let mut template = self.start(shape, true);
        template.is_rough = true;
        let most_error = (rules.unexplained * variance(&template.data().y)).sqrt() / self.reach;
        let mut best = usual.as_mut().map(|own| own.copy());
        for batch in 0..rules.batches {
            let least = best.as_ref().map_or(f64::INFINITY, Validated::error).min(self.pilot.noise_sd / self.reach);
            if self.late() || (batch > 0 && (least < most_error || self.is_composition(least))) {
                break;
            }
            let starts = (0..rules.starts).map(|_| self.single_inputs(&mut template)).collect();
            let rival = self.race(template.with_states(starts))?;
            best = [best, rival].into_iter().flatten().min_by(|a, b| a.error().total_cmp(&b.error()));
        }
        let Some(mut best) = best.filter(|best| self.is_composition(best.error())) else {
            // A search that was cut short says so by its result.
            return match usual {
                Some(usual) => Ok(usual),
                None if self.late() => self.cross_validate(template),
                None => Err(Error::Numerical("no start has found a composition".into())),
            };
        };
        let mut failures = 0;
        for _ in 0..rules.rounds {
            let rival = self.with_fresh_nodes(&mut best.candidate)?;
            let gains = |rival: &Validated| self.beats(&rival.densities(), &best.densities(), self.tuning.depth_errors);
            failures = if rival.as_ref().is_some_and(gains) { 0 } else { failures + 1 };
            best = rival.filter(|rival| rival.error() < best.error()).unwrap_or(best);
            if failures == rules.patience {
                break;
            }
        }
        // A few far responses lower a deep fit's error too, and a large member is too dear to be tried on that.
        if usual.is_none() && best.error() > most_error && !self.late() {
            return Err(Error::Numerical("the best start leaves most of the response unexplained".into()));
        }
        let errors = self.tuning.width_errors;
        if let Some(usual) = usual.take_if(|usual| !self.beats(&best.densities(), &usual.densities(), errors)) {
            return Ok(usual);
        }
        let best = self.developed(best.candidate, self.tuning.narrow_epochs.max(1))?;
        self.eliminate_nodes(best)
    }

    /// A start with a linear node in each of as many inputs as a layer may have nodes: the pilot's, and others at random.
    fn single_inputs(&self, template: &mut Candidate) -> State {
        let mut inputs = falling(&self.pilot.bandwidths);
        inputs[self.pilot.active()..].shuffle(&mut template.rng);
        inputs.truncate(self.tuning.max_width);
        renewed(&template.model, &template.states[0], &[], &inputs, &mut template.rng)
    }

    /// Rivals that each lack one node of the `best`, and have linear ones in that node's main inputs instead.
    fn with_fresh_nodes(&mut self, best: &mut Candidate) -> Result<Option<Validated>> {
        let rules = self.rules();
        best.select(1, best.states.len());
        let old = best.states[0].clone();
        let mut nodes: Vec<usize> = (0..old.shape.widths[0]).collect();
        if nodes.len() >= self.tuning.max_width || self.late() {
            return Ok(None);
        }
        nodes.shuffle(&mut best.rng);
        let start = |&dropped: &usize| {
            let bandwidths = old.bandwidths(&old.shape.slot(0, dropped));
            // A node of one input may lack its partner, so the others are taken at random.
            let mut fresh = falling(&bandwidths);
            fresh[bandwidths.iter().filter(|&&own| own > ACTIVE_BANDWIDTH).count()..].shuffle(&mut best.rng);
            fresh.truncate(rules.fresh_inputs);
            let kept: Vec<usize> = nodes.iter().copied().filter(|&node| node != dropped).collect();
            renewed(&best.model, &old, &kept, &fresh, &mut best.rng)
        };
        let starts = nodes.iter().cycle().take(rules.rivals).map(start).collect();
        let mut rivals = best.with_states(starts);
        rivals.is_rough = true;
        self.race(rivals)
    }

    /// Successive halving among a rough candidate's chains. `None` if none of them gets far ahead of the pilot.
    fn race(&mut self, mut rivals: Candidate) -> Result<Option<Validated>> {
        let survivors = self.rules().survivors;
        self.epoch(&mut rivals, true)?;
        rivals.select(survivors, survivors);
        self.revise_knots(&mut rivals, None)?;
        self.epoch(&mut rivals, true)?;
        if !self.is_composition(rivals.noise_sd() / rivals.reach) || self.late() {
            return Ok(None);
        }
        self.revise_knots(&mut rivals, None)?;
        self.epoch(&mut rivals, false)?;
        rivals.select(1, survivors);
        rivals.prune(0)?;
        self.revise_knots(&mut rivals, None)?;
        self.epoch(&mut rivals, false)?;
        rivals.select(1, survivors);
        self.cross_validate(rivals).map(Some)
    }

    /// A candidate with all its chains, after some more `epochs`.
    fn developed(&mut self, mut candidate: Candidate, epochs: usize) -> Result<Validated> {
        if std::mem::take(&mut candidate.is_rough) {
            candidate.select(1, self.tuning.deep_chains);
        }
        for _ in 0..epochs {
            self.revise_knots(&mut candidate, None)?;
            self.epoch(&mut candidate, false)?;
            if candidate.shape().depth() == 1 {
                candidate.prune(0)?;
            }
        }
        self.cross_validate(candidate)
    }

    /// The `single` layer, unless a second one lowers its error by much.
    fn with_second_layer(&mut self, mut single: Validated) -> Result<Validated> {
        let (rules, width) = (self.rules(), single.candidate.shape().widths[0]);
        if width < 2 || single.candidate.is_wide() || !self.is_composition(single.error()) || self.late() {
            return Ok(single);
        }
        let mut rival = single.copy().candidate;
        rival.is_rough = true;
        rival.select(rules.survivors, rules.survivors);
        rival.deepen()?;
        for _ in 0..rules.layer_epochs {
            self.epoch(&mut rival, false)?;
            self.revise_knots(&mut rival, None)?;
        }
        rival.select(1, rules.survivors);
        let rival = self.cross_validate(rival)?;
        let gains = rival.error() < rules.layer_share * single.error()
            && self.is_worth_a_layer(&rival.densities(), &single.densities());
        if gains && !self.late() { self.developed(rival.candidate, self.tuning.epochs) } else { Ok(single) }
    }
}
