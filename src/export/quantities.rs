//! What is exported of every draw, under the user's names. All but the bandwidths is in the user's units.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde_json::{Map, Value, json};

use crate::data::{Points, spans};
use crate::error::Result;
use crate::local::{Block, Process};
use crate::model::{NOISE, State};
use crate::posterior::{FEW_DRAWS, Importance, LocalDoubt, factored, few_draws, local_process, spread_all};
use crate::random::{Purpose, stream};
use crate::store::{DrawStats, Member};

#[derive(Clone)]
pub struct Dimension {
    pub name: &'static str,
    pub labels: Labels,
}

#[derive(Clone)]
pub enum Labels {
    Counted(usize),
    Named(Vec<String>),
}

#[derive(Clone, Copy)]
pub enum Kind {
    Real,
    Count,
    Truth,
}

pub struct Quantity<'a> {
    pub name: &'static str,
    pub kind: Kind,
    /// Its dimensions besides the chain and the draw.
    pub dimensions: Vec<Dimension>,
    /// The values in the run's draw of this index, with the last dimension innermost. NaN where the draw has none.
    pub of: Box<dyn Fn(usize) -> Vec<f64> + 'a>,
}

impl Dimension {
    pub fn counted(name: &'static str, count: usize) -> Self {
        Self { name, labels: Labels::Counted(count) }
    }

    pub fn named(name: &'static str, labels: Vec<String>) -> Self {
        Self { name, labels: Labels::Named(labels) }
    }

    pub fn size(&self) -> usize {
        match &self.labels {
            Labels::Counted(count) => *count,
            Labels::Named(names) => names.len(),
        }
    }
}

fn real<'a>(name: &'static str, dimensions: Vec<Dimension>, of: impl Fn(usize) -> Vec<f64> + 'a) -> Quantity<'a> {
    Quantity { name, kind: Kind::Real, dimensions, of: Box::new(of) }
}

fn scalar<'a>(name: &'static str, kind: Kind, of: impl Fn(usize) -> f64 + 'a) -> Quantity<'a> {
    Quantity { kind, ..real(name, Vec::new(), move |draw| vec![of(draw)]) }
}

/// The depth once more: xarray's `DataTree` has a `depth` of its own, which hides the variable.
fn hidden_layers(member: &Member) -> Quantity<'_> {
    scalar("hidden_layers", Kind::Count, |draw| member.states[draw].shape.depth() as f64)
}

pub fn posterior(member: &Member) -> Result<Vec<Quantity<'_>>> {
    let process = local_process(member)?;
    let importance = importance(member, process.as_ref())?;
    let inputs = Dimension::named("input", member.inputs());
    let probes = Dimension::counted("probe", member.probes[0].len());
    let mut quantities = vec![
        scalar("noise_sd", Kind::Real, |draw| member.noise_sd(draw)),
        Quantity { name: "depth", ..hidden_layers(member) },
        real("importance", vec![inputs.clone()], move |draw| importance[draw].clone()),
        real("f_probe", vec![probes.clone()], |draw| {
            member.probes[draw].iter().map(|&f| member.expected(draw, f)).collect()
        }),
        bandwidths(member, inputs),
    ];
    quantities.extend(later_bandwidths(member));
    quantities.push(hidden_layers(member));
    if member.record.model.likelihood.family().is_some_and(|family| family.has_link() && family.has_parameter()) {
        quantities.push(scalar("dispersion", Kind::Real, |draw| member.states[draw].values[NOISE].exp()));
    }
    if let Some(process) = process {
        let block = process.block(&Points::from_rows(&member.record.probe_rows, member.record.scaling.inputs.len()))?;
        let of_draw = |draw: usize| {
            let f = factored(member, draw)?;
            let both = block.means(&block.residuals(|x| f.compose(0, x))).into_iter().zip(&member.probes[draw]);
            Ok(both
                .map(|(r, &f)| member.expected(draw, r + process.component.shrunk(f)) - member.expected(draw, f))
                .collect())
        };
        let means: Vec<Vec<f64>> = (0..member.states.len()).into_par_iter().map(of_draw).collect::<Result<_>>()?;
        quantities.push(real("local_probe", vec![probes], move |draw| means[draw].clone()));
    }
    Ok(quantities)
}

