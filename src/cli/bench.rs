//! `dhgp bench`: the timings as a table or as JSON.

use std::io::{self, Stdout, Write};

use dhgp::{FitTiming, OutputFile, Speed, Timing};

use super::{Failure, args, output};

const SOFTWARE: &str = "A software adapter shows that the shaders are right, and nothing about a GPU's speed.";

pub fn run(args: &args::Bench) -> Result<(), Failure> {
    let settings = args.settings();
    if let Some(path) = &args.write_problem {
        let file = OutputFile::new(path, "a benchmark's problem")?;
        let problem = settings.problem_json()?;
        return output::to(Some(file), |out| Ok(out.write_all(problem.as_bytes())?));
    }
    match (args.fit, args.json) {
        (true, true) => json(&dhgp::bench_fits(&settings, |_| {})?),
        (false, true) => json(&dhgp::bench(&settings, |_| {})?),
        (true, false) => table(|observer| dhgp::bench_fits(&settings, observer), fit_row, fit_footer),
        (false, false) => table(|observer| dhgp::bench(&settings, observer), row, footer),
    }
}

fn json(timings: &impl serde::Serialize) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    serde_json::to_writer_pretty(&mut out, timings).map_err(io::Error::from)?;
    Ok(writeln!(out)?)
}

/// Prints each row as it comes. `row` is told whether it is the first.
fn table<T>(
    bench: impl FnOnce(&mut (dyn FnMut(&T) + Send)) -> dhgp::Result<Vec<T>>,
    row: fn(&mut Stdout, &T, bool) -> io::Result<()>,
    footer: fn(&mut Stdout, &[T]) -> io::Result<()>,
) -> Result<(), Failure> {
    let mut written = Ok(());
    let mut first = true;
    let timings = bench(&mut |timing| {
        if written.is_ok() {
            written = row(&mut io::stdout(), timing, std::mem::take(&mut first));
        }
    })?;
    written?;
    Ok(footer(&mut io::stdout(), &timings)?)
}

fn fit_row(out: &mut impl Write, timing: &FitTiming, first: bool) -> io::Result<()> {
    let FitTiming { table, n, d, chains, warmup, draws, total_seconds, acceptance, rmse, .. } = timing;
    if first {
        writeln!(out, "Whole fits of {d} inputs with {chains} chains, in seconds.\n")?;
        let stages =
            ["reading", "search", "warm-up", "draws", "post", "predict", "total"].map(|name| format!("{name:>8}"));
        writeln!(out, "table device          n iterations {} accepted    RMSE", stages.join(" "))?;
    }
    let device = if timing.software { "software" } else { &timing.device };
    let stages = timing.seconds.in_order().map(|seconds| format!("{seconds:>8.2}")).join(" ");
    let iterations = format!("{warmup}+{draws}");
    writeln!(
        out,
        "{table} {device:<8} {n:>8} {iterations:>10} {stages} {total_seconds:>8.1} {acceptance:>8.2} {rmse:>7.4}"
    )
}

fn fit_footer(out: &mut impl Write, timings: &[FitTiming]) -> io::Result<()> {
    let Some(gpu) = timings.iter().find(|timing| timing.device == "gpu") else { return Ok(()) };
    writeln!(out, "\n{}", named(&gpu.name, gpu.arithmetic.as_deref()))?;
    if gpu.software {
        return writeln!(out, "{SOFTWARE}");
    }
    for pair in timings.windows(2).filter(|pair| pair[0].table == pair[1].table) {
        let ratio = pair[0].total_seconds / pair[1].total_seconds;
        writeln!(out, "On the {} table the GPU is {ratio:.1} times as fast as the CPU.", pair[0].table)?;
    }
    Ok(())
}

fn named(name: &str, arithmetic: Option<&str>) -> String {
    arithmetic.map_or(name.to_owned(), |arithmetic| format!("{name}, with --arithmetic {arithmetic}"))
}

fn cell(speed: Option<Speed>) -> String {
    let Some(Speed { seconds, gflops, share, .. }) = speed else { return format!("{:>9} {:>11}", "-", "") };
    let digits = if seconds < 0.1 { 2 } else { 0 };
    format!("{:>9.digits$} {gflops:>6.*} {:>3.0}%", 1e3 * seconds, usize::from(gflops < 10.0), 100.0 * share)
}

fn row(out: &mut impl Write, timing: &Timing, first: bool) -> io::Result<()> {
    let Timing { n, d, chains, width, knots: [hidden, last], gradient_error, energy_error, .. } = timing;
    if first {
        writeln!(
            out,
            "depth 1, width {width}, knots {hidden},{last}. For all chains: ms, GFLOP/s, share of the ceiling."
        )?;
        writeln!(out, "A quiet table needs precise gradients, as most large ones do. A noisy one takes float32.\n")?;
        let parts = ["quiet iteration", "quiet gradient", "noisy iteration", "noisy gradient", "composition", "Gram"];
        let parts = parts.map(|name| format!("{name:>21}")).join(" ");
        writeln!(out, "device          n    d chains {parts}  gradient, energy off by")?;
    }
    let [gradient, composition, gram] = [timing.gradient, timing.composition, timing.gram].map(Some);
    let cells = [timing.wide_iteration, timing.wide_gradient, timing.iteration, gradient, composition, gram]
        .map(cell)
        .join(" ");
    let device = if timing.software { "software" } else { &timing.device };
    writeln!(out, "{device:<8} {n:>8} {d:>4} {chains:>6} {cells}  {gradient_error:>8.0e}  {energy_error:>6.0e}")
}

fn footer(out: &mut impl Write, timings: &[Timing]) -> io::Result<()> {
    writeln!(out)?;
    let [cpu, gpu] = ["cpu", "gpu"].map(|device| timings.iter().find(|timing| timing.device == device));
    for Timing { name, arithmetic, ceiling_gflops, .. } in cpu.into_iter().chain(gpu) {
        writeln!(out, "{}: a float32 ceiling of {ceiling_gflops:.0} GFLOP/s", named(name, arithmetic.as_deref()))?;
    }
    match cpu.and(gpu) {
        _ if gpu.is_some_and(|gpu| gpu.software) => writeln!(out, "{SOFTWARE}"),
        Some(_) => writeln!(out, "{}", verdict(&ratios(timings))),
        None => Ok(()),
    }
}

/// For each number of rows at the first case's other sizes: how many times as fast the GPU is on the quiet table.
/// Where an iteration would have taken too long, a gradient stands in.
fn ratios(timings: &[Timing]) -> Vec<(f64, f64)> {
    let of = |device: &'static str| {
        timings.iter().filter(move |timing| {
            timing.device == device && (timing.d, timing.chains) == (timings[0].d, timings[0].chains)
        })
    };
    let ratio = |cpu: &Timing, gpu: &Timing| {
        let (cpu, gpu) = cpu.wide_iteration.zip(gpu.wide_iteration).or(cpu.wide_gradient.zip(gpu.wide_gradient))?;
        Some(cpu.seconds / gpu.seconds)
    };
    of("cpu").zip(of("gpu")).filter_map(|(cpu, gpu)| Some((cpu.n as f64, ratio(cpu, gpu)?))).collect()
}

/// Where the GPU starts to win, along a line between the logarithms.
fn verdict(ratios: &[(f64, f64)]) -> String {
    match ratios.iter().rposition(|&(_, ratio)| ratio <= 1.0) {
        None if ratios.is_empty() => "The quiet table would have taken too long to compare the devices.".to_owned(),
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
