//! All that a fit needs to go on exactly as it would have, and the rule for when that is saved.
//!
//! The fields' names, down to those of the sampler's tuning, are part of the run folder's format.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::budget::Clock;
use super::plan::Length;
use super::sampling::Draws;
use super::search::Choice;
use super::tuning::{Tuned, Warming};
use crate::compute::Device;
use crate::data::{Origin, Table};
use crate::error::{Error, Result, refuse};
use crate::options::{self, Options};
use crate::sampler::{ParkedMixture, ParkedWarmup};
use crate::store::{FORMAT, Folder, Run};

const MAGIC: &[u8; 4] = b"dhgp";
/// The usual time between two checkpoints, and the most of a fit's time that they may take.
const PAUSE: (Duration, f64) = (Duration::from_secs(15), 0.02);

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// With the device that `auto` chose, once it has.
    pub options: Options,
    pub origin: Option<Origin>,
    pub fingerprint: u32,
    pub seconds: f64,
    /// The seconds that the fit had taken when its time limit was set.
    pub limit_from: f64,
    /// What has run the passes so far.
    pub devices: Vec<String>,
    pub choice: Option<Choice>,
    pub length: Option<Length>,
    pub reached: Reached,
}

#[derive(Default, Serialize, Deserialize)]
pub enum Reached {
    #[default]
    Start,
    Warmup(Warming<ParkedWarmup>),
    Sampling(Tuned<ParkedMixture>, Draws),
}

impl Checkpoint {
    pub fn new(table: &Table, options: &Options) -> Result<Self> {
        let (origin, fingerprint) = (table.origin.clone(), table.fingerprint());
        let (seconds, limit_from, devices, choice, length, reached) = Default::default();
        let fresh = Self {
            options: options.clone(),
            origin,
            fingerprint,
            seconds,
            limit_from,
            devices,
            choice,
            length,
            reached,
        };
        let Some(path) = &options.like else { return Ok(fresh) };
        let like = Self::of(&Run::open(path)?, &format!("--like {}", path.display()))?;
        if like.fingerprint != fingerprint {
            refuse!("--like {} was fitted to another table, or to other columns of it", path.display());
        }
        Ok(Self { options: options.with_model_of(like.options), choice: like.choice, ..fresh })
    }

    /// That of a finished run, with its draws.
    pub fn of(run: &Run, name: &str) -> Result<Self> {
        let Some(bytes) = &run.chains else {
            refuse!("{name} does not hold its chains' tuning. If it is a merged run, use the runs that it came from")
        };
        let mut checkpoint = Self::decode(bytes, name)?;
        if let Reached::Sampling(_, draws) = &mut checkpoint.reached {
            (draws.states, draws.at_probes, draws.stats) = (run.states.clone(), run.probes.clone(), run.stats.clone());
        }
        Ok(checkpoint)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut bytes = [*MAGIC, FORMAT.to_le_bytes()].concat();
        ciborium::into_writer(self, &mut bytes)
            .map_err(|error| Error::Input(format!("the fit cannot be saved: {error}")))?;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub fn decode(bytes: &[u8], name: &str) -> Result<Self> {
        let damaged = |cause: String| Error::Input(format!("the checkpoint of {name} is damaged: {cause}"));
        let checked = bytes.split_last_chunk().filter(|(rest, sum)| crc32fast::hash(rest) == u32::from_le_bytes(**sum));
        let parts = checked.and_then(|(rest, _)| rest.strip_prefix(MAGIC)?.split_first_chunk());
        let (format, body) = parts.ok_or_else(|| damaged("it does not match its checksum".into()))?;
        match u32::from_le_bytes(*format) {
            FORMAT => ciborium::from_reader(body).map_err(|error| damaged(error.to_string())),
            format => {
                refuse!("{name} has format {format}, and this version of dhgp reads format {FORMAT}; upgrade dhgp")
            }
        }
    }
}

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

    /// Notes the device that runs the passes, for a resumed fit to take too. `card` names the GPU that was considered.
    pub fn follow(&mut self, device: &'a dyn Device, name: String, card: Option<String>) {
        self.device = Some(device);
        self.note_device(name, card);
    }

    fn note_device(&mut self, name: String, card: Option<String>) {
        let Checkpoint { options, devices, .. } = &mut self.checkpoint;
        (options.device, options.adapter) = match name.as_str() {
            "cpu" => (options::Device::Cpu, None),
            _ => (options::Device::Gpu, options.adapter.take().or(card)),
        };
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
