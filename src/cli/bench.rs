//! `dhgp bench`: the timings as a table, as CSV or as JSON.

use std::io::{self, Stdout, Write};

use dhgp::{FitTiming, OutputFile, Speed, Timing};

use super::output::Destination;
use super::{Failure, args, output, tell};

const BUSY: &str = "the machine was too busy for some of these times to be trusted: other programs had its cores, or --threads \
    is more than it has";
const SOFTWARE: &str = "A software adapter shows that the shaders are right, and nothing about a GPU's speed.";

pub fn run(args: &args::Bench) -> Result<(), Failure> {
    let settings = args.settings();
    if let Some(path) = &args.write_problem {
        let file = OutputFile::new(path, "a benchmark's problem")?;
        let problem = settings.problem_json()?;
        return output::to(Some(file), |out| Ok(out.write_all(problem.as_bytes())?));
    }
    let plot = Destination::new("--plot", args.plot.as_deref());
    plot.check_apart(args.table.as_deref(), "the table")?;
    let plot = plot.file("a benchmark's plot")?;
    let (svg, was_busy) = if args.fit {
        let timings = printed(args, |observer| dhgp::bench_fits(&settings, observer), fit_row, fit_footer, fit_lines)?;
        (FitTiming::plot(&timings), timings.iter().any(|timing| timing.busy))
    } else {
        let timings = printed(args, |observer| dhgp::bench(&settings, observer), row, footer, lines)?;
        (Timing::plot(&timings), timings.iter().any(|timing| timing.busy))
    };
    if was_busy {
        tell(&format!("warning: {BUSY}"));
    }
    plot.map_or(Ok(()), |file| output::to(Some(file), |out| Ok(out.write_all(svg?.as_bytes())?)))
}

fn json(timings: &impl serde::Serialize) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    serde_json::to_writer_pretty(&mut out, timings).map_err(io::Error::from)?;
    Ok(writeln!(out)?)
}

