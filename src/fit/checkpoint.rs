//! All that a fit needs to go on exactly as it would have.
//!
//! The fields' names, down to those of the sampler's tuning, are part of the run folder's format.

use serde::{Deserialize, Serialize};

use super::plan::Length;
use super::sampling::Draws;
use super::search::Choice;
use super::tuning::{Tuned, Warming};
use crate::data::{Origin, Table};
use crate::error::{Error, Result, refuse};
use crate::options::Options;
use crate::sampler::{ParkedMixture, ParkedWarmup};
use crate::store::{FORMAT, Run};

const MAGIC: &[u8; 4] = b"dhgp";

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
