//! `dhgp predict`: streams a table through a run.

use std::io::{self, Write};

use dhgp::{Error, Event, NodeValue, Options, OutputFile, Predictor, RowReader, Run, Slope};

use super::args::Predict;
use super::output::{Destination, numbered};
use super::rows::{Complete, Unusual, columns, predicted};
use super::{Failure, open, output, tell};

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
    let mut job = Predictions::new(&run, args)?;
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

    job.reader.notes().iter().for_each(|note| tell(&format!("note: {note}")));
    job.unusual.warnings(&job.inputs).for_each(|warning| tell(&format!("warning: {warning}")));
    Ok(())
}

/// The files of the predictions, the draws, the slopes and the hidden nodes.
fn outputs(args: &Predict, run: &Run) -> Result<[Option<OutputFile>; 4], Failure> {
    let out = Destination::new("--out", args.out.as_deref());
    let draws = Destination::new("--draws-out", args.draws_out.as_deref());
    let slopes = Destination::new("--gradients-out", args.gradients_out.as_deref());
    let nodes = Destination::new("--nodes-out", args.nodes_out.as_deref());
    let all = [out, draws, slopes, nodes];
    for (index, each) in all.iter().enumerate() {
        each.check_apart(Some(&args.new), "the rows to predict")?;
        each.check_outside(run, &args.run)?;
        all[..index].iter().try_for_each(|other| each.check_apart(other.path, other.flag))?;
    }
    Ok([out.file("predictions")?, draws.file("joint draws")?, slopes.file("slopes")?, nodes.file("hidden nodes")?])
}

struct Predictions<'a> {
    args: &'a Predict,
    predictor: Predictor<'a>,
    reader: RowReader,
    inputs: Vec<String>,
    keep: Vec<String>,
    /// The inputs that have a slope.
    sloped: Vec<String>,
    /// The hidden nodes, if they are asked for.
    nodes: Vec<String>,
    draws: usize,
    unusual: Unusual,
}

impl<'a> Predictions<'a> {
    fn new(run: &'a Run, args: &'a Predict) -> Result<Self, Failure> {
        let mut predictor = Predictor::new(run, args.level)?;
        if args.all_draws {
            predictor = predictor.with_all_draws()?;
        }
        let inputs = run.inputs();
        let draws = args.draws.unwrap_or(if run.is_stacked() { DRAWS } else { DRAWS.min(run.all_draws()) });
        // A count that the run cannot serve is refused before any output.
        predictor.draws(&[], draws)?;
        let kept = run.all_draws();
        if draws > kept && args.draws.is_some() {
            tell(&format!(
                "note: the run has {kept} draws, so the {draws} functions use each several times, and say little more than {kept} would; `dhgp resume --draws` makes more"
            ));
        }
        let sloped: Vec<String> =
            (0..inputs.len()).filter(|&input| run.is_numeric(input)).map(|input| inputs[input].clone()).collect();
        if sloped.is_empty() && args.gradients_out.is_some() {
            return Err(Error::Input("--gradients-out needs a numeric input, and the run has none".into()).into());
        }
        let keep: Vec<String> = args.keep.iter().flat_map(|names| names.0.clone()).collect();
        if let Some(name) = keep.iter().find(|name| columns(args.mean_only).contains(&name.as_str())) {
            return Err(Error::Input(format!(
                "--keep names {name:?}, which is also a column of the results; rename it"
            ))
            .into());
        }
        let reader = run.reader_keeping(&args.new, &args.file.format(), &keep)?;
        let nodes = if args.nodes_out.is_some() { predictor.nodes()? } else { Vec::new() };
        Ok(Self { args, predictor, reader, inputs, keep, sloped, nodes, draws, unusual: Unusual::default() })
    }

    fn stream(
        &mut self,
        out: &mut dyn Write,
        [draws, slopes, nodes]: &mut [Option<OutputFile>; 3],
    ) -> Result<(), Failure> {
        let d = self.inputs.len();
        let block = self.predictor.block_rows().min(HELD_DRAWS.div_ceil(self.draws));
        let mut rows = self.reader.read(block)?;
        let Predict { device, ref adapter, arithmetic, mean_only, .. } = *self.args;
        let observer = |event| match event {
            Event::Note(note) => tell(&note),
            Event::Warning(warning) => tell(&format!("warning: {warning}")),
            _ => {}
        };
        let first = Complete::new(&rows, d, d, self.reader.given()).values;
        self.predictor.choose_device(device, adapter.as_deref(), arithmetic, &first, observer)?;
        let names = columns(mean_only);
        output::texts(out, self.keep.iter().cloned().chain(names.iter().copied().map(String::from)))?;
        if let Some(out) = draws {
            output::texts(out, numbered("f", self.draws))?;
        }
        if let Some(out) = slopes {
            output::texts(
                out,
                self.sloped.iter().flat_map(|name| [format!("slope[{name}]"), format!("slope_sd[{name}]")]),
            )?;
        }
        if let Some(out) = nodes {
            output::texts(out, self.nodes.iter().flat_map(|name| [name.clone(), format!("sd[{name}]")]))?;
        }
        while !rows.is_empty() {
            let complete = Complete::new(&rows, d, d, self.reader.given());
            let cells = predicted(&self.predictor, &complete, mean_only, &mut self.unusual)?;
            let Complete { whole, values: known, .. } = complete;
            write(out, &whole, self.reader.kept(), names.len(), cells.chunks(names.len()).map(Vec::from))?;
            if let Some(out) = draws {
                write(out, &whole, &[], self.draws, self.predictor.draws(&known, self.draws)?)?;
            }
            if let Some(out) = slopes {
                let cells =
                    |row: &Vec<Option<Slope>>| row.iter().flatten().flat_map(|slope| [slope.mean, slope.sd]).collect();
                write(out, &whole, &[], 2 * self.sloped.len(), self.predictor.gradients(&known)?.iter().map(cells))?;
            }
            if let Some(out) = nodes {
                let cells = |row: &Vec<NodeValue>| row.iter().flat_map(|node| [node.mean, node.sd]).collect();
                write(out, &whole, &[], 2 * self.nodes.len(), self.predictor.hidden(&known)?.iter().map(cells))?;
            }
            rows = self.reader.read(block)?;
            if !rows.is_empty() {
                self.predictor.reconsider_device(&Complete::new(&rows, d, d, self.reader.given()).values, observer)?;
            }
        }
        Ok(())
    }
}

/// `results` are those of the `whole` rows. Any other row keeps its place, with `width` empty cells. Each row's
/// `kept` texts come first.
fn write(
    out: &mut dyn Write,
    whole: &[bool],
    kept: &[String],
    width: usize,
    results: impl IntoIterator<Item = Vec<f64>>,
) -> io::Result<()> {
    let mut results = results.into_iter();
    let mut kept = kept.chunks((kept.len() / whole.len()).max(1));
    for &whole in whole {
        kept.next().map_or(Ok(()), |texts| output::leading(out, texts))?;
        match whole.then(|| results.next()).flatten() {
            Some(values) => output::numbers(out, values)?,
            None if width == 1 => writeln!(out, "\"\"")?,
            None => writeln!(out, "{}", ",".repeat(width - 1))?,
        }
    }
    out.flush()
}
