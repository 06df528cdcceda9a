//! Main effects, interactions and the importance of groups, by swapping inputs between training rows.

use rand::RngExt;
use rayon::prelude::*;

use super::local_doubt::{LocalDoubt, spread};
use super::{FEW_DRAWS, few_draws, local_process};
use crate::data::{Points, Variable, listed, spans};
use crate::error::{Result, refuse};
use crate::local::{Block, Process};
use crate::random::{Purpose, stream};
use crate::stats::{mean, variance};
use crate::store::{Effects, Interaction, Member};

/// Nothing is measured of a variable whose total effect is below this, and no interaction below it is kept.
const LEAST: f64 = 0.002;
/// The swapped rows hold so many values at most, unless that would make them fewer than a brief measurement's.
const MAX_VALUES: usize = 100_000;
/// The draws behind a group's interval.
const GROUP_DRAWS: usize = 64;
/// That interval leaves out the error from the swapped rows, so a group has this many times those of a full measurement,
/// and as many times their values.
const GROUP_SWAPS: usize = 16;

/// How much is measured.
struct Extent {
    /// The most important variables that get a main effect, and those of them whose pairs are measured.
    main_effects: usize,
    interacting: usize,
    /// The rows that inputs are swapped between: under the deep fit alone, and with the local component, which costs more.
    swaps: [usize; 2],
}

const FULL: Extent = Extent { main_effects: 12, interacting: 6, swaps: [2048, 384] };
const BRIEF: Extent = Extent { main_effects: 6, interacting: 4, swaps: [512, 96] };

pub fn check_groups(groups: &[(String, Vec<String>)], variables: &[Variable]) -> Result<()> {
    let names: Vec<&String> = variables.iter().map(|variable| &variable.name).collect();
    for (index, (group, columns)) in groups.iter().enumerate() {
        if columns.is_empty() || groups[..index].iter().any(|(other, _)| other == group) {
            refuse!("--group {group}: each group needs a name of its own, and some columns");
        }
        if let Some(column) = columns.iter().find(|column| !names.contains(column)) {
            refuse!("--group {group}: {column:?} is no input; those are {}", listed(&names));
        }
    }
    Ok(())
}

