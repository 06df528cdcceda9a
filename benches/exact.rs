//! The time of one chain of the exact model, `--knots all`: `cargo bench --bench exact`.

mod common;

use dhgp::{Device, Knots, Options, Size, Summary};

const ITERATIONS: usize = 100;

fn main() -> dhgp::Result<()> {
    println!("one chain, {ITERATIONS} warm-up iterations and as many draws, {} inputs, on the CPU", common::INPUTS);
    println!("depth  rows  whole fit (s)  gradients a draw  accepted");
    for (depth, rows) in [(0, 2000), (1, 300)] {
        let mut options = Options::default();
        (options.depth, options.width, options.knots) = (Size::Fixed(depth), Size::Fixed(4), Knots::All);
        (options.chains, options.warmup, options.draws) = (Some(1), Some(ITERATIONS), Some(ITERATIONS));
        options.device = Device::Cpu;
        let summary = Summary::new(&dhgp::fit(&common::table(rows)?, &options, |_| {})?, Summary::ACTIVE_THRESHOLD)?;
        let gradients = summary.gradients as f64 / ITERATIONS as f64;
        println!("{depth:>5}  {rows:>4}  {:>13.0}  {gradients:>16.1}  {:>8.2}", summary.seconds, summary.acceptance);
    }
    Ok(())
}
