//! Writes a run folder.

use std::fs;
use std::io::Write;
use std::path::Path;

use tempfile::TempDir;

use super::{FILES, FORMAT, IMPORTANCE, MANIFEST, Manifest, PROBES, Run, SHAPES, STATES};
use crate::error::{Error, Result, refuse};

impl Run {
    /// Checks that [`Run::save`] could write to `folder`, so that a long fit need not end in a refusal.
    pub fn check_destination(folder: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        staging(folder.as_ref(), overwrite).map(drop)
    }

    /// Writes the run to `folder`, which must be new or empty. With `overwrite` it may also hold an earlier run and
    /// nothing else; that run is touched only once the new one is on the disk.
    pub fn save(&self, folder: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        let folder = folder.as_ref();
        let staging = staging(folder, overwrite)?;
        let write = || {
            let files = self.files()?;
            for (name, bytes) in &files {
                let mut file = fs::File::create(staging.path().join(name))?;
                file.write_all(bytes)?;
                file.sync_all()?;
            }
            fs::create_dir_all(folder)?;
            // The manifest comes last.
            files.iter().try_for_each(|(name, _)| fs::rename(staging.path().join(name), folder.join(name)))
        };
        write().map_err(Error::writing(folder))
    }

    fn files(&self) -> std::io::Result<Vec<(&'static str, Vec<u8>)>> {
        let mut shapes = Vec::new();
        let mut indices = Vec::new();
        for state in &self.states {
            let index = shapes.iter().position(|shape| *shape == state.shape).unwrap_or(shapes.len());
            if index == shapes.len() {
                shapes.push(state.shape.clone());
            }
            indices.extend((index as u32).to_le_bytes());
        }
        let mut files = vec![
            (SHAPES, indices),
            (
                STATES,
                self.states.iter().flat_map(|state| &state.values).flat_map(|value| value.to_le_bytes()).collect(),
            ),
            (PROBES, self.probes.iter().flatten().flat_map(|value| value.to_le_bytes()).collect()),
            (IMPORTANCE, self.importance.iter().flatten().flat_map(|value| value.to_le_bytes()).collect()),
        ];
        let manifest = Manifest {
            format: FORMAT,
            draws: self.states.len() / self.record.chains,
            shapes,
            checksums: files.iter().map(|(name, bytes)| ((*name).to_owned(), crc32fast::hash(bytes))).collect(),
            record: self.record.clone(),
        };
        files.push((MANIFEST, serde_json::to_vec_pretty(&manifest)?));
        Ok(files)
    }
}

/// Refuses a destination that holds anything to lose, and makes a temporary folder on its file system.
fn staging(folder: &Path, overwrite: bool) -> Result<TempDir> {
    const PREFIX: &str = ".dhgp-";
    let name = folder.display();
    if folder.symlink_metadata().is_ok() {
        let Ok(entries) = fs::read_dir(folder) else {
            refuse!("{name} exists and is not a folder; choose another --out")
        };
        let names = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
        let names: Vec<String> = names.filter(|name| !name.starts_with(PREFIX)).collect();
        if let Some(other) = names.iter().find(|name| !FILES.contains(&name.as_str())) {
            refuse!("{name} holds {other:?}, which is not part of a run; choose another --out");
        }
        if !names.is_empty() && !overwrite {
            refuse!("{name} already holds a run; choose another --out, or pass --overwrite");
        }
    }
    let place = std::path::absolute(folder).map_err(Error::writing(folder))?;
    let existing = place.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&place);
    tempfile::Builder::new().prefix(PREFIX).tempdir_in(existing).map_err(Error::writing(folder))
}
