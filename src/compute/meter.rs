//! What the whole process has asked of its devices, for `bench` to read.

use std::ops::Sub;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use cpu_time::{ProcessTime, ThreadTime};

/// The meters that exist. Without one the CPU's passes read no clock.
static METERS: AtomicUsize = AtomicUsize::new(0);
static PASS_NANOSECONDS: AtomicU64 = AtomicU64::new(0);
static ROUND_TRIPS: AtomicU64 = AtomicU64::new(0);
static DISPATCHES: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// Processor time: all of it, and that of the passes, which a card would take.
    pub seconds: f64,
    pub pass_seconds: f64,
    pub round_trips: u64,
    pub dispatches: u64,
}

impl Sub for Reading {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            seconds: self.seconds - earlier.seconds,
            pass_seconds: self.pass_seconds - earlier.pass_seconds,
            round_trips: self.round_trips - earlier.round_trips,
            dispatches: self.dispatches - earlier.dispatches,
        }
    }
}

pub struct Meter(ProcessTime);

impl Meter {
    pub fn start() -> Self {
        METERS.fetch_add(1, Ordering::Relaxed);
        Self(ProcessTime::now())
    }

    /// Only the difference between two readings means anything.
    pub fn read(&self) -> Reading {
        Reading {
            seconds: self.0.elapsed().as_secs_f64(),
            pass_seconds: 1e-9 * PASS_NANOSECONDS.load(Ordering::Relaxed) as f64,
            round_trips: ROUND_TRIPS.load(Ordering::Relaxed),
            dispatches: DISPATCHES.load(Ordering::Relaxed),
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        METERS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Times a thread's part of a pass on the CPU, until it is dropped. That part must not wait for other threads.
pub struct InPass(Option<ThreadTime>);

impl InPass {
    pub fn begin() -> Self {
        Self((METERS.load(Ordering::Relaxed) > 0).then(ThreadTime::now))
    }
}

impl Drop for InPass {
    fn drop(&mut self) {
        if let Some(began) = self.0 {
            PASS_NANOSECONDS.fetch_add(began.elapsed().as_nanos() as u64, Ordering::Relaxed);
        }
    }
}

pub fn count_round_trip(dispatches: usize) {
    ROUND_TRIPS.fetch_add(1, Ordering::Relaxed);
    DISPATCHES.fetch_add(dispatches as u64, Ordering::Relaxed);
}
