//! When a fit has to end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// When the stages should end, as percentages of the time before the reserve.
#[derive(Clone, Copy)]
pub enum Deadline {
    /// The choice of the inputs' maps.
    Maps = 9,
    /// The pilot, and the candidate of depth 0 if there are others.
    Shallow = 18,
    Search = 40,
    Warmup = 65,
    Evidence = 80,
    Draws = 100,
    /// The end of the time limit itself.
    End,
}

/// The reserve, for all that follows the draws, is this long, within these shares of the time limit.
const RESERVE: Duration = Duration::from_secs(30);
const RESERVE_SHARES: [f64; 2] = [0.1, 0.3];

/// The time that a fit or a part of it may take, and the flag that stops it.
#[derive(Clone, Copy)]
pub struct Clock<'a> {
    pub began: Instant,
    pub limit: Option<Duration>,
    pub stop: Option<&'a AtomicBool>,
}

impl Clock<'_> {
    /// The clock of a part that begins now, and may take this share of the time that is left.
    pub fn part(self, share: f64) -> Self {
        let limit = Duration::try_from_secs_f64(share * self.seconds_until(Deadline::End)).ok();
        Self { began: Instant::now(), limit, ..self }
    }

    pub fn stopped(self) -> bool {
        self.stop.is_some_and(|stop| stop.load(Ordering::Relaxed))
    }

    /// When a deadline falls, if there is a time limit.
    pub fn time_of(self, deadline: Deadline) -> Option<Instant> {
        let limit = self.limit?;
        let [least, most] = RESERVE_SHARES.map(|share| limit.mul_f64(share));
        self.began.checked_add(match deadline {
            Deadline::End => limit,
            _ => (limit - RESERVE.clamp(least, most)) / 100 * deadline as u32,
        })
    }

    /// The seconds until a deadline. They are infinite without a time limit.
    pub fn seconds_until(self, deadline: Deadline) -> f64 {
        self.time_of(deadline)
            .map_or(f64::INFINITY, |time| time.saturating_duration_since(Instant::now()).as_secs_f64())
    }

    pub fn past(self, deadline: Deadline) -> bool {
        self.time_of(deadline).is_some_and(|time| Instant::now() >= time)
    }
}
