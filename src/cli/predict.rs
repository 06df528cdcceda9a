//! `dhgp predict`: streams a table through a run.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use dhgp::{Error, Predictor, RowReader, Run};

use super::Failure;
use super::args::Predict;

pub fn run(args: &Predict) -> Result<(), Failure> {
    let run = Run::open(&args.run)?;
    let predictor = Predictor::new(&run, args.level)?;
    let mut reader = RowReader::open(&args.new, &run.inputs())?;
    let Some(path) = &args.out else { return stream(&predictor, &mut reader, io::stdout().lock()) };
    let existing = path.canonicalize().ok();
    if existing.is_some() && existing == args.new.canonicalize().ok() {
        return Err(Error::Input(format!("--out {} would overwrite the rows to predict", path.display())).into());
    }
    to_file(existing.as_deref().unwrap_or(path), |file| stream(&predictor, &mut reader, file)).map_err(|failure| {
        match failure {
            Failure::Output(error) => io::Error::new(error.kind(), format!("{}: {error}", path.display())).into(),
            other => other,
        }
    })
}

/// Writes beside `path` and renames, so that a bad row late in the input leaves no half of a result.
fn to_file(path: &Path, write: impl FnOnce(&fs::File) -> Result<(), Failure>) -> Result<(), Failure> {
    // A pipe or a device cannot be replaced by a file.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return write(&fs::File::create(path)?);
    }
    let path = std::path::absolute(path)?;
    let partial = tempfile::Builder::new()
        .prefix(".dhgp-")
        .make_in(path.parent().unwrap_or(&path), |name| fs::File::create_new(name))?;
    write(partial.as_file())?;
    partial.persist(&path).map_err(io::Error::from)?;
    Ok(())
}

fn stream(predictor: &Predictor, reader: &mut RowReader, out: impl Write) -> Result<(), Failure> {
    let mut rows = reader.read(predictor.block_rows())?;
    let mut out = BufWriter::new(out);
    writeln!(out, "mean,sd,lower,upper,y_sd,y_lower,y_upper")?;
    while !rows.is_empty() {
        for row in predictor.predict(&rows)? {
            // Debug prints the shortest digits that read back exactly, with an exponent where that is shorter.
            let fields = [row.mean, row.sd, row.lower, row.upper, row.y_sd, row.y_lower, row.y_upper];
            writeln!(out, "{}", fields.map(|value| format!("{value:?}")).join(","))?;
        }
        out.flush()?;
        rows = reader.read(predictor.block_rows())?;
    }
    Ok(out.flush()?)
}
