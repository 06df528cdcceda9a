//! What a fit tells its caller while it runs.

use crate::compute::Device;

/// A stage of a fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Screening the inputs, settling what `auto` leaves open, and finding a start.
    Start,
    /// Tuning the sampler.
    Warmup,
    /// Weighing the depths along a ladder of α.
    Depth,
    /// Keeping draws.
    Sampling,
    /// Measuring each input's importance, and cross-validating.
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
    /// An iteration has ended, or a stage has begun.
    Progress(Progress),
}

/// Turns iterations into progress, and a device's failure into a warning.
pub struct Meter<'a> {
    observer: &'a mut (dyn FnMut(Event) + Send),
    /// Until it has failed.
    device: Option<&'a dyn Device>,
    progress: Progress,
    /// The work of each stage that counts.
    stages: Vec<(Stage, f64)>,
    /// The fraction at which the current stage ends.
    end: f64,
}

impl<'a> Meter<'a> {
    pub fn new(observer: &'a mut (dyn FnMut(Event) + Send), device: &'a dyn Device, stages: Vec<(Stage, f64)>) -> Self {
        Self {
            observer,
            device: Some(device),
            progress: Progress { stage: Stage::Start, iteration: 0, fraction: 0.0 },
            stages,
            end: 0.0,
        }
    }

    fn share(&self, work: f64) -> f64 {
        work / self.stages.iter().map(|(_, work)| work).sum::<f64>()
    }

    pub fn begin(&mut self, stage: Stage) {
        self.take_up(stage, 0, 0.0);
    }

    /// Begins a stage of which so many iterations and so much work are done.
    pub fn take_up(&mut self, stage: Stage, iteration: usize, work: f64) {
        let mut stages = self.stages.iter().map(|&(other, work)| (other == stage, work)).peekable();
        let before: f64 = std::iter::from_fn(|| stages.next_if(|(own, _)| !own)).map(|(_, work)| work).sum();
        self.end = self.share(before + stages.next().map_or(0.0, |(_, work)| work)).min(1.0);
        self.progress = Progress { stage, iteration, fraction: self.share(before + work).min(self.end) };
        (self.observer)(Event::Progress(self.progress));
    }

    pub fn iterated(&mut self, work: f64) {
        if let Some(cause) = self.device.take_if(|device| device.failure().is_some()).and_then(Device::failure) {
            (self.observer)(Event::Warning(format!("{cause}. The run goes on on the CPU, and no draw is lost")));
        }
        self.progress.iteration += 1;
        self.progress.fraction = (self.progress.fraction + self.share(work)).min(self.end);
        (self.observer)(Event::Progress(self.progress));
    }
}
