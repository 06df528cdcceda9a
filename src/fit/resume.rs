//! Fits that keep checkpoints in a run folder, and go on from them.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::checkpoint::{Checkpoint, Reached, Whole};
use super::whole::run;
use super::{device, footprint};
use crate::data::{Source, Table};
use crate::error::{Error, Result, refuse};
use crate::options::{Arithmetic, Device, Effort, Members, Options, Spec};
use crate::progress::Event;
use crate::store::integrity::{Identity, unseal};
use crate::store::{Folder, Record, Round, Run, Stop};
use crate::threads::with_threads;

/// What may change when a fit goes on. Whatever is `None` stays as it was.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resume {
    /// The kept draws of each chain in the end, those so far included. Each member of an ensemble goes on to so many new ones.
    pub draws: Option<usize>,
    /// An effort to go on with, no less than the fit's. A quick fit that gets more starts again, and so does one whose
    /// search or rows a time limit cut.
    pub effort: Option<Effort>,
    /// About how long it may take from now.
    pub max_time: Option<Duration>,
    /// CPU threads; one for each core if `None`, since this may be another machine.
    pub threads: Option<usize>,
    /// Another device. The draws then differ from those of an unbroken fit, and are as valid.
    pub device: Option<Device>,
    /// Where the training file is now.
    pub train: Option<PathBuf>,
    /// The training table itself, for a fit that did not read it from a file.
    pub table: Option<Table>,
    /// As [`Options::stop`].
    pub stop: Option<Arc<AtomicBool>>,
}

impl Resume {
    fn applied_to(&self, spec: &Spec) -> Spec {
        spec.with(|own| {
            if self.draws.is_some() && !own.is_one_posterior() && own.members == Members::Auto {
                // The draws would otherwise ask for one posterior.
                own.members = Members::AtMost(spec.tuning.ensemble.members);
            }
            own.max_time = self.max_time.or(own.max_time);
            own.draws = self.draws.or(own.draws);
            own.threads = self.threads;
            own.stop = self.stop.clone();
            if let Some(device) = self.device {
                own.device = device;
                own.adapter = None;
                own.gpu_search &= device == Device::Gpu;
                // This may be another card, without float64.
                if own.arithmetic == Arithmetic::F64 {
                    own.arithmetic = Arithmetic::Auto;
                }
            }
        })
    }
}

/// A folder in which a fit survives a kill. No other process can change it while this value lives.
#[derive(Debug)]
pub struct RunFolder(Folder);

impl RunFolder {
    /// Takes a new or empty folder. With `overwrite` it may also hold an earlier run and nothing else; that run is
    /// touched only once the new one is on the disk.
    pub fn create(path: impl AsRef<Path>, overwrite: bool) -> Result<Self> {
        Folder::claim(path.as_ref(), overwrite).map(Self)
    }

