//! `dhgp predict`: streams a table through a run.

use std::io::{self, Write};

use dhgp::{Error, Event, Options, OutputFile, Predictor, RowReader, Run};

use super::args::Predict;
use super::output::Destination;
use super::rows::{Complete, Heading, Results, Unusual};
use super::{Failure, chosen, open, output, print, tell};

/// The columns of `--draws-out`, unless `--draws` sets them.
const DRAWS: usize = 200;
/// The most of their values that are held at once.
const HELD_DRAWS: usize = 1 << 24;

pub fn run(args: &Predict) -> Result<(), Failure> {
    let mut options = Options::default();
    options.device = args.device;
    options.adapter = args.adapter.clone();
    options.threads = args.threads;
    options.validate().map_err(dhgp::Error::from)?;
    let run = open(&args.run)?;
    let own = chosen(&run, args.target.as_deref())?;
    let mut job = Predictions::new(&own, args)?;
    let [mut out, mut others @ ..] = outputs(args, &run)?;
    let streamed = output::write(&mut out, |out| job.stream(out, &mut others));
    let has_files = others.iter().any(Option::is_some);
    match streamed {
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe && has_files => {
            return Err(io::Error::other("a pipe was closed early, so no file is written; pass --out").into());
        }
        streamed => streamed?,
    }
    output::finish([out].into_iter().chain(others))?;

    job.errors.sort_by(f64::total_cmp);
    if let Some(&most) = job.errors.last() {
        let [usual, most] = [job.errors[job.errors.len() / 2], most].map(print::significant);
        tell(&format!(
            "note: the explanations' sampling error is up to {usual} in a typical row, and {most} in the worst"
        ));
    }
    job.reader.notes().iter().for_each(|note| tell(&format!("note: {note}")));
    job.unusual.warnings(&job.inputs).for_each(|warning| tell(&format!("warning: {warning}")));
    Ok(())
}

/// The files of the predictions, the draws, the slopes, the hidden nodes and the explanations.
fn outputs(args: &Predict, run: &Run) -> Result<[Option<OutputFile>; 5], Failure> {
    let out = Destination::new("--out", args.out.as_deref());
    let draws = Destination::new("--draws-out", args.draws_out.as_deref());
    let slopes = Destination::new("--gradients-out", args.gradients_out.as_deref());
    let nodes = Destination::new("--nodes-out", args.nodes_out.as_deref());
    let shares = Destination::new("--explain-out", args.explain_out.as_deref());
    let all = [out, draws, slopes, nodes, shares];
    for (index, each) in all.iter().enumerate() {
        each.check_apart(Some(&args.new), "the rows to predict")?;
        each.check_outside(run, &args.run)?;
        all[..index].iter().try_for_each(|other| each.check_apart(other.path, other.flag))?;
    }
    Ok([
        out.file("predictions")?,
        draws.file("joint draws")?,
        slopes.file("slopes")?,
        nodes.file("hidden nodes")?,
        shares.file("explanations")?,
    ])
}

struct Predictions<'a> {
    args: &'a Predict,
    predictor: Predictor<'a>,
    reader: RowReader,
    inputs: Vec<String>,
    keep: Vec<String>,
    /// The predictions, and then each further table that is asked for.
    tables: Vec<(Results, Vec<Heading>)>,
    draws: usize,
    unusual: Unusual,
    /// The largest sampling error of each explained row.
    errors: Vec<f64>,
}

impl<'a> Predictions<'a> {
    fn new(run: &'a Run, args: &'a Predict) -> Result<Self, Failure> {
        let refuse = |cause: String| Err(Error::Input(cause).into());
        let mut predictor = Predictor::new(run, args.level)?;
        if args.all_draws {
            predictor = predictor.with_all_draws()?;
        }
        if run.classes().is_some() && (args.above.is_some() || !args.quantiles.is_empty()) {
            return refuse("--quantiles and --above are for a number, and the response has classes".into());
        }
        let draws = args.draws.unwrap_or(if run.is_stacked() { DRAWS } else { DRAWS.min(run.all_draws()) });
        let others = [
            (Results::Draws(draws), &args.draws_out),
            (Results::Slopes, &args.gradients_out),
            (Results::Nodes, &args.nodes_out),
            (Results::Explanations, &args.explain_out),
        ];
        let asked = others.into_iter().filter(|(_, path)| path.is_some()).map(|(results, _)| results);
        let tables =
            [Results::Predictions].into_iter().chain(asked).map(|own| Ok((own, own.headings(&predictor, args)?)));
        let tables: Vec<(Results, Vec<Heading>)> = tables.collect::<Result<_, Error>>()?;
        let kept = run.all_draws();
        if draws > kept && args.draws.is_some() {
            tell(&format!(
                "note: the run has {kept} draws, so the {draws} functions use each several times, and say little more than {kept} would; `dhgp resume --draws` makes more"
            ));
        }
        let keep: Vec<String> = args.keep.iter().flat_map(|names| names.0.clone()).collect();
        if let Some(name) = keep.iter().find(|&name| tables[0].1.iter().any(|own| own.name == *name)) {
            return refuse(format!("--keep names {name:?}, which is also a column of the results; rename it"));
        }
        let reader = run.reader_keeping(&args.new, &args.file.format(), &keep)?;
        Ok(Self {
            args,
            predictor,
            reader,
            inputs: run.inputs(),
            keep,
            tables,
            draws,
            unusual: Unusual::default(),
            errors: Vec::new(),
        })
    }

