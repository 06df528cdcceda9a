//! What a fit tells its caller while it runs, and when it has to end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::compute::Device;
use crate::warning::{Warning, WarningKind};

/// A stage of a fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Screening the inputs, settling what `auto` leaves open, and finding a start.
    Start,
    /// Tuning the sampler.
    Warmup,
    /// Estimating each depth's evidence by annealing.
    Depth,
    /// Keeping draws.
    Sampling,
    /// Measuring each input's importance, cross-validating, and learning the local component.
    Importance,
}

/// How far a fit has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The current stage.
    pub stage: Stage,
    /// Iterations done in this stage.
    pub iteration: usize,
    /// The share of the work that is done, from 0 to 1. A stage that may end early counts toward its cap.
    pub fraction: f64,
}

/// A message from a running fit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// Something the user should know, such as the device in use.
    Note(String),
    /// Something that may make the fit wrong.
    Warning(String),
    /// The same as the [`Event::Warning`] just before it, with its kind. Listen to one of the two.
    TypedWarning(Warning),
    /// An iteration has ended, or a stage has begun.
    Progress(Progress),
}

/// Tells an observer of a warning, in both of its forms.
pub fn warn(observer: &mut dyn FnMut(Event), kind: WarningKind, message: String) {
    observer(Event::Warning(message.clone()));
    observer(Event::TypedWarning(kind.with(message)));
}

/// Turns iterations into progress, and a device's failure into a warning.
pub struct ProgressMeter<'a> {
    observer: &'a mut (dyn FnMut(Event) + Send),
    /// The device that is watched. It is `None` once its failure has been reported.
    device: Option<&'a dyn Device>,
    progress: Progress,
    /// The expected work of each stage that counts.
    stages: Vec<(Stage, f64)>,
    /// The fraction at which the current stage ends.
    end: f64,
}

impl<'a> ProgressMeter<'a> {
    pub fn new(observer: &'a mut (dyn FnMut(Event) + Send), device: &'a dyn Device, stages: Vec<(Stage, f64)>) -> Self {
        let progress = Progress { stage: Stage::Start, iteration: 0, fraction: 0.0 };
        Self { observer, device: Some(device), progress, stages, end: 0.0 }
    }

    fn share(&self, work: f64) -> f64 {
        work / self.stages.iter().map(|(_, work)| work).sum::<f64>()
    }

    /// Begins a stage of which so many iterations and so much work are done already.
    pub fn begin(&mut self, stage: Stage, iteration: usize, work: f64) {
        let mut stages = self.stages.iter().map(|&(other, work)| (other == stage, work)).peekable();
        let before: f64 = std::iter::from_fn(|| stages.next_if(|(own, _)| !own)).map(|(_, work)| work).sum();
        self.end = self.share(before + stages.next().map_or(0.0, |(_, work)| work)).min(1.0);
        self.progress = Progress { stage, iteration, fraction: self.share(before + work).min(self.end) };
        (self.observer)(Event::Progress(self.progress));
    }

    /// Reports an iteration that took so much work.
    pub fn advance(&mut self, work: f64) {
        if let Some(cause) = self.device.take_if(|device| device.failure().is_some()).and_then(Device::failure) {
            warn(
                self.observer,
                WarningKind::Device,
                format!("{cause}. The run goes on on the CPU, and no draw is lost"),
            );
        }
        self.progress.iteration += 1;
        self.progress.fraction = (self.progress.fraction + self.share(work)).min(self.end);
        (self.observer)(Event::Progress(self.progress));
    }
}

/// The percentages of `--max-time` by which the stages should end.
#[derive(Clone, Copy)]
pub enum Deadline {
    /// The pilot, and the candidate of depth 0 if there are others.
    Shallow = 12,
    Search = 30,
    Warmup = 55,
    Evidence = 70,
    Draws = 90,
    /// The refits of cross-validation, and the local component.
    Local = 100,
}

/// A fit's time limit, and the flag that stops it.
#[derive(Clone, Copy)]
pub struct Clock<'a> {
    pub began: Instant,
    pub limit: Option<Duration>,
    pub stop: Option<&'a AtomicBool>,
}

impl Clock<'_> {
    pub fn stopped(self) -> bool {
        self.stop.is_some_and(|stop| stop.load(Ordering::Relaxed))
    }

    /// When a deadline falls, if there is a time limit.
    pub fn time_of(self, deadline: Deadline) -> Option<Instant> {
        self.began.checked_add(self.limit? / 100 * deadline as u32)
    }

    pub fn past(self, deadline: Deadline) -> bool {
        self.time_of(deadline).is_some_and(|time| Instant::now() >= time)
    }
}