    /// Takes a folder that holds a run, finished or not.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Folder::reopen(path.as_ref()).map(Self)
    }

    /// As [`fit`](crate::fit), with checkpoints. It saves the run.
    pub fn fit(&self, table: &Table, options: &Options, observer: impl FnMut(Event) + Send) -> Result<Run> {
        self.start(Cow::Borrowed(table), options, observer)
    }

    /// As [`fit`](Self::fit), but it frees the table as soon as it can. That halves the memory of a large fit.
    pub fn fit_owning(&self, table: Table, options: &Options, observer: impl FnMut(Event) + Send) -> Result<Run> {
        self.start(Cow::Owned(table), options, observer)
    }

    fn start(&self, table: Cow<Table>, options: &Options, observer: impl FnMut(Event) + Send) -> Result<Run> {
        options.validate()?;
        let fresh = self.0.checkpoint()?.is_none();
        let checkpoint = Checkpoint::new(&table, options)?;
        let result = self.finish(table, checkpoint, observer);
        if fresh && matches!(result, Err(Error::Input(_))) {
            // A resumed fit would only be refused again, so its checkpoint goes.
            self.0.drop_checkpoint()?;
        }
        result
    }

    /// Finishes a stopped fit, or extends a finished one, and saves the run. On the same device its draws are those of
    /// an unbroken fit. A run that has nothing left to do is returned as it is.
    pub fn resume(&self, resume: Resume, mut observer: impl FnMut(Event) + Send) -> Result<Run> {
        let name = self.0.path.display().to_string();
        let mut checkpoint = match self.0.checkpoint()? {
            Some(bytes) => self.own_checkpoint(&bytes, &name)?,
            None => {
                let run = Run::open(&self.0.path)?;
                let is_cut = |own: &&Run| own.leader().record.stopped == Some(Stop::Time);
                let shortest = run.leaves().into_iter().find(is_cut).unwrap_or(&run);
                let Record { stopped, effort, warmup_cut, .. } = shortest.leader().record;
                let effort = run.joint.as_ref().map(|joint| joint.effort).or(effort);
                let is_whole = run.ensemble().is_none_or(|stack| stack.round == Round::Done);
                if resume.draws.map_or(stopped != Some(Stop::Time), |draws| draws == run.draws())
                    && resume.effort.is_none_or(|asked| asked == effort.unwrap_or_default() && !warmup_cut)
                    && is_whole
                {
                    observer(Event::Note(format!(
                        "{name} is finished, with {} draws a chain; a larger --draws or --effort extends it",
                        run.draws()
                    )));
                    return Ok(run);
                }
                let mut checkpoint = match run.ensemble().filter(|_| run.joint.is_none()) {
                    Some(_) => Checkpoint::of_ensemble(&run, &name)?,
                    None => Checkpoint::of(&run, &name)?,
                };
                if let Some(whole) = &mut checkpoint.whole {
                    let extended = resume.draws.map(|_| run.to_bytes()).transpose()?.map(Into::into);
                    *whole = Whole { extended, ..Whole::new(whole.asked.with(|own| own.max_time = None)) };
                }
                // An ensemble that the time limit cut short starts again, unless it is only to have more draws.
                checkpoint.rounds.take_if(|_| is_whole && stopped == Some(Stop::Time) && resume.draws.is_none());
                checkpoint.spec = checkpoint.spec.with(|own| own.max_time = None);
                checkpoint
            }
        };
        let before = checkpoint.whole.as_ref().map_or(&checkpoint.spec, |whole| &whole.asked).effort;
        match resume.effort {
            Some(effort) if effort < before => refuse!("--effort cannot fall, and that of {name} is {before}"),
            Some(effort) => checkpoint.raise_effort(effort),
            None => {}
        }
        if let (Reached::Sampling(_, kept), Some(length), Some(draws)) =
            (&checkpoint.reached, checkpoint.length, resume.draws)
            && draws < kept.states.len() / length.chains
        {
            refuse!(
                "--draws counts all of a chain's draws, and {name} already has {}",
                kept.states.len() / length.chains
            );
        }
        if resume.max_time.is_some() {
            checkpoint.limit_from = checkpoint.seconds;
        }
        checkpoint.spec = resume.applied_to(&checkpoint.spec);
        checkpoint.spec.validate()?;
        checkpoint.whole.iter_mut().for_each(|whole| whole.asked = resume.applied_to(&whole.asked));
        let origin = checkpoint.origin.clone().unwrap_or_default();
        // A file that is still in its place is read again, so that a change to it does not go unnoticed.
        let is_there = origin.added.is_empty() && origin.path.as_ref().is_some_and(|path| path.exists());
        let table = match (resume.table, resume.train, &checkpoint.table) {
            (None, None, Some(held)) if !is_there || origin.is_unrecorded => {
                let table = Table::clone(held);
                return self.finish(Cow::Owned(table), checkpoint, observer);
            }
            (Some(table), ..) => table,
            (None, Some(train), _) => origin.read(Source::File(&train))?,
            (None, None, _) => origin.read_again()?,
        };
        if table.fingerprint() != checkpoint.fingerprint {
            let file = table.origin.as_ref().map_or("the table".to_owned(), |origin| origin.name());
            refuse!("{file} has changed since {name} was fitted to it; pass the original with --train, or fit anew");
        }
        checkpoint.origin = table.origin.clone().or(checkpoint.origin);
        self.finish(Cow::Owned(table), checkpoint, observer)
    }

    /// Decodes the folder's checkpoint. It refuses one that was copied in beside a run which it would then replace.
    fn own_checkpoint(&self, bytes: &[u8], name: &str) -> Result<Checkpoint> {
        let checkpoint = Checkpoint::decode(bytes, name, Some(&self.0.path))?;
        // A kill may also come between writing the new run and removing its checkpoint.
        if checkpoint.replaces.is_some_and(|replaced| replaced != self.0.run_fingerprint())
            && let Ok(run) = Run::open(&self.0.path)
            && unseal::<Identity>(bytes, name)?.mismatch(&run.leader().record).is_some()
        {
            refuse!(
                "the checkpoint.bin in {name} is another fit's, and would replace the run there; move it to a folder of its own"
            );
        }
        Ok(checkpoint)
    }

    fn finish(&self, table: Cow<Table>, checkpoint: Checkpoint, mut observer: impl FnMut(Event) + Send) -> Result<Run> {
        let count = footprint::threads(&table, &checkpoint.spec);
        let run = with_threads(count, || run(table, checkpoint, Some(&self.0), device::open, &mut observer))?;
        self.0.put(&run)?;
        Ok(run)
    }
}
