//! Shows a fit's progress on standard error: a bar on a terminal, and elsewhere an occasional line on request.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use dhgp::{Event, Progress, Stage};
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use super::tell;

const TICKS: u64 = 1000;
const LOG_EVERY: Duration = Duration::from_secs(30);

pub struct Display {
    bar: ProgressBar,
    /// The fit stops early once it has converged.
    may_end_early: bool,
    /// When the iterations began, and at which fraction; the time before says nothing about them.
    began: Option<(Instant, f64)>,
    /// When the last line was logged; `None` if there is no log.
    logged: Option<Instant>,
}

impl Display {
    pub fn new(may_end_early: bool, log: bool) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {percent:>3}%  {wide_msg}");
        let bar = ProgressBar::new(TICKS)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, may_end_early, began: None, logged: (log && !std::io::stderr().is_terminal()).then(Instant::now) }
    }

    pub fn show(&mut self, event: Event) {
        match event {
            Event::Note(note) => self.bar.suspend(|| tell(&note)),
            Event::Warning(warning) => self.bar.suspend(|| tell(&format!("warning: {warning}"))),
            Event::Progress(progress) => self.advance(progress),
            _ => {}
        }
    }

    fn advance(&mut self, progress: Progress) {
        if progress.stage != Stage::Start {
            self.began.get_or_insert((Instant::now(), progress.fraction));
        }
        let message = match progress.stage {
            Stage::Warmup => format!("warm-up, iteration {}{}", progress.iteration, self.time_left(progress.fraction)),
            Stage::Depth => {
                format!("weighing depths, temperature {}{}", progress.iteration, self.time_left(progress.fraction))
            }
            Stage::Sampling => format!("sampling, draw {}{}", progress.iteration, self.time_left(progress.fraction)),
            Stage::Importance => "measuring importance, cross-validating and trying the local component".to_owned(),
            _ => format!("choosing the model, iteration {}", progress.iteration),
        };
        if self.logged.is_some_and(|logged| logged.elapsed() >= LOG_EVERY) {
            tell(&format!("{:.0}%: {message}", 100.0 * progress.fraction));
            self.logged = Some(Instant::now());
        }
        self.bar.set_position((progress.fraction * TICKS as f64) as u64);
        self.bar.set_message(message);
    }

    fn time_left(&self, fraction: f64) -> String {
        let (elapsed, first) = self.began.map_or((0.0, 0.0), |(began, first)| (began.elapsed().as_secs_f64(), first));
        match Duration::try_from_secs_f64(elapsed * (1.0 - fraction) / (fraction - first)) {
            Ok(left) if elapsed > 1.0 && self.may_end_early => {
                format!("; about {} left, less if it converges", HumanDuration(left))
            }
            Ok(left) if elapsed > 1.0 => format!("; about {} left", HumanDuration(left)),
            _ => String::new(),
        }
    }
}
