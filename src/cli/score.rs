//! `dhgp score`: how well a run predicts a table whose responses are known.

use dhgp::{Error, Options, Predictor};

use super::args::Score;
use super::{Failure, open, print, show, tell};

pub fn run(args: &Score) -> Result<(), Failure> {
    let mut options = Options::default();
    options.threads = args.threads;
    options.check()?;
    let run = open(&args.run)?;
    let predictor = Predictor::new(&run, args.level)?;
    let mut reader = run.test_reader(&args.test, &args.file.format())?;
    if args.allow_unseen {
        reader.allow_unseen();
    }
    let d = run.inputs().len();
    let mut x = Vec::new();
    let mut y = Vec::new();
    for row in reader.read(usize::MAX)?.chunks(d + 1).filter(|row| !row.iter().any(|value| value.is_nan())) {
        x.extend(&row[..d]);
        y.push(row[d]);
    }
    reader.notes().iter().for_each(|note| tell(&format!("note: {note}")));
    if y.is_empty() {
        return Err(
            Error::Input(format!("{} has no row with every input and the response", args.test.display())).into()
        );
    }
    show(&predictor.score(&x, &y)?, args.json, print::score)
}
