//! Where a table came from, so that a resumed fit can read it again.

use std::path::{Path, PathBuf};

use super::{Format, Selection, Table};
use crate::error::{Result, refuse};

#[derive(Clone, Debug)]
pub struct Origin {
    /// The absolute path. `None` for standard input or a pipe, and for a path that is not Unicode.
    pub path: Option<PathBuf>,
    pub format: Format,
    pub selection: Selection,
}

impl Origin {
    pub(super) fn new(path: &Path, format: &Format, selection: &Selection) -> Self {
        let lasting = |whole: &PathBuf| path != Path::new("-") && whole.is_file() && whole.to_str().is_some();
        Self { path: path.canonicalize().ok().filter(lasting), format: format.clone(), selection: selection.clone() }
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or("the table".to_owned(), |path| path.display().to_string())
    }

    /// Reads the table again, from where it was or from where it has `moved`.
    pub fn read(&self, moved: Option<&Path>) -> Result<Table> {
        match (moved, self.path.as_deref()) {
            (None, None) => {
                refuse!("the fit read its table from a stream; pass it again with --train FILE or --train -")
            }
            (None, Some(path)) if !path.exists() => {
                refuse!("{} is gone; pass its new place with --train", path.display())
            }
            (Some(path), _) | (None, Some(path)) => Table::read(path, &self.format, &self.selection),
        }
    }
}
