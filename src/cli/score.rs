//! `dhgp score`: how well a run predicts a table whose responses are known.

use std::collections::BTreeMap;
use std::path::Path;

use dhgp::{ClassScore, Error, Format, Options, Predictor, Run};
use serde::Serialize;

use super::args::Score;
use super::rows::Complete;
use super::{Failure, open, print, show, tell};

pub fn run(args: &Score) -> Result<(), Failure> {
    let mut options = Options::default();
    options.threads = args.threads;
    options.validate().map_err(dhgp::Error::from)?;
    let run = open(&args.run)?;
    show(&score(&run, &args.test, &args.file.format(), args.level)?, args.json, print::scores)
}

/// It serialises to the output of `dhgp score --json`.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Scores {
    Number(dhgp::Score),
    Classes(ClassScore),
    Several { responses: BTreeMap<String, Scores> },
}

pub fn score(run: &Run, test: &Path, format: &Format, level: f64) -> Result<Scores, Failure> {
    let predictor = Predictor::new(run, level)?;
    let mut reader = run.test_reader(test, format)?;
    let is_single = run.outputs().is_empty() || run.classes().is_some();
    let responses = if is_single { std::slice::from_ref(&predictor) } else { predictor.outputs() };
    let (d, rows) = (run.inputs().len(), reader.read(usize::MAX)?);
    reader.notes().iter().for_each(|note| tell(&format!("note: {note}")));
    let mut all = BTreeMap::new();
    for (index, own) in responses.iter().enumerate() {
        let rows = rows.chunks(d + responses.len()).flat_map(|row| row[..d].iter().chain([&row[d + index]]));
        let given = if own.run().takes_given() { reader.given() } else { &[] };
        let Complete { values, given, .. } = Complete::new(&Vec::from_iter(rows.copied()), d + 1, d, given);
        let x: Vec<f64> = values.chunks(d + 1).flat_map(|row| &row[..d]).copied().collect();
        let y: Vec<f64> = values.chunks(d + 1).map(|row| row[d]).collect();
        let name = own.run().target();
        if y.is_empty() {
            return Err(Error::Input(format!("{} has no row with a response in {name:?}", test.display())).into());
        }
        let scores = match own.run().classes() {
            Some(_) => Scores::Classes(own.score_classes(&x, &y)?),
            None => Scores::Number(own.score_given(&x, &given, &y)?),
        };
        if let Scores::Number(dhgp::Score { ruled_out: count @ 1.., .. }) = scores {
            tell(&format!(
                "warning: the log density leaves out {count} of the responses, which the run's likelihood, transform or range rules out; if they are right, fit with --likelihood gaussian --transform none"
            ));
        }
        if is_single {
            return Ok(scores);
        }
        all.insert(name.to_owned(), scores);
    }
    Ok(Scores::Several { responses: all })
}
