//! `cargo bench [-- FLAGS]` is `dhgp bench FLAGS`, on a fresh build.

use std::process::{Command, ExitCode};

fn main() -> std::io::Result<ExitCode> {
    let flags = std::env::args().skip(1).filter(|flag| flag != "--bench");
    let status = Command::new(env!("CARGO_BIN_EXE_dhgp")).arg("bench").args(flags).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
