//! Joins the commands of many threads into few submissions, which it sizes from measured time. Desktop drivers reset a
//! GPU whose submission takes about two seconds.
//!
//! No thread is set aside for it. Of those that wait for their commands, one waits for the device, and then submits
//! whatever has come meanwhile.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use crate::error::Result;

/// The time that a submission should take. So short a one also leaves the screen its turn.
const SECONDS: f64 = 0.05;
/// The submissions that the device has at once, so that it never waits for the next.
const IN_FLIGHT: usize = 2;
/// One slow submission divides the size by this at most, since the delay may have been the host's.
const MAX_SHRINKAGE: f64 = 4.0;

/// The operations of one arithmetic that a submission may hold.
pub struct SubmissionSize(AtomicU64);

impl SubmissionSize {
    /// The size for a device that does `rate` operations a second, until a measurement replaces it.
    pub fn new(rate: f64) -> Arc<Self> {
        Arc::new(Self(AtomicU64::new(((rate * SECONDS) as u64).max(1))))
    }

    pub fn allowed(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// Notes that the device does at least `rate` operations a second.
    pub fn raise(&self, rate: f64) {
        self.0.fetch_max((rate * SECONDS) as u64, Ordering::Relaxed);
    }
}

/// The work of some commands.
#[derive(Clone)]
pub struct Load {
    size: Arc<SubmissionSize>,
    /// The size that they were cut to.
    allowed: u64,
    work: u64,
}

impl Load {
    pub fn new(size: &Arc<SubmissionSize>, work: u64) -> Self {
        Self { size: size.clone(), allowed: size.allowed(), work }
    }

    /// Its share of a full submission.
    fn share(&self) -> f64 {
        self.work as f64 / self.allowed as f64
    }
}

/// Learns that the device has done all these `loads` within so many `seconds`. A brief time is mostly latency, and lowers no size.
fn observe(loads: &[Load], seconds: f64) {
    let expected = SECONDS * loads.iter().map(Load::share).sum::<f64>();
    for Load { size, allowed, .. } in loads {
        if seconds > 2.0 * expected.max(SECONDS) {
            let factor = (expected.max(SECONDS) / seconds).max(1.0 / MAX_SHRINKAGE);
            size.0.fetch_min(((*allowed as f64 * factor) as u64).max(1), Ordering::Relaxed);
        } else {
            let work: u64 = loads.iter().filter(|load| Arc::ptr_eq(&load.size, size)).map(|load| load.work).sum();
            size.raise(work as f64 / seconds.max(1e-6));
        }
    }
}

/// What takes the submissions, and does them in order.
pub trait Queue {
    type Commands;
    type Submission: Clone;

    fn submit(&self, commands: Vec<Self::Commands>) -> Result<Self::Submission>;
    /// Once this or `submit` has failed, every later call of either does.
    fn wait(&self, submission: Self::Submission) -> Result<()>;
}

struct Flight<S> {
    submission: S,
    began: Instant,
    loads: Vec<Load>,
    /// The beginning and the loads of the one that it had to wait for, if any.
    ahead: Option<(Instant, Vec<Load>)>,
}

struct State<Q: Queue> {
    pending: VecDeque<(Q::Commands, Load)>,
    in_flight: VecDeque<Flight<Q::Submission>>,
    /// The commands that have come, and those that are done.
    queued: usize,
    done: usize,
    /// Whether a thread waits for the device.
    is_attended: bool,
}

pub struct Submitter<Q: Queue> {
    state: Mutex<State<Q>>,
    progress: Condvar,
}

impl<Q: Queue> State<Q> {
    /// Submits pending commands, as far as the device has room for them.
    fn refill(&mut self, queue: &Q) -> Result<()> {
        while self.in_flight.len() < IN_FLIGHT && !self.pending.is_empty() {
            let shares =
                self.pending.iter().scan(0.0, |sum, (_, load)| Some(*sum + load.share()).inspect(|new| *sum = *new));
            let count = shares.take_while(|&share| share <= 1.0).count().max(1);
            let (commands, loads) = self.pending.drain(..count).unzip();
            let ahead = self.in_flight.back().map(|flight| (flight.began, flight.loads.clone()));
            let began = Instant::now();
            self.in_flight.push_back(Flight { submission: queue.submit(commands)?, began, loads, ahead });
        }
        Ok(())
    }

