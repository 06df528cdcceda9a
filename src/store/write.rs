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

    /// Writes the run to `folder`, whole or not at all. The folder must be new or empty; with `overwrite` it may
    /// also hold an earlier run and nothing else.
    pub fn save(&self, folder: impl AsRef<Path>, overwrite: bool) -> Result<()> {
        let folder = folder.as_ref();
        let staging = staging(folder, overwrite)?;
        let (new, old) = (staging.path().join("new"), staging.path().join("old"));
        let write = || {
            fs::create_dir(&new)?;
            for (name, bytes) in self.files()? {
                let mut file = fs::File::create(new.join(name))?;
                file.write_all(&bytes)?;
                file.sync_all()?;
            }
            let Ok(existing) = folder.canonicalize() else { return fs::rename(&new, folder) };
            fs::rename(&existing, &old)?;
            fs::rename(&new, &existing).inspect_err(|_| drop(fs::rename(&old, &existing)))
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

/// Refuses a destination that holds anything to lose, and makes a temporary folder beside it.
fn staging(folder: &Path, overwrite: bool) -> Result<TempDir> {
    let name = folder.display();
    let mut place = std::path::absolute(folder).map_err(Error::writing(folder))?;
    if folder.symlink_metadata().is_ok() {
        let Ok(entries) = fs::read_dir(folder) else {
            refuse!("{name} exists and is not a folder; choose another --out")
        };
        let names: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
        if let Some(other) = names.iter().find(|name| !FILES.iter().any(|file| *name == file)) {
            refuse!("{name} holds {other:?}, which is not part of a run; choose another --out");
        }
        if !names.is_empty() && !overwrite {
            refuse!("{name} already holds a run; choose another --out, or pass --overwrite");
        }
        place = folder.canonicalize().map_err(Error::writing(folder))?;
        if std::env::current_dir().is_ok_and(|current| current == place) {
            refuse!("{name} is the current folder, which cannot be replaced by a run; choose another --out");
        }
    }
    let parent = place.parent().unwrap_or(&place);
    fs::create_dir_all(parent)
        .and_then(|()| tempfile::Builder::new().prefix(".dhgp-").tempdir_in(parent))
        .map_err(Error::writing(folder))
}
