//! A run's draws in the layout of its Zarr export.

use pyo3::IntoPyObject;

use super::columns::Numbers;
use crate::Result;
use crate::export::quantities::{Dimension, Kind, Labels, Quantity, posterior, probe_rows, sample_stats};
use crate::store::Member;

/// Its group, name and NumPy type, each dimension's name and labels, and its values.
#[derive(IntoPyObject)]
pub struct Variable(&'static str, &'static str, &'static str, Vec<(&'static str, Coordinates)>, Numbers);

#[derive(IntoPyObject)]
enum Coordinates {
    Counted(Vec<usize>),
    Named(Vec<String>),
}

fn coordinates(dimensions: &[Dimension]) -> Vec<(&'static str, Coordinates)> {
    let labels = |labels: &Labels| match labels {
        Labels::Counted(count) => Coordinates::Counted((0..*count).collect()),
        Labels::Named(names) => Coordinates::Named(names.clone()),
    };
    dimensions.iter().map(|dimension| (dimension.name, labels(&dimension.labels))).collect()
}

pub fn variables(member: &Member) -> Result<Vec<Variable>> {
    let (chains, draws) = (member.record.chains, member.draws());
    let leading = [Dimension::counted("chain", chains), Dimension::counted("draw", draws)];
    let variable = |group, Quantity { name, kind, dimensions, of }: Quantity| {
        let values = (0..chains * draws).flat_map(|at| of(at % draws * chains + at / draws)).collect();
        let kind = match kind {
            Kind::Real => "float64",
            Kind::Count => "int64",
            Kind::Truth => "bool",
        };
        Variable(group, name, kind, coordinates(&[&leading, &dimensions[..]].concat()), Numbers(values))
    };
    let rows = [Dimension::counted("probe", member.probes[0].len()), Dimension::named("input", member.inputs())];
    let mut all =
        vec![Variable("constant_data", "x_probe", "float64", coordinates(&rows), Numbers(probe_rows(member)))];
    all.extend(posterior(member)?.into_iter().map(|quantity| variable("posterior", quantity)));
    all.extend(sample_stats(member).into_iter().map(|quantity| variable("sample_stats", quantity)));
    Ok(all)
}
