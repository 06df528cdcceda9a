//! An output that is a folder of files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::ledger::{self, Checksum};
use super::{Access, PREFIX, check_own, check_writable, resolved, uninterrupted};
use crate::data::is_litter;
use crate::error::{Error, Result, refuse};

/// As [`OutputFile`](super::OutputFile). A file manager's own files do not count as an edit.
pub struct OutputFolder<'a> {
    pub path: &'a Path,
    pub kind: &'static str,
}

impl OutputFolder<'_> {
    /// Refuses a folder that holds anything to lose, and tells whether it holds an earlier output.
    pub fn check(&self) -> Result<bool> {
        let Self { path, kind } = *self;
        if !path.exists() {
            return Ok(false);
        }
        let Ok(entries) = entries(path) else {
            refuse!("the output would overwrite {}, which is not a folder that can be read", path.display())
        };
        check_writable(path)?;
        if entries.is_empty() {
            return Ok(false);
        }
        check_own(path, kind, self.checksum(path).map_err(Error::writing(path))?)?;
        entries.iter().try_for_each(|entry| check_writable(&path.join(entry)))?;
        Ok(true)
    }

    /// Lets `write` make a new folder, and puts that in this one's place.
    pub fn replace(&self, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let failed = || Error::writing(self.path);
        let target = resolved(self.path).map_err(failed())?;
        uninterrupted(|| {
            let aside = private_folder(&target.with_file_name("")).map_err(failed())?;
            let [new, old] = ["new", "old"].map(|name| aside.path().join(name));
            write(&new).map_err(failed())?;
            self.check()?;
            ledger::record(self.checksum(&new).map_err(failed())?);
            if target.exists() {
                inherit(&new, &target).and_then(|()| fs::rename(&target, &old)).map_err(failed())?;
            }
            fs::rename(new, &target).inspect_err(|_| drop(fs::rename(old, &target))).map_err(failed())
        })
    }

    fn checksum(&self, folder: &Path) -> io::Result<Checksum> {
        let mut checksum = Checksum::new(self.kind);
        for entry in entries(folder)? {
            let path = folder.join(&entry);
            let length = path.symlink_metadata().map(|found| found.is_file().then_some(found.len()))?;
            checksum.add(format!("{}\0{length:?}\0", entry.display()).as_bytes());
            length.map_or(Ok(()), |_| checksum.add_file(&path))?;
        }
        Ok(checksum)
    }
}

/// The sorted paths of all that lies below a folder, relative to it.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if entry.file_type()?.is_dir() {
            all.extend(entries(&entry.path())?.iter().map(|below| name.join(below)));
        } else if is_litter(&name) {
            continue;
        }
        all.push(name);
    }
    all.sort();
    Ok(all)
}

/// Gives each entry of the `new` folder the access of its namesake in the `old`, or else no more than that folder's.
fn inherit(new: &Path, old: &Path) -> io::Result<()> {
    let Some(whole) = Access::of(old) else { return Ok(()) };
    for entry in entries(new)? {
        let own = new.join(&entry);
        let access = Access::of(&old.join(&entry)).or_else(|| Some(Access::of(&own)?.within(whole)));
        access.map_or(Ok(()), |access| access.apply(&own))?;
    }
    whole.apply(new)
}

/// A temporary folder in `parent` that no other user can look into.
fn private_folder(parent: &Path) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(PREFIX).tempdir_in(parent)
}
