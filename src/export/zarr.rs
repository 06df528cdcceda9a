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

use super::quantities::{Dimension, Kind, Labels, Quantity, attributes, posterior, probe_rows, sample_stats};
use crate::error::{Result, refuse};
use crate::output::OutputFolder;
use crate::store::{Member, Run};

/// About the values in a chunk.
const CHUNK: usize = 1 << 20;
const GROUPS: [&str; 3] = ["/posterior", "/sample_stats", "/constant_data"];
/// The file that describes a group or an array.
const METADATA: &str = "zarr.json";

type Written<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

impl Run {
    /// Writes a store for ArviZ. `folder` must be new or empty, or with `overwrite` an earlier export that has not been
    /// edited, which is touched only once the new one is on the disk. It holds [some training rows](Self::export_zarr_note).
    pub fn export_zarr(&self, folder: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        let folder = OutputFolder { path: folder.as_ref(), kind: "an export" };
        if folder.check()? && !overwrite {
            refuse!("{} already holds an export; choose another --out, or pass --overwrite", folder.path.display());
        }
        let quantities = posterior(self.leader())?;
        folder.replace(|new| write(self.leader(), &quantities, new).map_err(io::Error::other))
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

fn write(member: &Member, quantities: &[Quantity], folder: &Path) -> Written {
    let store = Arc::new(FilesystemStore::new(folder)?);
    let record = &member.record;
    let attributes = attributes(member);
    let group = |path: &str| GroupBuilder::new().attributes(attributes.clone()).build(store.clone(), path);
    group("/")?.store_metadata()?;

    let draws = [Dimension::counted("chain", record.chains), Dimension::counted("draw", member.draws())];
    for (path, quantities) in GROUPS.into_iter().zip([quantities, &sample_stats(member)]) {
        group(path)?.store_metadata()?;
        let writer = Writer { store: &store, path };
        draws
            .iter()
            .chain(quantities.iter().flat_map(|each| &each.dimensions))
            .try_for_each(|each| writer.coordinate(each))?;
        quantities.iter().try_for_each(|quantity| writer.draws(quantity, &draws))?;
    }
    let writer = Writer { store: &store, path: GROUPS[2] };
    group(writer.path)?.store_metadata()?;
    let rows = [Dimension::counted("probe", member.probes[0].len()), Dimension::named("input", member.inputs())];
    rows.iter().try_for_each(|each| writer.coordinate(each))?;
    writer.array("x_probe", &rows, None, types(Kind::Real))?.store_chunk(&[0, 0], probe_rows(member))?;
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
            Labels::Named(names) => array((data_type::string(), "".into()))?.store_chunk(&[0], names.clone())?,
        }
        Ok(())
    }

    fn draws(&self, quantity: &Quantity, leading: &[Dimension; 2]) -> Written {
        let [chains, draws] = leading.each_ref().map(Dimension::size);
        let size: usize = quantity.dimensions.iter().map(Dimension::size).product();
        let length = (CHUNK / size).clamp(1, draws);
        let dimensions = [leading, &quantity.dimensions[..]].concat();
        let array = self.array(quantity.name, &dimensions, Some(length), types(quantity.kind))?;
        for (chain, part) in (0..chains).flat_map(|chain| (0..draws.div_ceil(length)).map(move |part| (chain, part))) {
            let mut values: Vec<f64> =
                (part * length..draws).take(length).flat_map(|draw| (quantity.of)(draw * chains + chain)).collect();
            values.resize(length * size, f64::NAN);
            let place = [vec![chain as u64, part as u64], vec![0; quantity.dimensions.len()]].concat();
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
