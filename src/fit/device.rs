//! Chooses the device, and says which it is.
//!
//! `auto` races the CPU against a hardware GPU on an iteration's passes, at the fit's own size and precision. It skips
//! the race if the CPU needs less time than a GPU's round trips would. Adapters are tried in turn, discrete before
//! integrated before software. A card earns a budget by the power of two by which its remembered rates beat eight
//! cores, so the same command earns the same budget again.

use std::sync::{Arc, OnceLock};

use super::plan::Plan;
use crate::clock::{Clock, Deadline};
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
pub type Opener = fn(&Spec, Offer, &Arc<Rows>, &Plan, Clock, &mut dyn FnMut(Event)) -> Result<Opened>;

/// The GPU that a member may have. All the members of a fit share one.
#[derive(Clone)]
pub enum Offer {
    /// The user has asked for one, so it is open before any time is spent.
    Required(Card),
    /// It has won a trial at about the member's size.
    Chosen(Card),
    /// It would have to win one.
    Optional(Arc<Candidates>),
    /// There is none to be had, for a reason that may be worth telling.
    None(&'static str),
}

/// Adapters, of which one is opened when it is first wanted.
pub struct Candidates {
    adapters: Vec<Adapter>,
    arithmetic: Arithmetic,
    card: OnceLock<Option<Card>>,
}

/// A device that holds the rows.
pub struct Opened {
    pub device: Box<dyn Device>,
    pub name: String,
    pub card: Option<Card>,
}

impl Offer {
    pub fn new(spec: &Spec, clock: Clock, observer: &mut dyn FnMut(Event)) -> Result<Self> {
        let adapters = Adapter::candidates(spec.device, spec.adapter.as_deref())?;
        let candidates = Candidates { adapters, arithmetic: spec.arithmetic, card: OnceLock::new() };
        Ok(match spec.device {
            options::Device::Gpu => Self::Required(candidates.first(clock, observer)?),
            options::Device::Cpu => Self::None(""),
            _ if candidates.adapters.is_empty() => Self::None("no GPU found: "),
            _ => Self::Optional(Arc::new(candidates)),
        })
    }

    /// The card, if the member is to have it.
    pub fn card(&self) -> Option<&Card> {
        match self {
            Self::Required(card) | Self::Chosen(card) => Some(card),
            Self::Optional(_) | Self::None(_) => None,
        }
    }
}

impl Candidates {
    /// The trials of a card's first use may take as long as the first part of a search.
    fn first(&self, clock: Clock, observer: &mut dyn FnMut(Event)) -> Result<Card> {
        let hurry = || clock.stopped() || clock.past(Deadline::Shallow);
        Card::first(&self.adapters, self.arithmetic, &hurry, &mut |cause| warn(observer, WarningKind::Device, cause))
    }

    pub fn card(&self, clock: Clock, observer: &mut dyn FnMut(Event)) -> Option<&Card> {
        let first = || {
            let card = self.first(clock, observer);
            card.map_err(|error| warn(observer, WarningKind::Device, error.to_string())).ok()
        };
        self.card.get_or_init(first).as_ref()
    }

    /// Races the card against the CPU, by the `time` that each takes on the `data`.
    pub fn contest(
        &self,
        data: &Arc<Rows>,
        time: impl Fn(&dyn Device) -> Result<f64>,
        clock: Clock,
        observer: &mut dyn FnMut(Event),
    ) -> Result<Verdict> {
        let seconds = time(&Routed::cpu(data))?;
        if seconds < ROUND_TRIPS {
            return Ok(Verdict::Cpu("too little work for the GPU to help: ".to_owned()));
        }
        let Some(card) = self.card(clock, observer) else { return Ok(Verdict::Cpu(String::new())) };
        Ok(match card.device(data).and_then(|device| Ok((time(&*device)? / seconds, device))) {
            Ok((ratio, _)) if ratio > 1.0 => {
                Verdict::Cpu(format!("{} takes {ratio:.1} times as long on this table: ", card.adapter.name))
            }
            Ok((_, device)) => Verdict::Gpu(device, Box::new(card.clone())),
            Err(error) => Verdict::failed(&error, observer),
        })
    }
}

pub enum Verdict {
    Gpu(Box<dyn Device>, Box<Card>),
    /// With what the note on the device starts with.
    Cpu(String),
}

impl Verdict {
    fn failed(error: &Error, observer: &mut dyn FnMut(Event)) -> Self {
        warn(observer, WarningKind::Device, error.to_string());
        Self::Cpu(String::new())
    }
}

pub fn open(
    spec: &Spec,
    offer: Offer,
    data: &Arc<Rows>,
    plan: &Plan,
    clock: Clock,
    observer: &mut dyn FnMut(Event),
) -> Result<Opened> {
    let race =
        || Race::new(plan.rows, plan.deepest(), plan.length.chains, work(spec, plan)).compressed(plan.length.coreset);
    let loaded = |card: Card| match card.device(data).and_then(|device| race().dry_run(&*device).map(|()| device)) {
        Ok(device) => Ok(Verdict::Gpu(device, Box::new(card))),
        Err(error) => Err(Error::Device(format!("{} cannot take this fit: {error}", card.adapter.name))),
    };
    let verdict = match offer {
        Offer::Required(card) => loaded(card)?,
        Offer::Chosen(card) => loaded(card).unwrap_or_else(|error| Verdict::failed(&error, observer)),
        Offer::Optional(candidates) => candidates.contest(data, |device| race().seconds(device), clock, observer)?,
        Offer::None(reason) => Verdict::Cpu(reason.to_owned()),
    };
    let cpu = Routed::cpu(data);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::gpu::adapters;
    use crate::testing::{rng, rows};

    #[test]
    fn the_faster_device_wins() {
        let data = rows(300, 2, &mut rng(0));
        let candidates = Candidates { adapters: adapters(), arithmetic: Arithmetic::Auto, card: OnceLock::new() };
        let clock = Clock { began: std::time::Instant::now(), limit: None, stop: None };
        let verdict = |on_cpu: f64, on_gpu: f64| {
            // The CPU is timed first.
            let next = std::cell::Cell::new(on_cpu);
            candidates.contest(&data, |_| Ok(next.replace(on_gpu)), clock, &mut drop).unwrap()
        };
        assert!(matches!(verdict(1.0, 0.5), Verdict::Gpu(_, card) if card.fault.is_none()));
        assert!(matches!(verdict(1.0, 2.0), Verdict::Cpu(reason) if reason.contains("2.0 times as long")));
        assert!(matches!(verdict(ROUND_TRIPS / 2.0, 0.0), Verdict::Cpu(reason) if reason.contains("too little work")));
    }
}
