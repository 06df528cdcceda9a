//! The made-up table that whole fits are timed on.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use rand::RngExt;

use crate::error::{Error, Result};
use crate::model::normal;
use crate::output::{Cleanup, uninterrupted};
use crate::random::{Purpose, stream};

/// The inputs that the response depends on.
pub const ACTIVE_INPUTS: usize = 6;

/// A function of two functions of three inputs each.
pub fn function(x: &[f64]) -> f64 {
    let u = (2.0 * x[0]).sin() * x[1] + 0.5 * x[2];
    let v = x[3] * x[3] - x[4] * x[5];
    0.6 * (4.0 * u).sin() * (-v * v).exp() + 0.3 * (4.0 * (v - 0.3)).tanh()
}

fn write_table(path: &Path, rows: usize, inputs: usize, noise_sd: f64) -> std::io::Result<()> {
    let mut out = BufWriter::new(std::fs::File::create(path)?);
    let rng = &mut stream(0, Purpose::Bench, 0);
    (1..=inputs).try_for_each(|input| write!(out, "x{input},"))?;
    writeln!(out, "y")?;
    for _ in 0..rows {
        let x: Vec<f64> = (0..inputs).map(|_| rng.random_range(-1.0..1.0)).collect();
        x.iter().try_for_each(|value| write!(out, "{value:.6},"))?;
        writeln!(out, "{:.6}", function(&x) + noise_sd * normal(rng))?;
    }
    out.flush()
}

/// A temporary file of it, and what removes that.
pub fn made_up(rows: usize, inputs: usize, noise_sd: f64) -> Result<(PathBuf, Cleanup)> {
    uninterrupted(|| {
        let file = tempfile::Builder::new().suffix(".csv").tempfile().map_err(Error::writing(&std::env::temp_dir()))?;
        write_table(file.path(), rows, inputs, noise_sd).map_err(Error::writing(file.path()))?;
        Ok((file.path().to_owned(), Cleanup::new(move || drop(file))))
    })
}

/// Other rows of its inputs.
pub fn new_rows(rows: usize, inputs: usize) -> Vec<f64> {
    let rng = &mut stream(0, Purpose::Bench, 1);
    (0..rows * inputs).map(|_| rng.random_range(-1.0..1.0)).collect()
}
