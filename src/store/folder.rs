//! A run folder that this process alone may change.
//!
//! Files are written into a temporary folder inside it. One rename to `NEXT` makes them count, and they are then moved
//! out one by one. Readers look there first, and the next writer finishes the move, so a kill at any moment leaves a
//! whole run: the old or the new.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{CHAINS, CHECKPOINT, FILES, LOCK, MANIFEST, OUTPUTS, Run, STACK, TRAINING};
use crate::data::is_litter;
use crate::error::{Error, Result, refuse};
use crate::output::{Access, Cleanup, PREFIX, check_writable, uninterrupted};

/// The start of the temporary folder's name, and its name once its files are complete.
const STAGE: &str = ".dhgp-stage-";
const NEXT: &str = ".dhgp-next";

#[derive(Debug)]
pub struct Folder {
    pub path: PathBuf,
    /// A fit that was refused or interrupted before its first checkpoint leaves nothing behind.
    _removal: Cleanup,
    /// The operating system releases it however the process ends.
    _lock: File,
}

/// What a folder holds, besides its lock, unfinished files and a file manager's own.
fn contents(path: &Path) -> io::Result<Vec<String>> {
    Ok(names(path)?.filter(|name| !name.starts_with(PREFIX) && name != LOCK && !is_litter(name)).collect())
}

fn names(path: &Path) -> io::Result<impl Iterator<Item = String>> {
    Ok(fs::read_dir(path)?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()))
}

/// The bytes of one of the files of the run in `folder`.
pub fn read_file(folder: &Path, name: &str) -> io::Result<Vec<u8>> {
    fs::read(folder.join(NEXT).join(name)).or_else(|_| fs::read(folder.join(name)))
}

impl Folder {
    /// Takes a folder for a new run. It refuses a destination that holds anything to lose, unless that is a run to `overwrite`.
    pub fn claim(path: &Path, overwrite: bool) -> Result<Self> {
        uninterrupted(|| Self::claim_now(path, overwrite))
    }

    fn claim_now(path: &Path, overwrite: bool) -> Result<Self> {
        let name = path.display();
        let created = path.symlink_metadata().is_err();
        if created {
            fs::create_dir_all(path).map_err(Error::writing(path))?;
        }
        let Ok(names) = contents(path) else { refuse!("{name} exists and is not a folder; choose another --out") };
        if let Some(other) = names.iter().find(|name| !FILES.contains(&name.as_str())) {
            refuse!("{name} holds {other:?}, which is not part of a run; choose another --out");
        }
        let folder = Self::lock(path, created)?;
        match contents(path).map_err(Error::writing(path))? {
            names if overwrite || names.is_empty() => Ok(folder),
            _ if path.join(CHECKPOINT).exists() => {
                refuse!("{name} holds an unfinished fit; go on with `dhgp resume {name}`, or pass --overwrite")
            }
            _ => refuse!("{name} already holds a run; choose another --out, or pass --overwrite"),
        }
    }

    /// Takes a folder that holds a run, finished or not.
    pub fn reopen(path: &Path) -> Result<Self> {
        if !FILES.iter().chain([&NEXT]).any(|name| path.join(name).exists()) {
            refuse!(
                "{} holds no run. If a fit was stopped while it read its table, run `dhgp fit` again",
                path.display()
            );
        }
        uninterrupted(|| Self::lock(path, false))
    }

