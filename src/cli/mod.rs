//! Runs a command, and turns its result into an exit status.

pub mod args;
mod bench;
mod output;
mod predict;
pub mod print;
pub mod progress;
mod results;
pub mod rows;
mod runs;
mod score;
mod selftest;
mod signals;
mod simulate;
mod suggest;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser};
use dhgp::{Error, Overview, Run, Summary};
use serde::Serialize;

use args::{Command, Summarise};

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Library(#[from] Error),
    #[error("stopped; `dhgp resume {}` goes on from here", .0.display())]
    Stopped(PathBuf),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    #[error("cannot watch for Ctrl-C: {0}")]
    Signals(io::Error),
}

pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = Command::parse_from(arguments);
    let threads = match &command {
        Command::Fit(args) => args.threads,
        Command::Resume(args) => args.threads,
        Command::Predict(args) => args.threads,
        Command::Score(args) => args.threads,
        Command::Suggest(args) => args.threads,
        Command::Update(args) => args.threads,
        _ => None,
    };
    let result = signals::watch().map_err(Failure::Signals).and_then(|()| dhgp::with_threads(threads, || run(command)));
    signals::answer();
    match result {
        Ok(()) => 0,
        // The reader has all that it wanted.
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => 0,
        Err(failure) => {
            tell(&format!("error: {failure}"));
            if matches!(failure, Failure::Library(Error::Input(_))) { 2 } else { 1 }
        }
    }
}

/// Prints a line on standard error. If that is closed, there is nobody to tell.
fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Fit(args) => runs::fit(&args),
        Command::Resume(args) => runs::resume(&args),
        Command::Merge(args) => runs::merge(&args),
        Command::Predict(args) => predict::run(&args),
        Command::Score(args) => score::run(&args),
        Command::Suggest(args) => suggest::run(&args),
        Command::Update(args) => runs::update(&args),
        Command::Summary(args) => summarise(&open(&args.run)?, &args),
        Command::Compare(args) => results::compare(&args),
        Command::Report(args) => results::report(&args),
        Command::Export(args) => results::export(&args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Selftest(args) => selftest::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Devices => Ok(print::devices(&mut io::stdout().lock())?),
        Command::Completions { shell } => {
            // The generator panics if its writer fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "dhgp", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

fn open(folder: &Path) -> Result<Run, Failure> {
    let run = Run::open(folder).map_err(Error::from)?;
    if run.is_outdated() {
        tell(&format!(
            "warning: the fit in {} has not finished, so this is the last run that was saved there; `dhgp resume` goes on",
            folder.display()
        ));
    }
    Ok(run)
}

/// The run, or its output that `--target` names.
fn chosen(run: &Run, target: Option<&str>) -> Result<Run, Error> {
    target.map_or_else(|| Ok(run.clone()), |name| run.output(name))
}

/// Prints a result as JSON, or as text for people.
fn show<T: Serialize>(
    result: &T,
    json: bool,
    text: fn(&mut io::StdoutLock<'static>, &T) -> io::Result<()>,
) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    if !json {
        return Ok(text(&mut out, result)?);
    }
    serde_json::to_writer_pretty(&mut out, result).map_err(io::Error::from)?;
    Ok(writeln!(out)?)
}

fn summarise(run: &Run, args: &Summarise) -> Result<(), Failure> {
    let summary = Summary::new(run, args.active_threshold)?;
    if !args.json {
        write!(io::stdout(), "{}", Overview::new(run, &summary, Some(&args.run))?)?;
    }
    let is_whole = args.json || args.details;
    if is_whole {
        show(&summary, args.json, print::details)?;
    }
    // Someone who reads both streams at once has just seen the overview's doubts.
    if is_whole || !(io::stdout().is_terminal() && io::stderr().is_terminal()) {
        summary.warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
    }
    Ok(())
}
