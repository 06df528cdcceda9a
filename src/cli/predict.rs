//! `dhgp predict`: streams a table through a run.

use std::io::{self, Write};

use dhgp::{Error, Event, Options, Prediction, Predictor, RowReader, Run, Slope};

use super::args::Predict;
use super::{Failure, open, output, tell};

const DRAWS: usize = 200;

pub fn run(args: &Predict) -> Result<(), Failure> {
    let mut options = Options::default();
    (options.device, options.adapter, options.threads) = (args.device, args.adapter.clone(), args.threads);
    options.check()?;
    let threads = rayon::ThreadPoolBuilder::new().num_threads(args.threads.unwrap_or(0)).build_global();
    threads.map_err(|error| Error::Device(format!("cannot start threads: {error}; lower --threads")))?;
    let run = open(&args.run)?;
    let mut job = Job::new(&run, args)?;
    let [out, draws, slopes] = [&args.out, &args.draws_out, &args.gradients_out].map(Option::as_deref);
    let outputs = [("--out", out), ("--draws-out", draws), ("--gradients-out", slopes)];
    for (index, &(flag, path)) in outputs.iter().enumerate() {
        output::check_apart(flag, path, Some(&args.new), "the rows to predict")?;
        output::check_outside(flag, path, &args.run)?;
        outputs[..index].iter().try_for_each(|&(other, taken)| output::check_apart(flag, path, taken, other))?;
    }
    let streamed = output::to_some(draws, |draws| {
        output::to_some(slopes, |slopes| output::to(out, |out| job.stream(out, draws, slopes)))
    });
    match streamed {
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe && draws.or(slopes).is_some() => {
            return Err(io::Error::other("a pipe was closed early, so no file is written; pass --out").into());
        }
        streamed => streamed?,
    }

    job.reader.notes().iter().for_each(|note| tell(&format!("note: {note}")));
    if let Some((row, input)) = job.first_far {
        tell(&format!(
            "warning: {} of {} rows lie far outside the training range, first row {row} in column {:?}. Their \
             predictions rest more on the prior than on the data",
            job.far, job.rows, job.inputs[input]
        ));
    }
    Ok(())
}

struct Job<'a> {
    args: &'a Predict,
    predictor: Predictor<'a>,
    reader: RowReader,
    inputs: Vec<String>,
    /// The inputs that have a slope.
    sloped: Vec<String>,
    draws: usize,
    /// The rows so far, those of them far from the data, and the first such row and input.
    rows: usize,
    far: usize,
    first_far: Option<(usize, usize)>,
}

impl<'a> Job<'a> {
    fn new(run: &'a Run, args: &'a Predict) -> Result<Self, Failure> {
        let (predictor, inputs) = (Predictor::new(run, args.level)?, run.inputs());
        let draws = args.draws.unwrap_or(DRAWS.min(run.chains() * run.draws()));
        // A count that the run cannot serve is refused before any output.
        predictor.draws(&[], draws)?;
        let sloped: Vec<String> =
            (0..inputs.len()).filter(|&input| run.is_numeric(input)).map(|input| inputs[input].clone()).collect();
        if sloped.is_empty() && args.gradients_out.is_some() {
            return Err(Error::Input("--gradients-out needs a numeric input, and the run has none".into()).into());
        }
        let mut reader = run.reader(&args.new, &args.file.format())?;
        if args.allow_unseen {
            reader.allow_unseen();
        }
        Ok(Self { args, predictor, reader, inputs, sloped, draws, rows: 0, far: 0, first_far: None })
    }

    fn stream(
        &mut self,
        out: &mut dyn Write,
        mut draws: Option<&mut dyn Write>,
        mut slopes: Option<&mut dyn Write>,
    ) -> Result<(), Failure> {
        let (d, block) = (self.inputs.len(), self.predictor.block_rows());
        let mut rows = self.reader.read(block)?;
        let Predict { device, ref adapter, arithmetic, .. } = *self.args;
        self.predictor.choose_device(
            device,
            adapter.as_deref(),
            arithmetic,
            &complete(&rows, d).1,
            |event| match event {
                Event::Note(note) => tell(&note),
                Event::Warning(warning) => tell(&format!("warning: {warning}")),
                _ => {}
            },
        )?;
        writeln!(out, "mean,sd,lower,upper,y_sd,y_lower,y_upper")?;
        if let Some(out) = &mut draws {
            output::header(out, (1..=self.draws).map(|draw| format!("f{draw}")))?;
        }
        if let Some(out) = &mut slopes {
            output::header(
                out,
                self.sloped.iter().flat_map(|name| [format!("slope[{name}]"), format!("slope_sd[{name}]")]),
            )?;
        }
        while !rows.is_empty() {
            let (whole, known) = complete(&rows, d);
            let predictions = self.predictor.predict(&known)?;
            self.count(&whole, &predictions);
            let cells =
                |row: &Prediction| vec![row.mean, row.sd, row.lower, row.upper, row.y_sd, row.y_lower, row.y_upper];
            write(out, &whole, 7, predictions.iter().map(cells))?;
            if let Some(out) = &mut draws {
                write(out, &whole, self.draws, self.predictor.draws(&known, self.draws)?)?;
            }
            if let Some(out) = &mut slopes {
                let cells =
                    |row: &Vec<Option<Slope>>| row.iter().flatten().flat_map(|slope| [slope.mean, slope.sd]).collect();
                write(out, &whole, 2 * self.sloped.len(), self.predictor.gradients(&known)?.iter().map(cells))?;
            }
            rows = self.reader.read(block)?;
        }
        Ok(())
    }

    fn count(&mut self, whole: &[bool], predictions: &[Prediction]) {
        let places = (self.rows + 1..).zip(whole).filter(|(_, whole)| **whole);
        for far in places.zip(predictions).filter_map(|((row, _), prediction)| Some((row, prediction.far_input?))) {
            (self.far, self.first_far) = (self.far + 1, self.first_far.or(Some(far)));
        }
        self.rows += whole.len();
    }
}

/// Whether each row of `d` inputs has them all, and the rows that do.
fn complete(rows: &[f64], d: usize) -> (Vec<bool>, Vec<f64>) {
    let whole: Vec<bool> = rows.chunks(d).map(|row| !row.iter().any(|value| value.is_nan())).collect();
    let known = rows.chunks(d).zip(&whole).filter(|(_, whole)| **whole).flat_map(|(row, _)| row).copied().collect();
    (whole, known)
}

/// `results` are those of the `whole` rows. Any other row keeps its place, with `width` empty cells.
fn write(
    out: &mut dyn Write,
    whole: &[bool],
    width: usize,
    results: impl IntoIterator<Item = Vec<f64>>,
) -> io::Result<()> {
    let mut results = results.into_iter();
    for &whole in whole {
        match whole.then(|| results.next()).flatten() {
            Some(values) => output::numbers(out, values)?,
            None if width == 1 => writeln!(out, "\"\"")?,
            None => writeln!(out, "{}", ",".repeat(width - 1))?,
        }
    }
    out.flush()
}
