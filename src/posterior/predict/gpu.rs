//! Draws of f at new rows on a GPU. It takes the precise arithmetic, so they agree with the CPU's far below their sd.

use std::panic::AssertUnwindSafe;
use std::time::Instant;

use rayon::prelude::*;

use super::Predictor;
use super::draw::PreparedDraw;
use super::member::MemberPredictor;
use crate::compute::gpu::{Adapter, Card};
use crate::compute::{Device as _, Network, Nystrom};
use crate::data::{Points, Rows};
use crate::error::{Error, Result};
use crate::model::{clip, normal};
use crate::options::{Arithmetic, Device};
use crate::progress::{Event, warn};
use crate::random::{Purpose, stream};
use crate::warning::WarningKind;

/// The numbers that a batch of draws may hold.
const BATCH_NUMBERS: usize = 2 << 20;
/// The multiplications that eight cores do in about the time that it takes to open a GPU.
const WORTH_A_CARD: f64 = 3e10;
/// The draws that a trial of the devices times.
const TRIAL_DRAWS: usize = 32;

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
        mut observer: impl FnMut(Event),
    ) -> Result<()> {
        self.members.iter_mut().for_each(|(_, member)| member.card = None);
        let Some((_, first)) = self.members.iter().find(|(_, member)| member.takes_a_card()) else {
            if device == Device::Gpu || adapter.is_some() {
                observer(Event::Note("a run that interpolates or has the local component predicts on the CPU".into()));
            }
            return Ok(());
        };
        let points = first.member.record.scaling.points(&first.typical(self.blocks(x)?.next().unwrap_or_default()));
        let work = points.count() as f64
            * first.draws.indices.len() as f64
            * PreparedDraw::size(&first.member.states[0].shape) as f64;
        if device == Device::Auto && adapter.is_none() && work < WORTH_A_CARD {
            return Ok(());
        }
        let adapters = Adapter::candidates(device, adapter)?;
        if adapters.is_empty() {
            return Ok(());
        }
        let chosen = Card::first(&adapters, arithmetic, &mut |cause| warn(&mut observer, WarningKind::Device, cause))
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
                    member.card = Some((AssertUnwindSafe(card.clone()), device == Device::Auto));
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
        self.local.is_none() && !self.member.record.model.interpolates()
    }

    fn is_faster_on(&self, card: &Card, points: &Points) -> Result<bool> {
        if points.count() == 0 {
            return Ok(false);
        }
        let draws = &self.draws.indices[..self.draws.indices.len().min(TRIAL_DRAWS)];
        let on_cpu = seconds(|| self.on_cpu(draws, points))?;
        Ok(seconds(|| paths(card, self, draws, points))? < on_cpu)
    }

    /// f by draw and point, on the chosen device: as the knots carry it, or under `all_draws` with shared residuals.
    pub(super) fn on_device(&self, points: &Points) -> Result<Vec<Vec<f64>>> {
        if let Some((card, optional)) = &self.card {
            match paths(card, self, &self.draws.indices, points) {
                Err(Error::Device(_)) if *optional => {}
                result => return result,
            }
        }
        self.on_cpu(&self.draws.indices, points)
    }
}

/// What [`MemberPredictor::on_cpu`] gives.
fn paths(card: &Card, predictor: &MemberPredictor, draws: &[usize], points: &Points) -> Result<Vec<Vec<f64>>> {
    let member = &predictor.member;
    let gpu = card.gpu(&Rows::new(points.clone(), vec![0.0; points.count()]))?;
    let ready = |&draw: &usize| -> Result<(Network, Nystrom)> {
        let prepared = predictor.prepared(draw)?;
        let rng = &mut stream(member.record.seed, Purpose::Nystrom, draw);
        let layers = prepared.nodes.iter().filter(|_| predictor.all_draws);
        let nodes =
            layers.map(|nodes| nodes.iter().map(|(_, inverse)| (inverse.clone(), normal(rng))).collect()).collect();
        Ok((prepared.network.clone(), Nystrom { discount: predictor.discount, nodes }))
    };
    let largest = draws.iter().map(|&draw| PreparedDraw::size(&member.states[draw].shape)).max().unwrap_or(1);
    let size = (BATCH_NUMBERS / largest).max(rayon::current_num_threads());
    let mut paths = Vec::with_capacity(draws.len());
    for batch in draws.chunks(size) {
        let (networks, nystrom): (Vec<_>, Vec<_>) = batch.par_iter().map(ready).collect::<Result<_>>()?;
        let networks: Vec<&Network> = networks.iter().collect();
        paths.extend(match predictor.all_draws {
            true => gpu.paths(points.count(), &networks, &nystrom)?,
            false => gpu.values(points.count(), &networks)?,
        });
    }
    paths.iter_mut().flatten().for_each(|value| *value = clip(*value));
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
