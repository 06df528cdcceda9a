//! Where a table came from, so that a resumed or updated fit can read it again.

use std::path::{Component, Path, PathBuf};

use super::read::{read_columns, read_table};
use super::{Format, Precedent, Selection, Source, Table};
use crate::error::{Result, refuse};

#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// `None` for columns in memory, standard input or a pipe, and for a path that is not Unicode.
    pub path: Option<PathBuf>,
    pub format: Format,
    pub selection: Selection,
    /// The files that updates added to that one, in their order.
    pub added: Vec<(Option<PathBuf>, Format)>,
    /// Whether it was read by a version that stored no schema.
    pub is_unrecorded: bool,
}

/// The absolute path of a source that can be read again.
fn lasting(source: &Source) -> Option<PathBuf> {
    let Source::File(path) = source else { return None };
    path.canonicalize().ok().filter(|whole| *path != Path::new("-") && whole.is_file() && whole.to_str().is_some())
}

/// An absolute `path` as a run in `folder` stores it. If the two share no folder but the root, the way between them would spell the whole
/// path out, so a run that `may_be_shared` keeps only the file's name.
fn relative(path: &Path, folder: Option<&Path>, may_be_shared: bool) -> PathBuf {
    let top = |path: &Path| -> PathBuf {
        let folders = path.components().position(|part| matches!(part, Component::Normal(_)));
        path.components().take(folders.map_or(usize::MAX, |first| first + 1)).collect()
    };
    let folder = folder
        .and_then(|folder| folder.canonicalize().ok())
        .filter(|folder| !may_be_shared || top(folder) == top(path));
    let way = folder.and_then(|folder| pathdiff::diff_paths(path, folder));
    way.unwrap_or_else(|| path.file_name().unwrap_or_default().into())
}

impl Origin {
    pub fn new(format: &Format, selection: &Selection) -> Self {
        Self { format: format.clone(), selection: selection.clone(), ..Self::default() }
    }

    pub fn add(&mut self, more: &Source, format: &Format) {
        self.added.push((lasting(more), format.clone()));
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or("the table".to_owned(), |path| path.display().to_string())
    }

    /// The file's name, if all the rows are from one.
    pub fn file_name(&self) -> Option<String> {
        Some(self.path.as_ref().filter(|_| self.added.is_empty())?.file_name()?.to_string_lossy().into_owned())
    }

    fn with_paths(&self, change: impl Fn(&Path) -> PathBuf) -> Self {
        let mut origin = self.clone();
        let paths = origin.added.iter_mut().map(|(path, _)| path).chain([&mut origin.path]);
        paths.flatten().for_each(|path| *path = change(path));
        origin
    }

    /// As a run in `folder` stores it, which is never with an absolute path.
    pub fn seen_from(&self, folder: Option<&Path>, may_be_shared: bool) -> Self {
        self.with_paths(|path| relative(path, folder, may_be_shared))
    }

    /// The reverse of that. A file that is not there may be in the current folder.
    pub fn found_from(&self, folder: Option<&Path>) -> Self {
        self.with_paths(|path| {
            let way = folder.and_then(|folder| folder.canonicalize().ok()).unwrap_or_default().join(path);
            let here = || Path::new(path.file_name()?).canonicalize().ok();
            way.canonicalize().ok().or_else(here).unwrap_or_else(|| path.file_name().unwrap_or_default().into())
        })
    }

    /// Reads a table by the same flags.
    pub fn read(&self, source: Source) -> Result<Table> {
        let precedent = if self.is_unrecorded { Precedent::Unrecorded } else { Precedent::None };
        let path = lasting(&source);
        let table = match source {
            Source::File(path) => read_table(path, &self.format, &self.selection, precedent)?,
            Source::Columns(columns) => read_columns(columns, &self.format, &self.selection, precedent)?,
        };
        let selection = Selection { target: Some(Vec::from_iter(table.targets()).join(",")), ..self.selection.clone() };
        Ok(Table { origin: Some(Self { path, selection, added: Vec::new(), ..self.clone() }), ..table })
    }

    /// Reads the table again from where it was.
    pub fn read_again(&self) -> Result<Table> {
        fn file(path: &Option<PathBuf>) -> Result<Source<'_>> {
            match path {
                Some(path) if path.exists() => Ok(Source::File(path)),
                Some(path) => refuse!("{} is gone, or has moved; pass its place with --train", path.display()),
                None => refuse!(
                    "the run does not hold its rows, which came from a stream or from memory; pass them with --train"
                ),
            }
        }
        self.added
            .iter()
            .try_fold(self.read(file(&self.path)?)?, |table, (path, format)| table.followed_by(file(path)?, format))
    }
}
