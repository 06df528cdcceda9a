//! Puts a member together from what the steps of its fit gave.

use super::checkpoint::{Checkpoint, Draws, Tuned};
use super::plan::{Plan, sampled_rows};
use super::postprocess::Postprocessed;
use crate::compute::gpu::Card;
use crate::data::{Points, Scaling};
use crate::linear::LinearPart;
use crate::local::Component;
use crate::model::{NOISE, Span};
use crate::options::{LocalPart, Recipe, Spec};
use crate::sampler::groups::Groups;
use crate::search::Choice;
use crate::stats::mean;
use crate::store::{Effects, Member, Outliers, Record, Stop};

/// What a member remembers of its table.
pub struct Source {
    pub rows: usize,
    pub file: Option<String>,
    pub validated_by: Option<String>,
    pub outliers: Vec<Outliers>,
}

#[derive(Clone, Copy)]
pub struct Sampled<'a> {
    pub spec: &'a Spec,
    pub checkpoint: &'a Checkpoint,
    pub choice: &'a Choice,
    pub plan: &'a Plan,
    pub tuned: &'a Tuned,
    pub draws: &'a Draws,
    pub stop: Stop,
    pub groups: Groups<'a>,
    pub card: Option<&'a Card>,
    pub scaling: &'a Scaling,
    pub linear: Option<&'a LinearPart>,
    pub probes: &'a Points,
    pub source: &'a Source,
}

impl Sampled<'_> {
    pub fn member(self, variant: Postprocessed) -> Member {
        let Self { spec, checkpoint, choice, plan, tuned, draws, stop, groups, card, scaling, linear, probes, source } =
            self;
        let (local, training) = variant.local.unzip();
        let form = |local: &Component| if local.is_noise_only() { LocalPart::Noise } else { LocalPart::Whole };
        let part = local.as_ref().map_or(LocalPart::None, form);
        let depth = Span { low: plan.shapes[0].depth(), high: plan.deepest().depth() };
        let mut linear = linear.cloned();
        // A dispersion is on the scale of the link.
        let unit = if choice.model.likelihood.has_link() { scaling.response.unit.recip() } else { 1.0 };
        let share = local.as_ref().map_or(1.0, |local| local.noise_share);
        let noises: Vec<f64> = draws.states.iter().map(|state| (share * state.values[NOISE].exp()).powi(2)).collect();
        let noise = if choice.model.likelihood.sampled().is_empty() { f64::INFINITY } else { mean(&noises) };
        linear.iter_mut().for_each(|own| own.leave_noise(noise * unit.powi(2), part == LocalPart::Whole));
        let record = Record {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            seed: spec.seed,
            merged_seeds: Vec::new(),
            fingerprint: Some(checkpoint.fingerprint),
            device: checkpoint.devices.join(", then "),
            arithmetic: card.map(|card| card.arithmetic.to_string()),
            budget: spec.budget,
            flags: spec.with_local(local.is_some()).resolved_flags(
                &choice.model,
                scaling,
                depth,
                plan.deepest(),
                choice.reach,
            ),
            effort: Some(spec.effort),
            rows: source.rows,
            subset: plan.length.subset,
            coreset: tuned.compressed.as_ref().map(|(coreset, _)| coreset.rows.y.len()),
            chains: plan.length.chains,
            superchains: groups.list(),
            warmup: tuned.iterations,
            seconds: checkpoint.seconds,
            sampling_seconds: draws.seconds,
            counts: tuned.mixture.counts.clone(),
            scaling: scaling.clone(),
            model: choice.model.clone(),
            probe_rows: probes.rows(probes.count()),
            importance_draws: variant.importance_draws,
            depths: tuned.depths.clone(),
            stopped: Some(if variant.hurried { Stop::Time } else { stop }),
            warmup_cut: choice.cut_short
                || tuned.iterations < plan.length.warmup
                || plan.rows < sampled_rows(spec, source.rows),
            restarts: tuned.restarts,
            structures: variant.structures,
            validation: Some(variant.validation),
            validated_by: source.validated_by.clone(),
            patterns: variant.patterns,
            outliers: source.outliers.clone(),
            outlying_responses: variant.outlying_responses,
            recipe: spec.recipe.map(|recipe| Recipe { local: Some(part), ..recipe }),
            reach: Some(choice.reach),
            local,
            linear,
            table: source.file.clone(),
            effects: Effects::default(),
        };
        let (importance, excerpt) = (variant.importance, variant.excerpt);
        Member {
            record,
            states: draws.states.clone(),
            probes: draws.at_probes.clone(),
            importance,
            stats: draws.stats.clone(),
            excerpt,
            training,
        }
    }
}
