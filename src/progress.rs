//! What a fit tells its caller while it runs.

use std::time::{Duration, Instant};

use crate::clock::{Clock, Deadline};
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
    /// Fitting an ensemble's members. An iteration is a member.
    Members,
}

/// How far a fit has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The current stage.
    pub stage: Stage,
    /// Iterations done in this stage.
    pub iteration: usize,
    /// The share of the expected work that is done, from 0 to 1. It never falls.
    pub fraction: f64,
    /// About how long the rest will take, once that can be told.
    pub time_left: Option<Duration>,
    /// The root mean square error of an ensemble's members so far on held-out rows, once it has any.
    pub held_out_rmse: Option<f64>,
}

impl Progress {
    pub(crate) fn of_search(iteration: usize) -> Self {
        Self { stage: Stage::Start, iteration, fraction: 0.0, time_left: None, held_out_rmse: None }
    }
}

/// A message from a running fit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// Something the user should know, such as the device in use.
    Note(String),
    /// Something that may make the fit wrong.
    Warning(Warning),
    /// An iteration has ended, or a stage has begun.
    Progress(Progress),
}

/// An observer that passes on each note and each warning only once.
pub fn once_each(mut observer: impl FnMut(Event)) -> impl FnMut(Event) {
    let mut told = std::collections::HashSet::new();
    move |event| match &event {
        Event::Note(text) if !told.insert(text.clone()) => {}
        Event::Warning(warning) if !told.insert(warning.to_string()) => {}
        _ => observer(event),
    }
}

/// Tells an observer of a warning.
pub fn warn(observer: &mut dyn FnMut(Event), kind: WarningKind, message: String) {
    observer(Event::Warning(kind.with(message)));
}

/// Turns iterations into progress, and a device's failure into a warning.
pub struct ProgressMeter<'a> {
    observer: &'a mut (dyn FnMut(Event) + Send),
    /// The device that is watched. It is `None` once its failure has been reported.
    device: Option<&'a dyn Device>,
    progress: Progress,
    /// The work that is left of each stage, from the current one on.
    stages: Vec<(Stage, f64)>,
    /// When the meter was made, and the work that has been done since.
    began: Instant,
    done: f64,
    /// When the time limit ends the fit.
    end: Option<Instant>,
}

impl<'a> ProgressMeter<'a> {
    pub fn new(
        observer: &'a mut (dyn FnMut(Event) + Send),
        device: &'a dyn Device,
        stages: Vec<(Stage, f64)>,
        clock: Clock,
    ) -> Self {
        let end = clock.time_of(Deadline::End);
        let progress = Progress::of_search(0);
        Self { observer, device: Some(device), progress, stages, began: Instant::now(), done: 0.0, end }
    }

    /// Begins a stage of which so many iterations and so much work are done already.
    pub fn begin(&mut self, stage: Stage, iteration: usize, work: f64) {
        while self.stages[0].0 != stage {
            self.take(f64::INFINITY);
            self.stages.remove(0);
        }
        self.take(work);
        self.progress = Progress { stage, iteration, ..self.progress };
        self.report();
    }

    /// Puts other stages in the place of those that are left.
    pub fn plan_again(&mut self, stages: Vec<(Stage, f64)>) {
        self.stages = stages;
    }

    pub fn note(&mut self, note: String) {
        (self.observer)(Event::Note(note));
    }

    /// Revises the work that is left of the current stage.
    pub fn expect(&mut self, work: f64) {
        self.stages[0].1 = work.max(0.0);
    }

    fn left(&self) -> f64 {
        self.stages.iter().map(|(_, work)| work).sum()
    }

    /// Takes work off the current stage.
    fn take(&mut self, work: f64) {
        let work = work.min(self.stages[0].1);
        self.progress.fraction += (1.0 - self.progress.fraction) * work / self.left().max(f64::MIN_POSITIVE);
        self.stages[0].1 -= work;
    }

    fn report(&mut self) {
        let left = Duration::try_from_secs_f64(self.began.elapsed().as_secs_f64() * self.left() / self.done).ok();
        let allowed = self.end.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
        self.progress.time_left = left.map(|left| left.min(allowed));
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
        self.done += work;
        self.take(work);
        self.report();
    }
}
