//! `dhgp simulate`: writes a data set or paths from the prior.

use std::io;

use dhgp::{Error, Run, Simulated, Simulator};

use super::args::Simulate;
use super::output::{Destination, numbered};
use super::{Failure, open, output, tell};

pub fn run(args: &Simulate) -> Result<(), Failure> {
    let at = args.at.as_deref();
    let out = Destination::new("--out", args.out.as_deref());
    let truth = Destination::new("--truth", args.truth.as_deref());
    out.check_apart(at, "the rows of --at")?;
    truth.check_apart(at, "the rows of --at")?;
    truth.check_apart(out.path, out.flag)?;
    let like = args.like.as_deref().map(open).transpose()?;
    if let Some((run, folder)) = like.as_ref().zip(args.like.as_deref()) {
        [out, truth].iter().try_for_each(|each| each.check_outside(run, folder))?;
    }
    let mut out = out.file("a simulation")?;
    let mut truth = truth.file("a simulation's truth")?;
    let simulator = match (&like, at) {
        (Some(run), _) => Simulator::like(run, at, &args.options())?,
        (None, Some(path)) => Simulator::read(path, &args.options())?,
        (None, None) => Simulator::uniform(args.rows, args.inputs, &args.options())?,
    };
    let added: Vec<String> = match args.paths {
        Some(count) => numbered("f", count as usize),
        None => vec![like.as_ref().map_or("y", Run::target).to_owned()],
    };
    if let Some(name) = simulator.inputs().iter().find(|name| added.contains(name)) {
        return Err(Error::Input(format!(
            "the inputs have a column {name:?}, which the output needs; rename or remove it"
        ))
        .into());
    }
    if !simulator.is_exact() {
        tell("warning: with fewer knots than rows a rough function fades between the knots; --knots all is exact");
    }
    let draws = simulator.draws(added.len())?;
    if truth.is_some() {
        output::write(&mut truth, |out| {
            serde_json::to_writer(&mut *out, &draws).map_err(io::Error::from)?;
            Ok(writeln!(out)?)
        })?;
    }
    let written = output::write(&mut out, |out| {
        output::texts(out, simulator.inputs().iter().chain(&added).cloned())?;
        for (row, x) in simulator.x().chunks(simulator.inputs().len()).enumerate() {
            let value = |draw: &Simulated| if args.paths.is_some() { draw.f[row] } else { draw.y[row] };
            if let Some(run) = &like {
                output::leading(out, &x.iter().enumerate().map(|(j, &value)| run.text(j, value)).collect::<Vec<_>>())?;
            }
            output::numbers(out, x.iter().copied().filter(|_| like.is_none()).chain(draws.iter().map(value)))?;
        }
        Ok(())
    });
    match &written {
        // A reader that has all the rows that it wanted still gets the truth.
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => output::finish([truth]),
        _ => written.and_then(|()| output::finish([out, truth])),
    }
}
