//! Which inputs matter, and in which direction.

use super::{Part, name, named};
use crate::error::Result;
use crate::posterior::direction::direction;
use crate::posterior::{ClassSummary, InputSummary, Predictor, Summary};
use crate::store::Run;

/// The most inputs or classes in the table, and the most names in a sentence.
const MAX_LISTED: usize = 8;
const MAX_NAMED: usize = 6;
const MAX_TRENDS: usize = 2;
const CLASS_INPUTS: usize = 3;
/// An input that is probably not active is still in doubt if it has this probability of being so.
const IN_DOUBT: f64 = 0.05;
/// An importance above this is more than one, and not just by Monte Carlo error.
const OFFSET: f64 = 1.1;
/// The most interactions that are named, and the least importance of one.
const MAX_PAIRS: usize = 2;
const LEAST_INTERACTION: f64 = 0.01;

/// The inputs with their indices, by falling importance.
fn ranked(summary: &Summary) -> Vec<(usize, &InputSummary)> {
    let mut all = Vec::from_iter(summary.inputs.iter().enumerate());
    all.sort_by(|a, b| b.1.importance.total_cmp(&a.1.importance));
    all
}

pub fn part(run: &Run, summary: &Summary) -> Result<Part> {
    let (active, others): (Vec<_>, Vec<_>) = ranked(summary).into_iter().partition(|own| own.1.active > 0.5);
    let (listed, unlisted) = active.split_at(active.len().min(MAX_LISTED));
    let mut part = Part { heading: "What matters".into(), ..Part::default() };
    if active.is_empty() {
        part.sentences.push(format!("No input clearly affects {}.", name(&summary.target)));
    } else {
        part.table = match &summary.classes {
            Some(classes) => of_classes(summary, classes, listed),
            None => directions(run, summary, listed)?,
        };
        let shares =
            "Importance is the variance that an input accounts for, alone or with others, so the sum can pass 100%.";
        part.sentences.push(shares.into());
        let offset = "One input passes 100% where a correlated one cancels a part of its effect.";
        part.sentences.extend((active[0].1.importance > OFFSET).then(|| offset.into()));
    }
    let has_line = run.leader().record.added_linear().is_some() && summary.classes.is_none();
    let trends = listed.iter().filter_map(|(_, own)| Some(format!("{} {}.", name(&own.name), own.linear?)));
    part.sentences.extend(trends.filter(|_| has_line).take(MAX_TRENDS));
    let pairs = summary.interactions.iter().filter(|own| own.importance >= LEAST_INTERACTION).take(MAX_PAIRS);
    part.sentences.extend(pairs.map(|own| format!("{} act together.", named(&own.inputs, 2))));
    let groups = summary.groups.iter().take(MAX_NAMED);
    part.sentences.extend(groups.map(|own| format!("The group {} has {}.", name(&own.name), percent(own.importance))));
    let (unsure, idle): (Vec<_>, Vec<_>) = others.into_iter().partition(|own| own.1.active >= IN_DOUBT);
    let idle = if active.is_empty() { &[] } else { &idle[..] };
    for (label, inputs) in [("Less important", unlisted), ("In doubt", &unsure), ("Next to no effect", idle)] {
        let names = named(inputs.iter().map(|own| &own.1.name), MAX_NAMED);
        part.sentences.extend((!inputs.is_empty()).then(|| format!("{label}: {names}.")));
    }
    Ok(part)
}

fn percent(importance: f64) -> String {
    format!("{:.*}%", usize::from(importance < 0.095), 100.0 * importance)
}

fn directions(run: &Run, summary: &Summary, inputs: &[(usize, &InputSummary)]) -> Result<Vec<Vec<String>>> {
    let (predictor, rows) = (Predictor::rough(run)?, run.leader().user_rows());
    let moved = summary.event.as_ref().map_or(name(&summary.target), |_| "the probability".into());
    let row = |&(j, input): &(usize, &InputSummary)| {
        Ok(vec![name(&input.name), percent(input.importance), direction(&predictor, &rows, j)?])
    };
    let header = vec![String::new(), "importance".into(), format!("from its low to its high values, {moved}")];
    [Ok(header)].into_iter().chain(inputs.iter().map(row)).collect()
}

/// Each input with the classes for which it is among the most important.
fn of_classes(summary: &Summary, classes: &ClassSummary, inputs: &[(usize, &InputSummary)]) -> Vec<Vec<String>> {
    let row = |&(j, input): &(usize, &InputSummary)| {
        let tells = |own: &Summary| ranked(own).iter().take(CLASS_INPUTS).any(|own| own.0 == j && own.1.active > 0.5);
        let told = classes.fitted.iter().zip(&summary.outputs).filter(|own| tells(own.1));
        let told = named(told.map(|own| &classes.levels[*own.0]), MAX_NAMED - 2);
        vec![name(&input.name), percent(input.importance), told]
    };
    let header = vec![String::new(), "importance".into(), "the classes that it does most to tell apart".into()];
    [header].into_iter().chain(inputs.iter().map(row)).collect()
}
