//! Who may read and write an output.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::error::{Result, refuse};

/// Refuses a file or folder that is write-protected. Renaming over it would succeed, and so would any write by root.
pub fn check_writable(path: &Path) -> Result<()> {
    let Ok(found) = path.metadata() else { return Ok(()) };
    #[cfg(unix)]
    let is_protected = std::os::unix::fs::MetadataExt::mode(&found) & 0o200 == 0;
    // Windows marks folders as read-only for other reasons.
    #[cfg(not(unix))]
    let is_protected = found.is_file() && found.permissions().readonly();
    let is_denied = || File::options().append(true).open(path).is_err_and(|error| is_denial(&error));
    if is_protected || found.is_file() && is_denied() {
        refuse!("the output would overwrite {}, which is write-protected; choose another name", path.display());
    }
    Ok(())
}

fn is_denial(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

/// The mode and the owners of a file or folder, for the one that takes its place. Only Unix has them.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(unix), allow(dead_code))]
pub struct Access {
    mode: u32,
    user: u32,
    group: u32,
}

#[cfg(unix)]
impl Access {
    /// `None` if nothing is there.
    pub fn of(path: &Path) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;

        let found = path.metadata().ok()?;
        Some(Self { mode: found.mode() & 0o7777, user: found.uid(), group: found.gid() })
    }

    pub fn apply(self, path: &Path) -> io::Result<()> {
        use std::os::unix::fs::{PermissionsExt, chown};

        // Only root can give a file away. Another group must not get the rights of the one that is lost.
        let keeps_group =
            chown(path, Some(self.user), Some(self.group)).or_else(|_| chown(path, None, Some(self.group))).is_ok();
        let mode = if keeps_group { self.mode } else { self.mode & !0o070 | self.mode & (self.mode << 3) & 0o070 };
        match fs::set_permissions(path, fs::Permissions::from_mode(mode)) {
            // Some file systems, such as FAT, have one mode for all their files.
            Err(error) if is_denial(&error) || error.kind() == io::ErrorKind::Unsupported => Ok(()),
            result => result,
        }
    }
}

#[cfg(not(unix))]
impl Access {
    pub fn of(_: &Path) -> Option<Self> {
        None
    }

    pub fn apply(self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

impl Access {
    /// What both allow.
    pub fn within(self, other: Self) -> Self {
        Self { mode: self.mode & (other.mode | !0o777), ..self }
    }

    /// Makes a file that is at no time more open than `access`, or without that has the usual mode.
    pub fn create_file(access: Option<Self>, path: &Path) -> io::Result<File> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, access.map_or(0o666, |access| access.mode & 0o700));
        let file = options.write(true).create_new(true).open(path)?;
        access.map_or(Ok(()), |access| access.apply(path)).inspect_err(|_| drop(fs::remove_file(path)))?;
        Ok(file)
    }
}
