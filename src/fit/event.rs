//! What a fit tells its caller while it runs.

/// A stage of a fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Screening the inputs and finding a start.
    Start,
    /// Tuning the sampler.
    Warmup,
    /// Keeping draws.
    Sampling,
    /// Measuring each input's importance.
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
    /// The share of warm-up's and sampling's work that is done, from 0 to 1. A fit that runs until it has converged
    /// counts toward its cap, so it may end early.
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

/// Turns iterations into progress. An iteration's work is taken to be its number of rows, plus a fixed part.
pub struct Meter<'a> {
    observer: &'a mut (dyn FnMut(Event) + Send),
    progress: Progress,
    total: f64,
}

/// The Cholesky work of an iteration, in rows.
const FIXED_WORK: usize = 300;

impl<'a> Meter<'a> {
    /// `rows` gives each coming iteration's number of rows.
    pub fn new(observer: &'a mut (dyn FnMut(Event) + Send), rows: impl Iterator<Item = usize>) -> Self {
        let total = rows.map(|rows| (rows + FIXED_WORK) as f64).sum();
        Self { observer, progress: Progress { stage: Stage::Start, iteration: 0, fraction: 0.0 }, total }
    }

    pub fn begin(&mut self, stage: Stage) {
        (self.progress.stage, self.progress.iteration) = (stage, 0);
        if stage == Stage::Importance {
            self.progress.fraction = 1.0;
        }
        (self.observer)(Event::Progress(self.progress));
    }

    pub fn iterated(&mut self, rows: usize) {
        self.progress.iteration += 1;
        self.progress.fraction = (self.progress.fraction + (rows + FIXED_WORK) as f64 / self.total).min(1.0);
        (self.observer)(Event::Progress(self.progress));
    }
}