    fn lock(path: &Path, created: bool) -> Result<Self> {
        check_writable(path)?;
        FILES.iter().try_for_each(|name| check_writable(&path.join(name)))?;
        let lock = File::create(path.join(LOCK)).map_err(Error::writing(path))?;
        // Some network file systems have no locks, which is no reason not to run there.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            refuse!("{} is in use by another dhgp process; wait for that, or stop it", path.display());
        }
        let own = path.to_owned();
        let removal = Cleanup::new(move || {
            let is_empty = contents(&own).is_ok_and(|names| names.is_empty());
            if is_empty && fs::remove_file(own.join(LOCK)).is_ok() && created {
                let _ = fs::remove_dir(own);
            }
        });
        let folder = Self { path: path.to_owned(), _removal: removal, _lock: lock };
        folder.recover().map_err(Error::writing(path))?;
        Ok(folder)
    }

    /// Tidies up after a process that was killed, and tries whether the folder can be written.
    fn recover(&self) -> io::Result<()> {
        if self.path.join(NEXT).exists() {
            self.move_out()?;
        }
        // Other temporary files belong to outputs, which take no lock.
        for name in names(&self.path)?.filter(|name| name.starts_with(STAGE)) {
            fs::remove_dir_all(self.path.join(name))?;
        }
        self.stage(&[("trial", b"trial".into())]).map(drop)
    }

    /// A file keeps its access, and a new one gets no more than any other of the run's has.
    fn access(&self, name: &str) -> Option<Access> {
        let of = |name: &str| Access::of(&self.path.join(name));
        of(name).or_else(|| FILES.into_iter().filter_map(of).reduce(Access::within))
    }

    fn stage(&self, files: &[(&str, Vec<u8>)]) -> io::Result<tempfile::TempDir> {
        let stage = tempfile::Builder::new().prefix(STAGE).tempdir_in(&self.path)?;
        for (name, bytes) in files {
            let mut file = Access::create_file(self.access(name), &stage.path().join(name))?;
            file.write_all(bytes)?;
            file.sync_all()?;
        }
        sync(stage.path());
        Ok(stage)
    }

    /// Moves the files of `NEXT` to their places, and removes the old run's that the new one lacks.
    fn move_out(&self) -> io::Result<()> {
        let next = self.path.join(NEXT);
        let manifest: serde_json::Value = serde_json::from_slice(&read_file(&self.path, MANIFEST)?)?;
        let mut stale =
            [CHAINS, STACK, OUTPUTS, TRAINING].into_iter().filter(|name| manifest["checksums"].get(name).is_none());
        stale.try_for_each(|name| self.remove(name))?;
        for name in FILES.into_iter().filter(|name| next.join(name).exists()) {
            fs::rename(next.join(name), self.path.join(name))?;
        }
        sync(&self.path);
        fs::remove_dir_all(next)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    /// A checksum that tells the run in the folder from any other. It is 0 if there is none.
    pub fn run_fingerprint(&self) -> u32 {
        crc32fast::hash(&fs::read(self.path.join(MANIFEST)).unwrap_or_default())
    }

    pub fn checkpoint(&self) -> Result<Option<Vec<u8>>> {
        let path = self.path.join(CHECKPOINT);
        let unread = |error| Error::Input(format!("cannot read {}: {error}", path.display()));
        path.exists().then(|| fs::read(&path).map_err(unread)).transpose()
    }

    pub fn put_checkpoint(&self, bytes: Vec<u8>) -> Result<()> {
        let write = || {
            let stage = self.stage(&[(CHECKPOINT, bytes)])?;
            fs::rename(stage.path().join(CHECKPOINT), self.path.join(CHECKPOINT)).inspect(|()| sync(&self.path))
        };
        uninterrupted(write).map_err(Error::writing(&self.path))
    }

    pub fn drop_checkpoint(&self) -> Result<()> {
        self.remove(CHECKPOINT).map_err(Error::writing(&self.path))
    }

    /// Saves a run, unless it would not open again.
    pub fn put(&self, run: &Run) -> Result<()> {
        let files = run.files()?;
        let write = || {
            let mut stage = self.stage(&files)?;
            fs::rename(stage.path(), self.path.join(NEXT))?;
            stage.disable_cleanup(true);
            sync(&self.path);
            self.move_out()?;
            self.remove(CHECKPOINT)
        };
        uninterrupted(write).map_err(Error::writing(&self.path))
    }
}

/// Makes a renaming outlast a power cut, where a folder can be opened at all.
fn sync(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fixture(name: &str) -> Run {
        Run::open(format!("{}/tests/fixtures/format-2/{name}/run", env!("CARGO_MANIFEST_DIR"))).unwrap()
    }

    #[test]
    fn a_kill_between_any_two_renames_leaves_a_whole_run_which_the_next_writer_tidies() {
        let [old, new] = ["extended", "compressed"].map(fixture);
        let files = new.files().unwrap();
        assert!(old.leader().training.is_some() && new.leader().training.is_none());
        // Without a count the files are staged, and do not count yet.
        for moved in (0..=files.len()).map(Some).chain([None]) {
            let place = tempfile::tempdir().unwrap();
            let path = place.path();
            old.save(path, false).unwrap();
            let stage = Folder::claim(path, true).unwrap().stage(&files).unwrap().keep();
            if let Some(moved) = moved {
                fs::rename(stage, path.join(NEXT)).unwrap();
                for name in FILES.iter().filter(|name| files.iter().any(|file| file.0 == **name)).take(moved) {
                    fs::rename(path.join(NEXT).join(name), path.join(name)).unwrap();
                }
            }
            let expected = if moved.is_some() { &new } else { &old }.files().unwrap();
            assert!(Run::open(path).unwrap().files().unwrap() == expected, "{moved:?}");
            drop(Folder::reopen(path).unwrap());
            assert!(expected.iter().all(|(name, bytes)| fs::read(path.join(name)).unwrap() == *bytes), "{moved:?}");
            assert_eq!(names(path).unwrap().filter(|name| name != LOCK).count(), expected.len(), "{moved:?}");
        }
    }

    #[test]
    fn a_run_that_would_not_open_replaces_no_other() {
        let (place, good) = (tempfile::tempdir().unwrap(), fixture("extended"));
        good.save(place.path(), false).unwrap();
        let mut bad = good.clone();
        bad.leader_mut().record.validation.as_mut().unwrap().r2_error = f64::INFINITY;
        assert!(matches!(bad.save(place.path(), true), Err(Error::Numerical(_))) && bad.to_bytes().is_err());
        assert!(Run::open(place.path()).unwrap().files().unwrap() == good.files().unwrap());
    }
}
