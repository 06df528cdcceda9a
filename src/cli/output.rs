//! Writes a result to standard output or to a file, and keeps it apart from the command's other files.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use dhgp::{Error, OutputFile, Run};
use same_file::Handle;

use super::{Failure, signals};

/// The extensions of a run's files.
const RUN_EXTENSIONS: [&str; 5] = ["json", "bin", "f64", "f16", "u32"];
/// Files that a run folder has at times.
const PASSING_RUN_FILES: [&str; 3] = ["checkpoint.bin", "chains.bin", ".lock"];

/// Where a flag sends a result. Without a path that is standard output, or nowhere.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub flag: &'static str,
    pub path: Option<&'a Path>,
}

impl<'a> Destination<'a> {
    pub fn new(flag: &'static str, path: Option<&'a Path>) -> Self {
        Self { flag, path }
    }

    fn refuse_if(self, harms: impl FnOnce(&Path) -> bool, cause: &str) -> Result<(), Failure> {
        match self.path {
            Some(path) if harms(path) => Err(Error::Input(format!("{} {} {cause}", self.flag, path.display())).into()),
            _ => Ok(()),
        }
    }

    /// Refuses the same file as another of the command's paths, which holds `what`.
    pub fn check_apart(self, other: Option<&Path>, what: &str) -> Result<(), Failure> {
        self.refuse_if(|path| other.is_some_and(|other| is_same(path, other)), &format!("would overwrite {what}"))
    }

    /// Refuses a file of the run in `folder`, and the table that it was fitted to.
    pub fn check_outside(self, run: &Run, folder: &Path) -> Result<(), Failure> {
        let own = |file: &PathBuf| RUN_EXTENSIONS.iter().any(|&own| file.extension().is_some_and(|end| end == own));
        let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(own);
        for file in files.chain(PASSING_RUN_FILES.map(|name| folder.join(name))) {
            self.check_apart(Some(&file), "a file of the run")?;
        }
        self.refuse_if(
            |path| run.may_be_fitted_to(path),
            "would overwrite the run's training table; choose another file",
        )
    }

    /// The file, if there is a path and it holds nothing to lose. `kind` names the result.
    pub fn file(self, kind: &'static str) -> Result<Option<OutputFile>, Failure> {
        Ok(self.path.map(|path| OutputFile::new(path, kind)).transpose()?)
    }
}

/// Whether two paths lead to one file or folder, which need not exist yet. The `other` may be `-` for standard input.
fn is_same(path: &Path, other: &Path) -> bool {
    let resolved = |path: &Path| {
        let whole = path.canonicalize().or_else(|_| std::path::absolute(path)).ok()?;
        let beside = || Some(whole.parent()?.canonicalize().ok()?.join(whole.file_name()?));
        beside().or(Some(whole))
    };
    // Opening a pipe would block.
    let handle = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let other_handle = || if other == Path::new("-") { Handle::stdin().ok() } else { handle(other) };
    path != Path::new("/dev/null")
        && (resolved(path) == resolved(other) || handle(path).is_some_and(|handle| Some(handle) == other_handle()))
}

/// The names `{stem}1`, `{stem}2`, … of `count` columns.
pub fn numbered(stem: &str, count: usize) -> Vec<String> {
    (1..=count).map(|index| format!("{stem}{index}")).collect()
}

/// Calls `write` on the file, or on standard output if there is none.
pub fn write(
    file: &mut Option<OutputFile>,
    write: impl FnOnce(&mut dyn Write) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let out: &mut dyn Write = match file {
        Some(file) => file,
        None => &mut BufWriter::new(io::stdout().lock()),
    };
    write(out)?;
    Ok(out.flush()?)
}

/// Puts a command's files in their places.
pub fn finish(files: impl IntoIterator<Item = Option<OutputFile>>) -> Result<(), Failure> {
    signals::answer();
    Ok(OutputFile::finish_all(files.into_iter().flatten().collect())?)
}

/// Writes and finishes a command's only result.
pub fn to(
    mut file: Option<OutputFile>,
    contents: impl FnOnce(&mut dyn Write) -> Result<(), Failure>,
) -> Result<(), Failure> {
    write(&mut file, contents)?;
    finish([file])
}

/// One line of CSV, with the fewest digits that read back exactly.
pub fn numbers(out: &mut dyn Write, values: impl IntoIterator<Item = f64>) -> io::Result<()> {
    let mut line = String::with_capacity(256);
    for value in values {
        line.push_str(ryu::Buffer::new().format(value));
        line.push(',');
    }
    line.pop();
    line.push('\n');
    out.write_all(line.as_bytes())
}

/// A line of CSV. A text that a spreadsheet would run as a formula gets an apostrophe before it.
pub fn texts(out: &mut dyn Write, texts: impl IntoIterator<Item = String>) -> io::Result<()> {
    let formula = |text: &str| text.starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    let mut line = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    line.write_record(texts.into_iter().map(|text| if formula(&text) { format!("'{text}") } else { text }))?;
    out.write_all(&line.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

/// The same for the first cells of a line.
pub fn leading(out: &mut dyn Write, texts: &[String]) -> io::Result<()> {
    let mut line = Vec::new();
    self::texts(&mut line, texts.iter().cloned())?;
    line.pop();
    line.push(b',');
    out.write_all(&line)
}
