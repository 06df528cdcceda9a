//! A run folder that this process alone may change. Every change is written aside and then renamed into place.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{CHAINS, CHECKPOINT, FILES, LOCK, MANIFEST, Run, TRAINING};
use crate::data::is_litter;
use crate::error::{Error, Result, refuse};

/// The start of the names of files that are still being written.
const PREFIX: &str = ".dhgp-";

#[derive(Debug)]
pub struct Folder {
    pub path: PathBuf,
    /// The operating system releases it however the process ends.
    _lock: File,
    created: bool,
}

/// What a folder holds, besides its lock, unfinished files and a file manager's own.
fn contents(path: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(path)?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    Ok(names.filter(|name| !name.starts_with(PREFIX) && name != LOCK && !is_litter(name)).collect())
}

impl Folder {
    /// Takes a folder for a new run. It refuses a destination that holds anything to lose, unless that is a run to `overwrite`.
    pub fn claim(path: &Path, overwrite: bool) -> Result<Self> {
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
        if !contents(path).is_ok_and(|names| names.iter().any(|name| FILES.contains(&name.as_str()))) {
            refuse!(
                "{} holds no run. If a fit was stopped while it read its table, run `dhgp fit` again",
                path.display()
            );
        }
        Self::lock(path, false)
    }

    fn lock(path: &Path, created: bool) -> Result<Self> {
        let lock = File::create(path.join(LOCK)).map_err(Error::writing(path))?;
        // Some network file systems have no locks, which is no reason not to run there.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            refuse!("{} is in use by another dhgp process; wait for that, or stop it", path.display());
        }
        let folder = Self { path: path.to_owned(), _lock: lock, created };
        let tidy = || {
            for entry in
                fs::read_dir(path)?.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX))
            {
                // A temporary folder belongs to an export, which takes no lock.
                if entry.path().is_file() {
                    fs::remove_file(entry.path())?;
                }
            }
            folder.stage(b"trial").map(drop)
        };
        tidy().map_err(Error::writing(path))?;
        Ok(folder)
    }

    fn stage(&self, bytes: &[u8]) -> io::Result<tempfile::TempPath> {
        let mut file = tempfile::Builder::new().prefix(PREFIX).make_in(&self.path, |name| File::create_new(name))?;
        file.as_file_mut().write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(file.into_temp_path())
    }

    /// Renames nothing until all the files are on the disk.
    fn replace(&self, files: &[(&str, Vec<u8>)]) -> io::Result<()> {
        let staged: Vec<_> = files.iter().map(|(_, bytes)| self.stage(bytes)).collect::<io::Result<_>>()?;
        staged.into_iter().zip(files).try_for_each(|(staged, (name, _))| staged.persist(self.path.join(name)))?;
        // This makes the renaming outlast a power cut, where a folder can be opened at all.
        let _ = File::open(&self.path).and_then(|folder| folder.sync_all());
        Ok(())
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
        self.replace(&[(CHECKPOINT, bytes)]).map_err(Error::writing(&self.path))
    }

    pub fn drop_checkpoint(&self) -> Result<()> {
        self.remove(CHECKPOINT).map_err(Error::writing(&self.path))
    }

    /// Saves a run. The checkpoint goes last, so that it can make up for a kill between two of the files.
    pub fn put(&self, run: &Run) -> Result<()> {
        let write = || {
            let files = run.files()?;
            self.replace(&files)?;
            let mut stale = [CHAINS, TRAINING].into_iter().filter(|name| files.iter().all(|(own, _)| own != name));
            stale.try_for_each(|name| self.remove(name))
        };
        write().map_err(Error::writing(&self.path))?;
        self.drop_checkpoint()
    }
}

impl Drop for Folder {
    /// A fit that was refused leaves nothing behind.
    fn drop(&mut self) {
        if contents(&self.path).is_ok_and(|names| names.is_empty()) && self.remove(LOCK).is_ok() && self.created {
            let _ = fs::remove_dir(&self.path);
        }
    }
}
