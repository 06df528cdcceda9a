//! Draws of f at new rows on a GPU. It takes the precise arithmetic, so they agree with the CPU's far below their sd.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rayon::prelude::*;

use super::Predictor;
use super::draw::PreparedDraw;
use super::member::MemberPredictor;
use crate::compute::gpu::{Adapter, Card, Gpu};
use crate::compute::operations::Pass;
use crate::compute::{Network, Nystrom};
use crate::data::{Points, Rows};
use crate::error::{Error, Result};
use crate::model::{clip, normal};
use crate::options::{Arithmetic, Device};
use crate::progress::{Event, once_each, warn};
use crate::random::{Purpose, stream};
use crate::warning::WarningKind;

/// The numbers that a batch of draws may hold.
const BATCH_NUMBERS: usize = 2 << 20;
/// The operations that eight cores do in about the time that it takes to open a GPU.
const WORTH_A_CARD: f64 = 6e10;
/// The draws that a trial of the devices times.
const TRIAL_DRAWS: usize = 32;

/// A member's draws on a GPU.
pub struct OnCard {
    card: AssertUnwindSafe<Card>,
    /// Whether the CPU may take over if it fails.
    is_optional: bool,
    /// They stay on the card from one block of rows to the next.
    networks: OnceLock<Arc<Vec<Network>>>,
}

impl OnCard {
    /// The same card, for other draws.
    pub fn emptied(self) -> Self {
        Self { networks: OnceLock::new(), ..self }
    }
}

/// What `Auto` has seen of a job that is so far too small for a GPU.
#[derive(Clone, Copy)]
pub struct Undecided {
    arithmetic: Arithmetic,
    rows: usize,
}

