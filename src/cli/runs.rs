//! The commands that write a run: `fit`, `update`, `resume` and `merge`.

use std::path::Path;

use dhgp::{Error, Run, RunFolder, Summary, Table};

use super::args::{Fit, Merge, Resume, Summarise, Update};
use super::output::Destination;
use super::progress::Display;
use super::signals::stop_flag;
use super::{Failure, open, summarise, tell};

pub fn fit(args: &Fit) -> Result<(), Failure> {
    let mut options = args.options()?;
    Destination::new("--out", Some(&args.out)).check_apart(options.like.as_deref(), "the run of --like")?;
    let folder = RunFolder::create(&args.out, args.overwrite)?;
    let table = Table::read(&args.train, &args.file.format(), &args.selection()?)?;
    table.notes().iter().for_each(|note| tell(&format!("note: {note}")));
    options.stop = Some(stop_flag().map_err(Failure::Signals)?);
    let mut display = Display::new(args.progress);
    conclude(folder.fit_owning(table, &options, move |event| display.show(event)), &args.out)
}

pub fn update(args: &Update) -> Result<(), Failure> {
    let run = open(&args.run)?;
    Destination::new("--out", Some(&args.out)).check_apart(Some(&args.run), "the run to update")?;
    let folder = RunFolder::create(&args.out, args.overwrite)?;
    let dhgp::Update { table, mut options, .. } = run.update(&args.more, &args.file.format(), args.train.as_deref())?;
    table.notes().iter().for_each(|note| tell(&format!("note: {note}")));
    args.apply(&mut options);
    options.stop = Some(stop_flag().map_err(Failure::Signals)?);
    let mut display = Display::new(args.progress);
    conclude(folder.fit_owning(table, &options, move |event| display.show(event)), &args.out)
}

pub fn resume(args: &Resume) -> Result<(), Failure> {
    let folder = RunFolder::open(&args.run)?;
    let mut resume = args.settings();
    resume.stop = Some(stop_flag().map_err(Failure::Signals)?);
    let mut display = Display::new(args.progress);
    conclude(folder.resume(resume, move |event| display.show(event)), &args.run)
}

pub fn merge(args: &Merge) -> Result<(), Failure> {
    let mut runs = Vec::new();
    for path in &args.runs {
        Destination::new("--out", Some(&args.out)).check_apart(Some(path), "one of the runs to merge")?;
        runs.push((path.display().to_string(), open(path)?));
    }
    let merged = Run::merge(&runs.iter().map(|(name, run)| (name.as_str(), run)).collect::<Vec<_>>())?;
    for (name, run) in runs.iter().filter(|(_, run)| !run.is_ensemble() && run.draws() > merged.draws()) {
        tell(&format!(
            "note: only {} of the {} draws of {name} are pooled; `dhgp resume --draws {1}` lengthens the shorter runs",
            merged.draws(),
            run.draws()
        ));
    }
    conclude(merged.save(&args.out, args.overwrite).map(|()| merged), &args.out)
}

fn conclude(run: dhgp::Result<Run>, folder: &Path) -> Result<(), Failure> {
    let run = run.map_err(|error| match error {
        Error::Stopped => Failure::Stopped(folder.to_owned()),
        other => other.into(),
    })?;
    tell(&format!("the run is in {}", folder.display()));
    summarise(
        &run,
        &Summarise { run: folder.into(), details: false, json: false, active_threshold: Summary::ACTIVE_THRESHOLD },
    )
}
