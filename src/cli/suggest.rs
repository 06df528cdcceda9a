//! `dhgp suggest`: the rows to run next, as CSV.

use std::path::Path;

use dhgp::{Advice, Error, Predictor, Suggestion};

use super::args::Suggest;
use super::output::Destination;
use super::{Failure, open, output, tell};

const COLUMNS: [&str; 3] = ["acquisition", "mean", "sd"];

pub fn run(args: &Suggest) -> Result<(), Failure> {
    let run = open(&args.run)?;
    let mut request = args.request()?;
    let destination = Destination::new("--out", args.out.as_deref());
    destination.check_apart(args.candidates.as_deref(), "--candidates")?;
    destination.check_apart(args.pending.as_deref(), "--pending")?;
    destination.check_outside(&run, &args.run)?;
    let file = destination.file("suggestions")?;
    let inputs = run.inputs();
    let keep: Vec<String> =
        args.keep.iter().flat_map(|names| names.0.clone()).filter(|name| !inputs.contains(name)).collect();
    if let Some(name) = inputs.iter().chain(&keep).find(|name| COLUMNS.contains(&name.as_str())) {
        tell(&format!("warning: two columns are called {name:?}; the results are the last three"));
    }
    let read = |path: &Path, keep: &[String]| -> Result<_, Error> {
        let mut reader = run.reader_keeping(path, &args.file.format(), keep)?;
        let rows = reader.read(usize::MAX)?;
        reader.notes().iter().for_each(|note| tell(&format!("note: {note}")));
        Ok((rows, reader.kept().to_vec()))
    };
    // A candidate's level may be one that the run has no name for.
    let categories = (0..inputs.len()).filter(|&j| run.levels(j).is_some());
    let texts: Vec<String> = keep.iter().cloned().chain(categories.map(|j| inputs[j].clone())).collect();
    let (candidates, cells) = args.candidates.as_deref().map(|path| read(path, &texts)).transpose()?.unzip();
    request.candidates = candidates;
    request.pending = args.pending.as_deref().map(|path| read(path, &[])).transpose()?.unwrap_or_default().0;

    let Advice { suggestions, notes, .. } = Predictor::new(&run, 0.95)?.advise(&request, args.count)?;
    notes.iter().for_each(|note| tell(&format!("note: {note}")));
    if suggestions.len() < args.count {
        tell(&format!("warning: only {} rows are left to suggest", suggestions.len()));
    }
    output::to(file, |out| {
        output::texts(out, keep.iter().chain(&inputs).cloned().chain(COLUMNS.map(String::from)))?;
        for Suggestion { inputs: values, candidate, acquisition, prediction, .. } in &suggestions {
            let own = |name: &String| {
                Some(cells.as_ref()?[(*candidate)? * texts.len() + texts.iter().position(|text| text == name)?].clone())
            };
            let values =
                values.iter().enumerate().map(|(j, &value)| own(&inputs[j]).unwrap_or_else(|| run.text(j, value)));
            output::leading(out, &keep.iter().filter_map(own).chain(values).collect::<Vec<_>>())?;
            output::numbers(out, [*acquisition, prediction.mean, prediction.sd])?;
        }
        Ok(())
    })
}