pub fn measure_effects(member: &Member, groups: &[(String, Vec<String>)], brief: bool) -> Result<Effects> {
    let extent = if brief { BRIEF } else { FULL };
    let record = &member.record;
    let variables = &record.scaling.variables;
    let spans = spans(variables);
    let totals = member.mean_importance();
    let mut top: Vec<usize> = (0..totals.len()).filter(|&j| totals[j] > LEAST).collect();
    top.sort_by(|&a, &b| totals[b].total_cmp(&totals[a]));
    top.truncate(extent.main_effects);

    let rows = member.some_rows();
    let kind = usize::from(record.local.is_some());
    let swaps = |extent: &Extent, times: usize| {
        (times * MAX_VALUES / rows.dim()).clamp(BRIEF.swaps[kind], times * extent.swaps[kind])
    };
    let n = swaps(&extent, 1);
    let rng = &mut stream(record.seed, Purpose::Effects, 0);
    let mut sample = |n: usize| rows.select(&(0..n).map(|_| rng.random_range(0..rows.count())).collect::<Vec<_>>());
    let [a, b, c] = [n; 3].map(&mut sample);
    let draws = few_draws(member, if groups.is_empty() { FEW_DRAWS } else { GROUP_DRAWS })?;
    let few = &draws[..draws.len().min(FEW_DRAWS)];
    let process = local_process(member)?.map(Process::for_exchanges);
    // Each draw's f with the means of r and of the linear part, at the rows `base` with the variables `swapped` from the rows `other`.
    let at = |base: &Points, swapped: &[usize], other: &Points, count: usize| -> Result<Vec<Vec<f64>>> {
        let source = |j: usize| if swapped.iter().any(|&variable| spans[variable].contains(&j)) { other } else { base };
        let points = Points::from_fn(base.count(), rows.dim(), |i, j| source(j).at(i, j));
        let r =
            process.as_ref().map(|process| process.means(&points, |block| block.mean_residuals(few))).transpose()?;
        let linear = record.linear_means(&points);
        let whole = |(i, f): (usize, f64)| {
            linear[i] + record.local.as_ref().zip(r.as_ref()).map_or(f, |(local, r)| local.shrunk(f) + r[i])
        };
        Ok(draws
            .par_iter()
            .take(count)
            .map(|draw| draw.compose(0, &points).into_iter().enumerate().map(whole).collect())
            .collect())
    };
    let average = |base: &Points, swapped: &[usize], other: &Points| -> Result<Vec<f64>> {
        let values = at(base, swapped, other, FEW_DRAWS)?;
        Ok((0..n).map(|i| values.iter().map(|draw| draw[i]).sum::<f64>() / values.len() as f64).collect())
    };
    let expectation = |of: &dyn Fn(usize) -> f64| (0..n).map(of).sum::<f64>() / n as f64;
    let f = average(&a, &[], &a)?;
    let share = record.local.as_ref().map_or(1.0, |local| local.noise_share);
    let noise = (share * record.model.noise_sd(&member.states[member.states.len() - 1])).powi(2);
    let total = variance(&f) + noise;

    let mut effects = Effects::default();
    let mut singles = Vec::new();
    for &j in &top {
        let single = average(&a, &[j], &c)?;
        // The same swap in two rows. What its two changes differ by is the interactions' part, which is then exactly 0 without any.
        let [from, to] = [average(&b, &[j], &a)?, average(&b, &[j], &c)?];
        let changes = |i: usize| [f[i] - single[i], from[i] - to[i]];
        let main = expectation(&|i| 2.0 * changes(i)[0] * changes(i)[1])
            / expectation(&|i| changes(i).map(|change| change * change).iter().sum());
        effects.main_shares.extend(main.is_finite().then_some((j, main.clamp(0.0, 1.0))));
        singles.push(single);
    }
    let count = top.len().min(extent.interacting);
    for (first, second) in (0..count).flat_map(|first| (first + 1..count).map(move |second| (first, second))) {
        let both = average(&a, &[top[first], top[second]], &c)?;
        // Liu and Owen's (2006) estimator of the total interaction index.
        let importance =
            expectation(&|i| (f[i] - singles[first][i] - singles[second][i] + both[i]).powi(2)) / (4.0 * total);
        let inputs = [first, second].map(|place| variables[top[place]].name.clone());
        effects.interactions.extend((importance > LEAST).then_some(Interaction { inputs, importance }));
    }
    effects.interactions.sort_by(|a, b| b.importance.total_cmp(&a.importance));
    for (name, columns) in groups {
        let members: Vec<usize> = (0..variables.len()).filter(|&j| columns.contains(&variables[j].name)).collect();
        let [a, c] = [swaps(&FULL, GROUP_SWAPS); 2].map(&mut sample);
        let [before, after] = [at(&a, &[], &a, GROUP_DRAWS)?, at(&a, &members, &c, GROUP_DRAWS)?];
        let index = |(f, g): (&Vec<f64>, &Vec<f64>)| {
            mean(&f.iter().zip(g).map(|(f, g)| 0.5 * (f - g).powi(2)).collect::<Vec<_>>()) / (variance(f) + noise)
        };
        let mut indices: Vec<f64> = before.iter().zip(&after).map(index).collect();
        if let Some(process) = &process {
            let residuals = &|block: &Block| block.mean_residuals(few);
            let doubt = LocalDoubt { process, draws: few, residuals, rows: &rows, seed: record.seed };
            let inputs: Vec<usize> = members.iter().flat_map(|&variable| spans[variable].clone()).collect();
            spread(indices.iter_mut(), doubt.of_inputs(&inputs)?, 0);
        }
        effects.groups.push((name.clone(), columns.clone(), indices));
    }
    Ok(effects)
}

impl Member {
    /// Each variable's total effect.
    pub(crate) fn mean_importance(&self) -> Vec<f64> {
        let of = |j: usize| mean(&self.importance.iter().map(|draw| draw[j].to_f64()).collect::<Vec<_>>());
        (0..self.record.scaling.variables.len()).map(of).collect()
    }
}
