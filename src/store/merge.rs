//! Pools the chains of several runs of one model.

use super::{Member, Record, Stop, Structure, Validation};
use crate::data::ColumnMap;
use crate::error::{Result, refuse};
use crate::sampler::evidence::DepthProbability;
use crate::sampler::groups::Groups;
use crate::stats::saturated;

impl Member {
    /// Pools the chains of named runs of one model on one table. Each chain keeps as many draws as the shortest has.
    /// The local component is the first run's.
    pub(crate) fn pooled(runs: &[(&str, &Self)]) -> Result<Self> {
        check(runs)?;
        let runs: Vec<&Self> = runs.iter().map(|&(_, run)| run).collect();
        let draws = runs.iter().map(|run| run.draws()).min().unwrap_or(0);
        let first = &runs[0].record;
        let chains: usize = runs.iter().map(|run| run.record.chains).sum();
        let mut states = Vec::new();
        let mut probes = Vec::new();
        let mut stats = Vec::new();
        for (draw, run) in (0..draws).flat_map(|draw| runs.iter().map(move |run| (draw, run))) {
            let own = draw * run.record.chains..(draw + 1) * run.record.chains;
            states.extend_from_slice(&run.states[own.clone()]);
            probes.extend_from_slice(&run.probes[own.clone()]);
            stats.extend_from_slice(run.stats.get(own).unwrap_or_default());
        }
        if stats.len() < states.len() {
            stats.clear();
        }
        let (importance_draws, importance) = measured(&runs, chains);
        let shares: Vec<(f64, &Record)> =
            runs.iter().map(|run| (run.record.chains as f64 / chains as f64, &run.record)).collect();
        let records = || runs.iter().map(|run| &run.record);
        let mut devices: Vec<&str> = records().map(|record| record.device.as_str()).collect();
        devices.sort_unstable();
        devices.dedup();
        let record = Record {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            merged_seeds: records().flat_map(Record::seeds).collect(),
            device: devices.join(" and "),
            arithmetic: first
                .arithmetic
                .clone()
                .filter(|_| records().all(|record| record.arithmetic == first.arithmetic)),
            budget: first.budget.filter(|_| records().all(|record| record.budget == first.budget)),
            effort: records().map(|record| record.effort).min().flatten(),
            coreset: records().filter_map(|record| record.coreset).max(),
            chains,
            superchains: superchains(&runs),
            warmup: records().map(|record| record.warmup).min().unwrap_or(0),
            seconds: records().map(|record| record.seconds).sum(),
            sampling_seconds: records().map(|record| record.sampling_seconds).sum(),
            counts: records().flat_map(|record| record.counts.clone()).collect(),
            importance_draws,
            depths: depths(&shares),
            stopped: [Stop::Time, Stop::Modes]
                .into_iter()
                .find(|&stop| records().any(|record| record.stopped == Some(stop))),
            warmup_cut: records().any(|record| record.warmup_cut),
            restarts: records().map(|record| record.restarts).sum(),
            structures: structures(&shares),
            validation: validation(&shares),
            ..first.clone()
        };
        Ok(Self {
            record,
            states,
            probes,
            importance,
            stats,
            excerpt: runs[0].excerpt.clone(),
            training: runs[0].training.clone(),
        })
    }
}

impl Record {
    /// The groups of its chains that are independent of each other.
    pub fn groups(&self) -> Groups<'_> {
        match &self.superchains {
            None => Groups::single(self.chains),
            Some(_) if self.merged_seeds.is_empty() => Groups::new(self.chains),
            Some(listed) => Groups::merged(listed),
        }
    }

    fn seeds(&self) -> Vec<u64> {
        if self.merged_seeds.is_empty() { vec![self.seed] } else { self.merged_seeds.clone() }
    }
}

fn check(runs: &[(&str, &Member)]) -> Result<()> {
    let [(first_name, first), _, ..] = runs else { refuse!("a merge needs at least two runs") };
    let model = |run: &Member| {
        let Record { model, scaling, probe_rows, depths, .. } = &run.record;
        let mut shape = run.states[0].shape.clone();
        if model.width.is_some() || !depths.is_empty() {
            // The widths vary from draw to draw, and the flags hold their range.
            shape.widths = depths.iter().map(|weight| weight.depth).collect();
        }
        let flags = run.record.flags.split(" --seed").next().map(str::to_owned);
        // Format 1 does not say which inputs have two values.
        let inputs: Vec<_> = scaling.inputs.iter().map(|map| ColumnMap { two_valued: false, ..map.clone() }).collect();
        let response = (scaling.response.clone(), scaling.response_model.varying.clone());
        (model.clone(), inputs, response, probe_rows.clone(), shape, flags)
    };
    for (index, (name, run)) in runs.iter().enumerate().skip(1) {
        if (run.record.fingerprint, run.record.rows) != (first.record.fingerprint, first.record.rows) {
            refuse!("{first_name} and {name} were fitted to different tables");
        }
        if run.record.subset != first.record.subset {
            refuse!(
                "{first_name} and {name} sampled different shares of the rows; give them the same --effort and no --max-time"
            );
        }
        if model(run) != model(first) {
            refuse!(
                "{first_name} and {name} have different models, or different knots; fit the others with --like {first_name}\n  {}\n  {}",
                first.record.flags,
                run.record.flags
            );
        }
        for (other_name, other) in &runs[..index] {
            if let Some(seed) = run.record.seeds().into_iter().find(|seed| other.record.seeds().contains(seed)) {
                refuse!("{other_name} and {name} both hold the chains of --seed {seed}; give each fit its own");
            }
        }
    }
    Ok(())
}