    fn land(&mut self) {
        if let Some(Flight { began, loads, ahead, .. }) = self.in_flight.pop_front() {
            self.done += loads.len();
            let (began, earlier) = ahead.unwrap_or((began, Vec::new()));
            observe(&[earlier, loads].concat(), began.elapsed().as_secs_f64());
        }
    }
}

impl<Q: Queue> Submitter<Q> {
    pub fn new() -> Self {
        let state =
            State { pending: VecDeque::new(), in_flight: VecDeque::new(), queued: 0, done: 0, is_attended: false };
        Self { state: Mutex::new(state), progress: Condvar::new() }
    }

    /// Has the device do the `commands` in their order, and waits for that.
    pub fn run(&self, queue: &Q, commands: Vec<(Q::Commands, Load)>) -> Result<()> {
        let lock = || self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let mut state = lock();
        state.queued += commands.len();
        state.pending.extend(commands);
        let last = state.queued;
        loop {
            state.refill(queue)?;
            if state.done >= last {
                return Ok(());
            }
            if state.is_attended {
                state = self.progress.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            // Nothing is in flight only if another thread has failed to submit these commands.
            let first = state.in_flight.front().map(|flight| flight.submission.clone());
            let submission = first.map_or_else(|| queue.submit(Vec::new()), Ok)?;
            state.is_attended = true;
            drop(state);
            let waited = queue.wait(submission);
            state = lock();
            state.is_attended = false;
            self.progress.notify_all();
            waited?;
            state.land();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn submissions_follow_the_measured_rate_but_neither_the_latency_nor_one_delay() {
        let (size, other) = (SubmissionSize::new(1e10), SubmissionSize::new(1e10));
        let after = |loads: &[(&Arc<SubmissionSize>, u64)], seconds: f64| {
            observe(&loads.iter().map(|&(size, work)| Load::new(size, work)).collect::<Vec<_>>(), seconds);
            size.allowed()
        };
        assert_eq!(after(&[(&size, 1000)], 0.001), 500_000_000);
        assert_eq!(after(&[(&size, 1000), (&other, 400_000_000)], 0.001), 500_000_000);
        assert_eq!(after(&[(&size, 250_000_000), (&size, 250_000_000)], 0.0625 / 64.0), 25_600_000_000);
        // Two full submissions take twice the time of one.
        assert_eq!(after(&[(&size, 25_600_000_000), (&size, 25_600_000_000)], 0.11), 25_600_000_000);
        assert_eq!(after(&[(&size, 1000), (&size, 1000)], 60.0), 6_400_000_000);
    }

    /// Its commands are numbers. It holds the first submission back until so many commands have come.
    struct Slow<'a> {
        submitter: &'a Submitter<Self>,
        awaited: usize,
        fails: bool,
        submitted: Mutex<Vec<Vec<usize>>>,
    }

    impl Queue for Slow<'_> {
        type Commands = usize;
        type Submission = ();

        fn submit(&self, commands: Vec<usize>) -> Result<()> {
            self.submitted.lock().unwrap().push(commands);
            Ok(())
        }

        fn wait(&self, (): ()) -> Result<()> {
            while self.submitter.state.lock().unwrap().queued < self.awaited {
                std::thread::yield_now();
            }
            if self.fails { Err(Error::Device("lost".into())) } else { Ok(()) }
        }
    }

    /// The sizes of the submissions for ten threads' commands, each of this share of a submission; and the threads that failed.
    fn joined(share: f64, fails: bool) -> (Vec<usize>, usize) {
        let submitter = Submitter::new();
        let queue = &Slow { submitter: &submitter, awaited: 10, fails, submitted: Mutex::default() };
        let load = Load::new(&SubmissionSize::new(1e10), (share * 1e10 * SECONDS) as u64);
        let failures = std::thread::scope(|scope| {
            let run = |(index, load)| scope.spawn(move || queue.submitter.run(queue, vec![(index, load)]));
            let threads: Vec<_> = vec![load; 10].into_iter().enumerate().map(run).collect();
            threads.into_iter().filter_map(|thread| thread.join().unwrap().err()).count()
        });
        (queue.submitted.lock().unwrap().iter().map(Vec::len).collect(), failures)
    }

    #[test]
    fn commands_that_come_while_the_device_is_busy_share_a_submission_up_to_its_size() {
        assert_eq!(joined(0.01, false), (vec![1, 1, 8], 0));
        assert_eq!(joined(0.3, false), (vec![1, 1, 3, 3, 2], 0));
        assert_eq!(joined(0.3, true).1, 10);
    }
}
