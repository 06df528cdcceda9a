//! What is exported of every draw, under the user's names. All but the bandwidths is in the user's units.

use rayon::prelude::*;
use serde_json::{Map, Value, json};

use super::bandwidths::bandwidths;
use super::rows;
use crate::data::Table;
use crate::error::Result;
use crate::local::{Block, Process};
use crate::model::NOISE;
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
    Numbered(Vec<usize>),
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

/// Some quantities, under ArviZ's name for them.
pub struct Group<'a> {
    pub name: &'static str,
    /// The chain and the draw, unless the quantities are the same in all. Those then have only the draw 0.
    pub leading: Vec<Dimension>,
    pub quantities: Vec<Quantity<'a>>,
}

/// All that is exported of a member, and of the `table` that it was fitted to if that is given.
pub fn groups<'a>(member: &'a Member, table: Option<&Table>) -> Result<Vec<Group<'a>>> {
    let draws = [Dimension::counted("chain", member.record.chains), Dimension::counted("draw", member.draws())];
    let drawn = |name, quantities| Group { name, leading: draws.to_vec(), quantities };
    let constant = |name, quantity| Group { name, leading: Vec::new(), quantities: vec![quantity] };
    let rows = table.map(|table| rows::quantities(member, table)).transpose()?;
    let probes = vec![Dimension::counted("probe", member.probes[0].len()), Dimension::named("input", member.inputs())];
    let mut all = vec![
        drawn("posterior", posterior(member)?),
        drawn("sample_stats", sample_stats(member)),
        constant("constant_data", real("x_probe", probes, |_| probe_rows(member))),
    ];
    if let Some([observed, densities, replicates]) = rows {
        all.push(constant("observed_data", observed));
        all.extend([drawn("log_likelihood", vec![densities]), drawn("posterior_predictive", vec![replicates])]);
    }
    Ok(all)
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
            Labels::Numbered(numbers) => numbers.len(),
            Labels::Named(names) => names.len(),
        }
    }
}

pub fn real<'a>(name: &'static str, dimensions: Vec<Dimension>, of: impl Fn(usize) -> Vec<f64> + 'a) -> Quantity<'a> {
    Quantity { name, kind: Kind::Real, dimensions, of: Box::new(of) }
}

fn scalar<'a>(name: &'static str, kind: Kind, of: impl Fn(usize) -> f64 + 'a) -> Quantity<'a> {
    Quantity { kind, ..real(name, Vec::new(), move |draw| vec![of(draw)]) }
}

/// The depth once more: xarray's `DataTree` has a `depth` of its own, which hides the variable.
fn hidden_layers(member: &Member) -> Quantity<'_> {
    scalar("hidden_layers", Kind::Count, |draw| member.states[draw].shape.depth() as f64)
}

fn posterior(member: &Member) -> Result<Vec<Quantity<'_>>> {
    let importance = importance(member)?;
    let inputs = Dimension::named("input", member.inputs());
    let probes = Dimension::counted("probe", member.probes[0].len());
    let (noise_sds, whole) = (member.noise_sds(), member.whole_probes());
    let mut quantities = vec![
        scalar("noise_sd", Kind::Real, move |draw| noise_sds[draw]),
        Quantity { name: "depth", ..hidden_layers(member) },
        real("importance", vec![inputs.clone()], move |draw| importance[draw].clone()),
        real("f_probe", vec![probes.clone()], move |draw| {
            whole[draw].iter().map(|&f| member.expected(draw, f)).collect()
        }),
    ];
    quantities.extend(bandwidths(member, inputs)?);
    quantities.push(hidden_layers(member));
    if member.record.model.likelihood.family().is_some_and(|family| family.has_link() && family.has_parameter()) {
        quantities.push(scalar("dispersion", Kind::Real, |draw| member.states[draw].values[NOISE].exp()));
    }
    if let Some(process) = local_process(member)? {
        let points = member.record.probe_points();
        let (block, linear) = (process.block(&points)?, member.record.linear_means(&points));
        let of_draw = |draw: usize| {
            let f = factored(member, draw)?;
            let both =
                block.means(&block.residuals(|x| f.compose(0, x))).into_iter().zip(&member.probes[draw]).zip(&linear);
            Ok(both
                .map(|((r, &f), linear)| {
                    member.expected(draw, linear + r + process.component.shrunk(f)) - member.expected(draw, linear + f)
                })
                .collect())
        };
        let means: Vec<Vec<f64>> = (0..member.states.len()).into_par_iter().map(of_draw).collect::<Result<_>>()?;
        quantities.push(real("local_probe", vec![probes], move |draw| means[draw].clone()));
    }
    Ok(quantities)
}

/// The sampler's statistics, under ArviZ's names and with its meanings.
fn sample_stats(member: &Member) -> Vec<Quantity<'_>> {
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
fn probe_rows(member: &Member) -> Vec<f64> {
    member.record.scaling.user_rows(&member.record.probe_points()).concat()
}

/// Every draw's Sobol indices, on the rows that the run keeps. The fit measured only some of the draws.
fn importance(member: &Member) -> Result<Vec<Vec<f64>>> {
    let rows = &member.some_rows();
    let estimator = Importance::new(rows, &member.record.scaling);
    let with_local = estimator.with_local(member.record.local.as_ref());
    let measure = |(draw, state)| {
        let indices =
            estimator.of(&member.record.model, state, &mut stream(member.record.seed, Purpose::Importance, draw))?;
        Ok(with_local(indices))
    };
    let mut indices: Vec<Vec<f64>> = member.states.par_iter().enumerate().map(measure).collect::<Result<_>>()?;
    if let Some(process) = &local_process(member)?.map(Process::for_exchanges) {
        let draws = &few_draws(member, FEW_DRAWS)?;
        let residuals = &|block: &Block| block.mean_residuals(draws);
        let doubt = LocalDoubt { process, draws, residuals, rows, seed: member.record.seed };
        spread_all(&mut indices, &doubt.of_variables(&member.record.scaling.variables, &process.component.importance)?);
    }
    if let Some(add) = member.record.added_linear().map(|linear| linear.with_indices(&member.record.scaling, rows)) {
        let rng = &mut stream(member.record.seed, Purpose::Linear, 0);
        indices = indices.into_iter().map(|draw| add(draw, rng)).collect();
    }
    Ok(indices)
}
