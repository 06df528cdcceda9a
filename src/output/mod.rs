//! Writes results so that nothing of the user's is lost: an output replaces only what is still as dhgp wrote it, keeps
//! that file's permissions, and appears whole or not at all.

mod access;
mod file;
#[cfg(feature = "zarr")]
mod folder;
mod interrupt;
mod ledger;

use std::io;
use std::path::{Path, PathBuf};

pub use access::{Access, check_writable};
pub use file::OutputFile;
#[cfg(feature = "zarr")]
pub use folder::OutputFolder;
pub use interrupt::{Cleanup, abandon_outputs, uninterrupted};

use crate::error::{Result, refuse};
use ledger::Checksum;

/// The start of the names of files and folders that are still being written.
pub const PREFIX: &str = ".dhgp-";
/// The most symbolic links that are followed in a row.
const MAX_LINKS: usize = 40;

/// The absolute path that a write to `path` would reach. It need not exist.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path = path.with_file_name("").join(target);
    }
    Ok(path)
}

/// Refuses to replace the file or folder at `path`, which has this `checksum`, unless dhgp wrote it as `kind`.
fn check_own(path: &Path, kind: &str, checksum: Checksum) -> Result<()> {
    if !ledger::holds(checksum) {
        refuse!(
            "the output would overwrite {}, which has been edited, or is not known as {kind} that dhgp wrote; remove it, or choose another name",
            path.display()
        );
    }
    Ok(())
}
