//! An output that is one file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::ledger::{self, Checksum};
use super::{Access, Cleanup, PREFIX, check_own, check_writable, resolved, uninterrupted};
use crate::error::{Error, Result, refuse};

/// A file to write a result to. It may be new or empty, a pipe or a device, or an output of the same kind that is still
/// as it was written and is not write-protected. Nothing is replaced before [`finish`](Self::finish).
///
/// ```no_run
/// use std::io::Write;
///
/// let mut file = dhgp::OutputFile::new("means.csv", "means")?;
/// writeln!(file, "mean\n0.5")?;
/// file.finish()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct OutputFile {
    path: PathBuf,
    kind: &'static str,
    checksum: Checksum,
    /// Made by the first write.
    opened: Option<Opened>,
}

struct Opened {
    writer: BufWriter<File>,
    /// `None` for a pipe or a device, which a file cannot replace.
    aside: Option<Aside>,
}

/// A temporary file beside the one that it will replace.
struct Aside {
    path: PathBuf,
    target: PathBuf,
    _removal: Cleanup,
}

impl OutputFile {
    /// Refuses a `path` that holds anything to lose. `kind` names the contents, such as "a report".
    pub fn new(path: impl AsRef<Path>, kind: &'static str) -> Result<Self> {
        let file = Self { path: path.as_ref().to_owned(), kind, checksum: Checksum::new(kind), opened: None };
        file.check()?;
        Ok(file)
    }

    /// Puts the file in its place, unless the one there has been edited in the meantime.
    pub fn finish(self) -> Result<()> {
        Self::finish_all(vec![self])
    }

    /// The same for several files. If one is refused, none replaces anything.
    pub fn finish_all(mut files: Vec<Self>) -> Result<()> {
        for file in &mut files {
            file.writer().and_then(Write::flush).map_err(Error::writing(&file.path))?;
        }
        files.iter().try_for_each(Self::check)?;
        uninterrupted(|| files.into_iter().try_for_each(Self::put_in_place))
    }

    fn check(&self) -> Result<()> {
        let Self { path, kind, .. } = self;
        match path.metadata() {
            Ok(found) if found.is_dir() => refuse!("the output {} is a folder; name a file", path.display()),
            Ok(found) if found.is_file() => {
                check_writable(path)?;
                let mut checksum = Checksum::new(kind);
                checksum.add_file(path).map_err(Error::writing(path))?;
                if found.len() == 0 { Ok(()) } else { check_own(path, kind, checksum) }
            }
            _ => Ok(()),
        }
    }

    fn writer(&mut self) -> io::Result<&mut BufWriter<File>> {
        let opened = self.opened.take().map_or_else(|| Opened::new(&self.path), Ok)?;
        Ok(&mut self.opened.insert(opened).writer)
    }

    fn put_in_place(self) -> Result<()> {
        let Some(Opened { writer, aside: Some(aside) }) = self.opened else { return Ok(()) };
        drop(writer);
        ledger::record(self.checksum);
        let narrowed = Access::of(&aside.target).map_or(Ok(()), |access| access.apply(&aside.path));
        narrowed.and_then(|()| fs::rename(&aside.path, &aside.target)).map_err(Error::writing(&self.path))
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("{}: {error}", self.path.display()))
    }
}

impl Opened {
    fn new(path: &Path) -> io::Result<Self> {
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(Self { writer: BufWriter::new(File::create(path)?), aside: None });
        }
        let target = resolved(path)?;
        let create = |name: &Path| Access::create_file(Access::of(&target), name);
        let (file, path, removal) = uninterrupted(|| {
            let made = tempfile::Builder::new().prefix(PREFIX).make_in(target.with_file_name(""), create)?;
            let (file, path) = made.into_parts();
            io::Result::Ok((file, path.to_path_buf(), Cleanup::new(move || drop(path))))
        })?;
        Ok(Self { writer: BufWriter::new(file), aside: Some(Aside { path, target, _removal: removal }) })
    }
}

/// Its errors name the file.
impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.writer().and_then(|writer| writer.write(bytes)).map_err(|error| self.named(error))?;
        self.checksum.add(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().and_then(Write::flush).map_err(|error| self.named(error))
    }
}

impl std::fmt::Debug for OutputFile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("OutputFile").field("path", &self.path).finish_non_exhaustive()
    }
}
