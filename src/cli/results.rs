//! `dhgp compare`, `dhgp report` and `dhgp export`.

use std::io::{self, IsTerminal};
use std::path::Path;

use dhgp::{Comparison, Error, Run};

use super::args::{Compare, Export, Report};
use super::output::Destination;
use super::score::{Scores, score};
use super::{Failure, chosen, open, output, print, show, tell};

pub fn compare(args: &Compare) -> Result<(), Failure> {
    let runs: Vec<Run> = args
        .runs
        .iter()
        .map(|path| Ok(chosen(&open(path)?, args.target.as_deref())?))
        .collect::<Result<_, Failure>>()?;
    let names: Vec<String> = args.runs.iter().map(|path| path.display().to_string()).collect();
    let comparison = Comparison::new(&names.iter().map(String::as_str).zip(&runs).collect::<Vec<_>>())?;
    show(&comparison, args.json, print::comparison)
}

pub fn report(args: &Report) -> Result<(), Failure> {
    let run = open(&args.run)?;
    let beside = || args.run.canonicalize().ok().map(|folder| folder.with_added_extension("html"));
    let path = args.out.clone().or_else(|| io::stdout().is_terminal().then(beside).flatten());
    let destination = Destination::new("--out", path.as_deref());
    destination.check_outside(&run, &args.run)?;
    let file = destination.file(Run::REPORT)?;
    let run = chosen(&run, args.target.as_deref())?;
    let page = match &args.test {
        Some(test) => {
            let name = test.file_name().unwrap_or_default().to_string_lossy();
            let Scores::Number(score) = score(&run, test, &args.file.format(), 0.95)? else {
                let cause = "--test shows the scores of one response, which --target chooses; `dhgp score` has those of classes";
                return Err(Error::Input(cause.into()).into());
            };
            run.report_with_score(args.active_threshold, &name, &score)?
        }
        None => run.report(args.active_threshold)?,
    };
    output::to(file, |out| Ok(out.write_all(page.as_bytes())?))?;
    tell(&format!("note: {}", run.report_note()));
    if let Some(path) = path.filter(|_| args.out.is_none()) {
        tell(&format!("the report is in {}", path.display()));
    }
    Ok(())
}

pub fn export(args: &Export) -> Result<(), Failure> {
    let run = open(&args.run)?;
    let path = &args.out;
    let refuse = |cause: &str| Err(Error::Input(format!("--out {} {cause}", path.display())).into());
    let destination = Destination::new("--out", Some(path));
    destination.check_outside(&run, &args.run)?;
    destination.check_apart(args.train.as_deref(), "the table of --train")?;
    let table = args.with_rows.then(|| run.table(args.train.as_deref())).transpose()?;
    let mut run = chosen(&run, args.target.as_deref())?;
    while let Some(first) = run.outputs().first().copied().cloned() {
        tell(&format!("note: this is the output {:?}; --target chooses another", first.target()));
        run = first;
    }
    let run = run.member(args.member)?;
    match extension(path).as_str() {
        "zarr" => {
            match &table {
                Some(table) => run.export_zarr_with_rows(path, args.overwrite, table)?,
                None => run.export_zarr(path, args.overwrite)?,
            }
            tell(&format!("note: {}", run.export_zarr_note()));
            table.iter().for_each(|_| tell("note: it also holds all the responses, in observed_data/y"));
            Ok(())
        }
        "csv" => {
            let file = destination.file("an export")?;
            if path.is_file() && !args.overwrite {
                return refuse("exists; choose another, or pass --overwrite");
            }
            output::to(file, |out| {
                let written = match &table {
                    Some(table) => run.export_csv_with_rows(out, table),
                    None => run.export_csv(out),
                };
                match written {
                    Err(Error::Output(error)) => Err(error.into()),
                    result => Ok(result?),
                }
            })
        }
        _ => refuse("must end in .zarr, for ArviZ, or in .csv, for R"),
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
