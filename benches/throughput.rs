//! Gradients a second in whole iterations, on each device: `cargo bench --bench throughput [-- cpu|gpu]`.
//!
//! The time includes the accept steps, the bandwidth jumps and the probes, so it is what a fit sees.

mod common;

use dhgp::{Device, Knots, Options, Size, Summary};

use common::{INPUTS, table};

fn main() -> dhgp::Result<()> {
    let asked = |device: Device| {
        let names: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
        names.is_empty() || names.contains(&device.to_string())
    };
    let mut runs = vec![(Device::Cpu, 1000), (Device::Cpu, 10_000), (Device::Cpu, 100_000)];
    match dhgp::adapters().first() {
        // It shows that the shaders run, and says nothing about a GPU's speed.
        Some(adapter) if adapter.software => runs.push((Device::Gpu, 1000)),
        Some(_) => runs.extend([1000, 10_000, 100_000, 1_000_000].map(|rows| (Device::Gpu, rows))),
        None => {}
    }
    println!("depth 1, width 4, knots 48,64, {INPUTS} inputs, 4 chains\n{:>9}  {:>11}  device", "rows", "gradients/s");
    for (device, rows) in runs.into_iter().filter(|(device, _)| asked(*device)) {
        let mut options = Options::default();
        (options.depth, options.width, options.knots) = (Size::Fixed(1), Size::Fixed(4), Knots::Fixed(48, 64));
        (options.chains, options.warmup, options.device) = (Some(4), Some(0), device);
        options.draws = Some(if device == Device::Cpu { (40_000 / rows).max(4) } else { 4 });
        let summary = Summary::new(&dhgp::fit(&table(rows)?, &options, |_| {})?, Summary::ACTIVE_THRESHOLD)?;
        println!("{rows:>9}  {:>11.1}  {}", summary.gradients as f64 / summary.sampling_seconds, summary.device);
    }
    Ok(())
}
