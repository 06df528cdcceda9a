//! `dhgp report` and `dhgp export`.

use std::io::{self, IsTerminal};
use std::path::Path;

use dhgp::Error;

use super::args::{Export, Report};
use super::{Failure, open, output, tell};

pub fn report(args: &Report) -> Result<(), Failure> {
    let run = open(&args.run)?;
    let beside = || args.run.canonicalize().ok().map(|folder| folder.with_added_extension("html"));
    let path = args.out.clone().or_else(|| io::stdout().is_terminal().then(beside).flatten());
    output::check_outside("--out", path.as_deref(), &args.run)?;
    output::to(path.as_deref(), |out| Ok(out.write_all(run.report(args.active_threshold)?.as_bytes())?))?;
    if let Some(path) = path.filter(|_| args.out.is_none()) {
        tell(&format!("the report is in {}", path.display()));
    }
    Ok(())
}

pub fn export(args: &Export) -> Result<(), Failure> {
    let (run, path) = (open(&args.run)?, &args.out);
    let refuse = |cause: &str| Err(Error::Input(format!("--out {} {cause}", path.display())).into());
    output::check_outside("--out", Some(path), &args.run)?;
    match extension(path).as_str() {
        "zarr" => Ok(run.export_zarr(path, args.overwrite)?),
        "csv" if path.is_file() && !args.overwrite => refuse("exists; choose another, or pass --overwrite"),
        "csv" => output::to(Some(path), |out| match run.export_csv(out) {
            Err(Error::Output(error)) => Err(error.into()),
            result => Ok(result?),
        }),
        _ => refuse("must end in .zarr, for ArviZ, or in .csv, for R"),
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