/// A line of the CSV, with its columns' names.
type Line = Vec<(&'static str, String)>;

/// Prints each timing as it comes, unless they are to be JSON. `row` is told whether it is the first.
fn printed<T: serde::Serialize>(
    args: &args::Bench,
    bench: impl FnOnce(&mut (dyn FnMut(&T) + Send)) -> dhgp::Result<Vec<T>>,
    row: fn(&mut Stdout, &T, bool) -> io::Result<()>,
    footer: fn(&mut Stdout, &[T]) -> io::Result<()>,
    lines: fn(&T) -> Vec<Line>,
) -> Result<Vec<T>, Failure> {
    let csv = |timing: &T, first: bool| {
        let lines = lines(timing);
        if first {
            output::texts(&mut io::stdout(), lines[0].iter().map(|(name, _)| name.to_string()))?;
        }
        lines.into_iter().try_for_each(|line| output::texts(&mut io::stdout(), line.into_iter().map(|(_, cell)| cell)))
    };
    let (mut written, mut first) = (Ok(()), true);
    let timings = bench(&mut |timing| {
        if written.is_ok() && !args.json {
            let first = std::mem::take(&mut first);
            written = if args.csv { csv(timing, first) } else { row(&mut io::stdout(), timing, first) };
        }
    })?;
    written?;
    match (args.json, args.csv) {
        (true, _) => json(&timings)?,
        (_, false) => footer(&mut io::stdout(), &timings)?,
        _ => {}
    }
    Ok(timings)
}

/// The cells of some fields, under their own names. A field that is null gives an empty cell.
fn cells(of: &impl serde::Serialize, names: &[&'static str]) -> Line {
    let fields = serde_json::to_value(of).unwrap_or_default();
    let cell = |name: &str| match &fields[name] {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    names.iter().map(|&name| (name, cell(name))).collect()
}

const MACHINE: [&str; 6] = ["device", "name", "processor", "software", "arithmetic", "busy"];

fn lines(timing: &Timing) -> Vec<Line> {
    let [hidden, last] = timing.knots.map(|knots| knots.to_string());
    let knots = vec![("hidden_knots", hidden), ("last_knots", last)];
    let size = [cells(timing, &MACHINE), cells(timing, &["n", "d", "chains", "width"]), knots].concat();
    let line = |(work, speed): (&str, Speed)| {
        let figures = cells(&speed, &["seconds", "repeats", "spread", "gflops", "share", "speedup"]);
        [size.clone(), vec![("work", work.to_owned())], figures].concat()
    };
    timing.speeds().map(line).collect()
}

fn fit_lines(timing: &FitTiming) -> Vec<Line> {
    let fit = ["table", "n", "d", "chains", "warmup", "draws", "rmse", "round_trips", "dispatches", "speedup"];
    let size = [cells(timing, &MACHINE), cells(timing, &fit)].concat();
    let stages = ["reading", "search", "warmup", "draws", "post_processing", "prediction", "total"];
    let seconds = timing.seconds.in_order().into_iter().chain([timing.total_seconds]);
    let line = |((stage, share), seconds): ((&str, String), f64)| {
        [size.clone(), vec![("stage", stage.to_owned()), ("seconds", seconds.to_string()), ("device_share", share)]]
            .concat()
    };
    cells(&timing.device_share, &stages).into_iter().zip(seconds).map(line).collect()
}

fn fit_row(out: &mut impl Write, timing: &FitTiming, first: bool) -> io::Result<()> {
    let FitTiming { table, n, d, chains, warmup, draws, total_seconds, acceptance, rmse, .. } = timing;
    let width = table.chars().count().max("table".len());
    if first {
        writeln!(out, "Whole fits of {d} inputs with {chains} chains, in seconds.\n")?;
        let stages =
            ["reading", "search", "warm-up", "draws", "post", "predict", "total"].map(|name| format!("{name:>8}"));
        writeln!(out, "{:width$} device          n iterations {} accepted    RMSE", "table", stages.join(" "))?;
    }
    let device = if timing.software { "software" } else { &timing.device };
    let stages = timing.seconds.in_order().map(|seconds| format!("{seconds:>8.2}")).join(" ");
    let iterations = format!("{warmup}+{draws}");
    writeln!(
        out,
        "{table:width$} {device:<8} {n:>8} {iterations:>10} {stages} {total_seconds:>8.1} {acceptance:>8.2} {rmse:>7.4}"
    )?;
    if let Some(shares) = timing.device_share.filter(|_| timing.device == "cpu") {
        let shares =
            shares.stages.in_order().into_iter().chain([shares.total]).map(|share| format!("{:>7.0}%", 100.0 * share));
        writeln!(out, "{:>1$} {2}", "a card would take", width + 29, shares.collect::<Vec<_>>().join(" "))?;
    }
    Ok(())
}

fn fit_footer(out: &mut impl Write, timings: &[FitTiming]) -> io::Result<()> {
    writeln!(out, "\nProcessor: {}", timings[0].processor)?;
    let Some(gpu) = timings.iter().find(|timing| timing.device == "gpu") else { return Ok(()) };
    writeln!(out, "{}", named(&gpu.name, gpu.arithmetic.as_deref()))?;
    for FitTiming { table, n, round_trips, dispatches, speedup, .. } in timings {
        if let Some((round_trips, dispatches)) = round_trips.zip(*dispatches) {
            let speed = speedup.map_or(String::new(), |ratio| format!("; {ratio:.1} times as fast as the CPU"));
            writeln!(out, "{table}, {n} rows: {round_trips} round trips and {dispatches} dispatches{speed}")?;
        }
    }
    if gpu.software { writeln!(out, "{SOFTWARE}") } else { Ok(()) }
}

fn named(name: &str, arithmetic: Option<&str>) -> String {
    arithmetic.map_or(name.to_owned(), |arithmetic| format!("{name}, with --arithmetic {arithmetic}"))
}

fn cell(speed: Option<Speed>) -> String {
    let Some(Speed { seconds, spread, gflops, share, .. }) = speed else { return format!("{:>9} {:>16}", "-", "") };
    let digits = if seconds < 0.1 { 2 } else { 0 };
    let spread = spread.map_or(String::new(), |spread| format!("±{:.0}%", 50.0 * spread));
    format!(
        "{:>9.digits$} {spread:<4} {gflops:>6.*} {:>3.0}%",
        1e3 * seconds,
        usize::from(gflops < 10.0),
        100.0 * share
    )
}

fn row(out: &mut impl Write, timing: &Timing, first: bool) -> io::Result<()> {
    let Timing { n, d, chains, width, knots: [hidden, last], gradient_error, energy_error, .. } = timing;
    if first {
        writeln!(
            out,
            "depth 1, width {width}, knots {hidden},{last}. For all chains: ms, their quartiles, GFLOP/s, share of the ceiling."
        )?;
        writeln!(out, "A quiet table needs precise gradients, as most large ones do. A noisy one takes float32.\n")?;
        let parts = ["quiet iteration", "quiet gradient", "noisy iteration", "noisy gradient", "composition", "Gram"];
        let parts = parts.map(|name| format!("{name:>26}")).join(" ");
        writeln!(out, "device          n    d chains {parts}  gradient, energy off by")?;
    }
    let [gradient, composition, gram] = [timing.gradient, timing.composition, timing.gram].map(Some);
    let speeds = [timing.wide_iteration, timing.wide_gradient, timing.iteration, gradient, composition, gram];
    let cells = speeds.map(cell).join(" ");
    let device = if timing.software { "software" } else { &timing.device };
    writeln!(out, "{device:<8} {n:>8} {d:>4} {chains:>6} {cells}  {gradient_error:>8.0e}  {energy_error:>6.0e}")?;
    if timing.gradient.speedup.is_some() && !timing.software {
        let ratio = |speed: Option<Speed>| {
            speed.and_then(|speed| speed.speedup).map_or("-".into(), |ratio| format!("{ratio:.1}×"))
        };
        let ratios = speeds.map(|speed| format!("{:>9} {:>16}", ratio(speed), ""));
        writeln!(out, "{:<29} {}", "speed-up", ratios.join(" ").trim_end())?;
    }
    Ok(())
}

fn footer(out: &mut impl Write, timings: &[Timing]) -> io::Result<()> {
    writeln!(out, "\nProcessor: {}", timings[0].processor)?;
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
    let alike = timings.iter().filter(|timing| (timing.d, timing.chains) == (timings[0].d, timings[0].chains));
    let ratio =
        |timing: &Timing| [timing.wide_iteration, timing.wide_gradient].into_iter().find_map(|speed| speed?.speedup);
    let mut ratios: Vec<_> = alike.filter_map(|timing| Some((timing.n as f64, ratio(timing)?))).collect();
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    ratios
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
