//! `dhgp selftest`: the checks as a table or as JSON.

use std::io::{self, Write};

use dhgp::{Check, Error, SelfTest};

use super::{Failure, args};

pub fn run(args: &args::SelfTest) -> Result<(), Failure> {
    let test = dhgp::selftest(args.adapter.as_deref())?;
    let mut out = io::stdout().lock();
    let written = if args.json {
        serde_json::to_writer_pretty(&mut out, &test).map_err(io::Error::from).and_then(|()| writeln!(out))
    } else {
        table(&mut out, &test)
    };
    verdict(&test.checks)?;
    Ok(written?)
}

fn verdict(checks: &[Check]) -> Result<(), Error> {
    let failed: Vec<String> = checks.iter().filter(|check| !check.passed).map(Check::to_string).collect();
    if failed.is_empty() { Ok(()) } else { Err(Error::Device(format!("the selftest failed: {}", failed.join("; ")))) }
}

fn table(out: &mut impl Write, test: &SelfTest) -> io::Result<()> {
    let SelfTest { version, system, adapter, backend, driver, checks, seconds, .. } = test;
    writeln!(out, "dhgp {version} on {system}")?;
    writeln!(out, "{adapter}: {backend}, {driver}, {}\n", if test.float64 { "float64" } else { "no float64" })?;
    writeln!(out, "        {:20} {:10} {:>8} {:>9}  largest in", "pass", "arithmetic", "error", "tolerance")?;
    for Check { pass, arithmetic, error, tolerance, passed, place, .. } in checks {
        let mark = if *passed { "ok" } else { "FAILED" };
        writeln!(out, "{mark:7} {pass:20} {arithmetic:10} {error:>8.1e} {tolerance:>9.0e}  {place}")?;
    }
    let passed = checks.iter().filter(|check| check.passed).count();
    writeln!(out, "\n{passed} of {} checks passed in {seconds:.0} s", checks.len())
}
