//! `dhgp simulate`: writes a data set or paths from the prior.

use std::io;

use dhgp::{Error, Simulated, Simulator};

use super::args::Simulate;
use super::output::{Destination, column_names, numbered};
use super::{Failure, output, tell};

/// A drawn response has at least this many characters in nearly every row, and a measured one seldom has.
const DRAWN_LENGTH: usize = 14;
/// The rows of a file that tell whether it was simulated.
const EXAMINED_ROWS: usize = 100;

pub fn run(args: &Simulate) -> Result<(), Failure> {
    let at = args.at.as_deref();
    let out = Destination::new("--out", args.out.as_deref());
    let truth = Destination::new("--truth", args.truth.as_deref());
    out.check_apart(at, "the rows of --at")?;
    truth.check_apart(at, "the rows of --at")?;
    truth.check_apart(out.path, out.flag)?;
    out.check_holds("an earlier simulation", |start| is_simulation(start, at.is_some()))?;
    truth.check_holds("the truth of an earlier simulation", |start| start.starts_with(b"[{\"widths\":"))?;
    let simulator = match at {
        Some(path) => Simulator::read(path, &args.options())?,
        None => Simulator::uniform(args.rows, args.inputs, &args.options())?,
    };
    let added: Vec<String> = match args.paths {
        Some(count) => numbered("f", count as usize),
        None => vec!["y".to_owned()],
    };
    if let Some(name) = simulator.inputs().iter().find(|name| added.contains(name)) {
        return Err(
            Error::Input(format!("--at has a column {name:?}, which the output needs; rename or remove it")).into()
        );
    }
    if !simulator.is_exact() {
        tell("warning: with fewer knots than rows a rough function fades between the knots; --knots all is exact");
    }
    let draws = simulator.draws(added.len())?;
    if truth.path.is_some() {
        output::to(truth.path, |out| {
            serde_json::to_writer(&mut *out, &draws).map_err(io::Error::from)?;
            Ok(writeln!(out)?)
        })?;
    }
    output::to(out.path, |out| {
        output::texts(out, simulator.inputs().iter().chain(&added).cloned())?;
        for (row, x) in simulator.x().chunks(simulator.inputs().len()).enumerate() {
            let value = |draw: &Simulated| if args.paths.is_some() { draw.f[row] } else { draw.y[row] };
            output::numbers(out, x.iter().copied().chain(draws.iter().map(value)))?;
        }
        Ok(())
    })
}

/// Whether CSV is what this command writes: paths, or a response with all its digits. The inputs of a response are
/// x1, x2, …, sorted by the first, unless there may be `any_inputs`.
fn is_simulation(csv: &[u8], any_inputs: bool) -> bool {
    let names = column_names(csv);
    let Some((last, inputs)) = names.split_last() else { return false };
    if let Some(paths) = last.strip_prefix('f').and_then(|count| count.parse().ok()) {
        return (1..names.len()).contains(&paths) && names.ends_with(&numbered("f", paths));
    }
    let rows: Vec<_> = csv::Reader::from_reader(csv).into_records().take(EXAMINED_ROWS).flatten().collect();
    let as_written = |cell: &str| cell.parse::<f64>().is_ok_and(|value| format!("{value:?}") == cell);
    let uniform =
        inputs == numbered("x", inputs.len()) && rows.iter().map(|row| row[0].parse::<f64>().ok()).is_sorted();
    last == "y"
        && (uniform || any_inputs)
        && rows.iter().flatten().all(as_written)
        && rows.iter().any(|row| row[inputs.len()].len() >= DRAWN_LENGTH)
}