impl Predictor<'_> {
    /// Chooses where [`Self::predict`] runs; until then it is on the CPU. `adapter` and `arithmetic` are as in
    /// [`Options`](crate::Options). `Auto` takes a GPU that is faster in a short trial on the rows `x`, if they are so
    /// many that opening one is worth while. `observer` hears which GPU it is.
    pub fn choose_device(
        &mut self,
        device: Device,
        adapter: Option<&str>,
        arithmetic: Arithmetic,
        x: &[f64],
        observer: impl FnMut(Event),
    ) -> Result<()> {
        let mut observer = once_each(observer);
        let undecided = Undecided { arithmetic, rows: 0 };
        self.each(&mut |own| match own.outputs.is_empty() {
            true => own.choose(device, adapter, undecided, x, &mut observer),
            false => Ok(()),
        })
    }

    /// For a job that comes in blocks: where `Auto` has found too few rows for a GPU, it counts the further rows `x` too,
    /// and chooses again.
    pub fn reconsider_device(&mut self, x: &[f64], observer: impl FnMut(Event)) -> Result<()> {
        let mut observer = once_each(observer);
        self.each(&mut |own| {
            own.undecided.map_or(Ok(()), |so_far| own.choose(Device::Auto, None, so_far, x, &mut observer))
        })
    }

    fn choose(
        &mut self,
        device: Device,
        adapter: Option<&str>,
        Undecided { arithmetic, rows }: Undecided,
        x: &[f64],
        mut observer: impl FnMut(Event),
    ) -> Result<()> {
        self.undecided = None;
        self.members.iter_mut().for_each(|(_, member)| member.card = None);
        let Some((_, first)) = self.members.iter().find(|(_, member)| member.takes_a_card()) else {
            if device == Device::Gpu || adapter.is_some() {
                let cause = "a run that interpolates predicts on the CPU, as does the local component with all draws";
                observer(Event::Note(cause.into()));
            }
            return Ok(());
        };
        let rows = rows + x.len() / self.run().scaling().variables.len();
        let row_work: u64 = self.members.iter().map(|(_, member)| member.card_work()).sum();
        if device == Device::Auto && adapter.is_none() && rows as f64 * (row_work as f64) < WORTH_A_CARD {
            self.undecided = Some(Undecided { arithmetic, rows });
            return Ok(());
        }
        let points = first.member.record.scaling.points(&self.typical(self.blocks(x)?.next().unwrap_or_default()));
        let adapters = Adapter::candidates(device, adapter)?;
        if adapters.is_empty() {
            return Ok(());
        }
        let chosen =
            Card::first(&adapters, arithmetic, &|| false, &mut |cause| warn(&mut observer, WarningKind::Device, cause))
                .and_then(|card| {
                    if let Some(fault) = &card.fault {
                        return Err(Error::Device(format!("{} cannot predict: {fault}", card.adapter.name)));
                    }
                    Ok((device == Device::Gpu || first.is_faster_on(&card, &points)?).then_some(card))
                });
        match chosen {
            Ok(None) => {}
            Ok(Some(card)) => {
                card.notes().into_iter().for_each(|note| observer(Event::Note(note)));
                for (_, member) in self.members.iter_mut().filter(|(_, member)| member.takes_a_card()) {
                    let (card, is_optional) = (AssertUnwindSafe(card.clone()), device == Device::Auto);
                    member.card = Some(OnCard { card, is_optional, networks: OnceLock::new() });
                }
            }
            Err(Error::Device(cause)) if device == Device::Auto => warn(&mut observer, WarningKind::Device, cause),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl MemberPredictor {
    fn takes_a_card(&self) -> bool {
        !(self.member.record.model.interpolates() || (self.local.is_some() && self.all_draws))
    }

    /// About the operations that a card would take over for each row.
    fn card_work(&self) -> u64 {
        let of_draw = self.few[0].1.network.operations(if self.all_draws { Pass::Paths } else { Pass::Values });
        if self.takes_a_card() { of_draw * self.draws.indices.len() as u64 } else { 0 }
    }

    fn is_faster_on(&self, card: &Card, points: &Points) -> Result<bool> {
        if points.count() == 0 {
            return Ok(false);
        }
        let draws = &self.draws.indices[..self.draws.indices.len().min(TRIAL_DRAWS)];
        let on_cpu = seconds(|| self.on_cpu(draws, points))?;
        let networks = OnceLock::new();
        Ok(seconds(|| paths(card, self, draws, &networks, points))? < on_cpu)
    }

    /// f by draw and point, on the chosen device: as the knots carry it, or under `all_draws` with shared residuals.
    pub(super) fn on_device(&self, points: &Points) -> Result<Vec<Vec<f64>>> {
        if let Some(OnCard { card, is_optional, networks }) = &self.card {
            match paths(card, self, &self.draws.indices, networks, points) {
                Err(Error::Device(_)) if *is_optional => {}
                result => return result,
            }
        }
        self.on_cpu(&self.draws.indices, points)
    }
}

/// What [`MemberPredictor::on_cpu`] gives. The networks of these `draws` are `kept`, unless they are all of a run's.
fn paths(
    card: &Card,
    predictor: &MemberPredictor,
    draws: &[usize],
    kept: &OnceLock<Arc<Vec<Network>>>,
    points: &Points,
) -> Result<Vec<Vec<f64>>> {
    let gpu = card.load(&Rows::new(points.clone(), vec![0.0; points.count()]))?;
    let mut paths = if predictor.all_draws {
        with_nystrom(&gpu, predictor, draws, points.count())?
    } else {
        let network = |&draw: &usize| Ok(predictor.prepared(draw)?.network.clone());
        let new: Vec<Network> =
            draws.par_iter().filter(|_| kept.get().is_none()).map(network).collect::<Result<_>>()?;
        gpu.values_of_resident(points.count(), kept.get_or_init(|| Arc::new(new)))?
    };
    paths.iter_mut().flatten().for_each(|value| *value = clip(*value));
    Ok(paths)
}

/// Each draw has a Nyström residual of its own, which takes its nodes' L⁻¹. So they go to the card in batches.
fn with_nystrom(gpu: &Gpu, predictor: &MemberPredictor, draws: &[usize], rows: usize) -> Result<Vec<Vec<f64>>> {
    let member = &predictor.member;
    let ready = |&draw: &usize| -> Result<(Network, Nystrom)> {
        let prepared = predictor.prepared(draw)?;
        let rng = &mut stream(member.record.seed, Purpose::Nystrom, draw);
        let layers = prepared.nodes.iter();
        let nodes =
            layers.map(|nodes| nodes.iter().map(|(_, inverse)| (inverse.clone(), normal(rng))).collect()).collect();
        Ok((prepared.network.clone(), Nystrom { discount: predictor.discount, nodes }))
    };
    let largest = draws.iter().map(|&draw| PreparedDraw::size(&member.states[draw].shape)).max().unwrap_or(1);
    let size = (BATCH_NUMBERS / largest).max(rayon::current_num_threads());
    let mut paths = Vec::with_capacity(draws.len());
    for batch in draws.chunks(size) {
        let (networks, nystrom): (Vec<_>, Vec<_>) = batch.par_iter().map(ready).collect::<Result<_>>()?;
        paths.extend(gpu.paths(rows, &networks.iter().collect::<Vec<_>>(), &nystrom)?);
    }
    Ok(paths)
}

/// The lesser of two timings of `work`, since the first may compile shaders.
fn seconds<T>(work: impl Fn() -> Result<T>) -> Result<f64> {
    let once = || {
        let began = Instant::now();
        work().map(|_| began.elapsed().as_secs_f64())
    };
    Ok(once()?.min(once()?))
}
