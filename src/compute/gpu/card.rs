//! An adapter that has been opened, tested and tuned.

use std::sync::Arc;

use super::checks::{Check, TestCase, check};
use super::context::GpuContext;
use super::pipelines::Pipelines;
use super::shaders::RealKind;
use super::tuning::{self, Rates};
use super::{Adapter, Gpu};
use crate::compute::Routed;
use crate::compute::cpu::Cpu;
use crate::data::Rows;
use crate::error::{Error, Result};
use crate::options::Arithmetic;

/// A GPU that is ready for passes, but holds no rows yet.
#[derive(Clone)]
pub struct Card {
    pub adapter: Adapter,
    pub(super) pipelines: Arc<Pipelines>,
    /// The arithmetic that was chosen, so never `Auto`.
    pub arithmetic: Arithmetic,
    /// The check that extended precision failed at start-up. The CPU then takes the passes that need it.
    pub fault: Option<Check>,
    /// The measured speed, if the card was timed.
    pub rates: Option<Rates>,
}

impl std::fmt::Debug for Card {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.adapter.label())
    }
}

/// The shaders' extended precisions: the precise passes', and then any cheaper one for the gradients.
fn reals(arithmetic: Arithmetic) -> &'static [RealKind] {
    if arithmetic == Arithmetic::F64 { &[RealKind::Double] } else { &[RealKind::Paired, RealKind::Split] }
}

/// The arithmetics that `asked` allows on this adapter. Where nothing is timed, the first is taken.
fn choices(adapter: &Adapter, asked: Arithmetic) -> Result<&'static [Arithmetic]> {
    match (asked, adapter.float64) {
        (Arithmetic::F64, false) => Err(Error::Device("its shaders have no float64; use --arithmetic f32".into())),
        (Arithmetic::F64, true) => Ok(&[Arithmetic::F64]),
        (Arithmetic::Auto, true) => Ok(&[Arithmetic::F64, Arithmetic::F32]),
        (Arithmetic::Auto, false) | (Arithmetic::F32, _) => Ok(&[Arithmetic::F32]),
    }
}

fn first_fault(pipelines: &Arc<Pipelines>, reals: &[RealKind], cases: &[TestCase]) -> Result<Option<Check>> {
    let checks = reals.iter().map(|&real| check(pipelines, real, cases)).collect::<Result<Vec<_>>>()?;
    Ok(checks.into_iter().flatten().find(|check| !check.passed))
}

impl Card {
    /// The first of the adapters that opens. `failed` hears why each one before it did not.
    pub fn first(adapters: &[Adapter], asked: Arithmetic, failed: &mut dyn FnMut(String)) -> Result<Self> {
        let mut cause = None;
        for adapter in adapters {
            cause.take().into_iter().for_each(&mut *failed);
            match Self::open(adapter, asked) {
                Ok(card) => return Ok(card),
                Err(error) => cause = Some(format!("{} ({}) cannot be used: {error}", adapter.name, adapter.backend)),
            }
        }
        Err(cause.map_or_else(Adapter::missing, Error::Device))
    }

    /// Opens an adapter with the fastest arithmetic that is allowed and passes the test.
    pub fn open(adapter: &Adapter, asked: Arithmetic) -> Result<Self> {
        let choices = choices(adapter, asked)?;
        let opened = |choices: &[Arithmetic], timed: bool| {
            let context = GpuContext::new(adapter, choices.contains(&Arithmetic::F64))?;
            Self::tested(adapter, Pipelines::new(Arc::new(context)), choices, timed)
        };
        // What is fast on a software adapter says nothing, and the trials would take it minutes.
        let card = opened(choices, !adapter.software);
        if adapter.software && choices.len() == 1 {
            return card;
        }
        // Tiles or float64 that the driver could not take have spoilt the device, but it may work without them.
        card.or_else(|_| opened(&choices[choices.len() - 1..], false))
    }

