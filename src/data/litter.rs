//! The files that file managers leave in the folders that they show.

use std::ffi::OsStr;

const NAMES: [&str; 3] = [".DS_Store", "Thumbs.db", "desktop.ini"];
/// macOS keeps a file's attributes under this prefix where the file system has none.
const APPLE_DOUBLE: &str = "._";

/// Whether a file of this name is a file manager's, and so no reason to keep its folder.
pub fn is_litter(name: impl AsRef<OsStr>) -> bool {
    let name = name.as_ref().to_string_lossy();
    name.starts_with(APPLE_DOUBLE) || NAMES.iter().any(|litter| litter.eq_ignore_ascii_case(&name))
}
