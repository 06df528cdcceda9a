//! What a summary's figures should be read with, though it is no reason to doubt the fit.

use super::{GroupSummary, Summary};
use crate::data::listed;
use crate::store::Run;
use crate::warning::WarningKind;

/// The share of the left-out rows whose importance weights may be unreliable.
pub const MAX_UNRELIABLE: f64 = 0.1;
/// The most sets of stand-ins that are named.
const MAX_SETS: usize = 8;

pub fn caveats(summary: &Summary, run: &Run) -> Vec<String> {
    let mut all = Vec::new();
    let rejected = [
        (summary.divergences.unwrap_or(0), WarningKind::Divergences, "trajectories diverged"),
        (summary.failed_proposals, WarningKind::FailedProposals, "proposals were not numbers"),
    ];
    for (count, kind, fault) in rejected {
        if count > 0 && !summary.stacked && summary.warnings.iter().all(|warning| warning.kind != kind) {
            all.push(format!(
                "{count} of the {fault} and were rejected. That is a small share, but the intervals' ends may be off"
            ));
        }
    }
    if let Some(checked) = summary.validation.as_ref().filter(|checked| checked.unreliable > MAX_UNRELIABLE) {
        all.push(format!(
            "the left-out figures are optimistic: {:.0}% of the rows need more draws",
            100.0 * checked.unreliable
        ));
    }
    if summary.stacked && run.leaves_structure() {
        all.push("the local component carries much that the deep fit misses, so the structure and the hidden functions are only a part of the fit".into());
    }
    let sets = stand_ins(summary);
    let more = (sets.len() > MAX_SETS).then(|| "`dhgp summary --json` lists more stand-ins".to_owned());
    all.into_iter().chain(sets.into_iter().take(MAX_SETS)).chain(more).collect()
}

/// A sentence for each set of inputs that say nearly the same, the most important first.
pub fn stand_ins(summary: &Summary) -> Vec<String> {
    let mut inputs: Vec<_> = summary.inputs.iter().filter(|input| !input.stand_ins.is_empty()).collect();
    inputs.sort_by(|a, b| b.importance.total_cmp(&a.importance));
    let mut named: Vec<&String> = Vec::new();
    let mut sets = Vec::new();
    for input in inputs {
        let others: Vec<_> = input.stand_ins.iter().filter(|other| !named.contains(&&other.name)).collect();
        if let Some(last) = others.last() {
            let names: Vec<_> = others.iter().map(|other| format!("{:?}", other.name)).collect();
            let holds_all = |group: &&GroupSummary| {
                others.iter().map(|other| &other.name).chain([&input.name]).all(|name| group.inputs.contains(name))
            };
            let group = summary.groups.iter().find(holds_all);
            let together = group.map_or("--group".to_owned(), |group| format!("the group {:?}", group.name));
            sets.push(format!(
                "{} can stand in for {:?} (correlation {:.2}), so their importance may be split in any way; {together} measures them together",
                listed(&names),
                input.name,
                last.correlation
            ));
        }
        named.push(&input.name);
    }
    sets
}
