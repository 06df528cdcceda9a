//! Sizes submissions from measured time. Desktop drivers reset a GPU whose submission takes about two seconds.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// What a submission should take. It also leaves the screen its turn.
const SECONDS: f64 = 0.05;

/// The operations that one submission may hold.
pub struct Pace(AtomicU64);

impl Pace {
    /// Until it has measured, it takes the device to do `rate` operations a second.
    pub fn new(rate: f64) -> Self {
        Self(AtomicU64::new((rate * SECONDS) as u64))
    }

    pub fn allowed(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// Learns from a round trip. Its time includes waiting, so the rate errs on the low side; and a brief trip, which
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
        let pace = Pace::new(1e10);
        pace.observe(1000, Duration::from_millis(1));
        assert_eq!(pace.allowed(), 500_000_000);
        pace.observe(8_000_000_000, Duration::from_millis(1));
        assert_eq!(pace.allowed(), 400_000_000_000);
        pace.observe(8_000_000_000, Duration::from_secs(4));
        assert_eq!(pace.allowed(), 100_000_000);
    }
}