    fn stream(&mut self, out: &mut dyn Write, others: &mut [Option<OutputFile>; 4]) -> Result<(), Failure> {
        let d = self.inputs.len();
        let widest = self.tables.iter().map(|(_, headings)| headings.len()).fold(self.draws, usize::max);
        let blocks = self.tables.iter().map(|(results, _)| results.block_rows(&self.predictor));
        let block = blocks.fold(HELD_DRAWS.div_ceil(widest), usize::min);
        let mut rows = self.reader.read(block)?;
        let Predict { device, ref adapter, arithmetic, .. } = *self.args;
        let observer = |event| match event {
            Event::Note(note) => tell(&note),
            Event::Warning(warning) => tell(&format!("warning: {warning}")),
            _ => {}
        };
        let first = Complete::new(&rows, d, d, self.reader.given()).values;
        self.predictor.choose_device(device, adapter.as_deref(), arithmetic, &first, observer)?;
        let mut files: Vec<&mut dyn Write> = vec![out];
        files.extend(others.iter_mut().flatten().map(|file| file as &mut dyn Write));
        for (index, (out, (_, headings))) in files.iter_mut().zip(&self.tables).enumerate() {
            let kept = self.keep.iter().filter(|_| index == 0);
            output::texts(out, kept.chain(headings.iter().filter(|own| !own.is_error).map(|own| &own.name)).cloned())?;
        }
        while !rows.is_empty() {
            let complete = Complete::new(&rows, d, d, self.reader.given());
            for (index, (out, (results, headings))) in files.iter_mut().zip(&self.tables).enumerate() {
                let mut cells = results.cells(&self.predictor, self.args, &complete, self.unusual.rows)?;
                if *results == Results::Explanations {
                    self.errors.extend(cells.iter_mut().map(|row| take_errors(row, headings)));
                }
                let headings = Vec::from_iter(headings.iter().filter(|own| !own.is_error));
                write(out, &complete.whole, if index == 0 { self.reader.kept() } else { &[] }, &headings, cells)?;
            }
            self.unusual.count(&self.predictor, &complete);
            rows = self.reader.read(block)?;
            if !rows.is_empty() {
                self.predictor.reconsider_device(&Complete::new(&rows, d, d, self.reader.given()).values, observer)?;
            }
        }
        Ok(())
    }
}

/// Takes the sampling errors out of a `row`, and returns the largest.
fn take_errors(row: &mut Vec<f64>, headings: &[Heading]) -> f64 {
    let mut headings = headings.iter();
    row.extract_if(.., |_| headings.next().is_some_and(|own| own.is_error)).fold(0.0, f64::max)
}

/// `results` are those of the `whole` rows. Any other row keeps its place, with empty cells. Each row's `kept` texts come first.
fn write(
    out: &mut dyn Write,
    whole: &[bool],
    kept: &[String],
    headings: &[&Heading],
    results: Vec<Vec<f64>>,
) -> io::Result<()> {
    let mut results = results.into_iter();
    let mut kept = kept.chunks((kept.len() / whole.len()).max(1));
    let texts = headings.iter().rposition(|own| !own.levels.is_empty()).map_or(0, |last| last + 1);
    for &whole in whole {
        kept.next().map_or(Ok(()), |texts| output::leading(out, texts))?;
        match whole.then(|| results.next()).flatten() {
            Some(values) => {
                let text = |(own, value): (&&Heading, &f64)| {
                    own.levels
                        .get(*value as usize)
                        .cloned()
                        .unwrap_or_else(|| ryu::Buffer::new().format(*value).to_owned())
                };
                if texts > 0 {
                    output::leading(out, &Vec::from_iter(headings.iter().zip(&values[..texts]).map(text)))?;
                }
                output::numbers(out, values[texts..].iter().copied())?;
            }
            None if headings.len() == 1 => writeln!(out, "\"\"")?,
            None => writeln!(out, "{}", ",".repeat(headings.len() - 1))?,
        }
    }
    out.flush()
}