    pub(super) fn tested(
        adapter: &Adapter,
        mut pipelines: Arc<Pipelines>,
        choices: &[Arithmetic],
        timed: bool,
    ) -> Result<Self> {
        if timed {
            pipelines = tuning::tuned(adapter, &pipelines)?;
        }
        if let Some(fault) = first_fault(&pipelines, &[RealKind::Single], &TestCase::small())? {
            return Err(Error::Device(format!("{fault}; `dhgp selftest` tells more")));
        }
        let mut cards = Vec::new();
        for &arithmetic in choices {
            let card =
                Self { adapter: adapter.clone(), pipelines: pipelines.clone(), arithmetic, fault: None, rates: None };
            cards.push(Self { rates: timed.then(|| tuning::rates(&card)).transpose()?, ..card });
        }
        Self::fastest_passing(cards)
    }

    /// The fastest of the cards that pass the start-up test; if none does, the fastest, with its fault.
    pub(super) fn fastest_passing(mut cards: Vec<Self>) -> Result<Self> {
        let rate = |card: &Self| card.rates.map_or(0.0, |rates| rates.wide);
        cards.sort_by(|one, other| rate(other).total_cmp(&rate(one)));
        for card in &mut cards {
            card.fault = first_fault(&card.pipelines, reals(card.arithmetic), &TestCase::small())?;
            if card.fault.is_none() {
                return Ok(card.clone());
            }
        }
        Ok(Self { rates: None, ..cards.swap_remove(0) })
    }

    /// What a user should know when the card is put to work.
    pub fn notes(&self) -> Vec<String> {
        let caveat =
            if self.adapter.software { ": its results are right, but --device cpu is much faster" } else { "" };
        let running = format!("running on the {} with --arithmetic {}{caveat}", self.adapter.label(), self.arithmetic);
        let fault = self.fault.iter().map(|fault| format!("the CPU takes the precise passes, since {fault}"));
        std::iter::once(running).chain(fault).collect()
    }

    /// Checks every pass in every arithmetic that the adapter has, at awkward sizes.
    pub fn check_all(adapter: &Adapter) -> Result<Vec<Check>> {
        let pipelines = Pipelines::new(Arc::new(GpuContext::new(adapter, adapter.float64)?));
        let cases = TestCase::awkward();
        let reals = RealKind::ALL.into_iter().filter(|&real| adapter.float64 || real != RealKind::Double);
        Ok(reals.map(|real| check(&pipelines, real, &cases)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Uploads the rows, for gradients in float32 and for the precise passes.
    pub fn gpu(&self, data: &Rows) -> Result<Gpu> {
        Gpu::new(self.pipelines.clone(), reals(self.arithmetic)[0], data, self.pipelines.context.budget)
    }

    /// Uploads the rows, for gradients of every precision. The shader for observed responses is tested only now, since
    /// most fits never compile it.
    pub fn load(&self, data: &Arc<Rows>) -> Result<Routed> {
        if data.observed.is_some() {
            let extended = if self.fault.is_none() { reals(self.arithmetic) } else { &[] };
            let used = [&[RealKind::Single], extended].concat();
            if let Some(fault) = first_fault(&self.pipelines, &used, &TestCase::families())? {
                return Err(Error::Device(format!("{fault}; `dhgp selftest` tells more")));
            }
        }
        let gpu = self.gpu(data)?;
        let with = |gradients: RealKind| Gpu { gradients, ..gpu.clone() };
        Ok(match (&self.fault, self.arithmetic) {
            (Some(_), _) => Routed::new(with(RealKind::Single), Cpu::<f64>::new(data.clone())),
            (None, Arithmetic::F64) => Routed::new(with(RealKind::Single), with(RealKind::Double)),
            (None, _) => Routed::new(with(RealKind::Single), with(RealKind::Paired)).with_split(with(RealKind::Split)),
        })
    }
}
