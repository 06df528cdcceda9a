//! Writes a result to standard output or to a file.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use dhgp::Error;

use super::Failure;

/// Refuses an output that is the same file as another of the command's paths.
pub fn check_apart(flag: &str, output: Option<&Path>, other: Option<&Path>, what: &str) -> Result<(), Failure> {
    let resolved = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    match output.zip(other) {
        Some((output, other)) if resolved(output) == resolved(other) => {
            Err(Error::Input(format!("{flag} {} would overwrite {what}", output.display())).into())
        }
        _ => Ok(()),
    }
}

/// Refuses an output that would replace a file of the run.
pub fn check_outside(flag: &str, output: Option<&Path>, run: &Path) -> Result<(), Failure> {
    let inside = |output: &&Path| {
        let own = output
            .extension()
            .is_some_and(|end| ["json", "bin", "f64", "f16", "u32"].map(Some).contains(&end.to_str()));
        own && output.canonicalize().is_ok_and(|output| output.parent() == run.canonicalize().ok().as_deref())
    };
    match output.filter(inside) {
        Some(output) => {
            Err(Error::Input(format!("{flag} {} would overwrite a file of the run", output.display())).into())
        }
        None => Ok(()),
    }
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
        return write(&mut fs::File::create(path).map_err(named)?);
    }
    let path = std::path::absolute(path).map_err(&named)?;
    let partial = tempfile::Builder::new()
        .prefix(".dhgp-")
        .make_in(path.parent().unwrap_or(&path), |name| fs::File::create_new(name))
        .map_err(&named)?;
    write(&mut partial.as_file())?;
    partial.persist(&path).map_err(|failure| named(failure.error))?;
    Ok(())
}

/// One line of CSV. Debug prints the shortest digits that read back exactly, with an exponent where that is shorter.
pub fn numbers(out: &mut dyn Write, values: impl IntoIterator<Item = f64>) -> io::Result<()> {
    writeln!(out, "{}", values.into_iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(","))
}

/// The first line of CSV. A name that a spreadsheet would run as a formula gets an apostrophe before it.
pub fn header(out: &mut dyn Write, names: impl IntoIterator<Item = String>) -> io::Result<()> {
    let formula = |name: &str| name.starts_with(['=', '+', '-', '@']) && name.parse::<f64>().is_err();
    let mut line = csv::Writer::from_writer(Vec::new());
    line.write_record(names.into_iter().map(|name| if formula(&name) { format!("'{name}") } else { name }))?;
    out.write_all(&line.into_inner().map_err(csv::IntoInnerError::into_error)?)
}
