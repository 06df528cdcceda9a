//! A run's draws in the layout of its Zarr export.

use pyo3::IntoPyObject;

use super::columns::Numbers;
use crate::Result;
use crate::data::Table;
use crate::export::quantities::{Dimension, Group, Kind, Labels, Quantity, groups};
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
        Labels::Numbered(numbers) => Coordinates::Counted(numbers.clone()),
        Labels::Named(names) => Coordinates::Named(names.clone()),
    };
    dimensions.iter().map(|dimension| (dimension.name, labels(&dimension.labels))).collect()
}

pub fn variables(member: &Member, table: Option<&Table>) -> Result<Vec<Variable>> {
    let mut all = Vec::new();
    for Group { name: group, leading, quantities } in groups(member, table)? {
        let [chains, draws] = [0, 1].map(|index| leading.get(index).map_or(1, Dimension::size));
        for Quantity { name, kind, dimensions, of } in quantities {
            let dimensions = [&leading[..], &dimensions].concat();
            let size = dimensions.iter().map(|dimension| dimension.size() as f64).product::<f64>();
            crate::memory::check("the draws for ArviZ", 2.0 * size, "pass with_rows=False")?;
            let values = (0..chains * draws).flat_map(|at| of(at % draws * chains + at / draws)).collect();
            let kind = match kind {
                Kind::Real => "float64",
                Kind::Count => "int64",
                Kind::Truth => "bool",
            };
            all.push(Variable(group, name, kind, coordinates(&dimensions), Numbers(values)));
        }
    }
    Ok(all)
}
