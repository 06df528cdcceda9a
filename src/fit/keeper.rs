//! When a fit saves its checkpoint, and when it stops.

use std::time::{Duration, Instant};

use super::budget::Clock;
use super::checkpoint::{Checkpoint, Reached};
use crate::compute::Device;
use crate::compute::gpu::Card;
use crate::error::{Error, Result};
use crate::options;
use crate::store::Folder;

/// The usual time between two checkpoints, and the most of a fit's time that they may take.
const PAUSE: (Duration, f64) = (Duration::from_secs(15), 0.02);

/// Keeps a fit's checkpoint up to date in its folder, if it has one, and stops the fit on request.
pub struct Keeper<'a> {
    pub checkpoint: Checkpoint,
    pub clock: Clock<'a>,
    folder: Option<&'a Folder>,
    /// Until it has failed.
    device: Option<&'a dyn Device>,
    /// The seconds that the fit had taken when this process took it up, and when that was.
    start: (f64, Instant),
    /// When the last checkpoint was written, and how long that took.
    last: (Instant, Duration),
}

impl<'a> Keeper<'a> {
    pub fn new(checkpoint: Checkpoint, clock: Clock<'a>, folder: Option<&'a Folder>) -> Self {
        let now = Instant::now();
        Self { start: (checkpoint.seconds, now), checkpoint, clock, folder, device: None, last: (now, Duration::ZERO) }
    }

    /// Notes the device that runs the passes, for a resumed fit to take too.
    pub fn follow(&mut self, device: &'a dyn Device, name: String, card: Option<&Card>) {
        self.device = Some(device);
        self.note_device(name, card);
    }

    fn note_device(&mut self, name: String, card: Option<&Card>) {
        let Checkpoint { options, devices, .. } = &mut self.checkpoint;
        options.gpu_search = false;
        if let Some(card) = card {
            (options.device, options.arithmetic) = (options::Device::Gpu, card.arithmetic);
            options.adapter.get_or_insert_with(|| card.adapter.name.clone());
        } else {
            (options.device, options.adapter) = (options::Device::Cpu, None);
        }
        devices.push(name);
        devices.dedup();
    }

    pub fn seconds(&self) -> f64 {
        self.start.0 + self.start.1.elapsed().as_secs_f64()
    }

    /// Between two iterations: saves if that is due.
    pub fn offer(&mut self, reached: impl FnOnce() -> Reached) -> Result<()> {
        let pause = self.checkpoint.options.checkpoint_every.unwrap_or(PAUSE.0.max(self.last.1.div_f64(PAUSE.1)));
        if self.clock.stopped() || self.last.0.elapsed() >= pause { self.save(reached) } else { Ok(()) }
    }

    pub fn save(&mut self, reached: impl FnOnce() -> Reached) -> Result<()> {
        let (began, stopped) = (Instant::now(), self.clock.stopped());
        if let Some(folder) = self.folder {
            folder.put_checkpoint(self.encode(reached())?)?;
        }
        self.last = (Instant::now(), began.elapsed());
        if stopped { Err(Error::Stopped) } else { Ok(()) }
    }

    pub fn encode(&mut self, reached: Reached) -> Result<Vec<u8>> {
        if self.device.take_if(|device| device.failure().is_some()).is_some() {
            self.note_device("cpu".to_owned(), None);
        }
        (self.checkpoint.reached, self.checkpoint.seconds) = (reached, self.seconds());
        let bytes = self.checkpoint.encode();
        self.checkpoint.reached = Reached::Start;
        bytes
    }
}
