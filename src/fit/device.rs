//! Chooses the device, and says which it is.

use std::sync::Arc;

use super::Event;
use super::plan::Plan;
use crate::compute::gpu::{Adapter, Card};
use crate::compute::race::{Race, Work};
use crate::compute::{Device, Fallback, Routed};
use crate::data::Rows;
use crate::error::Result;
use crate::options::{self, Knots, Options};
use crate::target::likely_precision;

/// No GPU answers two round trips in less than this many seconds, so a CPU that is quicker needs no rival.
const ROUND_TRIPS: f64 = 5e-4;

pub type Opener =
    fn(&Options, Option<Adapter>, &Arc<Rows>, &Plan, &mut dyn FnMut(Event)) -> Result<(Box<dyn Device>, String)>;

/// The GPU that the options allow, if any.
pub fn adapter(options: &Options) -> Result<Option<Adapter>> {
    match options.device {
        options::Device::Cpu => Ok(None),
        options::Device::Gpu => Adapter::require(options.adapter.as_deref()).map(Some),
        options::Device::Auto => Adapter::find(options.adapter.as_deref(), false),
    }
}

/// The device holding the rows, and its name.
pub fn open(
    options: &Options,
    adapter: Option<Adapter>,
    data: &Arc<Rows>,
    plan: &Plan,
    observer: &mut dyn FnMut(Event),
) -> Result<(Box<dyn Device>, String)> {
    let cpu = Routed::cpu(data);
    let race = || {
        (options.device == options::Device::Auto)
            .then(|| Race::new(data, plan.deepest(), plan.chains, work(options, plan)))
    };
    let reason = match adapter {
        None if options.device == options::Device::Cpu => String::new(),
        None => "no GPU found: ".to_owned(),
        Some(adapter) => match contest(&adapter, data, race().as_ref().map(|race| (race, &cpu))) {
            Ok(Verdict::Gpu { device, precise }) => {
                let caveat =
                    if adapter.software { ": its results are right, but --device cpu is much faster" } else { "" };
                observer(Event::Note(format!("running on the {}{caveat}", adapter.label())));
                if !precise {
                    observer(Event::Note(
                        "its shaders failed the precision test, so the CPU takes the accept step's sums".into(),
                    ));
                }
                return Ok((Box::new(Fallback::new(device, cpu)), adapter.label()));
            }
            Ok(Verdict::Cpu(reason)) => reason,
            Err(error) => {
                observer(Event::Warning(format!("{} cannot be used: {error}", adapter.name)));
                String::new()
            }
        },
    };
    let threads = rayon::current_num_threads();
    observer(Event::Note(format!(
        "{reason}running on the CPU with {threads} thread{}",
        if threads == 1 { "" } else { "s" }
    )));
    Ok((Box::new(cpu), "cpu".to_owned()))
}

fn work(options: &Options, plan: &Plan) -> Work {
    match options.knots {
        Knots::All => Work::PreciseKernels,
        _ => Work::Forces(likely_precision(plan.rows, plan.noise_sd)),
    }
}

enum Verdict {
    Gpu { device: Routed, precise: bool },
    Cpu(String),
}

/// Opens the adapter, unless its `rival` is faster.
fn contest(adapter: &Adapter, data: &Arc<Rows>, rival: Option<(&Race, &Routed)>) -> Result<Verdict> {
    let rival = rival.map(|(race, cpu)| Ok((race, race.seconds(cpu)?))).transpose()?;
    if rival.is_some_and(|(_, seconds)| seconds < ROUND_TRIPS) {
        return Ok(Verdict::Cpu("too little work for the GPU to help: ".to_owned()));
    }
    let card = Card::open(adapter)?;
    let device = card.load(data)?;
    if let Some((race, seconds)) = rival {
        let ratio = race.seconds(&device)? / seconds;
        if ratio > 1.0 {
            return Ok(Verdict::Cpu(format!("{} takes {ratio:.1} times as long on this table: ", adapter.name)));
        }
    }
    Ok(Verdict::Gpu { device, precise: card.precise })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::compute::Precision;
    use crate::compute::cpu::Cpu;
    use crate::compute::gpu::adapters;
    use crate::testing::{Watched, rng, rows, shape};

    #[test]
    fn the_faster_device_wins() {
        let (data, adapter) = (rows(300, 2, &mut rng(0)), &adapters()[0]);
        let race = Race::new(&data, &shape(2, &[2], 4, 4), 1, Work::Forces(Precision::Single));
        // Far longer than any adapter needs for so few rows.
        let slow = Watched::new(Cpu::<f32>::new(data.clone()), |_| std::thread::sleep(Duration::from_millis(500)));
        let slow = Routed::new(slow, Cpu::<f64>::new(data.clone()));
        assert!(matches!(contest(adapter, &data, Some((&race, &slow))).unwrap(), Verdict::Gpu { precise: true, .. }));
        let data = rows(2000, 20, &mut rng(0));
        let race = Race::new(&data, &shape(20, &[4], 48, 64), 2, Work::PreciseKernels);
        let verdict = contest(adapter, &data, Some((&race, &Routed::cpu(&data)))).unwrap();
        assert!(!adapter.software || matches!(verdict, Verdict::Cpu(_)));
    }
}
