//! `dhgp score`: how well a run predicts a table whose responses are known.

use std::path::Path;

use dhgp::{Error, Format, Options, Predictor, Run};

use super::args::Score;
use super::rows::Complete;
use super::{Failure, open, print, show, tell};

pub fn run(args: &Score) -> Result<(), Failure> {
    let mut options = Options::default();
    options.threads = args.threads;
    options.validate().map_err(dhgp::Error::from)?;
    let run = open(&args.run)?;
    show(&score(&run, &args.test, &args.file.format(), args.level)?, args.json, print::score)
}

pub fn score(run: &Run, test: &Path, format: &Format, level: f64) -> Result<dhgp::Score, Failure> {
    let predictor = Predictor::new(run, level)?;
    let mut reader = run.test_reader(test, format)?;
    let d = run.inputs().len();
    let rows = reader.read(usize::MAX)?;
    let Complete { values, given, .. } = Complete::new(&rows, d + 1, d, reader.given());
    let x: Vec<f64> = values.chunks(d + 1).flat_map(|row| &row[..d]).copied().collect();
    let y: Vec<f64> = values.chunks(d + 1).map(|row| row[d]).collect();
    reader.notes().iter().for_each(|note| tell(&format!("note: {note}")));
    if y.is_empty() {
        return Err(Error::Input(format!("{} has no row with a response", test.display())).into());
    }
    let score = predictor.score_given(&x, &given, &y)?;
    if score.ruled_out > 0 {
        tell(&format!(
            "warning: the log density leaves out {} of the responses, which the run's likelihood or transform rules out; if they are right, fit with --likelihood gaussian --transform none",
            score.ruled_out
        ));
    }
    Ok(score)
}
