//! When a fit saves its checkpoint, and when it stops.

use std::time::{Duration, Instant};

use super::{Checkpoint, Reached};
use crate::compute::Device;
use crate::compute::gpu::Card;
use crate::error::{Error, Result};
use crate::options;
use crate::progress::Clock;
use crate::store::{Folder, Unsaved};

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
        let Checkpoint { options, devices, .. } = &mut self.checkpoint;
        options.gpu_search = false;
        if let Some(card) = card {
            options.device = options::Device::Gpu;
            options.arithmetic = card.arithmetic;
            options.adapter.get_or_insert_with(|| card.adapter.name.clone());
        } else {
            options.device = options::Device::Cpu;
            options.adapter = None;
        }
        devices.push(name);
        devices.dedup();
    }

    /// The seconds that the fit has taken, in all its processes.
    pub fn seconds(&self) -> f64 {
        self.earlier_seconds + self.resumed.elapsed().as_secs_f64()
    }

    /// Saves between two iterations, if it is time to.
    pub fn save_if_due(&mut self, reached: impl FnOnce() -> Reached) -> Result<()> {
        let interval =
            self.checkpoint.options.checkpoint_every.unwrap_or(INTERVAL.max(self.writing.div_f64(MAX_SHARE)));
        if self.clock.stopped() || self.written.elapsed() >= interval { self.save(reached) } else { Ok(()) }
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
    pub fn encode(&mut self, reached: Reached) -> Result<Vec<u8>> {
        self.bytes(reached, true)
    }

    /// What the finished run knows of its table besides.
    pub fn unsaved(&self) -> Unsaved {
        let own = || Some(self.checkpoint.origin.as_ref()?.path.as_ref()?.parent()?.to_owned());
        let table = self.checkpoint.table.clone().filter(|table| table.key.is_some() || !table.left_out.is_empty());
        Unsaved { folder: self.folder.map_or_else(own, |folder| folder.path.canonicalize().ok()), table }
    }

    fn bytes(&mut self, reached: Reached, is_last: bool) -> Result<Vec<u8>> {
        if self.device.take_if(|device| device.failure().is_some()).is_some() {
            self.note_device("cpu".to_owned(), None);
        }
        self.checkpoint.reached = reached;
        self.checkpoint.seconds = self.seconds();
        let bytes = self.checkpoint.encode(self.folder.map(|folder| folder.path.as_path()), is_last);
        self.checkpoint.reached = Reached::Start;
        bytes
    }
}
