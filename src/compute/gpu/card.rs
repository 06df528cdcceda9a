//! An adapter that has been opened, tested and tuned.

use std::sync::Arc;

use super::checks::{Check, TestCase, Tested, Use, check};
use super::context::GpuContext;
use super::pipelines::Pipelines;
use super::shaders::RealKind;
use super::tuning::{self, Hurry, Rates};
use super::{Adapter, Gpu};
use crate::compute::cpu::Cpu;
use crate::compute::{Device, Routed};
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
    /// How extended precision failed at start-up. The CPU then takes the passes that need it.
    pub fault: Option<String>,
    /// The measured speed, if the card was timed.
    pub rates: Option<Rates>,
}

impl std::fmt::Debug for Card {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.adapter.label())
    }
}

/// The shaders' extended precisions: that of most gradients, and that of the precise passes.
fn reals(arithmetic: Arithmetic) -> [RealKind; 2] {
    if arithmetic == Arithmetic::F64 { [RealKind::Double; 2] } else { [RealKind::Split, RealKind::Paired] }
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

impl Card {
    /// The first of the adapters that opens. `failed` hears why each one before it did not.
    pub fn first(
        adapters: &[Adapter],
        asked: Arithmetic,
        hurry: Hurry,
        failed: &mut dyn FnMut(String),
    ) -> Result<Self> {
        let mut cause = None;
        for adapter in adapters {
            cause.take().into_iter().for_each(&mut *failed);
            match Self::open(adapter, asked, hurry) {
                Ok(card) => return Ok(card),
                Err(error) => cause = Some(format!("{} ({}) cannot be used: {error}", adapter.name, adapter.backend)),
            }
        }
        Err(cause.map_or_else(Adapter::missing, Error::Device))
    }

    /// Opens an adapter with the fastest arithmetic that is allowed and passes the test.
    pub fn open(adapter: &Adapter, asked: Arithmetic, hurry: Hurry) -> Result<Self> {
        let choices = choices(adapter, asked)?;
        let opened = |choices: &[Arithmetic], trials: Option<Hurry>| {
            let context = GpuContext::new(adapter, choices.contains(&Arithmetic::F64))?;
            Self::tested(adapter, Pipelines::new(Arc::new(context)), choices, trials)
        };
        // What is fast on a software adapter says nothing, and the trials would take it minutes.
        let card = opened(choices, (!adapter.software).then_some(hurry));
        if adapter.software && choices.len() == 1 {
            return card;
        }
        // Tiles or float64 that the driver could not take have spoilt the device, but it may work without them.
        card.or_else(|_| opened(&choices[choices.len() - 1..], None))
    }

    pub(super) fn tested(
        adapter: &Adapter,
        mut pipelines: Arc<Pipelines>,
        choices: &[Arithmetic],
        trials: Option<Hurry>,
    ) -> Result<Self> {
        if let Some(hurry) = trials {
            pipelines = tuning::tuned(adapter, &pipelines, RealKind::Single, hurry)?;
        }
        Tested { real: RealKind::Single, used: Use::Gradients, observed: false }.on(&pipelines)?;
        let card = |&arithmetic: &Arithmetic| {
            let usual =
                Self { adapter: adapter.clone(), pipelines: pipelines.clone(), arithmetic, fault: None, rates: None };
            // An arithmetic that cannot be timed will fail its test too.
            trials.and_then(|hurry| usual.timed(hurry).ok()).unwrap_or(usual)
        };
        Self::fastest_passing(choices.iter().map(card).collect())
    }

    /// With the tiles that suit its extended precision, and with its rates.
    fn timed(&self, hurry: Hurry) -> Result<Self> {
        let [gradients, _] = reals(self.arithmetic);
        let card = Self { pipelines: tuning::tuned(&self.adapter, &self.pipelines, gradients, hurry)?, ..self.clone() };
        let rates = tuning::rates(&card, hurry)?;
        for (real, rate) in rates.iter().flat_map(|rates| [(RealKind::Single, rates.single), (gradients, rates.wide)]) {
            card.pipelines.context.submission_sizes[real as usize].raise(rate);
        }
        Ok(Self { rates, ..card })
    }

    /// The fastest of the cards that pass the start-up test; if none does, the fastest, with its fault.
    pub(super) fn fastest_passing(mut cards: Vec<Self>) -> Result<Self> {
        let rate = |card: &Self| card.rates.map_or(0.0, |rates| rates.wide);
        cards.sort_by(|one, other| rate(other).total_cmp(&rate(one)));
        for card in &mut cards {
            let mut tests = reals(card.arithmetic).into_iter().zip([Use::Gradients, Use::Precise]);
            let passed = tests.try_for_each(|(real, used)| Tested { real, used, observed: false }.on(&card.pipelines));
            card.pipelines.context.check()?;
            card.fault = passed.err().map(|fault| fault.to_string());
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
        Ok(reals.map(|real| check(&pipelines, real, Use::of(real), &cases)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Uploads the rows.
    pub fn load(&self, data: &Rows) -> Result<Gpu> {
        let [split, precise] = reals(self.arithmetic);
        let gpu = Gpu::new(self.pipelines.clone(), precise, data, self.pipelines.context.budget)?;
        Ok(Gpu { gradients: [RealKind::Single, split, precise], tests_first: true, ..gpu })
    }

    /// The same, but the CPU takes the passes that the card has failed at.
    pub fn device(&self, data: &Arc<Rows>) -> Result<Box<dyn Device>> {
        let gpu = self.load(data)?;
        Ok(if self.fault.is_some() { Box::new(Routed::new(gpu, Cpu::<f64>::new(data.clone()))) } else { Box::new(gpu) })
    }
}
