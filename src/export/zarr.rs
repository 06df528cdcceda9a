//! Draws as a Zarr v3 store, in the layout of ArviZ.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use serde_json::{Map, Value, json};
use zarrs::array::{Array, ArrayBuilder, DataType, FillValue, data_type};
use zarrs::filesystem::FilesystemStore;
use zarrs::group::GroupBuilder;
use zarrs::node::Node;

use super::quantities::{Dimension, Group, Kind, Labels, Quantity, attributes, groups};
use crate::data::Table;
use crate::error::{Result, refuse};
use crate::output::OutputFolder;
use crate::store::{Member, Run};

/// About the values in a chunk.
const CHUNK: usize = 1 << 20;
/// The file that describes a group or an array.
const METADATA: &str = "zarr.json";

type Written<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

impl Run {
    /// Writes a store for ArviZ. `folder` must be new or empty, or with `overwrite` an earlier export that has not been
    /// edited, which is touched only once the new one is on the disk. It holds [some training rows](Self::export_zarr_note).
    pub fn export_zarr(&self, folder: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        self.zarr(folder.as_ref(), overwrite, None)
    }

    /// The same with all the responses of its [table](Self::table), and under every draw their log likelihoods and new responses.
    pub fn export_zarr_with_rows(&self, folder: impl AsRef<Path>, overwrite: bool, table: &Table) -> Result<()> {
        self.zarr(folder.as_ref(), overwrite, Some(table))
    }

    fn zarr(&self, path: &Path, overwrite: bool, table: Option<&Table>) -> Result<()> {
        self.check_one_output()?;
        let folder = OutputFolder { path, kind: "an export" };
        if folder.check()? && !overwrite {
            refuse!("{} already holds an export; choose another --out, or pass --overwrite", folder.path.display());
        }
        let groups = groups(self.leader(), table)?;
        folder.replace(|new| write(self.leader(), &groups, new).map_err(io::Error::other))
    }

    /// What to tell whoever shares that store.
    pub fn export_zarr_note(&self) -> String {
        format!(
            "the export holds the inputs of up to {} training rows, in constant_data/x_probe; share it as you would the data",
            self.leader().probes[0].len().min(self.leader().record.rows)
        )
    }
}

fn metadata(node: &Path) -> Written<Value> {
    Ok(serde_json::from_slice(&fs::read(node.join(METADATA))?)?)
}

fn write(member: &Member, groups: &[Group], folder: &Path) -> Written {
    let store = Arc::new(FilesystemStore::new(folder)?);
    let attributes = attributes(member);
    let group = |path: &str| GroupBuilder::new().attributes(attributes.clone()).build(store.clone(), path);
    group("/")?.store_metadata()?;

    for Group { name, leading, quantities } in groups {
        let writer = Writer { store: &store, path: &format!("/{name}") };
        group(writer.path)?.store_metadata()?;
        let mut dimensions = leading.iter().chain(quantities.iter().flat_map(|each| &each.dimensions));
        dimensions.try_for_each(|each| writer.coordinate(each))?;
        quantities.iter().try_for_each(|quantity| writer.quantity(quantity, leading))?;
    }
    consolidate(&store, folder)
}

/// Copies all metadata to the root's, where readers look first. zarr-python 3.1 needs each group's arrays together, and
/// each codec as the object that its own file has, where zarrs would write a bare name.
fn consolidate(store: &Arc<FilesystemStore>, folder: &Path) -> Written {
    let paths: BTreeSet<String> =
        Node::open(store, "/")?.consolidate_metadata().unwrap_or_default().into_keys().collect();
    let entry = |path: String| metadata(&folder.join(&path)).map(|metadata| (path, metadata));
    let nodes = paths.into_iter().map(entry).collect::<Written<Map<_, _>>>()?;
    let mut root = metadata(folder)?;
    root["consolidated_metadata"] = json!({ "kind": "inline", "must_understand": false, "metadata": nodes });
    Ok(fs::write(folder.join(METADATA), serde_json::to_vec_pretty(&root)?)?)
}

fn types(kind: Kind) -> (DataType, FillValue) {
    match kind {
        Kind::Real => (data_type::float64(), f64::NAN.into()),
        Kind::Count => (data_type::int64(), (-1i64).into()),
        Kind::Truth => (data_type::bool(), false.into()),
    }
}

/// Writes the arrays of one group.
struct Writer<'a> {
    store: &'a Arc<FilesystemStore>,
    path: &'a str,
}

impl Writer<'_> {
    /// Makes an array in one chunk, or in chunks of so many `draws` of one chain.
    fn array(
        &self,
        name: &str,
        dimensions: &[Dimension],
        draws: Option<usize>,
        (kind, fill): (DataType, FillValue),
    ) -> Written<Array<FilesystemStore>> {
        let shape: Vec<u64> = dimensions.iter().map(|dimension| dimension.size() as u64).collect();
        let chunk = draws.map_or(shape.clone(), |draws| [&[1, draws as u64], &shape[2..]].concat());
        let array = ArrayBuilder::new(shape, chunk, kind, fill)
            .dimension_names(Some(dimensions.iter().map(|dimension| dimension.name)))
            .build(self.store.clone(), &format!("{}/{name}", self.path))?;
        array.store_metadata()?;
        Ok(array)
    }

    fn coordinate(&self, dimension: &Dimension) -> Written {
        let array = |types| self.array(dimension.name, std::slice::from_ref(dimension), None, types);
        match &dimension.labels {
            Labels::Counted(count) => {
                array(types(Kind::Count))?.store_chunk(&[0], (0..*count as i64).collect::<Vec<_>>())?
            }
            Labels::Numbered(numbers) => array(types(Kind::Count))?
                .store_chunk(&[0], numbers.iter().map(|&own| own as i64).collect::<Vec<_>>())?,
            Labels::Named(names) => array((data_type::string(), "".into()))?.store_chunk(&[0], names.clone())?,
        }
        Ok(())
    }

    fn quantity(&self, quantity: &Quantity, leading: &[Dimension]) -> Written {
        let [chains, draws] = [0, 1].map(|index| leading.get(index).map_or(1, Dimension::size));
        let size: usize = quantity.dimensions.iter().map(Dimension::size).product();
        let length = (CHUNK / size).clamp(1, draws);
        let dimensions = [leading, &quantity.dimensions[..]].concat();
        let array = self.array(quantity.name, &dimensions, leading.first().and(Some(length)), types(quantity.kind))?;
        for (chain, part) in (0..chains).flat_map(|chain| (0..draws.div_ceil(length)).map(move |part| (chain, part))) {
            let mut values: Vec<f64> =
                (part * length..draws).take(length).flat_map(|draw| (quantity.of)(draw * chains + chain)).collect();
            values.resize(length * size, f64::NAN);
            let place = [&[chain as u64, part as u64][..leading.len()], &vec![0; quantity.dimensions.len()]].concat();
            match quantity.kind {
                Kind::Real => array.store_chunk(&place, values)?,
                Kind::Count => {
                    array.store_chunk(&place, values.iter().map(|&value| value as i64).collect::<Vec<_>>())?
                }
                Kind::Truth => {
                    array.store_chunk(&place, values.iter().map(|&value| value > 0.0).collect::<Vec<_>>())?
                }
            }
        }
        Ok(())
    }
}
