//! A run as the bytes of its files.

use std::path::Path;

use super::{
    CHAINS, CHECKS, Excerpt, FORMAT, Folder, IMPORTANCE, MANIFEST, Manifest, PROBES, ROWS, Run, SHAPES, STATES, STATS,
};
use crate::error::Result;

impl Run {
    /// Writes the run to `folder`, which must be new or empty. With `overwrite` it may also hold an earlier run and
    /// nothing else; that run is touched only once the new one is on the disk.
    pub fn save(&self, folder: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        Folder::claim(folder.as_ref(), overwrite)?.put(self)
    }

    /// The manifest comes last.
    pub(super) fn files(&self) -> std::io::Result<Vec<(&'static str, Vec<u8>)>> {
        let mut shapes = Vec::new();
        let mut indices = Vec::new();
        for state in &self.states {
            let index = shapes.iter().position(|shape| *shape == state.shape).unwrap_or(shapes.len());
            if index == shapes.len() {
                shapes.push(state.shape.clone());
            }
            indices.extend((index as u32).to_le_bytes());
        }
        let Excerpt { rows, checks } = &self.excerpt;
        let mut files = vec![
            (SHAPES, indices),
            (STATES, bytes(self.states.iter().flat_map(|state| &state.values).copied())),
            (PROBES, bytes(self.probes.iter().flatten().copied())),
            (IMPORTANCE, self.importance.iter().flatten().flat_map(|value| value.to_le_bytes()).collect()),
            (STATS, bytes(self.stats.iter().flatten().copied())),
            (ROWS, bytes(rows.iter().copied())),
            (CHECKS, bytes(checks.iter().flat_map(|check| [check.observed, check.predicted, check.level]))),
        ];
        files.extend(self.chains.clone().map(|bytes| (CHAINS, bytes)));
        let manifest = Manifest {
            format: FORMAT,
            draws: self.draws(),
            shapes,
            excerpt: [rows.len() / self.record.scaling.inputs.len(), checks.len()],
            checksums: files.iter().map(|(name, bytes)| ((*name).to_owned(), crc32fast::hash(bytes))).collect(),
            record: self.record.clone(),
        };
        files.push((MANIFEST, serde_json::to_vec_pretty(&manifest)?));
        Ok(files)
    }
}

fn bytes(values: impl Iterator<Item = f64>) -> Vec<u8> {
    values.flat_map(f64::to_le_bytes).collect()
}
