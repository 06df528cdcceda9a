//! `dhgp bench`: the timings as a table or as JSON.

use std::io::{self, Write};

use dhgp::{Speed, Timing};

use super::{Failure, args, output};

pub fn run(args: &args::Bench) -> Result<(), Failure> {
    let settings = args.settings();
    if let Some(path) = &args.write_problem {
        let problem = settings.problem_json()?;
        return output::to(Some(path), |out| Ok(out.write_all(problem.as_bytes())?));
    }
    if args.json {
        let mut out = io::stdout().lock();
        serde_json::to_writer_pretty(&mut out, &dhgp::bench(&settings, |_| {})?).map_err(io::Error::from)?;
        return Ok(writeln!(out)?);
    }
    let (mut written, mut first) = (Ok(()), true);
    let timings = dhgp::bench(&settings, |timing| {
        if written.is_ok() {
            written = row(&mut io::stdout(), timing, std::mem::take(&mut first));
        }
    })?;
    written?;
    Ok(footer(&mut io::stdout(), &timings)?)
}

fn cell(speed: Option<Speed>) -> String {
    let Some(Speed { seconds, gflops, share, .. }) = speed else { return format!("{:>9} {:>11}", "-", "") };
    let digits = if seconds < 0.1 { 2 } else { 0 };
    format!("{:>9.digits$} {gflops:>6.*} {:>3.0}%", 1e3 * seconds, usize::from(gflops < 10.0), 100.0 * share)
}

fn row(out: &mut impl Write, timing: &Timing, first: bool) -> io::Result<()> {
    let Timing {
        n, d, chains, width, knots: [hidden, last], gradients_per_second, gradient_error, energy_error, ..
    } = timing;
    if first {
        writeln!(
            out,
            "depth 1, width {width}, knots {hidden},{last}. For all chains: ms, GFLOP/s, share of the ceiling.\n"
        )?;
        let parts = ["Gram", "composition", "gradient", "wide gradient", "iteration"]
            .map(|name| format!("{name:>21}"))
            .join(" ");
        writeln!(out, "device          n    d chains {parts} gradients/s  gradient, energy off by")?;
    }
    let cells =
        [Some(timing.gram), Some(timing.composition), Some(timing.gradient), timing.wide_gradient, timing.iteration]
            .map(cell)
            .join(" ");
    let device = if timing.software { "software" } else { &timing.device };
    writeln!(
        out,
        "{device:<8} {n:>8} {d:>4} {chains:>6} {cells} {gradients_per_second:>11.1}  {gradient_error:>8.0e}  {energy_error:>6.0e}"
    )
}

fn footer(out: &mut impl Write, timings: &[Timing]) -> io::Result<()> {
    writeln!(out)?;
    let [cpu, gpu] = ["cpu", "gpu"].map(|device| timings.iter().find(|timing| timing.device == device));
    for Timing { name, ceiling_gflops, .. } in cpu.into_iter().chain(gpu) {
        writeln!(out, "{name}: a float32 ceiling of {ceiling_gflops:.0} GFLOP/s")?;
    }
    match cpu.and(gpu) {
        _ if gpu.is_some_and(|gpu| gpu.software) => {
            writeln!(out, "A software adapter shows that the shaders are right, and nothing about a GPU's speed.")
        }
        Some(_) => writeln!(out, "{}", verdict(&ratios(timings))),
        None => Ok(()),
    }
}

/// For each number of rows at the first case's other sizes: the GPU's gradients a second over the CPU's.
fn ratios(timings: &[Timing]) -> Vec<(f64, f64)> {
    let of = |device: &'static str| {
        timings.iter().filter(move |timing| {
            timing.device == device && (timing.d, timing.chains) == (timings[0].d, timings[0].chains)
        })
    };
    of("cpu")
        .zip(of("gpu"))
        .map(|(cpu, gpu)| (cpu.n as f64, gpu.gradients_per_second / cpu.gradients_per_second))
        .collect()
}

/// Where the GPU starts to win, along a line between the logarithms.
fn verdict(ratios: &[(f64, f64)]) -> String {
    match ratios.iter().rposition(|&(_, ratio)| ratio <= 1.0) {
        None => "The GPU is faster at every number of rows that both devices ran.".to_owned(),
        Some(last) if last + 1 == ratios.len() => format!("The CPU is still faster at {} rows.", ratios[last].0),
        Some(last) => {
            let [(low, behind), (high, ahead)] = [ratios[last], ratios[last + 1]];
            let rows = low * (high / low).powf(behind.ln() / (behind.ln() - ahead.ln()));
            format!("The GPU starts to win at about {:.0} rows.", (rows / 100.0).round() * 100.0)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::verdict;

    #[test]
    fn the_verdict_says_where_the_gpu_starts_to_win() {
        assert!(verdict(&[(1e3, 0.1), (1e4, 0.5), (1e5, 2.0)]).contains("about 31600 rows"));
        assert!(verdict(&[(1e3, 1.1), (1e4, 5.0)]).contains("faster at every"));
        assert!(verdict(&[(1e3, 1.1), (1e4, 0.9)]).contains("CPU is still faster at 10000 rows"));
    }
}
