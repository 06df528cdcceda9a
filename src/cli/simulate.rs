//! `dhgp simulate`: writes a data set or paths from the prior.

use std::io;

use dhgp::{Error, Simulated, Simulator};

use super::args::Simulate;
use super::{Failure, output, tell};

pub fn run(args: &Simulate) -> Result<(), Failure> {
    let (at, out, truth) = (args.at.as_deref(), args.out.as_deref(), args.truth.as_deref());
    output::check_apart("--out", out, at, "the rows of --at")?;
    output::check_apart("--truth", truth, at, "the rows of --at")?;
    output::check_apart("--truth", truth, out, "--out")?;
    let simulator = match at {
        Some(path) => Simulator::read(path, &args.options())?,
        None => Simulator::uniform(args.rows, args.inputs, &args.options())?,
    };
    let added: Vec<String> = match args.paths {
        Some(count) => (1..=count).map(|path| format!("f{path}")).collect(),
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
    if truth.is_some() {
        output::to(truth, |out| {
            serde_json::to_writer(&mut *out, &draws).map_err(io::Error::from)?;
            Ok(writeln!(out)?)
        })?;
    }
    output::to(out, |out| {
        output::header(out, simulator.inputs().iter().chain(&added).cloned())?;
        for (row, x) in simulator.x().chunks(simulator.inputs().len()).enumerate() {
            let value = |draw: &Simulated| if args.paths.is_some() { draw.f[row] } else { draw.y[row] };
            output::numbers(out, x.iter().copied().chain(draws.iter().map(value)))?;
        }
        Ok(())
    })
}
