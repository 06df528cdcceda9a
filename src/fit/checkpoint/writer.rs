//! When a fit saves its checkpoint, and when it stops.

use std::time::{Duration, Instant};

use super::{Checkpoint, Reached};
use crate::clock::Clock;
use crate::compute::Device;
use crate::compute::gpu::Card;
use crate::error::{Error, Result};
use crate::options;
use crate::store::{Folder, Round, Run};

/// The usual time between two checkpoints.
const INTERVAL: Duration = Duration::from_secs(15);
/// The most of a fit's time that writing them may take.
const MAX_SHARE: f64 = 0.02;

/// Keeps a fit's checkpoint up to date in its folder, if it has one, and stops the fit on request.
pub struct Checkpointer<'a> {
    pub checkpoint: Checkpoint,
    pub clock: Clock<'a>,
    folder: Option<&'a Folder>,
    /// The device that is watched. It is `None` once its failure has been noted.
    device: Option<&'a dyn Device>,
    /// When this process took the fit up.
    resumed: Instant,
    /// The seconds that the fit had taken by then.
    earlier_seconds: f64,
    /// When the last checkpoint was written.
    written: Instant,
    /// How long writing it took.
    writing: Duration,
}

impl<'a> Checkpointer<'a> {
    pub fn new(mut checkpoint: Checkpoint, clock: Clock<'a>, folder: Option<&'a Folder>) -> Self {
        let now = Instant::now();
        checkpoint.replaces = folder.map(Folder::run_fingerprint);
        let earlier_seconds = checkpoint.seconds;
        Self {
            checkpoint,
            clock,
            folder,
            device: None,
            resumed: now,
            earlier_seconds,
            written: now,
            writing: Duration::ZERO,
        }
    }

    /// Notes the device that runs the passes, for a resumed fit to take too.
    pub fn watch(&mut self, device: &'a dyn Device, name: String, card: Option<&Card>) {
        self.device = Some(device);
        self.note_device(name, card);
    }

    fn note_device(&mut self, name: String, card: Option<&Card>) {
        let Checkpoint { spec, devices, .. } = &mut self.checkpoint;
        *spec = spec.with(|own| {
            own.gpu_search = false;
            own.device = if card.is_some() { options::Device::Gpu } else { options::Device::Cpu };
            own.arithmetic = card.map_or(own.arithmetic, |card| card.arithmetic);
            own.adapter = card.map(|card| own.adapter.take().unwrap_or_else(|| card.adapter.name.clone()));
        });
        devices.push(name);
        devices.dedup();
    }

    /// The seconds that the fit has taken, in all its processes.
    pub fn seconds(&self) -> f64 {
        self.earlier_seconds + self.resumed.elapsed().as_secs_f64()
    }

    fn is_due(&self) -> bool {
        let interval = self.checkpoint.spec.checkpoint_every.unwrap_or(INTERVAL.max(self.writing.div_f64(MAX_SHARE)));
        self.clock.stopped() || self.written.elapsed() >= interval
    }

    /// Saves between two iterations, if it is time to.
    pub fn save_if_due(&mut self, reached: impl FnOnce() -> Reached) -> Result<()> {
        if self.is_due() { self.save(reached) } else { Ok(()) }
    }

    /// Saves between two rounds, if it is time to. An ensemble so far can then be used, unless it would replace a finished run or
    /// is one of several outputs.
    pub fn save_rounds_if_due(&mut self, run: impl FnOnce() -> Result<Run>) -> Result<()> {
        if !self.is_due() {
            return Ok(());
        }
        let began = Instant::now();
        if let Some(folder) = self.folder {
            let run = run()?;
            let is_finished = |old: Run| old.ensemble().is_none_or(|stack| stack.round == Round::Done);
            self.checkpoint.rounds = None;
            if run.ensemble().is_some()
                && self.checkpoint.whole.as_ref().is_none_or(|whole| whole.stands_alone)
                && !Run::open(&folder.path).is_ok_and(is_finished)
            {
                folder.put(&Run { last_checkpoint: Some(self.bytes(Reached::Start, true)?), ..run.clone() })?;
                self.checkpoint.replaces = Some(folder.run_fingerprint());
            }
            self.checkpoint.rounds = Some(run.to_bytes()?.into());
        }
        self.save(Reached::default)?;
        self.writing = began.elapsed();
        Ok(())
    }

    /// Saves, and then ends the fit with `Error::Stopped` if it was asked to stop.
    pub fn save(&mut self, reached: impl FnOnce() -> Reached) -> Result<()> {
        let began = Instant::now();
        let stopped = self.clock.stopped();
        if let Some(folder) = self.folder {
            folder.put_checkpoint(self.bytes(reached(), false)?)?;
        }
        self.written = Instant::now();
        self.writing = began.elapsed();
        if stopped { Err(Error::Stopped) } else { Ok(()) }
    }

    /// The last checkpoint, which the finished run holds.
    pub fn into_last(mut self, reached: Reached) -> Checkpoint {
        self.update(reached);
        self.checkpoint
    }

    /// That of an ensemble: its own request and table, and the model of its `leader`, for `--like`.
    pub fn into_last_of(self, leader: Checkpoint) -> Checkpoint {
        let Checkpoint { spec, scaling, choice, .. } = leader;
        let own = self.into_last(Reached::Start);
        Checkpoint { asked: Some(own.spec), spec, scaling, choice, rounds: None, ..own }
    }

    fn update(&mut self, reached: Reached) {
        if self.device.take_if(|device| device.failure().is_some()).is_some() {
            self.note_device("cpu".to_owned(), None);
        }
        self.checkpoint.reached = reached;
        self.checkpoint.seconds = self.seconds();
    }

    fn bytes(&mut self, reached: Reached, may_be_shared: bool) -> Result<Vec<u8>> {
        self.update(reached);
        let bytes = self.checkpoint.encode(self.folder.map(|folder| folder.path.as_path()), may_be_shared);
        self.checkpoint.reached = Reached::Start;
        bytes
    }
}
