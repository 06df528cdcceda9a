//! Shows a fit's progress on standard error: a bar on a terminal, and elsewhere an occasional line on request.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use dhgp::{Event, Progress, Stage};
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use super::print::significant;
use super::tell;

const TICKS: u64 = 1000;
const LOG_EVERY: Duration = Duration::from_secs(30);

pub struct Display {
    bar: ProgressBar,
    /// When the last line was logged; `None` if there is no log.
    logged: Option<Instant>,
}

impl Display {
    pub fn new(log: bool) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {percent:>3}%  {wide_msg}");
        let bar = ProgressBar::new(TICKS)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, logged: (log && !std::io::stderr().is_terminal()).then(Instant::now) }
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
        let message = message(progress);
        if self.logged.is_some_and(|logged| logged.elapsed() >= LOG_EVERY) {
            tell(&format!("{:.0}%: {message}", 100.0 * progress.fraction));
            self.logged = Some(Instant::now());
        }
        self.bar.set_position((progress.fraction * TICKS as f64) as u64);
        self.bar.set_message(message);
    }
}

pub fn message(progress: Progress) -> String {
    let Progress { iteration, time_left, .. } = progress;
    let left = time_left.map_or(String::new(), |left| format!("; about {} left", HumanDuration(left)));
    match progress.stage {
        Stage::Warmup => format!("warm-up, iteration {iteration}{left}"),
        Stage::Depth => format!("weighing depths, temperature {iteration}{left}"),
        Stage::Sampling => format!("sampling, draw {iteration}{left}"),
        Stage::Importance => "measuring importance, cross-validating and trying the local component".to_owned(),
        Stage::Members => {
            let error = progress.held_out_rmse.map(|rmse| format!("; held-out RMSE {}", significant(rmse)));
            format!("fitting members, {iteration} so far{}{left}", error.unwrap_or_default())
        }
        _ => format!("choosing the model, iteration {iteration}"),
    }
}
