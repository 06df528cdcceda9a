//! Pools several runs of one table: the chains of one model, or the members of ensembles.
//!
//! Predictions, R-hat, ESS and importance come from all the chains. Structures, depth probabilities and leave-one-out
//! are the means of the runs' own figures, weighted by their chains. Held-out figures, the checks and the local
//! component's parameters are the first run's. Chains keep equal weights: stacking them gains nothing
//! (`benches/run seeds`).

use std::sync::Arc;

use super::rounds::weighed;
use crate::error::{Result, refuse};
use crate::posterior::figures;
use crate::posterior::stacking::mixed;
use crate::store::{Entry, Joint, Member, Round, Run, Stack};

impl Run {
    /// Pools named runs of one table. Ensembles pool their members, which are weighed again on the rows that all of them held out.
    /// Runs of one model pool their chains: each keeps as many draws as the shortest has, and the local component is the first run's.
    /// Several outputs are pooled one by one, and classes and a hurdle keep the first run's calibration and weight.
    pub fn merge(runs: &[(&str, &Self)]) -> Result<Self> {
        let [(first_name, first), _, ..] = runs else { refuse!("a merge needs at least two runs") };
        let targets = |run: &Self| Vec::from_iter(run.parts().into_iter().map(|own| own.target().to_owned()));
        if let Some((name, _)) = runs.iter().find(|(_, run)| targets(run) != targets(first)) {
            refuse!("{first_name} and {name} have different responses or classes");
        }
        if let Some(joint) = &first.joint {
            let merged =
                |index: usize| Self::merge(&Vec::from_iter(runs.iter().map(|&(name, run)| (name, run.parts()[index]))));
            let outputs = (0..joint.outputs.len()).map(|index| merged(index).map(Arc::new)).collect::<Result<_>>()?;
            return Ok(Self::of_outputs(Joint { outputs, ..Joint::clone(joint) }));
        }
        if let Some((name, _)) = runs.iter().find(|(_, run)| run.ensemble().is_some() != first.ensemble().is_some()) {
            refuse!(
                "one of {first_name} and {name} is an ensemble, and the other is one posterior; fit both with the same --members"
            );
        }
        let Some(stack) = first.ensemble() else {
            let members: Vec<_> = runs.iter().map(|&(name, run)| (name, run.leader())).collect();
            return Ok(Self::of(vec![(1.0, Arc::new(Member::pooled(&members)?))], first.stack.clone()));
        };
        let stacks: Vec<&Stack> = runs.iter().filter_map(|(_, run)| run.ensemble()).collect();
        let rows = stacks.iter().map(|own| own.rows.len()).min().unwrap_or(0);
        // Probabilities cannot be weighed against densities.
        let scored = |run: &Run, own: &Stack| {
            let event = run.scaling().response_model.event;
            (event, event.is_some() || own.has_counts || run.leader().record.model.likelihood.has_link())
        };
        for (index, ((name, run), own)) in runs.iter().zip(&stacks).enumerate() {
            if own.round != Round::Done {
                refuse!("{name} has not finished; go on with `dhgp resume {name}`");
            }
            if run.leader().record.fingerprint != first.leader().record.fingerprint {
                refuse!("{first_name} and {name} were fitted to different tables");
            }
            if own.rows[..rows] != stack.rows[..rows] || scored(run, own) != scored(first, stack) {
                refuse!(
                    "{first_name} and {name} held out different rows, or took the response differently; fit both with the same flags"
                );
            }
            if let Some(other) =
                stacks[..index].iter().position(|other| other.seeds.iter().any(|seeds| own.seeds.contains(seeds)))
            {
                refuse!("{} and {name} both hold the members of one --seed; give each fit its own", runs[other].0);
            }
        }
        let mut entries: Vec<Entry> = Vec::new();
        for entry @ Entry { recipe, .. } in stacks.iter().flat_map(|own| &own.entries) {
            let alike: Vec<&Entry> =
                stacks.iter().flat_map(|own| &own.entries).filter(|own| own.recipe == *recipe).collect();
            let forecast = |row: usize| mixed(alike.iter().map(|own| (1.0 / alike.len() as f64, own.forecasts[row])));
            let is_alike = |own: &&&Stack| own.later_rows == stack.later_rows;
            let tried = stacks.iter().filter(is_alike).flat_map(|own| &own.entries).find(|own| own.recipe == *recipe);
            let ahead = tried.map_or(&[][..], |own| &own.ahead);
            if entries.iter().all(|entry| entry.recipe != *recipe) {
                entries.push(Entry {
                    weight: 0.0,
                    forecasts: (0..rows).map(forecast).collect(),
                    ahead: ahead.to_vec(),
                    ..*entry
                });
            }
        }
        let pooled = Stack {
            rows: stack.rows[..rows].to_vec(),
            entries,
            seeds: stacks.iter().flat_map(|own| own.seeds.clone()).collect(),
            ..stack.clone()
        };
        let mut run = weighed(pooled, runs.iter().flat_map(|(_, run)| &run.members).map(|(_, member)| member.clone()));
        // Only a leading member has an excerpt, main effects and interactions.
        let (known, own) = (first.leader(), run.leader_mut());
        own.adopt_excerpt(&known.user_rows().concat());
        own.record.effects = known.record.effects.clone();
        own.record.stopped = known.record.stopped;
        own.record.seconds = runs.iter().map(|(_, run)| run.leader().record.seconds).sum();
        own.record.merged_seeds = stacks.iter().flat_map(|own| &own.seeds).map(|[seed, _]| *seed).collect();
        let inputs = stack.figures.inputs.iter().take(rows * known.inputs().len()).copied().collect();
        let figures = run.stack.as_ref().map(|pooled| figures(&run, pooled, inputs)).transpose()?;
        run.stack.iter_mut().zip(figures).for_each(|(pooled, figures)| pooled.figures = figures);
        Ok(run)
    }
}