/// The sampler's statistics, under ArviZ's names and with its meanings.
pub fn sample_stats(member: &Member) -> Vec<Quantity<'_>> {
    let stats = &member.stats;
    let mut quantities = Vec::new();
    if !stats.is_empty() {
        quantities.extend([
            scalar("lp", Kind::Real, |draw| stats[draw].log_density),
            scalar("n_steps", Kind::Count, |draw| stats[draw].gradients),
            scalar("acceptance_rate", Kind::Real, |draw| stats[draw].acceptance),
            scalar("diverging", Kind::Truth, |draw| stats[draw].divergences),
        ]);
    }
    if stats.iter().any(DrawStats::has_energy) {
        quantities.extend([
            scalar("energy", Kind::Real, |draw| stats[draw].energy),
            scalar("energy_error", Kind::Real, |draw| stats[draw].energy_error),
        ]);
    }
    quantities
}

/// What every group says of the run.
pub fn attributes(Member { record, .. }: &Member) -> Map<String, Value> {
    let attributes = [
        ("inference_library", json!("dhgp")),
        ("inference_library_version", json!(record.version)),
        ("sampling_time", json!(record.seconds)),
        ("target", json!(record.scaling.response.name)),
        ("flags", json!(record.flags)),
    ];
    attributes.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// The probe rows as `predict` takes them, row after row.
pub fn probe_rows(member: &Member) -> Vec<f64> {
    let scaling = &member.record.scaling;
    member.record.probe_rows.chunks(scaling.inputs.len()).flat_map(|row| scaling.user_row(row)).collect()
}

/// Every draw's Sobol indices, on the rows that the run keeps. The fit measured only some of the draws.
fn importance(member: &Member, process: Option<&Process>) -> Result<Vec<Vec<f64>>> {
    let rows = &member.some_rows();
    let estimator = Importance::new(rows, &member.record.scaling);
    let with_local = estimator.with_local(member.record.local.as_ref());
    let measure = |(draw, state)| {
        let indices =
            estimator.of(&member.record.model, state, &mut stream(member.record.seed, Purpose::Importance, draw))?;
        Ok(with_local(indices))
    };
    let mut indices: Vec<Vec<f64>> = member.states.par_iter().enumerate().map(measure).collect::<Result<_>>()?;
    if let Some(process) = process {
        let draws = &few_draws(member, FEW_DRAWS)?;
        let residuals = &|block: &Block| block.mean_residuals(draws);
        let doubt = LocalDoubt { process, draws, residuals, rows, seed: member.record.seed };
        spread_all(&mut indices, &doubt.of_variables(&member.record.scaling.variables, &process.component.importance)?);
    }
    Ok(indices)
}

/// The bandwidths of the first layer. A category has the largest of its indicators'.
fn bandwidths(member: &Member, inputs: Dimension) -> Quantity<'_> {
    let spans = spans(&member.record.scaling.variables);
    let nodes = member.states.iter().map(|state| state.shape.nodes(0)).max().unwrap_or(1);
    real(
        "bandwidth",
        vec![Dimension::named("node", (0..nodes).map(|node| format!("n0.{node}")).collect()), inputs],
        move |draw| {
            let state = &member.states[draw];
            let mut values = Vec::new();
            for own in state.shape.layer_slots(0).map(|slot| state.bandwidths(&slot)) {
                values.extend(spans.iter().map(|span| own[span.clone()].iter().copied().fold(0.0, f64::max)));
            }
            values.resize(nodes * spans.len(), f64::NAN);
            values
        },
    )
}

/// The bandwidths of the later layers, if any draw has those.
fn later_bandwidths(member: &Member) -> Option<Quantity<'_>> {
    /// Each with its layer, its node unless that is f, and the node that feeds it.
    fn of(state: &State) -> impl Iterator<Item = ((usize, Option<usize>, usize), f64)> {
        state.shape.slots().filter(|slot| slot.layer > 0).flat_map(|slot| {
            let node = (slot.layer < state.shape.depth()).then_some(slot.node);
            state.bandwidths(&slot).into_iter().enumerate().map(move |(from, value)| ((slot.layer, node, from), value))
        })
    }
    let all: Vec<_> =
        member.states.iter().flat_map(of).map(|(edge, _)| edge).collect::<BTreeSet<_>>().into_iter().collect();
    let name = |&(layer, node, from): &(usize, Option<usize>, usize)| {
        format!("n{}.{from}_{}", layer - 1, node.map_or("f".to_owned(), |node| format!("n{layer}.{node}")))
    };
    let names: Vec<String> = all.iter().map(name).collect();
    (!names.is_empty()).then(|| {
        real("link_bandwidth", vec![Dimension::named("link", names)], move |draw| {
            let mut values = vec![f64::NAN; all.len()];
            of(&member.states[draw])
                .for_each(|(edge, value)| values[all.partition_point(|other| *other < edge)] = value);
            values
        })
    })
}
