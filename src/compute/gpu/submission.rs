//! Sizes submissions from measured time. Desktop drivers reset a GPU whose submission takes about two seconds.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// The time that a submission should take. So short a one also leaves the screen its turn.
const SECONDS: f64 = 0.05;

/// The operations that one submission may hold.
pub struct SubmissionSize(AtomicU64);

impl SubmissionSize {
    /// The size for a device that does `rate` operations a second, until a measurement replaces it.
    pub fn new(rate: f64) -> Self {
        Self(AtomicU64::new((rate * SECONDS) as u64))
    }

    pub fn allowed(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// Learns from a round trip. Its time includes waiting, so the rate errs on the low side; and a brief one, which
    /// is mostly waiting, never lowers it.
    pub fn observe(&self, work: u64, time: Duration) {
        let allowed = (work as f64 * SECONDS / time.as_secs_f64().max(1e-6)) as u64;
        if time.as_secs_f64() > SECONDS || allowed > self.allowed() {
            self.0.store(allowed.max(1), Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn submissions_follow_the_measured_rate_but_not_the_latency() {
        let size = SubmissionSize::new(1e10);
        size.observe(1000, Duration::from_millis(1));
        assert_eq!(size.allowed(), 500_000_000);
        size.observe(8_000_000_000, Duration::from_millis(1));
        assert_eq!(size.allowed(), 400_000_000_000);
        size.observe(8_000_000_000, Duration::from_secs(4));
        assert_eq!(size.allowed(), 100_000_000);
    }
}
