//! Chooses the device, and says which it is.

use std::sync::Arc;

use super::plan::Plan;
use crate::compute::gpu::{Adapter, Card};
use crate::compute::race::{Race, Work};
use crate::compute::{Device, Fallback, Routed};
use crate::data::Rows;
use crate::density::likely_precision;
use crate::error::{Error, Result};
use crate::options::{self, Arithmetic, Knots, Spec};
use crate::progress::{Event, warn};
use crate::warning::WarningKind;

/// No GPU answers an iteration's round trips in less than this many seconds, so a CPU that is quicker needs no rival.
const ROUND_TRIPS: f64 = 0.014;

/// Opens the device for a fit. Tests put one of their own in the place of `open`.
pub type Opener = fn(&Spec, Offer, &Arc<Rows>, &Plan, &mut dyn FnMut(Event)) -> Result<Opened>;

/// The GPUs that the options allow.
pub enum Offer {
    /// The user has asked for one, so it is open before any time is spent.
    Required(Card),
    Optional(Vec<Adapter>),
}

/// A device that holds the rows.
pub struct Opened {
    pub device: Box<dyn Device>,
    pub name: String,
    pub card: Option<Card>,
}

impl Offer {
    pub fn new(spec: &Spec, observer: &mut dyn FnMut(Event)) -> Result<Self> {
        let adapters = Adapter::candidates(spec.device, spec.adapter.as_deref())?;
        if spec.device != options::Device::Gpu {
            return Ok(Self::Optional(adapters));
        }
        Card::first(&adapters, spec.arithmetic, &mut |cause| warn(observer, WarningKind::Device, cause))
            .map(Self::Required)
    }

    pub fn required(&self) -> Option<&Card> {
        match self {
            Self::Required(card) => Some(card),
            Self::Optional(_) => None,
        }
    }
}

pub fn open(
    spec: &Spec,
    offer: Offer,
    data: &Arc<Rows>,
    plan: &Plan,
    observer: &mut dyn FnMut(Event),
) -> Result<Opened> {
    let cpu = Routed::cpu(data);
    let race = || Race::new(plan.rows, plan.deepest(), plan.length.chains, work(spec, plan));
    let verdict = match offer {
        Offer::Required(card) => {
            let loaded = card.load(data).and_then(|device| race().dry_run(&device).map(|()| device));
            let refusal = |error| Error::Device(format!("{} cannot take this fit: {error}", card.adapter.name));
            Verdict::Gpu(loaded.map_err(refusal)?, Box::new(card))
        }
        Offer::Optional(_) if spec.device == options::Device::Cpu => Verdict::Cpu(String::new()),
        Offer::Optional(adapters) if adapters.is_empty() => Verdict::Cpu("no GPU found: ".to_owned()),
        Offer::Optional(adapters) => {
            let report = &mut |cause| warn(observer, WarningKind::Device, cause);
            contest(&adapters, spec.arithmetic, data, |device| race().seconds(device), &cpu, report).unwrap_or_else(
                |error| {
                    report(error.to_string());
                    Verdict::Cpu(String::new())
                },
            )
        }
    };
    match verdict {
        Verdict::Gpu(device, card) => {
            card.notes().into_iter().for_each(|note| observer(Event::Note(note)));
            Ok(Opened { device: Box::new(Fallback::new(device, cpu)), name: card.adapter.label(), card: Some(*card) })
        }
        Verdict::Cpu(reason) => {
            let threads = rayon::current_num_threads();
            let plural = if threads == 1 { "" } else { "s" };
            observer(Event::Note(format!("{reason}running on the CPU with {threads} thread{plural}")));
            Ok(Opened { device: Box::new(cpu), name: "cpu".to_owned(), card: None })
        }
    }
}

fn work(spec: &Spec, plan: &Plan) -> Work {
    match spec.knots {
        Knots::All => Work::PreciseKernels,
        _ => Work::Gradients(likely_precision(plan.rows, plan.noise_sd)),
    }
}

enum Verdict {
    Gpu(Routed, Box<Card>),
    Cpu(String),
}

/// Races the first adapter that opens against the CPU.
fn contest(
    adapters: &[Adapter],
    arithmetic: Arithmetic,
    data: &Arc<Rows>,
    time: impl Fn(&Routed) -> Result<f64>,
    cpu: &Routed,
    warn: &mut dyn FnMut(String),
) -> Result<Verdict> {
    let seconds = time(cpu)?;
    if seconds < ROUND_TRIPS {
        return Ok(Verdict::Cpu("too little work for the GPU to help: ".to_owned()));
    }
    let card = Card::first(adapters, arithmetic, warn)?;
    let device = card.load(data)?;
    let ratio = time(&device)? / seconds;
    if ratio > 1.0 {
        return Ok(Verdict::Cpu(format!("{} takes {ratio:.1} times as long on this table: ", card.adapter.name)));
    }
    Ok(Verdict::Gpu(device, Box::new(card)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::gpu::adapters;
    use crate::testing::{rng, rows};

    #[test]
    fn the_faster_device_wins() {
        let data = rows(300, 2, &mut rng(0));
        let cpu = Routed::cpu(&data);
        let verdict = |on_cpu: f64, on_gpu: f64| {
            let time = |device: &Routed| Ok(if std::ptr::eq(device, &cpu) { on_cpu } else { on_gpu });
            contest(&adapters(), Arithmetic::Auto, &data, time, &cpu, &mut drop).unwrap()
        };
        assert!(matches!(verdict(1.0, 0.5), Verdict::Gpu(_, card) if card.fault.is_none()));
        assert!(matches!(verdict(1.0, 2.0), Verdict::Cpu(reason) if reason.contains("2.0 times as long")));
        assert!(matches!(verdict(ROUND_TRIPS / 2.0, 0.0), Verdict::Cpu(reason) if reason.contains("too little work")));
    }
}
