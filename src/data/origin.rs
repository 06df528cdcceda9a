//! Where a table came from, so that a resumed fit can read it again.

use std::path::{Path, PathBuf};

use super::{Format, Selection, Source, Table};
use crate::error::{Result, refuse};

#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The absolute path. `None` for columns in memory, standard input or a pipe, and for a path that is not Unicode.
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
    pub fn read(&self, moved: Option<Source>) -> Result<Table> {
        match (moved, self.path.as_deref()) {
            (None, None) => {
                refuse!(
                    "the run does not hold its rows, which came from a stream or from memory; pass them with --train"
                )
            }
            (None, Some(path)) if !path.exists() => {
                refuse!("{} is gone; pass its new place with --train", path.display())
            }
            (Some(Source::Columns(columns)), _) => Table::of_columns(columns, &self.format, &self.selection),
            (Some(Source::File(path)), _) | (None, Some(path)) => Table::read(path, &self.format, &self.selection),
        }
    }
}
