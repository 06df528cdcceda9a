//! Writes a result to standard output or to a file, and keeps it from replacing any other file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use dhgp::{Error, Run, Summary};
use same_file::Handle;

use super::Failure;

/// The first bytes of a file, which tell whether it is an earlier output. They hold a header of a million paths.
const START_BYTES: u64 = 8 << 20;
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

    /// Refuses a file of the run in `folder`, and a table with all the columns that the run was fitted to.
    pub fn check_outside(self, run: &Run, folder: &Path) -> Result<(), Failure> {
        let own = |file: &PathBuf| RUN_EXTENSIONS.iter().any(|&own| file.extension().is_some_and(|end| end == own));
        let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(own);
        for file in files.chain(PASSING_RUN_FILES.map(|name| folder.join(name))) {
            self.check_apart(Some(&file), "a file of the run")?;
        }
        let is_training_table = |path: &Path| {
            let names = column_names(&start(path));
            run.inputs().iter().all(|input| names.contains(input))
                && Summary::new(run, Summary::ACTIVE_THRESHOLD).is_ok_and(|summary| names.contains(&summary.target))
        };
        self.refuse_if(
            is_training_table,
            "would overwrite a table with the run's training columns; choose another file",
        )
    }

    /// Refuses a file that holds anything but `what`, which `is_earlier` tells from its first bytes.
    pub fn check_holds(self, what: &str, is_earlier: impl FnOnce(&[u8]) -> bool) -> Result<(), Failure> {
        let other = |path: &Path| {
            path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) && !is_earlier(&start(path))
        };
        self.refuse_if(other, &format!("would overwrite a file that is not {what}; remove it, or choose another"))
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

/// The first bytes of a regular file, as far as they can be read.
fn start(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(START_BYTES).read_to_end(&mut start));
    }
    start
}

/// The names in the first line of CSV.
pub fn column_names(csv: &[u8]) -> Vec<String> {
    let mut reader = csv::Reader::from_reader(csv);
    reader.headers().map(|names| names.iter().map(str::to_owned).collect()).unwrap_or_default()
}

/// The names `{stem}1`, `{stem}2`, … of `count` columns.
pub fn numbered(stem: &str, count: usize) -> Vec<String> {
    (1..=count).map(|index| format!("{stem}{index}")).collect()
}

/// As `to`, for a result that only a file gets.
pub fn to_some(
    path: Option<&Path>,
    write: impl FnOnce(Option<&mut dyn Write>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    if path.is_some() { to(path, |out| write(Some(out))) } else { write(None) }
}

/// Calls `write` on the file, or on standard output if there is none.
pub fn to(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> Result<(), Failure>) -> Result<(), Failure> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    let Some(path) = path else { return buffered(&mut io::stdout().lock()) };
    let named = |out: &mut dyn Write| buffered(&mut Named { out, path });
    to_file(path.canonicalize().as_deref().unwrap_or(path), named, naming(path))
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// A writer whose errors name its file.
struct Named<'a> {
    out: &'a mut dyn Write,
    path: &'a Path,
}

impl Write for Named<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).map_err(naming(self.path))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().map_err(naming(self.path))
    }
}

/// Writes beside `path` and renames, so that a late failure leaves no half of a result.
fn to_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<(), Failure>,
    named: impl Fn(io::Error) -> io::Error,
) -> Result<(), Failure> {
    // A pipe or a device cannot be replaced by a file.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return write(&mut File::create(path).map_err(named)?);
    }
    let path = std::path::absolute(path).map_err(&named)?;
    let partial = tempfile::Builder::new()
        .prefix(".dhgp-")
        .make_in(path.parent().unwrap_or(&path), |name| File::create_new(name))
        .map_err(&named)?;
    write(&mut partial.as_file())?;
    partial.persist(&path).map_err(|failure| named(failure.error))?;
    Ok(())
}

/// One line of CSV. Debug prints the shortest digits that read back exactly, with an exponent where that is shorter.
pub fn numbers(out: &mut dyn Write, values: impl IntoIterator<Item = f64>) -> io::Result<()> {
    writeln!(out, "{}", values.into_iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(","))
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