/// Every run keeps its own groups.
fn superchains(runs: &[&Member]) -> Option<Vec<usize>> {
    let mut all = Vec::new();
    for own in runs.iter().map(|run| run.record.groups()) {
        let before = Groups::merged(&all).count;
        all.extend((0..own.chains).map(|chain| before + own.of(chain)));
    }
    Groups::merged(&all).list()
}

/// The measured draws with their new indices, which may lie past the kept ones. Each chain gives equally many.
fn measured(runs: &[&Member], chains: usize) -> (Vec<usize>, Vec<Vec<half::f16>>) {
    let mut by_chain = Vec::new();
    for run in runs {
        let own = run.record.chains;
        let before = by_chain.len();
        by_chain.resize(before + own, Vec::new());
        // The indices include a run's local component.
        let alike = run.record.local.is_some() == runs[0].record.local.is_some();
        for (&index, indices) in run.record.importance_draws.iter().zip(&run.importance).filter(|_| alike) {
            by_chain[before + index % own].push((index / own * chains + before + index % own, indices.clone()));
        }
    }
    by_chain.retain(|chain| !chain.is_empty());
    let count = by_chain.iter().map(Vec::len).min().unwrap_or(0);
    (0..count).flat_map(|pick| by_chain.iter().map(move |chain| chain[pick * chain.len() / count].clone())).unzip()
}

/// The mean of a figure, with each record's share of the chains.
fn pooled<T>(shares: &[(f64, T)], figure: impl Fn(&T) -> f64) -> f64 {
    saturated(shares.iter().map(|(share, each)| share * figure(each)).sum())
}

/// The pooled probabilities of the depths. The doubt within their bounds is common to the runs, so the errors are averaged and do not shrink.
fn depths(shares: &[(f64, &Record)]) -> Vec<DepthProbability> {
    let weight = |(index, first): (usize, &DepthProbability)| {
        let mut weight = first.clone();
        let all = || shares.iter().map(|(_, record)| &record.depths[index]);
        let mean = |figure: fn(&DepthProbability) -> f64| pooled(shares, |record| figure(&record.depths[index]));
        weight.probability = mean(|each| each.probability).min(1.0);
        weight.error = mean(|each| each.error);
        let evidence = &mut weight.evidence;
        evidence.estimate = mean(|each| each.evidence.estimate);
        evidence.error = mean(|each| each.evidence.error);
        evidence.lower = mean(|each| each.evidence.lower);
        evidence.upper = mean(|each| each.evidence.upper);
        evidence.overlap = all().all(|each| each.evidence.overlap);
        weight.particles = all().map(|each| each.particles).sum();
        weight
    };
    shares[0].1.depths.iter().enumerate().map(weight).collect()
}

fn structures(shares: &[(f64, &Record)]) -> Vec<Structure> {
    let mut all: Vec<Structure> = Vec::new();
    let edges = |structure: &Structure| {
        structure.nodes.iter().map(|node| (node.name.clone(), node.inputs.clone())).collect::<Vec<_>>()
    };
    for (share, new) in
        shares.iter().flat_map(|(share, record)| record.structures.iter().map(move |each| (share, each)))
    {
        let probability = share * new.probability;
        let Some(old) = all.iter_mut().find(|old| edges(old) == edges(new)) else {
            all.push(Structure { probability, ..new.clone() });
            continue;
        };
        old.probability += probability;
        for (node, other) in old.nodes.iter_mut().zip(&new.nodes) {
            node.importance += (other.importance - node.importance) * probability / old.probability;
        }
    }
    all.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    all.truncate(Structure::MAX_KEPT);
    all
}

/// The means of the runs' figures. Cross-validating again would take the whole table.
fn validation(shares: &[(f64, &Record)]) -> Option<Validation> {
    // Only runs that predict as the merged one does count.
    let alike = || shares.iter().filter(|(_, record)| record.local.is_some() == shares[0].1.local.is_some());
    let total: f64 = alike().map(|(share, _)| share).sum();
    let all: Vec<(f64, &Validation)> =
        alike().map(|(share, record)| Some((share / total, record.validation.as_ref()?))).collect::<Option<_>>()?;
    let worst = all.iter().map(|&(_, each)| each).max_by(|a, b| a.worst_score.abs().total_cmp(&b.worst_score.abs()))?;
    Some(Validation {
        rmse: pooled(&all, |each| each.rmse),
        r2: pooled(&all, |each| each.r2),
        r2_error: pooled(&all, |each| each.r2_error),
        coverage: pooled(&all, |each| each.coverage),
        log_density: pooled(&all, |each| each.log_density),
        unreliable: pooled(&all, |each| each.unreliable),
        skewness: pooled(&all, |each| each.skewness),
        excess_kurtosis: pooled(&all, |each| each.excess_kurtosis),
        left_over_sd: pooled(&all, |each| each.left_over_sd),
        jitter_sd: pooled(&all, |each| each.jitter_sd),
        discounted: pooled(&all, |each| each.discounted),
        auc: worst.auc.map(|_| pooled(&all, |each| each.auc.unwrap_or(f64::NAN))),
        ..worst.clone()
    })
}
