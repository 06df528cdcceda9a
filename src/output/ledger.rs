//! The checksums of the outputs that dhgp has written for this user.
//!
//! Each is an empty file that is named after it, so processes need no lock, and no path or value is kept. An output is
//! known wherever it is moved. One that is forgotten is merely no longer replaced.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

/// The checksums are spread over 256 folders by their first byte, and each folder keeps this many of the latest.
const KEPT: usize = 256;

/// Of an output's kind and its contents.
#[derive(Clone)]
pub struct Checksum(Sha256);

impl Checksum {
    pub fn new(kind: &str) -> Self {
        Self(Sha256::new().chain_update(kind).chain_update([0]))
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn add_file(&mut self, path: &Path) -> io::Result<()> {
        let mut file = File::open(path)?;
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = file.read(&mut buffer)? {
            self.add(&buffer[..count]);
        }
        Ok(())
    }

    /// Its file, relative to a ledger's folder.
    fn entry(self) -> PathBuf {
        let digits: String = self.0.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Path::new(&digits[..2]).join(&digits[2..])
    }
}

pub fn holds(checksum: Checksum) -> bool {
    let entry = checksum.entry();
    folders().any(|folder| folder.join(&entry).is_file())
}

/// Adds a checksum to the first ledger that can be written. If none can, the output is no worse for that.
pub fn record(checksum: Checksum) {
    let entry = checksum.entry();
    let _ = folders().any(|folder| add(&folder.join(&entry)).is_ok());
}

/// The user's state folder, and a temporary one for where that cannot be written.
fn folders() -> impl Iterator<Item = PathBuf> {
    let chosen = std::env::var_os("DHGP_STATE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let state = chosen.or_else(|| Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("dhgp")));
    state.into_iter().chain(std::iter::once_with(temporary).flatten()).map(|folder| folder.join("written"))
}

/// `None` if another user has taken the name.
#[cfg(unix)]
fn temporary() -> Option<PathBuf> {
    use std::os::unix::fs::MetadataExt;

    let user = tempfile::tempfile().ok()?.metadata().ok()?.uid();
    let folder = std::env::temp_dir().join(format!("dhgp-state-{user}"));
    let is_foreign = folder.symlink_metadata().is_ok_and(|found| !found.is_dir() || found.uid() != user);
    (!is_foreign).then_some(folder)
}

#[cfg(not(unix))]
fn temporary() -> Option<PathBuf> {
    Some(std::env::temp_dir().join("dhgp-state"))
}

fn add(entry: &Path) -> io::Result<()> {
    let folder = entry.with_file_name("");
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&folder)?;
    File::create(entry)?.set_modified(SystemTime::now())?;

    let dated = |each: fs::DirEntry| Some((each.metadata().ok()?.modified().ok()?, each.path()));
    let mut others: Vec<_> =
        fs::read_dir(folder)?.flatten().filter(|each| each.path() != entry).filter_map(dated).collect();
    others.sort();
    // Another process may have been first.
    others.iter().rev().skip(KEPT - 1).for_each(|(_, old)| drop(fs::remove_file(old)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_full_ledger_forgets_what_was_written_longest_ago() {
        let folder = tempfile::tempdir().unwrap();
        let entry = |index: usize| folder.path().join(index.to_string());
        for index in 0..KEPT {
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(10 * index as u64);
            File::create(entry(index)).unwrap().set_modified(time).unwrap();
        }
        [0, KEPT].into_iter().for_each(|index| add(&entry(index)).unwrap());
        assert_eq!((0..=KEPT).filter(|&index| !entry(index).exists()).collect::<Vec<_>>(), [1]);
    }
}
