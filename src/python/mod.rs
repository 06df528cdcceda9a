//! `dhgp._native`, the Python package's extension module. python/dhgp/_native.pyi gives its types.
//!
//! Parameters arrive as flags and go through the program's own parser, so both ways in mean the same fit.

mod attend;
mod columns;
mod draws;
mod fitted;

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::Write;

use clap::Parser;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::cli::args::Command;
use crate::{Error, Event, Table};
use attend::attend;
use columns::Columns;
use fitted::Fitted;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match &error {
            Error::Input(_) => PyValueError::new_err(error.to_string()),
            Error::Write { source, .. } | Error::Output(source) => {
                std::io::Error::new(source.kind(), error.to_string()).into()
            }
            _ => PyRuntimeError::new_err(error.to_string()),
        }
    }
}

/// Parses the `flags` of a command, whose first `words` stand for it and for its files.
fn parse(words: &[&str], flags: &[String]) -> PyResult<Command> {
    let all = ["dhgp"].iter().chain(words).copied().chain(flags.iter().map(String::as_str));
    Command::try_parse_from(all).map_err(|error| {
        let text = error.to_string();
        PyValueError::new_err(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned())
    })
}

#[pyfunction]
fn fit(columns: Columns, flags: Vec<String>, listener: &Bound<PyAny>) -> PyResult<Fitted> {
    let Command::Fit(args) = parse(&["fit", "-"], &flags)? else { unreachable!() };
    let run = attend(listener.py(), args.threads, Some(listener), |stop, observer| {
        let options = crate::Options { stop: Some(stop), ..args.options()? };
        let table = Table::of_columns(columns.0, &args.file.format(), &args.selection()?)?;
        table.notes().iter().for_each(|note| observer(Event::Note(note.clone())));
        crate::fit::start(Cow::Owned(table), &options, observer)
    });
    run.map(Fitted::from)
}

/// Runs the program, and returns its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| {
        let status = crate::cli::main(arguments);
        // Only a program written in Rust does this as it ends.
        let _ = std::io::stdout().flush();
        status
    })
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("COLUMNS", crate::cli::rows::COLUMNS)?;
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_class::<Fitted>()
}
